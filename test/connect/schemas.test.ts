import { readFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { createFileRegistry, fromBinary, ScalarType } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import {
  AvroDeserializer,
  SchemaRegistryClient,
  SerdeType,
  SubjectNameStrategyType,
} from '@confluentinc/schemaregistry';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';
import { createMemoryOffsetStore } from '../../src/testing/index.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { run } from '../support/commands.js';
import { item, rss, serve } from '../support/feeds.js';
import { polledItems } from './offsets.js';

const SCHEMA_ID = 7;
const proto = protobuf.loadSync('schemas/item.proto');
const feed = rss(
  item(
    'full',
    '<title>Marée</title><link>https://example.org/a</link><description/><dc:creator>Ann</dc:creator>' +
      '<content:encoded xmlns:content="http://purl.org/rss/1.0/modules/content/">All of it</content:encoded>' +
      '<pubDate>Fri, 08 Mar 2019 19:59:11 GMT</pubDate><category>tides</category><comments>https://example.org/c</comments>' +
      '<enclosure url="https://example.org/a.mp3" type="audio/mpeg" length="5000000000"/>',
  ) + item('bare'),
);

/** The three calls of the Schema Registry's API that the serializers make, for one schema. */
async function serveRegistry() {
  const registry = { schema: undefined, alter: (schema) => schema, refusesLookUps: false };
  const { origin } = await serve({
    '*': async (request) => {
      if (request.url.includes('/versions')) registry.schema = await json(request);
      else if (registry.refusesLookUps) return { status: 403, body: '{"error_code":40301,"message":"Forbidden"}' };
      const answer = { ...registry.schema, schema: registry.alter(registry.schema.schema), id: SCHEMA_ID, version: 1 };
      return { headers: { 'content-type': 'application/json' }, body: JSON.stringify(answer) };
    },
  });
  return Object.assign(registry, { url: origin });
}

async function setUp(format) {
  const [site, registry, topic] = [await serve({ '/feed': feed }), await serveRegistry(), uniqueName(format)];
  const env = { TOPIC: topic, FEEDS: site.url(), SCHEMA_REGISTRY_URL: registry.url };
  return {
    site,
    registry,
    runExample: () => run('node', ['--import', 'tsx', 'examples/schema-registry.ts', format], { env }),
    values: async () => (await readTopic(sharedBrokers(), topic)).map(({ bytes }) => bytes),
  };
}

const byId = (items) => items.toSorted((a, b) => a.id.localeCompare(b.id));
const withoutEmpties = (value) =>
  JSON.parse(JSON.stringify(value), (_, part) =>
    part === null || (Array.isArray(part) && !part.length) ? undefined : part,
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
    const { site, registry, runExample, values } = await setUp(format);
    await runExample();
    const written = await values();
    expect(written.map((bytes) => [bytes[0], bytes.readInt32BE(1)])).toEqual(Array(2).fill([0, SCHEMA_ID]));
    const decoded = await Promise.all(written.map((bytes) => decoders[format](bytes, registry)));
    expect(byId(decoded)).toEqual(
      byId(await polledItems({ feeds: [site.url()], offsetStore: createMemoryOffsetStore() })),
    );
  },
  120_000,
);

test('with JSON Schema it loses nothing while the registry refuses, and skips an item that does not fit', async () => {
  const { registry, runExample, values } = await setUp('json');
  registry.refusesLookUps = true;
  expect((await runExample().catch((error) => error)).stderr).toContain('Forbidden');
  expect(await values()).toEqual([]);

  registry.refusesLookUps = false;
  registry.alter = (schema) => JSON.stringify({ ...JSON.parse(schema), required: ['author'] });
  const { stdout } = await runExample();
  expect(stdout).toContain('changed 1');
  expect((await values()).map((bytes) => JSON.parse(bytes.subarray(5)).id)).toEqual(['full']);
}, 120_000);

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
  expect(Object.keys(parsed('item.schema.json').properties)).toEqual(fields);
  const fixed = fields.filter((name) => name !== 'namespaces');
  expect(parsed('item.avsc').fields.map(({ name }) => name)).toEqual(fixed);
  expect(Object.keys(proto.lookupType('FeedItem').fields)).toEqual(fixed);
});
