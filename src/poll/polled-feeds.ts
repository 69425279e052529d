import type { Feed } from '../config/feed.js';
import { scopedKey } from '../config/feed-key.js';
import { PolledFeed } from './polled-feed.js';
import type { Stages } from './stages.js';

/** Every listed feed, whichever task owns it. */
export class PolledFeeds {
  readonly #stages: Stages;
  readonly #feeds = new Map<string, PolledFeed>();

  constructor(stages: Stages, feeds: readonly Feed[]) {
    this.#stages = stages;
    for (const feed of feeds) this.add(feed);
    stages.scheduler.retryAfter.onLifted = (host) => {
      for (const polled of this.#feeds.values()) if (polled.feed.host === host) polled.hostResumed();
    };
  }

  get size(): number {
    return this.#feeds.size;
  }

  all(): PolledFeed[] {
    return [...this.#feeds.values()];
  }

  owned(): PolledFeed[] {
    return this.all().filter(({ owned }) => owned);
  }

  get(key: string): PolledFeed | undefined {
    return this.#feeds.get(key);
  }

  add(feed: Feed): PolledFeed {
    const polled = new PolledFeed(feed, scopedKey(this.#stages.settings.name, feed.key), this.#stages);
    this.#feeds.set(feed.key, polled);
    return polled;
  }

  delete(key: string): void {
    this.#feeds.delete(key);
  }

  /** The key under which releases up to 0.2.0 stored a feed's state, if that was another. */
  formerKeyOf(key: string): string | undefined {
    const feed = this.storedAs(key)?.feed;
    if (!feed || feed.id !== undefined || feed.baseUrl === feed.publicUrl) return undefined;
    return scopedKey(this.#stages.settings.name, feed.baseUrl);
  }

  /** The feed with this key in the store. */
  storedAs(key: string): PolledFeed | undefined {
    const prefix = scopedKey(this.#stages.settings.name, '');
    return key.startsWith(prefix) ? this.#feeds.get(key.slice(prefix.length)) : undefined;
  }
}
