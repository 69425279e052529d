// Testing code that uses a source, with no Kafka: a memory sink, a memory store and pollOnce().
//
//   node --import tsx --test examples/unit-test.ts
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { type TestContext, test } from 'node:test';
import { createRssSource } from 'kafka-rss-source';
import { createMemoryOffsetStore, createMemorySink } from 'kafka-rss-source/testing';

/** A source that reads one feed on loopback, whose items are the ids and titles in `titles` at that moment. */
async function sourceOf(t: TestContext, titles: Record<string, string>) {
  const server = createServer((_request, response) => {
    const items = Object.entries(titles).map(([id, title]) => ({ id, title }));
    response.end(JSON.stringify({ version: 'https://jsonfeed.org/version/1.1', title: 'News', items }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');

  const sink = createMemorySink();
  const source = createRssSource({
    feeds: [`http://127.0.0.1:${(server.address() as AddressInfo).port}/feed.json`],
    sink,
    offsetStore: createMemoryOffsetStore(),
  });
  t.after(async () => {
    await source.stop();
    server.close();
  });
  const delivered = () => sink.records.map(({ headers, value }) => `${headers['rss.change']}: ${value.title}`);
  return { source, delivered };
}

test('an item arrives once, however often its feed is polled', async (t) => {
  const { source, delivered } = await sourceOf(t, { pier: 'North pier reopens' });
  await source.pollOnce();
  await source.pollOnce();
  assert.deepEqual(delivered(), ['new: North pier reopens']);
});

test('an edit arrives as an update', async (t) => {
  const titles = { pier: 'North pier reopens' };
  const { source, delivered } = await sourceOf(t, titles);
  await source.pollOnce();
  titles.pier = 'South pier reopens';
  await source.pollOnce();
  assert.deepEqual(delivered(), ['new: North pier reopens', 'updated: South pier reopens']);
});
