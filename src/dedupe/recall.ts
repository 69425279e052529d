// What the rules of identify.ts start from: a document's distinct items, and the entries that may concern them.
import type { Steps } from '../runtime/slices.js';
import type { Entry } from './entry.js';
import type { Item } from './item.js';
import type { ItemDigests } from './item-digests.js';
import { each } from './lists.js';
import { Memory } from './memory.js';
import { Match } from './pairing.js';
import type { FeedState } from './state.js';

/** Items that agree in this are exact copies. */
export const copyKeyOf = ({ label, version }: ItemDigests): string => `${label} ${version}`;

/** Leaves out exact copies, and marks the items that share an id with another. */
export function* matchesOf(present: readonly Item[], older: readonly Item[]): Steps<Match[]> {
  const items = older.length > 0 ? present.concat(older) : present;
  const firstOfId = new Map<number, Match>();
  const seen = new Set<string>();
  const matches: Match[] = [];
  yield* each(items, (item, index) => {
    const { digests } = item;
    const match = new Match(item, index < present.length);
    const first = firstOfId.get(digests.id);
    if (first) {
      const key = copyKeyOf(digests);
      if (seen.add(copyKeyOf(first.digests)).has(key)) return;
      seen.add(key);
      first.shared = match.shared = true;
    } else firstOfId.set(digests.id, match);
    matches.push(match);
  });
  return matches;
}

/** Opens the entries that may be one of these items, and marks the ids that are shared on both sides. */
export function* recall(state: FeedState, matches: readonly Match[], more: readonly number[] = []): Steps<Memory> {
  const memory = yield* Memory.open(state);
  const sharedIds = new Set<number>();
  const byVersion = new Map<number, Entry>();
  yield* each(memory.present, (entry) => {
    if (entry.shared) sharedIds.add(entry.id);
    byVersion.set(entry.version, entry);
  });
  for (const { shared, digests } of matches) if (shared) sharedIds.add(digests.id);

  const wanted = [...more];
  yield* each(matches, ({ digests, detail }) => {
    const entry = byVersion.get(digests.version);
    if (entry?.id === digests.id && entry.published === digests.published && entry.link === digests.link) return;
    const shared = sharedIds.has(digests.id);
    wanted.push(digests.version);
    if (!shared) wanted.push(digests.id);
    if (shared || digests.anonymous) wanted.push(digests.label);
    if (digests.published > 0) wanted.push(digests.published);
    if (detail?.foreign) wanted.push(...detail.foreign.ids, ...detail.foreign.versions);
  });
  yield* memory.recall(wanted, sharedIds);

  for (const { shared, id } of memory.recalled) if (shared) sharedIds.add(id);
  if (sharedIds.size === 0) return memory;
  yield* each(matches, (match) => {
    match.shared ||= sharedIds.has(match.digests.id) || !!match.detail?.foreign?.ids.some((id) => sharedIds.has(id));
  });
  return memory;
}
