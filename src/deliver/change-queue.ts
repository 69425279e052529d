import type { Feed } from '../config/feed.js';
import {
  type Change,
  type FeedState,
  lostItemReport,
  nextAfter,
  type Outcome,
  SKIP_REASONS,
  type Wait,
} from '../dedupe/index.js';
import type { Served } from '../fetch/types.js';
import type { OwnedReservation } from '../runtime/memory-budget.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import { young } from '../runtime/young.js';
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
  /** As dedupe found it, which takes the earlier versions in memory for written. */
  found: Change;
  /** The same, given what has become of those. It is brought up to date whenever its `kind` is needed. */
  change: Change;
  readonly arrival: Arrival;
  readonly bytes: number;
  sequence: number;
  /** `due` until the transforms have given a result. Absent if it needs none. */
  transformed?: Transformed | 'due';
  prepared?: Prepared;
  /** The versions of its item before and after it, while they are in memory. */
  previous?: Queued;
  next?: Queued;
  /** Whether it only reports a lost item, and is no change of the state. */
  isReport?: boolean;
  /** Whether it has come back from a retry. */
  isRequeued?: boolean;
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
const isReady = ({ transformed }: Queued) => transformed !== 'due';
const bytesOfRecord = ({ result }: Transformed) => (result.type === 'record' ? result.bytes : 0);

/** What becomes of a change, as far as that is known by now. */
export function outcomeOf({ change, transformed, prepared, isReport }: Queued): Outcome {
  const made = typeof transformed === 'object' ? transformed.result : undefined;
  if (made?.type === 'filtered') return { change, result: 'filtered', cause: made.place };
  const skip = prepared ? prepared.skipped : made?.type === 'skipped' ? made : undefined;
  if (!skip || isReport) return { change, result: 'written' };
  return { change, result: 'skipped', cause: SKIP_REASONS.indexOf(skip.reason) + 1 };
}

/** Decides whether a change is `new`, by what becomes of the version before it. */
function updateKind(queued: Queued): void {
  const change = queued.previous ? nextAfter(outcomeOf(queued.previous), queued.found) : queued.found;
  if (change.kind !== queued.change.kind) queued.prepared = undefined;
  queued.change = change;
}

/** Groups neighbouring changes by the poll that found them. */
export function foundOf(queued: readonly Queued[]): Found[] {
  const found: (Found & { changes: Change[] })[] = [];
  for (const [index, { found: change, arrival }] of queued.entries()) {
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
  /** How many changes at the front have come back from a retry. */
  #requeued = 0;
  /** Each item's last version in memory. */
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

  /** All changes in memory, each item's in order: those in the queue, and the failed ones. */
  get changes(): Queued[] {
    return this.#queue.filter(({ isReport }) => !isReport).concat(this.retries.held);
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

  /** Whether a version of the item is in memory. */
  has(item: number): boolean {
    return this.#last.has(item);
  }

  /** What the item's last version in memory waits for. */
  waitOf(item: number): Wait | undefined {
    if (this.retries.has(item)) return 'retry';
    const last = this.#last.get(item);
    return last && (isReady(last) ? 'sink' : 'transform');
  }

  /** Takes over the reservation. */
  add({ changes, promoted, served }: Found, at: number, sequence: number, reservation: OwnedReservation): void {
    const arrival: Arrival = { promoted, served, at, reservation, bytes: 0 };
    const hasTransforms = this.#owner.feed().settings.transforms.length > 0;
    for (const change of changes) {
      const queued = young<Queued>({ found: change, change, arrival, bytes: bytesOfChange(change), sequence });
      arrival.bytes += queued.bytes;
      this.#link(queued);
      const superseded = this.retries.take(itemOf(queued));
      if (superseded) this.#remove(superseded, 'dropped');
      if (hasTransforms && !change.skip) queued.transformed = 'due';
      // A failed item that is found again, as after a restart, must not hold up the others.
      if (!change.skip && this.retries.failedSince(change) !== undefined) this.retries.hold(queued);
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
        this.#push(this.#link({ found: change, change, arrival, bytes: 0, sequence, isReport: true }));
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
      updateKind(queued);
      try {
        const { change, arrival, transformed, isReport } = queued;
        const result = typeof transformed === 'object' ? transformed.result : undefined;
        const context = { promoted: arrival.promoted, result, isReport };
        const made = queued.prepared ?? this.#parts.maker.make(change, this.#owner.feed(), context);
        queued.prepared = made instanceof Promise ? await watch(made) : made;
        bytes += queued.prepared.bytes;
      } catch (error) {
        if (index > 0) return;
        throw error;
      }
    }
  }

  /** The first changes that have their records: as many as the limits allow, and at least one. */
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

  /** Takes out the changes of a commit. */
  committed(taken: readonly Queued[]): void {
    const all = new Set(taken);
    this.#setQueue(this.#queue.filter((queued) => !all.has(queued)));
    for (const queued of taken) {
      if (!queued.next) this.retries.settled(itemOf(queued));
      this.#remove(queued, outcomeOf(queued).result);
    }
    this.#transforms?.begin();
  }

  /** Drops the queue from this change on, or all changes, and gives them. */
  drop(from?: Queued): Queued[] {
    const wasHalted = this.#halted;
    this.halt();
    const index = from ? this.#queue.indexOf(from) : 0;
    const queued = new Set(this.#queue.slice(index));
    // A later change that stayed could make the next document seem to join, and so hide the gap.
    const isLater = ({ arrival, previous }: Queued) =>
      !from || arrival.at >= from.arrival.at || (previous && queued.has(previous));
    const failed = this.retries.held.filter(isLater);
    for (const each of failed) this.retries.take(itemOf(each));
    this.#setQueue(this.#queue.slice(0, index));
    const dropped = [...queued, ...failed];
    for (const each of dropped.toReversed()) this.#remove(each, 'dropped');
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
    for (const queued of excess) this.#remove(queued, 'dropped');
    return excess;
  }

  /** The first change that holds the one reservation that may exceed the memory budget. */
  overdrawn(): Queued | undefined {
    const holdsIt = ({ arrival, transformed }: Queued) =>
      arrival.reservation.isOverdrawn() || (typeof transformed === 'object' && transformed.isOverdrawn());
    return this.#queue.find(holdsIt);
  }

  /** An edit waits for the version before, since a transform may go by whether its record is `new`. */
  mayBegin(queued: Queued): boolean {
    const hasRoom = queued === this.#queue[0] || this.#recordBytes < this.#parts.runner.budget.limit * FEED_SHARE;
    return hasRoom && queued.previous?.transformed !== 'due';
  }

  holdsOverdraft({ arrival }: Queued): boolean {
    return arrival.reservation.isOverdrawn();
  }

  inputOf(queued: Queued) {
    updateKind(queued);
    const [{ change, arrival }, feed] = [queued, this.#owner.feed()];
    const record = () => this.#parts.maker.recordOf(change, feed, arrival.promoted);
    const mayWait = (forMs: number) => !this.#owner.isGone() && this.retries.mayWait(queued, forMs, Date.now());
    return { feed, served: arrival.served, record, mayWait, givenUpFor: this.retries.givenUpFor(change) };
  }

  done(queued: Queued, transformed: Transformed, isRetry: boolean): void {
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
      if (isRetry) this.#requeue(queued);
    }
    this.#owner.transformed();
  }

  #link(queued: Queued): Queued {
    queued.previous = this.#last.get(itemOf(queued));
    if (queued.previous) queued.previous.next = queued;
    this.#last.set(itemOf(queued), queued);
    return queued;
  }

  #push(queued: Queued): void {
    this.#queue.push(queued);
    if (queued.transformed && !this.#halted) this.#running().add(queued);
  }

  #setQueue(queue: Queued[]): void {
    this.#queue = queue;
    for (this.#requeued = 0; queue[this.#requeued]?.isRequeued; ) this.#requeued++;
  }

  /** The first try has failed. The item waits for the next poll, unless it has a later version by now. */
  #setAside(queued: Queued): void {
    this.#queue.splice(this.#queue.indexOf(queued), 1);
    if (queued.next) this.#remove(queued, 'dropped');
    else this.retries.hold(queued);
    this.#owner.requestCommit();
  }

  /** A retry has given a result. It goes ahead of the first tries, unless its item has an earlier version among them. */
  #requeue(queued: Queued): void {
    this.retries.take(itemOf(queued));
    queued.sequence = this.#owner.requestCommit();
    queued.isRequeued = !queued.previous;
    this.#queue.splice(queued.isRequeued ? this.#requeued++ : this.#queue.length, 0, queued);
  }

  /** Frees a change's memory, and has the item's next version take in what became of it. */
  #remove(queued: Queued, result: Outcome['result']): void {
    const { previous, next, arrival } = queued;
    if (previous) previous.next = next;
    if (next) {
      next.previous = previous;
      next.found = nextAfter({ change: queued.found, result }, next.found);
    } else if (previous) this.#last.set(itemOf(queued), previous);
    else this.#last.delete(itemOf(queued));
    this.#transforms?.abort(queued);
    this.#clearRecord(queued);
    arrival.bytes -= queued.bytes;
    if (arrival.bytes > 0) arrival.reservation.settle(arrival.bytes);
    else arrival.reservation.release();
  }

  #clearRecord(queued: Queued): void {
    const { transformed } = queued;
    queued.transformed = 'due';
    if (typeof transformed !== 'object') return;
    this.#recordBytes -= bytesOfRecord(transformed);
    transformed.release();
  }

  #running(): FeedTransforms<Queued> {
    this.#transforms ??= new FeedTransforms(this.#parts.runner, this);
    return this.#transforms;
  }
}
