import { exportedSchema, feedKey, feedSchema, maskedHttp, problemsOf, refuse } from '../config/entry-points.js';
import type { ExportedFeed, FromOpmlOptions } from '../feeds/index.js';
import { type FeedConfig, type ParamOptions, RssSourceError } from '../index.js';
import { messageOf } from '../runtime/errors.js';
import { loadConfig, readInput, textOf } from './config.js';
import { type FeedFlags, feedOptionsOf } from './feed-options.js';
import { showFeeds, warningOfConfig, withList } from './feeds.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count } from './terminal.js';
import { typedFeed } from './typed.js';

export interface ImportFlags extends FeedFlags {
  replace?: boolean;
  dryRun?: boolean;
  encoding?: string;
}

interface Entries {
  feeds: ExportedFeed[];
  problems: { code: string; line?: number; url?: string; message: string }[];
}

/** As much as `fromOpml` takes. */
const FILE_MIB = 64;
const MOST_ENTRIES = 250_000;
const MOST_NAMED = 5;
/** Each takes many times its length in memory. */
const MOST_JSON_VALUES = 3_000_000;
const entrySchema = feedSchema.extend(exportedSchema.shape);
const SECRET_URL = "its URL has a secret, which is not stored in Kafka. Put that in a profile's query or http.auth";

function jsonEntriesIn(text: string, file: string): ExportedFeed[] {
  const tooLarge = (limit: string) => usageError(`${file} is too large: it has over ${limit}`);
  for (let values = 0, start = /[,[{]/g; start.test(text); ) {
    if (++values > MOST_JSON_VALUES) throw tooLarge('3 million values');
  }
  let feeds: unknown;
  try {
    feeds = JSON.parse(text);
  } catch {
    // Refused below. JSON's own message quotes the file, which may hold secrets.
  }
  if (!Array.isArray(feeds)) throw usageError(`${file} is not a JSON list of URLs or { "url" } objects`);
  if (feeds.length > MOST_ENTRIES) throw tooLarge('250,000 entries');
  return feeds.map((feed) => (typeof feed === 'string' ? { url: feed } : typedFeed(feed)));
}

/** OPML, or the JSON that `feeds export --json` writes. */
async function entriesIn(bytes: Buffer, file: string, options: FromOpmlOptions): Promise<Entries> {
  const text = textOf(bytes);
  if (/^\s*[[{]/.test(text)) return { feeds: jsonEntriesIn(text, file), problems: [] };
  const { fromOpml } = await import('../feeds/index.js');
  try {
    return fromOpml(bytes, { ...options, exported: true });
  } catch (error) {
    throw usageError(messageOf(error));
  }
}

/** The URL less its secrets. */
const shownUrl = ({ id, ...feed }: FeedConfig, params: ParamOptions) => feedKey(feed, params);

function refused(feed: FeedConfig, params: ParamOptions, why: string) {
  const url = shownUrl(feed, params);
  return { code: 'refused', url, message: `${url}: ${why}` };
}

/** Lays the flags over each feed, and reports those that no list would take. */
function checked({ feeds, problems }: Entries, shared: Partial<FeedConfig>, params: ParamOptions): Entries {
  const usable = feeds.flatMap((entry, at) => {
    const labels = entry?.labels && shared.labels && { labels: { ...entry.labels, ...shared.labels } };
    const feed = { ...entry, ...shared, ...labels };
    const wrong = problemsOf(entrySchema, feed, ['feed']).slice(0, MOST_NAMED);
    if (wrong.length > 0) problems.push({ code: 'refused', message: `Entry ${at + 1}: ${wrong.join('; ')}` });
    else if ([feed.url, new URL(feed.url).href.split('#')[0]].includes(shownUrl(feed, params))) return [feed];
    else problems.push(refused(feed, params, SECRET_URL));
    return [];
  });
  for (const feed of usable) {
    const lacking = feed.inline?.filter((name) => name === 'url' || !(name in feed)) ?? [];
    const why = `the file lacks its ${lacking.join(' and ')}, so only a process that is given all its options polls it`;
    if (lacking.length > 0) problems.push({ ...refused(feed, params, why), code: 'inline' });
  }
  return { feeds: usable, problems };
}

/** OPML has no ids. Without its own, a listed feed would be polled twice, or lose its state. */
function withIds(feeds: FeedConfig[], listed: FeedConfig[], params: ParamOptions): FeedConfig[] {
  const ids = new Map<string, string | undefined>();
  for (const { id, url } of listed) if (!ids.has(url) || id === undefined) ids.set(url, id);
  const named = new Set(feeds.map(({ id }) => id));
  return feeds.map((feed) => {
    const id = feed.id === undefined ? ids.get(shownUrl(feed, params)) : undefined;
    return id === undefined || named.has(id) ? feed : { ...feed, id };
  });
}

const hasFailed = ({ problems }: Entries) =>
  problems.some(({ code }) => ['unusable', 'encoding', 'refused'].includes(code));

export async function importList(session: Session, file: string, flags: ImportFlags): Promise<ExitCode> {
  const { terminal } = session;
  const shared = feedOptionsOf(flags);
  refuse(problemsOf(feedSchema.partial(), shared, ['feed']));
  const bytes = await session.wait(`Reading ${file}`, () => readInput(session, file, FILE_MIB));
  const read = async (config: ParamOptions) => {
    const publicParams = [...(config.publicParams ?? []), ...(shared.publicParams ?? [])];
    const secretParams = [...(config.secretParams ?? []), ...(shared.secretParams ?? [])];
    const entries = await entriesIn(bytes, file, { encoding: flags.encoding, publicParams, secretParams });
    return checked(entries, shared, config);
  };
  const finish = (entries: Entries, data: object, show: () => void) => {
    terminal.result({ ...data, problems: entries.problems }, () => {
      for (const { message } of entries.problems) terminal.line(message);
      show();
    });
    return hasFailed(entries) ? EXIT.failed : EXIT.ok;
  };

  if (flags.dryRun) {
    const entries = await read(session.options.config === undefined ? {} : await loadConfig(session));
    const feeds = entries.feeds.map(({ url, http, ...options }) => ({
      ...options,
      url: url.split('#')[0] as string,
      ...(http && { http: maskedHttp(http) }),
    }));
    return finish(entries, { feeds }, () => showFeeds(terminal, feeds));
  }

  const [entries, imported] = await withList(session, 'Storing the feeds', async (list, config, progress) => {
    const entries = await read(config);
    // A feed whose entry is damaged would be removed.
    if (flags.replace && hasFailed(entries)) return [entries, 0] as const;
    const feeds = withIds(entries.feeds, await list.list(), config);
    progress.update(`Storing ${count(feeds.length, 'feed')}`);
    if (flags.replace) {
      if (feeds.length === 0) throw usageError(`${file} has no feeds, so --replace would remove them all`);
      await warningOfConfig(session, list, () => list.setFeeds(feeds));
      return [entries, feeds.length] as const;
    }
    let added = 0;
    const outcomes = await Promise.allSettled(feeds.map((feed) => list.addFeed(feed)));
    for (const [at, outcome] of outcomes.entries()) {
      if (outcome.status === 'fulfilled') added++;
      else if (!(outcome.reason instanceof RssSourceError && outcome.reason.code === 'config')) throw outcome.reason;
      else {
        const why = outcome.reason.message.replace(/^Invalid config:\s*/, '').replace(/\n\s*/g, '; ');
        entries.problems.push(refused(feeds[at] as FeedConfig, config, why));
      }
    }
    return [entries, added] as const;
  });
  const unchanged = flags.replace && hasFailed(entries);
  return finish(entries, { imported }, () =>
    terminal.line(unchanged ? 'Nothing changed: --replace needs every entry' : `Imported ${count(imported, 'feed')}`),
  );
}
