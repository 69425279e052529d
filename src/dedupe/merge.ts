// Changes that were found against another state: by a former owner of the feed, or before the state was loaded again.
import type { FeedSettings } from '../config/feed.js';
import type { Steps } from '../runtime/slices.js';
import type { Change } from './change.js';
import { earlierPlace, isAnotherVersion } from './edits.js';
import type { Entry } from './entry.js';
import { EntryWriter, isPlaceholder } from './entry-writer.js';
import { byForeignDigests } from './foreign.js';
import { byId, byLabel, bySameWords } from './identify.js';
import type { Detail } from './item.js';
import { withLinkKeys } from './link-keys.js';
import { each, groupBy } from './lists.js';
import { type Match, Pairing } from './pairing.js';
import { tally } from './plan.js';
import { recall } from './recall.js';
import { type FeedState, modeOf, NO_VALIDATORS } from './state.js';

function matchOf({ kind, itemId, key, fingerprint, origin, ...payload }: Change): Match & { detail: Detail } {
  const { digests, stableId, foreign, shared, mode } = origin;
  const detail = { payload, stableId, foreign, fingerprint: mode === 'function' ? fingerprint : undefined };
  return { digests, detail, entry: undefined, shared, present: false };
}

/** Whether the change comes after the entry's version: it was made from that version, or is dated later. */
function follows({ origin: { digests, before } }: Change, entry: Entry): boolean {
  if (!isAnotherVersion(entry, digests)) return false;
  const madeFromIt = before?.version === entry.version && before.places === entry.places;
  if (madeFromIt && `${before.earlier}` === `${entry.earlier}`) return true;
  if (entry.updated > 0 && digests.updated > 0 && digests.updated !== entry.updated)
    return digests.updated > entry.updated;
  return madeFromIt && earlierPlace(entry, digests) < 0;
}

export interface Merged {
  /** For each change that the state has not seen, the same version under the names that the state gives its item. */
  changes: Map<Change, Change>;
  /** Once they are written. */
  state: FeedState;
}

/** Dedupes the changes against `state`. */
export function* mergeChanges(
  state: FeedState,
  given: readonly Change[],
  settings: FeedSettings,
  now: number,
): Steps<Merged> {
  const changes = new Map<Change, Change>();
  if (given.length === 0) return { changes, state };
  const mode = modeOf(settings);
  const items = yield* groupBy(given, ({ origin }) => origin.item);
  // The state is likeliest to know an item in its last version.
  const latest = new Map<number, Match>();
  const numbers = new Map<Match, number>();
  yield* each(given, (change) => {
    if (items.get(change.origin.item)?.at(-1) !== change) return;
    const match = matchOf(change);
    latest.set(change.origin.item, match);
    numbers.set(match, change.origin.item);
  });
  const matches = [...latest.values()];
  const memory = yield* recall(state, matches, [
    ...latest.keys(),
    ...given.map(({ origin }) => origin.digests.version),
  ]);

  const pairing = new Pairing(matches, memory.entries);
  yield* byId(pairing);
  yield* byLabel(pairing);
  yield* pairing.byNumber(
    (match) => numbers.get(match),
    ({ item }) => item,
  );
  yield* byForeignDigests(pairing, state, now);
  // These items were never in one document with the state's, so undated ones may as well be twins.
  yield* bySameWords(pairing, state.habits?.includes('rewritten-ids') === true);

  const writer = yield* EntryWriter.open(memory, matches, mode, now);
  const added: Entry[] = [];
  yield* each(given, (change) => {
    const item = latest.get(change.origin.item) as Match;
    const match = { ...matchOf(change), shared: item.shared };
    let { entry } = item;
    // Without the mark, it was written since, or the resend was never stored and is carried out anew.
    if (change.origin.again && !(entry && (entry.again || isPlaceholder(entry)))) return;
    let isNews: boolean;
    if (!entry) {
      if (writer.hasText(match)) return;
      entry = item.entry = writer.add(item, change.origin.item);
      entry.leftAt = now;
      added.push(entry);
      isNews = true;
    } else if (entry.foreign) {
      writer.adopt(match, entry);
      isNews = mode !== 'id' && entry.version !== match.digests.version;
    } else if (isPlaceholder(entry) || change.origin.again) isNews = true;
    else isNews = (mode !== 'id' || entry.neverSent) && !writer.hasText(match) && follows(change, entry);
    if (!isNews) return;
    const own = writer.send(match, entry, match.detail);
    if (change.origin.older) own.origin.older = true;
    changes.set(change, own);
  });
  if (changes.size === 0) return { changes, state };

  const saved = yield* memory.save(memory.present, [...added, ...writer.retired.filter(({ leftAt }) => leftAt > 0)]);
  const counts = state.items ? tally(memory.present, now) : {};
  // The feed may have moved on from a version that is sent now, which a 304 would hide.
  const next = { ...state, ...saved, ...counts, ...NO_VALIDATORS };
  // Another item may have taken a link meanwhile.
  const byLink = [...changes.values()].filter(({ linkKey }) => linkKey !== undefined);
  return { changes, state: byLink.length > 0 ? yield* withLinkKeys(state, next, byLink) : next };
}
