import type { Clock } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import type { Log } from '../../runtime/log.js';
import { shareNextRun } from '../../runtime/shared-run.js';
import { withinClosingTime } from '../attach.js';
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

const RETRY_MS = 5_000;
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
  readonly #write = shareNextRun(() => this.#writeAll());
  /** The latest write that was asked for. */
  #writing: Promise<void> | undefined;
  #cancelRetry: (() => void) | undefined;
  #failing = false;
  #closed = false;

  constructor(options: WriteQueueOptions) {
    this.#options = options;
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
    if (!this.#cancelRetry) this.#writing = this.#write();
  }

  /** While the disk works but is behind: resolves when it has caught up. */
  get behind(): Promise<void> | undefined {
    return !this.#failing && this.#bytes > this.#options.maxBytes * HOLD_AT ? this.#writing : undefined;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await withinClosingTime(this.#retry());
    const lost = this.#dropped + [...this.#entries.values()].flat().length;
    if (lost > 0) this.#options.log.error(`The archive has stopped with ${lost} copies not written`);
  }

  #retry(): Promise<void> {
    this.#cancelRetry?.();
    this.#cancelRetry = undefined;
    this.#writing = this.#write();
    return this.#writing;
  }

  async #writeAll(): Promise<void> {
    const { clock, log } = this.#options;
    if (this.#cancelRetry) return;
    try {
      // A file with more to write goes to the back, where this loop finds it again.
      for (const [path, entries] of this.#entries) {
        await this.#writeBatch(path, entries);
        this.#entries.delete(path);
        if (entries.length > 0) this.#entries.set(path, entries);
      }
      if (this.#dropped > 0) log.error(`The archive has caught up; ${this.#dropped} copies were left out`);
      this.#dropped = 0;
      this.#failing = false;
    } catch (error) {
      if (!this.#failing) log.error(`The archive cannot be written and will try again: ${messageOf(error)}`);
      this.#failing = true;
      if (!this.#closed) this.#cancelRetry = clock.after(RETRY_MS, () => void this.#retry());
    }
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
