// The list's records (see docs/internals.md). Every later release has to read these.
import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import type { ListLog } from '../kafka/types.js';

export const FEED = 'feed/';
/** Followed by a feed's key, or by nothing for all feeds. */
export const PAUSE = 'pause/';
/** Followed by an id, a slash and a feed's key. */
export const REQUEST = 'request/';
/** How a `revive` request begins. A process may read only its deletion, if the feed's owner was quick. */
export const REVIVE = `${REQUEST}revive-`;
/** Followed by the same. It is no `request/`, since 0.2.0 takes one of an unknown kind for a reset. */
export const RESEND = 'resend/';
export const QUESTION = 'question/';
export const ANSWER = 'answer/';
/** Followed by a subscription's id, and `/ping` or `/lease`. */
export const PUSH = 'push/';

/** For a request, a resend or a question. */
export const newId = () => randomBytes(8).toString('hex');
/** Of a request or a resend. */
export const feedKeyIn = (record: string) => record.split('/').slice(2).join('/');

const VERSION = 1;
const NONE = new Map<string, string>();

const text = z.string();
const time = z.number().positive();
const texts = z.array(text);
const isDate = (value: string) => /^[+-]?\d{4,6}-\d\d-/.test(value) && !Number.isNaN(Date.parse(value));
const startFrom = z.enum(['current', 'new', 'archive']).or(text.refine(isDate));
const kind = <Kind extends string, Shape extends z.ZodRawShape>(name: Kind, shape: Shape) =>
  z.object({ kind: z.literal(name), ...shape });

/** The options that are used before the feed is checked as a whole. With any other wrong, the feed fails by itself. */
const options = z
  .object({
    ...{ url: text, publicUrl: text, id: text.min(1), topic: text, profile: text, startFrom },
    ...{ labels: z.record(text, text), publicParams: texts, secretParams: texts },
  })
  .partial();

/** Work on a feed's state, which only its owner can do. It waits in the list until then. */
const request = z.discriminatedUnion('kind', [
  /** Deletes the state. */
  kind('forget', { at: time }),
  /** Has the state begin from `startFrom`. */
  kind('reset', { at: time, startFrom: startFrom.optional() }),
  /** Overlooks a 410. */
  kind('revive', { at: time }),
]);

/** The digests of an item's id or link. */
const itemName = z.array(z.number());
const selection = z.object({ names: z.array(itemName) }).or(z.object({ outcome: z.enum(['filtered', 'skipped']) }));
/** Offers items to the transforms again. It waits like a request, and is answered like a question. */
const resend = kind('resend', { at: time, selection });

const question = z.discriminatedUnion('kind', [
  /** For each task's status and feeds. */
  kind('status', {}),
  /** For a poll of the feed with this key, or of all. */
  kind('poll', { key: text.optional() }),
  /** For what became of an item of the feed with this key. */
  kind('explain', { key: text, item: itemName }),
]);

/** One record of a task's answer. `rows` is a JSON array, packed with gzip, in Base64. */
const part = z.object({ at: time, rows: text, last: z.boolean() });

/** What a WebSub hub has said of a feed's subscription, or that it is no longer wanted. `seconds` is the lease. */
const notice = z.object({
  kind: z.enum(['ping', 'verified', 'denied', 'ended']),
  ...{ id: text, key: text, at: time, seconds: z.number().min(0).optional() },
});

export type Notice = z.infer<typeof notice>;
export type Request = z.infer<typeof request>;
export type Resend = z.infer<typeof resend>;
export type Question = z.infer<typeof question>;
export type Part = z.infer<typeof part>;

/** The fields of each kind of record, by the start of its key. A later release may add fields, and they are kept. */
const KINDS: Record<string, z.ZodType> = {
  [FEED]: z.object({
    feed: options,
    inline: texts.optional(),
    digests: z.record(text, text).optional(),
    config: z.enum(['given', 'changed']).optional(),
    at: time.optional(),
    droppedAt: time.optional(),
  }),
  [PAUSE]: z.object({ paused: z.boolean() }),
  [REQUEST]: request,
  [RESEND]: resend,
  [QUESTION]: question.and(z.object({ at: time })),
  [ANSWER]: part,
  [PUSH]: notice,
};

const count = z.number();
const date = text.nullable();
const failure = z.object({ code: text, message: text });
const failed = z.object({ error: failure });
const taskRow = z.object({
  ...{ id: text, health: text, deliveryError: failure.nullable(), feeds: count },
  warnings: z.array(failure),
  buffer: z.object({ records: count, bytes: count, maxBytes: count }),
});
const feedRow = z.object({
  ...{ url: text, id: text.optional(), state: text, lastError: failure.nullable(), habits: texts },
  ...{
    lastSuccessAt: date,
    lastItemAt: date,
    nextPollAt: date,
    lastHttpStatus: count.nullable(),
    items: count.nullable(),
  },
  ...{ consecutiveFailures: count, sent: count, skipped: count, filtered: count },
  ...{ retrying: count, heldBack: count, buffered: count },
});

/** A task's whole answer to each kind of question, with the fields that every release since 0.2.0 gives. */
export const ANSWERS: Record<(Question | Resend)['kind'], z.ZodType> = {
  status: z.tuple([taskRow], feedRow),
  poll: z.array(z.object({ key: text, url: text, status: text, emitted: count, error: failure.optional() })),
  explain: z.array(failed.or(z.object({ outcome: text, inFeed: z.boolean(), reason: text.optional() }))),
  resend: z.array(failed.or(z.object({ found: count, missing: count }))),
};

export const encode = (value: object) => JSON.stringify({ v: VERSION, ...value });

/** Whether a record is of a known kind and version, and sound. The log asks this once of each. */
export function canRead(key: string, json: string): boolean {
  const prefix = key.slice(0, key.indexOf('/') + 1);
  try {
    const value = JSON.parse(json);
    if (value.v !== VERSION || !KINDS[prefix]?.safeParse(value).success) return false;
    return prefix !== FEED || 'droppedAt' in value || isFeedUrl(value.feed.url ?? key.slice(FEED.length));
  } catch {
    return false;
  }
}

const isFeedUrl = (url: string) => /^https?:/i.test(url) && URL.parse(url) !== null;

/** The stored records with changes laid over them. */
export class Draft {
  /** `null` deletes. */
  readonly changes = new Map<string, string | null>();
  /** The keys that have been set, even to what they were, since somebody last emptied it. */
  readonly touched = new Set<string>();

  constructor(private readonly log: ListLog | undefined) {}

  text(key: string): string | undefined {
    return this.changes.has(key) ? (this.changes.get(key) ?? undefined) : this.#stored().get(key);
  }

  isUnreadable(key: string): boolean {
    return this.log?.isUnreadable(key) === true && !this.changes.has(key);
  }

  /** Gives nothing for a record that is missing or unreadable, except that an unreadable pause holds. */
  get<T>(key: string): T | undefined {
    if (this.isUnreadable(key)) return key.startsWith(PAUSE) ? ({ paused: true } as T) : undefined;
    const json = this.text(key);
    if (json === undefined) return undefined;
    const { v: _, ...value } = JSON.parse(json);
    return value;
  }

  set(key: string, value: object | null): void {
    const text = value && encode(value);
    this.touched.add(key);
    if (text === (this.#stored().get(key) ?? null)) this.changes.delete(key);
    else this.changes.set(key, text);
  }

  /** What follows the prefix in each key that has it. */
  keys(prefix: string): string[] {
    const added = [...this.changes.keys()].filter((key) => !this.#stored().has(key));
    return [...this.#stored().keys(), ...added]
      .filter((key) => key.startsWith(prefix) && this.changes.get(key) !== null)
      .map((key) => key.slice(prefix.length));
  }

  #stored(): ReadonlyMap<string, string> {
    return this.log?.records() ?? NONE;
  }
}
