// What the readers of XML and JSON give: a whole document whose items have been found but not read.
import type { FeedType } from '../types/item.js';
import type { Hash } from './hash.js';
import type { Draft, HeadDraft } from './item.js';
import type { Span } from './source.js';
import type { ItemMarkup } from './types.js';

export interface ItemSpan extends Span {
  context: ItemContext;
  /** Of a JSON item: about how many values it holds. */
  values?: number;
}

export interface ItemContext {
  /** Covers all that `read` depends on besides the item's own bytes. */
  seed: Hash;
  /** Sees nothing of the document but the item. May throw. */
  read(item: Buffer): Draft | Promise<Draft>;
}

export interface Outline {
  type: FeedType;
  /** What the feed says of itself. The same `hash` means that it would read the same. */
  head: { hash?: Hash; read(): HeadDraft | Promise<HeadDraft> };
  items: ItemSpan[];
  markupOf?: (item: Span) => ItemMarkup;
}
