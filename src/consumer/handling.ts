import { safeCause } from '../config/entry-points.js';
import { infoOf } from '../kafka/client/reader.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import type { ConsumerSettings } from './config.js';
import { callHandler, type HandlerCall, isManual, recordOf } from './handler.js';
import type { OffsetCommitter } from './offset-committer.js';
import type { RetryOptions } from './options.js';
import { checkCall, type Failure, type PartitionQueue, placeOf, type Queued } from './partition-queue.js';
import type { Ports } from './ports.js';
import type { FailureReason } from './types.js';

const DEAD_LETTER_RETRY_MS = 5000;

/** The wait after so many failed tries. */
function backoffMs({ initialDelayMs, multiplier, maxDelayMs }: Required<RetryOptions>, tries: number): number {
  return initialDelayMs === 0 ? 0 : Math.min(maxDelayMs, initialDelayMs * multiplier ** (tries - 1));
}

/** Takes the first records of a queue through the deserializer and the handler, and decides what a failure means. */
export class Handling {
  readonly #settings: ConsumerSettings;
  readonly #ports: Ports;
  readonly #committer: OffsetCommitter;

  constructor(settings: ConsumerSettings, ports: Ports, committer: OffsetCommitter) {
    this.#settings = settings;
    this.#ports = ports;
    this.#committer = committer;
  }

  /** Handles one poll, or as much of it as `mayGoOn` allows. A back-off ends the poll, which frees its slot. */
  async poll(queue: PartitionQueue, mayGoOn: () => boolean): Promise<void> {
    const size = Math.min(this.#settings.maxPollRecords, queue.records.length);
    let done = 0;
    queue.poll = { from: queue.progress.position };
    while (done < size && mayGoOn()) {
      const [head] = queue.records;
      if (!head) break;
      done += await (queue.failure?.givenUp
        ? this.#setAside(queue, head, queue.failure)
        : this.#try(queue, head, size - done));
      if (this.#settings.ackMode === 'record') await this.#committer.ifDue();
      if (sliceSpent()) await nextSlice();
    }
    queue.poll = undefined;
    this.#committer.count(done);
    await this.#committer.ifDue();
  }

  /** Resolves with the number of records that the queue moved past. */
  async #try(queue: PartitionQueue, head: Queued, most: number): Promise<number> {
    const { onItem, onDelete, ackMode } = this.#settings;
    if (this.#isPassedOver(head)) return this.#pass(queue, 1);
    const size = onItem || queue.singly > 0 ? 1 : (queue.failure?.size ?? most);
    const controller = new AbortController();
    const call = { attempt: (queue.failure?.attempts ?? 0) + 1, signal: controller.signal };
    let deliveries: HandlerCall[] = [];
    let taken = 0;
    queue.call = { offset: head.record.offset, since: this.#ports.now(), controller };
    try {
      if (head.record.value === null) {
        taken = 1;
        const record = recordOf({ info: infoOf(head.record), ack: this.#ackOf(queue, head) }, ackMode);
        await onDelete?.(String(record.key), { ...record, ...call });
      } else {
        ({ deliveries, taken } = await this.#decode(queue, size));
        call.signal.throwIfAborted();
        await callHandler(this.#settings, deliveries, call);
      }
      // Many a handler heeds its signal by returning early, which cannot be told from work done.
      call.signal.throwIfAborted();
    } catch (thrown) {
      this.#failed(queue, head, thrown, taken, call.attempt);
      return 0;
    } finally {
      // A handler that blocks the event loop is never seen at work.
      const overdue = checkCall(queue, this.#ports.now(), this.#settings.maxPollIntervalMs);
      if (overdue) this.#ports.report('consumerError', overdue);
      queue.call = undefined;
    }
    this.#pass(queue, taken);
    for (const { item, info } of deliveries) this.#ports.report('item', item, info);
    return taken;
  }

  /** A tombstone that no handler gets. One without a key deletes nothing. */
  #isPassedOver({ record }: Queued): boolean {
    return record.value === null && (!this.#settings.onDelete || record.key === null);
  }

  /** Moves past the first records. In the manual modes, those that a handler got stay open until their `ack()`. */
  #pass(queue: PartitionQueue, count: number): number {
    for (const queued of queue.records.slice(0, count)) {
      if (!isManual(this.#settings.ackMode) || this.#isPassedOver(queued)) queue.progress.close(queued.pending);
    }
    queue.advance(count);
    return count;
  }

  #ackOf(queue: PartitionQueue, { pending }: Queued) {
    return async () => {
      queue.progress.close(pending);
      if (this.#settings.ackMode === 'manual-immediate') await this.#committer.ifDue();
    };
  }

  /**
   * Stops short of a tombstone for `onDelete`, and of a record that cannot be decoded, which fails once it is at the
   * head. `taken` counts the records up to the last item. Each try gets fresh items.
   */
  async #decode(queue: PartitionQueue, size: number) {
    const deliveries: HandlerCall[] = [];
    let taken = 0;
    for (const [index, queued] of queue.records.slice(0, size).entries()) {
      if (this.#isPassedOver(queued)) continue;
      if (queued.record.value === null) break;
      const info = infoOf(queued.record);
      try {
        const item = await this.#settings.deserializer(queued.record.value, info);
        if (item === undefined || item === null) {
          throw new RssSourceError('invalid', `The deserializer returned ${item} instead of an item.`);
        }
        deliveries.push({ item, info, ack: this.#ackOf(queue, queued) });
        taken = index + 1;
      } catch (thrown) {
        if (taken === 0) throw thrown;
        break;
      }
      if (sliceSpent()) await nextSlice();
    }
    return { deliveries, taken };
  }

  #failed(queue: PartitionQueue, { record }: Queued, thrown: unknown, taken: number, attempts: number): void {
    const { retry } = this.#settings;
    const { topic, partition, offset } = record;
    const reason: FailureReason = taken === 0 ? 'undecodable' : 'failed';
    const what =
      taken === 0 ? 'Cannot decode' : taken === 1 ? 'The handler failed at' : 'The batch failed that begins at';
    const cause = safeCause(thrown, this.#ports.redact);
    const error = new RssSourceError('consumer', `${what} ${placeOf(record)}: ${cause.message}`, { cause });
    const permanent = attempts >= retry.attempts || (thrown instanceof RssSourceError && thrown.code === 'invalid');
    if (permanent && taken > 1) {
      queue.singly = taken;
      queue.failure = undefined;
    } else {
      queue.failure = { reason, error, attempts, size: Math.max(taken, 1), givenUp: permanent };
      if (!permanent) queue.retryAt = this.#ports.now() + backoffMs(retry, attempts);
    }
    this.#ports.report('handlerError', { topic, partition, offset, reason, error, attempt: attempts });
  }

  async #setAside(
    queue: PartitionQueue,
    { record, pending }: Queued,
    { reason, error, skip }: Failure,
  ): Promise<number> {
    const failure = { topic: record.topic, partition: record.partition, offset: record.offset, reason, error };
    if (!this.#ports.deadLetter && !skip) {
      queue.stuck = true;
      this.#ports.report('paused', failure);
      return 0;
    }
    try {
      await this.#ports.deadLetter?.(record, failure);
    } catch (cause) {
      queue.retryAt = this.#ports.now() + DEAD_LETTER_RETRY_MS;
      const message = `The partition waits until the dead letter for ${placeOf(record)} is written: ${messageOf(cause)}`;
      this.#ports.report('consumerError', new RssSourceError('consumer', message, { cause }));
      return 0;
    }
    queue.progress.close(pending);
    queue.advance(1);
    this.#ports.report(skip ? 'skipped' : 'deadLetter', failure);
    return 1;
  }
}
