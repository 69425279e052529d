import { RssSourceError } from '../runtime/errors.js';
import { isTooLarge } from './client/errors.js';
import { Calls } from './client/lifetime.js';
import { nextStep, STEP_BYTES } from './client/producer.js';
import type { Connection } from './connection.js';
import { CONTROL_PARTITION, LIST_PREFIX } from './state/format.js';
import type { OffsetsTopic } from './state/offsets-topic.js';
import type { ListLog } from './types.js';

/** In steps, so that a claim need not wait for a long list, and in smaller ones if the topic refuses a batch. */
async function write(offsets: OffsetsTopic, changes: ReadonlyMap<string, string | null>, signal: AbortSignal) {
  const records = [...changes].map(([key, text]) => ({
    partition: CONTROL_PARTITION,
    key: LIST_PREFIX + key,
    value: text === null ? null : Buffer.from(text),
  }));
  for (let at = 0, most = STEP_BYTES; at < records.length; ) {
    const { end, bytes } = nextStep(records, at, most);
    try {
      await offsets.write(records.slice(at, end), signal);
      at = end;
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      if (end === at + 1) {
        throw new RssSourceError(
          'too-large',
          `A record of the feed list is over the max.message.bytes of ${offsets.topic}`,
        );
      }
      most = bytes / 4;
    }
  }
  await offsets.control.refresh(signal);
}

/** The feed list in the control partition. It joins no group and fences nobody, and creates the topic only to write. */
export function listLogOf(connection: Connection): ListLog {
  const { offsets } = connection;
  const { control } = offsets;
  const calls = new Calls();
  return {
    get task() {
      return connection.holder?.owner;
    },
    records: () => control.contents.list,
    tasks() {
      const tasks = new Map<string, boolean>();
      const { claims, partitionClaims } = control.contents;
      for (const [id, { owner, tasks: kind }] of claims) {
        const hasFeeds = kind !== 'auto' || !!partitionClaims.get(id)?.partitions.length;
        tasks.set(owner, hasFeeds || tasks.get(owner) === true);
      }
      return tasks;
    },
    isUnreadable: (key) => control.contents.unreadable.size > 0 && control.contents.unreadable.has(LIST_PREFIX + key),
    passOver: (key) => control.passOver(LIST_PREFIX + key),
    follow(reader) {
      control.listReader = reader;
    },
    refresh: () =>
      calls.run(undefined, async (signal) => {
        await connection.read({ doing: 'read the feed list in', signal }, () => control.refresh(signal));
      }),
    write: (changes) =>
      calls.run(undefined, (signal) =>
        connection.write({ doing: 'write the feed list to', signal }, () => write(offsets, changes, signal)),
      ),
    close: () => calls.end().then(() => connection.close()),
  };
}
