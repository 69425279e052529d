import type { FeedConfig, FeedListConfig } from '../config/options.js';
import { resolveConfig, resolveListConfig, resolveReset } from '../config/resolve.js';
import { createFetcher } from '../fetch/index.js';
import { connectionToStore } from '../kafka/connection.js';
import { listLogOf } from '../kafka/list-log.js';
import type { ItemName } from '../poll/explain.js';
import { RssSourceError } from '../runtime/errors.js';
import { createLog } from '../runtime/log.js';
import { fromSpec } from '../transform/builtin/from-spec.js';
import type { FeedList } from '../types/source.js';
import type { ListEntry } from './entry.js';
import { fleetStatus, pollThroughOwners } from './fleet.js';
import { List, unknownFeed } from './list.js';
import { FEED, PAUSE } from './records.js';
import {
  explainThroughOwner,
  explainWithoutOwner,
  itemNamed,
  keyOf,
  resendThroughOwner,
  selectionOf,
} from './story.js';

/**
 * The feed list of a `name` with the Kafka store, for a program that polls nothing. It joins no group and moves no feed.
 * It connects at its first call; `close()` it at the end.
 * @throws An `RssSourceError` with code `config` that names each wrong option.
 */
export function createFeedList(config: FeedListConfig): FeedList {
  const rules = resolveListConfig(config);
  const { name, kafka } = rules;
  const log = listLogOf(connectionToStore(name, { kafka, log: createLog(config.logger) }));
  const list = new List(rules, undefined, log, () => {});
  const { editor } = list;

  const closing = new AbortController();
  /** Only `explain` needs the config's feeds and transforms built. */
  let asSource: ReturnType<typeof resolveConfig> | undefined;

  /** Takes the feed as a source with this config would, its secrets and transforms included. */
  async function explainHere(key: string, item: ItemName) {
    asSource ??= resolveConfig({ ...config, feeds: config.feeds ?? [], topic: config.topic ?? name }, fromSpec);
    const { settings, feeds } = asSource;
    const feed = new List(settings, feeds, { ...log, follow() {} }, () => {}).feed(key);
    if (!feed) throw unknownFeed(key);
    const fetcher = createFetcher({ log: createLog(config.logger) });
    const subject = { feed, paused: list.isPaused(key) };
    return explainWithoutOwner(subject, item, { settings, fetcher }, closing.signal).finally(() => fetcher.close());
  }

  async function listed<T>(feedOf: (key: string) => T | undefined): Promise<T[]> {
    await editor.catchUp();
    const keys = list.keys().sort();
    return keys.flatMap((key) => feedOf(key) ?? []);
  }

  async function end(): Promise<void> {
    closing.abort(new RssSourceError('stopped', 'The feed list was closed'));
    await editor.close();
    await log.close();
  }

  return {
    addFeed: async (feed) => list.add(feed),
    updateFeed: async (feed: string | FeedConfig, changes?: Partial<FeedConfig>) => list.update(feed, changes),
    removeFeed: async (feed, { forget = false } = {}) => list.remove(feed, forget),
    setFeeds: async (feeds) => list.set(feeds),
    pause: async (feed) => list.pause(feed),
    resume: async (feed) => list.resume(feed, true),
    resetFeed: async (feed, options) => list.reset(feed, resolveReset(options).startFrom),
    async pollOnce(feed) {
      if (feed === undefined) await editor.catchUp();
      return pollThroughOwners(list, log, feed === undefined ? undefined : await keyOf(list, feed));
    },
    async explain(feed, idOrLink) {
      const [item, key] = [itemNamed(idOrLink), await keyOf(list, feed)];
      return (await explainThroughOwner(log, key, item)) ?? explainHere(key, item);
    },
    async resend(feed, options) {
      const selection = selectionOf(options);
      return resendThroughOwner(list, log, await keyOf(list, feed), selection);
    },
    list: () => listed((key) => list.stored(key)),
    export: () => listed((key) => list.exported(key)),
    async status() {
      await editor.catchUp();
      return fleetStatus(name, list, log);
    },
    async feedId(feed) {
      await editor.catchUp();
      return list.find(feed);
    },
    async marks() {
      await editor.catchUp();
      const keys = list.keys();
      return {
        paused: new Set(keys.filter((key) => list.isPaused(key))),
        allPaused: editor.view.text(PAUSE) !== undefined,
        configured: new Set(keys.filter((key) => editor.view.get<ListEntry>(FEED + key)?.config)),
      };
    },
    close: end,
    [Symbol.asyncDispose]: end,
  };
}
