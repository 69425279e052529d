// Tells words, dates and small numbers from tokens. Feed keys depend on it: see url-tokens.ts.

/** More may be a passphrase. */
const MAX_WORDS = 3;
const MAX_WORD_LENGTH = 23;
const MAX_DIGITS = 7;
const DATE =
  /(?<!\d)(?:(?:19|20)\d\d[-./]?(?:0[1-9]|1[0-2])[-./]?[0-3]\d(?:[T_ -]?[0-2]\d(?::?[0-5]\d){1,2}(?:\.\d{1,6})?(?:Z|[+-][01]\d:?[0-5]\d)?)?|\d\d?[-./]\d\d?[-./](?:19|20)\d\d|(?:19|20)\d\d)(?!\d)/g;
/** A word in one case, an acronym, a number, or a word of a script that has no case. */
const RUN = /\p{Lu}?[\p{Ll}\p{M}]+|\p{Lu}+(?!\p{Ll})|\d+|[\p{Lo}\p{Lm}\p{M}]+/gu;

/** No vowel, five consonants in a row, or letters that hardly ever meet. */
const UNPRONOUNCEABLE =
  /^[b-df-hj-np-tv-xz]{4,}$|[b-df-hj-np-rtv-xz]{5}|q[b-df-hj-np-tvxz]|[bcdfghjkmpqvwz](?:x|q(?!u))|[jv][jzwfgb]/i;

function isPronounceable(word: string): boolean {
  if (/^[A-Z]{1,5}$|^[a-z]{1,4}$/.test(word)) return true;
  return (
    word.length <= MAX_WORD_LENGTH &&
    !UNPRONOUNCEABLE.test(word.replace(/sch|[cgpst]h|ck|ng/gi, 'c').replace(/(?<=[^aeiouy])s/gi, ''))
  );
}

/** `election`, `iPhone15` and `top10news` are words; `x7Kq2` changes too often between cases and digits. */
export function isWord(text: string): boolean {
  if (text.length <= 4) return true;
  const runs = text.match(RUN) ?? [];
  const words = runs.filter((run) => !/\d/.test(run));
  const fragments = words.filter((word) => /^[a-z]{1,2}$/i.test(word)).length;
  const numberInside = /\D\d+\D/.test(text);
  const acronyms = words.filter((word) => /^[A-Z]{2,}$|^[B-DF-HJ-NP-TV-XZ]?[b-df-hj-np-tv-xz]+$/.test(word)).length;
  return (
    runs.length - words.length <= 1 &&
    fragments <= (numberInside ? 0 : 1) &&
    acronyms <= 1 &&
    words.every(isPronounceable)
  );
}

/** Whether a value could be a word or a few, a date, or words with a number: something that news may well hold. */
export function couldBeText(value: string): boolean {
  if (value.length < 6) return true;
  const undated = value.replace(DATE, '0');
  const words = undated.split(/[^\p{L}\p{M}\d]+/u).filter((word) => /\D/.test(word));
  return (
    !/[^\p{L}\p{M}\d\s.,:/'’&+_-]/u.test(undated) &&
    undated.replace(/\D/g, '').length <= MAX_DIGITS &&
    words.flatMap((word) => word.match(RUN) ?? []).filter((run) => /\D/.test(run)).length <= MAX_WORDS + 1 &&
    words.length <= MAX_WORDS &&
    words.every(isWord)
  );
}

/** Short groups such as `x7k2` or `QXZP`, of which licence keys are made. */
const CODE_GROUP = /^(?:[A-Z]{4}|(?=.{4}$).*\D\d+\D.*)$/;

/** Whether a segment of a path could be a name or a headline, of however many words. */
export function couldBeSlug(value: string): boolean {
  if (couldBeText(value)) return true;
  const undated = value.replace(DATE, '0');
  const words = undated.split(/[^\p{L}\p{M}\d]+/u);
  return (
    words.every((word) => isWord(word) && !/\d{8}/.test(word)) &&
    words.filter((word) => CODE_GROUP.test(word)).length <= 1 &&
    undated.replace(/\D/g, '').length <= Math.max(MAX_DIGITS, undated.length / 4)
  );
}
