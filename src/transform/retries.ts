import type { Feed } from '../config/feed.js';
import {
  type Change,
  decodeFailed,
  encodeFailed,
  type FailedItem,
  type FeedState,
  presentItems,
} from '../dedupe/index.js';
import { DAY } from '../runtime/clock.js';
import { RssSourceError } from '../runtime/errors.js';
import { cutText } from '../runtime/text.js';

/** The memory that the held items of all feeds take. */
export interface HeldBytes {
  bytes: number;
  readonly limit: number;
}

/** The share of the memory budget that failed items may keep. */
export const HELD_SHARE = 1 / 4;

const LEFT = 'It left the feed while a transform kept failing on it';
export const LOST_MESSAGE = `${LEFT}. Only its rss.item is known, which stands as its id`;

/**
 * One feed's items on which a transform has failed. Each has a note in the stored state, so that its loss is reported
 * even after a restart. It is also held in memory if there is room; if not, the next poll finds it again.
 *
 * An item that a transform has postponed waits in the same way, but is no error. When it can wait no longer, the
 * transform is told so and gives a record.
 */
export class TransformRetries<Job extends { change: Change; bytes: number }> {
  readonly #notes = new Map<number, FailedItem>();
  readonly #held = new Map<number, Job>();
  /** The held items that the last poll did not find in the feed. */
  readonly #left = new Set<number>();
  /** Why each postponed item waits, if it has been tried in this process. */
  readonly #reasons = new Map<number, string>();
  #isStopping = false;
  readonly #all: HeldBytes;
  #last: { change: Change; cause: Error; error?: RssSourceError } | undefined;

  constructor(stored: FeedState['failing'], all: HeldBytes) {
    for (const note of stored ? decodeFailed(stored) : []) this.#notes.set(note.item, note);
    this.#all = all;
  }

  get size(): number {
    return this.#notes.size;
  }

  /** The number of items that have failed, without the postponed ones. */
  get failures(): number {
    let count = 0;
    for (const { postponed } of this.#notes.values()) if (!postponed) count++;
    return count;
  }

  get held(): Job[] {
    return [...this.#held.values()];
  }

  has(item: number): boolean {
    return this.#notes.has(item);
  }

  /** When a transform first failed on this very version, if one has. */
  failedSince({ origin }: Change): number | undefined {
    const note = this.#notes.get(origin.item);
    return note?.version === origin.digests.version ? note.since : undefined;
  }

  /** The last failure, while any item waits. It stays the same object until the next. */
  errorOf({ publicUrl: url }: Feed): RssSourceError | undefined {
    const failures = this.#last ? this.failures : 0;
    if (failures === 0) this.#last = undefined;
    const last = this.#last;
    if (!last || last.error) return last?.error;
    const { value, maskedValue = value } = last.change;
    const items = `'${cutText(maskedValue.id, 200)}'${failures > 1 ? ` and ${failures - 1} more` : ''}`;
    const message = `A transform failed on the item ${items} of ${url}, and will be tried again at the next poll: ${last.cause.message}`;
    last.error = new RssSourceError('transform', message, { url, cause: last.cause });
    return last.error;
  }

  /** Notes a failure. Gives the reason if the item is to be tried no more. */
  failed(change: Change, cause: Error, now: number): string | undefined {
    const { item, digests } = change.origin;
    const since = this.failedSince(change) ?? now;
    if (this.#left.has(item)) return `${LEFT}: ${cause.message}`;
    const wasPostponed = this.#notes.get(item)?.postponed;
    if (now - since >= DAY && !wasPostponed) return `A transform has failed on it for a day: ${cause.message}`;
    this.#reasons.delete(item);
    this.#notes.set(item, { item, version: digests.version, since });
    this.#last = { change, cause };
    return undefined;
  }

  /** Whether the item may be postponed, if a new one may wait for `forMs` in all. An edit may for a day. */
  mayWait({ change, bytes }: Job, forMs: number, now: number): boolean {
    const { item } = change.origin;
    const hasRoom = this.#all.bytes + (this.#held.has(item) ? 0 : bytes) <= this.#all.limit;
    const isKept = hasRoom && !this.#left.has(item) && !this.#endsAtStop(change);
    return isKept && now - (this.#waitingSince(change) ?? now) < (change.kind === 'new' ? forMs : DAY);
  }

  postponed(change: Change, reason: string, now: number): void {
    const { item, digests } = change.origin;
    const since = this.#waitingSince(change) ?? now;
    this.#notes.set(item, { item, version: digests.version, since, postponed: change.kind });
    this.#reasons.set(item, reason);
  }

  /** The source stops. Gives the postponed items that are to be written now. */
  stop(): Job[] {
    this.#isStopping = true;
    return this.held.filter(({ change }) => this.givenUpFor(change) !== undefined);
  }

  /** Why the item was postponed, if it is to be written without another attempt at that. */
  givenUpFor(change: Change): string | undefined {
    return this.#endsAtStop(change) ? this.#reasons.get(change.origin.item) : undefined;
  }

  /** An edit that the next start will find again goes on waiting, since its record would replace a better one. */
  #endsAtStop({ kind, origin }: Change): boolean {
    return this.#isStopping && (kind === 'new' || this.#left.has(origin.item));
  }

  /** Further edits do not prolong the wait of a postponed item. */
  #waitingSince(change: Change): number | undefined {
    const note = this.#notes.get(change.origin.item);
    return note?.postponed ? note.since : this.failedSince(change);
  }

  hold(job: Job): void {
    this.#held.set(job.change.origin.item, job);
    this.#all.bytes += job.bytes;
  }

  /** Stops holding the item. Its note stays. */
  take(item: number): Job | undefined {
    const job = this.#held.get(item);
    this.#held.delete(item);
    this.#left.delete(item);
    this.#reasons.delete(item);
    this.#all.bytes -= job?.bytes ?? 0;
    return job;
  }

  /** Takes the held items that there is no room for, the last to fail first. `mayWait` limits the postponed ones. */
  takeExcess(isRunning: (job: Job) => boolean): Job[] {
    const excess: Job[] = [];
    for (const job of this.#all.bytes > this.#all.limit ? this.held.reverse() : []) {
      if (this.#all.bytes <= this.#all.limit) break;
      const { item } = job.change.origin;
      if (!isRunning(job) && !this.#notes.get(item)?.postponed) excess.push(this.take(item) as Job);
    }
    return excess;
  }

  /** A version of the item was written, filtered or skipped. */
  settled(item: number): void {
    this.#notes.delete(item);
  }

  /** The notes to store with a commit that settles these changes. */
  notesWithout(changes: readonly Change[]): FeedState['failing'] {
    if (this.size === 0) return undefined;
    const settled = new Set(changes.map(({ origin }) => origin.item));
    const notes = [...this.#notes.values()].filter(({ item }) => !settled.has(item));
    return notes.length > 0 ? encodeFailed(notes) : undefined;
  }

  /**
   * Takes in what a poll has seen of the feed. A held item that has left it gets one last try. Gives the notes of the
   * items that are lost, being neither in the feed nor in memory.
   */
  review(state: FeedState, isQueued: (item: number) => boolean, now: number): FailedItem[] {
    const isGone = state.goneAt !== undefined;
    // An empty document forgets nothing.
    const present = isGone ? new Set() : state.items ? presentItems(state) : undefined;
    const lost: FailedItem[] = [];
    this.#left.clear();
    for (const note of this.#notes.values()) {
      const { item, since } = note;
      const job = this.#held.get(item);
      if (job) {
        if (isGone || (present?.has(item) === false && !job.change.origin.older)) this.#left.add(item);
      } else if (!isQueued(item) && (isGone || (present ? !state.hasUnsent : now - since >= DAY))) {
        // An item that is in the feed with no change has gone back to the version that was sent.
        // A postponed edit is gone only if its item left while no process ran, and then it counts as never seen.
        if (present?.has(item) || note.postponed === 'updated') this.#notes.delete(item);
        else lost.push(note);
      }
    }
    return lost;
  }
}
