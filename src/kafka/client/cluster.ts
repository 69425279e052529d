import { setTimeout as sleep } from 'node:timers/promises';
import type {
  GroupOverview,
  IAdminClient,
  ListOffsetsResult,
  NewTopic,
  TopicDescription,
} from '@confluentinc/kafka-javascript';
import { CALL_MS, type Client, type Context, type RetryOptions } from './client.js';
import { Denials } from './denials.js';
import { CODES, codeOf, hasCode, isDenied, kafkaError } from './errors.js';
import { Producer } from './producer.js';

/** The offset of a partition's first record, and the one after its last, committed or not. */
export interface Span {
  low: number;
  high: number;
  /** Of its leader. */
  epoch?: number;
}

/** The offset after a partition's last record, and its leader's epoch where the cluster has those. */
export interface LogEnd {
  offset: number;
  epoch: number | undefined;
}

export type Isolation = keyof typeof ISOLATION_LEVELS;

/** A topic that exists. */
export interface Topic {
  /** Absent where the cluster has no topic ids. */
  id: string | undefined;
  partitions: number;
  /** Of the partition that has the fewest. */
  replicas: number;
}

/** What the client makes of a missing topic id. */
export const NO_TOPIC_ID = '0-0';

const ANSWER_MS = 15_000;
const RETRY_PAUSE_MS = 100;
const NEW_TOPIC_PAUSE_MS = 20;
/** Dead and empty. */
const IDLE_GROUP_STATES: number[] = [4, 5];
const EARLIEST = -2;
const LATEST = -1;
const ISOLATION_LEVELS = { read_uncommitted: 0, read_committed: 1 };

/** Gives nothing if the topic does not exist, and never creates it. */
export async function describeTopic(
  client: Pick<Client<never>, 'retry'>,
  admin: IAdminClient,
  topic: string,
  options: RetryOptions,
): Promise<Topic | undefined> {
  const [found] = await client.retry<TopicDescription[]>(options, (ms, done) =>
    admin.describeTopics([topic], { timeout: ms }, done),
  );
  if (!found || hasCode(found.error, CODES.unknownTopic)) return undefined;
  if (found.error) throw found.error;
  const { mostSignificantBits, leastSignificantBits } = found.topicId;
  const halves = [mostSignificantBits, leastSignificantBits].map((half) => BigInt.asUintN(64, half).toString(16));
  const replicas = found.partitions.reduce((least, { replicas }) => Math.min(least, replicas.length), Infinity);
  const id = halves.join('-');
  return { id: id === NO_TOPIC_ID ? undefined : id, partitions: found.partitions.length, replicas };
}

/** What has a cluster while it is connected. */
export interface Connected {
  readonly context: Context;
  readonly cluster: Cluster;
}

/** Runs `work` with a connection of its own. `doing` reads on from "Could not". */
export async function withCluster<T>(
  context: Context,
  { doing, signal }: { doing: string; signal?: AbortSignal },
  work: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const cluster = await Cluster.open(context, signal);
  try {
    return await work(cluster);
  } catch (error) {
    throw kafkaError(context.kafka, context.code, doing, error);
  } finally {
    await cluster.close();
  }
}

/** Questions about the cluster, and its topics. They share the connection of a producer for small writes. */
export class Cluster {
  readonly context: Context;
  readonly denials = new Denials();
  readonly #client: Producer['client'];
  readonly #admin: IAdminClient;

  private constructor(readonly producer: Producer) {
    this.context = producer.client.context;
    this.#client = producer.client;
    this.#admin = producer.client.createAdmin();
  }

  /** Rejects with the cause if no broker lets us in. */
  static async open(context: Context, signal?: AbortSignal): Promise<Cluster> {
    const cluster = new Cluster(await Producer.open(context));
    await cluster.#client.reach(signal);
    return cluster;
  }

  async check(timeoutMs: number, signal: AbortSignal): Promise<void> {
    await this.#client.metadata(timeoutMs, signal);
  }

  id(signal?: AbortSignal): Promise<string> {
    return this.#client.retry({ timeoutMs: ANSWER_MS, signal }, (ms, done) => this.#client.native.clusterId(ms, done));
  }

  /** How many brokers are up. */
  async brokerCount(signal?: AbortSignal): Promise<number> {
    return (await this.#client.metadata(ANSWER_MS, signal)).brokers.length;
  }

  lists(topic: string, signal?: AbortSignal): Promise<boolean> {
    return this.#client.lists(topic, ANSWER_MS, signal);
  }

  describe(topic: string, signal?: AbortSignal) {
    return describeTopic(this.#client, this.#admin, topic, { timeoutMs: ANSWER_MS, signal });
  }

  /** Waits until the brokers have heard of a topic that was just created. */
  async describeNew(topic: string, signal?: AbortSignal): Promise<Topic> {
    for (const deadline = performance.now() + ANSWER_MS; performance.now() < deadline; ) {
      const found = await this.describe(topic, signal);
      if (found) return found;
      await sleep(NEW_TOPIC_PAUSE_MS);
    }
    throw new Error('the brokers do not list it');
  }

  async delete(topic: string): Promise<void> {
    try {
      await this.#client.retry({ timeoutMs: ANSWER_MS }, (ms, done) => this.#admin.deleteTopic(topic, ms, done));
    } catch (error) {
      if (!hasCode(error, CODES.unknownTopic))
        throw kafkaError(this.context.kafka, this.context.code, `delete ${topic}`, error);
    }
  }

  /** Resolves with false if somebody else was first. */
  async create(topic: NewTopic, signal?: AbortSignal): Promise<boolean> {
    let attempts = 0;
    try {
      await this.#client.retry({ timeoutMs: ANSWER_MS, signal }, (ms, done) => {
        attempts++;
        this.#admin.createTopic(topic, ms, done);
      });
      return true;
    } catch (error) {
      // An attempt that we stopped waiting for has gone through.
      if (hasCode(error, CODES.topicExists)) return attempts > 1;
      throw error;
    }
  }

  async spans(topic: string, partitions: readonly number[], signal?: AbortSignal): Promise<Map<number, Span>> {
    const lows = await this.starts(topic, partitions, signal);
    const ends = await this.ends(topic, partitions, 'read_uncommitted', signal);
    return new Map([...ends].map(([at, { offset, epoch }]) => [at, { low: lows.get(at) ?? 0, high: offset, epoch }]));
  }

  /** The offset of each partition's first record. */
  async starts(topic: string, partitions: readonly number[], signal?: AbortSignal): Promise<Map<number, number>> {
    const results = await this.#offsets(topic, partitions, EARLIEST, 'read_uncommitted', signal);
    return new Map(results.map(({ partition, offset }) => [partition, offset]));
  }

  /** With `read_committed`, a partition ends where its oldest open transaction begins. */
  async ends(topic: string, partitions: readonly number[], isolation: Isolation, signal?: AbortSignal) {
    const results = await this.#offsets(topic, partitions, LATEST, isolation, signal);
    return new Map<number, LogEnd>(
      results.map(({ partition, offset, leaderEpoch }) => [partition, { offset, epoch: leaderEpoch }]),
    );
  }

  async #offsets(
    topic: string,
    partitions: readonly number[],
    timestamp: number,
    isolation: Isolation,
    signal?: AbortSignal,
  ): Promise<ListOffsetsResult[]> {
    if (partitions.length === 0) return [];
    const asked = partitions.map((partition) => ({ topic, partition, offset: { timestamp } }));
    // A partition that is new or changing its leader fails in many ways, all of them temporary.
    const isTransient = (error: unknown) => codeOf(error) !== undefined && !isDenied(error);
    const ask = (ms: number, done: (error: unknown, results?: ListOffsetsResult[]) => void) =>
      this.#admin.listOffsets(asked, { timeout: ms, isolationLevel: ISOLATION_LEVELS[isolation] }, (error, results) => {
        const unanswered = results?.length !== asked.length || results.some(({ offset }) => offset < 0);
        const incomplete = unanswered && { code: CODES.timedOut, message: `No broker answers for ${topic}` };
        done(error ?? results.find((result) => result.error)?.error ?? incomplete, results);
      });
    for (const deadline = performance.now() + ANSWER_MS; ; await sleep(RETRY_PAUSE_MS)) {
      try {
        return await this.#client.retry({ timeoutMs: CALL_MS, signal, again: () => false }, ask);
      } catch (error) {
        if (!isTransient(error) || performance.now() > deadline) throw error;
        // The client would go on asking the leader of before a restart, in that leader's epoch.
        await this.#client.metadata(deadline - performance.now(), signal, topic);
      }
    }
  }

  /** Whether a group has members. The addon's `describeGroups` crashes the process on a broker's error. */
  async isInUse(group: string, signal?: AbortSignal): Promise<boolean> {
    const { groups } = await this.#client.retry<{ groups: GroupOverview[] }>(
      { timeoutMs: ANSWER_MS, signal },
      (ms, done) => this.#admin.listGroups({ timeout: ms }, (error, result) => done(error ?? result.errors[0], result)),
    );
    return groups.some(({ groupId, state }) => groupId === group && !IDLE_GROUP_STATES.includes(state));
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}
