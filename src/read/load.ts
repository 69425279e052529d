import type { ReadFeed } from './types.js';

let loading: Promise<ReadFeed> | undefined;

/** Loads the parsers, which take 0.1 s that a program need not spend until it polls. */
export function loadReader(): Promise<ReadFeed> {
  loading ??= import('./index.js').then(({ readFeed }) => readFeed);
  return loading;
}
