import pLimit from 'p-limit';
import { MINUTE } from '../../runtime/clock.js';
import type { Connected, Span } from '../client/cluster.js';
import { cursorsOver, type RawRecord, Reader } from '../client/reader.js';
import {
  CLAIM_PREFIX,
  type Claim,
  CONTROL_PARTITION,
  decodeControl,
  type Envelope,
  groupOf,
  HELD_PREFIX,
  type Held,
  LIST_PREFIX,
  MARKER_KEY,
  type Marker,
  MESSAGE_PREFIX,
  offsetsTopicOf,
  PARTITIONS_PREFIX,
  type PartitionClaim,
  TOPIC_PREFIX,
} from './format.js';

/** After so long without a read, tombstones may have been compacted away; a broker keeps them for a day by default. */
const STALE_MS = 10 * MINUTE;

/** What the control partition says, up to `position`. */
class Contents {
  position = 0;
  /** Of the leader that it was read from. */
  epoch?: number;
  marker?: Marker;
  /** By transactional id. */
  readonly claims = new Map<string, Claim>();
  /** By transactional id. */
  readonly partitionClaims = new Map<string, PartitionClaim>();
  /** By owner. */
  readonly held = new Map<string, Held>();
  /** The topics that the source created, by name. */
  readonly topics = new Map<string, { id: string }>();
  /** The messages that nobody has acknowledged, by id. */
  readonly messages = new Map<string, Envelope & { offset: number }>();
  /** The ids in `messages`, by the key that they are for. */
  readonly messageIds = new Map<string, Set<string>>();
  /** The feed list's records, by what follows their prefix. */
  readonly list = new Map<string, string>();

  /** Adds the key of a record of the feed list to `changed`. */
  take({ key: rawKey, value, offset }: RawRecord, changed: Set<string>): void {
    const key = String(rawKey);
    if (key.startsWith(LIST_PREFIX)) {
      const listKey = key.slice(LIST_PREFIX.length);
      if (value) this.list.set(listKey, value.toString());
      else this.list.delete(listKey);
      changed.add(listKey);
      return;
    }
    if (key.startsWith(MESSAGE_PREFIX)) {
      this.#takeMessage(key.slice(MESSAGE_PREFIX.length), value && { offset, ...decodeControl<Envelope>(key, value) });
      return;
    }
    const keep = <T>(map: Map<string, T>, prefix: string, defaults?: Partial<T>) => {
      if (!key.startsWith(prefix)) return;
      if (value) map.set(key.slice(prefix.length), { ...defaults, ...decodeControl<T>(key, value) });
      else map.delete(key.slice(prefix.length));
    };
    if (key === MARKER_KEY) this.marker = value ? decodeControl(key, value) : undefined;
    keep(this.claims, CLAIM_PREFIX, { rank: offset });
    keep(this.partitionClaims, PARTITIONS_PREFIX);
    keep(this.topics, TOPIC_PREFIX);
    keep(this.held, HELD_PREFIX, { partitions: [], at: 0 });
  }

  #takeMessage(id: string, envelope: (Envelope & { offset: number }) | null): void {
    const key = (envelope ?? this.messages.get(id))?.key;
    if (key === undefined) return;
    const ids = this.messageIds.get(key) ?? new Set();
    if (envelope) {
      this.messages.set(id, envelope);
      this.messageIds.set(key, ids.add(id));
    } else {
      this.messages.delete(id);
      ids.delete(id);
      if (ids.size === 0) this.messageIds.delete(key);
    }
  }
}

/**
 * Follows the offsets topic's records about the source itself. They are written outside transactions and read
 * uncommitted, so that a dead task's open transaction does not hide the claim by which it can be fenced.
 */
export class ControlLog {
  readonly #connection: Connected;
  readonly #reader: Reader;
  readonly #topic: string;
  readonly #inTurn = pLimit(1);
  #readAt = Date.now();
  contents = new Contents();
  onListChange: ((keys: readonly string[]) => void) | undefined;

  constructor(connection: Connected, name: string) {
    this.#connection = connection;
    this.#reader = new Reader(connection.context, groupOf(name), 'read_uncommitted');
    this.#topic = offsetsTopicOf(name);
  }

  /** Catches up. Reading `afresh` also finds deletions whose tombstones have been compacted away since. */
  refresh(signal?: AbortSignal, afresh = false): Promise<Contents> {
    return this.#inTurn(async () => {
      const spans = await this.#connection.cluster.spans(this.#topic, [CONTROL_PARTITION], signal);
      const { low, high, epoch } = spans.get(CONTROL_PARTITION) as Span;
      const before = this.contents;
      // A new leader may have lost records that were read, and put others at their offsets.
      const mayBeCut = high < before.position || epoch !== before.epoch;
      const contents = afresh || mayBeCut || Date.now() - this.#readAt > STALE_MS ? new Contents() : before;
      contents.epoch = epoch;
      const cursor = { partition: CONTROL_PARTITION, from: Math.max(low, contents.position), to: high };
      const changed = new Set<string>();
      try {
        await this.#reader.read(this.#topic, [cursor], (record) => contents.take(record, changed), signal);
        contents.position = cursor.from;
        this.contents = contents;
        this.#readAt = Date.now();
      } finally {
        const differs = (key: string) => before.list.get(key) !== this.contents.list.get(key);
        const keys =
          contents === before ? [...changed] : [...new Set([...changed, ...before.list.keys()])].filter(differs);
        if (keys.length > 0) this.onListChange?.(keys);
      }
      return contents;
    });
  }

  /** The markers of any partitions. */
  markers(spans: ReadonlyMap<number, Span>, signal?: AbortSignal): Promise<Map<number, Marker>> {
    return this.#inTurn(async () => {
      const markers = new Map<number, Marker>();
      const take = ({ key, value, partition }: RawRecord) => {
        if (value && String(key) === MARKER_KEY) markers.set(partition, decodeControl(MARKER_KEY, value));
      };
      await this.#reader.read(this.#topic, cursorsOver(spans), take, signal);
      return markers;
    });
  }

  /** The next read starts over, since the topic may be another one by then. */
  close(): Promise<void> {
    this.#readAt = 0;
    return this.#reader.close();
  }
}
