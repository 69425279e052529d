import { LIMITS, pastLimit } from '../limits.js';
import { cutOff } from '../refusals.js';
import type { Steps } from '../steps.js';
import { endsWithRoot, type Root } from './prolog.js';
import { initialOf, Tags, type Token } from './tags.js';

const TOKENS_A_STEP = 1024;
const LONGEST_START_TAG = 200;

const endsEarly = () => cutOff('the end tag of its root element');

/** Walks a document's tags, and passes over an item without looking into it further than it takes to find its end. */
export class Scanner {
  readonly tags: Tags;
  readonly #root: Root;
  /** Where the items start that turned out to have no end tag. */
  readonly #unclosed = new Set<number>();
  #tokens = 0;
  #endsWithRoot: boolean | undefined;

  constructor(text: string, root: Root) {
    this.tags = new Tags(text, root.start);
    this.#root = root;
  }

  /** Whether it is time for the caller to yield. */
  get due(): boolean {
    return this.#tokens % TOKENS_A_STEP === 0;
  }

  /** The next token of a root element that has yet to end. */
  next(initial?: number, otherInitial?: number): Token {
    this.#tokens++;
    const token = this.tags.next(initial, otherInitial);
    if (token === 'unended') this.#endsWithRoot ??= endsWithRoot(this.tags.text, this.#root.tag);
    if (token === 'end' || (token === 'unended' && !this.#endsWithRoot)) throw endsEarly();
    return token;
  }

  /** From just past an item's start tag, moves to the item's end. With no end tag, that is where the next one starts. */
  *passItem(tag: string): Steps<void> {
    const { tags } = this;
    const { start, end: contentStart } = tags;
    const endTag = `</${tags.text.slice(tags.nameStart, tags.nameEnd)}>`;
    const open = [start];
    let nestedRoots = 0;
    while (open.length > 0) {
      const token = this.next(initialOf(tag), initialOf(this.#root.tag));
      if (this.due) yield;
      if (token === 'cdata' || token === 'aside') {
        if (this.#runsAway(token, endTag)) tags.end = tags.start + 2;
      } else if (token === 'unended') {
        // The end tag that the document seems to have may be part of a feed that this section quotes.
        if (tags.find(endTag, tags.end) < 0 || tags.find(`<${this.#root.tag}`, tags.end) >= 0) throw endsEarly();
      } else if (tags.is(tag) && tags.finish()) {
        if (token === 'close') open.pop();
        else if (this.#unclosed.has(start)) break;
        else if (!tags.selfClosing && open.push(tags.start) > LIMITS.items) throw pastLimit('items', LIMITS.items);
      } else if (tags.is(this.#root.tag) && tags.finish()) {
        if (token === 'open') nestedRoots += tags.selfClosing ? 0 : 1;
        else if (nestedRoots > 0) nestedRoots--;
        else if (this.#unclosed.has(start)) break;
        else {
          // What looked like items within this one are its successors: go over them again, knowing that.
          for (const at of open.splice(1)) this.#unclosed.add(at);
          this.#unclosed.add(start);
          tags.end = contentStart;
        }
      }
    }
    if (open.length > 0) tags.end = tags.start;
  }

  /**
   * Whether a section lacks its end and has borrowed that of one in a later item. That is only assumed where the
   * document could not be well-formed otherwise.
   */
  #runsAway(token: 'cdata' | 'aside', endTag: string): boolean {
    const { tags } = this;
    const { text, start, end } = tags;
    const holds = (needle: string) => {
      const at = tags.find(needle, start + 4);
      return at >= 0 && at < end;
    };
    if (token === 'aside') return text.startsWith('<!--', start) && holds('<!--') && holds(endTag);
    if (!holds('[CDATA[') || !holds(endTag)) return false;
    const before = /<([\w:.-]+)(?:\s[^<>]*)?(?<![/?\]-])>\s*$/.exec(
      text.slice(Math.max(0, start - LONGEST_START_TAG), start),
    );
    const after = /^(?:[^<]|<!--[^>]*-->)*<\/([\w:.-]+)\s*>/.exec(text.slice(end, end + LONGEST_START_TAG));
    return before !== null && after !== null && before[1] !== after[1];
  }
}
