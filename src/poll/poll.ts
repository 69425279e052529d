import type { Feed } from '../config/feed.js';
import type { Settings } from '../config/resolve.js';
import { type Change, type FeedState, validatorsFor, withFields } from '../dedupe/index.js';
import type { CommitQueue } from '../deliver/commit-queue.js';
import type { Delivery, FeedBuffer } from '../deliver/feed-buffer.js';
import type { Found, Progress } from '../deliver/pending.js';
import { heldBytes } from '../deliver/records.js';
import type { Fetcher, FetchReply, FetchRequest, Served } from '../fetch/types.js';
import { unlessAborted } from '../runtime/deadline.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import type { MemoryBudget, OwnedReservation, Reservation } from '../runtime/memory-budget.js';
import { firstSlice, sliceTaken } from '../runtime/slices.js';
import type { Scheduler } from '../schedule/scheduler.js';
import type { Slot } from '../schedule/slot.js';
import type { PollStats } from '../types/events.js';
import { LastDocument } from './last-document.js';
import { processDocument } from './process-document.js';
import type { Reporter } from './reporter.js';

/** Is told whether each feed works. */
export interface FeedMonitor {
  /** `undelivered`: the fault is the sink's or the store's. */
  feedChanged(feed: object, failing: boolean, undelivered: boolean): void;
}

/** What all feeds of a source share. */
export interface Stages<Monitor extends FeedMonitor = FeedMonitor> {
  settings: Settings;
  scheduler: Scheduler;
  fetcher: Fetcher;
  budget: MemoryBudget;
  queue: CommitQueue;
  health: Monitor;
  reporter: Reporter;
}

/** What a poll learnt of its feed. It keeps no document in memory. */
export interface Polled {
  error?: RssSourceError;
  status?: number;
  maxAgeMs?: number;
  movedTo?: string;
  document?: LastDocument;
  /** Present if there is something to commit. */
  delivery?: Promise<Delivery>;
}

export function goneError({ publicUrl: url }: Feed): RssSourceError {
  const message = `${url} answered 410 Gone and is no longer polled; remove the feed, or try it again with resume(feed)`;
  return new RssSourceError('http', message, { url, status: 410 });
}

function asOne(deliveries: readonly Delivery[], buffer: FeedBuffer): Delivery {
  return {
    committed: deliveries.every(({ committed }) => committed),
    emitted: deliveries.reduce((sum, { emitted }) => sum + emitted, 0),
    error: deliveries.find(({ error }) => error)?.error,
    transformError: buffer.failed?.error,
  };
}

/** One poll of one feed, from its request to the commit queue. */
export class Poll implements Reservation {
  readonly #stages: Stages;
  readonly #buffer: FeedBuffer;
  readonly #slot: Slot;
  readonly #signal: AbortSignal;
  readonly #stats: PollStats;
  readonly #polled: Polled = {};
  /** Until the buffer takes it over. */
  #reservation: OwnedReservation | undefined;
  /** The last reply. That of an older page knows of all that led to it. */
  #served: Served | undefined;
  #retried = false;

  constructor(stages: Stages, buffer: FeedBuffer, slot: Slot, signal: AbortSignal, stats: PollStats) {
    this.#stages = stages;
    this.#buffer = buffer;
    this.#slot = slot;
    this.#signal = signal;
    this.#stats = stats;
  }

  /** Never rejects. Once the signal is aborted, it adds nothing to the buffer. */
  async run(last: LastDocument | undefined): Promise<Polled> {
    const buffer = this.#buffer;
    const validators = validatorsFor(buffer.state, Date.now());
    try {
      const reply = await this.#fetch(validators);
      this.#polled.status = reply.status;
      this.#polled.maxAgeMs = reply.maxAgeMs;
      this.#polled.movedTo = reply.movedTo;
      // Not in #process: a function that has waited long keeps what it last held from being collected young.
      if (reply.body && sliceTaken()) await firstSlice();
      if (reply.body) await this.#process(reply, reply.body, validators !== undefined, last);
    } catch (error) {
      if (!this.#signal.aborted) this.#fail(asSourceError(error, 'parse'));
    }
    const { error, status } = this.#polled;
    if (!this.#signal.aborted && !buffer.discarded) {
      // A 304 says nothing of a state that a hand-over or another process has changed meanwhile.
      const { etag, lastModified } = buffer.state;
      const stands = status === 304 && etag === validators?.etag && lastModified === validators?.lastModified;
      this.#retry(stands || error?.status === 410 ? buffer.state : undefined, []);
    }
    this.#reservation?.release();
    const outcome = error?.code === 'timeout' ? 'timed out' : 'ended';
    this.#slot.release(this.#signal.aborted ? undefined : outcome);
    return this.#polled;
  }

  /** A large document that waits for memory lends its slot, so that small ones pass it. */
  grow(bytes: number): Promise<void> | undefined {
    this.#reservation ??= this.#stages.budget.reserve();
    const waiting = this.#reservation.grow(bytes);
    const wait = waiting && unlessAborted(waiting, this.#signal);
    return wait && this.#reservation.isLarge() ? this.#slot.suspend(wait) : wait;
  }

  async #fetch(validators: FetchRequest['validators'], page?: FetchRequest['page']): Promise<FetchReply> {
    const began = performance.now();
    const { feed } = this.#buffer;
    const { fetcher, scheduler } = this.#stages;
    const request = {
      feed,
      validators,
      page,
      reservation: this,
      onSilence: () => this.#slot.silent(),
      signal: this.#signal,
      reusesSignal: true,
    };
    try {
      const reply = await fetcher.fetch(request);
      scheduler.retryAfter.answered(feed.host);
      if (reply.body && feed.settings.transforms.length > 0) {
        this.#served = { servedUrl: new URL(reply.servedUrl).origin, viaPublicAddress: reply.viaPublicAddress };
      }
      this.#stats.bytes += reply.body?.length ?? 0;
      return reply;
    } finally {
      this.#stats.fetchMs += performance.now() - began;
    }
  }

  async #process(reply: FetchReply, body: Buffer, conditional: boolean, last: LastDocument | undefined): Promise<void> {
    const buffer = this.#buffer;
    const { feed } = buffer;
    const { reporter, settings } = this.#stages;
    const { state, revision } = buffer;
    const result = await processDocument({
      feed,
      state,
      reply,
      body,
      conditional,
      format: settings.format,
      byLink: settings.key === 'link',
      failed: buffer.failed,
      previous: last?.revision === revision ? last.read : undefined,
      fetchPage: (url, from) => this.#fetch(undefined, { url, from }),
      reservation: this,
      signal: this.#signal,
    }).catch((error: unknown) => {
      if (!this.#signal.aborted) reporter.document(feed, reply, 'unreadable');
      throw error;
    });
    this.#signal.throwIfAborted();
    if (buffer.discarded) return;
    // Commits go on meanwhile, and one may have corrected the state that the document was compared with.
    if (buffer.state !== state) return this.#process(reply, body, conditional, last);

    const { changes, pageFailure } = result;
    const retryAt = this.#noteRetryAfter(pageFailure);
    this.#retry(result.waiting ? undefined : result.state, changes);
    if (result.mustSave || retryAt)
      this.#commit(withFields(result.state, { retryAt }), { changes, promoted: reply.promoted, served: this.#served });
    else buffer.refresh(result.state);
    if (result.waiting) {
      this.#polled.error = pageFailure;
      return;
    }
    this.#polled.document = result.read && (last ?? new LastDocument()).keep(result.read, revision);
    for (const warning of result.warnings) reporter.warning(warning);
    if (changes.some(({ skip }) => !skip)) reporter.document(feed, reply, 'changed');
    if (result.gap) reporter.gap(feed, result.gap);
    if (pageFailure) reporter.pageFailed(pageFailure);
  }

  /** A host's pause and a 410 outlive a restart; other failures change no state. */
  #fail(error: RssSourceError): void {
    const { feed, state, discarded } = this.#buffer;
    const gone = error.status === 410;
    const retryAt = this.#noteRetryAfter(error);
    // Validators go with a 410, or the feed's return could be a 304 that leaves it retired.
    const change = gone ? { goneAt: Date.now(), etag: undefined, lastModified: undefined } : { retryAt };
    if ((gone || retryAt) && !discarded) this.#commit({ ...state, ...change }, { changes: [] });
    this.#polled.error = gone ? goneError(feed) : error;
    this.#polled.status ??= error.status;
    if (gone) this.#stages.reporter.warning({ code: 'gone', url: feed.publicUrl, message: this.#polled.error.message });
  }

  #commit(state: FeedState, found: Found): void {
    const buffer = this.#buffer;
    const { budget } = this.#stages;
    const add = (changes: readonly Change[], reservation: OwnedReservation, progress?: Progress) => {
      reservation.settle(heldBytes(changes));
      return buffer.add(state, { ...found, changes }, reservation, progress);
    };
    const deliveries: Promise<Delivery>[] = [];
    const news: Change[] = [];
    // A failed item that is found again, as after a restart, must not hold up the others either.
    for (const change of found.changes) {
      const retry = buffer.failed?.retryOf(change);
      if (retry) deliveries.push(add([change], budget.reserve(), retry));
      else news.push(change);
    }
    deliveries.push(add(news, this.#reservation ?? budget.reserve()));
    this.#reservation = undefined;
    this.#await(deliveries);
  }

  /** Once a poll, and ahead of its `changes`: another turn for the items on which a transform has failed. */
  #retry(read: FeedState | undefined, changes: readonly Change[]): void {
    if (this.#retried || !this.#buffer.failed) return;
    this.#retried = true;
    this.#await(this.#buffer.retry(read, changes));
  }

  #await(deliveries: Promise<Delivery>[]): void {
    const buffer = this.#buffer;
    const all = this.#polled.delivery ? [this.#polled.delivery, ...deliveries] : deliveries;
    this.#polled.delivery = all.length > 1 ? Promise.all(all).then((each) => asOne(each, buffer)) : all[0];
    this.#stages.queue.push(buffer);
  }

  /** Before the slot is released, so that the host's next fetch cannot begin first. */
  #noteRetryAfter(error: RssSourceError | undefined): number | undefined {
    if (!error?.retryAfterMs && error?.status !== 429) return undefined;
    return this.#stages.scheduler.retryAfter.rest(this.#buffer.feed.host, error.host, error.retryAfterMs, Date.now());
  }
}
