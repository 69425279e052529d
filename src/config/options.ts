import type { Logger, OffsetStore, RecordSink, TransactionHook } from '../types/adapters.js';
import type { FeedItem, FeedRecord, FeedType } from '../types/item.js';
import type { Transform } from '../types/transform.js';
import type { TransformSpec } from '../types/transform-spec.js';
import type { HttpOptions } from './http.js';
import type { KafkaOptions } from './kafka.js';

/** Options that can be set for the whole source and again for one feed. */
export interface FeedOptions<Extra = unknown> {
  /** Where records go. Required for the Kafka sink. */
  topic?: string;
  /**
   * From the end of a feed's poll to its next; 0 is allowed.
   * @defaultValue 60,000
   */
  pollIntervalMs?: number;
  /**
   * A cron expression in place of the interval, as croner reads it, in UTC unless `timezone` names an IANA zone. An
   * hourly schedule runs in both of the hours that the clocks repeat. After a failure the feed backs off, up to 15
   * minutes or its next match if that is later.
   */
  schedule?: string | { cron: string; timezone?: string };
  /**
   * In place of the fixed interval, one that learns when the feed publishes: short in its busy hours, long in its quiet
   * ones. It honours `ttl`, `Cache-Control` and `skipHours` unless items might be missed. `true` is a minute to an hour.
   */
  adaptive?: true | { minMs: number; maxMs: number };
  /**
   * For a feed with no state: `'current'` its present items, `'new'` none of them, `'archive'` all its pages, a `Date`
   * those not dated earlier.
   * @defaultValue `'current'`
   */
  startFrom?: 'current' | 'new' | 'archive' | Date;
  /**
   * What makes an item news: its `'content'`, its `'id'` (edits are not sent), or the text that a function gives.
   * @defaultValue `'content'`
   */
  dedupe?: 'content' | 'id' | ((item: FeedItem) => string);
  /**
   * How long an item is remembered after it left the feed.
   * @defaultValue 30 days
   */
  retentionMs?: number;
  /**
   * How many items that left the feed are remembered, oldest out first.
   * @defaultValue the larger of 2,000 and five times the most items that the feed has had
   */
  maxRemembered?: number;
  /**
   * `'skip'` skips items with no title or no link, as the Kafka Connect connector does.
   * @defaultValue `'fill'`
   */
  incomplete?: 'fill' | 'skip';
  /**
   * Overrides the character set that the feed declares. A label of the WHATWG Encoding Standard, such as `'shift_jis'`.
   */
  encoding?: string;
  /** Makes a document of any other format an error. */
  type?: FeedType;
  /** Adds the item's `raw` XML or JSON, or its `namespaces` data, to each record. */
  include?: { raw?: boolean; namespaces?: boolean };
  /** How older pages are followed. */
  paging?: {
    /**
     * The most older pages fetched in one poll; 0 follows none.
     * @defaultValue 100, and 1,000 for `startFrom: 'archive'`
     */
    maxPages?: number;
    /**
     * Asks for `?paged=2`, `?paged=3`... where the feed links to no older page.
     * @defaultValue false
     */
    wordpress?: boolean;
  };
  /** Limits, headers, credentials, TLS and proxy. A feed's are laid over the source's. */
  http?: HttpOptions;
  /**
   * Copied to each record as `feed.labels`. A feed's are laid over the source's.
   * @defaultValue none
   */
  labels?: Record<string, string>;
  /**
   * Filters, routes or enriches each record, after dedupe and before the commit. The source's run first, then the feed's.
   * A ready-made one may be given as plain data, which the feed list can store.
   * @defaultValue none
   */
  transform?: Transform<Extra> | TransformSpec | readonly (Transform<Extra> | TransformSpec)[];
  /**
   * What becomes of a secret that the publisher repeats in an item. `'keep'` leaves it in the record's value, so that a
   * private enclosure can be fetched; the key, `feed`, logs, errors and status stay masked. So do headers, dead
   * letters, events other than `item`, the item that a `key` or `dedupe` function gets, and the secrets of the proxy
   * and of the client certificate.
   * @defaultValue `'mask'`
   */
  echoedSecrets?: 'mask' | 'keep';
  /**
   * Query parameters that are no secret, whatever their names suggest. They stay in `feed.url` and in the feed id.
   * A feed's list is added to the source's, and wins where the two disagree.
   * @defaultValue none
   */
  publicParams?: readonly string[];
  /**
   * Query parameters that are secret, though their names do not suggest it. They are left out of `feed.url` and of the
   * feed id. A feed's list is added to the source's, and wins where the two disagree.
   * @defaultValue none
   */
  secretParams?: readonly string[];
  /**
   * With `push`: the WebSub hub to subscribe to in place of the one that the feed names, or `false` for none. `topic` is
   * the URL by which the hub knows the feed; by default it is the feed's own.
   * @defaultValue the hub that the feed names, and Google's for a YouTube channel
   */
  hub?: false | { url: string; topic?: string };
}

/** Lets WebSub hubs announce news, so that a feed is polled at once. */
export interface PushOptions {
  /** Where hubs reach `pushHandler`. Each subscription's callback is a path below it. */
  url: string;
  /** At least 16 characters, the same in every process. Callback paths and signing secrets are derived from it. */
  secret: string;
  /**
   * The least time between scheduled polls of a feed whose hub has proved itself.
   * @defaultValue 15 minutes
   */
  pollIntervalMs?: number;
}

/** The options that overrule the guess at which query parameters are secret. */
export type ParamOptions = Pick<FeedOptions, 'publicParams' | 'secretParams'>;

/** How a feed begins again after `resetFeed`. */
export interface ResetOptions {
  /**
   * As the feed option, which a reset does not use.
   * @defaultValue `'current'`
   */
  startFrom?: FeedOptions['startFrom'];
}

/** One feed, with options of its own. */
export interface FeedConfig<Extra = unknown> extends FeedOptions<Extra> {
  url: string;
  /** The feed id, under which its state is kept, so that its URL can change. By default the URL less its secrets. */
  id?: string;
  /** Stands in wherever the URL would show, for a URL with a secret in its path. */
  publicUrl?: string;
  /** The name of one of the config's `profiles`, which lies between the source's options and the feed's own. */
  profile?: string;
}

/** Options that feeds take by name, so that the stored feed list holds no secret and no function. */
export interface Profile<Extra = unknown> extends Omit<FeedOptions<Extra>, keyof ParamOptions> {
  /**
   * Secret query parameters to add to each feed's URL. They are no part of the feed id.
   * @defaultValue none
   */
  query?: Record<string, string>;
  /**
   * Where stored feeds may use the profile's credentials, besides the origins of the config's feeds that use them.
   * @defaultValue the source's `origins`
   */
  origins?: readonly string[];
}

/** A feed's URL, or the feed with options of its own. */
export type FeedInput<Extra = unknown> = string | FeedConfig<Extra>;

/**
 * Turns an item into the value of its Kafka record. To reject an item for good, throw an `RssSourceError` with code
 * `invalid`: the item is skipped. Any other error is taken to be temporary, and the item is tried again.
 *
 * Do not map every `SerializationError` of the Schema Registry's serializers to `invalid`: they also throw that when
 * they are set up wrongly, which would skip every item.
 */
export type Serializer<Extra = unknown> = (
  item: FeedItem & Extra,
  record: FeedRecord<Extra>,
) => string | Uint8Array | Promise<string | Uint8Array>;

/** One process's fixed share of the feeds. */
export interface FixedTask {
  /** From 0 to `count - 1`. */
  index: number;
  count: number;
}

/** How the source watches Kafka. */
export interface HealthOptions {
  /**
   * How often Kafka is asked for a sign of life.
   * @defaultValue 15,000
   */
  intervalMs?: number;
  /**
   * How long it may take to answer. A load or commit of any adapter that takes three times as long is an outage too.
   * @defaultValue 10,000
   */
  timeoutMs?: number;
  /** Stops the source with `error` once it has been unable to deliver for this long. By default it waits and resumes. */
  stopAfterMs?: number;
}

/** Every option of a source. {@link RssSourceConfig} adds which of them go together. */
export interface RssSourceOptions<Extra = unknown> extends FeedOptions<Extra> {
  /**
   * With the Kafka store, `start()` puts these in the feed list, over every stored change to them but a pause. It takes
   * out those that only an earlier config had, unless `addFeed` or `setFeeds` has listed them since. A process that
   * still runs with such a feed in its config goes on polling it while it owns it.
   */
  feeds: readonly FeedInput<Extra>[];
  /**
   * Sets of feed options, by the name that a feed gives as its `profile`.
   * @defaultValue none
   */
  profiles?: Record<string, Profile<Extra>>;
  /**
   * Where feeds of the stored list get the credentials in `http`, besides the origins of the config's feeds that use
   * them. Each is a scheme, a host and any port. `'https://*.partner.example'` stands for all subdomains.
   * @defaultValue none
   */
  origins?: readonly string[];
  /**
   * The source's identity, as a group id is a consumer's: it scopes offsets, transactions and the group. Required with
   * `kafka`.
   * @defaultValue `'rss'`
   */
  name?: string;
  /** The cluster behind the default sink and store. */
  kafka?: KafkaOptions;
  /** Where records go instead of Kafka. */
  sink?: RecordSink<Extra>;
  /** Where state is kept instead of Kafka. */
  offsetStore?: OffsetStore;
  /** Makes the host's own `sink` and `offsetStore` commit together, for exactly-once delivery without Kafka. */
  transaction?: TransactionHook;
  /**
   * Fetches at work. Those that only wait for their server do not count; up to 16 times as many may be open in all.
   * @defaultValue 64
   */
  concurrency?: number;
  /**
   * Fetches in flight to one host.
   * @defaultValue 4
   */
  concurrencyPerHost?: number;
  /**
   * Records that are being transformed at once. With several feeds, a quarter of the places is kept for feeds that have
   * none. A record counts against `maxBufferBytes` only once it is made.
   * @defaultValue 16
   */
  transformConcurrency?: number;
  /**
   * How long the transforms of one record may take, less the time that `context.fetch` waits for its turn.
   * @defaultValue 30,000
   */
  transformTimeoutMs?: number;
  /**
   * The memory budget for documents being fetched and read and for records that wait for the sink; past it, fetching
   * slows down. At least 1 MiB.
   * @defaultValue 128 MiB
   */
  maxBufferBytes?: number;
  /**
   * How the Kafka sink writes an item: as JSON, in Kafka Connect's `{ schema, payload }` envelope, as that envelope's
   * payload alone, or through a function.
   *
   * The two Connect formats keep the connector's values, also for a sink of your own, though not for a `key` or
   * `dedupe` function. Markup and relative URLs stay, as does the `div` around Atom's XHTML, and inside CDATA `&nbsp;`
   * becomes `&#160;`. In RSS 0.91 to 0.93 the `id` is the link. In RSS the `author` is the first `dc:creator`, else
   * `author`, else the channel's `dc:creator` or `managingEditor`, and the `date` is `dc:date`, else `pubDate`. A
   * fraction of a second counts as milliseconds, so `.123456` adds two minutes, and `IST` is Israel's time.
   * @defaultValue `'json'`
   */
  format?: 'json' | 'connect-json' | 'connect-payload' | Serializer<Extra>;
  /**
   * The record's key. `'id'` is the feed and the item's id as written, less what does not count in a fingerprint, so an
   * update follows its original and compaction is safe;
   * `'feed'` keeps a feed in order; `'link'` is the canonical link, the same in every feed, and as `'id'` for an item
   * whose link is missing or shared with another of its feed.
   *
   * The canonical link has `https` for `http`, no trailing slash, and no parameters such as `utm_*`, `fbclid` and
   * `PHPSESSID`. A site's front page, the feed's own `link` and a link with a masked secret count as missing. An item
   * that had a shared link first keeps it as its key, and an edit that moves the link moves the key.
   * @defaultValue `'id'`
   */
  key?: 'id' | 'feed' | 'link' | null | ((item: FeedItem) => string | null);
  /** Where skipped items go, with the reason. */
  deadLetterTopic?: string;
  /**
   * `'auto'`: a Kafka consumer group shares the feeds among the processes of this `name`. `{ index, count }`: the host
   * names this process's share.
   * @defaultValue `'auto'` with the Kafka store, else one task
   */
  tasks?: 'auto' | FixedTask;
  /** Subscribes to the WebSub hubs of feeds. Without it, feeds are only polled. */
  push?: PushOptions;
  /** The Kafka health check, and when to give up. */
  health?: HealthOptions;
  /**
   * How long `stop()` keeps trying to commit what was found, or to hand it over to the feed's next owner.
   * @defaultValue 10,000
   */
  stopTimeoutMs?: number;
  /** @defaultValue warnings and errors to stderr */
  logger?: Logger;
}

/**
 * An option that must be left out. With `undefined` here, TypeScript would report a missing option as a mismatch with
 * several kinds of config.
 */
type LeftOut<Option> = Option & { mustBeLeftOut: never };

/** State in Kafka, and records there or in a sink of your own. */
export interface WithKafkaStore<Extra = unknown> extends RssSourceOptions<Extra> {
  kafka: KafkaOptions;
  name: string;
  offsetStore?: LeftOut<OffsetStore>;
  transaction?: undefined;
}

/** Kafka with fixed tasks, as a store of your own needs. */
export interface WithKafkaAndFixedTasks<Extra = unknown> extends RssSourceOptions<Extra> {
  kafka: KafkaOptions;
  name: string;
  tasks?: FixedTask;
  transaction?: undefined;
}

/** A sink and a store of your own. */
export interface WithOwnAdapters<Extra = unknown> extends RssSourceOptions<Extra> {
  sink: RecordSink<Extra>;
  offsetStore: OffsetStore;
  tasks?: FixedTask;
}

// TypeScript explains a config that fits no kind by the last one, so that is the kind that needs `name` and `kafka`.
/**
 * The config of a source: its options, in a combination that can work. `Extra` is the fields that its transforms add to
 * each item.
 */
export type RssSourceConfig<Extra = unknown> =
  | (WithOwnAdapters<Extra> & ({ kafka?: LeftOut<KafkaOptions> } | { name: string }))
  | WithKafkaAndFixedTasks<Extra>
  | WithKafkaStore<Extra>;

/**
 * Which feed list to work on. Give the sources' `publicParams` and `secretParams` too, as they decide a feed id.
 * Given a source's whole config, with `feeds`, it also checks topics, profiles and origins as the sources will.
 */
export type FeedListConfig = Partial<RssSourceOptions> & Required<Pick<RssSourceOptions, 'name' | 'kafka'>>;
