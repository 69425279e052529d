import { LIMITS, pastLimit } from '../limits.js';
import { markupIn } from '../markup.js';
import { type Hash, hashContext } from '../memo.js';
import type { ItemContext, ItemSpan, Outline } from '../outline.js';
import type { Source } from '../source.js';
import type { Steps } from '../steps.js';
import type { ReadOptions } from '../types.js';
import { readChannel } from './channel.js';
import { type Dialect, Element } from './element.js';
import { expandEntities, readEntities } from './entities.js';
import { draftOf } from './item.js';
import { namespacesOf } from './namespaces.js';
import { parseItem } from './parse-item.js';
import type { Root } from './prolog.js';
import { Scanner } from './scanner.js';
import { customaryPrefix, type Scope } from './scope.js';
import { localName } from './tags.js';
import { decodeText } from './text.js';
import { nodeAt, TreeBuilder } from './tree.js';

/** An element outside the items that has yet to be closed. */
interface Ancestor {
  element: Element;
  context: ItemContext;
  itemsBefore: number;
}

const BLANK_ITEM = /^\s*(?:<\/[^<>]*>)?$/;

function itemContext(scope: Scope, outerSeed: Hash, dialect: Dialect, options: ReadOptions): ItemContext {
  return {
    seed: hashContext([scope.base, ...scope.declared], outerSeed),
    read(source) {
      const { element, flaw } = parseItem(source, scope, dialect);
      const draft = draftOf(element);
      draft.flaw = flaw;
      if (options.namespaces) draft.namespaces = namespacesOf(source, element, dialect);
      return draft;
    },
  };
}

/** Finds the items, and builds the elements around them. Returns the root element. */
function* scan(
  source: Source,
  root: Root,
  top: Scope,
  seed: Hash,
  dialect: Dialect,
  options: ReadOptions,
): Steps<{ feed: Element; items: ItemSpan[]; end: number }> {
  const scanner = new Scanner(source.text, root);
  const { tags } = scanner;
  const tree = new TreeBuilder();
  const ancestors: Ancestor[] = [];
  const items: ItemSpan[] = [];
  // The items inside an extension's element are its own, unless the feed has no others.
  const foreign: ItemSpan[] = [];
  const isItem = (tag: string, scope: Scope) => {
    if (tag === 'item' || tag === 'entry') return true;
    if (localName(tag) !== (root.type === 'atom' ? 'entry' : 'item')) return false;
    return !new Element(source, nodeAt(tags, tag), scope, dialect).name.includes(':');
  };

  for (;;) {
    const token = scanner.next();
    if (scanner.due) yield;
    if ((token !== 'open' && token !== 'close') || !tags.finish()) continue;
    const tag = tags.name();
    const parent = ancestors.at(-1);
    if (token === 'close') {
      if (!tree.close(tags, tag)) continue;
      const [closed] = ancestors.splice(tree.depth) as [Ancestor];
      if (tree.depth === 0) return { feed: closed.element, items: items.length > 0 ? items : foreign, end: tags.end };

      if (closed.element.node.tag.includes(':') && closed.element.name.includes(':')) {
        for (const item of items.splice(closed.itemsBefore)) foreign.push(item);
      }
    } else if (parent && isItem(tag, parent.element.scope)) {
      const { start, end: contentStart } = tags;
      tree.endText(start);
      if (tags.selfClosing) continue;
      yield* scanner.passItem(tag);
      if (BLANK_ITEM.test(source.text.slice(contentStart, tags.end))) continue;
      if (items.push({ start, end: tags.end, context: parent.context }) + foreign.length > LIMITS.items)
        throw pastLimit('items', LIMITS.items);
    } else {
      const node = tree.open(tags, tag);
      if (parent && tree.depth === ancestors.length) continue;
      const element = new Element(source, node, parent?.element.scope ?? top, dialect);
      if (!parent && node.closed) return { feed: element, items, end: tags.end };
      const context =
        parent?.element.scope === element.scope
          ? parent.context
          : itemContext(element.scope, parent?.context.seed ?? seed, dialect, options);
      ancestors.push({ element, context, itemsBefore: items.length });
    }
  }
}

/** The outline of an RSS or Atom document; nothing if its root only has the name of one. */
export function* outlineXml(source: Source, root: Root, options: ReadOptions): Steps<Outline | undefined> {
  const entities = yield* readEntities(source, root.start);
  const expand = (text: string) => expandEntities(text, entities);
  const dialect: Dialect = { type: root.type, expand, decode: (text) => decodeText(expand(text)) };
  const top: Scope = { declared: new Map(), base: options.baseUrl };
  const seed = hashContext([root.type, options.namespaces, ...entities]);
  const { feed, items, end } = yield* scan(source, root, top, seed, dialect, options);

  const channel = feed.children.find(({ node }) => localName(node.tag) === 'channel');
  const isAtom = () =>
    [...feed.scope.declared.values()].some((uri) => customaryPrefix(uri) === 'atom') ||
    feed.children.some(({ name }) => name === 'title');
  if (items.length === 0 && !(root.type === 'atom' ? isAtom() : channel)) return undefined;
  // The elements of a channel that is never closed count as the root's.
  return {
    type: root.type,
    ...readChannel(channel?.node.closed ? channel : feed),
    items,
    markupOf: markupIn(source, { start: root.start, end }, items),
  };
}
