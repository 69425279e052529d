import fc from 'fast-check';
import { expect } from 'vitest';

const key = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('', '.', '..', '/', '\0', '\\u0000', '\ud800', '\ud801', '\ufffd', '__proto__', 'a', 'A'),
);
const value = fc.option(fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('', '\0', '\ufeffmark', '"x"')));

/** Goes past the conformance checks: a store behaves as a Map does, whatever its keys and values hold. */
export async function expectToActAsMap(store) {
  const model = new Map();
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(key, value)), async (entries) => {
      await store.save(new Map(entries));
      for (const [key, value] of entries) model.set(key, value);
      expect(await store.load([...model.keys()])).toEqual(new Map([...model].filter(([, value]) => value !== null)));
    }),
    { seed: 5, numRuns: 40 },
  );
}
