// `format: { avro | protobuf | jsonSchema: { registry } }`. The registry is asked once for each topic, and items are
// encoded here: its own serializers share locks, so one request that hangs would hold up every topic.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type * as Registry from '@confluentinc/schemaregistry';
import type { FeedInput, FeedItem, FeedOptions, RssSourceOptions, Serializer } from '../index.js';
import { settlesWithin } from '../runtime/deadline.js';
import { isTemporaryStatus, messageOf, RssSourceError } from '../runtime/errors.js';
import { loadOptional } from '../runtime/optional.js';
import { loginOf } from './login.js';
import type { RegistryFormat, RegistryFormats } from './run-options.js';

const PACKAGE = '@confluentinc/schemaregistry';
const REQUEST_MS = 10_000;
/** How long other feeds wait while a topic that was not known at the start gets its schema. */
const NEW_TOPIC_MS = 1000;

const shipped = (file: string) => readFileSync(new URL(`../../schemas/${file}`, import.meta.url));

/** Protobuf refuses half a character, which a publisher leaves when it cuts a text inside an emoji. */
const wellFormed = (_name: string, value: unknown) => (typeof value === 'string' ? value.toWellFormed() : value);

interface Codec {
  schemaType: string;
  file: string;
  open(
    library: typeof Registry,
    client: Registry.Client,
    info: Registry.SchemaInfo,
  ): Promise<(item: FeedItem) => Buffer>;
}

const CODECS: Record<keyof RegistryFormats, Codec> = {
  avro: {
    schemaType: 'AVRO',
    file: 'item.avsc',
    async open({ AvroSerializer, SerdeType }, client, info) {
      const [type] = await new AvroSerializer(client, SerdeType.VALUE, {}).toType(info);
      return (item) => type.toBuffer(item);
    },
  },
  jsonSchema: {
    schemaType: 'JSON',
    file: 'item.schema.json',
    async open({ JsonSerializer, SerdeType }, client, info) {
      const fits = await new JsonSerializer(client, SerdeType.VALUE, {}).toValidateFunction(info);
      return (item) => {
        if (fits?.(item)) return Buffer.from(JSON.stringify(item));
        throw new Error(JSON.stringify(fits?.errors));
      };
    },
  },
  protobuf: {
    schemaType: 'PROTOBUF',
    file: 'item.proto',
    async open() {
      // The registry's package depends on it, so it is found from there.
      const require = createRequire(createRequire(import.meta.url).resolve(PACKAGE));
      const protobuf: typeof import('@bufbuild/protobuf') = require('@bufbuild/protobuf');
      const known: typeof import('@bufbuild/protobuf/wkt') = require('@bufbuild/protobuf/wkt');
      const files = protobuf.fromBinary(known.FileDescriptorSetSchema, shipped('item.binpb'));
      const type = protobuf.createFileRegistry(files).getMessage('kafka_rss_source.FeedItem');
      if (!type) throw new Error('item.binpb has no FeedItem');
      return (item) => {
        const message = protobuf.fromJsonString(type, JSON.stringify(item, wellFormed), { ignoreUnknownFields: true });
        // The zero stands for the file's first message.
        return Buffer.concat([Buffer.of(0), protobuf.toBinary(type, message)]);
      };
    },
  },
};

/** The topics that the config names for items. Dead letters are always JSON. */
function topicsOf(config: Partial<RssSourceOptions>): Set<string> {
  const named = (options: FeedOptions | FeedInput) => {
    if (typeof options === 'string') return [];
    const routes = [options.transform].flat().flatMap((step) => Object(step).route ?? []);
    return [options, ...routes].flatMap(({ topic }) => topic ?? []);
  };
  return new Set([config, ...Object.values(config.profiles ?? {}), ...(config.feeds ?? [])].flatMap(named));
}

/** `format` works once `register` has resolved. `retries` is whether the source tries an item again after a failure. */
export function registryFormat(formats: RegistryFormats, retries: boolean) {
  const [name, { registry }] = Object.entries(formats).find(([, given]) => given) as [
    keyof RegistryFormats,
    RegistryFormat,
  ];
  const { url, userInfo, redact } = loginOf(typeof registry === 'string' ? { url: registry } : registry);
  const { schemaType, file, open } = CODECS[name];
  const info = { schemaType, schema: shipped(file).toString() };
  /** By topic, the bytes that begin each value: a zero and the schema's id. */
  const prefixes = new Map<string, Buffer>();
  const attempts = new Map<string, { isOver: boolean; error: Error }>();
  let client: Registry.SchemaRegistryClient;
  let encode: (item: FeedItem) => Buffer;

  function failure(what: string, error: unknown): RssSourceError {
    const { status } = error as Partial<Registry.RestError>;
    const reason = redact(messageOf(error))
      .replace(/^Unknown error: |; Error code: -?\d+$/g, '')
      .slice(0, 1000);
    const message = `format.${name}.registry: cannot ${what}. ${url} ${status ? `answered ${status}` : 'failed'}: ${reason}`;
    return new RssSourceError(status && !isTemporaryStatus(status) ? 'config' : 'sink', message);
  }

  async function registerFor(topic: string): Promise<void> {
    try {
      const id = await client.register(`${topic}-value`, info);
      if (!Number.isInteger(id)) {
        client.clearCaches();
        throw new Error('its answer has no id, so it is no Schema Registry');
      }
      const prefix = Buffer.alloc(5);
      prefix.writeInt32BE(id, 1);
      prefixes.set(topic, prefix);
    } catch (error) {
      throw failure(`register ${file} as ${topic}-value`, error);
    }
  }

  /** All feeds' commits wait for a serializer, so only a topic's first try waits for the registry, and briefly. */
  async function registerLate(topic: string): Promise<void> {
    if (!retries) return registerFor(topic);
    const last = attempts.get(topic);
    if (!last || last.isOver) {
      const attempt = {
        isOver: false,
        error: last?.error ?? new RssSourceError('sink', `${url} has not yet registered ${topic}-value`),
      };
      attempts.set(topic, attempt);
      const ended = registerFor(topic).catch((error) => Object.assign(attempt, { isOver: true, error }));
      if (!last) await settlesWithin(NEW_TOPIC_MS, ended);
    }
    if (!prefixes.has(topic)) throw attempts.get(topic)?.error;
  }

  const format: Serializer = (item, record) => {
    const { topic = '' } = record;
    const prefix = prefixes.get(topic);
    if (!prefix) return registerLate(topic).then(() => format(item, record));
    try {
      return Buffer.concat([prefix, encode(item)]);
    } catch (error) {
      throw new RssSourceError('invalid', `The item does not fit ${file}: ${messageOf(error).slice(0, 200)}`);
    }
  };

  async function register(config: Partial<RssSourceOptions>): Promise<void> {
    const library: typeof Registry = loadOptional(`format.${name}`, PACKAGE)(PACKAGE);
    client = new library.SchemaRegistryClient({
      baseURLs: [url],
      basicAuthCredentials: userInfo ? { credentialsSource: 'USER_INFO', userInfo } : undefined,
      createAxiosDefaults: { timeout: REQUEST_MS },
      maxRetries: 1,
    });
    encode = await open(library, client, info);
    const topics = topicsOf(config);
    for (const topic of topics) await registerFor(topic);
    if (topics.size === 0)
      await client.getAllSubjects().catch((error) => Promise.reject(failure('list subjects', error)));
  }

  return { format, register };
}
