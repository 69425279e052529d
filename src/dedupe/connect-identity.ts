import type { ReadItem } from '../read/types.js';

/** The strings `title|link|id|content|author` by which the Kafka Connect connector may have remembered an item. */
export function connectIdentities({ fields, own }: ReadItem): string[] {
  const parts = [own.title, own.link, own.id ?? own.link, own.description, fields.author];
  return [parts.map((part) => part ?? 'null').join('|')];
}
