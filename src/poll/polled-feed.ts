import type { Feed, FeedSettings } from '../config/feed.js';
import { withoutSecrets } from '../config/secrets.js';
import { NO_STATE, startingState, stateAt, summaryOf } from '../dedupe/index.js';
import { type BufferOwner, type Delivery, FeedBuffer, type Leftovers } from '../deliver/feed-buffer.js';
import { asSourceError, errorStatus, RssSourceError } from '../runtime/errors.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import {
  firstPollAt,
  graceMs,
  nextPollAt,
  type Pace,
  refusedPollAt,
  retryPollAt,
  spread,
} from '../schedule/next-poll.js';
import type { Scheduled } from '../schedule/scheduler.js';
import type { Slot } from '../schedule/slot.js';
import type { PollResult, PollStats } from '../types/events.js';
import type { ErrorStatus, FeedStatus } from '../types/status.js';
import type { LastDocument } from './last-document.js';
import { goneError, Poll, type Polled, type Stages } from './poll.js';
import { timesIn } from './process-document.js';

/**
 * A poll goes from `scheduled` (or `idle`, on request) through `loading`, if the state is not in memory, and `queued`
 * for its host to `polling`. Its commit is no phase: the next poll does not wait for the sink.
 */
type Phase = 'idle' | 'scheduled' | 'loading' | 'queued' | 'polling' | 'resetting';

/** Gets a poll's result. `undelivered`: its error is the sink's or the store's, not the feed's. */
export type PollListener = (result: PollResult, undelivered: boolean) => void;

type Loaded = FeedBuffer | RssSourceError | undefined;

/** How a poll ended. `error` is the feed's own; one of the sink or store is in `delivery`. */
interface Ended {
  error?: RssSourceError;
  deferred?: boolean;
  delivery?: Delivery;
}

const CANCELLED = new RssSourceError('stopped', 'Cancelled, since the feed was paused, removed or handed over');

/** A feed whose secrets this process lacks is not failed at once: its program may be about to give them. */
const GIVEN_MS = 2000;

/** Controllers that were never aborted: an AbortController costs as much as handling a 304. */
const spareControllers: AbortController[] = [];
const MOST_SPARE = 256;

const iso = (time: number | undefined) => (time !== undefined && time < 8.64e15 ? new Date(time).toISOString() : null);

/** The one owner of a configured feed's phase, state and status. Only one poll or reset of it runs at a time. */
export class PolledFeed implements Scheduled, BufferOwner {
  /** The key in the store. */
  readonly key: string;
  dueAt = 0;
  heapIndex = -1;
  readonly #stages: Stages;
  #feed: Feed;
  #phase: Phase = 'idle';
  #owned = false;
  #paused = false;
  /** Set by `revive`: the next poll ignores a stored 410. */
  #revived = false;
  #buffer: FeedBuffer | undefined;
  #loading: Promise<Loaded> | undefined;
  /** What its next load waits for. */
  #readAhead: ((key: string) => Promise<void>) | undefined;
  #resetting: { startFrom: FeedSettings['startFrom']; done: Promise<void> } | undefined;
  #controller: AbortController | undefined;
  /** Those who have asked for a poll that has not begun yet. */
  #listeners: PollListener[] | undefined;
  #document: LastDocument | undefined;
  /** Its place among the feeds that were scheduled, until its second poll has been spread out by that. */
  #rank: number | undefined;
  #maxAgeMs = 0;
  #movedTo: string | undefined;
  #failures = 0;
  #lastFetchAt = 0;
  #lastStatus: number | undefined;
  #lastSuccessAt: number | undefined;
  #lastError: ErrorStatus | null = null;
  #deliveryError: ErrorStatus | null = null;
  #transformError: ErrorStatus | null = null;
  /** Polls in a row that wrote nothing because a transform failed. They call for no back-off. */
  #transformFailures = 0;

  constructor(feed: Feed, key: string, stages: Stages) {
    this.#feed = feed;
    this.key = key;
    this.#stages = stages;
  }

  get feed(): Feed {
    return this.#feed;
  }

  get paused(): boolean {
    return this.#paused;
  }

  get owned(): boolean {
    return this.#owned;
  }

  /** Whether it is this task's to poll and write now. */
  get active(): boolean {
    return this.#owned && !this.#paused;
  }

  /** Whether it has been asked to pause since its last change. Outlives a restart. */
  get wasLimited(): boolean {
    return this.#buffer?.state.retryAt !== undefined;
  }

  get #gone(): boolean {
    return this.#buffer?.state.goneAt !== undefined && !this.#revived;
  }

  /** The feed is this task's from now on. */
  acquire(readAhead?: (key: string) => Promise<void>): void {
    this.#owned = true;
    this.#readAhead = readAhead;
    this.schedule();
  }

  /** Goes on with other options under the same key, and keeps what it holds. */
  update(feed: Feed): void {
    const listeners = this.#takeListeners();
    this.cancel();
    this.#feed = feed;
    if (!feed.problem) this.#buffer?.retarget(feed);
    this.#movedTo = undefined;
    this.#failures = 0;
    for (const listener of listeners ?? []) this.pollNow(listener);
    this.schedule();
  }

  /** The feed is not this task's any more. Resolves once nothing more of it will be written, with what it held. */
  release(): Promise<Leftovers | undefined> {
    this.#owned = false;
    this.cancel();
    return this.unload();
  }

  /** Resolves once nothing more of it will be written. What it holds is kept for `resume`. */
  async pause(): Promise<void> {
    this.#paused = true;
    this.cancel();
    if (this.#buffer) await this.#stages.queue.pause(this.#buffer);
  }

  resume(): void {
    this.#paused = false;
    this.doubt();
    this.schedule();
  }

  /** Has it tried again, if a 410 retired it. */
  revive(): void {
    this.#revived ||= this.#gone;
    this.schedule();
  }

  /** Another process may have written its state, which has to be compared with the store's before the next commit. */
  doubt(): void {
    this.#buffer?.doubt();
    this.flush();
  }

  /** Has what it holds tried again. */
  flush(): void {
    if (this.#buffer && this.active && this.#phase !== 'resetting') this.#stages.queue.push(this.#buffer);
  }

  /** Saves validators that changed on a quiet poll, unless a successor has written the feed's state since. */
  saveValidators(): void {
    const buffer = this.#buffer;
    if (!buffer?.stale || buffer.dirty || !this.active) return;
    void buffer.add(buffer.state, { changes: [] });
    this.doubt();
  }

  /** Gives an error if the state is damaged, and nothing if the feed was released meanwhile. Rejects if the store fails. */
  load(): Promise<Loaded> {
    if (this.#buffer && !this.#buffer.discarded) return Promise.resolve(this.#buffer);
    if (this.#loading) return this.#loading;
    const [{ queue }, readAhead] = [this.#stages, this.#readAhead];
    this.#readAhead = undefined;
    const loading: Promise<Loaded> = (readAhead?.(this.key).then(() => queue.load(this.key)) ?? queue.load(this.key))
      .then((stored) => (this.#loading === loading ? this.#adopt(stored) : undefined))
      .finally(() => {
        if (this.#loading === loading) this.#loading = undefined;
      });
    this.#loading = loading;
    return loading;
  }

  /** Whether changes may be added to this buffer now. */
  accepts(buffer: FeedBuffer): boolean {
    return (
      this.active && !this.feed.problem && buffer === this.#buffer && !buffer.discarded && this.#phase !== 'resetting'
    );
  }

  /** Has its next poll begin from `startFrom`, and drops what it holds. Follows any commit of it that has begun. */
  reset(startFrom: FeedSettings['startFrom']): Promise<void> {
    if (this.#resetting?.startFrom === startFrom) return this.#resetting.done;
    this.cancel();
    this.#phase = 'resetting';
    this.#loading = undefined;
    const resetting = { startFrom, done: this.#overwrite(startFrom) };
    this.#resetting = resetting;
    return resetting.done.finally(() => {
      if (this.#resetting !== resetting) return;
      this.#resetting = undefined;
      this.#phase = 'idle';
      this.doubt();
      if (this.#listeners) this.#begin();
      else this.schedule();
    });
  }

  /** Has it polled as soon as its timing allows, unless it is scheduled or busy already. */
  schedule(): void {
    const { scheduler } = this.#stages;
    if (this.#phase === 'idle' && scheduler.running && this.active && !this.#gone) {
      this.#phase = 'scheduled';
      this.#rank = scheduler.enter(
        this,
        this.feed.problem ? Date.now() + GIVEN_MS : firstPollAt(this.feed.settings.timing, Date.now()),
      );
    }
    this.#changed();
  }

  /** Polls it now, or right after the poll or reset under way, and calls back once all that it holds is committed. */
  pollNow(listener: PollListener): void {
    this.#listeners = this.#listeners?.concat(listener) ?? [listener];
    this.flush();
    if (this.#phase !== 'idle' && this.#phase !== 'scheduled') return;
    this.#stages.scheduler.delete(this);
    this.dueAt = Date.now();
    this.#begin();
  }

  /** Ends its poll, and takes it off the schedule. What it has found before stays. */
  cancel(): void {
    this.#stages.scheduler.delete(this);
    this.#controller?.abort(CANCELLED);
    this.#controller = undefined;
    if (this.#phase !== 'resetting') this.#phase = 'idle';
    this.#changed();
    this.#tell(this.#takeListeners(), this.#result({ deferred: true }));
  }

  due(): void {
    if (this.#phase === 'scheduled') this.#begin();
  }

  admitted(slot: Slot): void {
    // A cancelled poll stays in its host's queue.
    if (this.#phase === 'queued' && this.#buffer) void this.#poll(this.#buffer, slot);
    else slot.release();
  }

  lateness(now: number): number {
    // A failing feed is reported as that.
    if (this.#phase !== 'queued' || this.#failures > 0) return 0;
    return (now - this.dueAt) / graceMs(this.feed.settings.timing, this.dueAt);
  }

  deliveryChanged(error: RssSourceError | undefined): void {
    if (!error && !this.#deliveryError) return;
    this.#deliveryError = error ? errorStatus(error) : null;
    this.#changed();
  }

  transformChanged(error: RssSourceError | undefined): void {
    const before = this.#transformError;
    this.#transformError = error ? errorStatus(error) : null;
    this.#changed();
    this.#stages.reporter.fetched(this.feed.publicUrl, error, before?.code);
  }

  status(): FeedStatus {
    const { publicUrl: url, id } = this.feed;
    const buffer = this.#buffer;
    const { items, skipped, filtered, heldBack, habits } = summaryOf(buffer?.state ?? NO_STATE);
    const lastError = this.#deliveryError ?? this.#lastError ?? this.#transformError;
    return {
      url,
      ...(id === undefined ? {} : { id }),
      state: this.#gone ? 'gone' : this.#paused ? 'paused' : 'active',
      lastSuccessAt: iso(this.#lastSuccessAt),
      lastItemAt: iso(buffer?.lastItemAt),
      nextPollAt: this.#phase === 'idle' ? null : iso(this.dueAt),
      consecutiveFailures: this.#failures || this.#transformFailures,
      lastError: lastError && { ...lastError },
      lastHttpStatus: this.#lastStatus ?? null,
      items: items ?? null,
      sent: buffer?.sent ?? 0,
      skipped,
      filtered,
      retrying: buffer?.retrying ?? 0,
      heldBack,
      buffered: buffer?.length ?? 0,
      habits,
    };
  }

  /** State is loaded before the feed queues for its host, so that many feeds share one load. */
  #begin(): void {
    if (!this.active || this.#stages.scheduler.closed) this.cancel();
    else if (this.#buffer && !this.#buffer.discarded) {
      this.#phase = 'queued';
      this.#stages.scheduler.hosts.push(this.feed.host, this);
    } else {
      this.#phase = 'loading';
      void this.#loadFirst();
    }
  }

  async #loadFirst(): Promise<void> {
    let ended: Ended;
    try {
      const loaded = await this.load();
      if (!(loaded instanceof RssSourceError)) return this.#phase === 'loading' ? this.#begin() : undefined;
      ended = { error: loaded };
    } catch (error) {
      ended = { delivery: { committed: false, emitted: 0, error: asSourceError(error, 'store') } };
    }
    if (this.#phase !== 'loading') return;
    const listeners = this.#takeListeners();
    const stats = this.#newStats();
    if (ended.delivery) this.deliveryChanged(ended.delivery.error);
    this.#end(ended, stats);
    this.#report(ended, stats, listeners);
  }

  async #poll(buffer: FeedBuffer, slot: Slot): Promise<void> {
    this.#phase = 'polling';
    const listeners = this.#takeListeners();
    const stats = this.#newStats();
    const controller = spareControllers.pop() ?? new AbortController();
    this.#controller = controller;
    const now = Date.now();
    const { problem, publicUrl: url, host } = this.feed;
    const refusal = problem ? new RssSourceError('config', problem, { url }) : this.#gone && goneError(this.feed);
    const deferred = !refusal && (buffer.discarded || !!this.#stages.scheduler.retryAfter.get(host, now));
    let polled: Polled;
    if (refusal || deferred) {
      polled = refusal ? { error: refusal } : {};
      // With no request to wait for, a long queue of these would stall the event loop.
      await (sliceSpent() ? nextSlice() : undefined);
      slot.release();
    } else {
      stats.lagMs = Math.max(0, now - this.dueAt);
      polled = await new Poll(this.#stages, buffer, slot, controller.signal, stats).run(this.#document);
    }
    const cancelled = controller.signal.aborted;
    const ended: Ended = {
      error: cancelled ? undefined : polled.error,
      deferred: deferred || cancelled || buffer.discarded,
      delivery: undefined,
    };
    let { delivery } = polled;
    if (!cancelled) {
      this.#controller = undefined;
      if (spareControllers.length < MOST_SPARE) spareControllers.push(controller);
      if (listeners && buffer.dirty) delivery ??= buffer.add(buffer.state, { changes: [] });
      if (buffer.dirty || buffer.doubtful) this.flush();
      else if (!ended.deferred) this.deliveryChanged(undefined);
      this.#learn(polled);
      this.#end(ended, stats);
    }
    const report = (delivery: Delivery | undefined) => {
      ended.delivery = delivery;
      if (cancelled && !delivery?.emitted) this.#tell(listeners, this.#result(ended));
      else this.#report(ended, stats, listeners);
    };
    // Not awaited: through an outage, that would keep this call, and what it read of the document, in memory.
    if (delivery) void delivery.then(report);
    else report(buffer.dirty ? undefined : { committed: true, emitted: buffer.takeEmitted() });
  }

  #learn({ status, maxAgeMs, movedTo, document, error }: Polled): void {
    this.#lastStatus = status ?? (error ? error.status : this.#lastStatus);
    if (status !== undefined && !error) this.#maxAgeMs = maxAgeMs ?? 0;
    if (error?.status === 410 || document) this.#revived = false;
    this.#document = document ?? this.#document;
    if (!movedTo) return;
    const { disguised, redact } = this.feed;
    const target = disguised
      ? `an address on ${new URL(movedTo).origin}`
      : redact(withoutSecrets(movedTo, this.feed.settings.params));
    if (target !== this.#movedTo) this.#stages.reporter.moved(this.feed, target);
    this.#movedTo = target;
  }

  /** Notes how the poll went and goes on to the next, before any listener runs. */
  #end(ended: Ended, stats: PollStats): void {
    const { error, deferred, delivery } = ended;
    const now = Date.now();
    const failedBefore = this.#lastError?.code;
    const read = !deferred && !delivery?.error;
    if (read) {
      this.#lastFetchAt = now;
      this.#failures = error ? this.#failures + 1 : 0;
      this.#lastError = error ? errorStatus(error, now) : null;
      if (!error) this.#lastSuccessAt = now;
    }
    stats.consecutiveFailures = this.#failures;
    const { scheduler, reporter } = this.#stages;
    this.#phase = 'idle';
    if (this.#listeners) {
      this.dueAt = now;
      this.#begin();
    } else if (scheduler.running && this.active && !this.#gone) {
      this.#phase = 'scheduled';
      const earliest = scheduler.retryAfter.turnOf(this.feed.host, now, this.#lastFetchAt);
      scheduler.set(this, Math.max(earliest, this.#nextPollAt(ended, now)));
      stats.nextPollInMs = this.dueAt - now;
    }
    this.#changed();
    if (read) reporter.fetched(this.feed.publicUrl, error, failedBefore);
  }

  #nextPollAt({ error, deferred, delivery }: Ended, now: number): number {
    const { timing } = this.feed.settings;
    if (deferred) return now;
    if (delivery?.error) return now + 1000 + 4000 * Math.random();
    if (error) {
      const retryAt = retryPollAt(timing, now, this.#failures, Math.random());
      return error.refused ? refusedPollAt(timing, now, retryAt, () => this.#pace(now)) : retryAt;
    }
    const stretch = this.#rank === undefined ? 1 : spread(this.#rank, this.#stages.scheduler.entered);
    this.#rank = undefined;
    return nextPollAt(timing, now, stretch, () => this.#pace(now));
  }

  #pace(now: number): Pace {
    const read = this.#document?.read;
    return {
      times: timesIn(read),
      lastItemAt: this.#buffer?.length ? now : this.#buffer?.lastItemAt,
      ttlMs: Math.max(this.#maxAgeMs, read?.ttlMs ?? 0),
      skip: read?.skip,
    };
  }

  #result({ error: own, deferred, delivery }: Ended): PollResult {
    const url = this.feed.publicUrl;
    const emitted = delivery?.emitted ?? 0;
    const error = delivery?.error ?? own ?? (emitted > 0 ? undefined : delivery?.transformError);
    if (error) return { url, status: 'failed', emitted, error };
    if (emitted > 0) return { url, status: 'changed', emitted };
    return { url, status: deferred || delivery?.committed === false ? 'deferred' : 'unchanged', emitted };
  }

  #report(ended: Ended, stats: PollStats, listeners: PollListener[] | undefined): void {
    const result = this.#result(ended);
    if (ended.delivery?.committed)
      this.#transformFailures = result.error?.code === 'transform' ? this.#transformFailures + 1 : 0;
    stats.consecutiveFailures ||= this.#transformFailures;
    this.#stages.reporter.polled(result, stats);
    this.#tell(listeners, result, ended.delivery?.error !== undefined);
  }

  #tell(listeners: PollListener[] | undefined, result: PollResult, undelivered = false): void {
    for (const listener of listeners ?? []) listener(result, undelivered);
  }

  #takeListeners(): PollListener[] | undefined {
    const listeners = this.#listeners;
    this.#listeners = undefined;
    return listeners;
  }

  #newStats(): PollStats {
    return { feed: this.feed.key, bytes: 0, fetchMs: 0, lagMs: 0, consecutiveFailures: this.#failures };
  }

  #adopt(stored: string | undefined): Loaded {
    try {
      this.#buffer = new FeedBuffer(this.feed, this.key, stored, this);
    } catch (error) {
      return asSourceError(error, 'store');
    }
    const { retryAt, goneAt } = this.#buffer.state;
    this.#document = undefined;
    if (retryAt) this.#stages.scheduler.retryAfter.set(this.feed.host, retryAt);
    if (this.#gone) this.#lastError ??= errorStatus(goneError(this.feed), goneAt);
    this.#changed();
    return this.#buffer;
  }

  async #overwrite(startFrom: FeedSettings['startFrom']): Promise<void> {
    const { queue } = this.#stages;
    if (this.#buffer) void queue.pause(this.#buffer);
    // Only a start that differs from the configured one has to be stored.
    const how = startFrom === this.feed.settings.startFrom ? 'delete' : 'replace';
    const fresh = new FeedBuffer(this.feed, this.key, undefined, undefined, how);
    const delivery = fresh.add(stateAt(startingState(startFrom), this.feed.address), { changes: [] });
    queue.push(fresh);
    const { committed, error } = await delivery;
    if (!committed) throw error ?? new RssSourceError('stopped', 'The source was stopped before the reset was stored');
    (await this.unload())?.release();
  }

  /** Drops what was learnt from a state that is deleted, or that another task may change. */
  async unload(): Promise<Leftovers | undefined> {
    const buffer = this.#buffer;
    this.#buffer = this.#loading = this.#document = undefined;
    this.#lastError = this.#deliveryError = this.#transformError = null;
    this.#revived = false;
    this.#failures = this.#transformFailures = 0;
    this.#changed();
    return buffer && this.#stages.queue.remove(buffer);
  }

  #changed(): void {
    const { active } = this;
    this.#stages.health.feedChanged(
      this,
      active && !!(this.#lastError ?? this.#transformError),
      active && !!this.#deliveryError,
    );
  }
}
