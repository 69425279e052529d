import { createHash } from 'node:crypto';
import type { EventEmitter } from 'eventemitter3';
import { HOUR, MINUTE } from '../../runtime/clock.js';
import { SafeEmitter } from '../../runtime/emitter.js';
import { RssSourceError } from '../../runtime/errors.js';
import { createLog } from '../../runtime/log.js';
import type { RssSource } from '../../types/source.js';
import { attach, isAdrift, withinClosingTime } from '../attach.js';
import { checkOptions } from '../options.js';
import { openLedger } from './ledger.js';
import { type SlaOptions, slaSchema } from './options.js';
import { advance, firstTally, nextDeadline, type SlaState, type Tally, type Terms, type Verdict } from './tally.js';
import { windowsOf } from './windows.js';

/** A window of an SLA has reached a state. Times are ISO 8601 in UTC. */
export interface SlaChange {
  state: SlaState;
  name: string;
  count: number;
  minItems: number;
  windowStart: string;
  windowEnd: string;
  /** Later than `windowStart` if the watch began during the window with no saved count. */
  countedSince: string;
}

/** The events of an SLA. A listener that throws or rejects is logged. */
export interface SlaEvents {
  /** At most once a window for each state. */
  change: (change: SlaChange) => void;
}

/** A running SLA. It stops with its source. */
export interface SlaWatch extends EventEmitter<SlaEvents> {
  /** Resolves once the count is saved. */
  stop(): Promise<void>;
}

/** How long verdicts wait for a saved count before they go by the count in memory. */
const LOAD_PATIENCE_MS = 30_000;

const iso = (instant: number) => new Date(instant).toISOString();

function lengthInWords(ms: number): string {
  if (ms % HOUR === 0) return `${ms / HOUR} h`;
  return ms % MINUTE === 0 ? `${ms / MINUTE} min` : `${ms / 1000} s`;
}

function feedIds(source: RssSource, feeds: readonly string[]): Set<string> {
  return new Set(
    feeds.map((feed, index) => {
      const id = source.feedId(feed);
      if (id !== undefined) return id;
      throw new RssSourceError('config', `Invalid config: watchSla.feeds[${index}]: the source has no such feed`);
    }),
  );
}

/**
 * Watches that a source delivers at least `minItems` records in each window. It counts the records that this process
 * commits; call it before `source.start()`.
 */
export function watchSla(source: RssSource, options: SlaOptions): SlaWatch {
  const checked = checkOptions('watchSla', slaSchema, options);
  const { minItems, atRiskBeforeMs, windowMs, startAt, weekdays, timezone, offsetStore, clock } = checked;
  const name = checked.name ?? `${minItems} ${minItems === 1 ? 'item' : 'items'} in ${lengthInWords(windowMs)}`;
  const feeds = checked.feeds && feedIds(source, checked.feeds);
  const log = createLog(checked.logger);
  const emitter = new SafeEmitter<SlaEvents>(log);
  const began = Math.floor(clock.now());
  const terms: Terms = { minItems, atRiskBeforeMs, windows: windowsOf(checked, began) };
  let tally = firstTally(terms.windows, began);
  const firstStart = tally.start;
  let judgeFrom = offsetStore ? began + LOAD_PATIENCE_MS : began;
  let stopped = false;
  /** Unknown until the first assignment. */
  let adrift: boolean | undefined;
  let cancelTimer = () => {};

  const watches = (feed: { id?: string; url: string }) => !feeds || feeds.has(feed.id ?? feed.url);

  /** Under fan-out, a process that was given none of the feeds has nothing to answer for, even if its own fail. */
  function standingBy(): boolean {
    const status = source.status();
    return !(adrift ?? status.health === 'down') && !status.feeds.some(watches);
  }

  function report({ state, count, start, end, since = start }: Verdict): void {
    if (state !== 'met' && standingBy()) return;
    const times = { windowStart: iso(start), windowEnd: iso(end), countedSince: iso(since) };
    emitter.emit('change', { state, name, count, minItems, ...times });
  }

  function judge(): void {
    const now = clock.now();
    if (now >= judgeFrom || now >= tally.end) {
      const next = advance(tally, now, terms);
      tally = next.tally;
      next.verdicts.forEach(report);
    }
    cancelTimer();
    if (stopped) return;
    void ledger?.sync();
    arm();
  }

  function arm(): void {
    const due = clock.now() < judgeFrom ? Math.min(judgeFrom, tally.end) : nextDeadline(tally, terms);
    // Timers stand still while a machine sleeps, and miss a clock that is set.
    cancelTimer = clock.after(Math.min(due - clock.now(), MINUTE), judge);
  }

  function restore(saved: Tally | undefined): void {
    const now = clock.now();
    // A store that answers only after a window has been judged here is out of date.
    if (saved && tally.start === firstStart) {
      terms.windows = windowsOf(checked, saved.start);
      const past = advance(saved, now, { ...terms, atRiskBeforeMs: 0 });
      past.verdicts.forEach(report);
      if (past.tally.start === terms.windows(now).start) {
        tally = { ...past.tally, count: past.tally.count + tally.count, state: tally.state ?? past.tally.state };
      }
    }
    judgeFrom = -Infinity;
    judge();
  }

  const identity = JSON.stringify([name, windowMs, startAt, weekdays, timezone, feeds && [...feeds].sort()]);
  const key = `sla:${source.name}:${createHash('sha256').update(identity).digest('hex').slice(0, 16)}`;
  const ledger = offsetStore && openLedger({ store: offsetStore, key, clock, log, restore, current: () => tally });

  const stop = attach(
    source,
    {
      assignment(assignment) {
        adrift = isAdrift(assignment);
      },
      item(record, { value } = record) {
        if (!watches(value.feed)) return;
        const now = clock.now();
        if (now >= tally.end) judge();
        if (now < tally.start) return;
        tally.count++;
        if (tally.state !== 'met' && tally.count >= minItems) judge();
        else void ledger?.sync();
      },
    },
    async () => {
      stopped = true;
      cancelTimer();
      if (ledger) await withinClosingTime(ledger.close());
    },
  );
  void ledger?.sync();
  arm();
  return Object.assign(emitter, { stop });
}
