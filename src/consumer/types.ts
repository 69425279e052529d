import type { EventEmitter } from 'eventemitter3';
import type { RssSourceError } from '../runtime/errors.js';
import type { FeedItem } from '../types/item.js';
import type { Health } from '../types/status.js';

/** One partition of one topic. */
export interface TopicPartition {
  topic: string;
  partition: number;
}

/** A place in a partition. */
export interface PartitionOffset extends TopicPartition {
  offset: number;
}

/** What Kafka holds about a record besides its value. */
export interface RecordInfo extends PartitionOffset {
  key: string | null;
  /** Read as UTF-8. Of a repeated header, the last. */
  headers: Record<string, string>;
  /** The record's own time, in milliseconds since 1970. */
  timestamp: number;
}

/** A record in a handler's hands. */
export interface ConsumedRecord extends RecordInfo {
  /**
   * Marks the record as handled, in any order, also after the handler has returned. With `manual-immediate` it
   * resolves once Kafka has answered the commit. It never rejects, and throws unless `ackMode` is a manual one.
   * It does nothing once the partition is given up. One that is missing for `maxPollIntervalMs` is reported.
   */
  ack(): Promise<void>;
}

/** The second argument of `onItem` and `onDelete`. */
export interface ItemContext extends ConsumedRecord {
  /** 1 the first time, 2 on the first retry. */
  attempt: number;
  /**
   * Aborted when the handler outlasts `maxPollIntervalMs`, or the consumer no longer waits for it. The call then counts
   * as failed, even if it returns.
   */
  signal: AbortSignal;
}

/** The second argument of `onBatch`. A batch comes from one partition, in order. */
export interface BatchContext extends TopicPartition, Pick<ItemContext, 'attempt' | 'signal'> {
  /** The record of each item, at the item's index. */
  records: readonly ConsumedRecord[];
  /** Acknowledges every record of the batch. */
  ack(): Promise<void>;
}

/** Handles one item. A promise is awaited; a throw or a rejection means that a fresh copy is tried again. */
export type ItemHandler<Extra = unknown> = (item: FeedItem & Extra, context: ItemContext) => unknown;

/**
 * Handles one poll of one partition. A throw or a rejection means that the whole batch is tried again. When its
 * attempts are spent, its records are passed one at a time, each with attempts of its own.
 */
export type BatchHandler<Extra = unknown> = (items: (FeedItem & Extra)[], context: BatchContext) => unknown;

/** Handles a tombstone. It is retried, given up on and acknowledged as a call of `onItem` is. */
export type DeleteHandler = (key: string, record: ItemContext) => unknown;

/**
 * Turns a record's value into an item. To reject a record for good, throw an `RssSourceError` with code `invalid`;
 * returning `null` or nothing does the same. Any other error is taken to be temporary, and the record is tried again.
 */
export type Deserializer<Extra = unknown> = (
  value: Buffer,
  record: RecordInfo,
) => (FeedItem & Extra) | Promise<FeedItem & Extra>;

/** `failed`: the handler kept failing. `undecodable`: the value could not be made an item. */
export type FailureReason = 'failed' | 'undecodable';

/** A record that the consumer has given up on. */
export interface FailedRecord extends PartitionOffset {
  reason: FailureReason;
  /** Its `cause` stands for what was thrown. */
  error: RssSourceError;
}

/** One failed try of a record, or of the batch that begins at `offset`. */
export interface FailedAttempt extends FailedRecord {
  attempt: number;
}

/** One partition that this consumer owns. */
export interface PartitionStatus extends TopicPartition {
  /** `paused` by `pause()`, or `stuck` on a record that it has given up on with no `deadLetterTopic`. */
  state: 'active' | 'retrying' | 'paused' | 'stuck';
  /** The offset that this consumer last committed since it was given the partition. */
  committed: number | null;
  /** Why it is retrying or stuck. */
  lastError: string | null;
}

/** Plain data, fit for a health endpoint. */
export interface ConsumerStatus {
  groupId: string;
  /**
   * `down`: not running, cut off from Kafka, or out of its group for a hung handler. `degraded`: a partition is
   * retrying or stuck, a handler or an acknowledgement is overdue, or a topic is missing.
   */
  health: Health;
  partitions: PartitionStatus[];
}

/** The events of a consumer. A listener that throws or rejects is logged and changes nothing. */
export interface RssConsumerEvents<Extra = unknown> {
  /** A handler returned without error for this item. */
  item: (item: FeedItem & Extra, record: RecordInfo) => void;
  /** Kafka accepted these offsets: each is the next to read. */
  commit: (offsets: PartitionOffset[]) => void;
  /** A handler or the deserializer failed. */
  handlerError: (failure: FailedAttempt) => void;
  /** A record was written to `deadLetterTopic`. */
  deadLetter: (failure: FailedRecord) => void;
  /** With no `deadLetterTopic`, a partition stopped at this record. `resume()` tries it again; `skip()` passes it. */
  paused: (failure: FailedRecord) => void;
  /** The partition has moved past a record that `skip()` named. */
  skipped: (failure: FailedRecord) => void;
  /**
   * Kafka failed, a handler or an acknowledgement is overdue, retention deleted records unread, or the topic was made
   * again and so is read from its beginning. The consumer carries on.
   */
  consumerError: (error: RssSourceError) => void;
  /** The partitions that this consumer owns from now on. */
  assignment: (partitions: TopicPartition[]) => void;
  /** The consumer has closed everything, after `stop()` or before `error`. */
  stopped: () => void;
  /** The consumer has stopped by itself. With no listener the error is thrown. */
  error: (error: RssSourceError) => void;
}

/** Reads items from Kafka and hands them to a handler. */
export interface RssConsumer<Extra = unknown> extends EventEmitter<RssConsumerEvents<Extra>> {
  /**
   * Connects and asks to join the group; `assignment` tells when it has. Rejects with the cause if Kafka cannot be
   * reached.
   */
  start(): Promise<void>;
  /**
   * Lets handlers under way finish, commits what is handled and leaves the group. It waits for no `ack()`. Safe twice
   * and during `start()`.
   *
   * With Kafka away it can take 20 s more than `stopTimeoutMs`. A commit that Kafka never answers keeps the process
   * alive until Kafka is back; a `consumerError` says so, and `process.exit()` is safe.
   */
  stop(): Promise<void>;
  /** Begins no more handler calls for one partition, or for all. It outlasts a rebalance. */
  pause(partition?: TopicPartition): void;
  /** Undoes `pause` for one partition, or all, and tries again the record that a partition is stuck on. */
  resume(partition?: TopicPartition): void;
  /**
   * Moves past the record that a partition is stuck on, as if it were handled. Give it a `paused` event or a partition
   * of `status()`. Returns false, and does nothing, if the partition is not stuck, or not at that `offset`.
   */
  skip(record: TopicPartition & { offset?: number }): boolean;
  status(): ConsumerStatus;
  [Symbol.asyncDispose](): Promise<void>;
}
