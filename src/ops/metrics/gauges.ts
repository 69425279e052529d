import type { RssSource } from '../../types/source.js';
import type { FeedStatus, SourceStatus } from '../../types/status.js';
import type { Instruments, Labels, Reading } from './instruments.js';

const seconds = (time: string | null) => (time === null ? undefined : Date.parse(time) / 1000);

/** Reads the source's status at each collection. Returns the functions that end it. */
export function gaugeStatus(source: RssSource, instruments: Instruments, perFeed: boolean): (() => void)[] {
  // `status()` walks every feed, so the gauges of one collection share one.
  let shared: SourceStatus | undefined;
  function status(): SourceStatus {
    if (!shared) queueMicrotask(() => (shared = undefined));
    shared ??= source.status();
    return shared;
  }
  const gauge = (name: string, help: string, labels: string[], read: () => [Labels, number | undefined][]) =>
    instruments.gauge({ name, help, labelNames: ['source', ...labels] }, () =>
      read().flatMap(([own, value]): Reading[] =>
        value === undefined ? [] : [[{ source: source.name, ...own }, value]],
      ),
    );
  const count = (test: (feed: FeedStatus) => boolean) => status().feeds.filter(test).length;
  const latest = (field: 'lastItemAt' | 'lastSuccessAt') =>
    status().feeds.reduce((max, feed) => Math.max(max, seconds(feed[field]) ?? 0), 0) || undefined;
  const feedGauge = (name: string, help: string, read: (feed: FeedStatus) => number | undefined) =>
    gauge(name, help, ['feed'], () => status().feeds.map((feed) => [{ feed: feed.id ?? feed.url }, read(feed)]));

  const gauges = [
    gauge('rss_up', '1 while the source runs and can deliver.', [], () => [[{}, status().health === 'down' ? 0 : 1]]),
    gauge('rss_feeds', 'Feeds of this process, by state.', ['state'], () =>
      ['active', 'paused', 'gone'].map((state) => [{ state }, count((feed) => feed.state === state)]),
    ),
    gauge('rss_push_feeds', 'Feeds with a WebSub hub, by the state of their subscription.', ['state'], () =>
      ['pending', 'active', 'proven', 'failed'].map((state) => [{ state }, count(({ push }) => push?.state === state)]),
    ),
    gauge('rss_failing_feeds', 'Active feeds whose last poll failed.', [], () => [
      [{}, count((feed) => feed.state === 'active' && feed.consecutiveFailures > 0)],
    ]),
    gauge('rss_retrying_items', 'Items that wait for another try of a transform that failed.', [], () => [
      [{}, status().feeds.reduce((sum, feed) => sum + feed.retrying, 0)],
    ]),
    gauge('rss_buffered_records', 'Records that wait for the sink.', [], () => [[{}, status().buffer.records]]),
    gauge('rss_buffer_bytes', 'Memory taken by documents and waiting records.', [], () => [
      [{}, status().buffer.bytes],
    ]),
    gauge('rss_buffer_max_bytes', 'The limit at which fetching slows down.', [], () => [
      [{}, status().buffer.maxBytes],
    ]),
    gauge('rss_last_item_timestamp_seconds', 'When a record was last written.', [], () => [[{}, latest('lastItemAt')]]),
    gauge('rss_last_success_timestamp_seconds', 'When a poll last succeeded.', [], () => [
      [{}, latest('lastSuccessAt')],
    ]),
  ];
  if (!perFeed) return gauges;
  return gauges.concat(
    feedGauge('rss_feed_consecutive_failures', 'Polls that have failed in a row.', (feed) => feed.consecutiveFailures),
    feedGauge('rss_feed_last_item_timestamp_seconds', 'When a record of a feed was last written.', (feed) =>
      seconds(feed.lastItemAt),
    ),
    feedGauge('rss_feed_last_success_timestamp_seconds', 'When a poll of a feed last succeeded.', (feed) =>
      seconds(feed.lastSuccessAt),
    ),
  );
}
