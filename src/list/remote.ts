import type { FeedConfig, FeedListConfig } from '../config/options.js';
import { resolveListConfig, resolveReset } from '../config/resolve.js';
import { connectionToStore } from '../kafka/connection.js';
import { listLogOf } from '../kafka/list-log.js';
import { createLog } from '../runtime/log.js';
import type { FeedList } from '../types/source.js';
import { fleetStatus, pollThroughOwners } from './fleet.js';
import { List, unknownFeed } from './list.js';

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

  async function end(): Promise<void> {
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
      await editor.catchUp();
      const key = feed === undefined ? undefined : list.find(feed);
      if (feed !== undefined && key === undefined) throw unknownFeed(feed);
      return pollThroughOwners(list, log, key);
    },
    async list() {
      await editor.catchUp();
      return list
        .keys()
        .sort()
        .flatMap((key) => list.stored(key) ?? []);
    },
    async status() {
      await editor.catchUp();
      return fleetStatus(name, list, log);
    },
    async feedId(feed) {
      await editor.catchUp();
      return list.find(feed);
    },
    close: end,
    [Symbol.asyncDispose]: end,
  };
}
