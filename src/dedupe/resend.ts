// Which items a resend offers again. They are marked in the state, so that any later poll finds what is not yet written.
import type { FeedSettings } from '../config/feed.js';
import type { Steps } from '../runtime/slices.js';
import type { ResendResult } from '../types/story.js';
import { type Change, changeOf } from './change.js';
import { earlierPlace, isAnotherVersion, isLastWritten, NO_HOLD } from './edits.js';
import { type Entry, isBeforeStart } from './entry.js';
import { EntryWriter } from './entry-writer.js';
import { identify, LABEL, sameVersion } from './identify.js';
import type { Item } from './item.js';
import type { Digests } from './item-digests.js';
import { each } from './lists.js';
import { Memory } from './memory.js';
import { type ItemName, namesOf } from './names.js';
import { overlapOf } from './overlap.js';
import { keyOf, type Match } from './pairing.js';
import { type DatedChange, oldestFirst } from './plan.js';
import { copyKeyOf } from './recall.js';
import { type FeedState, modeOf, NO_VALIDATORS, startOf } from './state.js';

/** The items to offer again. */
export type Selection = { names: ItemName[] } | { outcome: 'filtered' | 'skipped' };

type Key = number | string;

const likenessesOf = (digests: Digests): Key[] => [keyOf(digests, LABEL), keyOf(digests, sameVersion(digests))];

/** One thing that is looked for, by the keys that it is known by. Without `item`, it is all that have a name. */
interface Wanted {
  keys: Key[];
  item?: number;
}

const wantedOf = (entry: Entry): Wanted => ({
  keys: entry.shared ? likenessesOf(entry) : [entry.id, ...likenessesOf(entry)],
  item: entry.item,
});
const nameKeyOf = (name: number): Key => `name ${name}`;

/** Picks the selected items from a feed's pages, newest page first. */
export class Search {
  readonly hasUnsent = true;
  readonly #items = new Set<number>();
  readonly #byKey = new Map<Key, Wanted[]>();
  /** What has not been seen yet. */
  readonly #open = new Set<Wanted>();
  readonly #seen = new Set<string>();

  private constructor(private readonly selection: Selection) {}

  static *open(state: FeedState, selection: Selection): Steps<Search> {
    const search = new Search(selection);
    const memory = yield* Memory.open(state);
    yield* memory.recall('all');
    const byId = new Map<number, Entry>();
    yield* each(memory.entries, (entry) => {
      if ('outcome' in selection) {
        if (entry.skipped && entry.filtered === (selection.outcome === 'filtered')) search.#want(wantedOf(entry));
      } else if (!entry.shared && !entry.foreign)
        byId.set(entry.item, byId.get(entry.item) ?? entry).set(entry.id, entry);
    });
    for (const name of 'names' in selection ? selection.names : []) {
      // An id, also one that the feed has rewritten since, goes before a link, which several items may have.
      const entry = name.map((id) => byId.get(id)).find(Boolean);
      search.#want(entry ? wantedOf(entry) : { keys: name.map(nameKeyOf) });
    }
    return search;
  }

  get done(): boolean {
    return this.#open.size === 0;
  }

  /** The page's items that may be selected; nothing if it has no item that was not seen. */
  *take(page: readonly Item[]): Steps<Item[] | undefined> {
    const taken: Item[] = [];
    const { size } = this.#seen;
    yield* each(page, (item) => {
      this.#seen.add(copyKeyOf(item.digests));
      // An item that stands on two pages is taken from the newer.
      if (this.#matching(item).filter((wanted) => this.#open.delete(wanted)).length > 0) taken.push(item);
    });
    return this.#seen.size > size ? taken : undefined;
  }

  selects(match: Match): boolean {
    const { entry, digests } = match;
    const isWanted = !!entry && this.#items.has(entry.item);
    if ('outcome' in this.selection) return isWanted && entry.skipped && !isLastWritten(entry, digests);
    return isWanted || this.#matching(match).some(({ item }) => item === undefined);
  }

  missingFrom(matches: readonly Match[]): number {
    const seen = matches.filter(({ entry }) => entry && this.#items.has(entry.item));
    return this.#items.size - seen.length + [...this.#open].filter(({ item }) => item === undefined).length;
  }

  #matching({ digests, detail }: Item): Wanted[] {
    const names = 'names' in this.selection ? namesOf(digests, detail).map(nameKeyOf) : [];
    return [digests.id, ...likenessesOf(digests), ...names].flatMap((key) => this.#byKey.get(key) ?? []);
  }

  #want(wanted: Wanted): void {
    this.#open.add(wanted);
    if (wanted.item !== undefined) this.#items.add(wanted.item);
    for (const key of wanted.keys) this.#byKey.set(key, [...(this.#byKey.get(key) ?? []), wanted]);
  }
}

export interface Marked extends ResendResult {
  /** With the items marked. */
  state: FeedState;
  /** To be merged into that state, in the order of delivery. */
  changes: Change[];
}

/** Whether the next poll may have to follow the older pages of this document. */
function* isBehind(state: FeedState, present: readonly Item[], settings: FeedSettings, now: number): Steps<boolean> {
  if (state.dedupe === undefined) return startOf(state, settings) === 'archive';
  const known = yield* identify(state, present, [], { mode: modeOf(settings), now });
  return (yield* overlapOf(state, known, now, false)).joins !== 'yes';
}

/**
 * Marks the selected items of a document and of its older pages. `isWaiting`: it has a change on its way already.
 * Gives nothing if a poll has to come first.
 */
export function* markSelected(
  state: FeedState,
  search: Search,
  pages: { present: readonly Item[]; older: readonly Item[] },
  { settings, now, isWaiting }: { settings: FeedSettings; now: number; isWaiting(item: number): boolean },
): Steps<Marked | undefined> {
  const mode = modeOf(settings);
  const { matches, memory } = yield* identify(state, pages.present, pages.older, { mode, now });
  const selected = matches.filter((match) => search.selects(match));
  // A poll follows older pages up to the items that it knows, so a new entry there would hide those behind it.
  const addsOlder = selected.some(({ entry, present }) => !entry && !present);
  if (addsOlder && (yield* isBehind(state, pages.present, settings, now))) return undefined;
  const missing = search.missingFrom(matches);
  const writer = yield* EntryWriter.open(memory, matches, mode, now);
  const added: Entry[] = [];
  const dated: DatedChange[] = [];
  let isLeftToPoll = false;
  yield* each(selected, (match) => {
    const { digests, detail, present } = match;
    // A new item is the next poll's to send. With an entry, it would make that document seem to join, and hide a gap.
    if (!detail || (match.entry ? isWaiting(match.entry.item) : present && state.dedupe !== undefined)) return;
    if (!match.entry) added.push(Object.assign(writer.add(match), { leftAt: now }));
    const entry = match.entry as Entry;
    if (entry.foreign) writer.adopt(match, entry);
    entry.neverSent ||= isBeforeStart(entry);
    entry.again = entry.unsent = true;
    // A poll may have sent a later version since this page was fetched.
    if (entry.hold === NO_HOLD && isAnotherVersion(entry, digests) && earlierPlace(entry, digests) >= 0) {
      isLeftToPoll = true;
      return;
    }
    const change = changeOf(digests, detail, entry, undefined, mode);
    Object.assign(change.origin, { again: true }, present ? {} : { older: true });
    dated.push({ change, time: detail.time });
  });
  const saved = yield* memory.save(memory.present, added);
  return {
    state: { ...state, ...saved, ...(isLeftToPoll ? { ...NO_VALIDATORS, hasUnsent: true } : {}) },
    changes: oldestFirst(dated),
    found: selected.length,
    missing,
  };
}
