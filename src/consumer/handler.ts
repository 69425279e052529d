// All that `/testing` needs to call a handler as a consumer does.
import { RssSourceError } from '../runtime/errors.js';
import type { FeedItem } from '../types/item.js';
import type { AckMode, HandlerOptions } from './options.js';
import type { ConsumedRecord, RecordInfo } from './types.js';

export { resolveHandlerOptions } from './config.js';
export { decodeItem } from './decode.js';
export type { HandlerOptions };

/** A decoded record, ready for a handler. */
export interface HandlerCall {
  item: FeedItem;
  info: RecordInfo;
  ack(): Promise<void>;
}

/** Whether a record is handled when it is acknowledged, rather than when its handler returns. */
export const isManual = (mode: AckMode): boolean => mode === 'manual' || mode === 'manual-immediate';

/** Ignoring the call would let a host believe that its later `ack()` holds the commit back. */
function refuseAck(ackMode: AckMode): never {
  throw new RssSourceError('config', `ack() needs ackMode 'manual' or 'manual-immediate', and it is '${ackMode}'.`);
}

/** A record as a handler gets it. */
export function recordOf({ info, ack }: Omit<HandlerCall, 'item'>, ackMode: AckMode): ConsumedRecord {
  return { ...info, ack: isManual(ackMode) ? ack : () => refuseAck(ackMode) };
}

/** Calls the host's handler: `onBatch` with all the deliveries, or `onItem` with the only one. */
export async function callHandler(
  { onItem, onBatch, ackMode }: HandlerOptions & { ackMode: AckMode },
  deliveries: readonly HandlerCall[],
  call: { attempt: number; signal: AbortSignal },
): Promise<void> {
  const records = deliveries.map((delivery) => recordOf(delivery, ackMode));
  const items = deliveries.map(({ item }) => item);
  const [first, record] = [deliveries[0], records[0]];
  if (!first || !record) return;
  if (onItem) {
    await onItem(first.item, { ...record, ...call });
    return;
  }
  const ack = () => Promise.all(records.map((each) => each.ack())).then(() => undefined);
  await onBatch?.(items, { topic: record.topic, partition: record.partition, records, ack, ...call });
}
