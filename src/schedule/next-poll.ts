import { Cron } from 'croner';
import type { Timing } from '../config/feed.js';
import { backOffMs } from '../runtime/back-off.js';
import { DAY, HOUR, MINUTE } from '../runtime/clock.js';
import type { Rhythm } from '../types/rhythm.js';
import { intervalMs, msUntilItems } from './rhythm.js';
import type { SkipTimes } from './skip-times.js';

const BACK_OFF_CAP_MS = 15 * MINUTE;
/** A feed that has failed for this long is taken for dead. */
const DEAD_MS = 7 * DAY;
/** A dead feed's polls are this far apart, so an hour lies between them even if each takes a few minutes. */
const DEAD_INTERVAL_MS = 65 * MINUTE;
/** Items come in bursts, so a poll is due once this share of the feed's document is expected to be new. */
const WINDOW_SHARE = 1 / 3;

/** Polls that queued up together would do so again an interval later, unless they are moved this much further apart. */
const SPREAD_PER_LAG = 20;

/** What an adaptive interval follows. */
export interface Pace {
  rhythm: Rhythm;
  /** How many items the feed's document holds, and the date since which half of them have come. */
  window?: number;
  halfAt?: number;
  /** The longer of the feed's `ttl` and the time that its reply stays fresh. */
  ttlMs: number;
  skip?: SkipTimes;
}

type CronTiming = Extract<Timing, { kind: 'cron' }>;

// Feeds that share a schedule share its answer, which costs a time zone conversion.
const crons = new WeakMap<CronTiming, { cron: Cron; from: number; next: number }>();

function nextRun(timing: CronTiming, after: number): number {
  const known = crons.get(timing);
  if (known && known.from <= after && after < known.next) return known.next;
  const cron = known?.cron ?? new Cron(timing.cron, { timezone: timing.timezone });
  let next = after;
  // In the hour that repeats when clocks go back, croner may answer with the first pass, which is behind us.
  for (let from = after; next <= after; from += MINUTE) next = cron.nextRun(new Date(from))?.getTime() ?? Infinity;
  crons.set(timing, { cron, from: after, next });
  return next;
}

/** The wait, cut short if the feed's window might roll over in it, by the usual rate or by that of the last document. */
function beforeRollOver(ms: number, { rhythm, window = Infinity, halfAt = -Infinity }: Pace, now: number): number {
  return msUntilItems(rhythm, now, window * WINDOW_SHARE, Math.min(ms, (now - halfAt) * 2 * WINDOW_SHARE));
}

/** The first moment from `time` on that is not skipped. A feed that skips the whole week cannot mean it. */
function unskipped(time: number, skip: SkipTimes | undefined): number {
  for (let at = time; skip && at < time + 7 * 24 * HOUR; at += HOUR - (at % HOUR)) {
    const date = new Date(at);
    if (skip.hours.includes(date.getUTCHours()) || skip.days.includes(date.getUTCDay())) continue;
    // Feeds that wake in the same hour keep their distances, a sixth as wide.
    return at === time ? at : at + (time % HOUR) / 6;
  }
  return time;
}

export function firstPollAt(timing: Timing, now: number): number {
  return timing.kind === 'cron' ? nextRun(timing, now) : now;
}

/** After a good poll. `stretch` scales an interval, to spread feeds out. */
export function nextPollAt(timing: Timing, now: number, stretch: number, pace: () => Pace): number {
  if (timing.kind === 'cron') return nextRun(timing, now);
  if (timing.kind === 'interval') return now + timing.ms * stretch;
  const feed = pace();
  const { minMs, maxMs } = timing;
  const ms = Math.max(minMs, intervalMs(feed.rhythm, now, stretch, maxMs), feed.ttlMs * Math.max(1, stretch));
  const wanted = Math.min(maxMs, unskipped(now + Math.min(ms, maxMs), feed.skip) - now);
  return now + Math.max(minMs, beforeRollOver(wanted, feed, now));
}

/**
 * The stretch for the `index`th poll that is spread out, among `count` feeds. Steps of the golden ratio cover a span
 * evenly, however many there are; a handful of feeds need little spreading and get little. The span is a whole interval
 * after a first poll, for which `lagMs` is infinite, and otherwise grows with how late the poll began.
 */
export function spread(timing: Timing, lagMs: number, index: number, count: number): number {
  const share = lagMs === Infinity ? 1 : timing.kind === 'interval' ? (SPREAD_PER_LAG * lagMs) / timing.ms : 0;
  return 1 + (((index * 0.618033988749895 + 0.5) % 1) - 0.5) * Math.min(1, share, (count - 1) / 20);
}

/** After `failures` failed polls in a row. A feed on a long interval or schedule is tried again well before it is due. */
export function retryPollAt(timing: Timing, now: number, failures: number, random: number): number {
  if (timing.kind === 'cron') {
    const next = nextRun(timing, now);
    const first = Math.min(MINUTE, Math.max(1000, next - now));
    const retryAt = now + backOffMs(failures, first, Infinity, random);
    return Math.min(retryAt, Math.max(next, now + BACK_OFF_CAP_MS));
  }
  const usual = timing.kind === 'interval' ? timing.ms : timing.minMs;
  const first = Math.min(MINUTE, Math.max(100, usual)) * (4 / 3);
  return now + backOffMs(failures, first, Math.max(BACK_OFF_CAP_MS, usual), random);
}

/** After a refusal: the back-off, but never before the feed's usual time. Asking sooner invites a ban or locks an account. */
export function refusedPollAt(timing: Timing, now: number, retryAt: number, pace: () => Pace): number {
  if (timing.kind === 'cron') return nextRun(timing, Math.max(now, retryAt - 1));
  return Math.max(retryAt, nextPollAt(timing, now, 1, pace));
}

/**
 * The first time from `from` on at which a feed that has failed for a week may be asked, or 0 for any other feed. These
 * times follow from `failingSince` alone, so a new process keeps to them although no poll is stored.
 */
export function deadPollAt(failingSince: number | undefined, now: number, from: number): number {
  if (failingSince === undefined || now - failingSince < DEAD_MS) return 0;
  return failingSince + Math.ceil((from - failingSince) / DEAD_INTERVAL_MS) * DEAD_INTERVAL_MS;
}

/** Whether polls were left out between one at `since` and one now. One that is merely late does not count. */
export function missedPolls(timing: Timing, since: number, now: number): boolean {
  if (timing.kind === 'cron') return now >= nextRun(timing, nextRun(timing, since));
  return now - since >= 2 * (timing.kind === 'interval' ? timing.ms : timing.maxMs);
}

/** How long a poll may wait for its turn before it counts as late: half its interval, from 10 s to 15 minutes. */
export function graceMs(timing: Timing, dueAt: number): number {
  const ms =
    timing.kind === 'cron' ? nextRun(timing, dueAt) - dueAt : timing.kind === 'interval' ? timing.ms : timing.minMs;
  return Math.min(15 * MINUTE, Math.max(10_000, ms / 2));
}
