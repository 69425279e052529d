// Polls once, and writes the items as Avro, Protobuf or JSON Schema in the Schema Registry's wire format.
//
//   KAFKA_BROKERS=localhost:9092 SCHEMA_REGISTRY_URL=http://localhost:8081 FEEDS=https://example.org/feed.xml \
//     node --import tsx examples/schema-registry.ts avro|protobuf|json
import { readFileSync } from 'node:fs';
import { createFileRegistry, createMutableRegistry, fromBinary, fromJsonString } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import {
  AvroSerializer,
  JsonSerializer,
  ProtobufSerializer,
  SchemaRegistryClient,
  SerdeType,
  SerializationError,
  SubjectNameStrategyType,
} from '@confluentinc/schemaregistry';
import { createRssSource, type FeedItem, RssSourceError, type Serializer } from 'kafka-rss-source';

const topic = process.env.TOPIC ?? 'news';
const registry = new SchemaRegistryClient({
  baseURLs: [process.env.SCHEMA_REGISTRY_URL ?? 'http://localhost:8081'],
});
const byTopic = { subjectNameStrategyType: SubjectNameStrategyType.TOPIC };
const shipped = (file: string) => readFileSync(new URL(import.meta.resolve(`kafka-rss-source/schemas/${file}`)));
const register = (schemaType: string, file: string) =>
  registry.register(`${topic}-value`, { schemaType, schema: shipped(file).toString() });

const encoders: Record<string, () => Promise<(item: FeedItem) => Promise<Buffer>>> = {
  async avro() {
    const useSchemaId = await register('AVRO', 'item.avsc');
    const serializer = new AvroSerializer(registry, SerdeType.VALUE, { ...byTopic, useSchemaId });
    return (item) => serializer.serialize(topic, item);
  },

  async json() {
    const useSchemaId = await register('JSON', 'item.schema.json');
    const serializer = new JsonSerializer(registry, SerdeType.VALUE, { ...byTopic, useSchemaId, validate: true });
    return (item) => serializer.serialize(topic, item);
  },

  async protobuf() {
    const types = createMutableRegistry(createFileRegistry(fromBinary(FileDescriptorSetSchema, shipped('item.binpb'))));
    const type = types.getMessage('kafka_rss_source.FeedItem');
    if (!type) throw new Error('item.binpb has no FeedItem');
    const options = { ...byTopic, registry: types, autoRegisterSchemas: true };
    const serializer = new ProtobufSerializer(registry, SerdeType.VALUE, options);
    // Protobuf refuses half a character, which a publisher leaves when it cuts a text inside an emoji.
    const wellFormed = (_: string, value: unknown) => (typeof value === 'string' ? `${Buffer.from(value)}` : value);
    return (item) =>
      serializer.serialize(
        topic,
        fromJsonString(type, JSON.stringify(item, wellFormed), { ignoreUnknownFields: true }),
      );
  },
};

const encode = await encoders[process.argv[2] ?? 'avro']?.();
if (!encode) throw new Error('Name a format: avro, protobuf or json');

const format: Serializer = (item) =>
  encode(item).catch((error: unknown) => {
    // Only an item that does not fit its schema is skipped. After any other error, such as an outage, it is tried again.
    const misfit = error instanceof SerializationError && error.message.startsWith('Invalid message');
    throw misfit ? new RssSourceError('invalid', error.message) : error;
  });

const source = createRssSource({
  name: `${topic}-importer`,
  feeds: process.env.FEEDS?.split(' ') ?? [],
  topic,
  kafka: { brokers: (process.env.KAFKA_BROKERS ?? 'localhost:9092').split(',') },
  format,
});
try {
  for (const { url, status, emitted } of await source.pollOnce()) console.log(url, status, emitted);
} finally {
  await source.stop();
}
