import { aFunction, refuse, topicSchema } from '../config/entry-points.js';
import { decodeItem } from '../consumer/index.js';
import { causeOf, originOf, ownHeaders } from '../deliver/dead-letter.js';
import type { FeedItem } from '../index.js';
import type { Context } from '../kafka/client/client.js';
import { type Cluster, NO_TOPIC_ID, withCluster } from '../kafka/client/cluster.js';
import { infoOf, type RawRecord, readTopic } from '../kafka/client/reader.js';
import { RssSourceError } from '../runtime/errors.js';
import { type ClusterOptions, clusterSchema, contextOf } from './options.js';

/** An item that a source skipped, or a record that a consumer gave up on. */
export interface DeadLetter {
  /** Its partition and offset in the dead-letter topic, such as `'0:17'`. */
  id: string;
  /** When it was written, in ISO 8601. */
  at: string;
  /** `unknown` for a record without the `rss.dead.reason` header. */
  origin: 'source' | 'consumer' | 'unknown';
  /** From a source `incomplete`, `too-large`, `invalid`, `unreadable` or `transform`; from a consumer `failed` or `undecodable`. */
  reason: string;
  /** The reason in words. */
  message: string;
  /** Where a source meant it to go, or where a consumer read it. */
  topic: string | null;
  /** For a consumer's letter: its group, and the record's place in `topic`. */
  consumed?: { groupId: string; partition: number; offset: number };
  /** Whether long fields were cut to make the letter fit. */
  truncated: boolean;
  /** Whether its feed has transforms. The letter holds the item as it was before them. */
  untransformed: boolean;
  key: string | null;
  /** The record's own headers, less `rss.dead.*`. */
  headers: Record<string, string>;
  value: Buffer | null;
  /** The value as an item, where it can be read as one. */
  item?: FeedItem;
  /** When it was last sent again, in ISO 8601. */
  resentAt: string | null;
}

/** Which letters are meant. */
export interface DeadLetterOptions extends ClusterOptions {
  /** A source's or a consumer's `deadLetterTopic`. */
  deadLetterTopic: string;
  /**
   * Picks the letters. Only those picked are held in memory.
   * @defaultValue all
   */
  filter?: (letter: DeadLetter) => boolean;
}

/** Notes which letters were sent again. A topic of its own, so that readers of the letters see only letters. */
export const receiptsTopicOf = (deadLetterTopic: string) => `${deadLetterTopic}.rss-resent`;

/** The transactional id of a re-send, and the group that its readers name but never join. */
export const resendIdOf = (deadLetterTopic: string) => `${deadLetterTopic}.rss-resend`;

/** The topic's id keeps a receipt from matching a letter of a later topic of the same name. */
const receiptKey = (topicId: string, letterId: string) => `${topicId} ${letterId}`;

/** When each letter was last sent again, in ISO 8601, by `receiptKey`. @internal */
export async function readReceipts(context: Context, deadLetterTopic: string): Promise<Map<string, string>> {
  const receipts = new Map<string, string>();
  const from = { topic: receiptsTopicOf(deadLetterTopic), group: resendIdOf(deadLetterTopic) };
  await readTopic(context, from, ({ key, timestamp }) => receipts.set(String(key), new Date(timestamp).toISOString()));
  return receipts;
}

export const deadLetterSchema = clusterSchema.extend({
  deadLetterTopic: topicSchema,
  filter: aFunction().optional(),
});

function itemOf(value: Buffer | null): { item?: FeedItem } {
  try {
    return value ? { item: decodeItem(value) } : {};
  } catch {
    return {};
  }
}

function letterOf(record: RawRecord, resentAt: (id: string) => string | undefined): DeadLetter {
  const { key, headers, partition, offset, timestamp } = infoOf(record);
  const cause = causeOf(headers);
  const id = `${partition}:${offset}`;
  const origin = cause.reason === undefined ? 'unknown' : originOf(cause);
  const consumed = { groupId: cause.group ?? '', partition: Number(cause.partition), offset: Number(cause.offset) };
  return {
    id,
    at: new Date(timestamp).toISOString(),
    origin,
    reason: cause.reason ?? '',
    message: cause.message ?? '',
    topic: cause.topic ?? null,
    ...(origin === 'consumer' && { consumed }),
    truncated: cause.truncated === 'true',
    untransformed: cause.untransformed === 'true',
    key,
    headers: Object.fromEntries(ownHeaders(Object.entries(headers))),
    value: record.value,
    ...itemOf(record.value),
    resentAt: resentAt(id) ?? null,
  };
}

/** A letter with what it takes to send it again. @internal */
export interface StoredLetter {
  letter: DeadLetter;
  record: RawRecord;
  receiptKey: string;
}

/** The id of the dead-letter topic. A mistyped name must not look like a topic with no letters. */
async function letterTopicId(cluster: Cluster, topic: string): Promise<string | undefined> {
  const found = await cluster.describe(topic);
  if (found) return found.id;
  throw new RssSourceError('admin', `There is no topic ${topic}. A consumer creates its own with the first letter.`);
}

/** A promise is truthy, so an async filter would pick every letter. */
function isPicked(letter: DeadLetter, filter: DeadLetterOptions['filter']): boolean {
  const answer: unknown = !filter || filter(letter);
  if (answer instanceof Promise) {
    answer.catch(() => {});
    refuse(['filter: must return a boolean, not a promise']);
  }
  return Boolean(answer);
}

/** Oldest first, and in order within each partition. @internal */
export async function readLetters(cluster: Cluster, { deadLetterTopic: topic, filter }: DeadLetterOptions) {
  const topicId = await letterTopicId(cluster, topic);
  const receipts = await readReceipts(cluster.context, topic);
  const found: (StoredLetter & { order: number })[] = [];
  const latest = new Map<number, number>();
  await readTopic(cluster.context, { topic, group: resendIdOf(topic) }, (record) => {
    // Without a topic id, a letter's time tells it from one at the same offset of an earlier topic of this name.
    const timed = `t${record.timestamp}`;
    const keyOf = (id: string) =>
      [timed, NO_TOPIC_ID].map((other) => receiptKey(other, id)).find((key) => receipts.has(key)) ??
      receiptKey(topicId ?? timed, id);
    const letter = letterOf(record, (id) => receipts.get(keyOf(id)));
    // The writers' clocks may disagree, and an update must not overtake its original.
    const order = Math.max(record.timestamp, latest.get(record.partition) ?? 0);
    latest.set(record.partition, order);
    if (isPicked(letter, filter)) found.push({ letter, record, receiptKey: keyOf(letter.id), order });
  });
  return found.sort((a, b) => a.order - b.order);
}

/** The letters in a dead-letter topic, oldest first, whether a source or a consumer wrote them. It changes nothing. */
export async function listDeadLetters(options: DeadLetterOptions): Promise<DeadLetter[]> {
  const context = { ...contextOf(deadLetterSchema, options), topic: options.deadLetterTopic };
  const doing = `list the letters in ${options.deadLetterTopic}`;
  const letters = await withCluster(context, { doing }, (cluster) => readLetters(cluster, options));
  return letters.map(({ letter }) => letter);
}
