// Has feedsmith parse an XML item, and says which of its values gives which field.
import type { AtomFeed, RssFeed } from 'feedsmith';
import type { SkipTimes } from '../../schedule/skip-times.js';
import { type Draft, type DraftEnclosure, flawed, type HeadDraft, type Prose } from '../item.js';
import type { Reference } from '../links.js';
import { type ParsedItem, parseItem } from './batch.js';
import { flawOf } from './damage.js';
import { type Element, elementsAt, rdfAttribute } from './element.js';
import { BASE64, DESCRIPTIONS, type Fixed, fixItem, MARK, regroup, relationOf, words } from './fixes.js';
import { parseWithNamespaces } from './namespaces.js';
import { enterScope, type Scope } from './scope.js';
import { split } from './split.js';

type Item = RssFeed.Item<string>;

const parse = ({ format, xml, elements }: Fixed) => parseItem({ format, declarations: '' }, xml, elements);

/** An Atom entry has the shape of an RSS item's `atom`, so one mapping serves both. */
function asItem({ format }: Fixed, parsed: ParsedItem): Item {
  const { dc, dcterms, itunes, media } = parsed;
  return format === 'atom' ? { atom: parsed as AtomFeed.Entry<string>, dc, dcterms, itunes, media } : (parsed as Item);
}

/** The values that are there, in one list. */
function all<Value>(...lists: (Value | (Value | undefined)[] | undefined)[]): Value[] {
  const values: Value[] = [];
  for (const list of lists) {
    if (list === undefined) continue;
    for (const value of Array.isArray(list) ? list : [list]) if (value !== undefined) values.push(value);
  }
  return values;
}

/** Undoes `markScope`. */
function unmark({ scopes }: Fixed, marked: string): [value: string, scope: Scope] {
  const at = scopes.length > 1 ? marked.lastIndexOf(MARK) : -1;
  const scope = at < 0 ? undefined : scopes[Number(marked.slice(at + 1))];
  return scope ? [marked.slice(0, at).trim(), scope] : [marked, scopes[0]];
}

function reference(fixed: Fixed, marked: string | undefined): Reference | undefined {
  if (!marked) return undefined;
  const [href, { base }] = unmark(fixed, marked);
  return { href, base };
}

function proseIn(value: string, { base, hasXmlBase, language }: Scope, type: Prose['type']): Prose {
  return { value, type, language, base: hasXmlBase ? base : undefined };
}

const prose = (fixed: Fixed, marked: string | undefined, type: Prose['type']) =>
  marked === undefined ? undefined : proseIn(...unmark(fixed, marked), type);

function atomProse(fixed: Fixed, text: AtomFeed.Content | undefined): Prose | undefined {
  if (!text?.value) return undefined;
  const type = text.type?.toLowerCase() ?? '';
  // Atom wants base64 for a type that is not text, but JSON and the like are often given as they are.
  const isFile = type.includes('/') && !/^text\/|xml/.test(type);
  const isBinary = isFile && (type.endsWith(BASE64) || !/[^a-z\d+/=\s]|[a-z\d] [a-z\d]/i.test(text.value));
  const { base, lang } = text.xml ?? {};
  const scope = text.xml
    ? enterScope(fixed.scopes[0], Object.entries({ 'xml:base': base, 'xml:lang': lang }))
    : fixed.scopes[0];
  return proseIn(text.value, scope, type.includes('html') ? 'html' : isBinary ? 'binary' : 'text');
}

const linksOf = ({ atom }: Item, relation: string) => atom?.links?.filter(({ rel }) => relationOf(rel) === relation);

/** An Atom link of this relation: one to a web page before one to anything else. */
function linkOf(item: Item, relation: string): string | undefined {
  const links = linksOf(item, relation);
  return (links?.find(({ type = 'html' }) => /html/i.test(type)) ?? links?.[0])?.href;
}

const titleOf = (fixed: Fixed, { title, atom, dc, dcterms, itunes }: Item) =>
  prose(fixed, title, 'escaped') ??
  atomProse(fixed, atom?.title) ??
  prose(fixed, dc?.titles?.[0] ?? dcterms?.titles?.[0] ?? itunes?.title, 'escaped');

const namesOf = (people: AtomFeed.Person[] | undefined) => people?.map(({ name, email, uri }) => name ?? email ?? uri);

function authorsOf({ atom, dc, dcterms, itunes }: Item): string[] {
  const own = all(namesOf(atom?.authors), dc?.creators, dcterms?.creators);
  return own.length > 0 ? own : all(namesOf(atom?.source?.authors) ?? itunes?.author);
}

/** A guid is a permalink unless it says otherwise, but many that keep quiet are no URL at all. */
function permalinkOf({ guid: { value = '', isPermaLink } = {} }: Item): string | undefined {
  const isUrl = /^https?:\/\//i.test(value) || (isPermaLink && value.startsWith('/'));
  return isUrl && isPermaLink !== false ? value : undefined;
}

/** What feedsmith does not tell: the attributes of the item's own tag, and which elements are there but empty. */
interface Untold {
  about?: string;
  language?: string;
  hasTitle: boolean;
  hasDescription: boolean;
  flaw?: string;
}

function draftOf(fixed: Fixed, item: Item, { about, language, hasTitle, hasDescription, flaw }: Untold): Draft {
  const { atom, dc, dcterms, itunes, media } = item;
  const contents = media?.contents ?? [];
  const file = (marked?: string, type?: string, length?: number, medium?: string): DraftEnclosure | undefined => {
    const url = reference(fixed, marked);
    return url && { href: url.href, base: url.base, type, length, medium };
  };
  const linked = (rel: string) => linksOf(item, rel)?.map(({ href, type, length }) => file(href, type, length));
  // Media RSS and iTunes say that their text is plain, but in RSS it is used like any description.
  const usual = fixed.scopes[0].dialect.type === 'rss' ? 'html' : 'text';
  const mediaProse = ({ value, type }: { value?: string; type?: string } = {}, otherwise: Prose['type'] = usual) =>
    prose(fixed, value, type ? (/html/i.test(type) ? 'html' : 'text') : otherwise);

  const description =
    prose(fixed, item.description, 'html') ??
    atomProse(fixed, atom?.summary) ??
    prose(fixed, dc?.descriptions?.[0] ?? dcterms?.descriptions?.[0] ?? (hasDescription ? '' : undefined), usual);
  const fullContent = prose(fixed, item.content?.encoded, 'html') ?? atomProse(fixed, atom?.content);
  // Elsewhere, what `media:content` says is the caption of a picture.
  const caption = description || hasTitle ? undefined : contents.find((each) => each.title)?.title;
  const title = titleOf(fixed, item) ?? mediaProse(media?.title ?? caption, 'escaped');
  const thumbnails = media?.thumbnails ?? contents.find((each) => each.thumbnails)?.thumbnails;
  return {
    title,
    id: reference(fixed, item.guid?.value)?.href ?? atom?.id ?? about,
    link: reference(fixed, item.link ?? linkOf(item, 'alternate')),
    permalink: reference(fixed, permalinkOf(item)),
    description,
    fullContent,
    mediaDescription:
      prose(fixed, itunes?.summary, usual) ??
      mediaProse(media?.description) ??
      prose(fixed, itunes?.subtitle, usual) ??
      mediaProse(contents.find((each) => each.description)?.description),
    authors: authorsOf(item),
    updated: all(atom?.updated, dcterms?.modified),
    published: all(item.pubDate, atom?.published, dc?.dates, dcterms?.issued, dcterms?.dates, dcterms?.created),
    categories: all(
      item.categories?.map(({ name }) => name),
      atom?.categories?.map(({ term }) => term),
      dc?.subjects,
      dcterms?.subjects,
    ),
    enclosures: all(
      item.enclosures?.map(({ url, type, length }) => file(url, type, length)),
      linked('enclosure'),
      contents.map(({ url, type, fileSize, medium }) => file(url, type, fileSize, medium)),
    ),
    elsewhere: atom?.links && all(linked('content')),
    comments: reference(fixed, item.comments ?? linkOf(item, 'replies')),
    image: reference(fixed, thumbnails?.[0]?.url ?? itunes?.image),
    languages: all(language, dc?.languages, fullContent?.language, description?.language, title?.language),
    values: fixed.elements,
    flaw,
  };
}

export function readItem(bytes: Buffer, outer: Scope, withNamespaces = false): Promise<Draft> {
  const text = bytes.toString();
  const parts = split(text);
  const [own] = elementsAt(text, [parts.outer], outer) as [Element];
  const written = elementsAt(text, parts.children, own.scope);
  const children = regroup(written);
  const fixed = fixItem(children, own.scope);
  const untold: Untold = {
    about: rdfAttribute(own, 'about'),
    language: own.attributes.get('xml:lang'),
    hasTitle: children.some(({ name }) => name === 'title'),
    hasDescription: children.some(({ name }) => DESCRIPTIONS.has(name)),
    flaw: flawOf(parts, written),
  };
  const map = (parsed?: ParsedItem) =>
    parsed ? draftOf(fixed, asItem(fixed, parsed), untold) : flawed('The item cannot be parsed');
  if (!withNamespaces) return parse(fixed).then(map);
  return parseWithNamespaces(fixed, written).then(([parsed, more]) => Object.assign(map(parsed), more));
}

/** The elements that a feed's own fields come from. */
export const HEAD = words(`title atom:title dc:title link atom:link language dc:language author atom:author dc:creator
  dcterms:creator itunes:author managingeditor ttl skiphours skipdays sy:updateperiod sy:updatefrequency`);

const PERIOD_HOURS = new Map(Object.entries({ hourly: 1, daily: 24, weekly: 168, monthly: 720, yearly: 8760 }));

const positive = (texts: string[] = []) => texts.map(Number).find((value) => value > 0 && Number.isFinite(value));

const DAYS = ['sun', 'mon', 'tue', 'wed', 'thu', 'fri', 'sat'];

/** Older versions of RSS count the hours from 1 to 24. */
function skipTimesOf(values: string[]): SkipTimes {
  const hours = values.filter((value) => /^(?:[01]?\d|2[0-4])$/.test(value)).map((value) => Number(value) % 24);
  const days = values.map((value) => DAYS.indexOf(value.slice(0, 3).toLowerCase())).filter((day) => day >= 0);
  return { hours: [...new Set(hours)], days: [...new Set(days)] };
}

/** What a channel or feed says of itself is parsed as one more item, which spares it a call of its own. */
export async function readHead(elements: Element[], scope: Scope): Promise<HeadDraft> {
  const fixed = fixItem(elements, scope);
  const item = asItem(fixed, (await parse(fixed)) ?? {});
  const authors = authorsOf(item);
  // See `RENAMED`.
  const {
    publishers: editors,
    valid: ttl,
    temporals: skipped,
    accrualPeriodicities: period,
    accrualPolicies: frequency,
  } = item.dcterms ?? {};
  const hours = period?.map((name) => PERIOD_HOURS.get(name.toLowerCase())).find(Boolean);
  const minutes = positive(ttl) ?? (hours && (60 * hours) / (positive(frequency) ?? 1));
  return {
    title: titleOf(fixed, item),
    link: reference(fixed, item.link ?? linkOf(item, 'alternate')),
    authors: authors.length > 0 ? authors : all(editors?.[0]),
    languages: all(item.dc?.languages, scope.language, scope.parent?.language),
    olderPage: reference(fixed, linkOf(item, 'prev-archive') ?? linkOf(item, 'next')),
    hub: reference(fixed, linksOf(item, 'hub')?.[0]?.href),
    self: reference(fixed, linksOf(item, 'self')?.[0]?.href),
    ttlMs: minutes && Math.round(minutes * 60_000),
    skip: skipped && skipTimesOf(skipped),
  };
}
