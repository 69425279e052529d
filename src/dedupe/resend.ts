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
import { keyOf, type Match } from './pairing.js';
import { type DatedChange, oldestFirst } from './plan.js';
import { copyKeyOf } from './recall.js';
import { type FeedState, modeOf, NO_VALIDATORS } from './state.js';

/** The items to offer again. */
export type Selection = { names: ItemName[] } | { outcome: 'filtered' | 'skipped' };

type Key = number | string;

const likenessesOf = (digests: Digests): Key[] => [keyOf(digests, LABEL), keyOf(digests, sameVersion(digests))];

/** Picks the selected items from a feed's pages, newest page first. */
export class Search {
  readonly hasUnsent = true;
  /** With an outcome, the numbers of the items that had it. */
  readonly #items = new Set<number>();
  /** All that is looked for, each as the keys by which it is known, and those that have not been seen yet. */
  readonly #wanted = new Map<Key, Key[][]>();
  readonly #open = new Set<Key[]>();
  readonly #seen = new Set<string>();

  private constructor(private readonly selection: Selection) {}

  static *open(state: FeedState, selection: Selection): Steps<Search> {
    const search = new Search(selection);
    if ('names' in selection) {
      for (const name of selection.names) search.#want(name);
      return search;
    }
    const memory = yield* Memory.open(state);
    yield* memory.recall('all');
    yield* each(memory.entries, (entry) => {
      if (!entry.skipped || entry.filtered !== (selection.outcome === 'filtered')) return;
      search.#items.add(entry.item);
      search.#want(entry.shared ? likenessesOf(entry) : [entry.id, ...likenessesOf(entry)]);
    });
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
      if (this.#matching(item).filter((keys) => this.#open.delete(keys)).length > 0) taken.push(item);
    });
    return this.#seen.size > size ? taken : undefined;
  }

  selects(match: Match): boolean {
    if ('names' in this.selection) return this.#matching(match).length > 0;
    const { entry, digests } = match;
    return !!entry?.skipped && this.#items.has(entry.item) && !isLastWritten(entry, digests);
  }

  resultOf(found: number): ResendResult {
    return { found, missing: 'names' in this.selection ? this.#open.size : this.#items.size - found };
  }

  #matching({ digests, detail }: Item): Key[][] {
    const keys = 'names' in this.selection ? namesOf(digests, detail) : [digests.id, ...likenessesOf(digests)];
    return keys.flatMap((key) => this.#wanted.get(key) ?? []);
  }

  #want(keys: Key[]): void {
    this.#open.add(keys);
    for (const key of keys) this.#wanted.set(key, [...(this.#wanted.get(key) ?? []), keys]);
  }
}

export interface Marked extends ResendResult {
  /** With the items marked. */
  state: FeedState;
  /** To be merged into that state, in the order of delivery. */
  changes: Change[];
}

/** Marks the selected items of a document and of its older pages. `isWaiting`: it has a change on its way already. */
export function* markSelected(
  state: FeedState,
  search: Search,
  pages: { present: readonly Item[]; older: readonly Item[] },
  { settings, now, isWaiting }: { settings: FeedSettings; now: number; isWaiting(item: number): boolean },
): Steps<Marked> {
  const mode = modeOf(settings);
  const { matches, memory } = yield* identify(state, pages.present, pages.older, { mode, now });
  const selected = matches.filter((match) => search.selects(match));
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
    ...search.resultOf(selected.length),
  };
}
