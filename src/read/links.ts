import { LIMITS, pastLimit } from './limits.js';

/** A URL as written, with the base in force where it stands. */
export interface Reference {
  href: string;
  base: string;
}

/** An absolute URL is left exactly as the publisher wrote it, and so is one that cannot be resolved. */
export function absolute({ href, base }: Reference): string {
  if (/^[a-z][a-z\d+.-]*:/i.test(href)) return href;
  return URL.parse(href, base)?.href ?? href;
}

/** Makes the URLs of one item absolute. Each takes a copy of its base, so a small item could become a huge one. */
export class Resolver {
  /** In characters. */
  added = 0;
  #count = 0;

  resolve(reference: Reference): string {
    if (++this.#count > LIMITS.elements) throw pastLimit('URLs in an item', LIMITS.elements);
    const url = absolute(reference);
    this.added += Math.max(0, url.length - reference.href.length);
    if (this.added > LIMITS.urlExpansion) throw pastLimit('characters added to relative URLs', LIMITS.urlExpansion);
    return url;
  }
}

/** A page's `<meta http-equiv="refresh">`. Its `content` is such as `0; URL='/story'`. */
export interface Refresh {
  content: string;
  inNoscript: boolean;
}

export const MOST_REFRESHES = 5;
/** A page that waits longer than this before it forwards is meant to be read. */
const FORWARDING_SECONDS = 5;

/** Where a page that only forwards leads. Many whole pages forward readers who have no scripts, or who stay long. */
export function forwardingOf(refresh: Refresh | undefined, base: string, isEmpty: boolean): URL | undefined {
  const [start, seconds] = /^\s*(\d+)[\d.]*(?:\s*[;,]|\s)\s*(?:url\s*=\s*)?/i.exec(refresh?.content ?? '') ?? [];
  if (!refresh || !start || !(isEmpty || (Number(seconds) <= FORWARDING_SECONDS && !refresh.inNoscript))) return;
  const rest = refresh.content.slice(start.length);
  const href = /^(["'])(.*?)(?:\1|$)/.exec(rest)?.[2] ?? rest;
  const url = href.trim() ? URL.parse(href, base) : null;
  return url && /^https?:$/.test(url.protocol) ? url : undefined;
}
