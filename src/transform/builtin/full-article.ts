import { unescape as percentDecoded } from 'node:querystring';
import { problemsOf, refuse, transformSpecSchema } from '../../config/entry-points.js';
import { withAbsoluteUrls } from '../../read/html.js';
import { forwardingOf, MOST_REFRESHES, Resolver } from '../../read/links.js';
import { MINUTE } from '../../runtime/clock.js';
import { isTemporaryStatus, messageOf, RssSourceError } from '../../runtime/errors.js';
import { loadOptional } from '../../runtime/optional.js';
import { runInSlices } from '../../runtime/slices.js';
import type { FeedItem, FeedRecord } from '../../types/item.js';
import type { ArticleContext, PageResponse, Transform } from '../../types/transform.js';
import type { FullArticleOptions } from '../../types/transform-spec.js';
import { readArticle, startThread } from './article-thread.js';
import type { Linkedom } from './extract-article.js';
import { feedTextOf, objectionTo } from './judge-article.js';
import { fitsLimits, jsonBytes, LIMITS } from './limits.js';
import { LAZY_SOURCES, STYLED, STYLES, WEB_URL } from './markup.js';
import { BadStatus, HTML_TYPE, NoArticle, pageOf } from './page.js';
import { repeatEarlier } from './repeat.js';
import { Robots } from './robots.js';

const PEERS = ['linkedom', '@mozilla/readability'];
const ERROR_HEADER = 'rss.article.error';
const WARNING_HEADER = 'rss.article.warning';

function reasonOf(error: unknown): string {
  if (error instanceof NoArticle) return error.message;
  return error instanceof RssSourceError ? error.code : 'unreadable';
}

function isTemporary(error: unknown): boolean {
  if (error instanceof BadStatus) return isTemporaryStatus(error.status);
  if (!(error instanceof RssSourceError)) return false;
  const { code, status = 0, retryAfterMs } = error;
  return code === 'network' || code === 'timeout' || retryAfterMs !== undefined || isTemporaryStatus(status);
}

/** An item with no link of its own has that of its enclosure, which may be an hour of audio. */
const hasPage = ({ link, enclosures = [] }: FeedItem) =>
  WEB_URL.test(link) &&
  URL.parse(link) !== null &&
  enclosures.every(({ url, type = '' }) => url !== link || HTML_TYPE.test(type));

const isHomePage = (url: string) => URL.parse(url)?.pathname === '/' && !/\?./.test(url);
const withoutFragment = (url: string) => url.split('#', 1)[0];

/** Half of what the record can still take. The other half is for `text`. */
const roomIn = (record: FeedRecord) =>
  (LIMITS.recordBytes - jsonBytes({ ...record, value: { ...record.value, fullContent: '', text: '' } })) / 2;

/** What an article replaced, by the signal that stands for one record's run. A feed's transform may fetch a second. */
const beforeArticle = new WeakMap<AbortSignal, Pick<FeedItem, 'fullContent' | 'fullContentType'>>();

/**
 * Fetches the item's page and puts its main text in `fullContent`, as HTML that only `safeHtml` sanitises. If that fails, the
 * item stays as it is, and the header `rss.article.error` says why. After a temporary failure it first waits for
 * further tries; see `retryForMs`. Throws a `config` error for a wrong option, and unless
 * the packages `@mozilla/readability` and `linkedom` are installed.
 *
 * A text is no article if it is shorter than what the feed gave. Without a selector, nor is one that is under 80
 * characters or shares few words with the title and the teaser. `safeHtml` and `plainText` also apply to an article
 * that is fetched after them. Up to five `<meta http-equiv="refresh">` are followed like redirects.
 */
export function fullArticle(options: FullArticleOptions = {}): Transform {
  refuse(problemsOf(transformSpecSchema, { fullArticle: options }));
  const { selector, maxArticleBytes, retryForMs = 15 * MINUTE } = options;
  const load = loadOptional('fullArticle()', ...PEERS);
  const paths = [...PEERS.map((name) => load.resolve(name)), loadOptional('fullArticle()', 'parse5').resolve('parse5')];
  const robots = options.robots ? new Robots() : undefined;
  try {
    if (selector) (load('linkedom') as Linkedom).parseHTML('<p>').document.querySelector(selector);
  } catch (error) {
    refuse([`fullArticle.selector: is not a CSS selector: ${messageOf(error)}`]);
  }

  /** Fetches and reads one page. `via` is the page that forwarded to it. */
  async function visit(link: URL, item: FeedItem, context: ArticleContext, via?: PageResponse) {
    const { signal } = context;
    const fetch: ArticleContext['fetch'] = via?.follow ?? ((url, how) => context.fetch(url, how));
    await robots?.check(link.href, { signal, fetch });
    const response: PageResponse = await fetch(link.href, { spaced: true });
    if (!response.ok) throw new BadStatus(response.status);
    const url = response.url || link.href;
    if (isHomePage(url) && !isHomePage(item.link)) throw new NoArticle('no-article');
    await robots?.check(url, { signal, fetch: response.follow ?? fetch });
    const { html, fitsEncoding } = await pageOf(response);
    if (!(await runInSlices(fitsLimits(html, LIMITS.pageElements), signal))) throw new NoArticle('too-large');
    const id = percentDecoded(link.hash.slice(1));
    const teaser = id && feedTextOf(item).slice(0, 200);
    const job = {
      html,
      selector,
      id,
      title: item.title,
      teaser,
      lazySources: LAZY_SOURCES,
      styles: STYLES,
      styled: STYLED,
    };
    const found = await readArticle(paths, job, signal);
    const stated = URL.parse(found.base, url);
    return { response, url, found, fitsEncoding, base: stated?.protocol.startsWith('http') ? stated.href : url };
  }

  async function articleOf(item: FeedItem, room: number, context: ArticleContext) {
    if (context.givenUpFor) throw new NoArticle(context.givenUpFor);
    if (!hasPage(item)) throw new NoArticle('no-link');
    // It loads its libraries while the page is on its way.
    startThread(paths);
    let link = new URL(item.link);
    let via: PageResponse | undefined;
    for (let refreshes = 0; refreshes <= MOST_REFRESHES; refreshes++) {
      const { response, url, found, fitsEncoding, base } = await visit(link, item, context, via);
      const objection = found.html.length > room ? 'too-large' : objectionTo(found, item, selector !== undefined);
      const next = forwardingOf(found.refresh, base, objection === 'no-article');
      if (next && withoutFragment(next.href) !== withoutFragment(url)) {
        next.hash ||= link.hash;
        [link, via] = [next, response];
        continue;
      }
      if (objection) throw new NoArticle(objection);
      const resolver = new Resolver();
      const html = withAbsoluteUrls(found.html, (href) => resolver.resolve({ href, base }));
      if (jsonBytes(html) > room) throw new NoArticle('too-large');
      return { html, fitsEncoding };
    }
    // As for a loop of redirects.
    throw new NoArticle('http');
  }

  return async (record, context: ArticleContext) => {
    const given = { ...record.value, ...beforeArticle.get(context.signal) };
    let article: { html: string; fitsEncoding: boolean };
    try {
      article = await articleOf(given, maxArticleBytes ?? roomIn(record), context);
    } catch (error) {
      // The source has taken the item back, and will offer it again.
      context.signal.throwIfAborted();
      const reason = reasonOf(error);
      if (isTemporary(error)) context.postpone?.(reason, retryForMs);
      context.report?.(given.link, reason);
      return { ...record, headers: { ...record.headers, [ERROR_HEADER]: reason } };
    }
    context.report?.(given.link, 'ok');
    const { [ERROR_HEADER]: _, [WARNING_HEADER]: __, ...headers } = record.headers;
    if (!article.fitsEncoding) headers[WARNING_HEADER] = 'encoding';
    const { fullContent, fullContentType } = given;
    beforeArticle.set(context.signal, { fullContent, fullContentType });
    const value = { ...record.value, fullContent: article.html, fullContentType: 'html' as const };
    return repeatEarlier({ ...record, headers, value }, context);
  };
}
