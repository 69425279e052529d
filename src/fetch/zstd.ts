import type { Transform } from 'node:stream';
import zlib from 'node:zlib';

/** The most that RFC 9659 lets a server use. */
export const ZSTD_WINDOW_BYTES = 8 * 1024 * 1024;
const ZSTD_D_WINDOW_LOG_MAX = 100;

const { createZstdDecompress } = zlib as { createZstdDecompress?(options: object): Transform };

/** `undefined` before Node 22.15. */
export const createUnzstd =
  createZstdDecompress &&
  ((options: object) =>
    createZstdDecompress({ ...options, params: { [ZSTD_D_WINDOW_LOG_MAX]: Math.log2(ZSTD_WINDOW_BYTES) } }));

/** Yields how many bytes come next, and is resumed with the value of the first four of them, little-endian. */
function* frameLayout(): Generator<number, void, number> {
  const skippable = (yield 4) >>> 4 === 0x184d2a5;
  if (skippable) return void (yield yield 4);
  const flags = yield 1;
  const singleSegment = (flags >> 5) & 1;
  const sizeBytes = flags >> 6 ? 1 << (flags >> 6) : singleSegment;
  yield 1 - singleSegment + ((1 << (flags & 3)) >> 1) + sizeBytes;
  for (let header = 0; !(header & 1); ) {
    header = yield 3;
    yield ((header >> 1) & 3) === 1 ? 1 : header >> 3;
  }
  if (flags & 4) yield 4;
}

/**
 * Finds where frames end (RFC 8878, section 3.1). Node's decoder drops the rest of a chunk after a frame, and takes a
 * frame that is cut short for a whole one.
 */
export class ZstdFrames {
  #frame: Generator<number, void, number> | undefined;
  #wanted = 0;
  #seen = 0;
  #value = 0;

  get midFrame(): boolean {
    return this.#frame !== undefined;
  }

  /** The chunk, cut at the end of each frame. */
  split(chunk: Buffer): Buffer[] {
    const parts: Buffer[] = [];
    let from = 0;
    for (let at = 0; at < chunk.length; ) {
      this.#frame ??= frameLayout();
      const taken = Math.min(this.#wanted - this.#seen, chunk.length - at);
      if (taken > 0 && this.#wanted <= 4) this.#value += chunk.readUIntLE(at, taken) * 256 ** this.#seen;
      this.#seen += taken;
      at += taken;
      while (this.#frame && this.#seen === this.#wanted) {
        const step = this.#frame.next(this.#value);
        [this.#wanted, this.#seen, this.#value] = [step.value ?? 0, 0, 0];
        if (step.done) this.#frame = undefined;
      }
      if (this.#frame && at < chunk.length) continue;
      parts.push(chunk.subarray(from, at));
      from = at;
    }
    return parts;
  }
}
