import type { EventEmitter } from 'eventemitter3';
import type { Feed } from '../config/feed.js';
import { setNewest } from '../runtime/bounded-map.js';
import type { Log } from '../runtime/log.js';
import type { RssSourceEvents } from '../types/events.js';

type Events = Pick<EventEmitter<RssSourceEvents>, 'emit'>;

/** A host is judged by its last ten articles. Five failures must be most of them, and ten good ones end that. */
const LAST = 10;
const LEAST_FAILURES = 5;
const MOST_HOSTS = 10_000;

/** Emits what became of each article, and logs a host when most of its articles begin to fail. */
export class ArticleOutcomes {
  readonly #events: Events;
  readonly #log: Log;
  /** The host that was asked longest ago comes first. */
  readonly #hosts = new Map<string, { outcomes: string[]; isLogged: boolean }>();

  constructor(events: Events, log: Log) {
    this.#events = events;
    this.#log = log;
  }

  add(feed: Feed, link: string, outcome: string): void {
    this.#events.emit('article', { url: feed.publicUrl, outcome });
    const name = outcome === 'no-link' ? undefined : URL.parse(link)?.host;
    if (!name) return;
    const host = this.#hosts.get(name) ?? { outcomes: [], isLogged: false };
    setNewest(this.#hosts, name, host, MOST_HOSTS);

    host.outcomes = [...host.outcomes, outcome].slice(-LAST);
    const failures = host.outcomes.filter((each) => each !== 'ok');
    if (failures.length === 0) host.isLogged = false;
    if (host.isLogged || failures.length < LEAST_FAILURES || failures.length <= host.outcomes.length / 2) return;
    host.isLogged = true;
    this.#log.warn(
      `${failures.length} of the last ${host.outcomes.length} articles of ${feed.redact(name)} have failed ` +
        `(${[...new Set(failures)].join(', ')}). Their items are written with the header rss.article.error`,
      { code: 'transform', url: feed.publicUrl },
    );
  }
}
