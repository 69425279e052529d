import { readdirSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { createFeedList } from '../../src/feeds/index.js';
import { createRssSource } from '../../src/index.js';
import { Connection } from '../../src/kafka/connection.js';
import { createKafkaLink } from '../../src/kafka/link.js';
import { createLog } from '../../src/runtime/log.js';
import { copyOffsets, createFileOffsetStore, createKafkaOffsetStore } from '../../src/stores/index.js';
import { checkOffsetStore, checkRecordSink } from '../../src/testing/conformance.js';
import { writeRaw } from '../kafka/links.js';
import { pollAndStop, sourceOf } from '../kafka/sources.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { scratchFolder } from '../support/commands.js';
import { feedOf, quiet, serve } from '../support/feeds.js';

const brokers = sharedBrokers();
const kafka = { brokers };
const { signal } = new AbortController();

/** The link that a source gets by default, in the shape of a sink and a store. */
function adapterOf(name, { keepsState, topics }) {
  const link = createKafkaLink(new Connection(name, { kafka, log: createLog(quiet), code: 'sink', topic: topics[0] }), {
    keepsState,
    topics,
    tasks: { index: 0, count: 1 },
    feedList: () => ({ digest: '', count: 0 }),
    listener: { assigned() {}, lost() {}, unreachable() {}, message() {}, warning() {}, fatal() {} },
  });
  const commit = async (records, changes) =>
    expect(
      await (keepsState ? link.store.commit(records, changes, signal) : link.sink.write(records, signal)),
    ).toBeUndefined();
  const serialized = (record) => ({ ...record, value: Buffer.from(JSON.stringify(record.value)) });
  return {
    open: () => link.open(signal),
    write: (records) => commit(records.map(serialized), new Map()),
    load: (keys) => link.store.load(keys, signal),
    save: (changes) => commit([], changes),
    close: () => link.close(),
  };
}

test('createKafkaOffsetStore conforms', async () => {
  const name = uniqueName('conforms');
  const create = () => createKafkaOffsetStore({ name, kafka, logger: quiet });
  await expect(checkOffsetStore({ create })).resolves.toBeUndefined();
}, 180_000);

test('the default store conforms', async () => {
  const name = uniqueName('conforms');
  const create = () => adapterOf(name, { keepsState: true, topics: [] });
  await expect(checkOffsetStore({ create })).resolves.toBeUndefined();
}, 180_000);

test.each([true, false])(
  'the default sink conforms, with transactions: %s',
  async (keepsState) => {
    const topic = uniqueName('conforms');
    const create = () => adapterOf(topic, { keepsState, topics: [topic] });
    const read = async () =>
      (await readTopic(brokers, topic)).map((record) => ({ ...record, value: JSON.parse(record.value) }));
    await expect(checkRecordSink({ create, read, topic })).resolves.toBeUndefined();
  },
  180_000,
);

test('state moves out of Kafka and into another offsets topic, and nothing is sent again', async () => {
  const site = await serve();
  const feeds = [site.url()];
  async function idsSent(ids, config) {
    site.routes['/feed'] = feedOf(ids);
    const topic = uniqueName('moved');
    const source = createRssSource({ feeds, topic, kafka, logger: quiet, ...config });
    await source.pollOnce().finally(() => source.stop());
    return (await readTopic(brokers, topic)).map(({ value }) => JSON.parse(value).id).sort();
  }
  const [name, toName] = [uniqueName('before'), uniqueName('after')];
  const files = createFileOffsetStore(scratchFolder());

  expect(await idsSent('ba', { name })).toEqual(['a', 'b']);
  await copyOffsets({ from: createKafkaOffsetStore({ name, kafka }), to: files, name, feeds });
  expect(await idsSent('cba', { name, offsetStore: files })).toEqual(['c']);
  await copyOffsets({ from: files, to: createKafkaOffsetStore({ name: toName, kafka }), name, toName, feeds });
  expect(await idsSent('dcba', { name: toName })).toEqual(['d']);
}, 180_000);

test('a stored list moves to a new name with its states, pauses and waiting resets', async () => {
  const site = await serve();
  const publish = (...numbers) => {
    site.routes['*'] = ({ url }) => feedOf(numbers.map((n) => url + n));
  };
  const [name, toName] = [uniqueName('before'), uniqueName('after')];
  const config = { topic: name, feeds: [], tasks: { index: 0, count: 1 }, kafka: { offsetsTopic: { partitions: 2 } } };
  const [open, paused, filtered, reset] = ['/open', '/paused', '/filtered', '/reset'].map(site.url);
  publish(1);
  const old = sourceOf(name, config);
  await old.setFeeds([open, paused, reset, { url: filtered, transform: () => null }]);
  await old.pollOnce();
  await old.pause(paused);
  await old.stop();
  const list = createFeedList({ name, kafka, logger: quiet });
  await list.resetFeed(reset).finally(() => list.close());

  const logger = { ...quiet, warn: vi.fn() };
  const storeOf = (name) => createKafkaOffsetStore({ name, kafka: { ...kafka, ...config.kafka }, logger });
  const copy = (options) =>
    copyOffsets({ name, toName, feeds: [], from: storeOf(name), to: storeOf(toName), ...options });
  expect((await copy({})).copied.sort()).toEqual([filtered, open, paused, reset]);
  expect(logger.warn).not.toHaveBeenCalled();
  publish(2, 1);
  const { results } = await pollAndStop(toName, config);
  expect(results.find(({ url }) => url === filtered).error).toMatchObject({ code: 'config' });
  const ids = async () => (await readTopic(brokers, name)).map(({ value }) => JSON.parse(value).id).sort();
  const sent = ['/open1', '/open2', '/paused1', '/reset1', '/reset1', '/reset2'];
  expect(await ids()).toEqual(sent);

  // A second copy does not repeat the reset.
  await copy({ onConflict: 'keep' });
  await pollAndStop(toName, config);
  expect(await ids()).toEqual(sent);

  expect((await copy({ to: createFileOffsetStore(scratchFolder()) })).copied).toHaveLength(4);
  expect(logger.warn.mock.calls.join()).toContain('its pauses were not copied');

  const notice = JSON.stringify({ v: 1, kind: 'ping', id: 'a', key: open, at: Date.now() });
  await writeRaw(name, [[0, 'list/push/a/ping', notice]]);
  await copy({ onConflict: 'keep' });
  expect((await readTopic(brokers, `${toName}.offsets`)).filter(({ key }) => key?.includes('push/'))).toEqual([]);

  // As 0.2.0 stored it.
  await writeRaw(name, [[0, 'list/feed/https://a.test/private/x7Kq29fLm3Zp81Qw/rss', '{"v":1,"feed":{}}']]);
  const { missing } = await copy({ onConflict: 'keep' });
  expect(missing).toEqual([expect.stringMatching(/^https:\/\/a\.test\/private\/\*{3}\w+\/rss$/)]);
}, 180_000);

test('items that were handed over at a stop move with the state, or nothing is copied', async () => {
  const site = await serve({ '/old': feedOf(['old1']), '/new': feedOf([]) });
  const [name, toName] = [uniqueName('before'), uniqueName('after')];
  const feeds = [site.url('/old'), site.url('/new')];
  const config = { topic: name, feeds, tasks: { index: 0, count: 1 }, kafka: { offsetsTopic: { partitions: 2 } } };
  await pollAndStop(name, { ...config, feeds: feeds.slice(0, 1) });

  // One feed has state and one has none. The items of both are found, never written, and then leave their feeds.
  Object.assign(site.routes, { '/old': feedOf(['old2', 'old1']), '/new': feedOf(['new1']) });
  const sink = { write: () => Promise.reject(new Error('down')) };
  const failing = sourceOf(name, { ...config, sink, stopTimeoutMs: 6000 });
  await failing.start();
  await vi.waitFor(() => expect(failing.status().buffer.records).toBe(2), 30_000);
  await failing.stop();
  Object.assign(site.routes, { '/old': feedOf(['old3']), '/new': feedOf(['new2']) });

  const storeOf = (name) => createKafkaOffsetStore({ name, kafka: { ...kafka, ...config.kafka }, logger: quiet });
  const copy = (options) => copyOffsets({ name, toName, feeds, from: storeOf(name), to: storeOf(toName), ...options });
  const folder = scratchFolder();
  const toFiles = () => copy({ to: createFileOffsetStore(folder) });
  await expect(toFiles()).rejects.toThrow(/^Nothing was copied: .*\/old.* Run the source as it was/);
  expect(readdirSync(folder).filter((name) => !name.startsWith('.'))).toEqual([]);

  const before = await readTopic(brokers, `${name}.offsets`);
  await copy({});
  await copy({});
  expect(await readTopic(brokers, `${name}.offsets`)).toEqual(before);
  async function expectEachOnce(name, topic, expected) {
    const source = sourceOf(name, { ...config, topic });
    const ids = async () => (await readTopic(brokers, topic)).map(({ value }) => JSON.parse(value).id).sort();
    await source.start();
    await vi.waitFor(async () => {
      const messages = (await readTopic(brokers, `${name}.offsets`)).filter(({ key }) => key?.startsWith('message/'));
      expect([...new Map(messages.map(({ key, value }) => [key, value])).values()].filter(Boolean)).toEqual([]);
    }, 60_000);
    await source.pollOnce();
    await source.stop();
    expect(await ids()).toEqual(expected);
  }
  await expectEachOnce(toName, toName, ['new1', 'new2', 'old2', 'old3']);

  // The step that the refusal names.
  await expectEachOnce(name, name, ['new1', 'new2', 'old1', 'old2', 'old3']);
  expect((await toFiles()).copied).toEqual(feeds);
}, 180_000);
