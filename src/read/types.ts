import type { Reservation } from '../runtime/memory-budget.js';
import type { SkipTimes } from '../schedule/skip-times.js';
import type { FeedItem, FeedType } from '../types/item.js';
import type { Hash } from './hash.js';

export interface ReadOptions {
  /** The URL that served the document, less its user-info and secret parameters. */
  baseUrl: string;
  contentType?: string;
  /** Overrides the character set that the feed declares. */
  encoding?: string;
  /** Any other format is an error. */
  type?: FeedType;
  raw?: boolean;
  namespaces?: boolean;
  /** Whether items get their `markup`. */
  markup?: boolean;
  /** Stands for the feed's URL and credentials, without giving them away. */
  address?: string;
  /** Takes the feed's secrets out of a text before it is hashed. */
  mask?: (text: string) => string;
  /** The limit on a gzip file's unpacked size. */
  maxBytes: number;
  /** Is asked before memory is made beyond the body itself. */
  reservation?: Reservation;
  signal?: AbortSignal;
}

/**
 * What the item itself says, with nothing from its feed, no URL resolved and no markup removed. Absent where it is
 * silent. Stored fingerprints are made from these values, so they must not change between releases.
 */
export interface OwnFields {
  title?: string;
  /** The alternate link. */
  link?: string;
  /** `guid`, `id` or `rdf:about`. */
  id?: string;
  /** `description` or `summary`; `''` if present but empty. */
  description?: string;
  /** The description, else the full content, else what is said of the item's audio or video. */
  content?: string;
  fullContent?: string;
  /** Joined by `', '`. */
  author?: string;
  /** The URL of the first enclosure. */
  enclosure?: string;
}

export interface ReadWarning {
  code: 'encoding' | 'date';
  message: string;
}

/** An item's XML. It keeps the whole document in memory, so do not hold on to it. */
export interface ItemMarkup {
  /** From the item's start tag to its end tag. */
  readonly item: string;
  /** The root element less its items. */
  readonly head: string;
}

export interface ReadItem {
  fields: Omit<FeedItem, 'feed'>;
  own: OwnFields;
  /** The title with its leftover references and tags, if it has any. Stored digests are made from it. */
  uncleanTitle?: string;
  /** `fields.date` in milliseconds since the epoch. */
  time?: number;
  warning?: ReadWarning;
  /** Why the item cannot be read. `fields` then holds what could be saved, and an id that tells it from others. */
  unreadable?: string;
  /** On request; absent in a JSON Feed. */
  markup?: ItemMarkup;
}

/** What a feed says of itself. */
export interface Head {
  title?: string;
  uncleanTitle?: string;
  link?: string;
  author?: string;
  language?: string;
  /** The language as the feed states it, which helps to read its dates. */
  dateLanguage?: string;
  olderPage?: string;
  /** The first WebSub hub that it names, and the URL by which hubs know it. */
  hub?: string;
  self?: string;
  ttlMs?: number;
  skip?: SkipTimes;
}

/** Kept in memory between polls, so that the same bytes are not parsed again. */
export interface KeptHead {
  readonly value: Head;
  readonly hash: Hash | undefined;
}

/** What lets the next read of a feed pass over the items that have not changed. */
export interface ReadMemo {
  /** Of each item: its bytes, and the base URL, namespaces and entities in force where it stands. */
  readonly hashes: readonly number[];
  /** A hash of what else decides how items read: the reader's version, the options, the feed's author and language. */
  readonly context: number | undefined;
  readonly head?: KeptHead;
}

export interface ReadDocument {
  type: FeedType;
  /** The character set that it was read in. */
  encoding: string;
  /** Plain text. Like `link`, it is cut at 4,096 characters, which leaves room to mask it before the last cut. */
  title?: string;
  /** As an item's. */
  uncleanTitle?: string;
  /** The site's page. Absolute. */
  link?: string;
  /** The absolute URL of the next older page. */
  olderPage?: string;
  /** From `ttl` or `sy:updatePeriod`. */
  ttlMs?: number;
  skip?: SkipTimes;
  /** In document order. A number is the position in the given memo of an item that would read exactly the same. */
  items: (ReadItem | number)[];
  /** Applies to the items that were read in full. */
  warning?: ReadWarning;
  memo: ReadMemo;
}

/** Rejects with an `RssSourceError` of code `parse` or `too-large`; the caller adds the feed's URL. */
export type ReadFeed = (bytes: Buffer, options: ReadOptions, previous?: ReadMemo) => Promise<ReadDocument>;

/** Work that yields wherever it may be paused, and yields a promise where it has to wait for room. */
export type ReadSteps<Result> = Generator<Promise<void> | void, Result, void>;
