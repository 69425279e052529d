import { readFileSync } from 'node:fs';
import { createFileRegistry, createMutableRegistry, fromBinary, fromJsonString, ScalarType } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import {
  AvroDeserializer,
  AvroSerializer,
  JsonSerializer,
  ProtobufSerializer,
  SchemaRegistryClient,
  SerdeType,
  SubjectNameStrategyType,
} from '@confluentinc/schemaregistry';
import protobuf from 'protobufjs';
import { describe, expect, test } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore } from '../../src/testing/index.js';
import { plainText } from '../../src/transform/builtin/index.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { run } from '../support/commands.js';
import { item, quiet, rss, serve } from '../support/feeds.js';
import { useRegistry } from '../support/registry.js';
import { polledItems } from './offsets.js';

const serveRegistry = useRegistry();
const proto = protobuf.loadSync('schemas/item.proto');
const feed = rss(
  '<link>https://example.org/</link><language>fr</language>' +
    item(
      'full',
      '<title>Marée</title><link>https://example.org/a</link><description/><dc:creator>Ann</dc:creator>' +
        '<content:encoded xmlns:content="http://purl.org/rss/1.0/modules/content/">All of it</content:encoded>' +
        '<pubDate>Fri, 08 Mar 2019 19:59:11 GMT</pubDate><category>tides</category><enclosure url="https://example.org/a.png"/><comments>https://example.org/c</comments>' +
        '<enclosure url="https://example.org/a.mp3" type="audio/mpeg" length="5000000000"/>',
    ) +
    item('bare'),
);

async function setUp(format) {
  const [site, registry, topic] = [await serve({ '/feed': feed }), await serveRegistry(), uniqueName(format)];
  const env = { TOPIC: topic, FEEDS: site.url(), SCHEMA_REGISTRY_URL: registry.url };
  return {
    site,
    topic,
    registry,
    runExample: () => run('node', ['--import', 'tsx', 'examples/schema-registry.ts', format], { env }),
    values: async () => (await readTopic(sharedBrokers(), topic)).map(({ bytes }) => bytes),
  };
}

const byId = (items) => items.toSorted((a, b) => a.id.localeCompare(b.id));
const withoutEmpties = (value) =>
  JSON.parse(JSON.stringify(value), (_, part) =>
    part === null || (typeof part === 'object' && Object.keys(part).length === 0) ? undefined : part,
  );

const decoders = {
  avro(bytes, registry) {
    const client = new SchemaRegistryClient({ baseURLs: [registry.url] });
    const options = { subjectNameStrategyType: SubjectNameStrategyType.TOPIC };
    return new AvroDeserializer(client, SerdeType.VALUE, options).deserialize('any', bytes).then(withoutEmpties);
  },
  protobuf(bytes) {
    const type = proto.lookupType('kafka_rss_source.FeedItem');
    // After the schema's id, a zero stands for the file's first message. proto3 leaves out an empty string.
    expect(bytes[5]).toBe(0);
    return { link: '', ...type.toObject(type.decode(bytes.subarray(6)), { longs: Number }) };
  },
};

test.each(['avro', 'protobuf'])(
  'schema-registry.ts writes every field as %s',
  async (format) => {
    const { site, topic, registry, runExample, values } = await setUp(format);
    await runExample();
    const written = await values();
    expect(written.map((bytes) => [bytes[0], bytes.readInt32BE(1)])).toEqual(
      Array(2).fill([0, (await registry.latest(topic)).id]),
    );
    const decoded = await Promise.all(written.map((bytes) => decoders[format](bytes, registry)));
    expect(byId(decoded)).toEqual(
      byId(await polledItems({ feeds: [site.url()], offsetStore: createMemoryOffsetStore() })),
    );
  },
  120_000,
);

test('with JSON Schema it loses nothing while the registry refuses, and skips an item that does not fit', async () => {
  const { topic, registry, runExample, values } = await setUp('json');
  registry.refusesLookUps = true;
  expect((await runExample().catch((error) => error)).stderr).toContain('Forbidden');
  expect(await values()).toEqual([]);

  registry.refusesLookUps = false;
  const stricter = JSON.stringify({ ...JSON.parse(shipped('item.schema.json')), required: ['author'] });
  await registry.register(topic, { schemaType: 'JSON', schema: stricter });
  const { id } = await registry.latest(topic);
  registry.answers[`${topic}-value`] = () => [200, { id }];
  const { stdout } = await runExample();
  expect(stdout).toContain('changed 1');
  expect((await values()).map((bytes) => JSON.parse(bytes.subarray(5)).id)).toEqual(['full']);
}, 120_000);

const released = (file) => readFileSync(`test/fixtures/schemas/0.1.0/${file}`);
const shipped = (file) => readFileSync(`schemas/${file}`);
const byTopic = { subjectNameStrategyType: SubjectNameStrategyType.TOPIC };

/** For each format: a serializer registered with the given schemas, and the item that its bytes hold. */
const serializers = {
  async avro(client, schemas, topic, registry) {
    const useSchemaId = await client.register(`${topic}-value`, {
      schemaType: 'AVRO',
      schema: `${schemas('item.avsc')}`,
    });
    const serializer = new AvroSerializer(client, SerdeType.VALUE, { ...byTopic, useSchemaId });
    return [(item) => serializer.serialize(topic, item), (bytes) => decoders.avro(bytes, registry)];
  },
  async json(client, schemas, topic) {
    const schema = `${schemas('item.schema.json')}`;
    const useSchemaId = await client.register(`${topic}-value`, { schemaType: 'JSON', schema });
    const serializer = new JsonSerializer(client, SerdeType.VALUE, { ...byTopic, useSchemaId, validate: true });
    return [(item) => serializer.serialize(topic, item), (bytes) => JSON.parse(bytes.subarray(5))];
  },
  async protobuf(client, schemas, topic) {
    const types = createMutableRegistry(createFileRegistry(fromBinary(FileDescriptorSetSchema, schemas('item.binpb'))));
    const options = { ...byTopic, registry: types, autoRegisterSchemas: true };
    const serializer = new ProtobufSerializer(client, SerdeType.VALUE, options);
    const type = types.getMessage('kafka_rss_source.FeedItem');
    return [(item) => serializer.serialize(topic, fromJsonString(type, JSON.stringify(item))), decoders.protobuf];
  },
};

describe.each(Object.keys(serializers))('a %s serializer', (name) => {
  /** The item `full` as the source has it, and as the serializer wrote it. */
  async function roundTrip(schemas, transform) {
    const [site, registry] = [await serve({ '/feed': feed }), await serveRegistry()];
    const client = new SchemaRegistryClient({ baseURLs: [registry.url] });
    const topic = uniqueName(name);
    const [format, decode] = await serializers[name](client, schemas, topic, registry);
    const source = createRssSource({
      ...{ name: topic, topic, format, kafka: { brokers: sharedBrokers() }, logger: quiet },
      feeds: [{ url: site.url(), labels: { desk: 'sea' }, transform }],
    });
    const items = [];
    source.on('item', ({ value }) => items.push(value));
    await source.pollOnce().finally(() => source.stop());
    const written = await Promise.all((await readTopic(sharedBrokers(), topic)).map(({ bytes }) => decode(bytes)));
    expect(written).toHaveLength(2);
    return [items, written].map((all) => all.find(({ id }) => id === 'full'));
  }

  test('with the shipped schema writes every field', async () => {
    const [item, written] = await roundTrip(shipped, plainText());
    expect(written).toEqual(item);
    expect(written).toMatchObject({
      ...{ contentType: 'html', fullContentType: 'html', language: 'fr', image: 'https://example.org/a.png' },
      text: 'All of it',
      feed: { link: 'https://example.org/', labels: { desk: 'sea' } },
    });
  }, 120_000);
});

test('the Avro fields that 0.1.0 lacks have defaults, and the others are as they were', () => {
  const fieldsOf = ({ fields }, path = '') =>
    fields.flatMap(({ name, type, default: otherwise }) =>
      type.fields ? fieldsOf(type, `${name}.`) : [{ name: path + name, type, otherwise }],
    );
  const [before, now] = [released, shipped].map((schemas) => fieldsOf(JSON.parse(schemas('item.avsc'))));
  const isOld = ({ name }) => before.some((field) => field.name === name);
  expect(now.filter(isOld)).toEqual(before);
  expect(now.filter((field) => !isOld(field) && field.otherwise === undefined)).toEqual([]);
});

// To compile it again: buf build schemas --as-file-descriptor-set --exclude-source-info -o schemas/item.binpb
test('item.binpb is item.proto, compiled', () => {
  const compiled = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync('schemas/item.binpb')));
  const fromBinpb = compiled.getFile('item.proto').messages.flatMap(({ name, fields }) =>
    fields.map(({ localName, number, message, scalar, fieldKind, proto }) => {
      const type = message?.name ?? ScalarType[scalar].toLowerCase();
      return [name, localName, number, type, fieldKind === 'list', proto.proto3Optional];
    }),
  );
  const fromProto = proto
    .lookup('kafka_rss_source')
    .nestedArray.flatMap(({ fieldsArray }) => fieldsArray)
    .map(({ parent, name, id, type, repeated, options }) => [
      parent.name,
      name,
      id,
      type,
      repeated,
      !!options?.proto3_optional,
    ]);
  expect(fromBinpb).toEqual(fromProto);
});

test('the schemas have every field of FeedItem', () => {
  const declared = /interface FeedItem \{(.*?)\n\}/s.exec(readFileSync('src/types/item.ts', 'utf8'))[1];
  const fields = [...declared.matchAll(/^ {2}(\w+)\??:/gm)].map(([, name]) => name);
  const parsed = (file) => JSON.parse(readFileSync(`schemas/${file}`, 'utf8'));
  expect(Object.keys(parsed('item.schema.json').properties).sort()).toEqual(fields.sort());
  const fixed = fields.filter((name) => name !== 'namespaces');
  expect(
    parsed('item.avsc')
      .fields.map(({ name }) => name)
      .sort(),
  ).toEqual(fixed);
  expect(Object.keys(proto.lookupType('FeedItem').fields).sort()).toEqual(fixed);
});
