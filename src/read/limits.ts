import { RssSourceError } from '../runtime/errors.js';

const MIB = 1024 * 1024;

/** Chosen so that a document of 64 MiB is read or refused within a heap of 512 MB. */
export const LIMITS = {
  /** Whatever `http.maxBytes` allows: a JavaScript string cannot be much longer. */
  documentBytes: 500 * MIB,
  /** Before the root element: server warnings, comments and the DOCTYPE. */
  prologBytes: MIB,
  items: 150_000,
  /** Also of the fields that a feed has outside its items. */
  itemBytes: 12 * MIB,
  /** Of an item's extension elements. feedsmith takes 32 bytes for each character of an element that it does not know. */
  namespaceBytes: 4 * MIB,
  /** Of a JSON item that is not valid as it stands. */
  repairedJsonLength: MIB,
  /** The estimated memory of a document's new items, unless four times `http.maxBytes` is more. */
  memoryBytes: 256 * MIB,
  depth: 1000,
  /** XML elements, attributes, URLs or JSON values, in one item or outside the items. */
  elements: 250_000,
  /** Of one tag. */
  attributes: 1000,
  tagBytes: MIB,
  /** Of namespaces and base URLs, outside the items. */
  declarations: 20_000,
  entityDepth: 16,
  /** What the entities of a DOCTYPE may add to a document, in characters. */
  entityExpansion: 8 * MIB,
  /** It is copied into every relative link. */
  baseLength: 4096,
  /** What making its URLs absolute may add to an item, in characters. */
  urlExpansion: 4 * MIB,
  /** Of each value that is copied from the feed into every record. */
  copiedLength: 1024,
} as const;

/** The refusal of a document or an item that is past a limit. */
export function pastLimit(what: string, limit: number): RssSourceError {
  return new RssSourceError('too-large', `The limit of ${limit.toLocaleString('en')} ${what} is exceeded`);
}
