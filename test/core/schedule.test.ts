import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DueQueue } from '../../src/schedule/due-queue.js';
import { Hosts } from '../../src/schedule/hosts.js';
import {
  deadPollAt,
  firstPollAt,
  graceMs,
  nextPollAt,
  refusedPollAt,
  retryPollAt,
  spread,
} from '../../src/schedule/next-poll.js';
import { emptyRhythm } from '../../src/schedule/rhythm.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

function runs(cron, timezone, from, count) {
  const timing = { kind: 'cron', cron, timezone };
  let time = Date.parse(from);
  return Array.from({ length: count }, () => {
    time = firstPollAt(timing, time + 1500);
    return new Date(time).toISOString().slice(5, 16);
  });
}

test.each([
  ['daily, into summer time', '0 9 * * *', '2026-03-28T00:00Z', ['03-28T08:00', '03-29T07:00']],
  ['in the hour that is skipped', '30 2 * * *', '2026-03-28T12:00Z', ['03-29T01:00', '03-30T00:30']],
  ['in the hour that repeats', '30 2 * * *', '2026-10-24T12:00Z', ['10-25T00:30', '10-26T01:30']],
  ['hourly, into summer time', '0 * * * *', '2026-03-28T23:30Z', ['03-29T00:00', '03-29T01:00', '03-29T02:00']],
  ['hourly, out of summer time', '0 * * * *', '2026-10-24T23:30Z', ['10-25T00:00', '10-25T01:00', '10-25T02:00']],
  [
    'often, in the hour that repeats',
    '*/20 * * * *',
    '2026-10-25T00:30Z',
    ['10-25T00:40', '10-25T01:00', '10-25T01:20'],
  ],
  ['weekly', '0 6 * * MON', '2026-10-18T00:00Z', ['10-19T04:00', '10-26T05:00']],
  ['monthly', '0 0 1 * *', '2026-02-15T00:00Z', ['02-28T23:00', '03-31T22:00']],
])('cron in Berlin: %s', (_, cron, from, expected) => {
  expect(runs(cron, 'Europe/Berlin', from, expected.length)).toEqual(expected);
});

test('back-off doubles from the interval to its cap, with jitter', () => {
  const delays = (ms, random) =>
    [1, 2, 3, 8, 5000].map((n) => retryPollAt({ kind: 'interval', ms }, 0, n, random) / MINUTE);
  expect(delays(MINUTE, 1)).toEqual([1, 2, 4, 11.25, 11.25]);
  expect(delays(MINUTE, 0).slice(-2)).toEqual([15, 15]);
  expect(delays(24 * HOUR, 1)).toEqual([1, 2, 4, 128, 1080]);
});

test('a failed cron poll is tried again soon, and never misses a later turn', () => {
  const daily = { kind: 'cron', cron: '0 0 * * *', timezone: 'UTC' };
  expect([1, 5000].map((failures) => retryPollAt(daily, 1000, failures, 0))).toEqual([1000 + MINUTE, 24 * HOUR]);
});

test.each([
  ['a ttl, even when feeds are spread out', { ttlMs: 2 * HOUR }, 'Fri 14:00'],
  ['skipHours', { skip: { hours: [12, 13], days: [] } }, 'Fri 14:01'],
  ['skipHours that are not now', { skip: { hours: [11, 13], days: [] } }, 'Fri 12:06'],
  ['skipDays, then skipHours', { skip: { hours: [0, 1], days: [5] } }, 'Sat 02:01'],
  ['maxMs above all', { skip: { hours: [], days: [5, 6, 0] } }, 'Sat 12:00'],
  ['no week that is skipped whole', { skip: { hours: [], days: [0, 1, 2, 3, 4, 5, 6] } }, 'Fri 12:06'],
])('an adaptive interval honours %s', (_, hints, expected) => {
  const timing = { kind: 'adaptive', minMs: 6 * MINUTE, maxMs: 24 * HOUR };
  const now = Date.UTC(2019, 2, 8, 12);
  const next = nextPollAt(timing, now, 0.5, () => ({ rhythm: emptyRhythm(now), ttlMs: 0, ...hints }));
  expect(new Date(next).toUTCString().replace(/,.* (\d\d:\d\d):.*/, ' $1')).toBe(expected);
});

test('a refusal never brings a poll forward, nor ends the back-off', () => {
  const timings = fc.oneof(
    fc.record({ kind: fc.constant('interval'), ms: fc.nat(48 * HOUR) }),
    fc.record({ kind: fc.constant('adaptive'), minMs: fc.nat(HOUR), maxMs: fc.constant(24 * HOUR) }),
    fc.constantFrom('* * * * *', '0 9 * * *').map((cron) => ({ kind: 'cron', cron, timezone: 'UTC' })),
  );
  const pace = () => ({ rhythm: emptyRhythm(-10 * HOUR), ttlMs: 0 });
  fc.assert(
    fc.property(timings, fc.nat(48 * HOUR), fc.integer({ min: 1, max: 30 }), (timing, now, failures) => {
      const retryAt = retryPollAt(timing, now, failures, 1);
      const at = refusedPollAt(timing, now, retryAt, pace);
      expect(at).toBeGreaterThanOrEqual(Math.max(retryAt, nextPollAt(timing, now, 1, pace)));
      if (failures === 1 && timing.cron === '0 9 * * *') expect(at).toBe(nextPollAt(timing, now, 1, pace));
    }),
    { seed: 1 },
  );
});

test('a restart within the hour after a poll of a dead feed does not bring the next one forward', () => {
  const WEEK = 7 * 24 * HOUR;
  fc.assert(
    fc.property(fc.nat(), fc.nat(), fc.nat(5 * MINUTE), fc.integer({ min: 1, max: HOUR }), (since, age, lag, later) => {
      const polledAt = deadPollAt(since, since + WEEK + age, since + WEEK + age) + lag;
      const next = deadPollAt(since, polledAt, polledAt + HOUR);
      expect(next - polledAt).toBe(65 * MINUTE - lag);
      expect(deadPollAt(since, polledAt + later, polledAt + later)).toBe(next);
      expect(deadPollAt(since, since + WEEK - later, since + WEEK)).toBe(0);
    }),
    { seed: 1 },
  );
});

test.each([
  [{ kind: 'interval', ms: 0 }, 10],
  [{ kind: 'interval', ms: MINUTE }, 30],
  [{ kind: 'adaptive', minMs: 4 * MINUTE, maxMs: HOUR }, 120],
  [{ kind: 'cron', cron: '*/2 * * * *', timezone: 'UTC' }, 60],
  [{ kind: 'cron', cron: '0 0 * * *', timezone: 'UTC' }, 900],
])('a poll of %j is late after %i s', (timing, seconds) => {
  expect(graceMs(timing, 0)).toBe(seconds * 1000);
});

test('the queue calls back for each entry at its time, with one timer', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const steps = fc.array(fc.tuple(fc.nat(30), fc.option(fc.integer({ min: 1, max: 200_000 }))), { size: 'large' });
  fc.assert(
    fc.property(steps, (changes) => {
      vi.setSystemTime(0);
      const called = new Map();
      const expected = new Map();
      const entries = Array.from({ length: 31 }, (_, id) => ({ id, dueAt: 0, heapIndex: -1 }));
      const queue = new DueQueue(({ id }) => called.set(id, Date.now()));
      for (const [id, dueAt] of changes) {
        if (dueAt === null) [queue.delete(entries[id]), expected.delete(id)];
        else [queue.set(entries[id], dueAt), expected.set(id, dueAt)];
      }
      expect(vi.getTimerCount()).toBe(1);
      vi.advanceTimersByTime(200_001);
      queue.stop();
      expect([called, vi.getTimerCount()]).toEqual([expected, 0]);
    }),
    { seed: 1 },
  );
});

test('hosts keep their limits, keep each line in order, and leave no place unused', () => {
  const steps = fc.array(fc.oneof(fc.constantFrom('a', 'b', 'c'), fc.nat()), { size: 'medium' });
  fc.assert(
    fc.property(steps, (actions) => {
      const waiting = [];
      const active = [];
      const count = (name) => active.filter(({ host }) => host === name).length;
      const hosts = new Hosts(
        { concurrency: 3, concurrencyPerHost: 2 },
        () => false,
        (entry, slot) => {
          expect(waiting.find(({ host }) => host === entry.host)).toBe(entry);
          waiting.splice(waiting.indexOf(entry), 1);
          active.push({ ...entry, slot });
        },
      );
      for (const action of actions) {
        if (typeof action === 'number') active.splice(action % (active.length || 1), 1)[0]?.slot.release();
        else hosts.push(action, waiting[waiting.push({ host: action }) - 1]);
        expect(active.length <= 3 && active.every(({ host }) => count(host) <= 2)).toBe(true);
        expect(active.length === 3 || waiting.every(({ host }) => count(host) === 2)).toBe(true);
      }
    }),
    { seed: 1 },
  );
});

test('silent fetches give up their places, within a bound, of which hosts that answer nothing get half', () => {
  const actions = fc.constantFrom('push', 'push', 'silent', 'silent', 'ended', 'timed out');
  const steps = fc.array(fc.tuple(actions, fc.nat(19)), { minLength: 200, maxLength: 400 });
  let [mostOpen, slowStarts] = [0, 0];
  fc.assert(
    fc.property(steps, (actions) => {
      const [waiting, open, timedOut, answering] = [[], [], new Set(), new Set()];
      const on = (host) => open.filter((fetch) => fetch.host === host);
      const isSlow = (host) =>
        !answering.has(host) && (timedOut.has(host) || on(host).filter(({ silent }) => silent).length > 1);
      const placeless = () => open.filter(({ silent, slow }) => silent || slow).length;
      const hosts = new Hosts(
        { concurrency: 1, concurrencyPerHost: 3 },
        () => false,
        (host, slot) => {
          waiting.splice(waiting.indexOf(host), 1);
          if (isSlow(host) && ++slowStarts) expect(placeless()).toBeLessThan(8);
          open.push({ host, slot, slow: isSlow(host) });
        },
      );
      for (const [action, n] of actions) {
        const fetch = action === 'silent' ? open.find(({ silent }) => !silent) : open[n];
        if (action === 'push') hosts.push(`${n}`, waiting[waiting.push(`${n}`) - 1]);
        else if (fetch && action === 'silent') Object.assign(fetch, { silent: true }).slot.silent();
        else if (fetch) {
          const { host, slot } = open.splice(n, 1)[0];
          timedOut[action === 'timed out' && !answering.has(host) ? 'add' : 'delete'](host);
          answering[action === 'ended' && (on(host).length > 0 || waiting.includes(host)) ? 'add' : 'delete'](host);
          slot.release(action);
        }
        mostOpen = Math.max(mostOpen, open.length);
        expect(open.length - placeless() <= 1 && open.every(({ host }) => on(host).length <= 3)).toBe(true);
        const couldStart = (host) =>
          on(host).length < 3 && (isSlow(host) ? placeless() < 8 : open.length === placeless());
        expect(open.length < 16 && waiting.some(couldStart)).toBe(false);
      }
    }),
    { seed: 1, numRuns: 30 },
  );
  expect([mostOpen, slowStarts > 0]).toEqual([16, true]);
});

test('a host whose replies were slow for a while is held to `concurrency` again', () => {
  const open = [];
  const hosts = new Hosts(
    { concurrency: 1, concurrencyPerHost: 4 },
    () => false,
    (_, slot) => open.push(slot),
  );
  for (let n = 0; n < 20; n++) hosts.push('a', n);
  for (const n of [0, 1]) open[n].silent();
  expect(open).toHaveLength(4);
  for (let n = 0; n < 6; n++) open.shift().release('ended');
  expect(open).toHaveLength(1);
});

test('polls that have queued up are on time from the next round on', () => {
  const timing = { kind: 'interval', ms: MINUTE };
  // One worker, busy for a third of each minute. First polls take six times as long, so the second ones fall overdue.
  const feeds = Array.from({ length: 500 }, () => ({ dueAt: 0, isNew: true }));
  const worstLags = Array(8).fill(0);
  for (let [now, spreads] = [0, 0]; now < 7 * MINUTE; ) {
    const feed = feeds.reduce((first, other) => (other.dueAt < first.dueAt ? other : first));
    now = Math.max(now, feed.dueAt);
    const [minute, lagMs] = [Math.floor(now / MINUTE), now - feed.dueAt];
    worstLags[minute] = Math.max(worstLags[minute], lagMs);
    now += feed.isNew ? 240 : 40;
    const stretch = feed.isNew || lagMs > 100 ? spread(timing, feed.isNew ? Infinity : lagMs, spreads++, 500) : 1;
    Object.assign(feed, { dueAt: now + MINUTE * stretch, isNew: false });
  }
  expect(worstLags[0]).toBeGreaterThan(50_000);
  expect(Math.max(...worstLags.slice(3))).toBeLessThan(500);
});
