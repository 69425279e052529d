import { describe, expect, test } from 'vitest';
import { feedOf, item, rss } from '../support/feeds.js';
import { dated, rig, setClock } from './rig.js';

const DAY = 86_400_000;
const post = (inner) => rss(`<item>${inner}</item>`);
const titled = (title) => rss(item('a', `<title>${title}</title>`));

test.each([
  ['the date', dated('a', '2026-01-01'), dated('a', '2026-02-02')],
  [
    'http to https',
    '<item><guid>http://example.org/a</guid></item>',
    '<item><guid>https://example.org/a</guid></item>',
  ],
  [
    'utm parameters',
    '<item><link>https://example.org/a?p=1#c</link></item>',
    '<item><link>https://example.org/a?utm_source=x&amp;p=1&amp;utm_medium=y#c</link></item>',
  ],
  ["the feed's author", `<dc:creator>A</dc:creator>${item('a')}`, `<dc:creator>B</dc:creator>${item('a')}`],
  [
    'the base URL',
    '<item xml:base="https://a.example/"><link>post</link></item>',
    '<item xml:base="https://b.example/"><link>post</link></item>',
  ],
  [
    "an enclosure's signature",
    '<item><title>a</title><enclosure url="https://example.org/a.mp3?s=1"/></item>',
    '<item><title>a</title><enclosure url="https://example.org/a.mp3?s=2"/></item>',
  ],
])('a change of %s is no news', async (_, before, after) => {
  const { poll } = await rig();
  expect(await poll(rss(before))).toHaveLength(1);
  expect(await poll(rss(after))).toEqual([]);
});

test.each(['title', 'link', 'description', 'dc:creator'])(
  'an edited %s is an update with the same key',
  async (tag) => {
    const { poll, sink } = await rig();
    await poll(rss(item('a', `<${tag}>one</${tag}>`)));
    await poll(rss(item('a', `<${tag}>two</${tag}>`)));
    expect(sink.records.map(({ headers }) => headers['rss.change'])).toEqual(['new', 'updated']);
    expect(sink.records[1].key).toBe(sink.records[0].key);
  },
);

test("episodes that differ only in their enclosure's query are all sent, even by id", async () => {
  const { poll } = await rig({}, { dedupe: 'id' });
  const episode = (n) => `<item><title>${n}</title><enclosure url="https://example.org/get?episode=${n}"/></item>`;
  expect(await poll(rss(episode(2) + episode(1)))).toEqual(['1', '2']);
});

test('a feed that flips between two copies sends each once', async () => {
  const { poll } = await rig();
  const sent = [];
  for (const title of ['x', 'y', 'x', 'y']) sent.push(...(await poll(titled(title))));
  expect(sent).toEqual(['x', 'y']);
});

test('undated items keep their places while dated ones are sorted', async () => {
  const { poll } = await rig();
  const document = rss(dated('b', '2026-01-01') + item('u') + dated('c', '2026-01-02') + item('v'));
  expect(await poll(document)).toEqual(['v', 'b', 'u', 'c']);
});

test('a dedupe function decides, and an item on which it throws blocks nothing', async () => {
  const { poll, events } = await rig({}, { dedupe: ({ categories }) => categories[0] });
  const filed = (id, category) => item(id, `<title>${id}</title><category>${category}</category>`);
  expect(await poll(rss(filed('a', 'x') + item('odd')))).toEqual(['a']);
  expect(await poll(rss(filed('c', 'y') + filed('b', 'x') + item('odd')))).toEqual(['c']);
  expect(events.skipped.map(({ reason, item }) => [reason, item.id])).toEqual([['invalid', 'odd']]);
});

test('changing dedupe sends nothing again', async () => {
  const { poll } = await rig();
  expect(await poll(feedOf('ba'))).toEqual(['a', 'b']);
  expect(await poll(feedOf('cba'), { dedupe: 'id' })).toEqual(['c']);
  expect(await poll(feedOf('cba'), { dedupe: ({ title }) => `${title}!` })).toEqual([]);
  expect(await poll(feedOf('dcba'))).toEqual(['d']);
});

test.each(['content', 'id'])('a skipped item that the publisher fixes arrives as new, by %s', async (dedupe) => {
  const { poll, events, sink } = await rig({}, { incomplete: 'skip', dedupe });
  await poll(post('<guid>a</guid><title>t</title>'));
  await poll();
  expect(events.skipped).toMatchObject([{ reason: 'incomplete', message: 'The item has no link' }]);
  await poll(post('<guid>a</guid><title>t</title><link>https://example.org/a</link>'));
  expect(sink.records).toMatchObject([{ headers: { 'rss.change': 'new' } }]);
});

test('startFrom a date sends what is not dated earlier, and only at the start', async () => {
  const { poll } = await rig({}, { startFrom: new Date('2026-01-02') });
  const first = item('u') + dated('b', '2026-01-02') + dated('a', '2026-01-01');
  expect(await poll(rss(first))).toEqual(['b', 'u']);
  expect(await poll(rss(first + dated('z', '2020-01-01')))).toEqual(['z']);
});

describe('forgetting', () => {
  test('counts from the first read that lacks the item', async () => {
    const { poll } = await rig();
    const at = (days, document) => {
      setClock(days * DAY);
      return poll(document);
    };
    await at(1, feedOf('ba'));
    await at(100, feedOf('b'));
    await at(129, feedOf('b'));
    expect(await at(129.5, feedOf('ba'))).toEqual([]);
    await at(130, feedOf('b'));
    await at(160, feedOf('b'));
    expect(await at(161, feedOf('ba'))).toEqual(['a']);
  });

  test('maxRemembered drops the first to leave, and never what is in the feed', async () => {
    const { poll } = await rig({}, { maxRemembered: 1 });
    for (const ids of ['xyzba', 'xyzb', 'xyz']) await poll(feedOf(ids));
    expect(await poll(feedOf('xyzba'))).toEqual(['a']);
  });
});

describe('a quiet poll', () => {
  test('writes nothing, even when the items change places', async () => {
    const { poll, saves } = await rig();
    for (const document of [feedOf('cba'), feedOf('cba'), feedOf('abc')]) await poll(document);
    expect(saves).toHaveBeenCalledTimes(1);
  });

  test('keeps a new ETag in memory, and saves it at stop()', async () => {
    let version = 0;
    const { open, saves, requests, poll } = await rig({
      '/feed': () => ({ body: feedOf('a'), headers: { etag: `"${++version}"` } }),
    });
    const source = open();
    for (let polls = 0; polls < 3; polls++) await source.pollOnce();
    expect(saves).toHaveBeenCalledTimes(1);
    await source.stop();
    await poll();
    expect(requests.map(({ headers }) => headers['if-none-match'])).toEqual([undefined, '"1"', '"2"', '"3"']);
  });

  test("does not save its ETag over a successor's state", async () => {
    let version = 0;
    const { open, poll } = await rig({ '/feed': () => ({ body: feedOf('a'), headers: { etag: `"${++version}"` } }) });
    const predecessor = open();
    await predecessor.pollOnce();
    await predecessor.pollOnce();
    await poll(feedOf('ba'));
    await predecessor.stop();
    expect(await poll()).toEqual([]);
  });
});

describe('the key of the state', () => {
  test('outlives a new token, even one that the items echo', async () => {
    const { poll, url, sink } = await rig();
    const echo = (request) => post(`<title>a</title><link>https://example.org/a${request.url.slice(5)}</link>`);
    expect(await poll(echo, { feeds: [url('/feed?token=first-one')] })).toEqual(['a']);
    expect(await poll(echo, { feeds: [url('/feed?token=second-one')] })).toEqual([]);
    expect(sink.records[0].value.link).toBe('https://example.org/a?token=***');
  });

  test("outlives a new URL if the feed has an id, but the old URL's validators do not", async () => {
    const { poll, url, requests } = await rig({ '*': { body: feedOf('a'), headers: { etag: '"1"' } } });
    expect(await poll(undefined, { feeds: [{ id: 'log', url: url('/old') }] })).toEqual(['a']);
    expect(await poll(undefined, { feeds: [{ id: 'log', url: url('/new') }] })).toEqual([]);
    expect(requests[1].headers['if-none-match']).toBeUndefined();
  });

  test('is scoped by the name', async () => {
    const { poll } = await rig({ '/feed': feedOf('a') });
    const sent = [];
    for (const name of ['one', 'two', 'one']) sent.push(await poll(undefined, { name }));
    expect(sent).toEqual([['a'], ['a'], []]);
  });
});

test('a feed that flips between a very long copy and a short one sends each item once', async () => {
  const { poll } = await rig();
  const long = feedOf(Array.from({ length: 2100 }, (_, n) => n));
  await poll(long);
  await poll(feedOf([1]));
  expect(await poll(long)).toEqual([]);
});

describe('what a publisher echoes', () => {
  const link = (href) => post(`<title>a</title><link>${href}</link>`);

  test.each([
    [
      '/feed?token=QwErTyUiOpAs',
      {},
      'https://example.org/QwErTyUiOpAs/a?u=QwErTyUiOpAs',
      'https://example.org/***/a?u=***',
    ],
    ['/feed?key=technology', {}, 'https://example.org/technology/a', 'https://example.org/technology/a'],
    ['/feed', { 'x-site': 'news24.example.com' }, 'https://news24.example.com/a', 'https://news24.example.com/a'],
  ])('of %s is taken out only if it is a secret', async (path, headers, written, shown) => {
    const { poll, url, sink } = await rig();
    await poll(link(written), { feeds: [url(path)], http: { headers } });
    expect(sink.records[0].value.link).toBe(shown);
  });

  test('a secret path does not come back by a redirect and a relative link', async () => {
    const routes = { '/abcdefgh/feed': { status: 301, headers: { location: '/v2/abcdefgh/feed' } }, '*': link('a') };
    const { poll, url, sink, events } = await rig(routes);
    await poll(undefined, { feeds: [{ url: url('/abcdefgh/feed'), publicUrl: 'https://example.org/shown/feed' }] });
    expect(sink.records[0].value.link).toBe('https://example.org/shown/a');
    expect(JSON.stringify(events)).not.toContain('abcdefgh');
  });
});
