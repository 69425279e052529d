// The two questions that a process can put to the tasks of its name, and what it makes of their answers.

import type { ListLog } from '../kafka/types.js';
import { type ErrorCode, RssSourceError } from '../runtime/errors.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import type { PollResult } from '../types/events.js';
import type { FleetFeedStatus, FleetStatus, TaskStatus } from '../types/fleet.js';
import type { FeedStatus } from '../types/status.js';
import type { List } from './list.js';
import { ask } from './questions.js';

/** A task's answer to `status`. */
export type StatusAnswer = [TaskStatus, ...FeedStatus[]];

/** One row of a task's answer to `poll`. */
export interface PollRow extends Omit<PollResult, 'error'> {
  key: string;
  error?: { code: ErrorCode; message: string; status?: number };
}

export function pollRowOf(key: string, { error, ...result }: PollResult): PollRow {
  return { key, ...result, error: error && { code: error.code, message: error.message, status: error.status } };
}

/** Has the owners poll the feed with this key, or all feeds. */
export async function pollThroughOwners(list: List, log: ListLog, key?: string): Promise<PollResult[]> {
  const isEnough = key === undefined ? undefined : (rows: PollRow[]) => rows.length > 0;
  const { answers } = await ask<PollRow>(log, { kind: 'poll', key }, isEnough);
  const results = new Map<string, PollResult>();
  for (const { key, error, ...result } of answers.flat()) {
    const failure = error && new RssSourceError(error.code, error.message, { url: result.url, status: error.status });
    results.set(key, failure ? { ...result, error: failure } : result);
  }
  return [...new Set(key === undefined ? [...list.keys(), ...results.keys()] : [key])].map((each) => {
    const result = results.get(each);
    if (result) return result;
    const url = list.stored(each)?.url ?? each;
    const error = new RssSourceError('stopped', `No running process polls ${url}`, { url });
    return { url, status: 'failed', emitted: 0, error };
  });
}

function unownedRow(list: List, key: string): FleetFeedStatus {
  const { url = key, id } = list.stored(key) ?? {};
  return {
    ...(id === undefined ? { url } : { url, id }),
    state: list.isPaused(key) ? 'paused' : 'unpolled',
    ...{ lastSuccessAt: null, lastItemAt: null, nextPollAt: null, lastError: null, lastHttpStatus: null, items: null },
    ...{ consecutiveFailures: 0, sent: 0, skipped: 0, filtered: 0, retrying: 0, heldBack: 0, buffered: 0, habits: [] },
    ...{ failingSince: null, movedTo: null, hostPausedUntil: null, push: null, owner: null, ageMs: null },
  };
}

export async function fleetStatus(name: string, list: List, log: ListLog): Promise<FleetStatus> {
  // Counted from the question, so that no other machine's clock is trusted.
  const askedAt = performance.now();
  const { answers, silent } = await ask<StatusAnswer[number]>(log, { kind: 'status' });
  const ageMs = Math.round(performance.now() - askedAt);
  const tasks: TaskStatus[] = [];
  const rows = new Map<string, FleetFeedStatus | undefined>(list.keys().map((key) => [key, undefined]));
  for (const [task, ...feeds] of answers as StatusAnswer[]) {
    tasks.push(task);
    for (const feed of feeds) rows.set(feed.id ?? feed.url, { ...feed, owner: task.id, ageMs });
  }
  const feeds: FleetFeedStatus[] = [];
  for (const [key, row] of rows) {
    feeds.push(row ?? unownedRow(list, key));
    if (sliceSpent()) await nextSlice();
  }
  return { name, tasks: tasks.sort((a, b) => a.id.localeCompare(b.id)), silentTasks: silent, feeds };
}
