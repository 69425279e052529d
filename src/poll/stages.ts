import type { Settings } from '../config/resolve.js';
import type { QueueParts } from '../deliver/change-queue.js';
import type { Committer } from '../deliver/committer.js';
import type { Fetcher } from '../fetch/types.js';
import type { MemoryBudget } from '../runtime/memory-budget.js';
import type { Scheduler } from '../schedule/scheduler.js';
import type { PushHooks } from './push-hooks.js';
import type { Reporter } from './reporter.js';

/** Is told whether each feed works. */
export interface FeedMonitor {
  /** `undelivered`: the fault is the sink's or the store's. */
  feedChanged(feed: object, failing: boolean, undelivered: boolean): void;
}

/** What all feeds of a source share. */
export interface Stages<Monitor extends FeedMonitor = FeedMonitor> extends QueueParts {
  settings: Settings;
  scheduler: Scheduler;
  fetcher: Fetcher;
  budget: MemoryBudget;
  committer: Committer;
  health: Monitor;
  reporter: Reporter;
  /** Present with the option `push`. */
  push?: PushHooks;
  /** Whether another process may hold unwritten changes of the feed with this key in the store. */
  expectsHandOver(key: string): boolean;
}
