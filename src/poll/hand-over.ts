import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { type Change, planLate } from '../dedupe/index.js';
import { FeedBuffer, type Leftovers } from '../deliver/feed-buffer.js';
import type { KafkaLink, OwnerMessage } from '../deliver/link.js';
import type { Found } from '../deliver/pending.js';
import { heldBytes } from '../deliver/records.js';
import { backOffMs } from '../runtime/back-off.js';
import { messageOf } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { nextSlice, runInSlices, sliceSpent } from '../runtime/slices.js';
import type { Stages } from './poll.js';
import type { PolledFeed } from './polled-feed.js';
import type { PolledFeeds } from './polled-feeds.js';

/** The body of a message, as docs/kafka.md describes it. */
interface Body {
  v: 1;
  found: Found[];
}

const MESSAGE_BYTES = 2 ** 20;
const MESSAGES_AT_ONCE = 16;
const ACKNOWLEDGE_AT_ONCE = 2000;
/** After a message could not be written, as when the feed's state is damaged. */
const AGAIN_MS = 10_000;

/** Messages of about `MESSAGE_BYTES`. A poll may be spread over several. */
function* bodiesOf(polls: readonly Found[]): Generator<string> {
  let found: Found[] = [];
  let bytes = 0;
  for (const { changes, ...poll } of polls) {
    let part: Change[] = [];
    for (const change of changes) {
      if (part.push(change) === 1) found.push({ changes: part, ...poll });
      bytes += heldBytes([change]);
      if (bytes < MESSAGE_BYTES) continue;
      yield JSON.stringify({ v: 1, found } satisfies Body);
      [found, part, bytes] = [[], [], 0];
    }
  }
  if (found.length > 0) yield JSON.stringify({ v: 1, found } satisfies Body);
}

function foundIn(body: string): Found[] | undefined {
  try {
    const { v, found } = JSON.parse(body) as Body;
    return v === 1 && found.every(({ changes }) => Array.isArray(changes)) ? found : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Passes what a task had found but not written to the feed's next owner, through Kafka. The owner dedupes it against
 * the feed's state, so a message may safely arrive twice.
 */
export class HandOver {
  readonly #feeds: PolledFeeds;
  readonly #stages: Stages;
  readonly #log: Log;
  readonly #signal: AbortSignal;
  readonly #sending = new Set<Promise<void>>();
  readonly #sendLimit = pLimit(MESSAGES_AT_ONCE);
  /** Each feed's last message, which its next waits for. */
  readonly #receiving = new Map<string, Promise<void>>();
  readonly #handled: string[] = [];
  #acknowledging = false;
  #records = 0;

  /** `signal` is aborted when the source stops waiting for Kafka. */
  constructor(feeds: PolledFeeds, stages: Stages, log: Log, signal: AbortSignal) {
    this.#feeds = feeds;
    this.#stages = stages;
    this.#log = log;
    this.#signal = signal;
  }

  /** The number of records that Kafka has yet to take. */
  get length(): number {
    return this.#records;
  }

  send(key: string, leaving: Promise<Leftovers | undefined>, link: KafkaLink): void {
    const sending = this.#send(key, leaving, link).finally(() => this.#sending.delete(sending));
    this.#sending.add(sending);
  }

  /** A message stays in Kafka while its feed is not here, is paused, or has no room. */
  wants(key: string): boolean {
    const { budget } = this.#stages;
    return budget.bytes < budget.limit && this.#feeds.storedAs(key)?.active === true;
  }

  receive({ id, key, body }: OwnerMessage & { id: string }, link: KafkaLink): void {
    const polls = foundIn(body);
    // One from a later release is left for a task that can read it.
    if (!polls) return;
    const done = (written: boolean) => {
      if (written) void this.#acknowledge(id, link);
      else setTimeout(() => link.mailbox.decline(id), AGAIN_MS).unref();
    };
    const receiving = Promise.resolve(this.#receiving.get(key))
      .then(() => this.#retry(() => this.#take(key, polls, done)))
      .finally(() => this.#receiving.get(key) === receiving && this.#receiving.delete(key));
    this.#receiving.set(key, receiving);
  }

  async sent(): Promise<void> {
    while (this.#sending.size > 0) await Promise.all(this.#sending);
  }

  async #send(key: string, leaving: Promise<Leftovers | undefined>, link: KafkaLink): Promise<void> {
    const leftovers = await leaving;
    const records = leftovers?.records ?? 0;
    this.#records += records;
    if (leftovers && records > 0) {
      await this.#sendLimit(async () => {
        for (const body of bodiesOf(leftovers.found))
          await this.#retry(() => link.mailbox.send([{ key, body }], this.#signal));
      });
    }
    if (!this.#signal.aborted) this.#records -= records;
    leftovers?.release();
  }

  async #take(key: string, polls: readonly Found[], done: (written: boolean) => void): Promise<void> {
    const feed = this.#feeds.storedAs(key);
    const deliveries = [];
    for (const found of polls) deliveries.push(feed && (await this.#add(feed, found)));
    // The next message does not wait for this commit.
    void Promise.all(deliveries.map((added) => added?.delivery)).then((all) =>
      done(all.every((delivery) => delivery?.committed)),
    );
  }

  async #add(feed: PolledFeed, { changes, promoted, served }: Found) {
    for (;;) {
      if (sliceSpent()) await nextSlice();
      const buffer = feed.active ? await feed.load() : undefined;
      if (!(buffer instanceof FeedBuffer)) return undefined;
      const { state } = buffer;
      const late = await runInSlices(planLate(state, changes, feed.feed.settings, Date.now()));
      if (!feed.accepts(buffer)) return undefined;
      // A poll may have ended meanwhile.
      if (buffer.state !== state) continue;
      const reservation = this.#stages.budget.reserve();
      reservation.settle(heldBytes(late.changes));
      const delivery = buffer.add(late.state, { changes: late.changes, promoted, served }, reservation);
      feed.flush();
      return { delivery };
    }
  }

  async #acknowledge(id: string, link: KafkaLink): Promise<void> {
    this.#handled.push(id);
    if (this.#acknowledging) return;
    this.#acknowledging = true;
    while (this.#handled.length > 0) {
      const ids = this.#handled.splice(0, ACKNOWLEDGE_AT_ONCE);
      await this.#retry(() => link.mailbox.acknowledge(ids, this.#signal));
    }
    this.#acknowledging = false;
  }

  /** Until it works or the source has stopped. An outage is the health check's to report. */
  async #retry(call: () => Promise<void>): Promise<void> {
    for (let failures = 1; !this.#signal.aborted; failures++) {
      try {
        return await call();
      } catch (error) {
        this.#log.debug(`A hand-over will be tried again: ${messageOf(error)}`);
        await sleep(backOffMs(failures, 100, 5000, Math.random()), undefined, { signal: this.#signal }).catch(() => {});
      }
    }
  }
}
