// When the owner of a key expects a hand-over.
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { TransactionalProducer } from '../../src/kafka/client/producer.js';
import { Group } from '../../src/kafka/ownership/group.js';
import { DAY, HOUR } from '../../src/runtime/clock.js';
import { uniqueName } from '../support/broker.js';
import { createTopic, liveRecords, never, openLink, PATIENTLY, writeRaw } from './links.js';

const KEYS = [...'abcdefghijklmnop'];
const ALL = [0, 1, 2, 3];

const keysOf = (link) => KEYS.filter((key) => link.told.assigned.at(-1).includes(link.partitionOf(key)));
const expected = (link, keys = keysOf(link)) => keys.filter((key) => link.expects(key));
const idsOf = (link) => link.told.messages.map(({ id }) => id);
const heldIn = async (name) =>
  [...(await liveRecords(`${name}.offsets`))]
    .filter(([key]) => key.startsWith('held/'))
    .map(([, value]) => JSON.parse(value));

/** A link whose hand-overs last until `finish` is called. */
async function slowToHandOver(name) {
  let finish;
  const finished = new Promise((resolve) => {
    finish = resolve;
  });
  return { ...(await openLink(name, { tasks: 'auto', handOver: () => finished })), finish };
}

/** Asks at every turn of the timers. The returned function gives the answers so far. */
function watch(link, key) {
  const answers = new Set([link.expects(key)]);
  const timer = setInterval(() => answers.add(link.expects(key)), 1);
  onTestFinished(() => clearInterval(timer));
  return () => [...answers];
}

function setClock(now) {
  vi.setSystemTime(now);
  onTestFinished(() => vi.useRealTimers());
}

test('after a rebalance: from the first load until the last owner has finished and its message is acknowledged', async () => {
  const name = uniqueName();
  const old = await slowToHandOver(name);
  expect(expected(old)).toEqual([]);
  const next = await openLink(name, { tasks: 'auto' });
  await expect.poll(() => next.told.assigned.at(-1), PATIENTLY).toHaveLength(2);
  const [key] = keysOf(next);
  await next.get(key);
  expect([expected(next), expected(old)]).toEqual([keysOf(next), []]);

  const answers = watch(next, key);
  await old.send([{ key, body: 'held' }], never);
  old.finish();
  await expect.poll(() => [expected(next), idsOf(next).length], PATIENTLY).toEqual([[key], 1]);
  expect(answers()).toEqual([true]);
  await next.acknowledge(idsOf(next), never);
  await expect.poll(() => expected(next), PATIENTLY).toEqual([]);

  await old.close();
  await expect.poll(() => next.told.assigned.at(-1), PATIENTLY).toEqual(ALL);
  await next.get(...KEYS);
  expect(expected(next)).toEqual([]);
  await next.close();
  expect(await heldIn(name)).toEqual([]);
});

test('a task that gets a partition back expects the hand-over that it is still sending', async () => {
  const name = uniqueName();
  const link = await slowToHandOver(name);
  const visitor = await openLink(name, { tasks: 'auto' });
  await expect.poll(() => visitor.told.assigned.at(-1), PATIENTLY).toHaveLength(2);
  const moved = keysOf(visitor);
  await visitor.close();
  await expect.poll(() => link.told.assigned.at(-1), PATIENTLY).toEqual(ALL);
  await link.get(...KEYS);
  expect(expected(link)).toEqual(moved);

  const answers = watch(link, moved[0]);
  await link.send([{ key: moved[0], body: 'held' }], never);
  link.finish();
  await expect.poll(() => expected(link), PATIENTLY).toEqual([moved[0]]);
  expect(answers()).toEqual([true]);
});

test('a task that lost its group is awaited through fencing and restarts, and can still hand over and withdraw', async () => {
  const name = uniqueName();
  const join = vi.spyOn(Group.prototype, 'join');
  onTestFinished(() => join.mockRestore());
  const lost = await openLink(name, { tasks: 'auto' });
  // Drops it from the group behind its back.
  await join.mock.contexts[0].close();
  await expect(lost.check(100)).rejects.toThrow('lost its place');
  const second = await openLink(name, { tasks: 'auto' });
  expect(expected(second)).toEqual(KEYS);
  await second.close();
  const third = await openLink(name, { tasks: 'auto' });
  expect(expected(third)).toEqual(KEYS);

  const answers = watch(third, 'a');
  await lost.send([{ key: 'a', body: 'held' }], never);
  await lost.close();
  await expect.poll(() => [expected(third), idsOf(third).length], PATIENTLY).toEqual([['a'], 1]);
  expect(answers()).toEqual([true]);
});

test('a task hands over and withdraws while its group waits for another member', async () => {
  const name = uniqueName();
  const options = { tasks: 'auto', kafka: { offsetsTopic: { partitions: 6 } } };
  const [busy, stopping] = [await openLink(name, options), await openLink(name, options)];
  await expect.poll(() => stopping.told.assigned.at(-1), PATIENTLY).toHaveLength(3);
  const [key] = keysOf(stopping);
  await stopping.get(key);
  // A member gives up no partition during a commit, so the newcomer's rebalance cannot end.
  let release;
  const { commit } = TransactionalProducer.prototype;
  const spy = vi.spyOn(TransactionalProducer.prototype, 'commit').mockImplementationOnce(async function (signal) {
    await new Promise((resolve) => {
      release = resolve;
    });
    return commit.call(this, signal);
  });
  onTestFinished(() => spy.mockRestore());
  const saving = busy.save({ [keysOf(busy)[0]]: 'saved' });
  await expect.poll(() => release, PATIENTLY).toBeDefined();
  const joining = openLink(name, options);
  await expect.poll(() => stopping.told.assigned.at(-1), PATIENTLY).toHaveLength(2);

  await stopping.send([{ key, body: 'held' }], never);
  const closing = stopping.close();
  await expect.poll(() => heldIn(name), PATIENTLY).toMatchObject([{ partitions: busy.told.assigned.at(-1) }]);
  release();
  const [newcomer] = await Promise.all([joining, saving, closing]);
  await expect.poll(() => [...busy.told.messages, ...newcomer.told.messages], PATIENTLY).toMatchObject([{ key }]);
});

test('the stored format opens, and a process that never comes back counts for a day', async () => {
  const fixture = JSON.parse(
    readFileSync(new URL('../fixtures/kafka/offsets-topic-held.json', import.meta.url), 'utf8'),
  );
  const name = uniqueName();
  await createTopic(`${name}.offsets`, { 'cleanup.policy': 'compact' }, 2);
  await writeRaw(name, fixture.records);
  setClock(fixture.now + DAY - 2 * HOUR);
  const link = await openLink(name, { tasks: 'auto' });
  const awaited = KEYS.filter((key) => fixture.held.includes(link.partitionOf(key)));
  const [unfinished] = KEYS.filter((key) => !awaited.includes(key));
  expect(expected(link)).toEqual(awaited);

  // The running task renews its own record meanwhile.
  setClock(fixture.now + DAY - 1);
  const own = { v: 1, partitions: [0, 1], at: Date.now() };
  await expect.poll(() => heldIn(name), PATIENTLY).toEqual([expect.objectContaining({ at: fixture.now }), own]);
  const envelope = { v: 1, key: unfinished, at: fixture.now, bytes: 1, parts: 1 };
  await writeRaw(name, [[0, 'message/unfinished.0', JSON.stringify(envelope)]]);
  await expect.poll(() => expected(link, [unfinished, ...awaited]), PATIENTLY).toEqual([unfinished, ...awaited]);

  setClock(fixture.now + DAY + 1);
  await expect.poll(() => expected(link), PATIENTLY).toEqual([]);
  expect(await heldIn(name)).toEqual([own]);
});
