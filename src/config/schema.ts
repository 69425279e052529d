import { labelToName } from '@exodus/bytes/encoding-lite.js';
import { Cron } from 'croner';
import { z } from 'zod';
import { messageOf } from '../runtime/errors.js';
import { httpSchema } from './http-schema.js';
import { kafkaSchema, topicSchema } from './kafka.js';
import { withoutSecrets } from './secrets.js';
import { transformSchema } from './transform-schema.js';

const isFunction = (value: unknown) => typeof value === 'function';

/** The host's own objects are checked in place: a copy would lose their prototype and `this`. */
const withMethods = (...names: string[]) =>
  z.custom(
    (value) =>
      typeof value === 'object' && value !== null && names.every((name) => isFunction(Reflect.get(value, name))),
    `must be an object with ${names.map((name) => `${name}()`).join(' and ')}`,
  );

const oneOf = (values: readonly unknown[], other: (value: unknown) => boolean, otherName: string) =>
  z.custom(
    (value) => values.includes(value) || other(value),
    `must be ${values.map((value) => (value === null ? 'null' : `'${value}'`)).join(', ')} or ${otherName}`,
  );

/** Longer delays overflow a timer. */
const timerMs = z
  .number()
  .positive()
  .max(2 ** 31 - 1);
const unbounded = z.union([z.number().min(0), z.literal(Infinity)], 'must be a number, 0 or more');
const text = z.string().min(1);

export const urlSchema = z
  .string()
  .refine((url) => /^\s*https?:\/\//i.test(url) && URL.canParse(url), 'must be an absolute http or https URL');

/** A URL that is shown to others, or stored. */
const openUrl = urlSchema.refine(
  (url) => !URL.canParse(url) || withoutSecrets(url) === new URL(url).href,
  'must have no login, token or fragment',
);

const push = z.strictObject({
  url: openUrl.refine((url) => !url.includes('?'), 'must have no query'),
  secret: z.string().min(16, 'must have at least 16 characters'),
  pollIntervalMs: z.number().min(0).optional(),
});

const schedule = z
  .union([z.string(), z.strictObject({ cron: z.string(), timezone: text.optional() })], {
    error: 'must be a cron expression or { cron, timezone }',
  })
  .superRefine((value, context) => {
    const { cron, timezone = 'UTC' } = typeof value === 'string' ? { cron: value } : value;
    try {
      if (!new Cron(cron, { timezone }).nextRun()) context.addIssue('never falls due');
    } catch (error) {
      context.addIssue(messageOf(error));
    }
  });

const isEncoding = (label: string) => (labelToName(label) ?? 'replacement') !== 'replacement';

const isDate = (value: unknown) => value instanceof Date && !Number.isNaN(+value);
const startFrom = oneOf(['current', 'new', 'archive'], isDate, 'a Date');

export const resetSchema = z.strictObject({ startFrom }).partial().optional();

const feedOptions = z
  .strictObject({
    topic: topicSchema,
    pollIntervalMs: z.number().min(0),
    schedule,
    adaptive: z
      .union([z.literal(true), z.strictObject({ minMs: z.number().min(0), maxMs: z.number().positive() })], {
        error: 'must be true or { minMs, maxMs }',
      })
      .refine((bounds) => bounds === true || bounds.minMs <= bounds.maxMs, 'minMs must not exceed maxMs'),
    startFrom,
    dedupe: oneOf(['content', 'id'], isFunction, 'a function'),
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
    hub: z.union([z.literal(false), z.strictObject({ url: openUrl, topic: openUrl.optional() })], {
      error: 'must be false or { url, topic }, with http or https URLs that hold no secret',
    }),
  })
  .partial();

export const feedSchema = feedOptions.extend({
  url: urlSchema,
  id: text.optional(),
  publicUrl: urlSchema.optional(),
  profile: text.optional(),
});

const isOrigin = (origin: string) =>
  /^https?:\/\/(?:\*\.)?[^\s*%/\\?#@.][^\s*%/\\?#@]*\/?$/i.test(origin) && URL.canParse(origin);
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
    sink: withMethods('write'),
    offsetStore: withMethods('load', 'save'),
    transaction: z.custom(isFunction, 'must be a function'),
    concurrency: z.int().min(1),
    concurrencyPerHost: z.int().min(1),
    transformConcurrency: z.int().min(1),
    transformTimeoutMs: timerMs,
    maxBufferBytes: z.number().min(1024 * 1024, 'must be at least 1 MiB (1048576)'),
    format: oneOf(['json', 'connect-json', 'connect-payload'], isFunction, 'a function'),
    key: oneOf(['id', 'feed', 'link', null], isFunction, 'a function'),
    deadLetterTopic: topicSchema,
    tasks: z.union([z.literal('auto'), fixedTask], "must be 'auto' or { index, count }, both whole numbers"),
    push,
    health: z.strictObject({ intervalMs: timerMs, timeoutMs: timerMs, stopAfterMs: timerMs }).partial(),
    stopTimeoutMs: timerMs,
    logger: withMethods('warn', 'error'),
  })
  .partial()
  .extend({ feeds: z.custom(Array.isArray, 'must be an array of URLs or { url } objects') });
