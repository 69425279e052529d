import { hashContext, NO_SEED } from '../hash.js';
import { LIMITS, pastLimit } from '../limits.js';
import type { ItemContext, Outline } from '../outline.js';
import { notAFeed, quote } from '../refusals.js';
import { type Source, stringAt } from '../source.js';
import type { ReadOptions, ReadSteps } from '../types.js';
import { draftOf, namesOf, readMembers } from './item.js';
import { invalidJson, type JsonObject, scanObject } from './scanner.js';

const SEARCHED_BYTES = 64 * 1024;
const AT_THE_TOP = /^(?:\xef\xbb\xbf|\s)*(?=\{\s*(?:["}]|$)|\[\s*[{"\]])/;
const BELOW_WARNINGS = /(?<=[\n>])\{\s*"(?:version|title)"\s*:/;
const HEAD_KEYS = ['title', 'home_page_url', 'author', 'authors', 'next_url', 'language', 'hubs', 'feed_url'];
const ERROR_KEYS = [
  'error',
  'errors',
  'message',
  'msg',
  'error_description',
  'error_message',
  'errormessage',
  'detail',
];

/** Where the JSON starts, if the body opens with it. */
export const jsonAtTop = ({ text }: Source): number | undefined =>
  AT_THE_TOP.exec(text.slice(0, SEARCHED_BYTES))?.[0].length;

/** Where a JSON Feed starts below a server's warnings. `xmlStart` is where something like an XML feed does. */
export function jsonBelowWarnings({ text }: Source, xmlStart = SEARCHED_BYTES): number | undefined {
  const above = text.slice(0, Math.min(xmlStart, SEARCHED_BYTES));

  const start = above.search(BELOW_WARNINGS);
  if (start < 0 || /<(?:html|script|!--)/i.test(above.slice(0, start))) return undefined;
  return text.slice(start, start + SEARCHED_BYTES).includes('jsonfeed.org') ? start : undefined;
}

function memberOf(source: Source, { members }: JsonObject, key: string): unknown {
  const span = members.get(key);
  if (!span) return undefined;
  if (span.values > LIMITS.elements) throw pastLimit(`values in the feed's "${key}"`, LIMITS.elements);
  if (span.end - span.start > LIMITS.itemBytes) throw pastLimit(`bytes in the feed's "${key}"`, LIMITS.itemBytes);
  try {
    return JSON.parse(stringAt(source, span.start, span.end));
  } catch {
    throw invalidJson(span.start);
  }
}

/** The words of an error in any of the usual shapes, and none of its other values. */
function wordsOf(error: unknown, depth = 0): string | undefined {
  if (typeof error === 'string') return error;
  if (typeof error !== 'object' || error === null || depth > 2) return undefined;
  const { message, detail, 0: first } = error as Record<string, unknown>;
  return wordsOf(message ?? detail ?? first, depth + 1);
}

function refuseUnlessFeed(object: JsonObject, member: (key: string) => unknown): void {
  const { items, members } = object;
  const version = member('version');
  if (items ? items.length > 0 || !member('error') : !member('error') && !member('items')) {
    if (typeof version === 'string' && version.includes('jsonfeed.org')) return;
    if (items && ['title', 'feed_url', 'home_page_url'].some((key) => members.has(key))) return;
  }
  const errors = ERROR_KEYS.map(member).filter(Boolean);
  const failed =
    member('success') === false || member('ok') === false || /^(?:error|fail)/i.test(wordsOf(member('status')) ?? '');
  if (errors.length === 0 && !failed) throw notAFeed('JSON without the "version" and "items" of a JSON Feed');
  const words = errors.map((error) => wordsOf(error)).find(Boolean);
  throw notAFeed(
    `an error in JSON${words ? ` that says ${quote(words)}` : ''}`,
    "Check the feed's URL and credentials",
  );
}

export function* outlineJson(source: Source, start: number, options: ReadOptions): ReadSteps<Outline> {
  if (source.text[start] === '[') throw notAFeed('a JSON array');
  const object = yield* scanObject(source.text, start, options.reservation);
  const member = (key: string) => memberOf(source, object, key);
  refuseUnlessFeed(object, member);

  const feed = readMembers(Object.fromEntries(HEAD_KEYS.map((key) => [key, member(key)])));
  const reference = (href: string | undefined) => (href ? { href, base: options.baseUrl } : undefined);
  const context: ItemContext = {
    seed: hashContext(['json', options.baseUrl, options.namespaces], NO_SEED, options.mask),
    read: (item) => draftOf(item, options),
  };
  return {
    type: 'json',
    head: {
      read: () => ({
        title: feed.title ? { value: feed.title, type: 'loose' } : undefined,
        link: reference(feed.home_page_url),
        authors: namesOf(feed.authors),
        languages: feed.language ? [feed.language] : [],
        olderPage: reference(feed.next_url),
        hub: reference(feed.hubs?.find(({ type = 'WebSub' }) => /^(?:websub|pubsubhubbub)$/i.test(type))?.url),
        self: reference(feed.feed_url),
      }),
    },
    items: (object.items ?? []).map(({ start, end, values }) => ({ start, end, values, context })),
  };
}
