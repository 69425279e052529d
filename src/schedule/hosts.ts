import pLimit, { type LimitFunction } from 'p-limit';

/** Limits fetches in all and for each host, and keeps the holds that `Retry-After` puts on hosts. */
export class Hosts {
  readonly #all: LimitFunction;
  readonly #perHost: number;
  readonly #busy = new Map<string, { limit: LimitFunction; users: number }>();
  readonly #holds = new Map<string, number>();

  constructor(concurrency: number, perHost: number) {
    this.#all = pLimit(concurrency);
    this.#perHost = perHost;
  }

  /** Work waits for its host before it queues for a place overall, so a crowded host cannot starve the others. */
  async run<T>(host: string, work: () => Promise<T>): Promise<T> {
    if (this.#perHost >= this.#all.concurrency) return this.#all(work);
    const busy = this.#busy.get(host) ?? { limit: pLimit(this.#perHost), users: 0 };
    if (busy.users++ === 0) this.#busy.set(host, busy);
    try {
      return await busy.limit(this.#all, work);
    } finally {
      if (--busy.users === 0) this.#busy.delete(host);
    }
  }

  hold(host: string, until: number): void {
    this.#holds.set(host, Math.max(until, this.#holds.get(host) ?? 0));
  }

  /** When the host may be asked again, if that is still to come. */
  heldUntil(host: string, now: number): number | undefined {
    const until = this.#holds.get(host);
    if (until === undefined || until > now) return until;
    this.#holds.delete(host);
    return undefined;
  }
}
