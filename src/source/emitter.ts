import { EventEmitter } from 'eventemitter3';
import { messageOf } from '../errors.js';
import type { Log } from '../log.js';
import type { RssSourceEvents } from '../types/events.js';

type Name = keyof RssSourceEvents;
type Listener<N extends Name> = EventEmitter.EventListener<RssSourceEvents, N>;
type Arguments<N extends Name> = EventEmitter.EventArgs<RssSourceEvents, N>;

/** What the parts of a source need of its emitter. */
export type Events = Pick<SafeEmitter, 'emit' | 'listenerCount'>;

/** An emitter on which a listener that throws or rejects is logged, and the other listeners still run. */
export class SafeEmitter extends EventEmitter<RssSourceEvents> {
  readonly #log: Log;
  /** eventemitter3 hands out its listeners without the `this` that each was registered with. */
  readonly #contexts = new WeakMap<object, unknown>();

  constructor(log: Log) {
    super();
    this.#log = log;
  }

  override on<N extends Name>(name: N, listener: Listener<N>, context?: unknown): this {
    if (context) this.#contexts.set(listener, context);
    return super.on(name, listener, context);
  }

  override addListener<N extends Name>(name: N, listener: Listener<N>, context?: unknown): this {
    return this.on(name, listener, context);
  }

  override once<N extends Name>(name: N, listener: Listener<N>, context?: unknown): this {
    if (context) this.#contexts.set(listener, context);
    return super.once(name, listener, context);
  }

  override emit<N extends Name>(name: N, ...values: Arguments<N>): boolean {
    if (this.listenerCount(name) === 0) return false;
    const report = (error: unknown) => this.#log.error(`A listener for '${name}' failed: ${messageOf(error)}`);
    for (const listener of this.listeners(name)) {
      this.removeListener(name, listener, undefined, true);
      try {
        const result: unknown = Reflect.apply(listener, this.#contexts.get(listener) ?? this, values);
        if (result instanceof Promise) result.catch(report);
      } catch (error) {
        report(error);
      }
    }
    return true;
  }
}
