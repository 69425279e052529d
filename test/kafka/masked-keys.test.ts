// 0.2.0 kept a path's token in the feed's key, and made its digests from titles that were not cleaned.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { copyOffsets, createKafkaOffsetStore } from '../../src/stores/index.js';
import { createMemoryOffsetStore } from '../../src/testing/index.js';
import { rig } from '../core/rig.js';
import { documentOf, feedsAt, TOKEN } from '../fixtures/state/tokens-and-titles.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { quiet, serve } from '../support/feeds.js';
import { liveRecords } from './links.js';
import { sourceOf } from './sources.js';

const FIXTURE = readFileSync(new URL('../fixtures/state/rss2-tokens-and-titles.json', import.meta.url), 'utf8');
const storedAt = (origin) => JSON.parse(FIXTURE.replaceAll('{origin}', origin));
const kafka = { offsetsTopic: { partitions: 4 } };

/** What each of so many feeds sends of post 3. With `dedupe: 'id'` too, an item that shares an id is told apart. */
const newsOf = (feeds) => ['3', '3a', '3b'].flatMap((n) => Array(feeds).fill(`Post ${n} & more`)).sort();

test("a host's store loses the tokens, and nothing is sent again", async () => {
  const site = await rig({ '*': documentOf(2, 1) });
  for (const [key, state] of Object.entries(storedAt(site.origin).states)) site.store.values.set(key, state);
  const feeds = Object.values(feedsAt(site.origin));

  // A failure between the copy and the deletion leaves both keys.
  const save = site.saves.getMockImplementation();
  site.saves.mockImplementationOnce(async (changes) => {
    for (const [key, state] of changes) site.store.values.set(key, state);
    throw new Error('Connection lost');
  });
  await expect(site.open({ feeds }).start()).rejects.toThrow(/Connection lost/);
  site.saves.mockImplementation(save);

  expect(await site.poll(undefined, { feeds })).toEqual([]);
  expect([site.store.values.size, JSON.stringify([...site.store.values])]).toEqual([
    8,
    expect.not.stringContaining(TOKEN),
  ]);
  site.routes['*'] = documentOf(3, 2, 1);
  expect((await site.poll(undefined, { feeds })).sort()).toEqual(newsOf(8));
});

test('copyOffsets finds a state under its former key', async () => {
  const [from, to] = [createMemoryOffsetStore(), createMemoryOffsetStore()];
  for (const [key, state] of Object.entries(storedAt('http://a.test').states)) from.values.set(key, state);
  await copyOffsets({ from, to, name: 'rss', feeds: Object.values(feedsAt('http://a.test')) });
  expect([...to.values.values()]).toEqual([...from.values.values()]);
  expect([...to.values.keys()].join()).not.toContain(TOKEN);
});

test('two tasks move the states, the list and a pause in Kafka', async () => {
  const [name, brokers] = [uniqueName('masked-keys'), sharedBrokers()];
  const { origin } = await serve({ '*': documentOf(3, 2, 1) });
  const { states, list } = storedAt(origin);
  const store = createKafkaOffsetStore({ name, kafka: { ...kafka, brokers }, logger: quiet });
  await store.save(new Map(Object.entries(states).map(([key, state]) => [`${name} ${key}`, state])));
  await store.close();
  execFileSync('kcat', ['-P', '-b', brokers.join(), '-t', `${name}.offsets`, '-p', '0', '-K', '\t'], {
    input: Object.entries(list)
      .map(([key, value]) => `${key}\t${value}\n`)
      .join(''),
  });

  const { added, ...configured } = feedsAt(origin);
  const sources = [0, 1].map((index) =>
    sourceOf(name, { kafka, feeds: Object.values(configured), tasks: { index, count: 2 } }),
  );
  for (const source of sources) await source.pollOnce();
  const titles = async () => (await readTopic(brokers, name)).map(({ value }) => JSON.parse(value).title).sort();
  const withToken = async () =>
    [...(await liveRecords(`${name}.offsets`))].filter(([key, value]) => `${key} ${value}`.includes(TOKEN));
  expect(await titles()).toEqual(newsOf(7));
  expect(JSON.stringify(sources.map((source) => [source.status(), source.seen]))).not.toContain(TOKEN);

  // The list has the only copy of this URL, until the processes are given it.
  const key = sources[0].feedId(added.url);
  expect((await withToken()).map(([record]) => record)).toEqual([`list/feed/${key}`]);
  await expect(sources[0].updateFeed(key, { dedupe: 'id' })).rejects.toThrow(/Give the feed with its URL/);
  for (const source of sources) await source.addFeed(added);
  expect(await withToken()).toEqual([]);

  for (const source of sources) await source.resume(configured.paused.url);
  for (const source of sources) await source.pollOnce();
  expect(await titles()).toEqual(newsOf(8));
});
