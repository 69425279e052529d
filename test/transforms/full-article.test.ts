import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { fromSpec, fullArticle, plainText, safeHtml } from '../../src/transform/builtin/index.js';
import { LIMITS } from '../../src/transform/builtin/limits.js';
import { item, quiet, rss, serve } from '../support/feeds.js';

const STORY =
  '<p>The north pier, closed since the storms of March, opens again on Monday, the harbour master says.</p>'.repeat(6);
const MENU = '<nav class="menu"><a href="/">Home</a></nav>';
const page = (body, type = 'text/html') => ({ headers: { 'content-type': type }, body });
const article = (more = '', head = '') =>
  `<!doctype html><html><head>${head}</head><body>${MENU}<article>${STORY}${more}</article><script>track()</script></body></html>`;
const linked = (path, more = '<description>Teaser</description>') => item(path, `<link>${path}</link>${more}`);

/** A source of one feed that has an item for each page, and `more`. */
async function sourceOf(pages, transform, { more = '', ...config } = {}) {
  const site = await serve({
    '/feed': rss(
      Object.keys(pages)
        .map((path) => linked(path))
        .join('') + more,
    ),
    ...pages,
  });
  const sink = createMemorySink();
  const offsetStore = createMemoryOffsetStore();
  const source = createRssSource({ feeds: [site.url()], transform, sink, offsetStore, logger: quiet, ...config });
  onTestFinished(() => source.stop());
  const byId = (pick) => Object.fromEntries(sink.records.map((record) => [record.value.id, pick(record)]));
  return { site, source, sink, byId };
}

test('puts the main text of each page in fullContent, once for each version', async () => {
  const pictured = '<p><img src="a.png" srcset="b.png 2x"> <a href="../more?a=1&amp;b=2">More of it</a></p>';
  const pages = {
    '/plain': page(article()),
    '/moved': { status: 302, headers: { location: '/news/2026/pier' } },
    '/based': page(article(pictured, '<base href="/static/img/">')),
    '/bad-base': page(article(pictured, '<base href="javascript:/x/">')),
    '/header': page(
      Buffer.from(article('<p>\xcf\xf0\xe8\xf7\xe0\xeb.</p>'), 'latin1'),
      'text/html; charset="windows-1251"',
    ),
    '/meta': page(Buffer.from(article('<p>\x93Caf\xe9\x94</p>', '<meta charset="iso-8859-1">'), 'latin1')),
    '/undeclared': page(Buffer.from(article('<p>Cr\xe8me.</p>'), 'latin1')),
    '/lazy': page(article('<p>A <img src="wait.gif" data-src="/i?1"> and <img data-lazy-src="/i?2"></p>')),
    '/no-body': page(`<!doctype html><title>Site</title>${MENU}<article>${STORY}</article>`),
    '/early-end': page(`<html><body>${MENU}</body></html><article>${STORY}</article>`),
  };
  const more = linked('/live#två') + linked('/plain#ref=rss');
  const { site, source, sink, byId } = await sourceOf(pages, fromSpec('fullArticle'), { more });
  site.routes['/live'] = page(
    `<main><div id="one">${STORY.replaceAll('pier', 'Home')}</div><div id="två">${STORY}</div></main>`,
  );
  site.routes['/news/2026/pier'] = page(article(pictured));
  await source.pollOnce();
  expect(sink.records).toHaveLength(12);
  for (const { value, headers } of sink.records) {
    expect(headers['rss.article.error'], value.id).toBeUndefined();
    expect(value).toMatchObject({
      content: 'Teaser',
      fullContent: expect.stringContaining(STORY),
      fullContentType: 'html',
    });
    expect(value.fullContent).not.toMatch(/Home|Site|track/);
  }
  const texts = byId(({ value }) => value.fullContent.replaceAll(site.origin, 'SITE'));
  expect(texts['/moved']).toContain('<img src="SITE/news/2026/a.png" srcset="SITE/news/2026/b.png 2x">');
  expect(texts['/moved']).toMatch(/href="SITE\/news\/more\?a=1&(amp;)?b=2"/);
  expect(texts['/based']).toContain('src="SITE/static/img/a.png"');
  expect(texts['/bad-base']).toContain('src="SITE/a.png"');
  expect(texts['/header']).toContain('Причал.');
  expect(texts['/meta']).toContain('“Café”');
  expect(texts['/undeclared']).toContain('Crème');
  expect(texts['/lazy'].match(/(?<= src=")[^"]+/g)).toEqual(['SITE/i?1', 'SITE/i?2']);

  site.requests.length = 0;
  site.routes['/feed'] = rss(linked('/plain', '<description>Edited</description>') + linked('/meta'));
  await source.pollOnce();
  expect(site.requests.map(({ url }) => url)).toEqual(['/feed', '/plain']);
});

test('a page that cannot be had or read leaves the teaser, with the reason', async () => {
  const cases = {
    '/gone': [{ status: 404 }, 'http-404'],
    '/broken': [{ status: 500 }, 'http-500'],
    '/cut': [(request) => void request.socket.destroy(), 'network'],
    '/pdf': [page('%PDF-1.7', 'application/pdf'), 'not-html'],
    '/mislabelled': [page(`%PDF-1.7 ${STORY}`), 'not-html'],
    '/empty': [page(''), 'no-article'],
    '/shell': [page(`<html><body>${MENU}<div>Loading</div></body></html>`), 'no-article'],
    '/deep': [page('<div>'.repeat(200_000)), 'too-large'],
    '/wide': [page('<br>'.repeat(50_001)), 'too-large'],
    '/huge': [page(article(`<!--${' '.repeat(5_000_000)}-->`)), 'too-large'],
    '/long': [page(article(`<p>${'é'.repeat(250_000)}</p>`)), 'too-large'],
    '/withdrawn': [{ status: 302, headers: { location: '/' } }, 'no-article'],
  };
  const pages = Object.fromEntries(Object.entries(cases).map(([path, [reply]]) => [path, reply]));
  const teaser = '<description>Teaser</description>';
  const whole = `<description>${'The whole story. '.repeat(200)}</description>`;
  const more =
    item('none', teaser) +
    item('audio', `${teaser}<enclosure url="/a.mp3" type="audio/mpeg"/>`) +
    linked('/wall', whole);
  const { site, source, sink, byId } = await sourceOf(pages, fullArticle(), { more });
  site.routes['/wall'] = site.routes['/'] = page(article());
  await source.pollOnce();
  expect(byId(({ headers }) => headers['rss.article.error'])).toEqual({
    ...Object.fromEntries(Object.entries(cases).map(([path, [, reason]]) => [path, reason])),
    ...{ none: 'no-link', audio: 'no-link', '/wall': 'no-article' },
  });
  expect(sink.records.filter(({ value }) => !value.content || 'fullContent' in value)).toEqual([]);
  expect(site.requests.map(({ url }) => url)).not.toContain('/a.mp3');
});

test('a selector takes all that it matches, once', async () => {
  const pages = {
    '/parts': page(
      '<div class="part">One<div class="part">Two<script>x</script></div></div>no<p class="part">Three</p>',
    ),
    '/comic': page('<img class="part" src="/strip.png">'),
    '/other': page(article()),
  };
  const { site, source, byId } = await sourceOf(pages, fromSpec({ fullArticle: { selector: '.part' } }));
  await source.pollOnce();
  expect(byId(({ value, headers }) => value.fullContent ?? headers['rss.article.error'])).toEqual({
    '/parts': '<div class="part">One<div class="part">Two</div></div>\n<p class="part">Three</p>',
    '/comic': `<img class="part" src="${site.url('/strip.png')}">`,
    '/other': 'no-article',
  });
});

test("a page that speaks of something else is not the item's article", async () => {
  const notice = '<p>We and our partners use cookies to store and read data on your device, and to measure ads.</p>';
  const told = (id, link, title, teaser = '') =>
    item(id, `<link>${link}</link><title>${title}</title><description>${teaser}</description>`);
  const more =
    told('notice', '/notice?1', 'North pier opens with a party', 'Boats return on Monday, after their winter away.') +
    told('title', '/story?1', 'Harbours open their piers') +
    told('teaser', '/story?2', 'Back in business, finally, folks', 'The north pier opens on Monday.') +
    told('unspaced', '/story?3', '北桟橋が月曜日に再開') +
    told('unspaced notice', '/notice?2', '北桟橋が月曜日に再開');
  const { site, source, byId } = await sourceOf({}, fullArticle(), { more });
  site.routes['/notice'] = page(notice.repeat(8));
  site.routes['/story'] = page(article('<p>北桟橋は月曜日に再開します。</p>'));
  await source.pollOnce();
  expect(byId(({ value, headers }) => headers['rss.article.error'] ?? value.fullContent.includes(STORY))).toEqual({
    ...{ title: true, teaser: true, unspaced: true },
    ...{ notice: 'no-article', 'unspaced notice': 'no-article' },
  });
});

test("the source's safeHtml and plainText hold for the article that a feed's transform fetches", async () => {
  const site = await serve({
    '/feed': rss(linked('/a')),
    '/a': page('<main><p onclick="track()">High water</p></main>'),
  });
  const feeds = [{ url: site.url(), transform: { fullArticle: { selector: 'main p' } } }];
  const { source, sink } = await sourceOf({}, [fullArticle({ selector: '.none' }), safeHtml(), plainText()], { feeds });
  await source.pollOnce();
  expect(sink.records[0].value).toMatchObject({ fullContent: '<p>High water</p>', text: 'High water' });
  expect(sink.records[0].headers).not.toHaveProperty(['rss.article.error']);
});

test('an article and its text leave the record small enough for Kafka', async () => {
  const more = linked('/long?heavy', `<description>${'word '.repeat(70_000)}</description>`);
  const pages = { '/long': page(article(`<p>${'word '.repeat(78_000)}</p>`)) };
  const { source, sink, byId } = await sourceOf(pages, [fullArticle(), plainText()], { more });
  await source.pollOnce();
  expect(byId(({ value, headers }) => [headers['rss.article.error'], value.text.length > 390_000])).toEqual({
    '/long': [undefined, true],
    '/long?heavy': ['too-large', false],
  });
  for (const record of sink.records) expect(JSON.stringify(record).length).toBeLessThan(1_000_000);
});

test('a page that never answers leaves the teaser at the first poll, and those that waited behind it arrive', async () => {
  // The thread's start must not use up the short time below.
  await (await sourceOf({ '/first': page(article()) }, fullArticle())).source.pollOnce();
  const slowly = () => sleep(100, page(article()));
  const pages = { '/a': slowly, '/silent': () => {}, '/b': slowly, '/hung': () => {}, '/c': slowly };
  const { source, byId } = await sourceOf(pages, fullArticle(), { transformTimeoutMs: 3000, concurrencyPerHost: 1 });
  await source.pollOnce();
  expect(byId(({ value, headers }) => headers['rss.article.error'] ?? value.fullContent.includes(STORY))).toEqual({
    ...{ '/a': true, '/b': true, '/c': true },
    ...{ '/silent': 'timeout', '/hung': 'timeout' },
  });
});

test("the feed's credentials go to its own origin only", async () => {
  const other = await serve({ '*': page(article()) });
  const http = { headers: { authorization: 'Bearer lighthouse-keeper-7' } };
  const { site, source, sink } = await sourceOf({ '/own': page(article()) }, 'fullArticle', {
    http,
    more: linked(other.url('/a')),
  });
  await source.pollOnce();
  expect(sink.records.map(({ value }) => value.fullContent)).toEqual(Array(2).fill(expect.stringContaining(STORY)));
  expect([site, other].map(({ requests }) => requests.at(-1).headers.authorization)).toEqual([
    http.headers.authorization,
    undefined,
  ]);
});

test('a page that is slow to read is given up, and the next one is read', async () => {
  const nest = `${'<div>a'.repeat(490)}${'</div>'.repeat(490)}`;
  const slow = await sourceOf({ '/slow': page(nest.repeat(100)) }, fullArticle());
  const { readingMs } = LIMITS;
  LIMITS.readingMs = 300;
  await slow.source.pollOnce().finally(() => Object.assign(LIMITS, { readingMs }));
  expect(slow.sink.records[0].headers['rss.article.error']).toBe('timeout');
  const next = await sourceOf({ '/next': page(article()) }, fullArticle());
  await next.source.pollOnce();
  expect(next.sink.records[0].value.fullContent).toContain(STORY);
});

test('a stop while a page is on its way sends no teaser in its place', async () => {
  const { site, source, sink } = await sourceOf({ '/silent': () => {} }, fullArticle(), { stopTimeoutMs: 50 });
  await source.start();
  await vi.waitFor(() => expect(site.requests).toHaveLength(2), { timeout: 30_000 });
  await source.stop();
  expect(sink.records).toEqual([]);
});
