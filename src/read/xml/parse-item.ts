import type { Source } from '../source.js';
import { type Dialect, Element } from './element.js';
import { KNOWN, PROSE } from './item.js';
import type { Scope } from './scope.js';
import { CDATA_START, Tags } from './tags.js';
import { type Node, TreeBuilder } from './tree.js';

/** Sloppy markup is read where its meaning is plain. This finds the rest: where part of a field may be missing. */
function flawOf(item: Element, strayEnds: readonly string[]): string | undefined {
  if (strayEnds.length === 0 && item.node.children.every(({ closed }) => closed)) return undefined;
  const { children } = item;
  const strays = new Set(strayEnds);
  for (const [index, { node, name }] of children.entries()) {
    strays.delete(node.tag);
    if (node.closed || !KNOWN.has(name)) continue;
    const next = children[index + 1]?.name;
    const endsPlainly =
      next === undefined ? item.node.closed : !PROSE.has(name) || KNOWN.has(next) || next.includes(':');
    if (!endsPlainly) return `The item's <${name}> is never closed`;
  }
  const stray = [...strays].find((tag) => PROSE.has(tag));
  return stray && `The item has a </${stray}> that closes nothing`;
}

/** Parses the source of one item. */
export function parseItem(source: Source, scope: Scope, dialect: Dialect): { element: Element; flaw?: string } {
  const tags = new Tags(source.text);
  const tree = new TreeBuilder();
  const strayEnds: string[] = [];
  let flaw: string | undefined;
  for (let token = tags.next(); token !== 'end'; token = tags.next()) {
    if (token === 'open' && tags.finish()) tree.open(tags, tags.name());
    else if (token === 'close' && tags.finish()) {
      const tag = tags.name();
      // Only the last tag can be the item's own end tag.
      const kept = tags.end < source.text.length ? 1 : 0;
      if (!tree.close(tags, tag, kept) && tree.depth === 1) strayEnds.push(tag);
    } else if (token === 'unended' && source.text.startsWith(CDATA_START, tags.start)) {
      flaw = 'The item has a CDATA section that is never closed';
    }
  }
  tree.endText(source.text.length);
  const node = tree.nodes[0] as Node;
  if (!node.closed) node.children = tree.nodes.slice(1);
  const element = new Element(source, node, scope, dialect);
  return { element, flaw: flaw ?? flawOf(element, strayEnds) };
}
