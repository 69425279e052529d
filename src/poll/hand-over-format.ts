// The body of a hand-over message (see docs/internals.md). Every later release has to read this.
import { z } from 'zod';
import { isRecord } from '../config/problems.js';
import { SKIP_REASONS } from '../dedupe/index.js';
import type { Found } from '../deliver/change-queue.js';
import type { FeedItem } from '../types/item.js';

const [number, flag, text] = [z.number(), z.boolean(), z.string()];
const numbers = z.array(number);

const digests = z.object({
  id: number,
  version: number,
  places: number,
  title: number,
  link: number,
  published: number,
  updated: number,
  enclosure: number,
  hints: number,
});

const entry = digests.extend({
  item: number,
  numberIsLabel: flag,
  earlier: numbers,
  shared: flag,
  ownKey: flag,
  neverSent: flag,
  skipped: flag,
  filtered: flag,
  cause: number.optional(),
  unsent: flag,
  again: flag.optional(),
  foreign: flag,
  versionOnly: flag,
  restless: flag,
  hold: number,
  heldAt: number,
  editedAt: number,
  editGap: number,
  leftAt: number,
});

/** Only what delivery relies on is checked. The item is kept as it is, with its fields in their order. */
const item = z.custom<FeedItem>(
  (value) =>
    isRecord(value) &&
    isRecord(value.feed) &&
    [value.feed.url, value.title, value.id, value.link].every((field) => typeof field === 'string'),
);

const change = z.object({
  kind: z.enum(['new', 'updated']),
  itemId: text,
  key: text,
  linkKey: text.optional(),
  fingerprint: text,
  origin: z.object({
    mode: z.enum(['content', 'id', 'function']),
    digests: digests.extend({ label: number, anonymous: flag, updatedOnly: flag }),
    stableId: text,
    item: number,
    shared: flag,
    ownKey: flag,
    before: entry.optional(),
    foreign: z.object({ versions: numbers, ids: numbers, skippedIds: numbers.optional() }).optional(),
    older: z.literal(true).optional(),
    again: z.literal(true).optional(),
  }),
  value: item,
  maskedValue: item.optional(),
  formatValue: item.optional(),
  masked: flag.optional(),
  skip: z.object({ reason: z.enum(SKIP_REASONS), message: text }).optional(),
});

const body = z.object({
  v: z.literal(1),
  found: z.array(
    z.object({
      changes: z.array(change),
      promoted: z.record(text, text).optional(),
      served: z.object({ servedUrl: text, viaPublicAddress: flag }).optional(),
    }),
  ),
});

/** Leaves out any field that the format does not have. */
export const encodeHandOver = (found: readonly Found[]): string => JSON.stringify(body.parse({ v: 1, found }));

/** Gives nothing if the body is damaged or from a later release. */
export function decodeHandOver(json: string): Found[] | undefined {
  try {
    return body.parse(JSON.parse(json)).found;
  } catch {
    return undefined;
  }
}
