import { LIMITS, pastLimit } from '../limits.js';
import type { Span } from '../source.js';
import type { Tags } from './tags.js';

/** An element's place in its source. The span is its content. */
export interface Node extends Span {
  /** In lower case, with the prefix as written. */
  tag: string;
  attributesStart: number;
  attributesEnd: number;
  /** An element that is never closed holds the text up to the next tag, and has no children. */
  closed: boolean;
  children: readonly Node[];
}

const NONE: readonly Node[] = [];
/** HTML that was not escaped has any number of these with no end tag, and they must not count as nesting. */
const OPEN_ENDED_HTML = /^(?:br|hr|img|wbr|input|p|li|t[rdh]|d[td])$/;

/** The element that the current tag opens, as yet empty. */
export function nodeAt({ nameEnd, end, selfClosing }: Tags, tag: string): Node {
  const attributesEnd = end - (selfClosing ? 2 : 1);
  return { tag, attributesStart: nameEnd, attributesEnd, start: end, end, closed: selfClosing, children: NONE };
}

/** Builds elements from tags that need not match: an end tag closes the nearest element of its name, if there is one. */
export class TreeBuilder {
  /** The elements that have no parent yet, in document order. */
  readonly nodes: Node[] = [];
  readonly #open: number[] = [];

  #latest: Node | undefined;
  #count = 0;

  /** How many elements are open. */
  get depth(): number {
    return this.#open.length;
  }

  open(tags: Tags, tag: string): Node {
    this.#countElement();
    this.endText(tags.start);
    const node = nodeAt(tags, tag);
    this.nodes.push(node);
    if (node.closed || (tag.length <= 5 && OPEN_ENDED_HTML.test(tag))) return node;
    if (this.#open.push(this.nodes.length - 1) > LIMITS.depth) throw pastLimit('levels of nesting', LIMITS.depth);

    this.#latest = node;
    return node;
  }

  /** Returns the element that the tag closes. The `kept` outermost ones stay open. */
  close(tags: Tags, tag: string, kept = 0): Node | undefined {
    this.endText(tags.start);
    if (tag.length <= 5 && OPEN_ENDED_HTML.test(tag)) return undefined;
    for (let depth = this.#open.length - 1; depth >= kept; depth--) {
      const index = this.#open[depth] as number;
      const node = this.nodes[index] as Node;
      if (node.tag !== tag) continue;
      while (this.#open.length > depth) this.#open.pop();
      node.end = tags.start;
      node.closed = true;
      if (this.nodes.length > index + 1) node.children = this.nodes.splice(index + 1);
      return node;
    }
    this.#countElement();
    return undefined;
  }

  /** Ends the text of the element opened last, in case it is never closed. */
  endText(at: number): void {
    if (this.#latest) this.#latest.end = at;
    this.#latest = undefined;
  }

  #countElement(): void {
    if (++this.#count > LIMITS.elements) throw pastLimit('elements', LIMITS.elements);
  }
}
