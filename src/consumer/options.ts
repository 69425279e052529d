import type { KafkaOptions } from '../index.js';
import type { Logger } from '../types/adapters.js';
import type { BatchHandler, DeleteHandler, Deserializer, ItemHandler } from './types.js';

/**
 * When offsets are committed. A poll is up to `maxPollRecords` records of one partition.
 *
 * - `record`: after each record.
 * - `batch`: after each poll.
 * - `time`, `count`, `count-time`: after a poll, once `ackTimeMs` has passed, `ackCount` records were handled, or
 *   either, since the last commit.
 * - `manual`: what `ack()` has marked, after each poll.
 * - `manual-immediate`: what `ack()` has marked, at once.
 * - `auto`: what is handled, every `autoCommitIntervalMs`.
 *
 * Unlike in Spring, each partition has its own polls, and `auto` never commits a record that is fetched but not
 * handled. A commit that fails is a `consumerError`, and is made again.
 */
export type AckMode = 'record' | 'batch' | 'time' | 'count' | 'count-time' | 'manual' | 'manual-immediate' | 'auto';

/** How a failing record is tried again. */
export interface RetryOptions {
  /**
   * Tries in all, the first included. `Infinity` never gives up.
   * @defaultValue 10
   */
  attempts?: number;
  /**
   * The wait before the second try.
   * @defaultValue 100
   */
  initialDelayMs?: number;
  /**
   * Each wait is this many times the last.
   * @defaultValue 2
   */
  multiplier?: number;
  /**
   * The longest wait.
   * @defaultValue 30,000
   */
  maxDelayMs?: number;
}

/** How records are fetched from the brokers. The defaults are the Kafka client's. */
export interface FetchOptions {
  /**
   * The broker answers once it has this much, or after `maxWaitMs`.
   * @defaultValue 1
   */
  minBytes?: number;
  /** @defaultValue 500 */
  maxWaitMs?: number;
  /**
   * The most in one answer. A larger record still arrives.
   * @defaultValue 50 MiB
   */
  maxBytes?: number;
  /**
   * The most of one partition in one answer. A larger record still arrives.
   * @defaultValue 1 MiB
   */
  maxBytesPerPartition?: number;
}

/** What handles the items: `onItem` or `onBatch`, not both. */
export interface HandlerOptions<Extra = unknown> {
  /** Called for each item. */
  onItem?: ItemHandler<Extra>;
  /** Called for each poll. */
  onBatch?: BatchHandler<Extra>;
  /** @defaultValue `'batch'` */
  ackMode?: AckMode;
  /**
   * The most records in a poll.
   * @defaultValue 500
   */
  maxPollRecords?: number;
}

/** The config of a consumer. `Extra` is the fields that the source's transforms add to an item. */
export interface RssConsumerConfig<Extra = unknown> extends HandlerOptions<Extra> {
  /**
   * The cluster, as for a source. `kafka.consumer` holds raw consumer properties. Its `session.timeout.ms`, 10,000 by
   * default, is how long the partitions of a killed process wait.
   */
  kafka: KafkaOptions;
  /** One topic or several. A topic that does not exist yet is waited for. */
  topic: string | readonly string[];
  /** Consumers of one group share the partitions. A new group starts at the beginning. */
  groupId: string;
  /**
   * Called for each tombstone, which is a record with a key and no value, in order with the partition's items. A
   * record with neither key nor value is always passed over.
   * @defaultValue tombstones are passed over
   */
  onDelete?: DeleteHandler;
  /** @defaultValue reads the formats `json`, `connect-json` and `connect-payload`, also mixed, as `decodeItem` does */
  deserializer?: Deserializer<NoInfer<Extra>>;
  /**
   * Partitions handled at once. Within a partition, handler calls never overlap.
   * @defaultValue 1
   */
  concurrency?: number;
  /**
   * How long one handler call may take. Then its `signal` is aborted and the call counts as failed. Unless it ends
   * within a second, the consumer leaves its group, so that others take the record, and joins again when the handler
   * ends.
   * @defaultValue 300,000
   */
  maxPollIntervalMs?: number;
  /**
   * For `time` and `count-time`.
   * @defaultValue 5,000
   */
  ackTimeMs?: number;
  /**
   * For `count` and `count-time`.
   * @defaultValue 1
   */
  ackCount?: number;
  /**
   * For `auto`.
   * @defaultValue 5,000
   */
  autoCommitIntervalMs?: number;
  /**
   * In the manual modes, a partition is not polled while this many of its records await `ack()`.
   * @defaultValue 10,000
   */
  maxUnacked?: number;
  /** The back-off for a failing record. */
  retry?: RetryOptions;
  /**
   * Where a record goes that keeps failing or cannot be decoded. It is created with the first
   * letter, as `kafka.topic` says, and the partition waits while a letter cannot be written. Without it the partition
   * pauses, until `resume()`, `skip()`, a rebalance or a restart.
   */
  deadLetterTopic?: string;
  /** Fetch sizes and waits. */
  fetch?: FetchOptions;
  /**
   * How long `stop()` lets handlers under way finish.
   * @defaultValue 10,000
   */
  stopTimeoutMs?: number;
  /** @defaultValue warnings and errors to stderr */
  logger?: Logger;
}
