import type { Feed } from '../config/feed.js';
import type { Item } from '../dedupe/item.js';
import type { OlderItems } from '../dedupe/older-items.js';
import type { Scheme } from '../dedupe/scheme.js';
import { LIMITS } from '../read/limits.js';
import { isTemporaryStatus, RssSourceError } from '../runtime/errors.js';
import { bytesOf } from '../runtime/memory-budget.js';
import { nextSlice, runInSlices, sliceSpent } from '../runtime/slices.js';
import type { FeedDocument } from './feed-document.js';
import type { Page } from './read-page.js';

/** How far the older pages were followed. With neither `gap` nor `failure`, nothing is missing. */
export interface Walk {
  /** Newest first. */
  missed: Item[];
  /** Why items may be lost for good. */
  gap?: string;
  /** A failure that may be temporary. */
  failure?: RssSourceError;
}

/** All missed items are in memory at once, to be delivered oldest first. */
const MOST_MISSED_BYTES = 128 * 2 ** 20;

function isTransient({ code, status = 0 }: RssSourceError): boolean {
  if (code === 'http') return isTemporaryStatus(status);
  // A cut-off body or a maintenance page is a parse error.
  return code === 'timeout' || code === 'network' || code === 'tls' || code === 'parse';
}

function wordpressPage(feedUrl: string, number: number): string {
  const url = new URL(feedUrl);
  const others = url.search.slice(1).split('&');
  url.search = [...others.filter((pair) => pair && !pair.startsWith('paged=')), `paged=${number}`].join('&');
  return url.href;
}

/** The reader resolved the link against the feed's stand-in, which must not be fetched. */
function linkOf({ reply, olderPage }: Page, feed: Feed): string | undefined {
  if (!olderPage || !feed.disguised) return olderPage;
  const [shown, real] = [new URL(feed.publicUrl), new URL(reply.servedUrl)];
  for (const base of [shown.pathname, '.', '/']) {
    const prefix = new URL(base, shown).href;
    if (olderPage.startsWith(prefix)) {
      return new URL(base === shown.pathname ? real.pathname : base, real).href + olderPage.slice(prefix.length);
    }
  }
  return olderPage;
}

/** Follows a document's older pages until `older` has all that it wants, or with `archive` to their end. */
export async function walkOlderPages(
  first: Page,
  older: Pick<OlderItems, 'done' | 'hasUnsent' | 'take'>,
  archive: boolean,
  document: FeedDocument,
  scheme: Scheme | undefined,
): Promise<Walk> {
  const { feed, signal } = document.context;
  const { settings } = feed;
  const maxPages = settings.maxPages ?? (archive || older.hasUnsent ? 1000 : 100);
  const guessing = settings.wordpress && first.olderPage === undefined;
  const visited = new Set([feed.url, first.reply.servedUrl]);
  const missed: Item[] = [];
  let bytes = 0;
  const ended = (gap: string): Walk => (archive ? { missed } : { missed, gap });

  for (let page = first, count = 1; !older.done; count++) {
    const url = guessing ? wordpressPage(feed.url, count + 1) : linkOf(page, feed);
    if (!url) return ended(count === 1 ? 'the feed links to no older page' : 'its older pages end before a known item');
    if (visited.has(url)) return { missed, gap: 'its older pages form a loop' };
    if (count > maxPages) return { missed, gap: `the limit of ${maxPages} older pages (paging.maxPages) was reached` };
    visited.add(url);
    try {
      page = await document.readOlder(url, page, scheme);
    } catch (error) {
      if (!(error instanceof RssSourceError) || error.code === 'stopped') throw error;
      if (isTransient(error)) return { missed, failure: error };
      if (guessing && error.status === 404) return ended('its older pages end before a known item');
      return { missed, gap: `an older page cannot be had: ${error.message}` };
    }
    const taken = await runInSlices(older.take(page.items), signal);
    if (guessing && page.items.length === 0) return ended('its older pages end before a known item');
    if (guessing && !taken) return { missed, gap: 'the server ignores the paged parameter' };
    for (const item of taken ?? []) {
      if (sliceSpent()) await nextSlice();
      bytes += bytesOf(item);
      if (missed.length >= LIMITS.items)
        return { missed, gap: `its older pages hold over ${LIMITS.items} missed items` };
      if (bytes > MOST_MISSED_BYTES) return { missed, gap: 'its older pages hold over 128 MiB of missed items' };
      missed.push(item);
    }
  }
  return { missed };
}
