import type { RawRecord } from '../kafka/client/reader.js';
import { RssSourceError } from '../runtime/errors.js';
import { sourceNameOf } from './config.js';
import { type ConnectOffsets, parseAs, recordKey, recordValue } from './offsets.js';

/** Passes on each committed record of a topic of the connector's cluster. Resolves with false if there is no such topic. */
export type ReadTopic = (topic: string, each: (message: RawRecord) => void) => Promise<boolean>;

export interface TopicOffsets {
  offsets: ConnectOffsets;
  /** Present if the connector has never committed: the other RSS connectors' names, and the URLs of their offsets. */
  others?: { connectors: Set<string>; urls: Set<string> };
}

/**
 * The offsets that one connector has in Connect's offsets topic now.
 *
 * @param connector The connector's name, or the source's name made of it.
 */
export async function offsetsOfTopic(read: ReadTopic, topic: string, connector: string): Promise<TopicOffsets> {
  const latest = new Map<string, Pick<RawRecord, 'value' | 'partition' | 'timestamp'>>();
  const others = { connectors: new Set<string>(), urls: new Set<string>() };
  const found = await read(topic, ({ key, value, partition, timestamp }) => {
    const owner = key && parseAs(recordKey, key);
    if (!owner) return;
    const [name, { url }] = owner;
    if (sourceNameOf(name) !== sourceNameOf(connector)) {
      others.connectors.add(name);
      others.urls.add(url);
      return;
    }
    const before = latest.get(url);
    // A key moves when partitions are added, and between two partitions only time gives an order.
    if (before && before.partition !== partition && before.timestamp > timestamp) return;
    latest.set(url, { value, partition, timestamp });
  });
  if (!found) {
    const message = `offsetsTopic: there is no topic ${topic}; see the worker's offset.storage.topic`;
    throw new RssSourceError('config', message);
  }

  const offsets: ConnectOffsets = new Map();
  for (const [url, { value }] of latest) {
    // `null` deletes the offset.
    const offset = value && parseAs(recordValue, value);
    if (offset !== null) offsets.set(url, offset?.sent_items);
  }
  return latest.size > 0 ? { offsets } : { offsets, others };
}

export function noOffsetsError(topic: string, connector: string, others: ReadonlySet<string>): RssSourceError {
  const hint =
    others.size > 0 ? `Set connector to one of: ${[...others].sort().join(', ')}` : 'It has none of any RSS connector';
  return new RssSourceError('config', `offsetsTopic: ${topic} has no offsets of the connector ${connector}. ${hint}`);
}
