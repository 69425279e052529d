import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { feedSchema } from '../config/entry-points.js';
import type { ExportedFeed, FeedList } from '../feeds/index.js';
import type { FeedConfig, FeedListConfig, FleetFeedStatus, RssSourceConfig } from '../index.js';
import { createFeedList } from '../list/remote.js';
import { DAY } from '../runtime/clock.js';
import { loadConfig } from './config.js';
import { type FeedFlags, feedOptionsOf } from './feed-options.js';
import { showPolls } from './polls.js';
import { nameOf, type SelectionFlags, select, selects } from './selection.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count, type Progress, type Terminal } from './terminal.js';

const POLLS_AT_ONCE = 32;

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

/** What a command has done to a feed, or to all if it has no key. */
interface Outcome {
  feed?: string;
  result: string;
  text: string;
}

type Change = (list: FeedList, keys: string[]) => Promise<Outcome[]>;

const outcome = (done: string, feed?: string, more = ''): Outcome => ({
  feed,
  result: done.toLowerCase(),
  text: `${done} ${feed ?? 'all feeds'}${more}`,
});

/** Calls that are made together share their writes. */
const each =
  (done: string, call: (list: FeedList, key: string) => Promise<void>): Change =>
  (list, keys) =>
    Promise.all(keys.map((key) => call(list, key).then(() => outcome(done, key))));

/** Makes one change, and says what it did. */
async function changeOne(session: Session, work: (list: FeedList) => Promise<Outcome | undefined>): Promise<ExitCode> {
  const { result, feed = null, text } = (await withList(session, 'Storing the change', work)) as Outcome;
  session.terminal.result({ result, feed }, () => session.terminal.line(text));
  return EXIT.ok;
}

/** Changes the named feed or the selected ones, never all. */
async function change(session: Session, feed: string | undefined, flags: SelectionFlags, work: Change) {
  if (!selects(flags, feed)) {
    if (feed === undefined) throw usageError('Name a feed, or select with --label, --failing or --failing-for');
    return changeOne(session, async (list) => (await work(list, [await keyOf(list, feed)]))[0]);
  }
  const { terminal } = session;
  const [outcomes, exitCode] = await withList(session, 'Storing the changes', async (list, config) => {
    const { feeds, exitCode } = await select(session, list, config, flags);
    return [await work(list, feeds.map(nameOf)), exitCode] as const;
  });
  terminal.result(
    outcomes.map(({ result, feed }) => ({ result, feed })),
    () => {
      for (const { text } of outcomes) terminal.line(text);
      if (outcomes.length === 0) terminal.line('No feed was selected; nothing changed');
    },
  );
  return exitCode;
}

/** Runs a change, and warns if it was to feeds that a process will put back as its config has them. */
export async function warningOfConfig<T>({ terminal }: Session, list: FeedList, work: () => Promise<T>) {
  const { configured } = await list.marks();
  const listed = async () => new Map((await list.list()).map((feed) => [nameOf(feed), feed]));
  const [before, result, after] = [await listed(), await work(), await listed()];
  const undone = [...configured].filter((key) => !isDeepStrictEqual(before.get(key), after.get(key)));
  const which = undone.length === 1 ? `${undone[0]} is` : `${undone.length} of these feeds are`;
  if (undone.length > 0) {
    terminal.note(
      `Warning: ${which} in the config's feeds, so the next process that starts will undo this. Change the config too`,
    );
  }
  return result;
}

export function add(session: Session, url: string, flags: FeedFlags): Promise<ExitCode> {
  const feed = { ...feedOptionsOf(flags), url };
  return changeOne(session, async (list) => {
    await list.addFeed(feed);
    return outcome('Added', (await list.feedId(feed.id ?? url)) ?? url);
  });
}

export function update(session: Session, feed: string, flags: FeedFlags & { unset?: string[] }): Promise<ExitCode> {
  const { unset = [] } = flags;
  const changes: Record<string, unknown> = feedOptionsOf(flags);
  if (Object.keys(changes).length + unset.length === 0) throw usageError('Give an option to change');
  if (!unset.every((name) => /^labels\../.test(name) || Object.hasOwn(feedSchema.shape, name))) {
    throw usageError('--unset takes the name of a feed option, such as pollIntervalMs, or labels.<name>');
  }
  return changeOne(session, async (list) => {
    const key = await keyOf(list, feed);
    const unsetLabels = unset.flatMap((name) => /^labels\.(.+)/.exec(name)?.[1] ?? []);
    if (flags.label || unsetLabels.length > 0) {
      const current = (await list.list()).find((listed) => nameOf(listed) === key);
      const labels = Object.entries({ ...current?.labels, ...Object(changes.labels) });
      const kept = labels.filter(([name]) => !unsetLabels.includes(name));
      changes.labels = kept.length > 0 ? Object.fromEntries(kept) : undefined;
    }
    for (const name of unset) if (!name.startsWith('labels.')) changes[name] = undefined;
    await warningOfConfig(session, list, () => list.updateFeed(key, changes));
    return outcome('Updated', key);
  });
}

export function remove(session: Session, feed: string | undefined, flags: SelectionFlags & { forget?: boolean }) {
  const removeEach = each('Removed', (list, key) => list.removeFeed(key, { forget: flags.forget }));
  const work: Change = (list, keys) => warningOfConfig(session, list, () => removeEach(list, keys));
  if (selects(flags, feed) || feed === undefined) return change(session, feed, flags, work);
  return changeOne(session, async (list) => {
    const key = await list.feedId(feed);
    if (key !== undefined) return (await work(list, [key]))[0];
    if ((await list.list()).some(({ url }) => url === feed))
      throw usageError('Several feeds have that URL. Give an id');
    return { result: 'absent', text: 'No feed of the list has that id or URL; nothing changed' };
  });
}

export function pause(session: Session, feed: string | undefined, flags: SelectionFlags): Promise<ExitCode> {
  if (feed === undefined && !selects(flags))
    return changeOne(session, (list) => list.pause().then(() => outcome('Paused')));
  return change(
    session,
    feed,
    flags,
    each('Paused', (list, key) => list.pause(key)),
  );
}

/** What resuming this feed by its name ends, beside a pause. */
function holdsOf({ state, hostPausedUntil, failingSince }: FleetFeedStatus): string[] {
  const isDead = state !== 'gone' && Date.now() - Date.parse(failingSince ?? '') >= 7 * DAY;
  return [
    ...(state === 'gone' ? ['it is tried again after its 410'] : []),
    ...(isDead ? ['it is tried now, after a week or more of failures'] : []),
    ...(hostPausedUntil ? [`its host's pause until ${hostPausedUntil} is lifted`] : []),
  ];
}

const resumeEach: Change = async (list, keys) => {
  const [{ paused }, { feeds }] = await Promise.all([list.marks(), list.status()]);
  const rows = new Map(feeds.map((row) => [nameOf(row), row]));
  await Promise.all(keys.map((key) => list.resume(key)));
  return keys.map((feed) => {
    const row = rows.get(feed);
    const holds = row ? holdsOf(row) : [];
    if (paused.has(feed) || holds.length > 0)
      return outcome('Resumed', feed, holds.map((hold) => `; ${hold}`).join(''));
    if (row?.owner) return { feed, result: 'unchanged', text: `${feed} was not paused; nothing changed` };
    const text = `${feed} was not paused, and no process answered for it. Its next owner will overlook a 410 or its host's pause`;
    return { feed, result: 'requested', text };
  });
};

export function resume(session: Session, feed: string | undefined, flags: SelectionFlags): Promise<ExitCode> {
  if (feed !== undefined || selects(flags)) return change(session, feed, flags, resumeEach);
  return changeOne(session, async (list) => {
    const [{ paused, allPaused }, { feeds }] = await Promise.all([list.marks(), list.status()]);
    await list.resume();
    const held = feeds.filter(({ state, hostPausedUntil }) => state === 'gone' || hostPausedUntil).length;
    const rest =
      held > 0 ? `. A 410 or a host's pause still holds ${count(held, 'feed')}; name or select a feed to end that` : '';
    if (allPaused) return outcome('Resumed', undefined, rest);
    if (paused.size === 0) return { result: 'unchanged', text: `No feed was paused; nothing changed${rest}` };
    return { result: 'resumed', text: `Resumed ${count(paused.size, 'feed')}${rest}` };
  });
}

export function reset(
  session: Session,
  feed: string | undefined,
  flags: SelectionFlags & Pick<FeedFlags, 'startFrom'>,
) {
  const { startFrom } = feedOptionsOf({ startFrom: flags.startFrom });
  return change(
    session,
    feed,
    flags,
    each('Reset', (list, key) => list.resetFeed(key, { startFrom })),
  );
}

export async function poll(session: Session, feed: string | undefined, flags: SelectionFlags): Promise<ExitCode> {
  const isSelection = selects(flags, feed);
  const [results, exitCode] = await withList(session, 'Waiting for the polls', async (list, config) => {
    if (!isSelection) return [await list.pollOnce(feed), EXIT.ok] as const;
    const { feeds, exitCode } = await select(session, list, config, flags);
    return [(await pLimit(POLLS_AT_ONCE).map(feeds, (each) => list.pollOnce(nameOf(each)))).flat(), exitCode] as const;
  });
  return showPolls(session, results) || (results.some(({ status }) => status === 'deferred') ? EXIT.failed : exitCode);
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

export async function list(session: Session, flags: SelectionFlags): Promise<ExitCode> {
  const { feeds, exitCode } = await withList(session, 'Reading the list', (list, config) =>
    select(session, list, config, flags),
  );
  session.terminal.result(feeds, () => showFeeds(session.terminal, feeds));
  return exitCode;
}

export async function exportList(session: Session, flags: SelectionFlags): Promise<ExitCode> {
  const { terminal } = session;
  const [selected, exported, { name: title, publicParams, secretParams }] = await withList(
    session,
    'Reading the list',
    async (list, config) => [await select(session, list, config, flags), await list.export(), config] as const,
  );
  const { toOpml } = await import('../feeds/index.js');
  const keys = new Set(selected.feeds.map(nameOf));
  const feeds = exported.filter((feed) => keys.has(nameOf(feed)));
  terminal.result(feeds, () => {
    terminal.document(toOpml(feeds, { title, publicParams, secretParams }));
    const hasMore = ({ url, paused, inline, labels: { folder, ...labels } = {}, ...options }: ExportedFeed) =>
      Object.keys({ ...labels, ...options }).length > 0;
    const cut = feeds.filter(hasMore).length;
    if (cut > 0)
      terminal.note(`OPML holds only URLs and folders. --json keeps the other options of ${count(cut, 'feed')}`);
  });
  return selected.exitCode;
}
