import { z } from 'zod';
import { isRecord, problemsOf } from '../config/entry-points.js';
import { RssSourceError } from '../runtime/errors.js';
import type { FeedItem } from '../types/item.js';

const text = z.string().optional();

// Loose, so that a field added by a transform or a later version reaches the handler.
const itemSchema = z.looseObject({
  feed: z.looseObject({ url: z.string(), title: text, id: text }),
  title: z.string(),
  id: z.string(),
  link: z.string(),
  content: text,
  author: text,
  date: text,
  published: text,
  fullContent: text,
  categories: z.array(z.string()).optional(),
  enclosures: z.array(z.looseObject({ url: z.string(), type: text, length: z.number().optional() })).optional(),
  comments: text,
  raw: text,
  namespaces: z.record(z.string(), z.unknown()).optional(),
});

/** Kafka Connect writes `null` for a missing value, where an item leaves the field out. An added field keeps its own. */
const withoutNulls = (value: unknown, { shape }: z.ZodObject): unknown =>
  isRecord(value) && Object.values(value).includes(null)
    ? Object.fromEntries(Object.entries(value).filter(([name, field]) => field !== null || !Object.hasOwn(shape, name)))
    : value;

const utf8 = new TextDecoder('utf-8', { fatal: true });

function parseJson(value: Uint8Array): unknown {
  try {
    return JSON.parse(utf8.decode(value));
  } catch {
    throw new RssSourceError('invalid', 'The value is not JSON in UTF-8. For another format, give a `deserializer`.');
  }
}

/** Reads a value in the format `json`, `connect-json` or `connect-payload`. Throws an `invalid` error for any other. */
export function decodeItem<Extra = unknown>(value: Uint8Array): FeedItem & Extra {
  const json = parseJson(value);
  const isEnvelope = isRecord(json) && 'schema' in json && 'payload' in json && !('feed' in json);
  const fields = withoutNulls(isEnvelope ? json.payload : json, itemSchema);
  const item = isRecord(fields) ? { ...fields, feed: withoutNulls(fields.feed, itemSchema.shape.feed) } : fields;
  const { data } = itemSchema.safeParse(item);
  if (data) return data as FeedItem & Extra;
  const faults = problemsOf(itemSchema, item, isRecord(item) ? [] : ['value']).slice(0, 5);
  throw new RssSourceError('invalid', `The value is JSON, but not a feed item (${faults.join('; ')}).`);
}
