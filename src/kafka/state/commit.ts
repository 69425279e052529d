import type { Refusal, WireRecord } from '../../deliver/link.js';
import { CALL_MS } from '../client/client.js';
import { CODES, hasCode, isDenied, isFenced, isTooLarge } from '../client/errors.js';
import { type OutgoingRecord, type TransactionalProducer, topicsOf } from '../client/producer.js';
import { rawProperty } from '../client/properties.js';
import { findRefused, smallerBatchBytes } from '../client/sizes.js';
import { controlRecord, RETEST_KEY } from './format.js';
import type { OffsetsTopic } from './offsets-topic.js';
import type { States } from './states.js';

/** Where a commit gets its producer. */
export interface ProducerSupply {
  /** The batch size of the next new producer. */
  batchBytes: number;
  producer(signal: AbortSignal): Promise<TransactionalProducer>;
  discard(): Promise<void>;
}

export interface Transaction {
  records: readonly WireRecord[];
  changes: ReadonlyMap<string, string | null>;
  signal: AbortSignal;
  /** Throws if the commit must not be made. Called before each attempt, and when the brokers hold all its records. */
  check?(): void;
}

const MAX_RETRIES = 2;
const CLOSING_ABORT_MS = 1000;

/** What a broker refuses for good: any write to a topic without its ACL, or one without a key if it is compacted. */
const kindOf = ({ topic, key }: OutgoingRecord) => `write ${key === null ? 'keyless ' : ''}to ${topic}`;

const refusesKind = (error: unknown, { key }: OutgoingRecord) =>
  isDenied(error) || (key === null && hasCode(error, CODES.invalidRecord));

/** Whether a broker found fault with a record itself, as one that validates schemas does. Others may pass. */
const isInvalid = (error: unknown) => hasCode(error, CODES.invalidRecord, CODES.invalidTimestamp);

/** Writes records and state in one transaction. It tries again only where it knows that nothing was committed. */
export class TransactionWriter {
  /** The kinds of record in a refused transaction that no broker has taken since. */
  readonly #suspects = new Set<string>();
  /** The feeds whose records were invalid in a commit of their own, and have not been taken since. */
  readonly #invalidFeeds = new Set<string>();

  constructor(
    private readonly supply: ProducerSupply,
    private readonly states: States,
    private readonly offsets: OffsetsTopic,
  ) {}

  /** An invalid record costs its producer even alone, so the feeds that have one share a back-off. Others go on. */
  async commit(commit: Transaction): Promise<Refusal | undefined> {
    const { records, changes } = commit;
    const feeds = [...changes.keys()];
    const write = () => this.#write(commit);
    try {
      const waits = records.length > 0 && feeds.some((feed) => this.#invalidFeeds.has(feed));
      const refusal = await (waits
        ? this.offsets.cluster.denials.guard(`write invalid to ${[...topicsOf(records)]}`, write, isInvalid)
        : write());
      for (const feed of feeds) this.#invalidFeeds.delete(feed);
      return refusal;
    } catch (error) {
      const isFeedAtFault = feeds.length === 1 && isInvalid(error) && records.every(({ key }) => key !== null);
      if (isFeedAtFault) this.#invalidFeeds.add(feeds[0] as string);
      throw error;
    } finally {
      this.states.openTransactions.ownEnded();
    }
  }

  async #write(commit: Transaction): Promise<Refusal | undefined> {
    const { records, changes, signal } = commit;
    const cleared = new Set<string>();
    for (let retries = 0; ; ) {
      commit.check?.();
      const producer = await this.supply.producer(signal);
      const encoded = await this.states.encode(changes, this.supply.batchBytes, signal);
      const all = [...records, ...encoded.records];
      commit.check?.();
      const suspect = this.#suspects.size > 0 && all.find((record) => this.#suspects.has(kindOf(record)));
      if (suspect) {
        await this.#retest(suspect, signal);
        continue;
      }
      this.states.openTransactions.ownBegins();
      try {
        await producer.begin(all, signal);
        if (!(await encoded.isSafe())) {
          await this.#abort(producer, signal);
          continue;
        }
        commit.check?.();
      } catch (error) {
        for (const record of all) if (refusesKind(error, record)) this.#suspects.add(kindOf(record));
        await this.#abort(producer, signal, error);
        if (isTooLarge(error) && this.supply.batchBytes > 1) {
          const refusal = await this.#shrink([...producer.tooLarge], commit, cleared);
          if (refusal) return refusal;
        } else if (!isFenced(error) || ++retries > MAX_RETRIES) {
          throw error;
        }
        continue;
      }
      try {
        await producer.commit(signal);
      } catch (error) {
        await this.#discard();
        throw error;
      }
      encoded.committed();
      return undefined;
    }
  }

  /**
   * A broker that has lost a producer's last writes refuses its next, also where leaders have no epochs. A new producer
   * would get no such refusal, so it continues no chain of the old one.
   */
  #discard(): Promise<void> {
    this.states.endChains();
    return this.supply.discard();
  }

  async #abort(producer: TransactionalProducer, signal: AbortSignal, error?: unknown): Promise<void> {
    // An abort could bring the id back to life, unknown to whoever fenced it.
    const canGoOn = !isFenced(error) && (await producer.abort(signal.aborted ? CLOSING_ABORT_MS : CALL_MS));
    if (!canGoOn) await this.#discard();
  }

  /**
   * Rejects while the record's kind is refused. A transaction that is refused in part costs its producer, and Kafka
   * keeps each id for days; a record that is denied on its own does not, and shows which topic is at fault.
   */
  async #retest(record: OutgoingRecord, signal: AbortSignal): Promise<void> {
    // The client cannot abort a transaction of which the brokers have taken nothing.
    const opening = this.offsets.addressed([controlRecord(RETEST_KEY, null)]);
    const offer = () => this.#takes(record, signal, opening);
    await this.offsets.cluster.denials.guard(kindOf(record), offer, (error) => refusesKind(error, record));
    this.#suspects.delete(kindOf(record));
  }

  /** After a batch was too large: gives the records that are too large alone, else makes batches smaller. */
  async #shrink(
    topics: string[],
    { records, signal }: Transaction,
    cleared: Set<string>,
  ): Promise<Refusal | undefined> {
    const suspects = records.filter(({ topic }) => topics.includes(topic));
    for (const topic of topics.filter((topic) => !cleared.has(topic))) {
      const { kafka } = (await this.supply.producer(signal)).client.context;
      const codec = rawProperty(kafka, 'producer', 'compression.codec');
      const ofTopic = suspects.filter((record) => record.topic === topic);
      const refusal = await findRefused(ofTopic, (record) => this.#takes(record, signal), (codec ?? 'none') === 'none');
      if (refusal) return refusal;
      cleared.add(topic);
    }
    this.supply.batchBytes = smallerBatchBytes(this.supply.batchBytes, suspects);
    await this.#discard();
    return undefined;
  }

  /** Offers one record in a transaction that is aborted either way. */
  async #takes(record: OutgoingRecord, signal: AbortSignal, opening: OutgoingRecord[] = []): Promise<boolean> {
    const producer = await this.supply.producer(signal);
    try {
      await producer.begin(opening, signal);
      await producer.append(record, signal);
    } catch (error) {
      await this.#abort(producer, signal, error);
      if (isTooLarge(error)) return false;
      throw error;
    }
    await this.#abort(producer, signal);
    return true;
  }
}
