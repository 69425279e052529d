import { expect, test } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { Connection } from '../../src/kafka/connection.js';
import { createKafkaLink } from '../../src/kafka/link.js';
import { createLog } from '../../src/runtime/log.js';
import { copyOffsets, createFileOffsetStore, createKafkaOffsetStore } from '../../src/stores/index.js';
import { checkOffsetStore, checkRecordSink } from '../../src/testing/conformance.js';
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
