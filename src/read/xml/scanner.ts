import type { Steps } from '../../runtime/slices.js';
import { LIMITS, pastLimit } from '../limits.js';
import { cutOff } from '../refusals.js';
import { endsItsField, isMentioned, LateEnds, wordsFollow } from './damage.js';
import { endsWithRoot, type Root } from './prolog.js';
import { CDATA_START, initialOf, Tags, type Token } from './tags.js';

const TOKENS_A_STEP = 1024;

const endsEarly = () => cutOff('the end tag of its root element');

/** Walks a document's tags, and passes over an item without looking into it further than it takes to find its end. */
export class Scanner {
  readonly tags: Tags;
  readonly #root: Root;
  /** Where the items start that turned out to have no end tag. */
  readonly #unclosed = new Set<number>();
  readonly #lateEnds: LateEnds;
  #runawayLimit = -1;
  #tokens = 0;
  #endsWithRoot: boolean | undefined;

  constructor(text: string, root: Root) {
    this.tags = new Tags(text, root.start);
    this.#root = root;
    this.#lateEnds = new LateEnds(text);
  }

  /** Whether it is time for the caller to yield. */
  get due(): boolean {
    if (this.#tokens < TOKENS_A_STEP) return false;
    this.#tokens = 0;
    return true;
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
    const { cuts } = this.#lateEnds;
    const isCut = cuts.has(start);
    while (open.length > 0 && !isCut) {
      const token = this.next(initialOf(tag), initialOf(this.#root.tag));
      if (this.due) yield;
      if (token === 'cdata' || token === 'aside') {
        if (this.#runsAway(token, endTag)) tags.end = tags.start + 2;
      } else if (token === 'unended') {
        // The end tag that the document seems to have may be part of a feed that this section quotes.
        if (tags.find(endTag, tags.end) < 0 || tags.find(`<${this.#root.tag}`, tags.end) >= 0) throw endsEarly();
      } else if (tags.is(tag)) {
        if (!tags.finish()) continue;
        if (open.length === 1 && this.isMention(tag)) continue;
        if (token === 'close') this.#closeItem(open);
        else if (this.#unclosed.has(start)) break;
        else if (!tags.selfClosing && open.push(tags.start) > LIMITS.items) throw pastLimit('items', LIMITS.items);
      } else if (tags.is(this.#root.tag)) {
        if (!tags.finish()) continue;
        if (nestedRoots === 0 && this.isMention(tag)) continue;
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
    tags.end = cuts.get(start) ?? (open.length > 0 ? tags.start : tags.end);
  }

  #closeItem(open: number[]): void {
    const start = open.pop() as number;
    this.#lateEnds.close(start, this.tags.start);
    if (open.length > 0) this.#lateEnds.inner(open.at(-1) as number, start, this.tags.end);
  }

  /** Whether the current tag is only mentioned in a field's text. */
  isMention(itemTag: string): boolean {
    const { text, end } = this.tags;
    return wordsFollow(text, end) && isMentioned(text, end, [itemTag, this.#root.tag]);
  }

  /** Takes back a CDATA section above the items that lacks its end and has borrowed that of one in an item. */
  checkChannelCdata(): void {
    const { tags } = this;
    const item = this.#within(this.#root.type === 'atom' ? '<entry' : '<item');
    if (item >= 0 && this.#within('[CDATA[') >= 0 && this.#endsField(item)) tags.end = tags.start + 2;
  }

  /** Where the current section has this text, or -1. */
  #within(needle: string): number {
    const at = this.tags.find(needle, this.tags.start + 4);
    return at < this.tags.end ? at : -1;
  }

  /** Whether the current section ends the field that it stands in, before `limit`. */
  #endsField(limit: number): boolean {
    // All sections that open before the same limit run away together, so the text is gone over once.
    if (limit !== this.#runawayLimit && !endsItsField(this.tags.text.slice(this.tags.start, limit))) return false;
    this.#runawayLimit = limit;
    return true;
  }

  /**
   * Whether a section lacks its end and has borrowed that of one in a later item: it ends its field and its item, and
   * opens a section in the next. One that quotes a feed has start tags before its end tags.
   */
  #runsAway(token: 'cdata' | 'aside', endTag: string): boolean {
    const { text, start, end } = this.tags;
    if (token === 'aside' && text.startsWith('<!--', start) && this.#within('<!--') >= 0) {
      return this.#within(endTag) >= 0;
    }
    const itemEnd = this.#within('[CDATA[') < 0 ? -1 : this.#within(endTag);
    // A writer that escapes its text opens a new section after a "]]>" in it.
    if (itemEnd < 0 || (token === 'cdata' && text.startsWith(CDATA_START, end))) return false;
    if (itemEnd === this.#runawayLimit) return true;
    const content = text.slice(start, end);
    const nextItem = content.indexOf(`<${endTag.slice(2, -1)}`);
    return start + nextItem > itemEnd && content.includes(CDATA_START, nextItem) && this.#endsField(itemEnd);
  }
}
