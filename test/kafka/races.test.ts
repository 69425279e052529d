import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { TransactionalProducer } from '../../src/kafka/client/producer.js';
import { Group } from '../../src/kafka/ownership/group.js';
import { uniqueName } from '../support/broker.js';
import { keysIn, linkOf, liveRecords, never, openLink, PATIENTLY, record } from './links.js';

/** Holds the next call of a method back, before it begins, until `release`. */
function holdNext(prototype, method) {
  const original = prototype[method];
  let release;
  let arrive;
  const released = new Promise((resolve) => (release = resolve));
  const reached = new Promise((resolve) => (arrive = resolve));
  const spy = vi.spyOn(prototype, method).mockImplementationOnce(async function (...args) {
    arrive();
    await released;
    return original.apply(this, args);
  });
  onTestFinished(() => {
    release();
    spy.mockRestore();
  });
  return { reached, release };
}

describe('a commit whose outcome is unknown', () => {
  test.each([
    ['went through', true, { feed: 'two' }, ['one', 'two']],
    ['never reached the broker', false, { feed: 'one' }, ['one']],
  ])('is told by the next load when it %s', async (_, arrives, state, keys) => {
    const name = uniqueName();
    const link = await openLink(name);
    await link.save({ feed: 'one' }, [record(name, 'one')]);
    const { commit } = TransactionalProducer.prototype;
    const spy = vi.spyOn(TransactionalProducer.prototype, 'commit').mockImplementationOnce(async function () {
      if (arrives) await commit.call(this);
      throw new Error('no answer');
    });
    onTestFinished(() => spy.mockRestore());

    await expect(link.save({ feed: 'two' }, [record(name, 'two')])).rejects.toMatchObject({ code: 'sink' });
    expect(await link.get('feed')).toEqual(state);
    await link.save({ feed: 'three' }, [record(name, 'three')]);
    expect(await keysIn(name)).toEqual([...keys, 'three']);
    expect([...(await liveRecords(`${name}.offsets`)).keys()].filter((key) => key.startsWith('claim/'))).toHaveLength(
      1,
    );
  });
});

describe('a task in the middle of a transaction', () => {
  test.each([
    ['the same fixed task', { index: 0, count: 2 }, { index: 0, count: 2 }],
    ['a task of another count', { index: 1, count: 2 }, { index: 0, count: 3 }],
    ["'auto' after a fixed task", { index: 0, count: 1 }, 'auto'],
    ["a fixed task after 'auto'", 'auto', { index: 0, count: 1 }],
  ])('is fenced by %s, which carries on', async (_, oldTasks, newTasks) => {
    const name = uniqueName();
    // The successor must not have to wait for this time-out.
    const old = await openLink(name, { tasks: oldTasks, kafka: { producer: { 'transaction.timeout.ms': 600_000 } } });
    await old.save({ feed: 'one' }, [record(name, 'one')]);
    const held = holdNext(TransactionalProducer.prototype, 'commit');
    const late = old.save({ feed: 'stale' }, [record(name, 'stale')]);
    await held.reached;

    const next = await openLink(name, { tasks: newTasks });
    expect(await next.get('feed')).toEqual({ feed: 'one' });
    held.release();
    await expect(late).rejects.toMatchObject({ code: 'fenced' });
    expect(old.told.fatal).toMatchObject([{ code: 'fenced' }]);
    await old.close();

    await next.save({ feed: 'two' }, [record(name, 'two')]);
    expect(await keysIn(name)).toEqual(['one', 'two']);
    expect(next.told.fatal).toEqual([]);
  });

  test('is fenced by the next owner of its partitions, though it has passed its own check', async () => {
    const name = uniqueName();
    const join = vi.spyOn(Group.prototype, 'join');
    onTestFinished(() => join.mockRestore());
    const old = await openLink(name, { tasks: 'auto', kafka: { producer: { 'transaction.timeout.ms': 600_000 } } });
    await old.save({ feed: 'one' }, [record(name, 'one')]);
    const held = holdNext(TransactionalProducer.prototype, 'commit');
    const late = old.save({ feed: 'stale' }, [record(name, 'stale')]);
    await held.reached;
    // Drops it from the group behind its back.
    await join.mock.contexts[0].close();

    const next = await openLink(name, { tasks: 'auto' });
    expect(await next.get('feed')).toEqual({ feed: 'one' });
    held.release();
    await expect(late).rejects.toThrow('another process');
    await expect(old.check(1000)).rejects.toThrow('lost its place');
    await next.save({ feed: 'two' }, [record(name, 'two')]);
    expect(await keysIn(name)).toEqual(['one', 'two']);
    expect([old.told.assigned.at(-1), old.told.fatal, next.told.assigned]).toEqual(['lost', [], [[0, 1, 2, 3]]]);
  });

  test('finishes its commit before it hands partitions to a newcomer', async () => {
    const name = uniqueName();
    const first = await openLink(name, { tasks: 'auto' });
    const states = Object.fromEntries([...'abcdefghijklmnop'].map((key) => [key, 'one']));
    const held = holdNext(TransactionalProducer.prototype, 'commit');
    const commit = first.save(states, [record(name, 'one')]);
    await held.reached;

    const second = await openLink(name, { tasks: 'auto' });
    expect([first.told.assigned, second.told.assigned]).toEqual([[[0, 1, 2, 3]], [[]]]);
    held.release();
    await commit;
    await expect.poll(() => second.told.assigned.at(-1), PATIENTLY).toHaveLength(2);

    const moved = Object.keys(states).find((key) => second.told.assigned.at(-1).includes(second.partitionOf(key)));
    expect(await second.get(moved)).toEqual({ [moved]: 'one' });
    await expect(first.save({ [moved]: 'stale' }, [record(name, 'stale')])).rejects.toThrow('another process');
    expect(await keysIn(name)).toEqual(['one']);
    // Had it been fenced, it would have dropped the rest too.
    await first.get();
    expect(first.told.assigned.map(({ length }) => length)).toEqual([4, 2]);
  });
});

test('a task is fenced even by a successor that has come and gone', async () => {
  const name = uniqueName();
  const old = await openLink(name);
  const next = await openLink(name);
  await next.save({ feed: 'newer' });
  await next.close();
  await expect(old.save({ feed: 'stale' })).rejects.toMatchObject({ code: 'fenced' });
});

test('of rivals that start together exactly one stays', async () => {
  const name = uniqueName();
  const links = [1, 2, 3, 3].map((count) => linkOf(name, { tasks: { index: 0, count } }));
  await Promise.allSettled(links.map((link) => link.open(never)));
  const results = await Promise.allSettled(links.map((link, n) => link.save({ feed: `${n}` })));
  const outcomes = results.map((result) => result.reason?.code ?? 'stays');
  expect(outcomes.sort()).toEqual(['fenced', 'fenced', 'fenced', 'stays']);
});

test('tasks of one count leave each other alone', async () => {
  const name = uniqueName();
  const links = await Promise.all([0, 1, 2].map((index) => openLink(name, { tasks: { index, count: 3 } })));
  await Promise.all(links.map((link, index) => link.save({ [index]: 'saved' })));
  expect(await links[0].get('0', '1', '2')).toEqual({ 0: 'saved', 1: 'saved', 2: 'saved' });
});

test('a fixed task whose transaction merely timed out carries on', async () => {
  const name = uniqueName();
  const kafka = { producer: { 'transaction.timeout.ms': 2000 } };
  const link = await openLink(name, { kafka, tasks: { index: 0, count: 2 } });
  const sibling = await openLink(name, { tasks: { index: 1, count: 2 } });
  const held = holdNext(TransactionalProducer.prototype, 'commit');
  const late = link.save({ feed: 'late' }, [record(name, 'late')]);
  await held.reached;
  // The partition can be read only when the broker has aborted the transaction.
  await expect.poll(() => sibling.get('feed'), PATIENTLY).toEqual({});
  held.release();

  await expect(late).rejects.toMatchObject({ code: 'sink' });
  expect(await link.get('feed')).toEqual({});
  await link.save({ feed: 'again' }, [record(name, 'again')]);
  expect(await keysIn(name)).toEqual(['again']);
  expect(link.told.fatal).toEqual([]);
});

test('closing is safe at any moment of opening', async () => {
  const name = uniqueName();
  await (await openLink(name)).close();
  for (let delay = 0; delay <= 400; delay += 40) {
    const link = linkOf(name, { tasks: 'auto' });
    const opening = link.open(never).then(
      () => 'stopped',
      (error) => error.code,
    );
    await new Promise((resolve) => setTimeout(resolve, delay));
    await Promise.all([link.close(), link.close()]);
    expect(await opening).toBe('stopped');
    await expect(link.check(1000)).rejects.toMatchObject({ code: 'stopped' });
  }
});
