import { expect, test } from 'vitest';
import { startBroker } from '../support/broker.js';
import { openCluster } from '../support/records.js';
import { consume, range, turnstile, until } from './harness.js';

test('rides out a broker that dies, and stops while it is frozen', { timeout: 300_000 }, async (context) => {
  const broker = await startBroker();
  context.onTestFinished(() => broker.stop());
  const cluster = await openCluster({ brokers: broker.brokers });
  const topic = await cluster.topicOf([range(0, 4)]);
  await cluster.close();

  const { handler, next } = turnstile();
  const onItem = (item, record) =>
    ['1', '3'].includes(item.id) && !seen.item.some(({ id }) => id === item.id) && handler(item, record);
  const config = { kafka: cluster.kafka, topic, ackMode: 'record', stopTimeoutMs: 500, onItem };
  const { consumer, groupId, seen, ids, logged } = await consume(context, config);
  const second = await next();
  await broker.kill();
  second.pass();
  await until(() => expect(consumer.status().health).toBe('down'));
  expect(logged.join()).toMatch(/Could not reach Kafka/);

  await broker.restart();
  const last = await next();
  expect(new Set(ids())).toEqual(new Set(range(0, 3)));
  expect(seen.commit.at(-1)).toEqual([{ topic, partition: 0, offset: 3 }]);
  await until(() => expect(consumer.status().health).toBe('up'));

  // A commit that has been sent has no time-out in the client, unlike one that waits for a dead broker.
  broker.signal('SIGSTOP');
  last.pass();
  await consumer.stop();
  expect(seen.stopped).toHaveLength(1);
  expect(logged.at(-1)).toMatch(/Kafka does not answer/);

  broker.signal('SIGCONT');
  const successor = await consume(context, { ...config, groupId, onItem() {} });
  await until(() => expect(successor.seen.assignment.at(-1)).toHaveLength(1));
});
