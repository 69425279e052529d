// Another producer's transaction that stays open on one partition of the offsets topic.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Cluster } from '../../src/kafka/client/cluster.js';
import { TransactionalProducer } from '../../src/kafka/client/producer.js';
import { OpenTransactions } from '../../src/kafka/state/open-transactions.js';
import { uniqueName } from '../support/broker.js';
import { feedOf, serve } from '../support/feeds.js';
import { keysIn, openCluster, openLink, PATIENTLY } from './links.js';
import { sourceOf } from './sources.js';

const kafka = { offsetsTopic: { partitions: 2 } };
const namesIn = (link, partition, prefix = '') =>
  [...'abcdefghijklmnop'].filter((id) => link.partitionOf(prefix + id) === partition);

async function openTransaction(name, partition) {
  const { context } = await openCluster();
  const patient = { ...context, kafka: { ...context.kafka, producer: { 'transaction.timeout.ms': 120_000 } } };
  const producer = await TransactionalProducer.open(patient, uniqueName(), 100_000);
  onTestFinished(() => producer.close());
  await producer.begin([{ topic: `${name}.offsets`, partition, key: 'other', value: Buffer.from('other') }]);
  return producer;
}

function spyOn(prototype, method) {
  const spy = vi.spyOn(prototype, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

const committedEnds = (spy) => spy.mock.calls.filter(([, , isolation]) => isolation === 'read_committed');

test('a load answers for the other partitions, and does not wait for that transaction twice', async () => {
  const name = uniqueName();
  const link = await openLink(name, { kafka });
  const [[free], [blocked]] = [namesIn(link, 0), namesIn(link, 1)];
  const other = await openTransaction(name, 1);
  // A commit does not wait for it either, though the task has never read the partition.
  await link.save({ [free]: 'free', [blocked]: 'hidden' });

  const ends = spyOn(Cluster.prototype, 'ends');
  const error = {
    code: 'store',
    message: expect.stringMatching(/^Partition 1 of .* open transaction at its offset 1 /),
  };
  expect(await link.get(free, blocked)).toMatchObject({ [free]: 'free', [blocked]: error });
  // The other partition may be asked again, until the marker of our own commit has reached it.
  expect(committedEnds(ends).filter(([, partitions]) => partitions.includes(1))).toHaveLength(1);

  await other.commit();
  await expect.poll(() => link.get(blocked), PATIENTLY).toEqual({ [blocked]: 'hidden' });
});

test('a load waits for a short transaction', async () => {
  const name = uniqueName();
  const link = await openLink(name, { kafka });
  const [key] = namesIn(link, 1);
  await link.save({ [key]: 'one' });
  const other = await openTransaction(name, 1);
  await link.save({ [key]: 'two' });
  const ends = spyOn(Cluster.prototype, 'ends');
  const loading = link.get(key);
  await expect.poll(() => committedEnds(ends).length, PATIENTLY).toBeGreaterThan(1);
  await other.commit();
  expect(await loading).toEqual({ [key]: 'two' });
});

test('a slow commit of its own, which a read-ahead has given up on, blocks no load', async () => {
  const name = uniqueName();
  const link = await openLink(name, { kafka });
  await link.save({ feed: 'one' });
  const wait = spyOn(OpenTransactions.prototype, 'wait');
  const { commit } = TransactionalProducer.prototype;
  let end;
  // The brokers end a transaction a moment after they have confirmed its commit.
  spyOn(TransactionalProducer.prototype, 'commit').mockImplementationOnce(async function () {
    await link.readAhead('feed');
    end = () => commit.call(this);
  });
  await link.save({ feed: 'two' });
  expect(wait.mock.settledResults.at(-1).value.blocked.size).toBe(1);
  const ends = spyOn(Cluster.prototype, 'ends');
  const loading = link.get('feed');
  await expect.poll(() => committedEnds(ends).length, PATIENTLY).toBeGreaterThan(1);
  await end();
  expect(await loading).toEqual({ feed: 'two' });
});

test('only the feeds of that partition wait: at the start, when one is added and at a rebalance', async () => {
  const name = uniqueName();
  const link = await openLink(name, { kafka });
  const [[free, freeAdded], [blocked, blockedAdded]] = [0, 1].map((at) => namesIn(link, at, `${name} `));
  await link.close();
  let item = 'x';
  const web = await serve({ '*': () => feedOf(item) });
  const feed = (id) => ({ id, url: web.url(`/${id}`) });
  const other = await openTransaction(name, 1);
  const config = { feeds: [feed(free), feed(blocked)], pollIntervalMs: 200, kafka };
  const written = [];
  const start = async () => {
    const source = sourceOf(name, config);
    source.on('item', ({ value }) => written.push(value.feed.id + value.id));
    await source.start();
    return source;
  };
  const waiting = (source) =>
    source
      .status()
      .feeds.filter(({ lastError }) => /open transaction/.test(lastError?.message))
      .map(({ id }) => id)
      .sort();
  const all = (ids, items) => ids.flatMap((id) => [...items].map((each) => id + each)).sort();
  const sofar = () => written.toSorted();

  const first = await start();
  await expect.poll(() => [sofar(), waiting(first)], PATIENTLY).toEqual([all([free], 'x'), [blocked]]);
  await Promise.all([first.addFeed(feed(blockedAdded)), first.addFeed(feed(freeAdded))]);
  const [frees, blockeds] = [
    [free, freeAdded],
    [blocked, blockedAdded],
  ];
  await expect.poll(() => [sofar(), waiting(first)], PATIENTLY).toEqual([all(frees, 'x'), blockeds]);
  expect(first.status().health).toBe('degraded');

  const second = await start();
  await first.stop();
  item = 'yx';
  await expect.poll(() => [sofar(), waiting(second)], PATIENTLY).toEqual([all(frees, 'xy'), blockeds]);

  await other.abort(10_000);
  await expect.poll(sofar, PATIENTLY).toEqual(all([...frees, ...blockeds], 'xy'));
  await expect.poll(() => second.status().health, PATIENTLY).toBe('up');
  expect([await keysIn(name), first.seen.deliveryError, second.seen.deliveryError]).toMatchObject([
    { length: 8 },
    [],
    [],
  ]);
});
