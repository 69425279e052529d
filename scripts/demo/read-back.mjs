// Reads a topic as any consumer would, with none of this library's code.
import { promisify } from 'node:util';
import client from '@confluentinc/kafka-javascript';

const TIMEOUT_MS = 60_000;

/** Every committed record of the topic, in order of partition and offset. */
export async function readBack(brokers, topic) {
  const consumer = new client.KafkaConsumer({
    'bootstrap.servers': brokers.join(','),
    'group.id': `${topic}-reader`,
    'isolation.level': 'read_committed',
    'enable.auto.commit': false,
    'enable.partition.eof': true,
    'fetch.wait.max.ms': 10,
  });
  const call = (method, ...args) => promisify(consumer[method]).apply(consumer, args);
  const { topics } = await call('connect', { topic, allTopics: false, timeout: TIMEOUT_MS });
  try {
    const { partitions } = topics.find(({ name }) => name === topic);
    const unread = new Set(partitions.map(({ id }) => id));
    consumer.on('partition.eof', ({ partition }) => unread.delete(partition));
    consumer.setDefaultConsumeTimeout(100);
    consumer.assign([...unread].map((partition) => ({ topic, partition, offset: client.Topic.OFFSET_BEGINNING })));
    const records = [];
    for (const deadline = Date.now() + TIMEOUT_MS; unread.size > 0; ) {
      if (Date.now() > deadline) throw new Error(`Could not read ${topic} to its end`);
      records.push(...(await call('consume', 1000)));
    }
    return records.sort((a, b) => a.partition - b.partition || a.offset - b.offset);
  } finally {
    await call('disconnect');
  }
}
