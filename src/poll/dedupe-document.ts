// From a fetched document to the changes that it calls for: read it, find each item's entry, fetch older pages if items
// were missed, and decide what to send.
import type { Feed } from '../config/feed.js';
import { awaitsBatch, turnoverOf, withTurnover } from '../dedupe/batches.js';
import { type Identified, identify } from '../dedupe/identify.js';
import type { Change, FeedState } from '../dedupe/index.js';
import { withLinkKeys } from '../dedupe/link-keys.js';
import { OlderItems } from '../dedupe/older-items.js';
import { hasAlwaysBeenEmpty, type Overlap, overlapOf } from '../dedupe/overlap.js';
import { idProvesNothing } from '../dedupe/pairing.js';
import { type Plan, type PlanOptions, planFor } from '../dedupe/plan.js';
import { type Backlog, modeOf, startOf, withFields, withHabit } from '../dedupe/state.js';
import { withValidators } from '../dedupe/validators.js';
import { schemeOf } from '../legacy/index.js';
import type { KeptHead } from '../read/types.js';
import { DAY } from '../runtime/clock.js';
import type { RssSourceError } from '../runtime/errors.js';
import { runInSlices } from '../runtime/slices.js';
import { missedPolls } from '../schedule/next-poll.js';
import type { Warning } from '../types/warning.js';
import type { FeedDocument } from './feed-document.js';
import { type Walk, walkOlderPages } from './older-pages.js';
import type { Page } from './read-page.js';

/** For this many polls a failing older page holds back the newer items, so that all still arrive oldest first. */
const ATTEMPTS_IN_ORDER = 3;
/** After that the newer items go ahead, and the page is tried for this long. */
const BACKLOG_MS = DAY;

export interface DedupeInput extends Pick<PlanOptions, 'unwrittenSince'> {
  state: FeedState;
  /** Whether validators were sent. */
  conditional: boolean;
  /** Whether records are keyed by their link. */
  byLink: boolean;
  /** The interval of a feed whose hub has proved itself. Polls that far apart are none missed. */
  leastMs?: number;
  /** The items on which a transform has failed. */
  failed: Pick<ReadonlySet<number>, 'has'> | undefined;
}

export interface Deduped {
  /** When the document was compared. */
  at: number;
  /** In the order of delivery. */
  changes: Change[];
  /** Once all changes are written. The very object that was given, if nothing differs. */
  state: FeedState;
  /** False if all that differs can be learnt again from the next document, as validators can. */
  mustSave: boolean;
  head?: KeptHead;
  warnings: Warning[];
  /** Why items may have been missed. */
  gap?: string;
  /** The failure of an older page that will be tried again. */
  pageFailure?: RssSourceError;
  /** Whether that failure holds the whole document back. */
  waiting?: boolean;
}

interface CatchUp extends Walk {
  /** What is still to be fetched. */
  backlog?: Backlog;
  overlap?: Overlap;
  /** Whether the document has replaced all items of the one before, with no older page to show what lay between. */
  replaced?: boolean;
  /** It knows the items that were corrected during the walk. */
  older?: OlderItems;
}

/** Fetches the older pages of a document if items may have rolled off it. */
async function catchUp(
  document: FeedDocument,
  page: Page,
  known: Identified,
  { state, failed, leastMs = 0 }: DedupeInput,
  now: number,
): Promise<CatchUp> {
  const { feed, signal } = document.context;
  const scheme = schemeOf(state);
  const { settings } = feed;
  const open = state.backlog?.since === undefined ? undefined : state.backlog;
  // An empty document must not pass for the end of the pages that are still to be fetched.
  if (page.items.length === 0 && !page.olderPage) return { missed: [], backlog: open };
  if (scheme && !scheme.knowsIds) {
    const apart = page.items.length > 0 && !known.matches.some(({ entry }) => entry);
    return { missed: [], gap: apart ? 'it has none of the items in its imported state' : undefined };
  }

  const isWatched =
    state.stillAt !== undefined &&
    (now - state.stillAt < 2 * leastMs || !missedPolls(settings.timing, state.stillAt, now));
  const overlap = await runInSlices(overlapOf(state, known, now, isWatched), signal);
  const { joins, newest } = overlap;
  const paged = (settings.wordpress || page.olderPage !== undefined) && settings.maxPages !== 0;
  const wantsAll =
    state.dedupe === undefined ? startOf(state, settings) === 'archive' : hasAlwaysBeenEmpty(state) && paged;
  const apart = open !== undefined || wantsAll || joins === 'no' || (joins === 'perhaps' && paged);
  if (!apart && !state.hasUnsent) return { missed: [], overlap };

  const backlog = open ?? { attempts: state.backlog?.attempts ?? 0, since: now, newest, archive: wantsAll };
  const older = await runInSlices(
    OlderItems.open(state, known.matches, open ?? { ...backlog, since: undefined }, !apart),
    signal,
  );
  const walk = await walkOlderPages(page, older, backlog.archive === true, document, scheme);
  // The loss of a failed item is reported as a skip.
  if (!walk.failure && !apart && failed && older.lacksOnly(failed)) return { missed: walk.missed, overlap, older };
  const replaced =
    joins === 'no' && !settings.wordpress && !page.olderPage && !open && !state.hasUnsent && state.present !== '';
  if (replaced && isWatched && awaitsBatch(state)) return { missed: [], overlap, replaced };
  if (!walk.failure) return { ...walk, overlap, replaced, older };
  const attempts = backlog.attempts + 1;
  if (!open && attempts <= ATTEMPTS_IN_ORDER) return { ...walk, backlog: { attempts }, overlap };
  if (now - (backlog.since ?? now) <= BACKLOG_MS) return { ...walk, backlog, overlap, older };
  return { missed: walk.missed, gap: `an older page has failed for a day: ${walk.failure.message}`, overlap, older };
}

/** One warning of each kind a poll. */
function warningsOf({ publicUrl: url }: Feed, plan: Plan, validatorsStuck: boolean): Warning[] {
  const warnings: Warning[] = [];
  const warn = (code: Warning['code'], message: string) => warnings.push({ code, url, message: `${url}: ${message}` });
  for (const code of new Set(plan.warnings.map((warning) => warning.code))) {
    const [first, ...others] = plan.warnings.filter((warning) => warning.code === code);
    warn(code, `${first?.message}${code === 'date' && others.length > 0 ? ` (and ${others.length} more items)` : ''}`);
  }
  if (plan.restlessField !== undefined) {
    warn(
      'restless',
      `An item keeps changing in its ${plan.restlessField}, so an edit is sent once it has stood for five minutes, or once an hour`,
    );
  }
  if (validatorsStuck) {
    warn('validators', 'The feed has news under an unchanged ETag or Last-Modified, which is no longer sent back');
  }
  return warnings;
}

/** Rejects with the code `parse` or `too-large` if the document cannot be read. */
export async function dedupeDocument(document: FeedDocument, input: DedupeInput): Promise<Deduped> {
  const { state, conditional, unwrittenSince } = input;
  const { reply, context } = document;
  const { feed, signal } = context;
  const { settings } = feed;
  const scheme = schemeOf(state);
  let page = await document.read(scheme, state.dedupe === modeOf(settings) ? state : undefined);
  const now = Date.now();
  const rules = { mode: modeOf(settings), now };
  let known = await runInSlices(identify(state, page.items, [], rules), signal);
  if (known.matches.some(({ entry, detail }) => !entry && !detail)) {
    // An item was passed over as unchanged that no rule pairs with its entry.
    page = await document.read(scheme);
    known = await runInSlices(identify(state, page.items, [], rules), signal);
  }

  const caughtUp = await catchUp(document, page, known, input, now);
  const { gap, failure: pageFailure, backlog, overlap, older } = caughtUp;
  if (backlog && backlog.since === undefined) {
    const waiting = { ...state, backlog, goneAt: undefined };
    return { at: now, changes: [], state: waiting, mustSave: true, warnings: [], pageFailure, waiting: true };
  }
  const missed = older?.corrected(caughtUp.missed) ?? caughtUp.missed;
  const identifyAll = ({ items }: Page) =>
    runInSlices(identify(state, older?.corrected(items) ?? items, missed, rules), signal);
  if (missed.length > 0 || older?.hasCorrections) known = await identifyAll(page);
  const turnover = caughtUp.replaced ? 'replaced' : turnoverOf(known);

  const options = {
    settings,
    now,
    unfinished: backlog !== undefined,
    keepsForeign: scheme?.knowsIds ?? true,
    unwrittenSince,
  };
  let plan = await runInSlices(planFor(state, known, options), signal);
  if (!plan) {
    // An item that stands unchanged is due, as when its edit was held back.
    known = await identifyAll(await document.read(scheme));
    plan = (await runInSlices(planFor(state, known, options), signal)) as Plan;
  }

  if (input.byLink && plan.changes.length > 0)
    plan.state = await runInSlices(withLinkKeys(state, plan.state, plan.changes), signal);

  const walked = withFields(overlap?.pinned ? withHabit(plan.state, 'pinned') : plan.state, {
    backlog,
    order: overlap?.order ?? state.order,
    goneAt: undefined,
  });
  // Items that seem dated by the request may be new ones with the same words. A 304 would hide that their dates stay.
  // It would also hide that a correction from an older page was a stale copy.
  const isDoubtful = (known.stamped && known.matches.some(idProvesNothing)) || older?.hasCorrections;
  const validators = isDoubtful ? {} : reply.validators;
  // An empty document leaves the entries, and so their hashes, as they are.
  const read = page.items.length > 0 ? withFields(walked, { context: page.context }) : walked;
  const next = withValidators(read, { validators, conditional, hasNews: plan.hasNews, now });
  return {
    at: now,
    changes: plan.changes,
    state: withTurnover(next, turnover, now),
    mustSave: plan.mustSave || walked !== plan.state || next.habits !== walked.habits,
    head: page.head,
    warnings: warningsOf(feed, plan, next.stuck !== state.stuck),
    gap,
    pageFailure,
  };
}
