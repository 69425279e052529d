import pLimit, { type LimitFunction } from 'p-limit';
import type { Change } from '../dedupe/index.js';
import type { Found } from '../deliver/change-queue.js';
import type { Mailbox, OwnerMessage } from '../deliver/link.js';
import { Outbox } from '../deliver/outbox.js';
import { bytesOfChange } from '../deliver/records.js';
import { messageOf } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import type { MemoryBudget } from '../runtime/memory-budget.js';
import { retryUntilAborted } from '../runtime/retry.js';
import { shareNextRun } from '../runtime/shared-run.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import { decodeHandOver, encodeHandOver } from './hand-over-format.js';
import type { PolledFeeds } from './polled-feeds.js';

const MESSAGE_BYTES = 2 ** 20;
const MESSAGES_AT_ONCE = 16;
/** After a message could not be written, as when the feed's state is damaged. */
const AGAIN_MS = 10_000;

export interface HandOverParts {
  feeds: PolledFeeds;
  budget: MemoryBudget;
  mailbox(): Mailbox;
  log: Log;
  /** Aborted when the source stops waiting for Kafka. */
  signal: AbortSignal;
}

/** Messages of about `MESSAGE_BYTES`. A poll may be spread over several. */
function* inMessages(polls: readonly Found[]): Generator<Found[]> {
  let found: Found[] = [];
  let bytes = 0;
  for (const { changes, ...poll } of polls) {
    let part: Change[] = [];
    for (const change of changes) {
      if (part.push(change) === 1) found.push({ changes: part, ...poll });
      bytes += bytesOfChange(change);
      if (bytes < MESSAGE_BYTES) continue;
      yield found;
      [found, part, bytes] = [[], [], 0];
    }
  }
  if (found.length > 0) yield found;
}

/**
 * Passes what a task had found but not written to the feed's next owner, through Kafka. The owner merges it into the
 * feed's state, so a message may safely arrive twice.
 */
export class HandOver {
  readonly #parts: HandOverParts;
  readonly #sending = new Set<Promise<void>>();
  readonly #sendLimit = pLimit(MESSAGES_AT_ONCE);
  /** Keeps the order of each feed's messages. */
  readonly #inTurn = new Map<string, LimitFunction>();
  readonly #acknowledge = shareNextRun((ids: string[]) =>
    this.#retry(() => this.#parts.mailbox().acknowledge(ids, this.#parts.signal)),
  );
  #records = 0;

  constructor(parts: HandOverParts) {
    this.#parts = parts;
  }

  /** The number of records that Kafka has yet to take. */
  get length(): number {
    return this.#records;
  }

  send(key: string, found: Promise<Found[]> | Found[]): void {
    const sending = this.#send(key, found).finally(() => this.#sending.delete(sending));
    this.#sending.add(sending);
  }

  async sent(): Promise<void> {
    while (this.#sending.size > 0) await Promise.all(this.#sending);
  }

  /** A message stays in Kafka while its feed is not here, is paused, or has no room. */
  wants(key: string): boolean {
    const { budget, feeds } = this.#parts;
    return budget.bytes < budget.limit && feeds.storedAs(key)?.active === true;
  }

  async receive({ id, key, body }: OwnerMessage & { id: string }): Promise<void> {
    const found = decodeHandOver(body);
    // One from a later release is left for a task that can read it.
    if (!found) return this.#parts.mailbox().passOver(id);
    const inTurn = this.#inTurn.get(key) ?? pLimit(1);
    this.#inTurn.set(key, inTurn);
    // The next message does not wait for this one's commit.
    const merged = await inTurn(() => this.#retry(() => this.#merge(key, found)));
    if (inTurn.activeCount + inTurn.pendingCount === 0) this.#inTurn.delete(key);
    if ((await merged?.delivery)?.committed) await this.#acknowledge(id);
    else setTimeout(() => this.#parts.signal.aborted || this.#parts.mailbox().decline(id), AGAIN_MS).unref();
  }

  async #send(key: string, leaving: Promise<Found[]> | Found[]): Promise<void> {
    const { budget, mailbox, signal } = this.#parts;
    const found = await leaving;
    const changes = found.flatMap((poll) => poll.changes);
    if (changes.length === 0) return;
    const reservation = budget.reserve();
    reservation.settle(changes.reduce((sum, change) => sum + bytesOfChange(change), 0));
    this.#records += changes.length;
    await this.#sendLimit(async () => {
      for (const message of inMessages(found)) {
        await this.#retry(() => mailbox().send([{ key, body: encodeHandOver(message) }], signal));
        if (signal.aborted) return;
        for (const poll of message) this.#records -= poll.changes.length;
      }
    });
    reservation.release();
  }

  async #merge(key: string, found: readonly Found[]) {
    if (sliceSpent()) await nextSlice();
    const feed = this.#parts.feeds.storedAs(key);
    const outbox = feed?.active ? await feed.load() : undefined;
    if (!(outbox instanceof Outbox) || !feed?.accepts(outbox)) return undefined;
    outbox.merge(found);
    const delivery = outbox.deliver();
    feed.flush();
    return { delivery };
  }

  /** Until it works or the source has stopped. An outage is the health check's to report. */
  #retry<T>(call: () => Promise<T>): Promise<T | undefined> {
    const { log, signal } = this.#parts;
    const failed = (error: unknown) => log.debug(`A hand-over will be tried again: ${messageOf(error)}`);
    return retryUntilAborted(call, { signal, firstMs: 100, capMs: 5000, failed });
  }
}
