import type { Message } from '@confluentinc/kafka-javascript';
import type { PartitionOffset, RecordInfo } from './types.js';

/** A record as Kafka holds it. */
export interface RawRecord extends PartitionOffset {
  key: Buffer | null;
  value: Buffer | null;
  headers: [name: string, value: Buffer][];
  timestamp: number;
}

const bytesOf = (value: Buffer | string) => (typeof value === 'string' ? Buffer.from(value) : value);

export function rawRecordOf({ topic, partition, offset, timestamp = 0, key, value, headers = [] }: Message): RawRecord {
  return {
    ...{ topic, partition, offset, timestamp, value },
    key: key === null || key === undefined ? null : bytesOf(key),
    headers: headers.flatMap((header) => Object.entries(header)).map(([name, text]) => [name, bytesOf(text)]),
  };
}

export function infoOf({ topic, partition, offset, timestamp, key, headers }: RawRecord): RecordInfo {
  const texts = Object.fromEntries(headers.map(([name, value]) => [name, value.toString()]));
  return { topic, partition, offset, timestamp, key: key?.toString() ?? null, headers: texts };
}
