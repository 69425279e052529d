// Rules 6 and 7: when another version of a remembered item is sent.
import { EARLIER_VERSIONS, type Entry, LONGEST_EDIT_GAP } from './entry.js';
import { type Digests, HINTED_FIELDS, type ItemDigests } from './item-digests.js';

const HOUR = 60;
/** The minutes for which a restless item's version must stand, to be sent before its hour is up. */
const STANDING = 5;

/** Values of `Entry.hold`. The first few above `OLDER_DATE` stand for the places in `Entry.earlier`. */
export const NO_HOLD = 0;
export const TOO_MANY_EDITS = 1;
const OLDER_DATE = 2;

// An entry has 16 bits for a time: the minute, counted round from 1. At worst that holds an edit for an hour too many.
const MINUTES_ROUND = 0xffff;
const minuteOf = (now: number) => (Math.floor(now / 60_000) % MINUTES_ROUND) + 1;
const minutesSince = (minute: number, now: number) =>
  minute === 0 ? Infinity : (minuteOf(now) - minute + MINUTES_ROUND) % MINUTES_ROUND;

/** How `earlier` remembers one version beside another. Its places count only if nothing else tells the two apart. */
function shortDigest(of: Digests, withPlaces: boolean): number {
  return (of.version ^ (withPlaces ? of.places : 0)) & 0xffff || 1;
}

/** The place of this version among the entry's earlier ones, or -1. */
export function earlierPlace({ earlier, version }: Entry, digests: ItemDigests): number {
  const place = earlier.indexOf(shortDigest(digests, true));
  return place >= 0 || digests.version === version ? place : earlier.indexOf(shortDigest(digests, false));
}

export function rememberAsEarlier(entry: Entry, digests: ItemDigests): void {
  if (earlierPlace(entry, digests) >= 0) return;
  entry.earlier = [...entry.earlier.slice(0, EARLIER_VERSIONS - 1), shortDigest(digests, true)];
}

export const isAnotherVersion = (entry: Entry, digests: ItemDigests): boolean =>
  entry.version !== digests.version || entry.places !== digests.places;

/** A version that is not remembered is still an old one if its updated date lies before that of the last one sent. */
function hasOlderDate(entry: Entry, digests: ItemDigests): boolean {
  if (digests.updated === 0 || digests.updated >= entry.updated) return false;
  // A published date may have been corrected. It counts only where this version may have dropped out of `earlier`.
  return digests.updatedOnly || digests.published === entry.published || entry.earlier.length === EARLIER_VERSIONS;
}

/** Rule 6: a return to an earlier version waits, unless it is dated later. It may be a stale copy from a cache. */
function holdOfReturn(entry: Entry, digests: ItemDigests, stamped: boolean): number {
  const place = earlierPlace(entry, digests);
  if (place < 0) return hasOlderDate(entry, digests) ? OLDER_DATE : NO_HOLD;
  return !stamped && entry.updated > 0 && digests.updated > entry.updated ? NO_HOLD : OLDER_DATE + 1 + place;
}

const heldVersionOf = ({ version, places }: Digests) => (version % 2 ** 32) * 2 ** 16 + places || 1;

/** Rule 7: a restless item's edit waits until it has stood, or the hour is up. A new title or enclosure goes at once. */
function holdOfEdit(entry: Entry, digests: ItemDigests, now: number): number {
  const urgent = entry.title !== digests.title || entry.enclosure !== digests.enclosure;
  if (!entry.restless || urgent || minutesSince(entry.editedAt, now) >= HOUR) return NO_HOLD;
  const hasStood = entry.heldVersion === heldVersionOf(digests) && minutesSince(entry.heldAt, now) >= STANDING;
  return hasStood ? NO_HOLD : TOO_MANY_EDITS;
}

/** Why this other version must wait, if it must. */
export function holdOf(entry: Entry, digests: ItemDigests, stamped: boolean, now: number): number {
  const hold = holdOfReturn(entry, digests, stamped);
  if (hold === NO_HOLD) return holdOfEdit(entry, digests, now);
  return hold === entry.hold && minutesSince(entry.heldAt, now) >= HOUR ? NO_HOLD : hold;
}

/** Whether the version is the last that was written, to which the item has gone back from one that was skipped. */
export const isLastWritten = (entry: Entry, digests: ItemDigests): boolean =>
  entry.skipped && !entry.neverSent && earlierPlace(entry, digests) === 0;

/** Notes why the version in the feed waits. The wait begins anew with another reason or another restless version. */
export function setHold(entry: Entry, hold: number, digests: Digests, now: number): void {
  const heldVersion = hold === TOO_MANY_EDITS ? heldVersionOf(digests) : undefined;
  if (hold === entry.hold && heldVersion === entry.heldVersion) return;
  entry.hold = hold;
  entry.heldVersion = heldVersion;
  entry.heldAt = hold === NO_HOLD ? 0 : minuteOf(now);
}

/** When the entry's held version is due. */
export function dueAt({ hold, heldAt, editedAt }: Entry, now: number): number {
  const waited = minutesSince(heldAt, now);
  const left =
    hold === TOO_MANY_EDITS ? Math.min(STANDING - waited, HOUR - minutesSince(editedAt, now)) : HOUR - waited;
  return (Math.floor(now / 60_000) + Math.max(0, left)) * 60_000;
}

/** Makes this version the entry's, without counting it as an edit. */
export function takeVersion(entry: Entry, digests: Digests): void {
  entry.version = digests.version;
  entry.places = digests.places;
  entry.title = digests.title;
  entry.enclosure = digests.enclosure;
  entry.hints = digests.hints;
  entry.updated = digests.updated;
  entry.hold = entry.heldAt = NO_HOLD;
  entry.heldVersion = entry.reading = undefined;
}

/** Makes this version the last that was sent. */
export function recordEdit(entry: Entry, digests: ItemDigests, now: number): void {
  const place = earlierPlace(entry, digests);
  const others = entry.earlier.filter((_, index) => index !== place);
  // Behind a skipped version, the first place stays with the last one that was written.
  const to = entry.skipped && !entry.neverSent ? 1 : 0;
  entry.earlier = others
    .toSpliced(to, 0, shortDigest(entry, entry.version === digests.version))
    .slice(0, EARLIER_VERSIONS);

  const sinceLast = minutesSince(entry.editedAt, now);
  const isThirdInAnHour = sinceLast + entry.editGap < HOUR;
  entry.restless = isThirdInAnHour || (entry.restless && (sinceLast < HOUR || entry.hold === TOO_MANY_EDITS));
  entry.editGap = Math.min(sinceLast, LONGEST_EDIT_GAP);
  entry.editedAt = minuteOf(now);
  takeVersion(entry, digests);
}

/** The field in which a held version differs from the last one sent, as far as the entry's few bits can tell. */
export function changedField(entry: Entry, digests: ItemDigests): string {
  if (entry.version === digests.version) return 'link, or the host of a URL';
  const hintOf = (hints: number, [from, bits]: readonly [number, number]) => (hints >> from) % 2 ** bits;
  const fields = Object.entries(HINTED_FIELDS);
  const changed = fields.filter(([, place]) => hintOf(entry.hints, place) !== hintOf(digests.hints, place));
  if (changed.length > 0) return changed.map(([name]) => name).join(' and ');
  const possible = fields.filter(([, place]) => hintOf(digests.hints, place) > 0).map(([name]) => name);
  return [...possible, ...(digests.enclosure ? ['enclosure'] : [])].join(' or ');
}
