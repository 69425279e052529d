import type { Refusal, WireRecord } from '../types/link.js';
import { CODES, hasCode } from './client.js';
import { CALL_MS } from './connection.js';
import { smallerBatchBytes } from './limits.js';
import { isTooLarge } from './produce.js';
import { rawProperty } from './properties.js';
import { findRefused } from './refusals.js';
import type { States } from './states.js';
import type { Transactional } from './transactional.js';

/** Where a commit gets its producer. */
export interface ProducerSupply {
  /** The batch size of the next new producer. */
  batchBytes: number;
  producer(signal: AbortSignal): Promise<Transactional>;
  discard(): Promise<void>;
}

/** One commit. */
export interface Work {
  records: readonly WireRecord[];
  changes: ReadonlyMap<string, string | null>;
  signal: AbortSignal;
  /** Throws if the commit must not be made. Called before each attempt, and when the brokers hold all its records. */
  check?(): void;
}

const MAX_RETRIES = 2;
const CLOSING_ABORT_MS = 1000;

/** A timed-out transaction and an expired id look the same as a successor; the next producer finds out which it was. */
export const isFenced = (error: unknown) =>
  hasCode(
    error,
    CODES.fenced,
    CODES.fatal,
    CODES.staleEpoch,
    CODES.invalidTransactionState,
    CODES.unknownProducer,
    CODES.producerFenced,
  );

/** Writes records and state in one transaction. It tries again only where it knows that nothing was committed. */
export class Committer {
  constructor(
    private readonly supply: ProducerSupply,
    private readonly states: States,
    private readonly offsetsTopic: string,
  ) {}

  async commit(work: Work): Promise<Refusal | undefined> {
    const { records, changes, signal } = work;
    const cleared = new Set<string>();
    for (let retries = 0; ; ) {
      work.check?.();
      const producer = await this.supply.producer(signal);
      const encoded = await this.states.encode(changes, this.supply.batchBytes, signal);
      work.check?.();
      try {
        await producer.send(records, { topic: this.offsetsTopic, records: encoded.records }, signal);
        work.check?.();
      } catch (error) {
        // An abort could bring the id back to life, unknown to whoever fenced it.
        await (isFenced(error) ? this.supply.discard() : this.#abort(producer, signal));
        if (isTooLarge(error) && this.supply.batchBytes > 1) {
          const refusal = await this.#adapt([...producer.tooLarge], work, cleared);
          if (refusal) return refusal;
        } else if (!isFenced(error) || ++retries > MAX_RETRIES) {
          throw error;
        }
        continue;
      }
      try {
        await producer.commit(signal);
      } catch (error) {
        await this.supply.discard();
        throw error;
      }
      encoded.committed();
      return undefined;
    }
  }

  async #abort(producer: Transactional, signal: AbortSignal): Promise<void> {
    if (!(await producer.abort(signal.aborted ? CLOSING_ABORT_MS : CALL_MS))) await this.supply.discard();
  }

  /** After a batch was too large: gives the records that are so alone, else makes batches and parts of state smaller. */
  async #adapt(topics: string[], { records, signal }: Work, cleared: Set<string>): Promise<Refusal | undefined> {
    const suspects = records.filter(({ topic }) => topics.includes(topic));
    for (const topic of topics.filter((topic) => !cleared.has(topic))) {
      const { kafka } = (await this.supply.producer(signal)).connection.context;
      const codec =
        rawProperty(kafka, 'producer', 'compression.codec') ?? rawProperty(kafka, 'producer', 'compression.type');
      const ofTopic = suspects.filter((record) => record.topic === topic);
      const refusal = await findRefused(ofTopic, (record) => this.#takes(record, signal), (codec ?? 'none') === 'none');
      if (refusal) return refusal;
      cleared.add(topic);
    }
    this.supply.batchBytes = smallerBatchBytes(this.supply.batchBytes, suspects);
    await this.supply.discard();
    return undefined;
  }

  /** Offers one record in a transaction that is aborted either way. */
  async #takes(record: WireRecord, signal: AbortSignal): Promise<boolean> {
    const producer = await this.supply.producer(signal);
    try {
      await producer.send([record], { topic: this.offsetsTopic, records: [] }, signal);
      return true;
    } catch (error) {
      if (isTooLarge(error)) return false;
      throw error;
    } finally {
      await this.#abort(producer, signal);
    }
  }
}
