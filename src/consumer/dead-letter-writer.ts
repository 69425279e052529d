import pLimit from 'p-limit';
import { kafkaError } from '../kafka/client.js';
import { Cluster } from '../kafka/cluster.js';
import type { Context } from '../kafka/connection.js';
import { maxRecordBytes } from '../kafka/limits.js';
import { ensureTopic } from '../kafka/topics.js';
import type { RawRecord } from './raw-record.js';
import type { FailedRecord } from './types.js';

/** Begins the name of every header that says why and whence a letter came. */
export const DEAD_PREFIX = 'rss.dead.';
const LONGEST_MESSAGE = 1000;

/** For passing on records that a broker has taken before: whether they fit is for the broker to say. */
export function withoutSizeLimit({ kafka, ...context }: Context): Context {
  return { ...context, kafka: { ...kafka, producer: { ...kafka.producer, 'message.max.bytes': 1e9 } } };
}

/** A record's own headers, in order, as the client takes them. */
export function ownHeaders({ headers }: RawRecord): Record<string, Buffer>[] {
  return headers.filter(([name]) => !name.startsWith(DEAD_PREFIX)).map(([name, value]) => ({ [name]: value }));
}

/** Writes records, byte for byte, to the dead-letter topic. It connects when the first one comes. */
export class DeadLetterWriter {
  readonly #context: Context;
  readonly #topic: string;
  readonly #groupId: string;
  readonly #abort = new AbortController();
  readonly #inTurn = pLimit(1);
  #cluster: Cluster | undefined;

  constructor(context: Context, topic: string, groupId: string) {
    this.#context = context;
    this.#topic = topic;
    this.#groupId = groupId;
  }

  write(record: RawRecord, { reason, error, topic, partition, offset }: FailedRecord): Promise<void> {
    const message = error.message.slice(0, LONGEST_MESSAGE);
    const cause = Object.entries({ reason, message, topic, partition, offset, group: this.#groupId });
    const headers = [...ownHeaders(record), ...cause.map(([name, value]) => ({ [DEAD_PREFIX + name]: String(value) }))];
    return this.#inTurn(async () => {
      try {
        const cluster = this.#cluster ?? (await this.#open());
        await cluster.write(this.#topic, [{ ...record, partition: null, headers }], this.#abort.signal);
      } catch (failure) {
        // Starting afresh drops what is still queued, and makes the topic again if it was deleted.
        await this.#discard();
        throw kafkaError(this.#context.kafka, 'consumer', `write to ${this.#topic}`, failure);
      }
    });
  }

  close(): Promise<void> {
    this.#abort.abort();
    return this.#inTurn(() => this.#discard());
  }

  async #open(): Promise<Cluster> {
    const { kafka } = this.#context;
    const { signal } = this.#abort;
    this.#cluster = await Cluster.open(withoutSizeLimit(this.#context), signal);
    // A record that only just fitted its own topic has to fit here with more headers.
    const wishes = { 'max.message.bytes': 2 * maxRecordBytes(kafka) };
    await ensureTopic(this.#cluster, this.#topic, { ...kafka.topic, wishes }, signal);
    return this.#cluster;
  }

  async #discard(): Promise<void> {
    const cluster = this.#cluster;
    this.#cluster = undefined;
    await cluster?.close();
  }
}
