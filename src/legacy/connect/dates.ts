// Dates as Rome reads them: a few of Java's lenient patterns, by which 31 February is 3 March. Left to the source's own
// reading are years before 1600 or not of two or four digits, spelt-out zones, and HDT, BRST, MSD and ACDT.
import { zoneNamed } from '../../read/dates/zones.js';

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAY = '(?:(?:mon|tue|wed|thu|fri|sat|sun|(?:mon|tues|wednes|thurs|fri|satur|sun)day), +)?';
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d?)(?::(?<second>\d\d?))?`;
const OFFSET = String.raw`[+-]\d\d?:\d\d`;
const PATTERNS = [
  new RegExp(
    String.raw`^(?<year>\d{4})-(?<month>\d\d?)-(?<day>\d\d?)T${CLOCK}(?:\.(?<fraction>\d{1,9})|,\d+)?(?<zone>${OFFSET}| ?[A-Z]+)$`,
  ),
  /^(?<year>\d{4})(?:-(?<month>\d\d?)(?:-(?<day>\d\d?))?)?$/,
  new RegExp(
    String.raw`^${WEEKDAY}(?<day>\d\d?) (?<month>[a-z]+) +(?<year>\d\d|\d{4}) +${CLOCK} +(?<zone>[+-]\d{4}|GMT${OFFSET}|[a-z]+)$`,
    'i',
  ),
];
/** Hours east of UTC, for the abbreviations that several zones share: Java takes the first in its list. */
const SHARED_ZONES = new Map(Object.entries({ ist: 2, ast: -4, gst: 4, sst: -11, amt: 4 }));
/** Java counts earlier days by the Julian calendar. Such a date is a placeholder anyway. */
const FIRST_YEAR = 1600;

function minutesEast(zone: string): number {
  const offset = /([+-])([01]?\d|2[0-3]):?([0-5]\d)$/.exec(zone);
  if (offset) return (offset[1] === '-' ? -1 : 1) * (Number(offset[2]) * 60 + Number(offset[3]));
  const name = zone.trim().toLowerCase();
  const known = zoneNamed(name);
  return typeof known === 'number' ? known : (SHARED_ZONES.get(name) ?? Number.NaN) * 60;
}

function monthNumber(month: string): number {
  const name = month.toLowerCase();
  return MONTHS.findIndex((full) => name === full || name === full.slice(0, 3)) + 1 || Number(month);
}

/** Two digits name a year from 80 years ago to 20 years ahead. */
function fullYear(year: string): number {
  if (year.length > 2) return Number(year);
  const last = new Date().getUTCFullYear() + 20;
  return last - ((last - Number(year)) % 100);
}

/** The date as the connector writes it, or nothing if Rome cannot read it. */
export function connectDate(text: string | undefined): string | undefined {
  if (!text) return undefined;
  const parts = PATTERNS.map((pattern) => pattern.exec(text)?.groups).find(Boolean);
  if (!parts?.year || fullYear(parts.year) < FIRST_YEAR) return undefined;
  const { month = '1', day = 1, hour = 0, minute = 0, second = 0, fraction = 0, zone = 'Z' } = parts;
  const start = Date.UTC(fullYear(parts.year), monthNumber(month) - 1, Number(day));
  const minutes = Number(hour) * 60 + Number(minute) - minutesEast(zone);
  // Rome takes the digits of a fraction for milliseconds, however many there are.
  const time = start + (minutes * 60 + Number(second)) * 1000 + Number(fraction);
  return Number.isNaN(time) ? undefined : new Date(time).toISOString().replace('.000Z', 'Z');
}
