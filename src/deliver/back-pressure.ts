const LIMIT_BYTES = 48 * 2 ** 20;
/** What an item costs in memory beyond its text. */
const ITEM_BYTES = 1000;

/** Counts what has been fetched but not yet committed, so that fetching waits while the sink is slow. */
export class BackPressure {
  #bytes = 0;
  #waiting: (() => void)[] = [];

  get full(): boolean {
    return this.#bytes >= LIMIT_BYTES;
  }

  get idle(): boolean {
    return this.#bytes === 0;
  }

  async room(signal: AbortSignal): Promise<void> {
    while (this.full && !signal.aborted) await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }

  /** Returns the function that gives the room back. */
  reserve(documentBytes: number, items: number): () => void {
    const bytes = documentBytes + ITEM_BYTES * (items + 1);
    this.#bytes += bytes;
    return () => {
      this.#bytes -= bytes;
      if (!this.full) this.wake();
    };
  }

  /** Lets those who wait look again, for instance at their signals. */
  wake(): void {
    if (this.#waiting.length > 0) for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
