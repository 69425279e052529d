import { isCredentialHeader, REDACTED } from '../config/secrets.js';
import { schemesIn } from './auth/challenge.js';
import type { FetchContext } from './context.js';
import { headerOf, type ReplyHeaders } from './headers.js';

/** Another server may sign its URLs under any name, so only a page number or the like is shown of a query. */
function shownUrl({ feed, feedUrl }: FetchContext, target: string, base: URL): string {
  const url = URL.parse(target, base.href);
  if (!url) return REDACTED;
  if (url.href === feedUrl.href) return feed.publicUrl;
  if (feed.disguised) return `${url.protocol}//${url.host}/${REDACTED}`;
  const query = url.search.replace(/([?&])([^&=]*=)?([^&]*)/g, (pair, lead: string, name = '', value: string) =>
    /^\d{0,3}$/.test(value) ? pair : `${lead}${name}${REDACTED}`,
  );
  return `${url.protocol}//${url.host}${url.pathname}${query}`;
}

function write(context: FetchContext, line: string, headers: [string, string][]): void {
  const shown = headers.map(([name, value]) => `${name}: ${context.secrets.redact(value)}`);
  context.resources.log.debug([`${context.feed.publicUrl} ${context.secrets.redact(line)}`, ...shown].join(' | '));
}

/** Logs a request for a URL, or for a tunnel to `host:port`. */
export function traceRequest(context: FetchContext, target: URL | string, headers: string[]): void {
  if (!context.resources.log.debugging()) return;
  const shown: [string, string][] = [];
  for (let at = 0; at < headers.length; at += 2) {
    const [name = '', value = ''] = headers.slice(at, at + 2);
    const secret = isCredentialHeader(name) || context.feed.http.headers?.[name] === value;
    shown.push([name, secret ? REDACTED : value]);
  }
  write(
    context,
    typeof target === 'string' ? `> CONNECT ${target}` : `> GET ${shownUrl(context, target.href, target)}`,
    shown,
  );
}

export function traceReply(context: FetchContext, url: URL, status: number, headers: ReplyHeaders): void {
  if (!context.resources.log.debugging()) return;
  const shown = Object.keys(headers).map((name): [string, string] => {
    const value = headerOf(headers, name) ?? '';
    if (name.endsWith('-authenticate')) return [name, `${schemesIn(value).join(', ')} ${REDACTED}`];
    if (isCredentialHeader(name) || name === 'link' || name === 'refresh')
      return [context.secrets.redact(name), REDACTED];
    return [context.secrets.redact(name), name.endsWith('location') ? shownUrl(context, value, url) : value];
  });
  write(context, `< ${status}`, shown);
}
