import { z } from 'zod';

/** The time and the timers. Pass your own to test days in milliseconds. */
export interface Clock {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Calls `run` once after `ms`, unless the returned function is called first. */
  after(ms: number, run: () => void): () => void;
}

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Its timers never keep the process alive. */
export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, run) {
    let timer: NodeJS.Timeout;
    const arm = (left: number) => {
      const next = left > LONGEST_TIMER_MS ? () => arm(left - LONGEST_TIMER_MS) : run;
      timer = setTimeout(next, Math.min(left, LONGEST_TIMER_MS)).unref();
    };
    arm(Math.max(0, ms));
    return () => clearTimeout(timer);
  },
};

export const clockSchema = z
  .custom<Clock>(
    (value) => typeof Object(value).now === 'function' && typeof Object(value).after === 'function',
    'must be a clock, with now() and after()',
  )
  .default(systemClock);
