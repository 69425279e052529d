// Polls and status reports that the host or another process asks for.
import { hostname } from 'node:os';
import { type PollRow, pollRowOf, pollThroughOwners, type StatusAnswer } from '../list/fleet.js';
import { unknownFeed } from '../list/list.js';
import { answer, type Question } from '../list/questions.js';
import type { Stages } from '../poll/poll.js';
import type { PolledFeed } from '../poll/polled-feed.js';
import type { PolledFeeds } from '../poll/polled-feeds.js';
import { asSourceError, RssSourceError } from '../runtime/errors.js';
import { nextTurn } from '../runtime/slices.js';
import type { PollResult } from '../types/events.js';
import type { SourceStatus } from '../types/status.js';
import type { TaskAssignment } from './assignment.js';
import type { HealthMonitor } from './health.js';
import type { ListFollower } from './list-follower.js';
import { pollAll } from './round.js';

interface Task {
  stages: Stages<HealthMonitor>;
  feeds: PolledFeeds;
  assignment: TaskAssignment;
  follower: ListFollower;
  status(): SourceStatus;
}

export function notOurs({ feeds }: Task, key: string, method: string): RssSourceError {
  const url = feeds.get(key)?.feed.publicUrl;
  return new RssSourceError('config', `${url} belongs to another task; call ${method}() in that process`, { url });
}

/** The task's own feeds, or the one with this key, once all that the list asks of them is done. */
async function ownFeeds({ stages, feeds, follower }: Task, key: string | undefined): Promise<PolledFeed[]> {
  await follower.caughtUp();
  if (follower.list.editor.log) await stages.health.unlessStalled(follower.requests.done(key));
  const named = key === undefined ? feeds.all() : [feeds.get(key)];
  return named.filter((feed): feed is PolledFeed => feed?.owned === true);
}

/** Polls this task's feeds, or the named one through whoever owns it. */
export async function pollNamed(task: Task, name: string | undefined): Promise<PollResult[]> {
  const { list } = task.follower;
  const key = name === undefined ? undefined : list.find(name);
  if (name !== undefined && key === undefined) throw unknownFeed(name);
  if (key === undefined || task.assignment.owns(key)) return pollAll(await ownFeeds(task, key), task.stages);
  if (list.editor.log) return pollThroughOwners(list, list.editor.log, key);
  throw notOurs(task, key, 'pollOnce');
}

async function pollRows(task: Task, key: string | undefined): Promise<PollRow[]> {
  try {
    const feeds = await ownFeeds(task, key);
    const results = await pollAll(feeds, task.stages);
    return feeds.map(({ feed }, index) => pollRowOf(feed.key, results[index] as PollResult));
  } catch (cause) {
    const error = asSourceError(cause, 'sink');
    const feeds = task.feeds.owned().filter(({ feed }) => key === undefined || feed.key === key);
    return feeds.map(({ feed }) => pollRowOf(feed.key, { url: feed.publicUrl, status: 'failed', emitted: 0, error }));
  }
}

async function statusRows(task: Task, token: string): Promise<StatusAnswer> {
  const { name: _, feeds, ...status } = task.status();
  return [{ id: `${hostname()}:${process.pid}:${token.slice(0, 4)}`, ...status, feeds: feeds.length }, ...feeds];
}

/** Answers another process. A question of a later release gets no answer. */
export async function answerQuestion(task: Task, id: string, question: Question): Promise<void> {
  // The list's changes from before the question come first.
  await nextTurn();
  await task.follower.caughtUp();
  const { log } = task.follower.list.editor;
  if (!log?.task) return;
  if (question.kind === 'status') await answer(log, id, statusRows(task, log.task));
  if (question.kind === 'poll') await answer(log, id, pollRows(task, question.key));
}
