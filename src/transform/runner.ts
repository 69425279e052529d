import pLimit, { type LimitFunction } from 'p-limit';
import { type MemoryBudget, type OwnedReservation, SMALL_SHARE } from '../runtime/memory-budget.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import { type RunParts, runTransforms, type TransformInput, type TransformResult } from './run.js';

export interface RunnerParts extends RunParts {
  budget: MemoryBudget;
  /** How many feeds the source has. */
  feeds(): number;
}

/** A run's result, and the memory that its record takes until it is released. */
export interface Transformed extends Pick<OwnedReservation, 'release' | 'isOverdrawn'> {
  result: TransformResult;
}

/** `first`: its feed has no other run. `extra`: it has. `retry`: the item has failed before. */
export type Priority = 'first' | 'extra' | 'retry';

/** The share of `transformConcurrency` that is kept for first runs, so that slow feeds cannot take it all. */
const SPARE_SHARE = 1 / 4;
/** Transformed records may take this share of the memory budget even if it is full. */
const LEAST_SHARE = 1 / 16;

/** Shares `transformConcurrency` and the memory budget among the transforms of all feeds. */
export class TransformRunner {
  readonly concurrency: number;
  readonly budget: MemoryBudget;
  readonly #parts: RunnerParts;
  readonly #limits: Record<Priority, LimitFunction>;
  /** The oldest first. */
  readonly #running = new Set<OwnedReservation>();
  #recordBytes = 0;

  constructor(parts: RunnerParts) {
    const concurrency = parts.settings.transformConcurrency;
    this.concurrency = concurrency;
    this.budget = parts.budget;
    this.#parts = parts;
    this.#limits = {
      first: pLimit(concurrency),
      extra: pLimit(concurrency),
      retry: pLimit(Math.ceil(concurrency / 2)),
    };
  }

  /** Waits for a turn and for about `bytes` of memory, and then transforms what `take` gives, if anything. */
  run(priority: Priority, bytes: number, take: () => TransformInput | undefined): Promise<Transformed | undefined> {
    const { first: all, extra } = this.#limits;
    const spare = this.#parts.feeds() > 1 ? Math.ceil(this.concurrency * SPARE_SHARE) : 0;
    const extras = Math.max(1, this.concurrency - spare - 1);
    if (extra.concurrency !== extras) extra.concurrency = extras;
    const run = () => all(() => this.#run(bytes, take));
    return priority === 'first' ? run() : this.#limits[priority](run);
  }

  async #run(bytes: number, take: () => TransformInput | undefined): Promise<Transformed | undefined> {
    const { limit } = this.budget;
    const reservation = this.budget.reserve();
    // The budget may be full of items that only a transform can free, so each wait for it has a way out. This one
    // counts as small work, for which paused and failing feeds give up their memory.
    const mustGoOn = () => this.#recordBytes < limit * LEAST_SHARE;
    if (bytes > 0) await reservation.grow(Math.min(bytes, limit * SMALL_SHARE), mustGoOn);
    if (sliceSpent()) await nextSlice();
    const input = take();
    if (!input) return void reservation.release();

    this.#running.add(reservation);
    const isOldest = () => this.#running.values().next().value === reservation;
    const result = await runTransforms(input, { grow: (more) => reservation.grow(more, isOldest) }, this.#parts);
    this.#running.delete(reservation);

    const recordBytes = result.type === 'record' ? result.bytes : 0;
    this.#recordBytes += recordBytes;
    reservation.settle(recordBytes);
    const release = () => {
      this.#recordBytes -= recordBytes;
      reservation.release();
    };
    return { result, release, isOverdrawn: reservation.isOverdrawn };
  }
}
