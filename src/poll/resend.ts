import { markSelected, Search, type Selection } from '../dedupe/resend.js';
import type { Outbox } from '../deliver/outbox.js';
import { schemeOf } from '../legacy/index.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import { runAtOnce, runInSlices } from '../runtime/slices.js';
import type { ResendResult } from '../types/story.js';
import { servedFrom } from './feed-document.js';
import { type LookParts, lookAt } from './look.js';
import { walkOlderPages } from './older-pages.js';
import type { PolledFeed } from './polled-feed.js';

export type { Selection };

/** A feed's resends are done one at a time, so only the last can come twice. More are kept in case they change order. */
const RESENDS_KEPT = 4;

function resultIn({ state }: Outbox, id: string): ResendResult | undefined {
  const resend = state.resends?.find((each) => each.id === id);
  return resend && { found: resend.found, missing: resend.missing };
}

async function search(
  { feed }: PolledFeed,
  outbox: Outbox,
  selection: Selection,
  parts: LookParts,
  signal: AbortSignal,
) {
  const scheme = schemeOf(outbox.state);
  const document = await lookAt(feed, outbox.state, parts, signal);
  const page = await document.read(scheme);
  const found = await runInSlices(Search.open(outbox.state, selection), signal);
  await runInSlices(found.take(page.items), signal);
  const { missed, failure } = await walkOlderPages(page, found, false, document, scheme);
  if (failure) throw failure;
  return { found, reply: document.reply, pages: { present: page.items, older: missed } };
}

/**
 * Offers the selected items to the transforms again, and resolves once that is committed. The first commit stores
 * `id` with the marks of the items, so a second call with that `id`, in any process, adds nothing.
 *
 * Gives an error if the feed cannot be resent now, and nothing if it was handed over, reset or loaded again meanwhile.
 * Rejects if the sink or store fails.
 */
export async function resendOwn(
  polled: PolledFeed,
  { id, selection }: { id: string; selection: Selection },
  parts: LookParts,
  signal: AbortSignal,
): Promise<ResendResult | RssSourceError | undefined> {
  const outbox = await polled.load();
  if (!outbox || outbox instanceof RssSourceError) return outbox;
  const { publicUrl: url, settings } = polled.feed;
  // What it has found is kept until the feed is resumed.
  if (polled.paused)
    return (
      resultIn(outbox, id) ??
      new RssSourceError('config', `${url} is paused, so nothing is resent; resume it first`, { url })
    );

  const looked = resultIn(outbox, id)
    ? undefined
    : await search(polled, outbox, selection, parts, signal).catch((error: unknown) => asSourceError(error, 'parse'));
  signal.throwIfAborted();
  if (looked instanceof RssSourceError) return looked;
  if (!polled.accepts(outbox)) return undefined;
  if (looked && !resultIn(outbox, id)) {
    // At once, so that no poll or commit changes the state in between.
    const options = { settings, now: Date.now(), isWaiting: (item: number) => outbox.waitOf(item) !== undefined };
    const marked = runAtOnce(markSelected(outbox.state, looked.found, looked.pages, options));
    if (!marked) {
      const message = `${url} has older pages that no poll has read yet, so nothing is resent; poll it first`;
      return new RssSourceError('config', message, { url });
    }
    const { state, changes, ...result } = marked;
    outbox.append({ ...state, resends: [...(state.resends ?? []), { id, ...result }].slice(-RESENDS_KEPT) });
    outbox.merge([{ changes, promoted: looked.reply.promoted, served: servedFrom(looked.reply) }]);
  } else outbox.append(outbox.state);

  const delivering = outbox.deliver();
  polled.flush();
  const { committed, error } = await delivering;
  if (error) throw error;
  return committed ? resultIn(outbox, id) : undefined;
}
