import type { Reference } from '../links.js';
import { type Source, stringAt } from '../source.js';
import { enterScope, namespaceOf, type Scope } from './scope.js';
import { attributesOf } from './tags.js';
import { type Decode, textOf, xhtmlOf } from './text.js';
import type { Node } from './tree.js';

/** What holds for a whole XML document. */
export interface Dialect {
  type: 'rss' | 'atom';
  /** Expands the DOCTYPE's entities and no others. */
  expand: Decode;
  decode: Decode;
}

const NO_ATTRIBUTES: ReadonlyMap<string, string> = new Map();

/** A node with its meaning: its name whatever the prefix, its attributes, its text. Nothing is decoded until asked for. */
export class Element {
  /** Bare for the format's own elements, else with the customary prefix of its namespace: `title`, `dc:creator`. */
  readonly name: string;
  readonly node: Node;
  readonly scope: Scope;
  readonly #source: Source;
  readonly #dialect: Dialect;
  #attributes: ReadonlyMap<string, string> | undefined;
  #children: Element[] | undefined;

  constructor(source: Source, node: Node, outer: Scope, dialect: Dialect) {
    this.node = node;
    this.#source = source;
    this.#dialect = dialect;
    const mayDeclare = node.attributesEnd > node.attributesStart && /xml/i.test(this.#attributeMarkup());
    this.scope = mayDeclare ? enterScope(outer, this.attributes) : outer;
    this.name = this.#resolveName(outer);
  }

  get attributes(): ReadonlyMap<string, string> {
    const { attributesStart: start, attributesEnd: end } = this.node;
    this.#attributes ??=
      end > start ? attributesOf(stringAt(this.#source, start, end), this.#dialect.decode) : NO_ATTRIBUTES;
    return this.#attributes;
  }

  get children(): Element[] {
    this.#children ??= this.node.children.map((node) => new Element(this.#source, node, this.scope, this.#dialect));
    return this.#children;
  }

  /** An attribute that is not empty. */
  attribute(name: string): string | undefined {
    if (this.node.attributesEnd <= this.node.attributesStart) return undefined;
    return this.attributes.get(name) || undefined;
  }

  /** `rdf:about` or `rdf:resource`, under any prefix or none. */
  rdfAttribute(name: string): string | undefined {
    for (const [key, value] of this.attributes) {
      if (value && (key === name || key.endsWith(`:${name}`))) return value;
    }
    return undefined;
  }

  reference(href: string | undefined): Reference | undefined {
    return href ? { href, base: this.scope.base } : undefined;
  }

  text(): string {
    return textOf(this.#content(), this.#dialect.decode);
  }

  /** The text of an element that Atom lets say how it is written. */
  prose(): string {
    const mode = this.attribute('mode')?.toLowerCase();
    if (mode === 'base64') return Buffer.from(this.text(), 'base64').toString().trim();
    const isInline =
      this.name === 'xhtml:body' ||
      (mode !== 'escaped' &&
        this.node.children.length > 0 &&
        (mode === 'xml' || /xhtml|xml$/i.test(this.attribute('type') ?? '')));
    return isInline ? xhtmlOf(this.#content(), this.#dialect.expand) : this.text();
  }

  #content(): string {
    return stringAt(this.#source, this.node.start, this.node.end);
  }

  #attributeMarkup(): string {
    return this.#source.text.slice(this.node.attributesStart, this.node.attributesEnd);
  }

  #resolveName(outer: Scope): string {
    const { tag } = this.node;
    const colon = tag.indexOf(':');
    if (colon >= 0) {
      // An undeclared prefix, or one with a mistyped URI, is taken at its word.
      const written = tag.slice(0, colon);
      const prefix = namespaceOf(this.scope, written)?.customary ?? written;
      return this.#qualify(prefix, tag.slice(colon + 1));
    }
    // Feeds put their own elements in all sorts of default namespaces, so only a change of it means anything.
    const own = this.scope === outer ? undefined : this.scope.declared.get('');
    if (!own?.uri || own.uri === namespaceOf(outer, '')?.uri) return tag;
    const prefix = own.customary ?? 'other';
    return prefix === 'xhtml' && tag !== 'body' ? tag : this.#qualify(prefix, tag);
  }

  #qualify(prefix: string, local: string): string {
    return prefix === 'rss' || prefix === this.#dialect.type ? local : `${prefix}:${local}`;
  }
}
