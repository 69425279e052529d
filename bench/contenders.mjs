// Each contender takes feed URLs and gives `round()`, which polls each once, and `delivered()`, a count of items.
import { createRequire } from 'node:module';
import pLimit from 'p-limit';

const AT_A_TIME = 32;

/** With `kafka` in the config, its sink and store are Kafka's; otherwise a sink that counts and the memory store. */
export async function ours(feeds, config = {}) {
  const { createRssSource } = await import('kafka-rss-source');
  const { createMemoryOffsetStore } = await import('kafka-rss-source/testing');
  let delivered = 0;
  const write = async (records) => {
    delivered += records.length;
  };
  const adapters = config.kafka ? {} : { sink: { write }, offsetStore: createMemoryOffsetStore() };
  const source = createRssSource({
    feeds,
    concurrency: AT_A_TIME,
    concurrencyPerHost: AT_A_TIME,
    ...adapters,
    ...config,
  });
  if (config.kafka) {
    source.on('commit', ({ records }) => {
      delivered += records;
    });
  }
  source.on('feedError', (error) => {
    console.error(error);
    process.exit(1);
  });
  return { source, round: () => source.pollOnce(), delivered: () => delivered };
}

async function handMade(urls, idsOf) {
  const { request } = await import('undici');
  const limit = pLimit(AT_A_TIME);
  const feeds = urls.map((url) => ({ url, etag: undefined, seen: new Set() }));
  let delivered = 0;
  async function poll(feed) {
    const { statusCode, headers, body } = await request(feed.url, {
      headers: feed.etag ? { 'if-none-match': feed.etag } : {},
    });
    if (statusCode === 304) return body.dump();
    for (const id of await idsOf(await body.text())) {
      if (!feed.seen.has(id)) delivered++;
      feed.seen.add(id);
    }
    feed.etag = headers.etag;
  }
  return { round: () => limit.map(feeds, poll), delivered: () => delivered };
}

export const peers = {
  async 'hand-made with feedsmith'(urls) {
    const { parseFeed } = await import('feedsmith');
    return handMade(urls, (text) => {
      const { items, entries } = parseFeed(text).feed;
      return (items ?? entries).map(({ guid, id, link }) => guid?.value ?? id ?? link);
    });
  },

  async 'hand-made with rss-parser'(urls) {
    const { default: Parser } = await import('rss-parser');
    const parser = new Parser();
    return handMade(urls, async (text) => {
      const { items } = await parser.parseString(text);
      return items.map(({ guid, id, link }) => guid ?? id ?? link);
    });
  },

  'undici as it comes': (urls) => peers['hand-made with feedsmith'](urls),

  async 'tuned undici'(urls) {
    (await import('./tuned-undici.mjs')).tuneUndici();
    return peers['undici as it comes'](urls);
  },

  // Its own timers would poll all feeds at once, so its per-feed poller is driven directly, 32 at a time.
  async 'rss-feed-emitter'(urls) {
    const require = createRequire(import.meta.url);
    const Feed = require('rss-feed-emitter/src/Feed.js');
    const FeedManager = require('rss-feed-emitter/src/FeedManager.js');
    let delivered = 0;
    const emitter = { emit: (event) => event === 'new-item' && delivered++ };
    const managers = urls.map((url) => new FeedManager(emitter, new Feed({ url })));
    const limit = pLimit(AT_A_TIME);
    return { round: () => limit.map(managers, (manager) => manager.getContent(false)), delivered: () => delivered };
  },
};
