import type { z } from 'zod';
import { RssSourceError } from '../errors.js';

export function hasMethods(value: unknown, ...names: string[]): boolean {
  return (
    typeof value === 'object' && value !== null && names.every((name) => typeof Reflect.get(value, name) === 'function')
  );
}

/** The options as the schema reads them, or a `config` error that names each wrong one. */
export function checkOptions<T>(caller: string, schema: z.ZodType<T>, options: unknown): T {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => `${path.join('.') || 'options'}: ${message}`);
  throw new RssSourceError('config', `${caller}: ${problems.join('; ')}`);
}
