// Puts records in topics and reads a group's offsets, with a client of its own.
import kafkaClient from '@confluentinc/kafka-javascript';
import { afterAll, beforeAll, expect, vi } from 'vitest';
import { sharedBrokers, uniqueName } from './broker.js';

const { Kafka, logLevel } = kafkaClient.KafkaJS;

export const feedItem = (id, more = {}) => ({
  feed: { url: 'https://lighthouse.example/feed' },
  title: `Title ${id}`,
  id: String(id),
  link: `https://lighthouse.example/${id}`,
  ...more,
});

/** An empty key or value. The client writes `''` and `Buffer.alloc(0)` as null. */
export const EMPTY = Buffer.alloc(1).subarray(0, 0);

/** A string or number stands for the item of that id; anything else is a KafkaJS message. */
const messageOf = (record, partition) =>
  typeof record === 'object'
    ? { partition, ...record }
    : { partition, key: String(record), value: JSON.stringify(feedItem(record)) };

/** The shared broker. Call it at the top of a test file; its members work once the tests run. */
export function useCluster() {
  const cluster = clusterOf({ brokers: sharedBrokers() });
  beforeAll(() => cluster.open());
  afterAll(() => cluster.close());
  return cluster;
}

/** A private broker, over its plain listener. */
export async function openCluster(kafka) {
  const cluster = clusterOf(kafka);
  await cluster.open();
  return cluster;
}

function clusterOf(kafka) {
  const client = new Kafka({ kafkaJS: { ...kafka, logLevel: logLevel.NOTHING } });
  const admin = client.admin();
  const producer = client.producer({ 'linger.ms': 1, 'message.max.bytes': 1e8, 'enable.idempotence': true });

  const write = (topic, records, partition = 0, through = producer) =>
    through.send({ topic, messages: records.map((record) => messageOf(record, partition)) });

  return {
    kafka,
    admin,
    write,
    open: () => Promise.all([admin.connect(), producer.connect()]),
    close: () => Promise.all([admin.disconnect(), producer.disconnect()]),
    /** A new topic, given the records of each partition. */
    async topicOf(partitions = [[]], { topic = uniqueName('items'), config = {} } = {}) {
      const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }));
      await admin.createTopics({
        topics: [{ topic, numPartitions: partitions.length, configEntries }],
        timeout: 30_000,
      });
      await vi.waitFor(async () => expect(await admin.listTopics()).toContain(topic), 30_000);
      await Promise.all(partitions.map((records, at) => records.length > 0 && write(topic, records, at)));
      return topic;
    },
    /** Writes each `[outcome, records]` to partition 0 in a transaction of its own. */
    async transact(topic, transactions) {
      const writer = client.producer({ 'transactional.id': uniqueName('writer') });
      await writer.connect();
      for (const [outcome, records] of transactions) {
        const transaction = await writer.transaction();
        await write(topic, records, 0, transaction);
        await transaction[outcome]();
      }
      await writer.disconnect();
    },
    /** What the broker holds for a group, by partition; `null` for nothing. */
    async committed(groupId, topic, count = 1) {
      const partitions = [...Array(count).keys()];
      const [found] = await admin.fetchOffsets({ groupId, topics: [{ topic, partitions }], timeout: 30_000 });
      const offsets = partitions.map((at) => Number(found.partitions.find(({ partition }) => partition === at).offset));
      return offsets.map((offset) => (offset < 0 ? null : offset));
    },
  };
}
