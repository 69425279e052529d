import ipaddr from 'ipaddr.js';

const GLOBAL_UNICAST = ipaddr.IPv6.parseCIDR('2000::/3');
const NAT64 = ipaddr.IPv6.parseCIDR('64:ff9b::/96');

/** Whether an IP address is one of the public internet's. Anything unreadable or of special use is not. */
export function isPublicAddress(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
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
