// `explain` and `resend` from any process: through the feed's owner, or for `explain` from the stored state.
import { z } from 'zod';
import type { Feed } from '../config/feed.js';
import { scopedKey } from '../config/feed-key.js';
import { problemsOf, refuse } from '../config/problems.js';
import type { Settings } from '../config/resolve.js';
import { createKafkaOffsetStore } from '../kafka/offset-store.js';
import type { ListLog } from '../kafka/types.js';
import { explainStored, type ItemName, nameOf, PAUSED } from '../poll/explain.js';
import type { LookParts } from '../poll/look.js';
import type { Selection } from '../poll/resend.js';
import { RssSourceError } from '../runtime/errors.js';
import type { ItemStory, ResendOptions, ResendResult } from '../types/story.js';
import { type List, unknownFeed } from './list.js';
import { ask, awaitAnswer } from './questions.js';
import { newId, RESEND, type Resend } from './records.js';

/** The one row of an owner's answer. */
export type Row<T> = T | { error: Pick<RssSourceError, 'code' | 'message' | 'url' | 'status' | 'retryAfterMs'> };

export function rowOf<T>(result: T | RssSourceError): Row<T> {
  if (!(result instanceof RssSourceError)) return result;
  const { code, message, url, status, retryAfterMs } = result;
  return { error: { code, message, url, status, retryAfterMs } };
}

function resultOf<T extends object>(row: Row<T>): T {
  if (!('error' in row)) return row;
  const { code, message, ...details } = row.error;
  throw new RssSourceError(code, message, details);
}

/** So many names still fit one record of the offsets topic. */
const MOST_ITEMS = 5000;
const itemSchema = z.string().trim().min(1);
const resendSchema = z
  .strictObject({ items: z.array(itemSchema).max(MOST_ITEMS), outcome: z.enum(['filtered', 'skipped']) })
  .partial()
  .refine(({ items, outcome }) => !items !== !outcome, 'needs either items or outcome');

export function itemNamed(idOrLink: string): ItemName {
  refuse(problemsOf(itemSchema, idOrLink, ['idOrLink']));
  return nameOf(idOrLink);
}

export function selectionOf(options: ResendOptions): Selection {
  refuse(problemsOf(resendSchema, options, ['options']));
  const { items, outcome } = resendSchema.parse(options);
  return outcome ? { outcome } : { names: [...new Set(items)].map(nameOf) };
}

/** The key of a feed in the list as it is now. */
export async function keyOf(list: List, name: string): Promise<string> {
  await list.editor.catchUp();
  const key = list.find(name);
  if (key === undefined) throw unknownFeed(name);
  return key;
}

/** Gives nothing if no running process owns the feed. */
export async function explainThroughOwner(log: ListLog, key: string, item: ItemName): Promise<ItemStory | undefined> {
  const { answers } = await ask<Row<ItemStory>>(log, { kind: 'explain', key, item }, (rows) => rows.length > 0);
  const [row] = answers.flat();
  return row && resultOf(row);
}

/** Reads the feed's state from the offsets topic, and fetches the feed from this process. */
export async function explainWithoutOwner(
  { feed, paused }: { feed: Feed; paused: boolean },
  item: ItemName,
  parts: LookParts & { settings: Settings },
  signal: AbortSignal,
): Promise<ItemStory> {
  const { name, kafka, logger } = parts.settings;
  const store = createKafkaOffsetStore({ name, kafka: kafka as NonNullable<typeof kafka>, logger });
  const key = scopedKey(name, feed.key);
  const states = await store.load([key], { signal }).finally(() => store.close?.());
  const halted = paused ? PAUSED : 'No running process answers for the feed';
  return explainStored({ feed, stored: states.get(key), halted }, item, parts, signal);
}

/** Stores the request, which outlives this process and the feed's owner, and waits for its result. */
export async function resendThroughOwner(list: List, log: ListLog, key: string, selection: Selection) {
  const id = newId();
  const request: Resend = { kind: 'resend', selection, at: Date.now() };
  await list.editor.store((draft) => draft.set(`${RESEND}${id}/${key}`, request));
  const [row] = (await awaitAnswer<Row<ResendResult>>(log, 'resend', id)) ?? [];
  if (row) return resultOf(row);
  const { url } = list.stored(key) ?? { url: key };
  const message = `No process has finished the resend of ${url} yet. It is stored, and the feed's owner will carry it out, so do not ask again`;
  throw new RssSourceError('timeout', message, { url });
}
