import { ownHeaders, withoutSizeLimit } from '../consumer/dead-letter-writer.js';
import type { RawRecord } from '../consumer/raw-record.js';
import type { Cluster } from '../kafka/cluster.js';
import { CALL_MS } from '../kafka/connection.js';
import { initialBatchBytes } from '../kafka/limits.js';
import { isTooLarge } from '../kafka/produce.js';
import { ensureTopic } from '../kafka/topics.js';
import { Transactional } from '../kafka/transactional.js';
import { readReceipts, receiptFor, receiptsTopicOf, resendIdOf } from './receipts.js';

const ANSWER_MS = 6 * CALL_MS;

/** The one writer of a dead-letter topic's receipts. It connects on first use. */
export class Sender {
  readonly #cluster: Cluster;
  readonly #deadLetterTopic: string;
  #producer: Transactional | undefined;
  #receipts = new Map<string, string>();

  constructor(cluster: Cluster, deadLetterTopic: string) {
    this.#cluster = cluster;
    this.#deadLetterTopic = deadLetterTopic;
  }

  /** Stays true until the next `send`: should another sender begin, that `send` fails. */
  async resentAt(receiptKey: string): Promise<string | null> {
    await this.#open();
    return this.#receipts.get(receiptKey) ?? null;
  }

  /** Writes a record and its receipt in one transaction. Resolves with false if the record is too large. */
  async send(record: RawRecord, receiptKey: string): Promise<boolean> {
    const { topic, key, value } = record;
    const producer = await this.#open();
    try {
      await producer.connection.metadata(ANSWER_MS, undefined, topic);
      await producer.send([], {
        topic: receiptsTopicOf(this.#deadLetterTopic),
        records: [receiptFor(receiptKey, topic)],
      });
      producer.connection.client.produce(topic, null, value, key, null, undefined, ownHeaders(record));
      await producer.commit();
      return true;
    } catch (error) {
      // An open transaction would hold up the topic's readers until it timed out.
      await producer.abort(2 * CALL_MS);
      await this.close();
      if (isTooLarge(error) || producer.tooLarge.has(topic)) return false;
      throw error;
    }
  }

  async close(): Promise<void> {
    const producer = this.#producer;
    this.#producer = undefined;
    await producer?.close();
  }

  async #open(): Promise<Transactional> {
    if (this.#producer) return this.#producer;
    const { context } = this.#cluster;
    await ensureTopic(this.#cluster, receiptsTopicOf(this.#deadLetterTopic), {
      partitions: 1,
      replicationFactor: context.kafka.topic?.replicationFactor,
      config: { 'cleanup.policy': 'compact' },
    });
    // Taking the id fences any other sender, so the receipts that are read next are all there will be.
    const id = resendIdOf(this.#deadLetterTopic);
    this.#producer = await Transactional.open(withoutSizeLimit(context), id, initialBatchBytes(context.kafka));
    this.#receipts = await readReceipts(context, this.#deadLetterTopic);
    return this.#producer;
  }
}
