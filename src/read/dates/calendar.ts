export const MINUTE_MS = 60_000;

/** Earlier years are placeholders, such as `0001`, or belong to another calendar. */
const FIRST_YEAR = 1600;
const LAST_YEAR = 9999;

/** Milliseconds since the epoch, or why there are none. */
export type Reading = number | 'ambiguous' | 'unreadable';

/** The start of a day in UTC, if there is such a day. January is 1. */
export function dayStart(year: number, month: number, day: number): number | undefined {
  if (!(year >= FIRST_YEAR && year <= LAST_YEAR && month >= 1 && month <= 12 && day >= 1)) return undefined;
  const start = Date.UTC(year, month - 1, day);
  return day <= 28 || start < Date.UTC(year, month, 1) ? start : undefined;
}

/** Milliseconds into a day, if there is such a time. `24:00` is the day's end, and a leap second is the one before it. */
export function timeOfDay(hour: number, minute: number, second: number, fraction = ''): number | undefined {
  if (minute > 59 || second > 60 || hour > (minute + second === 0 ? 24 : 23)) return undefined;
  const milliseconds = fraction ? Number(fraction.slice(0, 3).padEnd(3, '0')) : 0;
  return (hour * 60 + minute) * MINUTE_MS + Math.min(second, 59) * 1000 + milliseconds;
}

/** The minutes east of UTC of an offset, if there is such an offset. */
export function offsetOf(sign: string, hours: string, minutes = '0'): number | undefined {
  if (Number(hours) > (sign === '-' ? 12 : 14) || Number(minutes) > 59) return undefined;
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
}
