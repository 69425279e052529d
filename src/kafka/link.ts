import type { KafkaLink } from '../deliver/link.js';
import { type ErrorCode, RssSourceError } from '../runtime/errors.js';
import { shareNextRun } from '../runtime/shared-run.js';
import { nextTurn } from '../runtime/slices.js';
import type { Denials } from './client/denials.js';
import { isUnanswered, kafkaError, stopped } from './client/errors.js';
import { Calls } from './client/lifetime.js';
import { topicsOf } from './client/producer.js';
import { maxRecordBytes, sizeOf } from './client/sizes.js';
import type { Connection } from './connection.js';
import { PlainSink } from './sink.js';
import { MESSAGE_PREFIX } from './state/format.js';
import { Task } from './task.js';
import type { LinkOptions } from './types.js';

const PING_EVERY_MS = 1000;
const PING_MS = 4000;

function opened<T>(part: T | undefined): T {
  if (!part) throw stopped();
  return part;
}

/** The Kafka sink, store and mailbox. It can be opened once, and closing it closes the connection. */
export function createKafkaLink(connection: Connection, options: LinkOptions): KafkaLink {
  const { listener, keepsState, topics } = options;
  const { offsets, context } = connection;
  const { kafka, code } = context;
  const reaching = `reach Kafka at ${kafka.brokers.join(', ')}`;
  const calls = new Calls();
  const watches = new Calls();
  let task: Task | undefined;
  let sink: PlainSink | undefined;
  let denials: Denials | undefined;
  let fatal: RssSourceError | undefined;
  let unreachable = false;
  let closing: Promise<void> | undefined;

  function fail(error: RssSourceError): void {
    if (fatal || closing) return;
    fatal = error;
    void watches.end();
    listener.fatal(error);
  }

  /** `doing` reads on from "Could not". */
  async function attempt<T>(
    code: ErrorCode,
    doing: string,
    signal: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    if (fatal) throw fatal;
    try {
      return await calls.run(signal, work);
    } catch (error) {
      if (error instanceof RssSourceError && error.code === 'fenced') fail(error);
      throw kafkaError(kafka, code, doing, error);
    }
  }

  async function open(signal: AbortSignal): Promise<void> {
    const cluster = await connection.open(signal);
    denials = cluster.denials;
    if (keepsState) task = new Task(connection, options, fail);
    else sink = new PlainSink(cluster, topics);
    try {
      await (task ?? sink)?.start(signal, watches);
    } catch (error) {
      await release();
      throw error;
    }
    // The client's own errors will not do: it complains when an idle connection closes, and not when a broker hangs.
    const ping = async (signal: AbortSignal) => (unreachable ? undefined : cluster.check(PING_MS, signal));
    watches.repeat(PING_EVERY_MS, ping, (error) => {
      unreachable = isUnanswered(error);
      if (unreachable) listener.unreachable(kafkaError(kafka, code, reaching, error));
    });
  }

  async function release(): Promise<void> {
    const writer = task ?? sink;
    task = sink = undefined;
    await writer?.close();
    await connection.release();
  }

  function reached<T>(result: T): T {
    unreachable = false;
    return result;
  }

  return {
    sink: {
      sizeOf,
      maxRecordBytes: maxRecordBytes(kafka),
      write(records, signal) {
        const doing = `write to ${[...topicsOf(records)].join(', ')}`;
        return attempt('sink', doing, signal, (signal) => opened(sink).write(records, signal)).then(reached);
      },
    },
    store: {
      partitionOf: (key) => offsets.partitionOf(key),
      load: (keys, signal) =>
        attempt('store', `load state from ${offsets.topic}`, signal, (signal) => opened(task).load(keys, signal)),
      deleteFormer: (keys, signal) =>
        attempt('store', `write to ${offsets.topic}`, signal, (signal) => opened(task).deleteFormer(keys, signal)),
      // The load that follows reports any failure.
      readAhead: shareNextRun<string>(
        (keys) => calls.run(undefined, (signal) => opened(task).readAhead(keys, signal)).catch(() => {}),
        (begin) => nextTurn().then(begin),
      ),
      commit(records, changes, signal) {
        const doing = `write to ${[...topicsOf(records), offsets.topic].join(', ')}`;
        const commit = (signal: AbortSignal) => opened(task).commit(records, changes, signal);
        return attempt(records.length > 0 ? 'sink' : 'store', doing, signal, commit).then(reached);
      },
    },
    mailbox: {
      send: (messages, signal) =>
        attempt('store', `write messages to ${offsets.topic}`, signal, (signal) =>
          opened(task).messages.send(messages, signal),
        ),
      acknowledge: (ids, signal) =>
        attempt('store', `delete messages from ${offsets.topic}`, signal, (signal) =>
          opened(task).messages.delete(ids, signal),
        ),
      decline: (id) => task?.messages.decline(id),
      passOver: (id) => offsets.control.passOver(MESSAGE_PREFIX + id),
      expects: (key) => task?.expectsMessage(key) ?? false,
    },
    open: (signal) => attempt(code, keepsState ? `open ${offsets.topic}` : 'open Kafka', signal, open),
    check: (timeoutMs) =>
      attempt(code, reaching, undefined, async (signal) => {
        const deadline = performance.now() + timeoutMs;
        await connection.cluster.check(timeoutMs, signal);
        await task?.checkMembership(deadline, signal);
      }).then(reached),
    endBackOff: () => denials?.endWaits(),
    close() {
      closing ??= Promise.all([calls.end(), watches.end()]).then(() => (task || sink) && release());
      return closing;
    },
  };
}
