import pLimit from 'p-limit';
import type { ListLog } from '../kafka/types.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import { retryUntilAborted } from '../runtime/retry.js';
import { shareNextRun } from '../runtime/shared-run.js';
import { nextSlice, nextTurn, sliceSpent } from '../runtime/slices.js';
import { canRead, Draft, FEED, PAUSE } from './records.js';

/** A change to the list. It is run again whenever what it builds on may have changed, and throws before it sets anything. */
export type Edit = (draft: Draft) => void;

/** Gets the keys of records that may differ in the view, and whether this process has just edited them. */
export type Changed = (records: readonly string[], own: boolean) => void;

interface UnstoredEdit {
  edit: Edit;
  /** Whether it is in the view before it is stored. */
  shows: boolean;
  resolve(): void;
  reject(error: unknown): void;
}

/** How a source tries a write to the list again. The waits keep no process alive. */
export const LIST_RETRIES = { firstMs: 200, capMs: 5000, ref: false };

/** A record of up to so many characters is taken to fit in any topic. */
const SMALL_RECORD = 500;

/**
 * Takes edits to the log. An edit holds in this process at once; what is stored is the edit as made again on the log's
 * latest records. With no log, this process's view is the whole list.
 */
export class ListEditor {
  /** What is stored, with the edits that are not yet. */
  view: Draft;
  #unstored: UnstoredEdit[] = [];
  readonly #closing = new AbortController();
  readonly #inTurn = pLimit(1);
  readonly #retryUntilStored = shareNextRun(async () => {
    const store = async () => this.#unstored.length > 0 && this.catchUp();
    await retryUntilAborted(store, { ...LIST_RETRIES, signal: this.#closing.signal });
  });

  /** With `persist`, an edit that cannot be stored stays in the view and is tried again. */
  constructor(
    readonly log: ListLog | undefined,
    private readonly persist: boolean,
    private readonly listener: { changed: Changed; stored(draft: Draft): void },
  ) {
    this.view = new Draft(log);
    log?.follow({ canRead, changed: (keys) => listener.changed(keys, false) });
  }

  get unstored(): number {
    return this.#unstored.filter(({ shows }) => shows).length;
  }

  /** Resolves once the edit is stored. With no log, it throws what the edit throws. */
  apply(edit: Edit): Promise<void> {
    if (this.#closing.signal.aborted && this.log) return Promise.reject(stopped());
    try {
      edit(this.view);
    } catch (error) {
      // The log may know better than the view.
      if (!this.log) throw error;
    }
    const touched = [...this.view.touched];
    this.view.touched.clear();
    const stored = this.log ? this.store(edit, true) : Promise.resolve();
    this.listener.changed(touched, true);
    return stored;
  }

  /** Unless it `shows`, the edit is not in the view until it is stored. */
  store(edit: Edit, shows = false): Promise<void> {
    this.catchUp().catch(() => {});
    if (this.persist) void this.#retryUntilStored();
    return new Promise((resolve, reject) => this.#unstored.push({ edit, shows, resolve, reject }));
  }

  /** Stores the edits made so far, and reads those of others. Calls that come together share the round trips. */
  readonly catchUp = shareNextRun(
    () => this.#store(),
    (begin) => nextTurn().then(() => this.#inTurn(begin)),
  );

  /** Stores what `first` sets once `opening` has resolved. Edits wait for that. */
  storeAfter(opening: Promise<void>, first: (draft: Draft) => Promise<void>): Promise<void> {
    opening.catch(() => {});
    return this.#inTurn(() => opening.then(() => this.#store(first)));
  }

  /** Takes no more edits, and tries once more to store those that it has. */
  async close(): Promise<void> {
    this.#closing.abort();
    if (this.#unstored.length > 0) await this.catchUp().catch(() => {});
  }

  async #store(last?: (draft: Draft) => Promise<void>): Promise<void> {
    const { log } = this;
    if (!log) return;
    const batch = [...this.#unstored];
    try {
      await log.refresh();
      await this.#storeOldest(log, batch, batch.length, last);
    } catch (cause) {
      this.#failed(batch, asSourceError(cause, 'store'));
      throw cause;
    }
  }

  /** Settles the first `count` edits and takes them out of `batch`. It finds one that is too large by halving. */
  async #storeOldest(log: ListLog, batch: UnstoredEdit[], count: number, last?: (draft: Draft) => Promise<void>) {
    const refusals = new Map<UnstoredEdit | undefined, unknown>();
    const draft = new Draft(log);
    for (const each of batch.slice(0, count)) {
      try {
        each.edit(draft);
      } catch (error) {
        refusals.set(each, error);
      }
      if (sliceSpent()) await nextSlice();
    }
    await last?.(draft);
    try {
      await writeLargestFirst(log, draft.changes);
      this.listener.stored(draft);
    } catch (error) {
      if (count === 0 || asSourceError(error, 'store').code !== 'too-large') throw error;
      if (count > 1 || last) {
        const first = last ? count : count >> 1;
        await this.#storeOldest(log, batch, first);
        await this.#storeOldest(log, batch, count - first, last);
        return;
      }
      refusals.set(batch[0], error);
    }
    this.#drop(count);
    for (const each of batch.splice(0, count)) {
      if (refusals.has(each)) each.reject(refusals.get(each));
      else each.resolve();
    }
  }

  #failed(batch: readonly UnstoredEdit[], error: RssSourceError): void {
    const stays = this.persist && !this.#closing.signal.aborted;
    const outcome = stays
      ? 'The change holds in this process, and is stored once that works'
      : 'The change may or may not have been stored';
    const failure = new RssSourceError(error.code, `${error.message}. ${outcome}`, { cause: error.cause });
    for (const { reject } of batch) reject(failure);
    if (!this.persist) this.#drop(batch.length);
  }

  /** Takes the oldest edits out of the view. */
  #drop(count: number): void {
    if (count === 0) return;
    const before = this.view;
    this.#unstored.splice(0, count);
    this.view = new Draft(this.log);
    for (const { edit, shows } of this.#unstored) {
      try {
        if (shows) edit(this.view);
      } catch {
        // Its caller is told when it is its turn.
      }
    }
    const keys = new Set([...before.changes.keys(), ...this.view.touched]);
    this.view.touched.clear();
    this.listener.changed([...keys], false);
  }
}

/** If a record is too large, nothing is written, so that the other edits can be made again on the list as it was. */
async function writeLargestFirst(log: ListLog, changes: Draft['changes']): Promise<void> {
  let [largest, most] = ['', 0];
  for (const [key, text] of changes) {
    const size = text === null ? 0 : key.length + text.length;
    if (size > most) [largest, most] = [key, size];
  }
  const rest = new Map(changes);
  if (most > SMALL_RECORD) {
    // A feed that is added with a pause must never be seen without it.
    const keys = largest.startsWith(FEED) ? [PAUSE + largest.slice(FEED.length), largest] : [largest];
    await log.write(
      new Map(keys.filter((key) => changes.get(key) && rest.delete(key)).map((key) => [key, changes.get(key) ?? null])),
    );
  }
  if (rest.size > 0) await log.write(rest);
}

const stopped = () => new RssSourceError('stopped', 'The feed list was closed, so the change was not made');
