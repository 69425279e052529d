// What a writer remembers of a state to find what the next one shares with it, at a fraction of the state's size.
// Chunks end where their content says so, so an insertion or deletion changes only the chunks that it touches.
import { hashContext, hashSpan, NO_SEED } from '../../read/hash.js';
import { viewOf } from '../../runtime/bytes.js';
import type { Steps } from '../../runtime/slices.js';

/**
 * For each chunk, the offset of its end and the two halves of its hash. The hash has 64 bits, because two chunks that
 * were taken for the same would damage a state. Never stored.
 */
export type Signature = Int32Array;

/** A run of a state's bytes. With `from`, the state before has them at that offset. */
export interface Run {
  length: number;
  from?: number;
}

const FIELDS = 3;
const SHORTEST_CHUNK = 64;
const LONGEST_CHUNK = 1024;
/** After the shortest length, one byte in 64 ends a chunk. */
const CUT_BITS = 6;
/** The bytes that decide a cut: each one shifts the rolling hash by two of its 32 bits. */
const WINDOW = 16;
const CHUNKS_A_STEP = 1024;

/** A random number for each value of a byte. */
const GEAR = Int32Array.from({ length: 256 }, (_, byte) => hashContext(byte)[0]);

function endOfChunk(bytes: Buffer, start: number): number {
  const least = start + SHORTEST_CHUNK;
  const most = Math.min(bytes.length, start + LONGEST_CHUNK);
  for (let at = least - WINDOW, hash = 0; at < most; ) {
    hash = ((hash << 2) + (GEAR[bytes[at++] as number] as number)) | 0;
    if (hash >>> (32 - CUT_BITS) === 0 && at >= least) return at;
  }
  return most;
}

export function* signatureOf(bytes: Buffer): Steps<Signature> {
  const view = viewOf(bytes);
  const fields: number[] = [];
  for (let start = 0, chunks = 1; start < bytes.length; chunks++) {
    const end = endOfChunk(bytes, start);
    fields.push(end, ...hashSpan(view, { start, end }, NO_SEED));
    start = end;
    if (chunks % CHUNKS_A_STEP === 0) yield;
  }
  return new Int32Array(fields);
}

const startOf = (signature: Signature, chunk: number) => (chunk === 0 ? 0 : (signature[chunk - FIELDS] as number));
const lengthOf = (signature: Signature, chunk: number) => (signature[chunk] as number) - startOf(signature, chunk);

/** The runs that make up the state with the signature `after`. The work is linear, whatever the two states are. */
export function* runsOf(before: Signature, after: Signature): Steps<Run[]> {
  const byHash = new Map<number | undefined, number>();
  for (let chunk = 0; chunk < before.length; chunk += FIELDS) {
    if (!byHash.has(before[chunk + 1])) byHash.set(before[chunk + 1], chunk);
    if (byHash.size % CHUNKS_A_STEP === 0) yield;
  }
  const isSame = (old: number | undefined, chunk: number): old is number =>
    old !== undefined &&
    before[old + 1] === after[chunk + 1] &&
    before[old + 2] === after[chunk + 2] &&
    lengthOf(before, old) === lengthOf(after, chunk);

  const runs: Run[] = [];
  /** The chunk that would continue the last run, if that is a copy. */
  let next: number | undefined;
  for (let chunk = 0; chunk < after.length; chunk += FIELDS) {
    const [last, length] = [runs.at(-1), lengthOf(after, chunk)];
    const continues = isSame(next, chunk);
    const old = continues ? next : byHash.get(after[chunk + 1]);
    const isCopy = isSame(old, chunk);
    if (last && (continues || (!isCopy && last.from === undefined))) last.length += length;
    else runs.push({ length, from: isCopy ? startOf(before, old) : undefined });
    next = isCopy ? old + FIELDS : undefined;
    if ((chunk / FIELDS + 1) % CHUNKS_A_STEP === 0) yield;
  }
  return runs;
}
