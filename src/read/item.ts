// The rules of a record's fields, the same for every format.

import { createHash } from 'node:crypto';
import { decodeHTMLStrict } from 'entities/decode';
import type { Steps } from '../runtime/slices.js';
import type { SkipTimes } from '../schedule/skip-times.js';
import type { Enclosure } from '../types/item.js';
import { formatTime, readDate, readStandardDate } from './dates/index.js';
import { firstPicture, htmlToText, withAbsoluteUrls } from './html.js';
import { LIMITS } from './limits.js';
import { absolute, type Reference, type Resolver } from './links.js';
import { quote } from './refusals.js';
import { withoutLeftoverHtml, withRaisedPowers } from './title.js';
import type { Head, OwnFields, ReadItem, ReadWarning } from './types.js';
import { decodeText, withoutControls } from './xml/text.js';

export interface Prose {
  value: string;
  /**
   * `escaped` is an RSS title: text that may still have character references. `loose` is a JSON Feed's title, which
   * should be text. `binary` is a file, not text.
   */
  type: 'text' | 'html' | 'escaped' | 'loose' | 'binary';
  /** Only if `xml:base` gives one. */
  base?: string;
  language?: string;
}

export interface DraftEnclosure extends Reference {
  type?: string;
  length?: number;
  /** Media RSS's kind of file, such as `image`. */
  medium?: string;
}

/** What an item says, in no format's terms. Text is decoded and trimmed; only `description` is ever empty. */
export interface Draft {
  title?: Prose;
  id?: string;
  link?: Reference;
  permalink?: Reference;
  description?: Prose;
  fullContent?: Prose;
  /** What is said of the item's audio or video: the content when there is no other. */
  mediaDescription?: Prose;
  authors: string[];
  /** Dates and languages as written, the most trusted first. */
  updated: string[];
  published: string[];
  languages: string[];
  categories: string[];
  enclosures: DraftEnclosure[];
  /** Content that is given by its URL. */
  elsewhere?: DraftEnclosure[];
  comments?: Reference;
  image?: Reference;
  namespaces?: Record<string, unknown>;
  /** Of an XML item: about how many values it holds. */
  values?: number;
  /** Why the values cannot be trusted. */
  flaw?: string;
}

export interface HeadDraft extends Pick<Draft, 'title' | 'link' | 'authors' | 'languages'> {
  olderPage?: Reference;
  hub?: Reference;
  self?: Reference;
  ttlMs?: number;
  skip?: SkipTimes;
}

export function flawed(flaw: string): Draft {
  return { authors: [], updated: [], published: [], languages: [], categories: [], enclosures: [], flaw };
}

const distinct = (values: string[]) => (values.length > 1 ? [...new Set(values)] : values);

export const digest = (content: string | Buffer): string =>
  createHash('sha256').update(content).digest('hex').slice(0, 32);

/** Names each person once, also where RSS has `jo@example.org (Jo)` and Dublin Core has `Jo`. */
function joinAuthors(authors: string[]): string | undefined {
  if (authors.length < 2) return authors[0];
  const addressed = new Set(authors.map((author) => /^[^\s@]+@\S+ \((.+)\)$/.exec(author)?.[1]));
  return distinct(authors.filter((author) => !addressed.has(author))).join(', ');
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: all but tabs and line ends
const CONTROL = /[\0-\x08\x0b\x0c\x0e-\x1f\x80-\x9f]/;

/** Takes out control characters. Those from U+0080 are Windows-1252 punctuation once taken for Latin-1, which HTML maps back. */
function printable(text: string): string {
  if (!CONTROL.test(text)) return text;
  let repaired = withoutControls(text);
  for (let code = 0x80; code < 0xa0; code++) {
    repaired = repaired.split(String.fromCharCode(code)).join(decodeHTMLStrict(`&#${code};`));
  }
  return repaired.trim();
}

function plainText({ value, type }: Prose): string {
  if (type === 'html') return printable(htmlToText(value));
  return printable(type === 'escaped' ? decodeText(value).trim() : value);
}

/** A title as records have it, given its `plainText`. What Atom declares to be text is meant as it stands. */
function cleanTitle({ value, type }: Prose, plain: string): string {
  if (type === 'text' || !/[<&]/.test(value)) return plain;
  const text = type === 'html' ? plainText({ value: withRaisedPowers(value), type }) : plain;
  return printable(withoutLeftoverHtml(text)).trim();
}

/** A canonical BCP 47 tag, also for `en_US.UTF-8` or a list. A name such as `English` is none. */
function languageOf(written: string[]): string | undefined {
  for (const text of written) {
    const tag = /^(?!und\b)[a-z]{2,3}(?:[-_][a-z\d]{1,8}){0,8}(?=$|\s*[,;.@(])/i.exec(
      text.slice(0, 100).normalize('NFKC'),
    )?.[0];
    try {
      if (tag) return Intl.getCanonicalLocales(tag.replaceAll('_', '-'))[0];
    } catch {
      // It only looks like a tag.
    }
  }
  return undefined;
}

/** Secrets are masked later and only if whole, so a run of ASCII that the cut would split goes altogether. */
function cut(text: string | undefined, limit: number): string | undefined {
  if (!text || text.length <= limit) return text || undefined;
  const whole = /^.*[^!-~]/s.exec(text.slice(0, limit + 1))?.[0].slice(0, limit);
  return whole?.replace(/[\ud800-\udbff]$/, '').trimEnd();
}

/** The title and the link get their last cut once they are masked. */
function roughCut(text: string | undefined): string | undefined {
  const limit = 4 * LIMITS.copiedLength;
  return cut(text, limit) ?? (text?.slice(0, limit) || undefined);
}

/** No server takes a longer URL. */
function usableUrl(reference: Reference | undefined): string | undefined {
  const url = reference && absolute(reference);
  return url && url.length <= 16 * LIMITS.baseLength ? url : undefined;
}

export function finishHead({ title, link, authors, languages, olderPage, hub, self, ttlMs, skip }: HeadDraft): Head {
  const plain = title ? plainText(title) : '';
  const clean = title ? cleanTitle(title, plain) : '';
  // Cloned, since a part of a string keeps all of it in memory, and this lasts until the next poll.
  return structuredClone({
    title: roughCut(clean),
    uncleanTitle: clean === plain ? undefined : roughCut(plain),
    link: roughCut(link && absolute(link)),
    author: cut(printable(joinAuthors(authors) ?? ''), LIMITS.copiedLength),
    language: languageOf(languages),
    dateLanguage: cut(languages[0], LIMITS.copiedLength),
    olderPage: usableUrl(olderPage),
    hub: usableUrl(hub),
    self: usableUrl(self),
    ttlMs,
    skip,
  });
}

function enclosuresOf(drafts: DraftEnclosure[], urls: Resolver): Enclosure[] {
  const byUrl = new Map<string, Enclosure>();
  for (const draft of drafts) {
    const url = urls.resolve(draft);
    const enclosure = byUrl.get(url) ?? { url };
    if (draft.type) enclosure.type ??= draft.type;
    if (/^\d{1,15}$/.test(String(draft.length))) enclosure.length ??= draft.length;
    byUrl.set(url, enclosure);
  }
  return [...byUrl.values()];
}

function isImage({ href, type, medium }: DraftEnclosure): boolean {
  if (medium || type) return medium === 'image' || /^image\//i.test(type ?? '');
  return /\.(?:jpe?g|png|gif|webp|avif)(?:$|[?#])/i.test(href);
}

interface DateReading {
  time?: number;
  warning?: ReadWarning;
}

const UNDATED: DateReading = { time: undefined, warning: undefined };

/** What `firstDate` would give, where that takes no steps. */
function plainDate(texts: string[]): DateReading | undefined {
  if (texts.length === 0) return UNDATED;
  const time = readStandardDate(texts[0] as string);
  return time === undefined ? undefined : { time, warning: undefined };
}

function* firstDate(texts: string[], language: string | undefined): Steps<DateReading> {
  let warning: ReadWarning | undefined;
  for (const text of texts) {
    const time = yield* readDate(text, language);
    if (typeof time === 'number') return { time };
    const problem = time === 'ambiguous' ? 'could be read in more than one way' : 'cannot be read';
    warning ??= { code: 'date', message: `The date ${quote(text)} ${problem}, so it is left out` };
  }
  return { warning };
}

/** Stored fingerprints are made from these values: see "Changing how a field is read" in docs/development.md. */
function ownFields(draft: Draft): OwnFields {
  const own: OwnFields = {};
  const content = draft.description ?? draft.fullContent ?? draft.mediaDescription;
  const author = joinAuthors(draft.authors);
  if (draft.title) own.title = draft.title.value;
  if (draft.link) own.link = draft.link.href;
  if (draft.id) own.id = draft.id;
  if (draft.description) own.description = draft.description.value;
  if (content) own.content = content.value;
  if (draft.fullContent) own.fullContent = draft.fullContent.value;
  if (author) own.author = author;
  if (draft.enclosures[0]) own.enclosure = draft.enclosures[0].href;
  return own;
}

const unlessBinary = (prose: Prose | undefined) => (prose?.type === 'binary' ? undefined : prose);
const typeOf = ({ type }: Prose) => (type === 'html' ? 'html' : 'text');

export function* finishItem(draft: Draft, feed: Head, documentUrl: string, urls: Resolver): Steps<ReadItem> {
  const own = ownFields(draft);
  const reference = draft.link ?? draft.permalink;
  const page = reference && urls.resolve(reference);
  const files = draft.elsewhere ? draft.enclosures.concat(draft.elsewhere) : draft.enclosures;
  const enclosures = files.length > 0 ? enclosuresOf(files, urls) : undefined;
  const link = page ?? enclosures?.[0]?.url ?? '';
  // Content that lies elsewhere may be shared by items, so its URL is no id.
  const id = draft.id ?? (page || own.enclosure ? link : digest(`${own.title ?? ''}\0${own.content ?? ''}`));
  const plainTitle = draft.title ? plainText(draft.title) : '';
  const fields: ReadItem['fields'] = { title: draft.title ? cleanTitle(draft.title, plainTitle) : '', id, link };

  const resolverFor = (prose: Prose) => (href: string) => {
    const isBase = page && page.length <= LIMITS.baseLength && /^https?:\/\/[^\s/]/i.test(page);
    return urls.resolve({ href, base: prose.base ?? (isBase ? page : documentUrl) });
  };
  const shown = (prose: Prose) =>
    printable(prose.type === 'html' ? withAbsoluteUrls(prose.value, resolverFor(prose)) : prose.value);
  const pictureIn = (prose?: Prose) =>
    prose?.type === 'html' ? firstPicture(prose.value, resolverFor(prose)) : undefined;
  const full = unlessBinary(draft.fullContent);
  const content = unlessBinary(draft.description) ?? full ?? draft.mediaDescription;
  const author = printable(own.author ?? '') || feed.author;
  const categories = draft.categories.map(printable).filter(Boolean);
  const updated = plainDate(draft.updated) ?? (yield* firstDate(draft.updated, feed.dateLanguage));
  const published = plainDate(draft.published) ?? (yield* firstDate(draft.published, feed.dateLanguage));
  const time = updated.time ?? published.time;
  const warning = updated.warning ?? published.warning;
  const language = languageOf(draft.languages) ?? feed.language;
  const picture = draft.image ?? files.find(isImage);
  const image = picture
    ? urls.resolve(picture)
    : (pictureIn(content) ?? (full === content ? undefined : pictureIn(full)));

  if (content) {
    fields.content = shown(content);
    fields.contentType = typeOf(content);
  }
  if (author) fields.author = author;
  if (time !== undefined) fields.date = formatTime(time);
  if (published.time !== undefined) {
    fields.published = published.time === time ? fields.date : formatTime(published.time);
  }
  if (full) {
    fields.fullContent = full === content ? fields.content : shown(full);
    fields.fullContentType = typeOf(full);
  }
  if (language) fields.language = language;
  if (image) fields.image = image;
  if (categories.length > 0) fields.categories = distinct(categories);
  if (enclosures) fields.enclosures = enclosures;
  if (draft.comments) fields.comments = urls.resolve(draft.comments);
  if (draft.namespaces) fields.namespaces = draft.namespaces;

  const item: ReadItem = { fields, own };
  if (fields.title !== plainTitle) item.uncleanTitle = plainTitle;
  if (time !== undefined) item.time = time;
  if (warning) item.warning = warning;
  if (draft.flaw) item.unreadable = draft.flaw;
  return item;
}
