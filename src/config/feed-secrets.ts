import { createRedact, REDACTED, type Redact, secretPairs } from '../secrets.js';
import { type HttpOptions, httpSecrets, urlSecrets } from './http.js';

/** How one feed's secrets are kept out of sight. */
export interface FeedSecrets {
  /** For messages: takes out anything that may be a secret. */
  redact: Redact;
  /** For the publisher's text, which may echo a secret: takes out only what cannot be ordinary text. */
  scrub: Redact | undefined;
}

/** Their values are addresses and names that a feed may well hold for reasons of its own. */
const PUBLIC_HEADERS = /^(?:user-agent|referer|origin|from)$/i;

const looksRandom = (value: string) => /^(?=.*\d)(?=.*[a-z])\S{8,}$|^[\w+/=-]{24,}$/i.test(value);

function secretsOf(http: HttpOptions, values: string[], swaps: [string, string][]): FeedSecrets {
  const headers = Object.entries(http.headers ?? {}).filter(([name]) => !PUBLIC_HEADERS.test(name));
  const credentials = [...values, ...httpSecrets({ ...http, headers: Object.fromEntries(headers) })];
  const all = [...swaps, ...credentials.filter(looksRandom).map((value): [string, string] => [value, REDACTED])];
  const redact = createRedact([...values, ...httpSecrets(http)]);
  if (all.length === 0) return { redact, scrub: undefined };
  const scrub: Redact = (text) => all.reduce((clean, [secret, shown]) => clean.replaceAll(secret, () => shown), text);
  return { redact: (text) => redact(scrub(text)), scrub };
}

const shared = new WeakMap<HttpOptions, FeedSecrets>();

/** `standIn` is the feed's `publicUrl`, if it was given one: whatever the real URL has beyond it is secret. */
export function feedSecrets(url: URL, standIn: string | undefined, http: HttpOptions): FeedSecrets {
  const values = urlSecrets(url);
  if (values.length === 0 && standIn === undefined) {
    const secrets = shared.get(http) ?? secretsOf(http, [], []);
    shared.set(http, secrets);
    return secrets;
  }
  const swaps = secretPairs(url)
    .filter((pair) => /=.{4}/.test(pair))
    .map((pair): [string, string] => [pair, `${pair.slice(0, pair.indexOf('='))}=${REDACTED}`]);
  if (url.password) swaps.push([`//${url.username}:${url.password}@`, '//']);
  if (standIn !== undefined) {
    const parts = `${url.pathname}${url.search}`.split(/[/?&=.]/).filter((part) => !standIn.includes(part));
    values.push(...parts.filter((part) => part.length >= 8));
    if (parts.length > 0) swaps.unshift([`${url.origin}${url.pathname}${url.search}`, standIn]);
  }
  return secretsOf(http, values, swaps);
}
