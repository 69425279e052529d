/** One spelling for what a reader takes to be the same: any case, width, spacing or apostrophe. */
export function fold(text: string): string {
  return text
    .normalize('NFKC')
    .toLowerCase()
    .toUpperCase()
    .replace(/[\u00ad\u2060]|(?<=I)\u0307/g, '')
    .replace(/[‘’ʼ]/g, "'")
    .replace(/\s{2,}|[^\S ]/g, ' ')
    .trim();
}

/** Scripts in which nothing marks the end of a word. Korean joins its particles to theirs. */
const UNSPACED = ['Han', 'Hiragana', 'Katakana', 'Hangul', 'Thai', 'Lao', 'Khmer', 'Myanmar', 'Tibetan'];
const SCRIPTS = UNSPACED.map((script) => `\\p{sc=${script}}`).join('');
const LETTER = `(?![${SCRIPTS}ー\\p{Variation_Selector}])[\\p{L}\\p{N}\\p{M}]`;
const INSIDE_A_WORD = new RegExp(`(?<=${LETTER})${LETTER}`, 'uy');

const STEM = new RegExp(`[${SCRIPTS}]{2}|(?<!${LETTER})(?:${LETTER}){4,5}`, 'gu');

/** How the text's longer words begin, which their other forms share. Folded. */
export const stemsOf = (text: string): string[] => [...new Set(fold(text).match(STEM))];

function splitsAWord(text: string, at: number): boolean {
  INSIDE_A_WORD.lastIndex = at;
  return INSIDE_A_WORD.test(text);
}

/** Whether the text has the word or phrase whole. Both are folded. */
export function hasWord(text: string, word: string): boolean {
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    if (!splitsAWord(text, at) && !splitsAWord(text, at + word.length)) return true;
  }
  return false;
}
