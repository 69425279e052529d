import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LibrdKafkaError, Producer } from '@confluentinc/kafka-javascript';
import type { WireRecord } from '../types/link.js';
import { CODES, hasCode } from './client.js';
import type { PlacedRecord } from './cluster.js';
import { CALL_MS, type Connection, type Context, isUnanswered, openProducer } from './connection.js';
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
      // The records that were merely dropped along with the failed one may be reported first.
      if (error && (!this.#undelivered || (this.#undelivered.code < 0 && error.code > 0))) this.#undelivered = error;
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
      if (!hasCode(error, CODES.state)) throw error;
      await flush(connection, CALL_MS, signal);
      throw this.#undelivered ?? error;
    }
    await flush(connection, this.#timeoutMs, signal);
    if (this.#undelivered) throw this.#undelivered;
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
      return true;
    } catch {
      return false;
    }
  }

  close(): Promise<void> {
    return this.connection.close();
  }
}
