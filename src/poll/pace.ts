// What an adaptive interval learns from a feed's state, and what it adds there.
import { isDeepStrictEqual } from 'node:util';
import type { FeedSettings } from '../config/feed.js';
import { type FeedState, publishedTimes, withFields } from '../dedupe/index.js';
import { DAY, HOUR, MINUTE } from '../runtime/clock.js';
import type { Pace } from '../schedule/next-poll.js';
import { MEMORY_MS, rhythmOf, withItems, withItemsSince } from '../schedule/rhythm.js';
import type { Rhythm } from '../types/rhythm.js';
import type { Deduped } from './dedupe-document.js';

/** A date tells when an item appeared if it lies between two polls, give or take a cache and a wrong clock. */
const SLACK_MS = { before: HOUR, after: 5 * MINUTE };

const isOnlyDay = (time: number) => time % DAY === 0;

/** In ascending order. Items that are dated by their day alone are spread over its hours. */
function pastTimes(state: FeedState, parts: readonly ('left' | 'present')[], now: number): Float64Array {
  const times = Float64Array.from(publishedTimes(state, parts));
  return times
    .map((time, index) => (isOnlyDay(time) ? time + ((index * 7 * HOUR) % DAY) : time))
    .filter((time) => time <= now)
    .sort();
}

function rhythmIn(state: FeedState, now: number): Rhythm {
  if (state.rhythm) return state.rhythm;
  const times = pastTimes(state, ['left', 'present'], now);
  return rhythmOf(times.length > 0 ? times : Float64Array.of(state.lastItemAt ?? now), now);
}

/** What the state's items show. It takes a walk over all of them, and holds until one comes or goes. */
export function paceOf(state: FeedState, now: number): Pick<Pace, 'rhythm' | 'window' | 'halfAt'> {
  const times = pastTimes(state, ['present'], now);
  const middle = times[(times.length - 1) >> 1];
  const rhythm = rhythmIn(state, now);
  return {
    rhythm,
    window: state.items || state.longest,
    // Items that share one date came as a batch, or are dated by the request.
    halfAt: middle === times.at(-1) ? rhythm.halfAt : Math.max(middle ?? 0, rhythm.halfAt ?? 0),
  };
}

/** The rhythm to store after a document, or nothing while the dates of the remembered items give it. */
function rhythmAfter(before: FeedState, found: Deduped, settings: FeedSettings, seenAt?: number): Rhythm | undefined {
  const { state, changes, at: now } = found;
  const forgetsEarly = settings.maxRemembered !== undefined || settings.retentionMs < MEMORY_MS;
  if (before.dedupe === undefined && state.dedupe !== undefined) {
    return forgetsEarly || pastTimes(state, ['present'], now).length === 0 ? rhythmIn(state, now) : undefined;
  }
  // An item that is offered again may be `new` too, but has an entry already.
  const times = changes.flatMap(({ kind, origin }) =>
    kind === 'new' && !origin.before ? origin.digests.published * 1000 : [],
  );
  if (times.length === 0) return before.rhythm;
  const from = seenAt ?? before.lastItemAt ?? before.rhythm?.since ?? now - DAY;
  const dated = times.filter(
    (time) => !isOnlyDay(time) && time >= from - SLACK_MS.before && time <= now + SLACK_MS.after,
  );
  if (dated.length === times.length && !before.rhythm && !forgetsEarly) return undefined;
  const undated = times.length - dated.length;
  const rhythm = withItemsSince(withItems(rhythmIn(before, now), dated, now), from, now, undated);
  // The count is too low if items have rolled off unseen, so the rate alone would take many polls to catch up.
  const halves = (2 * undated) / Math.max(3, state.items ?? 0);
  return halves < 1 ? rhythm : { ...rhythm, halfAt: Math.round(now - (now - from) / halves) };
}

/**
 * The state after a document, with what a new process could learn neither from its items nor from a 304. `seenAt` is
 * the feed's last good poll.
 */
export function withPace(before: FeedState, found: Deduped, settings: FeedSettings, seenAt?: number): FeedState {
  if (settings.timing.kind !== 'adaptive')
    return withFields(found.state, { rhythm: undefined, ttlMs: undefined, skip: undefined });
  const { ttlMs, skip } = found.head?.value ?? before;
  return withFields(found.state, {
    rhythm: rhythmAfter(before, found, settings, seenAt),
    ttlMs,
    skip: isDeepStrictEqual(skip, before.skip) ? before.skip : skip,
  });
}
