// All that polls and the WebSub subscriber know of each other.
import type { Feed } from '../config/feed.js';
import type { Outbox } from '../deliver/outbox.js';
import type { FetchReply, Served } from '../fetch/types.js';
import type { KeptHead } from '../read/types.js';
import type { PushStatus } from '../types/status.js';

/** See `PolledFeed`. */
export interface PushedFeed {
  readonly feed: Feed;
  readonly outbox: Outbox | undefined;
  readonly owned: boolean;
  readonly active: boolean;
  load(): Promise<unknown>;
  flush(): void;
  pollNow(listener: () => void): void;
}

/** Of a document that a poll has read. */
export interface Findings {
  head?: KeptHead;
  /** Only with `push`. */
  served?: Served & Pick<FetchReply, 'links'>;
  /** How many of its items are new or edited, and how many are new. */
  changes?: number;
  newItems?: number;
}

export interface PushHooks {
  /** The feed was taken over, resumed, reset or given other options, and now waits for its first poll. */
  scheduled(feed: PushedFeed): void;
  /** Gives true if the whole document is needed, to see whether it names a hub. */
  pollBegan(feed: PushedFeed, now: number): boolean;
  pollEnded(feed: PushedFeed, findings: Findings, now: number): void;
  /** The least time until the feed's next scheduled poll; 0 unless its hub has proved itself. */
  leastIntervalMs(feed: PushedFeed, now: number): number;
  statusOf(feed: PushedFeed): PushStatus | null;
  /** The feed has left the list, and is about to be released. */
  removed(feed: PushedFeed): void;
}
