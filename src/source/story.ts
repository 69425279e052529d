// A source's `explain` and `resend`: here if the feed is this task's, and otherwise as any other process does them.

import { unknownFeed } from '../list/list.js';
import { newId } from '../list/records.js';
import {
  explainThroughOwner,
  explainWithoutOwner,
  itemNamed,
  keyOf,
  resendThroughOwner,
  selectionOf,
} from '../list/story.js';
import { explainOwn, explainStored, PAUSED } from '../poll/explain.js';
import type { PolledFeed } from '../poll/polled-feed.js';
import { resendOwn } from '../poll/resend.js';
import { RssSourceError } from '../runtime/errors.js';
import type { ItemStory, ResendOptions, ResendResult } from '../types/story.js';
import type { Lifecycle } from './lifecycle.js';
import { notOurs } from './on-demand.js';

/** Reads the list only for a name that it lacks, so that an owner answers through an outage. */
async function knownKeyOf({ follower: { list }, signal }: Lifecycle, name: string): Promise<string> {
  signal.throwIfAborted();
  return list.find(name) ?? keyOf(list, name);
}

async function polledFeed({ follower, feeds }: Lifecycle, key: string): Promise<PolledFeed> {
  await follower.caughtUp();
  const feed = feeds.get(key);
  if (!feed) throw unknownFeed(key);
  return feed;
}

export async function explainItem(task: Lifecycle, name: string, idOrLink: string): Promise<ItemStory> {
  const { stages, follower, signal } = task;
  const { list } = follower;
  const { log } = list.editor;
  const [item, key] = [itemNamed(idOrLink), await knownKeyOf(task, name)];
  // To open a source with the Kafka store would take feeds from the other processes.
  const mayOwn = !log || log.task !== undefined;
  if (mayOwn && !task.isOpen) await task.whenOpen(async () => {});
  const polled = mayOwn ? await polledFeed(task, key) : undefined;
  const own = polled?.owned && (await explainOwn(polled, item, stages, signal));
  if (own) return own;
  if (polled && !log) {
    const stored = await stages.committer.calls.load(polled.key);
    return explainStored(
      { feed: polled.feed, stored, halted: polled.paused ? PAUSED : undefined },
      item,
      stages,
      signal,
    );
  }
  await list.editor.catchUp();
  const [told, feed] = [log && (await explainThroughOwner(log, key, item)), list.feed(key)];
  if (!feed) throw unknownFeed(name);
  return told ?? explainWithoutOwner({ feed, paused: list.isPaused(key) }, item, stages, signal);
}

export async function resendItems(task: Lifecycle, name: string, options: ResendOptions): Promise<ResendResult> {
  const { list } = task.follower;
  const { log } = list.editor;
  const [selection, key] = [selectionOf(options), await knownKeyOf(task, name)];
  return task.whenOpen(async () => {
    if (log) return resendThroughOwner(list, log, key, selection);
    const feed = await polledFeed(task, key);
    if (!feed.owned) throw notOurs(task, key, 'resend');
    const result = await resendOwn(feed, { id: newId(), selection }, task.stages, task.signal);
    if (result instanceof RssSourceError) throw result;
    if (!result)
      throw new RssSourceError('stopped', 'The resend ended early, since the feed was paused, reset or removed');
    return result;
  });
}
