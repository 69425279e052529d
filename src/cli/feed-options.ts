import { type Command, InvalidArgumentError } from 'commander';
import { isRecord } from '../config/entry-points.js';
import type { FeedConfig } from '../index.js';
import { parseData } from './data-file.js';
import { usageError } from './session.js';
import { typedFeed } from './typed.js';

/** A feed's options as flags. */
export interface FeedFlags {
  id?: string;
  url?: string;
  topic?: string;
  label?: Record<string, string>;
  profile?: string;
  interval?: number;
  startFrom?: string;
  options?: string;
}

const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** A bare number is refused: it could be seconds or milliseconds. */
export function parseDuration(text: string): number {
  const [, amount, unit] = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(text) ?? [];
  if (!unit) throw new InvalidArgumentError('Give a number and a unit, such as 500ms, 30s, 5m, 2h or 1d.');
  return Math.round(Number(amount) * UNITS[unit as keyof typeof UNITS]);
}

/** Rounded to its largest unit. */
export function duration(ms: number): string {
  const [unit, size] = Object.entries(UNITS).findLast(([unit, size]) => unit !== 'ms' && ms >= 2 * size) ?? ['s', 1000];
  return `${Math.round(ms / size)}${unit}`;
}

export function parseLabel(pair: string): [string, string] {
  const at = pair.indexOf('=');
  if (at < 1) throw new InvalidArgumentError('Write it as name=value.');
  return [pair.slice(0, at), pair.slice(at + 1)];
}

const addLabel = (pair: string, labels = {}) => Object.fromEntries([...Object.entries(labels), parseLabel(pair)]);

export const START_FROM = ['--start-from <when>', 'current, new, archive or a date such as 2026-01-31'] as const;
export const PROFILE = ['--profile <name>', "one of the config's profiles"] as const;
export const OPTIONS = ['--options <json>', 'any feed options, such as \'{"dedupe":"id"}\''] as const;

export function withFeedFlags(command: Command): Command {
  return command
    .option('--topic <topic>', 'where its records go')
    .option('--label <name=value>', 'a label to set; may be repeated', addLabel)
    .option(...PROFILE)
    .option('--interval <time>', 'between polls, such as 30s or 5m', parseDuration)
    .option(...START_FROM)
    .option(...OPTIONS);
}

/** Only those that were given. The library checks them. */
export function feedOptionsOf(flags: FeedFlags): Partial<FeedConfig> {
  const { id, url, topic, label, profile, interval: pollIntervalMs, startFrom } = flags;
  const rest = flags.options === undefined ? {} : parseData(flags.options, '--options');
  if (!isRecord(rest)) throw usageError('--options must be a JSON object');
  const labels = label && { ...Object(rest.labels), ...label };
  const given = Object.entries({ id, url, topic, labels, profile, pollIntervalMs, startFrom });
  return typedFeed({ ...rest, ...Object.fromEntries(given.filter(([, value]) => value !== undefined)) });
}
