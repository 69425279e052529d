import { labelToName } from '@exodus/bytes/encoding-lite.js';
import { Cron } from 'croner';
import { z } from 'zod';
import type { Logger, OffsetStore, RecordSink } from '../types/adapters.js';
import { httpSchema, timerMs } from './http-schema.js';
import { kafkaSchema, topicSchema } from './kafka.js';
import { aFunction, ofKind, withMethods } from './problems.js';
import { withoutSecrets } from './secrets.js';
import { transformSchema } from './transform-schema.js';
import { named } from './wording.js';

const orFunction = <const Values extends (string | null)[]>(...values: Values) =>
  z.union([z.literal(values), aFunction()]);

const unbounded = z.union([z.number().min(0), z.literal(Infinity)]);
const text = z.string().min(1);

export const urlSchema = named('an absolute http or https URL', z.string()).refine(
  (url) => /^\s*https?:\/\//i.test(url) && URL.parse(url) !== null,
);

/** A URL that is shown to others, or stored. */
const openUrl = urlSchema.refine(
  (url) => !URL.parse(url) || withoutSecrets(url) === new URL(url).href,
  'must have no login, token or fragment',
);

const push = z.strictObject({
  url: openUrl.refine((url) => !url.includes('?'), 'must have no query'),
  secret: z.string().min(16),
  pollIntervalMs: z.number().min(0).optional(),
});

export const timezoneSchema = z.string().refine((timeZone) => {
  try {
    return new Intl.DateTimeFormat('en', { timeZone });
  } catch {
    return false;
  }
}, "must be an IANA time zone, such as 'Europe/Paris'");

const CRON_FIELDS = ['second', 'minute', 'hour', 'day of the month', 'month', 'day of the week', 'year'];

/** `null` if the expression never falls due, and nothing if it cannot be read. */
function nextRun(cron: string): Date | null | undefined {
  try {
    return new Cron(cron, { timezone: 'UTC' }).nextRun();
  } catch {
    return undefined;
  }
}

const cron = named('a cron expression', z.string()).superRefine((cron, context) => {
  const next = nextRun(cron);
  if (next === null) context.addIssue('never falls due');
  if (next !== undefined) return;
  const fields = cron.trim().split(/\s+/, 8);
  const wrong = fields.findIndex((_, at) => !nextRun(fields.map((field, n) => (n === at ? field : '*')).join(' ')));
  const field = fields.length >= 5 && fields.length <= 7 && CRON_FIELDS[wrong + (fields.length === 5 ? 1 : 0)];
  const fault = field && wrong >= 0 ? `its ${field} is wrong` : 'it takes five to seven fields';
  context.addIssue(`must be a cron expression, such as '*/15 * * * *'; ${fault}`);
});

const schedule = z.union([cron, z.strictObject({ cron, timezone: timezoneSchema.optional() })]);

const isEncoding = (label: string) => (labelToName(label) ?? 'replacement') !== 'replacement';

const startFrom = z.union([z.enum(['current', 'new', 'archive']), z.date()]);

export const resetSchema = z.strictObject({ startFrom }).partial().optional();

const feedOptions = z
  .strictObject({
    topic: topicSchema,
    pollIntervalMs: z.number().min(0),
    schedule,
    adaptive: z
      .union([z.literal(true), z.strictObject({ minMs: z.number().min(0), maxMs: z.number().positive() })])
      .refine((bounds) => bounds === true || bounds.minMs <= bounds.maxMs, 'minMs must not exceed maxMs'),
    startFrom,
    dedupe: orFunction('content', 'id'),
    retentionMs: unbounded,
    maxRemembered: unbounded,
    incomplete: z.enum(['fill', 'skip']),
    encoding: z.string().refine(isEncoding, "must be a character set, such as 'windows-1252' or 'shift_jis'"),
    type: z.enum(['rss', 'atom', 'json']),
    include: z.strictObject({ raw: z.boolean(), namespaces: z.boolean() }).partial(),
    paging: z.strictObject({ maxPages: z.int().min(0), wordpress: z.boolean() }).partial(),
    http: httpSchema,
    labels: z.record(text, z.string()),
    transform: transformSchema,
    echoedSecrets: z.enum(['mask', 'keep']),
    publicParams: z.array(text),
    secretParams: z.array(text),
    hub: z.union([z.literal(false), z.strictObject({ url: openUrl, topic: openUrl.optional() })]),
  })
  .partial();

export const feedSchema = feedOptions.extend({
  url: urlSchema,
  id: text.optional(),
  publicUrl: urlSchema.optional(),
  profile: text.optional(),
});

/** What an exported feed has beside its options. */
export const exportedSchema = z.object({ paused: z.boolean(), inline: z.array(text) }).partial();

/** A feed as `feeds` lists it. */
export const feedInputSchema = z.union([urlSchema, feedSchema]);

const isOrigin = (origin: string) =>
  /^https?:\/\/(?:\*\.)?[^\s*%/\\?#@.][^\s*%/\\?#@]*\/?$/i.test(origin) && URL.parse(origin) !== null;
const origins = z.array(
  z
    .string()
    .refine(isOrigin, "must be an origin with no path, such as 'https://example.org' or 'https://*.example.org'"),
);

const profile = feedOptions
  .omit({ publicParams: true, secretParams: true })
  .extend({ query: z.record(text, z.string()).optional(), origins: origins.optional() });

const fixedTask = z
  .strictObject({ index: z.int().min(0), count: z.int().min(1) })
  .refine(({ index, count }) => index < count, 'index must be less than count');

/** All but the entries of `feeds`, which are checked one by one. */
export const sourceSchema = feedOptions
  .extend({
    // Leaves room for '.offsets' in a topic's name.
    name: z.string().regex(/^[\w.-]{1,200}$/, "must be 1 to 200 letters, digits, '.', '_' or '-'"),
    kafka: kafkaSchema,
    profiles: z.record(text, profile),
    origins,
    sink: withMethods<RecordSink>('an object', 'write'),
    offsetStore: withMethods<OffsetStore>('an object', 'load', 'save'),
    transaction: aFunction(),
    concurrency: z.int().min(1),
    concurrencyPerHost: z.int().min(1),
    transformConcurrency: z.int().min(1),
    transformTimeoutMs: timerMs,
    maxBufferBytes: z.number().min(1024 * 1024, 'must be at least 1 MiB (1048576)'),
    format: orFunction('json', 'connect-json', 'connect-payload'),
    key: orFunction('id', 'feed', 'link', null),
    deadLetterTopic: topicSchema,
    tasks: z.union([z.literal('auto'), fixedTask]),
    push,
    health: z.strictObject({ intervalMs: timerMs, timeoutMs: timerMs, stopAfterMs: timerMs }).partial(),
    stopTimeoutMs: timerMs,
    logger: withMethods<Logger>('an object', 'warn', 'error'),
  })
  .partial()
  .extend({ feeds: ofKind('an array of URLs or { url } objects', Array.isArray) });
