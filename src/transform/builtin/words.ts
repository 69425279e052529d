// Finds words and phrases as a reader would, in any script.
import { squeeze } from '../../runtime/text.js';

// These patterns run over all text. V8 is several times as fast if they begin with a rare character, so they look behind
// only after it, and pass over the plain hyphen and space.
export const HYPHEN = /[^\P{Pd}-]|[\u2043\u2212]/gu;
export const SPACE = /[^\P{Zs} ]|\u200b/gu;
/** Soft hyphens, word joiners, direction marks, and the stroke that stretches an Arabic word. */
export const INVISIBLE = /[\u00ad\u0640\u061c\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]/g;

/** Latin, Greek, Cyrillic, Hebrew and Arabic letters that may hold an accent. Other scripts spell with their marks. */
const MAY_BE_ACCENTED = /[\u00c0-\u06ff\u1e00-\u1fff]+/g;
const ACCENTS = /(?:[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670](?<=\p{M}))+/gu;

/** Letters that Unicode does not take apart, and signs that are written for one another. */
const SAME: Record<string, string> = {
  ...{ ß: 'ss', ẞ: 'SS', æ: 'ae', Æ: 'AE', œ: 'oe', Œ: 'OE' },
  ...{ ø: 'o\u0338', Ø: 'O\u0338', ł: 'l\u0337', Ł: 'L\u0337', đ: 'd\u0335', Đ: 'D\u0335', ħ: 'h\u0335', Ħ: 'H\u0335' },
  ...{ '‘': "'", '’': "'", ʼ: "'", '\u05f3': "'", '\u05f4': '"' },
  // Romanian's comma and cedilla; the Persian and Arabic forms of yeh and kaf.
  ...{ '\u0326': '\u0327', '\u06cc': '\u064a', '\u06a9': '\u0643' },
};
const HAS_SAME = new RegExp(Object.keys(SAME).join('|'), 'g');
/** The dots of ё and İ and the hamza of an alef, which writers leave out at will. */
const OPTIONAL_MARK = /\u0308(?<=[еЕ].)|\u0307(?<=[Ii].)|[\u0653-\u0655](?<=\u0627.)/g;
/** й, ў and ї are no forms of и, у and і. */
const OWN_LETTER = /[иИуУ]\u0306|[іІ]\u0308/g;

/** A text prepared for searching. An index means the same place in all three fields. */
export interface Spelling {
  /** Without accents, and with one kind of hyphen, space and apostrophe. */
  letters: string;
  /** The same in capitals, with spaces for hyphens. */
  folded: string;
  accents: Map<number, string>;
}

/** A raised number behind a word or a number is a footnote or a power. Behind a unit, as in m², it is part of it. */
const RAISED_NUMBER = /[⁰¹²³⁴-⁹](?<=(?:\p{L}{3}|\d).)/gu;

/** In Unicode's compatible form, in which raised signs are letters and digits that must not join the word before. */
const normalized = (text: string) =>
  text
    .replace(/[™℠ⓒⓡ]/g, ' $&')
    .replace(RAISED_NUMBER, ' $&')
    .normalize('NFKC');

export function spellingOf(text: string): Spelling {
  const accents = new Map<number, string>();
  let removed = 0;
  const plain = normalized(text)
    .replace(MAY_BE_ACCENTED, (run) => run.normalize('NFD'))
    .replace(OWN_LETTER, (letter) => letter.normalize('NFC'))
    .replace(OPTIONAL_MARK, '')
    .replace(HAS_SAME, (sign) => SAME[sign] ?? sign)
    .replace(INVISIBLE, '')
    .replace(HYPHEN, '-')
    .replace(SPACE, ' ');
  const letters = squeeze(plain).replace(ACCENTS, (marks, at: number) => {
    accents.set(at - removed - 1, marks);
    removed += marks.length;
    return '';
  });
  return { letters, folded: letters.toLowerCase().toUpperCase().replaceAll('-', ' '), accents };
}

/** Scripts in which nothing marks the end of a word. Korean joins its particles to theirs. */
const UNSPACED = ['Han', 'Hiragana', 'Katakana', 'Hangul', 'Thai', 'Lao', 'Khmer', 'Myanmar', 'Tibetan'];
const SCRIPTS = UNSPACED.map((script) => `\\p{sc=${script}}`).join('');
/** A letter, digit or mark of a script that has spaces between its words. */
export const LETTER = `[^\\p{C}\\p{P}\\p{S}\\p{Z}${SCRIPTS}ー\\p{Variation_Selector}]`;

/** Conjunctions, prepositions and the article, in the order in which they are joined to a word. */
const ARABIC_PREFIX = '[وف]?(?:[بكل]|[بك]?ال|لل)?';
const HEBREW_PREFIX = 'ו?(?:ש|כש|מש|לכש)?[בכלמ]?ה?';

const INSIDE_A_WORD = new RegExp(`(?<=${LETTER})${LETTER}`, 'uy');
const BEHIND_A_PREFIX = new RegExp(
  `(?<=(?<!${LETTER})${ARABIC_PREFIX})\\p{sc=Arabic}|(?<=(?<!${LETTER})${HEBREW_PREFIX})\\p{sc=Hebrew}`,
  'uy',
);
const REST_OF_A_WORD = /[\p{L}\p{N}\p{M}]*/uy;
const IN_CAPITALS = /(?<!\p{Ll}\p{Lu}*)\p{Lu}+(?!\p{Lu}|\p{Ll})/uy;

function isAt(pattern: RegExp, text: string, at: number): boolean {
  pattern.lastIndex = at;
  return pattern.test(text);
}

function endOfLetters(text: string, at: number): number {
  return isAt(REST_OF_A_WORD, text, at) ? REST_OF_A_WORD.lastIndex : at;
}

interface Word extends Spelling {
  /** Whether a `*` stands before it, and after it. */
  openStart: boolean;
  openEnd: boolean;
}

function wordOf(typed: string): Word {
  const [, before, word = typed, after] = /^(\*(?=[^*]))?(.*?)((?<!\*)\*)?$/.exec(typed) ?? [];
  return { ...spellingOf(word), openStart: before !== undefined, openEnd: after !== undefined };
}

const RUN = 4;

/** A hash of the `RUN` characters that begin there. */
function runAt(text: string, at: number): number {
  let hash = 0;
  for (let n = 0; n < RUN; n++) hash = Math.imul(hash ^ text.charCodeAt(at + n), 0x9e3779b1);
  return hash >>> 16;
}

const runsOf = (text: string) => Array.from({ length: text.length - RUN + 1 }, (_, at) => runAt(text, at));

/** Noting a text's runs costs about as much as this many searches of it. */
const FEW_SEARCHES = 8;

/** A text in which many phrases may be looked for. One pass over it rules out most, so that each needs none. */
export class SearchedText {
  readonly spelling: Spelling;
  #searches = 0;
  /** A bit for the hash of each run in it. */
  #runs: Uint8Array | undefined;

  constructor(text: string) {
    this.spelling = spellingOf(text);
  }

  /** False only if it lacks one of the runs. */
  mayHave(runs: number[]): boolean {
    if (++this.#searches <= FEW_SEARCHES) return true;
    this.#runs ??= this.#noteRuns();
    for (const run of runs) if (!((this.#runs[run >> 3] ?? 0) & (1 << (run & 7)))) return false;
    return true;
  }

  #noteRuns(): Uint8Array {
    const { folded } = this.spelling;
    const bits = new Uint8Array(2 ** 13);
    for (let at = 0; at + RUN <= folded.length; at++) {
      const run = runAt(folded, at);
      bits[run >> 3] = (bits[run >> 3] ?? 0) | (1 << (run & 7));
    }
    return bits;
  }
}

/** A word or a phrase that a rule looks for. */
export class Phrase {
  /** The ways to write it. */
  readonly #forms: Word[][];
  /** Of the words of each form. */
  readonly #runs: number[][];
  readonly #caseSensitive: boolean;

  constructor(typed: string, caseSensitive: boolean) {
    const plain = normalized(typed).replace(HYPHEN, '-').replace(SPACE, ' ').replace(/\s+/g, ' ').trim();
    // Behind the preposition ل the Arabic article loses its alef, and ב, כ and ל take the place of the Hebrew one.
    const hebrew = [...'בכל'].map((preposition) => plain.replace(/^ה(?=[א-ת]{3})/, preposition));
    const forms = new Set([plain, plain.replace(/^الل?/, 'لل'), ...hebrew]);
    const hasLetters = /[\p{L}\p{N}]/u.test(plain);
    this.#forms = [...forms].map((form) =>
      hasLetters
        ? form.split(/(?<=[^ -])[ -](?=[^ -])/).map(wordOf)
        : [{ ...spellingOf(form), openStart: false, openEnd: false }],
    );
    this.#runs = this.#forms.map((words) => words.flatMap(({ folded }) => runsOf(folded)));
    this.#caseSensitive = caseSensitive;
  }

  /** Whether the text has it as whole words. */
  isIn(searched: SearchedText): boolean {
    return this.#forms.some((words, form) => {
      if (!searched.mayHave(this.#runs[form] ?? [])) return false;
      const text = searched.spelling;
      const { folded } = text;
      const first = words[0]?.folded ?? '';
      for (let at = folded.indexOf(first); at >= 0 && at < folded.length; at = folded.indexOf(first, at + 1)) {
        if (this.#endOfWords(words, text, at) >= 0) return true;
      }
      return false;
    });
  }

  /** Whether the text has nothing else. */
  isAllOf({ spelling: text }: SearchedText): boolean {
    return this.#forms.some((words) => this.#endOfWords(words, text, 0) === text.folded.length);
  }

  /** Where the words end if they begin at `start`, or -1. */
  #endOfWords(words: Word[], text: Spelling, start: number): number {
    let end = start;
    for (const [index, word] of words.entries()) {
      if (index > 0 && text.folded[end++] !== ' ') return -1;
      // A prefix or a star may stand for the first letters.
      const isSettled = index === 0 && start > 0;
      const last = isSettled ? end : endOfLetters(text.folded, end);
      const from = end;
      while (!this.#standsAt(word, text, end, end > from)) if (++end > last) return -1;
      end += word.folded.length;
      if (word.openEnd) end = endOfLetters(text.folded, end);
    }
    return end;
  }

  #standsAt(word: Word, { letters, folded, accents }: Spelling, at: number, isBehindLetters: boolean): boolean {
    if (!folded.startsWith(word.folded, at)) return false;
    const end = at + word.folded.length;
    const isJoined = isBehindLetters || isAt(INSIDE_A_WORD, folded, at);
    if (isJoined && !word.openStart && !isAt(BEHIND_A_PREFIX, folded, at)) return false;
    if (!word.openEnd && isAt(INSIDE_A_WORD, folded, end)) return false;
    const found = letters.slice(at, end);
    if (this.#caseSensitive && found !== word.letters) return false;
    // A hyphen that joins no two words, as in `-5`, is no space.
    if (word.letters.includes('-') && found.toUpperCase() !== word.letters.toUpperCase()) return false;
    return [...word.accents].every(
      ([index, marks]) =>
        [...marks].every((mark) => accents.get(at + index)?.includes(mark)) || isAt(IN_CAPITALS, letters, at + index),
    );
  }
}

const STEM = new RegExp(`[${SCRIPTS}]{2}|(?<!${LETTER})${LETTER}{4,5}`, 'gu');

/** How the text's longer words begin, which their other forms share. Folded. */
export const stemsOf = (text: string): string[] => [...new Set(spellingOf(text).folded.match(STEM))];
