// Polls one feed with a real source that writes to memory, and says what is odd about it.
import { confineFeed, resolveConfig, tokenLikeParts } from '../config/entry-points.js';
import {
  createRssSource,
  type FeedConfig,
  type FeedRecord,
  type FeedStatus,
  type FetchedDocument,
  type Habit,
  type PollResult,
  type RssSource,
  type RssSourceError,
  type RssSourceOptions,
} from '../index.js';
import { DAY, HOUR } from '../runtime/clock.js';
import { type DocumentFacts, factsOf } from '../source/inspect.js';
import { createMemoryOffsetStore, createMemorySink } from '../testing/index.js';
import { duration } from './feed-options.js';
import { count } from './terminal.js';

export interface Oddity {
  code: string;
  message: string;
}

/** What a feed showed when it was polled twice. */
export interface Trial extends Partial<Pick<DocumentFacts, 'title' | 'type' | 'encoding'>> {
  url: string;
  items: number;
  bytes: number;
  /** The HTTP status of the second request. */
  askedAgain: number | null;
  /** Absent if the feed links to none. */
  olderPage?: 'readable' | 'unreadable' | 'not tried';
  /** The WebSub hub that `push` would subscribe at. */
  hub?: string;
  oddities: Oddity[];
  /** Oldest first. */
  records: FeedRecord[];
}

/** The config of a source less all that says where records and state go. */
export type TrialConfig = Omit<RssSourceOptions, 'feeds' | 'kafka' | 'sink' | 'offsetStore' | 'transaction' | 'tasks'>;

const VALIDATORS = ['ETag', 'Last-Modified'];
const CLOCK_SKEW_MS = HOUR;
const QUIET_MS = 90 * DAY;

export const HABITS: Record<Habit, string> = {
  'shared-ids': 'Different items share an id or a link; they are told apart by link, title and date',
  'rewritten-ids': 'Items come back under other ids; they are known by their words and dates',
  'old-versions': 'Items go back to earlier versions, as from a stale cache; those are held back',
  restless: 'An item is edited so often that an edit is sent once it has stood for five minutes, or once an hour',
  pinned: 'An item stays while the others roll past it',
  batches: 'The feed stands still and then replaces all its items, which is no gap unless polls were missed',
  'wrong-last-modified': 'Last-Modified is in the future or far older than the items, so it is not sent back',
  'stuck-validators': 'The feed had news under an unchanged ETag or Last-Modified, which is no longer sent back',
};

const inMemory = (config: TrialConfig, feed: FeedConfig) => ({
  ...config,
  feeds: [feed],
  // Has the source look for a hub. It calls none, since it is never started.
  push: { url: 'http://callback.invalid/', secret: 'no hub is given this' },
  sink: createMemorySink(),
  offsetStore: createMemoryOffsetStore(),
});

/** The feed with the source's options and its profile laid under its own. Throws if any is wrong. */
export function resolved(config: TrialConfig, feed: FeedConfig) {
  return resolveConfig(inMemory(config, feed)).feeds[0] as ReturnType<typeof resolveConfig>['feeds'][number];
}

/** The feed as a source with these `feeds` would poll it from its stored list. Throws if it would refuse to. */
export function asStored(config: TrialConfig, feeds: RssSourceOptions['feeds'], feed: FeedConfig) {
  return confineFeed(resolved(config, feed), resolveConfig({ ...inMemory(config, feed), feeds }).settings);
}

async function withSource<T>(
  config: TrialConfig,
  feed: FeedConfig,
  signal: AbortSignal,
  work: (source: RssSource, poll: () => Promise<PollResult>, records: FeedRecord[]) => Promise<T>,
): Promise<T> {
  const options = inMemory(config, feed);
  const source = createRssSource(options);
  const stop = () => void source.stop();
  signal.throwIfAborted();
  signal.addEventListener('abort', stop);
  try {
    return await work(source, async () => (await source.pollOnce())[0] as PollResult, options.sink.records);
  } finally {
    signal.removeEventListener('abort', stop);
    await source.stop();
  }
}

function* itemOddities(records: readonly FeedRecord[], intervalMs: number): Generator<Oddity> {
  const some = (code: string, what: string, test: (record: FeedRecord) => unknown) => {
    const number = records.filter(test).length;
    return number > 0 ? [{ code, message: `${number} of ${count(records.length, 'item')}: ${what}` }] : [];
  };
  const timeOf = ({ value }: FeedRecord) => Date.parse(value.published ?? value.date ?? '');
  yield* some('date', 'no date that can be read', ({ value }) => !value.date);
  yield* some('date', 'dated in the future', (record) => timeOf(record) > Date.now() + CLOCK_SKEW_MS);
  yield* some('incomplete', 'no title', ({ value }) => !value.title);
  yield* some('incomplete', 'no link', ({ value }) => !value.link);
  yield* some('masked', 'a secret of yours is repeated, and masked', ({ headers }) => headers['rss.masked']);

  const times = records
    .map(timeOf)
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  if (times.length < 3) return;
  const spanMs = (times.at(-1) as number) - (times[0] as number);
  if (spanMs === 0) yield { code: 'date', message: 'All items have the same date' };
  else if (spanMs < 2 * intervalMs) {
    yield { code: 'paging', message: `The items span only ${duration(spanMs)}, so some may roll off between polls` };
  }
}

function* quietOddities(records: readonly FeedRecord[]): Generator<Oddity> {
  const dates = records.map(({ value }) => value.date ?? '').sort();
  const quietMs = Date.now() - Date.parse(dates.at(-1) ?? '');
  // An item without a date may be new.
  if (dates[0] && quietMs > QUIET_MS) {
    const message = `No news for ${count(Math.floor(quietMs / DAY), 'day')}: the newest item is of ${dates.at(-1)?.slice(0, 10)}`;
    yield { code: 'quiet', message };
  }
}

function* pathOddities(publicUrl: string): Generator<Oddity> {
  for (const part of tokenLikeParts(new URL(publicUrl).pathname)) {
    const advice = 'It goes into every record; if it is a secret, give the feed a publicUrl';
    yield { code: 'token', message: `The path's part that begins "${part.slice(0, 4)}" looks like a token. ${advice}` };
  }
}

function* repeatOddities(again: PollResult, status: FeedStatus, validators: string[]): Generator<Oddity> {
  if (again.error) yield { code: 'repeat', message: `A second request at once failed: ${again.error.message}` };
  else if (again.emitted > 0) {
    yield { code: 'repeat', message: `A second request at once gave ${count(again.emitted, 'more record')}` };
  } else if (status.lastHttpStatus !== 304 && !status.habits.includes('wrong-last-modified')) {
    const why =
      validators.length > 0 ? `ignores its own ${validators.join(' and ')}` : 'gives no ETag or Last-Modified';
    yield { code: 'validators', message: `The server ${why}, so each poll fetches the whole feed` };
  }
}

/** Why the first older page cannot be had, if so. */
function tryOlderPage(config: TrialConfig, feed: FeedConfig, signal: AbortSignal): Promise<string | undefined> {
  const paging = { ...feed.paging, maxPages: 1 };
  return withSource(config, { ...feed, startFrom: 'archive', paging }, signal, async (source, poll) => {
    let gap: string | undefined;
    source.on('gap', ({ message }) => {
      if (!message.includes('paging.maxPages')) gap = message.replace(/^.*? may have been missed: /, '');
    });
    return (await poll()).error?.message ?? gap;
  });
}

/** Resolves with the error if the first poll fails. */
export function tryFeed(config: TrialConfig, given: FeedConfig, signal: AbortSignal): Promise<Trial | RssSourceError> {
  const checked = resolved(config, given);
  const { http, settings, publicUrl: url } = checked;
  const promoted = http.promoteHeaders ?? [];
  const promoteHeaders = [...new Set([...promoted, ...VALIDATORS])];
  const feed: FeedConfig = { ...given, startFrom: 'current', http: { ...given.http, promoteHeaders } };

  return withSource(config, feed, signal, async (source, poll, written) => {
    const oddities: Oddity[] = [];
    const skipped = new Map<string, number>();
    let document: FetchedDocument | undefined;
    let bytes = 0;
    source.on('warning', ({ code, message }) => oddities.push({ code, message: message.replace(`${url}: `, '') }));
    source.on('skipped', ({ message }) => skipped.set(message, (skipped.get(message) ?? 0) + 1));
    source.once('document', (fetched) => (document = fetched));
    source.once('poll', (_, stats) => (bytes = stats.bytes));

    const { error } = await poll();
    if (error) return error;
    const records = [...written];
    const validators = VALIDATORS.filter((name) => records[0]?.headers[name]);
    for (const name of VALIDATORS)
      if (!promoted.includes(name)) for (const { headers } of records) delete headers[name];
    const facts = document && (await factsOf(document.body, checked, document, signal));
    const again = await poll();
    const status = source.status().feeds[0] as FeedStatus;
    const items = facts?.items ?? status.items ?? 0;

    if (!checked.disguised) oddities.push(...pathOddities(url));
    if (items === 0) oddities.push({ code: 'empty', message: 'The feed has no items' });
    for (const [reason, number] of skipped) {
      oddities.push({ code: 'skipped', message: `${count(number, 'item')} would be skipped: ${reason}` });
    }
    const unsent = items - records.length - status.skipped;
    if (unsent > 0) {
      oddities.push({
        code: 'unsent',
        message: `${count(unsent, 'item')} gave no record: exact copies, or left out by a transform`,
      });
    }
    oddities.push(...status.habits.map((code) => ({ code, message: HABITS[code] })));
    oddities.push(...itemOddities(records, settings.timing.kind === 'interval' ? settings.timing.ms : 0));
    if (status.filtered + status.skipped === 0) oddities.push(...quietOddities(records));
    // Validators are seen only on records, and not sent back if the config says so.
    const isJudged = again.error || again.emitted > 0 || (records.length > 0 && (http.conditional ?? true) === true);
    if (isJudged) oddities.push(...repeatOddities(again, status, validators));

    const isPaged = facts?.hasOlderPage && !again.error && settings.maxPages !== 0;
    const pageProblem = isPaged && (await tryOlderPage(config, given, signal));
    if (pageProblem) oddities.push({ code: 'paging', message: `Missed items could not be fetched: ${pageProblem}` });
    const untried = facts?.hasOlderPage ? 'not tried' : undefined;
    const olderPage = isPaged ? (pageProblem ? 'unreadable' : 'readable') : untried;
    const { title, type, encoding } = facts ?? {};
    return {
      url,
      title,
      type,
      encoding,
      items,
      bytes,
      askedAgain: status.lastHttpStatus,
      olderPage,
      hub: status.push?.hub,
      oddities,
      records,
    };
  });
}
