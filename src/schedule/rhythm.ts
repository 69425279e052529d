// When a feed publishes, and the polls that this calls for. For a given number of requests, items wait least if the
// rate of polls follows the square root of the rate of items (Sia and Cho).
//
// The simulation replayed 56 days of publication times from rumca-js/RSS-Link-Database-2023 and counted the last 28.
// The 49 feeds that tuned the rule ran through a source on a simulated clock, and 98 others through the rule alone.
// Neither the times nor the replay are in this project. Mean delays are in minutes:
//   feeds  maxMs  polls a day  over items  over feeds  fixed interval with as many polls
//   49     hour   41           7.0         20          18
//   49     day    30           7.6         49          24
//   98     day    30           6.5         50          24
// docs/scheduling.md has the figures for the 98 feeds with the default maxMs.
import { DAY, HOUR, MINUTE } from '../runtime/clock.js';
import type { Rhythm } from '../types/rhythm.js';

/** The interval is the geometric mean of this and the expected gap between items. */
const BALANCE_MS = 5 * MINUTE;
const SLOT_MS = HOUR / 2;
const SLOTS = DAY / SLOT_MS;
/** An item's weight falls by a factor of e in this time, and in a day for the recent rate. */
export const MEMORY_MS = 14 * DAY;
const RECENT_SHARE = 0.15;
/** The weight of one item. Weights are whole numbers, which are short in JSON. */
const ITEM = 100;
/** Items that are imagined beside the real ones, so that no feed, hour or weekday is taken to be silent for sure. */
const PRIOR = { ofFeed: 1.5 * ITEM, ofHours: 1.5 * ITEM, ofWeek: 10 * ITEM };

export const emptyRhythm = (since: number): Rhythm => ({ since, at: 0, slots: [], weekend: 0, recent: 0 });

const slotOf = (time: number) => Math.floor(time / SLOT_MS) % SLOTS;
/** 1 January 1970 was a Thursday. */
const isWeekend = (time: number) => (Math.floor(time / DAY) + 5) % 7 < 2;

/** Counts `count` items at each of the times. */
export function withItems(rhythm: Rhythm, times: Iterable<number>, now: number, count = 1): Rhythm {
  const at = Math.max(rhythm.at, now - (now % DAY));
  const faded = (weight = 0, ms = MEMORY_MS) => Math.floor(weight * Math.exp((rhythm.at - at) / ms));
  const slots = Array.from({ length: SLOTS }, (_, slot) => faded(rhythm.slots[slot]));
  let [weekend, recent] = [faded(rhythm.weekend), faded(rhythm.recent, DAY)];
  for (const time of times) {
    const weight = count * ITEM * Math.exp((time - at) / MEMORY_MS);
    (slots[slotOf(time)] as number) += weight;
    if (isWeekend(time)) weekend += weight;
    recent += count * ITEM * Math.exp((time - at) / DAY);
  }
  return {
    ...rhythm,
    at,
    slots: slots.map(Math.round),
    weekend: Math.round(weekend),
    recent: Math.round(recent),
  };
}

/** Counts items of which it is only known that they came between `from` and now. */
export function withItemsSince(rhythm: Rhythm, from: number, now: number, count: number): Rhythm {
  const length = Math.max(1, Math.min(SLOTS, Math.ceil((now - from) / SLOT_MS)));
  const times = Array.from({ length }, (_, step) => now - (Math.max(0, now - from) * (step + 0.5)) / length);
  return count > 0 ? withItems(rhythm, times, now, count / length) : rhythm;
}

/** The rhythm of a feed's remembered items, from their dates in ascending order. */
export function rhythmOf(times: Float64Array, now: number): Rhythm {
  const [oldest = now, early = now, newest = now] = [times[0], times[Math.floor(times.length / 10)], times.at(-1)];
  // A few pinned items may be far older than the rest, which does not mean that the feed was silent in between.
  const since = Math.max(oldest, early - (newest - early));
  return withItems(
    emptyRhythm(since),
    times.filter((time) => time > since),
    now,
  );
}

/** Gives the items a millisecond that are expected at a time. `prior` adds to the weight of those that were seen. */
function forecast(rhythm: Rhythm, now: number, prior: number): (time: number) => number {
  const { since, at, slots, weekend, recent } = rhythm;
  const fade = (ms: number) => Math.exp(Math.min(0, at - now) / ms);
  const watched = (ms: number) => -ms * Math.expm1(-Math.max(MINUTE, now - since) / ms);
  const left = fade(MEMORY_MS);
  const total = left * slots.reduce((sum, weight) => sum + weight, 0);
  const [usual, lately] = [(total + prior) / watched(MEMORY_MS), (recent * fade(DAY)) / watched(DAY)];
  const rate = ((1 - RECENT_SHARE) * usual + RECENT_SHARE * lately) / ITEM;
  const ofWeekend = Math.min(1, (left * weekend + (PRIOR.ofWeek * 2) / 7) / (total + PRIOR.ofWeek));
  const weightOf = (slot: number) => slots[(slot + SLOTS) % SLOTS] ?? 0;
  return (time) => {
    const slot = slotOf(time);
    const near = weightOf(slot - 1) + weightOf(slot + 1);
    const smooth = 0.6 * weightOf(slot) + 0.125 * near + 0.075 * (weightOf(slot - 2) + weightOf(slot + 2));
    const ofHour = (left * smooth * SLOTS + PRIOR.ofHours) / (total + PRIOR.ofHours);
    return rate * ofHour * 7 * (isWeekend(time) ? ofWeekend / 2 : (1 - ofWeekend) / 5);
  };
}

/** How long it takes from now until a rate adds up to `amount`, and at most `limitMs`. */
function msToReach(rateAt: (time: number) => number, amount: number, now: number, limitMs: number): number {
  for (let [time, lacking] = [now, amount]; time < now + limitMs; ) {
    const [rate, ms] = [rateAt(time), SLOT_MS - (time % SLOT_MS)];
    if (rate * ms >= lacking) return Math.min(limitMs, time - now + lacking / rate);
    lacking -= rate * ms;
    time += ms;
  }
  return limitMs;
}

/** The time until the next poll by the square-root rule, scaled by `stretch`. */
export function intervalMs(rhythm: Rhythm, now: number, stretch: number, limitMs: number): number {
  const itemsAt = forecast(rhythm, now, PRIOR.ofFeed);
  return msToReach((time) => Math.sqrt(itemsAt(time) / BALANCE_MS), stretch, now, limitMs);
}

/** The time in which so many items are expected, going only by those that were seen. */
export function msUntilItems(rhythm: Rhythm, now: number, count: number, limitMs: number): number {
  return msToReach(forecast(rhythm, now, 0), count, now, limitMs);
}
