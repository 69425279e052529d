import { once } from 'node:events';
import { createServer as createTlsServer } from 'node:tls';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { freePort } from '../support/broker.js';
import { feedOf, serve } from '../support/feeds.js';
import { fetcherWith, loopbackNetwork, relayTo } from './harness.js';
import { startApache } from './servers/apache.js';
import { makeCertificates } from './servers/certificates.js';
import { PASSWORD, USER } from './servers/daemon.js';
import { startNginx } from './servers/nginx.js';
import { startDante, startMicrosocks } from './servers/socks.js';
import { startSquid } from './servers/squid.js';

const DOCUMENT = feedOf('ba');
const certificates = makeCertificates();
const tls = { ca: certificates.ca };
let nginx;
let apache;
let squid;
let openSquid;
let microsocks;
let dante;
let denied;

beforeAll(async () => {
  nginx = await startNginx(DOCUMENT, certificates);
  apache = await startApache(DOCUMENT);
  squid = await startSquid({ schemes: ['ntlm', 'digest', 'basic'] });
  denied = new URL(nginx.url('tls12'));
  openSquid = await startSquid({ deniedPort: denied.port });
  microsocks = await startMicrosocks();
  dante = await startDante(denied.port);
});
afterAll(() => Promise.all([nginx, apache, squid, openSquid, microsocks, dante].map((server) => server?.stop())));

// Only Squid can resolve this name, so whatever is read from it came through Squid.
const behindSquid = (kind, path = '/feed') => nginx.url(kind, path, 'feeds.test');
const login = (type) => (password) => ({ type, username: type === 'ntlm' ? `NEWS\\${USER}` : USER, password });
const logged = (server, text) => vi.waitFor(() => expect(server.requests()).toContain(text), { timeout: 20_000 });

describe.each([
  ['Basic', login('basic')],
  ['Digest', login('digest')],
  ['NTLM', login('ntlm')],
  ['a function', (password) => () => `Basic ${btoa(`${USER}:${password}`)}`],
])('Squid with %s', (_name, auth) => {
  test.each([
    ['forwards', 'plain', false],
    ['tunnels http', 'plain', true],
    ['tunnels https', 'tls', false],
  ])('%s for the right password only', async (_how, kind, tunnel) => {
    const { text, failure } = fetcherWith();
    const http = (auth) => ({ tls, proxy: { url: squid.url, auth, tunnel } });
    const right = http(auth(PASSWORD));
    for (const _ of [1, 2]) expect(await text(behindSquid(kind), right)).toBe(DOCUMENT);
    const wrong = await failure(behindSquid(kind), http(auth('wrong-Pa55')));
    expect(wrong).toMatchObject({ code: 'auth', status: 407, message: expect.stringContaining('proxy refused') });
    expect((await failure(behindSquid(kind), http())).message).toContain('(it takes Basic, Digest, NTLM)');
  });

  test.each(['digest', 'ntlm'])("carries the server's own %s login", async (type) => {
    const { text } = fetcherWith();
    for (const tunnel of [false, true]) {
      const http = { auth: login(type)(PASSWORD), proxy: { url: squid.url, auth: auth(PASSWORD), tunnel } };
      for (const _ of [1, 2]) expect(await text(apache.url(`/${type}/feed`), http)).toBe(DOCUMENT);
    }
  });
});

test("the proxy's credentials stay out of a tunnel, and the server's stay in it", async () => {
  const server = await serve({ '/feed': 'ok' });
  const proxy = { url: squid.url.replace('//', `//${USER}:${PASSWORD}@`), tunnel: true };
  const { get, lines } = fetcherWith();
  await get(server.url(), { proxy, auth: { type: 'bearer', token: 'abcdef' }, headers: { 'x-mine': 'custom' } });
  expect(server.requests[0].headers).toMatchObject({ authorization: 'Bearer abcdef', 'x-mine': 'custom' });
  expect(server.requests[0].headers).not.toHaveProperty('proxy-authorization');
  expect(lines[0]).toMatch(/> CONNECT .*proxy-authorization/);
  expect(lines[0]).not.toMatch(/ authorization|x-mine/);
});

test('the environment names the proxy unless the options do', async () => {
  const url = squid.url.replace('//', `//${USER}:${PASSWORD}@`);
  const { text, failure } = fetcherWith({
    env: { HTTP_PROXY: url, https_proxy: openSquid.url.replace('http://', '') },
  });
  expect(await text(behindSquid('plain', '/feed?env'))).toBe(DOCUMENT);
  await logged(squid, `GET ${behindSquid('plain', '/feed?')} ${USER} 200`);
  expect(await text(behindSquid('tls'), { tls })).toBe(DOCUMENT);
  expect((await failure(behindSquid('plain'), { proxy: false })).message).toContain('ENOTFOUND');
  const bypassed = fetcherWith({ env: { HTTP_PROXY: url, NO_PROXY: '.test' } });
  expect((await bypassed.failure(behindSquid('plain'))).message).toContain('ENOTFOUND');
});

test("the server's certificate is checked inside a tunnel", async () => {
  expect(await fetcherWith().failure(behindSquid('tls'), { proxy: openSquid.url })).toMatchObject({ code: 'tls' });
});

test('a proxy is reached over TLS, with trust of its own', async () => {
  // Debian's Squid is built without OpenSSL, so TLS ends in front of it.
  const front = createTlsServer(certificates.server, relayTo(new URL(openSquid.url).port)).listen(0, '127.0.0.1');
  onTestFinished(() => front.close());
  await once(front, 'listening');
  const url = `https://localhost:${front.address().port}`;
  const { text, failure } = fetcherWith();
  for (const kind of ['plain', 'tls']) {
    expect(await text(behindSquid(kind), { tls, proxy: { url, tls } })).toBe(DOCUMENT);
    expect(await failure(behindSquid(kind), { tls, proxy: url })).toMatchObject({ code: 'tls' });
  }
});

test("a refused tunnel is the proxy's doing, not a status of the feed", async () => {
  const error = await fetcherWith().failure(denied.href, { proxy: openSquid.url });
  expect(error).toMatchObject({
    code: 'network',
    message: expect.stringContaining(`no tunnel to ${denied.host}: HTTP 403`),
  });
  expect(error.status).toBeUndefined();
});

test.each(['http', 'socks5'])('a %s proxy that is down is named, and not gone round', async (scheme) => {
  const server = await serve({ '/feed': 'ok' });
  const host = `127.0.0.1:${await freePort()}`;
  const error = await fetcherWith().failure(server.url(), { proxy: `${scheme}://${host}` });
  expect(error).toMatchObject({ code: 'network', message: expect.stringContaining(`the proxy ${host} cannot be`) });
  expect(server.requests).toEqual([]);
});

test.each(['plain', 'tls'])('SOCKS5 carries %s for the right password only, and resolves the name', async (kind) => {
  const network = loopbackNetwork();
  const { text, failure } = fetcherWith({ network });
  const url = nginx.url(kind, '/feed', 'localhost');
  expect(await text(url, { tls, proxy: `socks5://${USER}:${PASSWORD}@${microsocks.host}` })).toBe(DOCUMENT);
  const proxy = (auth) => ({ url: `socks5h://${microsocks.host}`, auth });
  expect(await text(url, { tls, proxy: proxy(login('basic')(PASSWORD)) })).toBe(DOCUMENT);
  expect(await failure(url, { tls, proxy: proxy(login('basic')('wrong')) })).toMatchObject({ code: 'auth' });
  expect(await failure(url, { tls, proxy: proxy() })).toMatchObject({ code: 'auth' });
  expect(network.asked).toEqual([]);
});

test.each([
  ['socks4', 'plain', 'feeds.test'],
  ['socks4', 'tls', 'feeds.test'],
  ['socks5', 'tls', '127.0.0.1'],
])('Dante speaks %s for %s, and its refusal is reported', async (scheme, kind, host) => {
  const { text, failure } = fetcherWith({ network: loopbackNetwork({ 'feeds.test': ['::1', '127.0.0.1'] }) });
  const http = { tls, proxy: `${scheme}://${dante.host}` };
  const before = dante.log().length;
  expect(await text(nginx.url(kind, '/feed', host), http)).toBe(DOCUMENT);
  const target = `127.0.0.1.${new URL(nginx.url(kind)).port}`;
  await vi.waitFor(() => expect(dante.log().slice(before)).toContain(target), { timeout: 20_000 });
  const error = await failure(denied.href, http);
  expect(error).toMatchObject({ code: 'network', message: expect.stringContaining('rejected') });
});
