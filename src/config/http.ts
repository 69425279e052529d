import { z } from 'zod';

/** How feeds are fetched. */
export interface HttpOptions {
  timeoutMs?: number;
  maxBytes?: number;
  headers?: Record<string, string>;
}

export const DEFAULT_MAX_BYTES = 64 * 1024 * 1024;

export const httpSchema = z.strictObject({
  timeoutMs: z.number().positive().optional(),
  maxBytes: z.number().positive().optional(),
  headers: z.record(z.string(), z.string()).optional(),
});

/** A feed's options laid over the source's. */
export function mergeHttp(source: HttpOptions, feed: HttpOptions): HttpOptions {
  return { ...source, ...feed, headers: { ...source.headers, ...feed.headers } };
}

/** Every value in the options that must never show. */
export function httpSecrets(http: HttpOptions): string[] {
  return Object.values(http.headers ?? {});
}
