import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { DEFAULT_SETTINGS, overlay, resolveFeed } from '../../src/config/feed.js';
import { stateKey } from '../../src/config/feed-key.js';
import { maskBody, maskItem, maskText } from '../../src/config/mask.js';
import { couldBeText } from '../../src/config/ordinary-text.js';
import { loginSecrets } from '../../src/config/secrets.js';
import { createRssSource, taskOf } from '../../src/index.js';
import { importTarget } from '../../src/legacy/connect/import-target.js';
import { copyOffsets } from '../../src/stores/copy.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';

const FEED = 'https://example.org/feed';
const TOKEN = 'k7Qw93hTz1x5';
const UUID = '550e8400-e29b-41d4-a716-446655440000';
const feedOf = (input, source = {}) => resolveFeed(input, overlay(DEFAULT_SETTINGS, source));
const masked = (input, text) => maskText(text, feedOf(input), {});
const withHttp = (http) => ({ url: FEED, http });
const basic = (password, username = 'reader') => ({ type: 'basic', username, password });

const TEXTS =
  `technology Technology election2026 2026election newsroom-2026 world_cup_2026 WorldCup2026 iPhone15 COVID19
  covid-19 top10news euro2024final NYTimes b2b-news season-2026-2027 2026-03-08 20260308 08.03.2026 2026-03-08T19:59:11Z
  2026-03-08T19:59:11.123+01:00 202603081959 report-20260308 2026Q1 bundestagswahl2025 Herbstschau internationalization élection2026 выборы2026 选举2026年新闻
  formula1 nfl2026 BBCNews2026 COP30 strengths earthquakes acquisition Weihnachtsmarkt2026 123456 new-york-times-2026 en-US`.split(
    /\s+/,
  );
const TOKENS = `${TOKEN} QwErTyUiOpAs s3cr3t abc123def456 8f3k2j9x qzxkvbnmtrwp 73920184657 1234-5678-9012-3456
  ${UUID} d41d8cd98f00b204e9800998ecf8427e dG9rZW4rdmFsdWU= P@ssw0rd! ABCDEFGHJKLMNPQRSTUVWXYZ
  correct-horse-battery-staple eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln`.split(/\s+/);

test.each(TEXTS)('%s stays in the news, but not as the parameter of a URL', (value) => {
  const pair = `key=${encodeURIComponent(value)}`;
  const news = `${value} results: https://example.org/${value}/1?q=${value}&mon${pair}&${pair}x`;
  expect(masked(`${FEED}?${pair}`, news)).toBe(news);
  expect(masked(withHttp({ headers: { 'x-tenant': value } }), news)).toBe(news);
  expect(masked(`${FEED}?${pair}`, `/a?${pair} /b?c=d&amp;${pair}#e`)).toBe('/a?key=*** /b?c=d&amp;key=***#e');
});

test.each(TOKENS)('%s is masked wherever it stands', (value) => {
  const input = `${FEED}?key=${encodeURIComponent(value)}`;
  expect(masked(input, `Yours is ${value}. /${value}/1.mp3`)).toBe('Yours is ***. /***/1.mp3');
});

test.each([
  ['a password', withHttp({ auth: basic('sunshine') })],
  ['a password in the URL', 'https://reader:sunshine@example.org/feed'],
  ['a Digest password', withHttp({ auth: { ...basic('sunshine'), type: 'digest' } })],
  ['a bearer token', withHttp({ auth: { type: 'bearer', token: 'sunshine' } })],
  ['a header named like one', withHttp({ headers: { 'X-Api-Key': 'sunshine' } })],
  ['a header with a scheme', withHttp({ headers: { Authorization: 'Token sunshine' } })],
  ['a Basic header', withHttp({ headers: { Authorization: `Basic ${btoa('reader:sunshine')}` } })],
  ['a session cookie', withHttp({ headers: { Cookie: 'theme=midnight; session=sunshine' } })],
  ["a proxy's password", withHttp({ proxy: 'http://reader:sunshine@proxy.example' })],
])('a credential is masked even if it is a word: %s', (_name, input) => {
  expect(masked(input, 'reader: sunshine, sunshines at midnight')).toBe('reader: ***, sunshines at midnight');
});

test.each(['“sunshine”', '密码是sunshine。', 'password:\\nsunshine\\t'])('a password stands alone in %s', (text) => {
  const feed = feedOf(withHttp({ auth: basic('sunshine') }));
  const expected = text.replace('sunshine', '***');
  expect([maskText(text, feed, {}), String(maskBody(Buffer.from(text), feed, {}))]).toEqual([expected, expected]);
});

describe.each([TOKEN, UUID, 'Ab3-dE_f9Gh-2kLm'])('%s is masked when it is repeated without the rest of', (token) => {
  const inner = encodeURIComponent(`https://news.example/the-daily-news-show/feed?token=${token}`);

  test.each([
    ['a parameter', `${FEED}?auth=ann:${token}`],
    ['a URL in a parameter', { url: `${FEED}?url=${inner}`, secretParams: ['url'] }],
    ['a URL behind a publicUrl', { url: `${FEED}?url=${inner}`, publicUrl: FEED }],
    ['a step of the path', { url: `${FEED}/ann,${token}.xml`, publicUrl: FEED }],
    ['a bearer token', withHttp({ auth: { type: 'bearer', token: `17|${token}` } })],
    ['a header', withHttp({ headers: { Authorization: `ApiKey ann:${token}` } })],
    ['a login with a dummy password', `https://${token}-v2r7:x-oauth-basic@example.org/feed`],
  ])('%s', (name, input) => {
    const echo = name.includes('login') ? `${token}-v2r7` : token;
    expect(masked(input, `/the-daily-news-show/${echo}/1.mp3`)).toBe('/the-daily-news-show/***/1.mp3');
    expect(feedOf(input).redact(`No such user: ${echo}`)).toBe('No such user: ***');
  });
});

test.each([
  ['X-Requested-With', 'XMLHttpRequest'],
  ['Sec-CH-UA-Platform', '"Windows"'],
  ['Sec-CH-UA-Full-Version', '124.0.6367.91'],
  ['Content-Type', 'application/xml; charset=utf-8'],
  ['X-Since', 'Fri, 08 Mar 2019 19:59:11 GMT'],
  ['X-Format', 'feed'],
])('the header %s: %s is no secret', (name, value) => {
  const input = withHttp({ headers: { [name]: value } });
  expect([masked(input, value), feedOf(input).redact(value)]).toEqual([value, value]);
});

test('a message loses a parameter that could be a word only as a whole word', () => {
  expect(feedOf(`${FEED}?key=news`).redact('newsroom.example refuses news')).toBe('newsroom.example refuses ***');
});

test.each([
  [{ url: `${FEED}/show-${TOKEN}.xml`, publicUrl: FEED }, `/${TOKEN}/1.mp3`, '/***/1.mp3'],
  [{ url: `${FEED}/show-${UUID}.xml`, publicUrl: FEED }, `/${UUID}/1.mp3`, '/***/1.mp3'],
  [{ url: `${FEED}/x7Kq2m`, publicUrl: FEED }, '/x7Kq2m/1.mp3', '/***/1.mp3'],
  [`${FEED}?token=${UUID.toUpperCase()}`, `/${UUID}/1.mp3`, '/***/1.mp3'],
  [`${FEED}?jwt=eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln`, 'eyJhbGciOiJIUzI1NiJ9.other', 'eyJhbGciOiJIUzI1NiJ9.other'],
  [`https://${TOKEN}@example.org/feed`, `https://${TOKEN}@cdn.example/ ${TOKEN}`, 'https://cdn.example/ ***'],
  ['https://me:p%40s@example.org/feed', 'https://me:p%40s@cdn.example/', 'https://cdn.example/'],
  [withHttp({ auth: basic('X', TOKEN) }), `user ${TOKEN}`, 'user ***'],
  [withHttp({ headers: { 'x-partner': TOKEN, 'user-agent': 'b0t/1a2b3c' } }), `${TOKEN} b0t/1a2b3c`, '*** b0t/1a2b3c'],
  [{ url: `${FEED}/${TOKEN}`, publicUrl: FEED }, `${FEED}/${TOKEN} /${TOKEN}/1.mp3`, `${FEED} /***/1.mp3`],
  [{ url: `${FEED}/podcasts/hunter2024`, publicUrl: FEED }, '/podcasts/hunter2024/1', '/podcasts/***/1'],
  [{ url: `${FEED}?u=${TOKEN}`, secretParams: ['u'] }, `/a?x=${TOKEN}`, '/a?x=***'],
  [{ url: `${FEED}?key=${TOKEN}`, publicParams: ['key'] }, `/a?key=${TOKEN}`, `/a?key=${TOKEN}`],
  [`${FEED}?token=${TOKEN}`, '/a?token=another1x9Zq', '/a?token=another1x9Zq'],
  [`${FEED}?token=ab12cd34`, '100%ab12cd34', '100%***'],
  [`${FEED}?key=sport`, '/go?to=%2Fa%3Fkey%3Dsport%26b', '/go?to=%2Fa%3Fkey%3D***%26b'],
])('masking case %#', (input, text, expected) => {
  expect(masked(input, text)).toBe(expected);
});

describe('a random token', () => {
  const each = (write) => (text) => [...text].map((character) => write(character.codePointAt(0))).join('');
  const xml = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('"', '&quot;');
  const ESCAPES = [
    encodeURIComponent,
    (text) => encodeURIComponent(text).replace(/%../g, (sequence) => sequence.toLowerCase()),
    (text) => new URLSearchParams({ '': text }).toString().slice(1),
    xml,
    (text) => JSON.stringify(text).slice(1, -1).replaceAll('/', '\\/'),
    each((code) => `&#${code};`),
    each((code) => `&#x${code.toString(16)};`),
  ];
  const PLACES = [
    (token) => `${FEED}?a=1&token=${encodeURIComponent(token)}`,
    (token) => ({ url: `${FEED}?u=${encodeURIComponent(token)}`, secretParams: ['U'] }),
    (token) => `https://reader:${encodeURIComponent(token)}@example.org/feed`,
    (token) => withHttp({ auth: { type: 'bearer', token } }),
    (token) => withHttp({ headers: { 'x-api-key': token } }),
  ];
  const characters = [...'abcdefXYZ0123456789+/=&<"-_.é'];
  const tokens = fc
    .array(fc.constantFrom(...characters), { minLength: 12, maxLength: 40 })
    .map((drawn) => `Zq7x9${drawn.join('')}k`);
  const context = fc.array(fc.constantFrom('news ', '&amp;', '%20', '&#8217;', '\\/', 'é', '😀', '&#x1F600;', '/'));

  test('is masked under any two escapes, and all around it stays as written', () => {
    const escapes = fc.array(fc.constantFrom(...ESCAPES), { maxLength: 2 });
    const property = fc.property(
      tokens,
      fc.constantFrom(...PLACES),
      escapes,
      context,
      (token, place, layers, parts) => {
        const echo = layers.reduce((text, write) => write(text), token);
        const around = parts.join('');
        const [feed, text, expected] = [
          feedOf(place(token)),
          [around, echo, around, echo],
          [around, '***', around, '***'],
        ];
        expect(maskText(text.join(''), feed, {})).toBe(expected.join(''));
        expect(feed.redact(text.join(''))).toBe(expected.join(''));
        expect(String(maskBody(Buffer.from(text.join('')), feed, {}))).toBe(expected.join(''));
      },
    );
    fc.assert(property, { seed: 12, numRuns: 1000 });
  });

  test.each(['hex', 'base64', 'base64url'])('of 16 bytes in %s is never taken for text', (encoding) => {
    const drawn = fc.sample(fc.noBias(fc.uint8Array({ minLength: 16, maxLength: 16 })), { seed: 12, numRuns: 3000 });
    expect(drawn.map((bytes) => Buffer.from(bytes).toString(encoding)).filter(couldBeText)).toEqual([]);
  });
});

test('a message that quotes the beginning of a token loses that too', () => {
  const { redact } = feedOf(`${FEED}?token=${TOKEN}${TOKEN}`);
  expect(redact(`The date "${TOKEN}k7Q…" is unreadable`)).toBe('The date "***…" is unreadable');
});

test('a document loses its secrets also as UTF-16 or as a gzip file', () => {
  const feed = feedOf(`${FEED}?token=${TOKEN}`);
  const clean = gzipSync('no secret');
  expect(maskBody(clean, feed, {})).toBe(clean);
  expect(String(maskBody(gzipSync(`a ${TOKEN} b`), feed, {}))).toBe('a *** b');
  expect(maskBody(Buffer.from(`a ${TOKEN} b`, 'utf16le'), feed, {}).toString('utf16le')).toBe('a *** b');
  const bigEndian = (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16();
  expect(maskBody(bigEndian(`é ${TOKEN}`), feed, {})).toEqual(bigEndian('é ***'));
});

describe('an item', () => {
  const itemWith = (text) => ({
    fields: { title: 'a', enclosures: [{ url: text, length: 1 }], namespaces: { x: { [text]: [text] } } },
    own: { enclosure: text },
  });

  test('with no secret in it is not copied', () => {
    const read = itemWith('plain');
    for (const input of [FEED, `${FEED}?token=${TOKEN}`]) {
      const { identity, shown, masked } = maskItem(read, feedOf(input), {});
      expect([identity === read, shown === read, masked]).toEqual([true, true, false]);
    }
  });

  test('is masked in every field', () => {
    const expected = { identity: itemWith('***'), shown: itemWith('***'), masked: true };
    expect(maskItem(itemWith(TOKEN), feedOf(`${FEED}?token=${TOKEN}`), {})).toEqual(expected);
  });

  test("keeps the publisher's secrets on request, but not in its identity, and never the proxy's", () => {
    const feed = feedOf({ url: `${FEED}?token=${TOKEN}`, echoedSecrets: 'keep' });
    const sent = [...loginSecrets('Bearer f0r0r1g1n', false), ...loginSecrets('Bearer f0rPr0xy1', true)];
    const reply = { secrets: feed.secrets.with(sent) };
    const read = itemWith(`${TOKEN} f0r0r1g1n`);
    expect(maskItem(read, feed, reply)).toEqual({ identity: itemWith('*** ***'), shown: read, masked: false });
    expect(maskItem(itemWith(`${TOKEN} f0rPr0xy1`), feed, reply)).toMatchObject({
      shown: itemWith(`${TOKEN} ***`),
      masked: true,
    });
    expect(maskText(TOKEN, feed, reply)).toBe('***');
  });

  test("is not searched in its markup, which holds the whole document's head", () => {
    const read = { ...itemWith('plain'), markup: { item: '', head: TOKEN } };
    expect(maskItem(read, feedOf(`${FEED}?token=${TOKEN}`), {}).identity).toBe(read);
  });

  test('keeps its dates whatever the password', () => {
    const read = { fields: { date: '2026-03-08T19:59:11Z' } };
    expect(maskItem(read, feedOf(withHttp({ auth: basic('2026') })), {}).shown).toBe(read);
  });
});

describe('publicParams and secretParams', () => {
  const url = `${FEED}?key=sport&u=1&token=t`;

  test.each([
    [{}, {}, '?u=1'],
    [{ publicParams: ['key'] }, {}, '?key=sport&u=1'],
    [{}, { secretParams: ['U'] }, ''],
    [{ publicParams: ['key'] }, { secretParams: ['u'] }, '?key=sport'],
    [{ publicParams: ['key'], secretParams: ['u'] }, { publicParams: ['u'], secretParams: ['key'] }, '?u=1'],
  ])('%j on the source and %j on the feed decide every key', async (source, own, query) => {
    const input = { url, ...own };
    const key = FEED + query;
    expect(feedOf(input, source)).toMatchObject({ key, publicUrl: key });
    expect(stateKey('news', input, source)).toBe(`news ${key}`);
    expect(taskOf(input, 1e9, source)).toBe(taskOf({ url, id: key }, 1e9));
    const [from, to] = [createMemoryOffsetStore(), createMemoryOffsetStore()];
    await from.save(new Map([[key, 'state']]));
    expect((await copyOffsets({ from, to, name: 'rss', feeds: [input], ...source })).copied).toEqual([key]);
    const config = { feeds: [input], sink: createMemorySink(), offsetStore: to, ...source };
    expect([url, key].map((name) => createRssSource(config).feedId(name))).toEqual([key, key]);
  });

  test("decide which of a connector's URLs mean a feed", () => {
    const feeds = [{ url: `${FEED}?key=sport&u=new`, publicParams: ['key'], secretParams: ['u'] }];
    const target = importTarget({ feeds, sink: createMemorySink(), offsetStore: createMemoryOffsetStore() });
    expect(target.match([`${FEED}?key=sport&u=old`, `${FEED}?key=arts&u=old`])).toMatchObject({
      feeds: [{ urls: [`${FEED}?key=sport&u=old`] }],
      unmatched: [FEED],
    });
  });

  test('decide what a message shows', () => {
    const { redact } = feedOf({ url, publicParams: ['key'], secretParams: ['u'] });
    expect(redact('See /a?key=sport&u=2')).toBe('See /a?key=sport&u=***');
  });
});

describe("a feed's address", () => {
  const addressOf = (input) => feedOf(input).address;

  test('changes with any part of the URL or the credentials, and with nothing else', () => {
    const inputs = [
      FEED,
      `${FEED}?key=sport`,
      `${FEED}?key=arts`,
      'https://one@example.org/feed',
      'https://two@example.org/feed',
      { url: `${FEED}/one`, publicUrl: FEED },
      { url: `${FEED}/two`, publicUrl: FEED },
      ...[basic('one'), basic('two'), basic('one', 'other')].map((auth) => withHttp({ auth })),
      ...['one', 'two'].map((token) => withHttp({ auth: { type: 'bearer', token } })),
      ...['one', 'two'].map((value) => withHttp({ headers: { 'x-api-key': value } })),
      ...['one', 'two'].map((cert) => withHttp({ tls: { cert } })),
    ];
    expect(new Set(inputs.map(addressOf)).size).toBe(inputs.length);
    const same = {
      url: `${FEED}#top`,
      id: 'a',
      http: { timeoutMs: 1, headers: { 'User-Agent': 'b' }, auth: () => 'c' },
    };
    expect(addressOf(same)).toBe(addressOf(FEED));
  });

  test('is the same in every release', () => {
    expect([FEED, `https://a:b@example.org/feed?token=${TOKEN}${TOKEN}`].map(addressOf)).toMatchInlineSnapshot(`
      [
        "keWqSqIt",
        "RK6N9Jp_",
      ]
    `);
  });

  test.each([
    (guess) => withHttp({ auth: basic(guess) }),
    (guess) => `${FEED}?key=${guess}`,
    (guess) => `${FEED}?password=a-long-but-weak-password-${guess}`,
  ])('fits many guesses at a weak secret (%#)', (place) => {
    const addresses = Array.from({ length: 6000 }, (_, guess) => addressOf(place(`hunter${guess}`)));
    expect(new Set(addresses).size).toBeLessThanOrEqual(4096);
  });
});
