import type { EventEmitter } from 'eventemitter3';
import type { Feed } from '../config/feed.js';
import { maskBody, maskText } from '../config/mask.js';
import type { CommitListener } from '../deliver/committer.js';
import type { Outbox } from '../deliver/outbox.js';
import type { Prepared } from '../deliver/records.js';
import type { FetchReply } from '../fetch/types.js';
import { settlesWithin } from '../runtime/deadline.js';
import type { RssSourceError } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import type { Commit, FetchedDocument, PollResult, PollStats, RssSourceEvents } from '../types/events.js';
import type { Warning } from '../types/warning.js';

/** What the parts of a source need of its emitter. */
export type Events = Pick<EventEmitter<RssSourceEvents>, 'emit' | 'listenerCount'>;

/** Turns what happens in polls and commits into events and log lines, and waits for listeners that ask it to. */
export class Reporter implements CommitListener {
  readonly #events: Events;
  readonly #log: Log;
  readonly #holdMs: number;
  readonly #holds = new Set<Promise<unknown>>();

  constructor(events: Events, log: Log, holdMs: number) {
    this.#events = events;
    this.#log = log;
    this.#holdMs = holdMs;
  }

  hold(work: Promise<unknown>): void {
    const hold: Promise<unknown> = settlesWithin(this.#holdMs, work).then(() => this.#holds.delete(hold));
    this.#holds.add(hold);
  }

  held(): Promise<unknown> | undefined {
    return this.#holds.size > 0 ? Promise.all(this.#holds) : undefined;
  }

  committed(commit: Commit): void {
    this.#events.emit('commit', commit);
  }

  async written(records: readonly Prepared[]): Promise<void> {
    for (const { record, original, skipped, result } of records) {
      if (skipped) {
        const { item, url, reason, message } = skipped;
        this.#log.warn(`Skipped the item '${item.id.slice(0, 200)}' of ${url}: ${message}`, { code: reason, url });
        this.#events.emit('skipped', skipped);
      } else if (result === 'filtered')
        this.#events.emit('filtered', { url: record.value.feed.url, item: record.value });
      else if (original) this.#events.emit('item', record, original);
      else this.#events.emit('item', record);
      if (sliceSpent()) await nextSlice();
    }
  }

  dropped({ feed }: Outbox, records: number): void {
    this.#log.warn(
      `Dropped ${records} unwritten records of ${feed.publicUrl}, as other feeds wait for memory (maxBufferBytes). ` +
        'Those that are still in the feed or its older pages will be found again',
      { code: 'dropped', url: feed.publicUrl },
    );
  }

  removed({ publicUrl: url }: Feed, records: number): void {
    this.#log.warn(`Dropped ${records} unwritten records of ${url}, which was removed`, { code: 'dropped', url });
  }

  /** A failure is logged when it begins or changes, not on every poll. */
  fetched(url: string, error: RssSourceError | undefined, failedBefore: string | undefined): void {
    if (error) {
      if (error.code !== failedBefore && error.status !== 410) this.#log.warn(error.message, { code: error.code, url });
      this.#events.emit('feedError', error);
    } else if (failedBefore) this.#log.info(`${url} works again`, { url });
  }

  polled(result: PollResult, stats: PollStats): void {
    this.#events.emit('poll', result, stats);
  }

  warning(warning: Warning): void {
    this.#log.warn(warning.message, warning);
    this.#events.emit('warning', warning);
  }

  warningEnded(warning: Warning): void {
    this.#log.info(`No longer so: ${warning.message}`, warning);
    this.#events.emit('warningEnded', warning);
  }

  moved({ publicUrl: url, id, disguised }: Feed, movedTo: string): void {
    const target = disguised ? `an address on ${movedTo}` : movedTo;
    const advice = id === undefined ? `, and give it the id '${url}' to keep its state` : '';
    this.warning({ code: 'moved', url, message: `${url} has moved to ${target}. Update the feed's URL${advice}` });
  }

  gap({ publicUrl: url }: Feed, reason: string): void {
    const message = `Items of ${url} may have been missed: ${reason}`;
    this.#log.warn(message, { code: 'gap', url });
    this.#events.emit('gap', { url, message });
  }

  pageFailed(failure: RssSourceError): void {
    this.#log.warn(`An older page failed and will be tried again on the next poll: ${failure.message}`, failure);
  }

  document(feed: Feed, reply: FetchReply, outcome: FetchedDocument['outcome']): void {
    if (!reply.body || this.#events.listenerCount('document') === 0) return;
    const body = maskBody(reply.body, feed, reply);
    const contentType = reply.contentType && maskText(reply.contentType, feed, reply);
    this.#events.emit('document', { url: feed.publicUrl, outcome, body, contentType });
  }
}
