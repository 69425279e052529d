import { expect, test } from 'vitest';
import { runs } from '../support/runs.js';
import { runHistories } from './histories.js';

const seeds = (from, count) => Array.from({ length: runs(count) }, (_, n) => from + n);
const faulty = (outcomes, faults) =>
  outcomes
    .filter(({ ours, falseGaps }) => falseGaps > 0 || faults.some((fault) => ours[fault] > 0))
    .map(({ seed, habits, ours, falseGaps }) => ({ seed, habits, ...ours, falseGaps }));

test('whatever habits a publisher combines, each item is new once, has its own key and ends in its last version', async () => {
  const outcomes = await runHistories(seeds(0, 60));
  const faults = ['lost', 'newTwice', 'underOneKey', 'outdated'];
  expect(faulty(outcomes, faults)).toEqual([]);
  // The same count finds the faults of the usual rule.
  for (const fault of ['lost', 'newTwice', 'outdated']) {
    expect(outcomes.some(({ baseline }) => baseline[fault] > 0)).toBe(true);
  }
});

test("with dedupe 'id' each item is sent once", async () => {
  const outcomes = await runHistories(
    seeds(1000, 20),
    { edits: ['full', 'audio'], counter: false, slowEdits: false },
    { dedupe: 'id' },
  );
  expect(faulty(outcomes, ['lost', 'newTwice', 'underOneKey'])).toEqual([]);
  expect(outcomes.flatMap(({ records }) => records.filter(({ isNew }) => !isNew))).toEqual([]);
});
