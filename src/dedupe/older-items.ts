// Rule 8, on older pages: which of their items were missed, and where the missed ones end.
import type { Steps } from '../runtime/slices.js';
import type { Entry } from './entry.js';
import { LABEL, sameVersion } from './identify.js';
import type { Item } from './item.js';
import { type ItemDigests, secondsOf, wordsOf } from './item-digests.js';
import { each, groupBy } from './lists.js';
import { Memory } from './memory.js';
import { keyOf, type Match } from './pairing.js';
import { copyKeyOf } from './recall.js';
import type { Backlog, FeedState } from './state.js';

type PageItem = Item & { entry: Entry | undefined };

/** Whether two items under one id, on different pages, are one. Two more things must agree, since ids may be reused. */
function areOneItem(a: ItemDigests, b: ItemDigests): boolean {
  const agree = (first: number, second: number) => first > 0 && first === second;
  const [title, words, link] = [a.title === b.title, agree(wordsOf(a), wordsOf(b)), agree(a.link, b.link)];
  if (agree(a.published, b.published)) return title || words || link;
  if (a.published === 0 && b.published === 0) return link || (a.link === b.link && (title || words));
  // An edit moves the date of an item that has only an updated one.
  if (a.updatedOnly && b.updatedOnly && link && (title || words)) return true;
  return title && a.link === b.link && a.version === b.version;
}

/** Picks the missed items from a document's older pages, newest page first, and tells when none is left. */
export class OlderItems {
  /** Whether the pages have reached back to what was delivered. */
  #reached: boolean;
  #afterKnown = false;
  readonly #seen = new Set<string>();
  /** The one item that has been seen under each id, or `null` once there are several. */
  readonly #itemOfId = new Map<number, ItemDigests | null>();
  /** The later versions of items that stood on two pages, by the copy key of the first. */
  readonly #corrections = new Map<string, Item>();
  /** The ids of the feed's own document whose items were sent. Their edits count only where that document has them. */
  readonly #sentIds = new Set<number>();
  readonly #unsent = new Set<Entry>();
  #byId = new Map<number, Entry[]>();
  #byVersion = new Map<string, Entry[]>();
  #byLabel = new Map<string, Entry[]>();
  #byForeignVersion = new Map<number, Entry[]>();
  /** The top and the end of the document before, less the items that are still in the feed's own. */
  #ends: [Entry | undefined, Entry | undefined] = [undefined, undefined];
  readonly #backlog: Backlog;
  readonly #order: FeedState['order'];

  private constructor(state: FeedState, backlog: Backlog, joins: boolean) {
    this.#backlog = backlog;
    this.#reached = joins;
    this.#order = state.order;
  }

  /** With `joins`, only items that are unsent are looked for. */
  static *open(state: FeedState, first: readonly Match[], backlog: Backlog, joins: boolean): Steps<OlderItems> {
    const older = new OlderItems(state, backlog, joins);
    const memory = yield* Memory.open(state);
    yield* memory.recall('all');
    const inDocument = new Set<string>();
    const nameOf = ({ item, foreign, version }: Entry) => `${item} ${foreign && version}`;
    yield* each(first, ({ digests, entry, shared }) => {
      older.#isUnseen(digests);
      if (shared) older.#itemOfId.set(digests.id, null);
      if (entry) inDocument.add(nameOf(entry));
      if (entry && !entry.neverSent) older.#sentIds.add(digests.id);
    });
    const all = memory.entries;
    const entries: Entry[] = [];
    yield* each(all, (entry) => {
      if (entry.versionOnly || inDocument.has(nameOf(entry))) return;
      entries.push(entry);
      if (entry.unsent) older.#unsent.add(entry);
    });
    const gone = entries.filter(({ leftAt }) => leftAt === 0);
    older.#ends = [gone[0], gone.at(-1)];
    older.#byId = yield* groupBy(entries, ({ id }) => id);
    older.#byVersion = yield* groupBy(entries, (entry) => keyOf(entry, sameVersion(entry)));
    older.#byLabel = yield* groupBy(entries, (entry) => keyOf(entry, LABEL));
    older.#byForeignVersion = yield* groupBy(entries, ({ foreign, version }) => (foreign ? version : -1));
    return older;
  }

  get done(): boolean {
    return this.#reached && this.#unsent.size === 0;
  }

  /** Whether items are still to be found that were seen once and never written. */
  get hasUnsent(): boolean {
    return this.#unsent.size > 0;
  }

  /** Whether all of those are among these items. */
  lacksOnly(items: Pick<ReadonlySet<number>, 'has'>): boolean {
    return [...this.#unsent].every(({ item }) => items.has(item));
  }

  get hasCorrections(): boolean {
    return this.#corrections.size > 0;
  }

  /** These items, each in its later version if it was edited as it moved to an older page during the walk. */
  corrected(items: Item[]): Item[] {
    return this.hasCorrections ? items.map((item) => this.#corrections.get(copyKeyOf(item.digests)) ?? item) : items;
  }

  /** Counts the item as seen. A pinned one, or one pushed along during the walk, stands on several pages. */
  #isUnseen(digests: ItemDigests): boolean {
    const { size } = this.#seen;
    if (this.#seen.add(copyKeyOf(digests)).size === size) return false;
    this.#itemOfId.set(digests.id, this.#itemOfId.has(digests.id) ? null : digests);
    return true;
  }

  /** Such an item may differ between the requests, by an edit or its date. That does not make its id a shared one. */
  #stoodOnNewerPage(item: Item): boolean {
    const { digests } = item;
    const seen = this.#itemOfId.get(digests.id);
    if (!seen || digests.anonymous || !areOneItem(seen, digests)) return false;
    if (this.#sentIds.has(digests.id)) return true;
    const isEdited = seen.version !== digests.version || seen.places !== digests.places;
    // The older page was fetched later, so its version wins unless its date shows a stale copy.
    if (isEdited && digests.updated >= seen.updated) this.#corrections.set(copyKeyOf(seen), item);
    return true;
  }

  /** Only a sure likeness counts here: an item that is taken for missed is still compared by all the rules. */
  #entryOf(item: Item): Entry | undefined {
    const { digests, detail } = item;
    const byId = this.#byId.get(digests.id)?.at(-1);
    if (byId && !byId.shared && !digests.anonymous && this.#itemOfId.get(digests.id)) return byId;
    const labelled = this.#byLabel.get(keyOf(digests, LABEL)) ?? [];
    const copy = labelled.find(({ version }) => version === digests.version);
    if (copy) return copy;
    const [only] = labelled;
    if (only && labelled.length === 1 && (!only.numberIsLabel || only.item === digests.label)) return only;
    const twins = this.#byVersion.get(keyOf(digests, sameVersion(digests)));
    if (twins?.length === 1) return twins[0];
    // Another scheme's digest may fit many items, but none that is dated after the last delivered.
    if (this.#isSince(item)) return undefined;
    return detail?.foreign?.versions.map((version) => this.#byForeignVersion.get(version)?.[0]).find(Boolean);
  }

  /** The items of the next page that were missed, newest first; nothing if it has no item that was not seen. */
  *take(page: readonly Item[]): Steps<Item[] | undefined> {
    const items: PageItem[] = [];
    const repeated = new Set<Item>();
    for (const [first, ...others] of (yield* groupBy(page, ({ digests }) => digests.id)).values()) {
      if (first && others.length === 0 && this.#stoodOnNewerPage(first)) repeated.add(first);
    }
    yield* each(page, (item) => {
      if (!repeated.has(item) && this.#isUnseen(item.digests)) items.push({ ...item, entry: undefined });
    });
    yield* each(items, (item) => {
      item.entry = this.#entryOf(item);
    });
    if (items.length === 0) return undefined;
    if (this.#isOldestFirst(items)) items.reverse();

    const reachedAt = this.#reached ? 0 : this.#endOfMissed(items);
    const looksAtDates = !this.#reached;
    this.#reached = reachedAt < items.length;
    return items.filter(
      (item, index) =>
        this.#unsent.delete(item.entry as Entry) || index < reachedAt || (looksAtDates && this.#mayBeSince(item)),
    );
  }

  /** With no dates, a page shows it by going on from the end of the document before, and not from its top. */
  #isOldestFirst(items: readonly PageItem[]): boolean {
    const dates = items.map(({ digests }) => digests.published).filter(Boolean);
    // By most of its steps, since a pinned or back-dated item goes against the others.
    const rise = dates.reduce((sum, date, index) => sum + Math.sign(date - (dates[index - 1] ?? date)), 0);
    if (rise !== 0) return rise > 0;
    if (this.#order) return this.#order === 'oldest-first';
    const [hasTop, hasEnd] = this.#ends.map((end) => end && items.some(({ entry }) => entry === end));
    return !!hasEnd && !hasTop;
  }

  #isSince({ digests }: Item): boolean {
    const { newest } = this.#backlog;
    return newest !== undefined && digests.published > secondsOf(newest);
  }

  /** Where dates are whole days, a missed item can have the very date of the newest that was delivered. */
  #mayBeSince(item: PageItem): boolean {
    const { published } = item.digests;
    return this.#isSince(item) || (!item.entry && published > 0 && published === secondsOf(this.#backlog.newest));
  }

  /** Where a page reaches back to what was delivered. What lies beyond is from before the source began, or forgotten. */
  #endOfMissed(items: readonly PageItem[]): number {
    const { since, newest } = this.#backlog;
    // What was delivered ahead of an open backlog does not show where that ends.
    const known = items.map(({ entry }) => !!entry && (since === undefined || (entry.leftAt || Infinity) <= since));
    const lastMissed = items.findLastIndex((item, index) => !known[index] && this.#isSince(item));
    // A known item that stands alone may be pinned or moved up, unless the document before began or ended with it.
    const anchor = items.findIndex((item, index) => {
      if (!known[index] || index < lastMissed) return false;
      const neighboured = (index > 0 ? known[index - 1] : this.#afterKnown) || known[index + 1];
      return neighboured || (!this.#isSince(item) && (since !== undefined || this.#isEnd(item)));
    });
    this.#afterKnown = known.at(-1) === true;
    if (anchor >= 0) return anchor;
    // One back-dated item among newer ones is not the end: only the old ones that close the page are.
    const isBefore = ({ digests }: Item) => digests.updated > 0 && digests.updated < secondsOf(newest);
    return items.findLastIndex((item, index) => known[index] || !isBefore(item)) + 1;
  }

  #isEnd({ entry, digests }: PageItem): boolean {
    const [top, end] = this.#ends;
    if (digests.updated > 0 && this.#backlog.newest) return digests.published === secondsOf(this.#backlog.newest);
    return top === undefined || entry === top || entry === end;
  }
}
