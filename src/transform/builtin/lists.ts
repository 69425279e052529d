// Numbers lists as a browser does. html-to-text knows neither `reversed` nor `value`, and fails on odd numbers.
import type { DomNode, FormatCallback } from 'html-to-text';

const ROMAN = [
  ['', 'M', 'MM', 'MMM'],
  ['', 'C', 'CC', 'CCC', 'CD', 'D', 'DC', 'DCC', 'DCCC', 'CM'],
  ['', 'X', 'XX', 'XXX', 'XL', 'L', 'LX', 'LXX', 'LXXX', 'XC'],
  ['', 'I', 'II', 'III', 'IV', 'V', 'VI', 'VII', 'VIII', 'IX'],
];

const inLetters = (n: number): string =>
  n > 0 ? inLetters(Math.floor((n - 1) / 26)) + String.fromCharCode(65 + ((n - 1) % 26)) : '';

function labelOf(n: number, type = ''): string {
  let label = String(n);
  if (/^a$/i.test(type) && n > 0) label = inLetters(n);
  if (/^i$/i.test(type) && n > 0 && n < 4000) {
    label = [...label.padStart(4, '0')].map((digit, place) => ROMAN[place]?.[Number(digit)]).join('');
  }
  return type === type.toLowerCase() ? label.toLowerCase() : label;
}

function integerOf(text = ''): number | undefined {
  const n = Number.parseInt(text, 10);
  return Math.abs(n) < 2 ** 31 ? n : undefined;
}

const isItem = ({ name }: DomNode) => name === 'li';

export const numberedList: FormatCallback = ({ attribs = {}, children, parent }, walk, builder) => {
  const isNested = parent?.name === 'li';
  const step = 'reversed' in attribs ? -1 : 1;
  let n = (integerOf(attribs.start) ?? (step < 0 ? children.filter(isItem).length : 1)) - step;
  const rows = children
    .filter(({ type, data }) => type !== 'text' || data?.trim())
    .map((node) => {
      if (!isItem(node)) return { node, prefix: '' };
      n = integerOf(node.attribs?.value) ?? n + step;
      return { node, prefix: `${isNested ? '' : ' '}${labelOf(n, node.attribs?.type ?? attribs.type)}. ` };
    });
  if (rows.length === 0) return;
  const breaks = isNested ? 1 : 2;
  const maxPrefixLength = rows.reduce((longest, { prefix }) => Math.max(longest, prefix.length), 0);
  builder.openList({ leadingLineBreaks: breaks, maxPrefixLength });
  for (const { node, prefix } of rows) {
    builder.openListItem({ prefix });
    walk([node], builder);
    builder.closeListItem();
  }
  builder.closeList({ trailingLineBreaks: breaks });
};
