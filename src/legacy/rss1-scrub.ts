// How 0.1.0 masked a feed's secrets in an item before it made the item's fingerprint. Nothing here may change, and
// nothing that is shown is masked by it. Feed keys depend on `secretPairs` too, so that does not change either.
import { unescape as percentDecode } from 'node:querystring';
import type { Feed } from '../config/feed.js';
import type { HttpOptions } from '../config/http.js';
import { secretPairs } from '../config/secrets.js';

type Scrub = (text: string) => string;

const MASK = '***';
const PUBLIC_HEADERS =
  /^(?:user-agent|referer|origin|from|forwarded|x-forwarded-.*|accept(?:-.+)?|cache-control|pragma|host)$/i;
const HOST_NAME = /^(?:[a-z\d-]+\.)+[a-z]+(?::\d+)?$/;

const looksRandom = (value: string) => /^(?=.*\d)(?=.*[a-z])\S{8,}$|^[\w+/=-]{24,}$/i.test(value);
const isNoWord = (value: string) => /^[\w.~%-]{8,}$/.test(value) && !/^[A-Z]?[a-z-]{1,15}$/.test(value);

const basicSecrets = (username: string, password: string) => [
  password,
  Buffer.from(`${username}:${password}`).toString('base64'),
];

function urlSecrets(url: URL): string[] {
  const values = [url.password || url.username, ...secretPairs(url).map((pair) => pair.slice(pair.indexOf('=') + 1))];
  const login =
    url.username || url.password ? basicSecrets(percentDecode(url.username), percentDecode(url.password)) : [];
  return [...values.filter(Boolean).flatMap((value) => [value, percentDecode(value)]), ...login];
}

function loginSecrets({ auth, tls }: Pick<HttpOptions, 'auth' | 'tls'>): string[] {
  const passphrase = tls?.passphrase === undefined ? [] : [tls.passphrase];
  if (typeof auth !== 'object' || auth.type === 'negotiate') return passphrase;
  if (auth.type === 'bearer') return [auth.token, ...passphrase];
  return [...(auth.type === 'basic' ? basicSecrets(auth.username, auth.password) : [auth.password]), ...passphrase];
}

function httpSecrets(http: HttpOptions): string[] {
  const headers = Object.entries(http.headers ?? {}).flatMap(([name, value]) => {
    if (PUBLIC_HEADERS.test(name) || HOST_NAME.test(value)) return [];
    const parts = value.split(/[\s;,]+/).flatMap((part) => [part, part.replace(/^[^=]+=/, '').replaceAll('"', '')]);
    return [value, ...parts.slice(1).filter((part) => part.length >= 8)];
  });
  const proxy = typeof http.proxy === 'string' ? { url: http.proxy } : http.proxy;
  const ofProxy = proxy
    ? [...(URL.parse(proxy.url) ? urlSecrets(new URL(proxy.url)) : []), ...loginSecrets(proxy)]
    : [];
  return [...headers, ...loginSecrets(http), ...ofProxy];
}

function createScrub({ url: href, publicUrl, disguised, http }: Feed): Scrub | undefined {
  const url = new URL(href);
  const values = urlSecrets(url);
  const swaps = secretPairs(url)
    .filter((pair) => /=.{4}/.test(pair))
    .map((pair): [string, string] => [pair, `${pair.slice(0, pair.indexOf('='))}=${MASK}`]);
  if (url.password) swaps.push([`//${url.username}:${url.password}@`, '//']);
  if (disguised) {
    const parts = `${url.pathname}${url.search}`.split(/[/?&=.]/).filter((part) => !publicUrl.includes(part));
    values.push(...parts.filter((part) => part.length >= 8));
    if (parts.length > 0) swaps.unshift([`${url.origin}${url.pathname}${url.search}`, publicUrl]);
  }
  for (const value of [...values, ...httpSecrets(http)]) if (looksRandom(value)) swaps.push([value, MASK]);
  const words = values.filter((value) => isNoWord(value) && !looksRandom(value));
  const inUrls = new RegExp(`(?<=[/=])(?:${words.join('|').replaceAll('.', '\\.')})(?![\\w~%-])`, 'g');
  if (swaps.length + words.length === 0) return undefined;
  return (text) => {
    const swapped = swaps.reduce((clean, [secret, shown]) => clean.replaceAll(secret, () => shown), text);
    return words.length > 0 ? swapped.replace(inUrls, MASK) : swapped;
  };
}

/** The items of a document come one after another, so one feed's function is enough to keep. */
let last: WeakRef<{ feed: Feed; scrub: Scrub | undefined }> | undefined;

export function rss1Scrub(feed: Feed): Scrub | undefined {
  let made = last?.deref();
  if (made?.feed !== feed) {
    made = { feed, scrub: createScrub(feed) };
    last = new WeakRef(made);
  }
  return made.scrub;
}
