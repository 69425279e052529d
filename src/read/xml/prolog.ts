import { LIMITS, pastLimit } from '../limits.js';
import type { Source } from '../source.js';
import { wordsFollow } from './damage.js';
import { localName, Tags } from './tags.js';

export interface Root {
  start: number;
  /** In lower case, with its prefix. */
  tag: string;
  type: 'rss' | 'atom';
}

const ROOTS = new Map<string, Root['type']>([
  ['rss', 'rss'],
  ['rdf', 'rss'],
  ['channel', 'rss'],
  ['feed', 'atom'],
]);
const TAIL_BYTES = 4096;

/** Whether nothing but comments follows the root's end tag. */
export function endsWithRoot(text: string, tag: string): boolean {
  const tail = text.slice(-TAIL_BYTES).toLowerCase();
  const at = tail.lastIndexOf(`</${tag}>`);
  return at >= 0 && !tail.slice(at + tag.length + 3).replace(/<!--.*?-->|[\s\0]/gs, '');
}

/** Finds the feed's root element below whatever a server has printed above it. */
export function findRoot({ text }: Source): Root | undefined {
  const tags = new Tags(text.slice(0, LIMITS.prologBytes));
  let inPage = false;
  let sawTag = false;
  let previous = '';
  for (let token = tags.next(); token !== 'end'; token = tags.next()) {
    if (token !== 'open' && token !== 'close') continue;
    sawTag = true;
    const tag = tags.name();
    if (tag === 'html' || tag === 'body') inPage = token === 'open';
    const fillsPage = previous === 'body' || previous === 'html';
    previous = tag;
    const type = token === 'open' ? ROOTS.get(localName(tag)) : undefined;
    if (!type) continue;
    // A warning may mention the tag amid its words.
    const amidWords = /[^>\s] $/.test(text.slice(Math.max(0, tags.start - 2), tags.start));
    if (amidWords && tags.finish() && wordsFollow(text, tags.end)) continue;
    // A web page may quote a feed; an error page printed above a feed does not go on below it.
    return !inPage || fillsPage || endsWithRoot(text, tag) ? { start: tags.start, tag, type } : undefined;
  }
  if (!sawTag && text.length > LIMITS.prologBytes && /^(?:\xef\xbb\xbf)?\s*(?:<|$)/.test(tags.text)) {
    throw pastLimit('bytes above the root element', LIMITS.prologBytes);
  }
  return undefined;
}
