import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { nextPollAt } from '../../src/schedule/next-poll.js';
import { emptyRhythm, rhythmOf, withItems, withItemsSince } from '../../src/schedule/rhythm.js';
import { item, rss } from '../support/feeds.js';
import { dated, next, rig, setClock } from './rig.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
/** A Wednesday. */
const TODAY = Date.UTC(2030, 0, 2);
const WIDE = { minMs: MINUTE, maxMs: DAY };
const range = (count) => Array.from({ length: count }, (_, n) => n);
/** The oldest first. */
const every = (gap, count, last) => range(count).map((n) => last - (count - 1 - n) * gap);
/** Six items between 9:00 and 10:00, on each of the days before today. */
const mornings = (days) =>
  every(DAY, days, TODAY - DAY + 9 * HOUR).flatMap((nine) => every(10 * MINUTE, 6, nine + 55 * MINUTE));

describe('the rule', () => {
  const waitMs = (pace, now, bounds = WIDE, stretch = 1) =>
    nextPollAt({ kind: 'adaptive', ...bounds }, now, stretch, () => ({ ttlMs: 0, ...pace })) - now;
  const learnt = (times, now) => ({ rhythm: rhythmOf(Float64Array.from(times), now) });
  const ages = fc.array(fc.nat(40 * DAY), { size: 'medium' });
  const moments = fc.nat(7 * DAY).map((ms) => TODAY + ms);
  const timesOf = (given, now) => given.map((age) => now - age).sort((a, b) => a - b);

  test('gives a steady feed the geometric mean of five minutes and its gap', () => {
    fc.assert(
      fc.property(fc.integer({ min: MINUTE, max: 30 * MINUTE }), moments, (gap, now) => {
        const ratio =
          waitMs(learnt(every(gap, Math.ceil((28 * DAY) / gap), now), now), now) / Math.sqrt(5 * MINUTE * gap);
        expect(Math.abs(ratio - 1)).toBeLessThan(0.15);
      }),
      { seed: 1, numRuns: 30 },
    );
  });

  test('keeps its bounds, and honours a ttl unless the window is at risk', () => {
    const limits = fc.tuple(fc.nat(HOUR), fc.nat(7 * DAY)).map(([minMs, more]) => ({ minMs, maxMs: minMs + more }));
    const windows = fc.integer({ min: 1, max: 100 });
    fc.assert(
      fc.property(ages, moments, limits, fc.nat(2 * DAY), windows, (given, now, bounds, ttlMs, window) => {
        const pace = { ...learnt(timesOf(given, now), now), ttlMs };
        const [free, guarded] = [waitMs(pace, now, bounds), waitMs({ ...pace, window }, now, bounds)];
        const sorted = [bounds.minMs, guarded, free, bounds.maxMs];
        expect(sorted.toSorted((a, b) => a - b)).toEqual(sorted);
        expect(free).toBeGreaterThanOrEqual(Math.min(ttlMs, bounds.maxMs));
      }),
      { seed: 1 },
    );
  });

  test('learns the same from items one by one, stored each time, as from all at once', () => {
    fc.assert(
      fc.property(ages, moments, (given, now) => {
        const [start, times] = [emptyRhythm(now - 40 * DAY), timesOf(given, now)];
        const stored = times.reduce(
          (rhythm, time) => JSON.parse(JSON.stringify(withItems(rhythm, [time], time))),
          start,
        );
        const ratio = waitMs({ rhythm: stored }, now) / waitMs({ rhythm: withItems(start, times, now) }, now);
        expect(Math.abs(ratio - 1)).toBeLessThan(0.15);
      }),
      { seed: 1 },
    );
  });

  test('stores under 550 bytes for a million items a day', () => {
    const rhythm = range(100).reduce(
      (last, day) => withItemsSince(last, TODAY + day * DAY, TODAY + (day + 1) * DAY, 1e6),
      emptyRhythm(TODAY),
    );
    expect(JSON.stringify(rhythm).length).toBeLessThan(550);
  });

  test('slows for a weekend without items, and for a feed that has fallen silent', () => {
    const weekdays = mornings(28).filter((time) => new Date(time).getUTCDay() % 6 > 0);
    const at = (days) => waitMs(learnt(weekdays, TODAY), TODAY + days * DAY + 9 * HOUR);
    expect(at(3)).toBeGreaterThan(2 * at(5));
    expect(at(70)).toBeGreaterThan(4 * at(0));
  });

  test('is not slowed by a pinned item', () => {
    const times = every(10 * MINUTE, 50, TODAY);
    expect(waitMs(learnt([TODAY - 900 * DAY, ...times], TODAY), TODAY)).toBeLessThan(
      1.5 * waitMs(learnt(times, TODAY), TODAY),
    );
  });
});

describe('an adaptive source', () => {
  const undated = (id) => item(id, `<title>${id}</title>`);
  const waitOf = (source) => Date.parse(source.status().feeds[0].nextPollAt) - Date.now();

  /** A feed that shows the last `window` of the items whose time has come, and answers 304 if it can. */
  async function publishing(times, { write = dated, window = 30, head = '' } = {}) {
    const rigged = await rig({
      '/feed': ({ headers }) => {
        const past = times.filter((time) => time <= Date.now());
        const etag = `"${past.length}"`;
        const items = past.slice(-window).map((time) => write(`at-${time}`, time));
        return headers['if-none-match'] === etag
          ? { status: 304 }
          : { headers: { etag }, body: rss(head + items.reverse().join('')) };
      },
    });
    async function startAt(time, config?) {
      vi.setSystemTime(time);
      const source = rigged.open({ adaptive: WIDE, ...config });
      await Promise.all([next(source, 'poll'), source.start()]);
      return source;
    }
    /** Polls whenever the source means to. */
    async function follow(source, end) {
      while (Date.now() + waitOf(source) < end) {
        vi.setSystemTime(Date.now() + waitOf(source));
        await source.pollOnce();
      }
    }
    setClock(TODAY);
    return { ...rigged, startAt, follow, stored: () => [...rigged.store.values.values()].join() };
  }

  test('learns the hours from the first document, and stores nothing for it', async () => {
    const { startAt, stored } = await publishing(mornings(5));
    const source = await startAt(TODAY + 9 * HOUR);
    expect(waitOf(source)).toBeLessThan(12 * MINUTE);
    vi.setSystemTime(TODAY + 15 * HOUR);
    await source.pollOnce();
    expect(waitOf(source)).toBeGreaterThan(2 * HOUR);
    expect(stored()).not.toContain('rhythm');
  });

  test.each([
    ['dated', dated, {}, false],
    ['undated', undated, {}, true],
    ['dated by the day', (id, time) => dated(id, time - (time % DAY)), {}, true],
    ['dated in the wrong time zone', (id, time) => dated(id, time - 7 * HOUR), {}, true],
    ['soon forgotten', dated, { maxRemembered: 1 }, true],
  ])('learns the hours of items that are %s, and keeps them through a restart', async (_, write, config, isStored) => {
    const { startAt, follow, saves, stored } = await publishing(mornings(6), { write, window: 6 });
    const source = await startAt(TODAY - 6 * DAY + 12 * HOUR, config);
    await follow(source, TODAY);
    await source.pollOnce();
    const waits = [];
    for (const hours of [9, 15]) {
      vi.setSystemTime(TODAY + hours * HOUR);
      await source.pollOnce();
      waits.push(waitOf(source));
    }
    await source.stop();
    expect(waits[0]).toBeLessThan(20 * MINUTE);
    expect(waits[1]).toBeGreaterThan(4 * waits[0]);
    expect(stored().includes('rhythm')).toBe(isStored);
    saves.mockClear();
    const restarted = await startAt(Date.now(), config);
    expect(waitOf(restarted) / waits[1]).toBeCloseTo(1, 1);
    await restarted.stop();
    expect(saves).not.toHaveBeenCalled();
  });

  test.each([
    [1000, MINUTE],
    [30 * DAY, HOUR],
  ])('with `true` polls a feed that has an item every %i ms after %i ms', async (gap, expected) => {
    const { startAt } = await publishing(every(gap, 30, TODAY + 6 * HOUR - gap));
    expect(waitOf(await startAt(TODAY + 6 * HOUR, { adaptive: true }))).toBe(expected);
  });

  test('honours ttl and skipHours after a restart that gets only a 304', async () => {
    const head = '<ttl>600</ttl><skipHours><hour>19</hour></skipHours>';
    const { startAt } = await publishing(mornings(5), { head });
    await (await startAt(TODAY + 8 * HOUR)).stop();
    const source = await startAt(TODAY + 9 * HOUR);
    expect([source.status().feeds[0].lastHttpStatus, waitOf(source)]).toEqual([304, 11 * HOUR]);
  });

  test.each([
    ['dated', dated, 0],
    ['undated', undated, 2],
  ])('does not let a ttl of a day roll the window of %s items over again and again', async (_, write, gaps) => {
    const times = every(20 * MINUTE, 250, TODAY + MINUTE);
    const { startAt, follow, events } = await publishing(times, { write, window: 10, head: '<ttl>1440</ttl>' });
    await follow(await startAt(TODAY - 3 * DAY), TODAY);
    expect(events.gap).toHaveLength(gaps);
  });
});
