import { backOffMs } from '../runtime/back-off.js';
import { MINUTE } from '../runtime/clock.js';

/** Until when each host is not to be fetched, because it has sent `Retry-After` or a 429. */
export class RetryAfter {
  readonly #until = new Map<string, number>();
  /** The pauses that a host has had since it last gave a document. */
  readonly #pauses = new Map<string, number>();
  /** Is told of a host whose pause was lifted. */
  onLifted: ((host: string) => void) | undefined;

  set(host: string, until: number): void {
    this.#until.set(host, Math.max(until, this.#until.get(host) ?? 0));
  }

  /** When the host may be fetched again, if that is still to come. */
  get(host: string, now: number): number | undefined {
    const until = this.#until.get(host);
    if (until === undefined || until > now) return until;
    this.#until.delete(host);
    return undefined;
  }

  hasAny(now: number): boolean {
    for (const host of this.#until.keys()) if (this.get(host, now)) return true;
    return false;
  }

  /** Ends the host's pause early. Tells whether it had one. */
  lift(host: string, now: number): boolean {
    if (!this.get(host, now)) return false;
    this.#until.delete(host);
    this.#pauses.delete(host);
    this.onLifted?.(host);
    return true;
  }

  /**
   * When a feed of the host may be fetched. A host may take only a few requests between two pauses, so its feeds line up
   * over a tenth of a second, those that were fetched longest ago first.
   */
  turnOf(host: string, now: number, lastFetchAt: number): number {
    const until = this.get(host, now);
    return until ? until + 100 / (1 + (until - lastFetchAt) / 1000) : now;
  }

  /** Rests a host that has asked for a pause, and the one that answered for it after a redirect. Gives the pause's end. */
  pauseHost(host: string, answeredBy: string | undefined, ms: number | undefined, now: number): number {
    const until = ms ? now + ms : this.#guess(host, now);
    this.set(host, until);
    if (answeredBy) this.set(answeredBy, until);
    return until;
  }

  /** For a 429 that names no time. Those of fetches that were in flight together count as one. */
  #guess(host: string, now: number): number {
    const begun = this.get(host, now);
    if (begun) return begun;
    const pauses = (this.#pauses.get(host) ?? 0) + 1;
    this.#pauses.set(host, pauses);
    return now + backOffMs(pauses, MINUTE, 15 * MINUTE, 0);
  }

  answered(host: string): void {
    this.#pauses.delete(host);
  }
}
