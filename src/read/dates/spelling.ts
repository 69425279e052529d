import { fold, joinInitials } from './vocabulary.js';

const OTHER_DIGIT = /(?![0-9])\p{Nd}/gu;
const US_ZONE = /(?<=[\dm] \(?)(eastern|central|mountain|pacific)(?: (standard|daylight))?(?: time)?(?=\)?$)/;
/** The zones whose initials stand for them alone. */
const SPELLED_ZONE =
  /\b(?:greenwich mean|british summer|(?:central|eastern|western) european(?: summer)?|(?:australian (?:eastern|central|western)|japan|korea|new zealand) (?:standard|daylight)) time\b/;
const CHINESE_MONTH = /[一二三四五六七八九十]{1,2}月/g;

/** Unicode lays out every script's digits as a run from zero to nine. */
function asciiDigit(digit: string): string {
  const code = digit.codePointAt(0) as number;
  let zero = code;
  while (/\p{Nd}/u.test(String.fromCodePoint(zero - 1))) zero--;
  return String((code - zero) % 10);
}

/** Brings the ways of spelling the same parts to one. A month given by a number and a unit becomes `#7`. */
export function respell(written: string): string {
  return (
    joinInitials(fold(written).replace(OTHER_DIGIT, asciiDigit))
      .replace(/[\u2010-\u2015\u2212]/g, '-')
      .replace(/[#\s]+/g, ' ')
      .replace(/^(?:published|posted|(?:last )?updated)\b:? ?/, '')
      .replace(SPELLED_ZONE, (name) => name.replace(/\B\w| /g, ''))
      .replace('coordinated universal time', 'utc')
      .replace(/(?<=\b12(?::00)? )noon\b/, 'pm')
      .replace(US_ZONE, (_, region: string, season = '') => `${region[0]}${season.charAt(0)}t`)
      .replace(/\betc\/(?=(?:gmt|utc)$)/, '')
      // The offset of UTC with a digit too many, or no sign.
      .replace(/(?<=:\d\d) [+-]?(?:00|0{4,5})$/, ' z')
      // A web server's log joins the day and the time with a colon.
      .replace(/(?<=\/\d{4}):/, ' ')
      // Hebrew joins "in" to the month's name.
      .replace(/(?<=\d )ב/, '')
      // ISO 8601 without separators, and with the day left out.
      .replace(
        /^(\d{4})(\d\d)(\d\d)(?:[t ]?(\d\d)(\d\d)(\d\d)?)?(?!\d)/,
        (_, year, month, day, hour, minute, second) =>
          hour ? `${year}-${month}-${day} ${hour}:${minute}:${second ?? '00'}` : `${year}-${month}-${day}`,
      )
      .replace(/^\d{4}-(?:0[1-9]|1[0-2])$/, '$&-01')
      .replace(
        /(\d\d?) ?[时時点시] ?(?:(\d\d?) ?[分분]? ?(?:(\d\d?) ?[秒초])?)?/,
        (_, hour, minute, second) => ` ${hour}:${minute ?? 0}:${second ?? 0} `,
      )
      .replace(/(?<!\d)(\d\d?) ?h ?(\d\d)(?!\d)/, '$1:$2')
      .replace(/(\d\d?) ?[月월](?!曜)|\b(?:thang|thg) ?(\d\d?)\b/, (_, before, after) => ` #${before ?? after} `)
      .replace(CHINESE_MONTH, ' $& ')
      .replace(/(?<=\d) ?(?:日(?!曜)|[年号년일])|ที่|\bngay\b|\bnam(?= \d{4})|^(?:thu|th|t) ?[2-7](?=,)/g, ' ')
      .replace(/[上中下]午|午[前後]/, ' $& ')
  );
}
