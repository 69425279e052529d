import type { Write } from './destination.js';

const MOST_RECORDS = 10_000;
const MOST_BYTES = 8 * 2 ** 20;
const LEAST_BYTES = 32 * 1024;
const MOST_FEEDS = 2000;
/** A commit that is quicker than this is far from any time-out. */
const QUICK_MS = 1000;

export interface Limits {
  records: number;
  bytes: number;
}

/**
 * How much goes into one commit. After a failure that is halved: in bytes, since the commit may have been too slow for
 * a time-out, and for retries in feeds, so that a feed that can never be written ends up failing alone.
 */
export class BatchLimits {
  readonly feeds = MOST_FEEDS;
  #bytes = MOST_BYTES;
  #retryFeeds = MOST_FEEDS;

  get retryFeeds(): number {
    return this.#retryFeeds;
  }

  /** One feed's share, which leaves room for others. */
  get perFeed(): Limits {
    return { records: MOST_RECORDS / 2, bytes: Math.min(this.#bytes, MOST_BYTES / 2) };
  }

  /** Whether a commit of this size is within the limits. */
  fits({ records, bytes }: Limits): boolean {
    return records <= MOST_RECORDS && bytes <= this.#bytes;
  }

  failed(writes: readonly Write[]): void {
    let bytes = 0;
    for (const { state, records } of writes)
      bytes += records.reduce((sum, record) => sum + record.bytes, state?.length ?? 0);
    this.#retryFeeds = Math.ceil(writes.length / 2);
    if (bytes > LEAST_BYTES) this.#bytes = Math.max(LEAST_BYTES, Math.min(this.#bytes, bytes) / 2);
  }

  committed(durationMs: number): void {
    const growth = durationMs < QUICK_MS ? 2 : 17 / 16;
    this.#retryFeeds = Math.min(MOST_FEEDS, Math.ceil(this.#retryFeeds * growth));
    this.#bytes = Math.min(MOST_BYTES, this.#bytes * growth);
  }
}
