import { PassThrough, type Transform } from 'node:stream';
import { createBrotliDecompress, createGunzip, createInflate, createInflateRaw } from 'node:zlib';
import { RssSourceError } from '../runtime/errors.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import type { Deadline } from './deadline.js';
import { ACCEPT_ENCODING, headerOf, type ReplyHeaders } from './headers.js';
import { createUnzstd, ZSTD_WINDOW_BYTES, ZstdFrames } from './zstd.js';

const JOIN_AT_ONCE_BYTES = 1024 * 1024;
const BLOCK_BYTES = 64 * 1024;
const MAX_CODINGS = 3;
const ZLIB = { chunkSize: BLOCK_BYTES };
/** Brotli's default. Of its window a decoder uses no more than the size of the document. */
const USUAL_WINDOW_BYTES = 4 * 1024 * 1024;

/** A promise asks the sender to pause until it resolves. It never rejects. */
export type Pause = Promise<void> | undefined;

/** Takes a body as it arrives. */
export interface BodySink {
  /** Set if the sender should pause before the first chunk. */
  readonly ready?: Pause;
  write(chunk: Buffer): Pause;
  end(): void;
}

/** What bounds the body of one fetch. */
export interface BodyLimits {
  readonly maxBytes: number;
  readonly deadline: Deadline;
  /** Counts bytes against the memory budget. */
  reserve(bytes: number): Pause;
}

/** Where a whole body goes. */
export interface BodyOutcome {
  /** Comes before `done` if the body's packing stops short of its end. */
  cutShort(error: unknown): void;
  done(body: Buffer): void;
  fail(error: unknown): void;
}

const tooLarge = (maxBytes: number) =>
  new RssSourceError('too-large', `the document is larger than http.maxBytes (${maxBytes} bytes)`);

/** Lets go of each block as it is copied, so that the body is not held twice. */
async function joinInSlices(blocks: Buffer[], size: number): Promise<Buffer> {
  const whole = Buffer.allocUnsafe(size);
  for (let at = 0, block = blocks.shift(); block; block = blocks.shift()) {
    at += block.copy(whole, at);
    if (sliceSpent()) await nextSlice();
  }
  return whole;
}

/**
 * Keeps the unpacked bytes: in one buffer if their length was stated, else in blocks. Smaller chunks are copied, since a server
 * can make them so small that their objects would outweigh the bytes that are counted.
 */
class Collector implements BodySink {
  readonly ready: Pause;
  readonly #blocks: Buffer[] = [];
  readonly #blockBytes: number;
  #size = 0;
  #reserved = 0;
  #pause: Pause;

  constructor(
    statedBytes: number,
    private readonly limits: BodyLimits,
    private readonly outcome: BodyOutcome,
  ) {
    this.#blockBytes = statedBytes || BLOCK_BYTES;
    this.ready = this.#reserveUpTo(statedBytes);
  }

  write(chunk: Buffer): Pause {
    if (this.#size + chunk.length > this.limits.maxBytes) {
      this.outcome.fail(tooLarge(this.limits.maxBytes));
      this.#size = Infinity;
      return undefined;
    }
    if (this.#size === 0 && chunk.length === this.#blockBytes) {
      this.#blocks.push(chunk);
      this.#size = chunk.length;
      return this.#reserveUpTo(this.#size);
    }
    for (let at = 0; at < chunk.length; ) {
      const used = this.#size % this.#blockBytes;
      if (used === 0) this.#blocks.push(Buffer.allocUnsafe(this.#blockBytes));
      const copied = chunk.copy(this.#blocks.at(-1) as Buffer, used, at);
      at += copied;
      this.#size += copied;
    }
    return this.#reserveUpTo(this.#size);
  }

  end(): void {
    const { outcome, limits } = this;
    const size = this.#size;
    if (size > limits.maxBytes || limits.deadline.over) return;
    if (this.#pause) void this.#pause.then(() => this.end());
    else if (size === this.#blockBytes) outcome.done(this.#blocks.pop() as Buffer);
    else if (size <= JOIN_AT_ONCE_BYTES) outcome.done(Buffer.concat(this.#blocks.splice(0), size));
    else joinInSlices(this.#blocks, size).then(outcome.done.bind(outcome), outcome.fail.bind(outcome));
  }

  /** Asks for one amount at a time. A connection that closes hands over its last bytes even during a pause. */
  #reserveUpTo(total: number): Pause {
    if (this.#pause || total <= this.#reserved || this.limits.deadline.over) return this.#pause;
    const room = this.limits.reserve(total - this.#reserved);
    this.#reserved = total;
    this.#pause = room?.then(() => {
      this.#pause = undefined;
      return this.#reserveUpTo(this.#size);
    });
    return this.#pause;
  }
}

function decoderFor(coding: string, first: Buffer): Transform {
  if (coding === 'br') return createBrotliDecompress(ZLIB);
  if (coding === 'zstd' && createUnzstd) return createUnzstd(ZLIB);
  // Servers mix up gzip and deflate, leave off deflate's wrapper, and name gzip twice or for a body that is not packed.
  if (first[0] === 0x1f) return createGunzip(ZLIB);
  if (coding === 'gzip' && first[0] !== 0x78) return new PassThrough();
  return (first.readUInt8(0) & 0x0f) === 8 ? createInflate(ZLIB) : createInflateRaw(ZLIB);
}

/** RFC 7932, section 9.1. Windows below 256 KiB are given as that. */
function brotliWindow(first: Buffer): number {
  const bits = first.readUInt8(0);
  return 2 ** Math.max(18, bits & 1 ? 17 + ((bits >> 1) & 7) : 0);
}

/** Undoes one coding on zlib's threads, no faster than the next sink takes the result. */
class Unpacker implements BodySink {
  #decoder: Transform | undefined;
  #frames: ZstdFrames | undefined;
  #packedBytes = 0;
  #inputEnded = false;
  #outputEnded = false;
  #drained: Pause;
  #resumeInput: (() => void) | undefined;

  constructor(
    private readonly coding: string,
    /** Whether the body has other codings too. */
    private readonly stacked: boolean,
    private readonly next: BodySink,
    private readonly limits: BodyLimits,
    private readonly outcome: BodyOutcome,
  ) {}

  write(chunk: Buffer): Pause {
    const { maxBytes, deadline } = this.limits;
    this.#packedBytes += chunk.length;
    // Packing can add a little, but padding that unpacks to nothing must not be read for ever.
    if (this.#packedBytes > maxBytes * 1.01 + 1024) return void this.outcome.fail(tooLarge(maxBytes));
    if (chunk.length === 0 || deadline.over || this.#outputEnded) return undefined;
    this.#decoder ??= this.#open(chunk);
    for (const part of this.#frames?.split(chunk) ?? [chunk]) this.#decoder.write(part, () => this.#finish());
    if (!this.#decoder.writableNeedDrain) return undefined;
    this.#drained ??= new Promise((resolve) => {
      this.#resumeInput = resolve;
    });
    return this.#drained;
  }

  end(): void {
    this.#inputEnded = true;
    if (!this.#decoder || this.#outputEnded) this.next.end();
    else this.#finish();
  }

  /** The decoder is ended only once it has unpacked all, since it drops its last output if the input is cut short. */
  #finish(): void {
    if (this.#inputEnded && this.#decoder?.writableLength === 0) this.#decoder.end();
  }

  #open(first: Buffer): Transform {
    const { coding, next, limits } = this;
    const decoder = limits.deadline.own(decoderFor(coding, first));
    const resumeInput = () => {
      this.#drained = undefined;
      this.#resumeInput?.();
    };
    decoder.on('drain', resumeInput);
    decoder.on('data', (chunk: Buffer) => {
      const pause = next.write(chunk);
      if (!pause) return;
      decoder.pause();
      void pause.then(() => decoder.resume());
    });
    const broken = (cause: Error) =>
      new RssSourceError('network', `the ${coding} body is damaged or cut short: ${cause.message}`, { cause });
    const endOutput = () => {
      this.#outputEnded = true;
      if (this.#frames?.midFrame) this.outcome.cutShort(broken(new Error('unexpected end of file')));
      if (this.#inputEnded) next.end();
      else resumeInput();
    };
    decoder.on('end', endOutput);
    decoder.on('error', (cause: NodeJS.ErrnoException) => {
      if (cause.code !== 'Z_BUF_ERROR') return this.outcome.fail(broken(cause));
      this.outcome.cutShort(broken(cause));
      for (let rest = decoder.read(); rest; rest = decoder.read()) void next.write(rest);
      endOutput();
    });
    if (coding === 'br') this.#reserveWindow(decoder, brotliWindow(first));
    if (coding === 'zstd') this.#frames = new ZstdFrames();
    if (coding === 'zstd' && this.stacked) this.#reserveWindow(decoder, ZSTD_WINDOW_BYTES);
    return decoder;
  }

  /** Brotli fills its window, of up to 16 MiB, before it gives a byte, so a pause comes too late for that memory. */
  #reserveWindow(decoder: Transform, bytes: number): void {
    const room = bytes > USUAL_WINDOW_BYTES || this.stacked ? this.limits.reserve(bytes) : undefined;
    if (!room) return;
    decoder.cork();
    void room.then(() => decoder.uncork());
  }
}

/** The codings in a `Content-Encoding`. Servers also put `none` or a character set there, which mean no coding. */
function codingsOf(header: string | undefined): string[] {
  return header?.toLowerCase().match(/\b(?:gzip|deflate|br|zstd|compress)\b/g) ?? [];
}

/** The sink for a reply's body. Throws if its headers already rule it out. */
export function bodySink(headers: ReplyHeaders, limits: BodyLimits, outcome: BodyOutcome): BodySink {
  const codings = codingsOf(headerOf(headers, 'content-encoding'));
  const statedBytes = (codings.length === 0 && Number(headers['content-length'])) || 0;
  if (statedBytes > limits.maxBytes) throw tooLarge(limits.maxBytes);
  if (codings.length > MAX_CODINGS) throw new RssSourceError('http', `the body is packed ${codings.length} times over`);
  const foreign = codings.find((coding) => !ACCEPT_ENCODING.includes(coding));
  if (foreign) {
    const advice = `if http.headers sets Accept-Encoding, list only ${ACCEPT_ENCODING}`;
    throw new RssSourceError('network', `the body is packed with ${foreign}, which cannot be unpacked; ${advice}`);
  }
  return codings.reduce<BodySink>(
    (next, coding) => new Unpacker(coding, codings.length > 1, next, limits, outcome),
    new Collector(statedBytes, limits, outcome),
  );
}
