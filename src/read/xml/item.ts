// Which element gives which field. RSS and Atom share one table, since feeds mix their elements freely.
import type { Draft, DraftEnclosure } from '../item.js';
import type { Reference } from '../links.js';
import type { Element } from './element.js';
import {
  authorsIn,
  Fields,
  LINK_NAMES,
  LINKS,
  type Names,
  names,
  prose,
  relationOf,
  text,
  valuesIn,
} from './fields.js';

/** The elements whose text may hold markup. */
export const PROSE = new Set<string>();
/** The elements that show that the one before them has ended. */
export const KNOWN = new Set([...LINK_NAMES, 'author', 'enclosure', 'comments', 'source']);

function known(...list: string[]): Names {
  for (const name of list) KNOWN.add(name);
  return names(...list);
}

function prosaic(...list: string[]): Names {
  for (const name of list) PROSE.add(name);
  return known(...list);
}

const TITLES = prosaic('title', 'atom:title', 'dc:title', 'dcterms:title', 'itunes:title', 'media:title');
const IDS = known('guid', 'id', 'atom:id');
const DESCRIPTIONS = prosaic('description', 'summary', 'atom:summary', 'dc:description', 'dcterms:description');
const FULL_CONTENTS = prosaic('content:encoded', 'content', 'atom:content', 'xhtml:body');
const MEDIA_DESCRIPTIONS = names('itunes:summary', 'media:description', 'itunes:subtitle');
const UPDATED = known('updated', 'atom:updated', 'modified', 'atom:modified', 'dcterms:modified', 'dc:modified');
const PUBLISHED = known(
  ...['pubdate', 'published', 'atom:published', 'issued', 'atom:issued'],
  ...['dc:date', 'dcterms:issued', 'dcterms:date', 'created', 'dcterms:created', 'date'],
);
const CATEGORIES = known('category', 'atom:category', 'dc:subject', 'dcterms:subject');
const ENCLOSURES = names('enclosure', 'enc:enclosure');
const TITLE = names('title');
const LINK = names('link');
const GUID = names('guid');
const SOURCE = names('source');
const COMMENTS = names('comments');
const ITUNES_AUTHOR = names('itunes:author');
const MEDIA = names('media:content');
const MEDIA_TITLE = names('media:title');
const MEDIA_DESCRIPTION = names('media:description');

function linkOf(fields: Fields): Reference | undefined {
  const written = (link: Element) =>
    link.attribute('href') || relationOf(link) !== 'alternate'
      ? undefined
      : link.reference(link.text() || link.rdfAttribute('resource'));
  return fields.first(LINK, written) ?? fields.link('alternate');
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
  const rss = fields.all(ENCLOSURES, (each) => {
    const href = each.rdfAttribute('url') ?? each.rdfAttribute('resource') ?? each.attribute('href');
    return enclosure(each, href ?? /^https?:\/\/\S+$/i.exec(each.text())?.[0], each.rdfAttribute('length'));
  });
  const atom = fields.all(LINKS, (each) =>
    relationOf(each) === 'enclosure' ? enclosure(each, each.attribute('href'), each.attribute('length')) : undefined,
  );
  const media = fields.all(MEDIA, (each) => enclosure(each, each.attribute('url'), each.attribute('filesize')));
  return atom.length + media.length > 0 ? rss.concat(atom, media) : rss;
}

function authorsOf(fields: Fields): string[] {
  const named = authorsIn(fields);
  if (named.length > 0) return named;
  // An entry copied from another feed carries that feed's authors in its source.
  const copied = fields.all(SOURCE, (source) => authorsIn(new Fields(source.children))).flat();
  return copied.length > 0 ? copied : fields.all(ITUNES_AUTHOR, text);
}

const category = (each: Element) => each.attribute('term') ?? (each.text() || each.attribute('label'));

/** A video may have its title and description inside its `media:content`. */
const inMedia = (fields: Fields, wanted: Names) =>
  fields.first(MEDIA, (media) => new Fields(media.children).first(wanted, text));

export function draftOf(item: Element): Draft {
  const { children } = item;
  const grouped = children.some(({ name }) => name === 'media:group');
  const fields = new Fields(
    grouped ? children.flatMap((each) => (each.name === 'media:group' ? each.children : each)) : children,
  );
  const link = linkOf(fields);
  const description = fields.first(DESCRIPTIONS, prose) ?? (fields.has(DESCRIPTIONS) ? '' : undefined);
  // Elsewhere, what `media:content` says is the caption of a picture.
  const onlyMedia = description === undefined && !fields.has(TITLE);
  return {
    title: fields.first(TITLES, prose) ?? (onlyMedia ? inMedia(fields, MEDIA_TITLE) : undefined),
    id: fields.first(IDS, text) ?? item.rdfAttribute('about'),
    link,
    permalink: link ? undefined : fields.first(GUID, permalinkOf),
    description,
    fullContent: fields.first(FULL_CONTENTS, prose),
    mediaDescription:
      description === undefined
        ? (fields.first(MEDIA_DESCRIPTIONS, text) ?? inMedia(fields, MEDIA_DESCRIPTION))
        : undefined,
    authors: authorsOf(fields),
    updated: fields.all(UPDATED, text),
    published: fields.all(PUBLISHED, text),
    categories: valuesIn(fields, CATEGORIES, category),
    enclosures: enclosuresOf(fields),
    comments: fields.first(COMMENTS, (each) => each.reference(each.text())) ?? fields.link('replies'),
  };
}
