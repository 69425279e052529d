import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { systemNetwork } from '../../src/fetch/network.js';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { fromSpec, fullArticle, plainText, safeHtml } from '../../src/transform/builtin/index.js';
import { LIMITS } from '../../src/transform/builtin/limits.js';
import { PUBLIC, publicFront } from '../fetch/harness.js';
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
  const { site, source, sink, byId } = await sourceOf(pages, fullArticle({ retryForMs: 0 }), { more });
  site.routes['/wall'] = site.routes['/'] = page(article());
  await source.pollOnce();
  expect(byId(({ headers }) => headers['rss.article.error'])).toEqual({
    ...Object.fromEntries(Object.entries(cases).map(([path, [, reason]]) => [path, reason])),
    ...{ none: 'no-link', audio: 'no-link', '/wall': 'no-article' },
  });
  expect(sink.records.filter(({ value }) => !value.content || 'fullContent' in value)).toEqual([]);
  expect(site.requests.map(({ url }) => url)).not.toContain('/a.mp3');
});

const outcomeOf = ({ value, headers }) => headers['rss.article.error'] ?? value.fullContent.includes(STORY);
const titled = (link, title, teaser = 'Teaser', more = '') =>
  item(link, `<link>${link}</link><title>${title}</title><description>${teaser}</description>${more}`);

test.for([
  ['table > tbody > tr > td', '<table><td>High water</table>', '<td>High water</td>'],
  [
    '.story[data-kind=a]',
    '<DIV CLASS=story Data-Kind=a>High water</DIV>',
    '<div class="story" data-kind="a">High water</div>',
  ],
  ['body > p', '<title>x</title><p><b>High<p>water</b>', '<p><b>High</b></p>\n<p><b>water</b></p>'],
  ['div', '<div/>High water', '<div>High water</div>'],
  [
    'a',
    '<a href="http://a.example/?a=1&amp;reg_id=2" title="&amp;lt;&quot;">High water</a>',
    '<a href="http://a.example/?a=1&amp;reg_id=2" title="&amp;lt;&quot;">High water</a>',
  ],
  ['noscript p', '<body><noscript><p>High water</p></noscript>', '<p>High water</p>'],
])('the selector %j sees the tree that a browser builds', async ([selector, body, expected]) => {
  const { source, sink } = await sourceOf({ '/a': page(body) }, fullArticle({ selector }));
  await source.pollOnce();
  expect(sink.records[0].value.fullContent).toBe(expected);
});

test('an article keeps its URLs, pictures, players and formulas', async () => {
  const link = '<p><A HREF="/t?a=1&amp;reg_id=2&amp;copy">The timetable</A> is here.</p>';
  const cases = {
    '/link': [link, ['/t?a=1&amp;reg_id=2&amp;copy']],
    '/alone': ['<p>Look: <noscript><img src="/a"><img src="/b"></noscript></p>', ['/a', '/b']],
    '/beside': ['<p><img src="/a"><noscript><img src="/b"></noscript></p>', ['/a', '/b']],
    '/placeholder': ['<p><img src="/blank.gif"><noscript><img src="/a"></noscript></p>', ['/a']],
    '/twice': ['<p><img data-src="/a"><noscript><img src="/a"></noscript></p>', ['/a']],
    '/blurred': [
      '<p><span><img src="/60/a.png"></span><noscript><img src="/900/a.png"></noscript></p>',
      ['/900/a.png'],
    ],
    '/pixel': ['<noscript><img src="/t" width="1" height="1"></noscript><noscript>Turn it on</noscript>', []],
    '/video': ['<noscript><video src="/v">It needs JavaScript</video></noscript>', ['/v']],
    '/player': ['<iframe data-src="/embed/v"></iframe><iframe src="/advert"></iframe>', ['/embed/v']],
  };
  const math = '<math><mn>1</mn></math>';
  const pages = {
    ...Object.fromEntries(Object.entries(cases).map(([path, [more]]) => [path, page(article(more))])),
    // Readability reads a short page again from its own HTML.
    '/short': page(`<p>${'The north pier opens again. '.repeat(4)}</p>${link}`),
    '/formula': page(
      article(`<p>So <mjx-container><mjx-assistive-mml aria-hidden="true">${math}</mjx-container>.</p>`),
    ),
  };
  const { site, source, byId } = await sourceOf(pages, fullArticle());
  await source.pollOnce();
  const urlsOf = ({ value }) => value.fullContent.replaceAll(site.origin, '').match(/(?<= (?:src|href)=")[^"]+/g) ?? [];
  expect(byId(urlsOf)).toEqual({
    ...Object.fromEntries(Object.entries(cases).map(([path, [, urls]]) => [path, urls])),
    ...{ '/short': cases['/link'][1], '/formula': [] },
  });
  expect(byId(({ value }) => value.fullContent)['/formula']).toContain(`So ${math}.`);
});

test('a fragment narrows the page only if the item is that part of it', async () => {
  const remark = 'Good that the north pier opens again, I have missed walking on it. '.repeat(3);
  const more = [
    ...['comments', 'respond', 'notes', 'comment-7'].map((id) => titled(`/a#${id}`, 'North pier opens')),
    titled('/a?reworded#comments', 'Harbour opens its pier'),
    titled('/a?reworded#notes', 'Harbour opens its pier'),
    titled('/a?comment#comment-7', 'By Ann', remark),
  ].join('');
  const { site, source, byId } = await sourceOf({}, fullArticle(), { more });
  const after = `<div id="comments"><h2>North pier opens</h2><div id="comment-7"><p>${remark} Ann</p></div></div>`;
  const notes = `<div id="notes"><p>${'The north pier was built in 1890. '.repeat(3)}</p></div>`;
  site.routes['/a'] = page(
    `${article(notes, '<title>North pier opens | Harbour log</title>')}${after}<form id="respond"><p>${remark}</p></form>`,
  );
  await source.pollOnce();
  const seen = byId((record) => [outcomeOf(record), record.value.fullContent?.includes('missed')]);
  const { '/a?comment#comment-7': comment, ...others } = seen;
  expect(comment).toEqual([false, true]);
  expect(Object.values(others)).toEqual(Array(6).fill([true, false]));
});

test.for(['from-our-correspondent', 'a-reply-to-critics'])('#%s is no comment', async (id) => {
  const { site, source, sink } = await sourceOf({}, fullArticle(), { more: titled(`/a#${id}`, 'North pier opens') });
  site.routes['/a'] = page(`<title>North pier opens</title><section id="${id}">${STORY}</section>`);
  await source.pollOnce();
  expect(sink.records[0].value.fullContent).toContain(STORY);
});

test('reads styles that carry meaning, empty elements in XHTML, and a paywall in RDFa', async () => {
  const styled =
    '<p>It holds 10<span style="vertical-align:super">6</span> t, for <b style="text-decoration:line-through">10 <i>coins</i></b> 8.</p>';
  const pages = {
    '/styled': page(article(styled)),
    '/xhtml': page(article('', '<script src="a.js"/><title/>'), 'application/xhtml+xml'),
    '/paid': page(article('<p>Subscribe to read on.</p>', '<meta property="isAccessibleForFree" content="false">')),
  };
  const { source, byId } = await sourceOf(pages, [fullArticle(), plainText()]);
  await source.pollOnce();
  expect(byId(({ headers, value }) => headers['rss.article.error'] ?? value.text)).toEqual({
    '/styled': expect.stringContaining('It holds 10⁶ t, for ~~10 coins~~ 8.'),
    '/xhtml': expect.stringContaining('The north pier'),
    '/paid': 'paywall',
  });
});

test.for([{}, { selector: 'article' }])(
  "a page's text never replaces a longer one of the feed (%j)",
  async (options) => {
    const whole = `<![CDATA[${STORY}<p>The end.</p>]]>`;
    const more =
      titled('/a?full', 'North pier', 'Teaser', `<content:encoded>${whole}</content:encoded>`) +
      titled('/a?described', 'North pier', whole);
    const { site, source, byId } = await sourceOf({}, [fullArticle(options), plainText()], { more });
    site.routes['/a'] = page(article());
    await source.pollOnce();
    expect(Object.values(byId(({ value, headers }) => [headers['rss.article.error'], value.text.slice(-8)]))).toEqual(
      Array(2).fill(['no-article', 'The end.']),
    );
  },
);

test("a feed's selector may replace a longer article that the source's transform found", async () => {
  const site = await serve({ '/feed': rss(linked('/a')), '/a': page(article('<h4>High water</h4>')) });
  const feeds = [{ url: site.url(), transform: { fullArticle: { selector: 'h4' } } }];
  const { source, sink } = await sourceOf({}, fullArticle(), { feeds });
  await source.pollOnce();
  expect(sink.records[0].value.fullContent).toBe('<h4>High water</h4>');
});

test('a page that is not free and gives only a stub is a paywall', async () => {
  const marked = (data, body) =>
    page(`<script type="application/ld+json">${JSON.stringify(data)}</script><article>${body}</article>`);
  const paid = { isAccessibleForFree: false };
  const hasPart = { isAccessibleForFree: 'False', cssSelector: '.paid' };
  const stub = STORY.slice(0, STORY.length / 3);
  const cases = {
    '/stub': [marked(paid, stub), 'paywall'],
    '/nothing': [marked({ '@graph': [{ isAccessibleForFree: 'False' }] }, ''), 'paywall'],
    '/offer': [marked(paid, `${STORY}<p>Subscribe to read on.</p>`), 'paywall'],
    '/counted': [marked({ ...paid, wordCount: 2000 }, STORY.repeat(4)), 'paywall'],
    '/emptied': [marked({ hasPart }, `${STORY}<div class="paid"></div>`), 'paywall'],
    '/microdata': [page(`<meta itemprop="isAccessibleForFree" content="False">${stub}`), 'paywall'],
    '/whole': [marked({ hasPart }, `<div class="paid">${STORY}</div>`), true],
    '/long': [marked(paid, `${STORY.repeat(4)}<p>Subscribe for more.</p>`), true],
    '/free': [marked({ isAccessibleForFree: true }, `${STORY}<p>Subscribe for more.</p>`), true],
  };
  const column = (at) => Object.fromEntries(Object.entries(cases).map(([path, row]) => [path, row[at]]));
  const { source, byId } = await sourceOf(column(0), fullArticle());
  await source.pollOnce();
  expect(byId(outcomeOf)).toEqual(column(1));
});

test('bytes that do not fit the character set give a warning', async () => {
  const served = (text, encoding, charset) =>
    page(Buffer.from(article(`<p>${text}</p>`), encoding), `text/html; charset=${charset}`);
  const pages = {
    '/not-utf8': served('Crème', 'latin1', 'utf-8'),
    '/not-latin1': served('Crème', 'utf8', 'iso-8859-1'),
    '/not-sjis': served('\x82 ', 'latin1', 'shift_jis'),
    '/latin1': served('Crème', 'latin1', 'iso-8859-1'),
    '/utf8': served('Crème \ufffd', 'utf8', 'utf-8'),
  };
  const { source, byId } = await sourceOf(pages, fullArticle());
  await source.pollOnce();
  expect(byId((record) => [outcomeOf(record), record.headers['rss.article.warning']])).toEqual(
    Object.fromEntries(Object.keys(pages).map((path) => [path, [true, path.includes('not') ? 'encoding' : undefined]])),
  );
});

const refresh = (content) => `<META HTTP-EQUIV="Refresh" content="${content}">`;

test('a refresh is followed like a redirect, unless it only leads away from a whole article', async () => {
  const other = `<p>${'This page has moved, and you will be taken to its new address. '.repeat(3)}</p>`;
  const cases = {
    '/bare': [page(refresh('0;url=story?a=1&amp;b=2')), true],
    '/quoted': [page(`<noscript>${refresh("0; URL = '/bare'")}</noscript>`), true],
    '/wordy': [page(refresh('3, /story') + other), true],
    '/late': [page(refresh('30; url=/story')), true],
    '/reload': [page(article('', refresh('300'))), true],
    '/self': [page(article('', refresh('0; url=/self#top'))), true],
    '/logout': [page(article('', refresh('1800; url=/gone'))), true],
    '/no-script': [page(article('', `<noscript>${refresh('0; url=/gone')}</noscript>`)), true],
    '/home': [page(refresh('0; url=/')), 'no-article'],
    '/script': [page(refresh('0; url=javascript:x()')), 'no-article'],
    '/dead': [page(refresh('0; url=/gone')), 'http-404'],
    '/ping': [page(refresh('0; url=/pong')), 'http'],
    '/pong': [page(refresh('0; url=/ping')), 'http'],
  };
  const column = (at) => Object.fromEntries(Object.entries(cases).map(([path, row]) => [path, row[at]]));
  const { site, source, byId } = await sourceOf(column(0), fullArticle());
  Object.assign(site.routes, { '/story': page(article()), '/': page(article()), '/gone': { status: 404 } });
  await source.pollOnce();
  expect(byId(outcomeOf)).toEqual(column(1));
});

test("a public page's refresh cannot lead to a private address, even from a private feed", async () => {
  const isPublic = vi.spyOn(systemNetwork, 'isPublic').mockImplementation((address) => address === PUBLIC);
  onTestFinished(() => isPublic.mockRestore());
  const inside = await serve({ '*': page(article()) });
  const front = await publicFront(await serve({ '*': page(refresh(`0; url=${inside.url('/a')}`)) }));
  const { source, sink } = await sourceOf({}, fullArticle({ robots: true }), { more: linked(front.url('/a')) });
  await source.pollOnce();
  expect([sink.records.map(outcomeOf), inside.requests]).toEqual([['blocked'], []]);
});

test('robots: true obeys robots.txt, and asks for it once', async () => {
  const sites = {
    none: await serve({ '/robots.txt': { status: 404 }, '/a': page(article()) }),
    down: await serve({ '/robots.txt': { status: 503 }, '/a': page(article()) }),
  };
  const pages = {
    ...{ '/a': page(article()), '/closed/a': page(article()), '/closed/open': page(article()) },
    ...{ '/forward': page(refresh('0; url=/closed/a')), '/moved': { status: 302, headers: { location: '/closed/b' } } },
  };
  const more = Object.entries(sites).map(([name, site]) => item(name, `<link>${site.url('/a')}</link>`));
  const { site, source, byId } = await sourceOf(
    pages,
    { fullArticle: { robots: true, retryForMs: 0 } },
    { more: more.join('') },
  );
  site.routes['/closed/b'] = page(article());
  site.routes['/robots.txt'] =
    'User-agent: *\nDisallow: /\n\nUser-agent: kafka-rss-source\nDisallow: /closed\nAllow: /*/open$';
  await source.pollOnce();
  expect(byId(outcomeOf)).toEqual({
    ...{ '/a': true, '/closed/open': true, none: true, down: 'http-503' },
    ...{ '/closed/a': 'robots', '/forward': 'robots', '/moved': 'robots' },
  });
  expect(site.requests.map(({ url }) => url).filter((url) => /robots|closed\/a/.test(url))).toEqual(['/robots.txt']);
  expect(sites.down.requests.map(({ url }) => url)).toEqual(['/robots.txt']);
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

test('a page that never answers is a time-out, and those that waited behind it arrive', async () => {
  // The thread's start must not use up the short time below.
  await (await sourceOf({ '/first': page(article()) }, fullArticle())).source.pollOnce();
  const slowly = () => sleep(100, page(article()));
  const pages = { '/a': slowly, '/silent': () => {}, '/b': slowly, '/hung': () => {}, '/c': slowly };
  const { source, byId } = await sourceOf(pages, fullArticle({ retryForMs: 0 }), {
    transformTimeoutMs: 3000,
    concurrencyPerHost: 1,
  });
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
