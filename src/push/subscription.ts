import { type Hub, type Lease, withFields } from '../dedupe/state.js';
import type { Notice } from '../list/records.js';
import type { Findings, PushedFeed } from '../poll/push-hooks.js';
import { DAY, HOUR, MINUTE } from '../runtime/clock.js';
import { asSourceError } from '../runtime/errors.js';
import type { Due } from '../schedule/due-queue.js';
import { denied, failed, missedNews, newLease, requested, stateOf, verified } from './lease.js';
import { Pings } from './pings.js';

/** Some feeds name another topic on every request. After so many changes in a row, one an hour is followed. */
const CHANGES_AT_ONCE = 3;
/** A ping that comes this soon after a poll has found its news was overtaken, not missing. */
const LATE_PING_MS = MINUTE;

/** What all subscriptions of a source share. */
export interface SubscriptionParts {
  idOf(feed: PushedFeed, hub: Hub): string;
  /** Sends the request when the hub has room, unless `begin` then gives false. Rejects if the hub does not take it. */
  subscribe(feed: PushedFeed, lease: Lease, begin: () => boolean): Promise<void>;
  unsubscribe(feed: PushedFeed, lease: Lease): void;
  /** The last notice about this lease, from any process. */
  noticeOf(id: string): Notice | undefined;
  /** Has `due` called at this time. */
  schedule(subscription: Subscription, at: number): void;
  warn(feed: PushedFeed, message: string): void;
}

/** One feed's subscription in the process that owns the feed. The lease itself is in the feed's state. */
export class Subscription implements Due {
  dueAt = 0;
  heapIndex = -1;
  readonly pings = new Pings();
  /** The lease when it was last looked at, for a feed that is removed after its state. */
  lastLease: Lease | undefined;
  #hasPolled = false;
  /** When a poll last found news that a proven hub had not announced. */
  #missedAt = -Infinity;
  #changedAt = -Infinity;
  #isAsking = false;

  constructor(
    private readonly feed: PushedFeed,
    private readonly parts: SubscriptionParts,
  ) {}

  get #lease(): Lease | undefined {
    return this.feed.outbox?.state.hub ?? undefined;
  }

  /** A feed that is not polled ignores pings, and lets its lease run out. Both are taken up again with its polls. */
  get #isPolled(): boolean {
    const { active, feed, outbox } = this.feed;
    return active && !feed.problem && outbox?.state.goneAt === undefined;
  }

  /** Judges the hub by what a poll has found. The first poll here may find what was announced to the last owner. */
  polled({ changes, newItems = 0 }: Findings, now: number): void {
    const [lease, isAnnounced] = [this.#lease, this.pings.pollEnded(newItems)];
    if (changes && isAnnounced) this.#prove(now);
    // Many publishers announce no edits.
    else if (lease && newItems > 0 && this.#hasPolled) {
      if (lease.proven) this.#missedAt = now;
      this.#save(missedNews(lease));
    }
    this.#hasPolled = true;
  }

  /** Subscribes at this hub from now on, or at none. `null` notes that the document names none. */
  follow(hub: Hub | null | undefined, now: number): void {
    const [lease, id] = [this.#lease, hub ? this.parts.idOf(this.feed, hub) : undefined];
    if (lease?.id === id) return;
    if (lease && (hub === null || hub?.namedBy)) {
      const changedAt = Math.max(this.#changedAt + HOUR, now - (CHANGES_AT_ONCE - 1) * HOUR);
      if (changedAt > now) return;
      this.#changedAt = changedAt;
    }
    this.#save(hub && newLease(hub, id as string, now));
    if (lease) this.parts.unsubscribe(this.feed, lease);
  }

  /** Takes in what the hub said while another process had the feed, or none, and waits for what is due next. */
  review(): void {
    const notice = this.#lease && this.parts.noticeOf(this.#lease.id);
    if (notice) this.take(notice);
    else this.#wait();
  }

  /** Takes what a hub has said. The same word on a lease may come twice. */
  take({ kind, id, at, seconds }: Notice): void {
    const [lease, now] = [this.#lease, Date.now()];
    if (lease?.id !== id) return;
    if (kind === 'ping') {
      this.pings.add(now);
      if (now - this.#missedAt < LATE_PING_MS) this.#prove(now);
    } else if (kind === 'ended') {
      // The feed was removed and added again, and its state knows nothing of that.
      if (lease.answeredAt) this.#save(newLease(lease, id, now));
    } else if (at > (lease.answeredAt ?? 0)) {
      if (kind === 'verified') this.#save(verified(lease, at, seconds));
      else this.#fail(denied(lease, at), 'it denied the subscription');
    }
    this.#wait();
  }

  due(): void {
    const [lease, now] = [this.#lease, Date.now()];
    if (!lease || !this.#isPolled) return;
    if (lease.dueAt <= now && !this.#isAsking) void this.#ask(lease);
    // The end of that poll leads to `review`.
    if (this.pings.dueAt <= now) this.feed.pollNow(() => {});
    else this.#wait();
  }

  #wait(): void {
    this.lastLease = this.#lease;
    const at = Math.min(this.pings.dueAt, this.#isAsking ? Infinity : (this.#lease?.dueAt ?? Infinity));
    if (this.#lease && this.#isPolled && at < Infinity) this.parts.schedule(this, at);
  }

  async #ask(lease: Lease): Promise<void> {
    this.#isAsking = true;
    if (lease.attempts)
      this.#fail(failed(lease), 'it did not verify the subscription; check that it can reach push.url');
    const current = () => (this.#lease?.id === lease.id ? this.#lease : undefined);
    const begin = () => {
      const still = this.#isPolled && current();
      if (still) this.#save(requested(still, Date.now(), Math.random()));
      return !!still;
    };
    try {
      await this.parts.subscribe(this.feed, lease, begin);
    } catch (error) {
      const [still, { message, retryAfterMs }] = [current(), asSourceError(error, 'network')];
      const notBefore = retryAfterMs && Date.now() + Math.min(DAY, retryAfterMs);
      // Some hubs verify before they answer.
      if (still?.attempts) this.#fail(failed(still, notBefore), message);
    }
    this.#isAsking = false;
    this.review();
  }

  #prove(now: number): void {
    const lease = this.#lease;
    this.#missedAt = -Infinity;
    if (lease && stateOf(lease, now) === 'active') this.#save({ ...lease, proven: true });
  }

  #fail(lease: Lease, why: string): void {
    const before = this.#lease;
    if (!before?.failed || lease.dueAt !== before.dueAt) this.#save(lease);
    if (!before?.failed)
      this.parts.warn(this.feed, `No push for ${this.feed.feed.publicUrl} from ${lease.url}: ${why}`);
    // Its next poll was put off for a hub that worked.
    if (before?.proven && this.#isPolled) this.feed.pollNow(() => {});
  }

  #save(hub: Lease | null | undefined): void {
    const { outbox } = this.feed;
    if (!outbox || outbox.state.hub === hub) return;
    outbox.append(withFields(outbox.state, { hub }));
    this.feed.flush();
  }
}
