import { expect, test } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink, replay } from '../../src/testing/index.js';
import { feedOf, serve } from '../support/feeds.js';

async function sinkOf(ids) {
  const { url } = await serve({ '/feed': feedOf(ids) });
  const sink = createMemorySink();
  const source = createRssSource({ feeds: [url()], topic: 'news', sink, offsetStore: createMemoryOffsetStore() });
  await source.pollOnce();
  await source.stop();
  return sink;
}

test("onItem gets a copy of each of a sink's items, with its context", async () => {
  const sink = await sinkOf('ba');
  const calls = [];
  expect(await replay(sink, { onItem: (...call) => calls.push(call) })).toEqual({ handled: 2, unacked: [] });
  expect(calls).toMatchObject(
    sink.records.map(({ value, key, headers }, offset) => [
      value,
      { topic: 'news', partition: 0, offset, key, headers, attempt: 1 },
    ]),
  );
  expect(calls[0][0]).not.toBe(sink.records[0].value);
});

test('onBatch gets polls that keep to one topic', async () => {
  const records = (await sinkOf('edcba')).records.map((record, at) => ({ ...record, topic: at < 3 ? 'x' : 'y' }));
  const polls = [];
  const onBatch = (items, { topic, records }) =>
    polls.push(`${topic} ${records[0].offset} ${items.map(({ id }) => id)}`);
  await replay(records, { onBatch, maxPollRecords: 2, groupId: 'ignored' });
  expect(polls).toEqual(['x 0 a,b', 'x 2 c', 'y 0 d,e']);
});

test('tells which records had no ack', async () => {
  const sink = await sinkOf('ba');
  const { unacked } = await replay(sink, { ackMode: 'manual', onItem: ({ id }, { ack }) => id === 'a' && ack() });
  expect(unacked).toEqual([sink.records[1]]);
});

test("rejects with the handler's error, such as that of an ack in a mode that has none", async () => {
  const sink = await sinkOf('a');
  await expect(replay(sink, { onItem: (_item, { ack }) => ack() })).rejects.toThrow(/ack\(\) needs ackMode 'manual'/);
  await expect(replay(sink, {})).rejects.toMatchObject({ code: 'config' });
});
