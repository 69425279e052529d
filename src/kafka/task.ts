import pLimit from 'p-limit';
import type { Refusal, WireRecord } from '../deliver/link.js';
import { RssSourceError } from '../runtime/errors.js';
import { CALL_MS } from './client/client.js';
import { isFenced, kafkaError } from './client/errors.js';
import type { Calls } from './client/lifetime.js';
import { topicsOf } from './client/producer.js';
import { DataTopics } from './client/topics.js';
import type { Connection } from './connection.js';
import { Assignment } from './ownership/assignment.js';
import { type FeedListDigest, watchFeedLists } from './ownership/feed-lists.js';
import { Group } from './ownership/group.js';
import { HeldPartitions } from './ownership/held-partitions.js';
import { Lease } from './ownership/lease.js';
import { TransactionWriter } from './state/commit.js';
import { groupOf } from './state/format.js';
import { Messages } from './state/messages.js';
import type { OffsetsTopic } from './state/offsets-topic.js';
import { States } from './state/states.js';
import type { LinkOptions } from './types.js';

const EVERY_MS = { messages: 500, held: 500, claims: 2000, lostRecords: 10_000 };
const DEFAULT_GRACE_MS = 60_000;
/** No version of a feed's state begins like this, so the source fails that feed and leaves its records alone. */
const DAMAGED = '!damaged in the offsets topic';

/** The store and mailbox of a source whose state is in Kafka. It loads and commits only what this task owns. */
export class Task {
  readonly messages: Messages;
  readonly #offsets: OffsetsTopic;
  readonly #inTurn = pLimit(1);
  readonly #states: States;
  readonly #lease: Lease;
  readonly #held: HeldPartitions;
  readonly #writer: TransactionWriter;
  readonly #topics: DataTopics;
  /** Absent for a fixed task. */
  readonly #assignment?: Assignment;

  constructor(
    private readonly connection: Connection,
    private readonly options: LinkOptions,
    private readonly fail: (error: RssSourceError) => void,
  ) {
    const { tasks, listener } = options;
    const { name, offsets, cluster } = connection;
    const states = new States(offsets);
    const owning = {
      assigned: (partitions: readonly number[]) => this.#held.assigned(partitions, listener.assigned(partitions)),
      lost: () => listener.lost(),
    };
    const assignment =
      tasks === 'auto' ? new Assignment(this.#group(), offsets, owning, (gone) => states.forget(gone)) : undefined;
    const membership = assignment && {
      owned: () => ({ partitions: assignment.partitions, ...options.feedList }),
      claiming: (partitions: readonly number[], signal: AbortSignal) => this.#held.add(partitions, signal),
      interrupted: () => void assignment.claimLost(),
    };
    this.#offsets = offsets;
    this.messages = new Messages(offsets, listener, (partition) => (assignment ? assignment.termOf(partition) : this));
    this.#states = states;
    this.#assignment = assignment;
    this.#lease = new Lease(offsets, { name, tasks }, membership);
    this.#held = new HeldPartitions(offsets, this.#lease.owner);
    this.#writer = new TransactionWriter(this.#lease, states, offsets);
    this.#topics = new DataTopics(cluster, (topic, id, signal) => offsets.noteCreated(topic, id, signal));
  }

  async start(signal: AbortSignal, watches: Calls): Promise<void> {
    const { topics, listener } = this.options;
    const { name, context } = this.connection;
    const warn = (message: string) => listener.warning({ code: 'offsets', url: '', message });
    await this.connection.hold({ owner: this.#lease.owner, warn }, signal);
    const failing = (doing: string) => (error: unknown) =>
      Promise.reject(kafkaError(context.kafka, 'store', doing, error));
    const steps = await Promise.allSettled([
      this.#topics.ensure(topics, signal),
      this.#lease.prepare(signal).catch(failing(`use the transactional ids ${groupOf(name)}.*`)),
      this.#assignment?.group.join(signal).catch(failing(`join the group ${groupOf(name)}`)),
    ]);
    for (const step of steps) if (step.status === 'rejected') throw step.reason;
    await this.#lease.producer(signal);
    this.#assignment?.start();
    this.#watch(watches);
  }

  async load(keys: readonly string[], signal: AbortSignal): Promise<ReadonlyMap<string, string | RssSourceError>> {
    const owned = this.#assignment?.snapshot();
    await this.#fenceOthers(signal);
    owned?.check();
    const { states, damaged, blocked } = await this.#states.load(keys, signal, { owns: owned?.holds ?? (() => true) });
    for (const key of damaged) states.set(key, DAMAGED);
    await owned?.noteLoaded(keys.filter((key) => !blocked.has(key)));
    owned?.check();
    return new Map<string, string | RssSourceError>([...states, ...blocked]);
  }

  async readAhead(keys: readonly string[], signal: AbortSignal): Promise<void> {
    await this.#states.catchUp(await this.#states.partitionsOf(keys), signal);
  }

  async commit(records: readonly WireRecord[], changes: ReadonlyMap<string, string | null>, signal: AbortSignal) {
    const owned = this.#assignment?.snapshot();
    await owned?.checkLoaded(changes);
    const partitions = await this.#states.partitionsOf(changes.keys());
    const check = () => owned?.check(partitions);
    return this.#inTurn(async (): Promise<Refusal | undefined> => {
      try {
        await this.#topics.ensure(topicsOf(records), signal);
        const refusal = await this.#writer.commit({ records, changes, signal, check });
        // The state of a key that was just deleted is known too.
        if (!refusal) await owned?.noteLoaded(changes.keys());
        return refusal;
      } catch (error) {
        this.#topics.forget();
        // Finds out now whether it was a successor or a lost partition, so that no temporary error is reported first.
        check();
        if (isFenced(error)) await this.#lease.producer(signal);
        check();
        throw error;
      }
    });
  }

  async deleteFormer(keys: readonly string[], signal: AbortSignal): Promise<void> {
    const changes = new Map(keys.map((key) => [key, null]));
    await this.#inTurn(() => this.#writer.commit({ records: [], changes, signal }));
  }

  expectsMessage(key: string): boolean {
    return this.messages.has(key) || this.#held.awaitsHandOver(this.#offsets.partitionOf(key));
  }

  /** Rejects if the task has lost its place in the group, and has not rejoined by the deadline. */
  async checkMembership(deadline: number, signal: AbortSignal): Promise<void> {
    await this.#assignment?.check(deadline, signal);
  }

  /** Call once no call or watch is under way. */
  async close(): Promise<void> {
    await Promise.all([
      this.#inTurn(() => this.#lease.release()),
      this.#assignment?.group.close(),
      this.messages.close().then(() => this.#held.withdraw()),
    ]);
    await this.#states.close();
  }

  #group(): Group {
    const { name, context } = this.connection;
    return new Group(context, name, {
      changed: () => this.#assignment?.update(),
      whenIdle: (giveUp) =>
        this.#inTurn(async () => {
          giveUp();
          // If this fails, the next owner fences us, which only costs a reload.
          await this.#lease.publish(AbortSignal.timeout(CALL_MS)).catch(() => {});
        }),
      fatal: (error) => this.fail(kafkaError(context.kafka, 'store', `stay in the group ${groupOf(name)}`, error)),
    });
  }

  /** Fences whoever could still write our feeds, an earlier producer of our own included. */
  async #fenceOthers(signal: AbortSignal): Promise<void> {
    await this.#inTurn(() => {
      // Claiming partitions that are known to be lost would fence their new owner for nothing.
      this.#assignment?.update();
      return this.#lease.producer(signal);
    });
  }

  /** Notices messages, changes to the feed list, a successor, differing configs and lost records even when there is nothing to commit. */
  #watch(watches: Calls): void {
    const { listener } = this.options;
    const { kafka, log } = this.connection.context;
    const disagreement = watchFeedLists(kafka.feedListGraceMs ?? DEFAULT_GRACE_MS);
    const watchClaims = async (signal: AbortSignal) => {
      await this.#offsets.control.refresh(signal);
      this.#lease.verify();
      if (!this.#assignment) return;
      await this.#fenceOthers(signal);
      const message = disagreement(this.#feedLists(), performance.now());
      if (message) listener.warning({ code: 'feed-lists', url: '', message });
    };
    const watchLosses = async (signal: AbortSignal) => {
      const cut = await this.#offsets.watch(signal);
      if (cut.length > 0) await this.#inTurn(() => this.#states.endChains(cut));
    };
    const failed = (error: unknown) => {
      if (error instanceof RssSourceError && ['fenced', 'store'].includes(error.code)) this.fail(error);
      // An outage is reported by `unreachable` and the health check.
      else log.debug(kafkaError(kafka, 'store', `watch ${this.#offsets.topic}`, error).message);
    };
    watches.repeat(EVERY_MS.messages, (signal) => this.messages.collect(signal), failed, 0);
    const { denials } = this.connection.cluster;
    watches.repeat(EVERY_MS.held, (signal) => denials.guard('hold', () => this.#held.update(signal)), failed);
    watches.repeat(EVERY_MS.claims, watchClaims, failed);
    watches.repeat(EVERY_MS.lostRecords, watchLosses, failed);
  }

  /** The list of each process that has partitions, by owner. */
  #feedLists(): Map<string, FeedListDigest> {
    const { claims, partitionClaims } = this.#offsets.control.contents;
    const lists = new Map<string, FeedListDigest>();
    for (const [id, { owner }] of claims) {
      const list = partitionClaims.get(id);
      if (list?.partitions.length) lists.set(owner, list);
    }
    return lists;
  }
}
