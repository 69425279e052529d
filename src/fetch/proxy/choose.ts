import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import {
  type HttpAuth,
  type HttpOptions,
  isProxyUrl,
  type ProxyOptions,
  type TlsOptions,
  userInfoOf,
} from '../../config/http.js';
import { proxySecrets, type Secret } from '../../config/secrets.js';
import { RssSourceError } from '../../runtime/errors.js';
import { cacheKeyOf, ExpiringMap } from '../cache.js';
import { hostOf, portOf } from '../network.js';
import { DEFAULT_TLS } from '../tls.js';

type Matcher = (host: string, port: number) => boolean;

function hostMatcher(pattern: string): (host: string) => boolean {
  if (pattern === '*') return () => true;
  const cidr = isIP(pattern) ? `${pattern}/${isIP(pattern) === 4 ? 32 : 128}` : pattern;
  if (ipaddr.isValidCIDR(cidr)) {
    const [base, bits] = ipaddr.parseCIDR(cidr);
    return (host) => isIP(host) === (base.kind() === 'ipv4' ? 4 : 6) && ipaddr.parse(host).match(base, bits);
  }
  const domain = pattern.replace(/^\*?\.|\.$/g, '');
  return (host) => !isIP(host) && (host === domain || host.endsWith(`.${domain}`));
}

function matcher(entry: string): Matcher {
  const [, pattern = entry, only] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  const matches = hostMatcher(pattern);
  return (host, port) => (!only || Number(only) === port) && matches(host);
}

/** Whether a URL is among `*`, domains with their subdomains, addresses and CIDR ranges, each with an optional port. */
export function parseNoProxy(list: string): (url: URL) => boolean {
  const matchers = (list.toLowerCase().match(/[^\s,]+/g) ?? []).map(matcher);
  return (url) => matchers.some((matches) => matches(hostOf(url).replace(/\.$/, ''), portOf(url)));
}

const SOCKS_PORT = 1080;

/** A proxy's options, read. */
export interface ProxyServer {
  readonly cacheKey: string;
  readonly url: URL;
  readonly port: number;
  readonly socks: 4 | 5 | undefined;
  readonly auth: HttpAuth | undefined;
  readonly tls: TlsOptions;
  /** Whether `http:` requests are handed to it whole, with no tunnel. */
  readonly forwards: boolean;
  readonly resolvesNames: boolean;
  readonly secrets: readonly Secret[];
  isBypassedBy(url: URL): boolean;
}

function readProxy(options: ProxyOptions): ProxyServer {
  const url = new URL(options.url);
  const socks = url.protocol.startsWith('socks') ? (url.protocol.includes('4') ? 4 : 5) : undefined;
  const resolvesNames = options.resolve ? options.resolve === 'proxy' : url.protocol !== 'socks4:';
  return {
    cacheKey: cacheKeyOf(options),
    url,
    port: socks ? Number(url.port) || SOCKS_PORT : portOf(url),
    socks,
    auth: options.auth ?? userInfoOf(url),
    tls: options.tls ?? DEFAULT_TLS,
    forwards: !socks && !options.tunnel && resolvesNames,
    resolvesNames,
    secrets: proxySecrets(options),
    isBypassedBy: parseNoProxy(options.noProxy?.join() ?? ''),
  };
}

/** Gives the proxy for a URL, if there is one. */
export type ProxyChooser = (url: URL, option: HttpOptions['proxy']) => ProxyServer | undefined;

export type Environment = Record<string, string | undefined>;

/** A wrong value fails the fetches that would use it, since going round the proxy may be forbidden. */
function fromEnvironment(env: Environment, name: string): () => ProxyOptions | undefined {
  const read = (variable: string) => (env[variable.toLowerCase()] || env[variable])?.trim();
  const value = read(name);
  if (!value) return () => undefined;
  const options = { url: value.includes('://') ? value : `http://${value}`, noProxy: [read('NO_PROXY') ?? ''] };
  if (isProxyUrl(options.url)) return () => options;
  return () => {
    throw new RssSourceError('network', `${name} is not the URL of an HTTP or SOCKS proxy; fix it or set http.proxy`);
  };
}

export function createProxyChooser(env: Environment): ProxyChooser {
  const forHttp = fromEnvironment(env, 'HTTP_PROXY');
  const forHttps = fromEnvironment(env, 'HTTPS_PROXY');
  const known = new ExpiringMap<ProxyServer>(256);
  return (url, option) => {
    const chosen = option ?? (url.protocol === 'https:' ? forHttps() : forHttp());
    if (!chosen) return undefined;
    const key = typeof chosen === 'string' ? chosen : cacheKeyOf(chosen);
    const proxy = known.get(key) ?? known.set(key, readProxy(typeof chosen === 'string' ? { url: chosen } : chosen));
    return proxy.isBypassedBy(url) ? undefined : proxy;
  };
}
