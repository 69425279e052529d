/**
 * What became of an item.
 *
 * - `sent`: its last version is committed.
 * - `filtered`: a transform left it out.
 * - `skipped`: it could not be delivered.
 * - `held`: its edit waits, as restless or stale.
 * - `waiting`: for a transform, the sink or the next poll.
 * - `before-start`: `startFrom` left it out. State written by 0.2.0 or earlier gives `sent` instead.
 * - `unknown`: it is neither remembered nor in the feed.
 */
export type ItemOutcome = 'sent' | 'filtered' | 'skipped' | 'held' | 'waiting' | 'before-start' | 'unknown';

/** The answer of `explain`. */
export interface ItemStory {
  outcome: ItemOutcome;
  /** Whether the feed has it now, or had it at the last poll if the feed cannot be read. Older pages do not count. */
  inFeed: boolean;
  /** Why, in words. It also says so if the feed could not be read. */
  reason?: string;
}

/** The items that `resend` offers again: up to 5,000 by id or link, or all remembered ones with an outcome. */
export type ResendOptions = { items: readonly string[] } | { outcome: 'filtered' | 'skipped' };

/** The answer of `resend`. */
export interface ResendResult {
  /** The items that were offered to the transforms, which may have filtered them again. */
  found: number;
  /** Those that are neither in the feed nor on its older pages. */
  missing: number;
}
