import { escapeAttribute } from 'entities/escape';
import { parseAtomFeed, parseRssFeed } from 'feedsmith';
import type { Source } from '../source.js';
import type { Dialect, Element } from './element.js';
import { namespaceOf } from './scope.js';

/** feedsmith knows none that is longer, and each is copied for every item. */
const LONGEST_URI = 200;

/** The keys of a feedsmith item that belong to the format itself. */
const OWN_KEYS = new Set([
  ...['title', 'link', 'description', 'authors', 'categories', 'comments', 'enclosures', 'guid', 'pubDate'],
  ...['expirationDate', 'source', 'id', 'links', 'contributors', 'published', 'updated', 'rights', 'summary'],
]);

/** feedsmith's data for the namespaces of one item, which it is given as a feed of that item alone. */
export function namespacesOf(source: Source, item: Element, dialect: Dialect): Record<string, unknown> | undefined {
  const xml = dialect.expand(
    source.bytes.toString('utf8', item.node.start, item.node.closed ? item.node.end : undefined),
  );
  const prefixes = new Set(Array.from(xml.matchAll(/[<\s]([\w.-]+):[\w.-]+[\s/>=]/g), (match) => match[1] as string));
  if (prefixes.size === 0 && !xml.includes('xmlns')) return undefined;
  const declarations = [...prefixes]
    .map((prefix) => {
      const uri = namespaceOf(item.scope, prefix.toLowerCase())?.uri;
      return uri && uri.length <= LONGEST_URI ? ` xmlns:${prefix}="${escapeAttribute(uri)}"` : '';
    })
    .join('');

  let parsed: object | undefined;
  try {
    parsed =
      dialect.type === 'atom'
        ? parseAtomFeed(`<feed xmlns="http://www.w3.org/2005/Atom"${declarations}><entry>${xml}</entry></feed>`)
            .entries?.[0]
        : parseRssFeed(`<rss version="2.0"${declarations}><channel><item>${xml}</item></channel></rss>`).items?.[0];
  } catch {
    // It throws on an item with nothing that it knows, and on some markup that the fields were read from regardless.
    return undefined;
  }
  const isNamespace = (key: string) => !OWN_KEYS.has(key) && !(key === 'content' && dialect.type === 'atom');
  const entries = Object.entries(parsed ?? {}).filter(([key]) => isNamespace(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
