// Polls that the host or another process asks for.
import { pollThroughOwners } from '../list/fleet.js';
import type { ListFollower } from '../list/follower.js';
import { unknownFeed } from '../list/list.js';
import type { PolledFeed } from '../poll/polled-feed.js';
import type { PolledFeeds } from '../poll/polled-feeds.js';
import type { Stages } from '../poll/stages.js';
import { RssSourceError } from '../runtime/errors.js';
import type { PollResult } from '../types/events.js';
import type { TaskAssignment } from './assignment.js';
import type { HealthMonitor } from './health.js';
import { pollAll } from './round.js';

interface Task {
  stages: Stages<HealthMonitor>;
  feeds: PolledFeeds;
  assignment: TaskAssignment;
  follower: ListFollower;
}

export function notOurs({ feeds }: Task, key: string, method: string): RssSourceError {
  const url = feeds.get(key)?.feed.publicUrl;
  return new RssSourceError('config', `${url} belongs to another task; call ${method}() in that process`, { url });
}

/** Polls the task's own feeds, or the one with this key, once all that the list asks of them is done. */
export async function pollOwn({ stages, feeds, follower }: Task, key: string | undefined) {
  await follower.caughtUp();
  if (follower.list.editor.log) await stages.health.unlessStalled(follower.requests.done(key));
  const named = key === undefined ? feeds.all() : [feeds.get(key)];
  const own = named.filter((feed): feed is PolledFeed => feed?.owned === true);
  return { feeds: own, results: await pollAll(own, stages) };
}

/** Polls this task's feeds, or the named one through whoever owns it. */
export async function pollNamed(task: Task, name: string | undefined): Promise<PollResult[]> {
  const { list } = task.follower;
  const key = name === undefined ? undefined : list.find(name);
  if (name !== undefined && key === undefined) throw unknownFeed(name);
  if (key === undefined || task.assignment.owns(key)) return (await pollOwn(task, key)).results;
  if (list.editor.log) return pollThroughOwners(list, list.editor.log, key);
  throw notOurs(task, key, 'pollOnce');
}
