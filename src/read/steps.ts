import { nextSlice, sliceSpent } from '../slices.js';

/** Pure work that yields wherever it may be paused. */
export type Steps<Result> = Generator<void, Result, void>;

/** Runs the work without holding the event loop for longer than a slice. */
export async function runInSlices<Result>(steps: Steps<Result>, signal?: AbortSignal): Promise<Result> {
  for (;;) {
    if (sliceSpent()) {
      await nextSlice();
      signal?.throwIfAborted();
    }
    const step = steps.next();
    if (step.done) return step.value;
  }
}
