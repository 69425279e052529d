import { randomBytes } from 'node:crypto';
import { RssSourceError } from '../errors.js';
import type { LinkOptions } from '../types/link.js';
import { areRivals, type Claim, describeTasks, successorOf } from './claims.js';
import type { Cluster } from './cluster.js';
import { CLAIM_PREFIX, controlRecord, FEEDS_PREFIX } from './format.js';
import { initialBatchBytes } from './limits.js';
import { groupOf, offsetsTopicOf } from './names.js';
import type { Registry } from './registry.js';
import { Transactional } from './transactional.js';

const RELEASE_MS = 1000;

/**
 * A task's right to write state, and the producer that goes with it.
 *
 * Every producer gets a new transactional id, claims it in the offsets topic, and only then reads the other claims. So
 * of two rivals at least one sees the other: it stops if it came first, and else fences the other's id and deletes its
 * claim. No id is taken up twice, so a task that replaces a timed-out producer cannot fence its successor.
 */
export class Lease {
  readonly owner = randomBytes(8).toString('hex');
  batchBytes: number;
  #rank?: number;
  #producers = 0;
  /** The id under which the right was last confirmed. If its claim is gone, somebody else may have written since. */
  #held?: string;
  #producer?: Transactional;
  #unclaimed?: { id: string; producer: Transactional };

  constructor(
    private readonly cluster: Cluster,
    private readonly registry: Registry,
    private readonly options: Pick<LinkOptions, 'name' | 'tasks'>,
    /** With `'auto'`: the claim was taken away, so all state in memory is in doubt. */
    private readonly onInterrupted: () => void,
  ) {
    this.batchBytes = initialBatchBytes(cluster.context.kafka);
  }

  /** Readies a producer without claiming anything yet. */
  async warmUp(signal: AbortSignal) {
    if (this.#unclaimed) return this.#unclaimed;
    const id = `${groupOf(this.options.name)}.${this.owner}.${++this.#producers}`;
    this.#unclaimed = { id, producer: await Transactional.open(this.cluster.context, id, this.batchBytes, signal) };
    return this.#unclaimed;
  }

  /** The producer. Where there is none, a new one, once every earlier one of ours or of a rival's is fenced. */
  async producer(signal: AbortSignal): Promise<Transactional> {
    if (this.#producer) return this.#producer;
    const { id, producer } = await this.warmUp(signal);
    this.#unclaimed = undefined;
    try {
      const own = { owner: this.owner, tasks: this.options.tasks };
      const claim = controlRecord(CLAIM_PREFIX + id, { ...own, rank: this.#rank });
      const [offset] = await this.cluster.write(this.#topic, [claim], signal);
      this.#rank ??= offset;
      const { claims } = await this.registry.refresh(signal, this.#held !== undefined);
      this.verify();
      this.#held = id;
      const earlier = [...claims].filter(
        ([at, other]) => at !== id && (other.owner === own.owner || areRivals(own, other)),
      );
      await this.#retire(earlier, signal);
      this.#producer = producer;
      return producer;
    } catch (error) {
      await producer.close();
      throw error;
    }
  }

  /** Throws `fenced` if, by what the registry last read, this task has been superseded. */
  verify(): void {
    if (this.#rank === undefined) return;
    const { name, tasks } = this.options;
    const { claims, marker } = this.registry.contents;
    const successor = successorOf({ owner: this.owner, tasks, rank: this.#rank }, claims.values());
    const interrupted = this.#held !== undefined && !claims.has(this.#held);
    if (!successor && interrupted && !marker) {
      throw new RssSourceError('store', `The offsets topic ${this.#topic} was deleted or emptied under this task`);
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
    this.onInterrupted();
  }

  /** Whether the producer in hand is known to have been fenced. */
  get lapsed(): boolean {
    return this.#producer !== undefined && this.#held === undefined;
  }

  /** Drops the producer. Its transaction is ended by the making of the next. */
  async discard(): Promise<void> {
    const producer = this.#producer;
    this.#producer = undefined;
    await producer?.close();
  }

  /**
   * Fences the processes that have dropped out of the group. That ends their transactions now rather than at the
   * time-out, and stops one that wakes before its client has noticed. Resolves with false if we are out ourselves.
   */
  async sweep(signal: AbortSignal): Promise<boolean> {
    // A process joins before it claims, so the claims have to be read before the members.
    const { claims } = await this.registry.refresh(signal);
    const peers = [...claims].filter(([, { owner, tasks }]) => tasks === 'auto' && owner !== this.owner);
    if (peers.length === 0) return true;
    const clients = await this.cluster.members(groupOf(this.options.name), signal);
    const isMember = (owner: string) => clients.some((client) => client.endsWith(owner));
    if (!isMember(this.owner)) return false;
    await this.#retire(
      peers.filter(([, { owner }]) => !isMember(owner)),
      signal,
    );
    return true;
  }

  /** Closes the producers, and withdraws their claims if a broker answers at once. */
  async release(): Promise<void> {
    await Promise.all([this.discard(), this.#unclaimed?.producer.close()]);
    if (this.#rank === undefined) return;
    const { claims, feedLists } = this.registry.contents;
    const keys = [...claims].filter(([, { owner }]) => owner === this.owner).map(([id]) => CLAIM_PREFIX + id);
    if (feedLists.has(this.owner)) keys.push(FEEDS_PREFIX + this.owner);
    // A claim left behind only costs the next task one needless fencing.
    await this.#delete(keys, undefined, RELEASE_MS).catch(() => {});
  }

  get #topic(): string {
    return offsetsTopicOf(this.options.name);
  }

  async #retire(claims: readonly [string, Claim][], signal: AbortSignal): Promise<void> {
    const keys = new Set<string>();
    for (const [id, { owner }] of claims) {
      await (await Transactional.open(this.cluster.context, id, this.batchBytes, signal)).close();
      keys.add(CLAIM_PREFIX + id);
      if (owner !== this.owner && this.registry.contents.feedLists.has(owner)) keys.add(FEEDS_PREFIX + owner);
    }
    await this.#delete([...keys], signal);
  }

  async #delete(keys: readonly string[], signal?: AbortSignal, timeoutMs?: number): Promise<void> {
    const tombstones = keys.map((key) => controlRecord(key, null));
    await this.cluster.write(this.#topic, tombstones, signal, timeoutMs);
  }
}
