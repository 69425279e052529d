import { LIMITS, pastLimit } from '../limits.js';
import { absolute } from '../links.js';

export interface Namespace {
  uri: string;
  /** The prefix that it usually has, if a field comes from it. */
  customary?: string;
}

/** The namespaces and base URL in force at an element. */
export interface Scope {
  parent?: Scope;
  /** By prefix, of this element alone; the default namespace is `''`. */
  declared: ReadonlyMap<string, Namespace>;
  base: string;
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

export function namespaceOf(scope: Scope | undefined, prefix: string): Namespace | undefined {
  for (let at = scope; at; at = at.parent) {
    const namespace = at.declared.get(prefix);
    if (namespace) return namespace;
  }
  return undefined;
}

/** The scope inside an element with these attributes: the parent's own, if they change nothing. */
export function enterScope(parent: Scope, attributes: ReadonlyMap<string, string>): Scope {
  const declared = new Map<string, Namespace>();
  for (const [name, value] of attributes) {
    if (name === 'xmlns' || name.startsWith('xmlns:'))
      declared.set(name.slice('xmlns:'.length), { uri: value, customary: PREFIXES.get(uriKey(value)) });
  }
  const href = attributes.get('xml:base');
  if (!href) return declared.size > 0 ? { parent, declared, base: parent.base } : parent;
  const base = absolute({ href, base: parent.base });
  if (base.length > LIMITS.baseLength) throw pastLimit('characters in xml:base', LIMITS.baseLength);
  return { parent, declared, base: URL.canParse('a', base) ? base : parent.base };
}
