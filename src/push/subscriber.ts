import type { IncomingMessage, ServerResponse } from 'node:http';
import type { PushOptions } from '../config/options.js';
import { type Lease, withFields } from '../dedupe/state.js';
import type { ListFollower } from '../list/follower.js';
import type { Notice } from '../list/records.js';
import { isoTime } from '../poll/poll-history.js';
import type { PolledFeeds } from '../poll/polled-feeds.js';
import type { Findings, PushedFeed, PushHooks } from '../poll/push-hooks.js';
import type { Events } from '../poll/reporter.js';
import type { Stages } from '../poll/stages.js';
import { MINUTE } from '../runtime/clock.js';
import { settlesWithin } from '../runtime/deadline.js';
import { messageOf } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { DueQueue } from '../schedule/due-queue.js';
import type { PingOutcome } from '../types/events.js';
import type { PushStatus } from '../types/status.js';
import { type Callback, Callbacks } from './callbacks.js';
import { handleRequest, type Receiver } from './handler.js';
import { configuredHub, mayUseHub, namedHub } from './hub.js';
import { HubClient } from './hub-client.js';
import { stateOf } from './lease.js';
import { KEEP_MS, Notices } from './notices.js';
import { Subscription, type SubscriptionParts } from './subscription.js';

/** How long a hub's request may wait for the latest feed list. */
const LIST_MS = 2000;

export interface SubscriberParts {
  stages: Stages;
  feeds: PolledFeeds;
  follower: ListFollower;
  events: Events;
  log: Log;
  /** Aborted when a stop begins. */
  signal: AbortSignal;
}

/** A source's WebSub subscriber. It hears of polls, and its only effect on them is to move their times. */
export class Subscriber implements PushHooks, Receiver {
  readonly #parts: SubscriberParts;
  readonly #pollIntervalMs: number;
  readonly #callbacks: Callbacks;
  readonly #client: HubClient;
  readonly #notices: Notices;
  readonly #subscriptions = new WeakMap<PushedFeed, Subscription>();
  readonly #shared: SubscriptionParts;
  /** Present from `start` until the source stops. A source that only polls on demand subscribes to nothing. */
  #requests: DueQueue<Subscription> | undefined;
  #toldOfBody = false;

  constructor(options: PushOptions, parts: SubscriberParts) {
    const { stages, follower, signal } = parts;
    this.#parts = parts;
    this.#pollIntervalMs = options.pollIntervalMs ?? 15 * MINUTE;
    this.#callbacks = new Callbacks(stages.settings.name, options);
    this.#client = new HubClient(stages, this.#callbacks, signal);
    this.#notices = new Notices(follower.list.editor);
    signal.addEventListener('abort', () => this.#notices.flush());
    this.#shared = {
      idOf: ({ feed }, hub) => this.#callbacks.idOf(feed.key, hub),
      subscribe: (feed, lease, begin) => this.#subscribe(feed, lease, begin),
      unsubscribe: (feed, lease) => this.#unsubscribe(feed, lease),
      noticeOf: (id) => this.#notices.leaseOf(id),
      schedule: (subscription, at) => this.#requests?.set(subscription, at),
      warn: ({ feed }, message) =>
        signal.aborted || stages.reporter.warning({ code: 'hub', url: feed.publicUrl, message }),
    };
  }

  start(): void {
    const requests = new DueQueue<Subscription>((subscription) => subscription.due());
    const sweeping = setInterval(() => this.#notices.sweep(), KEEP_MS);
    this.#requests = requests;
    this.#parts.signal.addEventListener('abort', () => {
      this.#requests = undefined;
      requests.stop();
      clearInterval(sweeping);
    });
  }

  /** Any other feed is polled at once, which does all this. */
  scheduled(feed: PushedFeed): void {
    if (feed.feed.settings.timing.kind !== 'cron') return;
    this.#withState(feed, () => {
      const subscription = this.#follow(feed, {}, Date.now());
      const lease = feed.outbox?.state.hub;
      // The feed may have had no owner when this came.
      const ping = lease && this.#notices.pingOf(lease.id);
      if (ping && ping.at > (subscription?.pings.lastAt ?? 0)) subscription?.take(ping);
      subscription?.review();
    });
  }

  handle(request: IncomingMessage, response: ServerResponse): void {
    handleRequest(request, response, this.#callbacks, this);
  }

  /** A notice has come, from this process or another. */
  noticed(notice: Notice): void {
    const feed = this.#parts.feeds.get(notice.key);
    if (!feed?.owned || notice.kind === 'ended') return;
    this.#withState(feed, () => feed.outbox?.state.hub && this.#subscriptionOf(feed).take(notice));
  }

  removed(feed: PushedFeed): void {
    const subscription = this.#subscriptions.get(feed);
    const lease = feed.outbox?.state.hub ?? subscription?.lastLease;
    if (subscription) this.#requests?.delete(subscription);
    if (lease && feed.owned) this.#unsubscribe(feed, lease);
  }

  pollBegan(polled: PushedFeed, now: number): boolean {
    const [{ feed }, stored] = [polled, polled.outbox?.state.hub];
    this.#subscriptions.get(polled)?.pings.pollBegan(now);
    return stored !== null && !stored?.namedBy && !configuredHub(feed) && mayUseHub(feed);
  }

  pollEnded(polled: PushedFeed, findings: Findings, now: number): void {
    const subscription = this.#follow(polled, findings, now);
    subscription?.polled(findings, now);
    subscription?.review();
  }

  leastIntervalMs({ outbox }: PushedFeed, now: number): number {
    const lease = outbox?.state.hub;
    return lease && stateOf(lease, now) === 'proven' ? this.#pollIntervalMs : 0;
  }

  statusOf(feed: PushedFeed): PushStatus | null {
    const lease = feed.outbox?.state.hub;
    if (!lease) return null;
    const lastPingAt = isoTime(this.#subscriptions.get(feed)?.pings.lastAt);
    return { hub: lease.url, state: stateOf(lease, Date.now()), expiresAt: isoTime(lease.expiresAt), lastPingAt };
  }

  seemsWanted({ id, key }: Callback): boolean {
    return !!this.#parts.feeds.get(key) && !this.#notices.isEnded(id);
  }

  /** A process that cannot know says yes, so that it ends no subscription by mistake. */
  async isWanted(callback: Callback): Promise<boolean> {
    const { follower } = this.#parts;
    if (!this.#requests) return true;
    let isWanted = true;
    const read = follower.list.editor.catchUp().then(() => follower.caughtUp());
    await settlesWithin(
      LIST_MS,
      read.then(() => (isWanted = this.seemsWanted(callback))),
    );
    return isWanted;
  }

  pinged(callback: Callback): 'accepted' | 'forwarded' | 'dropped' {
    const notice: Notice = { kind: 'ping', id: callback.id, key: callback.key, at: Date.now() };
    if (!this.#canTell(callback)) return 'dropped';
    const isOurs = this.#isOurs(callback);
    if (isOurs) this.noticed(notice);
    else this.#notices.send(notice);
    return isOurs ? 'accepted' : 'forwarded';
  }

  answered(callback: Callback, seconds: number | undefined): boolean {
    if (!this.#canTell(callback)) return false;
    const { id, key } = callback;
    this.#notices.send({ kind: seconds === 0 ? 'denied' : 'verified', id, key, at: Date.now(), seconds });
    return true;
  }

  /** Should the feed come back, its state has a lease that the hub has dropped. */
  ended({ id, key }: Callback): void {
    if (!this.#notices.isEnded(id)) this.#notices.send({ kind: 'ended', id, key, at: Date.now() });
  }

  counted(outcome: PingOutcome): void {
    this.#parts.events.emit('ping', { outcome });
  }

  bodyTaken(): void {
    if (!this.#toldOfBody)
      this.#parts.log.warn(
        'A ping cannot be checked, as its body was read already: mount pushHandler before any body parser',
      );
    this.#toldOfBody = true;
  }

  #isOurs({ key }: Callback): boolean {
    return !!this.#requests && this.#parts.feeds.get(key)?.owned === true;
  }

  /** A source that is still starting can write to the list's log. */
  #canTell(callback: Callback): boolean {
    const { follower, signal } = this.#parts;
    return !signal.aborted && (!!follower.list.editor.log || this.#isOurs(callback));
  }

  /** Brings the lease in line with the feed's options and with its document, if there is one. */
  #follow(polled: PushedFeed, { served, head }: Findings, now: number): Subscription | undefined {
    const { feed, outbox } = polled;
    if (!outbox || feed.problem) return undefined;
    const stored = outbox.state.hub;
    // Without a document, what the last one said still holds.
    const kept = stored?.namedBy || stored === null ? stored : undefined;
    const found = configuredHub(feed) ?? (served ? (namedHub(feed, served, head?.value) ?? null) : kept);
    const hub = found && !mayUseHub(feed) ? undefined : found;
    if (!hub && !stored) {
      outbox.refresh(withFields(outbox.state, { hub }));
      return undefined;
    }
    const subscription = this.#subscriptionOf(polled);
    subscription.follow(hub, now);
    return subscription;
  }

  #subscriptionOf(feed: PushedFeed): Subscription {
    const subscription = this.#subscriptions.get(feed) ?? new Subscription(feed, this.#shared);
    this.#subscriptions.set(feed, subscription);
    return subscription;
  }

  /** A state that cannot be loaded is the next poll's to report. */
  #withState(feed: PushedFeed, work: () => void): void {
    const run = () => this.#requests && work();
    if (feed.outbox) run();
    else if (this.#requests) feed.load().then(run, () => {});
  }

  #subscribe({ feed }: PushedFeed, lease: Lease, begin: () => boolean): Promise<void> {
    const request = async () => {
      if (!this.#requests || !begin()) return;
      if (this.#notices.isEnded(lease.id)) await this.#notices.setEnded(lease.id, feed.key, false);
      await this.#client.request('subscribe', feed, lease);
    };
    return this.#client.inTurn(lease, request).catch((error) => {
      // A request that a stop has cut short says nothing about the hub.
      if (this.#requests) throw error;
    });
  }

  /** One try is enough: a hub that goes on pinging is answered with 410. */
  #unsubscribe({ feed }: PushedFeed, lease: Lease): void {
    // A callback that was made with another `push.url` or secret cannot be named again.
    if (!this.#requests || lease.id !== this.#callbacks.idOf(feed.key, lease)) return;
    const request = async () => {
      if (this.#notices.isEnded(lease.id)) await this.#client.request('unsubscribe', feed, lease);
    };
    this.#notices
      .setEnded(lease.id, feed.key, true)
      .then(() => this.#client.inTurn(lease, request))
      .catch((error) => this.#parts.log.debug(`Could not unsubscribe at ${lease.url}: ${messageOf(error)}`));
  }
}
