import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { hostOf, portOf } from '../address.js';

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
