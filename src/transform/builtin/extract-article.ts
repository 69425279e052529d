// What the article thread does with a page. The thread gets these functions as source text, so that a bundle needs no
// second file. They may use nothing from outside but each other, and may name no function inside them.
import type * as Mozilla from '@mozilla/readability';
import type * as Parse5 from 'parse5';

/** As much of linkedom's DOM as is used here. */
interface Element {
  id: string;
  localName: string;
  outerHTML: string;
  textContent: string;
  childNodes: Element[];
  parentElement: Element | null;
  previousElementSibling: Element | null;
  append(child: Element | string): void;
  closest(selector: string): Element | null;
  getAttribute(name: string): string | null;
  querySelector(selector: string): Element | null;
  querySelectorAll(selector: string): Element[];
  remove(): void;
  replaceChildren(child: Element): void;
  replaceWith(...nodes: Element[]): void;
  setAttribute(name: string, value: string): void;
}

interface Attribute {
  name: string;
  value: string;
}

interface Document extends Element {
  createAttribute(name: string): Attribute;
  createElement(name: string): Element;
  createElementNS(namespace: string, name: string): Element;
}

export interface Linkedom {
  parseHTML(html: string): { document: Document };
}

/** A page to read. */
export interface ArticleSource {
  html: string;
  selector?: string;
  /** The link's fragment. */
  id: string;
  /** The item's title, and how its text begins. */
  title: string;
  teaser: string;
  lazySources: readonly string[];
  /** The tag that means what a style does, and the elements for which it does. */
  styles: [string, RegExp][];
  styled: RegExp;
}

/** What a page says of an article that is not free. */
export interface Paywall {
  wordCount: number;
  /** Whether the part that it names as the paid one is empty or absent. */
  lacksPaidPart: boolean;
}

/** What was found on a page. Its URLs are as the page wrote them. */
export interface Article {
  html: string;
  /** The page's `<base href>`. */
  base: string;
  /** Its `<meta http-equiv="refresh">`. */
  refresh?: { content: string; inNoscript: boolean };
  paywall?: Paywall;
}

/** parse5 builds the tree that a browser builds, and linkedom holds it for Readability and for selectors. */
function documentOf(html: string, { parseHTML }: Linkedom, parse5: typeof Parse5): Document {
  const { document } = parseHTML('');
  // linkedom writes `&` in an attribute as it is. Only this thread has this copy of linkedom.
  Object.getPrototypeOf(document.createAttribute('a')).toString = function (this: Attribute) {
    return `${this.name}="${this.value.replaceAll('&', '&amp;').replaceAll('"', '&quot;')}"`;
  };
  // It also keeps the capitals of the names that Readability gives to new elements.
  const create = document.createElement.bind(document);
  document.createElement = (name) => create(name.toLowerCase());
  copyChildren(parse5.parse(html), document, document, parse5);
  return document;
}

function copyChildren(
  from: Parse5.DefaultTreeAdapterTypes.ParentNode,
  to: Element,
  document: Document,
  parse5: typeof Parse5,
): void {
  for (const node of from.childNodes) {
    if ('value' in node) to.append(node.value);
    if (!('tagName' in node)) continue;
    const { tagName, namespaceURI, attrs, childNodes } = node;
    const isSvg = namespaceURI === parse5.html.NS.SVG;
    const element = isSvg ? document.createElementNS(namespaceURI, tagName) : document.createElement(tagName);
    // linkedom puts each new attribute first.
    for (const { prefix, name, value } of attrs.toReversed()) {
      element.setAttribute(prefix ? `${prefix}:${name}` : name, value);
    }
    to.append(element);
    const [text] = childNodes;
    const isMarkup = tagName === 'noscript' && text && 'value' in text;
    const inside = isMarkup ? parse5.parseFragment(text.value, { scriptingEnabled: false }) : node;
    copyChildren(inside, element, document, parse5);
  }
}

function paywallOf(document: Document): Paywall | undefined {
  const scripts = document.querySelectorAll('script[type*="ld+json" i]').map(({ textContent }) => textContent);
  // Much of this JSON is invalid.
  const json = scripts.find((text) => /"isAccessibleForFree"\s*:\s*"?(?:https?:\S{10,15}\/)?false/i.test(text));
  if (
    !json &&
    !document.querySelector(':is([itemprop=isAccessibleForFree], [property$=isAccessibleForFree])[content=false i]')
  )
    return undefined;
  const wordCount = Number(/"wordCount"\s*:\s*"?(\d+)/.exec(json ?? '')?.[1] ?? 0);
  const paidPart = /"hasPart"\s*:[\s[]*\{[^{}]*?"cssSelector"\s*:\s*"(\.[a-z][\w-]*)"/i.exec(json ?? '')?.[1];
  const lacksPaidPart = paidPart && !document.querySelectorAll(paidPart).some((each) => each.textContent.trim());
  return { wordCount, lacksPaidPart: Boolean(lacksPaidPart) };
}

/** Gives pictures, players and formulas the form that they have without the page's scripts. */
function undoScripting(document: Document, lazySources: readonly string[]): void {
  for (const element of document.querySelectorAll('img, iframe, video, audio, source')) {
    const source = lazySources.map((name) => element.getAttribute(name)).find(Boolean);
    const sources = element.getAttribute('data-srcset');
    if (source) element.setAttribute('src', source);
    if (sources) element.setAttribute('srcset', sources);
  }
  // MathJax draws each formula, and hides its MathML or its TeX beside the drawing.
  for (const math of document.querySelectorAll('mjx-container math')) math.closest('mjx-container')?.replaceWith(math);
  for (const script of document.querySelectorAll('body script[type^="math/tex"]')) {
    const code = document.createElement('code');
    code.append(script.textContent);
    script.replaceWith(code);
  }
}

/** Readability drops styles, also those that raise, lower or strike text. */
function putStylesInTags(document: Document, { styles, styled }: ArticleSource): void {
  for (const element of document.querySelectorAll('body [style]')) {
    for (const [tag, pattern] of styled.test(element.localName) ? styles : []) {
      if (!pattern.test(element.getAttribute('style') ?? '')) continue;
      const inner = document.createElement(tag);
      for (const child of element.childNodes) inner.append(child);
      element.append(inner);
    }
  }
}

function fileNameOf(element: Element): string | undefined {
  return element.getAttribute('src')?.split('?', 1)[0]?.split('/').at(-1);
}

/** Readability drops `<noscript>`, so one that holds a picture or a player takes the place of its placeholder. */
function unwrapNoscript(document: Document): void {
  const shown = new Set(document.querySelectorAll('[src]:not(noscript *)').map((each) => each.getAttribute('src')));
  const unseen = '[width="0"], [width="1"], [hidden], [style*="display:none"], [style*="display: none"]';
  for (const noscript of document.querySelectorAll('body noscript')) {
    const media = noscript.querySelector(`:is(img, iframe, video, audio):not(${unseen})`);
    const isNotice = media?.localName === 'img' && /javascript/i.test(noscript.textContent);
    if (!media || isNotice || shown.has(media.getAttribute('src'))) {
      noscript.remove();
      continue;
    }
    const before = noscript.previousElementSibling;
    const placeholder = / src="(?:data:|about:|")|blank|spacer|placeholder|lazy|^(?!.* src=)/is;
    if (before?.localName === media.localName && placeholder.test(before.outerHTML)) before.remove();
    // A blurred preview is a small copy of the same file.
    const [preview, ...others] = noscript.parentElement?.querySelectorAll('img:not(noscript *)') ?? [];
    const file = fileNameOf(media);
    if (preview && others.length === 0 && file?.includes('.') && fileNameOf(preview) === file) preview.remove();
    noscript.replaceWith(...noscript.childNodes);
  }
}

/** The text's letters and digits, which differ less between a feed and a page than its punctuation does. */
function lettersOf(text = ''): string {
  return text.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, '');
}

/** Leaves only the part that the link names, if the item is that part: one post of a live page, or one comment. */
function narrowToPart(document: Document, { id, title, teaser }: ArticleSource): void {
  const part = document.querySelectorAll('body [id]').find((each) => id && each.id === id);
  if (!part?.querySelector('p')) return;
  const [name, opening] = [lettersOf(title), lettersOf(teaser).slice(0, 40)];
  const text = lettersOf(part.textContent);
  const isQuoted = opening !== '' && text.includes(opening);
  let isItem: boolean;
  if (
    /comment(?!ary)|[ck]omm?ent[aá]|respond(?![a-z])|repl(?:y|ies)(?![-_]to[-_][a-z])|discussion|disqus|reacties/i.test(
      id,
    )
  ) {
    isItem = isQuoted;
    if (!isItem) part.remove();
  } else {
    const headings = part.querySelectorAll('h1, h2, h3, h4');
    const namesThePage = document.querySelectorAll('title, h1').some((h) => lettersOf(h.textContent).includes(name));
    // Feeds often give an article another headline than its page does, so that alone does not make the item a part.
    const isPost = !namesThePage && (isQuoted || text.includes(name));
    isItem = !name || isPost || headings.some((heading) => lettersOf(heading.textContent) === name);
  }
  if (isItem) document.querySelector('body')?.replaceChildren(part);
}

export function extractArticle(
  job: ArticleSource,
  linkedom: Linkedom,
  { Readability }: typeof Mozilla,
  parse5: typeof Parse5,
): Article {
  const { selector } = job;
  const document = documentOf(job.html, linkedom, parse5);
  const meta = document.querySelector('meta[http-equiv=refresh i][content]');
  const stated = {
    base: document.querySelector('base[href]')?.getAttribute('href') ?? '',
    refresh: meta ? { content: meta.getAttribute('content') ?? '', inNoscript: !!meta.closest('noscript') } : undefined,
    paywall: paywallOf(document),
  };
  undoScripting(document, job.lazySources);
  // Readability would resolve against `<base>`, knowing nothing of the page's own URL.
  for (const element of document.querySelectorAll('base, script, style, template, svg title')) element.remove();
  for (const title of document.querySelectorAll('body title')) document.querySelector('head')?.append(title);
  if (selector) {
    const outermost = document.querySelectorAll(selector).filter((each) => !each.parentElement?.closest(selector));
    return { ...stated, html: outermost.map((each) => each.outerHTML).join('\n') };
  }
  unwrapNoscript(document);
  narrowToPart(document, job);
  putStylesInTags(document, job);
  // By default Readability keeps the players of a few sites only.
  const allowedVideoRegex =
    /\/\/(?:[\w-]+\.)?(?:youtube(?:-nocookie)?|vimeo|dailymotion|twitch|qq|archive|wikimedia)\.|\/\/(?:player|video|embed)s?\.|^[^\s?#]{0,200}\/(?:embed|player)\b/i;
  return { ...stated, html: new Readability(document as never, { allowedVideoRegex }).parse()?.content ?? '' };
}

/** What `extractArticle` calls. */
export const HELPERS = [
  documentOf,
  copyChildren,
  paywallOf,
  undoScripting,
  putStylesInTags,
  fileNameOf,
  unwrapNoscript,
  lettersOf,
  narrowToPart,
];
