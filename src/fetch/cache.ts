import { randomUUID } from 'node:crypto';
import { sha256 } from '../config/http.js';
import { HOUR } from '../runtime/clock.js';

const cacheKeys = new WeakMap<object, string>();

const withFunctions = (_name: string, value: unknown) => (typeof value === 'function' ? cacheKeyOf(value) : value);

/** A short text that is the same for equal options, so that the feeds that have them can share connections. */
export function cacheKeyOf(options: object): string {
  let cacheKey = cacheKeys.get(options);
  if (!cacheKey) {
    cacheKey = typeof options === 'function' ? randomUUID() : sha256(JSON.stringify(options, withFunctions));
    cacheKeys.set(options, cacheKey);
  }
  return cacheKey;
}

/** How often the entries that have expired are cleared out, at most. */
const SWEEP_MS = 10_000;

/**
 * A bounded map whose entries expire. When it is full it takes no new key. Feeds are polled in turn, so dropping the
 * least recently used entry would always drop the one that is needed next.
 */
export class ExpiringMap<V> {
  readonly #entries = new Map<string, { value: V; size: number; expiresAt: number }>();
  #size = 0;
  #sweptAt = performance.now();

  constructor(private readonly maxSize: number) {}

  get(key: string): V | undefined {
    const entry = this.#entries.get(key);
    return entry && entry.expiresAt > performance.now() ? entry.value : undefined;
  }

  /** Returns the value, whether or not there was room for it. */
  set(key: string, value: V, lifeMs = HOUR, size = 1): V {
    const now = performance.now();
    if (now - this.#sweptAt > SWEEP_MS) {
      this.#sweptAt = now;
      for (const [old, { expiresAt }] of this.#entries) if (expiresAt <= now) this.delete(old);
    }
    this.delete(key);
    if (this.#size + size > this.maxSize) return value;
    this.#entries.set(key, { value, size, expiresAt: now + lifeMs });
    this.#size += size;
    return value;
  }

  delete(key: string): void {
    this.#size -= this.#entries.get(key)?.size ?? 0;
    this.#entries.delete(key);
  }

  clear(): void {
    this.#entries.clear();
    this.#size = 0;
  }
}
