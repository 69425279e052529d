import type { Refusal, WireRecord } from '../deliver/link.js';
import type { Cluster } from './client/cluster.js';
import { isDenied, isTooLarge } from './client/errors.js';
import { Lazy } from './client/lifetime.js';
import { Producer, topicsOf } from './client/producer.js';
import { guessFit, initialBatchBytes, sizeOf, smallerBatchBytes } from './client/sizes.js';
import { DataTopics } from './client/topics.js';

/** A batch always takes its first record, so this size sends each record alone. */
const ALONE = 1;

/**
 * The sink of a source whose state is kept elsewhere: it writes records with no transaction. So the search for the
 * records that a topic refuses as too large can change the order of that one commit.
 */
export class PlainSink {
  readonly #topics: DataTopics;
  /** The records that went through beside a refused one, and come again with the rest of their commit. */
  readonly #written = new WeakSet<WireRecord>();
  #batchBytes: number;
  readonly #producer: Lazy<Producer>;

  constructor(
    private readonly cluster: Cluster,
    private readonly initialTopics: readonly string[],
  ) {
    this.#topics = new DataTopics(cluster);
    this.#batchBytes = initialBatchBytes(cluster.context.kafka);
    this.#producer = new Lazy(() => this.#open(this.#batchBytes));
  }

  async start(signal: AbortSignal): Promise<void> {
    await this.#topics.ensure(this.initialTopics, signal);
    await this.#producer.get();
  }

  async write(all: readonly WireRecord[], signal: AbortSignal): Promise<Refusal | undefined> {
    const records = all.filter((record) => !this.#written.has(record));
    // Records for the other topics would be written again with each try.
    for (const topic of topicsOf(records)) this.cluster.denials.check(`write to ${topic}`);
    await this.#topics.ensure(topicsOf(records), signal);
    try {
      const suspects = await this.#tooLargeOf(await this.#producer.get(), records, signal);
      if (suspects.length === 0) return undefined;
      await this.#producer.close();
      const alone = await this.#open(ALONE);
      const refused = await this.#tooLargeOf(alone, suspects, signal).finally(() => alone.close());
      if (refused.length < suspects.length) this.#batchBytes = smallerBatchBytes(this.#batchBytes, suspects);
      if (refused.length === 0) return undefined;
      const isRefused = new Set(refused);
      const written = all.filter((record) => !isRefused.has(record));
      for (const record of written) this.#written.add(record);
      const topics = topicsOf(refused);
      const taken = written.filter(({ topic }) => topics.size === 1 && topics.has(topic));
      return { refused, fits: taken.reduce((most, record) => Math.max(most, sizeOf(record)), 0) || guessFit(refused) };
    } catch (error) {
      // What is still queued must not arrive after the source has sent it again.
      await this.#producer.close();
      this.#topics.forget();
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#producer.close();
  }

  #open(batchBytes: number): Promise<Producer> {
    return Producer.open(this.cluster.context, { idempotent: true, batchBytes });
  }

  /** Sends records, and resolves with those whose batch was too large. */
  async #tooLargeOf(producer: Producer, records: readonly WireRecord[], signal: AbortSignal) {
    const reports = await producer.send(records, signal);
    const errors = new Map(records.map(({ topic }, index) => [topic, reports[index]?.error]));
    for (const [topic, error] of errors) {
      if (isDenied(error)) this.cluster.denials.note(`write to ${topic}`, error);
      else if (!error) this.cluster.denials.clear(`write to ${topic}`);
    }
    const failed = records.filter((_, index) => reports[index]?.error);
    const failure = reports.find(({ error }) => error && !isTooLarge(error));
    if (!failure) return failed;
    // The other versions of an item that failed are sent again with it, so that the last one stays last.
    const again = new Set(failed.map(({ topic, key }) => `${topic}/${key}`));
    for (const record of records) if (!again.has(`${record.topic}/${record.key}`)) this.#written.add(record);
    throw failure.error;
  }
}
