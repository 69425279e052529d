// Says what became of every item of one feed in a run of faults. Items are numbered from 1, and hosts from 0.
import { isFiltered } from './erratic-transform.mjs';

export interface Request {
  host: number;
  at: number;
  /** The items in the document. */
  oldest: number;
  newest: number;
  /** Absent if the host did not get to read it, as when it lost the feed during the request. */
  readAt?: number;
}

export interface History {
  published: number;
  /** In order of time. */
  requests: Request[];
  /** What is committed, with the request in which the item was found and the host that wrote it. */
  records: { n: number; request: Request; writer: number }[];
  gaps: { host: number; at: number }[];
  /** The items on which the transform failed, and those that were reported as skipped. */
  failed: Set<number>;
  skipped: Set<number>;
  /** The hosts that were killed, each with the last time at which it held no record. */
  killed: Map<number, number>;
}

export const servedIn = (requests: Request[], n: number) =>
  requests.filter(({ oldest, newest }) => oldest <= n && n <= newest);

/**
 * A gap tells of an item if it was reported for a document that the item had left, and no later than the first such
 * document from which a host wrote its own finds. A gap after that one is about other items. An item on which the
 * transform had failed does not count, since its retry may overtake those that wait before it.
 */
function isInGap(n: number, { requests, records, gaps, failed }: History): boolean {
  const inOrder = records.filter((record) => !failed.has(record.n));
  const latest = inOrder.reduce(
    (least, { request: { host, oldest }, writer }) => (host === writer && oldest > n ? Math.min(least, oldest) : least),
    Number.POSITIVE_INFINITY,
  );
  return gaps.some((gap) => {
    const oldest = requests.findLast(({ host, at }) => host === gap.host && at <= gap.at)?.oldest;
    return n < oldest && oldest <= latest;
  });
}

function fateOfMissing(n: number, history: History): string {
  if (history.skipped.has(n)) return history.failed.has(n) ? 'skipped' : 'skipped though no transform failed on it';
  const holders = servedIn(history.requests, n).filter(({ readAt }) => readAt !== undefined);
  if (holders.some(({ host }) => !history.killed.has(host))) return 'lost by a host that was not killed';
  // A later kill does not excuse a host that had let go of the item by then.
  const firstReadBy = (host) => holders.find((each) => each.host === host).readAt;
  if (holders.some(({ host }) => history.killed.get(host) > firstReadBy(host)))
    return 'lost before its host was killed';
  if (!isInGap(n, history)) return 'lost with no gap';
  return holders.length > 0 ? 'lost in a kill' : 'never fetched';
}

/** The fates that break no promise. */
export const SOUND = ['written', 'filtered', 'skipped', 'lost in a kill', 'never fetched'];

/** The fate of each item, from the first to the last. */
export function fatesOf(history: History): string[] {
  const times = Array(history.published + 1).fill(0);
  for (const { n } of history.records) times[n]++;
  return times.slice(1).map((count, index) => {
    const n = index + 1;
    if (count > 1) return 'repeated';
    if (isFiltered(n)) return count > 0 ? 'written though filtered' : 'filtered';
    return count > 0 ? 'written' : fateOfMissing(n, history);
  });
}
