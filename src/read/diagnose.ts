import { withoutSecrets } from '../config/secrets.js';
import { RssSourceError } from '../runtime/errors.js';
import { htmlToText } from './html.js';
import { absolute, forwardingOf, type Refresh } from './links.js';
import { cutOff, notAFeed, quote } from './refusals.js';
import { type Source, sourceOf, stringAt } from './source.js';
import { attributesOf, Tags } from './xml/tags.js';
import { decodeText } from './xml/text.js';

/** Pages inline their styles and scripts above the links that matter. */
const EXAMINED_BYTES = 8 * 1024 * 1024;
const MOST_ADVERTISED = 20;
/** A page with no more than this says little but where it leads. */
const EMPTY_PAGE = { bytes: 64 * 1024, text: 500 };
const FEED_TYPES = /^(?:application|text)\/(?:(?:x[-.])?(?:rss|atom|rdf)\+xml|feed\+json)/i;
/** JSON Feed 1 and older blogs advertise with these or with none, but so do APIs and translations. */
const GENERIC_TYPES = /^(?:application|text)\/(?:json|xml)\b(?!\+)/i;
const FEED_WORDS = /feed|rss|atom/i;
/** All that a link in the page's text says, if it is to the site's own feed. */
const FEED_LABEL = /^\s*(?:(?:rss|atom)(?:[ -]?feed)?|feed)\s*</i;
const FEED_PATH = /^(?![a-z]+:|\/\/)[^?#]*(?:\.(?:rss|atom)|\b(?:rss|atom|feed)\.xml)$/i;
const HTML_TAGS =
  /^(?:html|head|body|title|meta|link|base|style|script|header|nav|main|form|div|p|h1|br|b|a|pre|center|table)$/;
const RAW_TEXT_END = new Map([
  ['script', /<\/script/gi],
  ['style', /<\/style/gi],
]);

interface WebPageSummary {
  firstTag?: string;
  title?: string;
  asksForPassword: boolean;
  feeds: string[];
  refresh?: Refresh;
  base?: string;
}

/** For an element of a page, or a link of a `Link` header. */
export function isFeedLink({ href = '', type = '', rel = '', title = '' }): boolean {
  if (FEED_TYPES.test(type)) return true;
  const isAlternate = /^alternate$/i.test(rel);
  if (!type) return /\bfeed\b/i.test(rel) || (isAlternate && /\b(?:rss|atom)\b/i.test(title));
  return GENERIC_TYPES.test(type) && (FEED_WORDS.test(`${href} ${title}`) || (isAlternate && /xml/i.test(type)));
}

function examine(source: Source, baseUrl: string): WebPageSummary {
  const page: WebPageSummary = { asksForPassword: false, feeds: [] };
  const tags = new Tags(source.text);
  const [links, anchors] = [new Set<string>(), new Set<string>()];
  let inNoscript = false;
  for (let token = tags.next(); token !== 'end'; token = tags.next()) {
    if (token === 'close' && inNoscript) inNoscript = tags.name() !== 'noscript';
    if (token !== 'open' || !tags.finish()) continue;
    const name = tags.name();
    page.firstTag ??= name;
    inNoscript ||= name === 'noscript';
    const rawTextEnd = !tags.selfClosing && RAW_TEXT_END.get(name);
    if (rawTextEnd) {
      rawTextEnd.lastIndex = tags.end;
      tags.end = rawTextEnd.exec(source.text)?.index ?? source.text.length;
    }
    if (name === 'title' || name === 'message' || name === 'error') {
      page.title ||= decodeText(stringAt(source, tags.end, source.text.indexOf('<', tags.end))).trim();
    }
    const mayLeadToFeed = name === 'a' && FEED_WORDS.test(source.text.slice(tags.nameEnd, tags.end + 40));
    if (!['link', 'input', 'base', 'meta'].includes(name) && !mayLeadToFeed) continue;
    const attributes = attributesOf(stringAt(source, tags.nameEnd, tags.end - 1), decodeText);
    if (attributes.get('type')?.toLowerCase() === 'password') page.asksForPassword = true;
    if (attributes.get('http-equiv')?.toLowerCase() === 'refresh') {
      page.refresh ??= { content: attributes.get('content') ?? '', inNoscript };
    }
    const href = attributes.get('href');
    if (!href) continue;
    if (name === 'base') page.base ??= absolute({ href, base: baseUrl });
    const isShown =
      mayLeadToFeed && (FEED_PATH.test(href) || FEED_LABEL.test(source.text.slice(tags.end, tags.end + 80)));
    const found = name === 'a' ? anchors : links;
    if (found.size < MOST_ADVERTISED && (isShown || isFeedLink(Object.fromEntries(attributes)))) found.add(href);
  }
  const urls = [...(links.size > 0 ? links : anchors)].map((href) =>
    absolute({ href: withHttpScheme(href), base: page.base ?? baseUrl }),
  );
  page.feeds = [...new Set(urls)].filter((url) => /^https?:/i.test(url) && URL.parse(url));
  return page;
}

/** Where a web page that only forwards leads. */
export function forwardedTo(bytes: Buffer, baseUrl: string): URL | undefined {
  const { refresh, base = baseUrl } = examine(sourceOf(bytes.subarray(0, EXAMINED_BYTES)), baseUrl);
  const isEmpty = bytes.length < EMPTY_PAGE.bytes && htmlToText(bytes.toString()).length < EMPTY_PAGE.text;
  return forwardingOf(refresh, base, isEmpty);
}

/** Feed readers and podcast apps have schemes of their own that stand for `http:`. */
export const withHttpScheme = (url: string): string =>
  url.replace(/^feed:(?:\/\/)?(?=https?:)/i, '').replace(/^(?:feed|itpc|pcast|podcast):\/\//i, 'http://');

/** Says what a body with no feed in it is instead. The caller takes the secrets out of the error's `advertised`. */
export function diagnose(bytes: Buffer, baseUrl: string): RssSourceError {
  const source = sourceOf(bytes.subarray(0, EXAMINED_BYTES));
  const start = source.bytes.toString().trimStart().slice(0, 2048).trimEnd();
  if (!start) return new RssSourceError('parse', 'The body is empty: the server sent no feed');
  if (/[\0\ufffd].*[\0\ufffd].*\0/s.test(start.slice(0, 200))) {
    return notAFeed('binary data', 'If it is text in UTF-16, set the "encoding" option; UTF-32 is not supported');
  }
  const { firstTag, title, asksForPassword, feeds: advertised } = examine(source, baseUrl);
  if (/<!doctype html|<html[\s>]/i.test(start) || HTML_TAGS.test(firstTag ?? '')) {
    const login = asksForPassword || /\b(?:log|sign)[ -]?(?:in|on)\b/i.test(title ?? '');
    const what = `${login ? 'an HTML login page' : 'an HTML web page'}${title ? ` titled ${quote(title)}` : ''}`;
    const named = [...new Set(advertised.map((url) => withoutSecrets(url)))].slice(0, 3);
    if (advertised.length > 0) return notAFeed(what, `It advertises a feed at ${named.join(' and ')}`, advertised);
    return notAFeed(what, login ? "Check the feed's credentials (http.auth)" : undefined, advertised);
  }
  if (!start.startsWith('<')) return notAFeed(`text that begins ${quote(start)}`);
  if (firstTag === undefined) return cutOff('its root element');
  return notAFeed(`XML with the root element ${quote(firstTag)}${title ? ` that says ${quote(title)}` : ''}`);
}
