import type { Steps } from '../runtime/slices.js';
import { type Change, changeOf, Numbering } from './change.js';
import { isAnotherVersion, recordEdit, takeVersion } from './edits.js';
import { bareEntry, Entry } from './entry.js';
import type { Detail } from './item.js';
import { each } from './lists.js';
import type { Memory } from './memory.js';
import type { Match } from './pairing.js';
import type { DedupeMode } from './state.js';

/** Whether an entry only holds the place of a new item whose record is not yet written. */
export const isPlaceholder = ({ unsent, neverSent, skipped }: Entry): boolean => unsent && neverSent && !skipped;

/** Enters items and their versions in a feed's memory, and makes the changes that go with that. */
export class EntryWriter {
  /** The texts of a `dedupe` function that no item has any more. */
  readonly retired: Entry[] = [];
  readonly #numbering = new Numbering();
  /** With a `dedupe` function, an entry for each text that it has given. */
  readonly #texts = new Map<number, Entry>();
  readonly #foreignVersions = new Set<number>();
  readonly #mode: DedupeMode;
  readonly #now: number;

  private constructor(mode: DedupeMode, now: number) {
    this.#mode = mode;
    this.#now = now;
  }

  static *open({ entries }: Memory, matches: readonly Match[], mode: DedupeMode, now: number): Steps<EntryWriter> {
    const writer = new EntryWriter(mode, now);
    const foreignInUse = new Set<Entry>();
    const sharedIds = new Set<number>();
    let numbers = false;
    yield* each(matches, ({ entry, digests, shared }) => {
      if (entry?.foreign) foreignInUse.add(entry);
      if (shared) sharedIds.add(digests.id);
      numbers ||= !entry || entry.foreign || entry.id !== digests.id;
    });
    yield* each(entries, (entry) => {
      if (numbers) writer.#numbering.note(entry);
      if (!entry.foreign) entry.shared ||= sharedIds.size > 0 && sharedIds.has(entry.id);
      else if (!foreignInUse.has(entry)) writer.#foreignVersions.add(entry.version);
      if (mode === 'function' && !entry.skipped && !isPlaceholder(entry)) writer.#texts.set(entry.version, entry);
    });
    return writer;
  }

  /** Whether a `dedupe` function has given this item's text before, for whichever item. */
  hasText({ digests }: Match): boolean {
    return this.#texts.has(digests.version);
  }

  /** Whether this is an earlier version that only another scheme's entry remembers. */
  hasForeignVersion({ detail }: Match): boolean {
    return detail?.foreign?.versions.some((version) => this.#foreignVersions.has(version)) ?? false;
  }

  /** Gives an unknown item a placeholder, until it is sent or passed over. */
  add(match: Match, number?: number): Entry {
    const entry = new Entry(match.digests, this.#numbering.numberOf(match, number));
    entry.numberIsLabel = entry.item === match.digests.label;
    entry.shared = match.shared;
    entry.ownKey = this.#numbering.needsOwnKey(match);
    entry.neverSent = entry.unsent = true;
    match.entry = entry;
    return entry;
  }

  /** Makes another scheme's entry an ordinary one. It takes the item's version only if that is the one it stood for. */
  adopt(match: Match, entry: Entry): void {
    const { digests, detail } = match;
    const unchanged = detail?.foreign?.versions.includes(entry.version) ?? false;
    // Of several items that were sent under one key, nobody knows which was the last.
    const ownKey = this.#numbering.needsOwnKey(match, !entry.shared);
    const skipped = detail?.foreign?.skippedIds?.includes(entry.id) ?? false;
    const kept = unchanged ? {} : { version: entry.version, updated: 0 };
    const fresh = new Entry(digests, this.#numbering.numberOf(match));
    Object.assign(entry, fresh, kept, {
      numberIsLabel: fresh.item === digests.label,
      ownKey,
      skipped,
      neverSent: skipped,
      shared: match.shared,
      leftAt: entry.leftAt,
    });
    if (this.#mode === 'function') this.#texts.set(entry.version, entry);
  }

  /** Follows an item to its new id. What came along with that, its link and its hosts, is no edit. */
  rename(match: Match, entry: Entry): void {
    entry.id = match.digests.id;
    entry.places = match.digests.places;
    entry.shared = match.shared;
    entry.ownKey = this.#numbering.needsOwnKey(match);
  }

  /** Takes the item's version without sending it. */
  pass({ digests }: Match, entry: Entry): void {
    if (this.#mode === 'function') this.#replaceText(entry, digests.version);
    takeVersion(entry, digests);
    entry.unsent = false;
  }

  /** Takes the item's version as sent, or as skipped. */
  send({ digests }: Match, entry: Entry, detail: Detail): Change {
    const before = isPlaceholder(entry) ? undefined : { ...entry };
    if (this.#mode === 'function') this.#replaceText(entry, digests.version);
    const { again } = entry;
    if (before && (!again || isAnotherVersion(entry, digests))) recordEdit(entry, digests, this.#now);
    else takeVersion(entry, digests);
    entry.unsent = false;
    entry.skipped = detail.payload.skip !== undefined;
    entry.filtered = false;
    entry.cause = entry.again = undefined;
    entry.neverSent = entry.skipped && (before?.neverSent ?? true);
    if (entry.skipped) this.#texts.delete(digests.version);
    const change = changeOf(digests, detail, entry, before, this.#mode);
    if (again) change.origin.again = true;
    return change;
  }

  #replaceText(entry: Entry, version: number): void {
    const holder = this.#texts.get(version);
    if (holder?.versionOnly) holder.leftAt = 0;
    if (entry.version !== version && !entry.neverSent) {
      const retired = { ...bareEntry(0, entry.version), versionOnly: true, leftAt: this.#now };
      this.retired.push(retired);
      this.#texts.set(entry.version, retired);
    }
    this.#texts.set(version, entry);
  }
}
