// What this file computes is stored. A change to it, or to how a field is read, needs a new scheme: see "Changing what
// is stored" in docs/development.md.

import type { ReadItem } from '../read/types.js';
import type { Steps } from '../runtime/slices.js';
import { squeeze } from '../runtime/text.js';
import { young } from '../runtime/young.js';
import { contentOf } from './content.js';
import { bitsOf, checksum, digest, ID_BITS, VERSION_BITS } from './digest.js';
import { canonical, hostAndPath, unsigned, withoutSession } from './urls.js';

/** The digests by which an item is compared with a remembered one. An absent title, link or date is 0. */
export interface Digests {
  id: number;
  /** All that counts as an edit, but for `places`. With a `dedupe` function, its text. See also `wordsOf`. */
  version: number;
  /** The link less its query, and the hosts of the other URLs: what changes when a site moves. */
  places: number;
  title: number;
  /** With its query. */
  link: number;
  /** In seconds. The updated date stands in for a missing one. */
  published: number;
  /** In seconds. The published date stands in for a missing one. */
  updated: number;
  enclosure: number;
  /** A few bits of each of `HINTED_FIELDS`, so that a warning can name the one that changes. */
  hints: number;
}

/** All that the rules know of an item in a document. */
export interface ItemDigests extends Digests {
  /** Its id, link, title and published date in 48 bits: the short checksums would collide among thousands of items. */
  label: number;
  /** It has no id and no link of its own, so `id` is made from its words. */
  anonymous: boolean;
  /** It has an updated date and no published one. */
  updatedOnly: boolean;
}

/** Each field's lowest bit in `hints`, and its number of bits. */
export const HINTED_FIELDS = { content: [0, 3], fullContent: [3, 3], author: [6, 2], categories: [8, 2] } as const;

const hint = (field: keyof typeof HINTED_FIELDS, text: string) =>
  checksum(text, HINTED_FIELDS[field][1]) << HINTED_FIELDS[field][0];

const WORDS_BITS = 12;
const REST_BITS = VERSION_BITS - WORDS_BITS;

/** The top bits of a version come from the words of the item's text alone. They are 0 if it has none. */
export const wordsOf = ({ version }: Digests): number => Math.floor(version / 2 ** REST_BITS);

export const linkDigestOf = (link: string): number => checksum(link, 30);

/** Dates outside 1970 to 2106 wrap around. */
export const secondsOf = (time: number | undefined): number =>
  time === undefined ? 0 : Math.floor(time / 1000) >>> 0 || 1;

/**
 * The item's id as far as it stays the same from poll to poll. An enclosure's path alone may serve many episodes
 * (`download.php?episode=7`), so there the title counts too.
 */
export function stableIdOf({ own, fields }: ReadItem): string {
  const written = own.id || own.link;
  if (written) return canonical(written);
  return own.enclosure ? `${unsigned(own.enclosure)} ${own.title || digest(own.content ?? '')}` : fields.id;
}

function enclosuresOf({ own, fields }: ReadItem) {
  if (!fields.enclosures) return { hosts: '', paths: '', files: '' };
  // The rest of a relative URL came from the feed.
  const relative = own.enclosure !== undefined && !/^(?:\w+:|\/\/)/.test(own.enclosure);
  const parts = fields.enclosures.map(({ url, type, length }) => {
    const [host, whole] = hostAndPath(unsigned(url));
    const path = relative ? whole.slice(whole.lastIndexOf('/')) : whole;
    return { host: relative ? '' : host, path, file: `${path} ${type} ${length}` };
  });
  const list = (part: 'host' | 'path' | 'file') =>
    parts
      .map((enclosure) => enclosure[part])
      .sort()
      .join('\n');
  return { hosts: list('host'), paths: list('path'), files: list('file') };
}

/** Rule 5: what an edit is. The dates, the comments URL and all that comes from the feed are in no version. */
export function* digestsOf(read: ReadItem, stableId: string): Steps<ItemDigests> {
  const { own, fields, time } = read;
  const content = yield* contentOf(own.content, fields.contentType);
  const full = own.fullContent === own.content ? content : yield* contentOf(own.fullContent, fields.fullContentType);
  const title = squeeze(fields.title);
  const author = own.author ?? '';
  const categories = fields.categories?.toSorted().join('\n') ?? '';
  const enclosures = enclosuresOf(read);
  const link = canonical(own.link ?? '');
  const page = withoutSession(link);
  const [text, fullText] = [content.paths + content.words, full.paths + full.words];
  const id = bitsOf(own.id || own.link || own.enclosure ? digest(stableId) : digest(title, text), ID_BITS);
  const version = digest(title, author, categories, text, fullText, enclosures.files, read.unreadable ?? '');
  const published = secondsOf(
    fields.published === fields.date || !fields.published ? time : Date.parse(fields.published),
  );
  return young({
    id,
    label: bitsOf(digest(`${id} ${published}`, page, title), ID_BITS),
    version: checksum(content.words || full.words, WORDS_BITS) * 2 ** REST_BITS + bitsOf(version, REST_BITS),
    places: checksum(`${hostAndPath(link).join('')}\n${content.hosts}\n${full.hosts}\n${enclosures.hosts}`, 16),
    title: checksum(title, 18),
    link: linkDigestOf(page),
    published,
    updated: secondsOf(time),
    enclosure: checksum(enclosures.paths, 11),
    hints:
      hint('content', text) | hint('fullContent', fullText) | hint('author', author) | hint('categories', categories),
    anonymous: !own.id && !own.link,
    updatedOnly: time !== undefined && !fields.published,
  });
}
