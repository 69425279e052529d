import type { Feed } from '../config/feed.js';
import { type Change, type FeedState, lostItemReport, nextAfter, type Outcome } from '../dedupe/index.js';
import type { Served } from '../fetch/types.js';
import type { OwnedReservation } from '../runtime/memory-budget.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import { FeedTransforms, type TransformClient } from '../transform/feed-transforms.js';
import { type HeldBytes, LOST_MESSAGE, TransformRetries } from '../transform/retries.js';
import type { Transformed, TransformRunner } from '../transform/runner.js';
import type { Limits } from './batch-limits.js';
import type { Refusal } from './link.js';
import { bytesOfChange, type Prepared, type RecordMaker } from './records.js';

/** The changes that one poll found, and the response headers that their records get. */
export interface Found {
  changes: readonly Change[];
  promoted?: Record<string, string>;
  /** For the pages that transforms fetch. It has only the origin of the URL. */
  served?: Served;
}

/** What the changes of one poll share. Its reservation shrinks as they leave. */
interface Arrival extends Omit<Found, 'changes'> {
  at: number;
  reservation: OwnedReservation;
  bytes: number;
}

export interface Queued {
  change: Change;
  readonly arrival: Arrival;
  readonly bytes: number;
  sequence: number;
  /** `due` until the transforms have given a result. Absent if it needs none. */
  transformed?: Transformed | 'due';
  prepared?: Prepared;
  /** Whether an earlier version of its item is queued. Until that one has left, its own `kind` is not known. */
  isBlocked: boolean;
  next?: Queued;
  /** Whether it only reports a lost item, and is no change of the state. */
  isReport?: boolean;
}

export interface QueueParts {
  runner: TransformRunner;
  maker: RecordMaker;
  held: HeldBytes;
}

/** The outbox, as its queue sees it. */
export interface QueueOwner {
  feed(): Feed;
  /** Whether a 410 has ended the feed's polls, and so its retries. */
  isGone(): boolean;
  /** Has the state stored although no record may be ready, and gives the sequence number of that commit. */
  requestCommit(): number;
  /** A transform has ended. */
  transformed(): void;
}

/** One feed's transformed records may take this share of the memory budget, so that a slow one cannot fill it. */
const FEED_SHARE = 1 / 8;

const itemOf = ({ change }: Queued) => change.origin.item;
const isReady = ({ transformed, isBlocked }: Queued) => transformed !== 'due' && !isBlocked;
const bytesOfRecord = ({ result }: Transformed) => (result.type === 'record' ? result.bytes : 0);

/** Groups neighbouring changes by the poll that found them. */
export function foundOf(queued: readonly Queued[]): Found[] {
  const found: (Found & { changes: Change[] })[] = [];
  for (const [index, { change, arrival }] of queued.entries()) {
    const { promoted, served } = arrival;
    if (arrival === queued[index - 1]?.arrival) found.at(-1)?.changes.push(change);
    else found.push({ changes: [change], promoted, served });
  }
  return found;
}

/**
 * One feed's changes, in order, on their way to becoming records. An item on which a transform fails leaves the queue
 * for `retries`, and comes back at the front.
 */
export class ChangeQueue implements TransformClient<Queued> {
  readonly retries: TransformRetries<Queued>;
  readonly #parts: QueueParts;
  readonly #owner: QueueOwner;
  #queue: Queued[] = [];
  /** Each item's last version in the queue. */
  readonly #last = new Map<number, Queued>();
  #transforms: FeedTransforms<Queued> | undefined;
  #recordBytes = 0;
  #halted: boolean;

  constructor(parts: QueueParts, owner: QueueOwner, halted: boolean, failing?: FeedState['failing']) {
    this.retries = new TransformRetries(failing, parts.held);
    this.#parts = parts;
    this.#owner = owner;
    this.#halted = halted;
  }

  get queued(): readonly Queued[] {
    return this.#queue;
  }

  /** All changes in memory, each item's in order: the failed ones, and those in the queue. */
  get changes(): Queued[] {
    return this.retries.held.concat(this.#queue.filter(({ isReport }) => !isReport));
  }

  /** Whether the first change can become a record now. */
  get isReady(): boolean {
    return this.#queue[0] !== undefined && isReady(this.#queue[0]);
  }

  get isTransforming(): boolean {
    return this.#transforms?.isBusy === true;
  }

  get isRetrying(): boolean {
    return this.#transforms?.isRetrying === true;
  }

  /** Whether a version of this change's item is queued. */
  has({ origin }: Change): boolean {
    return this.#last.has(origin.item);
  }

  /** Takes over the reservation. */
  add({ changes, promoted, served }: Found, at: number, sequence: number, reservation: OwnedReservation): void {
    const arrival: Arrival = { promoted, served, at, reservation, bytes: 0 };
    const hasTransforms = this.#owner.feed().settings.transforms.length > 0;
    for (const change of changes) {
      const queued: Queued = { change, arrival, bytes: bytesOfChange(change), sequence, isBlocked: false };
      arrival.bytes += queued.bytes;
      const earlier = this.#last.get(itemOf(queued));
      const failed = this.retries.take(itemOf(queued));
      if (failed) this.#supersede(failed, queued);
      if (earlier) [earlier.next, queued.isBlocked] = [queued, true];
      if (hasTransforms && !change.skip) queued.transformed = 'due';
      // A failed item that is found again, as after a restart, must not hold up the others.
      const hasFailed = !earlier && !change.skip && this.retries.failedSince(change) !== undefined;
      if (hasFailed) this.retries.hold(queued);
      else this.#push(queued);
    }
    reservation.settle(arrival.bytes);
  }

  /**
   * Gives each failed item another try, and resolves when those have ended. `seen` is the state if a poll has just
   * shown it to be true of the feed; items that are then lost are reported.
   */
  retry(seen: FeedState | undefined): Promise<unknown> | undefined {
    const { size } = this.retries;
    const lost = seen && size > 0 ? this.retries.review(seen, (item) => this.#last.has(item), Date.now()) : [];
    if (lost.length > 0 || this.retries.size < size) {
      const sequence = this.#owner.requestCommit();
      const arrival = { at: Date.now(), reservation: this.#parts.runner.budget.reserve(), bytes: 0 };
      for (const note of lost) {
        const change = lostItemReport(note, this.#owner.feed(), LOST_MESSAGE);
        this.#push({ change, arrival, bytes: 0, sequence, isBlocked: false, isReport: true });
      }
    }
    const idle = this.#halted ? [] : this.retries.held.filter((queued) => !this.#transforms?.has(queued));
    return idle.length > 0 ? Promise.all(idle.map((queued) => this.#running().retry(queued))) : undefined;
  }

  /** Gives the postponed items that do not outlast a stop their last run, and resolves when those have ended. */
  endWaits(): Promise<unknown> | undefined {
    const ending = this.#halted ? [] : this.retries.stop();
    for (const queued of ending) this.#transforms?.abort(queued);
    return ending.length > 0 ? Promise.all(ending.map((queued) => this.#running().retry(queued))) : undefined;
  }

  /** Aborts the transforms. Records behind an unfinished one are made again, since their memory could not be freed. */
  halt(): void {
    this.#halted = true;
    this.#transforms?.close();
    this.#transforms = undefined;
    const first = this.#queue.findIndex(({ transformed }) => transformed === 'due');
    for (const queued of first < 0 ? [] : this.#queue.slice(first)) if (queued.transformed) this.#clearRecord(queued);
  }

  resume(): void {
    if (!this.#halted) return;
    this.#halted = false;
    for (const queued of this.#queue) if (queued.transformed === 'due') this.#running().add(queued);
  }

  /** Makes records of the first changes. If some are made, a failure of the serializer waits until they have left. */
  async serialize(limits: Limits, watch: (serializing: Promise<Prepared>) => Promise<Prepared>): Promise<void> {
    let bytes = 0;
    for (const [index, queued] of this.#queue.slice(0, limits.records).entries()) {
      if (sliceSpent()) await nextSlice();
      if (bytes >= limits.bytes || !isReady(queued)) return;
      try {
        const { change, arrival, transformed, isReport } = queued;
        const result = typeof transformed === 'object' ? transformed.result : undefined;
        const made =
          queued.prepared ?? this.#parts.maker.make(change, this.#owner.feed(), { ...arrival, result, isReport });
        queued.prepared = made instanceof Promise ? await watch(made) : made;
        bytes += queued.prepared.bytes;
      } catch (error) {
        if (index > 0) return;
        throw error;
      }
    }
  }

  /** The first changes that have their records, within the limits but for the very first. */
  serialized(limits: Limits): Queued[] {
    let bytes = 0;
    const end = this.#queue.findIndex(({ prepared }, index) => {
      bytes += prepared?.bytes ?? 0;
      return !prepared || (index > 0 && (index >= limits.records || bytes > limits.bytes));
    });
    return this.#queue.slice(0, end < 0 ? undefined : end);
  }

  /** Puts a dead letter, or nothing, in place of each record that the broker has refused. */
  replaceRefused({ refused, fits }: Refusal): void {
    const all = new Set(refused);
    for (const queued of this.#queue) {
      const { change, prepared } = queued;
      if (prepared?.wire && all.has(prepared.wire)) queued.prepared = this.#parts.maker.refused(change, prepared, fits);
    }
  }

  /** Takes out the changes of a commit, which lets the next version of each item go on. */
  settled(outcomes: ReadonlyMap<Queued, Outcome>): void {
    this.#queue = this.#queue.filter((queued) => !outcomes.has(queued));
    for (const [queued, outcome] of outcomes) {
      this.retries.settled(itemOf(queued));
      this.#leave(queued, queued.isReport ? { ...outcome, result: 'written' } : outcome);
      this.#release(queued);
    }
    this.#transforms?.begin();
  }

  /** Drops the queue from this change on, or all changes, and gives them. */
  drop(from?: Queued): Queued[] {
    const wasHalted = this.#halted;
    this.halt();
    // A later change that stayed could make the next document seem to join, and so hide the gap.
    const failed = this.retries.held.filter(({ arrival }) => !from || arrival.at >= from.arrival.at);
    for (const queued of failed) this.retries.take(itemOf(queued));
    const dropped = failed.concat(this.#queue.splice(from ? this.#queue.indexOf(from) : 0));
    for (const queued of dropped) this.#release(queued);
    this.#last.clear();
    for (const queued of this.#queue) this.#last.set(itemOf(queued), queued);
    for (const last of this.#last.values()) last.next = undefined;
    if (!wasHalted) this.resume();
    return dropped.filter(({ isReport }) => !isReport);
  }

  close(): void {
    this.halt();
    this.drop();
  }

  /** Drops the failed items that there is no room to keep, and gives them. */
  dropExcess(): Queued[] {
    const excess = this.retries.takeExcess((queued) => this.#transforms?.has(queued) === true);
    for (const queued of excess) this.#release(queued);
    return excess;
  }

  /** The first change that holds the one reservation that may exceed the memory budget. */
  overdrawn(): Queued | undefined {
    const holdsIt = ({ arrival, transformed }: Queued) =>
      arrival.reservation.isOverdrawn() || (typeof transformed === 'object' && transformed.isOverdrawn());
    return this.#queue.find(holdsIt);
  }

  mayBegin({ isBlocked }: Queued): boolean {
    return !isBlocked && this.#recordBytes < this.#parts.runner.budget.limit * FEED_SHARE;
  }

  inputOf(queued: Queued) {
    const [{ change, arrival }, feed] = [queued, this.#owner.feed()];
    const record = () => this.#parts.maker.recordOf(change, feed, arrival.promoted);
    const mayWait = (forMs: number) => !this.#owner.isGone() && this.retries.mayWait(queued, forMs, Date.now());
    return { feed, served: arrival.served, record, mayWait, givenUpFor: this.retries.givenUpFor(change) };
  }

  done(queued: Queued, transformed: Transformed): void {
    const isRetry = this.#last.get(itemOf(queued)) !== queued && !queued.next;
    let { result } = transformed;
    const message =
      result.type === 'failed' && !queued.next && this.retries.failed(queued.change, result.cause, Date.now());
    if (message) result = { type: 'skipped', reason: 'transform', message };
    if (result.type === 'postponed' && !queued.next) this.retries.postponed(queued.change, result.reason, Date.now());
    if (result.type === 'failed' || result.type === 'postponed') {
      transformed.release();
      if (!isRetry) this.#setAside(queued);
    } else {
      queued.transformed = { ...transformed, result };
      this.#recordBytes += bytesOfRecord(transformed);
      if (isRetry) this.#takeBack(queued);
    }
    this.#owner.transformed();
  }

  #push(queued: Queued): void {
    this.#queue.push(queued);
    this.#last.set(itemOf(queued), queued);
    if (queued.transformed && !this.#halted) this.#running().add(queued);
  }

  /** The first try has failed. The item waits for the next poll, unless it has a later version by now. */
  #setAside(queued: Queued): void {
    this.#queue.splice(this.#queue.indexOf(queued), 1);
    this.#leave(queued, { change: queued.change, result: 'dropped' });
    if (queued.next) this.#release(queued);
    else this.retries.hold(queued);
    this.#owner.requestCommit();
  }

  /** A retry has given a result. It goes behind those that did so before, and ahead of what has not been tried. */
  #takeBack(queued: Queued): void {
    this.retries.take(itemOf(queued));
    queued.sequence = this.#owner.requestCommit();
    const place = this.#queue.findIndex((other) => !this.retries.has(itemOf(other)) || !isReady(other));
    this.#queue.splice(place < 0 ? this.#queue.length : place, 0, queued);
    this.#last.set(itemOf(queued), queued);
  }

  #supersede(failed: Queued, next: Queued): void {
    this.#transforms?.abort(failed);
    next.change = nextAfter({ change: failed.change, result: 'dropped' }, next.change);
    this.#release(failed);
  }

  #leave(queued: Queued, outcome: Outcome): void {
    const { next } = queued;
    if (next) Object.assign(next, { change: nextAfter(outcome, next.change), isBlocked: false });
    else this.#last.delete(itemOf(queued));
  }

  #clearRecord(queued: Queued): void {
    const { transformed } = queued;
    queued.transformed = 'due';
    if (typeof transformed !== 'object') return;
    this.#recordBytes -= bytesOfRecord(transformed);
    transformed.release();
  }

  #release(queued: Queued): void {
    const { arrival } = queued;
    this.#clearRecord(queued);
    arrival.bytes -= queued.bytes;
    if (arrival.bytes > 0) arrival.reservation.settle(arrival.bytes);
    else arrival.reservation.release();
  }

  #running(): FeedTransforms<Queued> {
    this.#transforms ??= new FeedTransforms(this.#parts.runner, this);
    return this.#transforms;
  }
}
