import type { RssSourceConfig, Serializer } from '../config/options.js';
import type { FeedItem } from '../types/item.js';

const text = (field: string, optional: boolean) => ({ type: 'string', optional, field });
const struct = (name: string, fields: object[]) => ({ type: 'struct', fields, optional: false, name, version: 1 });

const CONNECT_SCHEMA = JSON.stringify(
  struct('org.kaliy.kafka.rss.Item', [
    { ...struct('org.kaliy.kafka.rss.Feed', [text('title', true), text('url', false)]), field: 'feed' },
    ...['title', 'id', 'link'].map((field) => text(field, false)),
    ...['content', 'author', 'date'].map((field) => text(field, true)),
  ]),
);

function connectPayload({ feed, title, id, link, content, author, date }: FeedItem): string {
  return JSON.stringify({
    feed: { title: feed.title ?? null, url: feed.url },
    ...{ title, id, link, content: content ?? null, author: author ?? null, date: date ?? null },
  });
}

const FORMATS = {
  json: (item: FeedItem) => JSON.stringify(item),
  'connect-json': (item: FeedItem) => `{"schema":${CONNECT_SCHEMA},"payload":${connectPayload(item)}}`,
  'connect-payload': connectPayload,
};

/** Whether a format's records get the Kafka Connect connector's values. */
export const isConnectFormat = (format: RssSourceConfig['format']): boolean =>
  format === 'connect-json' || format === 'connect-payload';

export function serializerFor(format: RssSourceConfig['format'] = 'json'): Serializer {
  return typeof format === 'function' ? format : FORMATS[format];
}
