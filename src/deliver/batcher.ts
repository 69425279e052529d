import { backOffMs } from '../runtime/back-off.js';
import { unlessAborted } from '../runtime/deadline.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import { nextTurn } from '../runtime/slices.js';
import type { Commit } from '../types/events.js';
import { BatchLimits } from './batch-limits.js';
import type { Queued } from './change-queue.js';
import type { DeliveryMonitor, Destination, Step, Write } from './destination.js';
import type { Batch, Outbox } from './outbox.js';
import { isOutage } from './retry-policy.js';

const LOAD_KEYS = 2000;

export interface BatcherParts {
  destination: Destination;
  monitor: DeliveryMonitor;
  listener: {
    /** Anything that the next commit has to wait for. */
    held(): Promise<unknown> | undefined;
    committed(commit: Commit): void;
  };
  /** Handed to the adapters, and aborted when the source stops waiting for them. */
  signal: AbortSignal;
}

/** An outbox that asks for a commit. */
export interface Candidate {
  readonly outbox: Outbox;
  readonly isPaused: boolean;
  /** Its failed commits since the last that worked. */
  readonly tries: number;
  /** It is in a commit of so many feeds, which ends with this promise. */
  joined(feeds: number, ended: Promise<void>): void;
}

interface Request<Input, Output> {
  input: Input;
  resolve(output: Output): void;
  reject(error: unknown): void;
}

/** Requests of one kind. They back off together, so that each feed in turn does not hammer a sink that is down. */
class Lane<Input, Output> {
  requests: Request<Input, Output>[] = [];
  failures = 0;
  backOff: NodeJS.Timeout | undefined;
}

type CommitLane = Lane<Candidate, Batch | undefined>;

const bytesOf = ({ records, state }: Write) => records.reduce((sum, { bytes }) => sum + bytes, state?.length ?? 0);

/** Makes one call on the sink and store at a time, each shared by all feeds that are ready for it. */
export class Batcher {
  readonly limits = new BatchLimits();
  /** The longest that a lane backs off. Without it, nothing is tried again in the background. */
  backOffCapMs: number | undefined;
  readonly #parts: BatcherParts;
  readonly #overwrites = new Lane<Write, void>();
  readonly #loads = new Lane<string, string | undefined>();
  readonly #fresh: CommitLane = new Lane();
  readonly #retries: CommitLane = new Lane();
  readonly #lanes: Lane<unknown, never>[] = [this.#overwrites, this.#loads, this.#fresh, this.#retries];
  #isWorking = false;
  /** Set while loads and commits are known to fail, for a reason that should soon be over. */
  #pause: NodeJS.Timeout | undefined;
  #sinkWrites = 0;
  /** Commits of one feed that have failed since the sink last took records. */
  #failedAlone = 0;
  /** Whether a commit has worked after one that failed, in this round of work. */
  #isSelective = false;

  constructor(parts: BatcherParts) {
    this.#parts = parts;
  }

  /** The commits that had records. One of state alone says nothing of the sink. */
  get sinkWrites(): number {
    return this.#sinkWrites;
  }

  get isOutage(): boolean {
    return isOutage(this.#failedAlone, this.#isSelective);
  }

  /** No feed has anything more to commit. */
  roundEnded(): void {
    this.#isSelective = false;
  }

  /** It follows every overwrite that was asked for before. */
  load(key: string): Promise<string | undefined> {
    return this.#request(this.#loads, key);
  }

  /** Replaces or deletes a state, whatever it is. */
  overwrite(write: Write): Promise<void> {
    return this.#request(this.#overwrites, write);
  }

  /** Commits the outbox's next batch and settles it. Gives nothing if the outbox should prepare one again. */
  commit(candidate: Candidate): Promise<Batch | undefined> {
    return this.#request(candidate.tries > 0 ? this.#retries : this.#fresh, candidate);
  }

  /** Begins no call until `resume`, or for `ms` at most. */
  pause(ms: number): void {
    this.#pause ??= setTimeout(() => this.resume(), ms);
  }

  /** Ends a pause and every back-off. */
  resume(): void {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    this.endBackOff();
  }

  endBackOff(): void {
    for (const lane of this.#lanes) {
      clearTimeout(lane.backOff);
      lane.backOff = undefined;
      lane.failures = 0;
    }
    void this.#work();
  }

  #request<Input, Output>(lane: Lane<Input, Output>, input: Input): Promise<Output> {
    const done = new Promise<Output>((resolve, reject) => lane.requests.push({ input, resolve, reject }));
    void this.#work();
    return done;
  }

  async #work(): Promise<void> {
    if (this.#isWorking) return;
    this.#isWorking = true;
    const isDue = ({ requests, backOff }: Lane<unknown, never>) => requests.length > 0 && !backOff && !this.#pause;
    // Polls that end in the same turn of the event loop share a commit.
    for (await nextTurn(); this.#lanes.some(isDue); await nextTurn()) {
      if (isDue(this.#loads) && !isDue(this.#overwrites)) await this.#load();
      await this.#parts.listener.held();
      if (isDue(this.#overwrites)) await this.#overwrite();
      if (isDue(this.#fresh)) await this.#commit(this.#fresh, this.limits.feeds);
      if (!isDue(this.#retries)) continue;
      // A feed that has only just failed does not queue behind those that always do.
      this.#retries.requests.sort((a, b) => a.input.tries - b.input.tries);
      await this.#commit(this.#retries, this.limits.retryFeeds);
    }
    this.#isWorking = false;
  }

  async #load(): Promise<void> {
    const { monitor } = this.#parts;
    const requests = this.#loads.requests.splice(0, LOAD_KEYS);
    try {
      const loaded = await this.#loadKeys(requests.map(({ input }) => input));
      this.#loads.failures = 0;
      monitor.worked('load');
      for (const { input, resolve, reject } of requests) {
        const state = loaded.get(input);
        if (state instanceof RssSourceError) reject(state);
        else resolve(state);
      }
    } catch (cause) {
      const error = asSourceError(cause, 'store');
      if (!this.#pause) monitor.failed('load', error);
      this.#fail(this.#loads, requests, error);
    }
  }

  async #overwrite(): Promise<void> {
    const requests = this.#overwrites.requests.splice(0, this.limits.feeds);
    const writes = requests.map(({ input }) => input);
    try {
      // The Kafka store takes a state only for a key that has been loaded since it last changed hands.
      const replaced = writes.filter(({ state }) => state !== null).map(({ key }) => key);
      if (replaced.length > 0) await this.#loadKeys(replaced);
      await this.#write(writes);
      for (const { resolve } of requests) resolve();
    } catch (cause) {
      const error = asSourceError(cause, 'store');
      this.#parts.monitor.failed('commit', error);
      for (const { reject } of requests) reject(error);
    }
  }

  async #commit(lane: CommitLane, mostFeeds: number): Promise<void> {
    const taken = this.#take(lane, mostFeeds);
    const requests = [...taken.keys()];
    if (requests.length === 0) return;
    const making = Promise.all([...taken].map(([{ input }, queued]) => input.outbox.nextBatch(queued)));
    const ended = making.then((batches) => this.#commitBatches(lane, requests, batches));
    for (const { input } of requests) input.joined(requests.length, ended);
    await ended;
  }

  /** Takes as many feeds from the front of a lane as fit into a commit, and at least one. */
  #take(lane: CommitLane, mostFeeds: number) {
    const { perFeed, records: mostRecords, bytes: mostBytes } = this.limits;
    const taken = new Map<CommitLane['requests'][number], Queued[]>();
    let [seen, records, bytes] = [0, 0, 0];
    for (const request of lane.requests) {
      const { outbox, isPaused } = request.input;
      const queued = isPaused ? undefined : outbox.prepared(perFeed);
      if (queued) {
        const { left, present } = outbox.state;
        records += queued.length;
        bytes += queued.reduce((sum, { prepared }) => sum + (prepared?.bytes ?? 0), left.length + present.length);
        if (taken.size > 0 && (taken.size >= mostFeeds || records > mostRecords || bytes > mostBytes)) break;
        taken.set(request, queued);
      } else request.resolve(undefined);
      seen++;
    }
    lane.requests.splice(0, seen);
    return taken;
  }

  async #commitBatches(lane: CommitLane, requests: CommitLane['requests'], batches: Batch[]): Promise<void> {
    try {
      const refusal = await this.#write(batches, () => {
        for (const [index, { input }] of requests.entries()) input.outbox.settle(batches[index] as Batch);
      });
      for (const [index, { input, resolve }] of requests.entries()) {
        if (refusal) input.outbox.replaceRefused(refusal);
        resolve(refusal ? undefined : batches[index]);
      }
    } catch (cause) {
      const error = asSourceError(cause, 'sink');
      // A failure that comes with the loss of a partition is no fault of the sink.
      if (!requests.some(({ input }) => input.isPaused || input.outbox.needsReload)) {
        if (requests.length === 1) this.#failedAlone++;
        const bytes = batches.reduce((sum, batch) => sum + bytesOf(batch), 0);
        this.limits.failed(requests.length, bytes);
        this.#parts.monitor.failed('commit', error);
      }
      this.#fail(lane, requests, error);
      // Each feed that waits would take another time-out to learn the same.
      if (requests.length === 1 && this.isOutage && !this.backOffCapMs)
        this.#fail(lane, lane.requests.splice(0), error);
    }
  }

  #loadKeys(keys: readonly string[]) {
    const { destination, signal } = this.#parts;
    return this.#call('load', 'Loading state', () => destination.load([...new Set(keys)], signal));
  }

  /** Commits, and calls `settle` before it reports that. If the broker refuses records, it gives them instead. */
  async #write(writes: readonly Write[], settle?: () => void) {
    const { destination, monitor, listener, signal } = this.#parts;
    const began = performance.now();
    const refusal = await this.#call('commit', 'A commit', () => destination.commit(writes, signal));
    if (refusal?.refused.length === 0)
      throw new RssSourceError('store', "The broker refused a feed's state as too large");
    if (refusal) return refusal;
    const durationMs = performance.now() - began;
    const records = writes.reduce((sum, write) => sum + write.records.filter(({ output }) => output).length, 0);
    settle?.();
    this.limits.committed(durationMs);
    if (records > 0) {
      this.#sinkWrites++;
      this.#isSelective ||= this.#fresh.failures + this.#retries.failures > 0;
      this.#failedAlone = 0;
      this.endBackOff();
      monitor.worked('commit');
    }
    listener.committed({ records, feeds: writes.length, durationMs });
    return undefined;
  }

  /** Awaits an adapter, but no longer than the source does when it stops. */
  #call<T>(step: Step, what: string, call: () => Promise<T>): Promise<T> {
    const { monitor, signal } = this.#parts;
    signal.throwIfAborted();
    return monitor.watch(step, what, unlessAborted(call(), signal));
  }

  #fail(lane: Lane<unknown, never>, requests: Request<unknown, never>[], error: RssSourceError): void {
    for (const { reject } of requests) reject(error);
    if (++lane.failures < 2 || !this.backOffCapMs) return;
    const resume = () => {
      lane.backOff = undefined;
      void this.#work();
    };
    lane.backOff = setTimeout(resume, backOffMs(lane.failures, 25, this.backOffCapMs, 0));
  }
}
