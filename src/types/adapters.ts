import type { FeedRecord } from './item.js';

/** The trailing argument of an adapter's methods. An adapter is free to ignore it. */
export interface AdapterContext {
  /** Aborted when the source stops waiting for the call. */
  signal?: AbortSignal;
  /** What the `transaction` hook handed to its work, such as a database client. */
  transaction?: unknown;
}

/** Where records go. Calls on one sink never overlap. */
export interface RecordSink<Extra = unknown> {
  open?(context?: AdapterContext): Promise<void>;
  /** Resolves once every record is durable. */
  write(records: readonly FeedRecord<Extra>[], context?: AdapterContext): Promise<void>;
  close?(): Promise<void>;
}

/**
 * Where each feed's state is kept: one key a feed, one opaque string a key. Calls on one store never overlap. A key is
 * the feed id, after the source's name and a space unless that name is the default.
 */
export interface OffsetStore {
  open?(context?: AdapterContext): Promise<void>;
  /** Leaves out the keys it does not have. */
  load(keys: readonly string[], context?: AdapterContext): Promise<ReadonlyMap<string, string>>;
  /** `null` deletes. Each value is replaced whole or not at all. */
  save(changes: ReadonlyMap<string, string | null>, context?: AdapterContext): Promise<void>;
  close?(): Promise<void>;
}

/**
 * Wraps one `write` and its `save` in the host's own transaction. Begin, await `work(handle)`, then commit; roll back
 * and rethrow if it rejects. Both adapters receive the handle as `context.transaction`.
 */
export type TransactionHook = (work: (transaction?: unknown) => Promise<void>) => Promise<unknown>;

/** Takes one line of text a call, so `console` and a pino logger both fit. */
export interface Logger {
  debug?(message: string): void;
  info?(message: string): void;
  warn(message: string): void;
  error(message: string): void;
  /** Where present, debug lines are only built while it returns true for `'debug'`. */
  isLevelEnabled?(level: string): boolean;
}
