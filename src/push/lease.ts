// A subscription as the feed's state has it, and when to ask the hub again. All pure.
import type { Hub, Lease } from '../dedupe/state.js';
import { backOffMs } from '../runtime/back-off.js';
import { DAY, HOUR, MINUTE } from '../runtime/clock.js';
import type { PushStatus } from '../types/status.js';

export const ASKED_LEASE_MS = 10 * DAY;
/** A longer lease is renewed as if it were this long: a hub may drop a subscription without a word. */
const RENEW_MS = { least: 1000, most: ASKED_LEASE_MS / 2 };
const LONGEST_LEASE_MS = 36_500 * DAY;
const FIRST_RETRY_MS = 30_000;
/** Each renewal writes the feed's state twice. After so many leases of under a minute, one an hour is asked for. */
const MOST_BRIEF_LEASES = 60;

/** The hub is to be asked now, as if for the first time. */
export const newLease = ({ url, topic, namedBy }: Hub, id: string, now: number): Lease => ({
  url,
  topic,
  namedBy,
  id,
  dueAt: now,
});

/** The hub is being asked. If it has not verified that by `dueAt`, it has failed and is asked again. */
export function requested(lease: Lease, now: number, random: number): Lease {
  const attempts = (lease.attempts ?? 0) + 1;
  const leftMs = (lease.expiresAt ?? 0) - now;
  // A renewal gets several tries before the lease ends.
  const capMs = leftMs > 2 * RENEW_MS.least ? Math.min(DAY, leftMs / 2) : DAY;
  return { ...lease, attempts, dueAt: Math.round(now + backOffMs(attempts, FIRST_RETRY_MS, capMs, random)) };
}

export function failed(lease: Lease, notBefore = 0): Lease {
  return { ...lease, failed: true, proven: undefined, dueAt: Math.max(lease.dueAt, notBefore) };
}

export function verified(lease: Lease, at: number, seconds: number | undefined): Lease {
  const ms = Math.ceil(Math.min(LONGEST_LEASE_MS, seconds === undefined ? ASKED_LEASE_MS : seconds * 1000));
  const briefLeases = ms < MINUTE ? (lease.briefLeases ?? 0) + 1 : undefined;
  const leastMs = briefLeases && briefLeases > MOST_BRIEF_LEASES ? HOUR : RENEW_MS.least;
  const dueAt = at + Math.max(leastMs, Math.min(RENEW_MS.most, Math.ceil(ms / 2)));
  return { ...lease, answeredAt: at, expiresAt: at + ms, dueAt, briefLeases, attempts: undefined, failed: undefined };
}

export function denied(lease: Lease, at: number): Lease {
  const dueAt = at + backOffMs(lease.attempts ?? 1, HOUR, DAY, 0);
  return { ...failed(lease), answeredAt: at, expiresAt: undefined, dueAt };
}

/** A poll found news that no ping announced. The hub may have forgotten us, so it is asked again within a day. */
export function missedNews(lease: Lease): Lease {
  const dueAt = lease.attempts ? lease.dueAt : Math.min(lease.dueAt, (lease.answeredAt ?? 0) + DAY);
  return lease.proven || dueAt < lease.dueAt ? { ...lease, proven: undefined, dueAt } : lease;
}

export function stateOf({ failed, proven, expiresAt = 0 }: Lease, now: number): PushStatus['state'] {
  if (failed) return 'failed';
  return expiresAt <= now ? 'pending' : proven ? 'proven' : 'active';
}
