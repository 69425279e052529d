import type * as HtmlToText from 'html-to-text';
import { htmlToText } from '../../read/html.js';
import { loadOptional } from '../../runtime/optional.js';
import type { Transform } from '../../types/transform.js';
import { convertWithinLimits, jsonBytes, LIMITS } from './limits.js';
import { numberedList } from './lists.js';
import { withMeaningInTags } from './markup.js';
import { notationOf } from './notation.js';
import { repeatable } from './repeat.js';

const line = { leadingLineBreaks: 1, trailingLineBreaks: 1 };
const each = (tags: string, format: string, options?: HtmlToText.FormatOptions) =>
  tags.split(' ').map((selector) => ({ selector, format, options }));

/** A picture's `alt` is part of the text if the picture stands for an emoji or a formula. */
const EMOJI = /^(?=.*\P{ASCII})[\p{Extended_Pictographic}\p{Emoji_Component}]{1,16}$/u;
const FORMULA = /\b(?:latex|tex|math|equation)\b/i;

/** By default the library adds URLs and rules, writes headings in capitals, and runs the cells of a table together. */
const OPTIONS: HtmlToText.HtmlToTextOptions = {
  wordwrap: false,
  // It would otherwise leave out what stands beside a stray `<body>`.
  baseElements: { selectors: [] },
  formatters: {
    cell(element, walk, builder) {
      builder.addInline(' ');
      walk(element.children, builder);
    },
    notation: (element, _, builder) => builder.addInline(notationOf(element)),
    picture({ attribs = {} }, _, builder) {
      const { alt = '', class: kind = '' } = attribs;
      if (EMOJI.test(alt) || FORMULA.test(kind)) builder.addInline(alt);
    },
    between(element, walk, builder, { prefix = '', suffix = '' }) {
      builder.addInline(prefix);
      walk(element.children, builder);
      builder.addInline(suffix);
    },
    numberedList,
  },
  selectors: [
    ...each('a', 'inline'),
    ...each('title template svg rp div[data-player]', 'skip'),
    ...each('img', 'picture'),
    ...each('sup sub math', 'notation'),
    ...each('del s strike', 'between', { prefix: '~~', suffix: '~~' }),
    ...each('q', 'between', { prefix: '“', suffix: '”' }),
    ...each('rt', 'between', { prefix: '(', suffix: ')' }),
    ...each('ol', 'numberedList'),
    ...each('h1 h2 h3 h4 h5 h6 blockquote figure table dl hr', 'block', {
      leadingLineBreaks: 2,
      trailingLineBreaks: 2,
    }),
    ...each(
      'tr caption dt dd li figcaption details summary address center fieldset legend hgroup menu dialog option',
      'block',
      line,
    ),
    ...each('td th', 'cell'),
    ...each('ul', 'unorderedList', { itemPrefix: '- ' }),
  ],
};

/**
 * Adds `text`: `fullContent`, else `content`, as plain text in paragraphs, unless that would make the record too large
 * for Kafka. Throws a `config` error unless the package `html-to-text` is installed.
 */
export function plainText(): Transform {
  const load = loadOptional('plainText()', 'html-to-text');
  const toText = (load('html-to-text') as typeof HtmlToText).compile(OPTIONS);
  const convert = (html: string) => toText(withMeaningInTags(html)).replace(/\n{3,}/g, '\n\n');
  return repeatable(async (record) => {
    const { text: _, ...value } = record.value;
    let text: string | undefined;
    for (const field of ['fullContent', 'content'] as const) {
      const body = value[field];
      if (text || body === undefined) continue;
      if (value[`${field}Type`] === 'text') text = body;
      else text = ((await convertWithinLimits(body, convert)) ?? htmlToText(body)).trim();
    }
    if (text === undefined) return record;
    // A record that is far too large without its text is for a sink that takes more.
    const room = LIMITS.recordBytes - jsonBytes({ ...record, value });
    if (room < -LIMITS.recordBytes / 10 || jsonBytes(text) <= room) return { ...record, value: { ...value, text } };
    return { ...record, value, headers: { ...record.headers, 'rss.text.error': 'too-large' } };
  });
}
