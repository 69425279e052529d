import type { IncomingMessage, ServerResponse } from 'node:http';
import type { EventEmitter } from 'eventemitter3';
import type { FeedConfig, FeedInput, ResetOptions } from '../config/options.js';
import type { PollResult, RssSourceEvents } from './events.js';
import type { ExportedFeed, FleetStatus } from './fleet.js';
import type { SourceStatus } from './status.js';
import type { ItemStory, ResendOptions, ResendResult } from './story.js';

/**
 * The calls that change the list of feeds. Where one takes a `feed` as a string, give its `id` or its URL. With the Kafka
 * store a change holds for all processes of the `name` and outlives them, and the call resolves once it is stored.
 * Each checks its arguments before it changes anything. In the feed's owner, `pause` and `removeFeed` cancel its poll
 * and wait for a commit that has begun.
 */
export interface FeedListChanges<Extra = unknown> {
  /**
   * Does nothing if the feed is there as given. With other options it is refused, unless a source replaces what was
   * stored before it was created. A source throws at once if its options are wrong.
   */
  addFeed(feed: FeedInput<Extra>): Promise<void>;
  /** Replaces the feed that has the same `id` or URL. Its state is kept, so nothing is sent again. */
  updateFeed(feed: FeedConfig<Extra>): Promise<void>;
  /** Changes some options of a feed; `undefined` takes one away. */
  updateFeed(feed: string, changes: Partial<FeedConfig<Extra>>): Promise<void>;
  /** Does nothing if there is no such feed. Its state is kept unless `forget` is set. */
  removeFeed(feed: string, options?: { forget?: boolean }): Promise<void>;
  /** Adds, updates and removes feeds so that the list is this one. */
  setFeeds(feeds: readonly FeedInput<Extra>[]): Promise<void>;
  /** Stops polling one feed, or all, also those added later. */
  pause(feed?: string): Promise<void>;
  /** Undoes `pause` for one feed, or all. Naming a feed also tries it again after a 410, and lifts its host's pause. */
  resume(feed?: string): Promise<void>;
  /**
   * Forgets a feed's state, so that its next poll sends its present items again, or begins from `startFrom`.
   *
   * With the Kafka store a reset waits in the list until the feed has an owner. Among several processes the owner also
   * waits until no reset has come for 2 s, so that one that is asked for in each process is done once. With another
   * store, repeat a reset that the store fails.
   */
  resetFeed(feed: string, options?: ResetOptions): Promise<void>;
}

/** The calls about single items. Give the feed's `id` or its URL, and an item's id or its link. */
export interface ItemCalls {
  /**
   * Tells what became of an item, from the feed's state and one fresh request for the feed. It changes and emits
   * nothing, and runs no transform but `keep` and `drop`. If the feed fails, is gone or its host has asked for a pause,
   * the state alone answers. With no running owner, this process reads the state and makes the request. A link also
   * matches with a trailing slash or tracking parameters that the feed's link lacks.
   */
  explain(feed: string, idOrLink: string): Promise<ItemStory>;
  /**
   * Offers these items to the transforms again, as the feed or its older pages have them now, and resolves once that
   * is committed. An item that was never written comes as `new`, and any other as `updated`. One that is `waiting`
   * counts as found and keeps its turn. It rejects, and sends nothing, if the feed is paused or cannot be read.
   *
   * With the Kafka store the request waits in the list until an owner has done it, so a `timeout` after two minutes
   * (10 s if no process runs) does not cancel it. With another store, call it in the feed's owner.
   */
  resend(feed: string, options: ResendOptions): Promise<ResendResult>;
}

/** The stored feed list of a name, and the processes that poll it. */
export interface FeedList extends FeedListChanges, ItemCalls {
  /** Has the owners poll one feed, or all, and waits for the results. A feed that nobody polls is a failed result. */
  pollOnce(feed?: string): Promise<PollResult[]>;
  /** Every feed with its stored options, so less its secrets and functions. */
  list(): Promise<FeedConfig[]>;
  /**
   * The same with `paused`, and with `inline` for options that are not stored.
   * Another list's `addFeed` and `setFeeds` take these feeds as they are.
   */
  export(): Promise<ExportedFeed[]>;
  /** Asks every process about its feeds. It waits up to 5 s for one that does not answer. */
  status(): Promise<FleetStatus>;
  /** The `id` of a listed feed, else its URL less secrets. */
  feedId(feed: string): Promise<string | undefined>;
  /** For the command line: the keys of the paused feeds, and of those from a source's config. @internal */
  marks(): Promise<{ paused: Set<string>; allPaused: boolean; configured: Set<string> }>;
  /** Finishes the changes under way, and disconnects. */
  close(): Promise<void>;
  /** The same as `close()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}

/** Polls feeds and delivers their items. Where a method takes a `feed`, give its `id` or its URL. */
export interface RssSource<Extra = unknown>
  extends FeedListChanges<Extra>,
    ItemCalls,
    EventEmitter<RssSourceEvents<Extra>> {
  /** The `name` of the config. */
  readonly name: string;
  /**
   * Answers WebSub hubs. Serve it at `push.url` and every path below, before any body parser. With the Kafka store any
   * process may get any request. Without the option `push` it answers 404.
   */
  readonly pushHandler: (request: IncomingMessage, response: ServerResponse) => void;
  /**
   * Opens the sink and store, loads state and begins polling. Rejects with the cause if they cannot be opened, and may
   * then be called again. While one of them hangs, it logs that and waits.
   */
  start(): Promise<void>;
  /**
   * Opens the sink and store and waits for this task's share if need be, polls its feeds now, and resolves once all is
   * committed. A feed that a 410 retired fails without a request. It ignores schedule and back-off but not a host's
   * pause after `Retry-After` or a 429. A failed feed is a result. It rejects if the sink or store fails, or hangs for
   * three times `health.timeoutMs`.
   * With a `feed` it polls only that one, through its owner if that is another process of the Kafka store.
   */
  pollOnce(feed?: string): Promise<PollResult[]>;
  /**
   * Aborts fetches, commits what was found within `stopTimeoutMs`, logs how many records it could not, and closes
   * everything. Safe twice and during `start()`, which then resolves. Afterwards nothing keeps the process alive, and
   * the source cannot be started again.
   */
  stop(): Promise<void>;
  /** The health of the source and of each feed of this task, as plain data. */
  status(): SourceStatus;
  /** The name by which events know a configured feed, whichever task owns it: its `id`, else its URL less secrets. */
  feedId(feed: string): string | undefined;
  /**
   * For a listener with work of its own to finish, such as writing a file: the next commit and the end of `stop()` wait
   * until it settles, for at most `stopTimeoutMs`.
   */
  hold(work: Promise<unknown>): void;
  /** The same as `stop()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}
