import type { FeedInput, ParamOptions } from './options.js';
import { type ParamRules, withoutCredentials, withoutSecrets } from './secrets.js';

export const DEFAULT_NAME = 'rss';

/** The options' two lists of query parameters, laid over the rules so far. */
export function overlayParams(
  base: ParamRules | undefined,
  { publicParams = [], secretParams = [] }: ParamOptions,
): ParamRules | undefined {
  if (publicParams.length + secretParams.length === 0) return base;
  const rules = new Map(base);
  for (const name of publicParams) rules.set(name.toLowerCase(), false);
  for (const name of secretParams) rules.set(name.toLowerCase(), true);
  return rules;
}

function keyBy(clean: typeof withoutSecrets, input: FeedInput, source: ParamOptions): string {
  const feed = typeof input === 'string' ? { url: input } : input;
  const params = overlayParams(overlayParams(undefined, source), feed);
  return (
    feed.id || (feed.publicUrl === undefined ? clean(feed.url, params) : withoutCredentials(feed.publicUrl, params))
  );
}

/** What identifies a feed within a source: its `id`, else its URL less its secrets. */
export const feedKey = (feed: FeedInput, source: ParamOptions = {}): string => keyBy(withoutSecrets, feed, source);

/** The key under which releases up to 0.2.0 stored the feed. It may hold tokens. */
export const formerFeedKey = (feed: FeedInput, source: ParamOptions = {}): string =>
  keyBy(withoutCredentials, feed, source);

export function scopedKey(name: string, key: string): string {
  return name === DEFAULT_NAME ? key : `${name} ${key}`;
}

/** The key of a feed's state in an offset store. Sources of different names can share one store. */
export function stateKey(name: string, feed: FeedInput, source?: ParamOptions): string {
  return scopedKey(name, feedKey(feed, source));
}
