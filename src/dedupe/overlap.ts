import type { Mark } from './fingerprint.js';
import type { Recalled } from './memory.js';
import type { Sighting } from './sighting.js';

/** What a document's dates are held against. */
export interface Horizon {
  /** The latest date of a delivered item. */
  newest: number | undefined;
  now: number;
}

const isKnown = ({ fingerprint, id }: Recalled) => id || fingerprint;
const isBefore = ({ time }: Mark, { newest }: Horizon) => time !== undefined && newest !== undefined && time < newest;
const isSince = ({ time }: Mark, { newest }: Horizon) => time !== undefined && newest !== undefined && time > newest;
const timesOf = (marks: readonly Mark[]) => marks.flatMap(({ time }) => time ?? []);

/** Whether dates rise from the top of a document to its end. */
function oldestOnTop(marks: readonly Mark[]): boolean {
  const times = timesOf(marks);
  return (times[0] ?? 0) < (times.at(-1) ?? 0) && times.every((time, index) => time >= (times[index - 1] ?? time));
}

/**
 * Which items show that a page reaches back to what was delivered. A known item that stands alone among unknown ones
 * with a later date does not: an edit has moved it up, and missed items may lie on either side of it.
 */
function anchors(marks: readonly Mark[], known: readonly boolean[], horizon: Horizon): boolean[] {
  return marks.map((mark, index) => {
    if (!known[index]) return false;
    const movedUp = isSince(mark, horizon) && (mark.time ?? 0) <= horizon.now;
    return !movedUp || known[index - 1] === true || known[index + 1] === true;
  });
}

/** Known items that stand only at the top prove nothing if they are pinned there while all below them has changed. */
function overlaps(marks: readonly Mark[], known: readonly boolean[], presentCount: number, horizon: Horizon): boolean {
  const top = known.indexOf(false);
  if (top < 0 || known.lastIndexOf(true) > top) return true;
  if (top === 0) return false;
  const [pinned, below] = [marks.slice(0, top), marks.slice(top)];
  if (top >= presentCount && top > 1) return true;
  if (horizon.newest === undefined || timesOf(pinned).length < top) return top > 1 || top >= presentCount;
  if (top < presentCount && pinned.every((mark) => isBefore(mark, horizon))) return false;
  return !(below.every((mark) => isSince(mark, horizon)) && oldestOnTop(below.toReversed()));
}

/**
 * Whether a document joins on to what is remembered, so that nothing can have rolled off between the two. `perhaps`:
 * it shares only items that an edit may have moved up. `presentCount` is the length of the document before.
 */
export function joinsOn(
  marks: readonly Mark[],
  recalled: readonly Recalled[],
  presentCount: number,
  horizon: Horizon,
): 'yes' | 'perhaps' | 'no' {
  // Nearly always, the document ends in two known items.
  if (recalled.length > 1 && recalled.slice(-2).every(isKnown)) return 'yes';
  const known = recalled.map(isKnown);
  if (overlaps(marks, anchors(marks, known, horizon), presentCount, horizon)) return 'yes';
  return overlaps(marks, known, presentCount, horizon) ? 'perhaps' : 'no';
}

/**
 * The part of an older page that was missed, and whether the page reaches back to what was delivered: to a known item,
 * or to one dated before the newest. What lies beyond that is from before the source began, or long forgotten.
 */
export function missedOn(
  page: readonly Sighting[],
  recalled: readonly Recalled[],
  horizon: Horizon,
): { missed: Sighting[]; reached: boolean } {
  const marks = page.map(({ mark }) => mark);
  const anchored = anchors(marks, recalled.map(isKnown), horizon);
  const rising = oldestOnTop(marks);
  const newestFirst = rising ? page.toReversed() : page;
  const firstAnchor = (rising ? anchored.toReversed() : anchored).indexOf(true);
  // One back-dated item among newer ones is not the end: only the old ones that close the page are.
  const end = firstAnchor >= 0 ? firstAnchor : newestFirst.findLastIndex(({ mark }) => !isBefore(mark, horizon)) + 1;
  const missed = newestFirst.filter(({ mark }, index) => index < end || isSince(mark, horizon));
  return { missed, reached: end < page.length };
}
