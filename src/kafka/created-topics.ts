import type { KafkaOptions } from '../config/kafka.js';
import { createLog } from '../runtime/log.js';
import { NO_TOPIC_ID } from './client/cluster.js';
import { kafkaError } from './client/errors.js';
import { connectionToStore } from './connection.js';

/**
 * The topics that a source created and that still exist, its offsets topic among them. One that somebody deleted and
 * made again has a new id, and does not count; without ids it is `unproven`. A source whose state is not in Kafka has
 * nowhere to note any.
 */
export async function createdTopics({ name, kafka }: { name: string; kafka: KafkaOptions }) {
  const connection = connectionToStore(name, { kafka, log: createLog() });
  const { topic: offsets, control } = connection.offsets;
  const created: string[] = [];
  const unproven: string[] = [];
  try {
    const cluster = await connection.open();
    // The notes count even in a topic that has lost records, which `connection.read` would refuse.
    const notes = (await cluster.describe(offsets)) ? (await control.refresh()).topics : [];
    for (const [topic, { id }] of notes) {
      const found = await cluster.describe(topic);
      if (!found) continue;
      if (found.id === id) created.push(topic);
      // The offsets topic holds its own note, which would have gone with it.
      else if (!found.id || id === NO_TOPIC_ID) (topic === offsets ? created : unproven).push(topic);
    }
  } catch (error) {
    throw kafkaError(kafka, 'store', `read from ${offsets} which topics the source created`, error);
  } finally {
    await connection.close();
  }
  return { created: created.sort(), unproven: unproven.sort() };
}
