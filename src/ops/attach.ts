import type { EventEmitter } from 'eventemitter3';
import { settlesWithin } from '../runtime/deadline.js';
import type { RssSourceError } from '../runtime/errors.js';
import type { Assignment, RssSourceEvents } from '../types/events.js';
import type { RssSource } from '../types/source.js';

/** `error` is left out: a listener for it would keep an unheard error from being thrown. */
export type Listeners = Partial<Omit<RssSourceEvents, 'error'>>;

/** A little less than the source waits for its watchers by default, so that they can still say what was lost. */
export const CLOSING_MS = 8_000;

/** Adds the listeners, and returns the function that removes them. */
export function listen(source: RssSource, listeners: Listeners): () => void {
  const entries = Object.entries(listeners) as [keyof Listeners, EventEmitter.ListenerFn][];
  for (const [event, listener] of entries) source.on(event, listener);
  return () => {
    for (const [event, listener] of entries) source.off(event, listener);
  };
}

/**
 * Ties a watcher to a source and returns its `stop`. `close` runs once, on that `stop` or when the source stops, and
 * the source waits for it.
 */
export function attach(
  source: RssSource,
  listeners: Omit<Listeners, 'stopped'>,
  close: (error?: RssSourceError) => Promise<void>,
): () => Promise<void> {
  let closing: Promise<void> | undefined;
  const stop = (error?: RssSourceError) => {
    detach();
    closing ??= close(error).finally(leave);
    return closing;
  };
  const detach = listen(source, listeners);
  // Only the source's end waits, so a watcher that is stopped by itself delays no commit.
  const leave = listen(source, { stopped: (error) => source.hold(stop(error)) });
  return () => stop();
}

/** Whether the process has dropped out of its group, as in an outage, rather than handed its feeds on. */
export const isAdrift = ({ partitions }: Assignment) => partitions?.length === 0;

/** Waits for a watcher's last work, but not for a disk or server that hangs. */
export const withinClosingTime = (work: Promise<unknown>) => settlesWithin(CLOSING_MS, work);
