import { crc32 } from 'node:zlib';
import type { FeedSettings } from '../config/feed.js';
import type { Head } from '../read/types.js';
import { type ErrorCode, RssSourceError } from '../runtime/errors.js';
import { unicodeEscape } from '../runtime/text.js';
import type { Habit } from '../types/habit.js';
import type { Rhythm } from '../types/rhythm.js';

/** Older pages that are still to be fetched. */
export interface Backlog {
  /** Polls in a row that failed on one of the pages. */
  attempts: number;
  /** When newer items were first delivered ahead of the pages. Items that had left the feed by then mark their end. */
  since?: number;
  /** The date up to which nothing had been missed at that moment. */
  newest?: number;
  /** Whether the pages are wanted to their very end. */
  archive?: boolean;
}

/** An item on which a transform has failed: its entry's number, and the version that has failed since that time. */
export interface FailedItem {
  item: number;
  version: number;
  since: number;
  /** The kind of its change, if a transform has only postponed it. */
  postponed?: 'new' | 'updated';
}

const FAILED_BYTES = 18;
/** The index of `postponed` in this list is stored in the two bits above the time. */
const POSTPONED = [undefined, 'new', 'updated'] as const;
const TIME_RANGE = 2 ** 46;

/** Base64, with six bytes for each field. */
export function encodeFailed(items: readonly FailedItem[]): string {
  const bytes = Buffer.alloc(items.length * FAILED_BYTES);
  let at = 0;
  for (const { item, version, since, postponed } of items) {
    const time = since + POSTPONED.indexOf(postponed) * TIME_RANGE;
    for (const field of [item, version, time]) at = bytes.writeUIntBE(field, at, 6);
  }
  return bytes.toString('base64');
}

export function decodeFailed(stored: string): FailedItem[] {
  const bytes = Buffer.from(stored, 'base64');
  return Array.from({ length: bytes.length / FAILED_BYTES }, (_, index) => {
    const field = (offset: number) => bytes.readUIntBE(index * FAILED_BYTES + offset, 6);
    const postponed = POSTPONED[Math.floor(field(12) / TIME_RANGE)];
    return { item: field(0), version: field(6), since: field(12) % TIME_RANGE, ...(postponed && { postponed }) };
  });
}

/** A WebSub hub, and the URL by which it knows a feed. */
export interface Hub {
  url: string;
  topic: string;
  /** Where the document that named it came from, which decides whether it may be private. Absent if options gave it. */
  namedBy?: { servedUrl: string; viaPublicAddress: boolean };
}

/** A subscription at a hub. See push/lease.ts. */
export interface Lease extends Hub {
  /** That of its callback. */
  id: string;
  /** When the hub is to be asked next. */
  dueAt: number;
  /** Requests since it last verified one. */
  attempts?: number;
  /** When it last verified or denied one. */
  answeredAt?: number;
  expiresAt?: number;
  /** How many leases in a row were under a minute. */
  briefLeases?: number;
  proven?: true;
  failed?: true;
}

export type DedupeMode = 'content' | 'id' | 'function';

/** What is stored of a feed. Times are milliseconds since the epoch. A count of 0 is left out. */
export interface FeedState {
  /** The entries (see entry.ts) of the items that have left the feed, the first to leave first. Base64. */
  readonly left: string;
  readonly leftCount?: number;
  /** Those of the last document that had items, from its end to its top. */
  readonly present: string;
  /** What made the entries' versions. Absent until the feed's first good read. */
  readonly dedupe?: DedupeMode;
  /** The reader's version, options and all else under which the entries' hashes hold. See `ReadMemo.context`. */
  readonly context?: number;
  /** The name of the scheme of the foreign entries, while there are any. */
  readonly scheme?: string;
  /** Overrides the feed's `startFrom` for its first read. */
  readonly startFrom?: 'current' | 'new' | 'archive' | number;
  /** The latest date of a delivered item, future ones aside. */
  readonly newest?: number;
  /** How items have been seen to roll through the document. */
  readonly order?: 'newest-first' | 'oldest-first';
  /** The most items that the feed has had at once. */
  readonly longest?: number;
  /** In the last document: its items, even if 0, and how many of them are skipped, filtered or have an edit held back. */
  readonly items?: number;
  readonly skipped?: number;
  readonly filtered?: number;
  readonly heldBack?: number;
  /** When the first of those edits is due. */
  readonly heldUntil?: number;
  /** Whether any entry is unsent. */
  readonly hasUnsent?: boolean;
  /** See `encodeFailed`. */
  readonly failing?: string;
  /** The last resends, so that none is carried out twice. */
  readonly resends?: readonly { id: string; found: number; missing: number }[];
  /** With `key: 'link'`: links that the entries cannot tell the holder of, and that item's number, or 0 for none. */
  readonly sharedLinks?: readonly (readonly [link: number, item: number])[];
  /** Documents in a row that had rewritten ids. */
  readonly rewrites?: number;
  /** How often in a row all items were replaced at once, up to three (see batches.ts). */
  readonly batches?: number;
  /** While there is such a count, or the feed has always been empty: the last poll that found no item added since. */
  readonly stillAt?: number;
  readonly habits?: readonly Habit[];
  readonly backlog?: Backlog;
  /** With `adaptive`: when the feed publishes, if its items' dates do not tell, and what its last document asked for. */
  readonly rhythm?: Rhythm;
  readonly ttlMs?: number;
  readonly skip?: Head['skip'];
  readonly lastItemAt?: number;
  /** Records written. */
  readonly sent?: number;
  /** A digest of the URL and credentials that the fields below speak of. */
  readonly address?: string;
  readonly etag?: string;
  readonly lastModified?: string;
  /** When the whole document last came with those two. */
  readonly validatedAt?: number;
  /** The validators that have hidden news. */
  readonly stuck?: readonly ('etag' | 'lastModified')[];
  readonly retryAt?: number;
  readonly goneAt?: number;
  /** When the feed's present run of failures began, and the code of the failure with which that was stored. */
  readonly failingSince?: number;
  readonly failingCode?: ErrorCode;
  /** Where the feed redirects permanently, without secrets. */
  readonly movedTo?: string;
  /** With `push`. `null` if the last document named none. */
  readonly hub?: Lease | null;
}

export const NO_STATE: FeedState = { left: '', present: '' };

export const modeOf = ({ dedupe }: FeedSettings): DedupeMode => (typeof dedupe === 'function' ? 'function' : dedupe);

/** An empty state that overrides the feed's `startFrom` for its first read. */
export function startingState(startFrom: FeedSettings['startFrom']): FeedState {
  return { ...NO_STATE, startFrom: typeof startFrom === 'string' ? startFrom : startFrom.getTime() };
}

export function startOf(state: FeedState, { startFrom }: FeedSettings): NonNullable<FeedState['startFrom']> {
  return state.startFrom ?? (typeof startFrom === 'string' ? startFrom : startFrom.getTime());
}

/** The state with these fields; the same object if it has them already. */
export function withFields(state: FeedState, fields: Partial<FeedState>): FeedState {
  for (const name in fields) {
    if (fields[name as keyof FeedState] !== state[name as keyof FeedState]) return Object.assign({ ...state }, fields);
  }
  return state;
}

export function withHabit(state: FeedState, habit: Habit): FeedState {
  return state.habits?.includes(habit) ? state : { ...state, habits: [...(state.habits ?? []), habit] };
}

export const NO_VALIDATORS = { etag: undefined, lastModified: undefined, validatedAt: undefined } as const;

/** The state as it holds for an address: what one server said of its document says nothing about another's. */
export function stateAt(state: FeedState, address: string): FeedState {
  if (state.address === address) return state;
  if (state.address === undefined) return withFields(state, { address });
  const status = { retryAt: undefined, goneAt: undefined, failingSince: undefined, failingCode: undefined };
  return { ...state, ...NO_VALIDATORS, ...status, address, stuck: undefined, movedTo: undefined };
}

/** What `status()` tells of a feed's last document and of its publisher. */
export function summaryOf({ items, skipped = 0, filtered = 0, heldBack = 0, habits = [] }: FeedState): {
  items: number | undefined;
  skipped: number;
  filtered: number;
  heldBack: number;
  habits: Habit[];
} {
  return { items, skipped, filtered, heldBack, habits: [...habits] };
}

const VERSION = 'rss3';

const checksum = (left: string, present: string, header: string) =>
  crc32(`;${header}`, crc32(`;${present}`, crc32(left)))
    .toString(16)
    .padStart(8, '0');

/** `rss3;<CRC-32>;<left>;<present>;<the other fields as JSON>`, all ASCII. */
export function encodeState(state: FeedState): string {
  const { left, present } = state;
  const header = JSON.stringify({ ...state, left: undefined, present: undefined }).replace(/[^ -~]/g, unicodeEscape);
  return `${VERSION};${checksum(left, present, header)};${left};${present};${header}`;
}

/**
 * Swaps the state's two long texts for the equal stretches of its encoding. V8 keeps those as views, so a store that
 * holds the encoding in memory costs no second copy.
 */
export function shareTexts(state: FeedState, encoded: string): void {
  const start = `${VERSION};00000000;`.length;
  const middle = start + state.left.length + 1;
  Object.assign(state, {
    left: encoded.slice(start, middle - 1),
    present: encoded.slice(middle, middle + state.present.length),
  });
}

/** Decodes what follows a format's version and checksum, or gives nothing if it is damaged. */
export type FormatDecoder = (body: string, sum: string, url: string) => FeedState | undefined;

/** Fields of the JSON that this release does not know are kept, and written back. */
export const decodeParts: FormatDecoder = (body, sum) => {
  const first = body.indexOf(';');
  const second = body.indexOf(';', first + 1);
  const [left, present, header] = [body.slice(0, first), body.slice(first + 1, second), body.slice(second + 1)];
  return checksum(left, present, header) === sum
    ? withFields({ ...NO_STATE, left, present }, JSON.parse(header))
    : undefined;
};

/** Throws a `store` error rather than take damaged or unknown state for empty, which would send everything again. */
export function decodeFormats(stored: string, url: string, older: Readonly<Record<string, FormatDecoder>>): FeedState {
  const [prefix = '', version = '', sum = ''] = /^(rss\d{1,4});(\w{8});/.exec(String(stored)) ?? [];
  const decode = version === VERSION ? decodeParts : older[version];
  const state = decode?.(stored.slice(prefix.length), sum, url);
  if (state) return state;
  const problem =
    version && !decode
      ? `has the unknown version '${version}'; upgrade kafka-rss-source`
      : 'is damaged or of an unknown version; restore it';
  throw new RssSourceError('store', `The stored state of ${url} ${problem}, or start the feed anew with resetFeed()`, {
    url,
  });
}
