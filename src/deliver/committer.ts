import { backOffMs } from '../runtime/back-off.js';
import { unlessAborted } from '../runtime/deadline.js';
import { asSourceError, type RssSourceError } from '../runtime/errors.js';
import type { MemoryBudget } from '../runtime/memory-budget.js';
import { Batcher, type BatcherParts, type Candidate } from './batcher.js';
import type { Found } from './change-queue.js';
import type { Write } from './destination.js';
import type { Batch, Outbox } from './outbox.js';
import type { Prepared } from './records.js';
import { changesToDrop, isAtFault, NO_FAILURES, withFailure } from './retry-policy.js';

/** How long a stop waits for the transforms of items that the next start will find again. */
const TRANSFORMS_AT_STOP_MS = 1000;
/** The longest wait of a feed, and of all feeds together, between two tries. */
const BACK_OFF_CAP_MS = { running: { feed: 5000, all: 2000 }, stopping: { feed: 500, all: 200 } };

/** Is told what has been committed. */
export type CommitListener = BatcherParts['listener'] & {
  written(records: readonly Prepared[]): Promise<void>;
  dropped(outbox: Outbox, records: number): void;
};

export interface CommitterParts extends BatcherParts {
  budget: MemoryBudget;
  listener: CommitListener;
}

/** An outbox that has work, and how its tries have gone. */
class Progress implements Candidate {
  isPaused = false;
  failures = NO_FAILURES;
  /** The feeds in its present commit, and the end of that. */
  feeds = 0;
  commitEnded: Promise<void> | undefined;
  endBackOff: (() => void) | undefined;

  constructor(readonly outbox: Outbox) {}

  get tries(): number {
    return this.failures.all;
  }

  joined(feeds: number, ended: Promise<void>): void {
    this.feeds = feeds;
    this.commitEnded = ended;
  }
}

/** Commits each outbox until it is empty. This is the only place where a commit is tried again. */
export class Committer {
  readonly #parts: CommitterParts;
  readonly #batcher: Batcher;
  readonly #active = new Map<Outbox, Progress>();
  /** Outboxes that keep their changes but are not being tried: paused, or failed with no retry to come. */
  readonly #parked = new Map<Outbox, Progress>();
  readonly #runs = new Set<Promise<void>>();
  /** Whether failures are tried again in the background. If not, a feed's records wait for its next `push`. */
  #retrying: keyof typeof BACK_OFF_CAP_MS | undefined;
  /** Why the sink is down, while no feed is to be tried again. */
  #outage: RssSourceError | undefined;
  #stopTimer: NodeJS.Timeout | undefined;

  constructor(parts: CommitterParts) {
    this.#parts = parts;
    this.#batcher = new Batcher(parts);
    parts.budget.onChange(() => this.#freeMemory());
  }

  /** The outboxes that hold changes. */
  get outboxes(): Outbox[] {
    return [...new Set([...this.#active.keys(), ...this.#parked.keys()])];
  }

  get isOutage(): boolean {
    return this.#batcher.isOutage;
  }

  start(): void {
    this.#setRetrying('running');
    this.#outage = undefined;
  }

  /**
   * Tries all feeds now, and ends their transforms within `transformsMs`. With `persist`, a started committer goes on
   * trying those whose records the sink may yet take.
   */
  stop(persist: boolean, transformsMs: number): void {
    this.#setRetrying(this.#retrying && persist ? 'stopping' : undefined);
    this.#endBackOff();
    const shortest = Math.min(transformsMs, TRANSFORMS_AT_STOP_MS);
    const end = (all: boolean) => {
      for (const outbox of this.#active.keys()) if (all || !outbox.holdsItemsThatLeft) outbox.endTransforms();
      if (!all) this.#stopTimer = setTimeout(end, transformsMs - shortest, true);
    };
    this.#stopTimer = setTimeout(end, shortest, false);
  }

  /** Stops trying, and ends every poll's wait. */
  abandon(): void {
    this.#setRetrying(undefined);
    clearTimeout(this.#stopTimer);
    for (const outbox of this.outboxes) {
      outbox.endTransforms();
      outbox.interrupt();
      void this.pause(outbox);
    }
    this.resumeAll();
  }

  /** Begins no load or commit until `resumeAll`, or for `ms` at most. */
  pauseAll(ms: number): void {
    this.#batcher.pause(ms);
  }

  resumeAll(): void {
    this.#batcher.resume();
    this.#endBackOff();
  }

  load(key: string): Promise<string | undefined> {
    return this.#batcher.load(key);
  }

  overwrite(write: Write): Promise<void> {
    return this.#batcher.overwrite(write);
  }

  /** Reloads the outbox if it needs that, and commits it until it is empty. */
  push(outbox: Outbox): void {
    const progress = this.#progressOf(outbox);
    progress.isPaused = false;
    if (this.#parked.delete(outbox)) this.#outage = undefined;
    outbox.resume();
    outbox.wake();
    if (this.#active.has(outbox)) return;
    this.#active.set(outbox, progress);
    const run = this.#run(progress).finally(() => this.#runs.delete(run));
    this.#runs.add(run);
  }

  /** Keeps the outbox's changes until its next `push`. Resolves once a commit of it that has begun has ended. */
  async pause(outbox: Outbox): Promise<void> {
    const progress = this.#progressOf(outbox);
    progress.isPaused = true;
    progress.endBackOff?.();
    outbox.pause();
    if (progress.commitEnded) await progress.commitEnded;
    if (progress.isPaused) this.#park(progress);
  }

  /** Gives up the outbox, without waiting for a commit that has begun. Gives what it still held. */
  close(outbox: Outbox): Found[] {
    this.#parked.delete(outbox);
    this.#active.get(outbox)?.endBackOff?.();
    return outbox.close();
  }

  /** Resolves once no feed is being tried. */
  async drained(): Promise<void> {
    while (this.#runs.size > 0) await Promise.all(this.#runs);
  }

  #progressOf(outbox: Outbox): Progress {
    return this.#active.get(outbox) ?? this.#parked.get(outbox) ?? new Progress(outbox);
  }

  /** Never rejects. */
  async #run(progress: Progress): Promise<void> {
    const { outbox } = progress;
    let failure: RssSourceError | undefined;
    for (outbox.tellPolls(); !progress.isPaused && outbox.hasWork; outbox.tellPolls()) {
      const wait = outbox.untilDue();
      if (wait) {
        // Its transforms may wait for memory that only a commit would free, and none is to come.
        failure = this.#parts.budget.full ? this.#outage : undefined;
        if (failure) break;
        await wait;
        continue;
      }
      try {
        const batch = outbox.needsReload ? await this.#reload(progress, failure) : await this.#commit(progress);
        if (!batch) continue;
        [progress.failures, failure] = [NO_FAILURES, undefined];
        if (!this.isOutage) this.#outage = undefined;
        await this.#parts.listener.written(batch.records);
      } catch (error) {
        failure = asSourceError(error, 'sink');
        outbox.markNeedsReload();
        if (progress.isPaused || outbox.isClosed) continue;
        outbox.owner.deliveryChanged(failure);
        if (!(await this.#backOff(progress, failure))) break;
      }
    }
    this.#active.delete(outbox);
    if (!progress.isPaused) this.#park(progress, failure);
    if (this.#active.size === 0) this.#batcher.roundEnded();
  }

  /** A commit that failed may still have gone through; only the store can tell. */
  async #reload(progress: Progress, failure: RssSourceError | undefined): Promise<Batch | undefined> {
    const { outbox } = progress;
    progress.feeds = 0;
    const batch = await outbox.reload(() => this.load(outbox.key));
    if (batch) outbox.settle(batch);
    else if (!outbox.isDirty) outbox.owner.deliveryChanged(undefined);
    else this.#discard(outbox, changesToDrop(progress.failures, this.#parts.budget), failure);
    return batch;
  }

  async #commit(progress: Progress): Promise<Batch | undefined> {
    const { outbox } = progress;
    const { monitor, signal } = this.#parts;
    const stalled = (error: RssSourceError) => outbox.owner.deliveryChanged(error);
    progress.feeds = 1;
    try {
      await outbox.prepare(this.#batcher.limits.perFeed, (serializing) =>
        monitor.watch('commit', 'The serializer', unlessAborted(serializing, signal), stalled),
      );
    } catch (error) {
      if (!progress.isPaused) monitor.failed('commit', asSourceError(error, 'sink'));
      throw error;
    }
    return this.#batcher.commit(progress);
  }

  /** Waits before the next try, or tells that there is to be none. */
  async #backOff(progress: Progress, failure: RssSourceError): Promise<boolean> {
    const retrying = this.#retrying;
    progress.failures = withFailure(progress.failures, progress.feeds, this.#batcher.sinkWrites);
    if (!retrying && this.isOutage) this.#outage = failure;
    const isHopeless = retrying === 'stopping' && (isAtFault(progress.failures) || progress.outbox.length === 0);
    // Even then, a feed is tried until it has failed alone, since another may have been the cause.
    if (!retrying || isHopeless) return progress.feeds > 1;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, backOffMs(progress.tries, 100, BACK_OFF_CAP_MS[retrying].feed, Math.random()));
      progress.endBackOff = () => resolve(clearTimeout(timer));
    });
    return true;
  }

  #park(progress: Progress, failure?: RssSourceError): void {
    const { outbox } = progress;
    outbox.interrupt(failure);
    if (!outbox.isDirty) return;
    this.#parked.set(outbox, progress);
    this.#freeMemory();
  }

  /** What nobody is trying to write must not stop the other feeds, unless those cannot be written either. */
  #freeMemory(): void {
    const { budget } = this.#parts;
    if (!budget.contended) return;
    if (this.#outage && budget.full) for (const outbox of this.#active.keys()) outbox.wake();
    for (const [outbox, { isPaused }] of this.#parked) {
      if (isPaused || !this.isOutage) this.#discard(outbox, budget.full ? 'all' : 'overdraft');
      if (!outbox.isDirty) this.#parked.delete(outbox);
    }
  }

  #discard(outbox: Outbox, which: Parameters<Outbox['discard']>[0] | undefined, failure?: RssSourceError): void {
    const records = which && outbox.discard(which, failure);
    if (records) this.#parts.listener.dropped(outbox, records);
  }

  #setRetrying(retrying: keyof typeof BACK_OFF_CAP_MS | undefined): void {
    this.#retrying = retrying;
    this.#batcher.backOffCapMs = retrying && BACK_OFF_CAP_MS[retrying].all;
  }

  #endBackOff(): void {
    for (const { endBackOff } of this.#active.values()) endBackOff?.();
    this.#batcher.endBackOff();
  }
}
