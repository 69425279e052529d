// The writer against the reader, with no broker between them.
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { History } from '../../src/kafka/state/history.js';
import { PartitionWriter } from '../../src/kafka/state/partition-writer.js';
import { Snapshot } from '../../src/kafka/state/snapshot.js';
import { runAtOnce } from '../../src/runtime/slices.js';
import { rollingState } from './rolling-state.js';

const KEY = 'https://example.org/news/feed.xml';
const noise = (seed, bytes) =>
  createHash('shake128', { outputLength: bytes }).update(`${seed}`).digest('base64').slice(0, bytes);
const bytesOf = (records) => records.reduce((sum, { key, value }) => sum + key.length + (value?.length ?? 0), 0);

/** One key's records as compaction leaves them, and a task that writes them. */
function partition() {
  const live = new Map();
  const all = [];
  let epoch = 0;
  let writer = new PartitionWriter(0);
  const apply = (records) => {
    for (const { key, value } of records) value ? live.set(key, value) : live.delete(key);
    all.push(...records);
    return records;
  };
  const snapshot = () => {
    const read = new Snapshot(0);
    for (const [key, value] of live) read.take(key, value);
    return read;
  };
  return {
    live,
    load: () => runAtOnce(snapshot().stateOf(KEY)),
    save(state, partBytes = 500_000, outcome = 'committed') {
      const { records, committed } = runAtOnce(writer.encode(KEY, state, { partBytes, rights: 'write', epoch }));
      if (outcome !== 'aborted') apply(records);
      if (outcome === 'committed') committed();
      return records;
    },
    saveAsGuest(state, partBytes) {
      const guest = new PartitionWriter(0);
      guest.count(snapshot());
      apply(runAtOnce(guest.encode(KEY, state, { partBytes, rights: 'none' })).records);
    },
    restart() {
      writer = new PartitionWriter(0);
      writer.count(snapshot());
      runAtOnce(writer.resume(KEY, this.load(), epoch));
    },
    /** Loses the last `count` records. A writer that is not `told` goes on as if it had not. */
    loseTail(count, told) {
      const left = all.splice(0).slice(0, -count);
      live.clear();
      apply(left);
      if (told) epoch++;
    },
    lastWhole(isCompacted) {
      const history = new History([KEY]);
      const isLatest = (record) => all.findLast(({ key }) => key === record.key) === record;
      for (const { key, value } of isCompacted ? all.filter(isLatest) : all) history.take(key, value);
      return runAtOnce(history.lastWholeState(KEY));
    },
  };
}

const text = fc.oneof(
  fc.string({ unit: 'grapheme', maxLength: 30 }),
  fc.tuple(fc.nat(5), fc.nat(3000)).map(([seed, bytes]) => noise(seed, bytes)),
  fc.tuple(fc.constantFrom('a', '潮汐', '🌊;'), fc.nat(1500)).map(([unit, times]) => unit.repeat(times)),
);

/** Replaces a stretch of the state, with new text or with another stretch of it. */
const change = fc.tuple(fc.nat(), fc.nat(400), fc.oneof(text, fc.nat())).map(([at, length, by]) => (state) => {
  const start = at % (state.length + 1);
  const inserted = typeof by === 'string' ? by : state.slice(by % (state.length + 1)).slice(0, 2000);
  return (state.slice(0, start) + inserted + state.slice(start + length)).toWellFormed();
});

test('any run of changes, failures, restarts and guests loads as the last state that was written', () => {
  const step = fc.record({
    change: fc.option(change, { freq: 20 }),
    partBytes: fc.constantFrom(128, 2000, 500_000, 500_000, 500_000),
    how: fc.constantFrom(...Array(6).fill('committed'), 'aborted', 'unknown', 'restart', 'guest'),
  });
  let edits = 0;
  const property = fc.property(fc.nat(12_000), fc.array(step, { size: 'max', maxLength: 30 }), (size, steps) => {
    const log = partition();
    let state = noise(size, size);
    let stored;
    for (const { change, partBytes, how } of steps) {
      state = change ? change(state ?? noise(0, size)) : null;
      if (how === 'restart') log.restart();
      if (how === 'guest') log.saveAsGuest(state, partBytes);
      else {
        const records = log.save(state, partBytes, how === 'restart' ? 'committed' : how);
        expect(records.filter(({ value }) => value?.length > partBytes + 2)).toEqual([]);
      }
      if (how !== 'aborted') stored = state ?? undefined;
      const loaded = log.load();
      expect(typeof loaded === 'string' ? loaded : loaded?.state).toBe(stored);
      if (loaded?.chain?.edits > 0) edits++;
    }
    log.restart();
    log.save(null);
    expect([...log.live.keys()]).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
  expect(edits).toBeGreaterThan(300);
});

test('a damaged or missing record never gives another state', () => {
  const log = partition();
  for (let n = 0; n < 5; n++) log.save(rollingState(n));
  const records = [...log.live];
  expect(records).toHaveLength(6);
  const byte = fc.constantFrom(...Buffer.from('09,@:/x'));
  const property = fc.property(fc.constantFrom(...records), fc.option(fc.nat(40)), byte, ([key, value], at, byte) => {
    if (at === null) log.live.delete(key);
    else log.live.set(key, Buffer.from(value).fill(byte, at % value.length, (at % value.length) + 1));
    const loaded = log.load();
    log.live.set(key, value);
    if (at === null) expect(loaded).toBe(key.startsWith('state/') ? undefined : 'broken');
    else if (typeof loaded !== 'string') expect(loaded.state).toBe(rollingState(4));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

/** Saves `kept` states, then `lost` states that the log loses, then `later` ones. */
function afterLostTail([kept, lost, later], told) {
  const log = partition();
  const sizes = Array.from({ length: kept + lost }, (_, n) => log.save(rollingState(n)).length);
  log.loseTail(
    sizes.slice(kept).reduce((sum, size) => sum + size),
    told,
  );
  for (let n = 0; n < later; n++) log.save(rollingState(kept + lost + n));
  return log;
}

/** A chain of these states gets a new base about every 25 changes. */
const lostTail = fc.tuple(fc.nat(40), fc.integer({ min: 1, max: 30 }), fc.integer({ min: 1, max: 8 }));

test('after any lost tail, a writer in a new epoch leaves a whole chain', () => {
  const property = fc.property(lostTail, ([kept, lost, later]) => {
    expect(afterLostTail([kept, lost, later], true).load().state).toBe(rollingState(kept + lost + later - 1));
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test('a chain that was continued after any lost tail falls back to a state from before the loss', () => {
  const outcomes = new Set();
  const property = fc.property(lostTail, ([kept, lost, later]) => {
    const log = afterLostTail([kept, lost, later], false);
    fc.pre(log.load() === 'broken');
    const before = Array.from({ length: kept }, (_, n) => rollingState(n));
    const [last, compacted] = [log.lastWhole(false).state, log.lastWhole(true).state];
    expect(last).toBe(before.at(-1));
    expect(kept === 0 ? [undefined] : before).toContain(compacted);
    outcomes.add(kept === 0 ? 'none' : compacted === last ? 'last' : 'base');
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
  expect([...outcomes].sort()).toEqual(['base', 'last', 'none']);
});

test.each([100, 700, 2000])('a state of %i entries takes under 4,096 bytes a change over any 100', (remembered) => {
  const log = partition();
  const sizes = [];
  for (let n = 0; n < 400; n++) {
    const state = rollingState(n, remembered);
    sizes.push(bytesOf(log.save(state)));
    expect([...log.live.values()].reduce((sum, { length }) => sum + length, 0)).toBeLessThan(2.01 * state.length);
  }
  const averages = sizes.slice(99).map((_, n) => sizes.slice(n, n + 100).reduce((sum, size) => sum + size) / 100);
  expect(Math.max(...averages)).toBeLessThan(4096);
  expect(log.load().state).toBe(rollingState(399, remembered));
});

test('megabytes take an edit if they are alike, and a new base if they are not', () => {
  const log = partition();
  const [one, other] = [noise(1, 3_000_000), noise(2, 3_000_000)];
  log.save(one);
  const swapped = `${one.slice(2_000_000)}ü${one.slice(0, 2_000_000)}`;
  expect(bytesOf(log.save(swapped))).toBeLessThan(2000);
  expect(log.load().state === swapped).toBe(true);
  log.save(other);
  expect([log.load().state === other, log.load().chain.edits, log.live.size]).toEqual([true, 0, 7]);
});

test('a small state is one record of the first version', () => {
  expect(partition().save('small')).toEqual([{ partition: 0, key: `state/${KEY}`, value: Buffer.from('1:small') }]);
});

test('a chain has at most 256 edits, however small they are', () => {
  const log = partition();
  const records = Array.from({ length: 300 }, (_, n) => {
    log.save(`${noise(1, 200_000)}${n}`);
    return log.live.size;
  });
  // Beside the base and the head.
  expect(Math.max(...records)).toBe(256 + 2);
});
