import { setTimeout as sleep } from 'node:timers/promises';
import type { KafkaConsumer, Message } from '@confluentinc/kafka-javascript';
import { messageOf } from '../../runtime/errors.js';
import { type Client, type Context, openClient } from './client.js';
import { type Isolation, type Span, withCluster } from './cluster.js';
import { readerProperties, transactionTimeoutMs } from './derived-properties.js';
import { CODES, hasCode, stopped } from './errors.js';
import { Lazy } from './lifetime.js';

/** A record as Kafka holds it. */
export interface RawRecord {
  topic: string;
  partition: number;
  offset: number;
  timestamp: number;
  key: Buffer | null;
  value: Buffer | null;
  headers: [name: string, value: Buffer][];
}

const bytesOf = (value: Buffer | string) => (typeof value === 'string' ? Buffer.from(value) : value);

export function rawRecordOf({ topic, partition, offset, timestamp = 0, key, value, headers }: Message): RawRecord {
  return {
    topic,
    partition,
    offset,
    timestamp,
    value,
    key: key === null || key === undefined ? null : bytesOf(key),
    headers: headers?.flatMap((header) => Object.entries(header)).map(([name, text]) => [name, bytesOf(text)]) ?? [],
  };
}

/** A record without its value, and with its key and headers as text. */
export function infoOf({ topic, partition, offset, timestamp, key, headers }: RawRecord) {
  const texts = Object.fromEntries(headers.map(([name, value]) => [name, value.toString()]));
  return { topic, partition, offset, timestamp, key: key?.toString() ?? null, headers: texts };
}

/** A part of a partition that is still to be read. `from` moves on as it is. */
export interface Cursor {
  partition: number;
  from: number;
  readonly to: number;
}

export const cursorsOver = (spans: ReadonlyMap<number, Span>): Cursor[] =>
  [...spans].map(([partition, { low, high }]) => ({ partition, from: low, to: high }));

/** The client's default time-out, after which a broker takes up to 10 s more to abort a dead producer's transaction. */
const TRANSACTION_MS = 60_000;
const ANSWER_MS = 15_000;
const WAIT_MS = 20;
/** The addon turns a batch into objects in one go, on the event loop. */
const BATCH = 500;

/** By when the brokers have aborted the open transaction of a producer that died. */
export const longestWaitMs = (kafka: Context['kafka']) =>
  Math.max(TRANSACTION_MS, transactionTimeoutMs(kafka)) + ANSWER_MS;

/**
 * Reads partitions up to a given offset, one read at a time. It joins no group and commits nothing. It connects when
 * there is something to read, also after `close`.
 */
export class Reader {
  readonly #client: Lazy<Client<KafkaConsumer>>;

  /** The client insists on a `group`, though it is never joined. */
  constructor(context: Context, group: string, isolation: Isolation) {
    const defaults = {
      ...readerProperties(context.kafka),
      'queued.max.messages.kbytes': 16_384,
      'fetch.queue.backoff.ms': 10,
      'fetch.error.backoff.ms': 100,
    };
    this.#client = new Lazy(async () => {
      const client = await openClient(context, 'consumer', defaults, {
        'group.id': group,
        'isolation.level': isolation,
        'enable.auto.commit': false,
        'enable.partition.eof': true,
        'auto.offset.reset': 'earliest',
        'fetch.wait.max.ms': WAIT_MS,
      });
      client.native.setDefaultConsumeTimeout(WAIT_MS);
      return client;
    });
  }

  /**
   * Resolves once every cursor has reached its `to`. Reading committed records, that is only when every transaction
   * begun before `to` has ended. Records past `to` may be passed on too.
   */
  async read(topic: string, cursors: readonly Cursor[], each: (record: RawRecord) => void, signal?: AbortSignal) {
    const byPartition = new Map(cursors.map((cursor) => [cursor.partition, cursor]));
    const unfinished = () => cursors.filter(({ from, to }) => from < to);
    if (unfinished().length === 0) return;
    const client = await this.#client.get();
    const { native } = client;

    const stallMs = longestWaitMs(client.context.kafka);
    let progressAt = performance.now();
    let hasMoved = false;
    const advance = (partition: number, offset: number) => {
      const cursor = byPartition.get(partition);
      if (!cursor || offset <= cursor.from) return false;
      cursor.from = offset;
      hasMoved = true;
      return true;
    };
    // The last offsets may be transaction markers or aborted records, which only the end-of-partition event passes.
    const onEnd = ({ partition, offset }: { partition: number; offset: number }) => advance(partition, offset);
    const onData = (message: Message) => advance(message.partition, message.offset + 1) && each(rawRecordOf(message));
    const assign = () => native.assign(unfinished().map(({ partition, from }) => ({ topic, partition, offset: from })));

    await client.metadata(ANSWER_MS, signal, topic);
    const ends: { partition: number; offset: number }[] = [];
    const collect = (end: { partition: number; offset: number }) => ends.push(end);
    native.on('partition.eof', collect);
    try {
      let trouble = 'a transaction on it is still open, or its leader does not answer';
      if (!client.closed) assign();
      while (unfinished().length > 0) {
        if (signal?.aborted) throw stopped();
        if (performance.now() - progressAt > stallMs) {
          const message = `partition ${unfinished()[0]?.partition} of ${topic} does not come to its end: ${trouble}`;
          throw client.explain({ code: CODES.timedOut, message });
        }
        const messages = await client
          .call<Message[]>((done) => native.consume(BATCH, done))
          .catch(async (error) => {
            if (client.closed || hasCode(error, CODES.topicDenied)) throw error;
            trouble = messageOf(error);
            await sleep(WAIT_MS);
            // The addon drops the end-of-partition events that came before an error.
            if (!client.closed) assign();
            return [];
          });
        messages.forEach(onData);
        ends.splice(0).forEach(onEnd);
        if (hasMoved) [progressAt, hasMoved] = [performance.now(), false];
      }
    } finally {
      native.off('partition.eof', collect);
      if (!client.closed) native.unassign();
    }
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}

/**
 * Passes on every committed record that a topic holds now, in order within each partition, waiting for open
 * transactions to end. Resolves with false if there is no such topic, and never creates it.
 */
export function readTopic(
  context: Context,
  { topic, group, signal }: { topic: string; group: string; signal?: AbortSignal },
  each: (record: RawRecord) => void,
): Promise<boolean> {
  return withCluster({ ...context, topic }, { doing: `read the topic ${topic}`, signal }, async (cluster) => {
    const found = await cluster.describe(topic, signal);
    if (!found) return false;
    const spans = await cluster.spans(topic, [...Array(found.partitions).keys()], signal);
    const reader = new Reader(context, group, 'read_committed');
    await reader.read(topic, cursorsOver(spans), each, signal).finally(() => reader.close());
    return true;
  });
}
