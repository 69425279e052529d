import type { RssSourceError } from '../runtime/errors.js';

/** How a poll's wait for its commit ended. With no `error` and not `committed`, the feed was paused or is no longer ours. */
export interface Delivery {
  committed: boolean;
  /** The records written for this poll, and for earlier ones that no longer waited. */
  emitted: number;
  error?: RssSourceError;
  /** Why an item waits to be transformed again. */
  transformError?: RssSourceError;
}

export interface WaitingPoll {
  /** It waits until all up to this number is committed. The number is infinite until its retries have ended. */
  sequence: number;
  done(delivery: Delivery): void;
}

/** The polls of one feed that wait for their commit. */
export class WaitingPolls {
  #polls: WaitingPoll[] = [];
  /** The sequence number of each written record that no poll has been told of. */
  #written: number[] = [];

  get isEmpty(): boolean {
    return this.#polls.length + this.#written.length === 0;
  }

  add(poll: WaitingPoll): void {
    this.#polls.push(poll);
  }

  written(sequence: number): void {
    this.#written.push(sequence);
  }

  /** Ends the wait of the polls up to this sequence number. */
  tell(upTo: number, delivery: Omit<Delivery, 'emitted'>): void {
    const told = this.#polls.filter(({ sequence }) => sequence <= upTo);
    if (told.length === 0) return;
    this.#polls = this.#polls.filter(({ sequence }) => sequence > upTo);
    const written = this.#written.sort((a, b) => b - a);
    for (const { sequence, done } of told) {
      let emitted = 0;
      for (; written.length > 0 && (written.at(-1) as number) <= sequence; emitted++) written.pop();
      done({ emitted, ...delivery });
    }
  }
}
