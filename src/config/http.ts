import { createHash, X509Certificate } from 'node:crypto';
import { unescape as percentDecode } from 'node:querystring';

/**
 * A user name and password. Basic is sent at once. Digest (RFC 7616) answers the server's challenge, with MD5, SHA-256
 * or SHA-512-256, their `-sess` forms and `userhash`.
 */
export interface PasswordAuth {
  type: 'basic' | 'digest';
  username: string;
  password: string;
}

/** NTLMv2. It cannot log in under a test's fake timers, where each request has a connection of its own. */
export interface NtlmAuth {
  type: 'ntlm';
  /** `user`, `DOMAIN\user` or `user@domain`. */
  username: string;
  password: string;
  /** @defaultValue the part of `username` before a backslash, else none */
  domain?: string;
  /** @defaultValue none */
  workstation?: string;
}

/** A token sent as `Authorization: Bearer <token>`. */
export interface BearerAuth {
  type: 'bearer';
  token: string;
}

/** Kerberos through SPNEGO, with the process's ticket cache or keytab. Needs the `kerberos` package. */
export interface NegotiateAuth {
  type: 'negotiate';
  /** @defaultValue `HTTP@<host>`, or `HTTP/<host>` on Windows */
  service?: string;
  /**
   * Whose ticket to use.
   * @defaultValue the cache's default principal
   */
  principal?: string;
}

/** The request that an {@link AuthFunction} is asked to authorize. */
export interface AuthRequest {
  /** `POST` is an alert on its way through a proxy. */
  method: 'GET' | 'POST' | 'CONNECT';
  /** The URL with its query, or `host:port` for `CONNECT`. */
  url: string;
  /** Set when the last value was refused: the `WWW-Authenticate` or `Proxy-Authenticate` header, `''` for none. */
  challenge?: string;
  /** Aborts when the fetch times out or is stopped. */
  signal: AbortSignal;
}

/**
 * Gives the whole `Authorization` value (`Proxy-Authorization` for a proxy). It is called before each request, and once
 * more with `challenge` if that is refused, so cache in it. The message of an error that it throws is not passed on, as
 * it may hold a secret: log it in the function.
 */
export type AuthFunction = (request: AuthRequest) => string | Promise<string>;

/** How to log in to a server or an HTTP proxy. */
export type HttpAuth = PasswordAuth | NtlmAuth | BearerAuth | NegotiateAuth | AuthFunction;

/** A version of TLS. */
export type TlsVersion = 'TLSv1' | 'TLSv1.1' | 'TLSv1.2' | 'TLSv1.3';

/** Whom to trust and who to be. Certificates and keys are given as their contents, not as file names. */
export interface TlsOptions {
  /**
   * The authorities to trust, in PEM, in place of Node's. For the operating system's, start Node with
   * `--use-openssl-ca` or `--use-system-ca` instead.
   * @defaultValue Node's trust store, with `NODE_EXTRA_CA_CERTS`
   */
  ca?: string | Uint8Array | readonly (string | Uint8Array)[];
  /**
   * The only certificates accepted from the feed's host, each as PEM, as its SHA-256 fingerprint in hex, or as
   * `sha256/<base64>` of its public key. A pin takes the place of the usual checks, unless `ca` is set too.
   */
  pin?: string | readonly string[];
  /** A client certificate in PEM, shown to the feed's origin only. Needs `key`. */
  cert?: string | Uint8Array;
  /** The private key of `cert`, in PEM. */
  key?: string | Uint8Array;
  /** A client certificate and its key as PKCS #12, in place of `cert` and `key`. */
  pfx?: Uint8Array;
  /** Unlocks `key` or `pfx`. */
  passphrase?: string;
  /**
   * A version below 1.2 also allows the weak signatures that it needs.
   * @defaultValue `'TLSv1.2'`
   */
  minVersion?: TlsVersion;
  /** @defaultValue `'TLSv1.3'` */
  maxVersion?: TlsVersion;
  /**
   * `false` trusts any certificate, so anyone on the path can read and forge the feed. A `pin` still holds.
   * @defaultValue true
   */
  rejectUnauthorized?: boolean;
  /**
   * Connects to a server that lacks secure renegotiation (RFC 5746). Someone on the path can then put a request of their
   * own before yours, so send such a server no credentials.
   * @defaultValue false
   */
  allowLegacyRenegotiation?: boolean;
}

/** A proxy, with more than its URL can say. */
export interface ProxyOptions {
  /** `http:`, `https:`, `socks4:`, `socks4a:`, `socks5:` or `socks5h:`. Its user-info stands for Basic `auth`. */
  url: string;
  /** A SOCKS proxy takes `'basic'` only. */
  auth?: HttpAuth;
  /**
   * Reaches `http:` feeds through a `CONNECT` tunnel too, as `https:` feeds always are.
   * @defaultValue false
   */
  tunnel?: boolean;
  /**
   * Who turns a feed's host name into an address. `'local'` tunnels to the very address that passed the rule on private
   * networks. With `'proxy'`, the rule refuses private addresses and names that resolve to one on this machine, and
   * takes a name that only the proxy can resolve for a public one.
   * @defaultValue `'proxy'`, but `'local'` for `socks4:`
   */
  resolve?: 'proxy' | 'local';
  /**
   * Hosts that are reached directly, each written as in `NO_PROXY`: a domain with its subdomains, an address or a CIDR
   * range, each with an optional port, or `*`.
   * @defaultValue none
   */
  noProxy?: readonly string[];
  /** For the connection to an `https:` proxy itself. */
  tls?: TlsOptions;
}

/** Which of the server's validators go back to it. */
export interface ConditionalOptions {
  /**
   * Sends `If-None-Match`.
   * @defaultValue true
   */
  etag?: boolean;
  /**
   * Sends `If-Modified-Since`.
   * @defaultValue true
   */
  lastModified?: boolean;
}

/**
 * How feeds are fetched. Replies are read as leniently as a browser would, and a 200 is always read, whatever its
 * validators. Feeds with equal TLS and proxy options share connections and TLS sessions. A connection that waits for no
 * poll within 10 minutes, or that fetched an older page or an article, stays open for 30 s.
 */
export interface HttpOptions {
  /**
   * One deadline for a document: connecting, logging in, redirects and the body.
   * @defaultValue 30,000
   */
  timeoutMs?: number;
  /**
   * The largest document, counted after unpacking.
   * @defaultValue 64 MiB
   */
  maxBytes?: number;
  /**
   * A URL or mail address at which publishers can reach you. It ends the `User-Agent` of every request.
   * @defaultValue none
   */
  contact?: string;
  /**
   * Sent to the feed's origin only. They may replace `User-Agent` and `Accept`. A value is a secret if its header is
   * named like a credential, or if it looks like a token.
   */
  headers?: Record<string, string>;
  /**
   * Sent to the feed's origin only. User-info in a feed's URL is Basic auth and comes first. `false` keeps the source's
   * credentials from one feed.
   */
  auth?: HttpAuth | false;
  /** Trust, client certificate and protocol versions. */
  tls?: TlsOptions;
  /**
   * A proxy's URL or options, or `false` for none.
   * @defaultValue from `HTTP_PROXY` for `http:` URLs, `HTTPS_PROXY` for `https:` ones and `NO_PROXY`; lower case first
   */
  proxy?: string | ProxyOptions | false;
  /**
   * Whether the server is asked to answer 304 for a feed that has not changed.
   * @defaultValue true
   */
  conditional?: boolean | ConditionalOptions;
  /**
   * Response headers to copy to each record's headers, under the names given here. Cookies and credentials are refused.
   * @defaultValue none
   */
  promoteHeaders?: readonly string[];
  /**
   * `false` refuses every address that is not public, for URLs that strangers supply. Even with `true`, a redirect or
   * page link never leads from a public address to a private one. Private are loopback, RFC 1918, link-local,
   * carrier-grade NAT, unique local, multicast and reserved ranges, also when written as IPv4-mapped or NAT64
   * addresses.
   * @defaultValue true
   */
  allowPrivateNetworks?: boolean;
}

export const DEFAULT_TIMEOUT_MS = 30_000;
export const DEFAULT_MAX_BYTES = 64 * 1024 * 1024;

const definedIn = <T extends object>(options: T) =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Partial<T>;

const byLowerCaseName = (headers: Record<string, string>) =>
  Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));

/** The options less the client certificate. */
export function anonymousTls({ cert, key, pfx, passphrase, ...trust }: TlsOptions): TlsOptions {
  return trust;
}

/** A feed's options laid over the source's: `headers` and `tls` entry by entry, the others whole. */
export function mergeHttp(source: HttpOptions, feed: HttpOptions): HttpOptions {
  const merged = { ...source, ...definedIn(feed) };
  if (source.headers && feed.headers) {
    merged.headers = { ...byLowerCaseName(source.headers), ...byLowerCaseName(feed.headers) };
  }
  if (source.tls && feed.tls) {
    merged.tls = { ...(feed.tls.cert || feed.tls.pfx ? anonymousTls(source.tls) : source.tls), ...definedIn(feed.tls) };
  }
  return merged;
}

/** Whether a feed's credentials may go to a URL: its own origin, or `https:` in place of `http:` on the default ports. */
export function isFeedOrigin(url: URL, feedUrl: URL): boolean {
  if (url === feedUrl || url.origin === feedUrl.origin) return true;
  return url.protocol === 'https:' && url.host === feedUrl.host && url.port === '';
}

/** The credentials in a URL's user-info. */
export function userInfoOf(url: URL): PasswordAuth | undefined {
  if (!url.username && !url.password) return undefined;
  return { type: 'basic', username: percentDecode(url.username), password: percentDecode(url.password) };
}

export const basicToken = ({ username, password }: PasswordAuth) =>
  Buffer.from(`${username}:${password}`).toString('base64');

export const isHeaderName = (name: string) => /^[\w!#$%&'*+.^`|~-]+$/.test(name);

export const isHeaderValue = (value: string) => !/[^\t\x20-\x7e\x80-\xff]/.test(value);

export const isProxyUrl = (url: string) =>
  /^(?:https?|socks(?:4a?|5h?)):\/\/[^/]/i.test(url) && URL.parse(url) !== null;

export const sha256 = (data: string | Uint8Array) => createHash('sha256').update(data).digest('base64');

/** A pin as `cert/<base64>` or `key/<base64>` of a SHA-256 digest; `undefined` if it is none. */
export function parsePin(pin: string): string | undefined {
  const key = /^sha256\/\/?([A-Za-z\d+/]{43}=)$/.exec(pin);
  if (key) return `key/${key[1]}`;
  const hex = pin.replace(/[:\s]/g, '');
  if (/^[\da-f]{64}$/i.test(hex)) return `cert/${Buffer.from(hex, 'hex').toString('base64')}`;
  try {
    return `cert/${sha256(new X509Certificate(pin).raw)}`;
  } catch {
    return undefined;
  }
}
