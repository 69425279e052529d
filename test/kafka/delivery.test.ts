import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { watchFeedLists } from '../../src/kafka/ownership/feed-lists.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, item, rss, serve } from '../support/feeds.js';
import { admin, createTopic, liveRecords, openCluster, PATIENTLY } from './links.js';
import { pollAndStop, sourceOf } from './sources.js';

const recordsIn = (topic) => readTopic(sharedBrokers(), topic);
const idsIn = async (topic) => (await recordsIn(topic)).map(({ value }) => JSON.parse(value).id);
const sized = (id, bytes) => item(id, `<title>${id}</title><description>${'x'.repeat(bytes)}</description>`);

test('a restart sends only what is new, and a quiet poll writes nothing', async () => {
  const name = uniqueName();
  const web = await serve({ '/feed': feedOf('ba') });
  const config = { feeds: [web.url()] };
  await pollAndStop(name, config);
  web.routes['/feed'] = feedOf('cba');
  await pollAndStop(name, config);
  const stateRecords = async () => (await recordsIn(`${name}.offsets`)).filter(({ key }) => key.startsWith('state/'));
  const before = await stateRecords();
  const { results, warning } = await pollAndStop(name, config);
  expect([results[0].status, warning]).toEqual(['unchanged', []]);
  expect(await idsIn(name)).toEqual(['a', 'b', 'c']);
  expect(await stateRecords()).toEqual(before);
});

test("'connect-json' writes the connector's envelope, stamped with the time of writing", async () => {
  const name = uniqueName();
  const envelope = JSON.parse(
    readFileSync(new URL('../fixtures/kafka/connect-envelope.json', import.meta.url), 'utf8'),
  );
  const fields = '<title>Tide</title><link>https://example.org/a</link><dc:creator>Office</dc:creator>';
  const web = await serve({ '/feed': rss(item('a', `${fields}<pubDate>Fri, 08 Mar 2019 19:59:11 GMT</pubDate>`)) });
  const began = Date.now();
  await pollAndStop(name, { feeds: [web.url()], format: 'connect-json' });
  const [{ value, timestamp, headers }] = await recordsIn(name);
  const feed = { title: 'Lighthouse', url: web.url() };
  expect(JSON.parse(value)).toEqual({ schema: envelope.schema, payload: { ...envelope.payload, feed } });
  expect(timestamp).toBeGreaterThanOrEqual(began);
  expect(headers).toMatchObject({ 'rss.change': 'new' });
});

test('missing topics are created as the options say, also for a feed added later', async () => {
  const name = uniqueName();
  const web = await serve({ '*': feedOf('a') });
  const source = sourceOf(name, { feeds: [web.url()], kafka: { topic: { partitions: 3, replicationFactor: 1 } } });
  await source.pollOnce();
  await source.addFeed({ url: web.url('/other'), topic: `${name}-other` });
  await source.pollOnce();
  const topics = await admin('describeTopics', [name, `${name}-other`, `${name}.offsets`], { timeout: 30_000 });
  expect(topics.map(({ partitions }) => partitions.length)).toEqual([3, 3, 32]);
  expect(await idsIn(`${name}-other`)).toEqual(['a']);
});

test('a replication factor that the cluster cannot give is named', async () => {
  const source = sourceOf(uniqueName(), { feeds: [], kafka: { offsetsTopic: { replicationFactor: 9 } } });
  await expect(source.start()).rejects.toThrow(/create the missing topic .*offsets.*replication factor/is);
});

test('a feed of 100,000 items commits and restarts', { timeout: 180_000 }, async () => {
  const name = uniqueName();
  const ids = Array.from({ length: 100_000 }, (_, n) => `item-${n}`);
  const web = await serve({ '/feed': feedOf(ids) });
  const config = { feeds: [web.url()] };
  expect((await pollAndStop(name, config)).results).toMatchObject([{ emitted: 100_000 }]);
  web.routes['/feed'] = feedOf(['newest', ...ids]);
  expect((await pollAndStop(name, config)).results).toMatchObject([{ emitted: 1 }]);

  const delivered = await idsIn(name);
  expect([delivered.length, new Set(delivered).size]).toEqual([100_001, 100_001]);
  const stateBytes = [...(await liveRecords(`${name}.offsets`)).values()].reduce((sum, value) => sum + value.length, 0);
  // A base, and edits that never outweigh the state.
  expect(stateBytes).toBeLessThan(2 * 64 * 100_001 + 4096);
});

describe.each([
  ['Kafka', () => ({})],
  ['a store of the host', () => ({ offsetStore: createMemoryOffsetStore() })],
])('with state in %s', (_, store) => {
  test.each([
    ["the broker's default limit", undefined, 1_200_000],
    ['a lower limit that the source was not told of', '20000', 50_000],
  ])('an item over %s is skipped once and dead-lettered, cut to fit', async (_, limit, bytes) => {
    const name = uniqueName();
    const deadLetterTopic = `${name}-dead`;
    if (limit) for (const topic of [name, deadLetterTopic]) await createTopic(topic, { 'max.message.bytes': limit });
    const web = await serve({ '/feed': rss(sized('c', 15_000) + sized('huge', bytes) + sized('a', 15_000)) });
    const config = { feeds: [web.url()], deadLetterTopic, ...store() };

    const first = await pollAndStop(name, config);
    expect(first.skipped).toMatchObject([{ reason: 'too-large', item: { id: 'huge' } }]);
    expect((await pollAndStop(name, config)).skipped).toEqual([]);
    expect((await idsIn(name)).sort()).toEqual(['a', 'c']);
    expect(await recordsIn(deadLetterTopic)).toMatchObject([{ value: expect.stringContaining('huge') }]);
  });
});

test("the host's own sink can keep its state in Kafka", async () => {
  const name = uniqueName();
  const web = await serve({ '/feed': feedOf('a') });
  const sink = createMemorySink();
  for (let run = 0; run < 2; run++) await pollAndStop(name, { feeds: [web.url()], sink, topic: undefined });
  expect(sink.records).toHaveLength(1);
});

test('state that is damaged in the topic fails its feed and is left as it is', async () => {
  const name = uniqueName();
  const web = await serve({ '/feed': feedOf('a') });
  await pollAndStop(name, { feeds: [web.url()] });
  const { partition, key } = (await recordsIn(`${name}.offsets`)).find(({ key }) => key.startsWith('state/'));
  await (await openCluster()).producer.write([
    { topic: `${name}.offsets`, partition, key, value: Buffer.from('1/3/0:') },
  ]);
  expect((await pollAndStop(name, { feeds: [web.url()] })).results).toMatchObject([{ status: 'failed' }]);
  expect(await idsIn(name)).toEqual(['a']);
  expect((await liveRecords(`${name}.offsets`)).get(key)).toBe('1/3/0:');
});

test('a superseded task stops although it has nothing to commit', async () => {
  const name = uniqueName();
  const config = { feeds: [], tasks: { index: 0, count: 1 } };
  const old = sourceOf(name, config);
  await old.start();
  await sourceOf(name, config).start();
  await expect.poll(() => old.seen.error, PATIENTLY).toMatchObject([{ code: 'fenced' }]);
});

describe('processes that disagree on the feeds', () => {
  test('are each warned', async () => {
    const name = uniqueName();
    const web = await serve({ '*': feedOf('a') });
    const sources = [['/a'], ['/a', '/b']].map((paths) =>
      sourceOf(name, { feeds: paths.map(web.url), kafka: { feedListGraceMs: 500 } }),
    );
    await Promise.all(sources.map((source) => source.start()));
    for (const { seen } of sources)
      await expect.poll(() => seen.warning, PATIENTLY).toMatchObject([{ code: 'feed-lists' }]);
  });

  const lists = (digests) => new Map(Object.entries(digests).map(([owner, digest]) => [owner, { digest, count: 1 }]));

  test('are not warned during a deploy that takes longer than the grace', () => {
    const watch = watchFeedLists(60);
    const steps = [
      { a: 1, b: 1, c: 2 },
      { b: 1, c: 2 },
      { b: 1, c: 2, d: 2 },
      { c: 2, d: 2 },
    ];
    const told = steps.flatMap((step, n) => [0, 50].map((later) => watch(lists(step), n * 55 + later)));
    expect(told.filter(Boolean)).toEqual([]);
  });

  test('are warned once, even if one of them keeps restarting', () => {
    const watch = watchFeedLists(60);
    const told = Array.from({ length: 40 }, (_, n) => watch(lists({ steady: 1, [n]: 2 }), n * 30));
    expect(told.filter(Boolean)).toHaveLength(1);
  });
});
