import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { createRssConsumer } from '../../src/consumer/index.js';
import { freePort, uniqueName } from '../support/broker.js';
import { quiet } from '../support/feeds.js';
import { useCluster } from '../support/records.js';
import { consume, range, turnstile, until } from './harness.js';

const cluster = useCluster();
const { kafka } = cluster;

describe.concurrent('a consumer', () => {
  test('handles as many partitions at once as concurrency allows, each in order', async (context) => {
    const partitions = [0, 1, 2, 3].map((at) => range(at * 100, at * 100 + 20));
    const topic = await cluster.topicOf(partitions);
    const handled = [[], [], [], []];
    const busy = new Set();
    let most = 0;
    const onItem = async ({ id }, { partition }) => {
      if (busy.has(partition)) handled[partition].push('overlap');
      most = Math.max(most, busy.add(partition).size);
      await until(() => expect(most).toBeGreaterThanOrEqual(3));
      await sleep(2);
      handled[partition].push(id);
      busy.delete(partition);
    };
    await consume(context, { kafka, topic, concurrency: 3, maxPollRecords: 5, onItem });
    await until(() => expect(handled).toEqual(partitions));
    expect(most).toBe(3);
  });

  test('serves other partitions past a long backlog, and then loses none of it', async (context) => {
    const backlog = range(0, 20_000);
    const topic = await cluster.topicOf([backlog, []]);
    const { handler, next } = turnstile();
    const onItem = (item, record) => item.id === '0' && handler(item, record);
    const { ids } = await consume(context, { kafka, topic, concurrency: 2, onItem });
    const first = await next();
    await cluster.write(topic, ['other'], 1);
    await until(() => expect(ids()).toEqual(['other']));
    first.pass();
    await until(() => expect(ids()).toHaveLength(20_001));
    expect(ids().slice(1)).toEqual(backlog);
  });

  test.for([{}, { 'partition.assignment.strategy': 'cooperative-sticky' }, { 'group.protocol': 'consumer' }])(
    'hands over in a rebalance with nothing lost or repeated, with %j',
    async (consumer, context) => {
      const topic = await cluster.topicOf([range(0, 1000), range(1000, 2000)]);
      const handled = [];
      let slow = true;
      const onItem = async ({ id }) => {
        if (slow) await sleep(100);
        handled.push(id);
      };
      const config = {
        kafka: { ...kafka, consumer },
        topic,
        concurrency: 2,
        ackMode: 'time',
        ackTimeMs: 3_600_000,
        onItem,
      };
      const first = await consume(context, config);
      await until(() => expect(handled.length).toBeGreaterThan(2));
      const second = await consume(context, { ...config, groupId: first.groupId });
      await until(() => expect(second.ids().length).toBeGreaterThan(2));
      await first.consumer.stop();
      slow = false;
      await until(() => expect(new Set(handled).size).toBe(2000));
      expect(handled.filter((id) => id < 1000)).toEqual(range(0, 1000));
      expect(handled.filter((id) => id >= 1000)).toEqual(range(1000, 2000));
    },
  );

  test('delivers again what had no ack at a rebalance, and ignores the late ack', async (context) => {
    const topic = await cluster.topicOf([range(0, 3)]);
    const records = [];
    const config = { kafka, topic, ackMode: 'manual-immediate', onItem: (_item, record) => records.push(record) };
    const { groupId } = await consume(context, config);
    await until(() => expect(records).toHaveLength(3));
    await Promise.all([records[0].ack(), records[2].ack()]);
    await consume(context, { ...config, groupId });
    await until(() => expect(records.map(({ offset }) => offset)).toEqual([0, 1, 2, 1, 2]));
    await records[1].ack();
    expect(await cluster.committed(groupId, topic)).toEqual([1]);
  });

  test('lets the handler finish on stop(), commits that, and begins no other', async (context) => {
    const topic = await cluster.topicOf([range(0, 5)]);
    const { handler, next, calls } = turnstile();
    const { consumer, groupId, seen } = await consume(context, { kafka, topic, onItem: handler });
    (await next()).pass();
    const second = await next();
    const stopping = Promise.all([consumer.stop(), consumer.stop()]);
    await sleep(100);
    second.pass();
    await stopping;
    expect(await cluster.committed(groupId, topic)).toEqual([2]);
    expect([calls.length, seen.stopped.length, consumer.status().health]).toEqual([2, 1, 'down']);
    await expect(consumer.start()).rejects.toMatchObject({ code: 'stopped' });
  });

  test('gives up on a handler at stopTimeoutMs without committing its record', async (context) => {
    const topic = await cluster.topicOf([range(0, 5)]);
    const { handler, next } = turnstile();
    const { consumer, groupId } = await consume(context, { kafka, topic, stopTimeoutMs: 100, onItem: handler });
    (await next()).pass();
    const second = await next();
    await consumer.stop();
    expect(second.context.signal.aborted).toBe(true);
    second.pass();
    await sleep(100);
    expect(await cluster.committed(groupId, topic)).toEqual([1]);
  });

  test('does not commit a record whose handler returns because stop() gave up on it', async (context) => {
    const topic = await cluster.topicOf([range(0, 2)]);
    const { handler, next } = turnstile();
    const { consumer, groupId, ids } = await consume(context, { kafka, topic, stopTimeoutMs: 100, onItem: handler });
    (await next()).pass();
    const second = await next();
    second.context.signal.addEventListener('abort', second.pass);
    await consumer.stop();
    expect([await cluster.committed(groupId, topic), ids()]).toEqual([[1], ['0']]);
  });

  test('pauses and resumes on request', async (context) => {
    const topic = await cluster.topicOf([['first'], []]);
    const { consumer, ids } = await consume(context, { kafka, topic, onItem() {} });
    await until(() => expect(ids()).toEqual(['first']));
    consumer.pause();
    consumer.resume({ topic, partition: 1 });
    await cluster.write(topic, ['held'], 0);
    await cluster.write(topic, ['free'], 1);
    await until(() => expect(ids()).toEqual(['first', 'free']));
    expect(consumer.status().partitions.map(({ state }) => state)).toEqual(['paused', 'active']);
    consumer.resume();
    await until(() => expect(ids()).toEqual(['first', 'free', 'held']));
    expect(() => consumer.pause(0)).toThrow(/Expected { topic, partition }/);
  });

  test('reads several topics, and says that it waits for one that does not exist yet', async (context) => {
    const [topic, later] = [await cluster.topicOf([['now']]), uniqueName('later')];
    const { ids, logged, consumer } = await consume(context, { kafka, topic: [topic, later], onItem() {} });
    await until(() => expect(logged.join()).toMatch(/does not exist/));
    await until(() => expect(ids()).toEqual(['now']));
    await until(() => expect(consumer.status().health).toBe('degraded'));
    expect(await cluster.admin.listTopics()).not.toContain(later);
    await cluster.topicOf([['later']], { topic: later });
    await until(() => expect(ids()).toEqual(['now', 'later']));
    await until(() => expect(consumer.status().health).toBe('up'));
  });

  test('says so when records were deleted before the group had read them', async (context) => {
    const topic = await cluster.topicOf([['a']]);
    const first = await consume(context, { kafka, topic, onItem() {} });
    await until(() => expect(first.ids()).toEqual(['a']));
    await first.consumer.stop();
    await cluster.write(topic, ['deleted', 'b']);
    await cluster.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '2' }] });
    const { ids, logged } = await consume(context, { kafka, topic, groupId: first.groupId, onItem() {} });
    await until(() => expect(ids()).toEqual(['b']));
    expect(logged.join()).toMatch(/deleted unread/);
  });

  test('reads a topic from its beginning when it was deleted and made again', async (context) => {
    const topic = await cluster.topicOf([['a', 'b', 'c']]);
    const { ids, seen, groupId } = await consume(context, { kafka, topic, onItem() {} });
    await until(() => expect(seen.commit).not.toEqual([]));
    await cluster.admin.deleteTopics({ topics: [topic] });
    await cluster.topicOf([range(0, 6)], { topic });
    await until(() => expect(ids().slice(-6)).toEqual(range(0, 6)));
    await until(async () => expect(await cluster.committed(groupId, topic)).toEqual([6]));
  });

  test('is not held up by listeners that fail', async (context) => {
    const topic = await cluster.topicOf();
    const { consumer, groupId, logged } = await consume(context, { kafka, topic, onItem() {} });
    consumer.once('item', () => Promise.reject(new Error('once')));
    consumer.on('item', () => JSON.parse('{'));
    await cluster.write(topic, ['a', 'b']);
    await until(async () => expect(await cluster.committed(groupId, topic)).toEqual([2]));
    expect(logged.filter((line) => line.includes("listener for 'item'"))).toHaveLength(3);
  });

  test('stops with an error when another takes over its static id', async (context) => {
    const topic = await cluster.topicOf([['a']]);
    const config = { kafka: { ...kafka, consumer: { 'group.instance.id': 'one' } }, topic, onItem() {} };
    const { consumer, groupId, ids, seen } = await consume(context, config);
    const failure = new Promise((resolve) => consumer.on('error', resolve));
    await until(() => expect(ids()).toEqual(['a']));
    await consume(context, { ...config, groupId });
    expect(await failure).toMatchObject({ code: 'consumer', message: expect.stringMatching(/fenced/i) });
    expect(seen.stopped).toHaveLength(1);
  });

  test('stops with an error when the group will never let it in', async (context) => {
    const config = { kafka: { ...kafka, consumer: { 'session.timeout.ms': 100 } }, onItem() {} };
    const { consumer } = await consume(context, { ...config, topic: await cluster.topicOf() });
    const error = await new Promise((resolve) => consumer.on('error', resolve));
    expect(error.message).toMatch(/Invalid session timeout/);
  });

  test('rejects start() with the cause when Kafka is away, and can be stopped during it', async () => {
    const brokers = [`127.0.0.1:${await freePort()}`];
    const create = (connectTimeoutMs) =>
      createRssConsumer({ kafka: { brokers, connectTimeoutMs }, topic: 't', groupId: 'g', logger: quiet, onItem() {} });
    await expect(create(500).start()).rejects.toMatchObject({
      code: 'consumer',
      message: expect.stringMatching(/refused/),
    });
    const consumer = create(600_000);
    const starting = expect(consumer.start()).rejects.toMatchObject({ code: 'stopped' });
    await consumer.stop();
    await starting;
  });
});
