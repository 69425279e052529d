import { STATUS_CODES } from 'node:http';
import { isFeedOrigin } from '../config/http.js';
import { originsLine } from '../config/origins.js';
import { isCredentialHeader, safeCause, urlSecrets } from '../config/secrets.js';
import { type ErrorCode, messageOf, RssSourceError } from '../runtime/errors.js';
import { schemesIn } from './auth/challenge.js';
import type { FetchContext } from './context.js';
import type { HttpResponse } from './exchange.js';
import { headerOf, isChallenge, type ReplyHeaders, retryAfterMs } from './headers.js';

/** With the standard's words for the status, since the server's own may echo a secret. */
export const statusLine = (status: number) => `HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim();

function offer(header: string | undefined): string {
  const schemes = schemesIn(header ?? '');
  return schemes.length > 0 ? ` (it takes ${schemes.join(', ')})` : '';
}

export function proxyRefusal(headers: ReplyHeaders, sent: boolean): RssSourceError {
  const problem = sent ? 'refused the credentials' : 'wants credentials in http.proxy';
  const message = `${statusLine(407)}: the proxy ${problem}${offer(headerOf(headers, 'proxy-authenticate'))}`;
  return new RssSourceError('auth', message, { status: 407, refused: true });
}

function hasCredentials({ feed: { http, secrets }, feedUrl }: FetchContext): boolean {
  const inOptions = http.auth || http.tls?.cert || http.tls?.pfx;
  return (
    !!inOptions ||
    urlSecrets(feedUrl, secrets.params).length > 0 ||
    Object.keys(http.headers ?? {}).some(isCredentialHeader)
  );
}

export const REFUSALS = new Set([401, 403, 429]);
export const MAY_ASK_FOR_A_PAUSE = new Set([403, 429, 503]);

const CHALLENGE =
  "Cloudflare shows a bot challenge, which only a browser can pass. Ask the publisher to exempt the feed's URL or your " +
  'address from bot protection; http.contact lets them see who is asking';

/** The error for a response that is neither a document nor a redirect to follow. */
export function statusFailure(context: FetchContext, url: URL, { status, headers }: HttpResponse): RssSourceError {
  if (status === 407) return proxyRefusal(headers, !!context.resources.proxies(url, context.feed.http.proxy)?.auth);
  const atFeed = isFeedOrigin(url, context.feedUrl);
  const sent = atFeed && hasCredentials(context);
  const wait = MAY_ASK_FOR_A_PAUSE.has(status) ? retryAfterMs(headers, Date.now()) : undefined;
  const lacks = atFeed && context.feed.settings.withheld && (status === 401 || status === 403) && !wait;
  const advice = lacks
    ? `. The source's credentials were not sent; if they are for this server, add ${originsLine(url)} to the config`
    : '';
  const failure = (code: ErrorCode, explanation: string) => {
    const line = atFeed ? statusLine(status) : `${statusLine(status)} from ${url.origin}`;
    const pause = wait ? `; the server asks for a pause of ${Math.ceil(wait / 1000)} s` : '';
    const refused = REFUSALS.has(status) || isChallenge(headers) || undefined;
    const host = atFeed ? undefined : context.secrets.redact(url.host);
    return new RssSourceError(code, line + explanation + pause + advice, { status, retryAfterMs: wait, refused, host });
  };
  if (isChallenge(headers)) return failure('http', `: ${CHALLENGE}`);
  // A 403 that names a time to come back is a rate limit, and no verdict on the credentials.
  if (status === 401 || (status === 403 && sent && !wait)) {
    let problem = sent ? 'refused the credentials' : 'wants credentials in http.auth';
    if (!atFeed) problem = "wants credentials, which go to the feed's own origin only; configure its URL as the feed";
    return failure('auth', `: the server ${problem}${offer(headerOf(headers, 'www-authenticate'))}`);
  }
  return failure('http', status === 304 ? ', though the request was not conditional' : '');
}

/** A 410 behind a temporary redirect says nothing of the feed's own URL, so it has the redirect's status. */
export function goneAfterTemporaryRedirect(status: number): RssSourceError {
  const message = `${statusLine(status)} leads to ${statusLine(410)}; as the redirect is temporary, the feed is not retired`;
  return new RssSourceError('http', message, { status });
}

function classify(cause: unknown): RssSourceError {
  const { code, reason } = Object(cause) as { code?: unknown; reason?: string };
  // In TLS 1.3 a server turns down a client certificate after the handshake.
  if (/^ERR_(?:SSL|TLS|OSSL)_/.test(String(code))) {
    return new RssSourceError('tls', `TLS failed: ${reason ?? messageOf(cause)}`, { cause });
  }
  return new RssSourceError(code === 'ETIMEDOUT' ? 'timeout' : 'network', messageOf(cause), { cause });
}

/** Whatever went wrong, as the error that the host sees: it names the feed and holds no secret. */
export function publicFailure(context: FetchContext, error: unknown, verb: string): RssSourceError {
  const { code, message, status, retryAfterMs, refused, host, cause } =
    error instanceof RssSourceError ? error : classify(error);
  const url = context.feed.publicUrl;
  return new RssSourceError(code, `Cannot ${verb} ${url}: ${context.secrets.redact(message)}`, {
    ...{ url, status, retryAfterMs, refused, host },
    cause: cause === undefined ? undefined : safeCause(cause, context.secrets.redact),
  });
}
