import type { FeedItem, FeedType } from '../types/item.js';
import { publicUrlOf } from './feed-key.js';
import { type FeedSecrets, feedSecrets } from './feed-secrets.js';
import { type HttpOptions, mergeHttp } from './http.js';
import type { FeedInput, FeedOptions } from './options.js';

export type Timing =
  | { kind: 'interval'; ms: number }
  | { kind: 'adaptive'; minMs: number; maxMs: number }
  | { kind: 'cron'; cron: string; timezone: string };

/** A feed's options with every default filled in. Feeds with none of their own share one. */
export interface FeedSettings {
  topic: string | undefined;
  timing: Timing;
  startFrom: 'current' | 'new' | 'archive' | Date;
  dedupe: 'content' | 'id' | ((item: FeedItem) => string);
  retentionMs: number;
  maxRemembered: number | undefined;
  incomplete: 'fill' | 'skip';
  encoding: string | undefined;
  type: FeedType | undefined;
  raw: boolean;
  namespaces: boolean;
  maxPages: number | undefined;
  wordpress: boolean;
  http: HttpOptions;
}

/** One checked feed. */
export interface Feed extends FeedSecrets {
  readonly key: string;
  readonly id: string | undefined;
  /** Secrets included. */
  readonly url: string;
  readonly publicUrl: string;
  /** Whether `publicUrl` was configured, rather than derived from the URL. */
  readonly disguised: boolean;
  /** With its port. */
  readonly host: string;
  readonly http: HttpOptions;
  readonly settings: FeedSettings;
}

export const DEFAULT_SETTINGS: FeedSettings = {
  topic: undefined,
  timing: { kind: 'interval', ms: 60_000 },
  startFrom: 'current',
  dedupe: 'content',
  retentionMs: 30 * 24 * 3_600_000,
  maxRemembered: undefined,
  incomplete: 'fill',
  encoding: undefined,
  type: undefined,
  raw: false,
  namespaces: false,
  maxPages: undefined,
  wordpress: false,
  http: {},
};

function timingOf({ schedule, adaptive, pollIntervalMs }: FeedOptions): Timing | undefined {
  if (typeof schedule === 'string') return { kind: 'cron', cron: schedule, timezone: 'UTC' };
  if (schedule) return { kind: 'cron', cron: schedule.cron, timezone: schedule.timezone ?? 'UTC' };
  if (adaptive) return { kind: 'adaptive', ...adaptive };
  return pollIntervalMs === undefined ? undefined : { kind: 'interval', ms: pollIntervalMs };
}

export function overlay(base: FeedSettings, options: FeedOptions): FeedSettings {
  return {
    topic: options.topic ?? base.topic,
    timing: timingOf(options) ?? base.timing,
    startFrom: options.startFrom ?? base.startFrom,
    dedupe: options.dedupe ?? base.dedupe,
    retentionMs: options.retentionMs ?? base.retentionMs,
    maxRemembered: options.maxRemembered ?? base.maxRemembered,
    incomplete: options.incomplete ?? base.incomplete,
    encoding: options.encoding ?? base.encoding,
    type: options.type ?? base.type,
    raw: options.include?.raw ?? base.raw,
    namespaces: options.include?.namespaces ?? base.namespaces,
    maxPages: options.paging?.maxPages ?? base.maxPages,
    wordpress: options.paging?.wordpress ?? base.wordpress,
    http: options.http ? mergeHttp(base.http, options.http) : base.http,
  };
}

/** `input` has passed the schema. */
export function resolveFeed(input: FeedInput, defaults: FeedSettings): Feed {
  const { url: given, id, publicUrl: standIn, ...options } = typeof input === 'string' ? { url: input } : input;
  const url = new URL(given);
  const settings = Object.keys(options).length > 0 ? overlay(defaults, options) : defaults;
  const publicUrl = publicUrlOf(input);
  const disguised = standIn !== undefined;
  const { redact, scrub } = feedSecrets(url, disguised ? publicUrl : undefined, settings.http);
  const { href, host } = url;
  return {
    key: id ?? publicUrl,
    id,
    url: href,
    publicUrl,
    disguised,
    host,
    http: settings.http,
    settings,
    redact,
    scrub,
  };
}
