import { nextSlice, sliceSpent } from './slices.js';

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

/** Runs the work in one go. */
export function runAtOnce<Result>(steps: Steps<Result>): Result {
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}

const STRIDE = 1024;

/** Calls `work` for each index below `count`, pausing now and then. */
export function* eachIndex(count: number, work: (index: number) => void): Steps<void> {
  for (let from = 0; from < count; from += STRIDE) {
    if (from > 0) yield;
    for (let index = from, to = Math.min(count, from + STRIDE); index < to; index++) work(index);
  }
}
