// The fetches in flight. A signal has one listener however many share it, and none once they are done.

export interface Fetch {
  signal: AbortSignal;
  fetcher: object;
  cancel(reason: unknown): void;
}

/**
 * No Set: V8 replaces its table as entries come and go, and until the next full collection an old table keeps all that
 * it held in memory, here whole documents.
 */
const fetches: Fetch[] = [];

function onAbort({ target }: Event): void {
  for (const { signal, cancel } of fetches.filter(({ signal }) => signal === target)) cancel(signal.reason);
}

export function beginFetch(fetch: Fetch): void {
  fetches.push(fetch);
  // Adding the same listener again does nothing.
  fetch.signal.addEventListener('abort', onAbort);
}

/** Safe twice. */
export function endFetch(fetch: Fetch): void {
  const index = fetches.indexOf(fetch);
  if (index < 0) return;
  fetches[index] = fetches.at(-1) as Fetch;
  fetches.pop();
  const { signal } = fetch;
  if (!fetches.some((other) => other.signal === signal)) signal.removeEventListener('abort', onAbort);
}

export function cancelFetches(fetcher: object, reason: unknown): void {
  for (const { cancel } of fetches.filter((fetch) => fetch.fetcher === fetcher)) cancel(reason);
}
