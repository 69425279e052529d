// One record's way through its feed's transforms.

import { topicSchema } from '../config/kafka.js';
import { isRecord, problemsOf } from '../config/problems.js';
import type { Settings } from '../config/resolve.js';
import { safeCause } from '../config/secrets.js';
import { kindOf } from '../config/wording.js';
import { Deadline } from '../fetch/deadline.js';
import { unlessAborted } from '../runtime/deadline.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { bytesOf, type Reservation } from '../runtime/memory-budget.js';
import type { SkipReason } from '../types/events.js';
import type { FeedRecord } from '../types/item.js';
import type { ArticleContext } from '../types/transform.js';
import type { ArticleOutcomes } from './article-outcomes.js';
import { Pages, type PagesInput, type PagesParts } from './pages.js';

export interface TransformInput extends PagesInput {
  /** The transforms get a copy of it. Throws if the item can have no record. */
  record(): FeedRecord;
  /** Whether the item may be postponed now, if a new one may wait for so long in all. */
  mayWait(forMs: number): boolean;
  /** See `ArticleContext`. */
  givenUpFor: string | undefined;
  /** The caller aborts it if the record is no longer wanted, and the run when its time is up. */
  controller: AbortController;
}

export type TransformResult =
  | { type: 'record'; record: FeedRecord; original: FeedRecord; bytes: number }
  | { type: 'filtered'; place: number }
  | { type: 'skipped'; reason: SkipReason; message: string }
  | { type: 'failed'; cause: Error }
  | { type: 'postponed'; reason: string };

export interface RunParts extends PagesParts {
  settings: Settings;
  articles?: ArticleOutcomes;
}

/** What `fullArticle` has said in one run. */
interface Said {
  postponedFor?: string;
  article?: { link: string; outcome: string };
}

function shapeProblem(record: unknown): string | undefined {
  if (!isRecord(record)) return `${kindOf(record)}; return the record, or null to filter the item out`;
  const { key, headers, value } = record;
  if (!isRecord(value))
    return `a record whose value is ${kindOf(value)}; return the whole record, with the item as its value`;
  if (typeof key !== 'string' && key !== null) return `a record whose key is ${kindOf(key)}, not a string or null`;
  if (!isRecord(headers)) return `a record whose headers are ${kindOf(headers)}, not an object`;
  const wrong = Object.keys(headers).find((name) => typeof headers[name] !== 'string');
  return wrong === undefined
    ? undefined
    : `a record whose header '${wrong}' is ${kindOf(headers[wrong])}, not a string`;
}

/** What the sink could never take, and so would hold up the feed for good. */
function sinkProblem({ topic, value }: FeedRecord, settings: Settings): string | undefined {
  const { name, kafka, sink, deadLetterTopic, format } = settings;
  if (!sink && typeof format === 'string' && format !== 'json' && !isRecord(value.feed)) {
    return `a value with no feed, which the format '${format}' needs`;
  }
  if (topic === undefined) return sink ? undefined : 'a record with no topic';
  const [problem] = problemsOf(topicSchema, topic, ['topic']);
  if (problem) return `the topic '${String(topic).slice(0, 300)}'${problem.slice('topic'.length)}`;
  if (kafka && topic === `${name}.offsets`) return `the topic '${topic}', which holds this source's state`;
  if (kafka && /^__(?:consumer_offsets|transaction_state|share_group_state|cluster_metadata)$/.test(topic)) {
    return `the topic '${topic}', which is Kafka's own`;
  }
  return topic === deadLetterTopic ? `the topic '${topic}', which is the deadLetterTopic` : undefined;
}

function sizeOf(record: FeedRecord, { sink, format }: Settings): number {
  try {
    return bytesOf(!sink && format === 'json' ? JSON.stringify(record) : record);
  } catch (error) {
    throw new TypeError(`it returned a value that is not plain data: ${messageOf(error)}`);
  }
}

async function apply(
  input: TransformInput,
  context: ArticleContext,
  said: Said,
  settings: Settings,
): Promise<TransformResult> {
  const { transforms } = input.feed.settings;
  const original = input.record();
  let record = structuredClone(original);
  for (const [index, transform] of transforms.entries()) {
    context.signal.throwIfAborted();
    const result = await transform(record, context);
    if (said.postponedFor) return { type: 'postponed', reason: said.postponedFor };
    if (result === null) return { type: 'filtered', place: index + 1 };
    const problem = shapeProblem(result);
    if (problem) throw new TypeError(`${transforms.length > 1 ? `number ${index + 1}` : 'it'} returned ${problem}`);
    record = result;
  }
  const problem = sinkProblem(record, settings);
  if (problem) throw new TypeError(`it returned ${problem}`);
  const { topic, key, value, headers } = record;
  record = { key, value, headers: { ...headers } };
  if (topic !== undefined) record.topic = topic;
  return { type: 'record', record, original, bytes: sizeOf(record, settings) };
}

/** Never rejects. It ends once the signal is aborted, whether or not the transform does. */
export async function runTransforms(
  input: TransformInput,
  reservation: Reservation,
  parts: RunParts,
): Promise<TransformResult> {
  const { feed, controller } = input;
  const { signal } = controller;
  const ms = parts.settings.transformTimeoutMs;
  const deadline = new Deadline(ms, () =>
    controller.abort(new RssSourceError('timeout', `it took over transformTimeoutMs (${ms} ms)`)),
  );
  const pages = new Pages(parts, input, reservation, deadline);
  try {
    const said: Said = {};
    const context: ArticleContext = {
      signal,
      fetch: (url, options) => pages.fetch(url, options),
      givenUpFor: input.givenUpFor,
      postpone(reason, forMs) {
        if (input.mayWait(forMs)) said.postponedFor = reason;
      },
      report(link, outcome) {
        said.article = { link, outcome };
      },
    };
    const result = await unlessAborted(apply(input, context, said, parts.settings), signal);
    if (said.article && result.type !== 'postponed') parts.articles?.add(feed, said.article.link, said.article.outcome);
    if (result.type === 'record' && pages.masked) result.record.headers['rss.masked'] = 'true';
    return result;
  } catch (error) {
    return failureOf(error, pages);
  } finally {
    deadline.end();
  }
}

function failureOf(error: unknown, { redact }: Pages): TransformResult {
  try {
    const cause = safeCause(error, redact);
    const isInvalid = isRecord(error) && error.code === 'invalid';
    return isInvalid ? { type: 'skipped', reason: 'invalid', message: cause.message } : { type: 'failed', cause };
  } catch {
    return { type: 'failed', cause: new Error('it threw a value that cannot be shown as text') };
  }
}
