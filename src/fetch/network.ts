import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, isIP, type LookupFunction, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import ipaddr from 'ipaddr.js';
import { RssSourceError } from '../runtime/errors.js';
import type { Deadline } from './deadline.js';
import { createLookups, type Lookups } from './lookup.js';
import { watchResolverConfig } from './resolver-config.js';

const GLOBAL_UNICAST = ipaddr.IPv6.parseCIDR('2000::/3');
const NAT64 = ipaddr.IPv6.parseCIDR('64:ff9b::/96');

/** Whether an IP address is one of the public internet's. Anything unreadable or of special use is not. */
export function isPublicAddress(address: string): boolean {
  if (!isIP(address)) return false;
  // ipaddr.js reads the obsolete `::a.b.c.d` as IPv4-mapped, which it is not.
  if (/^::[\d.]+$/.test(address)) return false;
  const ip = ipaddr.process(address);
  if (ip instanceof ipaddr.IPv4) return ip.range() === 'unicast';
  // An IPv6-only network reaches every IPv4 host through this prefix.
  if (ip.match(NAT64)) return new ipaddr.IPv4(ip.toByteArray().slice(12)).range() === 'unicast';
  return ip.match(GLOBAL_UNICAST) && ip.range() === 'unicast';
}

/** A URL's host name or address, without the brackets of IPv6. */
export const hostOf = ({ hostname }: URL) => (hostname.startsWith('[') ? hostname.slice(1, -1) : hostname);

export const portOf = (url: URL) => Number(url.port) || (url.protocol === 'https:' ? 443 : 80);

/** Node's own 250 ms gives up on an address of a distant host before it can answer. */
const ADDRESS_ATTEMPT_MS = 2000;
/** Probes keep an idle connection open through NAT, and find one that was dropped before a poll waits on it. */
const PROBE_AFTER_MS = 30_000;
/** A network that leaves DNS to its proxy may never answer. */
const LOOKUP_WAIT_MS = 3000;
const CONFIG_CHECK_MS = 100;

/** How names are resolved and addresses classified. */
export interface Network extends Lookups {
  isPublic(address: string): boolean;
}

export const systemNetwork: Network = {
  ...createLookups(watchResolverConfig('/etc', CONFIG_CHECK_MS), (host) => lookup(host, { all: true })),
  isPublic: isPublicAddress,
};

/** Why a request may go to public addresses only; `undefined` if it may go anywhere. */
export type PublicOnly = 'option' | 'link' | undefined;

export function blocked(host: string, why: PublicOnly): RssSourceError {
  const reason =
    why === 'option'
      ? 'http.allowPrivateNetworks is false'
      : 'a public server may not lead there; if you trust it, configure that URL as the feed';
  return new RssSourceError('blocked', `${host} is not a public address, and ${reason}`);
}

async function addressesOf(network: Network, host: string): Promise<LookupAddress[]> {
  const family = isIP(host);
  return family ? [{ address: host, family }] : network.lookup(host);
}

/** The addresses of a host that a request may go to. */
async function resolve(network: Network, host: string, publicOnly: PublicOnly): Promise<LookupAddress[]> {
  const all = await addressesOf(network, host);
  const allowed = publicOnly ? all.filter(({ address }) => network.isPublic(address)) : all;
  if (allowed.length === 0) throw blocked(host, publicOnly);
  return allowed;
}

/** Opens a connection to a host's allowed addresses. If they fail, the host may have moved, so it is looked up again. */
export async function reach<T>(
  network: Network,
  host: string,
  publicOnly: PublicOnly,
  deadline: Deadline,
  open: (addresses: LookupAddress[]) => Promise<T>,
): Promise<T> {
  const tried = await resolve(network, host, publicOnly);
  let connected = false;
  // An address that never answers fails only by the deadline.
  deadline.own({ destroy: () => connected || network.forget?.(host) });
  const opened = await open(tried).catch(async (error) => {
    deadline.check();
    network.forget?.(host);
    const current = await resolve(network, host, publicOnly);
    const untried = current.filter(({ address }) => !tried.some((old) => old.address === address));
    if (untried.length === 0) throw error;
    return open(untried);
  });
  connected = true;
  return opened;
}

/**
 * Whether each address that a proxy might choose for a host is public, as far as can be told from here. A name that
 * only the proxy can resolve is taken for a public one.
 */
async function arePublic(network: Network, host: string): Promise<boolean[]> {
  if (/(?:^|\.)localhost\.?$/.test(host)) return [false];
  const known = addressesOf(network, host).then((all) => all.map(({ address }) => network.isPublic(address)));
  return Promise.race([known.catch(() => [true]), sleep(LOOKUP_WAIT_MS, [true], { ref: false })]);
}

export const resolvesToPrivate = async (network: Network, host: string) =>
  (await arePublic(network, host)).includes(false);

export const resolvesToPublic = async (network: Network, host: string) =>
  (await arePublic(network, host)).includes(true);

/** Connects to the very addresses that were checked, so that a DNS answer that changes cannot slip between. */
export async function connectTo(host: string, port: number, to: LookupAddress[], deadline: Deadline): Promise<Socket> {
  deadline.check();
  const checked: LookupFunction = (_host, _options, answer) => process.nextTick(answer, null, to);
  const socket = connect({
    host,
    port,
    lookup: checked,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: PROBE_AFTER_MS,
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: ADDRESS_ATTEMPT_MS,
  });
  await once(deadline.ownSocket(socket), 'connect');
  return socket;
}
