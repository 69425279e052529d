import pLimit, { type LimitFunction } from 'p-limit';
import { Fifo } from '../runtime/fifo.js';
import type { TransformInput } from './run.js';
import type { Priority, Transformed, TransformRunner } from './runner.js';

/** The queue whose changes are transformed. */
export interface TransformClient<Job> {
  /** The jobs behind one that may not begin wait too. Call `begin` when that may have changed. */
  mayBegin(job: Job): boolean;
  /** Whether the job's own memory exceeds the budget. It must not wait for more, as all other work waits for it. */
  holdsOverdraft(job: Job): boolean;
  inputOf(job: Job): Omit<TransformInput, 'controller'>;
  /** Takes over the result's memory. It is not called for a run that was aborted. */
  done(job: Job, transformed: Transformed, isRetry: boolean): void;
}

/**
 * Runs one feed's transforms, several at once. They begin in order, so a record that is made waits only for runs that
 * have begun, and its memory is freed without another run.
 */
export class FeedTransforms<Job extends { bytes: number }> {
  readonly #runner: TransformRunner;
  readonly #client: TransformClient<Job>;
  readonly #waiting = new Fifo<Job>();
  /** Runs that have begun, and retries from when they were asked for. */
  readonly #controllers = new Map<Job, AbortController>();
  /** Runs that were asked for and have not ended, and how many of them have no job yet. */
  readonly #asked = { first: 0, extra: 0, idle: 0 };
  /** Keeps a feed with many failed items from holding up the retries of others. */
  #retryLimit: LimitFunction | undefined;
  #closed = false;

  constructor(runner: TransformRunner, client: TransformClient<Job>) {
    this.#runner = runner;
    this.#client = client;
  }

  /** Whether more runs will end without a commit. */
  get isBusy(): boolean {
    return this.#controllers.size > 0 || this.#next() !== undefined;
  }

  get isRetrying(): boolean {
    return (this.#retryLimit?.activeCount ?? 0) > 0;
  }

  has(job: Job): boolean {
    return this.#controllers.has(job);
  }

  add(job: Job): void {
    this.#waiting.push(job);
    this.begin();
  }

  /** Asks for as many runs as the waiting jobs can use. */
  begin(): void {
    const asked = this.#asked;
    if (!this.#next()) return;
    if (asked.first === 0) void this.#runNext('first');
    while (asked.idle < this.#waiting.length && asked.extra < this.#runner.concurrency - 1) void this.#runNext('extra');
  }

  /** Runs a job out of its turn. Resolves when that has ended or was aborted. */
  retry(job: Job): Promise<void> {
    const controller = new AbortController();
    this.#controllers.set(job, controller);
    const take = () =>
      this.#isCurrent(job, controller) ? { ...this.#client.inputOf(job), controller, isRetry: true } : undefined;
    this.#retryLimit ??= pLimit(Math.ceil(this.#runner.concurrency / 2));
    return this.#retryLimit(async () => {
      if (this.#isCurrent(job, controller))
        this.#end(job, controller, await this.#runner.run('retry', this.#bytesToAwait(job), take), true);
    });
  }

  abort(job: Job): void {
    const controller = this.#controllers.get(job);
    this.#controllers.delete(job);
    controller?.abort();
  }

  /** Aborts what runs, and begins nothing more. */
  close(): void {
    this.#closed = true;
    for (const job of this.#controllers.keys()) this.abort(job);
  }

  #next(): Job | undefined {
    const job = this.#waiting.peek();
    return job && !this.#closed && this.#client.mayBegin(job) ? job : undefined;
  }

  /** The job is chosen only when the run has its turn, since runs of different priority overtake each other. */
  async #runNext(priority: Exclude<Priority, 'retry'>): Promise<void> {
    const controller = new AbortController();
    let job: Job | undefined;
    this.#asked[priority]++;
    this.#asked.idle++;
    const transformed = await this.#runner.run(priority, this.#bytesToAwait(this.#waiting.peek()), () => {
      this.#asked.idle--;
      job = this.#next() && this.#waiting.shift();
      if (job) this.#controllers.set(job, controller);
      return job && { controller, ...this.#client.inputOf(job) };
    });
    this.#asked[priority]--;
    if (job) this.#end(job, controller, transformed, false);
    this.begin();
  }

  #bytesToAwait(job: Job | undefined): number {
    return job && !this.#client.holdsOverdraft(job) ? job.bytes : 0;
  }

  #isCurrent(job: Job, controller: AbortController): boolean {
    return this.#controllers.get(job) === controller;
  }

  #end(job: Job, controller: AbortController, transformed: Transformed | undefined, isRetry: boolean): void {
    if (transformed && this.#isCurrent(job, controller)) {
      this.#controllers.delete(job);
      this.#client.done(job, transformed, isRetry);
    } else transformed?.release();
  }
}
