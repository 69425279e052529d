import type { KafkaOptions } from '../config/kafka.js';
import type { WireRecord } from '../types/link.js';
import { type Properties, rawProperty } from './properties.js';

/** The broker's default `message.max.bytes`. */
const BROKER_LIMIT = 1_048_588;
const DEFAULT_BATCH_BYTES = 1_000_000;
/** A batch's header and the most that a record's own fields can take. */
const OVERHEAD = 61 + 36;
const HEADER_OVERHEAD = 8;

/** An upper bound on the size of a batch that holds only this record, which is what a broker's limit applies to. */
export function sizeOf({ key, value, headers }: WireRecord): number {
  let size = OVERHEAD + value.length + (key === null ? 0 : Buffer.byteLength(key));
  for (const name in headers)
    size += HEADER_OVERHEAD + Buffer.byteLength(name) + Buffer.byteLength(headers[name] ?? '');
  return size;
}

/** The largest record that is offered to a data topic. */
export function maxRecordBytes(kafka: KafkaOptions): number {
  const given = rawProperty(kafka, 'producer', 'message.max.bytes') ?? kafka.topic?.config?.['max.message.bytes'];
  return Number(given ?? BROKER_LIMIT);
}

/** The size of a batch until a topic has refused one. */
export function initialBatchBytes(kafka: KafkaOptions): number {
  return Math.min(
    Number(rawProperty(kafka, 'producer', 'batch.size') ?? DEFAULT_BATCH_BYTES),
    Number(kafka.offsetsTopic?.config?.['max.message.bytes'] ?? DEFAULT_BATCH_BYTES),
    maxRecordBytes(kafka),
  );
}

/** The size to try after a batch was refused whose records each fit. */
export function smallerBatchBytes(batchBytes: number, records: readonly WireRecord[]): number {
  const total = records.reduce((sum, record) => sum + sizeOf(record), 0);
  return Math.max(1, Math.floor(Math.min(batchBytes, total || batchBytes) / 4));
}

/** What to offer next to a topic that has refused records of which none of known size was taken. */
export function guessFit(refused: readonly WireRecord[]): number {
  return Math.floor(refused.reduce((least, record) => Math.min(least, sizeOf(record)), Number.POSITIVE_INFINITY) / 2);
}

/** What the host may override on a producer of records. The partitioner is that of Kafka's Java client. */
export const PRODUCER_DEFAULTS: Properties = { partitioner: 'murmur2_random', 'retry.backoff.ms': 20 };

/** Commits are sized before they reach the client, so its own limits are kept out of the way. */
export function sizeProperties(kafka: KafkaOptions, batchBytes: number): Properties {
  return {
    'batch.size': batchBytes,
    'message.max.bytes': Math.min(1e9, Math.max(maxRecordBytes(kafka), BROKER_LIMIT)),
    'queue.buffering.max.messages': 0,
    'queue.buffering.max.kbytes': 2 ** 31 - 1,
  };
}
