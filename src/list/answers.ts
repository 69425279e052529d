// A task's side of the questions that fleet.ts asks.
import { hostname } from 'node:os';
import type { ListLog } from '../kafka/types.js';
import { explainOwn, type ItemName } from '../poll/explain.js';
import type { PolledFeed } from '../poll/polled-feed.js';
import type { PolledFeeds } from '../poll/polled-feeds.js';
import type { Stages } from '../poll/stages.js';
import { asSourceError } from '../runtime/errors.js';
import type { PollResult } from '../types/events.js';
import type { SourceStatus } from '../types/status.js';
import { type PollRow, pollRowOf, type StatusAnswer } from './fleet.js';
import { answer } from './questions.js';
import type { Question } from './records.js';
import { rowOf } from './story.js';

/** What a task's answers are made of. */
export interface Respondent {
  feeds: PolledFeeds;
  stages: Stages;
  /** Aborted when a stop begins. */
  signal: AbortSignal;
  status(): SourceStatus;
  /** Polls the task's own feeds, or only the one with this key, and gives each feed's result at its index. */
  pollOwn(key: string | undefined): Promise<{ feeds: readonly PolledFeed[]; results: PollResult[] }>;
}

async function pollRows(task: Respondent, key: string | undefined): Promise<PollRow[]> {
  try {
    const { feeds, results } = await task.pollOwn(key);
    return feeds.map(({ feed }, index) => pollRowOf(feed.key, results[index] as PollResult));
  } catch (cause) {
    const error = asSourceError(cause, 'sink');
    const feeds = task.feeds.owned().filter(({ feed }) => key === undefined || feed.key === key);
    return feeds.map(({ feed }) => pollRowOf(feed.key, { url: feed.publicUrl, status: 'failed', emitted: 0, error }));
  }
}

async function statusRows(task: Respondent, owner: string): Promise<StatusAnswer> {
  const { name: _, feeds, ...status } = task.status();
  return [{ id: `${hostname()}:${process.pid}:${owner.slice(0, 4)}`, ...status, feeds: feeds.length }, ...feeds];
}

async function explainRows({ feeds, stages, signal }: Respondent, key: string, item: ItemName) {
  const feed = feeds.get(key);
  if (!feed?.owned) return [];
  const story = await explainOwn(feed, item, stages, signal).catch((error: unknown) => asSourceError(error, 'store'));
  return story && !signal.aborted ? [rowOf(story)] : [];
}

/** Answers another process. */
export async function answerQuestion(task: Respondent, log: ListLog, id: string, question: Question): Promise<void> {
  if (!log.task) return;
  if (question.kind === 'status') await answer(log, id, statusRows(task, log.task));
  if (question.kind === 'poll') await answer(log, id, pollRows(task, question.key));
  if (question.kind === 'explain') await answer(log, id, explainRows(task, question.key, question.item));
}
