import { backOffMs } from '../runtime/back-off.js';
import { unlessAborted } from '../runtime/deadline.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import type { MemoryBudget } from '../runtime/memory-budget.js';
import { shareNextRun } from '../runtime/shared-run.js';
import type { Commit } from '../types/events.js';
import { AdapterCalls, type CallParts } from './adapter-calls.js';
import { BatchLimits } from './batch-limits.js';
import type { Found } from './change-queue.js';
import type { Batch, Outbox } from './outbox.js';
import type { Prepared } from './records.js';
import { changesToDrop, type Failures, isAtFault, isOutage, NO_FAILURES, withFailure } from './retry-policy.js';

/** How long a stop waits for the transforms of items that the next start will find again. */
const TRANSFORMS_AT_STOP_MS = 1000;
const BACK_OFF_CAP_MS = { running: 5000, stopping: 500 };

/** Is told what has been committed. */
export interface CommitListener {
  /** Anything that the next commit has to wait for. */
  held(): Promise<unknown> | undefined;
  committed(commit: Commit): void;
  written(records: readonly Prepared[]): Promise<void>;
  dropped(outbox: Outbox, records: number): void;
}

export interface CommitterParts extends CallParts {
  budget: MemoryBudget;
  listener: CommitListener;
}

/**
 * Commits the outboxes that are due, many in one commit. Feeds whose commit fails are tried again at once in smaller
 * groups. One that fails alone waits for the back-off, and in an outage all do.
 */
export class Committer {
  readonly calls: AdapterCalls;
  readonly #parts: CommitterParts;
  readonly #limits = new BatchLimits();
  /** Every outbox that has anything unwritten or under way, and its failures since its last commit. */
  readonly #outboxes = new Map<Outbox, Failures>();
  /** Those that are due. Feeds that have failed are kept apart, so that they cannot fail the others. */
  readonly #fresh = new Set<Outbox>();
  readonly #retries = new Set<Outbox>();
  /** Those that are paused, or have failed and wait for the back-off or for their next `push`. */
  readonly #waiting = new Set<Outbox>();
  readonly #workSoon = shareNextRun(
    () => this.#work(),
    (begin) => this.calls.inTurn(begin),
  );
  #committing: { outboxes: readonly Outbox[]; ended: Promise<unknown> } | undefined;
  /** Whether failures are tried again in the background. */
  #retrying: keyof typeof BACK_OFF_CAP_MS | undefined;
  /** The commits that had records, and the commits of one feed that have failed since the last of them. */
  #sinkWrites = 0;
  #failedAlone = 0;
  /** Whether the sink has taken a feed that it had refused among others, since nothing was last due. */
  #isSelective = false;
  #backOff: { at: number; timer: NodeJS.Timeout } | undefined;
  #stopTimer: NodeJS.Timeout | undefined;
  #wakeDrain: (() => void) | undefined;

  constructor(parts: CommitterParts) {
    this.calls = new AdapterCalls(parts);
    this.#parts = parts;
    parts.budget.onChange(() => this.#freeMemory(this.#waiting, false));
  }

  get outboxes(): Outbox[] {
    return [...this.#outboxes.keys()];
  }

  get isOutage(): boolean {
    return isOutage(this.#failedAlone, this.#isSelective);
  }

  start(): void {
    this.#retrying = 'running';
    this.retryNow();
  }

  /** Tries all feeds now, and ends their transforms within `transformsMs`. With `persist`, retries go on. */
  stop(persist: boolean, transformsMs: number): void {
    this.#retrying &&= persist ? 'stopping' : undefined;
    this.retryNow();
    const shortest = Math.min(transformsMs, TRANSFORMS_AT_STOP_MS);
    const hadWaits = new Set(this.outboxes.filter((outbox) => outbox.endWaits()));
    const needsLonger = (outbox: Outbox) => outbox.holdsItemsThatLeft || hadWaits.has(outbox);
    const end = (all: boolean) => {
      for (const outbox of this.outboxes) if (all || !needsLonger(outbox)) outbox.endTransforms();
      if (!all) this.#stopTimer = setTimeout(end, transformsMs - shortest, true);
    };
    this.#stopTimer = setTimeout(end, shortest, false);
  }

  /** Resolves once nothing more will be committed without a `push`. For one caller at a time. */
  async drained(): Promise<void> {
    const isBusy = (outbox: Outbox) => (this.#waiting.has(outbox) ? this.#willRetry(outbox) : outbox.isBusy);
    await this.calls.overwritten;
    for (await this.#workSoon(); this.outboxes.some(isBusy); await this.#workSoon()) {
      await new Promise<void>((resolve) => {
        this.#wakeDrain = resolve;
      });
    }
  }

  /** Stops trying, and ends every poll's wait. */
  abandon(): void {
    this.#retrying = undefined;
    clearTimeout(this.#stopTimer);
    clearTimeout(this.#backOff?.timer);
    for (const outbox of this.outboxes) {
      outbox.endTransforms();
      outbox.interrupt();
    }
    this.calls.resume();
  }

  /** Resumes the outbox, and has it reloaded and committed as far as it is due. */
  push(outbox: Outbox): void {
    if (!this.#retrying || outbox.isPaused) this.#waiting.delete(outbox);
    outbox.resume();
    this.#outboxes.set(outbox, this.#failuresOf(outbox));
    if (!this.#waiting.has(outbox)) this.#laneOf(outbox).add(outbox);
    void this.#workSoon();
  }

  /** Ends the back-off. */
  retryNow(): void {
    clearTimeout(this.#backOff?.timer);
    this.#backOff = undefined;
    for (const outbox of this.#waiting) if (!outbox.isPaused && this.#waiting.delete(outbox)) this.#place(outbox);
    void this.#workSoon();
  }

  /** Keeps the outbox's changes until its next `push`. Resolves once a commit of it that has begun has ended. */
  async pause(outbox: Outbox): Promise<void> {
    outbox.pause();
    if (this.#committing?.outboxes.includes(outbox)) await this.#committing.ended;
    if (!outbox.isPaused) return;
    outbox.interrupt();
    if (outbox.isDirty) this.#outboxes.set(outbox, NO_FAILURES);
    this.#place(outbox);
    this.#freeMemory([outbox], false);
  }

  /** Like `close`, after a commit of it that has begun. Unlike a paused outbox, it never yields its memory meanwhile. */
  async release(outbox: Outbox): Promise<Found[]> {
    this.#waiting.delete(outbox);
    outbox.pause();
    if (this.#committing?.outboxes.includes(outbox)) await this.#committing.ended;
    return this.close(outbox);
  }

  /** Gives up the outbox, without waiting for a commit that has begun. Gives what it still held. */
  close(outbox: Outbox): Found[] {
    const found = outbox.close();
    this.#place(outbox);
    return found;
  }

  async #work(): Promise<void> {
    await this.#parts.listener.held();
    await this.#attempt([...this.#fresh], this.#limits.feeds);
    // A feed that has only just failed does not queue behind those that always do.
    const retries = [...this.#retries].sort((a, b) => this.#failuresOf(a).commits - this.#failuresOf(b).commits);
    await this.#attempt(retries, this.#limits.retryFeeds);
    if (this.#fresh.size + this.#retries.size > 0) void this.#workSoon();
  }

  /** One try for the first of these outboxes: reload, serialize, commit and report. Never rejects. */
  async #attempt(due: readonly Outbox[], most: number): Promise<void> {
    const group = due.slice(0, most);
    const committed = await this.#reload(group.filter(({ needsReload, isPaused }) => needsReload && !isPaused));
    await Promise.all(group.map((outbox) => this.#serialize(outbox)));
    const taken = this.#fitting(group);
    if (taken.length > 0) {
      const batches = Promise.all(taken.map((outbox) => outbox.nextBatch(this.#limits.perFeed)));
      const ended = batches.then((all) => this.#commit(all));
      this.#committing = { outboxes: taken, ended };
      committed.push(...(await ended));
      this.#committing = undefined;
    }
    await this.#parts.listener.written(committed.flatMap(({ records }) => records));
    // Those that did not fit into the commit go first next time.
    const inCommit = new Set(taken);
    for (const outbox of [...group.filter((each) => !inCommit.has(each)), ...taken]) {
      outbox.tellPolls();
      this.#place(outbox);
    }
  }

  /** As many of the outboxes that have a batch as fit into one commit, and at least one. */
  #fitting(outboxes: readonly Outbox[]): Outbox[] {
    const taken: Outbox[] = [];
    const total = { records: 0, bytes: 0 };
    for (const outbox of outboxes) {
      const size = outbox.sizeOfBatch(this.#limits.perFeed);
      if (!size) continue;
      total.records += size.records;
      total.bytes += size.bytes;
      if (taken.length > 0 && !this.#limits.fits(total)) break;
      taken.push(outbox);
    }
    return taken;
  }

  /** A commit that failed may still have gone through; only the store can tell. Gives the batches that did. */
  async #reload(outboxes: readonly Outbox[]): Promise<Batch[]> {
    if (outboxes.length === 0) return [];
    const began = performance.now();
    const loading = this.calls.loadNow(outboxes.map(({ key }) => key));
    const batches: Batch[] = [];
    const reloads = outboxes.map(async (outbox) => {
      const batch = await outbox.reload(loading.then((loaded) => loaded.get(outbox.key)));
      if (batch instanceof RssSourceError) this.#wait([outbox], batch, 0);
      else if (batch) batches.push(batch);
      else if (!outbox.isDirty) outbox.owner.deliveryChanged(undefined);
    });
    // The others that have failed would need the same load.
    await Promise.all(reloads).catch((error: unknown) =>
      this.#wait([...new Set([...outboxes, ...this.#retries])], asSourceError(error, 'store'), 0),
    );
    return this.#settle(batches, began);
  }

  async #serialize(outbox: Outbox): Promise<void> {
    const { monitor, signal } = this.#parts;
    const stalled = (error: RssSourceError) => outbox.owner.deliveryChanged(error);
    try {
      await outbox.serialize(this.#limits.perFeed, (serializing) =>
        monitor.watch('commit', 'The serializer', unlessAborted(serializing, signal), stalled),
      );
    } catch (cause) {
      const error = asSourceError(cause, 'sink');
      if (!outbox.isPaused) monitor.failed('commit', error);
      this.#wait([outbox], error, 1);
    }
  }

  /** Gives the batches if they were committed. */
  async #commit(batches: Batch[]): Promise<Batch[]> {
    const began = performance.now();
    try {
      const refusal = await this.calls.commitNow(batches);
      if (refusal) for (const { outbox } of batches) outbox.replaceRefused(refusal);
      if (refusal) return [];
    } catch (error) {
      this.#commitFailed(batches, asSourceError(error, 'sink'));
      return [];
    }
    this.#limits.committed(performance.now() - began);
    return this.#settle(batches, began);
  }

  /** These batches are committed. */
  #settle(batches: Batch[], began: number): Batch[] {
    const { monitor, listener } = this.#parts;
    const records = batches.reduce((sum, batch) => sum + batch.records.filter(({ output }) => output).length, 0);
    const wasRetry = batches.some(({ outbox }) => this.#failuresOf(outbox).commits > 0);
    for (const batch of batches) {
      batch.outbox.settle(batch);
      this.#outboxes.set(batch.outbox, NO_FAILURES);
    }
    // A commit of state alone says nothing of the sink.
    if (records > 0) {
      if (this.isOutage && this.#retrying) this.retryNow();
      [this.#failedAlone, this.#isSelective] = [0, this.#retries.size > 0 && (wasRetry || this.#isSelective)];
      this.#sinkWrites++;
      monitor.worked('commit');
    }
    if (batches.length > 0)
      listener.committed({ records, feeds: batches.length, durationMs: performance.now() - began });
    return batches;
  }

  #commitFailed(batches: readonly Batch[], error: RssSourceError): void {
    const outboxes = batches.map(({ outbox }) => outbox);
    // A failure that comes with the loss of a partition is no fault of the sink.
    const counts = !outboxes.some(({ isPaused, needsReload }) => isPaused || needsReload);
    if (counts) {
      if (batches.length === 1) this.#failedAlone++;
      this.#limits.failed(batches);
      this.#parts.monitor.failed('commit', error);
    }
    if (!counts || batches.length > 1) for (const outbox of outboxes) this.#failed(outbox, error, batches.length);
    else this.#wait(outboxes, error, 1);
    // Each feed that is due would take another time-out to learn the same.
    if (counts && batches.length === 1 && this.isOutage) {
      this.#wait([...this.#retries, ...(this.#retrying ? [] : this.#fresh)], error, 0);
    }
  }

  #failed(outbox: Outbox, error: RssSourceError, feeds: number): void {
    outbox.markNeedsReload();
    if (outbox.isPaused) return;
    this.#outboxes.set(outbox, withFailure(this.#failuresOf(outbox), error, feeds, this.#sinkWrites));
    outbox.owner.deliveryChanged(error);
  }

  /** Sets failed outboxes aside until the back-off ends. If they get no retry, their polls are told of the error. */
  #wait(outboxes: readonly Outbox[], error: RssSourceError, feeds: number): void {
    for (const outbox of outboxes) {
      this.#failed(outbox, error, feeds);
      this.#waiting.add(outbox);
      if (!this.#willRetry(outbox)) outbox.interrupt(outbox.isPaused ? undefined : error);
      this.#place(outbox);
    }
    this.#freeMemory(outboxes, true);
    const fewest = outboxes.reduce((least, outbox) => Math.min(least, this.#failuresOf(outbox).all), Infinity);
    if (this.#retrying)
      this.#retryAfter(
        backOffMs(Math.max(fewest, this.#failedAlone), 100, BACK_OFF_CAP_MS[this.#retrying], Math.random()),
      );
  }

  #retryAfter(ms: number): void {
    const at = performance.now() + ms;
    if (this.#backOff && this.#backOff.at <= at) return;
    clearTimeout(this.#backOff?.timer);
    this.#backOff = { at, timer: setTimeout(() => this.retryNow(), ms) };
  }

  #willRetry(outbox: Outbox): boolean {
    if (outbox.isPaused || !this.#retrying) return false;
    return this.#retrying === 'running' || (outbox.length > 0 && !isAtFault(this.#failuresOf(outbox)));
  }

  /** Puts the outbox at the end of the set where it now belongs, if any. */
  #place(outbox: Outbox): void {
    this.#fresh.delete(outbox);
    this.#retries.delete(outbox);
    this.#wakeDrain?.();
    if (!outbox.isDirty && !outbox.isBusy) {
      this.#outboxes.delete(outbox);
      this.#waiting.delete(outbox);
    } else if (outbox.isPaused) this.#waiting.add(outbox);
    else if (outbox.isDue && !this.#waiting.has(outbox)) this.#laneOf(outbox).add(outbox);
  }

  #laneOf(outbox: Outbox): Set<Outbox> {
    return this.#failuresOf(outbox).all > 0 ? this.#retries : this.#fresh;
  }

  #failuresOf(outbox: Outbox): Failures {
    return this.#outboxes.get(outbox) ?? NO_FAILURES;
  }

  /** Has feeds that are not being written give way to others. One that is still retried does so only as it fails. */
  #freeMemory(outboxes: Iterable<Outbox>, haveJustFailed: boolean): void {
    const { budget, listener } = this.#parts;
    for (const outbox of budget.contended ? outboxes : []) {
      const failures = this.#failuresOf(outbox);
      const isGivenUp = outbox.isPaused || (!this.#retrying && !this.isOutage);
      const which = (isGivenUp || haveJustFailed) && changesToDrop(isGivenUp, failures, budget.full);
      const records = which ? outbox.discard(which, failures.error) : 0;
      if (records > 0) listener.dropped(outbox, records);
    }
  }
}
