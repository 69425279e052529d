import { setImmediate as turn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { createMemoryOffsetStore } from '../../src/testing/index.js';
import { item, rss } from '../support/feeds.js';
import { createProcess } from './process.js';

const LIMIT = 1_000_000;

test.each([
  ['waits for its back-off', false],
  ['is in a commit that then fails', true],
])('a feed that moves while the buffer is full and it %s gives all that it held', async (_, isCommitting) => {
  let fail;
  const write = () =>
    new Promise((_, reject) => {
      fail = () => reject(new Error('down'));
    });
  const config = {
    feeds: [{ id: 'a', url: 'https://example.org/a' }],
    sink: { write },
    offsetStore: createMemoryOffsetStore(),
  };
  const dropped = [];
  const { budget, committer, outboxOf, poll, release } = createProcess(config, {
    limit: LIMIT,
    documentOf: () => rss(item('2') + item('1')),
    emit() {},
    dropped: (key) => dropped.push(key),
    expectsHandOver: () => false,
  });
  onTestFinished(() => committer.abandon());
  committer.start();
  outboxOf('a');
  await poll('a');
  while (!fail) await turn();
  if (!isCommitting) fail();
  await turn();

  budget.reserve().settle(LIMIT);
  for (const other of [budget.reserve(), budget.reserve()]) void other.grow(1000);
  expect(budget.full).toBe(true);
  const releasing = release('a');
  await turn();
  fail();
  expect((await releasing).flatMap(({ changes }) => changes.map(({ value }) => value.id))).toEqual(['1', '2']);
  expect(dropped).toEqual([]);
});
