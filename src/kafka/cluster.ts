import { setTimeout as sleep } from 'node:timers/promises';
import type {
  GroupOverview,
  IAdminClient,
  ListOffsetsResult,
  NewTopic,
  Producer,
  TopicDescription,
} from '@confluentinc/kafka-javascript';
import { CODES, codeOf, hasCode, isDenied, loadAddon } from './client.js';
import { CALL_MS, type Connection, type Context, isUnanswered, openProducer, reach } from './connection.js';

/** The offset of a partition's first record, and the one after its last, committed or not. */
export interface Span {
  low: number;
  high: number;
}

/** A record for a partition of our choosing, or with `null` of the client's. */
export interface PlacedRecord {
  partition: number | null;
  key: string | Buffer | null;
  value: Buffer | null;
  headers?: Record<string, string | Buffer>[];
}

const ANSWER_MS = 15_000;
const RETRY_PAUSE_MS = 100;
/** Dead and empty. */
const IDLE_GROUP_STATES: number[] = [4, 5];
const EARLIEST = -2;
const LATEST = -1;

/** A connection for questions about the cluster, and for writes outside any transaction. */
export class Cluster {
  readonly #connection: Connection<Producer>;
  readonly #admin: IAdminClient;

  private constructor(connection: Connection<Producer>, admin: IAdminClient) {
    this.#connection = connection;
    this.#admin = admin;
    connection.client.on('delivery-report', (error, { opaque, offset }) => opaque(error, offset));
  }

  /** Rejects with the cause if no broker lets us in. */
  static async open(context: Context, signal?: AbortSignal): Promise<Cluster> {
    const { AdminClient } = await loadAddon(context.kafka);
    const connection = await openProducer(
      context,
      {},
      // One request at a time keeps retries in order without a producer id, which a reader's ACLs would not grant.
      { dr_cb: true, acks: -1, 'max.in.flight': 1, 'linger.ms': 0, 'message.timeout.ms': ANSWER_MS },
    );
    // An admin client of its own would be freed on the event loop. This one copies the producer's lock, so it has to
    // be made while no call holds that.
    const cluster = new Cluster(connection, AdminClient.createFrom(connection.client));
    await reach(connection, signal);
    return cluster;
  }

  get context(): Context {
    return this.#connection.context;
  }

  async check(timeoutMs: number, signal: AbortSignal): Promise<void> {
    await this.#connection.metadata(timeoutMs, signal);
  }

  /** Whether any broker lists the topic. Unlike `describe`, this does not need to know the controller. */
  async lists(topic: string, signal?: AbortSignal): Promise<boolean> {
    const { topics } = await this.#connection.metadata(ANSWER_MS, signal, topic);
    return topics.some(({ name, partitions }) => name === topic && partitions.length > 0);
  }

  /** A topic's id and number of partitions, or nothing if it does not exist. Never creates it. */
  async describe(topic: string, signal?: AbortSignal): Promise<{ id: string; partitions: number } | undefined> {
    const [found] = await this.#connection.persist<TopicDescription[]>({ timeoutMs: ANSWER_MS, signal }, (ms, done) =>
      this.#admin.describeTopics([topic], { timeout: ms }, done),
    );
    if (!found || hasCode(found.error, CODES.unknownTopic)) return undefined;
    if (found.error) throw found.error;
    const { mostSignificantBits, leastSignificantBits } = found.topicId;
    const halves = [mostSignificantBits, leastSignificantBits].map((half) => BigInt.asUintN(64, half).toString(16));
    return { id: halves.join('-'), partitions: found.partitions.length };
  }

  /** Resolves with false if somebody else was first. */
  async create(topic: NewTopic, signal?: AbortSignal): Promise<boolean> {
    let attempts = 0;
    try {
      await this.#connection.persist({ timeoutMs: ANSWER_MS, signal }, (ms, done) => {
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
    const lows = await this.#offsets(topic, partitions, EARLIEST, signal);
    const highs = await this.#offsets(topic, partitions, LATEST, signal);
    return new Map(partitions.map((at) => [at, { low: lows.get(at) ?? 0, high: highs.get(at) ?? 0 }]));
  }

  async #offsets(topic: string, partitions: readonly number[], timestamp: number, signal?: AbortSignal) {
    const asked = partitions.map((partition) => ({ topic, partition, offset: { timestamp } }));
    // A partition that is new or changing its leader fails in many ways, all of them passing.
    const isPassing = (error: unknown) => codeOf(error) !== undefined && !isDenied(error);
    const ask = (ms: number, done: (error: unknown, results?: ListOffsetsResult[]) => void) =>
      this.#admin.listOffsets(asked, { timeout: ms, isolationLevel: 0 }, (error, results) => {
        const unanswered = results?.length !== asked.length || results.some(({ offset }) => offset < 0);
        const incomplete = unanswered && { code: CODES.timedOut, message: `No broker answers for ${topic}` };
        done(error ?? results.find((result) => result.error)?.error ?? incomplete, results);
      });
    for (const deadline = performance.now() + ANSWER_MS; ; await sleep(RETRY_PAUSE_MS)) {
      try {
        const results = await this.#connection.persist({ timeoutMs: CALL_MS, signal, again: () => false }, ask);
        return new Map(results.map(({ partition, offset }) => [partition, offset]));
      } catch (error) {
        if (!isPassing(error) || performance.now() > deadline) throw error;
        // The client would go on asking the leader of before a restart, in that leader's epoch.
        await this.#connection.metadata(deadline - performance.now(), signal, topic);
      }
    }
  }

  /** Whether a group has members. The addon's `describeGroups` crashes the process when a broker answers with an error. */
  async isInUse(group: string, signal?: AbortSignal): Promise<boolean> {
    const { groups } = await this.#connection.persist<{ groups: GroupOverview[] }>(
      { timeoutMs: ANSWER_MS, signal },
      (ms, done) => this.#admin.listGroups({ timeout: ms }, (error, result) => done(error ?? result.errors[0], result)),
    );
    return groups.some(({ groupId, state }) => groupId === group && !IDLE_GROUP_STATES.includes(state));
  }

  /** Writes records outside any transaction, and resolves with their offsets once all are durable. */
  async write(topic: string, records: readonly PlacedRecord[], signal?: AbortSignal, timeoutMs = 2 * ANSWER_MS) {
    if (records.length === 0) return [];
    const connection = this.#connection;
    const { client } = connection;
    await connection.metadata(timeoutMs, signal, topic);
    const reports: Promise<{ error: unknown; offset: number }>[] = [];
    await connection.call((done) => {
      for (const { partition, key, value, headers } of records) {
        let report: (error: unknown, offset: number) => void = () => {};
        reports.push(
          new Promise((resolve) => {
            report = (error, offset) => resolve({ error, offset });
          }),
        );
        client.produce(topic, partition, value, key, null, report, headers);
      }
      done(null);
    });
    await connection.persist({ timeoutMs, signal, again: isUnanswered }, (ms, done) => client.flush(ms, done));
    const results = await connection.call<Awaited<(typeof reports)[number]>[]>((done) =>
      Promise.all(reports).then((all) => done(null, all)),
    );
    const failed = results.find(({ error }) => error);
    if (failed) throw connection.explain(failed.error);
    return results.map(({ offset }) => offset);
  }

  close(): Promise<void> {
    return this.#connection.close();
  }
}
