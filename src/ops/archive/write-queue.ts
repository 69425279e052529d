import type { Clock } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import type { Log } from '../../runtime/log.js';
import { withinClosingTime } from '../attach.js';
import { keepTrying } from '../keep-trying.js';
import { Appender, exists, writeWhole } from './files.js';

/** A line for a JSON Lines file, with the document that it describes, if any. */
export interface ArchiveLine {
  line: Buffer;
  document?: { path: string; body: Uint8Array; written?: boolean };
}

interface WriteQueueOptions {
  maxBytes: number;
  writer: string;
  clock: Clock;
  log: Log;
}

const BATCH_BYTES = 4 * 1024 * 1024;
/** The share of `maxBytes` at which the source is slowed down; the rest is room for the commit under way. */
const HOLD_AT = 1 / 16;

const sizeOf = ({ line, document }: ArchiveLine) => line.length + (document?.body.length ?? 0);

/** What waits for the disk. A slow disk slows the source down; a failing one is tried again and holds nothing up. */
export class WriteQueue {
  readonly #options: WriteQueueOptions;
  readonly #appender = new Appender();
  /** By the path of their file. */
  readonly #entries = new Map<string, ArchiveLine[]>();
  #bytes = 0;
  #dropped = 0;
  /** The records of one commit arrive in one turn, and go out in one write. */
  readonly #writes: ReturnType<typeof keepTrying>;
  /** The latest write that was asked for. */
  #writing: Promise<void> | undefined;

  constructor(options: WriteQueueOptions) {
    this.#options = options;
    const report = (error: unknown, isLast: boolean) =>
      options.log.error(`The archive cannot be written${isLast ? '' : ' and will try again'}: ${messageOf(error)}`);
    this.#writes = keepTrying(options.clock, () => this.#writeAll(), report);
  }

  push(path: string, entry: ArchiveLine): void {
    const { maxBytes, log } = this.#options;
    if (this.#bytes > 0 && this.#bytes + sizeOf(entry) > maxBytes) {
      if (this.#dropped++ === 0)
        log.error(`The archive is over maxPendingBytes (${maxBytes}) and is leaving out copies`);
      return;
    }
    if (!this.#entries.has(path)) this.#entries.set(path, []);
    this.#entries.get(path)?.push(entry);
    this.#bytes += sizeOf(entry);
    this.#writing = this.#writes.run();
  }

  /** While the disk works but is behind: resolves when it has caught up. */
  get behind(): Promise<void> | undefined {
    return !this.#writes.isFailing() && this.#bytes > this.#options.maxBytes * HOLD_AT ? this.#writing : undefined;
  }

  async close(): Promise<void> {
    await withinClosingTime(this.#writes.close());
    const lost = this.#dropped + [...this.#entries.values()].flat().length;
    if (lost > 0) this.#options.log.error(`The archive has stopped with ${lost} copies not written`);
  }

  async #writeAll(): Promise<void> {
    // A file with more to write goes to the back, where this loop finds it again.
    for (const [path, entries] of this.#entries) {
      await this.#writeBatch(path, entries);
      this.#entries.delete(path);
      if (entries.length > 0) this.#entries.set(path, entries);
    }
    if (this.#dropped > 0) this.#options.log.error(`The archive has caught up; ${this.#dropped} copies were left out`);
    this.#dropped = 0;
  }

  async #writeBatch(path: string, entries: ArchiveLine[]): Promise<void> {
    const lines: Buffer[] = [];
    let [count, bytes] = [0, 0];
    for (const entry of entries) {
      if (!entry.document || (await this.#keep(entry.document))) lines.push(entry.line);
      count++;
      bytes += sizeOf(entry);
      if (bytes >= BATCH_BYTES) break;
    }
    if (lines.length > 0) await this.#appender.append(path, Buffer.concat(lines));
    entries.splice(0, count);
    this.#bytes -= bytes;
  }

  /** False for a document that was already there: a broken feed serves the same bytes at every poll. */
  async #keep(document: NonNullable<ArchiveLine['document']>): Promise<boolean> {
    if (!document.written && !(await exists(document.path))) {
      await writeWhole(document.path, document.body, this.#options.writer);
      document.written = true;
    }
    return document.written === true;
  }
}
