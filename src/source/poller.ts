import { encodeState } from '../dedupe/state.js';
import { RssSourceError } from '../errors.js';
import { DueQueue } from '../schedule/due-queue.js';
import { firstPollAt, nextPollAt, retryPollAt, spread } from '../schedule/next-poll.js';
import { nextSlice, sliceSpent } from '../slices.js';
import type { PollResult } from '../types/events.js';
import type { HealthMonitor } from './health.js';
import { adopt, type Outcome, type Pipeline, Poll } from './poll.js';
import { errorStatus, type Tracked } from './tracked.js';

const CALLED_OFF = new RssSourceError('stopped', 'The poll was called off');
/** A single round gives up on the feeds that remain once this many commits have failed in a row. */
const ROUND_FAILURES = 3;
/** How long a stop may spend on saving validators, which only spare a fetch. */
const FLUSH_MS = 1000;
const FLUSH_FEEDS = 2000;

const deferred = ({ feed }: Tracked): Outcome => ({ result: { url: feed.publicUrl, status: 'deferred', emitted: 0 } });

/** Gives each feed of this task its turns, one at a time: when due, on request, or to delete its state. */
export class Poller {
  readonly #pipeline: Pipeline;
  readonly #health: HealthMonitor;
  readonly #turns = new Set<Promise<unknown>>();
  readonly #rounds = new Set<(error: RssSourceError) => void>();
  #due: DueQueue<Tracked> | undefined;
  #stopped = false;

  constructor(pipeline: Pipeline, health: HealthMonitor) {
    this.#pipeline = pipeline;
    this.#health = health;
  }

  get running(): boolean {
    return this.#due !== undefined;
  }

  /** Loads the state that is not known yet. A feed with damaged state is left to fail in its own poll. */
  async load(feeds: readonly Tracked[], signal: AbortSignal): Promise<void> {
    const { outbox, hosts } = this.#pipeline;
    const loads = feeds.map((tracked) =>
      this.#take(tracked, async (turn) => {
        const stored = await outbox.load(tracked.key, turn).catch((error) => {
          if (!turn.aborted) throw error;
          return undefined;
        });
        if (sliceSpent()) await nextSlice();
        if (turn.aborted) return;
        try {
          adopt(tracked, stored, hosts);
        } catch {
          return;
        }
        this.#health.feedChanged(tracked);
      }),
    );
    await Promise.all(loads);
    signal.throwIfAborted();
  }

  start(feeds: readonly Tracked[]): void {
    this.#due ??= new DueQueue((tracked) => void this.#poll(tracked));
    this.schedule(feeds);
  }

  /** Has feeds polled as soon as their timing allows, and spreads their second polls. */
  schedule(feeds: readonly Tracked[]): void {
    const now = Date.now();
    feeds.forEach((tracked, index) => {
      this.#health.feedChanged(tracked);
      if (tracked.turn || tracked.slot >= 0) return;
      tracked.stretch = spread(index, feeds.length);
      this.#queue(tracked, firstPollAt(tracked.feed.settings.timing, now));
    });
  }

  /** Polls the feeds now. While running it rejects as soon as delivery fails, as those polls go on trying. */
  async round(feeds: readonly Tracked[]): Promise<PollResult[]> {
    let onFailure: (error: RssSourceError) => void = () => {};
    let failure: RssSourceError | undefined;
    const failed = new Promise<never>((_, reject) => {
      onFailure = (error) => {
        failure ??= error;
        if (this.running) reject(error);
        else if (this.#pipeline.outbox.failures >= ROUND_FAILURES) void this.callOff(feeds);
      };
    });
    this.#rounds.add(onFailure);
    try {
      const outcomes = await Promise.race([failed, this.#pollAll(feeds)]);
      failure ??= outcomes.find(({ undelivered }) => undelivered)?.result.error;
      if (failure) throw failure;
      return outcomes.map(({ result }) => result);
    } finally {
      this.#rounds.delete(onFailure);
    }
  }

  deliveryFailed(error: RssSourceError): void {
    for (const onFailure of this.#rounds) onFailure(error);
  }

  /** Ends the feeds' turns and drops their state from memory. Resolves once nothing more of them will be written. */
  callOff(feeds: readonly Tracked[]): Promise<void> {
    for (const tracked of feeds) {
      this.#due?.delete(tracked);
      tracked.turn?.controller.abort(CALLED_OFF);
      tracked.turn = undefined;
      tracked.known = undefined;
      this.#health.feedChanged(tracked);
    }
    this.#pipeline.pressure.wake();
    return this.#pipeline.outbox.sweep();
  }

  /** Deletes a feed's state, after any commit of it that is under way and before its next poll. */
  async erase(tracked: Tracked): Promise<void> {
    void this.callOff([tracked]);
    const parcel = { key: tracked.key, state: null, items: [] };
    const erasing = this.#take(tracked, (signal) => this.#pipeline.outbox.send(parcel, signal));
    try {
      await erasing;
      Object.assign(tracked, { gone: false, failures: 0, lastError: null, lastItemAt: undefined });
    } finally {
      this.schedule([tracked]);
    }
  }

  /** Resolves once every turn has ended, and validators that changed on quiet polls are saved. */
  async stop(feeds: readonly Tracked[], flush: AbortSignal | undefined): Promise<void> {
    this.#stopped = true;
    this.#due?.stop();
    this.#due = undefined;
    for (const { turn } of feeds) turn?.controller.abort(CALLED_OFF);
    this.#pipeline.pressure.wake();
    await this.#pipeline.outbox.sweep();
    await Promise.all(this.#turns);
    if (!flush) return;
    const unsaved = feeds.filter(({ known }) => known?.unsaved);
    for (const end = Date.now() + FLUSH_MS; unsaved.length > 0 && Date.now() < end; ) {
      await Promise.all(unsaved.splice(0, FLUSH_FEEDS).map((tracked) => this.#flush(tracked, flush)));
    }
  }

  async #flush(tracked: Tracked, signal: AbortSignal): Promise<void> {
    const { outbox } = this.#pipeline;
    // A successor may have begun already, and its state must not be overwritten.
    const stored = await outbox.load(tracked.key, signal);
    const { key, known } = tracked;
    if (known && stored === known.stored)
      await outbox.send({ key, state: encodeState(known.state), items: [] }, signal);
  }

  async #pollAll(feeds: readonly Tracked[]): Promise<Outcome[]> {
    const polls: Promise<Outcome>[] = [];
    for (const tracked of feeds) {
      if (sliceSpent()) await nextSlice();
      polls.push(this.#pollNow(tracked));
    }
    return Promise.all(polls);
  }

  async #pollNow(tracked: Tracked): Promise<Outcome> {
    while (tracked.turn) await tracked.turn.ended;
    if (this.#stopped || !tracked.owned || tracked.paused) return deferred(tracked);
    this.#due?.delete(tracked);
    tracked.dueAt = Date.now();
    return this.#poll(tracked);
  }

  #poll(tracked: Tracked): Promise<Outcome> {
    return this.#take(tracked, async (signal) => {
      const poll = new Poll(tracked, this.#pipeline, signal);
      const outcome = await poll.run();
      const failedBefore = tracked.lastError?.code;
      if (!signal.aborted) this.#polled(tracked, outcome);
      else if (outcome.result.emitted === 0) return outcome;
      poll.stats.consecutiveFailures = tracked.failures;
      this.#pipeline.reporter.polled(outcome, poll.stats, failedBefore);
      return outcome;
    });
  }

  #take<T>(tracked: Tracked, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    const done = work(controller.signal);
    const end = () => {
      this.#turns.delete(ended);
      if (tracked.turn?.ended === ended) tracked.turn = undefined;
    };
    const ended = done.then(end, end);
    tracked.turn = { controller, ended };
    this.#turns.add(ended);
    return done;
  }

  #polled(tracked: Tracked, { result: { status, error }, undelivered }: Outcome): void {
    const now = Date.now();
    // The turn ends here, so that a listener can already ask for the next.
    tracked.turn = undefined;
    if (error && !undelivered) {
      tracked.failures++;
      tracked.lastError = errorStatus(error, now);
    } else if (!error && status !== 'deferred') {
      tracked.failures = 0;
      tracked.lastError = null;
      tracked.lastSuccessAt = now;
      // The commit that failed may have gone through after all, and then no other follows to show that all is well.
      if (tracked.undelivered && this.#pipeline.pressure.idle) this.#health.worked('commit');
    }
    if (status !== 'deferred') tracked.undelivered = undelivered === true;
    if (this.#due) this.#queue(tracked, this.#nextPollAt(tracked, status, undelivered, now));
    this.#health.feedChanged(tracked);
  }

  #nextPollAt(tracked: Tracked, status: PollResult['status'], undelivered: boolean | undefined, now: number): number {
    const { timing } = tracked.feed.settings;
    const { stretch, known, lastItemAt, maxAgeMs } = tracked;
    const held = this.#pipeline.hosts.heldUntil(tracked.feed.host, now) ?? now;
    if (status === 'deferred') return held;
    if (undelivered) return now + 1000 + 4000 * Math.random();
    if (status === 'failed') return Math.max(held, retryPollAt(timing, now, tracked.failures, Math.random()));
    tracked.stretch = 1;
    const pace = () => ({
      times: known?.marks.map(({ time }) => time) ?? [],
      lastItemAt,
      restMs: Math.max(maxAgeMs, known?.ttlMs ?? 0),
    });
    return Math.max(held, nextPollAt(timing, now, stretch, pace));
  }

  #queue(tracked: Tracked, dueAt: number): void {
    if (tracked.owned && !tracked.paused && !tracked.gone) this.#due?.set(tracked, dueAt);
  }
}
