import type { Feed } from '../config/feed.js';
import { DEFAULT_MAX_BYTES } from '../config/http.js';
import { maskForDigests, maskItem, maskText, redactFor } from '../config/mask.js';
import type { Settings } from '../config/resolve.js';
import { safeCause, withoutCredentials, withoutSecrets } from '../config/secrets.js';
import { type Item, itemOf } from '../dedupe/item.js';
import { knownItems } from '../dedupe/readings.js';
import type { Scheme } from '../dedupe/scheme.js';
import type { FeedState } from '../dedupe/state.js';
import { isConnectFormat } from '../deliver/formats.js';
import type { FetchReply } from '../fetch/types.js';
import { type ConnectOverlay, createConnectOverlay } from '../legacy/connect/overlay.js';
import { loadReader } from '../read/load.js';
import type { KeptHead, ReadDocument, ReadItem, ReadMemo } from '../read/types.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import type { Reservation } from '../runtime/memory-budget.js';
import { runInSlices, type Steps } from '../runtime/slices.js';
import { cutText } from '../runtime/text.js';
import type { ItemFeed } from '../types/item.js';

/** The feed as its records name it. */
interface Origin {
  feed: ItemFeed;
  /** See `Digested`. */
  digested: ItemFeed;
  /** Whether a secret was taken out of its title or link. */
  masked: boolean;
  /** With a Connect format. */
  overlay?: ConnectOverlay;
}

/** A document that was fetched and read. */
export interface Page {
  reply: FetchReply;
  from: Origin;
  items: Item[];
  olderPage: string | undefined;
  /** See `ReadMemo`. */
  context: number | undefined;
  head: KeptHead | undefined;
}

/** What is the same for all pages of one poll. */
export interface PageContext {
  feed: Feed;
  /** That of the foreign entries in the feed's state. */
  scheme: Scheme | undefined;
  format: Settings['format'];
  reservation?: Reservation;
  signal: AbortSignal;
}

const LONGEST_FEED_TEXT = 1024;

async function parse(reply: FetchReply, context: PageContext, memo?: ReadMemo): Promise<ReadDocument> {
  const { feed, scheme, reservation, signal } = context;
  const { url, publicUrl, address, disguised, settings, http } = feed;
  const { servedUrl, contentType } = reply;
  const { encoding, type, raw, namespaces } = settings;
  // A redirect may carry a secret path along, or make up another.
  const baseUrl = disguised || servedUrl === url ? feed.baseUrl : withoutCredentials(servedUrl, settings.params);
  const maxBytes = http.maxBytes ?? DEFAULT_MAX_BYTES;
  const markup = scheme?.needsMarkup || isConnectFormat(context.format);
  const mask = (reply.secrets ?? feed.secrets).isEmpty ? undefined : (text: string) => maskText(text, feed, reply);
  try {
    const options = {
      baseUrl,
      contentType,
      encoding,
      type,
      raw,
      namespaces,
      markup,
      address,
      mask,
      maxBytes,
      reservation,
      signal,
    };
    const readFeed = await loadReader();
    return await readFeed(reply.body ?? Buffer.alloc(0), options, memo);
  } catch (error) {
    const redact = redactFor(feed, reply);
    const ours = error instanceof RssSourceError;
    throw new RssSourceError(ours ? error.code : 'parse', `Cannot read ${publicUrl}: ${redact(messageOf(error))}`, {
      url: publicUrl,
      advertised: ours ? error.advertised?.map((each) => redact(withoutSecrets(each, settings.params))) : undefined,
      cause: ours ? undefined : safeCause(error, redact),
    });
  }
}

function originOf(document: ReadDocument, { feed, format }: PageContext, reply: FetchReply): Origin {
  const { title, uncleanTitle = title, link } = document;
  const mask = (text: string | undefined) => text && maskText(text, feed, reply);
  const shown = { title: mask(title), link: mask(link) };
  const digested = maskForDigests({ title: uncleanTitle, link }, { ...shown, title: mask(uncleanTitle) }, feed, reply);
  const origin: Origin = {
    feed: itemFeedOf(feed, { url: feed.publicUrl, ...shown }),
    digested: itemFeedOf(feed, { url: feed.baseUrl, ...digested }),
    masked: shown.title !== title || shown.link !== link,
  };
  if (isConnectFormat(format)) origin.overlay = createConnectOverlay(feed, cut);
  return origin;
}

/** Takes texts that are masked already, since a cut could leave half a secret. */
function itemFeedOf({ id, settings }: Feed, { url, title, link }: ItemFeed): ItemFeed {
  const from: ItemFeed = { url };
  if (title !== undefined) from.title = title.length > LONGEST_FEED_TEXT ? cut(title) : title;
  if (id !== undefined) from.id = id;
  if (link !== undefined) from.link = link.length > LONGEST_FEED_TEXT ? cut(link) : link;
  if (settings.labels) from.labels = settings.labels;
  return from;
}

const cut = (text: string) => cutText(text, LONGEST_FEED_TEXT);

const withUncleanTitle = (read: ReadItem): ReadItem =>
  read.uncleanTitle === undefined ? read : { ...read, fields: { ...read.fields, title: read.uncleanTitle } };

function* describe(
  read: ReadItem,
  document: ReadDocument,
  reply: FetchReply,
  from: Origin,
  context: PageContext,
): Steps<Item> {
  const { feed, scheme } = context;
  const redact = redactFor(feed, reply);
  const masked = maskItem(read, feed, reply);
  const digested = { read: withUncleanTitle(maskForDigests(read, masked.identity, feed, reply)), from: from.digested };
  const item = yield* itemOf(masked, digested, feed, from.feed, redact);
  const { detail } = item;
  if (from.masked) detail.payload.masked = true;
  from.overlay?.(detail.payload, read, reply);
  if (scheme) detail.foreign = scheme.digestsOf({ read, masked: digested.read, feed, from: digested.from });
  if (document.warning || read.warning) {
    const warnings = [document.warning, masked.identity.warning].filter((warning) => warning !== undefined);
    detail.warnings = warnings.map(({ code, message }) => ({ code, message: redact(message) }));
  }
  return item;
}

function* describeAll(
  document: ReadDocument,
  reply: FetchReply,
  from: Origin,
  context: PageContext,
  known: readonly Item[],
): Steps<Item[]> {
  // The host's function may look at anything, the feed's title or the clock, so it sees every item every time.
  const hashes = typeof context.feed.settings.dedupe === 'function' ? [] : document.memo.hashes;
  const items: Item[] = [];
  for (const read of document.items) {
    const item =
      typeof read === 'number' ? (known[read] as Item) : yield* describe(read, document, reply, from, context);
    item.hash = hashes[items.length];
    if (items.push(item) % 1024 === 0 || item.detail) yield;
  }
  return items;
}

/** What is known from the feed's last document, so that only what has changed is read. */
export interface Previous {
  state: FeedState;
  head: KeptHead | undefined;
}

/** An older page gives `from`, as its items belong to the same feed. Rejects with the code `parse` or `too-large`. */
export async function readPage(
  reply: FetchReply,
  context: PageContext,
  previous?: Previous,
  from?: Origin,
): Promise<Page> {
  const known = previous ? await runInSlices(knownItems(previous.state), context.signal) : [];
  const memo = previous && {
    hashes: known.map(({ hash }) => hash),
    context: previous.state.context,
    head: previous.head,
  };
  const document = await parse(reply, context, memo);
  const origin = from ?? originOf(document, context, reply);
  const items = await runInSlices(describeAll(document, reply, origin, context, known), context.signal);
  return {
    reply,
    from: origin,
    items,
    olderPage: document.olderPage,
    context: document.memo.context,
    head: document.memo.head,
  };
}
