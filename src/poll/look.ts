// A look at a feed for `explain` or `resend`. It is no poll: it changes no state or status, and emits nothing.
import type { Feed } from '../config/feed.js';
import type { Settings } from '../config/resolve.js';
import type { FeedState } from '../dedupe/index.js';
import type { Fetcher, FetchReply, FetchRequest } from '../fetch/types.js';
import { unlessAborted } from '../runtime/deadline.js';
import { RssSourceError } from '../runtime/errors.js';
import type { Scheduler } from '../schedule/scheduler.js';
import { FeedDocument } from './feed-document.js';
import { goneError, pauseHost } from './poll-feed.js';

export interface LookParts {
  settings: Pick<Settings, 'format'>;
  fetcher: Fetcher;
  /** Absent where the feed is not polled. Its host's pause is then the one in its state. */
  scheduler?: Scheduler;
}

/** Fetches the whole document. Rejects with no request if a poll would make none, a pause of the feed aside. */
export async function lookAt(feed: Feed, state: FeedState, parts: LookParts, signal: AbortSignal) {
  const { settings, fetcher, scheduler } = parts;
  const { publicUrl: url, host, problem } = feed;
  if (problem) throw new RssSourceError('config', problem, { url });
  if (state.goneAt !== undefined) throw goneError(feed);

  // It reserves no memory, since it must answer while an outage has filled the buffer.
  async function request(page?: FetchRequest['page']): Promise<FetchReply> {
    const slot = scheduler && (await unlessAborted(scheduler.hosts.page(host, false, false), signal));
    try {
      const now = Date.now();
      const until = (scheduler ? scheduler.retryAfter.get(host, now) : state.retryAt) ?? 0;
      if (until > now) {
        const message = `The host of ${url} has asked for a pause until ${new Date(until).toISOString()}`;
        throw new RssSourceError('http', message, { url, retryAfterMs: until - now });
      }
      return await fetcher.fetch({ feed, page, signal }).catch((error: RssSourceError) => {
        if (scheduler) pauseHost(scheduler, feed, error);
        throw error;
      });
    } finally {
      slot?.release();
    }
  }

  const context = { feed, format: settings.format, signal };
  return new FeedDocument(await request(), context, undefined, (older, from) => request({ url: older, from }));
}
