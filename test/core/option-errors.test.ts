// Mutates a valid config of each entry point, and reads what the library says of it.
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import * as admin from '../../src/admin/index.js';
import { fromConnectConfig, importConnectOffsets } from '../../src/connect/index.js';
import { createRssConsumer } from '../../src/consumer/index.js';
import { createFeedList, discoverFeeds, fromOpml, toOpml } from '../../src/feeds/index.js';
import { createRssSource } from '../../src/index.js';
import { collectMetrics, keepArchive, sendAlerts, watchSla } from '../../src/ops/index.js';
import * as stores from '../../src/stores/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { fromSpec, route } from '../../src/transform/builtin/index.js';
import { quiet } from '../support/feeds.js';

const SECRET = 'hunter2hunter2hunter2';
const FOREIGN = /Invalid (?!config:)|Too (?:big|small)|expected|received|Unrecognized|Cron[A-Z:]|toTZ|undefined/;
const fn = () => {};
const url = 'https://lighthouse.example/feed';
const [sink, offsetStore, logger] = [createMemorySink(), createMemoryOffsetStore(), quiet];
const own = { sink, offsetStore, logger, feeds: [url] };
const kafka = {
  brokers: ['kafka.example:9092'],
  ssl: { ca: [`-----BEGIN ${SECRET}`], rejectUnauthorized: true },
  sasl: { mechanism: 'plain', username: 'ann', password: SECRET },
  client: { 'sasl.password': SECRET },
  offsetsTopic: { partitions: 2, config: { 'cleanup.policy': 'compact' } },
};
const http = {
  timeoutMs: 5,
  contact: 'ann@example.org',
  headers: { authorization: SECRET },
  auth: { type: 'basic', username: 'ann', password: SECRET },
  proxy: { url: `http://ann:${SECRET}@proxy.example`, noProxy: ['a'], auth: { type: 'bearer', token: SECRET } },
  tls: { pin: ['ab'.repeat(32)], minVersion: 'TLSv1.2' },
  conditional: { etag: true },
};
const rule = { words: ['a'], title: { pattern: 'a', flags: 'i' }, labels: { a: 'b' }, enclosure: 'audio' };
const feed = {
  ...{ url: `${url}?token=${SECRET}`, id: 'a', http, labels: { a: 'b' }, startFrom: new Date(0), encoding: 'utf-8' },
  ...{ schedule: { cron: '0 * * * *', timezone: 'UTC' }, hub: { url }, transform: [fn, { keep: [rule] }] },
  ...{ paging: { maxPages: 1 }, retentionMs: 1, dedupe: 'id', publicParams: ['a'], secretParams: ['b'] },
};
const config = {
  ...{ name: 'n', topic: 't', kafka, logger, feeds: [url, feed, { url: `${url}/2`, profile: 'p' }], key: null },
  ...{ profiles: { p: { query: { key: SECRET }, origins: ['https://a.example'], schedule: '0 * * * *' } } },
  ...{ adaptive: { minMs: 1, maxMs: 2 }, tasks: { index: 0, count: 1 }, push: { url, secret: SECRET } },
  ...{ health: { intervalMs: 1 }, maxBufferBytes: 2 ** 20, format: 'json' },
};
const cluster = { kafka, logger };
const source = createRssSource(own);
const watch = (start) => (options) => start(source, options).stop();
/** An unknown option makes sure of a refusal, so that the call touches no disk and no network. */
const refused = (call) => (options) => call({ ...Object(options), mistyped: true });

const ENTRY_POINTS = {
  createRssSource: [createRssSource, config],
  addFeed: [(given) => createRssSource(own).addFeed(given), feed],
  setFeeds: [(given) => createRssSource(own).setFeeds(given), [url, feed]],
  updateFeed: [(given) => createRssSource(own).updateFeed(url, given), { http, pollIntervalMs: 1 }],
  resetFeed: [refused((given) => source.resetFeed(url, given)), { startFrom: 'new' }],
  resend: [refused((given) => source.resend(url, given)), { items: ['a'], outcome: 'skipped' }],
  createFeedList: [createFeedList, config],
  createRssConsumer: [
    createRssConsumer,
    { ...cluster, topic: ['a'], groupId: 'g', onItem: fn, onDelete: fn, retry: { attempts: 1 }, ackMode: 'time' },
  ],
  sendAlerts: [
    watch(sendAlerts),
    {
      webhook: { url: `${url}/${SECRET}`, headers: { authorization: SECRET }, format: 'slack', proxy: http.proxy },
      email: { transport: { sendMail: fn }, to: ['ann@example.org'], from: 'bob@example.org', subject: 'a' },
      ...{
        afterFailures: 1,
        notify: fn,
        logger,
        slas: [{ on: fn, off: fn }],
        clock: { now: Date.now, after: () => fn },
      },
    },
  ],
  watchSla: [watch(watchSla), { minItems: 1, windowMs: 9, startAt: '09:00', weekdays: ['mon', 2], timezone: 'UTC' }],
  keepArchive: [refused(watch(keepArchive)), { directory: 'a', period: 'daily', retentionMs: 1 }],
  collectMetrics: [refused(watch(collectMetrics)), { promClient: {}, perFeed: true }],
  setRetention: [refused(admin.setRetention), { ...cluster, name: 'n', topics: ['a'], retentionMs: 1 }],
  purge: [refused(admin.purge), { ...cluster, name: 'n', dryRun: true }],
  preflight: [refused(admin.preflight), config],
  watchDisk: [refused(admin.watchDisk), { ...cluster, minFreeRatio: 0.5, checkMs: 1, clock: {} }],
  resendDeadLetters: [refused(admin.resendDeadLetters), { ...cluster, deadLetterTopic: 'a', filter: fn, format: fn }],
  copyOffsets: [refused(stores.copyOffsets), { from: offsetStore, to: offsetStore, name: 'n', feeds: [url, feed] }],
  createKafkaOffsetStore: [stores.createKafkaOffsetStore, { ...cluster, name: 'n' }],
  createPostgresOffsetStore: [(given) => stores.createPostgresOffsetStore({ query: fn }, given), { table: 'a' }],
  createRedisOffsetStore: [(given) => stores.createRedisOffsetStore({ del: fn }, given), { prefix: 'a' }],
  fromSpec: [fromSpec, { drop: [rule, { pattern: 'a', language: 'en', newerThanMs: 1 }] }],
  route: [route, [{ ...rule, topic: 'a' }]],
  discoverFeeds: [refused((given) => discoverFeeds(url, given)), { http, onError: fn, signal: AbortSignal.abort() }],
  fromOpml: [(given) => fromOpml('<opml><body><outline/></body></opml>', given), { exported: true }],
  toOpml: [toOpml, [url, { url, id: 'a', labels: { a: 'b' }, paused: true }]],
  fromConnectConfig: [(given) => fromConnectConfig({ name: 'n', topic: 't', 'rss.urls': url }, given), { format: fn }],
  importConnectOffsets: [refused((given) => importConnectOffsets(own, given)), { kafka, offsets: {}, dataTopic: 'a' }],
};

const WRONG = [
  ...[undefined, null, true, -1, 0, 1.5, 2 ** 60, NaN, Infinity, 1n, Symbol('a'), fn, new Date(NaN), new Map()],
  ...['', ' ', `${SECRET} !`, `* * * * ${SECRET}`, `ftp://ann:${SECRET}@a.example`, `(${SECRET}`, Buffer.from(SECRET)],
  ...[[], [null], [[`${SECRET} !`]], {}, { '': 1 }, { type: SECRET }, { [`https://a.example/?key=${SECRET}`]: null }],
];

const isPlain = (value) =>
  Array.isArray(value) || (value?.constructor === Object && ![sink, offsetStore].includes(value));
const pathsIn = (value) => [
  [],
  ...(isPlain(value) ? Object.keys(value) : []).flatMap((key) => pathsIn(value[key]).map((path) => [key, ...path])),
];
function withValue(whole, [key, ...rest], value) {
  if (key === undefined) return value;
  if (!isPlain(whole)) return whole;
  return Object.assign(Array.isArray(whole) ? [...whole] : { ...whole }, { [key]: withValue(whole[key], rest, value) });
}

async function refusalOf(call, options) {
  try {
    await call(options);
  } catch (error) {
    expect(error).toMatchObject({ name: 'RssSourceError', code: 'config' });
    return error.message;
  }
}

test.each(Object.entries(ENTRY_POINTS))('%s refuses in our words, and shows no secret', async (_, [call, valid]) => {
  const mutation = fc.tuple(fc.constantFrom(...pathsIn(valid)), fc.constantFrom(...WRONG));
  let refusals = 0;
  const property = fc.asyncProperty(fc.array(mutation, { minLength: 1, maxLength: 2 }), async (mutations) => {
    const options = mutations.reduce((whole, [path, value]) => withValue(whole, path, value), valid);
    const message = await refusalOf(call, options);
    if (message === undefined) return;
    refusals++;
    expect(message).not.toMatch(FOREIGN);
    expect(message).not.toContain('hunter2');
  });
  await fc.assert(property, { seed: 25, numRuns: 3 * pathsIn(valid).length });
  expect(refusals).toBeGreaterThan(0);
});

const problemsWith = async (options) =>
  (await refusalOf(createRssSource, { ...own, ...options })).split('\n  ').slice(1);

test.each([
  [{ concurrency: '4' }, 'concurrency: must be a whole number, 1 or more (got a string)'],
  [{ stopTimeoutMs: 0 }, 'stopTimeoutMs: must be a number above 0, at most 2147483647'],
  [{ retentionMs: null }, 'retentionMs: must be a number, 0 or more, or Infinity (got null)'],
  [{ key: 1 }, "key: must be 'id', 'feed', 'link', null or a function (got a number)"],
  [{ tasks: [] }, "tasks: must be 'auto' or { index, count } (got a list)"],
  [{ tasks: { index: 0 } }, 'tasks.count: must be a whole number, 1 or more (required, but missing)'],
  [{ schedule: 5 }, 'schedule: must be a cron expression or { cron } (got a number)'],
  [{ schedule: '0 25 * * *' }, "schedule: must be a cron expression, such as '*/15 * * * *'; its hour is wrong"],
  [
    { schedule: 'hourly' },
    "schedule: must be a cron expression, such as '*/15 * * * *'; it takes five to seven fields",
  ],
  [{ feeds: [url, 7] }, 'feeds[1]: must be an absolute http or https URL or { url } (got a number)'],
  [{ http: { tls: Promise.resolve() } }, 'http.tls: must be an object (got a promise)'],
  [{ sink: fn }, 'sink: must be an object with write() (got a function)'],
  [{ transform: [{ keep: { words: [''] } }] }, 'transform[0].keep.words[0]: must not be blank'],
])('%j is refused with "%s"', async (options, problem) => {
  expect(await problemsWith(options)).toEqual([problem]);
});

test("the host's zod config is neither changed nor used", async () => {
  expect(z.string().safeParse(1).error.message).toContain('Invalid input');
  z.config({ customError: () => 'theirs' });
  onTestFinished(() => void z.config({ customError: undefined }));
  expect(await problemsWith({ http: { conditional: { etag: 1 } } })).toEqual([
    'http.conditional.etag: must be true or false (got a number)',
  ]);
});

test.each([
  ['feeds', (many) => ({ feeds: many })],
  ['a list', (many) => ({ origins: many })],
  ['a map', (many) => ({ labels: many.asMap })],
  ["a feed's rules", (many) => ({ feeds: [{ url, transform: [{ keep: { words: many } }] }] })],
  ['many short lists', (many) => ({ transform: Array(1e5).fill({ keep: { words: many.slice(0, 50) } }) })],
])('the search through %s ends long before the last wrong value', async (_, optionsWith) => {
  const last = { enumerable: true, get: () => expect.unreachable() };
  const many = Object.defineProperty(Array(1e5).fill(7), 99_999, last);
  many.asMap = Object.defineProperty({ ...Array(5000).fill(7) }, 'last', last);
  const problems = await problemsWith(optionsWith(many));
  expect([problems.length, problems.at(-1)]).toEqual([21, 'and many more']);
});
