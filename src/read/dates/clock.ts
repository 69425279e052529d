import { offsetOf } from './calendar.js';
import type { Zone } from './zones.js';

/** A date with its time of day and any explicit zone taken out. */
export interface Clock {
  /** Absent if the date has no time. */
  time?: { hour: number; minute: number; second: number; fraction?: string };
  zone?: Zone;
  before: string;
  after: string;
}

const TIMES = [
  /(?<![\d+:])(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,:](\d+))?)?(?!\d)/,
  // With dots, it is a time only after the year.
  /(?<=\d{4}\D.*|\d{4}\D)(?<=[ t])(\d\d?)\.(\d\d)(?:\.(\d\d))?(?![\d.])/,
  /(?<![\d:./-])(\d\d?)(?= ?(?:[ap]m|uhr|h)\b)/,
  // An hour alone, between the date and the zone.
  /(?<=\d{4} |-\d\dt)(\d\d)(?= ?(?:z|gmt|utc|[+-]\d\d:?\d\d)$)/,
];
const OFFSET = /(?:\b(?:gmt|utc?) ?)?([+-]) ?(\d\d?)(?::?(\d\d)(?::00)?)?(?![\d/.-])/;
const REGION = /\b(?:africa|america|asia|atlantic|australia|europe|indian|pacific|us|canada)\/[a-z_/-]+/;
/** A day with a zone but no time, as XML Schema allows. */
const DAY_WITH_OFFSET = /^(\d{4}-\d\d-\d\d|.*\d{4} )((?:gmt|utc)?[+-]\d\d:?\d\d)$/;

/** `09:00-10:00` is an event's hours as likely as a time and its offset, unless the date is ISO 8601's. */
export function isTimeRange(text: string): boolean {
  const [, from, to] = /(?<![\d:]|-\d\d[t ])(\d\d?):\d\d(?: - |-)(\d\d?):\d\d/.exec(text) ?? [];
  return Number(to) >= Number(from);
}

/** Nothing if the offset is one that no place has. */
export function splitClock(text: string): Clock | undefined {
  const day = text.includes(':') && /(?<![+-]\d?)\d:/.test(text) ? null : DAY_WITH_OFFSET.exec(text);
  const match = day ? undefined : TIMES.map((pattern) => pattern.exec(text)).find(Boolean);
  const clock: Clock = { before: day?.[1] ?? text, after: day?.[2] ?? '' };
  if (match) {
    const [all, hour, minute = 0, second = 0, fraction] = match;
    clock.time = { hour: Number(hour), minute: Number(minute), second: Number(second), fraction };
    clock.before = text.slice(0, match.index);
    clock.after = text.slice(match.index + all.length);
  }

  // In "12:00 - 1 July 2026" and "12:00 2026-07-01" the dash is not a sign.
  const offset = OFFSET.exec(clock.after);
  const isSign =
    offset &&
    (/\d/.test(clock.before) || offset[1] === '+' || offset[3] !== undefined) &&
    !/\d$/.test(clock.after.slice(0, offset.index).replace(/\d{4}$/, ''));
  if (offset && isSign) {
    clock.zone = offsetOf(offset[1] as string, offset[2] as string, offset[3]);
    // What follows in brackets is the zone's name, in any words.
    clock.after = clock.after
      .replace(OFFSET, ' ')
      .replace(/\(.*\)|\[.*\]/, ' ')
      .replace(REGION, ' ');
    return clock.zone === undefined ? undefined : clock;
  }
  clock.zone = REGION.exec(clock.after)?.[0];
  clock.after = clock.after.replace(REGION, ' ');
  return clock;
}
