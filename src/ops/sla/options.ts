import { z } from 'zod';
import { timezoneSchema, withMethods } from '../../config/entry-points.js';
import { DAY } from '../../runtime/clock.js';
import type { OffsetStore } from '../../types/adapters.js';
import { type WatcherOptions, watcherShape } from '../options.js';

/** A day of the week, by name or as in cron: 1 is Monday, and 0 and 7 are Sunday. */
export type Weekday = 'mon' | 'tue' | 'wed' | 'thu' | 'fri' | 'sat' | 'sun' | number;

/** How many items are expected, and when. */
export interface SlaOptions extends WatcherOptions {
  /** The records that each window must bring. An update counts as one. */
  minItems: number;
  /** The length of a window. Over an hour it follows the wall clock, so a day may have 23 or 25 hours. */
  windowMs: number;
  /**
   * How long before its end a window that is still short becomes `'at-risk'`.
   * @defaultValue 0, which is never
   */
  atRiskBeforeMs?: number;
  /**
   * A time of day such as `'09:00'` opens one window a day. An instant (a `Date`, ISO 8601 with its offset, or
   * milliseconds) opens the first window, and the others follow without a break. Windows of seven days from midnight
   * begin on a Monday.
   * @defaultValue without a break: from midnight if `weekdays` or `timezone` is set, else from the first call
   */
  startAt?: string | Date | number;
  /**
   * Only windows that open on these days count. For windows of a day or less.
   * @defaultValue every day
   */
  weekdays?: readonly Weekday[];
  /**
   * The IANA zone of `startAt`, `weekdays` and midnight.
   * @defaultValue `'UTC'`
   */
  timezone?: string;
  /**
   * The feeds whose records count, each by its `id` or URL. Those of the stored feed list can be named once the source
   * has started. A process whose share has none of them reports no trouble, and a feed that moves leaves its count
   * behind.
   * @defaultValue all
   */
  feeds?: readonly string[];
  /**
   * Names the SLA in events and alerts, and is part of its key in `offsetStore`.
   * @defaultValue such as `'1000 items in 24 h'`
   */
  name?: string;
  /**
   * Keeps the count through a restart. It may be the source's own store. A window that ended while the process was away
   * is judged at the next start, and so is the first that it missed altogether. The count is saved after each commit,
   * so a crash can lose that commit from it.
   * @defaultValue none: the count begins at zero
   */
  offsetStore?: OffsetStore;
}

const DAY_NAMES = ['sun', 'mon', 'tue', 'wed', 'thu', 'fri', 'sat'] as const;

const weekday = z
  .union([z.enum(DAY_NAMES), z.int().min(0).max(7)], "must be 'mon' to 'sun', or 0 to 7")
  .transform((day) => (typeof day === 'number' ? day % 7 : DAY_NAMES.indexOf(day)));

const START_AT =
  "must be a time of day such as '09:00', or an instant: a Date, ISO 8601 with its offset, or milliseconds since the epoch";
const timeOfDay = z.string().regex(/^([01]?\d|2[0-3]):[0-5]\d$/, START_AT);
const isoInstant = z.iso.datetime({ offset: true, error: START_AT }).transform(Date.parse);
const startAt = z
  .union([timeOfDay, isoInstant, z.date(), z.int().min(0).max(8e15)], START_AT)
  .transform((start) => (start instanceof Date ? start.getTime() : start));

export const slaSchema = z
  .strictObject({
    ...watcherShape,
    minItems: z.int().positive(),
    windowMs: z
      .int()
      .positive()
      .max(3660 * DAY),
    atRiskBeforeMs: z.number().nonnegative().default(0),
    startAt: startAt.optional(),
    weekdays: z.array(weekday).min(1).optional(),
    timezone: timezoneSchema.optional(),
    feeds: z.array(z.string()).min(1).optional(),
    name: z.string().min(1).optional(),
    offsetStore: withMethods<OffsetStore>('an offset store', 'load', 'save').optional(),
  })
  .refine(({ atRiskBeforeMs, windowMs }) => atRiskBeforeMs < windowMs, {
    path: ['atRiskBeforeMs'],
    error: 'must be less than windowMs',
  })
  .refine(({ weekdays, windowMs }) => !weekdays || windowMs <= DAY, {
    path: ['weekdays'],
    error: 'needs a windowMs of a day or less; give a longer window a Date as startAt',
  });
