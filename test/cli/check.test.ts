import stringWidth from 'string-width';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { following } from '../../src/cli/check.js';
import { tryFeed } from '../../src/cli/trial.js';
import { feedOf, item, quiet, rss, serve } from '../support/feeds.js';
import { CONTROLS, cli, folderWith, start } from './harness.js';

const whole = (id, day, title = id) =>
  item(id, `<title>${title}</title><link>http://a.test/${day}</link><pubDate>${day} Mar 2024 10:00 GMT</pubDate>`);
const SOUND = rss(whole('b', 2) + whole('a', 1));
const withEtag = (body) => (request) =>
  request.headers['if-none-match'] ? { status: 304 } : { body, headers: { etag: '"1"' } };
const page = (...hrefs) => `<html>${hrefs.map((href) => `<link type="application/rss+xml" href="${href}">`).join('')}`;
const next = (href) => `<atom:link rel="next" href="${href}"/>`;

beforeEach(() => void vi.useFakeTimers({ toFake: ['Date'], now: Date.UTC(2024, 3), shouldAdvanceTime: true }));
afterEach(() => void vi.useRealTimers());

test('shows what a sound feed would send, for two requests', async () => {
  const site = await serve({ '/feed': withEtag(SOUND) });
  expect(await cli(['check', site.url()])).toMatchObject({
    code: 0,
    stderr: '',
    stdout: `Feed         ${site.url()}
Title        Lighthouse
Document     RSS, UTF-8, 2 items, 1 kB
Asked again  304 Not Modified
Older pages  none
Would send   2 records
DATE                  TITLE  LINK
2024-03-01T10:00:00Z  a      http://a.test/1
2024-03-02T10:00:00Z  b      http://a.test/2
Nothing is odd
`,
  });
  expect(site.requests).toHaveLength(2);
  const { json } = await cli(['check', site.url(), '--json']);
  expect(json).toMatchObject({ ok: true, oddities: [], records: [{ value: { id: 'a' } }, { value: { id: 'b' } }] });
  expect(json.records[0].headers).not.toHaveProperty('ETag');
});

test('points out a part of the path that looks like a token and is not masked', async () => {
  const site = await serve({ '*': withEtag(SOUND) });
  const odditiesOf = async (path) => (await cli(['check', site.url(path), '--json'])).json.oddities;
  expect(await odditiesOf('/u/q8Zk31xT7pLm40vB/feed')).toEqual([
    { code: 'token', message: expect.stringMatching(/"q8Zk" looks like a token.*publicUrl/) },
  ]);
  expect(await odditiesOf('/harbour-news/private/q8Zk31xT7pLm40vB.rss')).toEqual([]);
});

test("follows a private page to its feed with the page's token", async () => {
  const folder = '/private/q8Zk31xT7pLm40vB';
  const site = await serve({ [`${folder}/`]: page('feed'), [`${folder}/feed`]: withEtag(SOUND) });
  const { code, stdout } = await cli(['check', site.url(`${folder}/`)]);
  expect([code, stdout]).toEqual([0, expect.not.stringContaining('q8Zk')]);
});

let served = 0;
test.each([
  ['encoding', 'not valid UTF-8', withEtag(Buffer.from(rss(whole('a', 1, 'é')), 'latin1'))],
  ['date', 'could be read in more', withEtag(SOUND.replace('1 Mar 2024 10:00 GMT', '03/04/2024'))],
  ['date', '1 of 2 items: no date', withEtag(SOUND.replace(/<pubDate>.*?<\/pubDate>/, ''))],
  ['date', '2 of 2 items: dated in the future', withEtag(SOUND.replaceAll('2024', '2094'))],
  ['date', 'the same date', withEtag(rss(whole('a', 1) + whole('b', 2) + whole('c', 3)).replace(/\d Mar/g, '1 Mar'))],
  [
    'paging',
    'span only 30s',
    withEtag(
      rss([10, 20, 40].map((n) => whole(n, n)).join('')).replace(/(\d+) Mar 2024 10:00/g, '1 Mar 2024 10:00:$1'),
    ),
  ],
  ['shared-ids', 'share an id', withEtag(rss(whole('a', 1, 'One') + whole('a', 2, 'Two')))],
  ['unsent', '1 item gave no record', withEtag(rss(whole('a', 1) + whole('a', 1)))],
  ['incomplete', 'no link', withEtag(SOUND.replace(/<link>.*?<\/link>/, ''))],
  ['empty', 'no items', withEtag(rss(''))],
  ['validators', 'gives no ETag or Last-Modified', SOUND],
  ['validators', 'ignores its own ETag', { body: SOUND, headers: { etag: '"1"' } }],
  ['wrong-last-modified', 'not sent back', { body: SOUND, headers: { 'last-modified': new Date(0).toUTCString() } }],
  ['repeat', 'gave 1 more record', () => rss(whole('a', 1, `Visitor ${served++}`))],
  ['repeat', 'HTTP 429', (request) => (request.headers['if-none-match'] ? { status: 429 } : withEtag(SOUND)(request))],
  ['paging', 'HTTP 404', withEtag(rss(next('/missing') + whole('a', 1)))],
  ['moved', '/sound', { status: 301, headers: { location: '/sound' } }],
])('finds what is odd: %s, %s', async (code, words, reply) => {
  const site = await serve({ '/feed': reply, '/sound': withEtag(SOUND) });
  const { json } = await cli(['check', site.url(), '--json']);
  expect(json.oddities).toContainEqual({ code, message: expect.stringContaining(words) });
});

test('says when a feed has had no news for long, unless an item without a date may be new', async () => {
  const old = SOUND.replaceAll('2024', '2023');
  const site = await serve({
    '/feed': withEtag(old),
    '/undated': withEtag(old.replace(/<pubDate>.*?<\/pubDate>/, '')),
  });
  expect((await cli(['check', site.url()])).stdout).toContain(
    'Odd: No news for 395 days: the newest item is of 2023-03-02',
  );
  expect((await cli(['check', site.url('/undated')])).stdout).not.toContain('No news');
});

test('follows one older page', async () => {
  const site = await serve({
    '/feed': withEtag(rss(next('/2') + whole('c', 3))),
    '/2': rss(next('/3') + whole('b', 2)),
  });
  expect((await cli(['check', site.url(), '--json'])).json).toMatchObject({ olderPage: 'readable', oddities: [] });
  expect(site.requests.map(({ url }) => url)).not.toContain('/3');
  site.requests.length = 0;
  const { json } = await cli(['check', site.url(), '--json', '--options', '{"paging":{"maxPages":0}}']);
  expect([json.olderPage, site.requests.length]).toEqual(['not tried', 2]);
});

test("finds a site's feed, and names the others", async () => {
  const site = await serve({ '/': page('/dead', '/posts', '/comments'), '/posts': SOUND, '/comments': feedOf('x') });
  const { code, stdout } = await cli(['check', site.url('/')]);
  expect(code).toBe(0);
  expect(stdout).toContain(`Page         ${site.url('/')}\nFeed         ${site.url('/posts')}\n`);
  expect(stdout).toContain(`Also tried: Cannot fetch ${site.url('/dead')}: HTTP 404`);
  expect(stdout).toContain(`Also found: ${site.url('/comments')} (Lighthouse, 1 item)`);
});

test.each([
  [{ '/feed': SOUND }, /^Failed \(http\).*404.*\nAlso found: .*\/feed /],
  [{ '/old': page() }, /^Failed \(parse\).*web page.*\nNo feed was found/],
  [{ '/old': SOUND.slice(0, -30) }, /^Failed \(parse\).*cut off.*\n$/],
])('a URL that gives no feed exits with 1 (%#)', async (routes, output) => {
  const site = await serve(routes);
  expect(await cli(['check', site.url('/old')])).toMatchObject({ code: 1, stdout: expect.stringMatching(output) });
});

test("uses a config's feed and credentials only on request, sends them to its origin only, and prints none", async () => {
  const [token, password] = ['tok3n-Zr81vQx0', 'pa55-x7Kq2w9'];
  const other = await serve({ '/feed': SOUND });
  const site = await serve({
    '/': page(other.url()),
    '/home': page('/feed'),
    '/feed': rss(whole('a', 1, `${token} ${password}`)),
  });
  const url = site.url(`/feed?token=${token}`);
  const config = {
    kafka: { brokers: ['127.0.0.1:1'] },
    http: { headers: { 'x-api-key': password } },
    feeds: [{ id: 'own', url }],
  };
  const cwd = folderWith({ 'kafka-rss-source.config.json': JSON.stringify(config) });
  await cli(['check', site.url()], { cwd });
  expect(site.requests.splice(0)[0].headers).not.toHaveProperty('x-api-key');

  const check = (...args) => cli(['check', '-v', '-c', 'kafka-rss-source.config.json', ...args], { cwd });
  const runs = [await check('own'), await check('own', '--json'), await check(site.url('/'))];
  runs.push(await check(site.url(`/home?token=${token}`).replace('//', '//me:hunter2hunter2@')));
  expect(runs.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect(runs[0].stdout).toContain('*** ***');
  expect(runs[0].stderr).toContain('GET');
  for (const { all } of runs) expect(all).not.toMatch(new RegExp(`${token}|${password}|hunter2`));
  expect(site.requests.every(({ headers }) => headers['x-api-key'] === password)).toBe(true);
  expect(site.requests.at(-1).headers).toHaveProperty('authorization');
  expect(other.requests.map(({ headers }) => headers['x-api-key'])).toEqual([undefined, undefined, undefined]);
});

test('a config with a stored list lends its credentials only to the origins that it names', async () => {
  const [named, stranger] = [await serve({ '/feed': SOUND }), await serve({ '/feed': SOUND, '/p?u=pw': SOUND })];
  const config = {
    kafka: { brokers: ['127.0.0.1:1'] },
    http: { auth: { type: 'bearer', token: 'tok3n-Zr81vQx0' } },
    origins: [new URL(named.url()).origin],
    profiles: { p: { query: { u: 'pw' } } },
  };
  const cwd = folderWith({ 'c.json': JSON.stringify(config) });
  const check = (...args) => cli(['check', '-c', 'c.json', ...args], { cwd });
  const line = `origins: ['${new URL(stranger.url()).origin}']`;
  expect(await check(stranger.url('/p'), '--profile', 'p')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(line),
  });
  expect(await check(stranger.url())).toMatchObject({ code: 0, stderr: expect.stringContaining(line) });
  expect(await check(named.url())).toMatchObject({ code: 0, stderr: '' });
  const logins = ({ requests }) => [...new Set(requests.map(({ headers }) => headers.authorization))];
  expect([logins(named), logins(stranger)]).toEqual([['Bearer tok3n-Zr81vQx0'], [undefined]]);
});

test('prints no secret of a URL that is missing at first and then found', async () => {
  const secret = 'Zr81vQx0Lm40';
  const site = await serve({ '*': () => (site.requests.length > 1 ? SOUND : { status: 404 }) });
  const cwd = folderWith({ 'c.yml': `profiles: { p: { query: { u: ${secret} } } }` });
  const { all } = await cli(['check', site.url(), '-c', 'c.yml', '--profile', 'p'], { cwd });
  expect(all).toContain('Also found');
  expect(all).not.toContain(secret);
});

test("runs a YAML config's transforms, and keeps a profile's query secret", async () => {
  const site = await serve({
    '/?u=Zr81vQx0Lm40': page('/feed?u=Zr81vQx0Lm40'),
    '/feed?u=Zr81vQx0Lm40': withEtag(SOUND),
  });
  const config = `profiles: { p: { query: { u: \${U} }, transform: [{ drop: { title: a, olderThanMs: \${MS} } }] } }`;
  const place = { cwd: folderWith({ 'c.yml': config }), env: { U: 'Zr81vQx0Lm40', MS: '1' } };
  const { json, all } = await cli(['check', site.url('/'), '-c', 'c.yml', '--profile', 'p', '--json', '-v'], place);
  expect(json).toMatchObject({ url: site.url(), records: [{ value: { id: 'b' } }], oddities: [{ code: 'unsent' }] });
  expect(all).not.toContain(place.env.U);
});

test('a feed that was found on a public address is not polled on a private one', async () => {
  const site = await serve({ '/feed': SOUND });
  for (const url of [site.url('/'), 'http://a.test/']) {
    const [config, feed] = following({ logger: quiet }, { url }, { url: site.url(), public: true });
    expect(await tryFeed(config, feed, new AbortController().signal)).toMatchObject({ code: 'blocked' });
  }
  expect(site.requests).toEqual([]);
});

test("runs the config's transforms on a site's feed at another origin", async () => {
  const site = await serve({ '/': page((await serve({ '/feed': SOUND })).url()) });
  const cwd = folderWith({ 'c.yml': 'transform: [{ drop: { title: a } }]' });
  const { json } = await cli(['check', site.url('/'), '-c', 'c.yml', '--json'], { cwd });
  expect(json.records).toMatchObject([{ value: { id: 'b' } }]);
});

test('tells of a transform that fails', async () => {
  const site = await serve({ '/feed': withEtag(SOUND) });
  const cwd = folderWith({ 'c.mjs': "export default { transform() { throw new Error('No service'); } }" });
  const { code, stdout } = await cli(['check', site.url(), '-c', 'c.mjs'], { cwd });
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^Failed \(transform\).*No service/)]);
});

const jsonFeed = (title) =>
  JSON.stringify({
    version: 'https://jsonfeed.org/version/1.1',
    title,
    items: [{ id: title, title, url: `http://a.test/${title}`, date_published: title }],
  });

test('feed text cannot drive the terminal, and JSON still gives it back', async () => {
  const hostile = 'a\x1b[2J\x1b]0;x\x07\x9b1m\x7f\rb\nOdd: forged\u202e\u2066c';
  const site = await serve({
    '/feed': jsonFeed(hostile),
    '/page': `<html><title>${hostile}</title>`,
    '/text': hostile,
  });
  for (const path of ['/feed', '/page', '/text', `/${hostile}`]) {
    for (const flags of [['-v'], ['-v', '--json']]) {
      const { all } = await cli(['check', site.url(path), ...flags]);
      expect(all).not.toMatch(CONTROLS);
      expect(all).not.toMatch(/^Odd: forged/m);
    }
  }
  expect((await cli(['check', site.url(), '--json'])).json.title).toContain('\u202e\u2066c');
});

test.each([20, 47, 80])('its table fits a terminal of %i columns', async (columns) => {
  const site = await serve({
    '/feed': rss(whole('a', 1, '東京👨‍👩‍👧é'.repeat(40)) + whole('b', 2, 'word '.repeat(900))),
  });
  const lines = (await cli(['check', site.url()], { columns })).stdout.split('\n');
  const table = lines.slice(lines.findIndex((line) => line.startsWith('DATE'))).slice(0, 3);
  expect(table.join()).toContain('…');
  expect(Math.max(...table.map((line) => stringWidth(line)))).toBeLessThanOrEqual(columns);
});

test('shows progress on a slow server, and ends on a signal', async () => {
  const site = await serve({ '/feed': () => {} });
  const check = start(['check', site.url()], { columns: 80 });
  await check.logged(/Fetching \(\d+ s\)/);
  expect(await check.stop()).toMatchObject({ code: 130, stdout: '', stderr: expect.stringContaining('Interrupted') });
});
