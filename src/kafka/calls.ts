import { stopped } from './connection.js';

/** The calls under way on something that can be closed at any moment. */
export class Calls {
  readonly #lifetime = new AbortController();
  readonly #running = new Map<Promise<unknown>, AbortController>();

  get lifetime(): AbortSignal {
    return this.#lifetime.signal;
  }

  /** Runs `work` with a signal that is aborted by the caller's own or by `end`. */
  async run<T>(signal: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.lifetime.aborted || signal?.aborted) throw stopped();
    // AbortSignal.any would leave a trace of every call on the long-lived signals.
    const call = new AbortController();
    const abort = () => call.abort();
    const running = work(call.signal);
    this.#running.set(running, call);
    signal?.addEventListener('abort', abort);
    if (this.lifetime.aborted) abort();
    try {
      return await running;
    } finally {
      signal?.removeEventListener('abort', abort);
      this.#running.delete(running);
    }
  }

  /** Aborts every call, and resolves once they have ended. */
  async end(): Promise<void> {
    this.#lifetime.abort();
    for (const call of this.#running.values()) call.abort();
    await Promise.allSettled(this.#running.keys());
  }
}
