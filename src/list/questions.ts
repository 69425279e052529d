// How any process asks all tasks of a name for something, through the log. Nothing is written unless somebody asks.
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import type { ListLog } from '../kafka/types.js';
import { HOUR, MINUTE } from '../runtime/clock.js';
import { settlesWithin } from '../runtime/deadline.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import { ANSWER, ANSWERS, Draft, encode, newId, type Part, QUESTION, type Question } from './records.js';

interface Answering<Row> {
  rows: Row[];
  parts: number;
  done: boolean;
  heardAt: number;
}

const ROWS_A_PART = 200;
const MOST_PART_BYTES = 64 * 2 ** 20;
const LOOK_MS = 100;
/** A task that is still at work writes an empty part this often. */
const BEAT_MS = 2000;
/** How long a task may be silent. One that holds no feeds may have died long ago, as nobody needs to fence it. */
const PATIENCE_MS = { idle: 1500, first: 5000, later: 15_000 };

/** How long a stored request is waited for. A dead owner is replaced well within that, and a new process may start. */
const REQUEST_MS = { withTasks: 2 * MINUTE, withNone: 10_000 };

const newAnswering = <Row>(): Answering<Row> => ({ rows: [], parts: 0, done: false, heardAt: performance.now() });

/** Gives each whole answer, and the number of tasks with feeds that gave none. With `isEnough`, one such answer ends it. */
export async function ask<Row>(log: ListLog, question: Question, isEnough?: (rows: Row[]) => boolean) {
  const id = newId();
  const tasks = new Map<string, Answering<Row>>();
  const answers = () => [...tasks.values()].filter(({ done }) => done).map(({ rows }) => rows);
  const unanswered = () => [...log.tasks()].filter(([task]) => !tasks.get(task)?.done);
  const isAwaited = ([task, hasFeeds]: [string, boolean]) => {
    const { parts = 0, heardAt = Infinity } = tasks.get(task) ?? {};
    return performance.now() - heardAt < PATIENCE_MS[parts > 0 ? 'later' : hasFeeds ? 'first' : 'idle'];
  };
  if (log.tasks().size > 0) {
    await log.write(new Map([[QUESTION + id, encode({ ...question, at: Date.now() })]]));
    do {
      await sleep(LOOK_MS);
      await log.refresh();
      for (const task of log.tasks().keys()) {
        if (!tasks.has(task)) tasks.set(task, newAnswering());
      }
      for (const [task, answering] of tasks) await readParts(log, question.kind, `${ANSWER}${id}/${task}/`, answering);
    } while (unanswered().some(isAwaited) && !(isEnough && answers().some(isEnough)));
    await log.write(leftovers(log, id));
  }
  return { answers: answers(), silent: unanswered().filter(([, hasFeeds]) => hasFeeds).length };
}

/** The answer to a stored request, from whichever task carries it out. Gives nothing if none comes in time. */
export async function awaitAnswer<Row>(log: ListLog, kind: 'resend', id: string): Promise<Row[] | undefined> {
  const began = performance.now();
  let hadTasks = false;
  do {
    await sleep(LOOK_MS);
    await log.refresh();
    hadTasks ||= log.tasks().size > 0;
    // The task may have stopped since.
    const first = [...log.records().keys()].find((key) => key.startsWith(`${ANSWER}${id}/`));
    const answering = newAnswering<Row>();
    if (first) await readParts(log, kind, first.replace(/\d+$/, ''), answering);
    if (answering.done) return log.write(leftovers(log, id)).then(() => answering.rows);
  } while (performance.now() - began < REQUEST_MS[hadTasks ? 'withTasks' : 'withNone']);
  return undefined;
}

/** An answer ends at a part that cannot be read, and its task then counts as silent. */
async function readParts<Row>(log: ListLog, kind: keyof typeof ANSWERS, prefix: string, answering: Answering<Row>) {
  for (const stored = new Draft(log); !answering.done; answering.parts++) {
    const part = stored.get<Part>(prefix + answering.parts);
    if (!part) return;
    try {
      const packed = Buffer.from(part.rows, 'base64');
      const rows: Row[] = JSON.parse(gunzipSync(packed, { maxOutputLength: MOST_PART_BYTES }).toString());
      // An answer's first row may be of a kind of its own.
      if (part.last || rows.length !== 0) ANSWERS[kind].parse([...answering.rows.slice(0, 1), ...rows]);
      answering.rows.push(...rows);
    } catch {
      return log.passOver(prefix + answering.parts);
    }
    Object.assign(answering, { done: part.last, heardAt: performance.now() });
    if (sliceSpent()) await nextSlice();
  }
}

/** Deletions of a question and its answers, and of those that came too late or whose asker died. */
function leftovers(log: ListLog, id: string): Map<string, null> {
  const deletions = new Map<string, null>();
  const stored = new Draft(log);
  for (const key of log.records().keys()) {
    if (!key.startsWith(QUESTION) && !key.startsWith(ANSWER)) continue;
    if (key.includes(`/${id}`) || Date.now() - (stored.get<Part>(key)?.at ?? Infinity) > HOUR) deletions.set(key, null);
  }
  return deletions;
}

/** Writes this task's answer. `making` must not reject. */
export async function answer(log: ListLog, id: string, making: Promise<readonly unknown[]>): Promise<void> {
  let parts = 0;
  const part = (rows: readonly unknown[], last: boolean): [string, string] => [
    `${ANSWER}${id}/${log.task}/${parts++}`,
    encode({ at: Date.now(), rows: gzipSync(JSON.stringify(rows)).toString('base64'), last } satisfies Part),
  ];
  while (!(await settlesWithin(BEAT_MS, making))) await log.write(new Map([part([], false)]));
  const rows = await making;
  const records = new Map<string, string>();
  for (let at = 0; at === 0 || at < rows.length; at += ROWS_A_PART) {
    records.set(...part(rows.slice(at, at + ROWS_A_PART), at + ROWS_A_PART >= rows.length));
    if (sliceSpent()) await nextSlice();
  }
  await log.write(records);
}
