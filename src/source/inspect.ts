// Fetching and reading with no source and no state, for finding feeds and for the command line's `check`.
import { DEFAULT_SETTINGS, type Feed, resolveFeed } from '../config/feed.js';
import { DEFAULT_MAX_BYTES } from '../config/http.js';
import { maskText, redactFor, type SentSecrets } from '../config/mask.js';
import type { FeedConfig } from '../config/options.js';
import { couldBeText } from '../config/ordinary-text.js';
import { withoutSecrets } from '../config/secrets.js';
import { createFetcher, type FetcherOptions } from '../fetch/index.js';
import type { FetchReply } from '../fetch/types.js';
import { forwardedTo, isFeedLink } from '../read/diagnose.js';
import { LIMITS } from '../read/limits.js';
import { loadReader } from '../read/load.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { createLog } from '../runtime/log.js';
import type { FeedType } from '../types/item.js';

export { withHttpScheme } from '../read/diagnose.js';
export { MOST_REFRESHES } from '../read/links.js';

/** What a document says of itself, secrets masked. */
export interface DocumentFacts {
  type: FeedType;
  encoding: string;
  title: string | undefined;
  items: number;
  hasOlderPage: boolean;
}

/** Rejects as the reader does: the error may hold secrets. */
export async function factsOf(
  body: Uint8Array,
  feed: Feed,
  reply: SentSecrets & { servedUrl?: string; contentType?: string },
  signal?: AbortSignal,
): Promise<DocumentFacts> {
  const readFeed = await loadReader();
  const { type, encoding, title, items, olderPage } = await readFeed(
    Buffer.from(body.buffer, body.byteOffset, body.length),
    {
      baseUrl: withoutSecrets(reply.servedUrl ?? feed.publicUrl, feed.settings.params),
      contentType: reply.contentType,
      encoding: feed.settings.encoding,
      maxBytes: feed.http.maxBytes ?? DEFAULT_MAX_BYTES,
      signal,
    },
  );
  const shown = title && maskText(title, feed, reply).slice(0, LIMITS.copiedLength);
  return { type, encoding, title: shown, items: items.length, hasOlderPage: olderPage !== undefined };
}

/** What was found at one URL: a feed, or an error. */
export interface Visit {
  /** What was asked for. A page's link lacks the caller's tokens, but keeps those that the page made up. */
  url: string;
  /** Whether any were taken out. */
  masked: boolean;
  /** If there was a document. */
  reply?: FetchReply;
  facts?: DocumentFacts;
  error?: RssSourceError;
  /** If it is a web page or has such a `Link` header: the feeds that it advertises, secrets included. */
  advertised?: readonly string[];
  /** If it is a web page that only forwards: where to, secrets included. */
  forwardsTo?: string;
}

/**
 * Visits a site under the rules of a feed and its older pages: credentials stay at its origin, and a public server
 * cannot lead to a private one.
 */
export class Inspector {
  readonly #site: Feed;
  readonly #fetcher;
  readonly #signal: AbortSignal;

  /** `site` has passed the schema. */
  constructor(
    site: FeedConfig,
    signal: AbortSignal = new AbortController().signal,
    network?: FetcherOptions['network'],
  ) {
    this.#site = resolveFeed(site, DEFAULT_SETTINGS);
    this.#fetcher = createFetcher({ log: createLog(), network });
    this.#signal = signal;
  }

  visitSite(): Promise<Visit> {
    return this.#visit({ url: this.#site.url.replace(/#.*/, ''), masked: false });
  }

  /** Visits a URL that `from` led to. */
  follow(link: string, { reply }: Visit): Promise<Visit> {
    const site = this.#site;
    const from = reply ?? { servedUrl: site.url, viaPublicAddress: false, status: 0, body: undefined, validators: {} };
    // A parameter such as `key=sport` is secret only by its name, and without it the URL is another feed's.
    const given = new URL(site.url).searchParams;
    const rest = link.replace(/(?<=[?&])([^=&?]*)=([^&#]*)/g, (pair, name: string, value: string) =>
      given.has(name, value) && couldBeText(value) && !site.settings.params?.get(name.toLowerCase()) ? '' : pair,
    );
    const masked = maskText(rest, site, from) !== rest;
    const url = masked ? maskText(withoutSecrets(link, site.settings.params), site, from) : link;
    return this.#visit({ url, masked }, { url: link, from });
  }

  close(): Promise<void> {
    return this.#fetcher.close();
  }

  async #visit(visit: Visit, page?: { url: string; from: FetchReply }): Promise<Visit> {
    const [site, signal] = [this.#site, this.#signal];
    const publicUrl = URL.parse(visit.url) ? withoutSecrets(visit.url, site.settings.params) : site.publicUrl;
    let reply: FetchReply | undefined;
    try {
      reply = await this.#fetcher.fetch({ feed: { ...site, publicUrl }, page, signal });
      return { ...visit, reply, facts: await factsOf(reply.body ?? Buffer.alloc(0), site, reply, signal) };
    } catch (error) {
      signal.throwIfAborted();
      if (!reply) return { ...visit, error: error as RssSourceError };
      const { code = 'parse', advertised: inPage } = error instanceof RssSourceError ? error : {};
      const inHeader = (reply.links ?? []).filter(isFeedLink).map(({ href }) => href);
      const advertised = inHeader.length > 0 ? [...new Set([...inHeader, ...(inPage ?? [])])] : inPage;
      const forwardsTo = inPage && reply.body && forwardedTo(reply.body, reply.servedUrl)?.href;
      const message = `Cannot read ${publicUrl}: ${redactFor(site, reply)(messageOf(error))}`;
      return { ...visit, reply, advertised, forwardsTo, error: new RssSourceError(code, message, { url: publicUrl }) };
    }
  }
}
