import { type FeedState, NO_STATE, stateAt } from '../dedupe/index.js';
import type { ItemName } from '../dedupe/names.js';
import { type StoryInput, storyOf } from '../dedupe/story.js';
import { decodeState, schemeOf } from '../legacy/index.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { runInSlices } from '../runtime/slices.js';
import type { ItemStory } from '../types/story.js';
import { type LookParts, lookAt } from './look.js';
import type { PolledFeed } from './polled-feed.js';

export { type ItemName, nameOf } from '../dedupe/names.js';

interface Subject extends Omit<StoryInput, 'items' | 'state'> {
  /** As it is at the time of the call. */
  state(): FeedState;
  /** Why no poll is coming, if none is. */
  halted: string | undefined;
}

export const PAUSED = 'The feed is paused';

async function explain(subject: Subject, name: ItemName, parts: LookParts, signal: AbortSignal): Promise<ItemStory> {
  const { feed, state, halted } = subject;
  let items: StoryInput['items'];
  let unread: string | undefined;
  try {
    items = (await (await lookAt(feed, state(), parts, signal)).read(schemeOf(state()))).items;
  } catch (error) {
    signal.throwIfAborted();
    unread = `The feed was not read now, so this is from its state alone: ${messageOf(error)}`;
  }
  const told = storyOf(name, { ...subject, state: state(), items }, Date.now());
  const { outcome, inFeed, reason: own } = await runInSlices(told, signal);
  const reason = [own, outcome === 'waiting' && halted, unread].filter(Boolean).join('. ');
  return { outcome, inFeed, ...(reason && { reason }) };
}

/** In the feed's owner, which also knows what is in memory. Gives nothing if the feed is handed over meanwhile. */
export async function explainOwn(polled: PolledFeed, name: ItemName, parts: LookParts, signal: AbortSignal) {
  const outbox = await polled.load();
  if (outbox instanceof RssSourceError) throw outbox;
  if (!outbox) return undefined;
  const { feed, paused } = polled;
  const subject = { feed, state: () => outbox.state, waitOf: (item: number) => outbox.waitOf(item) };
  const story = await explain({ ...subject, halted: paused ? PAUSED : undefined }, name, parts, signal);
  return outbox.isClosed ? undefined : story;
}

/** In any other process, from what the store holds. */
export function explainStored(
  { feed, stored, halted }: Pick<Subject, 'feed' | 'halted'> & { stored: string | undefined },
  name: ItemName,
  { settings, fetcher }: LookParts,
  signal: AbortSignal,
): Promise<ItemStory> {
  const state = stateAt(stored === undefined ? NO_STATE : decodeState(stored, feed.publicUrl), feed.address);
  return explain({ feed, state: () => state, halted }, name, { settings, fetcher }, signal);
}
