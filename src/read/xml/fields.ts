import type { Reference } from '../links.js';
import type { Element } from './element.js';

const NONE: readonly Element[] = [];

/** The children of an item or a channel, by name. Where several names are given, the earlier is preferred. */
export class Fields {
  readonly #byName = new Map<string, Element[]>();

  constructor(elements: readonly Element[]) {
    for (const element of elements) {
      const named = this.#byName.get(element.name);
      if (named) named.push(element);
      else this.#byName.set(element.name, [element]);
    }
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  named(name: string): readonly Element[] {
    return this.#byName.get(name) ?? NONE;
  }

  /** The first value that is not empty. */
  first<Value>(names: readonly string[], read: (element: Element) => Value | undefined): Value | undefined {
    for (const name of names) {
      for (const element of this.named(name)) {
        const value = read(element);
        if (value) return value;
      }
    }
    return undefined;
  }

  /** Every value that is not empty. */
  all<Value>(names: readonly string[], read: (element: Element) => Value | undefined): Value[] {
    const values: Value[] = [];
    for (const name of names) {
      for (const element of this.named(name)) {
        const value = read(element);
        if (value) values.push(value);
      }
    }
    return values;
  }

  /** An Atom link of this relation: one to a web page before one to anything else. */
  link(relation: string): Reference | undefined {
    const links = this.all(LINKS, (link) =>
      relationOf(link) === relation && link.attribute('href') ? link : undefined,
    );
    const link = links.find((each) => /html/i.test(each.attribute('type') ?? 'html')) ?? links[0];
    return link?.reference(link.attribute('href'));
  }
}

export const LINKS = ['link', 'atom:link'];
export const AUTHORS = ['author', 'atom:author', 'dc:creator', 'dcterms:creator'];

export const text = (element: Element): string => element.text();
export const prose = (element: Element): string => element.prose();

export function relationOf(link: Element): string {
  const relation = link.attribute('rel')?.toLowerCase() ?? 'alternate';
  return relation.replace(/^https?:\/\/www\.iana\.org\/assignments\/relation\//, '');
}

/** RDF may wrap a value in a description of it: `<dc:subject><rdf:Description><rdf:value>`. */
function unwrapped(element: Element): Element {
  const description = element.children.find(({ name }) => name === 'rdf:description') ?? element;
  return description.children.find(({ name }) => name === 'rdf:value') ?? element;
}

const PERSON_PARTS = ['name', 'email', 'uri', 'url'];

/** Atom's `name`, else its address; RSS has only text. */
export function person(element: Element): string | undefined {
  if (element.node.children.length === 0) return element.text();
  const parts = PERSON_PARTS.flatMap((part) =>
    element.children.filter(({ name }) => name === part || name.endsWith(`:${part}`)),
  );
  return parts.length > 0 ? parts.map(text).find(Boolean) : element.text();
}

/** RDF lets one element hold a list of values: `<dc:creator><rdf:Seq><rdf:li>`. */
export function listed(elements: Element[]): Element[] {
  if (elements.every(({ node }) => node.children.length === 0)) return elements;
  return elements
    .flatMap((element) => element.children.find(({ name }) => /^rdf:(?:seq|bag|alt)$/.test(name))?.children ?? element)
    .map(unwrapped);
}

export function authorsIn(fields: Fields): string[] {
  return listed(fields.all(AUTHORS, (element) => element))
    .map(person)
    .filter((name): name is string => Boolean(name));
}
