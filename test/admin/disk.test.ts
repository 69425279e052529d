import { expect, onTestFinished, test } from 'vitest';
import { diskOf } from '../../src/admin/disk.js';
import { watchDisk } from '../../src/admin/index.js';
import { lowDisk } from '../../src/admin/watch-disk.js';
import { freePort, sharedBrokers } from '../support/broker.js';

const MINUTE = 60_000;
const directory = (logDir, usableBytes, totalBytes) => ({ logDir, usableBytes, totalBytes });

/** A watcher whose clock moves only when `refresh` jumps to its next timer. */
async function watch(options) {
  const timers = new Set();
  let now = 0;
  const clock = {
    now: () => now,
    after(ms, run) {
      const timer = { at: now + ms, run };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const logged = [];
  const logger = { warn: (line) => logged.push(line), error() {} };
  const watcher = watchDisk({ kafka: { brokers: sharedBrokers() }, clock, logger, ...options });
  onTestFinished(() => watcher.stop());
  const seen = { usage: [], low: [], checkError: [] };
  for (const [name, list] of Object.entries(seen))
    watcher.on(name, (value) => list.push({ minute: now / MINUTE, value }));
  const refreshed = () => new Promise((resolve) => watcher.once('usage', resolve).once('checkError', resolve));
  await refreshed();
  const refresh = () => {
    const [timer] = timers;
    timers.delete(timer);
    now = timer.at;
    timer.run();
    return refreshed();
  };
  return { watcher, seen, logged, timers, refresh };
}

const minutes = (events) => events.map(({ minute }) => minute);

test('refreshes every 5 minutes, and warns of a broker at most once in 6 hours', async () => {
  const { watcher, seen, logged, timers, refresh } = await watch({ minFreeRatio: 1 });
  for (let turn = 0; turn < 74; turn++) await refresh();
  expect(minutes(seen.usage)).toEqual(Array.from({ length: 75 }, (_, turn) => turn * 5));
  expect(minutes(seen.low)).toEqual([0, 360]);
  const { broker, usedBytes, freeBytes, totalBytes } = seen.usage[0].value[0];
  const message = expect.stringMatching(/^Broker 1 has [\d.]+ GiB of [\d.]+ GiB free/);
  expect(seen.low[0].value).toEqual({ broker, usedBytes, freeBytes, totalBytes, message });
  expect(logged).toEqual([message, message]);
  expect(watcher.usage()).toBe(seen.usage.at(-1).value);
  await watcher.stop();
  expect(timers.size).toBe(0);
});

test('checks hourly, and is silent above the threshold', async () => {
  const [low, fine] = [await watch({ minFreeRatio: 1, repeatMs: 1 }), await watch({ minFreeBytes: 1 })];
  for (let turn = 0; turn < 13; turn++) await low.refresh();
  expect(minutes(low.seen.low)).toEqual([0, 60]);
  expect([fine.seen.usage.length, fine.seen.low]).toEqual([1, []]);
});

test('says so when the cluster is away, and tries again', async () => {
  const { seen, logged, refresh } = await watch({ kafka: { brokers: [`127.0.0.1:${await freePort()}`] } });
  await refresh();
  expect(minutes(seen.checkError)).toEqual([0, 5]);
  expect(logged[0]).toMatch(/Could not read the disk usage.*ECONNREFUSED/);
});

test('reports nothing once it is stopped, even at once', async () => {
  const watcher = watchDisk({ kafka: { brokers: sharedBrokers() } });
  await watcher.stop();
  expect(watcher.usage()).toEqual([]);
});

test('one low directory makes a broker low, and a size that is not known is not taken for zero', () => {
  const disk = diskOf(3, [directory('/small', 50n, 100n), directory('/large', 90n, 1000n)]);
  expect(disk).toMatchObject({ known: true, usedBytes: 50, freeBytes: 50, totalBytes: 100 });
  expect(lowDisk(disk, {})).toMatchObject({ broker: 3, freeBytes: 90, message: expect.stringContaining('/large') });
  expect(lowDisk(disk, { minFreeBytes: 50 })).toBeUndefined();
  for (const answer of [[], [directory('/a', -1n, -1n)]]) {
    expect(diskOf(3, answer)).toEqual({ broker: 3, known: false, message: expect.stringContaining('cannot tell') });
  }
});

test.for([
  [{ minFreeRatio: 10 }, /minFreeRatio/],
  [{ kafka: { brokers: ['localhost'], sasl: { mechanism: 'gssapi' } } }, /cannot log in with Kerberos/],
  [{ kafka: { brokers: ['localhost'], sasl: { mechanism: 'oauthbearer' } } }, /kafka\.sasl\.token: required/],
  [{ kafka: { brokers: ['localhost'], client: { 'security.protocol': 'ssl' } } }, /takes no raw properties/],
])('refuses %j at once', ([options, message]) => {
  expect(() => watchDisk({ kafka: { brokers: sharedBrokers() }, ...options })).toThrow(message);
});
