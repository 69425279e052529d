// The link on its own, for races that the source's timing cannot be made to hit.
import { onTestFinished } from 'vitest';
import { Cluster } from '../../src/kafka/client/cluster.js';
import { Connection } from '../../src/kafka/connection.js';
import { createKafkaLink } from '../../src/kafka/link.js';
import { createKafkaOffsetStore } from '../../src/kafka/offset-store.js';
import { createLog } from '../../src/runtime/log.js';
import { readTopic, sharedBrokers } from '../support/broker.js';
import { quiet } from '../support/feeds.js';

export const never = new AbortController().signal;
export const ONLY_TASK = { index: 0, count: 1 };
export const PATIENTLY = { timeout: 40_000, interval: 50 };

export const record = (topic, text, bytes = 0) => ({
  topic,
  key: text,
  value: Buffer.from(text.padEnd(bytes)),
  headers: {},
});

export const keysIn = async (topic, properties?) =>
  (await readTopic(sharedBrokers(), topic, properties)).map(({ key }) => key);

/** A link that writes to the topic `name`, its parts' methods side by side, and what it has told its listener. */
export function linkOf(
  name,
  { kafka = {}, log = createLog(quiet), keepsState = true, topics = [name], handOver, ...options } = {},
) {
  const told = { assigned: [], warnings: [], fatal: [], unreachable: [], messages: [] };
  const connection = new Connection(name, {
    kafka: { brokers: sharedBrokers(), offsetsTopic: { partitions: 4 }, ...kafka },
    log,
    code: topics.length > 0 ? 'sink' : 'store',
    topic: keepsState ? `${name}.offsets` : topics[0],
  });
  const link = createKafkaLink(connection, {
    keepsState,
    topics,
    tasks: ONLY_TASK,
    feedList: { digest: 'same', count: 1 },
    listener: {
      assigned: async (partitions) => {
        told.assigned.push(partitions);
        await handOver?.(partitions);
      },
      lost: () => told.assigned.push('lost'),
      unreachable: (error) => told.unreachable.push(error),
      wants: () => true,
      message: (message) => told.messages.push(message),
      warning: (warning) => told.warnings.push(warning),
      fatal: (error) => told.fatal.push(error),
    },
    ...options,
  });
  onTestFinished(() => link.close());
  return {
    ...link,
    ...link.sink,
    ...link.store,
    ...link.mailbox,
    told,
    save: (changes, records = []) =>
      keepsState
        ? link.store.commit(records, new Map(Object.entries(changes)), never)
        : link.sink.write(records, never),
    get: async (...keys) => Object.fromEntries(await link.store.load(keys, never)),
  };
}

export async function openLink(name, options?) {
  const link = linkOf(name, options);
  await link.open(never);
  return link;
}

export async function openCluster(brokers = sharedBrokers()) {
  const cluster = await Cluster.open({ kafka: { brokers }, log: createLog(quiet), code: 'store' });
  onTestFinished(() => cluster.close());
  return cluster;
}

/** Runs one call of the client's own admin API. */
export async function admin(method, ...args) {
  const { AdminClient } = await import('@confluentinc/kafka-javascript');
  const client = AdminClient.create({ 'bootstrap.servers': sharedBrokers().join(), log_level: 0 });
  try {
    return await new Promise((resolve, reject) =>
      client[method](...args, (error, result) => (error ? reject(new Error(error.message)) : resolve(result))),
    );
  } finally {
    client.disconnect();
  }
}

export const createTopic = (topic, config = {}, partitions = 1) =>
  admin('createTopic', { topic, num_partitions: partitions, replication_factor: 1, config }, 30_000);

/** What compaction would leave of a topic. */
export async function liveRecords(topic) {
  const latest = new Map((await readTopic(sharedBrokers(), topic)).map(({ key, value }) => [key, value]));
  return new Map([...latest].filter(([, value]) => value !== null));
}

export function storeOf(name) {
  const store = createKafkaOffsetStore({ name, kafka: { brokers: sharedBrokers() }, logger: quiet });
  onTestFinished(() => store.close());
  return store;
}

export async function writeRaw(name, records) {
  const placed = records.map(([partition, key, value]) => ({
    topic: `${name}.offsets`,
    partition,
    key,
    value: value && Buffer.from(value),
  }));
  await (await openCluster()).producer.write(placed);
}

export const cutOff = (name, partition, offset = -1) =>
  admin('deleteRecords', [{ topic: `${name}.offsets`, partition, offset }], { timeout: 30_000 });
