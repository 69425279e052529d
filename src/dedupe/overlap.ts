// Rule 8: whether a document joins on to the one before. A known item shows that only if it is not pinned.
import type { Steps } from '../runtime/slices.js';
import type { Entry } from './entry.js';
import type { Identified } from './identify.js';
import { secondsOf } from './item-digests.js';
import { each } from './lists.js';
import type { Match } from './pairing.js';
import type { FeedState } from './state.js';

export interface Overlap {
  /** `perhaps`: the known items may have been moved, or newer ones deleted. Older pages can tell, but it is no gap. */
  joins: 'yes' | 'perhaps' | 'no';
  /** Whether an item was seen to be pinned. */
  pinned: boolean;
  /** The date up to which nothing has been missed. */
  newest: number | undefined;
  order: FeedState['order'];
}

/** A known item, and how many items have come into the document or gone from it on either side. */
class Survivor {
  cameAbove = 0;
  cameBelow = 0;
  wentAbove = 0;
  wentBelow = 0;
  /** In seconds, or 0. */
  date = 0;
  /** Whether no known item stands next to it. */
  alone = false;
  /** Whether it was missing from the document before, as from another copy of the feed. */
  returned = false;
}

/** Items come in at one end of a feed and go at the other. The order in which this one has moved along with them. */
function orderRolledIn({ cameAbove, cameBelow, wentAbove, wentBelow }: Survivor): FeedState['order'] {
  if (cameBelow === 0 && wentAbove === 0) return 'newest-first';
  return cameAbove === 0 && wentBelow === 0 ? 'oldest-first' : undefined;
}

/** It has moved along, if an item that came after it was deleted. */
const mayHaveRolled = (s: Survivor) => (s.cameBelow === 0 && s.wentBelow > 0) || (s.cameAbove === 0 && s.wentAbove > 0);
const keptItsPlace = (s: Survivor) => s.cameAbove === s.wentAbove || s.cameBelow === s.wentBelow;

/** No feed pins this many times more items than roll past them. */
const MOST_PINS_AN_ITEM = 5;

function* survivorsOf(matches: readonly Match[], before: readonly Entry[], gone: Set<Entry>, came: boolean[]) {
  const wentAboveOf = new Map<Entry, number>();
  let went = 0;
  yield* each(before, (entry) => {
    if (gone.has(entry)) went++;
    else wentAboveOf.set(entry, went);
  });
  const arrivals = came.filter(Boolean).length;
  const survivors: Survivor[] = [];
  let cameAbove = 0;
  yield* each(matches, ({ entry, digests }, index) => {
    if (came[index]) cameAbove++;
    if (!entry) return;
    const wentAbove = wentAboveOf.get(entry);
    const survivor = new Survivor();
    survivor.cameAbove = cameAbove;
    survivor.cameBelow = arrivals - cameAbove;
    survivor.wentAbove = wentAbove ?? 0;
    survivor.wentBelow = went - survivor.wentAbove;
    survivor.date = digests.updated;
    survivor.alone = !(index > 0 && matches[index - 1]?.entry) && !matches[index + 1]?.entry;
    survivor.returned = wentAbove === undefined;
    survivors.push(survivor);
  });
  return { survivors, arrivals };
}

/** Whether the feed has been read, and has never had an item. All that it has from now on is new, on every page. */
export const hasAlwaysBeenEmpty = ({ items, present, left }: FeedState): boolean =>
  items === 0 && present === '' && left === '';

/** After a feed that was empty no item can show a join. So many are taken for its first, unless it has older pages. */
const MOST_FIRST_ITEMS = { watched: 3, unwatched: 1 };

/** Whether nothing can have rolled off since the document before. `isWatched`: no poll was missed since `stillAt`. */
export function* overlapOf(
  state: FeedState,
  { matches, memory }: Identified,
  now: number,
  isWatched: boolean,
): Steps<Overlap> {
  const joined: Overlap = { joins: 'yes', pinned: false, newest: state.newest, order: state.order };
  if (hasAlwaysBeenEmpty(state)) {
    const mayHaveRolled = matches.length > MOST_FIRST_ITEMS[isWatched ? 'watched' : 'unwatched'];
    return { ...joined, joins: mayHaveRolled ? 'no' : 'perhaps' };
  }
  const isFirst = state.dedupe === undefined || (state.present === '' && state.left === '');
  if (isFirst || matches.every(({ entry }) => entry)) return joined;
  const gone = new Set(memory.present);
  yield* each(matches, ({ entry }) => entry && gone.delete(entry));

  // A pinned item's date says nothing of how far the feed had got, so only those that have gone count.
  const today = secondsOf(now);
  let newest = 0;
  for (const { published } of gone) if (published <= today && published > newest) newest = published;
  joined.newest = newest * 1000 || state.newest;
  const isOlder = (date: number) => date > 0 && date < newest;
  const came = matches.map(({ entry, digests }) => !entry && !isOlder(digests.updated));
  const { survivors, arrivals } = yield* survivorsOf(matches, memory.present, gone, came);
  if (survivors.length === 0) return { ...joined, joins: 'no' };
  if (gone.size === 0 || arrivals === 0) return joined;

  // Among dated items, one with no date, a future one or an old one may be pinned however it has moved.
  const mayAllBePins = newest > 0 && survivors.every(({ date }) => date < newest || date > today);
  if (mayAllBePins) joined.joins = 'perhaps';

  // It was pinned just now if it has outlasted a newer item, or with no date to tell, has moved as no other does.
  const isNewlyPinned = (s: Survivor) =>
    s.date > 0 ? isOlder(s.date) : s.alone && (s.returned || orderRolledIn(s) !== (state.order ?? orderRolledIn(s)));
  const rolled = survivors.filter((survivor) => orderRolledIn(survivor) && !isNewlyPinned(survivor));
  const found =
    rolled.length > 0
      ? whenSomeRolled(rolled, survivors, state, now)
      : whenNoneRolled(survivors, arrivals, matches.length);
  return { ...joined, ...found };
}

/** An item that has rolled along shows that the documents join. */
function whenSomeRolled(
  rolled: readonly Survivor[],
  survivors: readonly Survivor[],
  state: FeedState,
  now: number,
): Partial<Overlap> {
  const order = orderRolledIn(rolled[0] as Survivor);
  // An edit may have moved an item up among the missed ones, and few feeds put their oldest item on top.
  const isJustEdited = (date: number) => date > secondsOf(state.newest ?? now) && date <= secondsOf(now);
  const isDoubtful = ({ alone, date }: Survivor) =>
    alone && (date > 0 ? isJustEdited(date) : !state.order && order === 'oldest-first');
  return rolled.every(isDoubtful) ? { joins: 'perhaps' } : { pinned: survivors.some(keptItsPlace), order };
}

/** Known items that have not rolled along are pinned, unless they are too many for that. */
function whenNoneRolled(survivors: readonly Survivor[], arrivals: number, items: number): Partial<Overlap> {
  // A ranked list has no order of arrival, and one item may have been deleted or replaced.
  const areMost = 2 * survivors.length > items;
  if (areMost && (arrivals === 1 || !survivors.every(keptItsPlace))) return {};
  const afterDeletion = survivors.filter((survivor) => mayHaveRolled(survivor) && !keptItsPlace(survivor)).length > 1;
  if (afterDeletion || survivors.length >= MOST_PINS_AN_ITEM * arrivals) return { joins: 'perhaps' };
  return { joins: 'no', pinned: true };
}
