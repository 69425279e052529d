import type { PolledFeeds } from '../poll/polled-feeds.js';
import type { Stages } from '../poll/stages.js';
import { MINUTE } from '../runtime/clock.js';
import type { HostQueue } from '../schedule/hosts.js';
import type { Scheduled } from '../schedule/scheduler.js';
import type { Warning } from '../types/warning.js';
import type { TaskAssignment } from './assignment.js';
import type { HealthMonitor } from './health.js';

const CHECK_MS = 2000;
/** A warning lasts until the polls are this much less late than raised it, so that it does not come and go. */
const CAUGHT_UP = 1 / 2;
/** Which limit binds can change from moment to moment, so the blame moves only after this many checks in a row. */
const CHECKS_TO_MOVE_BLAME = 15;
const MOST_WARNINGS = 10;
/** Longer than a rebalance that waits for a crashed process. */
const NO_FEEDS_MS = MINUTE;
const LONG_PAUSE_MS = 15 * MINUTE;

/** The late feeds that one limit holds up, and the worst of them. */
interface Lag {
  limit: HostQueue<Scheduled>['limit'] | 'maxBufferBytes';
  feeds: number;
  host: string;
  dueAt: number;
}

const REMEDIES: Record<Lag['limit'], string> = {
  concurrencyPerHost: 'Raise it if the host allows, or poll its feeds less often',
  concurrency: 'Raise it, add processes, or poll less often',
  maxBufferBytes: 'The buffer is full: the sink is down or too slow, or the documents are large',
};

/** Warns while polls begin late, a host is paused or the process has no feeds. No poll fails, so all would pass for quiet. */
export class Watchdog {
  readonly #stages: Stages<HealthMonitor>;
  readonly #feeds: PolledFeeds;
  readonly #assignment: TaskAssignment;
  /** By what they are about: a host, a limit or the assignment. */
  readonly #warnings = new Map<string, Warning>();
  /** For each host with late feeds. */
  #blamed = new Map<string, { limit: Lag['limit']; doubts: number }>();
  #timer: NodeJS.Timeout | undefined;

  constructor(stages: Stages<HealthMonitor>, feeds: PolledFeeds, assignment: TaskAssignment) {
    this.#stages = stages;
    this.#feeds = feeds;
    this.#assignment = assignment;
  }

  get warnings(): Warning[] {
    return [...this.#warnings.values()].map((warning) => ({ ...warning }));
  }

  start(): void {
    this.#timer ??= setInterval(() => this.#check(Date.now()), CHECK_MS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#warnings.clear();
  }

  #check(now: number): void {
    const { health, reporter } = this.#stages;
    const holding = new Map([...this.#noFeeds(now), ...this.#behind(now), ...this.#pausedHosts(now)]);
    const ended = [...this.#warnings].filter(([about]) => !holding.has(about));
    const begun = [...holding].filter(([about]) => !this.#warnings.has(about));
    for (const [about] of ended) this.#warnings.delete(about);
    for (const [about, warning] of holding) this.#warnings.set(about, warning);
    health.warningsChanged(holding.size > 0);
    for (const [, warning] of ended) reporter.warningEnded(warning);
    for (const [, warning] of begun) reporter.warning(warning);
  }

  #noFeeds(now: number): [string, Warning][] {
    const ms = now - (this.#assignment.emptySince ?? now);
    if (ms < NO_FEEDS_MS) return [];
    const message =
      `This process has had no partition, and so no feeds, for ${Math.round(ms / 1000)} s. Either there are more ` +
      'processes than the offsets topic has partitions, or their consumer group cannot finish a rebalance';
    return [['no feeds', { code: 'no-feeds', url: '', message }]];
  }

  #pausedHosts(now: number): [string, Warning][] {
    const { retryAfter } = this.#stages.scheduler;
    const warnings = new Map<string, Warning>();
    for (const { feed, wantedAt } of retryAfter.hasAny(now) ? this.#feeds.all() : []) {
      const until = retryAfter.get(feed.host, now) ?? 0;
      if (until - wantedAt <= LONG_PAUSE_MS || warnings.has(`paused ${feed.host}`)) continue;
      const message =
        `${feed.host} has asked not to be polled until ${new Date(until).toISOString()}, which holds back its feeds, ` +
        `such as ${feed.key}. Resume one of them to lift the pause`;
      warnings.set(`paused ${feed.host}`, { code: 'host-paused', url: '', subject: feed.host, message });
      if (warnings.size === MOST_WARNINGS) break;
    }
    return [...warnings];
  }

  #behind(now: number): [string, Warning][] {
    const { scheduler, budget, settings } = this.#stages;
    const lags = new Map<string, Lag>();
    const before = this.#blamed;
    this.#blamed = new Map();
    for (const { host, entries, limit: binding } of scheduler.hosts.backlogs()) {
      const last = before.get(host);
      const late = entries.filter((entry) => entry.lateness(now) > (last ? CAUGHT_UP : 1));
      if (late.length === 0) continue;
      const present = budget.full ? 'maxBufferBytes' : binding;
      const stays = last && last.limit !== present && last.doubts < CHECKS_TO_MOVE_BLAME;
      const limit = stays ? last.limit : present;
      this.#blamed.set(host, { limit, doubts: stays ? last.doubts + 1 : 0 });
      const about = limit === 'concurrencyPerHost' ? `host ${host}` : limit;
      const lag = lags.get(about) ?? { limit, feeds: 0, host, dueAt: now };
      lags.set(about, lag);
      lag.feeds += late.length;
      for (const { dueAt } of late) if (dueAt < lag.dueAt) Object.assign(lag, { host, dueAt });
    }
    const isTold = (about: string) => Number(this.#warnings.has(about));
    const worst = [...lags].sort(([a, x], [b, y]) => isTold(b) - isTold(a) || y.feeds - x.feeds);
    return worst.slice(0, MOST_WARNINGS).map(([about, { limit, feeds, host, dueAt }]) => {
      const ofHost = limit === 'concurrencyPerHost';
      const message =
        `Polls ${ofHost ? `of ${host} ` : ''}are behind: ${feeds} ${feeds === 1 ? 'feed is' : 'feeds are'} late, ` +
        `${ofHost ? '' : `those of ${host} `}by up to ${Math.round((now - dueAt) / 1000)} s. ` +
        `The limit is ${limit} (${settings[limit]}). ${REMEDIES[limit]}`;
      return [about, { code: 'behind', url: '', subject: ofHost ? host : limit, message }];
    });
  }
}
