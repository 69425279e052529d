// All that entry points may use of fetch/: a POST that leaves by the same way as a source's requests.
import { DEFAULT_SETTINGS, resolveFeed } from '../config/feed.js';
import type { HttpOptions } from '../config/http.js';
import { RssSourceError } from '../runtime/errors.js';
import { createLog } from '../runtime/log.js';
import { createFetcher } from './index.js';

export interface Webhook extends Pick<HttpOptions, 'headers' | 'proxy'> {
  url: string;
}

/** Not a property of the source, where a log of it would show the proxy's password. */
const sourceOptions = new WeakMap<object, HttpOptions>();

export function shareHttpOptions(source: object, http: HttpOptions): void {
  sourceOptions.set(source, http);
}

/** Longer than any caller waits. */
const TIMEOUT_MS = 120_000;

async function postWith(url: string, http: HttpOptions, body: string, signal: AbortSignal): Promise<number> {
  // The path of a webhook is usually its password.
  const feed = resolveFeed({ url, publicUrl: new URL(url).origin, http }, DEFAULT_SETTINGS);
  // The source's own fetcher is closed by the time that its last alert is sent.
  const fetcher = createFetcher({ log: createLog({ warn() {}, error() {} }) });
  return (await fetcher.fetch({ feed, body, signal }).finally(() => fetcher.close())).status;
}

/** Gives the status. Of the source's options only the proxy, the contact and the authorities apply: no credentials. */
export async function postLike(source: object, webhook: Webhook, body: string, signal: AbortSignal): Promise<number> {
  const { proxy: usual, contact, tls: { ca } = {} } = sourceOptions.get(source) ?? {};
  const { url, headers, proxy = usual } = webhook;
  const http = { headers, proxy, contact, timeoutMs: TIMEOUT_MS };
  try {
    return await postWith(url, http, body, signal);
  } catch (error) {
    // `tls.ca` replaces Node's authorities. It may be that of a proxy that inspects TLS, or be meant for the feeds alone.
    if (!ca || !(error instanceof RssSourceError && error.code === 'tls')) throw error;
    return postWith(url, { ...http, tls: { ca } }, body, signal);
  }
}
