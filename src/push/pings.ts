/** The least time between two fetches that pings cause. */
export const PING_GAP_MS = 5000;
/** The wait before each fetch for a ping, from the last such fetch. A feed may lag behind its ping. */
const WAITS_MS = [PING_GAP_MS, 5000, 20_000, 80_000, 320_000];

/** When one feed's pings call for a fetch. */
export class Pings {
  lastAt: number | undefined;
  /** The fetches made since the last ping; absent once the pings have brought their items, or were given up. */
  #fetches: number | undefined;
  #fetchedAt = -Infinity;
  /** The pings since a poll last found a new item. Each may stand for an item of its own. */
  #count = 0;

  get dueAt(): number {
    return this.#fetches === undefined ? Infinity : Math.max(0, this.#fetchedAt + (WAITS_MS[this.#fetches] ?? 0));
  }

  add(now: number): void {
    this.lastAt = now;
    this.#fetches = 0;
    this.#count++;
  }

  /** Any poll that begins after a ping serves it, but only one that was due counts as fetching it again. */
  pollBegan(now: number): void {
    if (this.#fetches === undefined || (this.#fetches > 0 && now < this.dueAt)) return;
    this.#fetches++;
    this.#fetchedAt = now;
  }

  /** Tells whether a ping had announced whatever the poll found. One that came meanwhile still gets its fetch. */
  pollEnded(newItems: number): boolean {
    const fetches = this.#fetches;
    const isOver = fetches && (newItems >= Math.max(1, this.#count) || fetches >= WAITS_MS.length);
    if (isOver) this.#fetches = undefined;
    if (isOver || (fetches && newItems > 0)) this.#count = 0;
    return fetches !== undefined;
  }
}
