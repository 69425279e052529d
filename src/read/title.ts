// Publishers leave HTML in titles that should be plain text.
import { isInline } from './html.js';
import { decodeText } from './xml/text.js';

/** Each program on a title's way to the feed may have escaped it once more. */
const MOST_ESCAPES = 4;
const VALUE = String.raw`\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)`;
/** The first attribute needs a value, so that `a <b and c> d` has no tag. */
const ATTRIBUTES = String.raw`(?:\s+[\w:-]+${VALUE}(?:\s+[\w:-]+(?:${VALUE})?)*)?`;
const TAG = new RegExp(String.raw`<(?:/([a-z]+)|([a-z]+)${ATTRIBUTES})\s*>`, 'gi');
const POWER = /(?<=\d)<sup(?:\s[^<>]*)?>([^<>]{1,20})<\/sup>/gi;

function raised(written: string): string | undefined {
  const power = decodeText(written).trim().replace(/^[−–]/, '-');
  if (/^[-+]?\d+$/.test(power)) return [...power].map((sign) => '⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻'['0123456789+-'.indexOf(sign)]).join('');
  return /^[-+]?\d+\.\d+$/.test(power) ? `^${power}` : undefined;
}

/** Without its tags, `10<sup>6</sup>` would read as 106. */
export const withRaisedPowers = (html: string): string =>
  html.replace(POWER, (element, power: string) => raised(power) ?? element);

function withoutTagPairs(text: string): string {
  const open = new Map<string, RegExpExecArray[]>();
  const paired: RegExpExecArray[] = [];
  for (const tag of text.matchAll(TAG)) {
    const name = (tag[1] ?? tag[2] ?? '').toLowerCase();
    if (!isInline(name)) continue;
    const starts = open.get(name) ?? [];
    open.set(name, starts);
    if (tag[2]) starts.push(tag);
    else if (starts.length > 0) paired.push(starts.pop() as RegExpExecArray, tag);
  }
  if (paired.length === 0) return text;
  let [rest, done] = ['', 0];
  for (const { index, 0: tag } of paired.sort((a, b) => a.index - b.index)) {
    rest += text.slice(done, index);
    done = index + tag.length;
  }
  return (rest + text.slice(done)).replace(/ {2,}/g, ' ');
}

/** Decodes character references and takes out matched pairs of inline tags. Any other `<` or `&` is text. */
export function withoutLeftoverHtml(title: string): string {
  let text = title;
  for (let round = 0; round < MOST_ESCAPES; round++) text = decodeText(text);
  return text.includes('</') ? withoutTagPairs(withRaisedPowers(text)) : text;
}
