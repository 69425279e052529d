// Connect commits offsets on a timer, and not when a sleeping task is stopped. So the connector's last records may be
// in its topic and not in its offsets.
import { z } from 'zod';
import { type ImportTarget, identityOf } from '../legacy/connect/import-target.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { maybeEnveloped, parseAs } from './offsets.js';
import type { ReadTopic } from './offsets-topic.js';

const recordValue = maybeEnveloped(
  z.object({
    feed: z.object({ url: z.string() }),
    title: z.string(),
    link: z.string(),
    id: z.string(),
    content: z.string().nullish(),
    author: z.string().nullish(),
  }),
);

interface Search {
  target: ImportTarget;
  read: ReadTopic;
  log: Log;
  /** The identities in each URL's offset. The last is that of the record that carried the offset. */
  committed: ReadonlyMap<string, string[]>;
  /** The feeds that have no state yet. */
  wanted: ReadonlySet<string>;
}

/**
 * For each wanted feed, the identities of its records from its offset on; nothing if there is no such topic. Older
 * records do not count: an item that has gone back to an earlier version is news. Two reads keep a long topic out of
 * memory: the first only finds where each offset ends.
 */
export async function searchTopic(topic: string, { target, read, log, committed, wanted }: Search) {
  let unreadable = 0;
  const eachItem = (use: (url: string, identity: string, timestamp: number) => void) =>
    read(topic, ({ value, timestamp }) => {
      const item = value && parseAs(recordValue, value);
      if (item) use(item.feed.url, identityOf(item), timestamp);
      else if (value) unreadable++;
    }).catch((cause) => {
      const hint = 'To import the offsets alone, set dataTopic to false';
      throw new RssSourceError('store', `Nothing was imported: ${messageOf(cause)}. ${hint}`, { cause });
    });

  // The records have no key and so are spread over the partitions, where only time gives them an order.
  const committedAt = new Map<string, number>();
  const found = await eachItem((url, identity, timestamp) => {
    const at = identity === committed.get(url)?.at(-1) ? timestamp : -Infinity;
    committedAt.set(url, Math.max(at, committedAt.get(url) ?? at));
  });
  if (!found) return undefined;
  if (unreadable > 0) {
    log.warn(
      `${unreadable} records in ${topic} are not the connector's JSON. ` +
        'If they are its items and its offsets lack them, they will be sent again',
    );
  }

  const feeds = target.match(committedAt.keys()).feeds.filter(({ id }) => wanted.has(id));
  const sent = new Map(feeds.flatMap(({ urls }) => urls).map((url) => [url, new Set<string>()]));
  if (sent.size > 0) {
    await eachItem((url, identity, timestamp) => {
      if (timestamp >= (committedAt.get(url) ?? Infinity)) sent.get(url)?.add(identity);
    });
  }
  return new Map(feeds.map(({ id, urls }) => [id, urls.flatMap((url) => [...(sent.get(url) ?? [])])]));
}
