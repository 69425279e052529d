// What failed commits say about whose fault they are.
import type { RssSourceError } from '../runtime/errors.js';

/** How often a feed must fail before it gives up its memory to feeds that wait for it. */
const FAILURES_TO_YIELD = 3;
/**
 * This many feeds in a row that fail alone are taken for an outage. It takes more once the sink has been seen to refuse
 * some feeds and take others.
 */
const OUTAGE_FAILURES = { usually: 5, ifSelective: 20 };

/** A feed's failures since its last commit. */
export interface Failures {
  /** Of any kind, loads included. */
  all: number;
  /** Of commits and of the serializer. */
  commits: number;
  /** Those that it had on its own, while the sink took other feeds' records. */
  own: number;
  /** The last of them, and how many commits the sink had taken by then. */
  error?: RssSourceError;
  sinkWrites: number;
}

export const NO_FAILURES: Failures = { all: 0, commits: 0, own: 0, sinkWrites: 0 };

/** `feeds` is the number of feeds in the commit that failed, or 0 if this feed was in none. */
export function withFailure(before: Failures, error: RssSourceError, feeds: number, sinkWrites: number): Failures {
  const isOwn = feeds <= 1 && before.all > 0 && before.sinkWrites < sinkWrites;
  const [commits, own] = [before.commits + Number(feeds > 0), before.own + Number(isOwn)];
  return { all: before.all + 1, commits, own, error, sinkWrites };
}

export const isAtFault = ({ own }: Failures): boolean => own >= FAILURES_TO_YIELD;

export const isOutage = (failedAlone: number, isSelective: boolean): boolean =>
  failedAlone >= OUTAGE_FAILURES[isSelective ? 'ifSelective' : 'usually'];

/**
 * What a feed that is not being written drops while others wait for memory. If the fault may not be its own, that is
 * only the poll that exceeds the budget. `isGivenUp`: it is paused, or has failed with no retry to come.
 */
export function changesToDrop(isGivenUp: boolean, failures: Failures, isBudgetFull: boolean) {
  if (isBudgetFull && (isGivenUp || isAtFault(failures))) return 'all';
  return isGivenUp || failures.commits >= FAILURES_TO_YIELD ? 'overdraft' : undefined;
}
