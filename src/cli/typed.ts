// A variable is always text, and JSON has no dates. The config's own schemas tell where something else is wanted, so
// a password of digits stays text.

import { z } from 'zod';
import { feedSchema, isRecord, sourceSchema } from '../config/entry-points.js';
import { usageError } from './session.js';

type Path = readonly PropertyKey[];
export type Options = Record<string, unknown>;

/** A time without a zone would differ from host to host. */
const date = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);
const WORDS = new Map<string, unknown>(Object.entries({ true: true, false: false, null: null, Infinity }));

/** A schema keeps a report of each wrong value, and that takes many times the memory of the value. */
const MOST_VALUES = 200_000;

function refuseHuge(options: Options, name: string): void {
  const values: unknown[] = [options];
  for (const value of values) {
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) continue;
    for (const inner of Object.values(value)) {
      if (values.push(inner) > MOST_VALUES) throw usageError(`${name} is too large: it has over 200,000 values`);
    }
  }
}

function converted(text: string): unknown {
  if (WORDS.has(text)) return WORDS.get(text);
  if (/^-?\d+(?:\.\d+)?(?:e\d+)?$/.test(text)) return Number(text);
  return date.safeParse(text).success ? new Date(text) : text;
}

function* pathsOf(issues: readonly z.core.$ZodIssue[], above: Path = []): Generator<Path> {
  for (const issue of issues) {
    const path = [...above, ...issue.path];
    yield path;
    if (issue.code === 'invalid_union') yield* pathsOf(issue.errors.flat(), path);
  }
}

/** Converts, in place, each text that the schema refuses and that reads as a number, a boolean, null or a date. */
export function convert(options: unknown, schema: z.ZodType): void {
  for (const path of pathsOf(schema.safeParse(options).error?.issues ?? [])) {
    const holder = path.slice(0, -1).reduce((value, step) => Object(value)[step], options);
    const name = path.at(-1);
    const value = name === undefined ? undefined : Object(holder)[name];
    if (typeof value === 'string') Object.assign(Object(holder), { [name as PropertyKey]: converted(value) });
  }
}

/** For a feed, a profile or some of a feed's options. */
export function typedFeed<T>(feed: T): T {
  if (!isRecord(feed)) return feed;
  refuseHuge(feed, 'A feed');
  convert(feed, feedSchema);
  return feed;
}

export function typedConfig(config: Options): Options {
  const { kafka, feeds, profiles } = config;
  if (isRecord(kafka) && typeof kafka.brokers === 'string') kafka.brokers = brokersIn(kafka.brokers);
  refuseHuge({ ...config, feeds: undefined }, 'The config, less its feeds,');
  convert(config, sourceSchema);
  for (const each of [feeds, profiles]) Object.values(Object(each)).forEach(typedFeed);
  return config;
}

export const brokersIn = (list: string) => list.split(/[\s,]+/).filter(Boolean);
