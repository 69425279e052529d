/** A first-in, first-out list. `Array.shift` is linear on long arrays. */
class Line<T> {
  #back: T[] = [];
  #front: T[] = [];

  get length(): number {
    return this.#back.length + this.#front.length;
  }

  push(entry: T): void {
    this.#back.push(entry);
  }

  shift(): T | undefined {
    if (this.#front.length === 0) [this.#front, this.#back] = [this.#back.reverse(), this.#front];
    return this.#front.pop();
  }
}

interface Host<T> {
  name: string;
  waiting: Line<T>;
  active: number;
  /** Whether it stands in the line of hosts. */
  ready: boolean;
}

export interface HostLimits {
  concurrency: number;
  concurrencyPerHost: number;
}

/**
 * Lets entries through within the limits for all hosts and for each. Hosts take turns, so a crowded one starves no
 * other. A waiting entry costs one slot in an array: a promise each would cost 100,000 feeds dearly.
 */
export class Hosts<T> {
  readonly #limits: HostLimits;
  readonly #blocked: () => boolean;
  readonly #start: (entry: T, leave: () => void) => void;
  readonly #hosts = new Map<string, Host<T>>();
  readonly #ready = new Line<Host<T>>();
  #active = 0;
  #admitting = false;

  /** `start` must see to it that `leave` is called once. Call `admit` when `blocked` may have turned false. */
  constructor(limits: HostLimits, blocked: () => boolean, start: (entry: T, leave: () => void) => void) {
    this.#limits = limits;
    this.#blocked = blocked;
    this.#start = start;
  }

  push(name: string, entry: T): void {
    let host = this.#hosts.get(name);
    if (!host) {
      host = { name, waiting: new Line(), active: 0, ready: false };
      this.#hosts.set(name, host);
    }
    host.waiting.push(entry);
    this.#review(host);
    this.admit();
  }

  admit(): void {
    if (this.#admitting) return;
    this.#admitting = true;
    while (this.#active < this.#limits.concurrency && !this.#blocked()) {
      const host = this.#ready.shift();
      const entry = host?.waiting.shift();
      if (!host || !entry) break;
      host.ready = false;
      host.active++;
      this.#active++;
      this.#review(host);
      this.#start(entry, () => this.#leave(host));
    }
    this.#admitting = false;
  }

  #leave(host: Host<T>): void {
    host.active--;
    this.#active--;
    this.#review(host);
    this.admit();
  }

  #review(host: Host<T>): void {
    if (host.waiting.length + host.active === 0) this.#hosts.delete(host.name);
    if (host.ready || host.waiting.length === 0 || host.active >= this.#limits.concurrencyPerHost) return;
    host.ready = true;
    this.#ready.push(host);
  }
}
