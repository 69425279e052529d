import { z } from 'zod';
import { kafkaSchema, problemsOf, refuse } from '../config/entry-points.js';
import type { KafkaOptions, RssSourceConfig } from '../index.js';
import { readTopic } from '../kafka/client/reader.js';
import { importedState, importTarget, type TargetFeed } from '../legacy/connect/import-target.js';
import { RssSourceError } from '../runtime/errors.js';
import { createLog } from '../runtime/log.js';
import { shareStore } from '../runtime/shared-store.js';
import { copyOffsets, createKafkaOffsetStore } from '../stores/index.js';
import { createMemoryOffsetStore } from '../testing/index.js';
import { searchTopic } from './data-topic.js';
import { rehearsePoll } from './dry-run.js';
import { type ConnectOffsets, decodeSentItems, offsetsOfRest } from './offsets.js';
import { noOffsetsError, offsetsOfTopic, type ReadTopic, type TopicOffsets } from './offsets-topic.js';

/** Where the connector's offsets are. Give either `offsetsTopic` or `offsets`. */
export interface ImportOptions {
  /** Connect's offsets topic: the worker's `offset.storage.topic`, often `connect-offsets`. */
  offsetsTopic?: string;
  /** The answer to `GET /connectors/{name}/offsets`, as text or parsed. */
  offsets?: string | object;
  /**
   * The connector's name in `offsetsTopic`.
   * @defaultValue the source's `name`
   */
  connector?: string;
  /**
   * The topic that the connector wrote to. Items that are in it but not yet in the offsets count as sent too. `false`
   * imports the offsets alone. It is read twice from its start while any feed has no state, and records that
   * `JsonConverter` did not write give a warning in the log.
   * @defaultValue the source's `topic`, if that exists and there is a `kafka`
   */
  dataTopic?: string | false;
  /**
   * The cluster of `offsetsTopic` and `dataTopic`.
   * @defaultValue the source's `kafka`
   */
  kafka?: KafkaOptions;
  /**
   * Saves and sends nothing. Reports what would be imported, and fetches the feeds to count what the first poll would
   * send. Your functions in the config run as usual, but for `format`, and Kafka's size limit is not applied.
   * @defaultValue false
   */
  dryRun?: boolean;
}

/** What the import did with one feed. */
export interface ImportedFeed {
  /** The feed's `id`, else its URL. */
  feed: string;
  /**
   * `kept`: the source has state for it already, which stays. `no-offset`: the connector has sent nothing of it, so it
   * begins from `startFrom`.
   */
  outcome: 'imported' | 'kept' | 'no-offset';
  /** How many items the connector's offset holds. */
  items: number;
  /** How many more were found in `dataTopic`. Absent if that was not read for this feed. */
  uncommitted?: number;
  /** On a dry run: how many items the first poll would send, if the feed stays as it is. Absent with `error`. */
  wouldSend?: number;
  /** On a dry run: why the feed could not be polled. */
  error?: RssSourceError;
}

/** What the import did, or on a dry run would do. */
export interface ImportResult {
  feeds: ImportedFeed[];
  /** The URLs, less their secrets, that the connector has offsets for and the source has no feed for. */
  unmatched: string[];
}

const optionsSchema = z
  .strictObject({
    offsetsTopic: z.string().min(1),
    offsets: z.union([z.string(), z.looseObject({})], 'must be JSON, as text or parsed'),
    connector: z.string().min(1),
    dataTopic: z.union([z.string().min(1), z.literal(false)], "must be a topic's name, or false"),
    kafka: kafkaSchema,
    dryRun: z.boolean(),
  })
  .partial()
  .refine(({ offsets, offsetsTopic }) => (offsets === undefined) !== (offsetsTopic === undefined), {
    path: ['offsetsTopic'],
    message: 'give either this or offsets',
  });

/** The identities in the offsets of each of the feeds' URLs. */
function decodeOffsets(feeds: readonly TargetFeed[], offsets: ConnectOffsets): Map<string, string[]> {
  const decoded = new Map<string, string[]>();
  for (const { id, publicUrl, urls } of feeds) {
    for (const url of urls) {
      const offset = offsets.get(url);
      const items = offset === undefined ? undefined : decodeSentItems(offset);
      if (!items) {
        const message = `Nothing was imported: the offset of ${id} is not the connector's Base64 sent_items`;
        throw new RssSourceError('config', message, { url: publicUrl });
      }
      decoded.set(url, items);
    }
  }
  return decoded;
}

/**
 * Makes the Connect connector's offsets the source's state, so that its first poll sends what the connector had not.
 * Run it after the connector has stopped and before the source first starts. A feed that has state keeps it.
 *
 * A feed is matched by its URL, or by that URL with another token. Nothing is saved if an offset is damaged, or if the
 * topic has no offsets of the connector, unless its items are in `dataTopic` and no other connector has offsets for
 * these feeds. If every item of an offset has left its feed, the first poll emits `gap`.
 *
 * @param config The config that `createRssSource` will get.
 */
export async function importConnectOffsets(config: RssSourceConfig, options: ImportOptions): Promise<ImportResult> {
  refuse(problemsOf(optionsSchema, options));
  const target = importTarget(config);
  const { name } = target;
  const {
    offsetsTopic,
    connector = name,
    kafka = config.kafka,
    dataTopic = (kafka && config.topic) ?? false,
  } = options;
  const log = createLog(config.logger);
  const read: ReadTopic = (topic, each) => {
    if (!kafka) throw new RssSourceError('config', `kafka: required to read the topic ${topic}`);
    return readTopic({ kafka, log, code: 'store' }, { topic, group: `${name}.tasks` }, each);
  };

  const { offsets, others }: TopicOffsets = offsetsTopic
    ? await offsetsOfTopic(read, offsetsTopic, connector)
    : { offsets: offsetsOfRest(options.offsets ?? '') };
  const { feeds, unmatched } = target.match(offsets.keys());
  const committed = decodeOffsets(feeds, offsets);

  // A checked config has one or the other.
  const store =
    config.offsetStore ?? createKafkaOffsetStore({ name, kafka: config.kafka as KafkaOptions, logger: config.logger });
  const staged = createMemoryOffsetStore();
  const scope = { name, feeds: feeds.map(({ id, publicUrl }) => ({ id, url: publicUrl })) };
  // The view of the store has no feed list, whose feeds are no part of the import.
  const wanted = new Set((await copyOffsets({ ...scope, from: shareStore(store), to: staged })).missing);

  const searching = dataTopic !== false && wanted.size > 0;
  const inTopic = searching ? await searchTopic(dataTopic, { target, read, log, committed, wanted }) : undefined;
  if (searching && !inTopic && options.dataTopic) {
    throw new RssSourceError('config', `dataTopic: there is no topic ${dataTopic}`);
  }

  const report = feeds.map(({ id, stateKey, urls }): ImportedFeed => {
    const inOffset = new Set(urls.flatMap((url) => committed.get(url) ?? []));
    if (!wanted.has(id)) return { feed: id, outcome: 'kept', items: inOffset.size };
    const sent = new Set([...inOffset, ...(inTopic?.get(id) ?? [])]);
    const known = urls.length > 0 || sent.size > 0;
    if (known) staged.values.set(stateKey, importedState([...sent]));
    const counts = { items: inOffset.size, ...(inTopic && { uncommitted: sent.size - inOffset.size }) };
    return { feed: id, outcome: known ? 'imported' : 'no-offset', ...counts };
  });

  // A connector that was stopped in its first minute has records and no offsets. Else the name or topic is wrong, and
  // going on would send the items again.
  if (offsetsTopic && others) {
    const misnamed = target.match(others.urls).feeds.some(({ urls }) => urls.length > 0);
    if (misnamed || staged.values.size === 0) throw noOffsetsError(offsetsTopic, connector, others.connectors);
    if (wanted.size > 0)
      log.warn(`${offsetsTopic} has no offsets of ${connector}: only the items in its topic count as sent`);
  }

  if (options.dryRun) {
    const results = await rehearsePoll(config, staged);
    for (const entry of report) Object.assign(entry, results.get(entry.feed) ?? { wouldSend: 0 });
  } else {
    const imported = scope.feeds.filter(({ id }) => wanted.has(id));
    await copyOffsets({ name, feeds: imported, from: staged, to: store, onConflict: 'keep' });
  }
  return { feeds: report, unmatched };
}
