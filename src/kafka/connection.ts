import pLimit from 'p-limit';
import { RssSourceError } from '../runtime/errors.js';
import type { Context } from './client/client.js';
import { Cluster } from './client/cluster.js';
import { kafkaError, stopped } from './client/errors.js';
import { offsetsTopicOf } from './state/format.js';
import { OffsetsTopic } from './state/offsets-topic.js';

/** The task that runs on a connection. It keeps the connection open, and the offsets topic ready for writing. */
interface Holder {
  /** Its name in its claims. */
  owner: string;
  warn(message: string): void;
}

/** One call on the offsets topic. `doing` reads on from "Could not", and up to the topic's name. */
interface OffsetsCall {
  doing: string;
  signal?: AbortSignal;
}

/**
 * The way to a source's cluster and its offsets topic, which its sink, store, mailbox and feed list share. It connects
 * when it is first used, and again after `close`.
 */
export class Connection {
  readonly offsets: OffsetsTopic;
  holder: Holder | undefined;
  readonly #inTurn = pLimit(1);
  #cluster: Cluster | undefined;
  #ready: 'to read' | 'to write' | undefined;

  constructor(
    readonly name: string,
    readonly context: Context,
  ) {
    this.offsets = new OffsetsTopic(this, (message) => (this.holder ?? context.log).warn(message));
  }

  /** Throws unless it is connected. */
  get cluster(): Cluster {
    if (!this.#cluster) throw stopped();
    return this.#cluster;
  }

  open(signal?: AbortSignal): Promise<Cluster> {
    return this.#inTurn(() => this.#connect(signal));
  }

  /** Connects, creates the offsets topic if it is missing, and keeps both for a task until it calls `release`. */
  hold(holder: Holder, signal: AbortSignal): Promise<void> {
    return this.#inTurn(async () => {
      this.holder = holder;
      // Earlier warnings reached only the log.
      this.offsets.unreadable.forget();
      await this.#connect(signal);
      await this.#prepare(signal);
    });
  }

  release(): Promise<void> {
    this.holder = undefined;
    return this.close();
  }

  /** Runs `work` after all earlier calls, unless the offsets topic has never been written to. Creates nothing. */
  read<T>(call: OffsetsCall, work: () => Promise<T>): Promise<T | undefined> {
    return this.#call(call, async () => {
      if (!this.#ready && !(await this.offsets.find(call.signal))) return undefined;
      this.#ready ??= 'to read';
      return work();
    });
  }

  /** Runs `work` after all earlier calls. Creates the offsets topic if it is missing. */
  write<T>(call: OffsetsCall, work: () => Promise<T>): Promise<T> {
    return this.#call(call, async () => {
      if (this.#ready !== 'to write') await this.#prepare(call.signal);
      return work();
    });
  }

  /** Hangs up once the calls under way have ended, unless a task holds the connection. */
  close(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.holder) return;
      const cluster = this.#cluster;
      this.#cluster = undefined;
      this.#ready = undefined;
      await Promise.all([this.offsets.control.close(), cluster?.close()]);
    });
  }

  async #connect(signal?: AbortSignal): Promise<Cluster> {
    if (signal?.aborted) throw stopped();
    try {
      this.#cluster ??= await Cluster.open(this.context, signal);
      return this.#cluster;
    } catch (error) {
      throw kafkaError(this.context.kafka, this.context.code, 'open Kafka', error);
    }
  }

  async #prepare(signal?: AbortSignal): Promise<void> {
    await this.offsets.prepare(signal);
    this.#ready = 'to write';
  }

  #call<T>({ doing, signal }: OffsetsCall, work: () => Promise<T>): Promise<T> {
    return this.#inTurn(async () => {
      try {
        await this.#connect(signal);
        return await work();
      } catch (cause) {
        // The topic may have been deleted. A task must notice that, and not create it again.
        if (!this.holder) this.#ready = undefined;
        const error = kafkaError(this.context.kafka, 'store', `${doing} ${this.offsets.topic}`, cause);
        // A connection that also serves a sink gives its own failures that code.
        throw error.code === 'sink' ? new RssSourceError('store', error.message, { cause: error.cause }) : error;
      }
    });
  }
}

/** A connection that only serves the offsets topic. */
export function connectionToStore(name: string, { kafka, log }: Pick<Context, 'kafka' | 'log'>): Connection {
  return new Connection(name, { kafka, log, code: 'store', topic: offsetsTopicOf(name) });
}
