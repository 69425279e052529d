// The mechanics of pairing a document's items with remembered entries. The rules are in identify.ts and guesses.ts.
import type { Steps } from '../runtime/slices.js';
import type { Entry } from './entry.js';
import type { Item } from './item.js';
import { type Digests, wordsOf } from './item-digests.js';
import { each, filter, groupBy } from './lists.js';

/** An item of a document, and what is remembered of it. */
export class Match implements Item {
  readonly digests: Item['digests'];
  readonly detail: Item['detail'];
  readonly hash?: number;
  entry: Entry | undefined;
  /** Different items have been seen under its id. */
  shared = false;

  /** `present`: it stands in the feed's own document, and not on an older page. */
  constructor(
    { digests, detail, hash }: Item,
    readonly present: boolean,
  ) {
    this.digests = digests;
    this.detail = detail;
    this.hash = hash;
  }
}

export const idProvesNothing = ({ shared, digests }: Match): boolean => shared || digests.anonymous;
export const isDated = ({ digests }: Match): boolean => digests.published > 0;
/** One date on all items may be that of the document, which is made anew each time. */
export const haveOneDate = (matches: readonly Match[]): boolean =>
  matches.length > 1 && matches.every(({ digests }) => digests.published === matches[0]?.digests.published);

export type Field = keyof Digests | 'words';

export function keyOf(digests: Digests, fields: readonly Field[]): string {
  let key = '';
  for (const field of fields) key += `${field === 'words' ? wordsOf(digests) : digests[field]} `;
  return key;
}

/** One way in which an item can be a remembered one. */
export interface Rule {
  /** The fields in which the two must agree. */
  same: readonly Field[];
  /** Conditions on the item, on the entry and on the pair. */
  item?: (match: Match) => boolean;
  entry?: (entry: Entry) => boolean;
  both?: (match: Match, entry: Entry) => boolean;
  /** No other item, and no other entry, may have these values. */
  alone?: readonly Field[];
  /** Not if an item that is known already has the same values: then they are not what tells items apart. */
  unlessBesideTwin?: boolean;
  /** It counts only if it fits this many items. */
  atLeast?: number;
}

/** Pairs items with entries, one to one, the surest rule first. */
export class Pairing {
  readonly matches: readonly Match[];
  readonly #entries: readonly Entry[];
  readonly #taken = new Set<Entry>();
  #open: readonly Match[];
  #free: readonly Entry[];

  constructor(matches: readonly Match[], entries: readonly Entry[]) {
    this.matches = matches;
    this.#entries = entries.filter(({ versionOnly }) => !versionOnly);
    // From the end of the document, so that among equal items those on top are the new ones.
    this.#open = matches.toReversed();
    this.#free = this.#entries;
  }

  /** Whether no item, or no entry, is left to pair. */
  get done(): boolean {
    this.#open = this.#open.filter(({ entry }) => !entry);
    if (this.#open.length === 0) return true;
    this.#free = this.#free.filter((entry) => !this.#taken.has(entry));
    return this.#free.length === 0;
  }

  /** A short cut: no rule pairs an item that shares no title, link or date with a free entry, and most new ones do not. */
  *dropUnrelated(): Steps<void> {
    if (this.done) return;
    const free = this.#free;
    const known = new Set<number>();
    yield* each(free, ({ title, link, published }) => {
      known
        .add(title)
        .add(link || title)
        .add(published || title);
    });
    this.#open = yield* filter(
      this.#open,
      ({ digests: { title, link, published } }) =>
        known.has(title) || known.has(link || title) || known.has(published || title),
    );
  }

  /** The items and the entries that are not paired yet. */
  get unpaired(): { open: readonly Match[]; free: readonly Entry[] } {
    return this.done ? { open: [], free: [] } : { open: this.#open, free: this.#free };
  }

  isTaken(entry: Entry): boolean {
    return this.#taken.has(entry);
  }

  take(match: Match, entry: Entry): void {
    match.entry = entry;
    this.#taken.add(entry);
  }

  /** Pairs by one number on each side. */
  *byNumber(ofItem: (match: Match) => number | undefined, ofEntry: (entry: Entry) => number | undefined): Steps<void> {
    if (this.done) return;
    const open = this.#open;
    const free = this.#free;
    const entries = new Map<number | undefined, Entry>();
    yield* each(free, (entry) => {
      const number = entry.foreign ? undefined : ofEntry(entry);
      if (number !== undefined) entries.set(number, entry);
    });
    yield* each(open, (match) => {
      const entry = entries.get(ofItem(match));
      if (entry && !this.#taken.has(entry)) this.take(match, entry);
    });
  }

  /** Returns how many pairs the rule made. */
  *by({ same, item, entry: fits, both, alone, unlessBesideTwin, atLeast = 1 }: Rule): Steps<number> {
    const open = this.done ? [] : this.#open.filter((match) => item?.(match) ?? true);
    if (open.length < atLeast) return 0;
    const free = this.#free.filter((entry) => !entry.foreign && (fits?.(entry) ?? true));
    if (free.length < atLeast) return 0;
    const groups = yield* groupBy(free, (entry) => keyOf(entry, same));
    let pairs: [Match, Entry][] = [];
    yield* each(open, (match) => {
      const group = groups.get(keyOf(match.digests, same));
      const entry = group?.at(-1);
      if (entry && (both?.(match, entry) ?? true)) pairs.push([match, group?.pop() as Entry]);
    });
    if (alone && pairs.length > 0) {
      const items = yield* groupBy(this.matches, ({ digests }) => keyOf(digests, alone));
      const entries = yield* groupBy(this.#entries, (entry) => keyOf(entry, alone));
      pairs = yield* filter(pairs, ([{ digests }]) => {
        const key = keyOf(digests, alone);
        return items.get(key)?.length === 1 && entries.get(key)?.length === 1;
      });
    }
    if (unlessBesideTwin && pairs.length > 0) {
      const known = this.matches.filter(({ entry }) => entry);
      const twins = yield* groupBy(known, ({ digests }) => keyOf(digests, same));
      pairs = yield* filter(pairs, ([{ digests }]) => !twins.has(keyOf(digests, same)));
    }
    if (pairs.length < atLeast) return 0;
    yield* each(pairs, ([match, entry]) => this.take(match, entry));
    return pairs.length;
  }
}
