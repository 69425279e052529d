import { feedSchema } from '../config/entry-points.js';
import { createFeedList, type ExportedFeed, type FeedList, toOpml } from '../feeds/index.js';
import type { FeedConfig, FeedListConfig, RssSourceConfig } from '../index.js';
import { loadConfig } from './config.js';
import { type FeedFlags, feedOptionsOf } from './feed-options.js';
import { showPolls } from './polls.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count, type Progress, type Terminal } from './terminal.js';

/** Runs some work on the feed list, and closes it. */
export async function withList<T>(
  session: Session,
  text: string,
  work: (list: FeedList, config: RssSourceConfig, progress: Progress) => Promise<T>,
): Promise<T> {
  const config = await loadConfig(session);
  const list = createFeedList({
    ...config,
    logger: config.logger ?? session.terminal.logger('warn'),
  } as FeedListConfig);
  try {
    return await session.wait(text, (progress) => work(list, config, progress));
  } finally {
    await list.close();
  }
}

/** The feed's `id`, else its URL less secrets. What was typed is never printed, as it may hold some. */
export async function keyOf(list: FeedList, feed: string): Promise<string> {
  const key = await list.feedId(feed);
  if (key === undefined) throw usageError('No single feed of the list has that id or URL. See "feeds list"');
  return key;
}

/** Makes one change, and says so. `work` gives the feed's key, or nothing for all feeds. */
async function change(session: Session, done: string, work: (list: FeedList) => Promise<string | undefined>) {
  const feed = await withList(session, 'Storing the change', work);
  const { terminal } = session;
  terminal.result({ result: done.toLowerCase(), feed: feed ?? null }, () =>
    terminal.line(`${done} ${feed ?? 'all feeds'}`),
  );
  return EXIT.ok;
}

export function add(session: Session, url: string, flags: FeedFlags): Promise<ExitCode> {
  const feed = { ...feedOptionsOf(flags), url };
  return change(session, 'Added', async (list) => {
    await list.addFeed(feed);
    return (await list.feedId(feed.id ?? url)) ?? url;
  });
}

export function update(session: Session, feed: string, flags: FeedFlags & { unset?: string[] }): Promise<ExitCode> {
  const { unset = [] } = flags;
  const changes: Record<string, unknown> = feedOptionsOf(flags);
  if (Object.keys(changes).length + unset.length === 0) throw usageError('Give an option to change');
  if (!unset.every((name) => /^labels\../.test(name) || Object.hasOwn(feedSchema.shape, name))) {
    throw usageError('--unset takes the name of a feed option, such as pollIntervalMs, or labels.<name>');
  }
  return change(session, 'Updated', async (list) => {
    const key = await keyOf(list, feed);
    const unsetLabels = unset.flatMap((name) => /^labels\.(.+)/.exec(name)?.[1] ?? []);
    if (flags.label || unsetLabels.length > 0) {
      const current = (await list.list()).find(({ id, url }) => (id ?? url) === key);
      const labels = Object.entries({ ...current?.labels, ...Object(changes.labels) });
      const kept = labels.filter(([name]) => !unsetLabels.includes(name));
      changes.labels = kept.length > 0 ? Object.fromEntries(kept) : undefined;
    }
    for (const name of unset) if (!name.startsWith('labels.')) changes[name] = undefined;
    await list.updateFeed(key, changes);
    return key;
  });
}

export async function remove(session: Session, feed: string, { forget }: { forget?: boolean }): Promise<ExitCode> {
  const key = await withList(session, 'Storing the change', async (list) => {
    const listed = await list.feedId(feed);
    if (listed !== undefined) await list.removeFeed(listed, { forget });
    else if ((await list.list()).some(({ url }) => url === feed))
      throw usageError('Several feeds have that URL. Give an id');
    return listed;
  });
  const { terminal } = session;
  terminal.result({ result: key === undefined ? 'absent' : 'removed', feed: key ?? null }, () =>
    terminal.line(key === undefined ? 'No feed of the list has that id or URL; nothing changed' : `Removed ${key}`),
  );
  return EXIT.ok;
}

export function pauseOrResume(session: Session, method: 'pause' | 'resume', feed?: string): Promise<ExitCode> {
  return change(session, method === 'pause' ? 'Paused' : 'Resumed', async (list) => {
    const key = feed === undefined ? undefined : await keyOf(list, feed);
    await list[method](key);
    return key;
  });
}

export function reset(session: Session, feed: string, flags: Pick<FeedFlags, 'startFrom'>): Promise<ExitCode> {
  const { startFrom } = feedOptionsOf(flags);
  return change(session, 'Reset', async (list) => {
    const key = await keyOf(list, feed);
    await list.resetFeed(key, { startFrom });
    return key;
  });
}

export async function poll(session: Session, feed?: string): Promise<ExitCode> {
  return showPolls(session, await withList(session, 'Waiting for the polls', (list) => list.pollOnce(feed)));
}

export function showFeeds(terminal: Terminal, feeds: readonly FeedConfig[]): void {
  const rows = feeds.map(({ id, url, topic, labels = {}, ...others }) => [
    ...[id, url, topic],
    Object.entries(labels)
      .map((pair) => pair.join('='))
      .join(', '),
    Object.entries(others)
      .map(([name, value]) => `${name}=${value === Infinity ? value : JSON.stringify(value)}`)
      .join(' '),
  ]);
  terminal.table(['ID', 'URL', 'TOPIC', 'LABELS', 'OPTIONS'], rows);
  terminal.line(count(feeds.length, 'feed'));
}

export async function list(session: Session): Promise<ExitCode> {
  const feeds = await withList(session, 'Reading the list', (list) => list.list());
  session.terminal.result(feeds, () => showFeeds(session.terminal, feeds));
  return EXIT.ok;
}

export async function exportList(session: Session): Promise<ExitCode> {
  const { terminal } = session;
  const [feeds, { name: title, publicParams, secretParams }] = await withList(
    session,
    'Reading the list',
    async (list, config) => [await list.export(), config] as const,
  );
  terminal.result(feeds, () => {
    terminal.document(toOpml(feeds, { title, publicParams, secretParams }));
    const hasMore = ({ url, paused, inline, labels: { folder, ...labels } = {}, ...options }: ExportedFeed) =>
      Object.keys({ ...labels, ...options }).length > 0;
    const cut = feeds.filter(hasMore).length;
    if (cut > 0)
      terminal.note(`OPML holds only URLs and folders. --json keeps the other options of ${count(cut, 'feed')}`);
  });
  return EXIT.ok;
}
