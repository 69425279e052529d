// What a document calls for: the changes to send, and the state once they are written.
import type { FeedSettings } from '../config/feed.js';
import type { ReadWarning } from '../read/types.js';
import type { Steps } from '../runtime/slices.js';
import type { Habit } from '../types/habit.js';
import type { Change } from './change.js';
import {
  changedField,
  dueAt,
  holdOf,
  isAnotherVersion,
  isLastWritten,
  NO_HOLD,
  rememberAsEarlier,
  setHold,
  TOO_MANY_EDITS,
} from './edits.js';
import { BEFORE_START, type Entry } from './entry.js';
import { EntryWriter, isPlaceholder } from './entry-writer.js';
import type { Identified } from './identify.js';
import { secondsOf } from './item-digests.js';
import { each } from './lists.js';
import { retentionOf } from './memory.js';
import type { Match } from './pairing.js';
import { readingOf } from './readings.js';
import { type DedupeMode, type FeedState, modeOf, startOf, withFields, withHabit } from './state.js';

export interface PlanOptions {
  settings: FeedSettings;
  now: number;
  /** Older pages will be walked again, so nothing is forgotten and what is unsent stays unsent. */
  unfinished: boolean;
  /** Whether foreign entries outlast this document. */
  keepsForeign: boolean;
  /**
   * When the oldest change was found that is not yet written, here or in another process. Items that have left the
   * feed since are remembered, so that such a change is known if it comes back through a merge.
   */
  unwrittenSince: number;
}

export interface Plan {
  /** In the order of delivery. */
  changes: Change[];
  state: FeedState;
  /** False if all that differs in the state can be learnt again from the next document. */
  mustSave: boolean;
  /** Whether the document itself differs from the one before by something that is sent. */
  hasNews: boolean;
  /** Those of the items that are sent. */
  warnings: ReadWarning[];
  /** The field whose edits are held back, if this is the first time in the feed. */
  restlessField: string | undefined;
}

/** A feed whose ids change in this many documents in a row has them changed by every request. */
const REWRITES_WORTH_SAVING = 3;

export interface DatedChange {
  change: Change;
  time: number | undefined;
}

/** From the end of the document; dated items then trade places among themselves, and undated ones keep theirs. */
export function oldestFirst(found: DatedChange[]): Change[] {
  found.reverse();
  const dated = found.filter(({ time }) => time !== undefined).sort((a, b) => (a.time ?? 0) - (b.time ?? 0));
  let next = 0;
  return found.map((one) => (one.time === undefined ? one : (dated[next++] as DatedChange)).change);
}

/** Decides item by item. */
class Planner {
  readonly found: DatedChange[] = [];
  readonly warnings: ReadWarning[] = [];
  readonly habits = new Set<Habit>();
  mustSave = false;
  hasNews = false;
  restlessField: string | undefined;
  /** An item is to be sent that the reader passed over. */
  lacksDetail = false;
  readonly #state: FeedState;
  readonly #writer: EntryWriter;
  readonly #options: PlanOptions;
  readonly #mode: DedupeMode;
  readonly #stamped: boolean;

  constructor(state: FeedState, writer: EntryWriter, stamped: boolean, options: PlanOptions) {
    this.#state = state;
    this.#writer = writer;
    this.#stamped = stamped;
    this.#options = options;
    this.#mode = modeOf(options.settings);
  }

  decide(match: Match): void {
    if (match.shared) this.habits.add('shared-ids');
    if (match.entry) this.#known(match, match.entry);
    else this.#unknown(match);
  }

  #unknown(match: Match): void {
    const entry = this.#writer.add(match);
    this.mustSave = true;
    const isRepeat = this.#writer.hasText(match);
    if (!isRepeat && this.#isWanted(match)) {
      this.hasNews ||= match.present;
      this.#send(match, entry);
      return;
    }
    this.#writer.pass(match, entry);
    entry.neverSent = isRepeat;
    if (!isRepeat) entry.cause = BEFORE_START;
  }

  #isWanted({ detail }: Match): boolean {
    if (this.#state.dedupe !== undefined) return true;
    const start = startOf(this.#state, this.#options.settings);
    if (typeof start === 'string') return start !== 'new';
    return (detail?.time ?? start) >= start;
  }

  #known(match: Match, entry: Entry): void {
    const { digests } = match;
    this.mustSave ||= entry.foreign || entry.unsent;
    if (entry.foreign) this.#writer.adopt(match, entry);
    else if (entry.id !== digests.id) {
      this.#writer.rename(match, entry);
      if (!digests.anonymous) this.habits.add('rewritten-ids');
    } else if (match.shared && entry.link !== digests.link) this.habits.add('rewritten-ids');

    entry.numberIsLabel &&= entry.item === digests.label;

    const hold = isPlaceholder(entry) || entry.again ? this.#send(match, entry) : this.#compare(match, entry);
    entry.unsent = false;
    if (match.present) {
      this.mustSave ||= hold !== entry.hold;
      setHold(entry, hold, digests, this.#options.now);
    }
    if (hold > TOO_MANY_EDITS) return;
    // These are no edits, but the item is known by them if its id is rewritten.
    entry.link = digests.link;
    if (this.#stamped) return;
    entry.published = digests.published;
    if (hold === NO_HOLD) entry.updated = Math.min(entry.updated, digests.updated) || digests.updated;
  }

  /** Sends the item if it is edited and need not wait. Returns why it waits. */
  #compare(match: Match, entry: Entry): number {
    const { digests } = match;
    const byFunction = this.#mode === 'function';
    if (byFunction ? entry.version === digests.version : !isAnotherVersion(entry, digests)) return NO_HOLD;
    // Versions that were made another way cannot be compared, so for that one poll ids decide.
    const comparable = this.#mode === (this.#state.dedupe ?? this.#mode);
    const counts = byFunction ? !this.#writer.hasText(match) : this.#mode === 'content' || entry.neverSent;
    if (!comparable || !counts) {
      this.#writer.pass(match, entry);
      return NO_HOLD;
    }
    if (byFunction) return this.#send(match, entry);
    if (isLastWritten(entry, digests)) return NO_HOLD;
    if (this.#writer.hasForeignVersion(match)) rememberAsEarlier(entry, digests);

    const hold = holdOf(entry, digests, this.#stamped, this.#options.now);
    if (hold === NO_HOLD) return this.#send(match, entry);
    this.habits.add(hold === TOO_MANY_EDITS ? 'restless' : 'old-versions');
    if (hold === TOO_MANY_EDITS) this.restlessField ??= changedField(entry, digests);
    return hold;
  }

  #send(match: Match, entry: Entry): typeof NO_HOLD {
    const { detail, present } = match;
    if (!detail) this.lacksDetail = true;
    else {
      this.mustSave = true;
      this.hasNews ||= present && !entry.unsent && entry.hold === NO_HOLD;
      const change = this.#writer.send(match, entry, detail);
      if (!present) change.origin.older = true;
      this.found.push({ change, time: detail.time });
      if (detail.warnings) this.warnings.push(...detail.warnings);
    }
    return NO_HOLD;
  }
}

/** The fields of a state that count its present entries. */
export function tally(
  present: readonly Entry[],
  now: number,
): Pick<FeedState, 'skipped' | 'filtered' | 'heldBack' | 'heldUntil'> {
  let [skipped, filtered, heldBack, heldUntil] = [0, 0, 0, Infinity];
  for (const entry of present) {
    if (entry.skipped && entry.filtered) filtered++;
    else if (entry.skipped) skipped++;
    if (entry.hold === NO_HOLD) continue;
    heldBack++;
    heldUntil = Math.min(heldUntil, dueAt(entry, now));
  }
  return {
    skipped: skipped || undefined,
    filtered: filtered || undefined,
    heldBack: heldBack || undefined,
    heldUntil: heldBack ? heldUntil : undefined,
  };
}

function newestOf(state: FeedState, matches: readonly Match[], now: number): number | undefined {
  const limit = secondsOf(now);
  let newest = 0;
  for (const { digests } of matches) if (digests.updated <= limit && digests.updated > newest) newest = digests.updated;
  return Math.max(newest * 1000, state.newest ?? 0) || undefined;
}

/** Moves the entries to where their items now are. `moved` tells whether any came or went. */
function* arrange(
  { matches, memory }: Identified,
  writer: EntryWriter,
  { now, unfinished, keepsForeign }: PlanOptions,
) {
  const stored = new Set(memory.present);
  const present: Entry[] = [];
  const passed: Entry[] = [];
  let moved = false;
  yield* each(matches, (match) => {
    const entry = match.entry as Entry;
    if (match.present) {
      if (!stored.delete(entry)) moved = true;
      entry.leftAt = 0;
      entry.reading = readingOf(match, entry);
      present.push(entry);
    } else if (entry.leftAt === 0 && !stored.has(entry)) {
      // A moment later than the items that leave now, so that an open backlog can tell the two apart.
      entry.leftAt = now + 1;
      passed.push(entry);
    }
  });
  const gone = [...stored].reverse();
  for (const entry of gone) entry.leftAt = now;
  for (const entry of gone.concat(memory.recalled)) {
    const lost = !unfinished && isPlaceholder(entry);
    if (lost || (entry.foreign && !keepsForeign)) entry.leftAt = 0;
    entry.unsent &&= unfinished;
  }
  const leaving = gone.concat(writer.retired, passed.reverse()).filter(({ leftAt }) => leftAt > 0);
  return { present, leaving, moved: moved || gone.length + leaving.length > 0 };
}

function planForEmpty(state: FeedState, { settings, now }: PlanOptions): Plan {
  const dedupe = state.dedupe ?? modeOf(settings);
  const next = withFields(state, { ...tally([], now), items: 0, dedupe, startFrom: undefined });
  return { changes: [], state: next, mustSave: next !== state, hasNews: false, warnings: [], restlessField: undefined };
}

/** Uses up `identified`. Gives nothing if the document must be read in full first. An empty one forgets nothing. */
export function* planFor(state: FeedState, identified: Identified, options: PlanOptions): Steps<Plan | undefined> {
  const { matches, memory, stamped } = identified;
  const { settings, now, unfinished } = options;
  if (matches.length === 0) return planForEmpty(state, options);
  const mode = modeOf(settings);
  const writer = yield* EntryWriter.open(memory, matches, mode, now);
  const planner = new Planner(state, writer, stamped, options);
  for (let index = 0; index < matches.length; index++) {
    planner.decide(matches[index] as Match);
    if (index % 128 === 127) yield;
  }
  if (planner.lacksDetail) return undefined;

  const { present, leaving, moved } = yield* arrange(identified, writer, options);
  // By its present length, a feed that flips between a long copy and a short one would forget the long one each time.
  const longest = Math.max(state.longest ?? 0, present.length);
  // This document's own changes from older pages count as leaving a moment after now.
  const keepSince = Math.min(options.unwrittenSince, now + 1);
  const retention = unfinished ? undefined : retentionOf(settings, longest, now, keepSince);
  // Items that only trade places keep their stored order.
  const entries = yield* memory.save(moved ? present : memory.present, leaving, retention);

  const rewritten = planner.habits.has('rewritten-ids');
  const rewrites = state.rewrites ?? 0;
  let next = withFields(state, {
    items: present.length,
    longest,
    dedupe: mode,
    startFrom: undefined,
    hasUnsent: (unfinished && state.hasUnsent) || undefined,
  });
  const { heldUntil, ...counts } = tally(present, now);
  next = withFields(next, counts);
  for (const habit of planner.habits) next = withHabit(next, habit);
  const mustSave =
    planner.mustSave ||
    moved ||
    next !== state ||
    entries.leftCount !== state.leftCount ||
    // Ids that every request changes are not worth a write, but the ones that they settle on are.
    (rewritten ? rewrites < REWRITES_WORTH_SAVING : rewrites === REWRITES_WORTH_SAVING);
  // A counter moves `heldUntil` on with every poll, which is not worth a write.
  next = withFields(next, { heldUntil, ...entries });
  if (mustSave) {
    const inARow = rewritten ? Math.min(rewrites + 1, REWRITES_WORTH_SAVING) : undefined;
    next = withFields(next, { newest: newestOf(state, matches, now), rewrites: inARow });
  }
  const { found, hasNews, warnings } = planner;
  const restlessField = state.habits?.includes('restless') ? undefined : planner.restlessField;
  return { changes: oldestFirst(found), state: next, mustSave, hasNews, warnings, restlessField };
}
