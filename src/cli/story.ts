// The commands `explain` and `feeds resend`.

import { createRssSource, type FeedList, type FeedListConfig, type ItemOutcome, type ResendOptions } from '../index.js';
import { createFeedList } from '../list/remote.js';
import { loadConfig } from './config.js';
import { keyOf, withList } from './feeds.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count } from './terminal.js';

const RESEND = 'To send it, correct the cause and run "feeds resend"';

const MEANINGS: Record<ItemOutcome, string | undefined> = {
  sent: 'Its last version is committed',
  filtered: RESEND,
  skipped: RESEND,
  held: 'To send it now, run "feeds resend"',
  waiting: '"status <feed>" shows what holds the feed up',
  'before-start': 'startFrom left it out. To send it, run "feeds resend"',
  unknown: 'It is neither remembered nor in the feed. "feeds resend" also looks on older pages',
};

export async function explain(session: Session, feed: string, item: string): Promise<ExitCode> {
  const { terminal } = session;
  const loaded = await loadConfig(session);
  const config = { ...loaded, logger: loaded.logger ?? terminal.logger('warn') };
  // A config with a store of its own has no feed list, so a source that polls nothing reads that store.
  const reader = config.offsetStore ? createRssSource(config) : createFeedList(config as FeedListConfig);
  const story = await session
    .wait('Looking at the feed', () => reader.explain(feed, item))
    .finally(() => ('stop' in reader ? reader.stop() : reader.close()));
  const { outcome, inFeed, reason } = story;
  terminal.result(story, () =>
    terminal.fields({ Outcome: outcome, 'In feed': inFeed ? 'yes' : 'no', Reason: reason, Note: MEANINGS[outcome] }),
  );
  return EXIT.ok;
}

export async function resend(session: Session, feed: string, items: string[], { outcome }: { outcome?: string }) {
  const { terminal } = session;
  if (items.length > 0 === (outcome !== undefined)) throw usageError('Give either ids or links, or --outcome');
  const options = (outcome === undefined ? { items } : { outcome }) as ResendOptions;
  const work = async (list: FeedList) => list.resend(await keyOf(list, feed), options);
  const result = await withList(session, "Waiting for the feed's owner", work);
  terminal.result(result, () => {
    terminal.line(`Found ${count(result.found, 'item')} to send again`);
    if (result.missing > 0)
      terminal.line(`Missing from the feed and its older pages: ${count(result.missing, 'item')}`);
  });
  return result.missing > 0 ? EXIT.failed : EXIT.ok;
}
