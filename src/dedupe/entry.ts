// The stored form of one remembered item: 36 bytes, or 48 once it has earlier versions or a number other than its id.
// Both are multiples of three, so an entry is a whole stretch of Base64 wherever it stands.
//
//    0  id                       14  link (30 bits), title (18)    30  in the feed: editedAt, heldAt, editGap, hints
//    6  version                  20  published                         otherwise: note (6 bits), leftAt
//   11  flags (10 bits), hold    24  updated                       36  item
//       (3), enclosure (11)      28  places                        42  three earlier versions
//
// While the item is in the feed, 12 more bytes follow. They are all 0 if there is nothing to say.
//
//    0  hash (46 bits), anonymous, updatedOnly     or with a hold:  0  heldVersion
//    6  label                                                       6  note
//
// The note is `again` and `cause`. In the feed and with no hold, it stands in the place of heldAt.
import type { Digests, ItemDigests } from './item-digests.js';

export const SHORT_ENTRY_BYTES = 36;
export const LONG_ENTRY_BYTES = 48;
export const PRESENT_EXTRA_BYTES = 12;
export const EARLIER_VERSIONS = 3;

export const LONGEST_EDIT_GAP = 63;
const NONE: readonly number[] = [];

/** The hash of an item's bytes in the feed, and those of their digests that an entry has no field for. */
export class Reading implements Omit<ItemDigests, keyof Digests> {
  constructor(
    readonly hash: number,
    readonly label: number,
    readonly anonymous: boolean,
    readonly updatedOnly: boolean,
  ) {}
}

/** A remembered item. Its digests are those of the last version that was sent. */
export class Entry implements Digests {
  id: number;
  version: number;
  places: number;
  title: number;
  link: number;
  published: number;
  updated: number;
  enclosure: number;
  hints: number;
  /** The item's own number, which stays whatever happens to its id. */
  item: number;
  /** That number is the label that the item still has, so the two can be compared in full. */
  numberIsLabel = false;
  /** 16 bits each of the versions before, the latest first. */
  earlier = NONE;
  /** A document has shown another item under this id. */
  shared = false;
  /** Its record's key is more than its id. */
  ownKey = false;
  /** No record of it was written, so its next one is `new`. */
  neverSent = false;
  /** This version was turned away. */
  skipped = false;
  /** It was a transform that turned it away, by filtering it out. Means nothing unless `skipped`. */
  filtered = false;
  /**
   * Why this version was not written, if that is known. Filtered: the transform's place, from 1. Skipped: the place of
   * the reason in `SKIP_REASONS`, from 1. Otherwise `BEFORE_START`.
   */
  cause?: number;
  /** A change of it was found and is not yet written. */
  unsent = false;
  /** A resend has asked for it, so it is sent even if it is unchanged. */
  again?: boolean;
  /** Its digests are another scheme's. */
  foreign = false;
  /** It is no item, only a text that a `dedupe` function once gave. */
  versionOnly = false;
  /** Its edits are held back. */
  restless = false;
  /** Why the version that stands in the feed is held back (see edits.ts), or 0. */
  hold = 0;
  /** The minutes (see edits.ts) when that began, and when the last edit was sent. */
  heldAt = 0;
  editedAt = 0;
  /** The minutes between the last two edits. */
  editGap = LONGEST_EDIT_GAP;
  /** When it left the feed, in milliseconds; 0 while it is there. */
  leftAt = 0;
  /** Which version of a restless item is held back. */
  heldVersion?: number;
  /** Set only while the entry's digests are those of the item's bytes in the feed, which then need not be read. */
  reading?: Reading;

  constructor(digests: Digests, item = digests.id) {
    this.id = digests.id;
    this.version = digests.version;
    this.places = digests.places;
    this.title = digests.title;
    this.link = digests.link;
    this.published = digests.published;
    this.updated = digests.updated;
    this.enclosure = digests.enclosure;
    this.hints = digests.hints;
    this.item = item;
  }
}

/** Their order is stored. */
export const SKIP_REASONS = ['incomplete', 'too-large', 'invalid', 'unreadable', 'transform'] as const;
export const BEFORE_START = 1;
export const isBeforeStart = ({ skipped, cause }: Entry): boolean => !skipped && cause === BEFORE_START;

/** The top bit of a note. A cause that does not fit below it is not stored. */
const AGAIN = 32;
const LEFT_AT_RANGE = 2 ** 42;
const noteOf = ({ again, cause = 0 }: Entry) => (again ? AGAIN : 0) + (cause < AGAIN ? cause : 0);

const LONG = 1;
const SHARED = 2;
const OWN_KEY = 4;
const NEVER_SENT = 8;
const SKIPPED = 16;
const UNSENT = 32;
const FOREIGN = 64;
const VERSION_ONLY = 128;
const RESTLESS = 256;
const NUMBER_IS_LABEL = 512;
/** No entry is both of these, so together they stand for a third. */
const FILTERED = SKIPPED | VERSION_ONLY;

/** An entry of which nothing is known but these two digests. */
export function bareEntry(id: number, version: number): Entry {
  return new Entry({ id, version, places: 0, title: 0, link: 0, published: 0, updated: 0, enclosure: 0, hints: 0 });
}

const get48 = (view: DataView, at: number) => view.getUint16(at) * 2 ** 32 + view.getUint32(at + 2);

function set48(view: DataView, at: number, value: number): void {
  view.setUint16(at, value / 2 ** 32);
  view.setUint32(at + 2, value);
}

const hasFlag = (view: DataView, at: number, flag: number) => (view.getUint8(at + 13) & flag) !== 0;

/** Less the bytes that follow while the item is in the feed. */
export const sizeAt = (view: DataView, at: number): number =>
  hasFlag(view, at, LONG) ? LONG_ENTRY_BYTES : SHORT_ENTRY_BYTES;
export const isForeignAt = (view: DataView, at: number): boolean => hasFlag(view, at, FOREIGN);
export const isHeldAt = (view: DataView, at: number): boolean => (view.getUint8(at + 12) & 0x1c) !== 0;
export const linkAt = (view: DataView, at: number): number => view.getUint32(at + 14) >>> 2;
export const publishedAt = (view: DataView, at: number): number => view.getUint32(at + 20);
export const leftAtOf = (view: DataView, at: number): number => get48(view, at + 30) % LEFT_AT_RANGE;

/** Numbers to look for among stored entries without decoding them, by their low 30 bits. */
export class SearchKeys {
  readonly #keys = new Set<number>();
  /** Turns away nearly all other numbers at a fraction of the cost of a `Set`. */
  readonly #filter = new Int32Array(16);

  add(value: number): void {
    this.#keys.add(value & 0x3fffffff);
    (this.#filter[(value >> 5) & 15] as number) |= 1 << value;
  }

  has(word: number): boolean {
    return ((this.#filter[(word >> 5) & 15] as number) & (1 << word)) !== 0 && this.#keys.has(word & 0x3fffffff);
  }
}

/**
 * Whether the entry is unsent, or its id, version, published date or number may be among `keys`. `sharedIds` find only
 * an item with the plain key: thousands of others may have had such an id.
 */
export function isWantedAt(view: DataView, at: number, keys: SearchKeys, sharedIds: SearchKeys): boolean {
  const flags = view.getUint8(at + 13);
  const id = view.getInt32(at + 2);
  return (
    (flags & UNSENT) !== 0 ||
    keys.has(id) ||
    keys.has(view.getInt32(at + 7)) ||
    keys.has(view.getInt32(at + 20)) ||
    ((flags & LONG) !== 0 && keys.has(view.getInt32(at + 38))) ||
    ((flags & OWN_KEY) === 0 && sharedIds.has(id))
  );
}

/** A stored entry's digests. */
export class StoredDigests implements Digests {
  readonly id: number;
  readonly version: number;
  readonly places: number;
  readonly title: number;
  readonly link: number;
  readonly published: number;
  readonly updated: number;
  readonly enclosure: number;
  readonly hints: number;

  constructor(view: DataView, at: number, hasLeft: boolean) {
    this.id = get48(view, at);
    this.version = view.getUint8(at + 6) * 2 ** 32 + view.getUint32(at + 7);
    this.places = view.getUint16(at + 28);
    this.title = view.getUint32(at + 16) & 0x3ffff;
    this.link = linkAt(view, at);
    this.published = publishedAt(view, at);
    this.updated = view.getUint32(at + 24);
    this.enclosure = (view.getUint32(at + 10) >> 13) & 0x7ff;
    this.hints = hasLeft ? 0 : view.getUint16(at + 34) & 0x3ff;
  }
}

/** Only for an entry whose item is in the feed. */
export function readingAt(view: DataView, at: number): Reading | undefined {
  const extra = at + sizeAt(view, at);
  const hash = view.getUint16(extra) * 2 ** 30 + (view.getUint32(extra + 2) >>> 2);
  if (hash === 0 || isHeldAt(view, at)) return undefined;
  const flags = view.getUint8(extra + 5);
  return new Reading(hash, get48(view, extra + 6), (flags & 2) !== 0, (flags & 1) !== 0);
}

export function readEntry(view: DataView, at: number, hasLeft: boolean): Entry {
  const entry = new Entry(new StoredDigests(view, at, hasLeft));
  const flags = view.getUint32(at + 10);
  const hold = hasLeft ? 0 : (flags >> 10) & 7;
  const extra = at + sizeAt(view, at);
  const note = hasLeft ? view.getUint8(at + 30) >> 2 : view.getUint8(hold > 0 ? extra + 11 : at + 33);
  entry.numberIsLabel = (flags & NUMBER_IS_LABEL) !== 0;
  entry.shared = (flags & SHARED) !== 0;
  entry.ownKey = (flags & OWN_KEY) !== 0;
  entry.neverSent = (flags & NEVER_SENT) !== 0;
  entry.skipped = (flags & SKIPPED) !== 0;
  entry.filtered = (flags & FILTERED) === FILTERED;
  entry.cause = note % AGAIN || undefined;
  entry.unsent = (flags & UNSENT) !== 0;
  entry.again = note >= AGAIN || undefined;
  entry.foreign = (flags & FOREIGN) !== 0;
  entry.versionOnly = (flags & FILTERED) === VERSION_ONLY;
  entry.restless = (flags & RESTLESS) !== 0;
  if (flags & LONG) {
    entry.item = get48(view, at + 36);
    entry.earlier = [42, 44, 46].map((offset) => view.getUint16(at + offset)).filter(Boolean);
  }
  if (hold > 0) {
    entry.hold = hold;
    entry.heldAt = view.getUint16(at + 32);
    entry.heldVersion = get48(view, extra) || undefined;
  }
  if (hasLeft) entry.leftAt = leftAtOf(view, at);
  else {
    entry.editedAt = view.getUint16(at + 30);
    entry.editGap = view.getUint16(at + 34) >> 10;
    entry.reading = readingAt(view, at);
  }
  return entry;
}

/** Returns where the entry ends. */
export function writeEntry(view: DataView, at: number, entry: Entry): number {
  const end = writeCommonPart(view, at, entry);
  if (entry.leftAt > 0) return end;
  const reading = entry.hold > 0 ? undefined : entry.reading;
  const hashAndFlags = reading ? reading.hash * 4 + (reading.anonymous ? 2 : 0) + (reading.updatedOnly ? 1 : 0) : 0;
  set48(view, end, entry.hold > 0 ? (entry.heldVersion ?? 0) : hashAndFlags);
  set48(view, end + 6, entry.hold > 0 ? noteOf(entry) : (reading?.label ?? 0));
  return end + PRESENT_EXTRA_BYTES;
}

function writeCommonPart(view: DataView, at: number, entry: Entry): number {
  const long = entry.item !== entry.id || entry.earlier.length > 0;
  const flags =
    (long ? LONG : 0) |
    (entry.shared ? SHARED : 0) |
    (entry.ownKey ? OWN_KEY : 0) |
    (entry.neverSent ? NEVER_SENT : 0) |
    (entry.skipped ? (entry.filtered ? FILTERED : SKIPPED) : 0) |
    (entry.unsent ? UNSENT : 0) |
    (entry.foreign ? FOREIGN : 0) |
    (entry.versionOnly ? VERSION_ONLY : 0) |
    (entry.restless ? RESTLESS : 0) |
    (entry.numberIsLabel ? NUMBER_IS_LABEL : 0);
  set48(view, at, entry.id);
  // The flags are written as four bytes, of which the version then takes the first.
  view.setUint32(at + 10, (entry.enclosure << 13) | (entry.hold << 10) | flags);
  view.setUint8(at + 6, entry.version / 2 ** 32);
  view.setUint32(at + 7, entry.version);
  set48(view, at + 14, entry.link * 2 ** 18 + entry.title);
  view.setUint32(at + 20, entry.published);
  view.setUint32(at + 24, entry.updated);
  view.setUint16(at + 28, entry.places);
  if (entry.leftAt > 0) set48(view, at + 30, noteOf(entry) * LEFT_AT_RANGE + entry.leftAt);
  else {
    view.setUint16(at + 30, entry.editedAt);
    view.setUint16(at + 32, entry.hold > 0 ? entry.heldAt : noteOf(entry));
    view.setUint16(at + 34, (entry.editGap << 10) | entry.hints);
  }
  if (!long) return at + SHORT_ENTRY_BYTES;
  set48(view, at + 36, entry.item);
  for (let slot = 0; slot < EARLIER_VERSIONS; slot++) view.setUint16(at + 42 + 2 * slot, entry.earlier[slot] ?? 0);
  return at + LONG_ENTRY_BYTES;
}
