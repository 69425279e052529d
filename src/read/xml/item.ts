// Which element gives which field. RSS and Atom share one table, since feeds mix their elements freely.
import type { Draft, DraftEnclosure } from '../item.js';
import type { Reference } from '../links.js';
import type { Element } from './element.js';
import { authorsIn, Fields, LINKS, listed, prose, relationOf, text } from './fields.js';

const TITLES = ['title', 'atom:title', 'dc:title', 'dcterms:title', 'itunes:title', 'media:title'];
const IDS = ['guid', 'id', 'atom:id'];
const DESCRIPTIONS = ['description', 'summary', 'atom:summary', 'dc:description', 'dcterms:description'];
const FULL_CONTENTS = ['content:encoded', 'content', 'atom:content', 'xhtml:body'];
const MEDIA_DESCRIPTIONS = ['itunes:summary', 'media:description', 'itunes:subtitle'];
const UPDATED = ['updated', 'atom:updated', 'modified', 'atom:modified', 'dcterms:modified', 'dc:modified'];
const PUBLISHED = [
  ...['pubdate', 'published', 'atom:published', 'issued', 'atom:issued'],
  ...['dc:date', 'dcterms:issued', 'dcterms:date', 'created', 'dcterms:created', 'date'],
];
const CATEGORIES = ['category', 'atom:category', 'dc:subject', 'dcterms:subject'];

/** The elements whose text may hold markup. */
export const PROSE = new Set([...TITLES, ...DESCRIPTIONS, ...FULL_CONTENTS]);
/** The elements that show that the one before them has ended. */
export const KNOWN = new Set([
  ...PROSE,
  ...IDS,
  ...UPDATED,
  ...PUBLISHED,
  ...CATEGORIES,
  ...LINKS,
  'author',
  'enclosure',
  'comments',
  'source',
]);

function linkOf(fields: Fields): Reference | undefined {
  const written = (link: Element) =>
    link.attribute('href') || relationOf(link) !== 'alternate'
      ? undefined
      : link.reference(link.text() || link.rdfAttribute('resource'));
  return fields.first(['link'], written) ?? fields.link('alternate');
}

/** A guid is a permalink unless it says otherwise, but many that keep quiet are no URL at all. */
function permalinkOf(guid: Element): Reference | undefined {
  const claim = guid.attribute('ispermalink')?.toLowerCase();
  if (claim !== undefined && claim !== 'true') return undefined;
  const href = guid.text();
  return /^https?:\/\//i.test(href) || (claim && href.startsWith('/')) ? guid.reference(href) : undefined;
}

function enclosure(element: Element, href: string | undefined, length: string | undefined): DraftEnclosure | undefined {
  return href ? { href, base: element.scope.base, type: element.rdfAttribute('type'), length } : undefined;
}

function enclosuresOf(fields: Fields): DraftEnclosure[] {
  const rss = fields.all(['enclosure', 'enc:enclosure'], (each) => {
    const href = each.rdfAttribute('url') ?? each.rdfAttribute('resource') ?? each.attribute('href');
    return enclosure(each, href ?? /^https?:\/\/\S+$/i.exec(each.text())?.[0], each.rdfAttribute('length'));
  });
  const atom = fields.all(LINKS, (each) =>
    relationOf(each) === 'enclosure' ? enclosure(each, each.attribute('href'), each.attribute('length')) : undefined,
  );
  const media = fields.all(['media:content'], (each) =>
    enclosure(each, each.attribute('url'), each.attribute('filesize')),
  );
  return rss.concat(atom, media);
}

function authorsOf(fields: Fields): string[] {
  const named = authorsIn(fields);
  if (named.length > 0) return named;
  // An entry copied from another feed carries that feed's authors in its source.
  const copied = fields.all(['source'], (source) => authorsIn(new Fields(source.children))).flat();
  return copied.length > 0 ? copied : fields.all(['itunes:author'], text);
}

function categoriesOf(fields: Fields): string[] {
  return listed(fields.all(CATEGORIES, (each) => each))
    .map((each) => each.attribute('term') ?? (each.text() || each.attribute('label') || ''))
    .filter(Boolean);
}

/** A video may have its title and description inside its `media:content`. */
const inMedia = (fields: Fields, name: string) =>
  fields.first(['media:content'], (media) => new Fields(media.children).first([name], text));

export function draftOf(item: Element): Draft {
  const { children } = item;
  const grouped = children.some(({ name }) => name === 'media:group');
  const fields = new Fields(
    grouped ? children.flatMap((each) => (each.name === 'media:group' ? each.children : each)) : children,
  );
  const link = linkOf(fields);
  const description =
    fields.first(DESCRIPTIONS, prose) ?? (DESCRIPTIONS.some((name) => fields.has(name)) ? '' : undefined);
  // Elsewhere, what `media:content` says is the caption of a picture.
  const onlyMedia = description === undefined && !fields.has('title');
  return {
    title: fields.first(TITLES, prose) ?? (onlyMedia ? inMedia(fields, 'media:title') : undefined),
    id: fields.first(IDS, text) ?? item.rdfAttribute('about'),
    link,
    permalink: link ? undefined : fields.first(['guid'], permalinkOf),
    description,
    fullContent: fields.first(FULL_CONTENTS, prose),
    mediaDescription:
      description === undefined
        ? (fields.first(MEDIA_DESCRIPTIONS, text) ?? inMedia(fields, 'media:description'))
        : undefined,
    authors: authorsOf(fields),
    updated: fields.all(UPDATED, text),
    published: fields.all(PUBLISHED, text),
    categories: categoriesOf(fields),
    enclosures: enclosuresOf(fields),
    comments: fields.first(['comments'], (each) => each.reference(each.text())) ?? fields.link('replies'),
  };
}
