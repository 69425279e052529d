import { Fifo } from '../runtime/fifo.js';
import { type HostUsage, Slot, type Usage } from './slot.js';

interface Host<T> extends HostUsage {
  name: string;
  queue: Fifo<T>;
  /** Whether a fetch has ended in time since the host was last idle or had a time-out. */
  answers: boolean;
  /** Whether it is in each of the two lines of hosts. */
  inLine: Record<Line, boolean>;
  /** Whether the last fetch to begin was a transform's page. */
  pageWasLast: boolean;
}

/** A transform's page that waits for its host. */
interface WaitingPage {
  /** It starts while its host has fewer pages than this in flight. */
  most: number;
  start(slot: Slot): void;
}

/** A host is slow if it has answered nothing, and has had a time-out or has two silent fetches: one may be a bad URL. */
type Line = 'quick' | 'slow';

export interface HostLimits {
  concurrency: number;
  concurrencyPerHost: number;
}

/** Fetches in all, as a multiple of `concurrency`. Slow hosts get half, which leaves room to try the others. */
const OPEN_FACTOR = 16;

/** The entries that wait for one host, and the option that holds them up. */
export interface HostQueue<T> {
  host: string;
  entries: T[];
  limit: keyof HostLimits;
}

/**
 * Starts entries within the limits for all hosts and for each. Hosts take turns, so a crowded one starves no other. A
 * waiting entry is only an element of an array: a promise each would be costly with 100,000 feeds.
 */
export class Hosts<T> {
  readonly #limits: HostLimits;
  readonly #blocked: () => boolean;
  readonly #start: (entry: T, slot: Slot) => void;
  readonly #hosts = new Map<string, Host<T>>();
  readonly #pages = new Map<Host<T>, Record<'first' | 'retry', Fifo<WaitingPage>>>();
  readonly #timedOut = new Set<string>();
  readonly #lines: Record<Line, Fifo<Host<T>>> = { quick: new Fifo(), slow: new Fifo() };
  readonly #total: Usage = { active: 0, suspended: 0, silent: 0 };
  #admitting = false;

  /** Call `admit` when `blocked` may have turned false. */
  constructor(limits: HostLimits, blocked: () => boolean, start: (entry: T, slot: Slot) => void) {
    this.#limits = limits;
    this.#blocked = blocked;
    this.#start = start;
  }

  push(name: string, entry: T): void {
    const host = this.#host(name);
    host.queue.push(entry);
    this.#changed(host);
  }

  /**
   * A slot for a transform's page. Pages take turns with their host's entries, and none of the `concurrency` places.
   * With `leavesOne`, they never take all of the host's. A retry goes last and within half of the host's places, so that
   * pages that hang again hold up no new item.
   */
  page(name: string, leavesOne: boolean, isRetry: boolean): Promise<Slot> {
    const limit = this.#limits.concurrencyPerHost;
    const most = isRetry ? Math.floor(limit / 2) : limit - Number(leavesOne);
    const host = this.#host(name);
    const pages = this.#pages.get(host) ?? { first: new Fifo(), retry: new Fifo() };
    this.#pages.set(host, pages);
    return new Promise((start) => {
      pages[isRetry ? 'retry' : 'first'].push({ most, start });
      this.admit();
    });
  }

  admit(): void {
    if (this.#admitting) return;
    this.#admitting = true;
    if (this.#pages.size > 0) this.#admitPages(true);
    for (let line = this.#nextLine(); line && !this.#blocked(); line = this.#nextLine()) {
      const host = this.#lines[line].shift() as Host<T>;
      host.inLine[line] = false;
      if (this.#lineOf(host) !== line) continue;
      const entry = host.queue.shift() as T;
      host.pageWasLast = false;
      this.#start(entry, this.#slotOf(host, line === 'slow'));
    }
    if (this.#pages.size > 0) this.#admitPages(false);
    this.#admitting = false;
  }

  /** Without those of slow hosts, which no limit is to blame for. */
  *backlogs(): Generator<HostQueue<T>> {
    for (const host of this.#hosts.values()) {
      if (host.queue.length === 0 || this.#isSlow(host)) continue;
      const isTotal = this.#lineOf(host) !== undefined || !hasRoom(this.#total, this.#limits.concurrency);
      yield { host: host.name, entries: host.queue.all(), limit: isTotal ? 'concurrency' : 'concurrencyPerHost' };
    }
  }

  #host(name: string): Host<T> {
    let host = this.#hosts.get(name);
    if (!host) {
      const inLine = { quick: false, slow: false };
      host = {
        name,
        queue: new Fifo(),
        active: 0,
        suspended: 0,
        silent: 0,
        answers: false,
        inLine,
        pages: 0,
        pageWasLast: false,
      };
      this.#hosts.set(name, host);
    }
    return host;
  }

  #admitPages(onlyInTurn: boolean): void {
    const limit = this.#limits.concurrencyPerHost;
    for (const [host, { first, retry }] of this.#pages) {
      const next = () => (first.length > 0 ? first : retry);
      for (let page = next().peek(); page && !(onlyInTurn && host.pageWasLast); page = next().peek()) {
        const hasPlace = host.active < limit && host.pages < page.most;
        // The host's slots may be held by polls that wait for memory, which only a transform can free.
        if (!hasPlace && !(host.pages === 0 && (host.active < limit || this.#blocked()))) break;
        next().shift();
        host.pageWasLast = true;
        page.start(this.#slotOf(host, true, true));
      }
      if (next().length === 0) this.#pages.delete(host);
    }
  }

  #nextLine(): Line | undefined {
    const { concurrency } = this.#limits;
    const { active, suspended, silent } = this.#total;
    if (active + suspended + silent >= OPEN_FACTOR * concurrency) return undefined;
    if (this.#lines.quick.length > 0 && hasRoom(this.#total, concurrency)) return 'quick';
    return this.#lines.slow.length > 0 && silent < (OPEN_FACTOR / 2) * concurrency ? 'slow' : undefined;
  }

  /** None if it has nothing to start, or no room to. */
  #lineOf(host: Host<T>): Line | undefined {
    if (host.queue.length === 0 || !hasRoom(host, this.#limits.concurrencyPerHost)) return undefined;
    return this.#isSlow(host) ? 'slow' : 'quick';
  }

  #isSlow(host: Host<T>): boolean {
    return !host.answers && (host.silent > 1 || this.#timedOut.has(host.name));
  }

  #slotOf(host: Host<T>, slow: boolean, page = false): Slot {
    const slot = new Slot(host, this.#total, slow, page, (outcome) => {
      if (outcome) {
        this.#timedOut[outcome === 'timed out' && !host.answers ? 'add' : 'delete'](host.name);
        host.answers = outcome === 'ended';
      }
      this.#changed(host);
    });
    this.#changed(host);
    return slot;
  }

  #changed(host: Host<T>): void {
    if (host.queue.length + host.active + host.suspended === 0 && !this.#pages.has(host)) this.#hosts.delete(host.name);
    const line = this.#lineOf(host);
    if (line && !host.inLine[line]) {
      host.inLine[line] = true;
      this.#lines[line].push(host);
    }
    this.admit();
  }
}

const hasRoom = ({ active, suspended }: Usage, limit: number) => active < limit && active + suspended < 2 * limit;
