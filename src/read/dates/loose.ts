import { dayStart, type Reading, timeOfDay } from './calendar.js';
import { type Clock, isTimeRange, splitClock } from './clock.js';
import { respell } from './spelling.js';
import { type Vocabulary, wordsIn } from './vocabulary.js';
import { inZone, isAmbiguousZone, type Zone, zoneNamed } from './zones.js';

const BUDDHIST_ERA = 543;
const LONGEST_ZONE = 4;
const CHINA_MINUTES = 8 * 60;

/** What a date's words say. */
interface Words {
  /** In order, those that may name a month or a weekday. */
  names: string[];
  dayPeriod?: number;
  zone?: Zone | undefined;
  ambiguousZone?: boolean;
}

/** Nothing if a word is unknown: it might be a zone, or the text no date at all. */
function sortWords(clock: Clock, { months, weekdays, dayPeriods, fillers }: Vocabulary): Words | undefined {
  const words: Words = { names: [] };
  const before = wordsIn(clock.before);
  const dateIsDone = (clock.before.match(/\d+/g)?.length ?? 0) >= 2;
  for (const [index, word] of [...before, ...wordsIn(clock.after)].entries()) {
    const isAfter = index >= before.length;
    const isName = months.get(word) !== undefined || weekdays.get(word) !== undefined;
    const leads = index === before.length - 1 && clock.before.replace(/[ .]+$/, '').endsWith(word) && !isName;
    const byClock = clock.time !== undefined && (index === before.length || (leads && !fillers.has(word)));
    // Any other letter after the time may be a military zone, whose sign RFC 822 got wrong.
    if (isAfter && dateIsDone && /^[a-gi-y]$/.test(word)) return undefined;
    if (byClock && dayPeriods.has(word)) words.dayPeriod = dayPeriods.get(word);
    else if (zoneNamed(word) !== undefined && (isAfter || !isName)) words.zone ??= zoneNamed(word);
    else if (isAmbiguousZone(word) && (isAfter || !isName)) words.ambiguousZone = true;
    else if (isName && !(isAfter && dateIsDone)) words.names.push(word);
    else if (weekdays.get(word) && word.length > LONGEST_ZONE) words.names.push(word);
    // A first word that is unknown is the weekday in a spelling of the publisher's own.
    else if (!fillers.has(word) && !(index === 0 && /^[\p{L}\p{M}]+\.?,/u.test(clock.before))) return undefined;
  }
  return words;
}

/** RFC 5322's rule for two digits. */
function yearOf(digits: string): number {
  if (digits.length !== 2) return digits.length === 4 ? Number(digits) : Number.NaN;
  return Number(digits) + (Number(digits) < 50 ? 2000 : 1900);
}

/** Each way that the numbers and names can be taken, as year, month and day. */
function readings(
  date: string,
  names: string[],
  { months, weekdays, fillers }: Vocabulary,
): [string, number, string][] {
  const marked = /#(\d+)/.exec(date);
  const numbers = date.replace(/#\d+/, ' ').match(/\d+/g) ?? [];
  const [a = '', b = '', c = ''] = numbers;
  if (numbers.length === 2) {
    // "mar" is March, but also Tuesday in three languages, and a weekday comes first.
    const candidates = names.filter((name) => months.get(name) && !fillers.has(name));
    const sure = candidates.filter((name) => !weekdays.get(name));
    const meanings = (sure.length > 0 ? sure : candidates.slice(-1)).map((name) => [...(months.get(name) ?? [])]);
    const agreed = marked
      ? [Number(marked[1])]
      : (meanings[0] ?? []).filter((month) => meanings.every((each) => each.includes(month)));
    const yearFirst = a.length === 4 || (marked !== null && b.length < 4 && /^\D*\d+ +#/.test(date) && !/,/.test(date));
    return agreed.map((month) => (yearFirst ? [a, month, b] : [b, month, a]));
  }
  if (numbers.length !== 3 || marked || names.some((name) => !weekdays.get(name) && !fillers.has(name))) return [];
  if (a.length === 4) return [[a, Number(b), c]];
  // Where dots are written the day comes first, except for some who also write AM and PM.
  const dayFirst: [string, number, string] = [c, Number(b), a];
  if (/\d\. ?\d+\. ?\d/.test(date) && Number(b) <= 12 && !/\b[ap]m\b/.test(date)) return [dayFirst];
  return [dayFirst, [c, Number(a), b], ...(c.length <= 2 ? [[a, Number(b), c] as typeof dayFirst] : [])];
}

function dayOf(clock: Clock, names: string[], vocabulary: Vocabulary, isThai: boolean): Reading {
  const days = new Set<number>();
  for (const [digits, month, day] of readings(`${clock.before} ${clock.after}`, names, vocabulary)) {
    const year = yearOf(digits);
    const start = dayStart(isThai && year > 2400 ? year - BUDDHIST_ERA : year, month, Number(day));
    if (start !== undefined && day.length <= 2) days.add(start);
  }
  if (days.size <= 1) return [...days][0] ?? 'unreadable';
  // The weekday is often wrong, so it is asked only to settle a doubt.
  const weekdays = names.map((name) => vocabulary.weekdays.get(name)).find(Boolean);
  const fitting = [...days].filter((day) => weekdays?.has(new Date(day).getUTCDay()));
  return fitting.length === 1 ? (fitting[0] as number) : 'ambiguous';
}

/** Reads a date in any order and spelling, provided that every word and number in it is accounted for. */
export function readLooseDate(written: string, vocabulary: Vocabulary, language = ''): Reading {
  // Unix time in seconds or milliseconds, from 2001 to 2033, which no date without separators looks like.
  if (/^1\d{9}(?:\d{3})?$/.test(written)) return Number(written.padEnd(13, '0'));
  const text = respell(written);
  if (isTimeRange(text)) return 'ambiguous';
  const clock = splitClock(text);
  const words = clock && sortWords(clock, vocabulary);
  if (!clock || !words) return 'unreadable';
  const day = dayOf(clock, words.names, vocabulary, /^th\b/i.test(language) || /\p{Script=Thai}/u.test(written));
  if (typeof day !== 'number') return day;
  if (words.ambiguousZone && clock.zone === undefined) return 'ambiguous';

  const { hour = 0, minute = 0, second = 0, fraction } = clock.time ?? {};
  const time = timeOfDay(
    words.dayPeriod === undefined || hour > 12 ? hour : (hour % 12) + words.dayPeriod,
    minute,
    second,
    fraction,
  );
  const isChinaTime = /\bCST\b/.test(written) && (/^zh/i.test(language) || /\p{Script=Han}/u.test(written));
  const zone = clock.zone ?? (isChinaTime ? CHINA_MINUTES : words.zone) ?? 0;
  return (time === undefined ? undefined : inZone(day + time, zone)) ?? 'unreadable';
}
