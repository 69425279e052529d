import type { Timing } from '../config/feed.js';
import type { MemoryBudget } from '../runtime/memory-budget.js';
import { type Due, DueQueue } from './due-queue.js';
import { type HostLimits, Hosts } from './hosts.js';
import { spread } from './next-poll.js';
import { PageTurns } from './page-turns.js';
import { RetryAfter } from './retry-after.js';
import type { Slot } from './slot.js';

const ON_TIME_MS = 100;

export interface Scheduled extends Due {
  /** Its time has come. */
  due(): void;
  /** Its host has room. */
  admitted(slot: Slot): void;
  /** How long it has waited for that, as a multiple of what is tolerable. */
  lateness(now: number): number;
}

/** Tells each feed when it is due, and then when its host has room for it. */
export class Scheduler {
  readonly retryAfter = new RetryAfter();
  readonly hosts: Hosts<Scheduled>;
  readonly pages: PageTurns;
  #due: DueQueue<Scheduled> | undefined;
  #entered = 0;
  #spread = 0;
  #closed = false;

  /** While the budget is full, no feed is admitted. */
  constructor(limits: HostLimits, budget: MemoryBudget) {
    this.hosts = new Hosts(
      limits,
      () => budget.full,
      (feed, slot) => feed.admitted(slot),
    );
    this.pages = new PageTurns(limits.concurrencyPerHost, this.retryAfter);
    budget.onChange(() => this.hosts.admit());
  }

  get closed(): boolean {
    return this.#closed;
  }

  get running(): boolean {
    return this.#due !== undefined;
  }

  start(): void {
    this.#due ??= new DueQueue((feed) => feed.due());
  }

  close(): void {
    this.#closed = true;
    this.#due?.stop();
    this.#due = undefined;
  }

  /** Schedules a first poll. */
  enter(feed: Scheduled, dueAt: number): void {
    this.set(feed, dueAt);
    this.#entered++;
  }

  /** By what to scale the interval after a poll that began so late. See `spread`. */
  stretch(timing: Timing, lagMs: number): number {
    return lagMs > ON_TIME_MS && this.#entered > 1 ? spread(timing, lagMs, this.#spread++, this.#entered) : 1;
  }

  set(feed: Scheduled, dueAt: number): void {
    this.#due?.set(feed, dueAt);
  }

  delete(feed: Scheduled): void {
    this.#due?.delete(feed);
  }
}
