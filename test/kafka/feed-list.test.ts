import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { createFeedList } from '../../src/feeds/index.js';
import { taskOf } from '../../src/index.js';
import { createKafkaOffsetStore } from '../../src/stores/index.js';
import { setClock } from '../core/rig.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, quiet, serve } from '../support/feeds.js';
import { createTopic, liveRecords, ONLY_TASK, openCluster, PATIENTLY } from './links.js';
import { sourceOf } from './sources.js';

const TOKEN = 'x7Kq29fLm3Zp81Qw';
const kafka = { offsetsTopic: { partitions: 2 } };
const eventually = (get) => expect.poll(get, PATIENTLY);

/** Feeds of one item each, named by their path. Fixed tasks start at once, and it is known which has a feed. */
async function rig() {
  const name = uniqueName();
  const web = await serve({ '*': ({ url }) => feedOf([url.split('?')[0]]) });
  const list = createFeedList({ name, kafka: { brokers: sharedBrokers(), ...kafka }, logger: quiet });
  onTestFinished(() => list.close());
  const open = (config = {}) => sourceOf(name, { feeds: [], tasks: ONLY_TASK, kafka, ...config });
  const pair = async (config = {}) => {
    const sources = [0, 1].map((index) => open({ ...config, tasks: { index, count: 2 } }));
    await Promise.all(sources.map((source) => source.start()));
    /** The source that owns the feed, and the other. */
    return Object.assign(sources, { of: (feed) => (taskOf(feed, 2) ? sources.toReversed() : sources) });
  };
  const ids = async () => (await readTopic(sharedBrokers(), name)).map(({ value }) => JSON.parse(value).id);
  const paths = (feeds) => feeds.map(({ url }) => new URL(url).pathname).sort();
  const states = (source) =>
    source
      .status()
      .feeds.map(({ url, state }) => `${new URL(url).pathname} ${state}`)
      .sort();
  const listKeys = async () =>
    [...(await liveRecords(`${name}.offsets`)).keys()].filter((key) => key.startsWith('list/'));
  return { ...web, name, list, open, pair, ids, paths, states, listKeys };
}

test('a call in any process reaches the owner, and leaves nothing but the list behind', async () => {
  const { url, routes, requests, list, pair, ids, states, name, listKeys } = await rig();
  const sources = await pair();
  const feed = url('/a');
  const [owner, other] = sources.of(feed);
  await other.addFeed(feed);
  await eventually(ids).toEqual(['/a']);
  await expect(owner.addFeed({ url: feed, topic: 'other' })).rejects.toThrow(/duplicate/);

  await other.pause(feed);
  expect([(await list.status()).feeds[0].state, states(owner)]).toEqual(['paused', ['/a paused']]);
  expect(await other.pollOnce(feed)).toEqual([{ url: feed, status: 'deferred', emitted: 0 }]);
  routes['/a'] = feedOf(['b', '/a']);
  await list.updateFeed(feed, { labels: { desk: 'sport' } });
  await list.resume(feed);
  await eventually(ids).toEqual(['/a', 'b']);
  expect(JSON.parse((await readTopic(sharedBrokers(), name))[1].value).feed.labels).toEqual({ desk: 'sport' });

  routes['/a'] = { status: 410 };
  expect(await list.pollOnce()).toMatchObject([{ status: 'failed', error: { code: 'http', status: 410, url: feed } }]);
  const { tasks, silentTasks, feeds } = await list.status();
  expect([tasks.map(({ feeds }) => feeds).sort(), silentTasks]).toEqual([[0, 1], 0]);
  const { id } = tasks.find((task) => task.feeds === 1);
  expect(feeds).toEqual([{ ...owner.status().feeds[0], state: 'gone', owner: id, ageMs: expect.any(Number) }]);
  routes['/a'] = feedOf(['c', 'b']);
  await other.resume(feed);
  await eventually(ids).toEqual(['/a', 'b', 'c']);

  // As a program does that makes each call in every process.
  await Promise.all([owner.resetFeed(feed), other.resetFeed(feed), list.resetFeed(feed)]);
  await other.pollOnce(feed);
  expect((await ids()).slice(3)).toEqual(['b', 'c']);
  expect(await listKeys()).toEqual([`list/feed/${feed}`]);

  await other.removeFeed(feed, { forget: true });
  await eventually(listKeys).toEqual([]);
  const before = requests.length;
  expect([await owner.pollOnce(), requests.length]).toEqual([[], before]);
  expect([...(await liveRecords(`${name}.offsets`)).keys()].filter((key) => key.startsWith('state/'))).toEqual([]);
}, 120_000);

test('changes outlive a restart, and the config overrides all but a pause', async () => {
  const { url, list, open, states, paths, ids } = await rig();
  const configured = ['/removed', '/updated', '/paused', '/dropped', '/early'].map(url);
  const first = open({ feeds: configured });
  await first.pollOnce();
  await first.addFeed({ url: url('/added'), pollIntervalMs: 1000 });
  await first.removeFeed(url('/removed'));
  await list.updateFeed(url('/updated'), { topic: 'other' });
  await list.updateFeed(url('/dropped'), { topic: 'other' });
  await list.pause(url('/paused'));
  await first.stop();
  expect(paths(await list.list())).toEqual(['/added', '/dropped', '/early', '/paused', '/updated']);
  const { tasks, feeds } = await list.status();
  expect([tasks, feeds.map(({ state, owner }) => `${state} ${owner}`).sort()]).toEqual([
    [],
    ['paused null', ...Array(4).fill('unpolled null')],
  ]);
  expect(await list.pollOnce(url('/added'))).toMatchObject([
    { status: 'failed', error: { message: expect.stringContaining('No running process') } },
  ]);
  await list.resetFeed(url('/updated'));

  // Calls before the start count as this run's config, awaited or not. A feed of an earlier run may have new options.
  const second = open({ feeds: configured.filter((feed) => feed !== url('/dropped')) });
  await second.removeFeed(url('/early'));
  second.addFeed({ url: url('/added'), pollIntervalMs: 2000 });
  await second.pollOnce();
  expect(states(second)).toEqual(['/added active', '/paused paused', '/removed active', '/updated active']);
  expect(await list.list()).toEqual([
    { url: url('/added'), pollIntervalMs: 2000 },
    ...['/paused', '/removed', '/updated'].map((path) => ({ url: url(path) })),
  ]);
  expect((await ids()).slice(5).sort()).toEqual(['/added', '/updated']);

  await list.pause();
  await list.setFeeds([url('/paused'), url('/new')]);
  await list.resume(url('/new'));
  await second.pollOnce();
  expect(states(second)).toEqual(['/new active', '/paused paused']);
}, 120_000);

test('no secret is stored: a profile works everywhere, and a secret inline where it was given', async () => {
  const { url, list, pair, ids, name, requests } = await rig();
  const http = { auth: { type: 'bearer', token: TOKEN } };
  const feeds = [{ url: url('/configured'), http }];
  const sources = await pair({ feeds, profiles: { partner: { query: { k: TOKEN }, origins: [url('')] } } });
  await expect(list.addFeed(url(`/x?token=${TOKEN}`))).rejects.toThrow(/feed\.url: a secret.*profile/);
  await list.addFeed({ url: url('/profile'), profile: 'partner' });
  await list.addFeed({ url: url('/typo'), profile: 'prtner' });
  const inline = { url: url(`/inline?token=${TOKEN}`), http, transform: (record) => record };
  const [owner, other] = sources.of(inline);
  await other.addFeed(inline);
  const errors = async () => (await list.status()).feeds.flatMap(({ lastError }) => lastError?.message ?? []).sort();
  await eventually(errors).toEqual([
    expect.stringMatching(/\/inline: its http and transform and url hold a secret.*was not given it/),
    expect.stringMatching(/\/typo: feed\.profile: must be one of the config's profiles \(partner\)/),
  ]);
  expect(owner.status().health).toBe('degraded');

  await owner.addFeed(inline);
  await list.updateFeed(url('/inline'), { labels: { desk: 'a' } });
  await list.updateFeed(url('/configured'), { labels: { desk: 'a' } });
  await list.removeFeed(url('/typo'));
  await list.setFeeds((await list.list()).map((feed) => ({ ...feed, labels: { desk: 'b' } })));
  await list.pollOnce();
  expect([(await ids()).sort(), await errors()]).toEqual([['/configured', '/inline', '/profile'], []]);
  expect(requests.filter((request) => !JSON.stringify(request).includes(TOKEN))).toEqual([]);
  for (const topic of [name, `${name}.offsets`]) {
    expect(JSON.stringify(await readTopic(sharedBrokers(), topic))).not.toContain(TOKEN);
  }
}, 120_000);

test('a secret that is changed elsewhere fails its feed in an owner that has the old one', async () => {
  const { url, list, pair, name, requests } = await rig();
  const at = (token) => ({ id: 'a', url: url(`/${token}/feed`), publicUrl: url('/private') });
  const sources = await pair({ feeds: [at(TOKEN)] });
  const [owner, other] = sources.of(at(TOKEN));
  const renewed = at('n3Wq81zLp5Xc47Hd');
  await expect(list.updateFeed('a', { url: renewed.url })).rejects.toThrow(/feed\.url: a secret/);
  await other.updateFeed(renewed);
  expect(await list.pollOnce()).toMatchObject([{ error: { code: 'config' } }]);
  // A program that adds only what its source does not know.
  if (!owner.feedId('a')) await owner.updateFeed(renewed);
  expect([await list.pollOnce(), requests.at(-1).url]).toMatchObject([
    [{ status: expect.stringContaining('changed') }],
    '/n3Wq81zLp5Xc47Hd/feed',
  ]);
  expect(JSON.stringify(await readTopic(sharedBrokers(), `${name}.offsets`))).not.toMatch(/x7Kq|n3Wq/);
});

test('a program that makes each call in every process, at its own pace, sends each item once more', async () => {
  const { url, pair, ids } = await rig();
  const feeds = [...'abcdefgh'].map((letter) => url(`/${letter}`));
  const sources = await pair({ feeds });
  await Promise.all(sources.map((source) => source.pollOnce()));
  for (const source of sources) for (const feed of feeds) await source.resetFeed(feed);
  for (const source of sources) await source.pollOnce();
  expect(await ids()).toHaveLength(16);
  for (const source of sources) {
    await source.pause(feeds[0]);
    await source.removeFeed(feeds[0]);
  }
  await expect(sources[1].pause(feeds[0])).rejects.toThrow(/No single feed/);
});

test('feeds that a call has listed stay when the config drops them, and a refused change holds up no other', async () => {
  const { url, list, open, paths } = await rig();
  const first = open({ feeds: [url('/a'), url('/b')] });
  await first.updateFeed(url('/b'), { labels: { desk: 'early' } });
  await first.pollOnce();
  expect(await list.list()).toEqual([{ url: url('/a') }, { url: url('/b'), labels: { desk: 'early' } }]);
  await expect(first.addFeed(url(`/${'x'.repeat(1_100_000)}`))).rejects.toMatchObject({ code: 'too-large' });
  const reused = {};
  for (const id of ['c', 'd']) first.addFeed(Object.assign(reused, { id, url: url(`/${id}`) }));
  await first.stop();
  await list.addFeed(url('/a'));
  await open().pollOnce();
  expect(paths(await list.list())).toEqual(['/a', '/c', '/d']);
});

test('a list that has been idle finds a removal whose tombstone is gone', { timeout: 180_000 }, async () => {
  const { url, list, name, listKeys } = await rig();
  const config = {
    'cleanup.policy': 'compact',
    'segment.ms': '100',
    'min.cleanable.dirty.ratio': '0',
    'delete.retention.ms': '0',
  };
  await createTopic(`${name}.offsets`, config);
  await list.addFeed(url());
  await using other = createFeedList({ name, kafka: { brokers: sharedBrokers() } });
  await other.removeFeed(url());
  const traces = async () => {
    // The cleaner leaves a partition's last segment alone.
    await other.resume().then(() => other.pause());
    return (await readTopic(sharedBrokers(), `${name}.offsets`)).filter(({ key }) => key.includes(url()));
  };
  await expect.poll(traces, { timeout: 150_000, interval: 500 }).toEqual([]);
  setClock(Date.now() + 86_400_000);
  await list.addFeed(url());
  expect(await listKeys()).toContain(`list/feed/${url()}`);
});

test('changes made at once end the same everywhere, and a quiet fleet writes nothing', async () => {
  const { url, list, pair, paths, name, requests } = await rig();
  const sources = await pair({ pollIntervalMs: 200 });
  const feeds = ['/a', '/b', '/c', '/d'].map(url);
  const calls = (who, n) => [
    who.setFeeds(feeds.slice(n)),
    who.addFeed({ url: feeds[0], labels: { by: `${n}` } }),
    n === 1 ? who.removeFeed(feeds[3]) : who.updateFeed(feeds[3], { labels: { by: `${n}` } }),
    n === 2 ? who.resume() : who.pause(feeds[2]),
  ];
  await Promise.allSettled([...sources, list].flatMap(calls));
  await list.addFeed(url('/last'));
  await Promise.all(sources.map((source) => source.pollOnce()));
  const listed = await list.list();
  expect(paths(sources.flatMap((source) => source.status().feeds))).toEqual(paths(listed));
  for (const source of sources) {
    expect(feeds.filter((feed) => source.feedId(feed))).toEqual(listed.slice(0, -1).map((feed) => feed.url));
  }

  const written = async () => (await readTopic(sharedBrokers(), `${name}.offsets`)).length;
  const [before, polls] = [await written(), requests.length];
  await eventually(() => requests.length).toBeGreaterThan(polls + 10);
  expect(await written()).toBe(before);
});

test('a feed that is added has the state that was stored for it since the start', async () => {
  const { url, open, name, ids } = await rig();
  const source = open({ feeds: [url('/a')] });
  await source.pollOnce();
  const store = createKafkaOffsetStore({ name, kafka: { brokers: sharedBrokers() } });
  onTestFinished(() => store.close());
  const [state] = (await store.load([`${name} ${url('/a')}`])).values();
  await store.save(new Map([[`${name} copy`, state]]));
  await source.setFeeds([{ url: url('/a'), id: 'copy' }]);
  expect([await source.pollOnce('copy'), await ids()]).toEqual([
    [{ url: url('/a'), status: 'unchanged', emitted: 0 }],
    ['/a'],
  ]);
});

test('reading creates no topic, and the stored format opens whole', async () => {
  const { list, name } = await rig();
  const cluster = await openCluster();
  expect([await list.list(), (await list.status()).feeds, await cluster.describe(`${name}.offsets`)]).toEqual([
    [],
    [],
    undefined,
  ]);
  await list.resume();
  await list.pause();
  const { records, feeds, paused } = JSON.parse(
    readFileSync(new URL('../fixtures/kafka/feed-list.json', import.meta.url), 'utf8'),
  );
  const topic = `${name}.offsets`;
  await cluster.producer.write(
    Object.entries(records).map(([key, value]) => ({
      topic,
      partition: 0,
      key,
      value: Buffer.from(JSON.stringify(value)),
    })),
  );
  expect(JSON.parse(JSON.stringify(await list.list()))).toEqual(feeds);
  expect(
    (await list.status()).feeds
      .filter(({ state }) => state === 'paused')
      .map(({ url }) => url)
      .sort(),
  ).toEqual(paused);
});
