import pLimit, { type LimitFunction } from 'p-limit';
import type { Feed } from '../config/feed.js';
import type { Lease } from '../dedupe/state.js';
import type { Stages } from '../poll/stages.js';
import type { Callbacks } from './callbacks.js';
import { ASKED_LEASE_MS } from './lease.js';

/** Sends requests to hubs, by the way of the feed's own and within limits of the same size. */
export class HubClient {
  readonly #all: LimitFunction;
  readonly #hosts = new Map<string, LimitFunction>();

  constructor(
    private readonly stages: Pick<Stages, 'settings' | 'fetcher'>,
    private readonly callbacks: Callbacks,
    private readonly signal: AbortSignal,
  ) {
    this.#all = pLimit(stages.settings.concurrency);
  }

  /** Runs the work once the hub's host has room. */
  async inTurn(lease: Lease, work: () => Promise<void>): Promise<void> {
    const { host } = new URL(lease.url);
    const limit = this.#hosts.get(host) ?? pLimit(this.stages.settings.concurrencyPerHost);
    this.#hosts.set(host, limit);
    await limit(async () => {
      try {
        await this.#all(work);
      } finally {
        if (limit.activeCount + limit.pendingCount === 1) this.#hosts.delete(host);
      }
    });
  }

  /** Rejects unless the hub takes the request. */
  async request(mode: 'subscribe' | 'unsubscribe', feed: Feed, lease: Lease): Promise<void> {
    const { callbacks, signal } = this;
    const form = new URLSearchParams({
      'hub.mode': mode,
      'hub.topic': lease.topic,
      'hub.callback': callbacks.urlOf(feed.key, lease),
      // WebSub has dropped this, and WordPress's hub still requires it.
      'hub.verify': 'async',
    });
    if (mode === 'subscribe') {
      form.set('hub.secret', callbacks.secretOf(lease.id));
      form.set('hub.lease_seconds', String(ASKED_LEASE_MS / 1000));
    }
    const from = lease.namedBy ?? { servedUrl: lease.url, viaPublicAddress: false };
    await this.stages.fetcher.fetch({ feed, page: { url: lease.url, from }, body: String(form), signal });
  }
}
