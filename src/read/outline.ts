import type { FeedType } from '../types/item.js';
import type { Hash } from './hash.js';
import type { Draft } from './item.js';
import type { MemoSpan } from './memo.js';
import type { Source, Span } from './source.js';
import type { ItemMarkup } from './types.js';

/** Where an item is, and how to read it should that be needed. */
export interface ItemSpan extends MemoSpan {
  context: ItemContext;
}

export interface ItemContext {
  /** Covers all that `read` depends on besides the item's own bytes. */
  seed: Hash;
  /** Sees nothing of the document but the item. May throw. */
  read(item: Source): Draft;
}

/** A whole document whose items have been found but not read. */
export interface Outline {
  type: FeedType;
  title?: string;
  author?: string;
  olderPage?: string;
  ttlMs?: number;
  /** As the feed states it: `pt-BR`. */
  language?: string;
  items: ItemSpan[];
  markupOf?: (item: Span) => ItemMarkup;
}
