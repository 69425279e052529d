type Cancel = (reason: unknown) => void;

/** The fetches under way. A signal has one listener however many share it, and none once they are done. */
export class UnderWay {
  readonly #bySignal = new Map<AbortSignal, Set<Cancel>>();

  readonly #onAbort = ({ target }: Event) => {
    const signal = target as AbortSignal;
    for (const cancel of this.#bySignal.get(signal) ?? []) cancel(signal.reason);
  };

  add(signal: AbortSignal, cancel: Cancel): void {
    const sharing = this.#bySignal.get(signal);
    if (sharing) {
      sharing.add(cancel);
      return;
    }
    this.#bySignal.set(signal, new Set<Cancel>().add(cancel));
    signal.addEventListener('abort', this.#onAbort);
  }

  delete(signal: AbortSignal, cancel: Cancel): void {
    const sharing = this.#bySignal.get(signal);
    if (!sharing?.delete(cancel) || sharing.size > 0) return;
    this.#bySignal.delete(signal);
    signal.removeEventListener('abort', this.#onAbort);
  }

  cancelAll(reason: unknown): void {
    for (const sharing of this.#bySignal.values()) for (const cancel of sharing) cancel(reason);
  }
}
