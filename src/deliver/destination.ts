import type { Feed } from '../config/feed.js';
import type { Settings } from '../config/resolve.js';
import { createRedact, type Redact, safeCause } from '../config/secrets.js';
import { loadMoving } from '../legacy/unmasked-keys.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { shareStore } from '../runtime/shared-store.js';
import type { AdapterContext, OffsetStore, RecordSink, TransactionHook } from '../types/adapters.js';
import type { KafkaLink, Refusal } from './link.js';
import type { Prepared } from './records.js';

type Side = 'sink' | 'store';
export type Step = 'load' | 'commit';

/** One feed's part of a commit. */
export interface Write {
  readonly key: string;
  readonly feed: Feed;
  readonly records: readonly Prepared[];
  /** The feed's state once the records are written; `null` deletes it. */
  readonly state: string | null;
}

/** Is told how the calls on the sink and store go. */
export interface DeliveryMonitor {
  /** Passes a call on, and reports it if it hangs. */
  watch<T>(step: Step, what: string, call: Promise<T>, stalled?: (error: RssSourceError) => void): Promise<T>;
  failed(step: Step, error: RssSourceError): void;
  worked(step: Step): void;
}

const redactUrls = createRedact([]);

/** The host's own error stays the cause, unless it quotes a secret, as in a connection string. */
function failure(side: Side, action: string, error: unknown, redact = redactUrls): RssSourceError {
  const message = messageOf(error);
  const cause = redact(message) === message ? error : safeCause(error, redact);
  return new RssSourceError(side, `${action} failed: ${redact(message)}`, { cause });
}

async function attempt<T>(side: Side, action: string, call: () => Promise<T> | T, redact?: Redact): Promise<T> {
  try {
    return await call();
  } catch (error) {
    throw failure(side, action, error, redact);
  }
}

/** A sink's error may quote a record, and with it the secrets that its feed keeps. */
function redactKept(writes: readonly Write[]): Redact {
  return (text) =>
    writes.reduce(
      (rest, { feed }) => (feed.settings.echoedSecrets === 'keep' ? feed.redact(rest) : rest),
      redactUrls(text),
    );
}

/** A sink and a store as one, each the host's own or else Kafka. The caller keeps `load` and `commit` apart. */
export class Destination {
  readonly #sink: RecordSink | undefined;
  readonly #store: OffsetStore | undefined;
  readonly #transaction: TransactionHook | undefined;
  /** The distinct adapters of the host: one object may be both sink and store. */
  readonly #adapters: [Side, RecordSink | OffsetStore][] = [];
  readonly #opened: [Side, { close?(): Promise<void> }][] = [];
  /** Records that the sink has taken although the store failed. A retry does not write them again. */
  readonly #inSink = new WeakSet<Prepared>();
  readonly #createLink: () => KafkaLink;
  readonly #formerKeyOf: (key: string) => string | undefined;
  #link: KafkaLink | undefined;

  constructor(
    { sink, offsetStore, transaction }: Settings,
    createLink: () => KafkaLink,
    formerKeyOf: (key: string) => string | undefined,
  ) {
    this.#formerKeyOf = formerKeyOf;
    this.#sink = sink;
    this.#store = offsetStore && shareStore(offsetStore);
    this.#transaction = transaction;
    this.#createLink = createLink;
    if (sink && !Object.is(sink, offsetStore)) this.#adapters.push(['sink', sink]);
    if (this.#store) this.#adapters.push(['store', this.#store]);
  }

  /** Present from `open` on, unless both adapters are the host's. */
  get link(): KafkaLink | undefined {
    return this.#link;
  }

  get #kafka(): KafkaLink {
    if (!this.#link) throw new RssSourceError('stopped', 'The connection to Kafka is not open');
    return this.#link;
  }

  async open(signal: AbortSignal, monitor: Pick<DeliveryMonitor, 'watch'>): Promise<void> {
    for (const [side, adapter] of this.#adapters) {
      const what = `Opening the ${side}`;
      await monitor.watch(
        side === 'sink' ? 'commit' : 'load',
        what,
        attempt(side, what, () => adapter.open?.({ signal })),
      );
      this.#opened.push([side, adapter]);
      signal.throwIfAborted();
    }
    if (this.#sink && this.#store) return;
    this.#link = this.#createLink();
    this.#opened.push([this.#sink ? 'store' : 'sink', this.#link]);
    await this.#link.open(signal);
  }

  load(keys: readonly string[], signal: AbortSignal): Promise<ReadonlyMap<string, string | RssSourceError>> {
    return loadMoving(keys, this.#formerKeyOf, {
      load: (all) => this.#load(all, signal),
      save: (changes) => this.#save(changes, { signal }),
      deleteFormer: (former) =>
        this.#store
          ? this.#save(new Map(former.map((key) => [key, null])), { signal })
          : this.#kafka.store.deleteFormer(former, signal),
    });
  }

  #load(keys: readonly string[], signal: AbortSignal): Promise<ReadonlyMap<string, string | RssSourceError>> {
    const store = this.#store;
    if (!store) return this.#kafka.store.load(keys, signal);
    return attempt('store', 'Loading state', async () => {
      const loaded = await store.load(keys, { signal });
      if (typeof loaded?.get !== 'function') throw new TypeError('load() must resolve with a Map');
      return loaded;
    });
  }

  async commit(writes: readonly Write[], signal: AbortSignal): Promise<Refusal | undefined> {
    const changes = new Map(writes.map(({ key, state }) => [key, state]));
    if (!this.#sink && !this.#store) return this.#kafka.store.commit(this.#recordsOf(writes, 'wire'), changes, signal);
    if (this.#transaction) return this.#commitThrough(this.#transaction, writes, changes, signal);
    const refusal = await this.#write(writes, { signal });
    if (refusal) return refusal;
    return this.#save(changes, { signal }).catch((error: unknown) => {
      for (const { records } of writes) for (const record of records) this.#inSink.add(record);
      throw error;
    });
  }

  /** Closes whatever is open, and gives the failures. */
  async close(): Promise<RssSourceError[]> {
    const failures: RssSourceError[] = [];
    await Promise.all(
      this.#opened.splice(0).map(async ([side, adapter]) => {
        try {
          await adapter.close?.();
        } catch (error) {
          failures.push(failure(side, `Closing the ${side}`, error));
        }
      }),
    );
    return failures;
  }

  /** What the sink does not have yet, in the form that it takes. */
  #recordsOf<Form extends 'output' | 'wire'>(writes: readonly Write[], form: Form) {
    const outputs: NonNullable<Prepared[Form]>[] = [];
    for (const { records } of writes) {
      for (const record of records) if (record[form] && !this.#inSink.has(record)) outputs.push(record[form]);
    }
    return outputs;
  }

  async #write(writes: readonly Write[], context: AdapterContext & { signal: AbortSignal }) {
    const sink = this.#sink;
    if (!sink) {
      const wire = this.#recordsOf(writes, 'wire');
      return wire.length > 0 ? this.#kafka.sink.write(wire, context.signal) : undefined;
    }
    const records = this.#recordsOf(writes, 'output');
    if (records.length > 0)
      await attempt('sink', 'Writing records', () => sink.write(records, context), redactKept(writes));
    return undefined;
  }

  async #save(changes: Map<string, string | null>, context: AdapterContext & { signal: AbortSignal }) {
    // A write that outlasted stop() finds the store closed.
    context.signal.throwIfAborted();
    const store = this.#store;
    if (!store) return this.#kafka.store.commit([], changes, context.signal);
    await attempt('store', 'Saving state', () => store.save(changes, context));
    return undefined;
  }

  async #commitThrough(
    hook: TransactionHook,
    writes: readonly Write[],
    changes: Map<string, string | null>,
    signal: AbortSignal,
  ): Promise<undefined> {
    let done = false;
    let inner: unknown;
    try {
      await hook(async (transaction) => {
        done = false;
        try {
          await this.#write(writes, { signal, transaction });
          await this.#save(changes, { signal, transaction });
          done = true;
        } catch (error) {
          inner = error;
          throw error;
        }
      });
      // A hook that swallows a failure, or does not await its work, must not pass for a commit.
      if (!done) throw inner ?? new Error('it resolved before its work was done');
    } catch (error) {
      throw error === inner ? error : failure('store', 'The transaction hook', error, redactKept(writes));
    }
  }
}
