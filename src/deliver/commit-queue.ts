import { backOffMs } from '../runtime/back-off.js';
import { unlessAborted } from '../runtime/deadline.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import type { MemoryBudget } from '../runtime/memory-budget.js';
import { nextTurn } from '../runtime/slices.js';
import type { TransformStage } from '../transform/stage.js';
import type { Commit } from '../types/events.js';
import { BatchLimits } from './batch-limits.js';
import type { DeliveryMonitor, Destination, Step } from './destination.js';
import type { FeedBuffer, Leftovers, Write } from './feed-buffer.js';
import { Job } from './job.js';
import type { Refusal } from './link.js';
import type { Prepared, RecordMaker } from './records.js';

const LOAD_KEYS = 2000;
/**
 * Without retries in the background, this many feeds in a row that fail alone are taken for an outage. It takes more
 * once the sink has been seen to refuse some feeds and take others.
 */
const OUTAGE_FAILURES = { usually: 5, ifSelective: 20 };
/** How long a stop waits for the transforms of items that the next start will find again. */
const TRANSFORMS_AT_STOP_MS = 1000;
const LONGEST_BACK_OFF_MS = { running: 5000, stopping: 500 };

/** Is told what has been committed. */
export interface CommitListener {
  /** Anything that the next commit has to wait for. */
  held(): Promise<unknown> | undefined;
  committed(commit: Commit): void;
  written(records: readonly Prepared[]): Promise<void>;
  dropped(buffer: FeedBuffer, records: number): void;
}

export interface QueueParts {
  destination: Destination;
  maker: RecordMaker;
  stage: TransformStage;
  budget: MemoryBudget;
  monitor: DeliveryMonitor;
  listener: CommitListener;
  /** Handed to the adapters, and aborted when the source stops waiting for them. */
  signal: AbortSignal;
}

/**
 * No literal: having seen thousands of loads wait, V8 would make all requests in old space, where each would keep its
 * commit's records until a full collection.
 */
class Request<Input, Output> {
  constructor(
    readonly input: Input,
    readonly resolve: (output: Output) => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

/** Requests of one kind. They back off together, so that an outage is not hammered by each feed in turn. */
interface Lane<Input, Output> {
  requests: Request<Input, Output>[];
  failures: number;
  backOff: NodeJS.Timeout | undefined;
}

type Committed = ReturnType<FeedBuffer['committed']>;
type CommitLane = Lane<Job, Committed | undefined>;

const lane = <Input, Output>(): Lane<Input, Output> => ({ requests: [], failures: 0, backOff: undefined });

/**
 * Takes feeds' buffers to the sink and store. It runs one load or commit at a time, each shared by all feeds that are
 * ready, and is the only place where one is tried again.
 */
export class CommitQueue {
  readonly #parts: QueueParts;
  readonly #limits = new BatchLimits();
  readonly #jobs = new Map<FeedBuffer, Job>();
  readonly #runs = new Set<Promise<void>>();
  /** Feeds that keep their changes but are not being tried: paused, or failed with no retry to come. */
  readonly #parked = new Map<FeedBuffer, Job>();
  /** Overwrites under way, which a load of their key has to follow. */
  readonly #overwrites = new Map<string, Promise<void>>();
  readonly #loads = lane<string, string | undefined>();
  readonly #fresh: CommitLane = lane();
  readonly #retries: CommitLane = lane();
  /** Whether failures are tried again in the background. If not, a feed's records wait for its next `push`. */
  #retrying: keyof typeof LONGEST_BACK_OFF_MS | undefined;
  #pumping = false;
  /** Set while loads and commits are known to fail, for a reason that should soon be over. */
  #pause: NodeJS.Timeout | undefined;
  #committing: { jobs: readonly Job[]; ended: Promise<void> } | undefined;
  /** Commits that had records. One of state alone says nothing of the sink. */
  #writes = 0;
  /** Commits of one feed that have failed since the last of those. */
  #failures = 0;
  /** Whether a commit has worked after one that failed, since the queue was last empty. */
  #selective = false;
  /** Why the sink is `down`, while no feed is to be tried again. */
  #outage: RssSourceError | undefined;
  #stopTimer: NodeJS.Timeout | undefined;

  constructor(parts: QueueParts) {
    this.#parts = parts;
    parts.budget.onChange(() => this.#freeMemory());
  }

  /** The number of records that wait. */
  get length(): number {
    let records = 0;
    for (const buffer of new Set([...this.#jobs.keys(), ...this.#parked.keys()])) records += buffer.length;
    return records;
  }

  /** Whether so many feeds have failed in a row that the cause cannot lie with them. */
  get down(): boolean {
    return this.#failures >= OUTAGE_FAILURES[this.#selective ? 'ifSelective' : 'usually'];
  }

  start(): void {
    this.#retrying = 'running';
    this.#outage = undefined;
  }

  /** Tries all feeds now. With `persist`, a started queue goes on trying those whose records the sink may yet take. */
  stop(persist: boolean): void {
    this.#retrying &&= persist ? 'stopping' : undefined;
    this.#parts.destination.link?.endBackOff();
    this.#tryAllNow();
    // The other half is for the commit.
    const longest = this.#parts.stage.settings.stopTimeoutMs / 2;
    const shortest = Math.min(longest, TRANSFORMS_AT_STOP_MS);
    const end = (all: boolean) => {
      for (const buffer of this.#jobs.keys()) if (all || !buffer.holdsItemsThatLeft) buffer.transforming?.halt(true);
      if (!all) this.#stopTimer = setTimeout(end, longest - shortest, true);
    };
    this.#stopTimer = setTimeout(end, shortest, false);
  }

  /** Begins no load or commit until `resumeAll`, or for `ms` at most. */
  pauseAll(ms: number): void {
    this.#pause ??= setTimeout(() => this.resumeAll(), ms);
  }

  resumeAll(): void {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    this.#tryAllNow();
  }

  load(key: string): Promise<string | undefined> {
    const overwrite = this.#overwrites.get(key);
    return overwrite ? overwrite.then(() => this.load(key)) : this.#request(this.#loads, key);
  }

  /** Sees the buffer's changes through to their commit, and clears any doubt of it. */
  push(buffer: FeedBuffer): void {
    const job = this.#jobOf(buffer);
    job.paused = false;
    if (this.#parked.delete(buffer)) this.#outage = undefined;
    buffer.transforming?.wake();
    if (this.#jobs.has(buffer) || !(buffer.dirty || buffer.doubtful)) return;
    this.#jobs.set(buffer, job);
    const earlier = buffer.overwrites && this.#overwrites.get(buffer.key);
    const run = (earlier ? earlier.then(() => this.#run(job)) : this.#run(job)).finally(() => {
      this.#runs.delete(run);
      if (this.#overwrites.get(buffer.key) === run) this.#overwrites.delete(buffer.key);
    });
    this.#runs.add(run);
    if (buffer.overwrites) this.#overwrites.set(buffer.key, run);
  }

  /** Keeps the buffer's changes until its next `push`. Resolves once a commit of it that has begun has ended. */
  async pause(buffer: FeedBuffer): Promise<void> {
    const job = this.#jobOf(buffer);
    const committing = this.#halt(job);
    if (committing) await committing;
    if (job.paused) this.#park(job);
  }

  /** Like `pause`, but for good. Gives what the buffer still held. */
  async remove(buffer: FeedBuffer): Promise<Leftovers> {
    this.#parked.delete(buffer);
    await this.#halt(this.#jobOf(buffer));
    this.#parked.delete(buffer);
    return buffer.discard();
  }

  /** Stops trying, and ends every poll's wait. */
  abandon(): void {
    this.#retrying = undefined;
    clearTimeout(this.#stopTimer);
    for (const { transforming } of [...this.#jobs.keys(), ...this.#parked.keys()]) transforming?.halt(true);
    for (const job of this.#jobs.values()) {
      job.paused = true;
      job.buffer.interrupt();
    }
    this.resumeAll();
  }

  /** Resolves once no feed is being tried. */
  async drained(): Promise<void> {
    while (this.#runs.size > 0) await Promise.all(this.#runs);
  }

  #jobOf(buffer: FeedBuffer): Job {
    return this.#jobs.get(buffer) ?? this.#parked.get(buffer) ?? new Job(buffer);
  }

  /** Gives the end of the job's commit, if one has begun. */
  #halt(job: Job): Promise<void> | undefined {
    job.paused = true;
    job.wake?.();
    job.buffer.transforming?.halt(false);
    return this.#committing?.jobs.includes(job) ? this.#committing.ended : undefined;
  }

  /** One feed's way, however many commits and tries that takes. Never rejects. */
  async #run(job: Job): Promise<void> {
    const { buffer } = job;
    let failure: RssSourceError | undefined;
    while (!job.paused && (buffer.doubtful || buffer.dirty)) {
      buffer.transforming?.resume(this.#parts);
      const wait = buffer.doubtful ? undefined : buffer.waitForTransforms();
      // Its transforms wait for memory that only a commit would free, and none is to come.
      if (wait && this.#outage && this.#parts.budget.full) {
        buffer.transforming?.halt(false);
        this.#park(job, this.#outage);
        break;
      }
      if (wait) {
        await wait;
        continue;
      }
      // One commit more stores what a stop leaves untransformed as unsent, so that the next start looks for it.
      const isLast = !buffer.doubtful && buffer.isCutShort;
      try {
        const committed = buffer.doubtful ? await this.#check(job, failure) : await this.#commit(job);
        if (!committed) continue;
        job.committed();
        await this.#parts.listener.written(committed.records);
        committed.tellPolls();
        if (!isLast) continue;
        this.#park(job);
        break;
      } catch (error) {
        failure = asSourceError(error, 'sink');
        if (job.paused) continue;
        buffer.owner?.deliveryChanged(failure);
        if (await this.#backOff(job)) continue;
        this.#park(job, failure);
        break;
      }
    }
    this.#jobs.delete(buffer);
    this.#selective &&= this.#jobs.size > 0;
  }

  async #check(job: Job, failure: RssSourceError | undefined): Promise<Committed | undefined> {
    const { buffer } = job;
    if (await buffer.check(() => this.load(buffer.key))) return buffer.committed();
    if (!buffer.dirty) buffer.owner?.deliveryChanged(undefined);
    // Only now is it certain that no write of it is pending.
    const { budget, listener } = this.#parts;
    if (job.isAtFault && budget.full) this.#drop(buffer, failure);
    else if (job.keepsFailing && budget.contended) listener.dropped(buffer, buffer.undoOverdraft(failure));
    return undefined;
  }

  async #commit(job: Job): Promise<Committed | undefined> {
    const { buffer } = job;
    const { maker, monitor, signal } = this.#parts;
    // The Kafka store takes a state only for a key that has been loaded since it last changed hands.
    if (buffer.overwrites === 'replace') await this.#request(this.#loads, buffer.key);
    try {
      await buffer.prepare(this.#limits.perFeed, ({ change, poll, progress }) => {
        const making = maker.make(change, buffer.feed, poll.promoted, progress);
        if (!(making instanceof Promise)) return making;
        const stalled = (error: RssSourceError) => buffer.owner?.deliveryChanged(error);
        return monitor.watch('commit', 'The serializer', unlessAborted(making, signal), stalled);
      });
    } catch (error) {
      job.tried(1);
      buffer.doubt();
      if (!job.paused) monitor.failed('commit', asSourceError(error, 'sink'));
      throw error;
    }
    return this.#request(job.failures > 0 ? this.#retries : this.#fresh, job);
  }

  /** Waits before the next try, or tells that there is to be none. */
  async #backOff(job: Job): Promise<boolean> {
    const shared = job.failed(this.#writes);
    const retrying = this.#retrying;
    const isHopeless = retrying === 'stopping' && (job.isAtFault || job.buffer.length === 0);
    if (!retrying || isHopeless || job.buffer.overwrites) return shared;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, backOffMs(job.failures, 100, LONGEST_BACK_OFF_MS[retrying], Math.random()));
      job.wake = () => resolve(clearTimeout(timer));
    });
    job.wake = undefined;
    return true;
  }

  #park(job: Job, failure?: RssSourceError): void {
    const { buffer } = job;
    buffer.interrupt(failure);
    if (buffer.dirty && !buffer.overwrites) this.#parked.set(buffer, job);
    this.#freeMemory();
  }

  /** What nobody is trying to write must not stop the other feeds, unless those cannot be written either. */
  #freeMemory(): void {
    const { budget } = this.#parts;
    if (!budget.contended) return;
    if (this.#outage && budget.full) for (const { transforming } of this.#jobs.keys()) transforming?.wake();
    for (const [buffer, { paused }] of this.#parked) {
      if ((paused || !this.down) && (budget.full || buffer.overdrawn)) this.#drop(buffer);
    }
  }

  #drop(buffer: FeedBuffer, failure?: RssSourceError): void {
    this.#parked.delete(buffer);
    this.#parts.listener.dropped(buffer, buffer.length);
    buffer.discard(failure).release();
  }

  #request<Input, Output>({ requests }: Lane<Input, Output>, input: Input): Promise<Output> {
    const done = new Promise<Output>((resolve, reject) => requests.push(new Request(input, resolve, reject)));
    void this.#pump();
    return done;
  }

  async #pump(): Promise<void> {
    if (this.#pumping) return;
    this.#pumping = true;
    const isDue = ({ requests, backOff }: Lane<unknown, never>) => requests.length > 0 && !backOff && !this.#pause;
    // Polls that end in the same turn of the event loop share a commit.
    for (await nextTurn(); [this.#loads, this.#fresh, this.#retries].some(isDue); await nextTurn()) {
      if (isDue(this.#loads)) await this.#loadBatch();
      await this.#parts.listener.held();
      if (isDue(this.#fresh)) await this.#commitBatch(this.#fresh, this.#limits.feeds);
      if (!isDue(this.#retries)) continue;
      // A feed that has only just failed does not queue behind those that always do.
      this.#retries.requests.sort((a, b) => a.input.tries - b.input.tries);
      await this.#commitBatch(this.#retries, this.#limits.retryFeeds);
    }
    this.#pumping = false;
  }

  async #loadBatch(): Promise<void> {
    const { destination, monitor, signal } = this.#parts;
    const requests = this.#loads.requests.splice(0, LOAD_KEYS);
    const keys = [...new Set(requests.map(({ input }) => input))];
    try {
      const loaded = await this.#call('load', 'Loading state', () => destination.load(keys, signal));
      this.#loads.failures = 0;
      monitor.worked('load');
      for (const { input, resolve, reject } of requests) {
        const state = loaded.get(input);
        // One key that cannot be read is no outage. Its feed asks again by itself.
        if (state instanceof RssSourceError) reject(state);
        else resolve(state);
      }
    } catch (cause) {
      const error = asSourceError(cause, 'store');
      if (!this.#pause) monitor.failed('load', error);
      this.#fail(this.#loads, requests, error);
    }
  }

  /** Takes as many feeds from the front of a lane as fit into a commit, and at least one. */
  #take(from: CommitLane, mostFeeds: number) {
    const { perFeed, records: mostRecords, bytes: mostBytes } = this.#limits;
    const batch: { request: CommitLane['requests'][number]; records: Prepared[] }[] = [];
    let [taken, count, bytes, stateBytes] = [0, 0, 0, 0];
    for (const request of from.requests) {
      const { buffer, paused } = request.input;
      if (paused || buffer.doubtful || !buffer.dirty) request.resolve(undefined);
      else {
        const records = buffer.ready(perFeed);
        const size = records.reduce((sum, record) => sum + record.bytes, 0);
        count += records.length;
        stateBytes += buffer.state.left.length + buffer.state.present.length;
        const fits = batch.length < mostFeeds && count <= mostRecords && bytes + size + stateBytes <= mostBytes;
        if (!fits && batch.length > 0) break;
        batch.push({ request, records });
        bytes += size;
      }
      taken++;
    }
    from.requests.splice(0, taken);
    return batch;
  }

  #commitBatch(from: CommitLane, mostFeeds: number): Promise<void> | undefined {
    const batch = this.#take(from, mostFeeds);
    if (batch.length === 0) return undefined;
    const requests = batch.map(({ request }) => request);
    const jobs = requests.map(({ input }) => input);
    for (const job of jobs) job.tried(jobs.length);
    const writes = Promise.all(batch.map(({ request, records }) => request.input.buffer.write(records)));
    const ended = this.#write(from, requests, writes).finally(() => {
      this.#committing = undefined;
    });
    this.#committing = { jobs, ended };
    return ended;
  }

  async #write(from: CommitLane, requests: CommitLane['requests'], making: Promise<Write[]>): Promise<void> {
    const { destination, monitor, listener, signal } = this.#parts;
    const buffers = requests.map(({ input }) => input.buffer);
    let writes: Write[] = [];
    try {
      writes = await making;
      const reachedSink = () => {
        for (const [index, write] of writes.entries()) buffers[index]?.reachedSink(write);
      };
      const began = performance.now();
      const refusal = await this.#call('commit', 'A commit', () => destination.commit(writes, signal, reachedSink));
      if (refusal) return this.#refuse(requests, refusal);
      const durationMs = performance.now() - began;
      const results = buffers.map((buffer) => buffer.committed());
      const records = writes.reduce((sum, write) => sum + write.records.filter(({ output }) => output).length, 0);
      this.#limits.committed(durationMs);
      if (records > 0) this.#sinkWorked();
      listener.committed({ records, feeds: writes.length, durationMs });
      for (const [index, { resolve }] of requests.entries()) resolve(results[index]);
    } catch (cause) {
      const error = asSourceError(cause, 'sink');
      // A failure that comes with the loss of a partition is no fault of the sink.
      if (!requests.some(({ input }) => input.paused || input.buffer.doubtful)) {
        if (requests.length === 1) this.#failures++;
        this.#limits.failed(requests.length, totalBytes(writes));
        monitor.failed('commit', error);
      }
      for (const buffer of buffers) buffer.doubt();
      this.#fail(from, requests, error);
      if (!this.down || this.#retrying) return;
      this.#outage = error;
      // Each feed that waits would take another time-out to learn the same.
      if (requests.length === 1) this.#fail(from, from.requests.splice(0), error);
    }
  }

  #sinkWorked(): void {
    this.#writes++;
    this.#selective ||= this.#fresh.failures + this.#retries.failures > 0;
    this.#failures = 0;
    this.#outage = undefined;
    this.#endBackOff();
    this.#parts.monitor.worked('commit');
  }

  /** Puts dead letters, or nothing, in place of the refused records. Every feed of the commit then goes again. */
  #refuse(requests: CommitLane['requests'], { refused, fits }: Refusal): void {
    if (refused.length === 0) throw new RssSourceError('store', "The broker refused a feed's state as too large");
    const all = new Set(refused);
    for (const { input, resolve } of requests) {
      input.buffer.refused((record, change) =>
        record.wire && all.has(record.wire) ? this.#parts.maker.refused(change, record, fits) : undefined,
      );
      resolve(undefined);
    }
  }

  /** Awaits an adapter, but no longer than the source does when it stops. */
  #call<T>(step: Step, what: string, call: () => Promise<T>): Promise<T> {
    const { monitor, signal } = this.#parts;
    signal.throwIfAborted();
    return monitor.watch(step, what, unlessAborted(call(), signal));
  }

  #fail(failed: Lane<unknown, never>, requests: Request<unknown, never>[], error: RssSourceError): void {
    for (const { reject } of requests) reject(error);
    if (++failed.failures < 2 || !this.#retrying) return;
    const resume = () => {
      failed.backOff = undefined;
      void this.#pump();
    };
    failed.backOff = setTimeout(resume, backOffMs(failed.failures, 25, this.#retrying === 'running' ? 2000 : 200, 0));
  }

  #tryAllNow(): void {
    for (const { wake } of this.#jobs.values()) wake?.();
    this.#endBackOff();
  }

  #endBackOff(): void {
    for (const each of [this.#loads, this.#fresh, this.#retries]) {
      clearTimeout(each.backOff);
      each.backOff = undefined;
      each.failures = 0;
    }
    void this.#pump();
  }
}

function totalBytes(writes: readonly Write[]): number {
  return writes.reduce(
    (sum, { records, state }) => records.reduce((all, { bytes }) => all + bytes, sum + (state?.length ?? 0)),
    0,
  );
}
