const LIMIT_BYTES = 48 * 2 ** 20;
/** No feed counts for more, so that a very large one does not stop all others while it is written. */
const MOST_A_FEED = LIMIT_BYTES / 4;
/** What an item costs in memory beyond its text. */
const ITEM_BYTES = 1000;

/** Counts what has been fetched but not yet committed, so that fetching waits while the sink is slow. */
export class BackPressure {
  readonly #released: () => void;
  #bytes = 0;

  constructor(released: () => void) {
    this.#released = released;
  }

  get full(): boolean {
    return this.#bytes >= LIMIT_BYTES;
  }

  get idle(): boolean {
    return this.#bytes === 0;
  }

  /** Returns the function that gives the room back. */
  reserve(documentBytes: number, items: number): () => void {
    const bytes = Math.min(MOST_A_FEED, documentBytes + ITEM_BYTES * (items + 1));
    this.#bytes += bytes;
    return () => {
      this.#bytes -= bytes;
      this.#released();
    };
  }
}
