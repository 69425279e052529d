import { type AckSettings, commitDue, commitsMidPoll } from './ack-modes.js';
import type { Lane } from './lane.js';
import type { PartitionOffset } from './types.js';

const RETRY_MS = 1000;

export interface CommitPort {
  now(): number;
  lanes(): Iterable<Lane>;
  /** Resolves with whether Kafka accepted them. */
  commit(offsets: PartitionOffset[]): Promise<boolean>;
}

/** Commits as the ack mode says, one commit at a time. No method rejects. */
export class Committer {
  readonly #settings: AckSettings;
  readonly #port: CommitPort;
  #lastAt: number;
  #records = 0;
  /** Set after a failed commit, which is made up for whatever the mode. */
  #retryAt: number | undefined;
  #tail: Promise<void> = Promise.resolve();
  #waiting: Promise<void> | undefined;

  constructor(settings: AckSettings, port: CommitPort) {
    this.#settings = settings;
    this.#port = port;
    this.#lastAt = port.now();
  }

  /** Starts the clock of the timed modes afresh. */
  restart(): void {
    this.#lastAt = this.#port.now();
  }

  count(records: number): void {
    this.#records += records;
  }

  /** All who ask while a commit is under way share the next one. */
  ifDue(): Promise<void> {
    this.#waiting ??= this.#enqueue(async () => {
      this.#waiting = undefined;
      if (this.#due()) await this.#send(this.#port.lanes(), commitsMidPoll(this.#settings.ackMode));
    });
    return this.#waiting;
  }

  /** Commits all that is handled in lanes that are being given up. */
  flush(lanes: readonly Lane[]): Promise<void> {
    return this.#enqueue(() => this.#send(lanes, true));
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    this.#tail = this.#tail.then(work);
    return this.#tail;
  }

  #due(): boolean {
    const now = this.#port.now();
    if (this.#retryAt !== undefined) return now >= this.#retryAt;
    return commitDue(this.#settings, { ms: now - this.#lastAt, records: this.#records });
  }

  async #send(lanes: Iterable<Lane>, midPoll: boolean): Promise<void> {
    const moved = [...lanes].flatMap((lane) => {
      const offset = lane.poll && !midPoll ? lane.poll.from : lane.progress.position;
      return offset === undefined || offset === lane.committed ? [] : [{ lane, offset }];
    });
    this.#retryAt = undefined;
    if (moved.length === 0) return;
    this.#lastAt = this.#port.now();
    this.#records = 0;
    const offsets = moved.map(({ lane: { topic, partition }, offset }) => ({ topic, partition, offset }));
    if (await this.#port.commit(offsets)) for (const { lane, offset } of moved) lane.committed = offset;
    else this.#retryAt = this.#port.now() + RETRY_MS;
  }
}
