import type { LookupAddress } from 'node:dns';
import { readFileSync, statSync } from 'node:fs';
import { isIP } from 'node:net';

/** What the system's resolver is told in `hosts`, `resolv.conf` and `nsswitch.conf`. */
export interface ResolverConfig {
  readonly hosts: ReadonlyMap<string, LookupAddress[]>;
  /** Whether the system asks the hosts file and then DNS, so that doing the same finds what it would find. */
  readonly filesThenDns: boolean;
  /** The names to ask DNS for, in turn. */
  candidates(host: string): string[];
}

const FILES = ['hosts', 'resolv.conf', 'nsswitch.conf'];

const wordsByLine = (text = '') => text.split('\n').map((line) => line.replace(/[#;].*/, '').match(/\S+/g) ?? []);

function parseHosts(text: string | undefined): ResolverConfig['hosts'] {
  const hosts = new Map<string, LookupAddress[]>();
  for (const [address = '', ...names] of wordsByLine(text?.toLowerCase())) {
    const family = isIP(address);
    if (family) for (const name of names) hosts.set(name, [...(hosts.get(name) ?? []), { address, family }]);
  }
  return hosts;
}

/** By the rules of resolv.conf(5). */
function parseConfig([hosts, resolv, nsswitch = '']: (string | undefined)[]): ResolverConfig {
  const { LOCALDOMAIN, RES_OPTIONS = '' } = process.env;
  const lines = wordsByLine(`${resolv}\noptions ${RES_OPTIONS}${LOCALDOMAIN ? `\nsearch ${LOCALDOMAIN}` : ''}`);
  const search = lines.findLast(([keyword]) => keyword === 'search' || keyword === 'domain')?.slice(1) ?? [];
  const ndots = lines.flat().findLast((word) => word.startsWith('ndots:')) ?? 'ndots:1';
  const sources = /^hosts:([^#\n]*)/m.exec(nsswitch)?.[1] ?? 'files dns';
  return {
    hosts: parseHosts(hosts),
    filesThenDns: process.platform === 'linux' && resolv !== undefined && /files.*\b(?:dns|resolve)\b/.test(sources),
    candidates(host) {
      if (host.endsWith('.')) return [host];
      const searched = search.map((domain) => (domain === '.' ? host : `${host}.${domain}`));
      return host.split('.').length > Number(ndots.slice(6)) ? [host, ...searched] : [...searched, host];
    },
  };
}

/** Gives the config in a folder such as `/etc`: the same object until a look, at most every `everyMs`, finds a change. */
export function watchResolverConfig(folder: string, everyMs = 0): () => ResolverConfig {
  const ofEachFile = <T>(read: (path: string) => T) =>
    FILES.map((name) => {
      try {
        return read(`${folder}/${name}`);
      } catch {
        return undefined;
      }
    });
  let known: { version: string; config: ResolverConfig } | undefined;
  let lookedAt = 0;
  return () => {
    if (known && performance.now() - lookedAt < everyMs) return known.config;
    lookedAt = performance.now();
    const version = ofEachFile((path) => statSync(path, { throwIfNoEntry: false })?.ctimeMs).join();
    if (known?.version !== version) {
      known = { version, config: parseConfig(ofEachFile((path) => readFileSync(path, 'utf8'))) };
    }
    return known.config;
  };
}
