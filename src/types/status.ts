import type { ErrorCode } from '../runtime/errors.js';
import type { Habit } from './habit.js';
import type { Warning } from './warning.js';

/** `down`: not running, or unable to deliver. `degraded`: a feed is failing or gone, or there are `warnings`. */
export type Health = 'up' | 'degraded' | 'down';

/** An error as plain data. */
export interface ErrorStatus {
  code: ErrorCode;
  message: string;
  at: string;
}

/** A feed's WebSub subscription. */
export interface PushStatus {
  hub: string;
  /**
   * `pending`: the hub has not verified it yet. `active`: it has. `proven`: a ping has brought news, so the feed is
   * polled less often. `failed`: the hub refused, denied or ignored the last request, and will be asked again.
   */
  state: 'pending' | 'active' | 'proven' | 'failed';
  expiresAt: string | null;
  /** The last ping that reached this process. */
  lastPingAt: string | null;
}

/** One feed of this task. Times are ISO 8601 in UTC, and `null` until the thing has happened. */
export interface FeedStatus {
  url: string;
  id?: string;
  /** `gone`: retired by a 410. */
  state: 'active' | 'paused' | 'gone';
  /** The last good poll by this process, with or without news. */
  lastSuccessAt: string | null;
  /** When a record of this feed was last written. Outlives a restart. */
  lastItemAt: string | null;
  nextPollAt: string | null;
  consecutiveFailures: number;
  /** When the feed's requests or documents began to fail; `null` once it works again. Outlives a restart. */
  failingSince: string | null;
  /** Where the feed redirects permanently, secrets removed; only the origin if it has a `publicUrl`. Outlives a restart. */
  movedTo: string | null;
  /** The end of the pause that the feed's host has asked for. `resume(feed)` lifts it. */
  hostPausedUntil: string | null;
  /** Why the feed is failing; `null` once it works again. */
  lastError: ErrorStatus | null;
  /** Of the last request by this process; `null` if it got no reply. */
  lastHttpStatus: number | null;
  /** The items in the feed's last document. Outlives a restart, as do `sent`, the next four and `habits`. */
  items: number | null;
  /** Records written since the feed was first polled or last reset. */
  sent: number;
  /** Of `items`, those that could not be delivered. */
  skipped: number;
  /** Of `items`, those that a transform filtered out. */
  filtered: number;
  /** Items on which a transform failed. They are tried again at each poll. Those that wait for an article do not count. */
  retrying: number;
  /** Of `items`, those with an edit that waits: they change too often, or have gone back to an earlier version. */
  heldBack: number;
  /** Records that wait for a transform or the sink. */
  buffered: number;
  /** What the publisher has been seen to do that makes its items hard to tell apart. */
  habits: Habit[];
  /** `null` without the option `push`, or if the feed has no hub that may be used. */
  push: PushStatus | null;
}

/** What is in memory on its way to the sink. */
export interface BufferStatus {
  /** Records that wait for the sink. */
  records: number;
  /** Their estimated size in memory, with the documents that are being fetched and read. */
  bytes: number;
  /** `maxBufferBytes`. Fetching slows down when `bytes` reaches it. */
  maxBytes: number;
}

/** Plain data, fit for a health endpoint. */
export interface SourceStatus {
  name: string;
  health: Health;
  /** Why the source cannot deliver, or has stopped by itself. */
  deliveryError: ErrorStatus | null;
  /** The warnings of code `behind`, `host-paused` and `no-feeds` that still hold. */
  warnings: Warning[];
  buffer: BufferStatus;
  /** The feeds that this task owns. */
  feeds: FeedStatus[];
}
