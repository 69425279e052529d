import { expect, test } from 'vitest';
import { feedKey } from '../../src/config/feed-key.js';
import { item, rss } from '../support/feeds.js';
import { older, rig } from './rig.js';

const TOKEN = 'q8Zk31xT7pLm40vB9cRw62hN';
const inner = `https://b.test/feed?page=2&token=${TOKEN}`;
const at = (path) => `https://a.test${path}`;

// The digests are part of stored keys, so they must not change.
test.each([
  [`/podcast/12/private/${TOKEN}.rss`, '/podcast/12/private/***ed3e713d28c4.rss'],
  [`/Token/${TOKEN}/feed`, '/Token/***ed3e713d28c4/feed'],
  [`/secret/shows/7/${TOKEN}?page=2`, '/secret/shows/7/***ed3e713d28c4?page=2'],
  [`/token=${TOKEN}/feed`, '/token=***ed3e713d28c4/feed'],
  [`/private-${TOKEN}/feed`, '/private-***ed3e713d28c4/feed'],
  [`/shows/private_feed_${TOKEN}.rss`, '/shows/private_feed_***ed3e713d28c4.rss'],
  [`/api-key/${TOKEN}?auth=x`, '/api-key/***ed3e713d28c4'],
  [`/proxy?url=${inner.replace('page=2&', '')}`, '/proxy?url=https://b.test/feed?token=***ed3e713d28c4'],
  [
    `/proxy?url=${encodeURIComponent(inner)}&n=5`,
    '/proxy?url=https%3A%2F%2Fb.test%2Ffeed%3Fpage%3D2%26token%3D***ed3e713d28c4&n=5',
  ],
  [
    `/p?u=${encodeURIComponent(encodeURIComponent(`b.test/?key=${TOKEN}`))}`,
    '/p?u=b.test%252F%253Fkey%253D***ed3e713d28c4',
  ],
  [
    `/p?u=${encodeURIComponent(`https://ann:${TOKEN}@b.test/`)}`,
    '/p?u=https%3A%2F%2Fann%3A***ed3e713d28c4%40b.test%2F',
  ],
  [`/p?u=https://b.test/auth/${TOKEN}/rss`, '/p?u=https://b.test/auth/***ed3e713d28c4/rss'],
  [`/p?${encodeURIComponent(`https://b.test/?key=${TOKEN}`)}`, '/p?https%3A%2F%2Fb.test%2F%3Fkey%3D***ed3e713d28c4'],
  [`/index.php?/private/${TOKEN}`, '/index.php?/private/***ed3e713d28c4'],
])('%s has the key %s', (path, key) => {
  expect(feedKey(at(path))).toBe(at(key));
  expect(feedKey(at(key))).toBe(at(key));
  expect(feedKey(at(path.replace('q8Zk', 'q8Zl')))).not.toBe(at(key));
});

test.each([
  '8f3k2j9x',
  '5f3a9c1e-77b2-4d10-9a4e-0c6b2d8e41f7',
  'd41d8cd98f00b204e9800998ecf8427e',
  '483920174655',
  'QXZP-7HKD-MWRT-B2VN',
  'eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiI3In0.c2lnbmF0dXJl',
  'aGVsbG8%2BdGhlcmU%3D',
])('%s is a token', (token) => {
  expect(feedKey(at(`/private/${token}/feed`))).toMatch(/\/private\/\*{3}[\da-f]+\/feed$/);
});

test.each([
  '/key/west-news/feed',
  '/auth/feed.xml',
  '/key=sport/feed',
  '/private-equity-news/feed',
  '/private-equity-news-5f3a9c1e77b2/feed',
  '/secret-2026-garden-48392017/feed',
  '/secret-48392017/feed',
  `/keynote-${TOKEN}/feed`,
  '/private/announcements/index.rss',
  '/secret/the-long-way-round-to-the-harbour-in-2026/feed',
  '/key/2026-03-02/top10news.atom',
  '/private/AllCompanyAnnouncementsAndNews',
  '/key/%D0%BD%D0%BE%D0%B2%D0%BE%D1%81%D1%82%D0%B8/rss',
  `/${TOKEN}/private/feed`,
  `/florida-keys/${TOKEN}`,
  `/authors/${TOKEN}`,
  '/index.php?/news/feed&rss&a%20b',
  '/proxy?url=https%3a%2f%2fb.test%2ffeed%3fkeyword%3da+b&q=100%',
])('%s is its own key', (path) => {
  expect(feedKey(at(path))).toBe(at(path));
});

test('a publicUrl is taken as it is', () => {
  const url = at(`/private/${TOKEN}`);
  expect(feedKey({ url, publicUrl: url })).toBe(url);
});

test.each([
  `/private/${TOKEN}/feed`,
  `/private-${TOKEN}/feed`,
  `/token=${TOKEN}/feed`,
  `/proxy?url=${encodeURIComponent(inner)}`,
])('the token of %s reaches no record, event, log, status or store', async (path) => {
  const episode = (id) =>
    item(`${id}-${TOKEN}`, `<title>${id}</title><link>${id}.html</link><enclosure url="/${TOKEN}/${id}.mp3"/>`);
  const site = await rig({ '*': rss(`<link>https://a.test/${TOKEN}</link>${episode('a')}`) });
  const lines = [];
  const log = (line) => lines.push(line);
  const source = site.open({ feeds: [site.url(path)], logger: { debug: log, info: log, warn: log, error: log } });
  await source.pollOnce();
  site.routes['*'] = { status: 500, body: `No such feed: ${path}` };
  await source.pollOnce();

  expect(site.requests.map(({ url }) => url)).toEqual([path, path]);
  expect(site.sink.records).toMatchObject([{ value: { enclosures: [{ url: site.url('/***/a.mp3') }] } }]);
  const errors = site.events.feedError.map((event) => (event.error ?? event).message);
  expect(errors).toEqual([expect.stringContaining(source.feedId(site.url(path)))]);
  const all = [site.sink.records, site.events, errors, lines, source.status(), [...site.store.values]];
  expect(JSON.stringify(all)).not.toContain(TOKEN.slice(0, 8));
});

test('relative links keep the token, for older pages and for a feed that keeps echoed secrets', async () => {
  const folder = `/private/${TOKEN}`;
  const site = await rig({
    [`${folder}/feed`]: rss(older('older') + item('b', '<title>b</title><enclosure url="b.mp3"/>')),
    [`${folder}/older`]: rss(item('a')),
  });
  const feeds = [{ url: site.url(`${folder}/feed`), echoedSecrets: 'keep', startFrom: 'archive' }];
  expect(await site.poll(undefined, { feeds })).toEqual(['a', 'b']);
  expect(site.sink.records[1].value.enclosures).toEqual([{ url: site.url(`${folder}/b.mp3`) }]);
});

test.each(['/private/', '/token='])(
  'a transform can fetch a link in which the token after %s is masked',
  async (marker) => {
    const folder = marker + TOKEN;
    const site = await rig({
      [`${folder}/feed`]: rss(item('a', '<link>a.html</link>')),
      [`${folder}/a.html`]: 'The page',
    });
    const transform = async (record, { fetch }) => {
      const title = await (await fetch(record.value.link)).text();
      return { ...record, value: { ...record.value, title } };
    };
    expect(await site.poll(undefined, { feeds: [{ url: site.url(`${folder}/feed`), transform }] })).toEqual([
      'The page',
    ]);
  },
);

test.each(['/private-', '/token='])(
  'state under a key that has the token after %s moves to the masked key',
  async (marker) => {
    const site = await rig({ '*': rss(item('a')) });
    const url = site.url(`${marker}${TOKEN}/feed`);
    expect(await site.poll(undefined, { feeds: [{ url, publicUrl: url }] })).toEqual(['a']);
    expect(await site.poll(undefined, { feeds: [url] })).toEqual([]);
    expect([...site.store.values.keys()]).toEqual([feedKey(url)]);
  },
);
