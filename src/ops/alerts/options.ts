import { z } from 'zod';
import { aFunction, oneOrMore, proxySchema, withMethods } from '../../config/entry-points.js';
import type { HttpOptions } from '../../index.js';
import { type WatcherOptions, watcherShape } from '../options.js';
import type { SlaChange } from '../sla/watch.js';
import type { Alert } from './alert.js';

/** A mail of plain text. */
export interface MailMessage {
  from?: string;
  to: string[];
  subject: string;
  text: string;
}

/** A Nodemailer transport. It stays the host's to close. */
export interface MailTransport {
  sendMail(message: MailMessage): Promise<unknown>;
}

/** Where alerts are mailed. */
export interface EmailOptions {
  transport: MailTransport;
  to: string | readonly string[];
  /** @defaultValue the transport's own default */
  from?: string;
  /**
   * Text to put before the alert's summary, or a function that gives the whole subject.
   * @defaultValue the source's name in brackets
   */
  subject?: string | ((alert: Alert) => string);
}

/**
 * The {@link Alert} itself, a message for a Slack incoming webhook, or an Adaptive Card for the Teams Workflows trigger
 * "When a Teams webhook request is received". The alert's `text` has `&`, `<` and `>` escaped, so that a feed cannot
 * put a link or a mention into a chat. The two chat formats list the first ten details, to fit those services' limits.
 */
export type WebhookFormat = 'json' | 'slack' | 'teams';

/**
 * Where alerts are posted as JSON; it must answer 2xx. The request trusts the source's `tls.ca` besides Node's
 * authorities, and has none of the feeds' credentials.
 */
export interface WebhookOptions {
  url: string;
  /** Sent with each request, such as `authorization`. */
  headers?: Record<string, string>;
  /** @defaultValue `'json'` */
  format?: WebhookFormat;
  /**
   * Another proxy, or `false` for none.
   * @defaultValue the source's `http.proxy`, else from `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`
   */
  proxy?: HttpOptions['proxy'];
}

/** Sends one alert. If it throws or rejects, it is called again later. `signal` aborts when its time is up. */
export type Notify = (alert: Alert, signal: AbortSignal) => unknown;

/** What `watchSla` returns. */
export interface SlaEmitter {
  on(event: 'change', listener: (change: SlaChange) => void): unknown;
  off(event: 'change', listener: (change: SlaChange) => void): unknown;
}

/** The part of a low-disk warning that an alert shows. */
export interface LowDisk {
  broker: number;
  message: string;
}

/** What `watchDisk` of `kafka-rss-source/admin` returns. */
export interface DiskEmitter {
  on(event: 'low', listener: (low: LowDisk) => void): unknown;
  off(event: 'low', listener: (low: LowDisk) => void): unknown;
}

/** Whom to tell, and of what. Give at least one of `email`, `webhook` and `notify`; each gets every alert. */
export interface AlertOptions extends WatcherOptions {
  email?: EmailOptions;
  webhook?: string | WebhookOptions;
  notify?: Notify;
  /**
   * How many polls in a row must fail before a feed counts as failing. A 410 counts at once, as does a refusal
   * of a feed whose next poll is over 15 minutes off.
   * @defaultValue 3
   */
  afterFailures?: number;
  /**
   * How long an alert waits for others of its kind. A failure or outage that ends within this time raises none.
   * @defaultValue 30,000
   */
  groupMs?: number;
  /**
   * The least time between two rounds of alerts on one matter, such as feeds or delivery.
   * @defaultValue ten times `groupMs`
   */
  spacingMs?: number;
  /** The SLAs whose violations raise an alert. */
  slas?: readonly SlaEmitter[];
  /**
   * Whether an SLA at risk raises one too.
   * @defaultValue false
   */
  atRisk?: boolean;
  /** The disk watch whose warnings raise an alert. */
  disk?: DiskEmitter;
}

function areHeaders(headers: Record<string, string>): boolean {
  try {
    new Headers(headers);
    return true;
  } catch {
    return false;
  }
}

const webhookSchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, abort: true, error: 'must be an http or https URL' })
    .refine((url) => !new URL(url).username && !new URL(url).password, 'put credentials in an authorization header'),
  headers: z.record(z.string(), z.string()).refine(areHeaders, 'holds an invalid name or value').optional(),
  format: z.enum(['json', 'slack', 'teams']).optional(),
  proxy: proxySchema.optional(),
});

const address = z.string().includes('@', 'must be a mail address');

export const emailSchema = z.strictObject({
  transport: withMethods<MailTransport>('a Nodemailer transport', 'sendMail'),
  to: oneOrMore(address),
  from: address.optional(),
  subject: z.union([z.string(), aFunction<(alert: Alert) => string>()]).optional(),
});

export const hasChannel = z.refine<Partial<Record<'email' | 'webhook' | 'notify', unknown>>>(
  ({ email, webhook, notify }) => email || webhook || notify,
  'give at least one of email, webhook and notify',
);

export const alertSchema = z
  .strictObject({
    ...watcherShape,
    email: emailSchema.optional(),
    webhook: z.union([webhookSchema.shape.url, webhookSchema]).optional(),
    notify: aFunction<Notify>().optional(),
    afterFailures: z.int().positive().default(3),
    groupMs: z.number().nonnegative().default(30_000),
    spacingMs: z.number().nonnegative().optional(),
    slas: z.array(withMethods<SlaEmitter>('what watchSla returns', 'on', 'off')).default([]),
    atRisk: z.boolean().default(false),
    disk: withMethods<DiskEmitter>('what watchDisk returns', 'on', 'off').optional(),
  })
  .check(hasChannel);
