// What is secret, and where it is masked. The one rule:
// - A credential is masked wherever it stands.
// - A suspect value, such as that of `?key=`, is masked wherever it stands if it could not be ordinary text. If it
//   could, it is masked only where a URL repeats it as `name=value`, and as a whole word in messages.
// Suspect are also the tokens in a URL's path, what a URL has beyond its `publicUrl`, and a token in a custom header.
// Ordinary text is a date, a number of up to 7 digits, or up to three words with or without a number.
import { unescape as percentDecode } from 'node:querystring';
import { messageOf } from '../runtime/errors.js';
import { createReplacer, type Target } from './escaped-text.js';
import { basicToken, type HttpOptions, type ProxyOptions, type TlsOptions, userInfoOf } from './http.js';
import { couldBeText, isWord } from './ordinary-text.js';
import { maskTokens } from './url-tokens.js';

export const REDACTED = '***';

/** Shorter values would match all over ordinary text. */
const SHORTEST_SECRET = 4;
/** Shorter parts of a header or a path are flags and names, such as `true` or `feed`. */
const SHORTEST_PART = 8;
/** From this length on, a value inside a longer word is no accident. */
const DISTINCT_LENGTH = 12;

/** Takes secrets out of a text. */
export type Redact = (text: string) => string;

/** By lower-case name, whether a query parameter is secret, where the config says so. */
export type ParamRules = ReadonlyMap<string, boolean>;

export interface Secret {
  value: string;
  kind: 'credential' | 'suspect';
  /** What stands before it in a URL: `name=` for a parameter, `/` for a step of the path. */
  prefix?: string;
  /** Set if it is not meant for the publisher, so that no link of theirs can need it. */
  internal?: boolean;
  /** Set if stored digests are made from text that still has it. */
  digested?: boolean;
  /** @defaultValue `***` */
  replacement?: string;
}

const credential = (value: string): Secret => ({ value, kind: 'credential' });
const suspect = (value: string, prefix?: string): Secret => ({ value, kind: 'suspect', prefix });
const internal = (secret: Secret): Secret => ({ ...secret, internal: true });

// Names. Feed keys are made with these two lists, so a change to either loses the state of the feeds that it touches.

const SECRET_WORDS = /^(?:key|auth|authorization|sig|pass|pw|pwd|pat|sid|jwt|hmac|hash|bearer|sas|otp)$/;
const SECRET_PARTS =
  /token|secret|passw(?:or)?d|passphrase|passcode|signature|credential|session(?:id)?$|sessid|(?:api|app|access|auth|private|pass|feed|rss|user|license|subscription)key|apiid|appid/;

/** Whether a name suggests that its value is a secret: `api_key` does, `keyword` and `author` do not. */
export function isSecretName(name: string): boolean {
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .split(/[^a-z]+/);
  return words.some((word) => SECRET_WORDS.test(word) || SECRET_PARTS.test(word));
}

export const isCredentialHeader = (name: string) => /cookie|authenticat|authoriz/i.test(name) || isSecretName(name);

function isSecretParam(written: string, params: ParamRules | undefined): boolean {
  const name = percentDecode(written);
  return params?.get(name.toLowerCase()) ?? isSecretName(name);
}

const pairsOf = (url: URL) => url.search.slice(1).split(/[&;]/);

const isSecretPair = (pair: string, params: ParamRules | undefined) =>
  pair.includes('=') && isSecretParam(pair.slice(0, pair.indexOf('=')), params);

/** The `name=value` pairs of a URL's query that hold secrets, as written. */
export function secretPairs(url: URL, params?: ParamRules): string[] {
  return pairsOf(url).filter((pair) => isSecretPair(pair, params));
}

const tokensOf = (url: string, params: ParamRules | undefined) =>
  maskTokens(url, (name) => isSecretParam(name, params));

/** A URL as it may be shown: `withoutCredentials`, and with its tokens masked. Throws on an invalid URL. */
export function withoutSecrets(url: string | URL, params?: ParamRules): string {
  return tokensOf(withoutCredentials(url, params), params).masked;
}

/** A URL less its user-info, its secret query parameters and its fragment. Throws on an invalid URL. */
export function withoutCredentials(url: string | URL, params?: ParamRules): string {
  const clean = new URL(url);
  clean.username = '';
  clean.password = '';
  clean.hash = '';
  if (!clean.search) return clean.href;
  const pairs = pairsOf(clean);
  const kept = pairs.filter((pair) => !isSecretPair(pair, params));
  if (kept.length < pairs.length) clean.search = kept.join('&');
  return clean.href;
}

// Values

/** Whether a part of a header or a path is more than a flag or a name. */
const isTelling = (part: string) => part.length >= SHORTEST_PART || !couldBeText(part);

const TOKEN_SHAPES = [/[\w-]{12,}/g, /[a-z\d]{12,}/gi, /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi];
/** A slug, and the JSON of a JWT, whose first part all tokens of its issuer share. */
const NO_TOKEN = /^[a-z]+(?:[-_][a-z]+)+$|^eyJ/;
const BASE64 = /^[a-z\d+/]+=*$/i;

/** The tokens inside a value such as `ann:TOKEN`, `show-TOKEN` or a URL, which a publisher may repeat on their own. */
function tokensIn(value: string): Secret[] {
  if (BASE64.test(value)) return [];
  return [...new Set(TOKEN_SHAPES.flatMap((shape) => value.match(shape) ?? []))]
    .filter((token) => token !== value && !NO_TOKEN.test(token) && !couldBeText(token))
    .map((token) => suspect(token));
}

// Where secrets come from

function authSecrets(auth: HttpOptions['auth']): Secret[] {
  if (typeof auth !== 'object' || auth.type === 'negotiate') return [];
  if (auth.type === 'bearer') return [credential(auth.token), ...tokensIn(auth.token)];
  const secrets = [credential(auth.password)];
  // A token often travels as the user's name, with no password or a dummy such as `x-oauth-basic`.
  if (auth.password.length < SHORTEST_SECRET || /^[\w-]{16,}$/.test(auth.username)) {
    secrets.push(suspect(auth.username));
  }
  if (auth.type === 'basic') secrets.push(credential(basicToken(auth)));
  return secrets;
}

/** A URL's user-info, which is dropped from a URL that repeats it, and its secret parameters. */
export function urlSecrets(url: URL, params?: ParamRules): Secret[] {
  const secrets = secretPairs(url, params).flatMap((pair) => {
    const name = pair.slice(0, pair.indexOf('=') + 1);
    const value = percentDecode(pair.slice(name.length));
    return [suspect(value, percentDecode(name)), ...tokensIn(value)];
  });
  const login = userInfoOf(url);
  if (!login) return secrets;
  const userInfo = `//${login.username}${login.password && ':'}${login.password}@`;
  return [...secrets, ...authSecrets(login), { ...credential(userInfo), replacement: '//' }];
}

/** The tokens in a URL's path, and the secrets of the URLs among its parameters, less those that `publicUrl` shows. */
export function tokenSecrets(url: URL, params: ParamRules | undefined, publicUrl: string | undefined): Secret[] {
  return tokensOf(withoutCredentials(url, params), params)
    .tokens.flatMap(({ value, prefix }) => [suspect(value, prefix), ...tokensIn(value)])
    .filter(({ value }) => !publicUrl?.includes(value))
    .map((secret) => ({ ...secret, digested: true }));
}

/** What a URL's path and query have beyond the `publicUrl` that stands for it. */
function hiddenParts(url: URL, publicUrl: string): Secret[] {
  const path = url.pathname + url.search;
  const parts = path.split(/[/?&=.]/).filter((part) => !publicUrl.includes(part));
  if (parts.length === 0) return [];
  const values = parts.map((part) => percentDecode(part)).filter(isTelling);
  const inner = values.flatMap(tokensIn).filter(({ value }) => !publicUrl.includes(value));
  const secrets = [...values.map((value) => suspect(value)), ...inner];
  // With no token among them, the secret is taken to be whichever has a number in it.
  for (const value of values.every(couldBeText) ? values.filter((value) => /\d/.test(value)) : []) {
    const pair = pairsOf(url).find((pair) => pair.endsWith(`=${value}`));
    secrets.push(suspect(value, pair?.slice(0, -value.length) ?? '/'));
  }
  return [...secrets, { ...credential(url.origin + path), replacement: publicUrl }];
}

const isAddress = (value: string) => /^(?:https?:)?\/|^(?:[a-z\d-]+\.)+[a-z]+(?::\d+)?$/.test(value);

/** The items of a header that is a list, less their names and quotes. */
function partsOf(header: string): Secret[] {
  return header
    .split(/[\s;,]+/)
    .map((part) => part.replace(/^[^=]+=(?=[^=])/, '').replaceAll('"', ''))
    .filter((part) => isTelling(part) && !isAddress(part))
    .flatMap((part) => [suspect(part), ...tokensIn(part)]);
}

/** The value of a header such as `Authorization` or `Cookie`, and what a server might echo of it alone. */
function credentialSecrets(header: string): Secret[] {
  const [, scheme = '', rest = ''] = /^([\w-]+) +(.+)$/.exec(header) ?? [];
  const secrets = [credential(header)];
  // The rest of a Digest answer is the realm, the path and other plain words.
  if (/^digest$/i.test(scheme)) return [...secrets, ...partsOf(/\bresponse="\w+"/.exec(rest)?.[0] ?? '')];
  if (/^\S+$/.test(rest) && (rest.length >= SHORTEST_PART || /^(?:bearer|token)$/i.test(scheme)))
    secrets.push(credential(rest));
  if (/^basic$/i.test(scheme)) {
    const [username = '', ...password] = Buffer.from(rest, 'base64').toString().split(':');
    secrets.push(...authSecrets({ type: 'basic', username, password: password.join(':') }));
  }
  for (const [, name = '', value = ''] of header.matchAll(/(?:^|;) *([\w-]+)="?([^;"]+)/g)) {
    if (isSecretName(name)) secrets.push(credential(value));
  }
  return [...secrets, ...partsOf(rest || header)];
}

/** They describe the client or the request, in words and addresses that a feed may hold for reasons of its own. */
const PUBLIC_HEADERS =
  /^(?:accept(?:-.+)?|sec-.+|cache-control|pragma|host|user-agent|referer|origin|from|forwarded|x-requested-with|x-forwarded-(?:for|host|proto))$/i;

function headerSecrets([name, value]: [string, string]): Secret[] {
  if (isCredentialHeader(name)) return credentialSecrets(value);
  if (PUBLIC_HEADERS.test(name) || isAddress(value)) return URL.parse(value) ? urlSecrets(new URL(value)) : [];
  return partsOf(value).filter((part) => !couldBeText(part.value));
}

/** Wider than what is masked, since a password may read like words. Only a flag or a short name is taken to be none. */
export const mayHoldCredential = (name: string, value: string) =>
  (!PUBLIC_HEADERS.test(name) && isTelling(value)) || headerSecrets([name, value]).length > 0;

const tlsSecrets = ({ passphrase, key }: TlsOptions = {}) =>
  [passphrase, key && Buffer.from(key).toString()].flatMap((value) => (value ? internal(credential(value)) : []));

export function proxySecrets(proxy: HttpOptions['proxy']): Secret[] {
  if (!proxy) return [];
  const { url, auth, tls }: ProxyOptions = typeof proxy === 'string' ? { url: proxy } : proxy;
  return [...urlSecrets(new URL(url)), ...authSecrets(auth), ...tlsSecrets(tls)].map(internal);
}

/** The secrets of an `Authorization` or `Proxy-Authorization` value that was made for one request. */
export function loginSecrets(header: string, forProxy: boolean): Secret[] {
  return forProxy ? credentialSecrets(header).map(internal) : credentialSecrets(header);
}

export function cookieSecrets(values: readonly string[]): Secret[] {
  return values.filter((value) => value.length >= SHORTEST_PART).map((value) => suspect(value));
}

// Where they are masked

/** ASCII only: Chinese has no spaces around a word, and in a document's bytes a curly quote reads as letters. */
const isAlphanumeric = (character = '') => /[a-z\d]/i.test(character);

const standsAlone: Target['fits'] = (text, start, end) =>
  !(isAlphanumeric(text[start - 1]) && isAlphanumeric(text[start])) &&
  !(isAlphanumeric(text[end - 1]) && isAlphanumeric(text[end]));

function follows(prefix: string): Target['fits'] {
  return (text, start, end) =>
    text.endsWith(prefix, start) &&
    (prefix === '/' || /[?&;#/]/.test(text[start - prefix.length - 1] ?? '')) &&
    !/[\w~%+-]/.test(text[end] ?? '');
}

/** Base64 is often passed on less its padding, and a hex number or UUID in the other case. */
function spellingsOf(value: string): string[] {
  if (value.length < DISTINCT_LENGTH) return [value];
  const others = /^[\da-f-]+$/i.test(value) ? [value.toLowerCase(), value.toUpperCase()] : [value.replace(/==?$/, '')];
  return [...new Set([value, ...others])];
}

function inPublishedText({ value, kind, prefix, replacement = REDACTED }: Secret): Target[] {
  const isText = couldBeText(value);
  const targets: Target[] = prefix ? [{ text: value, replacement, fits: follows(prefix) }] : [];
  if (kind === 'credential' ? value.length < SHORTEST_SECRET : isText) return targets;
  const distinct = value.length >= (isText ? DISTINCT_LENGTH : SHORTEST_PART);
  // A URL that has a stand-in must not match a longer one whose last word merely begins alike.
  const fits = distinct && replacement === REDACTED ? undefined : standsAlone;
  return [...targets, ...spellingsOf(value).map((text) => ({ text, replacement, fits }))];
}

function inMessages(secret: Secret): Target[] {
  const { value, kind, replacement } = secret;
  if (value.length < SHORTEST_SECRET || replacement !== undefined) return inPublishedText(secret);
  const isText = couldBeText(value);
  if (isText && kind === 'suspect') return [{ text: value, replacement: REDACTED, fits: standsAlone }];
  // A message may quote only the beginning of a text, and so of a token in it.
  const shortestPrefix = isText || /[\s/]/.test(value.slice(0, DISTINCT_LENGTH)) ? undefined : DISTINCT_LENGTH;
  return spellingsOf(value).map((text) => ({ text, replacement: REDACTED, shortestPrefix }));
}

function redactUrls(text: string, params: ParamRules | undefined): string {
  return text
    .replace(/(:\/\/)[^\s/?#]*@/g, '$1')
    .replace(/\bhttps?:\/\/[^\s"'<>]*[^\s"'<>.,:;)]/gi, (url) => tokensOf(url, params).masked)
    .replace(/([?&;])([^\s?&;=#]+)=[^\s&;#"'<>]*/g, (pair, lead: string, name: string) =>
      isSecretParam(name, params) && !/=\*{3}[\da-f]{3,12}\W*$/.test(pair) ? `${lead}${name}=${REDACTED}` : pair,
    );
}

/** A set of secrets, and the functions that take them out of a text. */
export class Secrets {
  readonly params: ParamRules | undefined;
  readonly #list: readonly Secret[];
  // Made on demand: most of a large fleet's feeds never need them.
  #redact: Redact | undefined;
  #mask: Redact | undefined;
  #maskInternal: Redact | undefined;
  #maskForDigests: Redact | undefined;

  constructor(list: readonly Secret[], params?: ParamRules) {
    this.#list = list;
    this.params = params;
  }

  get isEmpty(): boolean {
    return this.#list.length === 0;
  }

  /** Whether `maskForDigests` differs from `mask`. */
  get hasDigested(): boolean {
    return this.#list.some(({ digested }) => digested);
  }

  with(more: readonly Secret[]): Secrets {
    return more.length === 0 ? this : new Secrets([...this.#list, ...more], this.params);
  }

  /** For messages. It also takes the user-info and the secret parameters out of any other URL. */
  readonly redact: Redact = (text) => {
    this.#redact ??= createReplacer(this.#list.flatMap(inMessages));
    return redactUrls(this.#redact(text), this.params);
  };

  /** For a publisher's text. */
  mask(text: string): string {
    this.#mask ??= createReplacer(this.#list.flatMap(inPublishedText));
    return this.#mask(text);
  }

  /** For a response header that goes into a record. A URL in it may hold secrets that the server made up. */
  maskHeader(value: string): string {
    return redactUrls(this.mask(value), this.params);
  }

  /** For the text from which digests are made. It is never shown. */
  maskForDigests(text: string): string {
    this.#maskForDigests ??= createReplacer(this.#list.filter(({ digested }) => !digested).flatMap(inPublishedText));
    return this.#maskForDigests(text);
  }

  /** For a publisher's text whose own secrets are to stay. */
  maskInternal(text: string): string {
    this.#maskInternal ??= createReplacer(this.#list.filter((secret) => secret.internal).flatMap(inPublishedText));
    return this.#maskInternal(text);
  }
}

/** The secrets that feeds with these options share. */
export function httpSecrets({ headers = {}, auth, tls, proxy }: HttpOptions, params?: ParamRules): Secrets {
  const ofHeaders = Object.entries(headers).flatMap(headerSecrets);
  return new Secrets([...ofHeaders, ...authSecrets(auth), ...tlsSecrets(tls), ...proxySecrets(proxy)], params);
}

/** Options that came from JSON, as they may be shown. */
export function maskedHttp(http: HttpOptions): HttpOptions {
  const { redact } = httpSecrets(http);
  const masked = (name: string, value: unknown) =>
    typeof value !== 'string' ? value : isCredentialHeader(name) ? REDACTED : redact(value);
  return JSON.parse(JSON.stringify(http), masked);
}

/** One feed's secrets. `publicUrl` is given if it was configured. */
export function feedSecrets(shared: Secrets, url: URL, publicUrl: string | undefined): Secrets {
  const tokens = tokenSecrets(url, shared.params, publicUrl);
  return shared.with([...urlSecrets(url, shared.params), ...(publicUrl ? hiddenParts(url, publicUrl) : []), ...tokens]);
}

/** Takes the given values out of a message, and the user-info and secret-looking parameters of any URL in it. */
export function createRedact(values: Iterable<string | undefined>): Redact {
  return new Secrets([...values].flatMap((value) => (value ? credential(value) : []))).redact;
}

/** Has the dots of a JWT and the slashes of Base64, so that no token is masked in part. */
const TOKEN_RUN = /[\w+=.~/-]{16,}/g;
const LABEL = /(?<![\w-])([\w-]+)["']? ?[:=] ?/g;

/** A path or an error's name may have any number of words. */
const isToken = (run: string) => (/\d/.test(run) ? !couldBeText(run) : !run.split(/[^a-z]+/i).every(isWord));

/** For one line of a server's words, which may hold a secret that no config names. All after `password:` or the like goes. */
export function redactUnknown(line: string): string {
  const text = redactUrls(line, undefined);
  const label = [...text.matchAll(LABEL)].find(([, name = '']) => isSecretName(name));
  return (label ? text.slice(0, label.index + label[0].length) + REDACTED : text)
    .replace(/\b(bearer|basic) \S+/gi, `$1 ${REDACTED}`)
    .replace(TOKEN_RUN, (run) => (isToken(run) ? REDACTED : run));
}

/** A stand-in for a foreign error that is safe as a `cause`: its name, code and message, but no request or config. */
export function safeCause(error: unknown, redact: Redact): Error {
  const cause = new Error(redact(messageOf(error)));
  if (error instanceof Error) {
    cause.name = error.name;
    cause.stack = error.stack && redact(error.stack);
    if ('code' in error && ['string', 'number'].includes(typeof error.code)) Object.assign(cause, { code: error.code });
  }
  return cause;
}
