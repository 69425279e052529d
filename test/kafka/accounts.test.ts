import { expect, test } from 'vitest';
import { fatesOf } from './accounts.js';

/** Host 0 writes item 1 and is killed while it holds item 2. Host 1 finds 3 and reports a gap, and then finds 4. */
function history() {
  const requests = [0, 0, 1, 1].map((host, at) => ({ host, at, oldest: at + 1, newest: at + 1, readAt: at }));
  const records = [1, 3, 4].map((n) => ({ n, request: requests[n - 1], writer: requests[n - 1].host }));
  const gaps = [{ host: 1, at: 2 }];
  return { published: 4, requests, records, gaps, failed: new Set(), skipped: new Set(), killed: new Map([[0, 0]]) };
}

test.each([
  ['a kill and a gap', 'lost in a kill', () => {}],
  ['no gap', 'lost with no gap', (h) => h.gaps.pop()],
  ['a gap before it', 'lost with no gap', (h) => Object.assign(h.gaps[0], { host: 0, at: 1 })],
  ['a gap at a later poll', 'lost with no gap', (h) => Object.assign(h.gaps[0], { at: 3 })],
  [
    'a gap after a retry that overtook it',
    'lost in a kill',
    (h) => h.failed.add(3) && Object.assign(h.gaps[0], { at: 3 }),
  ],
  ['no kill', 'lost by a host that was not killed', (h) => h.killed.clear()],
  ['a second holder', 'lost by a host that was not killed', (h) => Object.assign(h.requests[2], { oldest: 2 })],
  ['a kill long after', 'lost before its host was killed', (h) => h.killed.set(0, 3)],
  ['no holder', 'never fetched', (h) => Object.assign(h.requests[1], { readAt: undefined })],
  ['a failure and a report', 'skipped', (h) => h.failed.add(2) && h.skipped.add(2)],
  ['only a report', 'skipped though no transform failed on it', (h) => h.skipped.add(2)],
  ['two records', 'repeated', (h) => h.records.push({ ...h.records[0], n: 2 }, { ...h.records[0], n: 2 })],
])('the soak counts an item with %s as %s', (_, fate, change) => {
  const changed = history();
  change(changed);
  expect(fatesOf(changed)).toEqual(['written', fate, 'written', 'written']);
});
