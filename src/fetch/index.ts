import type { FetcherOptions, openFetcher } from './fetcher.js';
import { createProxyChooser } from './proxy/choose.js';
import type { Fetcher } from './types.js';

export type { FetcherOptions };

let open: typeof openFetcher | undefined;

/** Loads undici and Node's TLS for the process's first request, before that request's time limit begins. */
export function createFetcher({ env = process.env, ...options }: FetcherOptions): Fetcher {
  const proxies = createProxyChooser(env);
  if (open) return open(options, proxies);
  let fetcher: Fetcher | undefined;
  let closed = false;
  async function load(): Promise<Fetcher> {
    open ??= (await import('./fetcher.js')).openFetcher;
    fetcher ??= open(options, proxies);
    if (closed) await fetcher.close();
    return fetcher;
  }
  return {
    fetch: (request) => fetcher?.fetch(request) ?? load().then((loaded) => loaded.fetch(request)),
    async close() {
      closed = true;
      await fetcher?.close();
    },
  };
}
