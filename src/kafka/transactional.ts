import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LibrdKafkaError, Producer } from '@confluentinc/kafka-javascript';
import type { WireRecord } from '../types/link.js';
import { CODES, hasCode } from './client.js';
import type { PlacedRecord } from './cluster.js';
import { type Connection, type Context, isUnanswered, openProducer } from './connection.js';
import { PRODUCER_DEFAULTS, sizeProperties } from './limits.js';
import { flush, isTooLarge, produce, queueAll } from './produce.js';
import { rawProperty } from './properties.js';

const DEFAULT_TIMEOUT_MS = 10_000;
/** A new cluster first has to create its transaction log. */
const INIT_MS = 25_000;

const isRetriable = (error: unknown) => (error as Partial<LibrdKafkaError>).isRetriable === true;

/** A producer with a transactional id. */
export class Transactional {
  readonly connection: Connection<Producer>;
  /** The topics that refused a batch of the last transaction as too large. */
  readonly tooLarge = new Set<string>();
  readonly #timeoutMs: number;
  readonly #introduced = new Set<string>();
  #undelivered?: LibrdKafkaError;

  private constructor(connection: Connection<Producer>, timeoutMs: number) {
    this.connection = connection;
    this.#timeoutMs = timeoutMs;
    connection.client.on('delivery-report', (error, { topic }) => {
      if (isTooLarge(error)) this.tooLarge.add(topic);
      this.#undelivered ??= error;
    });
  }

  /** Takes over the id: a producer that had it is fenced, and its transaction has ended when this resolves. */
  static async open(context: Context, id: string, batchBytes: number, signal?: AbortSignal): Promise<Transactional> {
    const timeoutMs = Number(rawProperty(context.kafka, 'producer', 'transaction.timeout.ms') ?? DEFAULT_TIMEOUT_MS);
    const connection = await openProducer(context, PRODUCER_DEFAULTS, {
      ...sizeProperties(context.kafka, batchBytes),
      'transactional.id': id,
      'transaction.timeout.ms': timeoutMs,
      // A record that arrives then costs nothing on the event loop.
      dr_cb: true,
      'delivery.report.only.error': true,
    });
    try {
      // With no broker up yet, the client would wait half a second before it looks for the coordinator again.
      await connection.metadata(INIT_MS, signal);
      await connection.persist({ timeoutMs: INIT_MS, signal, again: isRetriable }, (ms, done) =>
        connection.client.initTransactions(ms, done),
      );
      return new Transactional(connection, timeoutMs);
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** Begins a transaction, and resolves once the brokers hold all its records. */
  async send(
    records: readonly WireRecord[],
    states: { topic: string; records: readonly PlacedRecord[] },
    signal?: AbortSignal,
  ) {
    const { connection } = this;
    const { client } = connection;
    this.#undelivered = undefined;
    this.tooLarge.clear();
    for (const topic of new Set([states, ...records].map(({ topic }) => topic))) {
      // Left to itself, the client looks up a new topic only once a second.
      if (!this.#introduced.has(topic)) await connection.metadata(this.#timeoutMs, signal, topic);
      this.#introduced.add(topic);
    }
    await connection.call((done) => client.beginTransaction(done));
    try {
      await queueAll(connection, records, (record) => produce(client, record));
      await queueAll(connection, states.records, ({ partition, value, key }) =>
        client.produce(states.topic, partition, value, key),
      );
    } catch (error) {
      // Once a record has failed, the client takes no more and says only that its state is wrong.
      throw hasCode(error, CODES.state) ? await this.#failure() : error;
    }
    await flush(connection, this.#timeoutMs, signal);
    if (this.#undelivered) throw await this.#failure();
  }

  /** Why the transaction failed. Most records report only that they were dropped; a refused `begin` tells the cause. */
  async #failure(): Promise<unknown> {
    const refusal = await this.connection
      .call((done) => this.connection.client.beginTransaction(done))
      .catch((error) => error);
    return hasCode(refusal, CODES.state) ? (this.#undelivered ?? refusal) : refusal;
  }

  /** After a rejection the outcome is unknown. */
  async commit(signal?: AbortSignal): Promise<void> {
    const again = (error: unknown) => isRetriable(error) && isUnanswered(error);
    await this.connection.persist({ timeoutMs: this.#timeoutMs, signal, again }, (ms, done) =>
      this.connection.client.commitTransaction(ms, done),
    );
  }

  /** Resolves with whether the producer can go on to another transaction. */
  async abort(timeoutMs: number): Promise<boolean> {
    try {
      await this.connection.persist({ timeoutMs }, (ms, done) => this.connection.client.abortTransaction(ms, done));
      await nextTurn();
      // After a record has failed, the client's sequence numbers can be wrong in its next transaction.
      return this.#undelivered === undefined;
    } catch {
      return false;
    }
  }

  close(): Promise<void> {
    return this.connection.close();
  }
}
