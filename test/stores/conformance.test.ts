import { describe, expect, test } from 'vitest';
import {
  checkOffsetStore,
  checkRecordSink,
  createMemoryOffsetStore,
  createMemorySink,
} from '../../src/testing/index.js';

const down = () => Promise.reject(new Error('down'));
const mapEntries = (entries, change) => new Map([...entries].map(([key, value]) => change(key, value)));

describe('checkOffsetStore', () => {
  test('passes the memory store', async () => {
    const store = createMemoryOffsetStore();
    await expect(
      checkOffsetStore({ create: () => store, createFailing: () => ({ load: down, save: down }) }),
    ).resolves.toBeUndefined();
  });

  const withKeys = (change) => (good) => ({
    save: (changes) => good.save(mapEntries(changes, (key, value) => [change(key), value])),
    async load(keys) {
      const found = await good.load(keys.map(change));
      return new Map(keys.filter((key) => found.has(change(key))).map((key) => [key, found.get(change(key))]));
    },
  });
  const withValues = (change) => (good) => ({
    save: (changes) => good.save(mapEntries(changes, (key, value) => [key, value && change(value)])),
  });

  test.each([
    ['saves nothing', () => ({ save: async () => {} }), 'loads what was saved'],
    [
      'answers for keys it lacks',
      (good) => ({ load: async (keys) => new Map([...keys.map((key) => [key, '']), ...(await good.load(keys))]) }),
      'leaves out the keys',
    ],
    [
      'never deletes',
      (good) => ({ save: (changes) => good.save(new Map([...changes].filter(([, value]) => value !== null))) }),
      'deletes on null',
    ],
    [
      'never replaces',
      (good) => ({
        save: async (changes) => good.save(new Map([...changes, ...(await good.load([...changes.keys()]))])),
      }),
      'replaces a value whole',
    ],
    ['ignores case', withKeys((key) => key.toLowerCase()), 'tells similar keys apart'],
    ['makes keys safe by merging them', withKeys((key) => key.replace(/\W/g, '_')), 'tells similar keys apart'],
    ['cuts keys short', withKeys((key) => key.slice(0, 255)), 'takes keys of 4,000'],
    ['trims values', withValues((value) => value.trim()), 'exactly as saved'],
    ['keeps Latin-1', withValues((value) => Buffer.from(value, 'latin1').toString('latin1')), 'exactly as saved'],
    ['cuts values short', withValues((value) => value.slice(0, 65_535)), 'takes a value of 3 MB'],
    ['loads one page', (good) => ({ load: (keys) => good.load(keys.slice(0, 1_000)) }), '1,200 keys'],
    ['forgets on restart', () => createMemoryOffsetStore(), 'keeps state after close'],
    [
      'writes only on close',
      (good) => {
        let pending = new Map();
        return {
          save: async (changes) => {
            pending = new Map([...pending, ...changes]);
          },
          close: () => good.save(pending),
        };
      },
      'by the time save resolves',
    ],
  ])('fails a store that %s', async (_, fault, rule) => {
    const memory = createMemoryOffsetStore();
    const good = { load: (keys) => memory.load(keys), save: (changes) => memory.save(changes) };
    await expect(checkOffsetStore({ create: () => ({ ...good, ...fault(good) }) })).rejects.toThrow(rule);
  });

  test('fails a store that hides an outage, and names each rule', async () => {
    const store = createMemoryOffsetStore();
    const createFailing = () => ({ load: async () => new Map(), save: async () => {} });
    await expect(checkOffsetStore({ create: () => store, createFailing })).rejects.toMatchObject({
      name: 'AssertionError',
      message: expect.stringMatching(/rules:\n- rejects a load .*\n- rejects a save [^\n]*$/),
    });
  });
});

describe('checkRecordSink', () => {
  test('passes the memory sink', async () => {
    const sink = createMemorySink();
    await expect(
      checkRecordSink({ create: () => sink, read: () => sink.records, createFailing: () => ({ write: down }) }),
    ).resolves.toBeUndefined();
  });

  test('passes a sink in which an update replaces its original', async () => {
    const kept = new Map();
    async function write(records) {
      for (const record of records) kept.set(record.key ?? Symbol(), record);
    }
    await expect(
      checkRecordSink({ create: () => ({ write }), read: () => [...kept.values()] }),
    ).resolves.toBeUndefined();
  });

  const keeping = (change) => (kept) => ({ write: async (records) => void kept.push(...change(records)) });

  test.each([
    ['drops the last record', keeping((records) => records.slice(0, -1)), 'has stored every record'],
    ['writes twice', keeping((records) => [...records, ...records]), 'has stored every record'],
    ['writes backwards', keeping((records) => records.toReversed()), 'updates of an item in order'],
    ['empties its input', keeping((records) => records.splice(0)), 'what was given to write'],
    ['drops headers', keeping((records) => records.map((record) => ({ ...record, headers: {} }))), 'keeps every field'],
    ['needs a key', keeping((records) => records.filter(({ key }) => key)), 'records with no key'],
    ['takes one page', keeping((records) => records.slice(0, 1_000)), '1,200 records'],
    [
      'resolves before it has written',
      (kept) => ({ write: async (records) => void setImmediate(() => kept.push(...records)) }),
      'by the time write resolves',
    ],
    [
      'starts afresh on open',
      (kept) => ({ ...keeping((records) => records)(kept), open: async () => void kept.splice(0) }),
      'keeps earlier records',
    ],
  ])('fails a sink that %s', async (_, create, rule) => {
    const kept = [];
    await expect(checkRecordSink({ create: () => create(kept), read: () => kept })).rejects.toThrow(rule);
  });

  test('fails a sink that hides an outage', async () => {
    const sink = createMemorySink();
    const harness = { create: () => sink, read: () => sink.records, createFailing: () => ({ write: async () => {} }) };
    await expect(checkRecordSink(harness)).rejects.toThrow('rejects a write when its backend is down');
  });
});
