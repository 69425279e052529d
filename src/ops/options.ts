import type { z } from 'zod';
import { problemsOf, refuse, withMethods } from '../config/entry-points.js';
import { type Clock, clockSchema } from '../runtime/clock.js';
import type { Logger } from '../types/adapters.js';

/** What the watchers of a source have in common. */
export interface WatcherOptions {
  /**
   * Where the watcher reports its own troubles.
   * @defaultValue warnings and errors to stderr
   */
  logger?: Logger;
  /** @defaultValue the system's clock */
  clock?: Clock;
}

export const watcherShape = {
  logger: withMethods<Logger>('a logger', 'warn', 'error').optional(),
  clock: clockSchema,
};

/** Throws a `config` error that names each wrong option. */
export function checkOptions<T>(caller: string, schema: z.ZodType<T>, options: unknown): T {
  refuse(problemsOf(schema, options, [caller]));
  return schema.parse(options);
}
