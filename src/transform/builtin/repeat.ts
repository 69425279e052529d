import type { FeedRecord } from '../../types/item.js';
import type { Transform, TransformContext } from '../../types/transform.js';

type Step = (record: FeedRecord) => Promise<FeedRecord>;

/** By the signal, which stands for one record's run. */
const steps = new WeakMap<AbortSignal, Set<Step>>();

/** A transform that also holds for an article which is fetched after it, as a feed's is after the source's transforms. */
export function repeatable(step: Step): Transform {
  return (record, context?: TransformContext) => {
    if (context?.signal) steps.set(context.signal, (steps.get(context.signal) ?? new Set<Step>()).add(step));
    return step(record);
  };
}

/** Runs again those that have run on this record. */
export async function repeatEarlier(record: FeedRecord, { signal }: TransformContext): Promise<FeedRecord> {
  for (const step of steps.get(signal) ?? []) record = await step(record);
  return record;
}
