// The records that hold a key's state (see docs/internals.md). Every later release has to read these.
import { crc32 } from 'node:zlib';
import type { Steps } from '../../runtime/slices.js';
import { applyEdits, encodeEdit } from './edits.js';
import { runsOf, type Signature, signatureOf } from './signature.js';

export const STATE_PREFIX = 'state/';
const WHOLE = '1:';
const SPLIT = /^1\/(\d+)\/(\d+):$/;
const CHAINED = /^2\/(\d+)\/(\d+)\/(\d+):$/;
const NUMBERED_KEY = /^(part|chain)\/(0|[1-9]\d*)\/(.*)$/s;

/** Up to this length a state and its key take under 4 KiB, and one record loads much faster than a chain. */
const SMALL_STATE = 3840;
const MOST_EDITS = 256;

/**
 * The numbered records beside a head. Parts are written all at once. A chain is a base in one or more records and then
 * edits, each of which relies on those before it; it has keys of its own, so that a writer of parts cannot break it.
 */
export type Series = 'part' | 'chain';
export const SERIES: readonly Series[] = ['part', 'chain'];

/** A key's numbered records, each at its number. */
export type NumberedRecords = Record<Series, readonly (Buffer | undefined)[]>;

/** How far a chain has grown. */
interface ChainSize {
  baseRecords: number;
  edits: number;
  editBytes: number;
}

/** A state that has been read, and the chain that holds it, if one does. */
export interface Decoded {
  state: string;
  chain?: ChainSize;
}

/** What a writer has to know of a chain to add an edit to it. */
export interface Chain extends ChainSize {
  /** Of the state after the last edit. */
  signature: Signature;
}

/** A state as records: its head, and the values of a series from the number `first` to its end. */
export interface Encoded {
  head: Buffer | null;
  series?: Series;
  first: number;
  values: Buffer[];
  chain?: Chain;
}

export const numberedKey = (series: Series, n: number, key: string) => `${series}/${n}/${key}`;

export function parseNumberedKey(recordKey: string): { series: Series; n: number; key: string } | undefined {
  const [, series, n, key] = NUMBERED_KEY.exec(recordKey) ?? [];
  return key === undefined ? undefined : { series: series as Series, n: Number(n), key };
}

/** Puts a record at its number, unless that is so far past the others that no writer or lost write explains it. */
export function place(records: (Buffer | undefined)[], n: number, value: Buffer | null): boolean {
  if (value && n > records.length + 4 * MOST_EDITS) return false;
  if (value || n < records.length) records[n] = value ?? undefined;
  return true;
}

function split(bytes: Buffer, partBytes: number): Buffer[] {
  const length = Math.ceil(bytes.length / partBytes);
  return Array.from({ length }, (_, n) => bytes.subarray(n * partBytes, (n + 1) * partBytes));
}

/** Records that rely on no earlier ones. `null` deletes. */
export function encodeWhole(state: string | null, partBytes: number): Encoded {
  if (state === null) return { head: null, first: 0, values: [] };
  if (Buffer.byteLength(state) <= partBytes) return { head: Buffer.from(WHOLE + state), first: 0, values: [] };
  const bytes = Buffer.from(state);
  const values = split(bytes, partBytes);
  return { head: Buffer.from(`1/${values.length}/${crc32(bytes)}:`), series: 'part', first: 0, values };
}

export const isWorthChaining = (state: string | null): state is string => state !== null && state.length > SMALL_STATE;

/** One more edit, unless it saves little or the edits would outweigh the state, as a load reads all: then a new base. */
export function* encodeChained(state: string, partBytes: number, before: Chain | undefined): Steps<Encoded> {
  const bytes = Buffer.from(state);
  const signature = yield* signatureOf(bytes);
  const encoded = (first: number, values: Buffer[], chain: Chain): Encoded => {
    const head = Buffer.from(`2/${chain.baseRecords}/${chain.edits}/${crc32(bytes)}:`);
    return { head, series: 'chain', first, values, chain };
  };
  if (before && before.edits < MOST_EDITS) {
    const { baseRecords, edits } = before;
    const edit = encodeEdit(yield* runsOf(before.signature, signature), bytes);
    const editBytes = before.editBytes + edit.length;
    if (edit.length <= Math.min(partBytes, bytes.length / 2) && editBytes < bytes.length) {
      return encoded(baseRecords + edits, [edit], { baseRecords, edits: edits + 1, editBytes, signature });
    }
  }
  const base = split(bytes, partBytes);
  return encoded(0, base, { baseRecords: base.length, edits: 0, editBytes: 0, signature });
}

/** What the head of a chain says; nothing for any other head. */
export function parseChainHead(head: string): { baseRecords: number; edits: number; sum: number } | undefined {
  const [, baseRecords, edits, sum] = CHAINED.exec(head)?.map(Number) ?? [];
  return baseRecords && edits !== undefined && sum !== undefined ? { baseRecords, edits, sum } : undefined;
}

export const isKnownHead = (head: string) => head.startsWith(WHOLE) || SPLIT.test(head) || CHAINED.test(head);

/** The first `count` records, unless one is missing. */
function firstOf(records: NumberedRecords[Series], count: number): Buffer[] | undefined {
  const present = records.slice(0, count).filter((record) => record !== undefined);
  return present.length === count ? present : undefined;
}

/** A key's state from its head and its numbered records; nothing if they do not add up. */
export function* decodeState(head: string, numbered: NumberedRecords): Steps<Decoded | undefined> {
  if (head.startsWith(WHOLE)) return { state: head.slice(WHOLE.length) };

  const [, parts, sumOfParts] = SPLIT.exec(head) ?? [];
  if (parts !== undefined) {
    const bytes = Buffer.concat(firstOf(numbered.part, Number(parts)) ?? []);
    return bytes.length > 0 && crc32(bytes) === Number(sumOfParts) ? { state: bytes.toString() } : undefined;
  }

  const chain = parseChainHead(head);
  const base = chain && firstOf(numbered.chain, chain.baseRecords + chain.edits);
  if (!base) return undefined;
  const edits = base.splice(chain.baseRecords);
  const bytes = yield* applyEdits(base, edits);
  if (!bytes || crc32(bytes) !== chain.sum) return undefined;
  const editBytes = edits.reduce((total, { length }) => total + length, 0);
  return { state: bytes.toString(), chain: { baseRecords: base.length, edits: edits.length, editBytes } };
}
