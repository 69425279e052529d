import { hash } from 'node:crypto';
import type { FeedItem, FeedType } from '../types/item.js';
import type { Transform } from '../types/transform.js';
import type { TransformSpec } from '../types/transform-spec.js';
import { overlayParams } from './feed-key.js';
import { type HttpOptions, mergeHttp, userInfoOf } from './http.js';
import type { FeedConfig, FeedInput, FeedOptions } from './options.js';
import {
  feedSecrets,
  httpSecrets,
  type ParamRules,
  type Redact,
  type Secrets,
  secretPairs,
  withoutCredentials,
  withoutSecrets,
} from './secrets.js';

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
  /** `undefined` if there are none. */
  labels: Readonly<Record<string, string>> | undefined;
  /** In the order in which they run. */
  transforms: readonly Transform[];
  echoedSecrets: 'mask' | 'keep';
  hub: FeedOptions['hub'];
  /** From `publicParams` and `secretParams`. */
  params: ParamRules | undefined;
  /** Those of `http`. */
  secrets: Secrets;
  /** Set if `http` lacks credentials of the source, because they are not for the feed's origin. */
  withheld?: true;
}

/** One checked feed. */
export interface Feed {
  /** As it was given, secrets included. */
  readonly input: FeedInput;
  /** Why this process cannot poll it, if it comes from the stored list. */
  readonly problem?: string;
  readonly key: string;
  readonly id: string | undefined;
  /** Secrets included. */
  readonly url: string;
  readonly publicUrl: string;
  /** `publicUrl` with its tokens still in it. Relative links are resolved against it, and masked afterwards. */
  readonly baseUrl: string;
  /** Whether `publicUrl` was configured, rather than derived from the URL. */
  readonly disguised: boolean;
  /** A digest of the whole URL and the credentials. Validators and a 410 belong to it. */
  readonly address: string;
  /** With its port. */
  readonly host: string;
  readonly http: HttpOptions;
  readonly settings: FeedSettings;
  readonly secrets: Secrets;
  /** For messages. One that may quote a document needs `redactFor`, which also knows what the request carried. */
  readonly redact: Redact;
}

/** Makes a ready-made transform from its data. A program that polls nothing needs none. */
export type FromSpec = (spec: TransformSpec) => Transform;

/** A checked profile. */
export interface FeedProfile {
  /** Laid over the source's. */
  settings: FeedSettings;
  query: Readonly<Record<string, string>>;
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
  labels: undefined,
  transforms: [],
  echoedSecrets: 'mask',
  hub: undefined,
  params: undefined,
  secrets: httpSecrets({}),
};

function timingOf({ schedule, adaptive, pollIntervalMs }: FeedOptions): Timing | undefined {
  if (typeof schedule === 'string') return { kind: 'cron', cron: schedule, timezone: 'UTC' };
  if (schedule) return { kind: 'cron', cron: schedule.cron, timezone: schedule.timezone ?? 'UTC' };
  if (adaptive === true) return { kind: 'adaptive', minMs: 60_000, maxMs: 3_600_000 };
  if (adaptive) return { kind: 'adaptive', ...adaptive };
  return pollIntervalMs === undefined ? undefined : { kind: 'interval', ms: pollIntervalMs };
}

export function overlay(base: FeedSettings, options: FeedOptions, fromSpec?: FromSpec): FeedSettings {
  const steps = [options.transform ?? []].flat();
  const transforms = steps.flatMap((step) => (typeof step === 'function' ? step : (fromSpec?.(step) ?? [])));
  const http = options.http ? mergeHttp(base.http, options.http) : base.http;
  const params = overlayParams(base.params, options);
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
    http,
    labels: Object.keys(options.labels ?? {}).length > 0 ? { ...base.labels, ...options.labels } : base.labels,
    transforms: transforms.length > 0 ? [...base.transforms, ...transforms] : base.transforms,
    echoedSecrets: options.echoedSecrets ?? base.echoedSecrets,
    hub: options.hub ?? base.hub,
    params,
    secrets: http === base.http && params === base.params ? base.secrets : httpSecrets(http, params),
    withheld: base.withheld,
  };
}

/** A `name=value` whose value is taken to be beyond guessing: a long token, under no name that a password goes by. */
const LONG_TOKEN = /^(?![^=]*(?:pass|pw|auth))[^=]*=[\w.~+/%=-]{20,}$/i;

export const twelveBitsOf = (secret: string | undefined) => (secret ? hash('sha256', secret).slice(0, 3) : '');

/**
 * The digest is stored, so it must not confirm a guess at a secret. The password adds only 12 bits, the same for every
 * feed that shares it, and so do all short tokens together: one wrong guess in 4,096 fits as well as the right one.
 * In return, one change of such a secret in 4,096 goes unnoticed.
 */
function addressOf(url: URL, publicUrl: string, disguised: boolean, { http, params }: FeedSettings): string {
  const { auth, headers = {}, tls } = http;
  const login = userInfoOf(url) ?? (typeof auth === 'object' ? auth : undefined);
  const user = login && 'password' in login ? login : undefined;
  const tokens = [
    ...secretPairs(url, params),
    ...(disguised ? [`url=${withoutCredentials(url, params)}`] : []),
    ...Object.entries(headers)
      .map(([name, value]) => `${name.toLowerCase()}=${value}`)
      .filter((header) => !header.startsWith('user-agent='))
      .sort(),
    ...(login?.type === 'bearer' ? [`bearer=${login.token}`] : []),
    ...(user?.password === '' ? [`user=${user.username}`] : []),
  ];
  const certificate = tls?.cert ?? tls?.pfx;
  const parts = [
    publicUrl,
    user?.password && user.username,
    login?.type === 'ntlm' ? login.domain : login?.type === 'negotiate' ? login.principal : '',
    certificate && hash('sha256', certificate),
    twelveBitsOf(user?.password) + twelveBitsOf(tokens.join('\n')),
    ...tokens.filter((pair) => LONG_TOKEN.test(pair)),
  ];
  return hash('sha256', parts.join('\n'), 'base64url').slice(0, 8);
}

export const configOf = (input: FeedInput): FeedConfig => (typeof input === 'string' ? { url: input } : input);

/** `input` has passed the schema. */
export function resolveFeed(
  input: FeedInput,
  defaults: FeedSettings,
  profile?: FeedProfile,
  fromSpec?: FromSpec,
): Feed {
  const { url: given, id, publicUrl: standIn, profile: _, ...options } = configOf(input);
  const url = new URL(given);
  const base = profile?.settings ?? defaults;
  const query = Object.entries(profile?.query ?? {});
  const secretParams = [...(options.secretParams ?? []), ...query.map(([name]) => name)];
  const settings = Object.keys(options).length > 0 ? overlay(base, { ...options, secretParams }, fromSpec) : base;
  // The key must not depend on the profile, which a program that only changes the feed list does not have.
  const params = profile ? overlayParams(defaults.params, options) : settings.params;
  const unmasked = withoutCredentials(standIn ?? url, params);
  const shown = standIn === undefined ? withoutSecrets(url, params) : unmasked;
  for (const pair of query) url.search += `${url.search && '&'}${pair.map(encodeURIComponent).join('=')}`;
  const disguised = standIn !== undefined;
  const secrets = feedSecrets(settings.secrets, url, standIn && shown);
  const { href, host } = url;
  // Mostly they are equal, and one string can then serve for both.
  const publicUrl = shown === href ? href : shown;
  return {
    input: typeof input === 'string' ? input : { ...input },
    key: id ?? publicUrl,
    id,
    url: href,
    publicUrl,
    baseUrl: unmasked === shown ? publicUrl : unmasked,
    disguised,
    address: addressOf(url, publicUrl, disguised, settings),
    host,
    http: settings.http,
    settings,
    secrets,
    redact: secrets.redact,
  };
}
