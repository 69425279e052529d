import type { PlacedRecord } from '../kafka/cluster.js';
import type { Context } from '../kafka/connection.js';
import { readTopic } from '../kafka/reader.js';

/** Notes which letters were sent again. A topic of its own, so that readers of the letters see only letters. */
export const receiptsTopicOf = (deadLetterTopic: string) => `${deadLetterTopic}.rss-resent`;

/** The transactional id of a re-send, and the group that its readers name but never join. */
export const resendIdOf = (deadLetterTopic: string) => `${deadLetterTopic}.rss-resend`;

/** The topic's id keeps a receipt from matching a letter of a later topic of the same name. */
export const receiptKey = (topicId: string, letterId: string) => `${topicId} ${letterId}`;

export function receiptFor(key: string, sentTo: string): PlacedRecord {
  return { partition: 0, key, value: Buffer.from(JSON.stringify({ topic: sentTo })) };
}

/** When each letter was last sent again, in ISO 8601, by `receiptKey`. */
export async function readReceipts(context: Context, deadLetterTopic: string): Promise<Map<string, string>> {
  const receipts = new Map<string, string>();
  const from = { topic: receiptsTopicOf(deadLetterTopic), group: resendIdOf(deadLetterTopic) };
  await readTopic(context, from, ({ key, timestamp = 0 }) =>
    receipts.set(String(key), new Date(timestamp).toISOString()),
  );
  return receipts;
}
