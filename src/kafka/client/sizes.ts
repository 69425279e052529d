import type { KafkaOptions } from '../../config/kafka.js';
import type { Refusal, WireRecord } from '../../deliver/link.js';
import { eventHubsLimits } from './event-hubs.js';
import { rawProperty } from './properties.js';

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
  return Number(given ?? eventHubsLimits(kafka)?.maxRecordBytes ?? BROKER_LIMIT);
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

/**
 * Finds the records that one topic refuses even alone. A broker's limit cannot be read and its refusal names only a
 * batch, so `takes` offers it single records. `bySize` says that a larger record is never taken where a smaller one
 * is not, which compression would break.
 */
export async function findRefused(
  records: readonly WireRecord[],
  takes: (record: WireRecord) => Promise<boolean>,
  bySize: boolean,
): Promise<Refusal | undefined> {
  const largestFirst = records.toSorted((a, b) => sizeOf(b) - sizeOf(a));
  // The records before `refused` are refused, and those from `taken` on are taken. Few are refused as a rule, so the
  // steps start small: each record that is taken stays in the topic, aborted.
  let refused = 0;
  let taken = largestFirst.length;
  for (let step = 1; refused < taken; step = bySize ? step * 2 : 1) {
    const at = Math.min(refused + step - 1, (refused + taken) >> 1);
    if (await takes(largestFirst[at] as WireRecord)) taken = at;
    else refused = at + 1;
  }
  if (refused === 0) return undefined;
  const tooLarge = largestFirst.slice(0, refused);
  const largestTaken = largestFirst[refused];
  return { refused: tooLarge, fits: largestTaken ? sizeOf(largestTaken) : guessFit(tooLarge) };
}
