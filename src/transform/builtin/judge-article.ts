// Decides whether what a page gave is the item's article.
import { htmlToText } from '../../read/html.js';
import type { FeedItem } from '../../types/item.js';
import type { Article, Paywall } from './extract-article.js';
import { LETTER, spellingOf, stemsOf } from './words.js';

/** Readability finds something on any page, even one that says only "Loading". */
const SHORTEST_ARTICLE = 80;
/** A paywall shows the first paragraphs, and then breaks off or makes its offer. */
const STUB = { characters: 1500, paragraphs: 3, endCharacters: 300 };
const OFFER = /subscri|\b(?:sign|log) ?in\b|abonn|suscr[ií]|abbona|assin[ae]|prenumer|подпис|会員|订阅|(?:…|\.\.\.)$/i;
/** Where a script has no spaces, each letter counts. */
const WORD = new RegExp(`${LETTER}+|\\p{L}`, 'gu');

/** The longer of the texts that the feed gave. */
export function feedTextOf({ content, contentType, fullContent, fullContentType }: FeedItem): string {
  const textOf = (body = '', type = 'html') => (type === 'text' ? body.replace(/\s+/g, ' ').trim() : htmlToText(body));
  const [short, full] = [textOf(content, contentType), textOf(fullContent, fullContentType)];
  return short.length > full.length ? short : full;
}

function isStub(html: string, text: string, { wordCount, lacksPaidPart }: Paywall): boolean {
  const words = text.match(WORD)?.length ?? 0;
  if (words < wordCount / 2) return true;
  if (text.length >= STUB.characters) return false;
  const isShort = wordCount === 0 && (html.match(/<p[\s>]/g)?.length ?? 0) <= STUB.paragraphs;
  return isShort || lacksPaidPart || OFFER.test(text.slice(-STUB.endCharacters));
}

/** A login page or a cookie notice speaks of something else than the title and the teaser do. */
function isRelated(text: string, ...given: string[]): boolean {
  const { folded } = spellingOf(text);
  const clues = given.map((each) => stemsOf(each.slice(0, 500))).filter(({ length }) => length >= 3);
  return (
    clues.length === 0 ||
    clues.some((stems) => stems.filter((stem) => folded.includes(stem)).length >= stems.length / 3)
  );
}

/** Why it is not the article, or `undefined` if it is. `item` is as the feed gave it. */
export function objectionTo({ html, paywall }: Article, item: FeedItem, bySelector: boolean): string | undefined {
  const text = htmlToText(html);
  // A comic has no text, and takes the place of none unless the feed gave a `fullContent`.
  const isPicture = bySelector && !text && /<(?:img|video|audio|iframe)\s/i.test(html);
  if (isPicture && !htmlToText(item.fullContent ?? '')) return undefined;
  if (paywall && isStub(html, text, paywall)) return 'paywall';
  const given = feedTextOf(item);
  if (!text || text.length < given.length) return 'no-article';
  return bySelector || (text.length >= SHORTEST_ARTICLE && isRelated(text, item.title, given))
    ? undefined
    : 'no-article';
}
