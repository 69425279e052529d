import { Tokenizer, type TokenizerCallbacks } from 'htmlparser2';
import type { Steps } from '../runtime/slices.js';
import { squeeze } from '../runtime/text.js';
import type { ContentType } from '../types/item.js';
import { hostAndPath } from './urls.js';

/** What counts of a text. The hosts of its URLs are kept apart, since they change when the site moves. */
export interface Content {
  words: string;
  paths: string;
  hosts: string;
}

const URL_ATTRIBUTES = new Set(['href', 'src', 'srcset', 'poster', 'data', 'cite']);
const INLINE = /^(?:a|abbr|b|code|del|em|font|i|img|ins|mark|s|small|span|strong|sub|sup|u|wbr)$/;
const TINY = /^\s*[01](?:px)?\s*$/;
const CHARACTERS_A_STEP = 32 * 1024;

/** Gathers the content of some HTML from its tokens. */
class HtmlContent implements TokenizerCallbacks {
  words = '';
  paths = '';
  hosts = '';
  readonly #html: string;
  #hidden = false;
  #attribute = '';
  #value = '';
  /** Of the current tag. */
  #urls: string[] = [];
  #tinyWidth = false;
  #tinyHeight = false;

  constructor(html: string) {
    this.#html = html;
  }

  ontext(start: number, end: number): void {
    if (!this.#hidden) this.words += this.#html.slice(start, end);
  }

  ontextentity(codePoint: number): void {
    if (!this.#hidden) this.words += String.fromCodePoint(codePoint);
  }

  oncdata(start: number, end: number, suffix: number): void {
    this.ontext(start, end - suffix);
  }

  onopentagname(start: number, end: number): void {
    const tag = this.#enter(start, end);
    this.#hidden = tag === 'script' || tag === 'style';
  }

  onclosetag(start: number, end: number): void {
    this.#enter(start, end);
    this.#hidden = false;
  }

  onattribname(start: number, end: number): void {
    this.#attribute = this.#html.slice(start, end).toLowerCase();
    this.#value = '';
  }

  onattribdata(start: number, end: number): void {
    this.#value += this.#html.slice(start, end);
  }

  onattribentity(codePoint: number): void {
    this.#value += String.fromCodePoint(codePoint);
  }

  onattribend(): void {
    const [attribute, value] = [this.#attribute, this.#value];
    if (attribute === 'width') this.#tinyWidth = TINY.test(value);
    else if (attribute === 'height') this.#tinyHeight = TINY.test(value);
    else if (attribute === 'srcset')
      this.#urls.push(value.replace(/\?\S*/g, '').replace(/(?:https?:)?\/\/[^/\s]*/gi, ''));
    else if (URL_ATTRIBUTES.has(attribute)) this.#urls.push(value.trim());
  }

  onopentagend(): void {
    const isTrackingPixel = this.#tinyWidth && this.#tinyHeight;
    this.#tinyWidth = this.#tinyHeight = false;
    if (this.#urls.length === 0) return;
    for (const url of isTrackingPixel ? [] : this.#urls) {
      const [host, path] = hostAndPath(url);
      this.hosts += ` ${host}`;
      this.paths += `${path}\n`;
    }
    this.#urls = [];
  }

  onselfclosingtag(): void {
    this.onopentagend();
  }

  oncomment(): void {}
  ondeclaration(): void {}
  onprocessinginstruction(): void {}
  onend(): void {}

  #enter(start: number, end: number): string {
    const tag = this.#html.slice(start, end).toLowerCase();
    if (!INLINE.test(tag)) this.words += ' ';
    return tag;
  }
}

/** HTML counts by its text and its URLs: not by its tags, scripts, tracking pixels or the queries of its URLs. */
export function* contentOf(text = '', type: ContentType = 'html'): Steps<Content> {
  if (type !== 'html' || !/[<&]/.test(text)) return { words: squeeze(text), paths: '', hosts: '' };
  const content = new HtmlContent(text);
  const tokenizer = new Tokenizer({}, content);
  for (let at = 0; at < text.length; at += CHARACTERS_A_STEP) {
    if (at > 0) yield;
    tokenizer.write(text.slice(at, at + CHARACTERS_A_STEP));
  }
  tokenizer.end();
  return { words: squeeze(content.words), paths: content.paths, hosts: content.hosts };
}
