import type { Feed, FeedSettings } from '../config/feed.js';
import { encodeState, startingState, stateAt } from '../dedupe/index.js';
import type { Found } from '../deliver/change-queue.js';
import { Outbox, type OutboxOwner } from '../deliver/outbox.js';
import type { Delivery } from '../deliver/waiting-polls.js';
import { asSourceError, errorStatus, RssSourceError } from '../runtime/errors.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import { deadPollAt, firstPollAt, graceMs } from '../schedule/next-poll.js';
import type { Scheduled } from '../schedule/scheduler.js';
import type { Slot } from '../schedule/slot.js';
import type { PollResult, PollStats } from '../types/events.js';
import type { FeedStatus } from '../types/status.js';
import { goneError, type Polled, pollFeed } from './poll-feed.js';
import { type Ended, isoTime, PollHistory, resultOf } from './poll-history.js';
import type { Stages } from './stages.js';

/**
 * A poll goes from `scheduled` (or `idle`, on request) through `loading`, if the state is not in memory, and `queued`
 * for its host to `polling`. Its commit is no phase: the next poll does not wait for the sink.
 */
type Phase = 'idle' | 'scheduled' | 'loading' | 'queued' | 'polling' | 'resetting';

/** Gets a poll's result. `undelivered`: its error is the sink's or the store's, not the feed's. */
export type PollListener = (result: PollResult, undelivered: boolean) => void;

type Loaded = Outbox | RssSourceError | undefined;

const CANCELLED = new RssSourceError('stopped', 'Cancelled, since the feed was paused, removed or handed over');

/** Those of polls that were not cancelled serve again: a new one costs a tenth of a 304, and on Node 20 outlives it. */
const spareControllers: AbortController[] = [];

/** A feed whose secrets this process lacks is not failed at once: its program may be about to give them. */
const GIVEN_MS = 2000;

/** The one owner of a configured feed's phase, state and status. Only one poll or reset of it runs at a time. */
export class PolledFeed implements Scheduled, OutboxOwner {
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
  #outbox: Outbox | undefined;
  #loading: Promise<Loaded> | undefined;
  /** What its next load waits for. */
  #readAhead: ((key: string) => Promise<void>) | undefined;
  #resetting: { startFrom: FeedSettings['startFrom']; done: Promise<void> } | undefined;
  #controller: AbortController | undefined;
  /** Those who have asked for a poll that has not begun yet. */
  #listeners: PollListener[] | undefined;
  /** From when it is scheduled until its first good poll. */
  #isNew = false;
  /** When it would have been polled but for its host's pause. */
  #heldFrom: number | undefined;
  readonly #history = new PollHistory();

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

  /** Present while its state is in memory. */
  get outbox(): Outbox | undefined {
    return this.#outbox?.isClosed ? undefined : this.#outbox;
  }

  /** Whether it is this task's to poll and write now. */
  get active(): boolean {
    return this.#owned && !this.#paused;
  }

  /** Whether it has been asked to pause since its last change. Outlives a restart. */
  get wasLimited(): boolean {
    return this.#outbox?.state.retryAt !== undefined;
  }

  /** When it would be polled if its host were not paused; never, if it is not scheduled. */
  get wantedAt(): number {
    return this.#phase === 'idle' ? Infinity : (this.#heldFrom ?? this.dueAt);
  }

  get #gone(): boolean {
    return this.#outbox?.state.goneAt !== undefined && !this.#revived;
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
    if (!feed.problem) this.#outbox?.retarget(feed);
    this.#history.startOver();
    for (const listener of listeners ?? []) this.pollNow(listener);
    this.schedule();
  }

  /** The feed is not this task's any more. Resolves once nothing more of it will be written, with what it held. */
  release(): Promise<Found[]> {
    this.#owned = false;
    this.cancel();
    return this.unload();
  }

  /** Resolves once nothing more of it will be written. What it holds is kept for `resume`. */
  async pause(): Promise<void> {
    this.#paused = true;
    this.cancel();
    if (this.#outbox) await this.#stages.committer.pause(this.#outbox);
  }

  resume(): void {
    this.#paused = false;
    this.#obeyStoredPause();
    this.markNeedsReload();
    this.schedule();
  }

  /** Polls again a feed that a 410, its host's pause or a week of failures has stopped. */
  revive(): void {
    const now = Date.now();
    this.#revived ||= this.#gone;
    this.#history.notBefore = 0;
    const wasStopped = this.liftHostPause() || deadPollAt(this.#outbox?.state.failingSince, now, now) > 0;
    this.hostResumed();
    this.schedule();
    if (wasStopped && this.#phase === 'scheduled') this.#stages.scheduler.set(this, now);
  }

  liftHostPause(): boolean {
    return this.#stages.scheduler.retryAfter.lift(this.feed.host, Date.now());
  }

  /** Takes a lifted pause out of the state, where a restart would find it, and goes back to the feed's own time. */
  hostResumed(): void {
    const { outbox } = this;
    if (outbox && (outbox.state.retryAt ?? 0) > Date.now()) {
      outbox.append({ ...outbox.state, retryAt: undefined });
      this.flush();
    }
    if (this.#phase === 'scheduled') this.#stages.scheduler.set(this, this.wantedAt);
  }

  /** Another process may have written its state, which has to be compared with the store's before the next commit. */
  markNeedsReload(): void {
    this.#outbox?.markNeedsReload();
    this.flush();
  }

  /** Has the committer try what the feed holds. */
  flush(): void {
    if (this.#outbox && this.active && this.#phase !== 'resetting') this.#stages.committer.push(this.#outbox);
  }

  /** Saves what was not worth a write of its own, such as new validators, unless a successor has written since. */
  saveValidators(): void {
    if (!this.feed.problem) this.#outbox?.refresh(this.#history.withFailure(this.#outbox.state));
    if (this.active && this.#outbox?.appendStale()) this.flush();
  }

  /** Gives an error if the state is damaged, and nothing if the feed was released meanwhile. Rejects if the store fails. */
  load(): Promise<Loaded> {
    if (this.outbox) return Promise.resolve(this.outbox);
    if (this.#loading) return this.#loading;
    const [{ calls }, readAhead] = [this.#stages.committer, this.#readAhead];
    this.#readAhead = undefined;
    const loading: Promise<Loaded> = (readAhead?.(this.key).then(() => calls.load(this.key)) ?? calls.load(this.key))
      .then((stored) => (this.#loading === loading ? this.#adopt(stored) : undefined))
      .finally(() => {
        if (this.#loading === loading) this.#loading = undefined;
      });
    this.#loading = loading;
    return loading;
  }

  /** Whether changes may be added to this outbox now. */
  accepts(outbox: Outbox): boolean {
    return (
      this.active && !this.feed.problem && outbox === this.#outbox && !outbox.isClosed && this.#phase !== 'resetting'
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
      this.markNeedsReload();
      if (this.#listeners) this.#begin();
      else this.schedule();
    });
  }

  /** Has it polled as soon as its timing allows, unless it is scheduled or busy already. */
  schedule(): void {
    const { scheduler } = this.#stages;
    if (this.#phase === 'idle' && scheduler.running && this.active && !this.#gone) {
      this.#phase = 'scheduled';
      this.#isNew = true;
      scheduler.enter(
        this,
        this.feed.problem ? Date.now() + GIVEN_MS : this.#history.firstPollAt(this.feed.settings.timing, Date.now()),
      );
      this.#stages.push?.scheduled(this);
    }
    this.#changed();
  }

  /** Polls it now, or right after the poll or reset under way, and calls back once all that it holds is committed. */
  pollNow(listener: PollListener): void {
    this.#listeners = this.#listeners?.concat(listener) ?? [listener];
    if (this.#outbox?.needsCommitter) this.flush();
    if (this.#phase !== 'idle' && this.#phase !== 'scheduled') return;
    this.#stages.scheduler.delete(this);
    this.dueAt = Date.now();
    this.#begin();
  }

  /** Ends its poll, and takes it off the schedule. What it has found before stays. */
  cancel(): void {
    this.#stages.scheduler.delete(this);
    this.#controller?.abort(CANCELLED);
    this.#controller = this.#heldFrom = undefined;
    if (this.#phase !== 'resetting') this.#phase = 'idle';
    this.#changed();
    this.#tell(this.#takeListeners(), resultOf(this.feed.publicUrl, { deferred: true }));
  }

  due(): void {
    if (this.#phase === 'scheduled') this.#begin();
  }

  admitted(slot: Slot): void {
    // A cancelled poll stays in its host's queue.
    if (this.#phase === 'queued' && this.#outbox) void this.#poll(this.#outbox, slot);
    else slot.release();
  }

  lateness(now: number): number {
    // A failing feed is reported as that.
    if (this.#phase !== 'queued' || this.#history.failures > 0) return 0;
    return (now - this.dueAt) / graceMs(this.feed.settings.timing, this.dueAt);
  }

  deliveryChanged(error: RssSourceError | undefined): void {
    const { errors } = this.#history;
    if (!error && !errors.delivery) return;
    errors.delivery = error ? errorStatus(error) : null;
    this.#changed();
  }

  transformChanged(error: RssSourceError | undefined): void {
    const { errors } = this.#history;
    const failedBefore = errors.transform?.code;
    errors.transform = error ? errorStatus(error) : null;
    this.#changed();
    this.#stages.reporter.fetched(this.feed.publicUrl, error, failedBefore);
  }

  status(): FeedStatus {
    const { publicUrl: url, id, host } = this.feed;
    return {
      url,
      ...(id === undefined ? {} : { id }),
      state: this.#gone ? 'gone' : this.#paused ? 'paused' : 'active',
      nextPollAt: this.#phase === 'idle' ? null : isoTime(this.dueAt),
      hostPausedUntil: isoTime(this.#stages.scheduler.retryAfter.get(host, Date.now())),
      push: this.#stages.push?.statusOf(this) ?? null,
      ...this.#history.status(this.#outbox),
    };
  }

  /** State is loaded before the feed queues for its host, so that many feeds share one load. */
  #begin(): void {
    if (!this.active || this.#stages.scheduler.closed) this.cancel();
    else if (!this.#listeners && this.#history.notBefore > Date.now()) {
      this.#phase = 'idle';
      this.schedule();
    } else if (this.outbox) {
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
    const stats = this.#history.newStats(this.feed);
    if (ended.delivery) this.deliveryChanged(ended.delivery.error);
    this.#end(ended, stats);
    this.#report(ended, stats, listeners);
  }

  async #poll(outbox: Outbox, slot: Slot): Promise<void> {
    this.#phase = 'polling';
    const listeners = this.#takeListeners();
    const stats = this.#history.newStats(this.feed);
    const controller = spareControllers.pop() ?? new AbortController();
    this.#controller = controller;
    const [{ signal }, stages, feed, now] = [controller, this.#stages, this.feed, Date.now()];
    const { problem, publicUrl: url, host } = feed;
    const refusal = problem ? new RssSourceError('config', problem, { url }) : this.#gone ? goneError(feed) : undefined;
    const deferred = !refusal && (outbox.isClosed || !!stages.scheduler.retryAfter.get(host, now));
    const needsDocument = stages.push?.pollBegan(this, now);
    let polled: Polled = { error: refusal };
    if (refusal || deferred) {
      // With no request to wait for, a long queue of these would stall the event loop.
      await (sliceSpent() ? nextSlice() : undefined);
      slot.release();
    } else {
      stats.lagMs = Math.max(0, now - this.dueAt);
      const { lastHead: previous, lastSuccessAt: seenAt } = this.#history;
      const leastMs = stages.push?.leastIntervalMs(this, now);
      polled = await pollFeed({ stages, feed, outbox, slot, signal, stats, previous, seenAt, needsDocument, leastMs });
    }
    if (signal.aborted) {
      if (polled.appended) this.flush();
      return this.#tell(listeners, resultOf(url, { deferred: true }));
    }
    this.#controller = undefined;
    spareControllers.push(controller);

    const ended: Ended = { error: polled.error, deferred: deferred || outbox.isClosed };
    const appended = (!refusal && !deferred && this.#history.learn(polled, outbox, Date.now())) || polled.appended;
    stages.push?.pollEnded(this, polled, Date.now());
    const hasRetries = !refusal && !deferred && !!outbox.failed?.size;
    const waits = appended || hasRetries || (outbox.isDirty ? listeners : outbox.hasWaitingPolls);
    const delivery = waits ? outbox.deliver(polled.seen) : undefined;
    if (waits || outbox.needsCommitter) this.flush();
    else if (!ended.deferred) this.deliveryChanged(undefined);
    this.#learn(polled);
    this.#end(ended, stats);
    const report = (delivery?: Delivery) => this.#report({ delivery, ...ended }, stats, listeners);
    // Not awaited: through an outage, that would keep this call, and what it read of the document, in memory.
    if (delivery) void delivery.then(report);
    else report(outbox.isDirty ? undefined : { committed: true, emitted: 0 });
  }

  #learn({ movedTo, head, error }: Polled): void {
    if (error?.status === 410 || head) this.#revived = false;
    if (!movedTo || movedTo === this.#history.movedTo) return;
    this.#history.movedTo = movedTo;
    this.#stages.reporter.moved(this.feed, movedTo);
  }

  /** Notes how the poll went and goes on to the next, before any listener runs. */
  #end(ended: Ended, stats: PollStats): void {
    const { error, deferred, delivery } = ended;
    const now = Date.now();
    const failedBefore = this.#history.errors.feed?.code;
    const read = !deferred && !delivery?.error;
    if (read) this.#history.fetched(error, now);
    if (read) this.#heldFrom = undefined;
    stats.consecutiveFailures = this.#history.failures;
    const { scheduler, reporter } = this.#stages;
    this.#phase = 'idle';
    if (this.#listeners) {
      this.dueAt = now;
      this.#begin();
    } else if (scheduler.running && this.active && !this.#gone) {
      this.#phase = 'scheduled';
      const earliest = scheduler.retryAfter.turnOf(this.feed.host, now, this.#history.lastFetchAt);
      const wantedAt = deferred ? Math.min(now, this.wantedAt) : this.#nextPollAt(ended, stats.lagMs, now);
      this.#heldFrom = earliest > Math.max(now, wantedAt) ? wantedAt : undefined;
      scheduler.set(this, Math.max(earliest, wantedAt));
      stats.nextPollInMs = this.dueAt - now;
    }
    this.#changed();
    if (read) reporter.fetched(this.feed.publicUrl, error, failedBefore);
  }

  #nextPollAt(ended: Ended, lagMs: number, now: number): number {
    const { timing } = this.feed.settings;
    const stretch = this.#stages.scheduler.stretch(timing, this.#isNew ? Infinity : lagMs);
    const usual = this.#history.nextPollAt(ended, timing, this.#outbox, now, stretch);
    if (ended.error || ended.delivery?.error) return usual;
    this.#isNew = false;
    const leastMs = this.#stages.push?.leastIntervalMs(this, now);
    return leastMs ? Math.max(usual, firstPollAt(timing, now + leastMs * Math.max(1, stretch))) : usual;
  }

  #report(ended: Ended, stats: PollStats, listeners: PollListener[] | undefined): void {
    const result = resultOf(this.feed.publicUrl, ended);
    if (ended.delivery?.committed) this.#history.committed(result);
    stats.consecutiveFailures ||= this.#history.consecutiveFailures;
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

  #adopt(stored: string | undefined): Loaded {
    try {
      this.#outbox = new Outbox(this.feed, this.key, stored, this, this.#stages);
    } catch (error) {
      return asSourceError(error, 'store');
    }
    this.#history.loaded(this.feed, this.#outbox.state, Date.now());
    this.#obeyStoredPause();
    this.#changed();
    return this.#outbox;
  }

  /** The state of a paused feed cannot be written, so it may still hold a pause that was lifted. */
  #obeyStoredPause(): void {
    const retryAt = this.#outbox?.state.retryAt;
    if (retryAt && !this.#paused) this.#stages.scheduler.retryAfter.set(this.feed.host, retryAt);
  }

  async #overwrite(startFrom: FeedSettings['startFrom']): Promise<void> {
    const [{ committer }, { feed, key }] = [this.#stages, this];
    if (this.#outbox) void committer.pause(this.#outbox);
    // Only a start that differs from the configured one has to be stored.
    const isUsual = startFrom === feed.settings.startFrom;
    const state = isUsual ? null : encodeState(stateAt(startingState(startFrom), feed.address));
    await committer.calls.overwrite({ key, feed, state, records: [] });
    await this.unload();
  }

  /** Drops what was learnt from a state that is deleted, or that another task may change. Gives the unwritten changes. */
  async unload(): Promise<Found[]> {
    const outbox = this.#outbox;
    this.#outbox = this.#loading = undefined;
    this.#revived = false;
    this.#history.clear();
    this.#changed();
    return outbox ? this.#stages.committer.release(outbox) : [];
  }

  #changed(): void {
    const { active } = this;
    const { feed, transform, delivery } = this.#history.errors;
    this.#stages.health.feedChanged(this, active && !!(feed ?? transform), active && !!delivery);
  }
}
