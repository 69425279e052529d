// The offsets topic's records other than state (see docs/internals.md). Every later release has to read these.
import { crc32 } from 'node:zlib';
import { z } from 'zod';
import type { OutgoingRecord } from '../client/producer.js';

export const offsetsTopicOf = (name: string) => `${name}.offsets`;

/** The group of a source's tasks. Every transactional id of the source begins with it too. */
export const groupOf = (name: string) => `${name}.tasks`;

/** A record for the offsets topic. */
export type PlacedRecord = Omit<OutgoingRecord, 'topic'> & { partition: number };

/** The partition that holds the records about the source itself, beside its part of the state. */
export const CONTROL_PARTITION = 0;
export const MARKER_KEY = 'marker';
/** Only ever a tombstone, in a transaction that is aborted. */
export const RETEST_KEY = 'retest';
export const CLAIM_PREFIX = 'claim/';
export const PARTITIONS_PREFIX = 'share/';
export const HELD_PREFIX = 'held/';
export const TOPIC_PREFIX = 'topic/';
export const MESSAGE_PREFIX = 'message/';
export const LIST_PREFIX = 'list/';

const VERSION = 1;
const count = z.int().nonnegative();
const partitions = z.array(count);

/** The fields of each kind of record, by its key or the start of that. A later release may add fields. */
const KINDS = {
  /** Written once to each partition, so that its absence shows that records were deleted. */
  [MARKER_KEY]: z.object({
    /** How many partitions the keys are spread over, however many the topic has by now. */
    partitions: count.positive(),
    /** The partition's first offset at the time of writing. */
    low: count,
  }),
  /** A producer's announcement that it may write state. Its transactional id is never used by another producer. */
  [CLAIM_PREFIX]: z.object({
    /** The same for all the producers of one run of one task. */
    owner: z.string(),
    tasks: z.union([z.literal('auto'), z.object({ index: count, count })]),
    /** The offset of the owner's first claim, by default this one: of two rivals, the later one stays. */
    rank: count.optional(),
  }),
  /** The partitions that the producer of an `'auto'` task may write, and the list of feeds that its process has. */
  [PARTITIONS_PREFIX]: z.object({ partitions, digest: z.string(), count }),
  /** The partitions of which an `'auto'` process may hold unwritten changes, and when it last said so. */
  [HELD_PREFIX]: z.object({ partitions, at: z.number() }),
  [TOPIC_PREFIX]: z.object({ id: z.string() }),
  /** A message to a key's owner. Every task reads these; only the owner reads the body, from the key's partition. */
  [MESSAGE_PREFIX]: z.object({
    key: z.string(),
    /** When it was sent, in milliseconds since 1970. */
    at: z.number(),
    /** The length of the body in UTF-8. */
    bytes: count,
    /** How many records hold the body. */
    parts: count.max(2 ** 20),
    /** The offset of the first of them, and the one after the last. Absent until all are written. */
    span: z.tuple([count, count]).optional(),
  }),
};

export type ControlKind = keyof typeof KINDS;
export type Fields<Kind extends ControlKind> = z.infer<(typeof KINDS)[Kind]>;
export type Marker = Fields<typeof MARKER_KEY>;
export type Claim = Fields<typeof CLAIM_PREFIX> & { rank: number };
export type PartitionClaim = Fields<typeof PARTITIONS_PREFIX>;
export type Held = Fields<typeof HELD_PREFIX>;
export type Envelope = Fields<typeof MESSAGE_PREFIX>;

/** A record's key up to its first slash and with it, or else all of it. */
export const kindOf = (key: string) => key.slice(0, key.indexOf('/') + 1) || key;

/** Whether records of this kind belong to a feed, and so may be in any partition. */
export const isOfFeed = (kind: string) => ['state/', 'part/', 'chain/', 'body/'].includes(kind);

/** The record keys of a message's body, in order. */
export function bodyKeys(id: string, parts: number): string[] {
  return Array.from({ length: parts }, (_, n) => `body/${n}/${id}`);
}

export function partitionFor(key: string, partitions: number): number {
  return crc32(key) % partitions;
}

/** A record about the source rather than a feed; `null` deletes it. */
export function controlRecord(key: string, value: object | null, partition = CONTROL_PARTITION): PlacedRecord {
  return { partition, key, value: value && Buffer.from(JSON.stringify({ v: VERSION, ...value })) };
}

/** Gives nothing if the record is damaged or of a later release. */
export function decodeControl<Kind extends ControlKind>(kind: Kind, value: Buffer): Fields<Kind> | undefined {
  try {
    const fields = JSON.parse(value.toString());
    return fields.v === VERSION ? (KINDS[kind].parse(fields) as Fields<Kind>) : undefined;
  } catch {
    return undefined;
  }
}

/** Whether a partition has lost records. A loss that was accepted is noted in a new marker. */
export function hasLostRecords(marker: Pick<Marker, 'low'> | undefined, low: number): boolean {
  return marker ? marker.low > 0 && low > marker.low : low > 0;
}
