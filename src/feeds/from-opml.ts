import { decodeBuffer } from 'encoding-sniffer';
import { type Opml, parseOpml } from 'feedsmith';
import { z } from 'zod';
import { createRedact, feedKey, feedSchema, problemsOf, refuse, urlSchema } from '../config/entry-points.js';
import type { ParamOptions } from '../index.js';
import { RssSourceError } from '../runtime/errors.js';
import { oneLine } from '../runtime/log.js';
import { withHttpScheme } from '../source/inspect.js';
import type { ExportedFeed } from '../types/fleet.js';

/** How {@link fromOpml} reads. The two lists of parameters are the source's, and decide which feeds are the same. */
export interface FromOpmlOptions extends ParamOptions {
  /**
   * The character set of bytes.
   * @defaultValue what the file says, else UTF-8
   */
  encoding?: string;
  /**
   * Also reads the `paused` and `inline` of an export, which only `createFeedList` takes.
   * @defaultValue `false`
   */
  exported?: boolean;
}

/** An entry of an OPML file that is not in the list as it was written. */
export interface OpmlProblem {
  /**
   * - `unusable`: it has no http or https feed URL, is a scraped page or another list, or differs from another only in
   *   a secret.
   * - `repeat`: its feed is in the list already, with the first folder.
   * - `disabled`: the file marks it as a comment, disabled or unsubscribed.
   * - `empty`: it has nothing but a name, as an empty folder has.
   * - `encoding`: its feed is in the list, but the name of its folder is garbled. Give the option `encoding`.
   */
  code: 'unusable' | 'repeat' | 'disabled' | 'empty' | 'encoding';
  /** Counted from 1. */
  line: number;
  /** Names the entry and the cause, secrets removed. */
  message: string;
}

/** What an OPML file holds. */
export interface OpmlFeeds {
  /** In the file's order, each with its folders as the label `folder`, such as `News/Europe`. */
  feeds: ExportedFeed[];
  problems: OpmlProblem[];
}

/** feedsmith leaves out an outline that has nothing it knows, so each is given this attribute. */
const MARK = 'entry-mark';
const EXTRA_ATTRIBUTES = [MARK, 'subscribed', 'miniflux:disabled', 'paused', 'inline'] as const;
type Outline = Opml.Outline<string, typeof EXTRA_ATTRIBUTES>;

/** An `<outline>` of the file. */
interface Entry {
  line: number;
  parent: Entry | undefined;
  hasChildren: boolean;
  /** Whether it stands in an element that OPML does not have. */
  isMisplaced: boolean;
  /** What its children inherit, once it has been read. */
  folder: string;
  disabled: boolean;
}

/** Room for 100,000 feeds as any reader writes them. */
const MOST_BYTES = 64 * 1024 * 1024;
const MOST_ENTRIES = 250_000;
const MOST_TAG_LENGTH = 1024 * 1024;
/** Each entry takes a copy of the names of the folders above it, so a small file could give a huge list. */
const MOST_FOLDER_TEXT = 32_000_000;
/** feedsmith needs many times the memory of its input, so it gets the tags in parts of this length. */
const BATCH_LENGTH = 64 * 1024;

/** A comment between tags, CDATA, the start of an outline's tag, or any other tag. */
const MARKUP =
  /<!--(?<=(?:^|>)\s*<!--).*?(?:-->|$)|<!\[CDATA\[.*?(?:\]\]>|$)|<(outline)(?=[\s/>])|<(\/?)([^\s<>/!?]+)(?:[\s/][^<>]*)?>/gis;
const NEXT_OUTLINE = /<outline[\s/>]|$/gi;
/** Only a quote before the next attribute or the tag's end closes a value, for `text="The "best" blog"`. */
const AFTER_VALUE = String.raw`\s*(?:[\p{L}\p{M}\p{N}\p{So}·_:.-]+\s*=|/?>)`;
/** A quote inside a value, or a pair of them as in `description="<a href="x">y</a>"`. */
const INNER_QUOTES = `(?!"${AFTER_VALUE})(?:(?<==)"[^"]*"|(?<!=)")`;
const VALUE = String.raw`\s*"[^"]*(?:${INNER_QUOTES}[^"]*)*"(?=${AFTER_VALUE})|\s*'[^']*'|(?!\s*["'])`;
const OUTLINE_TAG = new RegExp(`^[^>=]*(?:=(?:${VALUE})[^>=]*)*>`, 'u');
const STRAY_QUOTE = new RegExp(`"(?<!=\\s*")(?!${AFTER_VALUE})`, 'gu');
const UNQUOTED_URL = /(?<=\sxmlurl=)[^\s"'>]+?(?=\s|\/?>)/gi;
const NAME_LENGTH = 100;
const WRONG_BYTES = 'has bytes that are not valid in the character set; name the real one, or save the file as UTF-8';

const optionsSchema = feedSchema
  .pick({ encoding: true, publicParams: true, secretParams: true })
  .extend({ exported: z.boolean().optional() });
const inputSchema = z.union([z.string(), z.instanceof(Uint8Array)], 'must be the text or the bytes of an OPML file');

const refusal = (problem: string, code: 'parse' | 'too-large' = 'parse') =>
  new RssSourceError(code, `The file ${problem}. No feed was taken from it`);

const damaged = () => refusal('is damaged: its tags or quotes do not pair up');

/** The tag of each outline in the body, in the file's order. */
function* tagsIn(text: string): Generator<[string, Entry]> {
  if (!/<opml[\s>]/i.test(text)) throw refusal('is not OPML: it has no <opml> element');
  if (!/<\/opml\s*>/i.test(text)) throw refusal('is cut off: it stops before </opml>');
  const markup = new RegExp(MARKUP);
  let [line, counted, inBody, otherElements] = [1, 0, false, 0];
  let parent: Entry | undefined;
  for (let found = markup.exec(text); found; found = markup.exec(text)) {
    const { 0: whole, 1: outline, 2: slash, 3: written, index } = found;
    const name = written?.toLowerCase();
    if (slash && name === 'opml') {
      if (/<(?:opml|outline)\b/i.test(text.slice(index).replace(/<!--.*?(?:-->|$)/gs, ''))) {
        throw refusal('goes on after </opml>, as if two were joined');
      }
      if (!inBody) throw refusal('has no <body>');
      // With a tag too many or too few, feeds would land in the wrong folders.
      if (parent || otherElements) throw damaged();
      return;
    }
    if (name === 'body') inBody = true;
    else if (!inBody) continue;
    else if (name === 'outline') {
      if (!parent) throw damaged();
      parent = parent.parent;
    } else if (name && !whole.endsWith('/>')) otherElements += slash ? -1 : 1;
    else if (outline) {
      for (; counted < index; counted++) {
        const char = text[counted];
        if (char === '\n' || (char === '\r' && text[counted + 1] !== '\n')) line++;
      }
      NEXT_OUTLINE.lastIndex = markup.lastIndex;
      const room = (NEXT_OUTLINE.exec(text) as RegExpExecArray).index - index;
      const [tag] = OUTLINE_TAG.exec(text.slice(index, index + Math.min(room, MOST_TAG_LENGTH))) ?? [];
      if (!tag)
        throw room > MOST_TAG_LENGTH ? refusal(`has a tag of over 1 MiB in line ${line}`, 'too-large') : damaged();
      markup.lastIndex = index + tag.length;
      const entry = { line, parent, hasChildren: false, isMisplaced: otherElements > 0, folder: '', disabled: false };
      if (parent) parent.hasChildren = true;
      if (!tag.endsWith('/>')) parent = entry;
      yield [tag, entry];
    }
  }
  throw damaged();
}

function outlinesOf(tags: string[]): Outline[] {
  const closed = tags.map(
    (tag) => `<outline ${MARK}="x" ${tag.slice('<outline'.length, tag.endsWith('/>') ? -2 : -1)}/>`,
  );
  const body = closed.join('').replace(UNQUOTED_URL, '"$&"').replace(STRAY_QUOTE, '&quot;');
  try {
    const { outlines } =
      parseOpml(`<opml><body>${body}</body></opml>`, { extraOutlineAttributes: EXTRA_ATTRIBUTES }).body ?? {};
    if (outlines?.length === tags.length) return outlines;
  } catch {
    // Refused below. The parser's own message quotes the file, which may hold secrets.
  }
  throw damaged();
}

function* entriesIn(text: string): Generator<[Outline, Entry]> {
  let [tags, entries, length] = [[] as string[], [] as Entry[], 0];
  const read = () => outlinesOf(tags).map((outline, at): [Outline, Entry] => [outline, entries[at] as Entry]);
  for (const [tag, entry] of tagsIn(text)) {
    // Only now is it known whether the last entry of the batch has children.
    if (length > BATCH_LENGTH) {
      yield* read();
      [tags, entries, length] = [[], [], 0];
    }
    tags.push(tag);
    entries.push(entry);
    length += tag.length;
  }
  if (length > 0) yield* read();
}

/** `/feed` is on the entry's site, and `example.org/feed` is taken for `https:`. */
function urlOf({ xmlUrl, url, type = '', htmlUrl }: Outline): string {
  const written = withHttpScheme(xmlUrl ?? (/^(?:rss|atom)$/i.test(type) ? url : undefined) ?? '');
  if (/^https?:/i.test(written)) return written;
  const onSite = written.startsWith('/') && URL.parse(written, withScheme(htmlUrl ?? ''));
  return onSite ? onSite.href : withScheme(written);
}

/** As OPML, Overcast and Miniflux say it. */
const isOff = (outline: Outline) =>
  outline.isComment === true || outline.subscribed === '0' || outline['miniflux:disabled'] === 'true';

/** What begins with a host: a name with a dot or a port, but no file name such as `feed.xml`. */
const HOST_FIRST =
  /^(?:\/\/|(?![^/?]*\.(?:xml|rss|atom|rdf|json|php|aspx?|html?)(?:\?|$))(?=[^\s/?#:@.]+(?:\.[^\s/?#:@]+(?::\d+)?|:\d+)(?:[/?#]|$)))/i;
const withScheme = (url: string) => url.replace(HOST_FIRST, 'https://');

const isUrl = (text: string) => urlSchema.safeParse(text).success;

/** All of a URL that is sent. */
const whole = (url: string) => new URL(url).href.replace(/#.*/, '');

/** OPML 2.0 may give a folder as the first of the paths in `category`. */
const categoryOf = ({ category = '' }: Outline) => (category.split(',', 1)[0] as string).trim().replace(/^\/|\/$/g, '');

const exportedOf = ({ paused, inline }: Outline) => ({
  ...(paused === 'true' && { paused: true }),
  ...(typeof inline === 'string' && { inline: inline.split(/\s+/) }),
});

class ListBuilder {
  readonly feeds = new Map<string, { feed: ExportedFeed; line: number }>();
  readonly problems: OpmlProblem[] = [];
  readonly #params: ParamOptions;
  readonly #redact = createRedact([]);
  #folderText = 0;

  constructor(
    params: ParamOptions,
    private readonly exported = false,
  ) {
    this.#params = params;
  }

  read(outline: Outline, entry: Entry): void {
    const { line, parent, hasChildren, isMisplaced } = entry;
    const { type = '' } = outline;
    const folder = parent?.folder ?? '';
    this.#folderText += folder.length;
    if (this.#folderText > MOST_FOLDER_TEXT)
      throw refusal('has too many entries in folders with long names', 'too-large');
    const name = (outline.text ?? outline.title ?? '').replace(/\s+/g, ' ');
    const url = urlOf(outline);
    entry.disabled = parent?.disabled || isOff(outline);
    entry.folder = url || !name ? folder : folder ? `${folder}/${name}` : name;
    const report = (code: OpmlProblem['code'], problem: string) => {
      const shown = name && this.#redact(isUrl(name) ? feedKey(name, this.#params) : name).slice(0, NAME_LENGTH);
      const message = oneLine(`Line ${line}: ${shown ? `"${shown}"` : 'the entry'} ${problem}`);
      this.problems.push({ code, line, message });
    };

    if (isMisplaced) report('unusable', 'cannot be read: it is inside an element that OPML does not have');
    else if (url && entry.disabled) report('disabled', 'is marked as a comment, disabled or unsubscribed');
    else if (/xpath|dotnotation/i.test(type)) report('unusable', 'is a page that FreshRSS scrapes, not a feed');
    else if (url.includes('\ufffd')) report('unusable', WRONG_BYTES);
    else if (url && !isUrl(url)) report('unusable', 'has an xmlUrl that is no http or https URL');
    else if (url)
      this.#add({ url, ...(this.exported && exportedOf(outline)) }, folder || categoryOf(outline), line, report);
    else if (/^(?:include|link)$/i.test(type))
      report('unusable', 'links to another list or a page, which is not fetched');
    // Overcast lists its playlists and each feed's episodes, and neither is a subscription.
    else if (!hasChildren && !/^podcast-(?:episode|playlist)$/.test(type)) {
      const site = outline.htmlUrl ? ', only the URL of a site' : '';
      if (site || outline.url || !/^(?:folder)?$/i.test(type)) report('unusable', `has no xmlUrl${site}`);
      else report('empty', 'has no xmlUrl and no entries');
    }
  }

  #add(
    given: ExportedFeed,
    folder: string,
    line: number,
    report: (code: OpmlProblem['code'], problem: string) => void,
  ): void {
    const { url } = given;
    const key = feedKey(url, this.#params);
    const first = this.feeds.get(key);
    if (first && whole(first.feed.url) !== whole(url)) {
      report('unusable', `differs from line ${first.line} only in a secret; add it with an id of its own`);
      return;
    }
    const feed = first?.feed ?? given;
    if (folder && !feed.labels) {
      feed.labels = { folder };
      if (folder.includes('\ufffd')) report('encoding', `is in a folder whose name ${WRONG_BYTES}`);
    }
    const kept = folder && folder !== feed.labels?.folder ? ', whose folder is kept' : '';
    if (first) report('repeat', `repeats line ${first.line}${kept}`);
    else this.feeds.set(key, { feed, line });
  }
}

/**
 * Reads a feed reader's export. Pass its `feeds` to `setFeeds` or the config, and show its `problems`.
 * @throws An {@link RssSourceError} with code `parse` if the file is not OPML, is cut off or is damaged, and with
 * `too-large` past 64 MiB, 250,000 entries, 1 MiB in one tag, or 32 million characters in all entries' folders.
 */
export function fromOpml(file: string | Uint8Array, options: FromOpmlOptions = {}): OpmlFeeds {
  refuse([...problemsOf(inputSchema, file, ['file']), ...problemsOf(optionsSchema, options, ['options'])]);
  if (file.length > MOST_BYTES) throw refusal('is larger than 64 MiB', 'too-large');
  const { encoding: userEncoding, exported, ...params } = options;
  const text =
    typeof file === 'string' ? file : decodeBuffer(Buffer.from(file), { userEncoding, defaultEncoding: 'utf-8' });
  const entries = text.split(/<outline/i, MOST_ENTRIES + 2).length - 1;
  if (entries > MOST_ENTRIES) throw refusal('has over 250,000 entries', 'too-large');
  // Finding the tags is much quicker than reading them, so a damaged file is refused before any is read.
  for (const _ of tagsIn(text));
  const list = new ListBuilder(params, exported);
  for (const [outline, entry] of entriesIn(text)) list.read(outline, entry);
  return { feeds: Array.from(list.feeds.values(), ({ feed }) => feed), problems: list.problems };
}
