import type { Reference } from '../links.js';
import type { Element } from './element.js';

const NUMBERS = new Map<string, number>();

/** Element names, the preferred first. They are numbered, since an item is asked for many more than it has. */
export type Names = readonly number[];

export function names(...list: string[]): Names {
  return list.map((name) => {
    if (!NUMBERS.has(name)) NUMBERS.set(name, NUMBERS.size);
    return NUMBERS.get(name) as number;
  });
}

/** The children of an item or a channel, by name. */
export class Fields {
  readonly #byName = new Array<Element[] | undefined>(NUMBERS.size);

  constructor(elements: readonly Element[]) {
    for (const element of elements) {
      const number = NUMBERS.get(element.name);
      if (number === undefined) continue;
      const named = this.#byName[number];
      if (named) named.push(element);
      else this.#byName[number] = [element];
    }
  }

  has(wanted: Names): boolean {
    for (let at = 0; at < wanted.length; at++) if (this.#byName[wanted[at] as number]) return true;
    return false;
  }

  /** The first value that is not empty. */
  first<Value>(wanted: Names, read: (element: Element) => Value | undefined): Value | undefined {
    for (let at = 0; at < wanted.length; at++) {
      const named = this.#byName[wanted[at] as number];
      for (let index = 0; named && index < named.length; index++) {
        const value = read(named[index] as Element);
        if (value) return value;
      }
    }
    return undefined;
  }

  /** Every value that is not empty. */
  all<Value>(wanted: Names, read: (element: Element) => Value | undefined): Value[] {
    const values: Value[] = [];
    for (let at = 0; at < wanted.length; at++) {
      const named = this.#byName[wanted[at] as number];
      for (let index = 0; named && index < named.length; index++) {
        const value = read(named[index] as Element);
        if (value) values.push(value);
      }
    }
    return values;
  }

  /** An Atom link of this relation: one to a web page before one to anything else. */
  link(relation: string): Reference | undefined {
    const links = this.all(LINKS, (link) =>
      link.attribute('href') && relationOf(link) === relation ? link : undefined,
    );
    if (links.length === 0) return undefined;
    const link = links.find((each) => /html/i.test(each.attribute('type') ?? 'html')) ?? links[0];
    return link?.reference(link.attribute('href'));
  }
}

export const LINK_NAMES = ['link', 'atom:link'];
export const LINKS = names(...LINK_NAMES);
const AUTHORS = names('author', 'atom:author', 'dc:creator', 'dcterms:creator');

const itself = (element: Element) => element;
export const text = (element: Element): string => element.text();
export const prose = (element: Element): string => element.prose();

export function relationOf(link: Element): string {
  const relation = link.attribute('rel')?.toLowerCase();
  return relation?.replace(/^https?:\/\/www\.iana\.org\/assignments\/relation\//, '') ?? 'alternate';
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
function listed(elements: Element[]): Element[] {
  if (elements.every(({ node }) => node.children.length === 0)) return elements;
  return elements
    .flatMap((element) => element.children.find(({ name }) => /^rdf:(?:seq|bag|alt)$/.test(name))?.children ?? element)
    .map(unwrapped);
}

/** The values that are not empty, of elements that may each hold a list. */
export function valuesIn(fields: Fields, wanted: Names, read: (element: Element) => string | undefined): string[] {
  const values: string[] = [];
  for (const element of listed(fields.all(wanted, itself))) {
    const value = read(element);
    if (value) values.push(value);
  }
  return values;
}

export const authorsIn = (fields: Fields): string[] => valuesIn(fields, AUTHORS, person);
