import { randomBytes, randomUUID } from 'node:crypto';
import type { OffsetStore } from '../types/adapters.js';
import { brokenRules, expectRejection, type Rules, report, withOpen } from './conformance-run.js';
import { AWKWARD_TEXT, expectEqual } from './conformance-values.js';

/** How `checkOffsetStore` reaches the store under test. */
export interface OffsetStoreHarness {
  /** Makes a store that is not yet open. Called several times; every store must see the same storage. */
  create(): OffsetStore | Promise<OffsetStore>;
  /** Makes a store whose backend is down, to check that it rejects. Without it that rule is not checked. */
  createFailing?(): OffsetStore | Promise<OffsetStore>;
}

type Entries = readonly (readonly [string, string | null])[];

/** Random, so that compression cannot hide a limit. */
const textOfLength = (length: number) => randomBytes(length).toString('base64').slice(0, length);

/** Saves and loads under a prefix of its own, and remembers what to clear away. */
function createProbe() {
  const prefix = `conformance-${randomUUID()}:`;
  const touched = new Set<string>();

  async function save(store: OffsetStore, entries: Entries): Promise<void> {
    const changes = new Map(entries.map(([key, value]) => [prefix + key, value]));
    for (const key of changes.keys()) touched.add(key);
    await store.save(changes);
    expectEqual(changes.size, entries.length, 'the size of the map given to save');
  }

  async function expectState(store: OffsetStore, entries: Entries): Promise<void> {
    const found = await store.load(Object.freeze(entries.map(([key]) => prefix + key)));
    for (const [key, value] of entries) {
      expectEqual(found.get(prefix + key), value ?? undefined, `the value of ${JSON.stringify(key.slice(0, 60))}`);
    }
    expectEqual(found.size, entries.filter(([, value]) => value !== null).length, 'the number of keys loaded');
  }

  return {
    save,
    expectState,
    async roundTrip(store: OffsetStore, entries: Entries) {
      await save(store, entries);
      await expectState(store, entries);
    },
    clear: (store: OffsetStore) => store.save(new Map([...touched].map((key) => [key, null]))),
  };
}

type Probe = ReturnType<typeof createProbe>;

function rulesOfOneStore(store: OffsetStore, { save, expectState, roundTrip }: Probe): Rules {
  const numbered = (keys: readonly string[]): Entries => keys.map((key, index) => [key, `value ${index}`]);
  return {
    'leaves out the keys it does not have': () => expectState(store, [['never saved', null]]),
    'takes an empty save and an empty load': () => roundTrip(store, []),
    'loads what was saved': () => roundTrip(store, numbered(['a', 'b'])),
    'loads only the keys asked for': async () => {
      await save(store, numbered(['asked', 'asked too']));
      await expectState(store, numbered(['asked']));
    },
    'replaces a value whole': async () => {
      for (const value of ['a long first value', 'short']) await roundTrip(store, [['replaced', value]]);
    },
    'leaves other keys alone': async () => {
      await save(store, numbered(['first']));
      await save(store, numbered(['second']));
      await expectState(store, numbered(['first']));
    },
    'deletes on null, also a key it does not have': async () => {
      await save(store, numbered(['deleted']));
      await roundTrip(store, [
        ['deleted', null],
        ['absent', null],
        ['beside', 'kept'],
      ]);
      await roundTrip(store, numbered(['deleted']));
    },
    'takes any text as a key': () => roundTrip(store, numbered(AWKWARD_TEXT)),
    'tells similar keys apart': () =>
      roundTrip(store, numbered(['k', 'K', 'k ', 'k/1', 'k_1', 'k%2F1', 'k?1', '\u00e9', 'e\u0301', 'e'])),
    'takes keys of 4,000 characters': () => {
      const long = textOfLength(4_000);
      return roundTrip(store, numbered([`${long}1`, `${long}2`]));
    },
    'returns values exactly as saved': () =>
      roundTrip(
        store,
        [...AWKWARD_TEXT, '{"b": 1.0,  "a": []}'].map((value, index) => [`text ${index}`, value]),
      ),
    'takes a value of 3 MB': async () => {
      for (const length of [3_000_000, 10]) await roundTrip(store, [['large', textOfLength(length)]]);
    },
    'takes 1,200 keys in one call': () =>
      roundTrip(store, numbered(Array.from({ length: 1_200 }, (_, index) => `many ${index}`))),
  };
}

/**
 * Checks a store against the contract of `OffsetStore`, under any test runner. Rejects with an `AssertionError` that
 * lists each rule broken. It uses keys of its own, and deletes them at the end.
 */
export async function checkOffsetStore(harness: OffsetStoreHarness): Promise<void> {
  const probe = createProbe();
  const broken: string[] = [];
  await withOpen(await harness.create(), async (store) => {
    broken.push(...(await brokenRules(rulesOfOneStore(store, probe))));
  });

  const lasting: Entries = [
    ['lasting', 'kept'],
    ['passing', null],
  ];
  const rules: Rules = {
    'has stored a change by the time save resolves': async () =>
      withOpen(await harness.create(), async (writer) => {
        await probe.save(writer, [['passing', 'deleted next']]);
        await probe.save(writer, lasting);
        // The writer stays open, as one that is killed never closes.
        await withOpen(await harness.create(), (successor) => probe.expectState(successor, lasting));
      }),
    'keeps state after close': async () =>
      withOpen(await harness.create(), (store) => probe.expectState(store, lasting).finally(() => probe.clear(store))),
  };
  const createFailing = harness.createFailing?.bind(harness);
  if (createFailing) {
    rules['rejects a load when its backend is down'] = async () =>
      expectRejection(await createFailing(), (store) => store.load(['conformance']));
    rules['rejects a save when its backend is down'] = async () =>
      expectRejection(await createFailing(), (store) => store.save(new Map([['conformance', 'value']])));
  }
  report('offset store', [...broken, ...(await brokenRules(rules))]);
}
