// Rule 8, for a feed that stands still and then replaces all its items: no item can show that its documents join.
import type { Identified } from './identify.js';
import { hasAlwaysBeenEmpty } from './overlap.js';
import { type FeedState, withFields, withHabit } from './state.js';

const BATCHES_FOR_A_HABIT = 3;

/** What a document does to the items of the one before. With `rolled`, some have come and others have gone. */
export type Turnover = 'none' | 'added' | 'rolled' | 'replaced';

/** Call it before the document is planned. Whether all items were `replaced` is for overlap.ts to say. */
export function turnoverOf({ matches, memory }: Identified): Turnover {
  let [came, stayed] = [0, 0];
  for (const { entry, present } of matches) {
    if (!entry) came++;
    else if (present && entry.leftAt === 0) stayed++;
  }
  if (came === 0) return 'none';
  return stayed < memory.present.length ? 'rolled' : 'added';
}

/** Whether the feed's next replacement is expected. */
export const awaitsBatch = ({ batches }: FeedState): boolean => batches === BATCHES_FOR_A_HABIT;

/** The state after a poll. Only a feed that is empty or has just replaced all items is watched, so most never change here. */
export function withTurnover(state: FeedState, turnover: Turnover, now: number): FeedState {
  const { batches, stillAt } = state;
  if (turnover === 'none') {
    return batches !== undefined || hasAlwaysBeenEmpty(state) ? withFields(state, { stillAt: now }) : state;
  }
  if (turnover !== 'replaced') {
    return withFields(state, { batches: turnover === 'added' ? batches : undefined, stillAt: undefined });
  }
  // Nobody watched before the first replacement, so that one is taken to have come after a standstill.
  const count = batches === undefined ? 1 : stillAt === undefined ? 0 : Math.min(batches + 1, BATCHES_FOR_A_HABIT);
  const next = withFields(state, { batches: count, stillAt: undefined });
  return count === BATCHES_FOR_A_HABIT ? withHabit(next, 'batches') : next;
}
