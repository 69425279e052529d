import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import type { OwnerMessage } from '../../deliver/link.js';
import { DAY } from '../../runtime/clock.js';
import { shareNextRun } from '../../runtime/shared-run.js';
import { nextSlice, sliceSpent } from '../../runtime/slices.js';
import { isTooLarge } from '../client/errors.js';
import { Lazy } from '../client/lifetime.js';
import { nextStep, Producer, STEP_BYTES } from '../client/producer.js';
import { type Cursor, type RawRecord, Reader } from '../client/reader.js';
import { initialBatchBytes } from '../client/sizes.js';
import type { LinkListener } from '../types.js';
import { bodyKeys, controlRecord, type Envelope, groupOf, MESSAGE_PREFIX, type PlacedRecord } from './format.js';
import type { OffsetsTopic } from './offsets-topic.js';

const KEEP_MS = 7 * DAY;
/** A message that is half written for so long has lost its sender. */
const UNFINISHED_MS = DAY;
const SMALLEST_BATCH = 1000;
/** One read holds few bodies in memory, and passes few other records between two of them. */
const READ = { bytes: 8_000_000, gap: 1000 };

interface SendCall {
  messages: readonly OwnerMessage[];
  signal: AbortSignal;
}

interface DueMessage extends Envelope {
  span: [from: number, to: number];
  id: string;
  partition: number;
  term: object;
}

/** Messages to the owners of keys. They have connections of their own, so that no load or commit waits for a body. */
export class Messages {
  readonly #inTurn = pLimit(1);
  /** Envelopes share a partition and must keep their order. Bodies go to many, and each part has its own key. */
  readonly #producers: Record<'envelopes' | 'bodies', Lazy<Producer>>;
  readonly #reader: Reader;
  /** The term in which each message was passed to the listener. */
  readonly #delivered = new Map<string, object>();
  #batchBytes: number;
  readonly #sendWithOthers = shareNextRun((calls: SendCall[]) => {
    const prefix = randomBytes(8).toString('hex');
    const messages = calls.flatMap((call) => call.messages);
    return this.#inSmallerBatches(() =>
      this.#send(prefix, messages, AbortSignal.any(calls.map((call) => call.signal))),
    );
  }, this.#inTurn);

  /** `termOf` gives an object that stays the same for as long as this task owns the partition without a break. */
  constructor(
    private readonly offsets: OffsetsTopic,
    private readonly listener: Pick<LinkListener, 'wants' | 'message'>,
    private readonly termOf: (partition: number) => object | undefined,
  ) {
    const { context } = offsets.cluster;
    this.#batchBytes = initialBatchBytes(context.kafka);
    const producer = (ordered: boolean) =>
      new Lazy(() => Producer.open(context, { ordered, batchBytes: this.#batchBytes }));
    this.#producers = { envelopes: producer(true), bodies: producer(false) };
    this.#reader = new Reader(context, groupOf(offsets.name), 'read_uncommitted');
  }

  /** Calls that come while an earlier write is under way are written together, since each write takes round trips. */
  send(messages: readonly OwnerMessage[], signal: AbortSignal): Promise<void> {
    return this.#sendWithOthers({ messages, signal });
  }

  delete(ids: readonly string[], signal: AbortSignal): Promise<void> {
    const remove = async () => {
      const bodies = ids.flatMap((id) => {
        const { key = '', parts = 0 } = this.offsets.control.contents.messages.get(id) ?? {};
        return bodyKeys(id, parts).map((part) => ({
          partition: this.offsets.partitionOf(key),
          key: part,
          value: null,
        }));
      });
      const envelopes = ids.map((id) => controlRecord(MESSAGE_PREFIX + id, null));
      await this.#write('bodies', bodies, signal);
      await this.#write('envelopes', envelopes, signal);
    };
    return this.#inTurn(() => this.#inSmallerBatches(remove));
  }

  /** Whether a message for the key is stored or being written, by what the control log last read. */
  has(key: string): boolean {
    const { messages, messageIds } = this.offsets.control.contents;
    for (const id of messageIds.get(key) ?? []) {
      const { span, at } = messages.get(id) as Envelope;
      if (span || Date.now() - at < UNFINISHED_MS) return true;
    }
    return false;
  }

  decline(id: string): void {
    this.#delivered.delete(id);
  }

  /** Passes on the messages that this task has not had in its present term, and deletes those that have expired. */
  async collect(signal: AbortSignal): Promise<void> {
    const obsolete = await this.read(signal);
    if (obsolete.length > 0) await this.delete(obsolete, signal);
  }

  /** As `collect`, but it writes nothing, and gives the ids of the messages that could be deleted. */
  async read(signal: AbortSignal): Promise<string[]> {
    const { messages } = await this.offsets.control.refresh(signal);
    for (const id of this.#delivered.keys()) if (!messages.has(id)) this.#delivered.delete(id);
    const waiting: DueMessage[] = [];
    const obsolete: string[] = [];
    for (const [id, { span, ...envelope }] of [...messages].sort(([, a], [, b]) => a.offset - b.offset)) {
      const partition = this.offsets.partitionOf(envelope.key);
      const term = this.termOf(partition);
      const isDue = term && span && this.#delivered.get(id) !== term && this.listener.wants(envelope.key);
      if (isDue) waiting.push({ ...envelope, id, span, partition, term });
      else if (term && Date.now() - envelope.at > KEEP_MS) obsolete.push(id);
      if (sliceSpent()) await nextSlice();
    }
    try {
      for (const { batch, cursors } of inReads(waiting)) {
        if (!(await this.#deliver(batch, cursors, obsolete, signal))) break;
      }
    } finally {
      await this.#reader.close();
    }
    return obsolete;
  }

  async close(): Promise<void> {
    await Promise.all(Object.values(this.#producers).map((producer) => producer.close()));
  }

  async #send(prefix: string, messages: readonly OwnerMessage[], signal: AbortSignal): Promise<void> {
    const partBytes = Math.floor(this.#batchBytes / 2);
    const envelopes = new Map<string, Envelope>();
    const bodies: PlacedRecord[] = [];
    for (const { key, body } of messages) {
      const id = `${prefix}.${envelopes.size}`;
      const bytes = Buffer.from(body);
      const parts = Math.ceil(bytes.length / partBytes) || 1;
      const partition = this.offsets.partitionOf(key);
      envelopes.set(id, { key, at: Date.now(), bytes: bytes.length, parts });
      for (const [n, key] of bodyKeys(id, parts).entries()) {
        bodies.push({ partition, key, value: bytes.subarray(n * partBytes, (n + 1) * partBytes) });
      }
      if (sliceSpent()) await nextSlice();
    }
    const records = () => [...envelopes].map(([id, envelope]) => controlRecord(MESSAGE_PREFIX + id, envelope));
    // The envelopes also go first, so that the bodies of a sender that dies can be found and deleted.
    await this.#write('envelopes', records(), signal);
    const offsets = await this.#write('bodies', bodies, signal);
    let next = 0;
    for (const envelope of envelopes.values()) {
      const own = offsets.slice(next, next + envelope.parts).sort((a, b) => a - b);
      envelope.span = [own[0] as number, (own.at(-1) as number) + 1];
      next += envelope.parts;
    }
    await this.#write('envelopes', records(), signal);
  }

  /** False if it stopped at a message that is no longer wanted, which later ones must not pass. */
  async #deliver(batch: DueMessage[], cursors: Cursor[], obsolete: string[], signal: AbortSignal): Promise<boolean> {
    const wanted = new Set(batch.flatMap(({ id, parts }) => bodyKeys(id, parts)));
    const found = new Map<string, Buffer>();
    const take = ({ key, value }: RawRecord) => value && wanted.has(String(key)) && found.set(String(key), value);
    // A read would wait for ever for a span that is past the end of its partition.
    const { cluster, topic } = this.offsets;
    const ends = await cluster.ends(
      topic,
      cursors.map(({ partition }) => partition),
      'read_uncommitted',
      signal,
    );
    const within = cursors.map((at) => ({ ...at, to: Math.min(at.to, ends.get(at.partition)?.offset ?? at.to) }));
    await this.#reader.read(topic, within, take, signal);
    for (const { id, key, bytes, parts, partition, term } of batch) {
      if (sliceSpent()) await nextSlice();
      if (this.termOf(partition) !== term || signal.aborted) continue;
      if (!this.listener.wants(key)) return false;
      this.#delivered.set(id, term);
      const body = Buffer.concat(bodyKeys(id, parts).flatMap((part) => found.get(part) ?? []));
      // A body is missing when the task that acknowledged it died before it had deleted the envelope too.
      if (body.length < bytes) obsolete.push(id);
      else this.listener.message({ id, key, body: body.toString() });
    }
    return true;
  }

  /** Runs `work` again with smaller batches if the topic refuses one. */
  async #inSmallerBatches(work: () => Promise<void>): Promise<void> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        // What is still queued must not arrive after a later message.
        await this.close();
        if (!isTooLarge(error) || this.#batchBytes < SMALLEST_BATCH) throw error;
        this.#batchBytes = Math.floor(this.#batchBytes / 4);
      }
    }
  }

  async #write(kind: 'envelopes' | 'bodies', records: readonly PlacedRecord[], signal: AbortSignal): Promise<number[]> {
    const offsets: number[] = [];
    while (offsets.length < records.length) {
      const { end } = nextStep(records, offsets.length, STEP_BYTES);
      const next = this.offsets.addressed(records.slice(offsets.length, end));
      offsets.push(...(await (await this.#producers[kind].get()).write(next, signal)));
    }
    return offsets;
  }
}

/** Groups messages, in order, into runs whose bodies lie close together. */
function* inReads(waiting: readonly DueMessage[]) {
  let batch: DueMessage[] = [];
  let cursors = new Map<number, Cursor>();
  let bytes = 0;
  for (const message of waiting) {
    const { partition, span } = message;
    const cursor = cursors.get(partition);
    if (bytes >= READ.bytes || (cursor && (span[0] < cursor.to || span[0] > cursor.to + READ.gap))) {
      yield { batch, cursors: [...cursors.values()] };
      [batch, cursors, bytes] = [[], new Map(), 0];
    }
    batch.push(message);
    cursors.set(partition, { partition, from: cursors.get(partition)?.from ?? span[0], to: span[1] });
    bytes += message.bytes;
  }
  yield { batch, cursors: [...cursors.values()] };
}
