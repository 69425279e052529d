import { type Source, type Span, stringAt } from './source.js';
import type { ItemMarkup } from './types.js';

/** The XML of a document's items and of what surrounds them, decoded only for whoever asks. */
export function markupIn(source: Source, root: Span, items: Span[]): (item: Span) => ItemMarkup {
  let head: string | undefined;
  const headOf = () => {
    head ??= [...items, { start: root.end }]
      .map(({ start }, index) => stringAt(source, items[index - 1]?.end ?? root.start, start))
      .join('');
    return head;
  };
  return (item) => new LazyMarkup(source, item, headOf);
}

class LazyMarkup implements ItemMarkup {
  readonly #source: Source;
  readonly #span: Span;
  readonly #head: () => string;

  constructor(source: Source, span: Span, head: () => string) {
    this.#source = source;
    this.#span = span;
    this.#head = head;
  }

  get item(): string {
    return stringAt(this.#source, this.#span.start, this.#span.end);
  }

  get head(): string {
    return this.#head();
  }
}
