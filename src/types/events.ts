import type { RssSourceError } from '../runtime/errors.js';
import type { FeedItem, FeedRecord } from './item.js';
import type { Health } from './status.js';
import type { Warning } from './warning.js';

/** How one poll of one feed ended. */
export interface PollResult {
  url: string;
  /** `changed`: records were written. `deferred`: the feed was not read, or its poll was cancelled. */
  status: 'changed' | 'unchanged' | 'failed' | 'deferred';
  /** The number of records written. */
  emitted: number;
  error?: RssSourceError;
}

/** What one poll cost. */
export interface PollStats {
  /** The feed's `id`, else its URL: unique within a source. */
  feed: string;
  /** Unpacked bytes fetched, older pages included. */
  bytes: number;
  /** Time spent fetching; 0 if no request was made. */
  fetchMs: number;
  /** How long after it fell due the poll began. */
  lagMs: number;
  /** Polls of this feed that have failed in a row, this one included. */
  consecutiveFailures: number;
  /** How long it is until the feed's next poll, if one is scheduled. */
  nextPollInMs?: number;
}

/** Why an item cannot be delivered. */
export type SkipReason = 'incomplete' | 'too-large' | 'invalid' | 'unreadable' | 'transform';

/** An item that was turned away for good. */
export interface Skipped {
  url: string;
  reason: SkipReason;
  /** The reason in words. */
  message: string;
  item: FeedItem;
}

/** What `fullArticle` made of one version of an item. */
export interface ArticleOutcome {
  /** The feed. */
  url: string;
  /** `ok`, or the value of the header `rss.article.error`. */
  outcome: string;
}

/** A version of an item for which a transform returned `null`. */
export interface Filtered {
  url: string;
  item: FeedItem;
}

/** Items may have rolled off a feed unseen. */
export interface Gap {
  url: string;
  /** Why they could not be fetched. */
  message: string;
}

/**
 * `accepted`: this process polls the feed. `forwarded`: the ping goes through Kafka to the one that does. `dropped`: this
 * process is not running, or cannot reach that one. `ended`: the subscription is no longer wanted. `unknown`: the path
 * is no callback.
 */
export type PingOutcome =
  'accepted' | 'forwarded' | 'dropped' | 'ended' | 'unknown' | 'unsigned' | 'bad-signature' | 'too-large';

/** One successful commit. */
export interface Commit {
  records: number;
  feeds: number;
  durationMs: number;
}

/** The share of the feeds that this process polls. */
export interface Assignment {
  /** Each feed's `id`, else its URL. */
  feeds: string[];
  /** The partitions of the offsets topic that it owns, with `tasks: 'auto'`. */
  partitions?: number[];
}

/** A fetched document that gave records or could not be read. */
export interface FetchedDocument {
  url: string;
  outcome: 'changed' | 'unreadable';
  /** The bytes as served, unpacked, less any secret of the feed that they echo. */
  body: Uint8Array;
  contentType?: string;
}

/** The events of a source. A listener that throws or rejects is logged and changes nothing about delivery. */
export interface RssSourceEvents<Extra = unknown> {
  /**
   * A record was committed. With transforms, `original` is what it was before them. A crash after the commit loses the
   * event but not the record, and so does losing the feed while its commit's outcome is unknown.
   */
  item: (record: FeedRecord<Extra>, original?: FeedRecord) => void;
  /** `fullArticle` has found an item's article or given up on it. This comes before the commit. */
  article: (outcome: ArticleOutcome) => void;
  /** A poll of a feed ended. */
  poll: (result: PollResult, stats: PollStats) => void;
  /** A poll failed, and the feed is tried again after a back-off; or, with code `transform`, an item at the next poll. */
  feedError: (error: RssSourceError) => void;
  /** The sink or store failed, or Kafka did not answer its health check. The source will try again. */
  deliveryError: (error: RssSourceError) => void;
  /** The sink and store work again after a `deliveryError`. */
  deliveryRestored: () => void;
  warning: (warning: Warning) => void;
  /** A warning of code `behind`, `host-paused` or `no-feeds` no longer holds. */
  warningEnded: (warning: Warning) => void;
  /**
   * Once per item. One that a transform failed on, and that left its feed while no process held it, has its `rss.item`
   * as its `id` and no other text.
   */
  skipped: (skipped: Skipped) => void;
  /** A transform filtered an item out, and that is stored. */
  filtered: (filtered: Filtered) => void;
  gap: (gap: Gap) => void;
  /** `pushHandler` has answered a POST. */
  ping: (ping: { outcome: PingOutcome }) => void;
  commit: (commit: Commit) => void;
  /** This process's share was set or has changed. */
  assignment: (assignment: Assignment) => void;
  /** A fetched document has news or could not be read. It comes before the commit. */
  document: (document: FetchedDocument) => void;
  /** `status().health` changed. */
  health: (health: Health) => void;
  /**
   * The source has closed for good. If it stopped by itself, this has the error that it is about to emit. After `stop()`
   * it has one of code `sink`, with their number, if records could be neither written nor handed over.
   */
  stopped: (error?: RssSourceError) => void;
  /** The source has stopped by itself. With no listener the error is thrown. */
  error: (error: RssSourceError) => void;
}
