// The connector's records that its offsets do not cover, on a real broker.
import { KafkaJS } from '@confluentinc/kafka-javascript';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { importConnectOffsets } from '../../src/connect/index.js';
import { createMemoryOffsetStore } from '../../src/testing/index.js';
import { sharedBrokers, uniqueName } from '../support/broker.js';
import { rss, serve } from '../support/feeds.js';
import { EMPTY } from '../support/records.js';
import { connector, fixture, identityOf, linkedItem, offsetOf, polledItems, restOffsets } from './offsets.js';

const kafka = { brokers: sharedBrokers() };
const client = new KafkaJS.Kafka({ kafkaJS: { ...kafka, logLevel: KafkaJS.logLevel.NOTHING } });
const [admin, producer] = [client.admin(), client.producer()];
beforeAll(() => Promise.all([admin.connect(), producer.connect()]));
afterAll(() => Promise.all([admin.disconnect(), producer.disconnect()]));

/** A new topic with these values or `[key, value]` pairs, a second apart and in turn in each of its partitions. */
async function topicWith(...records) {
  const topic = uniqueName('connector');
  await admin.createTopics({ topics: [{ topic, numPartitions: 3 }], timeout: 30_000 });
  const start = Date.now() - 600_000;
  const messages = records.map((record, index) => {
    const [key, value] = Array.isArray(record) ? record : [null, record];
    const text = typeof value === 'string' || value === null || value === EMPTY ? value : JSON.stringify(value);
    return { key: key && JSON.stringify(key), value: text, partition: index % 3, timestamp: `${start + index * 1000}` };
  });
  if (messages.length > 0) await producer.send({ topic, messages });
  return topic;
}

const feed = (ids) => rss([...ids].map(linkedItem).join(''));
const values = (url, ids) =>
  [...ids].map((title) => {
    const link = `https://example.org/${title}`;
    return { feed: { title: null, url }, title, id: link, link, content: null, author: null, date: null };
  });
function configOf(topic, ...feeds) {
  const warnings = [];
  const logger = { warn: (message) => warnings.push(message), error() {} };
  return { config: { name: 'news', kafka, topic, feeds, logger, offsetStore: createMemoryOffsetStore() }, warnings };
}
const titles = async (config) =>
  (await polledItems(config))
    .map(({ title }) => title)
    .sort()
    .join('');

test.each([
  ['with', (payload) => ({ schema: { type: 'struct' }, payload })],
  ['without', (payload) => payload],
])('what the connector wrote %s the envelope is not sent again', { timeout: 120_000 }, async (_, wrap) => {
  const files = ['atom-1.0.xml', 'rss-dates.xml', 'rdf-1.0.xml'];
  const site = await serve(Object.fromEntries(files.map((file) => [`/${file}`, fixture(file)])));
  const urls = files.map((file) => site.url(`/${file}`));
  const written = files.flatMap((file, index) =>
    connector[file].map(({ value }) => wrap({ ...value, feed: { ...value.feed, url: urls[index] } })),
  );
  const { config, warnings } = configOf(await topicWith(...written), ...urls);
  const { feeds } = await importConnectOffsets(config, { offsets: { offsets: [] } });
  expect(feeds.map(({ outcome, uncommitted }) => [outcome, uncommitted])).toEqual(
    files.map((file) => ['imported', connector[file].length]),
  );
  expect(warnings).toEqual([]);
  expect(await titles(config)).toBe('');
});

test('only a feed’s own records from its offset on count', { timeout: 120_000 }, async () => {
  const site = await serve({ '/feed': feed('xedcba') });
  const url = site.url('/feed?token=hunter22');
  // `a` had left the feed when the offset was made, and is back.
  const topic = await topicWith(
    ...values(url, 'abc'),
    'not JSON',
    ...values(url, 'de'),
    ...values(site.url('/other'), 'x'),
  );
  const offsets = restOffsets({ [url]: [...'bc'].map(identityOf) });
  const { config, warnings } = configOf(topic, site.url('/feed?token=renewed7'));
  const report = { feed: site.url(), outcome: 'imported', items: 2 };

  const alone = await importConnectOffsets(config, { offsets, dataTopic: false, dryRun: true });
  expect(alone.feeds).toEqual([{ ...report, wouldSend: 4 }]);
  await expect(importConnectOffsets(config, { offsets, dataTopic: uniqueName() })).rejects.toThrow(
    'dataTopic: there is no topic',
  );
  const moved = { ...config, topic: uniqueName() };
  expect(await importConnectOffsets(moved, { offsets, dataTopic: topic })).toEqual({
    feeds: [{ ...report, uncommitted: 2 }],
    unmatched: [],
  });
  expect(warnings).toContainEqual(expect.stringContaining(`1 records in ${topic} are not the connector's JSON`));
  expect(await titles(config)).toBe('ax');
});

test('a connector that never committed is told from a wrong name', { timeout: 120_000 }, async () => {
  const site = await serve({ '/feed': feed('cba') });
  const url = site.url();
  const offsetFor = (url) => [['another', { url }], offsetOf([identityOf('a')])];
  const [topic, empty, unrelated, misnamed] = await Promise.all([
    topicWith(...values(url, 'ab')),
    topicWith(),
    topicWith(offsetFor(site.url('/other'))),
    topicWith(offsetFor(url)),
  ]);
  const { config, warnings } = configOf(topic, url);
  await expect(importConnectOffsets(config, { offsetsTopic: misnamed })).rejects.toThrow('one of: another');
  await expect(importConnectOffsets(config, { offsetsTopic: empty, dataTopic: empty })).rejects.toThrow(
    'has no offsets of the connector news',
  );
  await importConnectOffsets(config, { offsetsTopic: unrelated });
  expect(warnings).toEqual([expect.stringContaining('only the items in its topic count')]);
  expect(await titles(config)).toBe('c');
  expect((await importConnectOffsets(config, { offsetsTopic: unrelated })).feeds[0].outcome).toBe('kept');
});

test('tombstones and empty values are passed over, in a dry run too', { timeout: 120_000 }, async () => {
  const url = (await serve({ '/feed': feed('ab') })).url('/feed');
  const topic = await topicWith(['gone', null], null, EMPTY, ...values(url, 'a'));
  const { config, warnings } = configOf(topic, url);
  const { feeds } = await importConnectOffsets(config, { offsets: { offsets: [] }, dryRun: true });
  expect(feeds).toMatchObject([{ uncommitted: 1 }]);
  expect(warnings).toEqual([expect.stringContaining(`1 records in ${topic} are not`)]);
});
