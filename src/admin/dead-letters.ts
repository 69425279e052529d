import { kafkaError } from '../kafka/client.js';
import { Cluster } from '../kafka/cluster.js';
import type { FeedItem } from '../types/item.js';
import { contextOf } from './context.js';
import type { ClusterOptions } from './options.js';
import { deadLetterSchema, readLetters } from './read-letters.js';

/** An item that a source skipped, or a record that a consumer gave up on. */
export interface DeadLetter {
  /** Its partition and offset in the dead-letter topic, such as `'0:17'`. */
  id: string;
  /** When it was written, in ISO 8601. */
  at: string;
  /** `unknown` for a record without the `rss.dead.reason` header. */
  origin: 'source' | 'consumer' | 'unknown';
  /** From a source `incomplete`, `too-large`, `invalid` or `unreadable`; from a consumer `failed` or `undecodable`. */
  reason: string;
  /** The reason in words. */
  message: string;
  /** Where a source meant it to go, or where a consumer read it. */
  topic: string | null;
  /** For a consumer's letter: its group, and the record's place in `topic`. */
  consumed?: { groupId: string; partition: number; offset: number };
  /** Whether long fields were cut to make the letter fit. */
  truncated: boolean;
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

/** The letters in a dead-letter topic, oldest first, whether a source or a consumer wrote them. It changes nothing. */
export async function listDeadLetters(options: DeadLetterOptions): Promise<DeadLetter[]> {
  const context = contextOf(deadLetterSchema, options);
  const cluster = await Cluster.open(context);
  try {
    return (await readLetters(cluster, options)).map(({ letter }) => letter);
  } catch (error) {
    throw kafkaError(context.kafka, 'admin', `list the letters in ${options.deadLetterTopic}`, error);
  } finally {
    await cluster.close();
  }
}
