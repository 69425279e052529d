import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LibrdKafkaError, Producer as NativeProducer } from '@confluentinc/kafka-javascript';
import { messageOf } from '../../runtime/errors.js';
import { nextSlice, sliceSpent } from '../../runtime/slices.js';
import { type Client, type Context, openClient } from './client.js';
import {
  idempotentProperties,
  REQUEST_TIMEOUT,
  transactionalProperties,
  transactionTimeoutMs,
} from './derived-properties.js';
import { CODES, hasCode, isTooLarge, isUnanswered, stopped } from './errors.js';
import type { Properties } from './properties.js';
import { initialBatchBytes } from './sizes.js';

/** A record to write. Its timestamp is the time of writing. */
export interface OutgoingRecord {
  topic: string;
  /** Left out, the partitioner chooses by the key. */
  partition?: number;
  key: string | Buffer | null;
  value: Buffer | null;
  /** As a list, names may repeat. */
  headers?: Record<string, string> | [name: string, value: string | Buffer][];
}

/** What became of one record. */
interface Report {
  error: unknown;
  offset: number;
}

/** The client writes an empty buffer that has no memory behind it as null, which would make a tombstone of it. */
const EMPTY = Buffer.alloc(1).subarray(0, 0);
const keptEmpty = <T extends string | Buffer | null>(bytes: T) => (bytes?.length === 0 ? EMPTY : bytes);

const WRITE_MS = 30_000;
/** Each partition takes a request of its own, and a broker may answer only one at a time. */
const PARTITIONS_AT_ONCE = 16;
/** A new cluster first has to create its transaction log. */
const INIT_MS = 25_000;
/** A write of this size finishes in time even on a slow link. */
export const STEP_BYTES = 256 * 1024;
/** A guess at a record's key, headers and framing. */
const RECORD_OVERHEAD = 100;
/** How many records are queued between two looks at the clock. */
const STRIDE = 32;

const isRetriable = (error: unknown) => (error as Partial<LibrdKafkaError>).isRetriable === true;

export const topicsOf = (records: readonly OutgoingRecord[]) => new Set(records.map(({ topic }) => topic));

/** The run of records from `start` that has about `most` bytes, and at least one record. */
export function nextStep(records: readonly Omit<OutgoingRecord, 'topic'>[], start: number, most: number) {
  let [end, bytes] = [start, 0];
  for (; end < records.length && bytes < most; end++) bytes += RECORD_OVERHEAD + (records[end]?.value?.length ?? 0);
  return { end, bytes };
}

/** The end of the run of records from `start` that go to few enough partitions for one write. */
function endOfRound(records: readonly OutgoingRecord[], start: number): number {
  const partitions = new Set<number | undefined>();
  let end = start;
  while (end < records.length && partitions.add(records[end]?.partition).size <= PARTITIONS_AT_ONCE) end++;
  return end;
}

/** Adds what to do to the client's refusal of a cluster that has no transactions. */
function withoutTransactions(error: unknown): unknown {
  if (!hasCode(error, CODES.unsupportedFeature, CODES.unsupportedVersion)) return error;
  const advice = 'This cluster has no transactions: keep the state elsewhere with offsetStore (see docs/stores.md)';
  return new Error(`${messageOf(error)}. ${advice}`);
}

async function openProducer(context: Context, batchBytes: number, fixed: Properties, more: Properties = {}) {
  // The partitioner is that of Kafka's Java client.
  const defaults = { partitioner: 'murmur2_random', 'retry.backoff.ms': 20, ...more };
  const client = await openClient(context, 'producer', defaults, {
    'batch.size': batchBytes,
    // Whether a record fits is for the broker to say, and how many are queued for the caller.
    'message.max.bytes': 1e9,
    'queue.buffering.max.messages': 0,
    'queue.buffering.max.kbytes': 2 ** 31 - 1,
    dr_cb: true,
    ...fixed,
  });
  // Error events pile up in a producer that is never polled.
  client.native.setPollInterval(1000);
  return client;
}

abstract class BaseProducer {
  protected readonly knownTopics = new Set<string>();

  protected constructor(readonly client: Client<NativeProducer>) {}

  /** Drops the records that are still queued. */
  close(): Promise<void> {
    return this.client.close();
  }

  /** Left to itself, the client looks up a new topic only once a second. */
  protected async lookUp(records: readonly OutgoingRecord[], timeoutMs: number, signal?: AbortSignal): Promise<void> {
    for (const topic of topicsOf(records)) {
      if (!this.knownTopics.has(topic)) await this.client.metadata(timeoutMs, signal, topic);
      this.knownTopics.add(topic);
    }
  }

  /** Resolves once every record has been stored or has failed, and the first reports have come in. */
  protected async produce(
    records: readonly OutgoingRecord[],
    { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
    opaqueOf?: (index: number) => unknown,
  ): Promise<void> {
    const { client } = this;
    for (const [index, { topic, partition = null, key, value, headers = [] }] of records.entries()) {
      if (index % STRIDE === 0) {
        if (sliceSpent()) await nextSlice();
        if (client.closed) throw stopped();
      }
      const list = (Array.isArray(headers) ? headers : Object.entries(headers)).map(([name, text]) => ({
        [name]: text,
      }));
      client.native.produce(topic, partition, keptEmpty(value), keptEmpty(key), null, opaqueOf?.(index), list);
    }
    await client.retry({ timeoutMs, signal }, (ms, done) => client.native.flush(ms, done));
    await nextTurn();
  }
}

/** Writes records outside any transaction. Calls may overlap. */
export class Producer extends BaseProducer {
  private constructor(
    client: Client<NativeProducer>,
    private readonly idempotent: boolean,
  ) {
    super(client);
    client.native.on('delivery-report', (error, { opaque, offset }) => opaque({ error, offset }));
  }

  /**
   * One that is not `idempotent` needs no producer id, which a reader's ACLs would not grant. It keeps retries in order
   * by waiting for each request, which is slow over many partitions; `ordered: false` gives that up.
   */
  static async open(
    context: Context,
    { idempotent = false, ordered = true, batchBytes = initialBatchBytes(context.kafka) } = {},
  ) {
    const plain = {
      acks: -1,
      'enable.idempotence': false,
      'enable.gapless.guarantee': false,
      'max.in.flight': ordered ? 1 : PARTITIONS_AT_ONCE,
      'linger.ms': 0,
      'message.timeout.ms': WRITE_MS / 2,
    };
    const client = await (idempotent
      ? openProducer(context, batchBytes, idempotentProperties(context.kafka))
      : openProducer(context, batchBytes, plain, REQUEST_TIMEOUT));
    return new Producer(client, idempotent);
  }

  /** Resolves with what became of each record. */
  async send(records: readonly OutgoingRecord[], signal?: AbortSignal, timeoutMs = WRITE_MS): Promise<Report[]> {
    if (records.length === 0) return [];
    // Nothing is queued while no broker answers, to be written after the caller has given up.
    if (!this.idempotent) this.knownTopics.clear();
    await this.lookUp(records, timeoutMs, signal);
    const reports = new Array<Report>(records.length);
    let pending = records.length;
    let reported = () => {};
    await this.produce(records, { timeoutMs, signal }, (index) => (report: Report) => {
      reports[index] = { ...report, error: report.error && this.client.explain(report.error) };
      if (--pending === 0) reported();
    });
    if (pending === 0) return reports;
    return this.client.call((done) => {
      reported = () => done(null, reports);
    });
  }

  /** Resolves with the records' offsets once all are durable. */
  async write(records: readonly OutgoingRecord[], signal?: AbortSignal, timeoutMs?: number): Promise<number[]> {
    const offsets: number[] = [];
    while (offsets.length < records.length) {
      const round = records.slice(offsets.length, endOfRound(records, offsets.length));
      for (const { error, offset } of await this.send(round, signal, timeoutMs)) {
        if (error) throw error;
        offsets.push(offset);
      }
    }
    return offsets;
  }
}

/** Writes records in transactions, one at a time. */
export class TransactionalProducer extends BaseProducer {
  /** The topics that refused a batch of the last transaction as too large. */
  readonly tooLarge = new Set<string>();
  #undelivered?: LibrdKafkaError;
  /** Whether the last transaction failed on one record that was denied, and so cannot be in the log. */
  #deniedAlone = false;

  private constructor(
    client: Client<NativeProducer>,
    readonly timeoutMs: number,
  ) {
    super(client);
    client.native.on('delivery-report', (error, { topic }) => {
      if (isTooLarge(error)) this.tooLarge.add(topic);
      this.#undelivered ??= error;
    });
  }

  /** Takes over the id: a producer that had it is fenced, and its transaction has ended when this resolves. */
  static async open(context: Context, id: string, batchBytes: number, signal?: AbortSignal) {
    const client = await openProducer(context, batchBytes, {
      'transactional.id': id,
      ...transactionalProperties(context.kafka),
      // A record that arrives then costs nothing on the event loop.
      'delivery.report.only.error': true,
    });
    try {
      // With no broker up yet, the client would wait half a second before it looks for the coordinator again.
      await client.metadata(INIT_MS, signal);
      await client.retry({ timeoutMs: INIT_MS, signal, again: isRetriable }, (ms, done) =>
        client.native.initTransactions(ms, done),
      );
      return new TransactionalProducer(client, transactionTimeoutMs(context.kafka));
    } catch (error) {
      await client.close();
      throw withoutTransactions(error);
    }
  }

  /** Begins a transaction, and resolves once the brokers hold all its records. */
  async begin(records: readonly OutgoingRecord[], signal?: AbortSignal): Promise<void> {
    const { client, timeoutMs } = this;
    this.#undelivered = undefined;
    this.#deniedAlone = false;
    this.tooLarge.clear();
    await this.lookUp(records, timeoutMs, signal);
    await client.call((done) => client.native.beginTransaction(done));
    await this.#write(records, signal);
  }

  /** Adds a record to the open transaction. Unlike a failure among several, its denial does not spoil the producer. */
  async append(record: OutgoingRecord, signal?: AbortSignal): Promise<void> {
    await this.lookUp([record], this.timeoutMs, signal);
    await this.#write([record], signal).catch((error) => {
      this.#deniedAlone = hasCode(error, CODES.topicDenied);
      throw error;
    });
  }

  async #write(records: readonly OutgoingRecord[], signal?: AbortSignal): Promise<void> {
    try {
      await this.#produceInTime(records, signal);
      if (!this.#undelivered) return;
    } catch (error) {
      // Once a record has failed, the client takes no more and says only that its state is wrong.
      if (!hasCode(error, CODES.state)) throw error;
    }
    throw await this.#failure();
  }

  /** After a rejection the outcome is unknown. */
  async commit(signal?: AbortSignal): Promise<void> {
    const { client, timeoutMs } = this;
    const again = (error: unknown) => isRetriable(error) && isUnanswered(error);
    await client.retry({ timeoutMs, signal, again }, (ms, done) => client.native.commitTransaction(ms, done));
  }

  /** Resolves with whether the producer can go on to another transaction. */
  async abort(timeoutMs: number): Promise<boolean> {
    try {
      await this.client.retry({ timeoutMs }, (ms, done) => this.client.native.abortTransaction(ms, done));
      await nextTurn();
      // After a record has failed, the client's sequence numbers can be wrong in its next transaction.
      return this.#undelivered === undefined || this.#deniedAlone;
    } catch {
      return false;
    }
  }

  /**
   * Bytes that the system has taken cannot be called back, and on a slow link would delay the next transaction. So
   * each step sends only what the speed of the last allows, and a transaction that cannot finish ends between two.
   */
  async #produceInTime(records: readonly OutgoingRecord[], signal?: AbortSignal): Promise<void> {
    const deadline = performance.now() + this.timeoutMs;
    for (let sent = 0, bytesPerMs = 0; sent < records.length && !this.#undelivered; ) {
      const began = performance.now();
      const timeoutMs = deadline - began;
      const { end, bytes } = nextStep(records, sent, Math.max(STEP_BYTES, (bytesPerMs * timeoutMs) / 2));
      if (sent > 0 && bytes > bytesPerMs * timeoutMs) {
        const message = `at ${Math.round(bytesPerMs)} kB/s it would outlast transaction.timeout.ms (${this.timeoutMs})`;
        throw Object.assign(new Error(message), { code: CODES.timedOut });
      }
      await this.produce(records.slice(sent, end), { timeoutMs, signal }).catch((error) => {
        if (!hasCode(error, CODES.timedOut)) throw error;
        const message = `it outlasted transaction.timeout.ms (${this.timeoutMs}): ${messageOf(error)}`;
        throw Object.assign(new Error(message), { code: CODES.timedOut });
      });
      [sent, bytesPerMs] = [end, bytes / (performance.now() - began)];
    }
  }

  /** Why the transaction failed. Most records report only that they were dropped; a refused `begin` tells the cause. */
  async #failure(): Promise<unknown> {
    const refusal = await this.client.call((done) => this.client.native.beginTransaction(done)).catch((error) => error);
    return hasCode(refusal, CODES.state) ? (this.#undelivered ?? refusal) : refusal;
  }
}
