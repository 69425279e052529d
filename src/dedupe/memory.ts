import type { FeedSettings } from '../config/feed.js';
import { viewOf } from '../runtime/bytes.js';
import { runAtOnce, type Steps } from '../runtime/slices.js';
import {
  type Entry,
  isForeignAt,
  isWantedAt,
  LONG_ENTRY_BYTES,
  leftAtOf,
  linkAt,
  PRESENT_EXTRA_BYTES,
  publishedAt,
  readEntry,
  SearchKeys,
  SHORT_ENTRY_BYTES,
  sizeAt,
  writeEntry,
} from './entry.js';
import { each } from './lists.js';
import type { FeedState } from './state.js';

const ENTRIES_A_STEP = 2048;
const charactersOf = (bytes: number) => (bytes / 3) * 4;
export const viewOfBase64 = (text: string) => viewOf(Buffer.from(text, 'base64'));

/** Walks the entries of a state's `left` or `present`. */
export function* eachEntry(view: DataView, part: 'left' | 'present', work: (at: number) => void): Steps<void> {
  const extra = part === 'present' ? PRESENT_EXTRA_BYTES : 0;
  for (let at = 0, count = 1; at < view.byteLength; at += sizeAt(view, at) + extra, count++) {
    work(at);
    if (count % ENTRIES_A_STEP === 0) yield;
  }
}

export function* encodeEntries(entries: readonly Entry[]): Steps<string> {
  const bytes = Buffer.allocUnsafe(entries.length * (LONG_ENTRY_BYTES + PRESENT_EXTRA_BYTES));
  const view = viewOf(bytes);
  let end = 0;
  yield* each(entries, (entry) => {
    end = writeEntry(view, end, entry);
  });
  return bytes.toString('base64', 0, end);
}

/** Which of the items that have left the feed are forgotten. */
export interface Retention {
  now: number;
  retentionMs: number;
  most: number;
  /** No item is forgotten that left at this time or later. */
  keepSince: number;
}

export function retentionOf(settings: FeedSettings, longest: number, now: number, keepSince: number): Retention {
  const most = settings.maxRemembered ?? Math.max(2000, 5 * longest);
  return { now, retentionMs: settings.retentionMs, most, keepSince };
}

type SavedMemory = Pick<FeedState, 'left' | 'leftCount' | 'present' | 'scheme'>;

/**
 * A working copy of a state's entries. Of those that have left the feed, which are most, it decodes only the ones that
 * are asked for. The others are carried over as text, in their places, so that a new state differs little from the old.
 */
export class Memory {
  /** In the order of their document. */
  readonly present: Entry[] = [];
  /** The recalled ones of those that have left, in stored order. Setting an entry's `leftAt` to 0 takes it out. */
  readonly recalled: Entry[] = [];
  /** Where each of those stands in the state's text. */
  readonly #places: [start: number, end: number][] = [];
  readonly #state: FeedState;

  private constructor(state: FeedState) {
    this.#state = state;
  }

  static *open(state: FeedState): Steps<Memory> {
    const memory = new Memory(state);
    const view = viewOfBase64(state.present);
    yield* eachEntry(view, 'present', (at) => memory.present.push(readEntry(view, at, false)));
    memory.present.reverse();
    return memory;
  }

  get entries(): Entry[] {
    return this.recalled.concat(this.present);
  }

  /** Decodes the entries that have left and are wanted (see `isWantedAt`). Call it at most once. */
  *recall(values: readonly number[] | 'all', sharedIds: Iterable<number> = []): Steps<void> {
    if (values.length === 0 && !this.#state.hasUnsent) return;
    const [keys, sharedKeys] = [new SearchKeys(), new SearchKeys()];
    if (values !== 'all') yield* each(values, (value) => keys.add(value));
    for (const id of sharedIds) sharedKeys.add(id);
    const view = viewOfBase64(this.#state.left);
    for (let at = 0; at < view.byteLength; ) {
      if (at > 0) yield;
      at = this.#recallSome(view, at, values === 'all' ? undefined : keys, sharedKeys);
    }
  }

  #recallSome(view: DataView, from: number, keys: SearchKeys | undefined, sharedIds: SearchKeys): number {
    const end = Math.min(view.byteLength, from + ENTRIES_A_STEP * SHORT_ENTRY_BYTES);
    let at = from;
    for (; at < end; at += sizeAt(view, at)) {
      if (keys && !isWantedAt(view, at, keys, sharedIds)) continue;
      this.recalled.push(readEntry(view, at, true));
      this.#places.push([charactersOf(at), charactersOf(at + sizeAt(view, at))]);
    }
    return at;
  }

  /** The state's fields for these items in the feed, and with `leaving` added to those that have left. */
  *save(present: readonly Entry[], leaving: readonly Entry[], retention?: Retention): Steps<SavedMemory> {
    const { left: old, leftCount = 0, scheme } = this.#state;
    let count = leftCount + leaving.length;
    let left = '';
    let copied = 0;
    for (const [index, entry] of this.recalled.entries()) {
      const [start, end] = this.#places[index] as [number, number];
      const text = entry.leftAt > 0 ? yield* encodeEntries([entry]) : '';
      if (text === '') count--;
      if (text === '' || !old.startsWith(text, start)) {
        left += old.slice(copied, start) + text;
        copied = end;
      }
      if (index % 256 === 255) yield;
    }
    left += old.slice(copied) + (yield* encodeEntries(leaving));

    // The first to leave stand first.
    for (; retention && count > 0; count--) {
      const first = viewOfBase64(left.slice(0, charactersOf(LONG_ENTRY_BYTES)));
      const leftAt = leftAtOf(first, 0);
      if (leftAt >= retention.keepSince) break;
      if (count <= retention.most && retention.now - leftAt < retention.retentionMs) break;
      left = left.slice(charactersOf(sizeAt(first, 0)));
      if (count % 256 === 0) yield;
    }
    const keepsScheme = scheme && (yield* hasForeign(present, left));
    return {
      left,
      leftCount: count || undefined,
      present: yield* encodeEntries(present.toReversed()),
      scheme: keepsScheme ? scheme : undefined,
    };
  }
}

/** The numbers of the items in the feed's last document that had any. */
export function presentItems(state: FeedState): Set<number> {
  return new Set(runAtOnce(Memory.open(state)).present.map(({ item }) => item));
}

/** The dates of those entries that have one. */
export function publishedTimes(state: FeedState, parts: readonly ('left' | 'present')[]): number[] {
  const times: number[] = [];
  for (const part of parts) {
    const view = viewOfBase64(state[part]);
    runAtOnce(eachEntry(view, part, (at) => publishedAt(view, at) > 0 && times.push(publishedAt(view, at) * 1000)));
  }
  return times;
}

/** The numbers of the remembered items that have each of these links. */
export function* itemsByLink(state: FeedState, links: ReadonlySet<number>): Steps<Map<number, number[]>> {
  const items = new Map<number, number[]>();
  for (const part of ['left', 'present'] as const) {
    const view = viewOfBase64(state[part]);
    yield* eachEntry(view, part, (at) => {
      const link = linkAt(view, at);
      if (!links.has(link) || isForeignAt(view, at)) return;
      const found = items.get(link) ?? [];
      // Two are enough to show that a link is shared.
      if (found.length < 2) items.set(link, [...found, readEntry(view, at, true).item]);
    });
  }
  return items;
}

function* hasForeign(present: readonly Entry[], left: string): Steps<boolean> {
  const view = viewOfBase64(left);
  let found = present.some(({ foreign }) => foreign);
  yield* eachEntry(view, 'left', (at) => {
    found ||= isForeignAt(view, at);
  });
  return found;
}
