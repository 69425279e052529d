import pLimit from 'p-limit';
import { StateBlockedError } from '../../runtime/errors.js';
import { nextSlice, runInSlices, sliceSpent } from '../../runtime/slices.js';
import type { LogEnd } from '../client/cluster.js';
import { type RawRecord, Reader } from '../client/reader.js';
import { CONTROL_PARTITION, groupOf, hasLostRecords, type PlacedRecord } from './format.js';
import { History } from './history.js';
import type { OffsetsTopic } from './offsets-topic.js';
import { OpenTransactions } from './open-transactions.js';
import { type ChainRights, PartitionWriter } from './partition-writer.js';
import { Snapshot } from './snapshot.js';
import { isWorthChaining } from './state-records.js';
import { nameKeys } from './unreadable.js';

/** Long enough to serve the batches of one start; the source keeps the state itself from then on. */
const KEEP_MS = 10_000;
/** How long a load waits for an open transaction: much longer than a commit usually takes. */
const PATIENCE_MS = 3000;
const SMALLEST_PART = 128;

type Changes = ReadonlyMap<string, string | null>;
type Ends = ReadonlyMap<number, LogEnd>;

/** What a load found. A key that is in none of these has no state. */
interface LoadedStates {
  states: Map<string, string>;
  /** The keys whose records do not add up. */
  damaged: string[];
  /** The keys whose partitions cannot be read now. */
  blocked: Map<string, StateBlockedError>;
}

/**
 * Reads and encodes the state of keys. One call at a time, but for `catchUp`.
 *
 * Only a task, which has fenced all other tasks that could write its keys, writes chains. A partition can lose its last
 * records when its leader changes or restarts, and either gives the leader a new epoch. So a chain is continued only in
 * the epoch in which it was written or read.
 */
export class States {
  readonly openTransactions: OpenTransactions;
  /** Each expires on its own, or one feed that is loaded again and again would keep a copy of every state. */
  readonly #snapshots = new Map<number, { snapshot: Snapshot; expiry: NodeJS.Timeout }>();
  /** For each partition that has been read. */
  readonly #writers = new Map<number, PartitionWriter>();
  readonly #reader: Reader;
  readonly #inTurn = pLimit(1);

  constructor(
    protected readonly offsets: OffsetsTopic,
    patienceMs = PATIENCE_MS,
  ) {
    this.openTransactions = new OpenTransactions(offsets, patienceMs);
    this.#reader = new Reader(offsets.cluster.context, groupOf(offsets.name), 'read_committed');
  }

  /**
   * The committed state of the keys, once every transaction now open on their partitions has ended. Chains are
   * continued in the partitions that this task `owns`, and has done since before the call. Without `fallsBack`, a
   * broken chain counts as damaged.
   */
  async load(
    keys: readonly string[],
    signal?: AbortSignal,
    { owns = (_partition: number): boolean => false, fallsBack = true } = {},
  ): Promise<LoadedStates> {
    const { snapshots, errors } = await this.catchUp(await this.partitionsOf(keys), signal);
    const loaded: LoadedStates = { states: new Map(), damaged: [], blocked: new Map() };
    const broken = await runInSlices(this.#decode(keys, snapshots, owns, loaded));
    for (const key of errors.size > 0 ? keys : []) {
      const error = errors.get(this.offsets.partitionOf(key));
      if (error) loaded.blocked.set(key, error);
    }
    if (!fallsBack) loaded.damaged = loaded.damaged.concat(broken);
    else if (broken.length > 0) await this.#fallBack(broken, snapshots, loaded, signal);
    return loaded;
  }

  /** Adds to `loaded`, and gives the keys whose chains are broken. */
  *#decode(
    keys: readonly string[],
    snapshots: ReadonlyMap<number, Snapshot>,
    owns: (partition: number) => boolean,
    loaded: LoadedStates,
  ) {
    const broken: string[] = [];
    for (const key of keys) {
      const partition = this.offsets.partitionOf(key);
      const snapshot = snapshots.get(partition);
      const found = snapshot && (yield* snapshot.stateOf(key));
      const decoded = typeof found === 'object' ? found : undefined;
      if (decoded) loaded.states.set(key, decoded.state);
      if (found === 'damaged') loaded.damaged.push(key);
      if (found === 'broken') broken.push(key);
      yield* this.writerOf(key).resume(key, owns(partition) ? decoded : undefined, snapshot?.epoch);
      yield;
    }
    return broken;
  }

  /** Adds the last whole states of broken chains to `loaded`. A snapshot has no history, so this reads the log again. */
  async #fallBack(
    keys: readonly string[],
    snapshots: ReadonlyMap<number, Snapshot>,
    loaded: LoadedStates,
    signal?: AbortSignal,
  ): Promise<void> {
    const { topic } = this.offsets;
    const history = new History(keys);
    const cursors = (await this.partitionsOf(keys)).map((partition) => {
      const { low, position } = snapshots.get(partition) as Snapshot;
      return { partition, from: low, to: position };
    });
    const take = ({ key, value }: RawRecord) => history.take(key?.toString() ?? '', value);
    await this.#inTurn(() => this.#reader.read(topic, cursors, take, signal));

    const recovered: string[] = [];
    for (const key of keys) {
      const found = await runInSlices(history.lastWholeState(key));
      if (found === 'damaged') loaded.damaged.push(key);
      else {
        recovered.push(key);
        if (found.state !== undefined) loaded.states.set(key, found.state);
      }
    }
    if (recovered.length > 0) this.offsets.warn(fallBackWarning(topic, recovered));
  }

  async partitionsOf(keys: Iterable<string>): Promise<number[]> {
    const partitions = new Set<number>();
    for (const key of keys) {
      if (partitions.add(this.offsets.partitionOf(key)).size === this.offsets.partitions) break;
      if (sliceSpent()) await nextSlice();
    }
    return [...partitions];
  }

  /** Reads partitions to their end, from where the last read stopped. Each gets a snapshot, or an error if it is blocked. */
  async catchUp(partitions: readonly number[], signal?: AbortSignal) {
    // This wait takes no turn, so that it holds up no read of another partition.
    const { readable, blocked } = await this.openTransactions.wait(partitions, signal);
    const errors = new Map([...blocked].map(([at, offset]) => [at, blockedError(this.offsets.topic, at, offset)]));
    const snapshots =
      readable.size > 0 ? await this.#inTurn(() => this.#read(readable, signal)) : new Map<number, Snapshot>();
    return { snapshots, errors };
  }

  async #read(ends: Ends, signal?: AbortSignal): Promise<Map<number, Snapshot>> {
    const { cluster, topic } = this.offsets;
    const snapshots = new Map<number, Snapshot>();
    const lows = await cluster.starts(topic, [...ends.keys()], signal);
    const cursors = [...ends].map(([partition, { offset: to, epoch }]) => {
      const low = lows.get(partition) ?? 0;
      const kept = this.#snapshots.get(partition)?.snapshot;
      const isValid = kept?.low === low && kept.epoch === epoch && kept.position <= to;
      const snapshot = isValid ? kept : new Snapshot(low, epoch, partition === CONTROL_PARTITION);
      snapshots.set(partition, snapshot);
      return { partition, from: snapshot.position, to };
    });
    const snapshotOf = (partition: number) => snapshots.get(partition) as Snapshot;
    const take = ({ partition, key, value }: RawRecord) => snapshotOf(partition).take(key?.toString() ?? '', value);
    await this.#reader.read(topic, cursors, take, signal);

    const lost = new Map([...snapshots].filter(([, { marker, low }]) => !marker || hasLostRecords(marker, low)));
    // A loss that is accepted here is no news to the watch for losses.
    this.endChains(lost.keys());
    if (lost.size > 0) await this.offsets.reportLoss(lost, signal);

    for (const { partition, from } of cursors) {
      const snapshot = snapshotOf(partition);
      const writer = this.#writers.get(partition) ?? new PartitionWriter(partition);
      writer.count(snapshot);
      this.offsets.unreadable.report(partition, snapshot.unreadable);
      snapshot.position = from;
      snapshot.hasLoss = lost.has(partition) || snapshot.marker?.low !== 0;
      this.#keep(partition, snapshot);
      this.#writers.set(partition, writer);
      if (sliceSpent()) await nextSlice();
    }
    return snapshots;
  }

  /**
   * The records that make the changes. Once the brokers hold them, `isSafe` tells whether they may be committed or
   * have to be made again. Call `committed` when they are.
   */
  async encode(changes: Changes, batchBytes: number, signal?: AbortSignal, rights: ChainRights = 'write') {
    const unread = (await this.partitionsOf(changes.keys())).filter((partition) => !this.#writers.has(partition));
    await this.catchUp(unread, signal);
    const { cluster, topic } = this.offsets;
    const endsOf = (partitions: number[]) => cluster.ends(topic, partitions, 'read_uncommitted', signal);
    const chained = rights === 'write' ? [...changes].filter(([, state]) => isWorthChaining(state)) : [];
    const before = await endsOf(await this.partitionsOf(chained.map(([key]) => key)));
    const partBytes = Math.max(SMALLEST_PART, Math.floor(batchBytes / 2));
    const { records, edited, whenCommitted } = await runInSlices(this.#encode(changes, partBytes, rights, before));
    return {
      records: this.offsets.addressed(records),
      // A leader that was elected meanwhile may have taken an edit without having the records before it.
      isSafe: async () => [...(await endsOf([...edited]))].every(([at, { epoch }]) => epoch === before.get(at)?.epoch),
      committed() {
        for (const committed of whenCommitted) committed();
      },
    };
  }

  *#encode(changes: Changes, partBytes: number, rights: ChainRights, ends: Ends) {
    const records: PlacedRecord[] = [];
    const edited = new Set<number>();
    const whenCommitted: (() => void)[] = [];
    for (const [key, state] of changes) {
      const partition = this.offsets.partitionOf(key);
      const epoch = ends.get(partition)?.epoch;
      const encoded = yield* this.writerOf(key).encode(key, state, { partBytes, rights, epoch });
      for (const record of encoded.records) records.push(record);
      if (encoded.isEdit) edited.add(partition);
      whenCommitted.push(encoded.committed);
      yield;
    }
    return { records, edited, whenCommitted };
  }

  /** For partitions that somebody else may write from now on. */
  forget(partitions: Iterable<number>): void {
    for (const partition of partitions) {
      this.#drop(partition);
      this.#writers.delete(partition);
    }
  }

  /** For partitions that have lost records or may have, by default all. Their next reads and writes rely on none. */
  endChains(partitions: Iterable<number> = this.#writers.keys()): void {
    for (const partition of partitions) {
      this.#drop(partition);
      this.#writers.get(partition)?.endChains();
    }
  }

  close(): Promise<void> {
    this.forget([...this.#writers.keys()]);
    return this.#reader.close();
  }

  /** A partition that is blocked, or was forgotten meanwhile, gets a writer that knows nothing and is not kept. */
  protected writerOf(key: string): PartitionWriter {
    const partition = this.offsets.partitionOf(key);
    return this.#writers.get(partition) ?? new PartitionWriter(partition);
  }

  #keep(partition: number, snapshot: Snapshot): void {
    this.#drop(partition);
    this.#snapshots.set(partition, { snapshot, expiry: setTimeout(() => this.#drop(partition), KEEP_MS).unref() });
  }

  #drop(partition: number): void {
    clearTimeout(this.#snapshots.get(partition)?.expiry);
    this.#snapshots.delete(partition);
  }
}

function blockedError(topic: string, partition: number, offset: number): StateBlockedError {
  return new StateBlockedError(
    `Partition ${partition} of ${topic} cannot be read until the open transaction at its offset ${offset} ends. ` +
      'If it lasts, find its producer with kafka-transactions.sh describe-producers.',
  );
}

function fallBackWarning(topic: string, keys: readonly string[]): string {
  return (
    `The latest state of ${nameKeys(keys)} in ${topic} is incomplete, as after a broker has lost ` +
    'acknowledged writes. Each goes back to its last whole state, or to its startFrom if it has none, so items may ' +
    'be sent again.'
  );
}
