import type { SkipReason } from '../types/events.js';
import type { FeedItem, FeedRecord } from '../types/item.js';

const LONGEST_MESSAGE = 500;

/** The record that tells of a skipped one. */
export function deadLetterOf(record: FeedRecord, topic: string, reason: SkipReason, message: string): FeedRecord {
  const headers: FeedRecord['headers'] = {
    ...record.headers,
    'rss.dead.reason': reason,
    'rss.dead.message': message.slice(0, LONGEST_MESSAGE),
  };
  if (record.topic !== undefined) headers['rss.dead.topic'] = record.topic;
  return { ...record, topic, headers };
}

/** A dead letter with the item's seven fields only, and no text longer than `length`. */
export function cutTo(letter: FeedRecord, length: number): FeedRecord {
  const cut = (text: string) => text.slice(0, length).replace(/[\ud800-\udbff]$/, '');
  const { feed, title, id, link, content, author, date } = letter.value;
  const value: FeedItem = {
    feed: { ...feed, title: feed.title && cut(feed.title) },
    ...{ title: cut(title), id: cut(id), link: cut(link), date },
    ...{ content: content && cut(content), author: author && cut(author) },
  };
  const key = letter.key && cut(letter.key);
  return { ...letter, key, value, headers: { ...letter.headers, 'rss.dead.truncated': 'true' } };
}
