import type { Feed, Timing } from '../config/feed.js';
import { type FeedState, NO_STATE, summaryOf, withFields } from '../dedupe/index.js';
import type { Outbox } from '../deliver/outbox.js';
import type { Delivery } from '../deliver/waiting-polls.js';
import type { KeptHead } from '../read/types.js';
import { HOUR, MINUTE } from '../runtime/clock.js';
import { errorStatus, RssSourceError } from '../runtime/errors.js';
import { deadPollAt, firstPollAt, nextPollAt, type Pace, refusedPollAt, retryPollAt } from '../schedule/next-poll.js';
import type { PollResult, PollStats } from '../types/events.js';
import type { ErrorStatus, FeedStatus } from '../types/status.js';
import { paceOf } from './pace.js';
import { goneError, type Polled } from './poll-feed.js';

/** A failure is worth a write once it has lasted so long, so that a blip of the network does not write every state. */
const LASTING = { failures: 4, ms: 15 * MINUTE };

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

/** How a feed's polls have gone, what of that is stored, and when it calls for the next. */
export class PollHistory {
  /** Polls in a row on which the feed itself has failed. */
  failures = 0;
  lastFetchAt = 0;
  lastSuccessAt: number | undefined;
  lastHead: KeptHead | undefined;
  /** The last address that a warning has named. */
  movedTo: string | undefined;
  /** Set for a feed that had failed for a week when it was loaded: only a request polls it before this time. */
  notBefore = 0;
  /** Why the feed, the sink or store, or a transform is failing. */
  readonly errors: Record<'feed' | 'delivery' | 'transform', ErrorStatus | null> = {
    feed: null,
    delivery: null,
    transform: null,
  };
  #lastHttpStatus: number | undefined;
  #maxAgeMs = 0;
  /** Kept until the feed's items change, so that a 304 does not pay for it. */
  #learnt: ReturnType<typeof paceOf> | undefined;
  /** When this process first saw the present failures. The state's time, if it has one, is earlier or the same. */
  #failingSince: number | undefined;
  /** Polls in a row that wrote nothing because a transform failed. They call for no back-off. */
  #transformFailures = 0;

  get consecutiveFailures(): number {
    return this.failures || this.#transformFailures;
  }

  /** Goes on where the process that stored this state left off. */
  loaded(feed: Feed, { goneAt, failingSince, failingCode = 'network' }: FeedState, now: number): void {
    this.lastHead = this.#learnt = undefined;
    if (goneAt !== undefined) this.errors.feed ??= errorStatus(goneError(feed), goneAt);
    else this.notBefore = deadPollAt(failingSince, now, now);
    if (this.notBefore === 0) return;
    const message = `${feed.publicUrl}: has failed since ${isoTime(failingSince)}, and is asked at most once an hour`;
    this.errors.feed ??= errorStatus(new RssSourceError(failingCode, message), failingSince);
  }

  /** Enters a poll's outcome in the state, and tells whether that calls for a commit. */
  learn({ status, maxAgeMs, movedTo, head, error, appended }: Polled, outbox: Outbox, now: number): boolean {
    if (status !== undefined || error) this.#lastHttpStatus = status ?? error?.status;
    if (status !== undefined && !error) this.#maxAgeMs = maxAgeMs ?? 0;
    if (head && head.value !== this.lastHead?.value) this.lastHead = head;
    if (appended) this.#learnt = undefined;
    if (outbox.isClosed) return false;
    const { state } = outbox;
    const since = this.#failingSince ?? now;
    let next = movedTo === undefined ? state : withFields(state, { movedTo: movedTo ?? undefined });
    if (!error) next = withFields(next, { failingSince: undefined, failingCode: undefined });
    else if (appended || this.failures + 1 >= LASTING.failures || now - since >= LASTING.ms) {
      if (next.failingSince === undefined) next = { ...next, failingSince: since, failingCode: error.code };
    }
    // A redirect may name another address each time, which is not worth a write.
    const mustSave = next.failingSince !== state.failingSince || !next.movedTo !== !state.movedTo;
    if (mustSave) outbox.append(next);
    else outbox.refresh(next);
    return mustSave;
  }

  /** The state with a failure that has not yet been worth a write. */
  withFailure(state: FeedState): FeedState {
    if (state.failingSince !== undefined || this.#failingSince === undefined) return state;
    return { ...state, failingSince: this.#failingSince, failingCode: this.errors.feed?.code };
  }

  fetched(error: RssSourceError | undefined, now: number): void {
    this.lastFetchAt = now;
    this.failures = error ? this.failures + 1 : 0;
    this.errors.feed = error ? errorStatus(error, now) : null;
    this.#failingSince = error && (this.#failingSince ?? now);
    this.notBefore = 0;
    if (!error) this.lastSuccessAt = now;
  }

  committed({ error }: PollResult): void {
    this.#transformFailures = error?.code === 'transform' ? this.#transformFailures + 1 : 0;
  }

  /** The feed has other options, under which it may work. */
  startOver(): void {
    this.movedTo = this.lastHead = this.#learnt = this.#failingSince = undefined;
    this.failures = this.notBefore = 0;
  }

  clear(): void {
    this.errors.feed = this.errors.delivery = this.errors.transform = null;
    this.failures = this.#transformFailures = this.notBefore = 0;
    this.lastHead = this.#failingSince = undefined;
  }

  /** When the feed is due, as far as it is up to the feed. `stretch` scales the interval after a good poll. */
  nextPollAt(
    { error, delivery }: Ended,
    timing: Timing,
    outbox: Outbox | undefined,
    now: number,
    stretch: number,
  ): number {
    if (delivery?.error) return now + 1000 + 4000 * Math.random();
    const pace = () => this.#pace(outbox?.state ?? NO_STATE, now);
    if (!error) return nextPollAt(timing, now, stretch, pace);
    const retryAt = retryPollAt(timing, now, this.failures, Math.random());
    const earliest = deadPollAt(outbox?.state.failingSince, now, Math.max(retryAt, now + HOUR)) || retryAt;
    return error.refused ? refusedPollAt(timing, now, earliest, pace) : earliest;
  }

  firstPollAt(timing: Timing, now: number): number {
    return firstPollAt(timing, Math.max(now, this.notBefore));
  }

  #pace(state: FeedState, now: number): Pace {
    this.#learnt ??= paceOf(state, now);
    const { rhythm, window, halfAt } = this.#learnt;
    return { rhythm, window, halfAt, ttlMs: Math.max(this.#maxAgeMs, state.ttlMs ?? 0), skip: state.skip };
  }

  newStats({ key }: Feed): PollStats {
    return { feed: key, bytes: 0, fetchMs: 0, lagMs: 0, consecutiveFailures: this.failures };
  }

  status(outbox: Outbox | undefined): Omit<FeedStatus, 'url' | 'state' | 'nextPollAt' | 'hostPausedUntil' | 'push'> {
    const state = outbox?.state ?? NO_STATE;
    const { failingSince, goneAt, movedTo } = state;
    const { items, ...summary } = summaryOf(state);
    const error = this.errors.delivery ?? this.errors.feed ?? this.errors.transform;
    return {
      lastSuccessAt: isoTime(this.lastSuccessAt),
      consecutiveFailures: this.consecutiveFailures,
      failingSince: isoTime(failingSince ?? this.#failingSince ?? goneAt),
      movedTo: movedTo ?? null,
      lastError: error && { ...error },
      lastHttpStatus: this.#lastHttpStatus ?? null,
      lastItemAt: isoTime(outbox?.counts.lastItemAt),
      items: items ?? null,
      sent: outbox?.counts.sent ?? 0,
      retrying: outbox?.failed?.failures ?? 0,
      buffered: outbox?.length ?? 0,
      ...summary,
    };
  }
}
