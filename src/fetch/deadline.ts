import type { Socket } from 'node:net';

interface Destroyable {
  destroy(): unknown;
}

function destroyWith(this: Socket, error: Error): void {
  this.destroy(error);
}

/** A fetch that gets fewer bytes than this in so long a time is only waiting for its server. */
const SILENCE = { bytes: 4096, ms: 500 };

/** The end of one fetch, by time-out, abort or failure: whatever it still owns then is destroyed. */
export class Deadline {
  #owned: Destroyable[] = [];
  #controller: AbortController | undefined;
  #over = false;
  readonly #onTimeout: () => void;
  #onSilence: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #leftMs: number;
  #runningSince = 0;
  #suspensions = 0;
  #received = 0;

  /** `onSilence` is called at most once. */
  constructor(timeoutMs: number, onTimeout: () => void, onSilence?: () => void) {
    this.#leftMs = timeoutMs;
    this.#onTimeout = onTimeout;
    this.#onSilence = onSilence;
    this.#startClock();
  }

  #startClock(): void {
    this.#runningSince = performance.now();
    const listens = this.#onSilence !== undefined && this.#leftMs > SILENCE.ms;
    this.#timer = listens
      ? setTimeout(() => this.#checkForSilence(), SILENCE.ms)
      : setTimeout(this.#onTimeout, Math.max(0, this.#leftMs));
  }

  #checkForSilence(): void {
    const onSilence = this.#received < SILENCE.bytes ? this.#onSilence : undefined;
    if (onSilence) this.#onSilence = undefined;
    this.#received = 0;
    this.#leftMs -= Math.max(SILENCE.ms, performance.now() - this.#runningSince);
    this.#startClock();
    onSilence?.();
  }

  /** Counts bytes of a body. */
  received(bytes: number): void {
    this.#received += bytes;
  }

  /** For good, unless it is `suspendFor` that calls. */
  stopClock(): void {
    if (this.#suspensions++ > 0) return;
    clearTimeout(this.#timer);
    this.#leftMs -= performance.now() - this.#runningSince;
  }

  /** Stops the clock for a wait that is not the server's fault. */
  suspendFor(wait: Promise<void>): Promise<void> {
    this.stopClock();
    return wait.finally(() => {
      if (--this.#suspensions === 0) this.#startClock();
    });
  }

  /** Gives back time that the running clock has counted, but that the work did not have. */
  extend(ms: number): void {
    if (this.#suspensions > 0) return;
    clearTimeout(this.#timer);
    this.#leftMs = this.leftMs + ms;
    this.#startClock();
  }

  get leftMs(): number {
    return this.#leftMs - (this.#suspensions > 0 ? 0 : performance.now() - this.#runningSince);
  }

  get over(): boolean {
    return this.#over;
  }

  /** Made on demand, as an AbortController costs as much as handling a 304. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#over) this.#controller.abort();
    return this.#controller.signal;
  }

  /** Stops work that outlived its fetch. */
  check(): void {
    if (this.#over) throw new Error('The fetch is over');
  }

  own<T extends Destroyable>(resource: T): T {
    if (this.#over) resource.destroy();
    this.check();
    this.#owned.push(resource);
    return resource;
  }

  /**
   * A socket is handed from proxy to TLS to undici, and an error in between must not go uncaught. A TLS alert
   * leaves the socket open, and would be reported as the plain close that follows it.
   */
  ownSocket<T extends Socket>(socket: T): T {
    return this.own(socket.on('error', destroyWith));
  }

  /** Lets go of everything, once a connection has gone back to the pool. */
  disown(): void {
    this.#owned = [];
  }

  end(): void {
    this.#over = true;
    this.stopClock();
    this.#controller?.abort();
    for (const resource of this.#owned.splice(0).reverse()) resource.destroy();
  }
}
