import pLimit from 'p-limit';
import { MINUTE } from '../../runtime/clock.js';
import type { Connected, Span } from '../client/cluster.js';
import { cursorsOver, type RawRecord, Reader } from '../client/reader.js';
import type { ListReader } from '../types.js';
import {
  CLAIM_PREFIX,
  type Claim,
  CONTROL_PARTITION,
  type ControlKind,
  decodeControl,
  type Envelope,
  type Fields,
  groupOf,
  HELD_PREFIX,
  type Held,
  isOfFeed,
  kindOf,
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
  /** The keys whose latest record is unknown or damaged. The maps above keep what came before it, but for `list`. */
  readonly unreadable = new Set<string>();

  /** Adds the key of a record of the feed list to `changed`. */
  take({ key: rawKey, value, offset }: RawRecord, reader: ListReader | undefined, changed: Set<string>): void {
    // The test for compaction has no key.
    if (!rawKey) return;
    const key = rawKey.toString();
    const kind = kindOf(key);
    const id = key.slice(kind.length);
    this.unreadable.delete(key);
    const read = <Kind extends ControlKind>(kind: Kind, keep: (fields: Fields<Kind> | null) => unknown) => {
      const fields = value && decodeControl(kind, value);
      if (fields === undefined) this.unreadable.add(key);
      else keep(fields);
    };
    const put = <T>(map: Map<string, T>, fields: T | null) => (fields === null ? map.delete(id) : map.set(id, fields));
    if (kind === LIST_PREFIX) {
      const text = value ? value.toString() : null;
      put(this.list, text);
      if (text !== null && reader?.canRead(id, text) === false) this.unreadable.add(key);
      changed.add(id);
    } else if (kind === MARKER_KEY) read(kind, (marker) => Object.assign(this, { marker: marker ?? undefined }));
    else if (kind === CLAIM_PREFIX) read(kind, (claim) => put(this.claims, claim && { rank: offset, ...claim }));
    else if (kind === PARTITIONS_PREFIX) read(kind, (claim) => put(this.partitionClaims, claim));
    else if (kind === HELD_PREFIX) read(kind, (held) => put(this.held, held));
    else if (kind === TOPIC_PREFIX) read(kind, (topic) => put(this.topics, topic));
    else if (kind === MESSAGE_PREFIX) read(kind, (fields) => this.#takeMessage(id, fields && { ...fields, offset }));
    else if (value && !isOfFeed(kind)) this.unreadable.add(key);
  }

  #takeMessage(id: string, envelope: (Envelope & { offset: number }) | null): void {
    const before = this.messages.get(id)?.key;
    if (before !== undefined) {
      this.messageIds.get(before)?.delete(id);
      if (this.messageIds.get(before)?.size === 0) this.messageIds.delete(before);
    }
    if (envelope) {
      this.messages.set(id, envelope);
      this.messageIds.set(envelope.key, (this.messageIds.get(envelope.key) ?? new Set<string>()).add(id));
    } else this.messages.delete(id);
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
  listReader: ListReader | undefined;

  /** `passedOver` gets all unreadable keys after each read. */
  constructor(
    connection: Connected,
    name: string,
    private readonly passedOver?: (keys: ReadonlySet<string>) => void,
  ) {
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
        await this.#reader.read(
          this.#topic,
          [cursor],
          (record) => contents.take(record, this.listReader, changed),
          signal,
        );
        contents.position = cursor.from;
        this.contents = contents;
        this.#readAt = Date.now();
      } finally {
        const differs = (key: string) => before.list.get(key) !== this.contents.list.get(key);
        const keys =
          contents === before ? [...changed] : [...new Set([...changed, ...before.list.keys()])].filter(differs);
        if (keys.length > 0) this.listReader?.changed(keys);
      }
      this.passedOver?.(contents.unreadable);
      return contents;
    });
  }

  /** For a record that has turned out to be unreadable inside. */
  passOver(key: string): void {
    this.passedOver?.(this.contents.unreadable.add(key));
  }

  /** The markers of any partitions. */
  markers(spans: ReadonlyMap<number, Span>, signal?: AbortSignal): Promise<Map<number, Marker>> {
    return this.#inTurn(async () => {
      const markers = new Map<number, Marker>();
      const take = ({ key, value, partition }: RawRecord) => {
        const marker = value && String(key) === MARKER_KEY && decodeControl(MARKER_KEY, value);
        if (marker) markers.set(partition, marker);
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
