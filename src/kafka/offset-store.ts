import { randomBytes } from 'node:crypto';
import type { KafkaOptions } from '../config/kafka.js';
import { problemsOf, refuse } from '../config/problems.js';
import { sourceSchema } from '../config/schema.js';
import type { OwnerMessage } from '../deliver/link.js';
import { createLog } from '../runtime/log.js';
import type { Logger, OffsetStore } from '../types/adapters.js';
import type { Context } from './client/client.js';
import { Calls, Lazy } from './client/lifetime.js';
import { TransactionalProducer } from './client/producer.js';
import { initialBatchBytes } from './client/sizes.js';
import { type Connection, connectionToStore } from './connection.js';
import { listLogOf } from './list-log.js';
import { type ProducerSupply, TransactionWriter } from './state/commit.js';
import { groupOf } from './state/format.js';
import { GuestStates } from './state/guest-states.js';
import { Messages } from './state/messages.js';

/** Which offsets topic a stand-alone store works on. */
export interface KafkaOffsetStoreOptions {
  /** The source's name; the state is in the topic `<name>.offsets`. */
  name: string;
  kafka: KafkaOptions;
  /** @defaultValue warnings and errors to stderr */
  logger?: Logger;
}

const optionsSchema = sourceSchema
  .pick({ name: true, kafka: true, logger: true })
  .required({ name: true, kafka: true });

/** A save of more than this goes in several transactions, each well within the time-out. */
const TRANSACTION_BYTES = 8 * 1024 * 1024;
const TRANSACTION_KEYS = 20_000;

/** A property, so that a store which is spread into another keeps it. */
const CONNECTION = Symbol('connection');

/** The feed list and hand-overs of the source `name`, if the store is its offsets topic, for as long as that is open. */
export function besideStore(store: OffsetStore, name: string) {
  const connection: Connection | undefined = Reflect.get(store, CONNECTION);
  if (connection?.name !== name) return undefined;
  const { signal } = new AbortController();
  return {
    log: listLogOf(connection),
    logger: connection.context.log,
    /** The hand-overs that wait for the wanted state keys, oldest first. */
    async readHandOvers(wants: (key: string) => boolean): Promise<OwnerMessage[]> {
      const found: OwnerMessage[] = [];
      const listener = { wants, message: (message: OwnerMessage) => void found.push(message) };
      const read = () => new Messages(connection.offsets, listener, () => found).read(signal);
      await connection.read({ doing: 'read the hand-overs in' }, read);
      return found;
    },
    writeHandOvers: (handOvers: readonly OwnerMessage[]) =>
      connection.write({ doing: 'write the hand-overs to' }, () => {
        const messages = new Messages(connection.offsets, { wants: () => false, message() {} }, () => undefined);
        return messages.send(handOvers, signal).finally(() => messages.close());
      }),
  };
}

/** Producers that claim nothing, and so fence nobody but each other. */
function unclaimedProducers(context: Context, name: string): ProducerSupply {
  const id = `${groupOf(name)}.store.${randomBytes(8).toString('hex')}`;
  const producer = new Lazy((signal) => TransactionalProducer.open(context, id, supply.batchBytes, signal));
  const supply: ProducerSupply = {
    batchBytes: initialBatchBytes(context.kafka),
    producer: (signal) => producer.get(signal),
    discard: () => producer.close(),
  };
  return supply;
}

function* inTransactions(changes: ReadonlyMap<string, string | null>) {
  let batch = new Map<string, string | null>();
  let bytes = 0;
  for (const [key, state] of changes) {
    batch.set(key, state);
    bytes += key.length + (state?.length ?? 0);
    if (bytes < TRANSACTION_BYTES && batch.size < TRANSACTION_KEYS) continue;
    yield batch;
    batch = new Map();
    bytes = 0;
  }
  if (batch.size > 0) yield batch;
}

/**
 * The state in a source's offsets topic as an `OffsetStore`: for copying it, or for keeping other keys beside it. It
 * does not join the source's group or fence its tasks, so write a feed's key only while no source polls that feed.
 * The topic is created by the first `save`, never by `load`. A source given this store delivers at least once.
 * While a transaction is open on a key's partition, `load` waits for 75 s or more, and then rejects for all keys.
 */
export function createKafkaOffsetStore(options: KafkaOffsetStoreOptions): OffsetStore {
  refuse(problemsOf(optionsSchema, options));
  const { name, kafka } = options;
  const connection = connectionToStore(name, { kafka, log: createLog(options.logger) });
  const { offsets } = connection;
  const supply = unclaimedProducers(connection.context, name);
  const stored = new Lazy(async () => new GuestStates(offsets));
  let calls = new Calls();

  const load = async (keys: readonly string[], signal: AbortSignal) => (await stored.get()).loadAll(keys, signal);

  async function save(changes: ReadonlyMap<string, string | null>, signal: AbortSignal) {
    const states = await stored.get();
    await states.catchUp(await states.partitionsOf(changes.keys()), signal);
    const writer = new TransactionWriter(supply, states, offsets);
    for (const batch of inTransactions(changes)) await writer.commit({ records: [], changes: batch, signal });
  }

  return {
    ...{ [CONNECTION]: connection },
    open: (call) => calls.run(call?.signal, async (signal) => void (await connection.open(signal))),
    load: (keys, call) =>
      calls.run(call?.signal, async (signal) => {
        return (await connection.read({ doing: 'load state from', signal }, () => load(keys, signal))) ?? new Map();
      }),
    save: (changes, call) =>
      calls.run(call?.signal, async (signal) => {
        if (changes.size > 0) await connection.write({ doing: 'save state to', signal }, () => save(changes, signal));
      }),
    async close() {
      await calls.end();
      await Promise.all([supply.discard(), stored.close(), connection.close()]);
      calls = new Calls();
    },
  };
}
