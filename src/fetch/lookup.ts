import type { LookupAddress, RecordWithTtl } from 'node:dns';
import { Resolver } from 'node:dns/promises';
import pLimit from 'p-limit';
import { HOUR } from '../runtime/clock.js';
import { ExpiringMap } from './cache.js';
import type { ResolverConfig } from './resolver-config.js';

const MAX_NAMES = 100_000;
const MAX_TTL_MS = HOUR;
/** How long the addresses of one family wait for those of the other, which some name servers never give. */
const OTHER_FAMILY_MS = 1000;
/** The codes for a name whose servers are dead. The system would hang on it too. */
const DEAD = new Set(['ETIMEOUT', 'ESERVFAIL']);

interface Answer {
  addresses: LookupAddress[];
  ttlMs: number;
}

/** Asks DNS for exactly this name. Rejects if its servers are dead, and gives `undefined` if it has no address. */
async function query(name: string, servers: string[] | undefined): Promise<Answer | undefined> {
  // A shared resolver would shorten its time-out to fit the fast names, and give up on the slow ones.
  const resolver = new Resolver({ tries: 3 });
  if (servers) resolver.setServers(servers);
  let timer: NodeJS.Timeout | undefined;
  const failures: NodeJS.ErrnoException[] = [];
  const ask = (family: number, records: Promise<RecordWithTtl[]>) =>
    records.then(
      (found) => {
        if (found.length > 0) timer ??= setTimeout(() => resolver.cancel(), OTHER_FAMILY_MS);
        return found.map((record) => ({ ...record, family }));
      },
      (error) => {
        failures.push(error);
        return [];
      },
    );
  const asked = [ask(4, resolver.resolve4(name, { ttl: true })), ask(6, resolver.resolve6(name, { ttl: true }))];
  const records = (await Promise.all(asked)).flat();
  clearTimeout(timer);
  if (records.length > 0) {
    const ttlMs = Math.min(MAX_TTL_MS, ...records.map(({ ttl }) => ttl * 1000));
    return { addresses: records.map(({ address, family }) => ({ address, family })), ttlMs };
  }
  // Node goes on to the next server after a time-out, but not after an error.
  const others = resolver.getServers().slice(1);
  if (others.length > 0 && failures.some(({ code }) => code === 'ESERVFAIL' || code === 'EREFUSED')) {
    return query(name, others);
  }
  const dead = failures.find(({ code = '' }) => DEAD.has(code));
  if (dead) throw dead;
  return undefined;
}

async function search(names: string[], servers: string[] | undefined): Promise<Answer | undefined> {
  let failure: unknown;
  for (const name of names) {
    const answer = await query(name, servers).catch((error) => {
      if (error.code === 'ETIMEOUT') throw error;
      failure = error;
    });
    if (answer) return answer;
  }
  if (failure) throw failure;
  return undefined;
}

export interface Lookups {
  lookup(host: string): Promise<LookupAddress[]>;
  /** Has the next lookup of a host ask again. */
  forget?(host: string): void;
}

/**
 * The system's resolver takes two names at a time for the whole process, cannot be interrupted and gives no TTL. So the
 * hosts file and DNS are asked from here, and `system` only where it may know better. `servers` replace the system's.
 */
export function createLookups(
  currentConfig: () => ResolverConfig,
  system: Lookups['lookup'],
  servers?: string[],
): Required<Lookups> {
  const known = new ExpiringMap<LookupAddress[]>(MAX_NAMES);
  const pending = new Map<string, Promise<LookupAddress[]>>();
  const oneAtATime = pLimit(1);
  let lastConfig: ResolverConfig | undefined;

  async function find(host: string, { hosts, filesThenDns, candidates }: ResolverConfig): Promise<LookupAddress[]> {
    const listed = hosts.get(host);
    if (listed) return filesThenDns ? listed : system(host);
    let answer: Answer | undefined;
    try {
      answer = await search(candidates(host), servers);
    } catch (error) {
      if (filesThenDns) throw error;
      // These may hang, so they leave one of the system's two threads to the other names.
      return oneAtATime(system, host);
    }
    const addresses = answer && filesThenDns ? answer.addresses : await system(host);
    if (answer?.ttlMs) known.set(host, addresses, answer.ttlMs);
    return addresses;
  }

  return {
    async lookup(host) {
      const config = currentConfig();
      if (config !== lastConfig) known.clear();
      lastConfig = config;
      const remembered = known.get(host) ?? pending.get(host);
      if (remembered) return remembered;
      const found = find(host, config).finally(() => pending.delete(host));
      pending.set(host, found);
      return found;
    },
    forget: (host) => known.delete(host),
  };
}
