// Rewrites a rule's regular expression, since JavaScript's `\b` and `\w` know only ASCII.
import { unlessTooCostly } from './limits.js';
import { HYPHEN, INVISIBLE, LETTER, SPACE } from './words.js';

/** The text as a pattern sees it: with one kind of hyphen and of space, and one encoding of each accented letter. */
export const withPlainSeparators = (text: string): string =>
  text.normalize('NFC').replace(INVISIBLE, '').replace(HYPHEN, '-').replace(SPACE, ' ');

const WORD = '\\p{L}\\p{N}\\p{M}_';
const JOINS = `(?:${LETTER}|_)`;
/** In a script without spaces a word may begin or end anywhere. */
const BOUNDARY = `(?!(?<=${JOINS})${JOINS})(?:(?<=[${WORD}])|(?=[${WORD}]))`;
const IN_EVERY_SCRIPT: Record<string, string> = {
  '\\w': `[${WORD}]`,
  '\\W': `[^${WORD}]`,
  '\\B': `(?!${BOUNDARY})`,
};

const ATOM = String.raw`\\u\{[\da-fA-F]+\}|\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|\\[^]|[^]`;
/** A class, or one character or escape. */
const TOKEN = new RegExp(String.raw`\[(?:\\[^]|[^\]\\])*\]|${ATOM}`, 'gu');
/** One member of a class, or the two ends of a range. */
const MEMBER = new RegExp(`(${ATOM})(?:-(${ATOM}))?`, 'gu');

/** The escape for a plain hyphen or space, if the atom names another kind of one, which no text has any more. */
function plainSeparator(atom: string): string | undefined {
  const hex = /^\\[ux]\{?([\da-f]{2,5})\}?$/i.exec(atom)?.[1];
  const sign = hex ? String.fromCodePoint(Number.parseInt(hex, 16)) : atom.replace(/^\\/, '');
  const plain = withPlainSeparators(sign);
  return plain === sign ? undefined : { '-': '\\x2d', ' ': '\\x20' }[plain];
}

function rewriteClass(token: string, unicode: boolean): string {
  const not = token[1] === '^' ? '^' : '';
  const members = token.slice(1 + not.length, -1);
  let hasNonWord = false;
  const rest = members.replace(MEMBER, (member, from: string, to: string = from) => {
    if (unicode && member === '\\w') return WORD;
    if (unicode && member === '\\W') {
      hasNonWord = true;
      // It matches nothing, and keeps its neighbours from becoming a range.
      return '\\P{Any}';
    }
    const plain = plainSeparator(from);
    return plain && plain === plainSeparator(to) ? `${plain}-${plain}` : member;
  });
  if (!hasNonWord) return `[${not}${rest}]`;
  return not ? `(?:(?![${rest}])[${WORD}])` : `(?:(?![${rest}])[^${WORD}]|[${rest}])`;
}

const IS_LETTER = new RegExp(`^${LETTER}$`, 'u');

/** Beside a letter, `\b` needs to look at one side only, which makes the search several times as fast. */
function boundaryAt(tokens: string[], at: number): string {
  const [before = '', after = '', next = ''] = [tokens[at - 1], tokens[at + 1], tokens[at + 2]];
  if (IS_LETTER.test(after) && !/^[?*{]$/.test(next)) return `(?<!${JOINS})`;
  return IS_LETTER.test(before) ? `(?!${JOINS})` : BOUNDARY;
}

/** Compiles a valid pattern, for texts that have been through `withPlainSeparators`. */
export function compilePattern(source: string, flags: string): RegExp {
  const unicode = flags.includes('u');
  const tokens = source.replace(/\p{L}\p{M}+/gu, (letter) => letter.normalize('NFC')).match(TOKEN) ?? [];
  const rewritten = tokens.map((token, at) => {
    if (token.startsWith('[')) return rewriteClass(token, unicode);
    if (unicode && token === '\\b') return boundaryAt(tokens, at);
    return (unicode && IN_EVERY_SCRIPT[token]) || (plainSeparator(token) ?? token);
  });
  const pattern = new RegExp(rewritten.join(''), flags);
  // V8 compiles on use: twice, and again for text beyond Latin-1. That must not count against the first items.
  unlessTooCostly(() => ['', '', '\u0100'].map((text) => pattern.test(text)));
  return pattern;
}
