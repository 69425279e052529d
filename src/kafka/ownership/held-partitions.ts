import pLimit from 'p-limit';
import { DAY, HOUR } from '../../runtime/clock.js';
import { controlRecord, HELD_PREFIX, type Held } from '../state/format.js';
import type { OffsetsTopic } from '../state/offsets-topic.js';

const RENEW_MS = HOUR;
/** A process that has not renewed its record for so long is taken for dead. */
const EXPIRE_MS = DAY;
const WITHDRAW_MS = 2000;

/** Partitions that this task has given up, while it passes on what it held of them. */
interface Departure {
  partitions: readonly number[];
  handedOver: boolean;
}

/**
 * Says in the offsets topic of which partitions this process may hold unwritten changes, and reads what others say.
 *
 * The record grows before a partition is claimed, so a later owner has read it by the time it loads a feed. It shrinks
 * only after the hand-overs are stored. Those are in the same partition of the topic, so every reader sees them first.
 * Unlike a claim, it outlasts being fenced: a fenced process can still hand over.
 */
export class HeldPartitions {
  readonly #inTurn = pLimit(1);
  #owned = new Set<number>();
  readonly #departures = new Set<Departure>();
  /** The record as it is stored. Absent after a write whose outcome is unknown. */
  #stored: Held | undefined = { partitions: [], at: 0 };
  #withdrawn = false;

  constructor(
    private readonly offsets: OffsetsTopic,
    private readonly owner: string,
  ) {}

  /** Whether a hand-over for the partition may yet be sent: by another process, or by this one from an earlier term. */
  awaitsHandOver(partition: number): boolean {
    for (const { partitions } of this.#departures) if (partitions.includes(partition)) return true;
    for (const [owner, { partitions }] of this.offsets.control.contents.held) {
      if (owner !== this.owner && partitions.includes(partition)) return true;
    }
    return false;
  }

  /** Resolves once the stored record has these partitions. */
  add(partitions: readonly number[], signal: AbortSignal): Promise<void> {
    for (const partition of partitions) this.#owned.add(partition);
    return this.#store(signal);
  }

  /** The task now owns just these partitions. The others stay in the record until `handingOver` resolves. */
  assigned(partitions: readonly number[], handingOver: Promise<void>): void {
    const departure = { partitions: [...this.#owned].filter((at) => !partitions.includes(at)), handedOver: false };
    this.#owned = new Set(partitions);
    this.#departures.add(departure);
    void handingOver.then(() => {
      departure.handedOver = true;
    });
  }

  /** Shrinks or renews this process's record, and deletes expired ones. As a rule it has nothing to read or write. */
  async update(signal: AbortSignal): Promise<void> {
    const ended = [...this.#departures].filter(({ handedOver }) => handedOver);
    // Our own messages must be in sight before they alone count, and a record that looks expired may have been renewed.
    if (ended.length > 0 || this.#expired().length > 0) await this.offsets.control.refresh(signal);
    for (const departure of ended) this.#departures.delete(departure);
    const deletions = this.#expired().map((owner) => controlRecord(HELD_PREFIX + owner, null));
    await this.offsets.write(deletions, signal);
    await this.#store(signal);
  }

  /** Deletes the record if a broker answers at once. Call it when no more messages can be sent. */
  async withdraw(): Promise<void> {
    this.#withdrawn = true;
    const remove = () => this.#stored?.partitions.length !== 0 && this.#write(null, undefined, WITHDRAW_MS);
    await this.#inTurn(remove).catch(() => {});
  }

  #expired(): string[] {
    const records = [...this.offsets.control.contents.held];
    return records.filter(([owner, { at }]) => owner !== this.owner && Date.now() - at > EXPIRE_MS).map(([id]) => id);
  }

  #store(signal: AbortSignal): Promise<void> {
    return this.#inTurn(async () => {
      const leaving = [...this.#departures].flatMap(({ partitions }) => partitions);
      const held = { partitions: [...new Set([...this.#owned, ...leaving])].sort((a, b) => a - b), at: Date.now() };
      const isEmpty = held.partitions.length === 0;
      const stored = this.#stored;
      const isSame = stored?.partitions.join() === held.partitions.join();
      if (this.#withdrawn || (stored && isSame && (isEmpty || held.at - stored.at < RENEW_MS))) return;
      this.#stored = undefined;
      await this.#write(isEmpty ? null : held, signal);
      this.#stored = held;
    });
  }

  #write(held: Held | null, signal?: AbortSignal, timeoutMs?: number): Promise<unknown> {
    return this.offsets.write([controlRecord(HELD_PREFIX + this.owner, held)], signal, timeoutMs);
  }
}
