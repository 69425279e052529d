import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { discoverOn } from '../../src/feeds/discover.js';
import { discoverFeeds } from '../../src/feeds/index.js';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { loopbackNetwork, publicFront, redirect } from '../fetch/harness.js';
import { feedOf, quiet, rss, serve } from '../support/feeds.js';

const page = (...hrefs) =>
  `<!doctype html><title>Home</title>${hrefs.map((href) => `<link rel="alternate" type="application/rss+xml" href="${href}">`).join('')}`;
const found = (url, items) => ({ url, title: 'Lighthouse', type: 'rss', items });
const pathsOf = (site) => site.requests.map(({ url }) => url);

test("a feed's URL gives that feed, for one request", async () => {
  const site = await serve({ '/feed': feedOf('abc') });
  expect(await discoverFeeds(site.url())).toEqual([found(site.url(), 3)]);
  expect(pathsOf(site)).toEqual(['/feed']);
});

test('a page gives those of its feeds that can be read, each once, and tells of the others', async () => {
  const site = await serve({
    '/': redirect('/blog/'),
    '/blog/': page('missing', 'posts', '/alias', '/page', '/feed.json', '/quiet?key=news'),
    '/blog/posts': feedOf('ab'),
    '/alias': redirect('/blog/posts'),
    '/page': page('/deeper'),
    '/feed.json': JSON.stringify({ version: 'https://jsonfeed.org/version/1.1', title: 'J', items: [{ id: '1' }] }),
    '/quiet?key=news': rss(''),
  });
  const errors = [];
  expect(await discoverFeeds(site.url('/'), { onError: (error) => errors.push(error) })).toEqual([
    found(site.url('/blog/posts'), 2),
    { url: site.url('/feed.json'), title: 'J', type: 'json', items: 1 },
    found(site.url('/quiet?key=news'), 0),
  ]);
  expect(errors).toMatchObject([
    { code: 'http', url: site.url('/blog/missing') },
    { code: 'parse', url: site.url('/page') },
  ]);
  expect(pathsOf(site)).not.toContain('/deeper');
});

test.each([
  ['/blog', page(), '/blog/index.xml'],
  ['/blog/post.html', page('/dead'), '/blog/feed'],
  ['/blog/', page(), '/atom.xml'],
  ['/', { status: 403 }, '/rss'],
])('from %s it tries the usual paths (%#)', async (path, reply, feed) => {
  const site = await serve({ '*': page(), '/dead': { status: 404 }, [path]: reply, [feed]: feedOf('a') });
  expect(await discoverFeeds(site.url(path))).toEqual([found(site.url(feed), 1)]);
});

test('finds a feed however the page advertises it', async () => {
  let body;
  const site = await serve({ '/': () => body, '/x/f': feedOf('a'), '/x/f.rss': feedOf('a'), '/other': feedOf('b') });
  const link = '<link rel=alternate type=application/rss&#43;xml href=/x/f>';
  for (const [html, path = '/x/f'] of [
    [link],
    [`<header>Home</header>${link}`],
    [link.replace('/x/f', site.url('/x/f').replace('http', 'feed'))],
    [link.replace('rss', 'x-rss')],
    ['<link rel="feed" href="/x/f">'],
    ['<link rel="alternate" title="RSS 2.0" href="/x/f"><link rel="alternate" hreflang="de" href="/other">'],
    ['<link rel="alternate" type="text/xml; charset=utf-8" href="/x/f"><link type="application/json" href="/other">'],
    [`<style>${'a{b:c}'.repeat(300_000)}</style>${link}`],
    [`<script>a = '<!--<base href="/no/">'</SCRIPT>${link.replace('/x', 'x')}<!-- -->`],
    [`${link.replace('/x/', '')}<base href="/x/"><base href="/no/">`],
    [`${link}<a href="/other">RSS</a>`],
    ['<a href="/other">Feed the birds</a><a href="/x/f"> RSS feed </a>'],
    [`<a href="${site.url('/other?.rss')}">A friend</a><a href="x/f.rss"><img src="icon.png"></a>`, '/x/f.rss'],
  ]) {
    body = html;
    expect(await discoverFeeds(site.url('/')), html.slice(-120)).toEqual([found(site.url(path), 1)]);
  }
});

test('the URL of a result is the one that was read', async () => {
  const site = await serve({
    '/?key=sport': page('/feed?key=sport'),
    '/feed': feedOf('a'),
    '/feed?key=sport': feedOf('ab'),
  });
  const sport = site.url('/feed?key=sport');
  for (const url of [sport, `${sport}#top`, site.url('/?key=sport')]) {
    expect(await discoverFeeds(url)).toEqual([found(sport, 2)]);
  }
  const secret = await discoverFeeds(site.url('/?key=sport'), { secretParams: ['key'] });
  expect(secret).toEqual([{ ...found(site.url(), 2), masked: true }]);
});

test.each([page('/b', '/a'), 'No page'])('finds the feeds of a Link header first (%#)', async (body) => {
  const link = '</wp-json/>; rel=alternate; type="application/json", <a>; rel=alternate; type="application/atom+xml"';
  const site = await serve({ '/': { body, headers: { link } }, '/a': feedOf('a'), '/b': feedOf('ab') });
  const feeds = [found(site.url('/a'), 1), found(site.url('/b'), 2)].slice(0, body === 'No page' ? 1 : 2);
  expect(await discoverFeeds(site.url('/'))).toEqual(feeds);
  expect(site.requests).toHaveLength(1 + feeds.length);
});

const refresh = (content) => `<META HTTP-EQUIV="Refresh" CONTENT="${content}">`;
const STORY = `<p>${'Words to read. '.repeat(50)}`;
test.each([
  ['to a page', refresh('0; url=/en/'), '/en/posts'],
  ['twice', refresh("0;URL='hop'"), '/en/posts'],
  ['to a feed', refresh('0; url=/en/posts'), '/en/posts'],
  ['to a page with a feed beside it', `<base href="/de/">${refresh('0; url=start.html')}`, '/de/rss'],
  ['slowly', `${refresh('30; url=/en/')}We have moved`, '/en/posts'],
  ['with a script', `<script>location = '/en/'</script><noscript>${refresh('0; url=/en/')}</noscript>`, '/en/posts'],
  ['after a noscript', `<html><noscript>Hello</noscript>${refresh('0; url=/en/')}${STORY}`, '/en/posts'],
  ['to a missing page', refresh('0; url=/missing'), '/feed'],
  ['in a loop', refresh('0; url=/loop'), '/feed'],
  ['only readers without scripts', `<html><noscript>${refresh('0; url=/en/')}</noscript>${STORY}`, '/feed'],
  ['after it was read', refresh('600; url=/en/') + STORY, '/feed'],
])('a page that forwards %s', async (_, body, path) => {
  const site = await serve({
    ...{ '/': `<html>${body}`, '/hop': refresh('1; /en/'), '/loop': refresh('0; /') },
    ...{ '/en/': page('posts'), '/de/start.html': page() },
    ...{ '/en/posts': feedOf('a'), '/de/rss': feedOf('a'), '/feed': feedOf('a') },
  });
  expect(await discoverFeeds(site.url('/'))).toEqual([found(site.url(path), 1)]);
});

test('pages that forward without end cost at most 25 requests, and a public one cannot lead inside', async () => {
  const site = await serve({ '*': ({ url }) => page(...[...'abcdef'].map((n) => url + n)) + refresh(`0; ${url}x`) });
  expect(await discoverFeeds(site.url('/'))).toEqual([]);
  expect(site.requests.splice(0)).toHaveLength(25);
  const front = await publicFront(await serve({ '/': refresh(`0; ${site.url()}`) }));
  await expect(discoverOn(loopbackNetwork(), front.url('/'))).rejects.toMatchObject({ code: 'blocked' });
  expect(site.requests).toEqual([]);
});

test('a site with no feed gives none, after at most 25 requests', async () => {
  const site = await serve({ '*': page(...Array.from({ length: 500 }, (_, n) => `/${n}`)) });
  expect(await discoverFeeds(site.url('/blog/'))).toEqual([]);
  expect(site.requests).toHaveLength(25);
});

test.each([
  [{ '/': { status: 404 } }, { status: 404 }, 8],
  [{ '/': feedOf('ab').slice(0, -30) }, { code: 'parse', message: expect.stringContaining('cut off') }, 8],
  [{ '/': { status: 401 } }, { code: 'auth' }, 1],
  [{ '/': page(), '*': { status: 429 } }, { status: 429 }, 2],
])('a failure is not taken for a site with no feed (%#)', async (routes, error, requests) => {
  const site = await serve(routes);
  await expect(discoverFeeds(site.url('/'))).rejects.toMatchObject(error);
  expect(site.requests).toHaveLength(requests);
});

test('a public page cannot lead to a private address', async () => {
  const inside = await serve({ '*': feedOf('a') });
  const outside = await serve({ '/': page(inside.url(), '/lead'), '*': redirect(inside.url()) });
  const front = await publicFront(outside);
  const codes = [];
  expect(await discoverOn(loopbackNetwork(), front.url('/'), { onError: ({ code }) => codes.push(code) })).toEqual([]);
  expect(codes).toEqual(['blocked', 'blocked']);
  const open = await publicFront(await serve({ '/feed': feedOf('a') }));
  expect(await discoverOn(loopbackNetwork(), open.url('/feed'))).toMatchObject([{ public: true }]);
  const http = { allowPrivateNetworks: false };
  await expect(discoverFeeds(inside.url(), { http })).rejects.toMatchObject({ code: 'blocked' });
  expect(inside.requests).toEqual([]);
});

test('credentials go to the given origin only, and show nowhere', async () => {
  const [password, token, key] = ['pa55-x7Kq2w9', 'tok3n-Zr81vQx0', 'k3y-Lm40pWz7'];
  const other = await serve({ '/feed': feedOf('a') });
  const site = await serve({
    '/': page(`/own?token=${token}`, other.url(), `/broken/${token}`),
    '/own': feedOf('ab').replace('Lighthouse', `For ${password} and ${key}`),
    '*': `No ${token}`,
  });
  const errors = [];
  const url = site.url(`/?token=${token}`).replace('//', `//me:${password}@`);
  const feeds = await discoverFeeds(url, { http: { headers: { 'x-api-key': key } }, onError: (e) => errors.push(e) });
  expect(feeds).toEqual([
    { ...found(site.url('/own'), 2), title: 'For *** and ***', masked: true },
    found(other.url(), 1),
  ]);
  expect(errors).toHaveLength(1);
  expect(inspect(errors)).not.toContain(token);
  for (const { headers } of site.requests)
    expect(headers).toMatchObject({ authorization: expect.stringMatching(/^Basic/), 'x-api-key': key });
  expect(Object.keys(other.requests[0].headers).join()).not.toMatch(/authorization|x-api-key/);
});

test('it checks its arguments, and ends on a signal', async () => {
  await expect(discoverFeeds('example.org', { htp: {} })).rejects.toThrow(/url: must be.*\n.*options.htp: unknown/);
  const stop = new AbortController();
  const site = await serve({ '/': page('/slow'), '/slow': () => stop.abort(new Error('Enough')) });
  await expect(discoverFeeds(site.url('/'), { signal: stop.signal })).rejects.toThrow('Enough');
});

test("a source's error for a web page lists the advertised feeds, less secrets", async () => {
  const site = await serve({ '/': page('/a?token=hunter2&x=1', '/b'), '/bare': page(), '/text': 'Hello' });
  const feeds = ['/', '/bare', '/text'].map((path) => site.url(path));
  const source = createRssSource({
    feeds,
    sink: createMemorySink(),
    offsetStore: createMemoryOffsetStore(),
    logger: quiet,
  });
  const results = await source.pollOnce().finally(() => source.stop());
  expect(results.map(({ error }) => error.advertised)).toEqual([[site.url('/a?x=1'), site.url('/b')], [], undefined]);
});
