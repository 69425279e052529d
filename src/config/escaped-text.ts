// Finds strings in text however they are escaped there: for a URL, XML, HTML or JSON, or for several of those in turn.
import { decodeHTMLStrict } from 'entities/decode';

/** Enough for a URL in the query of a URL, in HTML, in XML. */
const MAX_LAYERS = 4;

const ESCAPE = /%[\da-f]{2}|&#?\w{1,16};|\\u[\da-f]{4}|\\["/\\nrt]/gi;
const JSON_BLANKS: Readonly<Record<string, string>> = { '\\n': '\n', '\\r': '\r', '\\t': '\t' };
/** An escaped letter or digit, or a character reference that is escaped in turn and so may be one. */
const ESCAPED_ALPHANUMERIC =
  /(?:%(?:25)*|#x0*|\\u00)(?:3\d|[46][1-9a-f]|[57][\da])|#0*(?:4[89]|5[0-7]|6[5-9]|[78]\d|9[07-9]|1[01]\d|12[0-2]);|%(?:25)*23[x\d]|#(?:x23|35);/i;

/** A string to replace. */
export interface Target {
  text: string;
  replacement: string;
  /** Whether it counts between these two positions of a text. By default it counts anywhere. */
  fits?(text: string, start: number, end: number): boolean;
  /** Makes its beginning count too, from this length on. */
  shortestPrefix?: number;
}

interface Form extends Target {
  /** What is searched for. */
  head: string;
  /** The longest run of letters and digits in `head`, which escaping nearly always leaves alone. */
  anchor: string;
}

interface Match {
  start: number;
  end: number;
  replacement: string;
}

/** A percent escape gives one byte, not one character. */
function unescapeOne(sequence: string): string {
  if (sequence[0] === '&') return decodeHTMLStrict(sequence);
  if (sequence.length === 2) return JSON_BLANKS[sequence] ?? sequence.slice(1);
  return String.fromCharCode(Number.parseInt(sequence.slice(sequence[0] === '%' ? 1 : 2), 16));
}

function formsOf(target: Target): Form[] {
  const texts = [target.text, target.text.replace(ESCAPE, unescapeOne)]
    .flatMap((text) => [text, Buffer.from(text).toString('latin1')])
    .flatMap((text) => [text, text.replaceAll(' ', '+'), text.replaceAll('+', ' ')]);
  return [...new Set(texts)].filter(Boolean).map((text) => {
    const head = text.slice(0, target.shortestPrefix);
    const anchor = head.split(/[^a-z\d]+/i).reduce((longest, run) => (run.length > longest.length ? run : longest));
    return { ...target, text, head, anchor };
  });
}

/** Turns ascending positions in the unescaped text into positions in the text itself. */
function positionsIn(text: string): (position: number) => number {
  const escapes = text.matchAll(ESCAPE);
  let next = escapes.next().value;
  let shift = 0;
  return (position) => {
    for (; next && next.index < position + shift; next = escapes.next().value) {
      shift += next[0].length - unescapeOne(next[0]).length;
    }
    return position + shift;
  };
}

/** In order and apart. Matches that overlap become one, with the replacement of the first and longest. */
function merged(matches: Match[]): Match[] {
  const apart: Match[] = [];
  for (const match of matches.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const last = apart.at(-1);
    if (last && match.start < last.end) last.end = Math.max(last.end, match.end);
    else apart.push(match);
  }
  return apart;
}

function matchesIn(text: string, forms: readonly Form[], layers: number): Match[] {
  const matches: Match[] = [];
  for (const { text: whole, head, fits, replacement } of forms) {
    for (let start = text.indexOf(head); start >= 0; start = text.indexOf(head, start + 1)) {
      let end = start + head.length;
      while (end - start < whole.length && text[end] === whole[end - start]) end++;
      if (!fits || fits(text, start, end)) matches.push({ start, end, replacement });
    }
  }
  const unescaped = layers > 0 ? text.replace(ESCAPE, unescapeOne) : text;
  if (unescaped !== text) {
    const position = positionsIn(text);
    for (const { start, end, replacement } of matchesIn(unescaped, forms, layers - 1)) {
      matches.push({ start: position(start), end: position(end), replacement });
    }
  }
  return merged(matches);
}

/** A function that replaces the targets in a text, and leaves every other character as it was written. */
export function createReplacer(targets: readonly Target[]): (text: string) => string {
  const forms = targets.flatMap(formsOf);
  if (forms.length === 0) return (text) => text;
  return (text) => {
    if (!forms.some(({ anchor }) => text.includes(anchor)) && !ESCAPED_ALPHANUMERIC.test(text)) return text;
    let result = '';
    let at = 0;
    for (const { start, end, replacement } of matchesIn(text, forms, MAX_LAYERS)) {
      result += text.slice(at, start) + replacement;
      at = end;
    }
    return result + text.slice(at);
  };
}
