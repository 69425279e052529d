// What failed commits say about whose fault they are.

/** How often a feed must fail before it gives up its memory to feeds that wait for it. */
const FAILURES_TO_YIELD = 3;
/**
 * Without retries in the background, this many feeds in a row that fail alone are taken for an outage. It takes more
 * once the sink has been seen to refuse some feeds and take others.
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
  /** How many commits the sink had taken at the last of them. */
  sinkWrites: number;
}

export const NO_FAILURES: Failures = { all: 0, commits: 0, own: 0, sinkWrites: 0 };

/** `feeds` is the number of feeds in the commit that failed, and 0 for a load. */
export function withFailure(before: Failures, feeds: number, sinkWrites: number): Failures {
  const isOwn = feeds <= 1 && before.all > 0 && before.sinkWrites < sinkWrites;
  return {
    all: before.all + 1,
    commits: before.commits + Number(feeds > 0),
    own: before.own + Number(isOwn),
    sinkWrites,
  };
}

export const isAtFault = ({ own }: Failures): boolean => own >= FAILURES_TO_YIELD;

/** What a failing feed drops so that others can go on. In an outage that is only the poll that exceeds the budget. */
export function changesToDrop(failures: Failures, budget: { full: boolean; contended: boolean }) {
  if (isAtFault(failures) && budget.full) return 'all';
  return failures.commits >= FAILURES_TO_YIELD && budget.contended ? 'overdraft' : undefined;
}

/** Whether so many feeds have failed alone, one after the other, that the cause cannot lie with them. */
export const isOutage = (failedAlone: number, isSelective: boolean): boolean =>
  failedAlone >= OUTAGE_FAILURES[isSelective ? 'ifSelective' : 'usually'];
