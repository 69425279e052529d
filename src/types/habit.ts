/**
 * Something that a publisher has been seen to do, and that the source copes with. It is listed until the feed is reset.
 *
 * - `shared-ids`: different items have one id or link.
 * - `rewritten-ids`: an item came back under another id or link.
 * - `old-versions`: an item went back to an earlier version, as in a stale copy from a cache.
 * - `restless`: an item is edited so often that its edits are held back.
 * - `pinned`: an item stays while the others roll past it.
 * - `batches`: the feed stands still, and then replaces all its items at once.
 * - `wrong-last-modified`: `Last-Modified` is in the future, or far older than the items.
 * - `stuck-validators`: the feed had news under an unchanged `ETag` or `Last-Modified`.
 */
export type Habit =
  | 'shared-ids'
  | 'rewritten-ids'
  | 'old-versions'
  | 'restless'
  | 'pinned'
  | 'batches'
  | 'wrong-last-modified'
  | 'stuck-validators';
