// The offsets topic's records other than state, as docs/kafka.md describes them. Every later release has to read these.
import { crc32 } from 'node:zlib';
import type { OutgoingRecord } from '../client/producer.js';
import type { LinkOptions } from '../types.js';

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

/** Written once to each partition, so that its absence shows that records were deleted. */
export interface Marker {
  /** How many partitions the keys are spread over, however many the topic has by now. */
  partitions: number;
  /** The partition's first offset at the time of writing. */
  low: number;
}

/** A producer's announcement that it may write state. Its transactional id is never used by another producer. */
export interface Claim {
  /** The same for all the producers of one run of one task. */
  owner: string;
  tasks: LinkOptions['tasks'];
  /** The offset of the owner's first claim: of two rivals, the later one stays. */
  rank: number;
}

/** The partitions that the producer of an `'auto'` task may write, and the list of feeds that its process has. */
export interface PartitionClaim {
  partitions: readonly number[];
  digest: string;
  count: number;
}

/** The partitions of which an `'auto'` process may hold unwritten changes. */
export interface Held {
  partitions: readonly number[];
  /** When the process last wrote this, in milliseconds since 1970. */
  at: number;
}

/** A message to a key's owner. Every task reads these; only the owner reads the body, from the key's partition. */
export interface Envelope {
  key: string;
  /** When it was sent, in milliseconds since 1970. */
  at: number;
  /** The length of the body in UTF-8. */
  bytes: number;
  /** How many records hold the body. */
  parts: number;
  /** The offset of the first of them, and the one after the last. Absent until all are written. */
  span?: [from: number, to: number];
}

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

export function decodeControl<T>(key: string, value: Buffer): T {
  let decoded: { v?: unknown } | null = null;
  try {
    decoded = JSON.parse(value.toString());
  } catch {
    // Reported below, together with an unknown version.
  }
  if (decoded?.v === VERSION) return decoded as T;
  throw new Error(`its record "${key}" is damaged or was written by a later release of kafka-rss-source`);
}

/** Whether a partition has lost records. A loss that was accepted is noted in a new marker. */
export function hasLostRecords(marker: Marker | undefined, low: number): boolean {
  return marker ? marker.low > 0 && low > marker.low : low > 0;
}
