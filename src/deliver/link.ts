// What a source needs of Kafka, which `kafka/` provides. Every rejection is an `RssSourceError` free of secrets, and
// leaves the link usable unless it has reported a fatal error.
import type { RssSourceError } from '../runtime/errors.js';

/** A record, serialized. */
export interface WireRecord {
  topic: string;
  key: string | null;
  value: Buffer;
  headers: Record<string, string>;
}

/** Records that the broker will never take, being too large. Nothing of their commit is visible. */
export interface Refusal {
  refused: readonly WireRecord[];
  /** A record size, as `sizeOf` counts, that their topic is known to take. */
  fits: number;
}

/** The data and dead-letter topics. */
export interface KafkaSink {
  /** The bytes that a record counts for against `maxRecordBytes`. */
  sizeOf(record: WireRecord): number;
  /** The largest record that the client will send. */
  readonly maxRecordBytes: number;
  /** Writes records in order with no transaction, for a source whose store is not Kafka. Creates a missing topic. */
  write(records: readonly WireRecord[], signal: AbortSignal): Promise<Refusal | undefined>;
}

/** The state in the offsets topic. The caller keeps `load` and `commit` from overlapping. */
export interface KafkaStore {
  /** The partition of the offsets topic that holds a key. Valid from the first `assigned` on. */
  partitionOf(key: string): number;
  /**
   * The committed state of keys that this task owns, with every earlier transaction on them ended: the last owner's,
   * and one of our own whose outcome is unknown. May be called in several batches, and again for the same key.
   * While another producer's transaction stays open on a key's partition, the key gets a `StateBlockedError`. Only the
   * first few seconds of such a transaction are waited for.
   */
  load(keys: readonly string[], signal: AbortSignal): Promise<ReadonlyMap<string, string | RssSourceError>>;
  /** Deletes keys that were just loaded and that no feed has any longer, whichever task owns their partitions. */
  deleteFormer(keys: readonly string[], signal: AbortSignal): Promise<void>;
  /** Reads the key's partition beside any commit, so that its `load` has little left to read. Never rejects. */
  readAhead: (key: string) => Promise<void>;
  /**
   * Writes records, in order, and state in one transaction, creating a missing topic first. Commits nothing if a key's
   * partition was not owned throughout, or if it was lost or handed over and the key has not been loaded since; a
   * deletion needs no load. After a rejection the outcome is unknown until `load` tells.
   */
  commit(
    records: readonly WireRecord[],
    changes: ReadonlyMap<string, string | null>,
    signal: AbortSignal,
  ): Promise<Refusal | undefined>;
}

/** Text for whichever task owns a state key. */
export interface OwnerMessage {
  key: string;
  body: string;
}

/** Messages to the owners of keys, through the offsets topic. Its calls need no ownership, and may overlap any other. */
export interface Mailbox {
  /** Stores messages of any size. After a rejection some may still arrive. */
  send(messages: readonly OwnerMessage[], signal: AbortSignal): Promise<void>;
  /** Deletes messages. */
  acknowledge(ids: readonly string[], signal: AbortSignal): Promise<void>;
  /** Has a message come again. */
  decline(id: string): void;
  /** Warns of a message whose body cannot be read, and leaves it stored. */
  passOver(id: string): void;
  /**
   * Whether changes of this key may still come by message: one is stored or half written, or an earlier owner of its
   * partition has not finished handing over. True without a break from the key's `load` until the last message is
   * acknowledged. It only looks at memory.
   */
  expects(key: string): boolean;
}

/** A source's sink, store and mailbox. The last two work only if the source keeps its state in Kafka. */
export interface KafkaLink {
  readonly sink: KafkaSink;
  readonly store: KafkaStore;
  readonly mailbox: Mailbox;
  /** Creates missing topics and connects. With `'auto'`, resolves once `assigned` has been called, even with none. */
  open(signal: AbortSignal): Promise<void>;
  /** Rejects unless the cluster answers in time, and after `lost` the group too. May overlap any call. */
  check(timeoutMs: number): Promise<void>;
  /** For up to minutes after a denial, calls that need the same right reject without asking. This ends those waits. */
  endBackOff(): void;
  /** Safe at any moment and twice. Ends within seconds even if no broker answers, and leaves nothing running. */
  close(): Promise<void>;
}
