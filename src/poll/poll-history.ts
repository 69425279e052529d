import type { Delivery } from '../deliver/waiting-polls.js';
import { errorStatus, type RssSourceError } from '../runtime/errors.js';
import type { PollResult } from '../types/events.js';
import type { ErrorStatus, FeedStatus } from '../types/status.js';

/** How a poll ended. `error` is the feed's own; one of the sink or store is in `delivery`. */
export interface Ended {
  error?: RssSourceError;
  deferred?: boolean;
  delivery?: Delivery;
}

export function resultOf(url: string, { error: own, deferred, delivery }: Ended): PollResult {
  const emitted = delivery?.emitted ?? 0;
  const error = delivery?.error ?? own ?? (emitted > 0 ? undefined : delivery?.transformError);
  if (error) return { url, status: 'failed', emitted, error };
  if (emitted > 0) return { url, status: 'changed', emitted };
  return { url, status: deferred || delivery?.committed === false ? 'deferred' : 'unchanged', emitted };
}

export const isoTime = (time: number | undefined): string | null =>
  time !== undefined && time < 8.64e15 ? new Date(time).toISOString() : null;

/** How a feed's polls have gone in this process. */
export class PollHistory {
  /** Polls in a row on which the feed itself has failed. */
  failures = 0;
  lastFetchAt = 0;
  lastHttpStatus: number | undefined;
  /** Why the feed, the sink or store, or a transform is failing. */
  readonly errors: Record<'feed' | 'delivery' | 'transform', ErrorStatus | null> = {
    feed: null,
    delivery: null,
    transform: null,
  };
  #lastSuccessAt: number | undefined;
  /** Polls in a row that wrote nothing because a transform failed. They call for no back-off. */
  #transformFailures = 0;

  get consecutiveFailures(): number {
    return this.failures || this.#transformFailures;
  }

  fetched(error: RssSourceError | undefined, now: number): void {
    this.lastFetchAt = now;
    this.failures = error ? this.failures + 1 : 0;
    this.errors.feed = error ? errorStatus(error, now) : null;
    if (!error) this.#lastSuccessAt = now;
  }

  committed({ error }: PollResult): void {
    this.#transformFailures = error?.code === 'transform' ? this.#transformFailures + 1 : 0;
  }

  clearFailures(): void {
    this.errors.feed = this.errors.delivery = this.errors.transform = null;
    this.failures = this.#transformFailures = 0;
  }

  status(): Pick<FeedStatus, 'lastSuccessAt' | 'consecutiveFailures' | 'lastError' | 'lastHttpStatus'> {
    const error = this.errors.delivery ?? this.errors.feed ?? this.errors.transform;
    return {
      lastSuccessAt: isoTime(this.#lastSuccessAt),
      consecutiveFailures: this.consecutiveFailures,
      lastError: error && { ...error },
      lastHttpStatus: this.lastHttpStatus ?? null,
    };
  }
}
