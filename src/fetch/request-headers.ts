import type { Validators } from './types.js';

export const USER_AGENT = 'kafka-rss-source/0.1';

const DEFAULTS = {
  'user-agent': USER_AGENT,
  accept:
    'application/rss+xml, application/atom+xml, application/feed+json, application/xml;q=0.9, text/xml;q=0.9, */*;q=0.8',
  'accept-encoding': 'gzip, deflate, br',
};
const DEFAULT_LIST = Object.entries(DEFAULTS).flat();

function withCustom(host: string, custom: Record<string, string>, logsIn: boolean): string[] {
  const all = new Map(Object.entries({ host, ...DEFAULTS }));
  for (const name of Object.keys(custom)) all.delete(name.toLowerCase());
  const own = Object.entries(custom).filter(([name]) => !logsIn || name.toLowerCase() !== 'authorization');
  return [...all, ...own].flat();
}

/** Names and values in turn, less the credentials of a login. */
export function requestHeaders(
  url: URL,
  custom: Record<string, string> | undefined,
  { etag, lastModified }: Validators,
  logsIn: boolean,
): string[] {
  const headers = custom ? withCustom(url.host, custom, logsIn) : ['host', url.host, ...DEFAULT_LIST];
  if (etag) headers.push('if-none-match', etag);
  if (lastModified) headers.push('if-modified-since', lastModified);
  return headers;
}
