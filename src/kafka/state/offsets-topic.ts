import { RssSourceError } from '../../runtime/errors.js';
import { type Cluster, type Connected, NO_TOPIC_ID, type Span, type Topic } from '../client/cluster.js';
import { CODES, hasCode } from '../client/errors.js';
import { type OutgoingRecord, Producer } from '../client/producer.js';
import { leastReplicas, SAFE_REPLICAS } from '../client/replicas.js';
import { ensureTopic } from '../client/topics.js';
import { ControlLog } from './control-log.js';
import {
  CONTROL_PARTITION,
  controlRecord,
  hasLostRecords,
  MARKER_KEY,
  offsetsTopicOf,
  type PlacedRecord,
  partitionFor,
  TOPIC_PREFIX,
} from './format.js';
import { UnreadableRecords } from './unreadable.js';

const DEFAULT_PARTITIONS = 32;
/**
 * Only closed segments are compacted; with the broker's 1 GiB and 7 days a restart would read that much. 50 MiB is the
 * least that Confluent Cloud takes.
 */
const SEGMENTS = { 'segment.ms': 24 * 3600 * 1000, 'segment.bytes': [8 * 2 ** 20, 50 * 2 ** 20] };
/** Before Kafka 2.4 a record without a key counted as corrupt. */
const CORRUPT = 2;

const range = (count: number) => [...Array(count).keys()];

/** What the source and the preflight check say of an offsets topic with fewer replicas than it should have. */
export function tooFewReplicas(topic: string, replicas: number, least: number) {
  return {
    message:
      `The offsets topic ${topic} has a replication factor of ${replicas} rather than ${least}. Feeds stop while the ` +
      'brokers that hold it are down, and send their items again if those disks are lost.',
    fix:
      `Raise it to ${least} with kafka-reassign-partitions.sh, or accept it with ` +
      `kafka.offsetsTopic.replicationFactor: ${replicas}.`,
  };
}

/** `<name>.offsets`: its creation, the spread of keys over it, and whether it still has all that was written. */
export class OffsetsTopic {
  readonly name: string;
  readonly topic: string;
  readonly control: ControlLog;
  readonly unreadable: UnreadableRecords;
  /** How many partitions hold state; 0 until the topic has been found. */
  partitions = 0;
  #lows = new Map<number, number>();

  /** Creates and reads nothing yet. */
  constructor(
    private readonly connection: Connected & { name: string },
    readonly warn: (message: string) => void,
  ) {
    this.name = connection.name;
    this.topic = offsetsTopicOf(this.name);
    this.unreadable = new UnreadableRecords(this.topic, warn);
    this.control = new ControlLog(connection, this.name, (keys) =>
      this.unreadable.report(CONTROL_PARTITION, keys, 'control'),
    );
  }

  get cluster(): Cluster {
    return this.connection.cluster;
  }

  /** Writes outside any transaction, and resolves with the records' offsets. */
  write(records: readonly PlacedRecord[], signal?: AbortSignal, timeoutMs?: number): Promise<number[]> {
    return this.cluster.producer.write(this.addressed(records), signal, timeoutMs);
  }

  addressed(records: readonly PlacedRecord[]): OutgoingRecord[] {
    return records.map((record) => ({ topic: this.topic, ...record }));
  }

  partitionOf(key: string): number {
    return partitionFor(key, this.partitions);
  }

  /** Creates the topic if it is missing, and makes it ready for writing. */
  async prepare(signal?: AbortSignal): Promise<void> {
    const {
      config,
      partitions = DEFAULT_PARTITIONS,
      replicationFactor,
    } = this.cluster.context.kafka.offsetsTopic ?? {};
    const options = {
      partitions,
      replicationFactor,
      option: 'kafka.offsetsTopic',
      optionalConfig: SEGMENTS,
      config: { ...config, 'cleanup.policy': 'compact' },
    };
    const found = await ensureTopic(this.cluster, this.topic, options, signal);
    if (found.created) await this.noteCreated(this.topic, found.id, signal);
    if (!(await this.#inspect(found.partitions, signal))) {
      // The control partition comes last, as its marker shows that the others have theirs.
      const others = range(this.partitions).filter((partition) => partition !== CONTROL_PARTITION);
      await this.#mark(others, signal);
      await this.#mark([CONTROL_PARTITION], signal);
    }
    if (found.created) return;
    await this.#testCompaction(signal);
    await this.#checkReplicas(found.replicas, signal);
  }

  /** Makes the topic ready for reading, if it has ever been written to. Creates nothing. */
  async find(signal?: AbortSignal): Promise<boolean> {
    const found = await this.cluster.describe(this.topic, signal);
    return found !== undefined && this.#inspect(found.partitions, signal);
  }

  async noteCreated(topic: string, id: Topic['id'], signal?: AbortSignal): Promise<void> {
    await this.write([controlRecord(TOPIC_PREFIX + topic, { id: id ?? NO_TOPIC_ID })], signal);
  }

  /** Rejects, unless the host accepts the loss; it is then noted, so that only a further one counts. */
  async reportLoss(spans: ReadonlyMap<number, Pick<Span, 'low'>>, signal?: AbortSignal): Promise<void> {
    const loss = this.#lossOf([...spans.keys()]);
    if (!this.cluster.context.kafka.offsetsTopic?.acceptLoss) {
      throw new RssSourceError(
        'store',
        `${loss}, so feeds would send their items again. Set the topic's cleanup.policy to "compact", then start once ` +
          "with kafka.offsetsTopic.acceptLoss: true; add startFrom: 'new' to send nothing twice, at the price of " +
          'missing what those feeds have published in the meantime.',
      );
    }
    this.warn(`${loss}. As acceptLoss is set, feeds whose state is gone begin again at their startFrom.`);
    for (const [partition, { low }] of spans) this.#lows.set(partition, low);
    await this.#mark([...spans.keys()], signal);
  }

  /** Warns when records have been deleted since the last look, and resolves with their partitions. */
  async watch(signal: AbortSignal): Promise<number[]> {
    const spans = await this.cluster.spans(this.topic, range(this.partitions), signal);
    const moved = [...spans].filter(([partition, { low }]) => low > (this.#lows.get(partition) ?? 0));
    const partitions = moved.map(([partition]) => partition);
    if (moved.length === 0) return partitions;
    for (const [partition, { low }] of moved) this.#lows.set(partition, low);
    this.warn(
      `${this.#lossOf(partitions)}. This process goes on from memory, but the next one to ` +
        'load that state will refuse to. Set the topic\'s cleanup.policy to "compact".',
    );
    return partitions;
  }

  #lossOf(partitions: number[]): string {
    return `The offsets topic ${this.topic} has lost records (partition ${partitions.join(', ')}) to retention or deletion`;
  }

  /** Learns the number of partitions in use and looks for losses. Resolves with whether the topic has markers. */
  async #inspect(existing: number, signal?: AbortSignal): Promise<boolean> {
    const [{ marker, unreadable }, spans] = await Promise.all([
      this.control.refresh(signal),
      this.cluster.spans(this.topic, range(existing), signal),
    ]);
    this.#lows = new Map([...spans].map(([partition, { low }]) => [partition, low]));
    const cut = new Map([...spans].filter(([, { low }]) => low > 0));
    const isUnreadable = !marker && unreadable.has(MARKER_KEY);
    const markers = await this.control.markers(isUnreadable || cut.has(CONTROL_PARTITION) ? spans : cut, signal);
    // With a wrong guess at the number of partitions, feeds would seem to have no state.
    if (isUnreadable && markers.size === 0 && existing > 1) {
      throw new RssSourceError(
        'store',
        `No "marker" record of ${this.topic} can be read, so it is unknown which partition holds a feed's state. ` +
          'Upgrade kafka-rss-source, or restore that record.',
      );
    }
    this.partitions = (marker ?? markers.values().next().value)?.partitions ?? existing;
    if (this.partitions > existing) {
      throw new RssSourceError(
        'store',
        `The offsets topic ${this.topic} has ${existing} partitions, but its state was spread over ${this.partitions}. ` +
          'Restore it with its original partitions.',
      );
    }
    const lost = [...cut].filter(([at, { low }]) => at < this.partitions && hasLostRecords(markers.get(at), low));
    if (lost.length > 0) await this.reportLoss(new Map(lost), signal);
    return marker !== undefined || isUnreadable || cut.has(CONTROL_PARTITION);
  }

  async #mark(partitions: readonly number[], signal?: AbortSignal): Promise<void> {
    const marker = (at: number) =>
      controlRecord(MARKER_KEY, { partitions: this.partitions, low: this.#lows.get(at) }, at);
    const markers = partitions.map(marker);
    if (markers.length <= 1) return void (await this.write(markers, signal));
    // One record to a partition has no order to keep, so the writes need not wait for each other.
    const producer = await Producer.open(this.cluster.context, { ordered: false });
    await producer.write(this.addressed(markers), signal).finally(() => producer.close());
  }

  async #checkReplicas(replicas: number, signal?: AbortSignal): Promise<void> {
    const given = this.cluster.context.kafka.offsetsTopic?.replicationFactor;
    if (replicas >= (given ?? SAFE_REPLICAS)) return;
    const least = leastReplicas(await this.cluster.brokerCount(signal), given);
    if (replicas >= least) return;
    const { message, fix } = tooFewReplicas(this.topic, replicas, least);
    this.warn(`${message} ${fix}`);
  }

  /** The client cannot read a topic's config, but only a compacted topic turns away a record without a key. */
  async #testCompaction(signal?: AbortSignal): Promise<void> {
    const { topics } = this.control.contents;
    if (topics.has(this.topic)) return;
    // Redpanda takes such a record either way, and names itself in its cluster id.
    if ((await this.cluster.id(signal)).startsWith('redpanda.')) return;
    try {
      await this.write([{ partition: CONTROL_PARTITION, key: null, value: Buffer.of() }], signal);
    } catch (error) {
      if (hasCode(error, CODES.invalidRecord, CORRUPT)) return;
      throw error;
    }
    this.warn(
      `The offsets topic ${this.topic} is not compacted, so retention will delete the state of quiet feeds. Run: ` +
        `kafka-configs.sh --alter --entity-type topics --entity-name ${this.topic} --add-config cleanup.policy=compact` +
        '. Where the policy is fixed at creation, copy the state to a source of another name.',
    );
  }
}
