import { Admin } from '@platformatic/kafka';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { preflight, purge, resendDeadLetters, setRetention } from '../../src/admin/index.js';
import { createRssSource } from '../../src/index.js';
import { readTopic, uniqueName } from '../support/broker.js';
import { useCluster } from '../support/records.js';
import { ranSource } from './harness.js';

const cluster = useCluster();
const { kafka } = cluster;
const inspector = new Admin({ clientId: 'inspector', bootstrapBrokers: kafka.brokers });
afterAll(() => inspector.close());

/** The settings that a topic overrides. */
async function overrides(resourceName) {
  const [{ configs }] = await inspector.describeConfigs({ resources: [{ resourceType: 2, resourceName }] });
  return Object.fromEntries(
    configs.filter(({ configSource }) => configSource === 1).map(({ name, value }) => [name, value]),
  );
}

const eventually = (check) => vi.waitFor(check, { timeout: 20_000 });
const topicsOf = async (name) => (await cluster.admin.listTopics()).filter((topic) => topic.startsWith(name)).sort();

describe('setRetention', () => {
  test('changes the topics that the source created, and nothing else', async () => {
    const name = uniqueName('source');
    const foreign = await cluster.topicOf([[]], { topic: `${name}.dead` });
    const { topic } = await ranSource({ name, kafka: { topic: { config: { 'segment.ms': 600_000 } } } });
    const offsets = await overrides(`${name}.offsets`);

    const result = await setRetention({ name, kafka, retentionMs: 86_400_000, retentionBytes: 2 ** 40 });
    expect(result).toEqual({ changed: [topic], compacted: [] });
    const set = { 'segment.ms': '600000', 'retention.ms': '86400000', 'retention.bytes': '1099511627776' };
    await eventually(async () => expect(await overrides(topic)).toEqual(set));
    await setRetention({ name, kafka, retentionMs: Infinity });
    await eventually(async () => expect(await overrides(topic)).toEqual({ ...set, 'retention.ms': '-1' }));

    const naming = (topics) => setRetention({ name, kafka, retentionMs: 1, topics });
    await expect(naming([topic, foreign])).rejects.toThrow(`did not create ${foreign}`);
    await expect(naming([`${name}.offsets`])).rejects.toThrow(/must never expire/);
    expect((await overrides(topic))['retention.ms']).toBe('-1');
    expect(await overrides(foreign)).toEqual({});
    expect(await overrides(`${name}.offsets`)).toEqual(offsets);
  });

  test('tells of topics where it would have no effect', async () => {
    const { name, topic, deadLetterTopic } = await ranSource({
      kafka: { topic: { config: { 'cleanup.policy': 'compact' } } },
    });
    expect(await setRetention({ name, kafka, retentionMs: 1000 })).toEqual({
      changed: [],
      compacted: [deadLetterTopic, topic],
    });
    expect(await overrides(topic)).toEqual({ 'cleanup.policy': 'compact' });
  });

  test.for([
    [{}, /retentionMs: required/],
    [{ retentionMs: 0 }, /retentionMs: must be a whole number/],
    [{ retentionMs: 1, retention: 1 }, /retention: unknown option/],
    [{ retentionMs: 1 }, /has created no data topic/],
  ])('refuses %j for a source that never ran', async ([options, message]) => {
    await expect(setRetention({ name: uniqueName(), kafka, ...options })).rejects.toThrow(message);
  });
});

describe('purge', () => {
  test('deletes what the source created, after which it starts afresh', async () => {
    const config = await ranSource();
    const { name, topic, deadLetterTopic } = config;
    const foreign = await cluster.topicOf([[]], { topic: `${name}.other` });
    await cluster.write(deadLetterTopic, ['stray']);
    await resendDeadLetters({ kafka, deadLetterTopic });
    const deleted = [deadLetterTopic, `${deadLetterTopic}.rss-resent`, topic, `${name}.offsets`];

    expect(await purge({ name, kafka, dryRun: true })).toEqual({ deleted });
    await expect(purge({ name, kafka, topics: [topic, foreign] })).rejects.toMatchObject({ code: 'admin' });
    expect(await topicsOf(name)).toHaveLength(5);
    expect(await purge({ name, kafka })).toEqual({ deleted });
    await eventually(async () => expect(await topicsOf(name)).toEqual([foreign]));
    expect(await purge({ name, kafka })).toEqual({ deleted: [] });

    await ranSource(config);
    expect(await readTopic(kafka.brokers, topic)).toHaveLength(1);
  });

  test('refuses while the source runs', async () => {
    const config = await ranSource();
    const source = createRssSource(config);
    onTestFinished(() => source.stop());
    await source.start();
    await expect(purge({ name: config.name, kafka })).rejects.toThrow(/is running/);
    expect(await topicsOf(config.name)).toHaveLength(3);
  });

  test('spares a topic that somebody made again under the same name', async () => {
    const { name, topic, deadLetterTopic } = await ranSource();
    await cluster.admin.deleteTopics({ topics: [topic] });
    await eventually(async () => expect(await topicsOf(topic)).toEqual([]));
    await cluster.topicOf([[]], { topic });
    expect(await purge({ name, kafka })).toEqual({ deleted: [deadLetterTopic, `${name}.offsets`] });
  });
});

describe('preflight', () => {
  const check = async ({ kafka: more, ...config }) =>
    preflight({ name: uniqueName(), topic: uniqueName(), feeds: [], ...config, kafka: { ...kafka, ...more } });
  const finding = (code, severity, message, fix) => ({
    ...{ code, severity },
    message: expect.stringMatching(message),
    fix: expect.stringMatching(fix),
  });

  test('finds nothing before or after a first run with the defaults, and creates nothing', async () => {
    const name = uniqueName('source');
    expect(await check({ name, topic: name })).toEqual({ ok: true, findings: [] });
    expect(await topicsOf(name)).toEqual([]);
    expect(await preflight(await ranSource({ name }))).toEqual({ ok: true, findings: [] });
  });

  test('explains a replication factor above the broker count', async () => {
    expect(await check({ kafka: { topic: { replicationFactor: 3 }, offsetsTopic: { replicationFactor: 2 } } })).toEqual(
      {
        ok: false,
        findings: [
          finding('replication', 'error', /would be 3.*1 broker\./, /kafka\.topic\.replicationFactor to 1/),
          finding('replication', 'error', /offsets cannot be created/, /kafka\.offsetsTopic\.replicationFactor to 1/),
        ],
      },
    );
  });

  test("explains size limits that disagree, also for one feed's topic", async () => {
    const topic = await cluster.topicOf([[]], { config: { 'max.message.bytes': 5000, 'min.insync.replicas': 2 } });
    const consumer = { 'max.partition.fetch.bytes': 2000, 'receive.message.max.bytes': 3000 };
    const { findings } = await check({
      topic: undefined,
      feeds: [{ url: 'https://feeds.example/', topic }],
      kafka: { consumer },
    });
    expect(findings).toEqual([
      finding('replication', 'warning', /min\.insync\.replicas of 2/, /to 1 or less/),
      finding('size-limits', 'warning', /up to 1048588 bytes.*takes 5000/, /Raise the topic's max\.message\.bytes/),
      finding('size-limits', 'error', /accepts 3000/, /above 5000/),
      finding('size-limits', 'warning', /fetches 2000/, /max\.partition\.fetch\.bytes/),
    ]);
    const roomy = await cluster.topicOf([[]], { config: { 'max.message.bytes': 5e6 } });
    expect(await check({ topic: roomy })).toEqual({
      ok: true,
      findings: [finding('size-limits', 'warning', /takes 5000000/, /^Set kafka\.producer.* to 5000000/)],
    });
  });

  test.for(['delete', 'compact,delete'])('explains an offsets topic with the policy %s', async (policy) => {
    const name = uniqueName('source');
    await cluster.topicOf([[]], { topic: `${name}.offsets`, config: { 'cleanup.policy': policy } });
    const { findings } = await check({ name });
    expect(findings).toEqual([
      finding('offsets-not-compacted', 'error', /deletes the source's state/, /policy=compact$/),
    ]);
    expect((await check({ name, offsetStore: { load() {}, save() {} } })).ok).toBe(true);
  });
});
