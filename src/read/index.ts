import { viewOf } from '../runtime/bytes.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import { diagnose } from './diagnose.js';
import { toUtf8 } from './encoding.js';
import { isGzip, unpack } from './gzip.js';
import type { Hash } from './hash.js';
import { type Draft, digest, finishHead, finishItem, flawed } from './item.js';
import { jsonAtTop, jsonBelowWarnings, outlineJson } from './json/document.js';
import { LIMITS, pastLimit } from './limits.js';
import { Resolver } from './links.js';
import { contextOf, hashItem } from './memo.js';
import type { ItemSpan, Outline } from './outline.js';
import { sourceOf } from './source.js';
import type { Head, ReadDocument, ReadFeed, ReadItem, ReadMemo, ReadOptions, ReadSteps } from './types.js';
import { outlineXml } from './xml/document.js';
import { findRoot } from './xml/prolog.js';

const FORMAT_NAMES = { rss: 'RSS', atom: 'Atom', json: 'JSON Feed' };
const HASHED_BYTES_A_STEP = 128 * 1024;
/** A document has at most this much in the shared batches at a time, so that a large one delays no small one. */
const GROUP = { items: 128, bytes: 64 * 1024 };
/** Estimates of memory in bytes: for an item's objects, a value in it, a character of it, and parsing one byte of it. */
const COST = { item: 600, value: 64, character: 2, parsing: 16 };

/** The copy of the document as text ends here. It would take memory while items wait for a batch. */
function* outlineOf(utf8: Buffer, options: ReadOptions): ReadSteps<Outline> {
  const source = sourceOf(utf8);
  yield;
  const top = jsonAtTop(source);
  const root = top === undefined ? findRoot(source) : undefined;
  const json = top ?? jsonBelowWarnings(source, root?.start);
  const outline =
    json === undefined ? root && (yield* outlineXml(source, root, options)) : yield* outlineJson(source, json, options);
  if (!outline) throw diagnose(utf8, options.baseUrl);
  if (options.type && options.type !== outline.type) {
    const problem = `The document is ${FORMAT_NAMES[outline.type]}, but the feed's "type" option is '${options.type}'`;
    throw new RssSourceError('parse', problem);
  }
  return outline;
}

function* waitFor<Value>(value: Value | Promise<Value>): ReadSteps<Value> {
  if (!(value instanceof Promise)) return value;
  let result: Value | undefined;
  yield value.then((settled) => {
    result = settled;
  });
  return result as Value;
}

function excessOf({ start, end, values = 0 }: ItemSpan): RssSourceError | undefined {
  if (end - start > LIMITS.itemBytes) return pastLimit('bytes in an item', LIMITS.itemBytes);
  return values > LIMITS.elements ? pastLimit('values in an item', LIMITS.elements) : undefined;
}

const unreadable = (error: unknown) => flawed(messageOf(error));

function draftOf(utf8: Buffer, span: ItemSpan): Draft | Promise<Draft> {
  try {
    const excess = excessOf(span);
    const draft = excess ? unreadable(excess) : span.context.read(utf8.subarray(span.start, span.end));
    return draft instanceof Promise ? draft.catch(unreadable) : draft;
  } catch (error) {
    return unreadable(error);
  }
}

/** Reads items in groups. Room is taken between the groups, so a document that waits for it has nothing in a batch. */
function* readItems(
  utf8: Buffer,
  spans: ItemSpan[],
  markupOf: Outline['markupOf'],
  pendingHead: Head | Promise<Head>,
  options: ReadOptions,
): ReadSteps<ReadItem[]> {
  const { baseUrl, maxBytes, raw, namespaces, reservation } = options;
  const limit = Math.max(LIMITS.memoryBytes, 4 * maxBytes);
  let memory = 0;
  const take = (bytes: number, temporary = 0) => {
    memory += bytes;
    if (memory > limit) throw pastLimit('bytes of memory for the items of a document', limit);
    return reservation?.grow(bytes + temporary);
  };
  const copies = 1 + Number(Boolean(raw)) + Number(Boolean(namespaces));
  let [known, largest] = [0, 0];
  for (const span of spans) {
    const bytes = excessOf(span) ? 0 : span.end - span.start;
    known += COST.item + bytes * COST.character * copies + (bytes && span.values ? span.values * COST.value : 0);
    largest = Math.max(largest, bytes);
  }
  yield take(known, largest * COST.parsing);

  const items: ReadItem[] = [];
  while (items.length < spans.length) {
    const group: (Draft | Promise<Draft>)[] = [];
    for (let bytes = 0; items.length + group.length < spans.length && group.length < GROUP.items; ) {
      const span = spans[items.length + group.length] as ItemSpan;
      bytes += span.end - span.start;
      if (bytes > GROUP.bytes && group.length > 0) break;
      group.push(draftOf(utf8, span));
    }
    const [head, ...drafts] = yield* waitFor(Promise.all([pendingHead, ...group]));
    let copied = 0;
    for (const text of [head.title, head.link, head.author]) copied += Math.min(text?.length ?? 0, LIMITS.copiedLength);
    let more = 0;
    for (const draft of drafts) {
      const span = spans[items.length] as ItemSpan;
      const bytes = () => utf8.subarray(span.start, span.end);
      const urls = new Resolver();
      let item: ReadItem;
      try {
        if (draft.flaw) draft.id ??= digest(bytes());
        item = yield* finishItem(draft, head, baseUrl, urls);
        more += (draft.values ?? 0) * COST.value + copied;
        // Text may be longer than its markup, and HTML whose URLs have changed is held twice.
        const { title = '', content = '', fullContent = '' } = item.own;
        const length = title.length + content.length + (fullContent === content ? 0 : fullContent.length);
        more += (Math.max(0, length - span.end + span.start) + (urls.added && urls.added + length)) * COST.character;
      } catch (error) {
        item = yield* finishItem({ ...unreadable(error), id: draft.id ?? digest(bytes()) }, head, baseUrl, urls);
      }
      if (markupOf && !excessOf(span)) item.markup = markupOf(span);
      if (raw && !excessOf(span)) item.fields.raw = bytes().toString();
      items.push(item);
      // What only the reading shows is counted at the end of the group, or as soon as it is much.
      if (more < GROUP.bytes && draft !== drafts.at(-1)) yield;
      else {
        yield take(more);
        more = 0;
      }
    }
  }
  return items;
}

/** A document beside the one before it. */
interface Compared extends Pick<Outline, 'type' | 'markupOf'> {
  /** Of each item in the previous document, if it would read the same. */
  positions: (number | undefined)[];
  unknown: ItemSpan[];
  hashes: number[];
  headHash: Hash | undefined;
  head: Head | Promise<Head>;
}

function* compare(utf8: Buffer, options: ReadOptions, previous?: ReadMemo): ReadSteps<Compared> {
  const outline = yield* outlineOf(utf8, options);

  const [headHash, kept] = [outline.head.hash, previous?.head];
  const isSameHead = headHash && headHash[0] === kept?.hash?.[0] && headHash[1] === kept.hash[1];
  let head = isSameHead ? kept.value : Promise.resolve(outline.head.read()).then(finishHead);
  const known = new Map<number, number>();
  // With nothing to compare, the head need not be waited for, and shares a batch with the first items.
  if (previous?.hashes.length) {
    head = yield* waitFor(head);
    if (contextOf(head, options) === previous.context) {
      for (const [position, hash] of previous.hashes.entries()) known.set(hash, position);
    }
  } else if (head instanceof Promise) head.catch(() => {});

  const hashes: number[] = [];
  const positions: (number | undefined)[] = [];
  const unknown: ItemSpan[] = [];
  const view = viewOf(utf8);
  let pausedAt = 0;
  for (const span of outline.items) {
    const hash = hashItem(utf8, view, span, span.context.seed, options);
    const position = known.get(hash);
    hashes.push(hash);
    positions.push(position);
    if (position === undefined) unknown.push(span);
    if (span.end - pausedAt > HASHED_BYTES_A_STEP) {
      pausedAt = span.end;
      yield;
    }
  }
  return { type: outline.type, markupOf: outline.markupOf, positions, unknown, hashes, headHash, head };
}

function* readDocument(bytes: Buffer, options: ReadOptions, previous?: ReadMemo): ReadSteps<ReadDocument> {
  const { utf8, encoding, warning } = yield* toUtf8(bytes, options);
  if (utf8.length > LIMITS.documentBytes) throw pastLimit('bytes in a document', LIMITS.documentBytes);
  yield options.reservation?.grow(utf8.length);
  const compared = yield* compare(utf8, options, previous);
  const { type, markupOf, positions, unknown, hashes, headHash, head: pendingHead } = compared;
  const read = unknown.length > 0 ? yield* readItems(utf8, unknown, markupOf, pendingHead, options) : [];
  const head = yield* waitFor(pendingHead);
  let next = 0;
  const items = positions.map((position) => position ?? (read[next++] as ReadItem));
  const { title, uncleanTitle, link, olderPage, ttlMs, skip } = head;
  const memo = { hashes, context: contextOf(head, options), head: { value: head, hash: headHash } };
  return { type, encoding, title, uncleanTitle, link, olderPage, ttlMs, skip, items, warning, memo };
}

/** Finds every item of a document, and reads those that the memo does not know. */
export const readFeed: ReadFeed = async (bytes, options, previous) => {
  const { signal } = options;
  signal?.throwIfAborted();
  const steps = readDocument(isGzip(bytes) ? await unpack(bytes, options) : bytes, options, previous);
  for (;;) {
    if (sliceSpent()) await nextSlice();
    signal?.throwIfAborted();
    const step = steps.next();
    if (step.done) return step.value;
    if (step.value) await step.value;
  }
};
