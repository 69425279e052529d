import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { decodeItem } from '../../src/consumer/index.js';
import { readTopic, uniqueName } from '../support/broker.js';
import { EMPTY, feedItem, useCluster } from '../support/records.js';
import { consume, range, turnstile, until } from './harness.js';

const cluster = useCluster();
const { kafka } = cluster;
const retry = { attempts: 3, initialDelayMs: 1 };

const failOn = (bad) => (items) => {
  if ([items].flat().some(({ id }) => id === bad)) throw new Error('no room at the inn');
};

describe.concurrent('a record that fails', () => {
  test('is tried again after growing waits, with a fresh item, and keeps its place', async (context) => {
    const topic = await cluster.topicOf([['a', 'b']]);
    const calls = [];
    const onItem = (item, { attempt }) => {
      calls.push({ title: item.title, attempt, at: performance.now() });
      item.title = 'changed';
      if (item.id === 'a' && attempt < 3) throw new Error('not yet');
    };
    const { ids, seen } = await consume(context, { kafka, topic, onItem, retry: { initialDelayMs: 150 } });
    await until(() => expect(ids()).toEqual(['a', 'b']));
    expect(calls.map(({ title, attempt }) => `${title} ${attempt}`)).toEqual([
      'Title a 1',
      'Title a 2',
      'Title a 3',
      'Title b 1',
    ]);
    expect(calls[1].at - calls[0].at).toBeGreaterThanOrEqual(150);
    expect(calls[2].at - calls[1].at).toBeGreaterThanOrEqual(300);
    expect(seen.handlerError).toMatchObject([{ attempt: 1, offset: 0, error: { code: 'consumer' } }, { attempt: 2 }]);
  });

  test('goes to the dead-letter topic byte for byte, with its cause', async (context) => {
    const junk = Buffer.from([0xff, 0xfe, 0, 1]);
    const bad = {
      key: 'k',
      value: JSON.stringify(feedItem('bad')),
      headers: { 'rss.change': 'new', 'rss.dead.reason': 'old' },
    };
    const topic = await cluster.topicOf([['a', bad, { value: junk }, { key: 'empty', value: EMPTY }, 'b']]);
    const deadLetterTopic = uniqueName('dead');
    const { ids, seen, groupId, logged } = await consume(context, {
      kafka,
      topic,
      deadLetterTopic,
      retry,
      onItem: failOn('bad'),
    });
    await until(async () => expect(await cluster.committed(groupId, topic)).toEqual([5]));
    expect(ids()).toEqual(['a', 'b']);
    expect(seen.handlerError.map(({ offset }) => offset)).toEqual([1, 1, 1, 2, 3]);
    expect(logged.filter((line) => line.includes(`Sent to ${deadLetterTopic}`))).toHaveLength(3);
    const letters = await readTopic(kafka.brokers, deadLetterTopic);
    const from = (offset) => letters.find(({ headers }) => headers['rss.dead.offset'] === offset);
    expect(letters).toHaveLength(3);
    expect(from('1')).toMatchObject({ key: 'k', value: bad.value });
    expect(from('1').headers).toEqual({
      'rss.change': 'new',
      'rss.dead.reason': 'failed',
      'rss.dead.message': expect.stringContaining('no room at the inn'),
      'rss.dead.topic': topic,
      'rss.dead.partition': '0',
      'rss.dead.offset': '1',
      'rss.dead.group': groupId,
    });
    expect(from('2')).toMatchObject({ key: null, bytes: junk, headers: { 'rss.dead.reason': 'undecodable' } });
    expect(from('3')).toMatchObject({ key: 'empty', value: '' });
  });

  test('still fits the dead-letter topic when it only just fitted its own', async (context) => {
    const value = 'x'.repeat(1_048_500);
    const topic = await cluster.topicOf([[{ value }, 'after']]);
    const deadLetterTopic = uniqueName('dead');
    const { ids } = await consume(context, { kafka, topic, deadLetterTopic, onItem() {}, fetch: { maxBytes: 500 } });
    await until(() => expect(ids()).toEqual(['after']));
    expect((await readTopic(kafka.brokers, deadLetterTopic))[0].value).toHaveLength(value.length);
  });

  test('is not passed while its dead letter cannot be written', async (context) => {
    const topic = await cluster.topicOf([['a', 'bad', 'b']]);
    const deadLetterTopic = await cluster.topicOf([[]], { config: { 'max.message.bytes': 100 } });
    const { ids, seen, groupId, consumer } = await consume(context, {
      kafka,
      topic,
      deadLetterTopic,
      retry,
      onItem: failOn('bad'),
    });
    await until(() => expect(seen.consumerError[0]?.message).toMatch(/waits until the dead letter.*too large/i));
    expect(await cluster.committed(groupId, topic)).toEqual([1]);
    expect(consumer.status().health).toBe('degraded');
    await cluster.admin.deleteTopics({ topics: [deadLetterTopic] });
    await until(() => expect(ids()).toEqual(['a', 'b']));
    expect(await readTopic(kafka.brokers, deadLetterTopic)).toHaveLength(1);
  });

  test('pauses only its own partition when there is no dead-letter topic, until resume()', async (context) => {
    const topic = await cluster.topicOf([['a', 'bad', 'b'], []]);
    let handler = failOn('bad');
    const { ids, seen, groupId, consumer, logged } = await consume(context, {
      kafka,
      topic,
      retry,
      onItem: (item) => handler(item),
    });
    await until(() => expect(seen.paused).toMatchObject([{ topic, partition: 0, offset: 1, reason: 'failed' }]));
    await cluster.write(topic, ['c'], 0);
    await cluster.write(topic, ['other'], 1);
    await until(async () => expect(await cluster.committed(groupId, topic, 2)).toEqual([1, 1]));
    expect(logged.join('\n')).toMatch(/paused.*resume\(\).*deadLetterTopic.*offset 1.*no room/);
    expect(consumer.status()).toMatchObject({
      health: 'degraded',
      partitions: [{ state: 'stuck' }, { state: 'active' }],
    });
    handler = () => {};
    consumer.resume({ topic, partition: 0 });
    await until(() => expect(ids()).toEqual(['a', 'other', 'bad', 'b', 'c']));
    expect(consumer.status().health).toBe('up');
  });

  test('is passed with skip(), which moves nothing but the record that a partition is stuck on', async (context) => {
    const topic = await cluster.topicOf([['a', 'bad', 'b', { value: 'junk' }, { value: EMPTY }, 'c']]);
    const { ids, seen, groupId, consumer, logged } = await consume(context, {
      kafka,
      topic,
      retry,
      onItem: failOn('bad'),
    });
    await until(() => expect(seen.paused).toMatchObject([{ offset: 1 }]));
    expect(() => consumer.skip()).toThrow(/Expected \{ topic, partition \}/);
    expect(consumer.skip({ topic, partition: 1 })).toBe(false);
    expect(consumer.skip({ topic, partition: 0, offset: 2 })).toBe(false);
    const [stuck] = consumer.status().partitions;
    expect([consumer.skip(stuck), consumer.skip(stuck)]).toEqual([true, false]);

    await until(() => expect(seen.paused).toMatchObject([{ offset: 1 }, { offset: 3 }]));
    expect(consumer.skip(seen.paused[0])).toBe(false);
    consumer.on('paused', (failure) => consumer.skip(failure));
    consumer.skip(seen.paused[1]);
    await until(async () => expect(await cluster.committed(groupId, topic)).toEqual([6]));
    expect(ids()).toEqual(['a', 'b', 'c']);
    expect(seen.skipped.map(({ offset, reason }) => `${offset} ${reason}`)).toEqual([
      '1 failed',
      '3 undecodable',
      '4 undecodable',
    ]);
    expect(logged.filter((line) => line.includes('Skipped.'))).toHaveLength(3);
    expect(consumer.status().health).toBe('up');
  });

  test('in a batch is found, and the others are handled', async (context) => {
    const topic = await cluster.topicOf([['a', 'bad', 'b', { value: '{}' }, 'c', 'd']]);
    const batches = [];
    const onBatch = (items) => {
      batches.push(items.map(({ id }) => id).join());
      failOn('bad')(items);
    };
    const config = { kafka, topic, onBatch, deadLetterTopic: uniqueName('dead'), retry: { ...retry, attempts: 2 } };
    const { ids, seen } = await consume(context, config);
    await until(() => expect(ids()).toEqual(['a', 'b', 'c', 'd']));
    expect(batches).toEqual(['a,bad,b', 'a,bad,b', 'a', 'bad', 'bad', 'b', 'c,d']);
    expect(seen.deadLetter).toMatchObject([
      { offset: 1, reason: 'failed' },
      { offset: 3, reason: 'undecodable' },
    ]);
  });

  test.for([{ nothing: null }, {}])('that is decoded to $nothing is set aside', async ({ nothing }, context) => {
    const topic = await cluster.topicOf([range(0, 4)]);
    const handled = [];
    const deserializer = (value, { offset }) => (offset % 2 === 0 ? nothing : decodeItem(value));
    const onBatch = (items) => handled.push(...items.map(({ id }) => id));
    const config = { kafka, topic, deserializer, onBatch, deadLetterTopic: uniqueName('dead') };
    const { seen } = await consume(context, config);
    await until(() => expect(seen.commit.at(-1)).toMatchObject([{ offset: 4 }]));
    expect(handled).toEqual(['1', '3']);
    expect(seen.deadLetter).toMatchObject([0, 2].map((offset) => ({ offset, reason: 'undecodable' })));
  });

  test('in a deserializer is tried again, as its registry may come back', async (context) => {
    const topic = await cluster.topicOf([[{ value: Buffer.from(JSON.stringify(feedItem('a'))).toString('hex') }]]);
    let calls = 0;
    const deserializer = async (value) => {
      if (++calls < 3) throw new Error('registry down');
      return decodeItem(Buffer.from(value.toString(), 'hex'));
    };
    const { seen } = await consume(context, { kafka, topic, retry, deserializer, onItem() {} });
    await until(() => expect(seen.item).toEqual([feedItem('a')]));
  });
});

describe.concurrent('a handler that outlasts maxPollIntervalMs', () => {
  test('is aborted with a clear error, and counts as a failed try', async (context) => {
    const topic = await cluster.topicOf([['a']]);
    const onItem = (_item, { attempt, signal }) => attempt === 1 && sleep(60_000, null, { signal });
    const { ids, seen } = await consume(context, { kafka, topic, maxPollIntervalMs: 200, onItem });
    await until(() => expect(ids()).toEqual(['a']));
    expect(seen.consumerError[0]).toMatchObject({
      code: 'consumer',
      message: expect.stringContaining('maxPollIntervalMs (200 ms) at offset 0'),
    });
    expect(seen.assignment).toHaveLength(1);
  });

  test('and returns on its signal has not handled the record', async (context) => {
    const topic = await cluster.topicOf([['a']]);
    const attempts = [];
    const onItem = (_item, { attempt, signal }) => attempts.push(attempt) === 1 && once(signal, 'abort');
    const { ids } = await consume(context, { kafka, topic, maxPollIntervalMs: 200, onItem });
    await until(() => expect(ids()).toEqual(['a']));
    expect(attempts).toEqual([1, 2]);
  });

  test('by blocking the event loop is reported too', async (context) => {
    const topic = await cluster.topicOf([['a']]);
    const onItem = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 40);
    const { ids, seen } = await consume(context, { kafka, topic, maxPollIntervalMs: 20, onItem });
    await until(() => expect(ids()).toEqual(['a']));
    expect(seen.consumerError[0].message).toContain('outlasted maxPollIntervalMs');
  });

  test('and hangs hands its partitions to another consumer, and comes back when it ends', async (context) => {
    const topic = await cluster.topicOf([range(0, 3)]);
    const { handler, next } = turnstile();
    const hung = await consume(context, {
      kafka,
      topic,
      maxPollIntervalMs: 1500,
      onItem: (item, record) => item.id === '1' && handler(item, record),
    });
    const call = await next();
    await until(() => expect(hung.seen.assignment.at(-1)).toEqual([]));
    expect(hung.consumer.status().health).toBe('down');
    const other = await consume(context, { kafka, topic, groupId: hung.groupId, onItem() {} });
    await until(() => expect(other.ids()).toEqual(['1', '2']));
    await other.consumer.stop();
    call.pass();
    await cluster.write(topic, ['3']);
    await until(() => expect(hung.ids()).toEqual(['0', '3']));
    expect(hung.consumer.status().health).toBe('up');
  });
});
