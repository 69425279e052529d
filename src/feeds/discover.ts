import pLimit from 'p-limit';
import { aFunction, feedSchema, ofKind, problemsOf, refuse, urlSchema } from '../config/entry-points.js';
import type { FeedOptions, FeedType, RssSourceError } from '../index.js';
import { Inspector, MOST_REFRESHES, type Visit } from '../source/inspect.js';

/** How {@link discoverFeeds} looks. `http` and the two lists of parameters are as for a feed. */
export interface DiscoverOptions extends Pick<FeedOptions, 'http' | 'publicParams' | 'secretParams'> {
  /** Ends the search, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Called for each feed that the page advertises and that cannot be fetched or read. */
  onError?(error: RssSourceError): void;
}

/** A feed that was fetched and read. */
export interface DiscoveredFeed {
  /** The URL that was read: yours as you gave it, or one that a page led to. */
  url: string;
  /** Set if a page's link repeated a token or password of yours, which `url` lacks. Put it back to poll the feed. */
  masked?: true;
  /** Set if the way to it led over a public address. Poll it with `http.allowPrivateNetworks: false` to keep it there. */
  public?: true;
  /** Plain text. */
  title?: string;
  type: FeedType;
  /** How many items it has now. */
  items: number;
}

const MOST_DOCUMENTS = 25;
const MOST_ADVERTISED = 10;
const REQUESTS_AT_ONCE = 4;
/** Where WordPress, Ghost, Jekyll, Hugo and their like keep a feed. */
const USUAL_PATHS = ['feed', 'rss', 'feed.xml', 'rss.xml', 'atom.xml', 'index.xml', 'feed.json'];

const optionsSchema = feedSchema.pick({ http: true, publicParams: true, secretParams: true }).extend({
  signal: ofKind('an AbortSignal', (value) => value instanceof AbortSignal).optional(),
  onError: aFunction().optional(),
});

/** Beside the page, then at the root of its site. */
function guessesFor(page: string): Set<string> {
  const { origin, pathname } = new URL(page);
  const folder = pathname.replace(/\/(?:[^/]*\.\w+)?$/, '');
  return new Set([folder, ''].flatMap((start) => USUAL_PATHS.map((path) => `${origin}${start}/${path}`)));
}

/** Whether another path of the server is worth a request: it answers, asks for no pause and refuses no login. */
const allowsMore = ({ code, status, retryAfterMs }: RssSourceError) =>
  ['parse', 'too-large'].includes(code) || (code === 'http' && status !== 429 && !retryAfterMs);

async function search(inspector: Inspector, url: string, { onError }: DiscoverOptions): Promise<Visit[]> {
  const tried = new Set([url]);
  /** Takes those that have not been asked for, as far as requests are left. */
  const untried = (links: Iterable<string>) => {
    const taken = [...links].filter((link) => !tried.has(link)).slice(0, MOST_DOCUMENTS - tried.size);
    for (const link of taken) tried.add(link);
    return taken;
  };
  let page = await inspector.visitSite();
  let last = page;
  for (let refreshes = 0; ; refreshes++) {
    if (!last.error) return [last];
    if (!allowsMore(last.error)) throw last.error;
    // Only a reply tells whether the way to it led over a public address.
    if (!last.reply) break;
    page = last;
    const advertised = untried(page.advertised?.slice(0, MOST_ADVERTISED) ?? []);
    const visits = await pLimit(REQUESTS_AT_ONCE).map(advertised, (link) => inspector.follow(link, page));
    for (const { error } of visits) if (error) onError?.(error);
    if (visits.some(({ facts }) => facts)) return visits;
    const [next] = untried(page.forwardsTo && refreshes < MOST_REFRESHES ? [page.forwardsTo] : []);
    if (!next) break;
    last = await inspector.follow(next, page);
  }

  const pageUrl = page.reply?.servedUrl ?? url;
  for (const guess of untried([...guessesFor(pageUrl)].filter((guess) => guess !== pageUrl))) {
    const visit = await inspector.follow(guess, page);
    if (!visit.error) return [visit];
    // A path that wants a login may lie beside an open feed, but refused credentials must not be tried over and over.
    if (visit.error.code === 'auth') break;
    if (visit.error.code !== 'blocked' && !allowsMore(visit.error)) throw visit.error;
  }
  if (last.advertised) return [];
  throw last.error;
}

/** `discoverFeeds` on a given network. @internal */
export async function discoverOn(
  network: ConstructorParameters<typeof Inspector>[2],
  url: string,
  options: DiscoverOptions = {},
): Promise<DiscoveredFeed[]> {
  refuse([...problemsOf(urlSchema, url, ['url']), ...problemsOf(optionsSchema, options, ['options'])]);
  const { signal, http, publicParams, secretParams } = options;
  const inspector = new Inspector({ url, http, publicParams, secretParams }, signal, network);
  try {
    // By where the document was served: `/feed` and `/rss` often lead to one.
    const feeds = new Map<string, DiscoveredFeed>();
    for (const { url: found, masked, reply, facts } of await search(inspector, url, options)) {
      if (!reply || !facts || feeds.has(reply.servedUrl)) continue;
      const { title, type, items } = facts;
      const marks = { ...(masked && { masked }), ...(reply.viaPublicAddress && { public: true as const }) };
      feeds.set(reply.servedUrl, { url: found, ...marks, title, type, items });
    }
    return [...feeds.values()];
  } finally {
    await inspector.close();
  }
}

/**
 * Finds the feeds at a URL: the feed that it is, else those that its page advertises, else the first at a usual path.
 * Each was fetched and read. It asks for at most 25 documents.
 *
 * A page advertises in its `Link` header and with `<link>` in its first 8 MiB, else with an `<a>` such as "RSS". One
 * that only forwards with `<meta http-equiv="refresh">` is followed; no script is run. The usual
 * paths are `feed`, `rss`, `feed.xml`, `rss.xml`, `atom.xml`, `index.xml` and `feed.json`, beside the page or at the
 * site's root. Credentials go only to the URL's origin, and a public page cannot lead to a private address.
 * @returns An empty list for a web page that has no feed.
 * @throws An {@link RssSourceError} if no feed is found and the URL gave no web page, or the server stopped answering.
 */
export function discoverFeeds(url: string, options?: DiscoverOptions): Promise<DiscoveredFeed[]> {
  return discoverOn(undefined, url, options);
}
