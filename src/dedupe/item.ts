import type { Feed } from '../config/feed.js';
import type { MaskedItem } from '../config/mask.js';
import type { Redact } from '../config/secrets.js';
import type { ReadItem, ReadWarning } from '../read/types.js';
import { messageOf } from '../runtime/errors.js';
import type { Steps } from '../runtime/slices.js';
import { young } from '../runtime/young.js';
import type { SkipReason } from '../types/events.js';
import type { FeedItem, ItemFeed } from '../types/item.js';
import { bitsOf, digest, VERSION_BITS } from './digest.js';
import { digestsOf, type ItemDigests, stableIdOf } from './item-digests.js';
import type { ForeignDigests } from './scheme.js';

/** What an item's record is made from. */
export interface Payload {
  value: FeedItem;
  /** With `echoedSecrets: 'keep'`, where it differs from `value`: the item for everything but the record's value. */
  maskedValue?: FeedItem;
  /** What the record gets in place of `value`, in a format that has values of its own. */
  formatValue?: FeedItem;
  /** Whether a secret was taken out of `value`. */
  masked?: boolean;
  /** Why it cannot be delivered. */
  skip?: { reason: SkipReason; message: string };
}

/** An item that was read in full. */
export interface Detail {
  payload: Payload;
  stableId: string;
  /** Its date, in milliseconds. */
  time?: number;
  /** The digest of a `dedupe` function's text. */
  fingerprint?: string;
  foreign?: ForeignDigests;
  warnings?: readonly ReadWarning[];
}

/** One item of a document. It has no detail if the reader passed over it as unchanged. */
export interface Item {
  digests: ItemDigests;
  detail: Detail | undefined;
  /** Of its bytes, if they always give these digests. */
  hash?: number;
}

/** Like the Connect connector, this lets a link stand in for an id, and a permalink but no enclosure for a link. */
function lacks({ own, fields }: ReadItem): string | undefined {
  if (!fields.title) return 'title';
  const linked = own.link || (fields.link && fields.link !== fields.enclosures?.[0]?.url);
  return linked ? undefined : 'link';
}

function skipOf(read: ReadItem, { settings }: Feed): Payload['skip'] {
  if (read.unreadable !== undefined) return { reason: 'unreadable', message: read.unreadable };
  const lacking = settings.incomplete === 'skip' && lacks(read);
  return lacking ? { reason: 'incomplete', message: `The item has no ${lacking}` } : undefined;
}

function recordValue({ fields }: ReadItem, from: ItemFeed): FeedItem {
  const feed = from.labels ? { ...from, labels: { ...from.labels } } : { ...from };
  return Object.assign(young({ feed }), fields);
}

/**
 * An item and its feed as digests and a `dedupe` function see them. Cleaning a title and masking a path's token change
 * only the record, so digests stay comparable with the stored ones.
 */
export interface Digested {
  read: ReadItem;
  from: ItemFeed;
}

export function* itemOf(
  { identity, shown, masked }: MaskedItem<ReadItem>,
  digested: Digested,
  feed: Feed,
  from: ItemFeed,
  redact: Redact,
): Steps<Item & { detail: Detail }> {
  const stableId = stableIdOf(identity);
  const digests = yield* digestsOf(digested.read, digested.read === identity ? stableId : stableIdOf(digested.read));
  const payload: Payload = { value: recordValue(shown, from) };
  if (shown.fields !== identity.fields) payload.maskedValue = recordValue(identity, from);
  if (masked) payload.masked = true;
  const skip = skipOf(identity, feed);
  if (skip) payload.skip = skip;

  const detail: Detail = { payload, stableId, time: identity.time };
  const { dedupe } = feed.settings;
  if (typeof dedupe === 'function' && identity.unreadable === undefined) {
    try {
      const text: unknown = dedupe(recordValue(digested.read, digested.from));
      if (typeof text !== 'string') throw new TypeError(`it returned ${typeof text}, not a string`);
      detail.fingerprint = digest(text);
      digests.version = bitsOf(detail.fingerprint, VERSION_BITS);
    } catch (error) {
      payload.skip = { reason: 'invalid', message: redact(`The dedupe function failed: ${messageOf(error)}`) };
    }
  }
  return { digests, detail };
}
