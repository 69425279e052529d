import { viewOf } from '../runtime/bytes.js';
import { type Hash, hashContext, hashSpan, hashText, NO_SEED } from './hash.js';
import type { Source, Span } from './source.js';
import type { Head, ReadMemo, ReadOptions } from './types.js';

/**
 * Raise this whenever the same bytes may give another item or other digests, so that no stored hash is trusted.
 * test/core/stored-hashes.test.ts pins what each version reads.
 */
export const READER_VERSION = 1;

/** An item's place in its document. */
export interface MemoSpan extends Span {
  /**
   * Set for a plain item: one whose end follows from its own bytes and from what this number stands for, whatever
   * surrounds it.
   */
  shape?: number;
  /** Its hash, if that is known already. */
  hash?: number;
}

/** See `ReadMemo.context`. */
export function contextOf({ author, language, dateLanguage }: Head, options: ReadOptions): number {
  const { address, encoding, type, raw, markup, mask } = options;
  const context = [READER_VERSION, address, encoding, type, raw, markup, author, language, dateLanguage];
  return hashContext(context, NO_SEED, mask)[1] >>> 0;
}

/** Hashes the items of a document, and looks them up in the memo of the one before. */
export class Comparison {
  readonly #positions = new Map<number, number>();
  readonly #bytes: Buffer;
  readonly #view: DataView;
  readonly #mask: ReadOptions['mask'];
  /** How many more bytes may be searched in vain, so that wrong guesses cost one pass over the document at most. */
  #allowance: number;

  constructor(previous: ReadMemo | undefined, bytes: Buffer, { mask }: ReadOptions) {
    previous?.hashes.forEach((hash, position) => void this.#positions.set(hash, position));
    this.#bytes = bytes;
    this.#view = viewOf(bytes);
    this.#mask = mask;
    // Masked text does not show where the markup ends.
    this.#allowance = this.#positions.size === 0 || mask ? 0 : bytes.length;
  }

  /** The known plain item from here to the first end tag of its name, which spares the scan of all that is in it. */
  recognise({ text }: Source, tag: string, start: number, shape: number, seed: Hash): MemoSpan | undefined {
    if (this.#allowance <= 0) return undefined;
    const endTag = `</${tag}>`;
    const found = text.indexOf(endTag, start);
    const span: MemoSpan = { start, end: found < 0 ? text.length : found + endTag.length, shape, hash: undefined };
    span.hash = this.hashOf(span, seed);
    if (this.#positions.has(span.hash)) return span;
    this.#allowance -= span.end - start;
    return undefined;
  }

  /** 46 bits, and never 0. It is stored, so it is made without the secrets that the item echoes. */
  hashOf(span: MemoSpan, context: Hash): number {
    if (span.hash !== undefined) return span.hash;
    const seed: Hash = [context[0] ^ READER_VERSION, context[1] ^ (span.shape ?? 0)];
    const [a, b] = this.#mask
      ? hashText(this.#mask(this.#bytes.toString('utf8', span.start, span.end)), seed)
      : hashSpan(this.#view, span, seed);
    return (a >>> 18) * 2 ** 32 + (b >>> 0) || 1;
  }

  positionOf(hash: number): number | undefined {
    return this.#positions.get(hash);
  }
}
