import { z } from 'zod';
import { aFunction, MOST_PROBLEMS, ofKind, oneOrMore } from './problems.js';

/** Properties by their librdkafka or broker names, such as `'linger.ms'`. */
export type KafkaProperties = Readonly<Record<string, string | number | boolean>>;

/** TLS towards the brokers. Certificates and keys are PEM text, not paths. */
export interface KafkaTlsOptions {
  /** @defaultValue the system's certificate authorities */
  ca?: string | Uint8Array | readonly (string | Uint8Array)[];
  /** The client's certificate, for mutual TLS. */
  cert?: string | Uint8Array;
  /** The private key of `cert`. */
  key?: string | Uint8Array;
  /** Decrypts `key`. */
  passphrase?: string;
  /**
   * `false` accepts any certificate.
   * @defaultValue true
   */
  rejectUnauthorized?: boolean;
}

/** An OAuth token for SASL OAUTHBEARER. */
export interface KafkaToken {
  value: string;
  /** When it expires, in milliseconds since 1970. A new one is asked for before then. */
  expiresAt: number;
  /** @defaultValue the client id */
  principal?: string;
  extensions?: Record<string, string>;
}

/** How to log in to the brokers. */
export type KafkaSaslOptions =
  | { mechanism: 'plain' | 'scram-sha-256' | 'scram-sha-512'; username: string; password: string }
  | {
      mechanism: 'oauthbearer';
      /** Called by each connection. Leave it out to set the `sasl.oauthbearer.*` properties in `client` instead. */
      token?: () => KafkaToken | Promise<KafkaToken>;
    }
  | {
      mechanism: 'gssapi';
      /** The client's principal; required with `keytab`. */
      principal?: string;
      /** The path of a keytab to log in from. Without one the ticket cache is used as it stands. */
      keytab?: string;
      /** @defaultValue `'kafka'` */
      serviceName?: string;
    };

/** How a missing topic is created. A topic that exists is left as it is. */
export interface KafkaTopicOptions {
  /** @defaultValue the broker's; 32 for the offsets topic */
  partitions?: number;
  /**
   * Where a policy refuses the default number, the topic gets the broker's. A principal that may not create and delete
   * the probe topic, which shows the broker's default, gets 3.
   * @defaultValue 3, or as many as there are brokers, or the broker's default if that is higher
   */
  replicationFactor?: number;
  /** Topic properties, such as `'retention.ms'`. */
  config?: KafkaProperties;
}

/** How `<name>.offsets` is created and treated. */
export interface KafkaOffsetsTopicOptions extends KafkaTopicOptions {
  /**
   * Carries on, with a warning, when the topic has lost records. Feeds whose state is gone begin again at `startFrom`.
   * @defaultValue false
   */
  acceptLoss?: boolean;
}

/** How to reach Kafka. */
export interface KafkaOptions {
  /** Each as `host:port`. */
  brokers: readonly string[];
  /** @defaultValue `'kafka-rss-source'` */
  clientId?: string;
  /** @defaultValue false */
  ssl?: boolean | KafkaTlsOptions;
  sasl?: KafkaSaslOptions;
  /**
   * How long to try to reach a broker when opening. A refused login or certificate ends it sooner.
   * @defaultValue 15,000
   */
  connectTimeoutMs?: number;
  /**
   * Raw properties for every connection. `debug: 'broker,security'` makes the client log more, at debug level.
   *
   * These are refused unless they have the value that the library uses anyway: `acks`, `enable.idempotence`,
   * `transactional.id`, `delivery.report.only.error`, `allow.auto.create.topics`, `isolation.level`,
   * `enable.auto.commit`, `auto.offset.reset`, `enable.partition.eof`, `group.id`, `group.instance.id`,
   * `group.protocol`, `partition.assignment.strategy` and `bootstrap.servers`.
   *
   * These defaults differ from librdkafka's, so that failures are noticed and mended soon: `session.timeout.ms`,
   * `transaction.timeout.ms` and `socket.timeout.ms` 10,000; `heartbeat.interval.ms` 500; `max.poll.interval.ms` 60,000;
   * `fetch.max.bytes` 2 MiB; `reconnect.backoff.max.ms` 1,000; `retry.backoff.ms` 20. The `partitioner` is
   * `murmur2_random`, as in Kafka's Java client.
   *
   * The library's own defaults adapt to yours, unless you set them too:
   *
   * - `reconnect.backoff.max.ms` is at least `reconnect.backoff.ms`.
   * - `transaction.timeout.ms` is at least `socket.timeout.ms`, `delivery.timeout.ms` and twice `linger.ms`, up to 15
   *   minutes.
   * - `session.timeout.ms` is at least three `heartbeat.interval.ms`, and at most `max.poll.interval.ms`.
   * - `max.poll.interval.ms` is at least `session.timeout.ms`, and `heartbeat.interval.ms` at most a quarter of it.
   * - A consumer's `fetch.max.bytes` and `message.max.bytes` fit within `receive.message.max.bytes` and
   *   `fetch.max.bytes`.
   *
   * For records, `max.in.flight` counts as at most 5, and in a transaction `delivery.timeout.ms` as at most its
   * time-out. Records that are written without the Kafka store keep the client's own `socket.timeout.ms`.
   */
  client?: KafkaProperties;
  /** Raw properties for producers, laid over `client`. */
  producer?: KafkaProperties;
  /** Raw properties for consumers, laid over `client`. */
  consumer?: KafkaProperties;
  /** For the data and dead-letter topics. */
  topic?: KafkaTopicOptions;
  /** For `<name>.offsets`. */
  offsetsTopic?: KafkaOffsetsTopicOptions;
  /**
   * With `tasks: 'auto'`: how long the same processes may disagree on the feeds before the `feed-lists` warning.
   * Every join or leave starts that time anew, up to ten times as long, which keeps a rolling deploy quiet.
   * @defaultValue 60,000
   */
  feedListGraceMs?: number;
}

/** Properties that delivery depends on, each with the values that change nothing. */
const RESERVED = new Map<string, readonly string[]>([
  ['acks', ['all', '-1']],
  ['request.required.acks', ['all', '-1']],
  ['enable.idempotence', ['true']],
  ['transactional.id', []],
  ['delivery.report.only.error', []],
  ['allow.auto.create.topics', ['false']],
  ['isolation.level', ['read_committed']],
  ['enable.auto.commit', ['false']],
  ['auto.commit.enable', ['false']],
  ['auto.offset.reset', ['earliest']],
  ['enable.partition.eof', []],
  ['group.id', []],
  ['group.instance.id', []],
  ['group.protocol', ['classic']],
  ['partition.assignment.strategy', ['cooperative-sticky']],
]);

function objectionTo(name: string, value: unknown): string | undefined {
  if (name === 'bootstrap.servers' || name === 'metadata.broker.list') return 'is set by kafka.brokers';
  if (name.endsWith('_cb')) return 'is a callback, which cannot be set';
  // The client also takes its topic-level properties with this prefix.
  const harmless = RESERVED.get(name.replace(/^topic\./, ''));
  if (!harmless || harmless.includes(String(value).toLowerCase())) return undefined;
  return 'is set by the library, as exactly-once delivery depends on it; remove it';
}

const properties = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]));

const clientProperties = properties.superRefine((given, context) => {
  for (const [name, value] of Object.entries(given)) {
    if (context.issues.length >= MOST_PROBLEMS) return;
    const message = objectionTo(name, value);
    if (message) context.addIssue({ code: 'custom', path: [name], message });
  }
});

const text = z.string().min(1);
/** @internal */
export const pem = ofKind<string | Uint8Array>(
  "PEM text (a file's contents, not its name)",
  (value) => (typeof value === 'string' || value instanceof Uint8Array) && Buffer.from(value).includes('-----BEGIN '),
);

const tls = z
  .strictObject({
    ca: oneOrMore(pem).optional(),
    cert: pem.optional(),
    key: pem.optional(),
    passphrase: z.string().optional(),
    rejectUnauthorized: z.boolean().optional(),
  })
  .refine(({ cert, key }) => !cert === !key, 'needs cert and key together');

const sasl = z.discriminatedUnion('mechanism', [
  z.strictObject({ mechanism: z.enum(['plain', 'scram-sha-256', 'scram-sha-512']), username: text, password: text }),
  z.strictObject({
    mechanism: z.literal('oauthbearer'),
    token: aFunction<() => KafkaToken>().optional(),
  }),
  z
    .strictObject({
      mechanism: z.literal('gssapi'),
      principal: text.optional(),
      keytab: text.optional(),
      serviceName: text.optional(),
    })
    .refine(({ keytab, principal }) => !keytab || principal, { path: ['principal'], error: 'is required with keytab' }),
]);

const topic = z.strictObject({
  partitions: z.int().min(1).max(100_000).optional(),
  replicationFactor: z.int().min(1).max(32_767).optional(),
  config: properties.optional(),
});

export const kafkaSchema = z.strictObject({
  brokers: z.array(z.string().regex(/^[^\s@]+$/, 'must be host:port, without credentials')).min(1),
  clientId: text.optional(),
  ssl: z.union([z.boolean(), tls]).optional(),
  sasl: sasl.optional(),
  connectTimeoutMs: z.int().positive().optional(),
  client: clientProperties.optional(),
  producer: clientProperties.optional(),
  consumer: clientProperties.optional(),
  topic: topic.optional(),
  offsetsTopic: topic
    .extend({ acceptLoss: z.boolean().optional() })
    .refine(({ config }) => (config?.['cleanup.policy'] ?? 'compact') === 'compact', {
      path: ['config', 'cleanup.policy'],
      error: "must be 'compact', or state would be deleted",
    })
    .optional(),
  feedListGraceMs: z.int().nonnegative().optional(),
});

const SECRET_PROPERTY = /password|secret|passphrase|key\.pem$|^sasl\.oauthbearer\.(config|extensions)$|jaas/;

/** Every value in the options that must never show. */
export function kafkaSecrets({ ssl, sasl, client, producer, consumer }: KafkaOptions): string[] {
  const { key, passphrase } = typeof ssl === 'object' ? ssl : ({} as KafkaTlsOptions);
  const raw = [client, producer, consumer]
    .flatMap((given) => Object.entries(given ?? {}))
    .filter(([name]) => SECRET_PROPERTY.test(name))
    .map(([, value]) => String(value));
  const password = sasl && 'password' in sasl ? sasl.password : undefined;
  return [password, passphrase, key && Buffer.from(key).toString(), ...raw].filter((secret) => secret !== undefined);
}

export const topicSchema = z
  .string()
  .regex(/^(?!\.{1,2}$)[\w.-]{1,249}$/, "must be 1 to 249 letters, digits, '.', '_' or '-', as Kafka requires");
