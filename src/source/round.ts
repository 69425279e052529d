import type { PolledFeed } from '../poll/polled-feed.js';
import type { Stages } from '../poll/stages.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import type { PollResult } from '../types/events.js';
import type { HealthMonitor } from './health.js';

/** In their own order; but a host that limits its requests would take the same few each time, so its feeds are shuffled. */
function inFairOrder(feeds: readonly PolledFeed[]): Iterable<[index: number, feed: PolledFeed]> {
  const limiting = new Set(feeds.filter(({ wasLimited }) => wasLimited).map(({ feed }) => feed.host));
  if (limiting.size === 0) return feeds.entries();
  const places = feeds.map(({ feed }, index) => (limiting.has(feed.host) ? Math.random() * feeds.length : index));
  return [...feeds.entries()].sort(([a], [b]) => (places[a] as number) - (places[b] as number));
}

/**
 * Polls the feeds now, and resolves once all is committed. It rejects as soon as the sink or store hangs, and in a
 * running source as soon as one fails, since that is tried again for as long as it takes; the polls go on.
 */
export async function pollAll(feeds: readonly PolledFeed[], stages: Stages<HealthMonitor>): Promise<PollResult[]> {
  const { scheduler, committer, health, budget } = stages;
  const results = new Array<PollResult>(feeds.length);
  let failure = health.stall;
  let left = failure ? 0 : feeds.length;
  let finish = () => {};
  const finished = new Promise<void>((resolve) => {
    finish = resolve;
  });
  // With no retries in the background, nothing would make room for the polls that remain.
  const stuck = () => failure !== undefined && !scheduler.running && committer.isOutage && budget.contended;
  const cancelIfStuck = () => {
    if (!stuck()) return;
    for (const feed of feeds) feed.cancel();
    finish();
  };
  const subscriptions = [
    budget.onChange(cancelIfStuck),
    health.onFailure((error, stalled) => {
      failure ??= error;
      if (scheduler.running || stalled) finish();
      cancelIfStuck();
    }),
  ];
  for (const [index, feed] of inFairOrder(feeds)) {
    if (sliceSpent()) await nextSlice();
    feed.pollNow((result, undelivered) => {
      results[index] = result;
      if (undelivered) failure ??= result.error;
      if (--left === 0) finish();
    });
  }
  cancelIfStuck();
  if (left > 0) await finished;
  for (const end of subscriptions) end();
  if (failure) throw failure;
  return results;
}
