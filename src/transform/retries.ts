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
 */
export class TransformRetries<Job extends { change: Change; bytes: number }> {
  readonly #notes: Map<number, FailedItem>;
  readonly #held = new Map<number, Job>();
  /** The held items that the last poll did not find in the feed. */
  readonly #left = new Set<number>();
  readonly #all: HeldBytes;
  #last: { change: Change; cause: Error; error?: RssSourceError } | undefined;

  constructor(stored: FeedState['failing'], all: HeldBytes) {
    this.#notes = new Map(decodeFailed(stored ?? '').map((note) => [note.item, note]));
    this.#all = all;
  }

  get size(): number {
    return this.#notes.size;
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
    const last = this.size > 0 ? this.#last : undefined;
    if (!last || last.error) return last?.error;
    const { value, maskedValue = value } = last.change;
    const items = `'${cutText(maskedValue.id, 200)}'${this.size > 1 ? ` and ${this.size - 1} more` : ''}`;
    const message = `A transform failed on the item ${items} of ${url}, and will be tried again at the next poll: ${last.cause.message}`;
    last.error = new RssSourceError('transform', message, { url, cause: last.cause });
    return last.error;
  }

  /** Notes a failure. Gives the reason if the item is to be tried no more. */
  failed(change: Change, cause: Error, now: number): string | undefined {
    const { item, digests } = change.origin;
    const since = this.failedSince(change) ?? now;
    if (this.#left.has(item)) return `${LEFT}: ${cause.message}`;
    if (now - since >= DAY) return `A transform has failed on it for a day: ${cause.message}`;
    this.#notes.set(item, { item, version: digests.version, since });
    this.#last = { change, cause };
    return undefined;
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
    this.#all.bytes -= job?.bytes ?? 0;
    return job;
  }

  /** Takes the held items that there is no room for, the last to fail first. */
  takeExcess(isRunning: (job: Job) => boolean): Job[] {
    const excess: Job[] = [];
    for (const job of this.#all.bytes > this.#all.limit ? this.held.reverse() : []) {
      if (this.#all.bytes <= this.#all.limit) break;
      if (!isRunning(job)) excess.push(this.take(job.change.origin.item) as Job);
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
        if (present?.has(item)) this.#notes.delete(item);
        else lost.push(note);
      }
    }
    return lost;
  }
}
