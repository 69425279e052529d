import { expect, onTestFinished, test, vi } from 'vitest';
import { watchSla } from '../../src/ops/index.js';
import { DAY, HOUR, MINUTE } from '../../src/runtime/clock.js';
import { createFileOffsetStore } from '../../src/stores/index.js';
import { createMemoryOffsetStore } from '../../src/testing/index.js';
import { manualClock } from './clock.js';
import { eventually, recordingLogger, rig, temporaryDirectory } from './rig.js';

const DAILY = { minItems: 5, windowMs: DAY, timezone: 'UTC' };

async function watched(options, now?, config?) {
  const { source, ...rest } = await rig(config);
  const clock = manualClock(now);
  const logger = recordingLogger();
  const sla = watchSla(source, { clock, logger, ...options });
  const changes = [];
  const seen = [];
  sla.on('change', (change) => {
    changes.push(change);
    seen.push(`${new Date(clock.now()).toISOString().slice(5, 16)} ${change.state} ${change.count}`);
  });
  return { ...rest, source, clock, logger, sla, changes, seen };
}

test('1,000 items a day, Monday to Friday, at risk an hour before the day ends', async () => {
  const week = { minItems: 1000, windowMs: DAY, atRiskBeforeMs: HOUR, weekdays: ['mon', 2, 3, 4, 'fri'] };
  const { clock, publish, seen, changes } = await watched({ ...week, timezone: 'Europe/Paris' }, '2026-03-11T23:00Z');
  await publish(999);
  await clock.goTo('2026-03-12T22:30Z');
  await publish(2);
  await clock.goTo('2026-03-13T12:00Z');
  await publish(7);
  await clock.goTo('2026-03-15T12:00Z');
  await publish(50);
  await clock.goTo('2026-03-16T23:00Z');
  expect(seen).toEqual([
    '03-12T22:00 at-risk 999',
    '03-12T22:30 met 1000',
    '03-13T22:00 at-risk 7',
    '03-13T23:00 violated 7',
    '03-16T22:00 at-risk 0',
    '03-16T23:00 violated 0',
  ]);
  expect(changes[3]).toEqual({
    state: 'violated',
    name: '1000 items in 24 h',
    count: 7,
    minItems: 1000,
    windowStart: '2026-03-12T23:00:00.000Z',
    windowEnd: '2026-03-13T23:00:00.000Z',
    countedSince: '2026-03-12T23:00:00.000Z',
  });
});

test('runs on the system clock', async () => {
  const { source } = await rig();
  const states = [];
  watchSla(source, { minItems: 1, windowMs: 200 }).once('change', ({ state }) => states.push(state));
  await eventually(() => expect(states).toEqual(['violated']));
});

test('takes an instant as text, as a config file holds it', async () => {
  const { clock, changes } = await watched({ minItems: 1, windowMs: HOUR, startAt: '2026-03-09T05:30:00+02:00' });
  await clock.goTo('2026-03-09T04:30Z');
  expect(changes).toMatchObject([{ state: 'violated', windowStart: '2026-03-09T03:30:00.000Z' }]);
});

test('counts only the named feeds, and only what was committed', async () => {
  const { clock, publish, sink, seen } = await watched({ ...DAILY, feeds: ['b'] });
  await publish(9, 'a');
  await publish(2, 'b');
  sink.broken = true;
  await expect(publish(9, 'b')).rejects.toMatchObject({ code: 'sink' });
  await clock.advance(DAY);
  expect(seen).toEqual(['03-10T00:00 violated 2']);
});

test('says so when it began counting during the window', async () => {
  const { clock, changes } = await watched(DAILY, '2026-03-09T23:30Z');
  await clock.advance(HOUR);
  expect(changes).toMatchObject([{ state: 'violated', countedSince: '2026-03-09T23:30:00.000Z' }]);
});

test('under fan-out only the process that has the feed answers for it', async () => {
  const verdicts = [];
  for (const index of [0, 1]) {
    const { source, clock, seen } = await watched({ ...DAILY, feeds: ['a'] }, undefined, {
      tasks: { index, count: 2 },
    });
    await source.start();
    await clock.advance(DAY);
    verdicts.push([source.status().feeds.some(({ id }) => id === 'a'), seen.length]);
  }
  expect(verdicts.sort()).toEqual([
    [false, 0],
    [true, 1],
  ]);
});

test('a process that cannot deliver its own feeds does not answer for those of another', async () => {
  const { source, sink, clock, seen, publish } = await watched({ ...DAILY, feeds: ['a'] });
  await source.start();
  await source.removeFeed('a');
  sink.broken = true;
  await expect(publish(1, 'b')).rejects.toThrow('the sink is full');
  expect(source.status().health).toBe('down');
  await clock.advance(DAY);
  expect(seen).toEqual([]);
  sink.broken = false;
});

test('a process that has dropped out of its group still answers', async () => {
  const { source, clock, seen } = await watched(DAILY);
  await source.start();
  await source.removeFeed('a');
  await source.removeFeed('b');
  await clock.advance(DAY);
  source.emit('assignment', { feeds: [], partitions: [] });
  await clock.advance(DAY);
  expect(seen).toEqual(['03-11T00:00 violated 0']);
});

test('the count outlives a restart, and a state is not reported again', async () => {
  const directory = await temporaryDirectory();
  const seen = [];
  for (const now of ['2026-03-09T08:00Z', '2026-03-09T12:00Z', '2026-03-09T13:00Z']) {
    const run = await watched({ minItems: 5, windowMs: DAY, offsetStore: createFileOffsetStore(directory) }, now);
    await run.publish(3);
    await run.source.stop();
    seen.push(run.changes.map(({ state, windowStart }) => `${state} ${windowStart}`));
  }
  expect(seen).toEqual([[], ['met 2026-03-09T08:00:00.000Z'], []]);
});

test('windows that ended while the process was away are judged at the next start', async () => {
  const offsetStore = createMemoryOffsetStore();
  const first = await watched({ ...DAILY, offsetStore });
  await first.publish(3);
  await first.source.stop();
  const second = await watched({ ...DAILY, offsetStore }, '2026-04-01T09:00Z');
  await second.clock.goTo('2026-04-02T00:00Z');
  expect(second.changes.map(({ state, count, windowStart }) => [state, count, windowStart.slice(0, 10)])).toEqual([
    ['violated', 3, '2026-03-09'],
    ['violated', 0, '2026-03-10'],
    ['violated', 0, '2026-04-01'],
  ]);
});

test("shares the source's store: calls never overlap, and it is opened and closed once", async () => {
  const memory = createMemoryOffsetStore();
  const calls = [];
  const slowly =
    (method) =>
    async (...args) => {
      calls.push(method);
      await new Promise((resolve) => setTimeout(resolve, 5));
      calls.push('done');
      return memory[method]?.(...args);
    };
  const offsetStore = Object.fromEntries(['open', 'load', 'save', 'close'].map((method) => [method, slowly(method)]));
  const { source, publish } = await watched({ ...DAILY, offsetStore }, undefined, { offsetStore });
  watchSla(source, { ...DAILY, minItems: 2, offsetStore });
  await publish(3);
  await publish(3, 'b');
  await source.stop();
  expect(calls.join(' ')).toMatch(/^open done ((load|save) done )+close done$/);
});

test('a store that fails is tried again, and its count is added rather than overwritten', async () => {
  const memory = createMemoryOffsetStore();
  const first = await watched({ ...DAILY, offsetStore: memory });
  await first.publish(3);
  await first.source.stop();
  let broken = true;
  const load = (keys) => (broken ? Promise.reject(new Error('redis://u:hunter2@db is away')) : memory.load(keys));
  const second = await watched({ ...DAILY, offsetStore: { load, save: (changes) => memory.save(changes) } });
  await second.publish(2);
  await second.clock.advance(10 * MINUTE);
  expect(second.seen).toEqual([]);
  expect(second.logger.lines).toEqual([expect.stringContaining('only in memory: redis://db is away')]);
  broken = false;
  await second.clock.advance(MINUTE);
  expect(second.seen).toEqual(['03-09T00:10 met 5']);
});

test('a damaged count is left as it is, and the SLA goes on in memory', async () => {
  const saves = [];
  const offsetStore = { load: async ([key]) => new Map([[key, '{"sla":2}']]), save: async (all) => saves.push(all) };
  const { publish, clock, source, seen, logger } = await watched({ ...DAILY, offsetStore });
  await publish(5);
  await clock.advance(MINUTE);
  await source.stop();
  expect(seen).toEqual(['03-09T00:00 met 5']);
  expect(saves).toEqual([]);
  expect(logger.lines[0]).toMatch(/"sla:news:\w+" is only in memory: its value is damaged/);
});

test('a stop aborts a save that hangs, and then closes the store', async () => {
  const calls = [];
  const save = (_changes, { signal }) =>
    new Promise((_, reject) => {
      calls.push('save');
      signal.addEventListener('abort', () => reject(new Error('aborted')));
      if (signal.aborted) reject(new Error('aborted'));
    });
  const offsetStore = { load: async () => new Map(), save, close: async () => calls.push('close') };
  const { sla, logger } = await watched({ ...DAILY, offsetStore });
  await eventually(() => expect(calls).toEqual(['save']));
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  await Promise.all([sla.stop(), vi.advanceTimersByTimeAsync(8000)]);
  expect(calls.at(-1)).toBe('close');
  expect(logger.lines.at(-1)).toMatch(/only in memory: aborted/);
});

test('a listener that throws or rejects is logged, and the others still hear', async () => {
  const { sla, clock, logger } = await watched(DAILY);
  const heard = [];
  sla.on('change', () => JSON.parse('{'));
  sla.on('change', () => Promise.reject(new Error('later')));
  sla.once('change', ({ state }) => heard.push(state));
  await clock.advance(2 * DAY);
  expect(heard).toEqual(['violated']);
  expect(logger.lines).toHaveLength(4);
});

test.each(['sla', 'source'])('leaves no timer or listener once the %s stops', async (which) => {
  const run = await watched({ ...DAILY, offsetStore: createMemoryOffsetStore() });
  await run[which].stop();
  expect(run.clock.timers.size).toBe(0);
  expect(run.source.listenerCount('item')).toBe(0);
});

test.each([
  [{ minItems: 0 }, 'minItems'],
  [{ atRiskBeforeMs: DAY }, 'atRiskBeforeMs: must be less than windowMs'],
  [{ timezone: 'Mars/Olympus' }, 'timezone: must be an IANA time zone'],
  [{ startAt: '25:00' }, 'startAt: must be a time of day'],
  [{ startAt: '2026-03-09T08:00:00' }, 'startAt: must be a time of day'],
  [{ weekdays: [8] }, 'weekdays[0]'],
  [{ weekdays: [1], windowMs: 2 * DAY }, 'weekdays: needs a windowMs of a day or less'],
  [{ feeds: ['a', 'typo'] }, 'feeds[1]: the source has no such feed'],
  [{ window: 5 }, 'window'],
])('refuses %j', async (wrong, message) => {
  await expect(watched({ ...DAILY, ...wrong })).rejects.toMatchObject({
    code: 'config',
    message: expect.stringContaining(message),
  });
});
