import { viewOf } from '../runtime/bytes.js';
import type { Span } from './source.js';

/** 64 bits. The state stores hashes of items, so a change to the function makes every feed be read in full once. */
export type Hash = readonly [number, number];

export const NO_SEED: Hash = [0, 0];

const rotate = (word: number, bits: number) => (word << bits) | (word >>> (32 - bits));
const scramble = (word: number) => Math.imul(rotate(Math.imul(word, 0xcc9e2d51), 15), 0x1b873593);

/** Two cross-fed lanes in the manner of MurmurHash3: a call into `node:crypto` for each item costs three times as much. */
export function hashSpan(view: DataView, { start, end }: Span, seed: Hash): Hash {
  let a = seed[0] ^ scramble(end - start);
  let b = seed[1];
  let at = start;
  for (; at + 8 <= end; at += 8) {
    a = (Math.imul(rotate(a ^ scramble(view.getInt32(at, true)), 19) + b, 5) + 0x561ccd1b) | 0;
    b = (Math.imul(rotate(b ^ scramble(view.getInt32(at + 4, true)), 13) + a, 5) + 0x0bcaa747) | 0;
  }
  for (; at < end; at++) {
    a = (rotate(a ^ scramble(view.getUint8(at)), 19) + b) | 0;
    b = (Math.imul(rotate(b, 13), 5) + a) | 0;
  }
  return [a, b];
}

export function hashText(text: string, seed: Hash): Hash {
  const bytes = Buffer.from(text);
  return hashSpan(viewOf(bytes), { start: 0, end: bytes.length }, seed);
}

/** Folds in something other than an item's bytes that decides how it reads. `mask` takes secrets out of it first. */
export function hashContext(context: unknown, seed = NO_SEED, mask?: (text: string) => string): Hash {
  const masked = mask && ((_: string, part: unknown) => (typeof part === 'string' ? mask(part) : part));
  return hashText(JSON.stringify(context, masked), seed);
}
