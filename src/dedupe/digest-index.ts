/** Numbers distinct 64-bit digests from 0 up. A `Map` would need a string or bigint made for every look-up. */
export class DigestIndex {
  /** Open addressing, three words a slot: the digest's halves, then its number plus one. */
  readonly #slots: number[];
  readonly #mask: number;
  size = 0;

  constructor(capacity: number) {
    this.#mask = 2 ** (33 - Math.clz32(capacity)) - 1;
    this.#slots = new Array<number>(3 * (this.#mask + 1)).fill(0);
  }

  /** The digest's number, which is the old `size` if the digest is new. */
  add(first: number, second: number): number {
    const at = this.#probe(first, second);
    const slots = this.#slots;
    if (slots[at + 2] === 0) {
      slots[at] = first;
      slots[at + 1] = second;
      slots[at + 2] = ++this.size;
    }
    return (slots[at + 2] ?? 0) - 1;
  }

  /** Adds a digest and tells whether it was new. */
  addNew(first: number, second: number): boolean {
    const { size } = this;
    return this.add(first, second) === size;
  }

  /** The digest's number, or -1. */
  find(first: number, second: number): number {
    return (this.#slots[this.#probe(first, second) + 2] ?? 0) - 1;
  }

  #probe(first: number, second: number): number {
    const slots = this.#slots;
    for (let slot = first & this.#mask; ; slot = (slot + 1) & this.#mask) {
      const at = 3 * slot;
      if (slots[at + 2] === 0 || (slots[at] === first && slots[at + 1] === second)) return at;
    }
  }
}
