import type { OwnerMessage } from '../deliver/link.js';
import type { RssSourceError } from '../runtime/errors.js';
import type { Warning } from '../types/warning.js';

/** Is told of the feed list's records as they are read. */
export interface ListReader {
  /** Whether the record is of a known kind and sound. Any other gives an `offsets` warning. */
  canRead(key: string, text: string): boolean;
  /** Gets the keys that a read has found changed. */
  changed(keys: readonly string[]): void;
}

/**
 * The stored feed list: the latest text under each key, the same for all processes of a name. Calls may overlap, and
 * reject with an `RssSourceError` free of secrets.
 */
export interface ListLog {
  /** This process's name among `tasks()`, if it is one. */
  readonly task: string | undefined;
  /** As far as they have been read. A task reads on by itself, twice a second. */
  records(): ReadonlyMap<string, string>;
  /** The tasks that have started and not left, alive or not, and whether each holds feeds. */
  tasks(): ReadonlyMap<string, boolean>;
  /** Whether the key has a record that its reader could not read. */
  isUnreadable(key: string): boolean;
  /** Warns of a record that has turned out to be unreadable inside. */
  passOver(key: string): void;
  /** Sets the one reader, before the first read. */
  follow(reader: ListReader): void;
  refresh(): Promise<void>;
  /** Writes in order, but not all or nothing, and reads up to there. `null` deletes. Rejects with `too-large` for good. */
  write(changes: ReadonlyMap<string, string | null>): Promise<void>;
  /** Ends the calls under way and refuses later ones. */
  close(): Promise<void>;
}

/** How the link tells the source what happens in the cluster. */
export interface LinkListener {
  /**
   * With `tasks: 'auto'`: every partition that the group has assigned to this task. Before a partition is handed over,
   * the commit under way finishes. The promise resolves once all that the source held of any other partition has been
   * sent through the mailbox, and never rejects. Until then, the owners of those partitions expect messages.
   */
  assigned(partitions: readonly number[]): Promise<void>;
  /**
   * This `'auto'` task lost its session or its claim, so all state in memory is in doubt. `load`, `commit` and `check`
   * reject until `assigned` is called, which always follows once the group answers, even with the same partitions.
   */
  lost(): void;
  /** No broker has answered for 4 s. Not called again until a `check` or a `commit` has worked. */
  unreachable(error: RssSourceError): void;
  /** Whether the source can take the key's messages now. If not, it is asked again within seconds. */
  wants(key: string): boolean;
  /**
   * A message for a key that this task owns; a fixed task gets those of every key. Each sender's come in order. Until
   * it is acknowledged, a message comes again to each new owner, after `lost` and after `decline`.
   */
  message(message: OwnerMessage & { id: string }): void;
  warning(warning: Warning): void;
  /** The link can never work again, for instance when `fenced`. */
  fatal(error: RssSourceError): void;
}

export interface LinkOptions {
  /** Whether state is kept in Kafka. If not, the link only writes records, with no transaction and no group. */
  keepsState: boolean;
  tasks: 'auto' | { index: number; count: number };
  /** The data and dead-letter topics known at the start; none if the host has its own sink. */
  topics: readonly string[];
  /** The config's feeds in short, for noticing processes that disagree. */
  feedList: { digest: string; count: number };
  listener: LinkListener;
}
