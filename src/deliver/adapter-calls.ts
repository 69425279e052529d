import pLimit from 'p-limit';
import { unlessAborted } from '../runtime/deadline.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import { shareNextRun } from '../runtime/shared-run.js';
import { nextTurn } from '../runtime/slices.js';
import type { DeliveryMonitor, Destination, Write } from './destination.js';

const KEYS_A_CALL = 2000;

export interface CallParts {
  destination: Destination;
  monitor: DeliveryMonitor;
  /** Handed to the adapters, and aborted when the source stops waiting for them. */
  signal: AbortSignal;
}

/** Makes the calls on the sink and store take turns. Feeds that ask for a load or a reset together share a call. */
export class AdapterCalls {
  readonly #parts: CallParts;
  readonly #inTurn = pLimit(1);
  #pause: { ended: Promise<void>; end(): void } | undefined;
  /** Settles when the resets that were asked for have ended. */
  #overwritten: Promise<unknown> | undefined;

  readonly #loadShared = shareNextRun(async (keys: string[]) => {
    const states = new Map<string, string | RssSourceError>();
    await this.#inParts([...new Set(keys)], async (part) => {
      const loaded = await this.loadNow(part);
      for (const key of part) if (loaded.has(key)) states.set(key, loaded.get(key) as string | RssSourceError);
    });
    return states;
  });

  readonly #overwriteShared = shareNextRun((writes: Write[]) =>
    this.#inParts(writes, async (part) => {
      // The Kafka store takes a state only for a key that has been loaded since it last changed hands.
      const replaced = part.filter(({ state }) => state !== null).map(({ key }) => key);
      if (replaced.length > 0) await this.loadNow(replaced);
      await this.commitNow(part).catch((error: RssSourceError) => {
        this.#parts.monitor.failed('commit', error);
        throw error;
      });
    }),
  );

  constructor(parts: CallParts) {
    this.#parts = parts;
  }

  get overwritten(): Promise<unknown> | undefined {
    return this.#overwritten;
  }

  /** A feed's stored state, after every overwrite that was asked for before. */
  async load(key: string): Promise<string | undefined> {
    await this.#overwritten;
    const state = (await this.#loadShared(key)).get(key);
    if (state instanceof RssSourceError) throw state;
    return state;
  }

  /** Replaces or deletes a state, whatever it is. */
  overwrite(write: Write): Promise<void> {
    const done = this.#overwriteShared(write);
    this.#overwritten = done.catch(() => {});
    return done;
  }

  /** Runs work that makes calls. It waits a turn of the event loop, so that polls that end together share a commit. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.#inTurn(async () => {
      await nextTurn();
      await this.#pause?.ended;
      return work();
    });
  }

  /** For while calls are known to fail: begins none until `resume`, or for `ms` at most. */
  pause(ms: number): void {
    if (this.#pause) return;
    const timer = setTimeout(() => this.resume(), ms);
    let end = () => {};
    const ended = new Promise<void>((resolve) => {
      end = () => resolve(clearTimeout(timer));
    });
    this.#pause = { ended, end };
  }

  resume(): void {
    this.#pause?.end();
    this.#pause = undefined;
  }

  /** Only within `inTurn`. A key that cannot be read for now has an error in place of its state. */
  async loadNow(keys: readonly string[]): Promise<ReadonlyMap<string, string | RssSourceError>> {
    const { destination, monitor, signal } = this.#parts;
    try {
      signal.throwIfAborted();
      const loaded = await monitor.watch(
        'load',
        'Loading state',
        unlessAborted(destination.load(keys, signal), signal),
      );
      monitor.worked('load');
      return loaded;
    } catch (cause) {
      const error = asSourceError(cause, 'store');
      if (!this.#pause) monitor.failed('load', error);
      throw error;
    }
  }

  /** Only within `inTurn`. Gives the records that the broker has refused, if any. Nothing was written then. */
  async commitNow(writes: readonly Write[]) {
    const { destination, monitor, signal } = this.#parts;
    signal.throwIfAborted();
    const refusal = await monitor.watch(
      'commit',
      'A commit',
      unlessAborted(destination.commit(writes, signal), signal),
    );
    if (refusal?.refused.length === 0)
      throw new RssSourceError('store', "The broker refused a feed's state as too large");
    return refusal;
  }

  async #inParts<Item>(items: Item[], work: (part: Item[]) => Promise<void>): Promise<void> {
    while (items.length > 0) await this.inTurn(() => work(items.splice(0, KEYS_A_CALL)));
  }
}
