/** At most `length` code units, and no half of a character at the end. */
export const cutText = (text: string, length: number): string => text.slice(0, length).replace(/[\ud800-\udbff]$/, '');

/** White space counts only as a break between words. Stored digests are made from its result. */
export const squeeze = (text: string): string => text.replace(/\s{2,}|[^\S ]/g, ' ').trim();

/** One code unit as JSON writes it. */
export const unicodeEscape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
