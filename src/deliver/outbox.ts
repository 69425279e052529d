import { crc32 } from 'node:zlib';
import type { Feed } from '../config/feed.js';
import {
  type Change,
  differsBeyondHashes,
  encodeState,
  type FeedState,
  mergeChanges,
  NO_STATE,
  type Outcome,
  presentItems,
  settle,
  shareTexts,
  stateAt,
  type Wait,
  withFields,
} from '../dedupe/index.js';
import { decodeState } from '../legacy/index.js';
import { RssSourceError } from '../runtime/errors.js';
import type { OwnedReservation } from '../runtime/memory-budget.js';
import { runAtOnce, runInSlices } from '../runtime/slices.js';
import type { Limits } from './batch-limits.js';
import { ChangeQueue, type Found, foundOf, outcomeOf, type Queued, type QueueParts } from './change-queue.js';
import type { Write } from './destination.js';
import type { Refusal } from './link.js';
import type { Prepared } from './records.js';
import { type Delivery, WaitingPolls } from './waiting-polls.js';

export interface OutboxOwner {
  /** Has the committer look at the outbox. */
  flush(): void;
  /** Told why the sink or store has not taken the feed's records, and with no error that it has. */
  deliveryChanged(error: RssSourceError | undefined): void;
  /** Told when a transform has failed, and with no error once no item waits to be tried again. */
  transformChanged(error: RssSourceError | undefined): void;
}

/** One feed's part of a commit. */
export interface Batch extends Write {
  readonly outbox: Outbox;
  readonly state: string;
  readonly taken: readonly Queued[];
  /** Of each item's last version in it. */
  readonly outcomes: readonly Outcome[];
  readonly sequence: number;
  /** The outbox's state when the batch was taken, and that state with the outcomes entered. */
  readonly before: FeedState;
  readonly after: FeedState;
  readonly counts: Counts;
}

type Counts = Pick<FeedState, 'sent' | 'lastItemAt'>;

/** How long records wait for those behind them to share their commit, and for the retry of a failed item. */
const WAIT_MS = { toShare: 100, forRetry: 1000 };
/** Each commit encodes all that is still unsent, so a long queue waits a millisecond for every so many changes. */
const CHANGES_A_MS = 20;

/** Stands in for a stored state, which would double what a feed costs in memory. */
const checksumOf = (stored: string | undefined) =>
  stored === undefined ? -1 : crc32(stored) * 2 ** 20 + (stored.length % 2 ** 20);

/**
 * The only writer of one feed's state. It holds the state that polls compare with, which counts every queued change as
 * written, and the queue itself. Whatever has to reach the store gets the next sequence number.
 */
export class Outbox {
  readonly key: string;
  readonly owner: OutboxOwner;
  readonly #parts: QueueParts;
  #feed: Feed;
  #state = NO_STATE;
  /** Apart from the state, so that a commit does not change what a poll is comparing with. */
  #counts: Counts = NO_STATE;
  #merges = 0;
  #storedChecksum = -1;
  #sequence = 0;
  /** The last number that the stored state knows of, and the last that calls for a commit even with no record. */
  #storedSequence = 0;
  #requestedSequence = 0;
  /** These two are absent while they would be empty, which for most feeds is nearly always. */
  #queue: ChangeQueue | undefined;
  #polls: WaitingPolls | undefined;
  /** Runs while a commit that could begin waits for more transforms. */
  #linger: NodeJS.Timeout | 'over' | undefined;
  #toldError: RssSourceError | undefined;
  /** A batch that is being committed, or whose commit failed and may still have gone through. */
  #unconfirmed: Batch | undefined;
  #needsReload = false;
  #isStale = false;
  #status: 'running' | 'paused' | 'stopping' | 'closed' = 'running';

  /** Throws if `stored` is damaged. */
  constructor(feed: Feed, key: string, stored: string | undefined, owner: OutboxOwner, parts: QueueParts) {
    this.#feed = feed;
    this.key = key;
    this.owner = owner;
    this.#parts = parts;
    this.#open(stored);
  }

  get feed(): Feed {
    return this.#feed;
  }

  get state(): FeedState {
    return this.#state;
  }

  /** Counts the times that the state took in what another process had seen. */
  get merges(): number {
    return this.#merges;
  }

  get counts(): Counts {
    return this.#counts;
  }

  /** The number of changes that wait for a transform or the sink. */
  get length(): number {
    return this.#queue?.queued.length ?? 0;
  }

  /** The items on which a transform has failed, or which it has postponed. */
  get failed(): (Pick<ReadonlySet<number>, 'has' | 'size'> & { failures: number }) | undefined {
    return this.#queue?.retries;
  }

  /** When the oldest change in memory was found. */
  get unwrittenSince(): number {
    return this.#queue?.changes.reduce((since, { arrival }) => Math.min(since, arrival.at), Infinity) ?? Infinity;
  }

  /** Whether a change waits whose item is not in the feed's last document. */
  get holdsItemsThatLeft(): boolean {
    const present = this.length > 0 ? presentItems(this.#state) : undefined;
    return this.#queue?.queued.some(({ change }) => !present?.has(change.origin.item)) === true;
  }

  /** Whether the store lacks something that it must have. */
  get isDirty(): boolean {
    return this.#storedSequence < this.#sequence || this.length > 0;
  }

  /** Whether the store has to be asked before the next commit. */
  get needsReload(): boolean {
    return this.#needsReload;
  }

  get needsCommitter(): boolean {
    return this.isDirty || this.#needsReload;
  }

  /** Whether a poll waits, or records were written that no poll has been told of. */
  get hasWaitingPolls(): boolean {
    return this.#polls !== undefined;
  }

  /** Whether a stop may lose changes. One that is stored as unsent is safe while its item is in the feed. */
  get isAtRisk(): boolean {
    return this.length > 0 && (this.#canCommit || this.#storedSequence < this.#sequence || this.holdsItemsThatLeft);
  }

  get isClosed(): boolean {
    return this.#status === 'closed';
  }

  get isPaused(): boolean {
    return this.#status === 'paused';
  }

  /** Whether a reload or a commit is due. */
  get isDue(): boolean {
    const isLingering = this.#queue?.isTransforming && this.#linger !== 'over';
    return !this.isPaused && (this.#needsReload || (this.#canCommit && !isLingering));
  }

  /** Whether it is due, or will be once its transforms have ended. */
  get isBusy(): boolean {
    return this.isDue || this.#queue?.isTransforming === true;
  }

  /** All up to this number is committed, but for the failed items. */
  get #committedSequence(): number {
    const queued = this.#queue?.queued ?? [];
    return queued.reduce((last, { sequence }) => Math.min(last, sequence - 1), this.#storedSequence);
  }

  get #canCommit(): boolean {
    const wanted = this.length > 0 ? this.#requestedSequence : this.#sequence;
    return this.#storedSequence < wanted || this.#queue?.isReady === true;
  }

  /** What a change of this item waits for, if it has one. */
  waitOf(item: number): Wait | undefined {
    return this.#queue?.waitOf(item);
  }

  /** Adds what a poll has found against `state`, at this time, and the state that follows. Takes over the reservation. */
  append(next: FeedState, found: Found = { changes: [] }, at = Date.now(), reservation?: OwnedReservation): void {
    this.#state = next;
    this.#enqueue(found, at, ++this.#sequence, reservation);
  }

  /** For a state that is not worth a commit of its own, such as one with new validators. */
  refresh(next: FeedState): void {
    this.#isStale ||= differsBeyondHashes(this.#state, next);
    this.#state = next;
  }

  /** The feed has new options or a new URL, under the same key. What is queued stays. */
  retarget(feed: Feed): void {
    this.#feed = feed;
    this.refresh(stateAt(this.#state, feed.address));
  }

  /** Has what `refresh` was given stored, unless another process has written since. Tells whether there is any. */
  appendStale(): boolean {
    if (!this.#isStale || this.isDirty) return false;
    this.append(this.#state);
    this.markNeedsReload();
    return true;
  }

  /** Adds those of the changes, found against another state, that this one has not seen. */
  merge(found: readonly Found[], sequence = this.#sequence + 1): void {
    this.#merges++;
    const now = Date.now();
    const all = found.flatMap(({ changes }) => changes);
    const merged = runAtOnce(mergeChanges(this.#state, all, this.#feed.settings, now));
    if (merged.changes.size === 0) return;
    this.#state = merged.state;
    this.#sequence++;
    for (const { changes, ...poll } of found) {
      this.#enqueue({ ...poll, changes: changes.flatMap((change) => merged.changes.get(change) ?? []) }, now, sequence);
    }
  }

  /**
   * Gives the failed items another try, and resolves once those tries and all that was added so far are committed.
   * `seen` is the state if a poll has just shown it to be true of the feed.
   */
  deliver(seen?: FeedState): Promise<Delivery> {
    return new Promise((done) => {
      const tries = this.#queue?.retry(seen);
      const poll = { sequence: tries ? Infinity : this.#sequence, done };
      this.#polls ??= new WaitingPolls();
      this.#polls.add(poll);
      void tries?.then(() => {
        poll.sequence = this.#sequence;
        this.#dropExcess();
        this.owner.flush();
      });
    });
  }

  /** Makes the records of the next batch, if one is due. */
  async serialize(limits: Limits, watch: (serializing: Promise<Prepared>) => Promise<Prepared>): Promise<void> {
    if (this.isDue && !this.#needsReload) await this.#queue?.serialize(limits, watch);
  }

  /** The size of the next batch with its state, or nothing if none can be taken now. */
  sizeOfBatch(limits: Limits): Limits | undefined {
    const taken = this.#queue?.serialized(limits) ?? [];
    if (!this.isDue || this.#needsReload || (this.#queue?.isReady && taken.length === 0)) return undefined;
    const stateBytes = this.#state.left.length + this.#state.present.length;
    return { records: taken.length, bytes: taken.reduce((sum, one) => sum + (one.prepared?.bytes ?? 0), stateBytes) };
  }

  /** The batch's commit ends in `settle`, `replaceRefused` or `markNeedsReload`. */
  async nextBatch(limits: Limits): Promise<Batch> {
    const [{ key, feed, state: before }, sequence, now] = [this, this.#sequence, Date.now()];
    const taken = this.#queue?.serialized(limits) ?? [];
    const records = taken.map(({ prepared }) => prepared as Prepared);
    const inBatch = new Set(taken);
    const last = taken.filter(({ next }) => !next || !inBatch.has(next));
    const outcomes = last.filter(({ isReport }) => !isReport).map(outcomeOf);
    const remaining = this.#queue?.changes.filter((queued) => !inBatch.has(queued)).map(({ found }) => found) ?? [];
    const failing = this.#queue?.retries.notesWithout(last.filter(({ next }) => !next).map(({ change }) => change));
    const written = records.filter(({ result }) => result === 'written').length;
    const { sent = 0, lastItemAt } = this.#counts;
    const counts = { sent: sent + written, lastItemAt: written > 0 ? now : lastItemAt };
    this.#isStale = false;
    const { state: after, stored } = await runInSlices(settle(before, outcomes, remaining, now));
    const state = encodeState(withFields(stored, { failing, ...counts }));
    if (stored === after) shareTexts(after, state);
    this.#unconfirmed = { outbox: this, key, feed, state, records, taken, outcomes, sequence, before, after, counts };
    return this.#unconfirmed;
  }

  /** The batch is committed. Call `tellPolls` once its records have been reported. */
  settle(batch: Batch): void {
    const { taken, records, outcomes, before, after } = batch;
    this.#unconfirmed = undefined;
    this.#endLinger();
    this.#counts = batch.counts;
    if (this.isClosed) return;
    this.#storedChecksum = checksumOf(batch.state);
    this.#storedSequence = batch.sequence;
    this.#queue?.committed(taken);
    if (this.#state === before) this.#state = after;
    else this.#applyOutcomes(outcomes);
    this.#polls ??= new WaitingPolls();
    for (const [index, { sequence }] of taken.entries())
      if (records[index]?.result === 'written') this.#polls.written(sequence);
    this.#dropExcess();
    this.owner.deliveryChanged(undefined);
  }

  /** The broker has refused records of the last commit, and nothing of that was written. */
  replaceRefused(refusal: Refusal): void {
    this.#unconfirmed = undefined;
    this.#queue?.replaceRefused(refusal);
  }

  /** Ends the committer's look at the outbox, and the wait of the polls whose changes are committed. */
  tellPolls(): void {
    const queue = this.#queue;
    this.#startLinger();
    const transformError = queue?.retries.errorOf(this.#feed);
    if (transformError !== this.#toldError && !this.isClosed) this.owner.transformChanged(transformError);
    this.#toldError = transformError;
    this.#polls?.tell(this.#committedSequence, { committed: true, transformError });
    if (this.#polls?.isEmpty) this.#polls = undefined;
    if (queue?.queued.length === 0 && queue.retries.size === 0) this.#queue = undefined;
  }

  /** Ends the wait of all polls. What they found stays. */
  interrupt(error?: RssSourceError): void {
    this.#polls?.tell(Infinity, { committed: false, error });
  }

  /** The store may hold something else: a commit that failed may have gone through, or another process have written. */
  markNeedsReload(): void {
    this.#needsReload = !this.isClosed;
  }

  /**
   * Compares with what the store holds. Gives the unconfirmed batch if that went through after all; it is then to be settled.
   * If another process has written, its state takes the place of this one, and the queued changes are merged into it.
   */
  async reload(loading: Promise<string | RssSourceError | undefined>): Promise<Batch | RssSourceError | undefined> {
    // Cleared first, so that a call of `markNeedsReload` during the load leads to another reload.
    this.#needsReload = false;
    const stored = await loading;
    if (stored instanceof RssSourceError) return stored;
    const [checksum, batch] = [checksumOf(stored), this.#unconfirmed];
    this.#unconfirmed = undefined;
    if (batch && checksum === checksumOf(batch.state)) return batch;
    if (checksum === this.#storedChecksum || this.isClosed) return undefined;
    const old = this.#queue;
    // The polls that wait now wait for all of these changes.
    const sequence = this.#committedSequence + 1;
    try {
      this.#open(stored);
    } catch {
      // The feed's next poll loads the state again, and reports what is wrong with it.
      return void this.close();
    }
    this.#storedSequence = this.#sequence;
    this.merge(foundOf(old?.changes ?? []), sequence);
    old?.close();
    return undefined;
  }

  /**
   * Frees memory by dropping all changes, or those from the one that exceeds the budget on. The next poll finds them
   * again if they are still in the feed. Gives their number.
   */
  discard(which: 'all' | 'overdraft', error?: RssSourceError): number {
    const from = which === 'overdraft' ? this.#queue?.overdrawn() : undefined;
    if (which === 'overdraft' && !from) return 0;
    const dropped = this.#queue?.drop(from) ?? [];
    // If that batch did go through, the reload takes its state for another process's.
    this.#unconfirmed = undefined;
    this.#markUnsent(dropped);
    if (this.length === 0) this.#storedSequence = this.#sequence;
    this.interrupt(error);
    return dropped.length;
  }

  /** Aborts the transforms until `resume`. */
  pause(): void {
    if (!this.isClosed) this.#halt('paused');
  }

  resume(): void {
    if (this.#status !== 'paused') return;
    this.#status = 'running';
    this.#queue?.resume();
  }

  /** The source stops, so postponed items are written as they are. Tells whether there are any. */
  endWaits(): boolean {
    return this.#queue?.endWaits()?.then(() => this.owner.flush()) !== undefined;
  }

  /** Aborts the transforms for good. One more commit stores their items as unsent, so that the next start looks for them. */
  endTransforms(): void {
    if (this.#status !== 'running') return;
    this.#requestedSequence = this.#sequence;
    this.#halt('stopping');
    this.owner.flush();
  }

  /** Gives up the outbox, and gives what it still held. */
  close(): Found[] {
    const found = foundOf(this.#queue?.changes ?? []);
    this.#queue?.close();
    this.#queue = undefined;
    this.#storedSequence = this.#sequence;
    this.#needsReload = this.#isStale = false;
    this.#halt('closed');
    this.interrupt();
    return found;
  }

  #open(stored: string | undefined): void {
    const { publicUrl, address } = this.#feed;
    const state = stateAt(stored === undefined ? NO_STATE : decodeState(stored, publicUrl), address);
    this.#state = state;
    this.#counts = { sent: state.sent, lastItemAt: state.lastItemAt };
    this.#storedChecksum = checksumOf(stored);
    this.#isStale = false;
    this.#queue = state.failing ? this.#newQueue(state.failing) : undefined;
  }

  #newQueue(failing?: FeedState['failing']): ChangeQueue {
    const requestCommit = () => (this.#requestedSequence = ++this.#sequence);
    const transformed = () => (this.isDue ? this.owner.flush() : this.#startLinger());
    const isGone = () => this.#state.goneAt !== undefined;
    const owner = { feed: () => this.#feed, isGone, requestCommit, transformed };
    return new ChangeQueue(this.#parts, owner, this.#status !== 'running', failing);
  }

  #enqueue(found: Found, at: number, sequence: number, reservation?: OwnedReservation): void {
    if (found.changes.length > 0) {
      this.#queue ??= this.#newQueue();
      this.#queue.add(found, at, sequence, reservation ?? this.#parts.runner.budget.reserve());
    } else reservation?.release();
  }

  /** Enters outcomes in the state. The items' later versions have taken them in already. */
  #applyOutcomes(outcomes: readonly Outcome[]): void {
    const last = outcomes.filter(({ change, result }) => result === 'dropped' || !this.#queue?.has(change.origin.item));
    this.#state = runAtOnce(settle(this.#state, last, [], Date.now())).state;
  }

  #markUnsent(dropped: readonly Queued[] = []): void {
    const first = new Map<number, Change>(dropped.toReversed().map(({ found }) => [found.origin.item, found]));
    if (first.size > 0) this.#applyOutcomes([...first.values()].map((change) => ({ change, result: 'dropped' })));
  }

  /** Failed items may leave memory once the store has their notes, by which their loss is reported. */
  #dropExcess(): void {
    if (this.#storedSequence >= this.#requestedSequence) this.#markUnsent(this.#queue?.dropExcess());
  }

  /** Lets a commit that could begin wait a moment for the transforms under way. */
  #startLinger(): void {
    if (this.#linger || !this.#canCommit || !this.#queue?.isTransforming) return;
    const ms = this.#queue.isRetrying ? WAIT_MS.forRetry : Math.max(WAIT_MS.toShare, this.length / CHANGES_A_MS);
    this.#linger = setTimeout(() => {
      this.#linger = 'over';
      this.owner.flush();
    }, ms);
  }

  #endLinger(): void {
    if (this.#linger !== 'over') clearTimeout(this.#linger);
    this.#linger = undefined;
  }

  #halt(status: 'paused' | 'stopping' | 'closed'): void {
    this.#status = status;
    this.#queue?.halt();
    this.#endLinger();
  }
}
