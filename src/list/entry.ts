// A feed as the list stores it: its options as JSON, less every one that holds a secret or a function.
import { isDeepStrictEqual } from 'node:util';
import { configOf, type Feed, twelveBitsOf } from '../config/feed.js';
import type { HttpOptions } from '../config/http.js';
import type { FeedConfig } from '../config/options.js';
import { httpSecrets } from '../config/secrets.js';

type Options = Record<string, unknown>;

/** One feed of the list (see docs/internals.md). */
export interface ListEntry {
  /** `url` has no secrets, and is left out if it is the key. */
  feed: Options;
  /** The options that are left out. A process takes them from the feed as it was given there. */
  inline?: string[];
  /** For those of them that `updateFeed` gave, so that a process with an older value knows that. */
  digests?: Record<string, string>;
  /** Set for a feed of the config's `feeds`: whether it is as given there. */
  config?: 'given' | 'changed';
  /** When a call stored it. */
  at?: number;
  /** When a process started whose config no longer has it. Only those whose config has it still poll it. */
  droppedAt?: number;
}

export type InlineRules = Record<'keeps' | 'pins', (option: string) => boolean>;

/** An option of more characters, such as a bundle of certificates, is not stored. */
const LONGEST_OPTION = 100_000;
const UNBOUNDED = ['retentionMs', 'maxRemembered'];
const START_WORDS = ['current', 'new', 'archive'];

function isJson(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return typeof value !== 'function';
  const isPlain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isPlain && Object.values(value).every(isJson);
}

/** The option as JSON holds it, or nothing if it must not be stored. */
export function storedValue(name: string, value: unknown): unknown {
  if (value === Infinity) return null;
  if (value instanceof Date) return value.toISOString();
  if (!isJson(value) || (name === 'http' && !httpSecrets(value as HttpOptions).isEmpty)) return undefined;
  const text = JSON.stringify(value);
  return text.length > LONGEST_OPTION ? undefined : JSON.parse(text);
}

export function givenValue(name: string, value: unknown): unknown {
  if (value === null && UNBOUNDED.includes(name)) return Infinity;
  return name === 'startFrom' && !START_WORDS.includes(String(value)) ? new Date(String(value)) : value;
}

/** Only 12 bits, so that it cannot confirm a guess at a secret. */
function digestOf({ input }: Feed, name: string): string {
  const value: unknown = Reflect.get(configOf(input), name);
  const text = JSON.stringify([value], (_, part) => (typeof part === 'function' ? String(part) : part));
  return twelveBitsOf(text);
}

export function entryOf({ input, key, publicUrl, disguised }: Feed): ListEntry {
  const { url, publicUrl: _, ...options } = configOf(input);
  const feed: Options = publicUrl === key ? {} : { url: publicUrl };
  if (disguised) feed.publicUrl = publicUrl;
  const inline = url === publicUrl || new URL(url).href.split('#')[0] === publicUrl ? [] : ['url'];
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    const stored = storedValue(name, value);
    if (stored === undefined) inline.push(name);
    else feed[name] = stored;
  }
  return inline.length > 0 ? { feed, inline: inline.sort() } : { feed };
}

export const hasInlineSecrets = ({ inline = [] }: ListEntry) => inline.includes('url') || inline.includes('http');

/** Marks more options as inline, unless the entry stores them. Its `url` may be one that lacks its secrets. */
export function withInline(entry: ListEntry, names: readonly string[] = []): ListEntry {
  const added = names.filter((name) => name === 'url' || !(name in entry.feed));
  return added.length > 0 ? { ...entry, inline: [...new Set([...(entry.inline ?? []), ...added])].sort() } : entry;
}

export const isSameFeed = (a: ListEntry, b: ListEntry) => isDeepStrictEqual([a.feed, a.inline], [b.feed, b.inline]);

/** The feed that an entry stands for, with the inline options that `own` has, and the names of those that it lacks. */
export function inputOf(key: string, entry: ListEntry, own?: Feed): { input: FeedConfig; missing: string[] } {
  const stored = Object.entries(entry.feed).map(([name, value]) => [name, givenValue(name, value)]);
  const input: FeedConfig = { url: key, ...Object.fromEntries(stored) };
  if (!entry.inline) return { input, missing: [] };
  // Credentials stay with the URL that they were given for.
  if (own?.publicUrl !== input.url) return { input, missing: entry.inline };
  const isCurrent = (name: string) =>
    entry.digests?.[name] === undefined || entry.digests[name] === digestOf(own, name);
  const held = (entryOf(own).inline ?? []).filter((name) => entry.inline?.includes(name) && isCurrent(name));
  for (const name of held) Reflect.set(input, name, Reflect.get(configOf(own.input), name));
  return { input, missing: entry.inline.filter((name) => !held.includes(name)) };
}

/** A feed's options in the form that `inputOf` gives, for comparing. */
export const optionsOf = (feed: Feed) => inputOf(feed.key, entryOf(feed), feed).input;

/**
 * The entry for a feed that follows `before`. It keeps the inline options that `keeps` names and the feed lacks, and has
 * digests for those that `pins` names.
 */
export function nextEntry(feed: Feed, before: ListEntry | undefined, { keeps, pins }: InlineRules): ListEntry {
  const { feed: options, inline: given = [] } = entryOf(feed);
  const isLacking = (name: string) => (name === 'url' ? options.url === before?.feed.url : !(name in options));
  const kept = (before?.inline ?? []).filter((name) => !given.includes(name) && isLacking(name) && keeps(name));
  const inline = [...given, ...kept].sort();
  const digests = inline.flatMap((name) => {
    const [old, own] = [before?.digests?.[name], given.includes(name) ? digestOf(feed, name) : undefined];
    const digest = own === undefined ? old : pins(name) || own === old ? own : undefined;
    return digest === undefined ? [] : [[name, digest]];
  });
  return {
    feed: options,
    inline: inline.length > 0 ? inline : undefined,
    digests: digests.length > 0 ? Object.fromEntries(digests) : undefined,
  };
}
