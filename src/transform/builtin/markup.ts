// Cleaning keeps only tags and text. What HTML says in other ways is put into tags here first.
import { escapeUTF8 } from 'entities/escape';
import { DomUtils, ElementType, parseDocument } from 'htmlparser2';
import { firstPicture } from '../../read/html.js';

type Node = ReturnType<typeof parseDocument>['children'][number];
type Element = Extract<Node, { attribs: unknown }>;
type Attributes = Record<string, string | undefined>;

export const WEB_URL = /^https?:\/\//i;

/** Where a picture or a player that loads late has its URL, while `src` has a placeholder. */
export const LAZY_SOURCES = ['data-src', 'data-lazy-src', 'data-original'];

const written = (attributes: Attributes, names = Object.keys(attributes)) =>
  names.map((name) => (attributes[name] === undefined ? '' : ` ${name}="${escapeUTF8(attributes[name])}"`)).join('');

/** The picture's URL, unless the reader takes it for a tracking pixel. Without its `class` an emoji is a picture. */
export const pictureOf = (attributes: Attributes): string | undefined =>
  firstPicture(`<img${written(attributes, ['src', 'srcset', 'width', 'height', 'style', 'hidden'])}>`, (href) => href);

const VOID = /^(?:area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr)$/;
const BLOCK =
  /^(?:address|article|aside|blockquote|body|center|dd|details|div|d[lt]|fieldset|fig(?:ure|caption)|footer|form|h[1-6r]|head(?:er)?|html|li|main|nav|[ou]l|p|pre|section|table|t[dhr]|xmp)$/;
/** Line breaks in these are never those of prose. */
const NOT_PROSE = /^(?:audio|math|picture|pre|select|svg|textarea|video|xmp)$/;

/** The tag that means what a style does. */
export const STYLES = Object.entries({
  sup: /vertical-align\s*:\s*super/i,
  sub: /vertical-align\s*:\s*sub/i,
  s: /text-decoration(?:-line)?\s*:[^;:]*line-through/i,
});
/** The elements that hold text themselves, and so can hold one of those tags. */
export const STYLED = /^(?:[abipu]|big|cite|code|d[dt]|div|em|font|h[1-6]|label|li|mark|small|span|strong|t[dh]|time)$/;

const isElement = (node?: Node | null): node is Element => Boolean(node && 'attribs' in node);
const isBlank = (node: Node) => node.type === ElementType.Comment || ('data' in node && !node.data.trim());
const isBlock = (node?: Node | null) => isElement(node) && BLOCK.test(node.name);
/** Whether a line ends here anyway. */
const endsLine = (node?: Node | null) => !node || isBlock(node) || (isElement(node) && node.name === 'br');

/** A `<br>` within text shows that the author knows that HTML ignores line breaks. */
function breaksText({ name, next }: Element): boolean {
  return name === 'br' && !endsLine(next && isBlank(next) ? next.next : next);
}

/** A line that begins with a time, as the chapters of show notes do. */
const CHAPTER = /\n(?=[ \t]{0,8}[([]?\d{1,2}:\d\d\b)/g;

function writeText(node: Node, text: string, keepsLines: boolean): string {
  const start = endsLine(node.prev) ? text.length - text.trimStart().length : 0;
  const end = Math.max(start, endsLine(node.next) ? text.trimEnd().length : text.length);
  const lines = escapeUTF8(text.slice(start, end)).replace(keepsLines ? /\r?\n/g : CHAPTER, '<br>\n');
  return text.slice(0, start) + lines + text.slice(end);
}

/** Its URL as a browser with scripts would load it. */
function sourceOf(attributes: Attributes): string | undefined {
  const urls = [...LAZY_SOURCES, 'src', 'data'].map((name) => attributes[name]?.trim().replace(/^\/\//, 'https://'));
  return urls.find((url) => WEB_URL.test(url ?? ''));
}

class Writer {
  /** The last picture or player. A `<noscript>` before or after one often repeats it. */
  #last: { source: string; inNoscript: boolean } | undefined;
  #inNoscript = 0;

  /** `keepsLines` is undefined where line breaks must be left as they are. */
  write(nodes: Node[], keepsLines: boolean | undefined): string {
    const write = (node: Node) => {
      if (isElement(node)) return this.#element(node, keepsLines);
      if (node.type !== ElementType.Text) return '';
      return keepsLines === undefined ? escapeUTF8(node.data) : writeText(node, node.data, keepsLines);
    };
    return nodes.map(write).join('');
  }

  #element(element: Element, keepsLines: boolean | undefined): string {
    const { attribs, children } = element;
    const name = element.name.replace(/^(?:m|mml):/, '').replace(/^xmp$/, 'pre');
    const { style = '' } = attribs;
    if (name === 'script' && attribs.type?.startsWith('math/'))
      return `<code>${this.write(children, undefined)}</code>`;
    if (/^(?:script|style|noembed|noframes)$/.test(name)) return '';
    // KaTeX draws each formula with styles, beside its MathML.
    if (attribs.class === 'katex-html' && element.prev) return '';
    // html-to-text looks names up in a plain object, and throws on this one.
    if (name === 'constructor') return this.write(children, keepsLines);
    if (name === 'noscript') return this.#noscript(children);
    if (/^(?:iframe|embed|object)$/.test(name)) return this.#player(element);
    const isMedia = /^(?:img|audio|video|source)$/.test(name);
    const src = isMedia ? sourceOf(attribs) : undefined;
    if (name === 'img' && this.#isRepeat(src && pictureOf({ ...attribs, src }))) return '';
    const attributes = isMedia ? { ...attribs, src, srcset: attribs['data-srcset'] ?? attribs.srcset } : attribs;
    const start = `<${name}${written(attributes)}>`;
    if (VOID.test(name)) return start;

    if (NOT_PROSE.test(name)) keepsLines = undefined;
    else if (keepsLines !== undefined && /white-space\s*:\s*(?:pre|break-spaces)/i.test(style)) keepsLines = true;
    else if (keepsLines && BLOCK.test(name)) keepsLines = false;
    let inside = this.write(children, keepsLines);
    for (const [tag, pattern] of STYLED.test(name) ? STYLES : []) {
      if (pattern.test(style)) inside = `<${tag}>${inside}</${tag}>`;
    }
    return `${start}${inside}</${name}>`;
  }

  #isRepeat(source: string | undefined): boolean {
    if (!source) return false;
    const inNoscript = this.#inNoscript > 0;
    const isRepeat = source === this.#last?.source && (inNoscript || this.#last.inNoscript);
    this.#last = { source, inNoscript: inNoscript && !isRepeat };
    return isRepeat;
  }

  #noscript(children: Node[]): string {
    // What was copied from a browser has the markup in it escaped.
    const text = children.length === 1 && children[0]?.type === ElementType.Text ? children[0].data : '';
    const isEscaped = /^\s*<(?:img|picture|iframe|video)\b/i.test(text);
    this.#inNoscript++;
    const inside = this.write(isEscaped ? parseDocument(text).children : children, false);
    this.#inNoscript--;
    return inside;
  }

  /** A link to what is embedded, unless that is as small or as hidden as a tracking pixel. */
  #player({ name, attribs, children }: Element): string {
    const src = sourceOf(attribs);
    if (!src) return name === 'object' ? this.write(children, false) : '';
    if (!pictureOf({ ...attribs, src, srcset: undefined }) || this.#isRepeat(src)) return '';
    return `<div data-player><a${written({ href: src })}>${escapeUTF8(attribs.title?.trim() || src)}</a></div>`;
  }
}

/**
 * The same content with lines as `<br>`, raised, lowered and struck text as tags, players as links, and pictures where
 * a browser without scripts finds them. The result is not safe to show.
 */
export function withMeaningInTags(html: string): string {
  const { children } = parseDocument(html);
  return new Writer().write(children, !DomUtils.existsOne(breaksText, children));
}
