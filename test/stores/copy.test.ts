import { expect, test } from 'vitest';
import { stateKey } from '../../src/config/feed-key.js';
import { createRssSource } from '../../src/index.js';
import { copyOffsets, createFileOffsetStore } from '../../src/stores/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { scratchFolder } from '../support/commands.js';
import { feedOf, quiet, serve } from '../support/feeds.js';

const name = 'news';
const [a, b, c] = ['a', 'b', 'c'].map((path) => `https://example.org/${path}`);

async function storeOf(states) {
  const store = createMemoryOffsetStore();
  await store.save(new Map(Object.entries(states).map(([feed, state]) => [stateKey(name, feed), state])));
  return store;
}

async function statesIn(store, feeds = [a, b, c]) {
  const found = await store.load(feeds.map((feed) => stateKey(name, feed)));
  return feeds.map((feed) => found.get(stateKey(name, feed)));
}

async function idsSent(config) {
  const sink = createMemorySink();
  const source = createRssSource({ sink, logger: quiet, ...config });
  await source.pollOnce().finally(() => source.stop());
  return sink.records.map(({ value }) => value.id);
}

test('a source goes on from copied state, in another store and under another name', async () => {
  const site = await serve({ '/feed': feedOf('ba'), '/other': feedOf('x') });
  const feeds = [site.url('/feed?token=hunter22'), { url: site.url('/other'), id: 'other' }];
  const from = createMemoryOffsetStore();
  expect(await idsSent({ feeds, offsetStore: from })).toHaveLength(3);

  const to = createFileOffsetStore(scratchFolder());
  expect(await copyOffsets({ from, to, name: 'rss', toName: name, feeds: [...feeds, a] })).toEqual({
    copied: [site.url(), 'other'],
    kept: [],
    missing: [a],
  });
  site.routes['/feed'] = feedOf('cba');
  expect(await idsSent({ name, feeds, offsetStore: to })).toEqual(['c']);
  expect(await idsSent({ feeds, offsetStore: from })).toEqual(['c']);
  // A new name with nothing copied is a reset.
  expect(await idsSent({ name: 'afresh', feeds, offsetStore: to })).toHaveLength(4);
});

test('writes nothing if the target has other state, however late in the list', async () => {
  const feeds = Array.from({ length: 1_100 }, (_, index) => `https://example.org/${index}`);
  const from = await storeOf(Object.fromEntries(feeds.map((feed) => [feed, 'old'])));
  const to = await storeOf({ [feeds.at(-1)]: 'newer' });
  await expect(copyOffsets({ from, to, name, feeds })).rejects.toMatchObject({
    code: 'store',
    message: expect.stringContaining(feeds.at(-1)),
  });
  expect((await statesIn(to, feeds)).filter(Boolean)).toEqual(['newer']);
  expect((await copyOffsets({ from, to, name, feeds, onConflict: 'keep' })).copied).toHaveLength(1_099);
});

test.each([
  ['keep', { copied: [a], kept: [b] }, ['1', 'newer', 'only there']],
  ['overwrite', { copied: [a, b], kept: [] }, ['1', '2', 'only there']],
])('onConflict: %s', async (onConflict, result, states) => {
  const from = await storeOf({ [a]: '1', [b]: '2' });
  const to = await storeOf({ [b]: 'newer', [c]: 'only there' });
  expect(await copyOffsets({ from, to, name, feeds: [a, b, c], onConflict })).toEqual({ ...result, missing: [c] });
  expect(await statesIn(to)).toEqual(states);
});

test('can be run again, and within one store', async () => {
  const store = await storeOf({ [a]: '1' });
  for (let run = 0; run < 2; run++) {
    expect((await copyOffsets({ from: store, to: store, name, toName: 'next', feeds: [a] })).copied).toEqual([a]);
  }
  expect([...(await store.load([stateKey('next', a)])).values()]).toEqual(['1']);
});

test('closes both stores after a failure, which shows no password', async () => {
  const closed = [];
  const from = { load: async (keys) => new Map([[keys[0], '1']]), save() {}, close: async () => closed.push('from') };
  const to = {
    load: async () => new Map(),
    save: () => Promise.reject(new Error('redis://app:hunter22@cache is down')),
    close: async () => closed.push('to'),
  };
  await expect(copyOffsets({ from, to, name, feeds: [a] })).rejects.toMatchObject({
    code: 'store',
    message: 'The offset store failed: redis://cache is down',
  });
  expect(closed).toEqual(['to', 'from']);
});

test('names each wrong option', async () => {
  const options = { from: createMemoryOffsetStore(), to: {}, feeds: ['nonsense'], force: true };
  await expect(copyOffsets(options)).rejects.toMatchObject({
    code: 'config',
    message: expect.stringMatching(/to: .*name: .*feeds\[0\]: .*force: /s),
  });
});
