import { expect, test } from 'vitest';
import { resolveConfig, resolveReset } from '../../src/config/resolve.js';
import { isSecretName, withoutSecrets } from '../../src/config/secrets.js';
import { createRssSource, RssSourceError, taskOf } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';

const url = 'https://example.org/feed';
const own = { feeds: [url], sink: createMemorySink(), offsetStore: createMemoryOffsetStore() };
const kafka = { feeds: [url], name: 'n', topic: 't', kafka: { brokers: ['127.0.0.1:1'] } };

function refusal(config) {
  try {
    createRssSource(config);
  } catch (error) {
    expect(error).toBeInstanceOf(RssSourceError);
    expect(error.code).toBe('config');
    return error.message;
  }
  return 'accepted';
}

test.each([
  [undefined, 'config:'],
  [{ ...own, feeds: undefined }, 'feeds: must be an array'],
  [{ ...own, feeds: ['ftp://example.org/feed'] }, 'feeds[0]: must be an absolute http'],
  [{ ...own, feeds: [url, null] }, 'feeds[1]:'],
  [{ ...own, feeds: [{ url, pollInterval: 5 }] }, 'feeds[0].pollInterval: unknown option'],
  [{ ...own, feeds: [{ url, http: { timeout: 5 } }] }, 'feeds[0].http.timeout: unknown option'],
  [{ ...own, feeds: [`${url}?token=a`, `${url}?token=b`] }, 'feeds[1]: duplicate'],
  [{ ...own, pollIntervalMs: -1 }, 'pollIntervalMs:'],
  [{ ...own, pollIntervalMs: Number.NaN }, 'pollIntervalMs:'],
  [{ ...own, schedule: '61 * * * *' }, 'schedule:'],
  [{ ...own, schedule: '0 0 30 2 *' }, 'schedule: never'],
  [{ ...own, schedule: { cron: '0 * * * *', timezone: 'Mars/Olympus' } }, 'schedule.timezone:'],
  [{ ...own, schedule: '0 * * * *', adaptive: { minMs: 1, maxMs: 2 } }, 'adaptive: cannot be combined'],
  [{ ...own, adaptive: 'yes' }, 'adaptive: must be true or { minMs, maxMs }'],
  [{ ...own, adaptive: { minMs: 3, maxMs: 2 } }, 'adaptive: minMs'],
  [{ ...own, startFrom: new Date('never') }, 'startFrom:'],
  [{ ...own, labels: { desk: 1 } }, 'labels.desk:'],
  [{ ...own, echoedSecrets: true }, 'echoedSecrets:'],
  [{ ...own, publicParams: 'key' }, 'publicParams:'],
  [{ ...own, feeds: [{ url, publicParams: ['u'], secretParams: ['U'] }] }, 'feeds[0].publicParams: has a name'],
  [{ ...own, maxBufferBytes: 1024 }, 'maxBufferBytes: must be at least 1 MiB'],
  [{ ...own, encoding: 'klingon' }, 'encoding:'],
  [{ ...own, tasks: { index: 2, count: 2 } }, 'tasks: index must be less'],
  [{ ...own, tasks: 'auto' }, "tasks: 'auto' needs the Kafka store"],
  [{ ...own, sink: {} }, 'sink: must be an object with write()'],
  [{ ...own, offsetStore: undefined }, 'kafka: required unless an offsetStore'],
  [{ ...kafka, name: undefined }, 'name: required'],
  [{ ...kafka, topic: undefined }, 'topic: required'],
  [{ ...kafka, topic: 'a b' }, 'topic: must be'],
  [{ ...kafka, topic: 'n.offsets' }, "holds this source's state"],
  [{ ...kafka, deadLetterTopic: 't' }, 'deadLetterTopic: must differ'],
  [{ ...kafka, transaction() {} }, 'transaction: needs'],
])('wrong config %# is refused', (config, message) => {
  expect(refusal(config)).toContain(message);
});

test.each([
  own,
  kafka,
  { ...own, feeds: [], pollIntervalMs: 0, key: null, retentionMs: Infinity, topic: undefined },
  { ...kafka, topic: undefined, feeds: [{ url, topic: 'own' }] },
  { ...own, feeds: [`${url}?key=sport`, `${url}?key=arts`], publicParams: ['key'] },
  { ...own, feeds: ['a', 'b'].map((id) => ({ url, id })), logger: console },
])('right config %# is accepted', (config) => {
  expect(refusal(config)).toBe('accepted');
});

test('every wrong option is named at once, and no value is quoted', () => {
  const message = refusal({ ...own, feeds: ['gopher://u:hunter22@example.org'], concurrency: 0, colour: 'red' });
  expect(message).toMatch(/concurrency:[\s\S]*colour:[\s\S]*feeds\[0\]:/);
  expect(message).not.toContain('hunter22');
});

test('parameter names are told apart by their words', () => {
  const secret = ['token', 'api_key', 'apiKey', 'APIKEY', 'X-Amz-Signature', 'auth', 'sig', 'passkey', 'feed_token'];
  const plain = ['author', 'keyword', 'keywords', 'design', 'monkey', 'q', 'channel_id', 'compass', 'feed'];
  expect([...secret, ...plain].filter(isSecretName)).toEqual(secret);
  expect(withoutSecrets('https://u:p@example.org/f?q=a%20b&token=t&x#top')).toBe('https://example.org/f?q=a%20b&x');
});

test('fixed tasks share feeds evenly, by a hash that never changes', () => {
  const counts = new Array(7).fill(0);
  for (let n = 0; n < 14_000; n++) counts[taskOf(`https://example.org/${n}`, 7)]++;
  for (const count of counts) expect(Math.abs(count - 2000)).toBeLessThan(150);
  expect([url, `${url}?token=abc`, { url, id: 'harbour' }].map((feed) => taskOf(feed, 1000))).toMatchInlineSnapshot(`
    [
      838,
      838,
      959,
    ]
  `);
  expect(() => taskOf(url, 0)).toThrow(/count/);
});

test("a feed's labels are laid over the source's, and none are no labels", () => {
  const labelsOf = (config) => resolveConfig({ ...own, ...config }).feeds[0].settings.labels;
  const feeds = [{ url, labels: { desk: 'sport' } }];
  expect(labelsOf({ labels: { desk: 'news', tier: '1' }, feeds })).toEqual({ desk: 'sport', tier: '1' });
  expect(labelsOf({ labels: {} })).toBeUndefined();
});

test('a reset begins with the present items unless told otherwise', () => {
  expect([resolveReset(undefined), resolveReset({ startFrom: 'new' })]).toEqual([
    { startFrom: 'current' },
    { startFrom: 'new' },
  ]);
  for (const wrong of [{ startFrom: 'now' }, { from: 'new' }, 'new']) {
    expect(() => resolveReset(wrong)).toThrow(expect.objectContaining({ code: 'config' }));
  }
});

test('a host with an umlaut is accepted anywhere in a long list', () => {
  const feeds = Array.from({ length: 20_000 }, (_, n) => ['https://bücher.test', n].join('/'));
  expect(resolveConfig({ ...own, feeds }).feeds.at(-1).url).toBe('https://xn--bcher-kva.test/19999');
});
