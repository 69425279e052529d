import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionOptions } from 'node:tls';
import type * as Platformatic from '@platformatic/kafka';
import type { AdminOptions, SASLOptions } from '@platformatic/kafka';
import { createRedact, kafkaSecrets, refuse } from '../config/entry-points.js';
import type { KafkaOptions, KafkaSaslOptions, KafkaTlsOptions } from '../index.js';
import { isThrottle } from '../kafka/client/errors.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { loadOptional } from '../runtime/optional.js';

const PACKAGE = '@platformatic/kafka';
const ANSWER_MS = 15_000;
const THROTTLE_PAUSE_MS = 1000;
const RAW_SECURITY = /^(?:security\.protocol$|sasl\.|ssl[._]|enable\.ssl\.)/;
const MECHANISMS = { plain: 'PLAIN', 'scram-sha-256': 'SCRAM-SHA-256', 'scram-sha-512': 'SCRAM-SHA-512' } as const;

/** Going on without these settings could send a password in the clear, or trust the wrong broker. */
function unsupported({ sasl, client = {} }: KafkaOptions): string[] {
  const why = 'this call goes through @platformatic/kafka, which';
  const problems = Object.keys(client)
    .filter((name) => RAW_SECURITY.test(name))
    .map((name) => `kafka.client.${name}: ${why} takes no raw properties; use kafka.ssl and kafka.sasl`);
  if (sasl?.mechanism === 'gssapi')
    problems.push(`kafka.sasl: ${why} cannot log in with Kerberos; use another listener`);
  if (sasl?.mechanism === 'oauthbearer' && !sasl.token)
    problems.push(`kafka.sasl.token: required, as ${why} fetches none`);
  return problems;
}

function tlsOf({ ca, cert, key, passphrase, rejectUnauthorized = true }: KafkaTlsOptions): ConnectionOptions {
  return {
    ca: ca ? [ca].flat().map((pem) => Buffer.from(pem)) : undefined,
    cert: cert && Buffer.from(cert),
    key: key && Buffer.from(key),
    passphrase,
    rejectUnauthorized,
  };
}

async function saslOf(sasl: KafkaSaslOptions): Promise<SASLOptions | undefined> {
  if ('password' in sasl) return { ...sasl, mechanism: MECHANISMS[sasl.mechanism] };
  // A client lives for one call, so one token does for all its connections.
  const token = sasl.mechanism === 'oauthbearer' ? await sasl.token?.() : undefined;
  return token && { mechanism: 'OAUTHBEARER', token: token.value, oauthBearerExtensions: token.extensions };
}

function addressOf(broker: string): { host: string; port: number } {
  const [, host = broker, port = '9092'] = /^(?:\w+:\/\/)?\[?(.*?)\]?(?::(\d+))?$/.exec(broker) ?? [];
  return { host, port: Number(port) };
}

/** Throws a `config` error for settings that `@platformatic/kafka` cannot honour. */
export function checkSupported(kafka: KafkaOptions): void {
  refuse(unsupported(kafka));
}

/** Our Kafka options in the terms of `@platformatic/kafka`. */
async function clientOptions(kafka: KafkaOptions): Promise<AdminOptions> {
  const { ssl, sasl, clientId = 'kafka-rss-source', connectTimeoutMs = ANSWER_MS } = kafka;
  const bootstrapBrokers = kafka.brokers.flatMap((brokers) => brokers.split(',')).map(addressOf);
  return {
    clientId,
    bootstrapBrokers,
    connectTimeout: connectTimeoutMs,
    requestTimeout: ANSWER_MS,
    retries: 1,
    retryDelay: 250,
    autocreateTopics: false,
    ...(ssl && {
      tls: tlsOf(ssl === true ? {} : ssl),
      // Hosted clusters route by the server's name, and TLS allows no address in its place.
      tlsServerName: bootstrapBrokers.every(({ host }) => !isIP(host)),
    }),
    ...(sasl && { sasl: await saslOf(sasl) }),
  };
}

/** A client for the calls that the Confluent one lacks: configs and log directories. */
export interface ConfigClient {
  library: typeof Platformatic;
  admin: Platformatic.Admin;
  /** Why a call failed, free of secrets. */
  explain(error: unknown): string;
}

/** The library wraps a failure in layers that each say only that something failed. */
function reasonsOf(error: unknown): string[] {
  if (error instanceof AggregateError) {
    const inner = error.errors.filter(Boolean).flatMap(reasonsOf);
    if (inner.length > 0) return inner;
  }
  const { cause, serverErrorMessage } = Object(error);
  const own = String(serverErrorMessage || messageOf(error)).replace(/\.$/, '');
  return cause ? [`${own}: ${reasonsOf(cause).join('; ')}`] : [own];
}

/** Runs `work` again while a broker's limit on new connections is among the failures that it meets. */
async function unthrottled<T>(
  client: ConfigClient,
  timeoutMs: number,
  work: (client: ConfigClient) => Promise<T>,
  signal?: AbortSignal,
) {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(THROTTLE_PAUSE_MS, undefined, { signal })) {
    let again = false;
    // Work that reports a failure in its result, rather than throwing it, has it explained too.
    const explain = (error: unknown) => {
      const reason = client.explain(error);
      again ||= isThrottle(reason) && performance.now() < deadline;
      return reason;
    };
    try {
      const result = await work({ ...client, explain });
      if (!again) return result;
    } catch (error) {
      explain(error);
      if (!again) throw error;
    }
  }
}

/** Runs `work` with a client of its own. `doing` reads on from "Could not". */
export async function withConfigClient<T>(
  { kafka, signal }: { kafka: KafkaOptions; signal?: AbortSignal },
  doing: string,
  work: (client: ConfigClient) => Promise<T>,
): Promise<T> {
  checkSupported(kafka);
  const library: typeof Platformatic = loadOptional(
    'A check of the cluster or a change of retention',
    PACKAGE,
  )(PACKAGE);
  const secrets = kafkaSecrets(kafka);
  const explain = (error: unknown) => createRedact(secrets)([...new Set(reasonsOf(error))].join('; '));
  let admin: Platformatic.Admin | undefined;
  const close = () => admin?.close().catch(() => {});
  signal?.addEventListener('abort', close);
  try {
    const options = await clientOptions(kafka);
    if (typeof options.sasl?.token === 'string') secrets.push(options.sasl.token);
    signal?.throwIfAborted();
    admin = new library.Admin(options);
    return await unthrottled({ library, admin, explain }, kafka.connectTimeoutMs ?? ANSWER_MS, work, signal);
  } catch (error) {
    // The library's error is left out as a cause, since it holds the connection's options.
    throw error instanceof RssSourceError
      ? error
      : new RssSourceError('admin', `Could not ${doing}: ${explain(error)}`);
  } finally {
    signal?.removeEventListener('abort', close);
    await close();
  }
}

/** The settings in force for a topic, or for a broker by its id. */
export async function configOf({ library, admin }: ConfigClient, of: string | number): Promise<Map<string, string>> {
  const resourceType = library.ConfigResourceTypes[typeof of === 'number' ? 'BROKER' : 'TOPIC'];
  const [found] = await admin.describeConfigs({ resources: [{ resourceType, resourceName: String(of) }] });
  return new Map(found?.configs.flatMap(({ name, value }) => (value ? [[name, value] as const] : [])));
}
