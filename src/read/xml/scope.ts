// What the elements around an element have declared, and what it is called whatever its prefix.
import { LIMITS, pastLimit } from '../limits.js';
import { absolute } from '../links.js';
import type { Decode } from './text.js';

/** What holds for a whole XML document. */
export interface Dialect {
  type: 'rss' | 'atom';
  /** Expands the DOCTYPE's entities and no others. */
  expand: Decode;
  decode: Decode;
}

/** What is in force at an element. */
export interface Scope {
  parent?: Scope;
  dialect: Dialect;
  /** By prefix, of this element alone; the default namespace is `''`. */
  declared: ReadonlyMap<string, { uri: string; customary?: string }>;
  /** From `xml:base`, else the document's URL. */
  base: string;
  hasXmlBase: boolean;
  /** The `xml:lang` of this element alone. */
  language?: string;
}

/** The customary prefix of each namespace that a field comes from, by `uriKey`. `rss` stands for none. */
const PREFIXES = new Map([
  ['w3.org/2005/atom', 'atom'],
  ['purl.org/atom/ns', 'atom'],
  ['purl.org/rss/1.0', 'rss'],
  ['my.netscape.com/rdf/simple/0.9', 'rss'],
  ['channel.netscape.com/rdf/simple/0.9', 'rss'],
  ['backend.userland.com/rss2', 'rss'],
  ['blogs.law.harvard.edu/tech/rss', 'rss'],
  ['cyber.harvard.edu/rss/rss.html', 'rss'],
  ['w3.org/1999/02/22-rdf-syntax-ns', 'rdf'],
  ['w3.org/1999/xhtml', 'xhtml'],
  ['purl.org/dc/elements/1.1', 'dc'],
  ['purl.org/dc/elements/1.0', 'dc'],
  ['purl.org/dc/terms', 'dcterms'],
  ['purl.org/rss/1.0/modules/content', 'content'],
  ['purl.org/rss/1.0/modules/syndication', 'sy'],
  ['purl.oclc.org/net/rss_2.0/enc', 'enc'],
  ['search.yahoo.com/mrss', 'media'],
  ['video.search.yahoo.com/mrss', 'media'],
  ['tools.search.yahoo.com/mrss', 'media'],
  ['rssboard.org/media-rss', 'media'],
  ['itunes.com/dtds/podcast-1.0.dtd', 'itunes'],
]);

/** Publishers vary the scheme, the case and the last character of a namespace's URI. */
const uriKey = (uri: string) => uri.toLowerCase().replace(/^https?:\/\/(?:www\.)?|[/#]$/g, '');

export function namespaceOf(scope: Scope, prefix: string): { uri: string; customary?: string } | undefined {
  let at = scope;
  while (at.parent && !at.declared.has(prefix)) at = at.parent;
  return at.declared.get(prefix);
}

/** The scope inside an element with these attributes: the parent's own, if they change nothing. */
export function enterScope(parent: Scope, attributes: Iterable<[name: string, value?: string]>): Scope {
  let declared: Map<string, { uri: string; customary?: string }> | undefined;
  let href: string | undefined;
  let language: string | undefined;
  for (const [name, value = ''] of attributes) {
    if (name === 'xml:base') href = value;
    else if (name === 'xml:lang') language = value || undefined;
    else if (name === 'xmlns' || name.startsWith('xmlns:')) {
      declared ??= new Map();
      declared.set(name.slice('xmlns:'.length), { uri: value, customary: PREFIXES.get(uriKey(value)) });
    }
  }
  if (!href && !language && !declared) return parent;
  const { dialect, hasXmlBase } = parent;
  const scope = { parent, dialect, declared: declared ?? new Map(), base: parent.base, hasXmlBase, language };
  if (!href) return scope;
  const base = absolute({ href, base: parent.base });
  if (base.length > LIMITS.baseLength) throw pastLimit('characters in xml:base', LIMITS.baseLength);
  return URL.parse('a', base) ? { ...scope, base, hasXmlBase: true } : scope;
}

/** Bare for the format's own elements, else with the customary prefix of its namespace: `title`, `dc:creator`. */
export function nameOf(tag: string, scope: Scope, outer: Scope): string {
  const colon = tag.indexOf(':');
  let prefix: string;
  if (colon >= 0) {
    // An undeclared prefix, or one with a mistyped URI, is taken at its word.
    prefix = namespaceOf(scope, tag.slice(0, colon))?.customary ?? tag.slice(0, colon);
  } else {
    // Feeds put their own elements in all sorts of default namespaces, so only a change of it means anything.
    const own = scope === outer ? undefined : scope.declared.get('');
    if (!own?.uri || own.uri === namespaceOf(outer, '')?.uri) return tag;
    prefix = own.customary ?? 'other';
    if (prefix === 'xhtml' && tag !== 'body') return tag;
  }
  const local = tag.slice(colon + 1);
  return prefix === 'rss' || prefix === scope.dialect.type ? local : `${prefix}:${local}`;
}
