import type { Settings } from '../config/resolve.js';
import { taskOfKey } from '../schedule/task-of.js';
import type { KafkaLink } from '../types/link.js';
import type { Poller } from './poller.js';
import type { Events } from './reporter.js';
import type { Roster } from './roster.js';
import type { Tracked } from './tracked.js';

/** Decides which feeds are this task's, and starts and ends their polling as that changes. */
export class Share {
  readonly #tasks: Settings['tasks'];
  readonly #roster: Roster;
  readonly #poller: Poller;
  readonly #events: Events;
  #group: { partitions: ReadonlySet<number>; link: KafkaLink } | undefined;
  #open = false;
  #announcing = false;

  constructor(tasks: Settings['tasks'], roster: Roster, poller: Poller, events: Events) {
    this.#tasks = tasks;
    this.#roster = roster;
    this.#poller = poller;
    this.#events = events;
    for (const tracked of roster.all()) tracked.owned = this.#owns(tracked);
  }

  opened(): void {
    this.#open = true;
    this.#announce();
  }

  closed(): void {
    this.#open = false;
  }

  assigned(partitions: readonly number[], link: KafkaLink): void {
    const fresh = link !== this.#group?.link;
    this.#group = { partitions: new Set(partitions), link };
    const changed = this.#roster.all().filter((tracked) => {
      if (fresh) tracked.partition = undefined;
      return tracked.owned !== this.#owns(tracked);
    });
    for (const tracked of changed) {
      tracked.owned = !tracked.owned;
      tracked.beginAnew();
    }
    void this.#poller.callOff(changed.filter(({ owned }) => !owned));
    this.#poller.schedule(changed.filter(({ owned }) => owned));
    this.#announce();
  }

  added(tracked: Tracked): void {
    tracked.owned = this.#owns(tracked);
    this.#poller.schedule([tracked]);
    this.#announceSoon();
  }

  removed(tracked: Tracked): Promise<void> {
    tracked.owned = false;
    this.#announceSoon();
    return this.#poller.callOff([tracked]);
  }

  #owns(tracked: Tracked): boolean {
    if (this.#tasks !== 'auto') return taskOfKey(tracked.feed.key, this.#tasks.count) === this.#tasks.index;
    if (!this.#group || this.#group.partitions.size === 0) return false;
    tracked.partition ??= this.#group.link.partitionOf(tracked.key);
    return this.#group.partitions.has(tracked.partition);
  }

  /** Many feeds added in one go make one event. */
  #announceSoon(): void {
    if (this.#announcing || !this.#open) return;
    this.#announcing = true;
    setImmediate(() => {
      this.#announcing = false;
      this.#announce();
    });
  }

  #announce(): void {
    if (!this.#open || this.#events.listenerCount('assignment') === 0) return;
    const feeds = this.#roster.owned().map(({ feed }) => feed.key);
    const partitions = this.#group && [...this.#group.partitions].sort((a, b) => a - b);
    this.#events.emit('assignment', partitions ? { feeds, partitions } : { feeds });
  }
}
