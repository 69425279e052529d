import type { Settings } from '../config/resolve.js';
import type { DeliveryMonitor, Step } from '../deliver/destination.js';
import type { KafkaLink } from '../deliver/link.js';
import type { Events } from '../poll/reporter.js';
import { asSourceError, errorStatus, RssSourceError } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { nextTurn } from '../runtime/slices.js';
import type { ErrorStatus, Health } from '../types/status.js';

type Fault = Step | 'check';

/** A load or commit may take this many times as long as the health check before it counts as an outage. */
const STALL_FACTOR = 3;
/** While Kafka does not answer, it is asked at least this often. */
const RECHECK_MS = 1000;

/** Keeps the source's health, and reports when delivery fails, recovers or has been down too long. */
export class HealthMonitor implements DeliveryMonitor {
  readonly #options: Settings['health'];
  readonly #events: Events;
  readonly #log: Log;
  readonly #giveUp: (error: RssSourceError) => void;
  readonly #faults = new Set<Fault>();
  readonly #failing = new Set<object>();
  readonly #undelivered = new Set<object>();
  readonly #stalls = new Set<RssSourceError>();
  readonly #listeners = new Set<(error: RssSourceError, stalled: boolean) => void>();
  /** One for each call that is being watched. */
  readonly #stallTimers = new Set<NodeJS.Timeout>();
  #open = false;
  #warned = false;
  #link: KafkaLink | undefined;
  #checkTimer: NodeJS.Timeout | undefined;
  #downTimer: NodeJS.Timeout | undefined;
  #lastFailure: RssSourceError | undefined;
  #health: Health = 'down';
  #deliveryError: ErrorStatus | null = null;

  constructor(options: Settings['health'], events: Events, log: Log, giveUp: (error: RssSourceError) => void) {
    this.#options = options;
    this.#events = events;
    this.#log = log;
    this.#giveUp = giveUp;
  }

  get health(): Health {
    return this.#health;
  }

  get deliveryError(): ErrorStatus | null {
    return this.#deliveryError && { ...this.#deliveryError };
  }

  /** The error of a call that has been reported as hanging, and still does. */
  get stall(): RssSourceError | undefined {
    return this.#stalls.values().next().value;
  }

  opened(): void {
    this.#open = true;
    this.#update();
  }

  closed(error?: RssSourceError): void {
    this.#open = false;
    clearTimeout(this.#checkTimer);
    clearTimeout(this.#downTimer);
    for (const timer of this.#stallTimers) clearTimeout(timer);
    if (error) this.#deliveryError = errorStatus(error);
    this.#update();
  }

  /** Asks Kafka for a sign of life at intervals. */
  check(link: KafkaLink): void {
    this.#link = link;
    const { intervalMs, timeoutMs } = this.#options;
    const check = async () => {
      this.#checkTimer = undefined;
      await link.check(timeoutMs).then(
        () => this.worked('check'),
        (error: unknown) => this.failed('check', asSourceError(error, 'sink')),
      );
      if (this.#open) this.check(link);
    };
    clearTimeout(this.#checkTimer);
    this.#checkTimer = setTimeout(check, this.#faults.has('check') ? Math.min(RECHECK_MS, intervalMs) : intervalMs);
  }

  /** Without the check there would be nothing to end the outage of a quiet source, so it is not reported. */
  unreachable(error: RssSourceError): void {
    if (!this.#link || !this.#open) return;
    this.failed('check', error);
    if (this.#checkTimer) this.check(this.#link);
  }

  /** Calls back for each load or commit that fails or hangs, until the returned function is called. */
  onFailure(listener: (error: RssSourceError, stalled: boolean) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Settles as the work does, or rejects as soon as a call is reported to hang. The work goes on. */
  unlessStalled<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const stopListening = this.onFailure((error, stalled) => stalled && reject(error));
      work.finally(stopListening).then(resolve, reject);
    });
  }

  /** `undelivered`: the fault is the sink's or the store's. */
  feedChanged(feed: object, failing: boolean, undelivered: boolean): void {
    this.#failing[failing || undelivered ? 'add' : 'delete'](feed);
    this.#undelivered[undelivered ? 'add' : 'delete'](feed);
    if (this.#faults.size > 0 && !undelivered) void this.#review();
    this.#update();
  }

  /** Whether any warning lasts. */
  warningsChanged(any: boolean): void {
    this.#warned = any;
    this.#update();
  }

  failed(fault: Fault, error: RssSourceError): void {
    if (this.#open) {
      const { stopAfterMs } = this.#options;
      if (this.#faults.size === 0 && stopAfterMs !== undefined) {
        this.#downTimer = setTimeout(() => this.#downTooLong(stopAfterMs), stopAfterMs).unref();
      }
      if (error.message !== this.#deliveryError?.message) this.#log.warn(error.message, error);
      this.#faults.add(fault);
      this.#lastFailure = error;
      this.#deliveryError = errorStatus(error);
      this.#update();
      this.#events.emit('deliveryError', error);
      void this.#review();
    }
    if (fault !== 'check') for (const listener of this.#listeners) listener(error, this.#stalls.has(error));
  }

  /** A commit that works shows that all is well; a load or a check speaks only for itself. */
  worked(fault: Fault): void {
    if (this.#faults.size > 0) this.#clear(fault === 'commit' ? [...this.#faults] : [fault]);
  }

  /** A call that hangs cannot be cancelled, since calls never overlap, but it must not look like a quiet feed. */
  async watch<T>(step: Step, what: string, call: Promise<T>, stalled?: (error: RssSourceError) => void): Promise<T> {
    const ms = STALL_FACTOR * this.#options.timeoutMs;
    let stall: RssSourceError | undefined;
    const report = () => {
      stall = new RssSourceError(step === 'load' ? 'store' : 'sink', `${what} has taken over ${ms} ms`);
      this.#stalls.add(stall);
      stalled?.(stall);
      // `start()` goes on waiting, which must not be silent.
      if (!this.#open) this.#log.warn(stall.message, stall);
      this.failed(step, stall);
    };
    const timer = setTimeout(report, Math.min(ms, 2 ** 31 - 1));
    this.#stallTimers.add(timer);
    try {
      return await call;
    } finally {
      this.#stallTimers.delete(timer);
      clearTimeout(timer);
      if (stall) this.#stalls.delete(stall);
    }
  }

  /** Quiet feeds make no commit that would show that a failure is over. */
  async #review(): Promise<void> {
    // By then the feeds that the last call failed have said so.
    await nextTurn();
    if (this.#undelivered.size === 0 && this.#stallTimers.size === 0) this.#clear(['load', 'commit']);
  }

  #clear(faults: readonly Fault[]): void {
    if (!this.#open || this.#faults.size === 0) return;
    for (const fault of faults) this.#faults.delete(fault);
    if (this.#faults.size > 0) return;
    clearTimeout(this.#downTimer);
    this.#deliveryError = null;
    this.#log.info('Delivery works again');
    this.#update();
    this.#events.emit('deliveryRestored');
  }

  #downTooLong(ms: number): void {
    const cause = this.#lastFailure;
    const message = `Unable to deliver for ${ms} ms (health.stopAfterMs): ${cause?.message}`;
    this.#giveUp(new RssSourceError(cause?.code ?? 'sink', message, { cause }));
  }

  #update(): void {
    const degraded = this.#failing.size > 0 || this.#warned;
    const health = !this.#open || this.#faults.size > 0 ? 'down' : degraded ? 'degraded' : 'up';
    if (health === this.#health) return;
    this.#health = health;
    this.#events.emit('health', health);
  }
}
