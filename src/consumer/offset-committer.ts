import pLimit from 'p-limit';
import type { RssSourceError } from '../runtime/errors.js';
import { shareNextRun } from '../runtime/shared-run.js';
import type { ConsumerSettings } from './config.js';
import type { AckMode } from './options.js';
import type { PartitionQueue } from './partition-queue.js';
import type { Ports } from './ports.js';

/** Whether a commit may cover part of a poll that is still being handled. */
const commitsMidPoll = (mode: AckMode): boolean => mode === 'record' || mode === 'manual-immediate' || mode === 'auto';

/** Whether it is time to commit, given what has happened since the last commit. */
function commitDue(settings: ConsumerSettings, since: { ms: number; records: number }): boolean {
  const byTime = since.ms >= settings.ackTimeMs;
  const byCount = since.records >= settings.ackCount;
  switch (settings.ackMode) {
    case 'time':
      return byTime;
    case 'count':
      return byCount;
    case 'count-time':
      return byTime || byCount;
    case 'auto':
      return since.ms >= settings.autoCommitIntervalMs;
    default:
      return true;
  }
}

const RETRY_MS = 1000;

/** Commits as the ack mode says, one commit at a time. No method rejects. */
export class OffsetCommitter {
  readonly #settings: ConsumerSettings;
  readonly #ports: Ports;
  readonly #queues: ReadonlyMap<string, PartitionQueue>;
  #lastAt: number;
  #records = 0;
  /** Set after a failed commit, which is made up for whatever the mode. */
  #retryAt: number | undefined;
  readonly #inTurn = pLimit(1);

  constructor(settings: ConsumerSettings, ports: Ports, queues: ReadonlyMap<string, PartitionQueue>) {
    this.#settings = settings;
    this.#ports = ports;
    this.#queues = queues;
    this.#lastAt = ports.now();
  }

  /** Starts the clock of the timed modes afresh. */
  restart(): void {
    this.#lastAt = this.#ports.now();
  }

  count(records: number): void {
    this.#records += records;
  }

  /** All who ask while a commit is under way share the next one. */
  readonly ifDue = shareNextRun(async () => {
    if (this.#due()) await this.#send(this.#queues.values(), commitsMidPoll(this.#settings.ackMode));
  }, this.#inTurn);

  /** Commits all that is handled in queues that are being given up. */
  flush(queues: readonly PartitionQueue[]): Promise<void> {
    return this.#inTurn(() => this.#send(queues, true));
  }

  #due(): boolean {
    const now = this.#ports.now();
    if (this.#retryAt !== undefined) return now >= this.#retryAt;
    return commitDue(this.#settings, { ms: now - this.#lastAt, records: this.#records });
  }

  async #send(queues: Iterable<PartitionQueue>, midPoll: boolean): Promise<void> {
    const moved = [...queues].flatMap((queue) => {
      const offset = queue.poll && !midPoll ? queue.poll.from : queue.progress.position;
      return offset === undefined || offset === queue.committed ? [] : [{ queue, offset }];
    });
    this.#retryAt = undefined;
    if (moved.length === 0) return;
    this.#lastAt = this.#ports.now();
    this.#records = 0;
    const offsets = moved.map(({ queue: { topic, partition }, offset }) => ({ topic, partition, offset }));
    try {
      await this.#ports.commit(offsets);
    } catch (error) {
      this.#retryAt = this.#ports.now() + RETRY_MS;
      return this.#ports.report('consumerError', error as RssSourceError);
    }
    for (const { queue, offset } of moved) queue.committed = offset;
    this.#ports.report('commit', offsets);
  }
}
