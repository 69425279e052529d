import type { FeedItem, FeedRecord } from './item.js';

/** What a transform is given beside the record. */
export interface TransformContext {
  /**
   * Aborted when `transformTimeoutMs` has passed, or the record is no longer wanted: by `pause()`, and by `stop()`
   * after a second, or after half of `stopTimeoutMs` if a waiting item has left its feed.
   */
  signal: AbortSignal;
  /**
   * Gets a URL through the feed's proxy, host limits, size limit and private-network rule. Like the global `fetch`, it
   * resolves for any HTTP status; it rejects with an `RssSourceError` if no reply can be had, or while the host's
   * `Retry-After` lasts. A page's `Retry-After` pauses the host's pages, not its feeds. Once it has its turn, a page may
   * take two thirds of what is left of `transformTimeoutMs`.
   *
   * Credentials and `http.headers` go only to the feed's origin, where a masked parameter such as `?token=***` gets its
   * value back. Secrets that the page echoes are masked unless `echoedSecrets` is `'keep'`, and `response.url` has
   * none.
   */
  fetch(url: string): Promise<Response>;
}

/**
 * What the source's own context has besides, for `fullArticle`.
 * @internal
 */
export interface ArticleContext extends TransformContext {
  /** A `spaced` page waits until a moment has passed since its host's last one. */
  fetch(url: string, options?: { spaced?: boolean }): Promise<Response>;
  /**
   * Has the transform's result set aside and the item tried again at the next poll. Does nothing if the item cannot be
   * kept, or has waited long enough: a new one for `forMs`, and an edit for a day.
   */
  postpone?(reason: string, forMs: number): void;
  /** The reason for which the item was postponed, if it is now to be written without another request. */
  givenUpFor?: string;
  /** Says what became of the item's article. */
  report?(link: string, outcome: string): void;
}

/**
 * What the source's own `context.fetch` resolves to.
 * @internal
 */
export interface PageResponse extends Response {
  /** Fetches a URL as if this page had redirected to it, so that a public page cannot lead to a private address. */
  follow?: ArticleContext['fetch'];
}

/**
 * What `keep` and `drop` have besides, for `explain`.
 * @internal
 */
export interface RuleFilter {
  /** The rule that filters this item out, in words, if one does. It has no side effects. */
  ruleAgainst(item: FeedItem): string | undefined;
  /** All its rules, as in a config. */
  spec: string;
}

/** A record among transforms. The fields of `Extra` are optional, since a later transform may be the one to add them. */
export interface TransformRecord<Extra = unknown> extends FeedRecord {
  value: FeedItem & Partial<Extra>;
}

/**
 * Gives the record to write, or `null` to filter the item out; a later edit that passes is then `new`. It gets its own
 * copy of the record and may change it. The compiler does not check that it sets the fields of `Extra`.
 *
 * It runs once for each version of an item, and again only if it failed, was aborted, or its record was dropped
 * uncommitted. A result that cannot be written counts as a failure. A failure makes the source `degraded` and outlives
 * a restart, while the feed keeps its schedule; a retry holds up the records behind it for a second at most.
 */
export type Transform<Extra = unknown> = (
  record: TransformRecord<Extra>,
  context: TransformContext,
) => TransformRecord<Extra> | null | Promise<TransformRecord<Extra> | null>;
