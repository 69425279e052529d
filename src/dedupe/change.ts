// Rule 4: the names under which an item's records are written.

import type { Feed } from '../config/feed.js';
import { young } from '../runtime/young.js';
import { bitsOf, digest, ID_BITS } from './digest.js';
import { earlierPlace } from './edits.js';
import { bareEntry, EARLIER_VERSIONS, type Entry } from './entry.js';
import type { Detail, Payload } from './item.js';
import type { ItemDigests } from './item-digests.js';
import { idProvesNothing, type Match } from './pairing.js';
import type { ForeignDigests } from './scheme.js';
import type { DedupeMode, FailedItem } from './state.js';

/** A version of an item to send, or to report as skipped. Plain data that can pass through JSON. */
export interface Change extends Payload {
  kind: 'new' | 'updated';
  /** The header `rss.item`. */
  itemId: string;
  /** The default key, less the feed's prefix. */
  key: string;
  /** With `key: 'link'`, the whole key, unless the link is missing or shared. */
  linkKey?: string;
  /** The header `rss.fingerprint`. */
  fingerprint: string;
  /** What it takes to undo the change in a state, or to find it again in another. */
  origin: Origin;
}

export interface Origin {
  mode: DedupeMode;
  digests: ItemDigests;
  stableId: string;
  item: number;
  shared: boolean;
  ownKey: boolean;
  /** The item's entry before the change, if it had one. */
  before?: Entry;
  foreign?: ForeignDigests;
  /** It was found on an older page, so its absence from the feed's own says nothing. */
  older?: true;
  /** A resend has asked for it. It counts only against a state that knows of that resend. */
  again?: true;
}

/** Gives out the numbers of new items. They follow from the item alone, so a repeat after a crash has the same. */
export class Numbering {
  readonly #numbers = new Set<number>();
  /** The ids whose plain key is taken, or may have been by an item that is forgotten. */
  readonly #plainKeys = new Set<number>();

  note({ foreign, versionOnly, item, id }: Entry): void {
    if (foreign || versionOnly) return;
    this.#numbers.add(item);
    this.#plainKeys.add(id);
  }

  numberOf(match: Match, wanted?: number): number {
    let item = wanted ?? (idProvesNothing(match) ? match.digests.label : match.digests.id);
    while (this.#numbers.has(item)) item = bitsOf(digest(`${item} ${match.digests.version}`), ID_BITS);
    this.#numbers.add(item);
    return item;
  }

  /** Whether an item that is new to its id needs a key of its own. */
  needsOwnKey({ shared, digests }: Match, mayBeFirst = !shared): boolean {
    if (!shared && !digests.anonymous) return false;
    if (!mayBeFirst || this.#plainKeys.has(digests.id)) return true;
    this.#plainKeys.add(digests.id);
    return false;
  }
}

function fingerprintOf(itemId: string, digests: ItemDigests, before: Entry | undefined, mode: DedupeMode): string {
  if (mode === 'id') return itemId;
  // A consumer that drops repeats must not drop a return to an earlier version, so that counts with the way to it.
  const mayReturn = before && (before.earlier.length === EARLIER_VERSIONS || earlierPlace(before, digests) >= 0);
  const way = mayReturn ? `${before.version} ${before.earlier} ${before.editedAt} ${before.updated}` : '';
  return digest(`${itemId} ${digests.version} ${digests.places} ${way}`);
}

const hexOf = (item: number) => item.toString(16).padStart(ID_BITS / 4, '0');

/** A failed item that is neither in the feed nor in memory, in the shape that a report needs. Its id is its `rss.item`. */
export function lostItemReport({ item, version }: FailedItem, feed: Feed, message: string): Change {
  const id = digest(feed.key, hexOf(item));
  const digests = { ...bareEntry(item, version), label: 0, anonymous: false, updatedOnly: false };
  const from = { url: feed.publicUrl, ...(feed.id === undefined ? {} : { id: feed.id }) };
  const origin: Origin = { mode: 'id', digests, stableId: id, item, shared: false, ownKey: false };
  const value = { feed: from, title: '', id, link: '' };
  return { kind: 'new', itemId: id, key: id, fingerprint: id, origin, value, skip: { reason: 'transform', message } };
}

/** The change that takes an item's entry from `before` to what it is now. */
export function changeOf(
  digests: ItemDigests,
  detail: Detail,
  { item, shared, ownKey }: Entry,
  before: Entry | undefined,
  mode: DedupeMode,
): Change {
  const { stableId, payload, foreign } = detail;
  const number = hexOf(item);
  const { id, url } = payload.value.feed;
  const itemId = digest(id ?? url, number);
  const origin = young<Origin>({ mode, digests, stableId, item, shared, ownKey });
  if (before) origin.before = before;
  if (foreign) origin.foreign = foreign;
  return young({
    kind: before && !before.neverSent ? 'updated' : 'new',
    itemId,
    key: ownKey ? `${stableId} ${number}` : stableId,
    fingerprint: detail.fingerprint ?? fingerprintOf(itemId, digests, before, mode),
    origin,
    ...payload,
  });
}
