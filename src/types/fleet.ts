import type { FeedConfig } from '../config/options.js';
import type { FeedStatus, SourceStatus } from './status.js';

/** A listed feed with all that another list needs to know of it. */
export interface ExportedFeed extends FeedConfig {
  /** Set if it is paused, by itself or with all others. */
  paused?: boolean;
  /** Its options that are not stored, such as a function. A process that was not given them does not poll the feed. */
  inline?: string[];
}

/** One process of a name. */
export interface TaskStatus extends Omit<SourceStatus, 'name' | 'feeds'> {
  /** Its host name and process id, and a part that is new at each start. */
  id: string;
  /** How many feeds it owns. */
  feeds: number;
}

/** One feed of a name, as its owner sees it. */
export interface FleetFeedStatus extends Omit<FeedStatus, 'state'> {
  /** `unpolled`: it is listed and not paused, but no running process says that it polls it. */
  state: FeedStatus['state'] | 'unpolled';
  /** The `id` of the task that owns it. */
  owner: string | null;
  /** How long ago its owner gave this row; `null` with no owner. */
  ageMs: number | null;
}

/** All processes and feeds of a name, as plain data. */
export interface FleetStatus {
  name: string;
  /** The processes that answered. */
  tasks: TaskStatus[];
  /** How many more have joined and not left, but did not answer: they are dead, frozen, cut off or of release 0.1. */
  silentTasks: number;
  feeds: FleetFeedStatus[];
}
