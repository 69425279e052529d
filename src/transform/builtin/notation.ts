// Writes on one line what HTML and MathML show by position: powers, indices, fractions and roots.
import type * as HtmlToText from 'html-to-text';

/** The library's nodes know their neighbours, though its types do not say so. */
type DomNode = HtmlToText.DomNode & { prev?: DomNode | null; next?: DomNode | null };

const LEVEL = '0123456789+-−=()';
const RAISED = { mark: '^', from: `${LEVEL}n`, to: '⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ⁿ' };
const LOWERED = { mark: '_', from: LEVEL, to: '₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎' };

/** The endings of ordinals and abbreviations, as in 1st, 2ème and Mme, and the letters of trade marks. */
const ENDING = /^(?:st|nd|rd|th|ers?|[eè]?res?|[eè]?mes?|es?|nde|lles?|[oa]s?|TM|SM)$/;
/** A note's mark such as `[1]`, or a sign such as `®`, reads the same on the line. */
const MARK = /^(?:\[.*\]|[^\p{L}\p{N}+−-]*)$/u;

/** In brackets, unless it is one number or one name. */
const grouped = (text: string) => (/^(?:[\p{N}.,]+|\p{L}+\p{No}*|\([^()]*\)|.)$/u.test(text) ? text : `(${text})`);

function shifted(text: string, { mark, from, to }: typeof RAISED): string {
  const signs = [...text.replaceAll('–', '-')].map((sign) => to[from.indexOf(sign)]);
  return signs.every(Boolean) ? signs.join('') : mark + grouped(text);
}

/** Changes the text but not the space around it. */
function within(text: string, change: (core: string) => string): string {
  const core = text.trim();
  return core ? text.replace(core, () => change(core)) : text;
}

const elementsIn = ({ children = [] }: DomNode) => children.filter(({ type }) => type === 'tag');

/** The element next to this one in a row of MathML, unless that is an operator or prose. */
function operandBeside(node: DomNode, side: 'prev' | 'next'): DomNode | undefined {
  if (!/^(?:math|mrow|mstyle|msqrt|mtd)$/.test(node.parent?.name ?? '')) return undefined;
  let other = node[side];
  while (other && other.type !== 'tag') other = other[side];
  const isSeparator = other?.name === 'mo' && !/^[/÷!]?$/.test(notationOf(other));
  return isSeparator || other?.name === 'mtext' ? undefined : (other ?? undefined);
}

/** A fraction must not run into a number or a name beside it. */
function fraction(node: DomNode, top: string, bottom: string): string {
  // A binomial coefficient has no bar.
  if (/^0\D*$/.test(node.attribs?.linethickness ?? '')) return `${top}; ${bottom}`;
  const text = `${grouped(top)}/${grouped(bottom)}`;
  const [before, after] = [operandBeside(node, 'prev'), operandBeside(node, 'next')];
  if (before?.name === 'mn' && /^\d+\/\d+$/.test(text) && !after) return ` ${text}`;
  return before || after ? `(${text})` : text;
}

const subscript = (_: DomNode, [base = '', below = '']: string[]) => grouped(base) + shifted(below, LOWERED);
const superscript = (_: DomNode, [base = '', above = '']: string[]) =>
  grouped(base) + (MARK.test(above) ? above : shifted(above, RAISED));
const bothScripts = (node: DomNode, parts: string[]) => subscript(node, parts) + shifted(parts[2] ?? '', RAISED);
const nothing = () => '';

/** How a MathML element is written, from the texts of its parts. Any other is its parts in a row. */
const MATH = new Map<string, (node: DomNode, parts: string[]) => string>(
  Object.entries({
    ...{ msub: subscript, munder: subscript, msup: superscript, mover: superscript },
    ...{ msubsup: bothScripts, munderover: bothScripts },
    ...{ annotation: nothing, 'annotation-xml': nothing, mphantom: nothing, mspace: () => ' ' },
    mfrac: (node, [top = '', bottom = '']) => fraction(node, top, bottom),
    msqrt: (_, parts) => `√${grouped(parts.join(''))}`,
    mroot: (_, [base = '', degree = '']) => `${grouped(base)}^(1/${grouped(degree)})`,
    mfenced: ({ attribs }, parts) => (attribs?.open ?? '(') + parts.join(', ') + (attribs?.close ?? ')'),
    mtable: (_, rows) => rows.join('; '),
    mtr: (_, cells) => cells.join(', '),
    mmultiscripts(node, [base = '', ...scripts]) {
      const split = elementsIn(node).findIndex(({ name }) => name === 'mprescripts');
      const write = (pairs: string[]) => pairs.map((each, at) => shifted(each, at % 2 ? RAISED : LOWERED)).join('');
      return split < 0
        ? base + write(scripts)
        : write(scripts.slice(split)) + base + write(scripts.slice(0, split - 1));
    },
  } satisfies Record<string, (node: DomNode, parts: string[]) => string>),
);

/** The text of a `sup`, `sub` or `math` element. */
export function notationOf(node: DomNode): string {
  const { type, name = '', data = '', children = [] } = node;
  if (type === 'text') return data;
  const write = MATH.get(name);
  if (write) return write(node, elementsIn(node).map(notationOf));
  // The space between MathML's elements only lays out the source.
  const isRow = /^(?:m(?!ark$)|semantics$)/.test(name) && elementsIn(node).length > 0;
  const text = (isRow ? elementsIn(node) : children).map(notationOf).join('');
  if (name === 'sub') return within(text, (core) => shifted(core, LOWERED));
  if (name === 'sup')
    return within(text, (core) => (ENDING.test(core) || MARK.test(core) ? core : shifted(core, RAISED)));
  return /^m[ino]$/.test(name)
    ? text.trim().replace(/[\u2061-\u2064]/, (sign) => (sign === '\u2062' ? '' : ' '))
    : text;
}
