import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { retryUntilAborted } from '../../src/runtime/retry.js';
import { shareNextRun } from '../../src/runtime/shared-run.js';
import { nextTurn } from '../../src/runtime/slices.js';

test('calls made during a run share the next one, which waits for it and does not share its failure', async () => {
  const runs = [];
  const call = shareNextRun((items) => new Promise((resolve, reject) => runs.push({ items, resolve, reject })));
  const first = [call('a'), call('b')];
  await nextTurn();
  const second = [call('c'), call('d')];
  await nextTurn();
  expect(runs.map(({ items }) => items)).toEqual([['a', 'b']]);
  runs[0].reject('failed');
  expect(await Promise.allSettled(first)).toMatchObject([{ reason: 'failed' }, { reason: 'failed' }]);
  await nextTurn();
  runs[1].resolve(runs[1].items.join());
  expect(await Promise.all(second)).toEqual(['c,d', 'c,d']);
});

test("a run's result, such as the states of a load, is not kept in memory", async () => {
  setFlagsFromString('--expose-gc');
  const call = shareNextRun(() => new Map());
  const result = await call().then((states) => new WeakRef(states));
  await nextTurn();
  runInNewContext('gc')();
  expect(result.deref()).toBeUndefined();
  expect(await call()).toEqual(new Map());
});

test('a call is retried until it works, its policy gives up, or the signal ends the wait', async () => {
  const stop = new AbortController();
  const policy = { signal: stop.signal, firstMs: 1, capMs: 1 };
  const fail = () => Promise.reject(new Error('no'));
  const counts = [];
  const failed = (_, failures) => counts.push(failures);
  expect(await retryUntilAborted(async () => (counts.length < 2 ? fail() : 'yes'), { ...policy, failed })).toBe('yes');
  expect(counts).toEqual([1, 2]);
  const giveUp = (error) => {
    throw error;
  };
  await expect(retryUntilAborted(fail, { ...policy, failed: giveUp })).rejects.toThrow('no');
  const waiting = retryUntilAborted(fail, { ...policy, firstMs: 1e9, capMs: 1e9 });
  await nextTurn();
  stop.abort();
  expect(await waiting).toBeUndefined();
});
