/** Cuts a list into runs of at most `size`. */
export function* batchesOf<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

/** Works on `size` items at a time. Nothing is under way once it has rejected, so no late write undoes a newer one. */
export async function inBatches<T>(
  items: readonly T[],
  size: number,
  signal: AbortSignal | undefined,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  for (const batch of batchesOf(items, size)) {
    signal?.throwIfAborted();
    for (const result of await Promise.allSettled(batch.map(work))) {
      if (result.status === 'rejected') throw result.reason;
    }
  }
}
