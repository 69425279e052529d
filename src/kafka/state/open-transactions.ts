import { setTimeout as sleep } from 'node:timers/promises';
import type { LogEnd } from '../client/cluster.js';
import type { OffsetsTopic } from './offsets-topic.js';

const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 100;

/**
 * Waits for the transactions that are open on partitions, since one hides all later records from a committed read. It
 * gives up on each after `patienceMs`, counted from when any call first saw it.
 */
export class OpenTransactions {
  /** By partition, the first offset of its oldest open transaction. */
  readonly #oldest = new Map<number, { offset: number; since: number }>();
  #ownSince = Infinity;

  constructor(
    private readonly offsets: OffsetsTopic,
    private readonly patienceMs: number,
  ) {}

  /**
   * Gives the partitions on which every transaction that is open now has ended, each with the end of what can be read.
   * The others are `blocked`, each with the first offset of the transaction that is still open.
   */
  async wait(partitions: readonly number[], signal?: AbortSignal) {
    const { cluster, topic } = this.offsets;
    const readable = new Map<number, LogEnd>();
    const blocked = new Map<number, number>();
    const targets = await cluster.ends(topic, partitions, 'read_uncommitted', signal);
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      for (const [partition, end] of await cluster.ends(topic, [...targets.keys()], 'read_committed', signal)) {
        const target = targets.get(partition) as LogEnd;
        if (end.offset >= target.offset) readable.set(partition, end);
        else if (this.#openForMs(partition, end.offset) >= this.patienceMs) blocked.set(partition, end.offset);
        else continue;
        targets.delete(partition);
      }
      if (targets.size === 0) return { readable, blocked };
      await sleep(pauseMs);
    }
  }

  ownBegins(): void {
    this.#ownSince = performance.now();
  }

  /**
   * A transaction that was first seen during our own commit may be that commit, which stays open for a moment after it
   * is confirmed. So its time counts from now.
   */
  ownEnded(): void {
    for (const open of this.#oldest.values()) if (open.since >= this.#ownSince) open.since = performance.now();
    this.#ownSince = Infinity;
  }

  #openForMs(partition: number, offset: number): number {
    const known = this.#oldest.get(partition);
    if (known?.offset === offset) return performance.now() - known.since;
    this.#oldest.set(partition, { offset, since: performance.now() });
    return 0;
  }
}
