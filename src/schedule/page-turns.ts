import { setTimeout as sleep } from 'node:timers/promises';
import { RetryAfter } from './retry-after.js';

/** A host gets `concurrencyPerHost` spaced pages in this time. */
const ROUND_MS = 500;
/** A pause that ends this soon is waited for like a turn. */
const SHORT_PAUSE_MS = 2000;
/** A timer may fire a little before its time by `Date`. */
const TIMER_SLACK_MS = 5;

/** When each host may be asked for a transform's page. The pauses of its pages do not hold for its feeds. */
export class PageTurns {
  readonly #gapMs: number;
  readonly #ofFeeds: RetryAfter;
  readonly #ofPages = new RetryAfter();
  /** The pauses that a host has asked for since it last gave a page. */
  readonly #pauses = new Map<string, number>();
  /** When each host's next turn begins, by `performance.now()`. The host that took one longest ago comes first. */
  readonly #nextAt = new Map<string, number>();

  constructor(concurrencyPerHost: number, ofFeeds: RetryAfter) {
    this.#gapMs = ROUND_MS / concurrencyPerHost;
    this.#ofFeeds = ofFeeds;
  }

  pausedUntil(host: string, now: number): number | undefined {
    return Math.max(this.#ofFeeds.get(host, now) ?? 0, this.#ofPages.get(host, now) ?? 0) || undefined;
  }

  /** As `RetryAfter.pauseHost`. */
  pause(host: string, answeredBy: string, ms: number | undefined, now: number): void {
    if (!this.#ofPages.get(host, now)) this.#pauses.set(host, (this.#pauses.get(host) ?? 0) + 1);
    this.#ofPages.pauseHost(host, answeredBy, ms, now);
  }

  answered(host: string): void {
    this.#pauses.delete(host);
    this.#ofPages.answered(host);
  }

  /** Resolves when it is the caller's turn, or at once if the host is paused for long or keeps asking for pauses. */
  async turn(host: string, signal: AbortSignal): Promise<void> {
    if (!this.pausedUntil(host, Date.now())) await this.#take(host, 0, signal);
    const now = Date.now();
    const pauseMs = (this.pausedUntil(host, now) ?? now) - now;
    const isWorthWaiting = pauseMs > 0 && pauseMs <= SHORT_PAUSE_MS && (this.#pauses.get(host) ?? 0) < 2;
    if (isWorthWaiting) await this.#take(host, pauseMs + TIMER_SLACK_MS, signal);
  }

  async #take(host: string, leastMs: number, signal: AbortSignal): Promise<void> {
    const now = performance.now();
    const at = Math.max(now + leastMs, this.#nextAt.get(host) ?? 0);
    this.#nextAt.delete(host);
    this.#nextAt.set(host, at + this.#gapMs);
    for (const [other, nextAt] of this.#nextAt) {
      if (nextAt > now) break;
      this.#nextAt.delete(other);
    }
    if (at > now) await sleep(at - now, undefined, { signal });
  }
}
