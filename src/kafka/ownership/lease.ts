import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { RssSourceError } from '../../runtime/errors.js';
import { isDenied } from '../client/errors.js';
import { TransactionalProducer } from '../client/producer.js';
import { initialBatchBytes } from '../client/sizes.js';
import {
  CLAIM_PREFIX,
  type Claim,
  controlRecord,
  groupOf,
  PARTITIONS_PREFIX,
  type PartitionClaim,
} from '../state/format.js';
import type { OffsetsTopic } from '../state/offsets-topic.js';
import type { LinkOptions } from '../types.js';

const RELEASE_MS = 1000;

function overlap(a: PartitionClaim | undefined, b: PartitionClaim | undefined): boolean {
  return a?.partitions.some((partition) => b?.partitions.includes(partition)) ?? false;
}

/** Whether two owners could both take a feed for theirs. Members of the group are kept apart by their partitions. */
function areRivals(a: Omit<Claim, 'rank'>, b: Omit<Claim, 'rank'>): boolean {
  if (a.owner === b.owner) return false;
  if (a.tasks === 'auto' || b.tasks === 'auto') return a.tasks !== b.tasks;
  return a.tasks.count !== b.tasks.count || a.tasks.index === b.tasks.index;
}

/** The rival that came after `own`, if any. */
function successorOf(own: Claim, claims: Iterable<Claim>): Claim | undefined {
  return [...claims].find((claim) => claim.rank > own.rank && areRivals(own, claim));
}

function describeTasks(tasks: Claim['tasks']): string {
  return tasks === 'auto' ? "tasks: 'auto'" : `tasks: { index: ${tasks.index}, count: ${tasks.count} }`;
}

/** What a member of the group adds to its lease. */
export interface Membership {
  /** Asked for each use of the producer. It must hold every partition whose state the source has in memory. */
  owned(): PartitionClaim;
  /** Is awaited before the producer claims or uses partitions. */
  claiming(partitions: readonly number[], signal: AbortSignal): Promise<void>;
  /** The claim was taken away, so all state in memory is in doubt. */
  interrupted(): void;
}

/**
 * A task's right to write state, and the producer that goes with it.
 *
 * Every producer gets a new transactional id, claims it in the offsets topic, and only then reads the other claims; a
 * member of the group does the same with each partition that it gains. So of two that could write one feed, at least
 * one sees the other, and either stops or fences the other's id and deletes its claim. No id is taken up twice, so a
 * task that replaces a timed-out producer cannot fence its successor.
 *
 * A member that finds its claim gone loads all state again. If it wakes before the group has told it of its loss, it
 * may fence the rightful owner once more, who then does the same and carries on.
 */
export class Lease {
  readonly owner = randomBytes(8).toString('hex');
  batchBytes: number;
  #rank?: number;
  #producers = 0;
  /** The id under which the right was last confirmed. If its claim is gone, somebody else may have written since. */
  #held?: string;
  /** `owned` is set while it is known to be in the topic, with every earlier owner of its partitions fenced. */
  #claimed?: { id: string; producer: TransactionalProducer; owned?: PartitionClaim };
  #unclaimed?: { id: string; producer: TransactionalProducer };

  constructor(
    private readonly offsets: OffsetsTopic,
    private readonly options: { name: string; tasks: LinkOptions['tasks'] },
    private readonly membership?: Membership,
  ) {
    this.batchBytes = initialBatchBytes(offsets.cluster.context.kafka);
  }

  /** Readies a producer without claiming anything yet. */
  async prepare(signal: AbortSignal) {
    if (this.#unclaimed) return this.#unclaimed;
    const id = `${groupOf(this.options.name)}.${this.owner}.${++this.#producers}`;
    this.#unclaimed = { id, producer: await this.#open(id, signal) };
    return this.#unclaimed;
  }

  /** A producer that alone can write this task's feeds: every other that could is fenced, its transaction ended. */
  producer(signal: AbortSignal): Promise<TransactionalProducer> {
    return this.offsets.cluster.denials.guard('claim', async () => {
      if (this.#claimed?.id !== this.#held) await this.discard();
      this.#claimed ??= await this.#claim(signal);
      const { producer } = this.#claimed;
      await this.publish(signal);
      return producer;
    });
  }

  /** Updates the partitions that the present producer claims. Not while it has a transaction open. */
  async publish(signal: AbortSignal): Promise<void> {
    const claimed = this.#claimed;
    const owned = claimed && (await this.#owned(signal));
    if (!claimed || !owned || isDeepStrictEqual(owned, claimed.owned)) return;
    const before = claimed.owned;
    claimed.owned = undefined;
    await this.offsets.write([controlRecord(PARTITIONS_PREFIX + claimed.id, owned)], signal);
    if (owned.partitions.some((partition) => !before?.partitions.includes(partition))) {
      await this.#fenceOthers(owned, signal);
    }
    claimed.owned = owned;
  }

  /** Throws `fenced` if, by what the control log last read, this task has been superseded. */
  verify(): void {
    if (this.#rank === undefined) return;
    const { name, tasks } = this.options;
    const { claims, marker, unreadable } = this.offsets.control.contents;
    const successor = successorOf({ owner: this.owner, tasks, rank: this.#rank }, claims.values());
    const interrupted =
      this.#held !== undefined && !claims.has(this.#held) && !unreadable.has(CLAIM_PREFIX + this.#held);
    if (!successor && interrupted && !marker) {
      throw new RssSourceError(
        'store',
        `The offsets topic ${this.offsets.topic} was deleted or emptied under this task`,
      );
    }
    if (successor || (interrupted && tasks !== 'auto')) {
      throw new RssSourceError(
        'fenced',
        `This task of "${name}" (${describeTasks(tasks)}) was fenced by a process that started later` +
          `${successor ? ` with ${describeTasks(successor.tasks)}` : ''}, which has taken over its feeds`,
      );
    }
    if (!interrupted) return;
    this.#held = undefined;
    this.membership?.interrupted();
  }

  /** Drops the producer. Its transaction is ended by the making of the next. */
  async discard(): Promise<void> {
    const claimed = this.#claimed;
    this.#claimed = undefined;
    await claimed?.producer.close();
  }

  /** Closes the producers, and withdraws their claims if a broker answers at once. */
  async release(): Promise<void> {
    await Promise.all([this.discard(), this.#unclaimed?.producer.close()]);
    // A claim left behind only costs the next task one needless fencing.
    await this.#delete(
      this.#ids().filter((id) => this.#isOwn(id)),
      undefined,
      RELEASE_MS,
    ).catch(() => {});
  }

  async #owned(signal: AbortSignal): Promise<PartitionClaim | undefined> {
    const owned = this.membership?.owned();
    if (owned) await this.membership?.claiming(owned.partitions, signal);
    return owned;
  }

  #open(id: string, signal: AbortSignal): Promise<TransactionalProducer> {
    return TransactionalProducer.open(this.offsets.cluster.context, id, this.batchBytes, signal);
  }

  #ids(): string[] {
    const { claims, partitionClaims } = this.offsets.control.contents;
    return [...new Set([...claims.keys(), ...partitionClaims.keys()])];
  }

  #isOwn(id: string): boolean {
    return id.includes(`.${this.owner}.`);
  }

  async #claim(signal: AbortSignal) {
    const { id, producer } = await this.prepare(signal);
    this.#unclaimed = undefined;
    try {
      const owned = await this.#owned(signal);
      const records = [
        controlRecord(CLAIM_PREFIX + id, { owner: this.owner, tasks: this.options.tasks, rank: this.#rank }),
      ];
      if (owned) records.push(controlRecord(PARTITIONS_PREFIX + id, owned));
      const [offset] = await this.offsets.write(records, signal);
      this.#rank ??= offset;
      await this.#fenceOthers(owned, signal, this.#held !== undefined);
      this.#held = id;
      await this.#fence(
        this.#ids().filter((other) => other !== id && this.#isOwn(other)),
        signal,
      );
      return { id, producer, owned };
    } catch (error) {
      // While the offsets topic is denied, each try would use up an id. This one has written nothing, and is claimed
      // anew; if somebody fences it meanwhile, its first transaction fails as any fenced producer's does.
      if (isDenied(error) && this.#held !== id) this.#unclaimed = { id, producer };
      else await producer.close();
      throw error;
    }
  }

  /** Fences rivals, and members that still hold a partition of `owned`: those that died, froze or were cut off. */
  async #fenceOthers(owned: PartitionClaim | undefined, signal: AbortSignal, afresh = false): Promise<void> {
    const { claims, partitionClaims } = await this.offsets.control.refresh(signal, afresh);
    this.verify();
    const own = { owner: this.owner, tasks: this.options.tasks };
    const others = this.#ids().filter((id) => {
      const claim = claims.get(id);
      return !this.#isOwn(id) && ((claim && areRivals(own, claim)) || overlap(owned, partitionClaims.get(id)));
    });
    if (others.length === 0) return;
    await this.#fence(others, signal);
    // One of them may have fenced us, and written, between our reading and our fencing.
    await this.offsets.control.refresh(signal);
    this.verify();
  }

  async #fence(ids: readonly string[], signal: AbortSignal): Promise<void> {
    for (const id of ids) await (await this.#open(id, signal)).close();
    await this.#delete(ids, signal);
  }

  async #delete(ids: readonly string[], signal?: AbortSignal, timeoutMs?: number): Promise<void> {
    const tombstones = ids.flatMap((id) =>
      [CLAIM_PREFIX, PARTITIONS_PREFIX].map((kind) => controlRecord(kind + id, null)),
    );
    await this.offsets.write(tombstones, signal, timeoutMs);
  }
}
