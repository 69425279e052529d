import { hash } from 'node:crypto';
import type { ReadItem } from '../read/types.js';

// What this file computes is stored. A change to it, or to how a field is read, needs a new CONTENT_SCHEME.
export const CONTENT_SCHEME = 'content-1';

/** All that is remembered of an item: 64 bits each of its fingerprint and of its id's digest, in two halves. */
export interface Mark {
  readonly print0: number;
  readonly print1: number;
  readonly id0: number;
  readonly id1: number;
  /** The item's date. Not stored. */
  readonly time: number | undefined;
}

/** 128 bits in hex. Each part carries its length, so text cannot move from one to the next unnoticed. */
export function digest(...parts: readonly string[]): string {
  let text = '';
  for (const part of parts) text += `${part.length}:${part}`;
  return hash('sha256', text).slice(0, 32);
}

/** A link or id less what changes while the item stays the same: `http` versus `https`, and `utm_*` parameters. */
export function canonical(link: string): string {
  const secure = link.startsWith('https://') ? link : link.replace(/^https?:\/\//i, 'https://');
  if (!secure.includes('?') || !/[?&]utm_/i.test(secure)) return secure;
  return secure.replace(/\?([^#]*)/, (_, query: string) => {
    const kept = query.split('&').filter((pair) => !/^utm_/i.test(pair));
    return kept.length > 0 ? `?${kept.join('&')}` : '';
  });
}

/** Hosts sign enclosure URLs anew on every request. */
const unsigned = (enclosure: string) => canonical(enclosure.replace(/[?#].*/s, ''));

export function contentFingerprint({ own, fields }: ReadItem): string {
  const enclosure = own.id || !own.enclosure ? '' : unsigned(own.enclosure);
  const { title = '', link = '', id = '', author = '' } = own;
  return digest(title, canonical(link), canonical(id), fields.content ?? '', author, enclosure);
}

/**
 * The item's id as far as it stays the same from poll to poll. An enclosure's path alone may serve many episodes
 * (`download.php?episode=7`), so there the title counts too.
 */
export function stableId({ own, fields }: ReadItem): string {
  const written = own.id || own.link;
  if (written) return canonical(written);
  return own.enclosure ? `${unsigned(own.enclosure)} ${own.title || digest(fields.content ?? '')}` : fields.id;
}

/** Eight hex digits as a 32-bit integer. */
function word(hex: string, from: number): number {
  let value = 0;
  for (let at = from; at < from + 8; at++) {
    const code = hex.charCodeAt(at);
    value = (value << 4) | (code < 0x61 ? code - 0x30 : code - 0x57);
  }
  return value;
}

export function markOf(fingerprint: string, idDigest: string, time?: number): Mark {
  return {
    print0: word(fingerprint, 0),
    print1: word(fingerprint, 8),
    id0: word(idDigest, 0),
    id1: word(idDigest, 8),
    time,
  };
}
