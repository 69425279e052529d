import type { Feed } from '../config/feed.js';
import { maskText } from '../config/mask.js';
import { withoutSecrets } from '../config/secrets.js';
import { type FeedState, validatorsFor, withFields, withTurnover } from '../dedupe/index.js';
import type { Outbox } from '../deliver/outbox.js';
import type { FetchReply, FetchRequest } from '../fetch/types.js';
import type { KeptHead } from '../read/types.js';
import { unlessAborted } from '../runtime/deadline.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import type { OwnedReservation, Reservation } from '../runtime/memory-budget.js';
import { firstSlice, sliceTaken } from '../runtime/slices.js';
import type { Scheduler } from '../schedule/scheduler.js';
import type { Slot } from '../schedule/slot.js';
import type { PollStats } from '../types/events.js';
import { dedupeDocument } from './dedupe-document.js';
import { FeedDocument, servedFrom } from './feed-document.js';
import { withPace } from './pace.js';
import type { Findings } from './push-hooks.js';
import type { Stages } from './stages.js';

/** Of a longer address that a feed has moved to, only the origin is kept. */
const LONGEST_URL = 2000;

export interface PollInput {
  stages: Stages;
  feed: Feed;
  outbox: Outbox;
  slot: Slot;
  /** Once it is aborted, the poll adds nothing to the outbox. */
  signal: AbortSignal;
  /** When the feed's last good poll ended. */
  seenAt: number | undefined;
  /** The poll adds its bytes and its time. */
  stats: PollStats;
  previous: KeptHead | undefined;
  /** With `push`: whether to send no validators, and the interval if a hub has stretched it. */
  needsDocument?: boolean;
  leastMs?: number;
}

/** What a poll learnt of its feed. It keeps no document in memory. */
export interface Polled extends Findings, Partial<Pick<FetchReply, 'status' | 'maxAgeMs'>> {
  /** Where the reply says that the feed has moved, without secrets; `null` if it has not. Absent without a reply. */
  movedTo?: string | null;
  error?: RssSourceError;
  /** Whether it has added anything to the outbox. */
  appended?: boolean;
  /** The outbox's state, if the poll has shown that to be true of the feed. */
  seen?: FeedState;
}

export function goneError({ publicUrl: url }: Feed): RssSourceError {
  const message = `${url} answered 410 Gone and is no longer polled; remove the feed, or try it again with resume(feed)`;
  return new RssSourceError('http', message, { url, status: 410 });
}

/** A poll's requests, and the memory that their bodies take. */
class Requests implements Reservation {
  /** Absent until a body comes, and again once the outbox has taken it over. */
  reservation: OwnedReservation | undefined;
  /** The last reply. That of an older page knows of all that led to it. */
  last: FetchReply | undefined;

  constructor(private readonly input: PollInput) {}

  /** A large document that waits for memory lends its slot, so that small ones pass it. */
  grow(bytes: number): Promise<void> | undefined {
    const { stages, slot, signal } = this.input;
    this.reservation ??= stages.budget.reserve();
    const waiting = this.reservation.grow(bytes);
    const wait = waiting && unlessAborted(waiting, signal);
    return wait && this.reservation.isLarge() ? slot.suspend(wait) : wait;
  }

  async fetch(what: Pick<FetchRequest, 'validators' | 'page'>): Promise<FetchReply> {
    const { stages, feed, slot, signal, stats } = this.input;
    const began = performance.now();
    try {
      const request = { feed, reservation: this, onSilence: () => slot.silent(), signal, ...what };
      this.last = await stages.fetcher.fetch(request);
      stages.scheduler.retryAfter.answered(feed.host);
      stats.bytes += this.last.body?.length ?? 0;
      return this.last;
    } finally {
      stats.fetchMs += performance.now() - began;
    }
  }
}

/** One poll of one feed: fetch, read, dedupe, append. It releases the slot, and never rejects. */
export async function pollFeed(input: PollInput): Promise<Polled> {
  const { stages, feed, outbox, slot, signal, previous } = input;
  const { reporter, settings } = stages;
  const requests = new Requests(input);
  const validators = input.needsDocument ? undefined : validatorsFor(outbox.state, Date.now());
  const { merges } = outbox;
  // After a merge the state may be ahead of the reply, which then cannot show that an item has left the feed.
  const isBehind = () => outbox.merges !== merges;
  let reply: FetchReply | undefined;
  let polled: Polled = {};
  try {
    reply = await requests.fetch({ validators });
    if (reply.body) {
      if (sliceTaken()) await firstSlice();
      const fetchPage = (url: string, from: FetchReply) => requests.fetch({ page: { url, from } });
      const context = { feed, format: settings.format, reservation: requests, signal };
      const document = new FeedDocument(reply, context, previous, fetchPage);
      polled = await appendChanges(input, document, requests, { conditional: validators !== undefined, isBehind });
    } else if (!isBehind()) {
      outbox.refresh(withTurnover(outbox.state, 'none', Date.now()));
      polled.seen = outbox.state;
    }
  } catch (error) {
    if (!signal.aborted && reply) reporter.document(feed, reply, 'unreadable');
    if (!signal.aborted) polled = appendFailure(input, asSourceError(error, 'parse'));
  }
  requests.reservation?.release();
  const outcome = polled.error?.code === 'timeout' ? 'timed out' : 'ended';
  slot.release(signal.aborted ? undefined : outcome);
  polled.status = reply?.status ?? polled.error?.status;
  polled.maxAgeMs = reply?.maxAgeMs;
  polled.movedTo = reply && movedToOf(feed, reply);
  return polled;
}

function movedToOf(feed: Feed, reply: FetchReply): string | null {
  if (!reply.movedTo) return null;
  const url = withoutSecrets(reply.movedTo, feed.settings.params);
  return feed.redact(maskText(feed.disguised || url.length > LONGEST_URL ? new URL(url).origin : url, feed, reply));
}

async function appendChanges(
  input: PollInput,
  document: FeedDocument,
  requests: Requests,
  asked: { conditional: boolean; isBehind(): boolean },
): Promise<Polled> {
  const { stages, feed, outbox, signal, leastMs } = input;
  const { reporter, settings } = stages;
  const [{ state, failed }, { conditional, isBehind }] = [outbox, asked];
  const unwrittenSince = isBehind() || stages.expectsHandOver(outbox.key) ? 0 : outbox.unwrittenSince;
  const byLink = settings.key === 'link';
  const result = await dedupeDocument(document, { state, conditional, byLink, failed, unwrittenSince, leastMs });
  signal.throwIfAborted();
  if (outbox.isClosed) return {};
  // Commits go on meanwhile. The document keeps its pages, so comparing it again fetches nothing.
  if (outbox.state !== state) return appendChanges(input, document, requests, asked);

  const { changes, pageFailure } = result;
  const retryAt = pauseHost(stages.scheduler, feed, pageFailure);
  const next = withPace(state, result, feed.settings, input.seenAt);
  const appended = result.mustSave || retryAt !== undefined;
  if (appended) {
    const hasTransforms = feed.settings.transforms.length > 0;
    const served = hasTransforms ? servedFrom(requests.last as FetchReply) : undefined;
    const found = { changes, promoted: document.reply.promoted, served };
    outbox.append(withFields(next, { retryAt }), found, result.at, requests.reservation);
    requests.reservation = undefined;
  } else outbox.refresh(next);
  if (result.waiting) return { error: pageFailure, appended };

  for (const warning of result.warnings) reporter.warning(warning);
  if (changes.some(({ skip }) => !skip)) reporter.document(feed, document.reply, 'changed');
  if (result.gap) reporter.gap(feed, result.gap);
  if (pageFailure) reporter.pageFailed(pageFailure);
  const { reply } = document;
  return {
    head: result.head,
    served: stages.push && { servedUrl: reply.servedUrl, viaPublicAddress: reply.viaPublicAddress, links: reply.links },
    changes: changes.length,
    // An item that is offered again may be `new` too, but has an entry already.
    newItems: changes.filter(({ origin }) => !origin.before).length,
    seen: isBehind() ? undefined : outbox.state,
    appended,
  };
}

/** A host's pause and a 410 are stored at once. */
function appendFailure(input: PollInput, error: RssSourceError): Polled {
  const { stages, feed, outbox } = input;
  const retryAt = pauseHost(stages.scheduler, feed, error);
  if (outbox.isClosed) return { error };
  if (error.status !== 410) {
    if (retryAt) outbox.append({ ...outbox.state, retryAt });
    return { error, appended: retryAt !== undefined };
  }
  // Validators go with a 410, or the feed's return could be a 304 that leaves it retired.
  outbox.append({ ...outbox.state, goneAt: Date.now(), etag: undefined, lastModified: undefined });
  const [gone, seen] = [goneError(feed), outbox.state];
  stages.reporter.warning({ code: 'gone', url: feed.publicUrl, message: gone.message });
  return { error: gone, seen, appended: true };
}

/** Obeys a `Retry-After`, and gives its end. This comes before the slot is released, so no other fetch begins first. */
export function pauseHost(scheduler: Scheduler, feed: Feed, error: RssSourceError | undefined): number | undefined {
  if (!error?.retryAfterMs && error?.status !== 429) return undefined;
  return scheduler.retryAfter.pauseHost(feed.host, error.host, error.retryAfterMs, Date.now());
}
