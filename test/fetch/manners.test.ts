import zlib from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { httpSchema } from '../../src/config/http-schema.js';
import { MAX_RETRY_AFTER_MS, maxAgeMs, retryAfterMs } from '../../src/fetch/headers.js';
import { manifest } from '../support/commands.js';
import { serve } from '../support/feeds.js';
import { fetcherWith, listen, redirect } from './harness.js';

const validators = { etag: 'W/"v1-é"', lastModified: 'Friday, 08-Mar-19 19:59:11 GMT' };
const validatorHeaders = { etag: validators.etag, 'last-modified': validators.lastModified };

const ACCEPTED = zlib.createZstdDecompress ? 'gzip, deflate, br, zstd' : 'gzip, deflate, br';

test('a request names the library and what it can unpack; custom headers replace those', async () => {
  const server = await serve({ '/feed': 'ok' });
  const { get } = fetcherWith();
  await get(server.url('/feed?a=1#part'));
  await get(server.url(), { headers: { 'User-Agent': 'mine', Host: 'site.test', 'X-More': '1' } });
  const [plain, custom] = server.requests;
  const version = manifest.version.split('.').slice(0, 2).join('.');
  expect(plain).toMatchObject({
    url: '/feed?a=1',
    headers: { 'user-agent': `${manifest.name}/${version}`, 'accept-encoding': ACCEPTED },
  });
  expect(custom.headers).toMatchObject({
    'user-agent': 'mine',
    host: 'site.test',
    'x-more': '1',
    accept: plain.headers.accept,
  });
});

describe('conditional requests', () => {
  test.each([
    [undefined, validators],
    [{ etag: false }, { lastModified: validators.lastModified }],
    [{ lastModified: false }, { etag: validators.etag }],
    [false, {}],
  ])('with conditional: %j', async (conditional, expected) => {
    const server = await serve({ '/feed': { headers: validatorHeaders, body: Buffer.from('ok') } });
    const reply = await fetcherWith().get(server.url(), { conditional }, { validators });
    const { headers } = server.requests[0];
    expect({ etag: headers['if-none-match'], lastModified: headers['if-modified-since'] }).toEqual(expected);
    expect([String(reply.body), reply.validators]).toEqual(['ok', expected]);
  });

  test.each([{}, { etag: '"other"' }, { 'content-length': '1234', 'content-encoding': 'gzip' }])(
    'a 304 with %j keeps the validators that were sent',
    async (headers) => {
      const server = await serve({ '/feed': { status: 304, headers } });
      const { get } = fetcherWith();
      for (const _ of [1, 2]) {
        expect(await get(server.url(), {}, { validators })).toMatchObject({ body: undefined, validators });
      }
    },
  );

  test('a 304 to a request with no validators is an error', async () => {
    const server = await serve({ '/feed': { status: 304 }, '/first': 'ok' });
    const { get, failure } = fetcherWith();
    const page = { url: server.url(), from: await get(server.url('/first')) };
    for (const [http, request] of [[], [{ conditional: false }, { validators }], [{}, { validators, page }]]) {
      expect(await failure(server.url(), http, request)).toMatchObject({ code: 'http', status: 304 });
    }
  });

  test('validators that could not go back are dropped, coming and going', async () => {
    const server = await serve({ '/feed': { headers: { etag: `"${'x'.repeat(2000)}"`, 'last-modified': '' } } });
    const damaged = { etag: '"a"\r\nx: 1', lastModified: '三月' };
    expect((await fetcherWith().get(server.url(), {}, { validators: damaged })).validators).toEqual({});
    expect(Object.keys(server.requests[0].headers).filter((name) => /^(if-|x$)/.test(name))).toEqual([]);
  });
});

describe('statuses', () => {
  test.each([202, 204, 206, 300, 400, 404, 410, 500])('%i is an http error', async (status) => {
    const server = await serve({ '/feed': { status, headers: { 'retry-after': '5' } } });
    const error = await fetcherWith().failure(server.url('/feed?token=abcdef'));
    expect({ ...error }).toEqual({ name: 'RssSourceError', code: 'http', status, url: server.url() });
  });

  test.each([403, 429, 503])('%i carries Retry-After, though its body never ends', async (status) => {
    const server = await serve({
      '/feed': (_, response) => void response.writeHead(status, { 'retry-after': '120' }).write('x'),
    });
    expect(await fetcherWith().failure(server.url())).toMatchObject({ code: 'http', status, retryAfterMs: 120_000 });
  });

  test.each([200, 403, 429, 503])(
    'a bot challenge with status %i is named, and blames no credentials',
    async (status) => {
      const server = await serve({ '/feed': { status, headers: { 'cf-mitigated': 'challenge' }, body: '<html>' } });
      const error = await fetcherWith().failure(server.url(), { auth: { type: 'bearer', token: 'abcdef' } });
      expect(error).toMatchObject({ code: 'http', status, refused: true });
      expect(error.message).toMatch(/bot challenge.*Ask the publisher/);
    },
  );

  test('early hints are passed over', async () => {
    const server = await serve({
      '/feed': (_, response) => {
        response.writeEarlyHints({ link: '</a.css>; rel=preload' });
        return 'ok';
      },
    });
    expect(await fetcherWith().text(server.url())).toBe('ok');
  });

  test('a server that does not speak HTTP is a network error', async () => {
    const server = await listen((socket) => socket.resume().end('220 mail ready\r\n'));
    expect(await fetcherWith().failure(server.url())).toMatchObject({ code: 'network' });
  });
});

test.each([
  [{ 'retry-after': '90' }, 90_000],
  [{ 'retry-after': '9'.repeat(400) }, MAX_RETRY_AFTER_MS],
  [{ 'retry-after': 'Fri, 08 Mar 2019 12:01:00 GMT' }, 60_000],
  [{ 'retry-after': 'Friday, 08-Mar-19 12:01:00 GMT' }, 60_000],
  [{ 'retry-after': 'Fri Mar  8 12:01:00 2019' }, 60_000],
  [{ 'retry-after': 'Fri, 08 Mar 2019 09:00:30 GMT', date: 'Fri, 08 Mar 2019 09:00:00 GMT' }, 30_000],
  [{ 'retry-after': 'Fri, 08 Mar 2119 12:00:00 GMT' }, MAX_RETRY_AFTER_MS],
  [{ 'retry-after': 'Fri, 08 Mar 2019 11:00:00 GMT' }, undefined],
  [{ 'retry-after': '0' }, undefined],
  [{ 'retry-after': '-5' }, undefined],
  [{ 'retry-after': 'soon 2030' }, undefined],
  [{}, undefined],
])('Retry-After %#', (headers, expected) => {
  expect(retryAfterMs(headers, Date.UTC(2019, 2, 8, 12))).toBe(expected);
});

test.each([
  [{ 'cache-control': 'public, s-maxage=9, Max-Age=600' }, 600_000],
  [{ 'cache-control': ['public', 'max-age=600'], age: '100' }, 500_000],
  [{ 'cache-control': 'max-age=60', age: '100' }, 0],
  [{ 'cache-control': 'no-cache, max-age=600' }, undefined],
  [{ 'cache-control': 'private' }, undefined],
  [{ expires: 'Fri, 08 Mar 2019 13:00:00 GMT' }, 3_600_000],
  [{ expires: 'Fri, 08 Mar 2019 09:10:00 GMT', date: 'Fri, 08 Mar 2019 09:00:00 GMT', age: '100' }, 500_000],
  [{ expires: 'Fri, 08 Mar 2019 13:00:00 GMT', 'cache-control': 'public' }, 3_600_000],
  [{ expires: 'Fri, 08 Mar 2019 13:00:00 GMT', 'cache-control': 'max-age=0' }, 0],
  [{ expires: 'Fri, 08 Mar 2019 13:00:00 GMT', 'cache-control': 'no-store' }, undefined],
  [{ expires: 'Thu, 19 Nov 1981 08:52:00 GMT' }, 0],
  [{ expires: '0' }, undefined],
])('the freshness of %j', (headers, expected) => {
  expect(maxAgeMs(headers, Date.UTC(2019, 2, 8, 12))).toBe(expected);
});

describe('http.contact', () => {
  const agent = `kafka-rss-source/${manifest.version.replace(/\.\d+$/, '')}`;

  test.each([
    ['https://example.org/bot', undefined, `${agent} (+https://example.org/bot)`],
    ['ops@example.org', undefined, `${agent} (+mailto:ops@example.org)`],
    ['mailto:ops@example.org', { 'User-Agent': 'Digest/2' }, 'Digest/2 (+mailto:ops@example.org)'],
  ])('%s ends the User-Agent', async (contact, headers, expected) => {
    const server = await serve({ '/feed': 'ok' });
    await fetcherWith().get(server.url(), { contact, headers });
    expect(server.requests[0].headers['user-agent']).toBe(expected);
  });

  test('goes along to another origin', async () => {
    const other = await serve({ '/feed': 'ok' });
    const server = await serve({ '/feed': redirect(other.url()) });
    await fetcherWith().get(server.url(), { contact: 'ops@example.org' });
    expect(other.requests[0].headers['user-agent']).toContain('ops@example.org');
  });

  test.each(['', 'Ann', 'https://ann:pw@example.org', 'a@b\r\nx: y', 'https://example.org/a)b', 'ftp://example.org'])(
    'cannot be %j',
    (contact) => expect(httpSchema.safeParse({ contact }).success).toBe(false),
  );
});

test('the content type keeps its character set', async () => {
  const server = await serve({ '/feed': { headers: { 'content-type': 'text/xml;a="1;2"; Charset="koi8-r"; b=3' } } });
  expect((await fetcherWith().get(server.url())).contentType).toBe('text/xml; Charset="koi8-r"');
});

test('a reply knows the token that a function gave, and takes no ordinary word for one', async () => {
  const server = await serve({ '/feed': 'é a1b2c3d4e5f6g7 HMAC-SHA1 lighthouse https://feeds.test/2019/' });
  const auth = () =>
    'OAuth method="HMAC-SHA1", user="lighthouse", realm="https://feeds.test/2019/", signature="a1b2c3d4e5f6g7"';
  const { body, secrets } = await fetcherWith().get(server.url(), { auth });
  expect(secrets.mask(String(body))).toBe('é *** HMAC-SHA1 lighthouse https://feeds.test/2019/');
});

test('chosen headers are promoted under the names given, less any secret', async () => {
  const headers = { 'x-build': ['1', '2'], 'x-echo': 'you sent abcdef', 'set-cookie': 'a=b' };
  const server = await serve({ '/feed': { headers, body: 'ok' } });
  const promoteHeaders = ['X-Build', 'x-echo', 'x-absent', 'constructor'];
  const reply = await fetcherWith().get(server.url(), { promoteHeaders, auth: () => 'abcdef' });
  expect(reply.promoted).toEqual({ 'X-Build': '1, 2', 'x-echo': 'you sent ***', 'rss.masked': 'true' });
});

describe('redirects', () => {
  test.each([
    [[301], '/1'],
    [[308, 301], '/2'],
    [[301, 302, 301], '/1'],
    [[302, 301], undefined],
    [[303, 307], undefined],
  ])('%j has moved the feed to %s', async (statuses, moved) => {
    const routes = Object.fromEntries(statuses.map((status, at) => [`/${at}`, redirect(`${at + 1}`, status)]));
    const server = await serve({ ...routes, '*': { status: 304 } });
    const { servedUrl, movedTo } = await fetcherWith().get(server.url('/0'), {}, { validators });
    expect([servedUrl, movedTo]).toEqual([server.url(`/${statuses.length}`), moved && server.url(moved)]);
  });

  test.each([
    ['a loop', redirect('/feed')],
    ['no Location', { status: 302 }],
    ['a Location that is no URL', redirect('http://[')],
  ])('%s is an http error', async (_name, route) => {
    const server = await serve({ '/feed': route });
    expect(await fetcherWith().failure(server.url())).toMatchObject({ code: 'http', status: 302 });
  });

  test('a Location in raw UTF-8 keeps its bytes', async () => {
    const location = Buffer.from('/voilà').toString('latin1');
    const server = await serve({ '/feed': redirect(location), '/voil%C3%A0': 'ok' });
    expect(await fetcherWith().text(server.url())).toBe('ok');
  });

  test.each([
    ['options', '', { auth: { type: 'bearer', token: 'abcdef' } }, 'Bearer abcdef'],
    ['a function', '', { auth: () => 'Vendor abcdef' }, 'Vendor abcdef'],
    ['user-info', 'u:p@', {}, 'Basic dTpw'],
  ])(
    "credentials from %s and custom headers stay at the feed's origin",
    async (_name, userInfo, given, authorization) => {
      const other = await serve({
        '/open': 'ok',
        '/closed': { status: 401, headers: { 'www-authenticate': 'Basic' } },
      });
      const home = await serve({ '/feed': redirect('/on'), '/on': redirect(other.url('/open')), '/page': 'page' });
      const url = home.url().replace('//', `//${userInfo}`);
      const http = { ...given, headers: { 'x-mine': 'custom' } };
      const { get, failure } = fetcherWith();
      const from = await get(url, http);
      expect((await get(url, http, { page: { url: home.url('/page'), from } })).movedTo).toBeUndefined();
      const error = await failure(url, http, { page: { url: other.url('/closed'), from } });
      expect(error).toMatchObject({ code: 'auth', message: expect.stringContaining("the feed's own origin only") });
      const sent = ({ requests }) => requests.map(({ headers }) => [headers.authorization, headers['x-mine']]);
      expect(sent(home)).toEqual(Array(3).fill([authorization, 'custom']));
      expect(sent(other)).toEqual(Array(2).fill([undefined, undefined]));
    },
  );
});

test('the debug log has every request and reply', async () => {
  const server = await serve({
    '/feed': redirect('/real?paged=2&X-Signed=abcdef'),
    '/real': { headers: { etag: '"v1"', 'set-cookie': 'a=b' }, body: 'ok' },
  });
  const { get, lines } = fetcherWith();
  await get(server.url(), { headers: { 'X-Mine': 'x' } });
  const real = server.url('/real?paged=2&X-Signed=***');
  expect(lines.map((line) => line.split(' | '))).toEqual([
    expect.arrayContaining([`${server.url()} > GET ${server.url()}`, `accept-encoding: ${ACCEPTED}`, 'X-Mine: ***']),
    expect.arrayContaining([`${server.url()} < 302`, `location: ${real}`]),
    expect.arrayContaining([`${server.url()} > GET ${real}`]),
    expect.arrayContaining([`${server.url()} < 200`, 'etag: "v1"', 'set-cookie: ***']),
  ]);
});
