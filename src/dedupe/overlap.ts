import type { Mark } from './fingerprint.js';
import type { Recalled } from './memory.js';
import type { Sighting } from './sighting.js';

const isKnown = ({ fingerprint, id }: Recalled) => id || fingerprint;
const isBefore = ({ time }: Mark, newest: number | undefined) =>
  time !== undefined && newest !== undefined && time < newest;

/** Whether dates rise from the top of a document to its end. */
function oldestOnTop(marks: readonly Mark[]): boolean {
  const times = marks.flatMap(({ time }) => time ?? []);
  return (times[0] ?? 0) < (times.at(-1) ?? 0) && times.every((time, index) => time >= (times[index - 1] ?? time));
}

/**
 * Whether a document joins on to what is remembered, so that nothing can have rolled off between the two. Known items
 * that stand only at its top prove that unless they are pinned: old, while all that was below them has gone.
 */
export function joinsOn(
  marks: readonly Mark[],
  recalled: readonly Recalled[],
  before: { newest: number | undefined; presentCount: number },
): boolean {
  const top = recalled.findIndex((entry) => !isKnown(entry));
  if (top < 0 || recalled.findLastIndex(isKnown) > top) return true;
  if (top === 0) return false;
  if (top >= before.presentCount) return true;
  const known = marks.slice(0, top);
  if (before.newest === undefined || known.some(({ time }) => time === undefined)) return top > 1;
  return !known.every((mark) => isBefore(mark, before.newest));
}

/**
 * The part of an older page that was missed, and whether the page reaches back to what was delivered: to a known item,
 * or to one dated before `newest`. What lies beyond that is from before the source began, or long forgotten.
 */
export function missedOn(
  page: readonly Sighting[],
  recalled: readonly Recalled[],
  newest: number | undefined,
): { missed: Sighting[]; reached: boolean } {
  const entries = page.map((sighting, index) => ({ sighting, known: recalled[index] && isKnown(recalled[index]) }));
  const rising = oldestOnTop(page.map(({ mark }) => mark));
  if (rising) entries.reverse();
  const firstKnown = entries.findIndex(({ known }) => known);
  // One back-dated item among newer ones is not the end: only the old ones that close the page are.
  const firstOld = entries.findLastIndex(({ sighting }) => !isBefore(sighting.mark, newest)) + 1;
  const end = firstKnown < 0 ? firstOld : firstKnown;
  const isLater = ({ time }: Mark) => time !== undefined && newest !== undefined && time > newest;
  const missed = entries.filter(({ sighting }, index) => index < end || isLater(sighting.mark));
  return { missed: missed.map(({ sighting }) => sighting), reached: end < entries.length };
}
