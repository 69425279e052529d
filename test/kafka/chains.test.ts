// Large states, which are written as a base and a chain of edits.
import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { TransactionalProducer } from '../../src/kafka/client/producer.js';
import { States } from '../../src/kafka/state/states.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, serve } from '../support/feeds.js';
import { createTopic, cutOff, liveRecords, openLink, PATIENTLY, record, storeOf, writeRaw } from './links.js';
import { rollingState } from './rolling-state.js';
import { sourceOf } from './sources.js';

const ONE_PARTITION = { kafka: { offsetsTopic: { partitions: 1 } } };
const recordsOf = (name) => readTopic(sharedBrokers(), `${name}.offsets`);
const chainKeys = async (name) =>
  [...(await liveRecords(`${name}.offsets`)).keys()].filter((key) => /^chain/.test(key));
const editsOf = async (name, key = 'feed') =>
  Number((await liveRecords(`${name}.offsets`)).get(`state/${key}`).split('/')[2]);
const stored = async (name, key = 'feed') => (await storeOf(name).load([key])).get(key);

async function saveEach(link, from, to, key = 'feed') {
  for (let n = from; n <= to; n++) await link.save({ [key]: rollingState(n) });
}

async function linkInMidChain(options = ONE_PARTITION, name = uniqueName()) {
  const link = await openLink(name, options);
  await saveEach(link, 0, 2);
  return { name, link };
}

/** The first task has begun a chain in each of two partitions, and a second has taken one of them. */
async function afterHandOver() {
  const name = uniqueName();
  const options = { tasks: 'auto', kafka: { offsetsTopic: { partitions: 2 } } };
  const first = await openLink(name, options);
  const keys = [0, 1].map((partition) => [...'abcdefgh'].find((key) => first.partitionOf(key) === partition));
  for (const key of keys) await saveEach(first, 0, 1, key);
  const second = await openLink(name, options);
  await expect.poll(() => second.told.assigned.at(-1), PATIENTLY).toHaveLength(1);
  const [moved, kept] = second.told.assigned.at(-1)[0] === 0 ? keys : keys.toReversed();
  return { name, first, second, moved, kept };
}

function replaceOnce(method, replacement) {
  const original = TransactionalProducer.prototype[method];
  const spy = vi.spyOn(TransactionalProducer.prototype, method).mockImplementationOnce(function (...args) {
    return replacement(() => original.apply(this, args));
  });
  onTestFinished(() => spy.mockRestore());
}

test('the documented records open', async () => {
  const fixture = JSON.parse(
    readFileSync(new URL('../fixtures/kafka/offsets-topic-chains.json', import.meta.url), 'utf8'),
  );
  const name = uniqueName();
  await createTopic(`${name}.offsets`, { 'cleanup.policy': 'compact' });
  await writeRaw(name, fixture.records);
  expect(await (await openLink(name)).get(...Object.keys(fixture.states))).toEqual(fixture.states);
});

test('a feed that remembers 2,000 items writes under 4,096 bytes of state a record, across a restart', async () => {
  const name = uniqueName();
  const document = (newest, length) => feedOf(Array.from({ length }, (_, age) => `item-${newest - age}`));
  const web = await serve({ '/feed': document(2050, 2050) });
  const config = { feeds: [web.url()], maxRemembered: 2000, ...ONE_PARTITION };
  let source = sourceOf(name, config);
  await source.pollOnce();
  for (let n = 1; n <= 100; n++) {
    if (n === 30) source = await source.stop().then(() => sourceOf(name, config));
    web.routes['/feed'] = document(2050 + n, 50);
    expect(await source.pollOnce()).toMatchObject([{ emitted: 1 }]);
  }
  await source.stop();

  const commits = [0];
  for (const { key, bytes } of await recordsOf(name)) {
    if (/^(state|chain|part)\//.test(key)) commits[commits.length - 1] += key.length + (bytes?.length ?? 0);
    if (key.startsWith('state/')) commits.push(0);
  }
  const sizes = commits.slice(-101, -1);
  expect(sizes.filter((size) => size > 2000 * 48)).toHaveLength(1);
  expect(sizes.reduce((sum, size) => sum + size) / 100).toBeLessThan(4096);
  expect(await sourceOf(name, config).pollOnce()).toMatchObject([{ emitted: 0, status: 'unchanged' }]);
});

test('the next task continues a chain that it has loaded, and replaces one that it has not', async () => {
  const { name } = await linkInMidChain();
  const second = await openLink(name);
  expect(await second.get('feed')).toEqual({ feed: rollingState(2) });
  await saveEach(second, 3, 3);
  expect([await editsOf(name), await stored(name)]).toEqual([3, rollingState(3)]);
  const third = await openLink(name);
  await saveEach(third, 4, 4);
  expect([await chainKeys(name), await stored(name)]).toEqual([['chain/0/feed'], rollingState(4)]);
  await third.save({ feed: null });
  expect([await chainKeys(name), await stored(name)]).toEqual([[], undefined]);
});

test('a chain is handed over', async () => {
  const { name, first, second, moved, kept } = await afterHandOver();
  expect(await second.get(moved, kept)).toEqual({ [moved]: rollingState(1), [kept]: rollingState(1) });
  await saveEach(second, 2, 3, moved);
  expect(await editsOf(name, moved)).toBe(3);

  // What the second has read of the other partition is out of date by the time that it owns it.
  await first.save({ [kept]: rollingState(0).toUpperCase() });
  await first.close();
  await expect.poll(() => second.told.assigned.at(-1), PATIENTLY).toHaveLength(2);
  await saveEach(second, 2, 2, kept);
  expect([await stored(name, moved), await stored(name, kept)]).toEqual([rollingState(3), rollingState(2)]);
});

test('a task that gets a partition back does not build on what it knew of its chains', async () => {
  const { name, first, second, moved } = await afterHandOver();
  await saveEach(second, 1000, 1003, moved);
  await second.close();
  await expect.poll(() => first.told.assigned.at(-1), PATIENTLY).toHaveLength(2);
  await first.get(moved);
  await first.save({ [moved]: 'small' });
  expect((await chainKeys(name)).filter((key) => key.endsWith(`/${moved}`))).toEqual([]);
  await saveEach(first, 2, 3, moved);
  expect(await stored(name, moved)).toBe(rollingState(3));
});

test.each([
  ['went through', true],
  ['never reached the broker', false],
])('a new base whose commit %s unseen is followed rightly, with a load or without', async (_, arrives) => {
  const { name, link } = await linkInMidChain();
  const unrelated = rollingState(1000);
  const fail = async () => {
    replaceOnce('commit', async (commit) => {
      if (arrives) await commit();
      throw new Error('no answer');
    });
    await expect(link.save({ feed: unrelated })).rejects.toThrow('no answer');
  };
  await fail();
  await saveEach(link, 3, 4);
  expect([await chainKeys(name), await stored(name)]).toEqual([['chain/0/feed', 'chain/1/feed'], rollingState(4)]);

  await fail();
  expect(await link.get('feed')).toEqual({ feed: arrives ? unrelated : rollingState(4) });
  const next = arrives ? 1001 : 5;
  await saveEach(link, next, next);
  expect([await editsOf(name), await stored(name)]).toEqual([arrives ? 1 : 2, rollingState(next)]);
});

test('an edit that was aborted with a refused record is not built on', async () => {
  const name = uniqueName();
  await createTopic(name, { 'max.message.bytes': '20000' });
  const { link } = await linkInMidChain(ONE_PARTITION, name);
  const { refused } = await link.save({ feed: rollingState(20) }, [record(name, 'large', 30_000)]);
  expect([refused.length, await stored(name)]).toEqual([1, rollingState(2)]);
  await saveEach(link, 21, 22);
  expect(await stored(name)).toBe(rollingState(22));
});

test('a producer that has failed leaves no chain to the next, not even of a feed that was not in its commit', async () => {
  const { name, link } = await linkInMidChain();
  replaceOnce('commit', () => Promise.reject(new Error('no answer')));
  await expect(link.save({ other: 'small' })).rejects.toThrow('no answer');
  await saveEach(link, 3, 3);
  expect([await editsOf(name), await stored(name)]).toEqual([0, rollingState(3)]);
});

test('a broken chain gives its last whole state and a warning, and the next change replaces it', async () => {
  const { name, link } = await linkInMidChain();
  await link.save({ sound: rollingState(7) });
  await link.close();
  // Edits 3 and 4 were lost, and for the key "new" everything before its first edit.
  await writeRaw(name, [
    [0, 'chain/5/feed', '10@0:'],
    [0, 'state/feed', '2/1/5/1:'],
    [0, 'chain/1/new', '10@0:'],
    [0, 'state/new', '2/1/1/1:'],
  ]);
  expect(await stored(name)).toBe(rollingState(2));
  const next = await openLink(name);
  expect(await next.get('feed', 'new', 'sound')).toEqual({ feed: rollingState(2), sound: rollingState(7) });
  expect(next.told.warnings).toMatchObject([{ code: 'offsets', message: expect.stringContaining('"feed", "new" in') }]);
  await next.save({ feed: rollingState(6), new: 'small', sound: null });
  expect(await next.get('feed', 'new')).toEqual({ feed: rollingState(6), new: 'small' });
  expect([await chainKeys(name), next.told.warnings.length]).toEqual([['chain/0/feed'], 1]);
});

test('a chain fits a topic that refuses its first base', async () => {
  const name = uniqueName();
  await createTopic(`${name}.offsets`, { 'cleanup.policy': 'compact', 'max.message.bytes': '10000' });
  await linkInMidChain(ONE_PARTITION, name);
  expect([await editsOf(name), await stored(name)]).toEqual([2, rollingState(2)]);
});

describe('the stand-alone store', () => {
  const save = (name, state) => storeOf(name).save(new Map([['feed', state]]));

  test('cannot break the chain of a running task: the last to write wins', async () => {
    const { name, link } = await linkInMidChain();
    for (const [n, state] of ['small', 'large'.repeat(200_000), null].entries()) {
      await save(name, state);
      expect((await stored(name)) === (state ?? undefined)).toBe(true);
      await saveEach(link, 3 + n, 3 + n);
      expect([await editsOf(name), await stored(name)]).toEqual([3 + n, rollingState(3 + n)]);
    }
  });

  test('reads again a state that it has caught between two records of a commit', async () => {
    const { name, link } = await linkInMidChain();
    await link.close();
    await writeRaw(name, [[0, 'chain/2/feed', null]]);
    const { load } = States.prototype;
    const spy = vi.spyOn(States.prototype, 'load').mockImplementationOnce(async function (...args) {
      const halfway = await load.apply(this, args);
      await writeRaw(name, [[0, 'state/feed', '1:small']]);
      return halfway;
    });
    onTestFinished(() => spy.mockRestore());
    expect(await stored(name)).toBe('small');
  });

  test('deletes the chain that it replaces when no task runs', async () => {
    const { name, link } = await linkInMidChain();
    await link.close();
    await save(name, rollingState(3));
    expect([await chainKeys(name), await stored(name)]).toEqual([[], rollingState(3)]);
  });

  test('leaves the chain to a task that starts during the save', async () => {
    const { name, link } = await linkInMidChain();
    await link.close();
    let late;
    replaceOnce('begin', async (begin) => {
      late = await openLink(name);
      await late.get('feed');
      await begin();
    });
    await save(name, 'small');
    expect(await stored(name)).toBe('small');
    await saveEach(late, 3, 3);
    expect([await editsOf(name), await stored(name)]).toEqual([3, rollingState(3)]);
  });
});

test('a chain whose base was deleted is lost state: its task writes a new base, and later ones begin again', async () => {
  const name = uniqueName();
  await createTopic(`${name}.offsets`, { 'cleanup.policy': 'compact,delete' }, 2);
  const link = await openLink(name);
  const [busy, idle] = [...'abcdefgh'].filter((key) => link.partitionOf(key) === 1);
  for (const n of [0, 1]) await link.save({ [busy]: rollingState(n), [idle]: rollingState(n) });
  await cutOff(name, 1, (await recordsOf(name)).find(({ key }) => key === `chain/1/${busy}`).offset);
  await expect.poll(() => link.told.warnings, PATIENTLY).toMatchObject([{ code: 'offsets' }]);
  await saveEach(link, 2, 2, busy);
  await link.close();
  const accepting = await openLink(name, { kafka: { offsetsTopic: { acceptLoss: true } } });
  expect(await accepting.get(busy, idle)).toEqual({ [busy]: rollingState(2) });
});

test('a chain opens and goes on after compaction', { timeout: 120_000 }, async () => {
  const name = uniqueName();
  const config = { 'segment.ms': 100, 'min.cleanable.dirty.ratio': 0, 'delete.retention.ms': 0 };
  const link = await openLink(name, { kafka: { offsetsTopic: { partitions: 1, config } } });
  await saveEach(link, 0, 40);
  const edits = await editsOf(name);
  expect([edits > 0, edits < 40]).toEqual([true, true]);
  const left = async () => {
    // The cleaner leaves a partition's last segment alone.
    await link.save({ filler: 'filler' });
    return (await recordsOf(name)).filter(({ key, value }) => value && key.endsWith('/feed')).length;
  };
  await expect.poll(left, { timeout: 90_000, interval: 1000 }).toBe(edits + 2);
  const next = await openLink(name);
  expect(await next.get('feed')).toEqual({ feed: rollingState(40) });
  await saveEach(next, 41, 41);
  expect(await stored(name)).toBe(rollingState(41));
});

test.each([
  ['reads the partition afresh', false],
  ['follows another', true],
])('no edit is added to a deleted base after a load that %s', async (_, followsAnother) => {
  const name = uniqueName();
  const accepting = { kafka: { offsetsTopic: { acceptLoss: true } } };
  await createTopic(`${name}.offsets`, { 'cleanup.policy': 'compact,delete' }, 2);
  const link = await openLink(name, accepting);
  const [busy, other] = [...'abcdefgh'].filter((key) => link.partitionOf(key) === 1);
  await saveEach(link, 0, 1, busy);
  if (followsAnother) await link.get(other);
  await cutOff(name, 1, (await recordsOf(name)).find(({ key }) => key === `chain/1/${busy}`).offset);
  await link.get(other);
  await saveEach(link, 2, 2, busy);
  await link.close();
  expect(await (await openLink(name, accepting)).get(busy)).toEqual({ [busy]: rollingState(2) });
});
