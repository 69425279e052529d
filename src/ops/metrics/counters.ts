import type { RssSource } from '../../types/source.js';
import { listen } from '../attach.js';
import type { Instruments } from './instruments.js';

const DURATION_BUCKETS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const LAG_BUCKETS = [0.01, 0.1, 1, 5, 15, 30, 60, 120, 300, 900, 3600];

const OUTCOMES = ['changed', 'unchanged', 'failed', 'deferred'];
const POLL_ERRORS = [
  'http',
  'auth',
  'timeout',
  'network',
  'tls',
  'blocked',
  'too-large',
  'parse',
  'transform',
  'config',
];
const PING_OUTCOMES = [
  'accepted',
  'forwarded',
  'dropped',
  'ended',
  'unknown',
  'unsigned',
  'bad-signature',
  'too-large',
];
const SKIP_REASONS = ['incomplete', 'too-large', 'invalid', 'unreadable', 'transform'];
const ARTICLE_OUTCOMES = [
  'ok',
  'no-link',
  'no-article',
  'paywall',
  'robots',
  'not-html',
  'unreadable',
  'too-large',
  'timeout',
  'network',
  'tls',
  'blocked',
  'http',
];
const WARNINGS = [
  'encoding',
  'date',
  'moved',
  'gone',
  'feed-lists',
  'offsets',
  'restless',
  'validators',
  'behind',
  'host-paused',
  'hub',
  'no-feeds',
];

/** Counts the source's events. Returns the function that ends it. */
export function countEvents(source: RssSource, instruments: Instruments): () => void {
  const own = { source: source.name };
  function counter(name: string, help: string, label?: string, values: string[] = ['']) {
    const add = instruments.counter({ name, help, labelNames: label ? ['source', label] : ['source'] });
    const count = (value = '', amount = 1) => add(label ? { ...own, [label]: value } : own, amount);
    // A series that first appears at 1 shows no increase, and its first event would raise no alert.
    for (const value of values) count(value, 0);
    return count;
  }
  function histogram(name: string, help: string, buckets: number[]) {
    const observe = instruments.histogram({ name, help, labelNames: ['source'] }, buckets);
    return (ms: number) => observe(own, Math.max(0, ms) / 1000);
  }

  const polls = counter('rss_polls_total', 'Polls, by outcome.', 'outcome', OUTCOMES);
  const pollErrors = counter(
    'rss_poll_errors_total',
    'Failed polls and transforms, by error code.',
    'code',
    POLL_ERRORS,
  );
  const items = counter('rss_items_total', 'Records committed.', 'change', ['new', 'updated']);
  const skips = counter('rss_skipped_total', 'Items that cannot be delivered.', 'reason', SKIP_REASONS);
  const filtered = counter('rss_filtered_total', 'Items that a transform filtered out.');
  const articles = counter('rss_articles_total', 'Full articles, by outcome.', 'outcome', ARTICLE_OUTCOMES);
  const warnings = counter('rss_warnings_total', 'Warnings, by code.', 'code', WARNINGS);
  const pings = counter('rss_pings_total', 'Pings from WebSub hubs, by outcome.', 'outcome', PING_OUTCOMES);
  const gaps = counter('rss_gaps_total', 'Times that items may have rolled off a feed unseen.');
  const deliveryErrors = counter('rss_delivery_errors_total', 'Failures of the sink, the store or the health check.');
  const bytes = counter('rss_fetched_bytes_total', 'Bytes fetched, unpacked.');
  const fetchTime = histogram('rss_fetch_duration_seconds', 'Time that a poll spent fetching.', DURATION_BUCKETS);
  const commitTime = histogram('rss_commit_duration_seconds', 'Time that a commit took.', DURATION_BUCKETS);
  const lag = histogram('rss_schedule_lag_seconds', 'How long after it fell due a poll began.', LAG_BUCKETS);

  return listen(source, {
    poll({ status }, stats) {
      polls(status);
      bytes('', stats.bytes);
      lag(stats.lagMs);
      if (stats.fetchMs > 0) fetchTime(stats.fetchMs);
    },
    feedError: ({ code }) => pollErrors(code),
    item: (record, { headers } = record) => items(headers['rss.change']),
    skipped: ({ reason }) => skips(reason),
    filtered: () => filtered(),
    article: ({ outcome }) => articles(outcome),
    warning: ({ code }) => warnings(code),
    ping: ({ outcome }) => pings(outcome),
    gap: () => gaps(),
    deliveryError: () => deliveryErrors(),
    commit: ({ durationMs }) => commitTime(durationMs),
  });
}

export function countEachFeed(source: RssSource, instruments: Instruments): () => void {
  const counter = (name: string, help: string, ...labels: string[]) =>
    instruments.counter({ name, help, labelNames: ['source', 'feed', ...labels] });
  const polls = counter('rss_feed_polls_total', 'Polls of a feed, by outcome.', 'outcome');
  const items = counter('rss_feed_items_total', 'Records of a feed committed.');
  return listen(source, {
    poll({ status }, { feed }) {
      polls({ source: source.name, feed, outcome: status }, 1);
      items({ source: source.name, feed }, 0);
    },
    item: (record, { value: { feed } } = record) => items({ source: source.name, feed: feed.id ?? feed.url }, 1),
  });
}
