import { type Hash, hashContext, NO_SEED } from '../hash.js';
import { LIMITS, pastLimit } from '../limits.js';
import type { ItemContext, ItemSpan, Outline } from '../outline.js';
import { type Source, SPAN_BYTES, type Span, stringAt } from '../source.js';
import type { ItemMarkup, ReadOptions, ReadSteps } from '../types.js';
import { type Element, elementAt, xmlOf } from './element.js';
import { expandEntities, readEntities } from './entities.js';
import { HEAD, readHead, readItem } from './item.js';
import type { Root } from './prolog.js';
import { Scanner } from './scanner.js';
import type { Scope } from './scope.js';
import { type ElementSpan, spanAt, TagMatcher } from './split.js';
import { localName } from './tags.js';
import { decodeText } from './text.js';

const BLANK_CONTENT = /^\s*(?:<\/[^<>]*>)?$/;
const ITEMS_A_RESERVATION = 1024;

const isExtension = ({ tag, name }: Element) => tag.includes(':') && name.includes(':');
const elementIn = (source: Source, span: ElementSpan, scope: Scope) =>
  elementAt((start, end) => (end > start ? stringAt(source, start, end) : ''), span, scope);

/** The root or a channel, with its children but for the items. */
interface Head {
  element: Element;
  children: ElementSpan[];
}

interface Structure {
  feed: Head;
  channel?: Head;
  items: ItemSpan[];
  /** Just past the root's end tag. */
  end: number;
}

/** Finds the items, at whatever depth a publisher has put them, and the elements around them. */
function* findStructure(
  source: Source,
  root: Root,
  top: Scope,
  contextOf: (scope: Scope) => ItemContext,
  { reservation }: ReadOptions,
): ReadSteps<Structure> {
  const scanner = new Scanner(source.text, root);
  const { tags } = scanner;
  const matcher = new TagMatcher();
  const ancestors: { span: ElementSpan; element: Element; itemsBefore: number }[] = [];
  const channels = new Map<ElementSpan, Head>();
  const items: ItemSpan[] = [];
  // The items inside an extension's element are its own, unless the feed has no others.
  const foreign: ItemSpan[] = [];
  let declarations = 0;
  let found = 0;
  const isItem = (tag: string, scope: Scope) => {
    if (tag === 'item' || tag === 'entry') return true;
    if (localName(tag) !== (root.type === 'atom' ? 'entry' : 'item')) return false;
    return !isExtension(elementIn(source, spanAt(tags, tag), scope));
  };

  for (;;) {
    const token = scanner.next();
    if (scanner.due) yield;
    if (token === 'cdata') scanner.checkChannelCdata();
    if ((token !== 'open' && token !== 'close') || !tags.finish()) continue;
    if (++found % ITEMS_A_RESERVATION === 0) yield reservation?.grow(ITEMS_A_RESERVATION * SPAN_BYTES);
    const tag = tags.name();
    const scope = ancestors.at(-1)?.element.scope;
    if (token === 'close') {
      const children = matcher.close(tags, tag);
      if (!children) continue;
      const [{ span: own, element, itemsBefore }] = ancestors.splice(matcher.depth) as [(typeof ancestors)[number]];
      if (matcher.depth === 0) {
        const span = children.find((child) => localName(child.tag) === 'channel');
        const feed = { element, children };
        // The elements of a channel that is never closed count as the root's.
        const channel = span && (channels.get(span) ?? (span.closed ? { element, children: [] } : feed));
        return { feed, channel, items: items.length > 0 ? items : foreign, end: tags.end };
      }
      if (localName(tag) === 'channel') channels.set(own, { element, children });
      if (isExtension(element)) for (const item of items.splice(itemsBefore)) foreign.push(item);
    } else if (scope && isItem(tag, scope)) {
      const { start, end: contentStart } = tags;
      if (scanner.isMention(tag)) continue;
      matcher.endText(start);
      if (tags.selfClosing) continue;
      const context = contextOf(scope);
      yield* scanner.passItem(tag);
      if (!BLANK_CONTENT.test(source.text.slice(contentStart, tags.end))) items.push({ start, end: tags.end, context });
      if (items.length + foreign.length > LIMITS.items) throw pastLimit('items', LIMITS.items);
    } else {
      const span = matcher.open(tags, tag);
      const element = elementIn(source, span, scope ?? top);
      if (matcher.depth === 0) return { feed: { element, children: [] }, items, end: tags.end };
      if (matcher.depth === ancestors.length) continue;
      ancestors.push({ span, element, itemsBefore: items.length });
      if (element.scope !== scope) declarations += element.scope.declared.size + 1;
      if (declarations > LIMITS.declarations) throw pastLimit('declarations around the items', LIMITS.declarations);
    }
  }
}

/** Gives the one context of all items in a scope. */
function contexts(documentSeed: Hash, { namespaces, mask }: ReadOptions): (scope: Scope) => ItemContext {
  const known = new Map<Scope, ItemContext>();
  return function contextOf(scope): ItemContext {
    const { parent, base, hasXmlBase, declared } = scope;
    const context = known.get(scope) ?? {
      seed: hashContext([base, hasXmlBase, ...declared], parent ? contextOf(parent).seed : documentSeed, mask),
      read: (bytes: Buffer) => readItem(bytes, scope, namespaces),
    };
    known.set(scope, context);
    return context;
  };
}

/** The XML of a document's items and of what surrounds them, decoded only for whoever asks. */
function markupIn(bytes: Buffer, root: Span, items: Span[]): (item: Span) => ItemMarkup {
  let head: string | undefined;
  return ({ start, end }) => ({
    get item() {
      return bytes.toString('utf8', start, end);
    },
    get head() {
      head ??= [...items, { start: root.end }]
        .map((next, index) => bytes.toString('utf8', items[index - 1]?.end ?? root.start, next.start))
        .join('');
      return head;
    },
  });
}

/** The outline of an RSS or Atom document; nothing if its root only has the name of one. */
export function* outlineXml(source: Source, root: Root, options: ReadOptions): ReadSteps<Outline | undefined> {
  const entities = yield* readEntities(source, root.start);
  const expand = (text: string) => expandEntities(text, entities);
  const dialect = { type: root.type, expand, decode: (text: string) => decodeText(expand(text)) };
  const top: Scope = { dialect, declared: new Map(), base: options.baseUrl, hasXmlBase: false };
  const contextOf = contexts(hashContext([root.type, options.namespaces, ...entities], NO_SEED, options.mask), options);
  const { feed, channel, items, end } = yield* findStructure(source, root, top, contextOf, options);

  const { element, children } = channel ?? feed;
  const { scope } = element;
  const head: Element[] = [];
  const names = new Set<string>();
  let bytes = 0;
  for (const [index, span] of children.entries()) {
    if (index % 256 === 255) yield;
    const child = elementIn(source, { ...span, end: span.start }, scope);
    names.add(child.name);
    if (!HEAD.has(child.name)) continue;
    const size = span.end - span.nameEnd;
    bytes += size;
    if (bytes > LIMITS.itemBytes) throw pastLimit("bytes in the feed's own fields", LIMITS.itemBytes);
    if (size > SPAN_BYTES) yield options.reservation?.grow(4 * size);
    head.push({ ...child, content: stringAt(source, span.start, span.end) });
  }
  if (items.length === 0) {
    const isAtom = names.has('title') || [...scope.declared.values()].some(({ customary }) => customary === 'atom');
    // A channel with nothing but an error in it is broken, not quiet.
    if (!(root.type === 'atom' ? isAtom : channel) || names.has('error')) return undefined;
  }
  return {
    type: root.type,
    head: {
      hash: hashContext([head.map(xmlOf), scope.language, scope.parent?.language], contextOf(scope).seed),
      read: () => readHead(head, scope),
    },
    items,
    markupOf: options.markup ? markupIn(source.bytes, { start: root.start, end }, items) : undefined,
  };
}
