// The state that polls compare with counts every change as written. This is the one place that records otherwise.
import type { Steps } from '../runtime/slices.js';
import type { Change } from './change.js';
import { isAnotherVersion } from './edits.js';
import { Entry, isBeforeStart } from './entry.js';
import { each } from './lists.js';
import { Memory } from './memory.js';
import { tally } from './plan.js';
import { type FeedState, NO_VALIDATORS } from './state.js';

/** What became of a change. A `dropped` one has left memory unwritten, and a later poll has to find it again. */
export interface Outcome {
  change: Change;
  result: 'written' | 'filtered' | 'skipped' | 'dropped';
  /** See `Entry.cause`. */
  cause?: number;
}

export interface Settled {
  /** What polls compare with from now on. It is the given object if every change was written. */
  state: FeedState;
  /** What the store gets. It has the remaining changes as unsent, so that they are looked for after a crash. */
  stored: FeedState;
}

/** What an entry says of a version that was filtered or skipped. */
function turnedAway({ change: { kind, origin }, result, cause }: Outcome) {
  const { again, before, digests } = origin;
  const neverSent = kind === 'new' || (before !== undefined && isBeforeStart(before));
  // A resend may offer the very version that was written, which stays so.
  if (again && !neverSent && before && !before.skipped && !isAnotherVersion(before, digests)) return { skipped: false };
  return { skipped: true, filtered: result === 'filtered', cause, neverSent };
}

/** An item's next change, once the outcome of the one before is known. This decides whether it is `new`. */
export function nextAfter(outcome: Outcome, next: Change): Change {
  const { change: earlier, result } = outcome;
  if (result === 'written') return next;
  const kind = earlier.kind === 'new' ? 'new' : next.kind;
  const own = next.origin.before && { ...next.origin.before, ...turnedAway(outcome), neverSent: kind === 'new' };
  return { ...next, kind, origin: { ...next.origin, before: result === 'dropped' ? earlier.origin.before : own } };
}

/** Takes an entry back to the version before the change. What says which item it is stays as it was last seen. */
function markUnsent(entry: Entry, { kind, origin }: Change): void {
  const { id, link, published, shared, ownKey, leftAt } = entry;
  const before = origin.before ?? new Entry(origin.digests, origin.item);
  const neverSent = kind === 'new';
  const skipped = origin.before !== undefined && (neverSent || before.skipped);
  const { cause, again } = before;
  Object.assign(
    entry,
    before,
    { cause, again },
    { id, link, published, shared, ownKey, leftAt, neverSent, skipped, unsent: true },
  );
  entry.reading = undefined;
}

/** Keeps the version from being tried again. Tells whether the item has another version that is now worth sending. */
function markTurnedAway(entry: Entry, outcome: Outcome): boolean {
  const { origin } = outcome.change;
  const hasMovedOn = entry.version !== origin.digests.version;
  // Only `dedupe: 'id'` passes over an edit, which it would not have done for an item that was never sent.
  if (hasMovedOn && origin.mode !== 'id') return false;
  if (hasMovedOn) entry.reading = undefined;
  Object.assign(entry, turnedAway(outcome), { version: origin.digests.version });
  return hasMovedOn;
}

function* firstOfEachItem(changes: readonly Change[]): Steps<Map<number, Change>> {
  const first = new Map<number, Change>();
  yield* each(changes, (change) => {
    if (!first.has(change.origin.item)) first.set(change.origin.item, change);
  });
  return first;
}

/** A state's entries for some items, open for changes. */
function* openEntries(state: FeedState, items: readonly number[], now: number) {
  const memory = yield* Memory.open(state);
  yield* memory.recall(items);
  const entries = new Map<number, Entry>();
  yield* each(memory.entries, (entry) => {
    if (!entry.foreign && !entry.versionOnly) entries.set(entry.item, entry);
  });
  const restored: Entry[] = [];
  return {
    memory,
    restored,
    /** An item that left the feed long ago may have been forgotten while its edit waited. */
    entryOf({ origin: { item, digests, shared, ownKey } }: Change): Entry {
      const known = entries.get(item);
      if (known) return known;
      const entry = { ...new Entry(digests, item), shared, ownKey, leftAt: now };
      restored.push(entry);
      return entry;
    },
  };
}

/** Without validators, since a 304 would hide what is still unsent. */
const HAS_UNSENT = { ...NO_VALIDATORS, hasUnsent: true };

/**
 * Enters the outcomes in a state that counts them, and the `remaining` changes after them, as written. Of an item's
 * outcomes only the last is given, with a change that has taken in the earlier ones through `nextAfter`.
 */
export function* settle(
  state: FeedState,
  outcomes: readonly Outcome[],
  remaining: readonly Change[],
  now: number,
): Steps<Settled> {
  const unwritten = outcomes.filter(({ result }) => result !== 'written');
  if (unwritten.length + remaining.length === 0) return { state, stored: state };
  const waiting = yield* firstOfEachItem(remaining);
  const items = [...unwritten.map(({ change }) => change.origin.item), ...waiting.keys()];
  const { memory, restored, entryOf } = yield* openEntries(state, items, now);

  let fields: Partial<FeedState> | undefined;
  yield* each(unwritten, (outcome) => {
    const { change, result } = outcome;
    const next = waiting.get(change.origin.item);
    // The entry speaks of the item's last version.
    if (next) return void waiting.set(change.origin.item, nextAfter(outcome, next));
    fields ??= {};
    if (result === 'dropped') {
      markUnsent(entryOf(change), change);
      Object.assign(fields, HAS_UNSENT);
    } else if (markTurnedAway(entryOf(change), outcome)) Object.assign(fields, NO_VALIDATORS);
  });
  const { skipped, filtered } = tally(state.items === 0 ? [] : memory.present, now);
  const settled = fields
    ? { ...state, ...(yield* memory.save(memory.present, restored)), ...fields, skipped, filtered }
    : state;
  if (waiting.size === 0) return { state: settled, stored: settled };

  yield* each([...waiting.values()], (change) => markUnsent(entryOf(change), change));
  return { state: settled, stored: { ...settled, ...(yield* memory.save(memory.present, restored)), ...HAS_UNSENT } };
}
