// Releases up to 0.2.0 left the tokens of a URL in the feed's key.
import type { RssSourceError } from '../runtime/errors.js';

type States = ReadonlyMap<string, string | RssSourceError>;

export interface MovingStore {
  load(keys: readonly string[]): Promise<States>;
  save(changes: Map<string, string>): Promise<unknown>;
  deleteFormer(keys: readonly string[]): Promise<unknown>;
}

/**
 * Loads states, and moves those that are found under a feed's former key. A store need not save two keys at once, so
 * the former key is deleted only after the copy is saved. Where both have a state, the present key's is the later one.
 */
export async function loadMoving(
  keys: readonly string[],
  formerKeyOf: (key: string) => string | undefined,
  store: MovingStore,
): Promise<States> {
  const formerKeys = new Map<string, string>();
  for (const key of keys) {
    const former = formerKeyOf(key);
    if (former !== undefined) formerKeys.set(key, former);
  }
  if (formerKeys.size === 0) return store.load(keys);

  const states = new Map(await store.load([...keys, ...formerKeys.values()]));
  const copies = new Map<string, string>();
  const obsolete: string[] = [];
  for (const [key, former] of formerKeys) {
    const [own, old] = [states.get(key), states.get(former)];
    if (old === undefined || typeof own === 'object') continue;
    if (own === undefined) states.set(key, old);
    if (typeof old !== 'string') continue;
    if (own === undefined) copies.set(key, old);
    obsolete.push(former);
  }
  if (copies.size > 0) await store.save(copies);
  if (obsolete.length > 0) await store.deleteFormer(obsolete);
  return states;
}
