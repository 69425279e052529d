import { type Hash, hashContext, hashSpan, hashText, NO_SEED } from './hash.js';
import type { Span } from './source.js';
import type { Head, ReadOptions } from './types.js';

/**
 * Raise this whenever the same bytes may give another item or other digests, so that no stored hash is trusted.
 * test/core/stored-hashes.test.ts pins what each version reads.
 */
export const READER_VERSION = 2;

/** See `ReadMemo.context`. */
export function contextOf({ author, language, dateLanguage }: Head, options: ReadOptions): number {
  const { address, encoding, type, raw, markup, mask } = options;
  const context = [READER_VERSION, address, encoding, type, raw, markup, author, language, dateLanguage];
  return hashContext(context, NO_SEED, mask)[1] >>> 0;
}

/** 46 bits, and never 0. It is stored, so it is made without the secrets that the item echoes. */
export function hashItem(utf8: Buffer, view: DataView, span: Span, seed: Hash, { mask }: ReadOptions): number {
  const [a, b] = mask ? hashText(mask(utf8.toString('utf8', span.start, span.end)), seed) : hashSpan(view, span, seed);
  return (a >>> 18) * 2 ** 32 + (b >>> 0) || 1;
}
