import { STATUS_CODES } from 'node:http';
import { originsLine, withPathTokens } from '../config/entry-points.js';
import { type DiscoveredFeed, discoverFeeds } from '../feeds/discover.js';
import { type FeedConfig, RssSourceError, type RssSourceOptions } from '../index.js';
import { loadConfig } from './config.js';
import { type FeedFlags, feedOptionsOf } from './feed-options.js';
import { errorData } from './polls.js';
import { EXIT, type ExitCode, type Session } from './session.js';
import { count, type Terminal } from './terminal.js';
import { asStored, resolved, type Trial, type TrialConfig, tryFeed } from './trial.js';

export interface CheckFlags extends Pick<FeedFlags, 'profile' | 'options'> {
  limit: number;
}

interface Report {
  trial?: Trial;
  error?: RssSourceError;
  /** The page that led to the feed. */
  foundAt?: string;
  otherFeeds: DiscoveredFeed[];
  /** Of advertised feeds. */
  otherErrors: RssSourceError[];
}

const FORMATS = { rss: 'RSS', atom: 'Atom', json: 'JSON Feed' };

function configuredFeed(name: string, feeds: RssSourceOptions['feeds']): FeedConfig | undefined {
  const isNamed = (feed: unknown) => Object(feed).id === name || Object(feed).url === name;
  return Array.isArray(feeds) ? (feeds.find(isNamed) as FeedConfig | undefined) : undefined;
}

/** A bare host is taken for `https:`. */
const urlOf = (name: string) => (/^[^/]*:\/\/|^[^./:]*$/.test(name) ? name : `https://${name}`);

/**
 * A feed that a page led to gets the page's credentials only if it is at the same origin. Its name is looked up again,
 * and must not turn private meanwhile.
 */
export function following(config: TrialConfig, page: FeedConfig, found: DiscoveredFeed): [TrialConfig, FeedConfig] {
  const [from, to] = [new URL(page.url), new URL(found.url)];
  const { id, publicUrl, ...options } = page;
  const network = found.public && { allowPrivateNetworks: false };
  const checked = resolved(config, page);
  if (from.origin === to.origin) {
    Object.assign(to, { username: from.username, password: from.password });
    to.pathname = withPathTokens(to.pathname, from.pathname);
    const shown = new URL(checked.publicUrl).searchParams;
    for (const [name, value] of from.searchParams) {
      if (!shown.has(name) && !to.searchParams.has(name)) to.searchParams.append(name, value);
    }
    return [config, { ...options, url: to.href, http: { ...options.http, ...network } }];
  }
  const { timeoutMs, maxBytes, contact, proxy, allowPrivateNetworks, tls } = checked.http;
  const http = { timeoutMs, maxBytes, contact, proxy, allowPrivateNetworks, tls: { ca: tls?.ca }, ...network };
  return [
    { ...config, http: undefined },
    { ...options, profile: undefined, url: found.url, http },
  ];
}

async function examine(config: TrialConfig, feed: FeedConfig, signal: AbortSignal): Promise<Report> {
  const report: Report = { otherFeeds: [], otherErrors: [] };
  const first = await tryFeed(config, feed, signal);
  if (!(first instanceof RssSourceError)) return { ...report, trial: first };
  const { url, publicUrl, disguised, http, settings, redact } = resolved(config, feed);
  // Any part of a disguised URL may be secret, and would show in the URLs that are found.
  if (disguised || !(first.advertised || first.status === 404 || first.status === 410))
    return { ...report, error: first };

  const secretParams = [...(settings.params ?? [])].flatMap(([name, isSecret]) => (isSecret ? name : []));
  const onError = (error: RssSourceError) => report.otherErrors.push(error);
  const found = await discoverFeeds(url, { http, secretParams, signal, onError }).catch((error) => {
    signal.throwIfAborted();
    if (error.message !== first.message) onError(error);
    return [];
  });
  const [best] = found;
  const shown = found.map((other) => ({ ...other, url: redact(other.url) }));
  // A URL that is missing has failed, even if its site has a feed elsewhere.
  if (!best || !first.advertised) return { ...report, error: first, otherFeeds: shown };
  const second = await tryFeed(...following(config, feed, best), signal);
  const outcome = second instanceof RssSourceError ? { error: second } : { trial: second };
  return { ...report, ...outcome, foundAt: publicUrl, otherFeeds: shown.slice(1) };
}

function showTrial(terminal: Terminal, trial: Trial, foundAt: string | undefined, limit: number): void {
  const { url, title, type, encoding, items, bytes, askedAgain, olderPage, hub, records, oddities } = trial;
  const size = `${Math.ceil(bytes / 1000).toLocaleString('en')} kB`;
  terminal.fields({
    Page: foundAt,
    Feed: url,
    Title: title,
    Document: [type && FORMATS[type], encoding, count(items, 'item'), size].filter(Boolean).join(', '),
    'Asked again': askedAgain && `${askedAgain} ${STATUS_CODES[askedAgain] ?? ''}`,
    'Older pages': olderPage ?? 'none',
    Hub: hub,
    'Would send': count(records.length, 'record') + (limit > 0 && records.length > limit ? `; the last ${limit}:` : ''),
  });
  const shown = records.slice(Math.max(0, records.length - limit));
  terminal.table(
    ['DATE', 'TITLE', 'LINK'],
    shown.map(({ value }) => [value.date, value.title, value.link]),
  );
  for (const { message } of oddities) terminal.line(`Odd: ${message}`);
  if (oddities.length === 0) terminal.line('Nothing is odd');
}

export async function check(session: Session, name: string, flags: CheckFlags): Promise<ExitCode> {
  const { terminal, options, io } = session;
  // Only on request: with no stored list, the config's credentials go to whatever URL is checked.
  const loaded: Partial<RssSourceOptions> = options.config === undefined ? {} : await loadConfig(session);
  const { feeds = [], kafka, sink, offsetStore, transaction, tasks, deadLetterTopic, ...rest } = loaded;
  const config = { ...rest, logger: options.verbose ? terminal.logger('debug') : { warn() {}, error() {} } };
  const configured = configuredFeed(name, feeds);
  const feed = { ...(configured ?? { url: urlOf(name) }), ...feedOptionsOf(flags) };
  if (kafka && !offsetStore && !configured) {
    const { http, settings, url } = asStored(config, feeds, { url: feed.url, profile: feed.profile });
    if (settings.withheld) {
      config.http = http;
      terminal.note(
        `The config's credentials are not sent. If they are for this server, add ${originsLine(new URL(url))}`,
      );
    }
  }
  const report = await session.wait('Fetching', () => examine(config, feed, io.signal));

  const { trial, error, foundAt, otherFeeds, otherErrors } = report;
  const data = {
    ok: !error,
    error: error && errorData(error),
    foundAt,
    otherFeeds,
    otherErrors: otherErrors.map(errorData),
  };
  terminal.result({ ...data, ...trial }, () => {
    if (trial) showTrial(terminal, trial, foundAt, flags.limit);
    if (error) terminal.line(`Failed (${error.code}): ${error.message}`);
    for (const { message } of otherErrors) terminal.line(`Also tried: ${message}`);
    for (const { url, title, items } of otherFeeds) {
      terminal.line(`Also found: ${url} (${title ? `${title}, ` : ''}${count(items, 'item')})`);
    }
    if (error?.advertised && otherFeeds.length === 0) terminal.line('No feed was found at the usual paths');
  });
  return error ? EXIT.failed : EXIT.ok;
}
