// What a feed's status keeps through a restart, and what that costs in writes and requests.
import { describe, expect, test, vi } from 'vitest';
import { sendAlerts } from '../../src/ops/index.js';
import { feedOf, quiet } from '../support/feeds.js';
import { next, rig, setClock, until } from './rig.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const NOON = Date.UTC(2030, 0, 1, 12);
const iso = (time) => new Date(time).toISOString();
const row = (source, index = 0) => source.status().feeds[index];

/** The row that a new process shows before it polls. */
async function storedRow(open, config?) {
  const source = open({ schedule: '0 0 29 2 *', ...config });
  await source.start();
  const stored = row(source);
  await source.stop();
  return stored;
}

describe('failingSince', () => {
  test('costs no write for a blip, and one each when a lasting failure begins and ends', async () => {
    setClock(NOON);
    const { open, routes, saves } = await rig({ '/feed': feedOf('a') });
    const source = open();
    const writesOf = async (...replies) => {
      saves.mockClear();
      for (routes['/feed'] of replies) {
        vi.setSystemTime(Date.now() + MINUTE);
        await source.pollOnce();
      }
      return saves.mock.calls.length;
    };
    await writesOf(feedOf('a'));
    expect(await writesOf({ status: 500 }, { status: 500 }, feedOf('a'))).toBe(0);
    expect(
      await writesOf(
        ...Array(10)
          .fill([{ status: 500 }, 'no feed'])
          .flat(),
      ),
    ).toBe(1);
    for (const each of [row(source), await storedRow(open)]) expect(each.failingSince).toBe(iso(NOON + 5 * MINUTE));
    expect(await writesOf(feedOf('a'), feedOf('a'))).toBe(1);
    for (const each of [row(source), await storedRow(open)]) expect(each.failingSince).toBeNull();
  });

  test('is kept by runs of one poll each, and is about one address', async () => {
    setClock(NOON);
    const { open, poll, url, saves } = await rig();
    const at = (path) => ({ feeds: [{ id: 'news', url: url(path) }] });
    for (const hours of [0, 1, 2]) {
      vi.setSystemTime(NOON + hours * HOUR);
      await poll({ status: 404 }, at('/feed'));
    }
    expect(saves).toHaveBeenCalledOnce();
    expect((await storedRow(open, at('/feed'))).failingSince).toBe(iso(NOON));
    expect((await storedRow(open, at('/other'))).failingSince).toBeNull();
  });

  test('of a week ago leaves an hour between polls, however often the source restarts, until the feed is resumed', async () => {
    setClock(NOON);
    const { open, poll, url, routes, fresh } = await rig();
    await poll({ status: 404 });
    vi.setSystemTime(NOON + 7 * DAY);
    let source = open();
    await source.start();
    expect(source.status()).toMatchObject({
      health: 'degraded',
      feeds: [{ state: 'active', lastError: { code: 'http' } }],
    });
    for (let polls = 0; polls < 3; polls++) {
      const now = Date.parse(row(source).nextPollAt) + 1000;
      vi.setSystemTime(now);
      await source.pollOnce();
      const { nextPollAt } = row(source);
      expect(Date.parse(nextPollAt) - now).toBe(65 * MINUTE - 1000);
      await source.stop();
      vi.setSystemTime(now + 20 * MINUTE * polls);
      source = open();
      await source.start();
      expect(row(source).nextPollAt).toBe(nextPollAt);
    }
    routes['/feed'] = feedOf('a');
    await Promise.all([next(source, 'poll'), source.resume(url())]);
    expect([fresh(), row(source).failingSince, row(source).nextPollAt]).toEqual([
      ['a'],
      null,
      iso(Date.now() + MINUTE),
    ]);
  });
});

describe('movedTo', () => {
  const movedTo = (location) => ({ status: 301, headers: { location } });

  test('lasts through a restart and a failure, until the feed stops redirecting', async () => {
    const { open, poll, url } = await rig({ '/new': feedOf('a') });
    await poll(feedOf('a'));
    await poll(movedTo('/new'));
    await poll({ status: 500 });
    expect((await storedRow(open)).movedTo).toBe(url('/new'));
    await poll(feedOf('a'));
    expect((await storedRow(open)).movedTo).toBeNull();
  });

  test('costs one write, though the address changes with each poll', async () => {
    const { open, saves, requests } = await rig({
      '/feed': () => movedTo(`/new/${requests.length}`),
      '*': feedOf('a'),
    });
    const source = open();
    for (let polls = 0; polls < 4; polls++) await source.pollOnce();
    expect(saves).toHaveBeenCalledOnce();
  });

  const SECRET = 'f3b1c9d27a6e4058';
  test.each([
    [`/new?token=${SECRET}`, {}, '/new'],
    [`/private/${SECRET}/new`, {}, '/private/***fb00984850/new'],
    [`/new?u=${SECRET}`, { http: { auth: { type: 'bearer', token: SECRET } } }, '/new?u=***'],
    [`/${SECRET}`, { publicUrl: 'https://example.org/feed' }, ''],
    [`/${SECRET.repeat(200)}`, {}, ''],
  ])('holds no secret (%#)', async (location, options, expected) => {
    const { open, url, origin, saves } = await rig({ '/feed': movedTo(location), '*': feedOf('a') });
    const source = open({ feeds: [{ url: url(), ...options }] });
    await source.pollOnce();
    expect(row(source).movedTo).toBe(origin + expected);
    expect(JSON.stringify(saves.mock.calls)).not.toContain(SECRET);
  });
});

describe("a host's pause", () => {
  const limited = (ms) => ({ status: 429, headers: { 'retry-after': `${ms / 1000}` } });

  test('is degraded after a restart too, and any feed of the host lifts it for good', async () => {
    setClock(NOON);
    const { open, poll, url, origin, routes, events } = await rig({ '*': limited(DAY) });
    const config = { feeds: [url('/1'), url('/2')], concurrencyPerHost: 1 };
    await poll(undefined, config);
    routes['*'] = feedOf('a');
    const source = open(config);
    const alerts = [];
    sendAlerts(source, { notify: ({ kind }) => alerts.push(kind), groupMs: 0, logger: quiet });
    await source.start();
    await until(() => alerts.length > 0);
    expect(source.status()).toMatchObject({
      health: 'degraded',
      warnings: [{ code: 'host-paused', subject: new URL(origin).host }],
      feeds: Array(2).fill({ hostPausedUntil: iso(NOON + DAY) }),
    });
    await source.resume(url('/2'));
    await until(() => events.item.length === 2 && alerts.length === 2);
    expect([source.status().health, alerts]).toEqual(['up', ['behind', 'caught-up']]);
    await source.stop();
    expect((await storedRow(open, config)).hostPausedUntil).toBeNull();
  });

  test('leaves the state of a feed that is not due when it is lifted', async () => {
    const { open, url, routes } = await rig({ '*': limited(HOUR) });
    const config = { feeds: [url('/1'), url('/2')] };
    const source = open(config);
    await source.pollOnce();
    routes['*'] = { status: 500 };
    await source.resume(url('/2'));
    await source.stop();
    expect((await storedRow(open, config)).hostPausedUntil).toBeNull();
  });

  test('is no warning if it is short, or ends before the feed is due', async () => {
    const sites = await Promise.all([10 * MINUTE, HOUR, HOUR].map((ms) => rig({ '*': limited(ms) })));
    const [short, daily, long] = sites.map((site) => site.url());
    const source = sites[0].open({ feeds: [short, { url: daily, pollIntervalMs: DAY }, long] });
    await Promise.all([next(source, 'warning'), source.start()]);
    expect(source.status().warnings).toMatchObject([{ code: 'host-paused', subject: new URL(long).host }]);
  });
});
