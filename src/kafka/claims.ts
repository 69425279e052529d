import type { LinkOptions } from '../types/link.js';
import type { FeedList } from './feed-lists.js';

/** A producer's announcement that it may write state. Its transactional id is never used by another producer. */
export interface Claim {
  /** The same for all the producers of one run of one task. */
  owner: string;
  tasks: LinkOptions['tasks'];
  /** The offset of the owner's first claim: of two rivals, the later one stays. */
  rank: number;
}

/** What a producer of a group's member may write, and the feeds that its process knows. */
export interface Share extends FeedList {
  partitions: readonly number[];
}

export function overlap(a: Share | undefined, b: Share | undefined): boolean {
  return a?.partitions.some((partition) => b?.partitions.includes(partition)) ?? false;
}

/** Whether two owners could both take a feed for theirs. Members of the group are kept apart by their shares. */
export function areRivals(a: Omit<Claim, 'rank'>, b: Omit<Claim, 'rank'>): boolean {
  if (a.owner === b.owner) return false;
  if (a.tasks === 'auto' || b.tasks === 'auto') return a.tasks !== b.tasks;
  return a.tasks.count !== b.tasks.count || a.tasks.index === b.tasks.index;
}

/** The rival that came after `own`, if any. */
export function successorOf(own: Claim, claims: Iterable<Claim>): Claim | undefined {
  return [...claims].find((claim) => claim.rank > own.rank && areRivals(own, claim));
}

export function describeTasks(tasks: Claim['tasks']): string {
  return tasks === 'auto' ? "tasks: 'auto'" : `tasks: { index: ${tasks.index}, count: ${tasks.count} }`;
}
