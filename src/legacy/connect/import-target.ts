// All that the `/connect` entry point may know of the core's insides: how feeds are keyed, and the imported state.
import { scopedKey } from '../../config/feed-key.js';
import type { RssSourceConfig } from '../../config/options.js';
import { resolveConfig } from '../../config/resolve.js';
import { withoutSecrets } from '../../config/secrets.js';

export { importedState } from '../imported.js';
export { identityOf } from './identity.js';

/** A feed that offsets are imported for. */
export interface TargetFeed {
  /** Its `id`, else its URL less its secrets. */
  id: string;
  /** Its key in an offset store. */
  stateKey: string;
  publicUrl: string;
  /** Those of the connector's URLs that mean this feed. */
  urls: string[];
}

/** The source that offsets are imported for. */
export interface ImportTarget {
  name: string;
  /**
   * Gives each feed its very URL among the connector's; else that URL with other secrets, as after a new token. The
   * URLs that are left over come back less their secrets.
   */
  match(connectorUrls: Iterable<string>): { feeds: TargetFeed[]; unmatched: string[] };
}

/** Throws a `config` error if the source's config is wrong. */
export function importTarget(config: RssSourceConfig): ImportTarget {
  const { settings, feeds } = resolveConfig(config);
  const exact = new Set(feeds.map(({ url }) => url));

  function match(connectorUrls: Iterable<string>) {
    const written = [...new Set(connectorUrls)].filter((url) => URL.parse(url));
    const indexes = new Map<string, Map<string, string[]>>();
    /** Which parts of a URL are secret depends on the feed, so there is an index for each set of rules. */
    function urlsOf({ url: own, settings: { params } }: (typeof feeds)[number]): string[] {
      const rules = JSON.stringify([...(params ?? [])]);
      const byUrl = indexes.get(rules) ?? new Map<string, string[]>();
      for (const url of indexes.has(rules) ? [] : written) {
        const { href } = new URL(url);
        const key = exact.has(href) ? `exact ${href}` : withoutSecrets(href, params);
        byUrl.set(key, [...(byUrl.get(key) ?? []), url]);
      }
      indexes.set(rules, byUrl);
      return byUrl.get(`exact ${own}`) ?? byUrl.get(withoutSecrets(own, params)) ?? [];
    }
    const targets = feeds.map((feed) => ({
      id: feed.key,
      stateKey: scopedKey(settings.name, feed.key),
      publicUrl: feed.publicUrl,
      urls: urlsOf(feed),
    }));
    const matched = new Set(targets.flatMap(({ urls }) => urls));
    const secretToAny = feeds.flatMap((feed) => [...(feed.settings.params ?? [])].filter(([, secret]) => secret));
    const params = new Map([...(settings.defaults.params ?? []), ...secretToAny]);
    const unmatched = written.filter((url) => !matched.has(url)).map((url) => withoutSecrets(url, params));
    return { feeds: targets, unmatched: [...new Set(unmatched)] };
  }

  return { name: settings.name, match };
}
