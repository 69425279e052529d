import { scopedKey } from '../config/feed-key.js';
import type { KafkaLink } from '../deliver/link.js';
import type { HandOver } from '../poll/hand-over.js';
import type { PolledFeed } from '../poll/polled-feed.js';
import type { PolledFeeds } from '../poll/polled-feeds.js';
import type { Events } from '../poll/reporter.js';
import type { Stages } from '../poll/stages.js';
import { shareNextRun } from '../runtime/shared-run.js';
import { nextTurn } from '../runtime/slices.js';
import { taskOfKey } from '../schedule/task-of.js';

/** Decides which feeds are this task's, and tells them and the host when that changes. */
export class TaskAssignment {
  readonly #stages: Stages;
  readonly #feeds: PolledFeeds;
  readonly #handOver: HandOver;
  readonly #events: Events;
  #group: { partitions: ReadonlySet<number>; link: KafkaLink } | undefined;
  /** Once the source is open. */
  #link: KafkaLink | undefined;
  #lost = false;
  #emptySince: number | undefined;
  #open = false;
  /** Many feeds added in one go make one event. */
  readonly #announceSoon = shareNextRun(
    () => this.#announce(),
    (begin) => nextTurn().then(begin),
  );

  constructor(stages: Stages, feeds: PolledFeeds, handOver: HandOver, events: Events) {
    this.#stages = stages;
    this.#feeds = feeds;
    this.#handOver = handOver;
    this.#events = events;
    for (const feed of feeds.all()) this.added(feed);
  }

  /** Since when the group has given this task no partition, though there are feeds to poll. */
  get emptySince(): number | undefined {
    return this.#emptySince !== undefined && this.#feeds.size > 0 ? this.#emptySince : undefined;
  }

  /** Whether the task has lost its place in the group, and not yet got another. */
  get isLost(): boolean {
    return this.#lost;
  }

  opened(link: KafkaLink | undefined): void {
    this.#link = link;
    this.#open = true;
    this.#announce();
  }

  closed(): void {
    this.#open = false;
  }

  /** The feeds go on being polled: until the group answers, nobody knows who else would. */
  lost(): void {
    this.#lost = true;
    // A task that rejoins soon has had no outage to report.
    this.#stages.committer.calls.pause(this.#stages.settings.health.timeoutMs);
    for (const feed of this.#feeds.owned()) feed.markNeedsReload();
  }

  assigned(partitions: readonly number[], link: KafkaLink): void {
    this.#group = { partitions: new Set(partitions), link };
    this.#emptySince = partitions.length > 0 ? undefined : (this.#emptySince ?? Date.now());
    for (const feed of this.#feeds.all()) {
      const ours = this.owns(feed.feed.key);
      if (ours && !feed.owned) feed.acquire();
      else if (!ours && feed.owned) this.#handOver.send(feed.key, feed.release());
      else if (ours && this.#lost) feed.markNeedsReload();
    }
    if (this.#lost) {
      this.#stages.committer.calls.resume();
      this.#stages.committer.retryNow();
    }
    this.#lost = false;
    this.#announce();
  }

  added(feed: PolledFeed): void {
    // Its load would read a whole partition of the Kafka store, with every commit waiting.
    if (this.owns(feed.feed.key)) feed.acquire(this.#link?.store.readAhead);
    if (this.#open) void this.#announceSoon();
  }

  async removed(feed: PolledFeed): Promise<void> {
    if (this.#open) void this.#announceSoon();
    this.#stages.push?.removed(feed);
    const records = (await feed.release()).reduce((sum, { changes }) => sum + changes.length, 0);
    if (records > 0) this.#stages.reporter.removed(feed.feed, records);
  }

  owns(key: string): boolean {
    const { name, tasks } = this.#stages.settings;
    if (tasks !== 'auto') return taskOfKey(key, tasks.count) === tasks.index;
    const group = this.#group;
    return !!group?.partitions.size && group.partitions.has(group.link.store.partitionOf(scopedKey(name, key)));
  }

  #announce(): void {
    if (!this.#open || this.#events.listenerCount('assignment') === 0) return;
    const feeds = this.#feeds.owned().map(({ feed }) => feed.key);
    const partitions = this.#group && [...this.#group.partitions].sort((a, b) => a - b);
    this.#events.emit('assignment', partitions ? { feeds, partitions } : { feeds });
  }
}
