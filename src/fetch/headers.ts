import LinkHeader from 'http-link-header';
import type { HttpOptions } from '../config/http.js';
import { isHeaderValue } from '../config/http.js';
import type { Secrets } from '../config/secrets.js';
import type { HeaderLink, Validators } from './types.js';
import { createUnzstd } from './zstd.js';

export const USER_AGENT = 'kafka-rss-source/0.3';

export const ACCEPT_ENCODING = `gzip, deflate, br${createUnzstd ? ', zstd' : ''}`;

const DEFAULTS = {
  'user-agent': USER_AGENT,
  accept:
    'application/rss+xml, application/atom+xml, application/feed+json, application/xml;q=0.9, text/xml;q=0.9, */*;q=0.8',
  'accept-encoding': ACCEPT_ENCODING,
};
export const ACCEPT_PAGES = { accept: 'text/html, application/xhtml+xml, */*;q=0.8' };
const DEFAULT_LIST = Object.entries(DEFAULTS).flat();

function withCustom(host: string, custom: Record<string, string>, logsIn: boolean): string[] {
  const all = new Map(Object.entries({ host, ...DEFAULTS }));
  for (const name of Object.keys(custom)) all.delete(name.toLowerCase());
  const own = Object.entries(custom).filter(([name]) => !logsIn || name.toLowerCase() !== 'authorization');
  return [...all, ...own].flat();
}

/** Names and values in turn, less the credentials of a login. */
export function requestHeaders(
  url: URL,
  custom: Record<string, string> | undefined,
  { etag, lastModified }: Validators,
  logsIn: boolean,
  contact: string | undefined,
): string[] {
  const headers = custom ? withCustom(url.host, custom, logsIn) : ['host', url.host, ...DEFAULT_LIST];
  if (contact) {
    const agent = headers.findIndex((name, at) => at % 2 === 0 && name.toLowerCase() === 'user-agent');
    headers[agent + 1] += ` (+${/^(?:https?|mailto):/.test(contact) ? contact : `mailto:${contact}`})`;
  }
  if (etag) headers.push('if-none-match', etag);
  if (lastModified) headers.push('if-modified-since', lastModified);
  return headers;
}

export const MAX_RETRY_AFTER_MS = 24 * 60 * 60 * 1000;
const MAX_VALIDATOR_LENGTH = 1024;

/** By lower-case name, each byte a character. */
export type ReplyHeaders = Record<string, string | string[] | undefined>;

/** A header that is a list, its lines joined. */
export function headerOf(headers: ReplyHeaders, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value.join(', ') : value;
}

/** A header that has one value, though a server and its front end may each have sent it. */
export function lastOf(headers: ReplyHeaders, name: string): string | undefined {
  const value = headers[name];
  // `trim` would also take the byte 0xA0, and with it part of a UTF-8 character.
  return (Array.isArray(value) ? value.at(-1) : value)?.replace(/(?<![ \t])[ \t]+$/, '');
}

/** The media type and its character set. Other parameters are free text that nothing needs. */
export function contentTypeOf(headers: ReplyHeaders): string | undefined {
  return lastOf(headers, 'content-type')?.replace(/;(?!\s*charset\s*=)(?:"[^"]*"|[^;])*/gi, '');
}

const isSendable = (value: string | undefined): value is string =>
  !!value && value.length <= MAX_VALIDATOR_LENGTH && isHeaderValue(value);

/** The validators that are switched on and can be sent as a header. */
export function usableValidators({ etag, lastModified }: Validators, { conditional = true }: HttpOptions): Validators {
  const usable: Validators = {};
  if (conditional === false) return usable;
  if ((conditional === true || conditional.etag !== false) && isSendable(etag)) usable.etag = etag;
  if ((conditional === true || conditional.lastModified !== false) && isSendable(lastModified)) {
    usable.lastModified = lastModified;
  }
  return usable;
}

/** `Date.parse` finds a date in almost anything, and takes one without a zone for local time. */
function httpDate(text = ''): number {
  if (!/^[a-z]{3}.*\d\d:\d\d:\d\d/i.test(text)) return Number.NaN;
  return Date.parse(/(?:GMT|UTC|[+-]\d{4})$/.test(text) ? text : `${text} GMT`);
}

/** A date is measured against the server's own clock, where it gives one. */
const msUntil = (date: string | undefined, headers: ReplyHeaders, now: number) =>
  httpDate(date) - (httpDate(lastOf(headers, 'date')) || now);

export function retryAfterMs(headers: ReplyHeaders, now: number): number | undefined {
  const value = lastOf(headers, 'retry-after') ?? '';
  const wait = /^\d+(?:\.\d+)?$/.test(value) ? Math.ceil(Number(value) * 1000) : msUntil(value, headers, now);
  return wait > 0 ? Math.min(wait, MAX_RETRY_AFTER_MS) : undefined;
}

/** How much longer the document stays fresh, by `Cache-Control`, else by `Expires` against the server's own clock. */
export function maxAgeMs(headers: ReplyHeaders, now: number): number | undefined {
  const control = headerOf(headers, 'cache-control');
  if (!(control || headers.expires) || /no-store|no-cache(?!=)/i.test(control ?? '')) return undefined;
  const seconds = /(?:^|[\s,])max-age="?(\d{1,10})/i.exec(control ?? '')?.[1];
  const lifetime = seconds ? Number(seconds) * 1000 : msUntil(lastOf(headers, 'expires'), headers, now);
  const age = Math.max(0, Number(headers.age) || 0);
  return Number.isNaN(lifetime) ? undefined : Math.max(0, lifetime - age * 1000);
}

/** Whether Cloudflare has put a test for browsers in the document's place. It comes with any status. */
export const isChallenge = (headers: ReplyHeaders) => lastOf(headers, 'cf-mitigated')?.toLowerCase() === 'challenge';

export function promoted(headers: ReplyHeaders, names: readonly string[], secrets: Secrets): Record<string, string> {
  const present = names.filter((name) => Object.hasOwn(headers, name.toLowerCase()));
  const entries = present.flatMap((name) => {
    const value = headerOf(headers, name.toLowerCase()) ?? '';
    const masked = secrets.maskHeader(value);
    return masked === value
      ? [[name, value]]
      : [
          [name, masked],
          ['rss.masked', 'true'],
        ];
  });
  return Object.fromEntries(entries);
}

/** Servers send UTF-8 in URLs unescaped; escaping its bytes keeps them as they came. */
const escapeBytes = (url: string) =>
  url.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);

export function locationOf(headers: ReplyHeaders): string | undefined {
  const location = lastOf(headers, 'location');
  return location && escapeBytes(location);
}

/** The parser's time grows with the square of a run of spaces. */
const MAX_LINK_LENGTH = 8192;

/** The links of a `Link` header. A line that is malformed or too long gives none. */
export function linksOf(header: ReplyHeaders[string], base: string): HeaderLink[] {
  return [header ?? []].flat().flatMap((line) => {
    try {
      const refs = line.length > MAX_LINK_LENGTH ? [] : LinkHeader.parse(escapeBytes(line)).refs;
      return refs.map(({ uri, rel = '', type }) => ({ href: new URL(uri, base).href, rel: rel.toLowerCase(), type }));
    } catch {
      return [];
    }
  });
}
