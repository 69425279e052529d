import type { Window, Windows } from './windows.js';

/** `'met'`: the window has its items. `'at-risk'`: it is short and nearly over. `'violated'`: it ended short. */
export type SlaState = 'met' | 'at-risk' | 'violated';

/** The count of one window. */
export interface Tally extends Window {
  count: number;
  /** When counting began, if that was after the window opened. */
  since?: number;
  /** What was last reported of this window. */
  state?: SlaState;
}

export type Verdict = Tally & { state: SlaState };

export interface Terms {
  minItems: number;
  atRiskBeforeMs: number;
  windows: Windows;
}

export function firstTally(windows: Windows, now: number): Tally {
  const window = windows(now);
  return { ...window, count: 0, ...(now > window.start && { since: now }) };
}

/** Brings a tally up to `now`, with what there is to report on the way. */
export function advance(tally: Tally, now: number, terms: Terms): { tally: Tally; verdicts: Verdict[] } {
  const verdicts: Verdict[] = [];
  const judge = (judged: Tally): Tally => {
    const state = stateOf(judged, now, terms);
    if (!state || state === judged.state) return judged;
    verdicts.push({ ...judged, state });
    return { ...judged, state };
  };
  const judged = judge(tally);
  if (now < tally.end) return { tally: judged, verdicts };
  // Of the windows that passed while the process was away, the first speaks for all.
  const missed = terms.windows(tally.end);
  if (missed.end <= now) judge({ ...missed, count: 0 });
  return { tally: judge({ ...terms.windows(now), count: 0 }), verdicts };
}

function stateOf(tally: Tally, now: number, terms: Terms): SlaState | undefined {
  if (tally.count >= terms.minItems) return 'met';
  if (now >= tally.end) return 'violated';
  return now >= atRiskFrom(tally, terms) ? 'at-risk' : undefined;
}

const atRiskFrom = ({ start, end }: Window, { atRiskBeforeMs }: Terms) => Math.max(start, end - atRiskBeforeMs);

/** When time alone can next change the state. */
export function nextDeadline(tally: Tally, terms: Terms): number {
  return tally.state ? tally.end : atRiskFrom(tally, terms);
}
