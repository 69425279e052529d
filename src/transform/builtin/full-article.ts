import { isUtf8 } from 'node:buffer';
import { unescape as percentDecoded } from 'node:querystring';
import { decodeBuffer } from 'encoding-sniffer';
import { problemsOf, refuse, transformSpecSchema } from '../../config/entry-points.js';
import { htmlToText, withAbsoluteUrls } from '../../read/html.js';
import { Resolver } from '../../read/links.js';
import { messageOf, RssSourceError } from '../../runtime/errors.js';
import { runInSlices } from '../../runtime/slices.js';
import type { FeedItem, FeedRecord } from '../../types/item.js';
import type { Transform, TransformContext } from '../../types/transform.js';
import type { FullArticleOptions } from '../../types/transform-spec.js';
import { type Linkedom, readArticle, startThread } from './article-thread.js';
import { fitsLimits, jsonBytes, LIMITS } from './limits.js';
import { LAZY_SOURCES } from './markup.js';
import { loadPeers } from './peers.js';
import { repeatEarlier } from './repeat.js';
import { spellingOf, stemsOf } from './words.js';

const PEERS = ['linkedom', '@mozilla/readability'];
/** Readability finds something on any page, even one that says only "Loading". */
const SHORTEST_ARTICLE = 80;
const ERROR_HEADER = 'rss.article.error';
const HTML_TYPE = /^\s*(?:text\/html|application\/xhtml\+xml)\s*(?:[;,]|$)/i;

/** Why the teaser stays. Its message becomes a header, so it holds nothing that a server wrote. */
class NoArticle extends Error {}

function reasonOf(error: unknown): string {
  if (error instanceof NoArticle) return error.message;
  return error instanceof RssSourceError ? error.code : 'unreadable';
}

/** An item with no link of its own has that of its enclosure, which may be an hour of audio. */
const hasPage = ({ link, enclosures = [] }: FeedItem) =>
  /^https?:\/\//i.test(link) &&
  URL.canParse(link) &&
  enclosures.every(({ url, type = '' }) => url !== link || HTML_TYPE.test(type));

const isHomePage = (url: string) => URL.parse(url)?.pathname === '/' && !/\?./.test(url);

async function fetchPage(link: string, context: TransformContext): Promise<{ html: string; url: string }> {
  const response = await context.fetch(link);
  if (!response.ok) throw new NoArticle(`http-${response.status}`);
  const url = response.url || link;
  if (isHomePage(url) && !isHomePage(link)) throw new NoArticle('no-article');
  const type = response.headers.get('content-type');
  if (type && !HTML_TYPE.test(type)) throw new NoArticle('not-html');
  const bytes = Buffer.from(await response.arrayBuffer());
  if (bytes.length > LIMITS.length) throw new NoArticle('too-large');
  const transportLayerEncodingLabel = /charset\s*=\s*"?([^\s";,]+)/i.exec(type ?? '')?.[1];
  const defaultEncoding = isUtf8(bytes) ? 'utf-8' : 'windows-1252';
  const html = decodeBuffer(bytes, { transportLayerEncodingLabel, defaultEncoding, maxBytes: 16 * 1024 });
  if (type ? html.startsWith('%PDF-') : !html.trimStart().startsWith('<')) throw new NoArticle('not-html');
  return { html, url };
}

/** A login page or a cookie notice is shorter than what the feed gave, or speaks of something else. */
function isArticle(html: string, item: FeedItem): boolean {
  const text = htmlToText(html);
  const given = htmlToText((item.fullContent ?? item.content ?? '').slice(0, html.length * 2));
  if (text.length < Math.max(SHORTEST_ARTICLE, given.length / 2)) return false;
  const { folded } = spellingOf(text);
  const clues = [item.title, given].map((each) => stemsOf(each.slice(0, 500))).filter(({ length }) => length >= 3);
  return (
    clues.length === 0 ||
    clues.some((stems) => stems.filter((stem) => folded.includes(stem)).length >= stems.length / 3)
  );
}

/** Half of what the record can still take. The other half is for `text`. */
const roomIn = (record: FeedRecord) =>
  (LIMITS.recordBytes - jsonBytes({ ...record, value: { ...record.value, fullContent: '', text: '' } })) / 2;

/**
 * Fetches the item's page and puts its main text in `fullContent`, as HTML that only `safeHtml` sanitises. If that fails, the
 * item stays as it is, and the header `rss.article.error` says why. Throws a `config` error for a wrong option, and
 * unless the packages `@mozilla/readability` and `linkedom` are installed.
 *
 * Without a selector, a text is no article if it is under 80 characters or half of what the feed gave, or shares few
 * words with the title and the teaser. `safeHtml` and `plainText` also apply to an article that is fetched after them.
 */
export function fullArticle(options: FullArticleOptions = {}): Transform {
  refuse(problemsOf(transformSpecSchema, { fullArticle: options }));
  const { selector, maxArticleBytes } = options;
  const load = loadPeers('fullArticle', ...PEERS);
  const paths = PEERS.map((name) => load.resolve(name));
  try {
    if (selector) (load('linkedom') as Linkedom).parseHTML('<p>').document.querySelector(selector);
  } catch (error) {
    refuse([`fullArticle.selector: is not a CSS selector: ${messageOf(error)}`]);
  }

  async function articleOf(record: FeedRecord, context: TransformContext): Promise<string> {
    const { value: item } = record;
    const { signal } = context;
    if (!hasPage(item)) throw new NoArticle('no-link');
    // It loads its libraries while the page is on its way.
    startThread(paths);
    const page = await fetchPage(item.link, context);
    if (!(await runInSlices(fitsLimits(page.html, LIMITS.pageElements), signal))) throw new NoArticle('too-large');
    const id = percentDecoded(new URL(item.link).hash.slice(1));
    const found = await readArticle(paths, { html: page.html, selector, id, lazySources: LAZY_SOURCES }, signal);
    const room = maxArticleBytes ?? roomIn(record);
    if (found.html.length > room) throw new NoArticle('too-large');
    const isFound = selector
      ? htmlToText(found.html) || /<(?:img|video|audio)\s/i.test(found.html)
      : isArticle(found.html, item);
    if (!isFound) throw new NoArticle('no-article');
    const stated = URL.parse(found.base, page.url);
    const base = stated?.protocol.startsWith('http') ? stated.href : page.url;
    const resolver = new Resolver();
    const html = withAbsoluteUrls(found.html, (href) => resolver.resolve({ href, base }));
    if (jsonBytes(html) > room) throw new NoArticle('too-large');
    return html;
  }

  return async (record, context) => {
    let fullContent: string;
    try {
      fullContent = await articleOf(record, context);
    } catch (error) {
      // The source has taken the item back, and will offer it again.
      context.signal.throwIfAborted();
      return { ...record, headers: { ...record.headers, [ERROR_HEADER]: reasonOf(error) } };
    }
    const { [ERROR_HEADER]: _, ...headers } = record.headers;
    const value = { ...record.value, fullContent, fullContentType: 'html' as const };
    return repeatEarlier({ ...record, headers, value }, context);
  };
}
