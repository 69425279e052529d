import type { Dispatcher } from './dispatcher.js';
import type { Lane } from './lane.js';
import type { Member } from './member.js';

const IDLE_MS = 40;
const COMMIT_WAIT_MS = 1;
/** A commit that takes longer is in trouble, and no longer worth short waits. */
const PROMPT_COMMIT_MS = 500;
/** The client turns what it read into objects in one go, on the event loop. */
const MOST_PER_READ = 500;
const FULL = { records: 5000, bytes: 8 * 1024 * 1024 };

/**
 * Keeps reading from the client however slow the handlers are, since that is how it hears of rebalances and commits.
 * Memory is bounded by no longer fetching for a partition whose lane is full or halted.
 */
export class Pump {
  readonly #member: Member;
  readonly #dispatcher: Dispatcher;
  readonly #pollRecords: number;
  #woken = false;
  #wake = () => {};
  #running = true;

  constructor(member: Member, dispatcher: Dispatcher, pollRecords: number) {
    this.#member = member;
    this.#dispatcher = dispatcher;
    this.#pollRecords = pollRecords;
  }

  /** Resolves after `stop`. */
  async run(): Promise<void> {
    while (this.#running) {
      this.#woken = false;
      const { hungry } = this.#dispatcher;
      const read = await this.#member.read(hungry ? MOST_PER_READ : 1, (records) => this.#dispatcher.add(records));
      if (!this.#running) return;
      this.#dispatcher.tick();
      for (const lane of this.#dispatcher.lanes) this.#throttle(lane);
      if (this.#woken || (hungry && read > 0)) continue;
      await this.#rest(this.#member.commitAgeMs < PROMPT_COMMIT_MS ? COMMIT_WAIT_MS : IDLE_MS);
    }
  }

  wake(): void {
    this.#woken = true;
    this.#wake();
  }

  stop(): void {
    this.#running = false;
    this.wake();
  }

  /** Fetching starts again at half full, so that the next records arrive before they are needed. */
  #throttle(lane: Lane): void {
    const fill = Math.max(
      lane.queue.length / Math.max(FULL.records, 2 * this.#pollRecords),
      lane.queuedBytes / FULL.bytes,
    );
    const full = fill >= (lane.throttled ? 0.5 : 1) || (lane.queue.length > 0 && this.#dispatcher.isHalted(lane));
    if (full === lane.throttled) return;
    lane.throttled = full;
    this.#member.setFetching(lane, !full);
  }

  #rest(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
