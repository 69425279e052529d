import { z } from 'zod';
import { type WatcherOptions, watcherShape } from '../options.js';
import type { ArchivePeriod } from './periods.js';

/** Where copies are kept, and for how long. */
export interface ArchiveOptions extends WatcherOptions {
  /** The archive lies in a folder of this directory named after the source. Both are created if need be. */
  directory: string;
  /** @defaultValue `'daily'` */
  period?: ArchivePeriod;
  /**
   * How long after the end of its period a folder is deleted.
   * @defaultValue never
   */
  retentionMs?: number;
  /**
   * Also keeps each fetched document that gave records or could not be read.
   * @defaultValue false
   */
  documents?: boolean;
  /**
   * The most that may wait in memory for a disk that fails or hangs. Copies beyond it are left out, and logged as such.
   * @defaultValue 256 MiB
   */
  maxPendingBytes?: number;
}

export const archiveSchema = z.strictObject({
  ...watcherShape,
  directory: z.string().min(1),
  period: z.enum(['daily', 'weekly', 'monthly']).default('daily'),
  retentionMs: z.number().nonnegative().optional(),
  documents: z.boolean().default(false),
  maxPendingBytes: z
    .int()
    .positive()
    .default(256 * 1024 * 1024),
});
