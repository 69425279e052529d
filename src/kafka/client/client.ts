import { setTimeout as sleep } from 'node:timers/promises';
import type * as Addon from '@confluentinc/kafka-javascript';
import type { KafkaConsumer, Metadata, Producer } from '@confluentinc/kafka-javascript';
import pLimit from 'p-limit';
import { type KafkaOptions, kafkaSecrets } from '../../config/kafka.js';
import { createRedact } from '../../config/secrets.js';
import { type ErrorCode, messageOf, RssSourceError } from '../../runtime/errors.js';
import { installAddonCommand, rebuildCommand } from '../../runtime/install-command.js';
import type { Log } from '../../runtime/log.js';
import { derivedProperties } from './derived-properties.js';
import { codeOf, isThrottle, isUnanswered, kafkaError, stopped } from './errors.js';
import { connectionProperties, type Properties, rawProperties } from './properties.js';

/** What every client of one source, store or consumer shares. */
export interface Context {
  kafka: KafkaOptions;
  log: Log;
  /** The code of the errors that it gives. */
  code: ErrorCode;
  /** A topic that it uses. A new client that asks about no topic is sent every partition of the cluster. */
  topic?: string;
}

/**
 * The longest that one native call may block. Such a call holds one of the host's four libuv threads and cannot be
 * called off, so a longer wait is made of several.
 */
export const CALL_MS = 2500;

/** However many sources wait on an outage, one of those threads stays free for the host's files and DNS. */
const blocking = pLimit(Math.max(1, (Number.parseInt(process.env.UV_THREADPOOL_SIZE ?? '', 10) || 4) - 1));

const CLIENT = '@confluentinc/kafka-javascript';
const DEFAULT_CONNECT_TIMEOUT_MS = 15_000;
const RETRY_PAUSE_MS = 50;
const FAILURE_RELEVANT_MS = 45_000;
/** How a listener answers a protocol that it does not speak. */
const HUNG_UP = /Disconnected.* in state (APIVERSION_QUERY|SSL_HANDSHAKE)|SSL handshake failed: Disconnected/;
const LOGIN_REFUSED =
  /SASL authentication error|SaslAuthenticateRequest failed|SASL .*handshake failed|certificate verify failed|kafka\.sasl\.token failed/i;

const isLoginRefused = (reason: string) => LOGIN_REFUSED.test(reason) && !isThrottle(reason);

function hintOn(reason: string): string {
  if (HUNG_UP.test(reason)) return '; check that kafka.ssl and kafka.sasl match the listener';
  if (!isThrottle(reason)) return '';
  return "; the broker limits new connections, so raise kafka.connectTimeoutMs and kafka.client['reconnect.backoff.ms']";
}

type KafkaAddon = Omit<typeof Addon, 'default'>;
type Done<T> = (error: unknown, value?: T) => void;

/** How long, and after which errors, a call is made again. */
export interface RetryOptions {
  timeoutMs: number;
  signal?: AbortSignal;
  again?(error: unknown): boolean;
}

/** Loads the native client, and checks that this build of it can log in as `kafka` asks. */
async function loadAddon(kafka: KafkaOptions): Promise<KafkaAddon> {
  let addon: KafkaAddon;
  try {
    addon = (await import('@confluentinc/kafka-javascript')).default;
  } catch (error) {
    // The install script keeps a binary that is there, even one for another version of Node.
    const settings =
      (error as NodeJS.ErrnoException).code === 'ERR_DLOPEN_FAILED' ? ['npm_config_update_binary=true'] : [];
    throw new RssSourceError(
      'config',
      `The Kafka client is missing or was not built. Run "${installAddonCommand(CLIENT, `${CLIENT}@1.11.1`, ...settings)}". ` +
        'Where its prebuilt binary cannot be downloaded, first export CKJS_LINKING=dynamic to compile it ' +
        `(see docs/install.md). Loading it failed with: ${messageOf(error).split('\n')[0]}`,
      { cause: error },
    );
  }
  if (kafka.sasl?.mechanism === 'gssapi' && !addon.features.includes('sasl_gssapi')) {
    throw new RssSourceError(
      'config',
      'This build of the Kafka client has no Kerberos (GSSAPI). Install the Cyrus SASL headers and its GSSAPI module, ' +
        `then run "${rebuildCommand(CLIENT, 'CKJS_LINKING=dynamic', 'npm_config_build_from_source=true')}".`,
    );
  }
  return addon;
}

/** A line of the client's own log. */
export interface ClientLogLine {
  severity: number;
  fac: string;
  message: string;
}

/**
 * Passes the client's log on at debug level, its critical lines aside: it reports every retry of every connection,
 * and what matters comes back as an error of the call that failed.
 */
function bridgeLog(kafka: KafkaOptions, log: Log): (line: ClientLogLine) => void {
  const redact = createRedact(kafkaSecrets(kafka));
  let lastFailure: string | undefined;
  return ({ severity, fac, message }) => {
    if (fac === 'FAIL') {
      // In an outage the same line comes many times a second.
      const failure = message.replace(/ \(after \d+ms.*/, '');
      if (failure === lastFailure) return;
      lastFailure = failure;
    }
    if (severity <= 2 && fac !== 'FATAL') log.warn(redact(`Kafka client: ${fac} ${message}`));
    else if (log.debugging()) log.debug(redact(`Kafka client: ${fac} ${message}`));
  };
}

/** One native client. The addon crashes if a client is freed under a call, so every call goes through here. */
export class Client<Native extends Producer | KafkaConsumer> {
  readonly #calls = new Set<Promise<unknown>>();
  #failure?: { message: string; at: number };
  #closing?: Promise<void>;

  constructor(
    readonly context: Context,
    readonly native: Native,
    private readonly addon: KafkaAddon,
  ) {
    const bridge = bridgeLog(context.kafka, context.log);
    const emitter: NodeJS.EventEmitter = native;
    const note = (message: string) => {
      this.#failure = { message: message.replace(/^\[thrd:.*?\]: /, ''), at: performance.now() };
    };
    emitter.on('event.log', (line: ClientLogLine) => {
      // Only the log tells why a connection failed; the call itself just times out.
      if (line.fac === 'FAIL' && line.severity <= 6) note(line.message);
      bridge(line);
    });
    emitter.on('error', (error) => note(messageOf(error)));
  }

  get closed(): boolean {
    return this.#closing !== undefined;
  }

  /**
   * An admin client of its own would be freed on the event loop. This one copies the client's lock, so it has to be
   * made while no call holds that.
   */
  createAdmin(): Addon.IAdminClient {
    return this.addon.AdminClient.createFrom(this.native);
  }

  /** Makes one native call. */
  call<T = void>(start: (done: Done<T>) => void): Promise<T> {
    if (this.closed) return Promise.reject(stopped());
    const call = new Promise<T>((resolve, reject) =>
      start((error, value) => (error ? reject(error) : resolve(value as T))),
    );
    const forget = () => this.#calls.delete(call);
    this.#calls.add(call);
    call.then(forget, forget);
    return call;
  }

  /** Repeats a native call, giving it `ms` each time, until it is answered. */
  async retry<T = void>(options: RetryOptions, start: (ms: number, done: Done<T>) => void): Promise<T> {
    const { timeoutMs, signal, again = isUnanswered } = options;
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      const ms = Math.ceil(Math.max(RETRY_PAUSE_MS, Math.min(CALL_MS, deadline - performance.now())));
      try {
        return await blocking(() =>
          signal?.aborted ? Promise.reject(stopped()) : this.call<T>((done) => start(ms, done)),
        );
      } catch (error) {
        if (!again(error) || performance.now() >= deadline) throw this.explain(error);
      }
      await sleep(RETRY_PAUSE_MS);
    }
  }

  /** Adds the reason for which a connection last failed to an error that gives none. */
  explain(error: unknown): unknown {
    const failure = this.#failure;
    if (!failure || !isUnanswered(error) || performance.now() - failure.at > FAILURE_RELEVANT_MS) return error;
    const hint = hintOn(failure.message);
    return Object.assign(new Error(`${messageOf(error)} (${failure.message})${hint}`), { code: codeOf(error) });
  }

  /** Asks a broker about the cluster, and about `topic`. A refused login is not waited out. */
  metadata(timeoutMs: number, signal?: AbortSignal, topic = this.context.topic): Promise<Metadata> {
    const began = performance.now();
    const refused = () => this.#failure && this.#failure.at > began && isLoginRefused(this.#failure.message);
    return this.retry<Metadata>(
      { timeoutMs, signal, again: (error) => isUnanswered(error) && !refused() },
      (ms, done) => this.native.getMetadata({ ...(topic && { topic }), allTopics: false, timeout: ms }, done),
    );
  }

  /** Resolves once a broker has answered a new client; else closes it and rejects with the cause. */
  async reach(signal?: AbortSignal): Promise<void> {
    const { kafka, code } = this.context;
    try {
      await this.metadata(kafka.connectTimeoutMs ?? DEFAULT_CONNECT_TIMEOUT_MS, signal);
    } catch (error) {
      await this.close();
      throw kafkaError(kafka, code, `connect to Kafka at ${kafka.brokers.join(', ')}`, error);
    }
  }

  /** Whether any broker lists the topic. Unlike describing it, this does not need to know the controller. */
  async lists(topic: string, timeoutMs: number, signal?: AbortSignal): Promise<boolean> {
    const { topics } = await this.metadata(timeoutMs, signal, topic);
    return topics.some(({ name, partitions }) => name === topic && partitions.length > 0);
  }

  /** Creates the native client, which then connects in the background. */
  async start(): Promise<void> {
    // connect() would wait for metadata in one call that cannot be called off.
    this.native.getMetadata = (_options, done) => done?.(null as never, {} as Metadata);
    try {
      await this.call((done) => this.native.connect({}, (error) => done(error)));
    } finally {
      Reflect.deleteProperty(this.native, 'getMetadata');
    }
  }

  /** Waits for the calls under way, then frees the client. Unsent records are dropped. */
  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.#calls).then(async () => {
      const { native } = this;
      if (!native.isConnected()) return;
      await new Promise((resolve) => {
        if ('produce' in native) native.setPollInterval(0);
        if ('produce' in native) native.disconnect(0, resolve);
        else native.disconnect(resolve);
      });
    });
    return this.#closing;
  }
}

/** The host's raw properties override `defaults`, and `fixed` overrides both. */
export async function openClient<Role extends 'producer' | 'consumer'>(
  context: Context,
  role: Role,
  defaults: Properties,
  fixed: Properties,
) {
  const { kafka } = context;
  const addon = await loadAddon(kafka);
  const properties = {
    ...derivedProperties(kafka, role, fixed),
    ...defaults,
    ...connectionProperties(kafka),
    ...rawProperties(kafka, role),
    ...fixed,
  };
  try {
    const native = role === 'producer' ? new addon.Producer(properties) : new addon.KafkaConsumer(properties);
    const client = new Client(context, native as Role extends 'producer' ? Producer : KafkaConsumer, addon);
    await client.start();
    return client;
  } catch (error) {
    throw kafkaError(kafka, 'config', 'set up the Kafka client from the kafka options', error);
  }
}
