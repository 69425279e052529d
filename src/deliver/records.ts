import type { Feed } from '../config/feed.js';
import type { Serializer } from '../config/options.js';
import type { Settings } from '../config/resolve.js';
import { safeCause } from '../config/secrets.js';
import type { Change } from '../dedupe/index.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { bytesOf } from '../runtime/memory-budget.js';
import type { TransformResult } from '../transform/run.js';
import type { Skipped, SkipReason } from '../types/events.js';
import type { FeedItem, FeedRecord } from '../types/item.js';
import { cutTo, deadLetterOf, withCause } from './dead-letter.js';
import { serializerFor } from './formats.js';
import type { KafkaSink, WireRecord } from './link.js';

/** What one item adds to a commit. */
export interface Prepared {
  /** The item's own record, whether or not it is written. */
  record: FeedRecord;
  result: 'written' | 'filtered' | 'skipped';
  skipped?: Skipped;
  /** With transforms: the record as it was before them, which is what a dead letter gets. */
  original?: FeedRecord;
  /** What is output: the record, or a skipped item's dead letter, or nothing. */
  output?: FeedRecord;
  /** `output` for the Kafka sink. */
  wire?: WireRecord;
  bytes: number;
}

/** What is known of a change besides itself. */
export interface ChangeContext {
  promoted?: Record<string, string>;
  /** Present if it has been through transforms. */
  result?: TransformResult;
  /** Whether it only reports a lost item. */
  isReport?: boolean;
}

type Sizes = Pick<KafkaSink, 'sizeOf' | 'maxRecordBytes'>;

const roughSize = ({ title, content, fullContent, raw }: FeedItem) =>
  300 + title.length + (content?.length ?? 0) + (fullContent?.length ?? 0) + (raw?.length ?? 0);

function wireOf({ topic = '', key, headers }: FeedRecord, value: string | Uint8Array): WireRecord {
  // Bytes are copied, since a serializer may use its buffer again.
  return { topic, key, headers, value: Buffer.from(value) };
}

function keylessRecord(change: Change, feed: Feed, promoted: Record<string, string> | undefined): FeedRecord {
  const headers: FeedRecord['headers'] = {
    ...promoted,
    'rss.change': change.kind,
    'rss.item': change.itemId,
    'rss.fingerprint': change.fingerprint,
  };
  if (change.masked) headers['rss.masked'] = 'true';
  const record: FeedRecord = { key: null, value: change.formatValue ?? change.value, headers };
  if (feed.settings.topic !== undefined) record.topic = feed.settings.topic;
  return record;
}

/** Only an item's own record may keep the secrets that it echoes. */
function masked({ maskedValue }: Change, record: FeedRecord): FeedRecord {
  return maskedValue ? { ...record, value: maskedValue, headers: { ...record.headers, 'rss.masked': 'true' } } : record;
}

/** Turns changes into records that the sink will take. `sizes` gives the Kafka sink's limits, if that is the sink. */
export class RecordMaker {
  readonly #settings: Settings;
  readonly #sizes: () => Sizes | undefined;
  readonly #serialize: Serializer;

  constructor(settings: Settings, sizes: () => Sizes | undefined) {
    this.#settings = settings;
    this.#sizes = sizes;
    this.#serialize = serializerFor(settings.format);
  }

  /** A change's record before any transform. Throws with the code `invalid` if the key function fails. */
  recordOf(change: Change, feed: Feed, promoted?: Record<string, string>): FeedRecord {
    const record = keylessRecord(change, feed, promoted);
    try {
      record.key = this.#keyOf(change, feed);
    } catch (error) {
      throw new RssSourceError('invalid', feed.redact(`The key function failed: ${messageOf(error)}`));
    }
    return record;
  }

  /** Gives a promise only if the serializer does. Fails with a `sink` error if that fails for a reason that may be temporary. */
  make(change: Change, feed: Feed, { promoted, result, isReport }: ChangeContext): Prepared | Promise<Prepared> {
    if (result?.type === 'record') {
      const { record, bytes } = result;
      // The version before may have been skipped since the transforms ran.
      if (record.headers['rss.change'] === result.original.headers['rss.change'])
        record.headers['rss.change'] = change.kind;
      const headers = { ...withCause(result.original, { untransformed: 'true' }), 'rss.change': change.kind };
      const original = { ...result.original, topic: record.topic, headers };
      return this.#output(change, feed, { record, original, result: 'written', bytes: bytes / 2 });
    }
    if (result?.type === 'filtered') {
      return { record: masked(change, keylessRecord(change, feed, promoted)), result: 'filtered', bytes: 0 };
    }
    let record: FeedRecord;
    let skip = result?.type === 'skipped' ? result : change.skip;
    try {
      record = this.recordOf(change, feed, promoted);
    } catch (error) {
      record = keylessRecord(change, feed, promoted);
      if (skip?.reason !== 'transform') skip = { reason: 'invalid', message: messageOf(error) };
    }
    if (!skip) return this.#output(change, feed, { record, result: 'written', bytes: roughSize(record.value) });
    if (result || isReport || feed.settings.transforms.length > 0) {
      record.headers = withCause(record, { untransformed: 'true', truncated: isReport ? 'true' : undefined });
    }
    return this.#skip(change, record, skip.reason, skip.message);
  }

  #output(change: Change, feed: Feed, prepared: Prepared): Prepared | Promise<Prepared> {
    const { record, original = record } = prepared;
    const sizes = this.#sizes();
    prepared.output = record;
    if (!sizes) return prepared;
    const failed = (error: unknown) => this.#serializerFailed(change, original, feed, error);
    try {
      const value = this.#serialize(record.value, record);
      if (typeof value === 'string' || value instanceof Uint8Array) return this.#sized(change, prepared, value, sizes);
      return Promise.resolve(value)
        .then((later) => this.#sized(change, prepared, later, sizes))
        .catch(failed);
    } catch (error) {
      return failed(error);
    }
  }

  /** What to write in place of something that the broker refused for its size. */
  refused(change: Change, { record, original = record, skipped, bytes }: Prepared, fits: number): Prepared {
    const message = `The record has ${bytes} bytes, more than its topic's max.message.bytes`;
    if (!skipped) return this.#skip(change, original, 'too-large', message);
    return this.#skip(change, record, skipped.reason, skipped.message, Math.min(fits, bytes - 1));
  }

  #keyOf(change: Change, feed: Feed): string | null {
    const { key } = this.#settings;
    if (key === 'link' && change.linkKey !== undefined) return change.linkKey;
    if (key === 'id' || key === 'link') return `${feed.key} ${change.key}`;
    if (typeof key !== 'function') return key && feed.key;
    const given: unknown = key(change.maskedValue ?? change.value);
    if (typeof given === 'string' || given === null) return given;
    throw new TypeError(`it returned ${typeof given}, not a string`);
  }

  #sized(change: Change, prepared: Prepared, value: string | Uint8Array, sizes: Sizes): Prepared {
    const { record, original } = prepared;
    const wire = wireOf(record, value);
    const bytes = sizes.sizeOf(wire);
    const limit = sizes.maxRecordBytes;
    if (bytes <= limit) return Object.assign(prepared, { wire, bytes });
    return this.#skip(
      change,
      original ?? record,
      'too-large',
      `The record has ${bytes} bytes and the limit is ${limit}`,
    );
  }

  #serializerFailed(change: Change, record: FeedRecord, feed: Feed, error: unknown): Prepared {
    const cause = safeCause(error, feed.redact);
    if ('code' in cause && cause.code === 'invalid') return this.#skip(change, record, 'invalid', cause.message);
    // Whoever throws our error has chosen its code, and may be a format of `run`, which its user cannot change.
    const advice =
      error instanceof RssSourceError
        ? ''
        : ". To skip an item for good, have it throw an RssSourceError with code 'invalid'";
    const message = `The serializer failed on an item of ${feed.publicUrl} and will be tried again: ${cause.message}`;
    throw new RssSourceError('sink', message + advice, { url: feed.publicUrl, cause });
  }

  #skip(change: Change, own: FeedRecord, reason: SkipReason, message: string, fits = Infinity): Prepared {
    const record = masked(change, own);
    const skipped = { url: record.value.feed.url, reason, message, item: record.value };
    const [result, topic] = ['skipped' as const, this.#settings.deadLetterTopic];
    if (topic === undefined) return { record, result, skipped, bytes: 0 };
    const whole = deadLetterOf(record, topic, reason, message);
    const sizes = this.#sizes();
    if (!sizes) return { record, result, skipped, output: whole, bytes: roughSize(record.value) };
    const limit = Math.min(fits, sizes.maxRecordBytes);
    for (let letter = whole, length = limit; length > 0; length >>= 1, letter = cutTo(whole, length)) {
      const wire = wireOf(letter, JSON.stringify(letter.value));
      const bytes = sizes.sizeOf(wire);
      if (bytes <= limit) return { record, result, skipped, output: letter, wire, bytes };
    }
    return { record, result, skipped: { ...skipped, message: `${message}; no dead letter fits ${topic}` }, bytes: 0 };
  }
}

/** What a queued change costs in memory besides its fields. */
const CHANGE_BYTES = 500;

/** The memory that a change takes while it waits for its commit. Text counts two bytes a character. */
export const bytesOfChange = (change: Change): number => CHANGE_BYTES + bytesOf(change);
