// What became of one item, by the feed's state and by what a poll of its document would do. Nothing here is stored.
import type { Feed } from '../config/feed.js';
import type { Steps } from '../runtime/slices.js';
import { cutText } from '../runtime/text.js';
import type { FeedItem } from '../types/item.js';
import type { ItemStory } from '../types/story.js';
import type { RuleFilter } from '../types/transform.js';
import { dueAt, isLastWritten, NO_HOLD, TOO_MANY_EDITS } from './edits.js';
import { type Entry, isBeforeStart, SKIP_REASONS } from './entry.js';
import { identify } from './identify.js';
import type { Item, Payload } from './item.js';
import { Memory } from './memory.js';
import { type ItemName, namesOf } from './names.js';
import { planFor } from './plan.js';
import { decodeFailed, type FeedState, modeOf } from './state.js';

/** What a change that was found waits for. */
export type Wait = 'transform' | 'retry' | 'sink';

export interface StoryInput {
  feed: Feed;
  state: FeedState;
  /** The feed's document, read in full. Absent if it cannot be had. */
  items: readonly Item[] | undefined;
  /** Absent unless this process holds the feed's changes. */
  waitOf?(item: number): Wait | undefined;
}

type Verdict = Omit<ItemStory, 'inFeed'>;

const WAITS = {
  transform: 'It waits for a transform',
  retry: 'A transform has failed on it or postponed it, and is tried again at each poll',
  sink: 'It waits for the sink',
  poll: 'It waits for the next poll',
};

const SKIPS = {
  incomplete: 'It has no title or no link',
  'too-large': 'Its record was larger than the client or the topic takes',
  invalid: 'A transform, the serializer or the key or dedupe function refused it',
  unreadable: 'It could not be read',
  transform: 'A transform kept failing on it',
};

const LONGEST_RULE = 500;

/** Only `keep` and `drop` are asked again. Any other transform may fetch pages or have side effects. */
function whyFiltered({ settings: { transforms }, redact }: Feed, place: number | undefined, item?: FeedItem): string {
  const filters = transforms as readonly Partial<RuleFilter>[];
  const ruleAt = (index: number) => {
    try {
      return item && filters[index]?.ruleAgainst?.(item);
    } catch {
      // The search could not finish.
      return undefined;
    }
  };
  // The state of an earlier release has no place.
  const index = place ? place - 1 : filters.findIndex((_, at) => ruleAt(at));
  if (index < 0) return 'A transform filtered it out';
  const [who, rule, spec] = [`Transform ${index + 1} filtered it out`, ruleAt(index), filters[index]?.spec];
  const shown = (text: string) => cutText(redact(text), LONGEST_RULE);
  if (rule) return `${who}: ${shown(rule)}`;
  if (!item || !spec) return who;
  return `${who}. That is now ${shown(spec)}, which passes the item as the feed gives it, so the rules have changed or an earlier transform changed the item`;
}

function whyHeld(entry: Entry, now: number): string {
  const why =
    entry.hold === TOO_MANY_EDITS
      ? 'It is restless: its edit is sent once it has stood for five minutes, or once an hour'
      : 'The feed has an earlier version of it, which may be a stale copy';
  return `${why}. If it stays as it is, it is due at ${new Date(dueAt(entry, now)).toISOString()}`;
}

/** For an item that has no change to send. */
function verdictOf(entry: Entry, feed: Feed, payload?: Payload): Verdict {
  const earlier = entry.neverSent ? '' : '. An earlier version was sent';
  if (entry.skipped && entry.filtered)
    return { outcome: 'filtered', reason: whyFiltered(feed, entry.cause, payload?.value) + earlier };
  if (entry.skipped) {
    const reason = payload?.skip?.reason ?? SKIP_REASONS[(entry.cause ?? 0) - 1];
    const why = reason && `${reason}: ${payload?.skip?.message ?? SKIPS[reason]}`;
    return { outcome: 'skipped', reason: (why ?? 'The release that skipped it kept no reason') + earlier };
  }
  if (entry.neverSent) return { outcome: 'filtered', reason: 'The dedupe function gave it the text of another item' };
  return { outcome: isBeforeStart(entry) ? 'before-start' : 'sent' };
}

export function* storyOf(name: ItemName, { feed, state, items, waitOf }: StoryInput, now: number): Steps<ItemStory> {
  const { settings } = feed;
  const failed = new Set(decodeFailed(state.failing ?? '').map(({ item }) => item));
  const waiting = ({ item }: Entry, isDue: boolean): Verdict | undefined => {
    const wait = waitOf ? waitOf(item) : failed.has(item) ? 'retry' : undefined;
    return wait || isDue ? { outcome: 'waiting', reason: WAITS[wait ?? 'poll'] } : undefined;
  };
  const isNamed = (names: number[]) => names.some((each) => name.includes(each));

  // An id goes before a link, which several items may have. Among those the newest is meant.
  const known = yield* identify(state, items ?? [], [], { mode: modeOf(settings), now });
  const named = known.matches.filter(({ digests, detail }) => isNamed(namesOf(digests, detail)));
  const memory = yield* Memory.open(state);
  yield* memory.recall('all');
  const remembered = [...memory.present, ...memory.recalled.toReversed()];
  // An entry's number is its item's first id, which the feed may have rewritten since.
  const withId = remembered.find(({ id }) => name.includes(id)) ?? remembered.find(({ item }) => name.includes(item));
  const stored = withId ?? remembered.find((entry) => isNamed(namesOf(entry)));
  const match =
    named.find(({ digests }) => name.includes(digests.id)) ??
    (withId ? undefined : named[0]) ??
    (stored && known.matches.find(({ entry }) => entry?.item === stored.item));

  if (match) {
    const options = { settings, now, unfinished: false, keepsForeign: true, unwrittenSince: now };
    const plan = yield* planFor(state, known, options);
    const entry = match.entry as Entry;
    const isDue = plan?.changes.some(({ origin }) => origin.item === entry.item) === true;
    let verdict = waiting(entry, isDue);
    if (entry.hold !== NO_HOLD) verdict ??= { outcome: 'held', reason: whyHeld(entry, now) };
    if (isLastWritten(entry, match.digests)) verdict ??= { outcome: 'sent' };
    return { inFeed: true, ...(verdict ?? verdictOf(entry, feed, match.detail?.payload)) };
  }
  if (!stored) return { inFeed: false, outcome: 'unknown' };
  const inFeed = !items && stored.leftAt === 0 && state.items !== 0 && state.goneAt === undefined;
  const held = inFeed && stored.hold !== NO_HOLD && ({ outcome: 'held', reason: whyHeld(stored, now) } as const);
  return { inFeed, ...(waiting(stored, stored.unsent) ?? (held || verdictOf(stored, feed))) };
}
