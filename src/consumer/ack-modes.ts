import type { AckMode } from './options.js';

export interface AckSettings {
  ackMode: AckMode;
  ackTimeMs: number;
  ackCount: number;
  autoCommitIntervalMs: number;
}

/** Whether a record is handled when it is acknowledged, rather than when its handler returns. */
export const isManual = (mode: AckMode): boolean => mode === 'manual' || mode === 'manual-immediate';

/** Whether a commit may cover part of a poll that is still being handled. */
export const commitsMidPoll = (mode: AckMode): boolean =>
  mode === 'record' || mode === 'manual-immediate' || mode === 'auto';

/** Whether it is time to commit, given what has happened since the last commit. */
export function commitDue(settings: AckSettings, since: { ms: number; records: number }): boolean {
  const byTime = since.ms >= settings.ackTimeMs;
  const byCount = since.records >= settings.ackCount;
  switch (settings.ackMode) {
    case 'time':
      return byTime;
    case 'count':
      return byCount;
    case 'count-time':
      return byTime || byCount;
    case 'auto':
      return since.ms >= settings.autoCommitIntervalMs;
    default:
      return true;
  }
}
