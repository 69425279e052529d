import { getEventListeners } from 'node:events';
import { setTimeout as sleep, setImmediate as tick } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { DEFAULT_SETTINGS, resolveFeed } from '../../src/config/feed.js';
import { ExpiringMap } from '../../src/fetch/cache.js';
import { freePort } from '../support/broker.js';
import { run } from '../support/commands.js';
import { serve } from '../support/feeds.js';
import { fetcherWith, listen, loopbackNetwork, redirect } from './harness.js';

const OK = 'HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok';
const answering = () => listen((socket) => socket.on('data', () => socket.write(OK)));
const silent = () => listen((socket) => socket.resume());
const untilOpen = (server, count) => vi.waitFor(() => expect(server.open.size).toBe(count), { timeout: 20_000 });

test('feeds share connections, whatever their headers and limits', async () => {
  const server = await answering();
  const { get, close } = fetcherWith();
  await get(server.url('/a'));
  await get(server.url('/b'), {
    timeoutMs: 20_000,
    headers: { 'x-mine': '1' },
    auth: { type: 'bearer', token: 'abc' },
  });
  expect(server.accepted()).toBe(1);
  await close();
  await untilOpen(server, 0);
});

test('past the bound on idle connections, feeds that take turns still reuse as many as it allows', async () => {
  const server = await answering();
  const hosts = Array.from({ length: 20 }, (_, index) => `host${index}.test`);
  const network = loopbackNetwork(Object.fromEntries(hosts.map((host) => [host, '127.0.0.1'])));
  const { get } = fetcherWith({ network, maxIdleConnections: 3 });
  for (const host of [...hosts, ...hosts, ...hosts]) await get(`http://${host}:${server.port}/`);
  expect(server.accepted()).toBe(20 + 17 + 17);
  await untilOpen(server, 3);
  for (const socket of server.open) socket.end();
  await untilOpen(server, 0);
  for (const host of [hosts[9], hosts[9]]) await get(`http://${host}:${server.port}/`);
  expect(server.accepted()).toBe(20 + 17 + 17 + 1);
});

test.each([
  [{ kind: 'interval', ms: 60_000 }, 120_000],
  [{ kind: 'interval', ms: 3_600_000 }, 30_000],
  [{ kind: 'adaptive', minMs: 60_000, maxMs: 3_600_000 }, 600_000],
  [{ kind: 'cron', cron: '*/5 * * * *', timezone: 'UTC' }, 600_000],
])('the connection of a feed on %j is kept for %i ms', async (timing, keepMs) => {
  const server = await answering();
  const feed = resolveFeed(server.url(), { ...DEFAULT_SETTINGS, timing });
  const { get } = fetcherWith();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  for (const [idleMs, connections] of [
    [0, 1],
    [keepMs - 1, 1],
    [keepMs, 2],
  ]) {
    await tick();
    vi.advanceTimersByTime(idleMs);
    await get(feed.url, {}, { feed });
    expect(server.accepted()).toBe(connections);
  }
});

test('a full map keeps what it has until that expires', () => {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  const map = new ExpiringMap(10);
  const held = () => [...'abc'].map((key) => map.get(key));
  for (const [key, value] of Object.entries({ a: 1, b: 2, c: 3 })) map.set(key, value, value * 60_000, 5);
  map.set('b', 4, 120_000, 5);
  expect(held()).toEqual([1, 4, undefined]);
  clock.mockReturnValue(60_000);
  map.set('c', 5, 60_000, 5);
  expect(held()).toEqual([undefined, 4, 5]);
});

test("fetching leaves the host's global dispatcher alone, and loads no proxy or login that it does not use", async () => {
  const server = await serve({
    '/feed': { status: 302, headers: { location: '/real', 'set-cookie': 'a=b' } },
    '/real': 'ok',
  });
  const script = `import { createRequire } from 'node:module';
    import { createRssSource } from './dist/index.js';
    import { createMemoryOffsetStore } from './dist/testing/index.js';
    const source = createRssSource({ feeds: ['${server.url()}'], sink: { async write() {} }, offsetStore: createMemoryOffsetStore() });
    await source.on('feedError', () => {}).pollOnce();
    await source.stop();
    const loaded = Object.keys(createRequire(import.meta.url).cache);
    console.log(JSON.stringify(loaded.filter((path) => /(undici.lib.global|socks|js-md4)\\b/.test(path))));`;
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', script]);
  expect([stdout.trim(), server.requests.length]).toEqual(['[]', 2]);
});

test('a kept connection that the server drops is replaced, but a new one is not', async () => {
  const once = await listen((socket) =>
    socket.once('data', () => socket.once('data', () => socket.destroy()).write(OK)),
  );
  const never = await listen((socket) => socket.once('data', () => socket.destroy()));
  const { text, failure } = fetcherWith();
  for (const _ of [1, 2, 3]) expect(await text(once.url())).toBe('ok');
  expect(await failure(never.url())).toMatchObject({ code: 'network' });
  expect([once.accepted(), never.accepted()]).toEqual([3, 1]);
});

test('a 408 ends a kept connection, and is an answer only on a new one', async () => {
  const timedOut = 'HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\n\r\n';
  const once = await listen((socket) =>
    socket.once('data', () => socket.once('data', () => socket.end(timedOut)).write(OK)),
  );
  const always = await listen((socket) => socket.on('data', () => socket.write(timedOut)));
  const { text, failure } = fetcherWith();
  for (const _ of [1, 2]) {
    expect(await text(once.url())).toBe('ok');
    expect(await failure(always.url())).toMatchObject({ code: 'http', status: 408 });
  }
  expect([once.accepted(), always.accepted()]).toEqual([2, 2]);
});

test("a host's next address is tried, and each refusal is named", async () => {
  const server = await answering();
  const { text, failure } = fetcherWith({ network: loopbackNetwork({ 'two.test': ['127.0.0.2', '127.0.0.1'] }) });
  expect(await text(`http://two.test:${server.port}/`)).toBe('ok');
  const error = await failure(`http://two.test:${await freePort()}/`);
  expect(error).toMatchObject({ code: 'network', cause: { code: 'ECONNREFUSED' } });
  expect(error.message).toMatch(/127\.0\.0\.2.*127\.0\.0\.1/);
});

describe.each([
  ['the reply', (server) => [server.url(), {}]],
  ['the TLS handshake', (server) => [server.url().replace('http', 'https'), {}]],
  ['a tunnel', (server) => [server.url(), { proxy: { url: server.url(''), tunnel: true } }]],
  ['SOCKS', (server) => [server.url(), { proxy: `socks5://127.0.0.1:${server.port}` }]],
])('waiting for %s', (_name, requestTo) => {
  test('ends at the deadline', async () => {
    const server = await silent();
    const [url, http] = requestTo(server);
    const error = await fetcherWith().failure(url, { ...http, timeoutMs: 100 });
    expect(error).toMatchObject({ code: 'timeout', url, message: expect.stringContaining('100 ms') });
    await untilOpen(server, 0);
  });

  test("ends with the signal's reason", async () => {
    const server = await silent();
    const controller = new AbortController();
    const failed = fetcherWith().failure(...requestTo(server), { signal: controller.signal });
    await untilOpen(server, 1);
    controller.abort('enough');
    expect(await failed).toBe('enough');
    await untilOpen(server, 0);
  });
});

test('one deadline covers all redirects', async () => {
  const server = await serve({ '/feed': () => sleep(100, redirect('/feed')) });
  expect(await fetcherWith().failure(server.url(), { timeoutMs: 350 })).toMatchObject({ code: 'timeout' });
});

test('nothing connects once the deadline has passed in DNS', async () => {
  const server = await answering();
  let answer;
  const late = new Promise((resolve) => {
    answer = resolve;
  });
  const { get, failure } = fetcherWith({ network: loopbackNetwork({ 'slow.test': () => late }) });
  expect(await failure(`http://slow.test:${server.port}/`, { timeoutMs: 20 })).toMatchObject({ code: 'timeout' });
  answer('127.0.0.1');
  await get(server.url());
  expect(server.accepted()).toBe(1);
});

test('a signal has one listener for all its fetches, and none after them', async () => {
  const server = await answering();
  const { signal } = new AbortController();
  const { get } = fetcherWith();
  await get(server.url());
  const all = Promise.all(Array.from({ length: 20 }, () => get(server.url(), {}, { signal })));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await all;
  expect(getEventListeners(signal, 'abort')).toHaveLength(0);
});

test('a signal that has served one fetch cancels a later one of any fetcher', async () => {
  const [server, mute] = [await answering(), await silent()];
  const controller = new AbortController();
  const request = { signal: controller.signal };
  await fetcherWith().get(server.url(), {}, request);
  const later = fetcherWith().get(mute.url(), {}, request);
  expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);
  controller.abort(new Error('enough'));
  await expect(later).rejects.toThrow('enough');
});

test('close ends the fetches under way, and no fetch starts after it or on a spent signal', async () => {
  const server = await silent();
  const { failure, close } = fetcherWith();
  expect(await failure(server.url(), {}, { signal: AbortSignal.abort('early') })).toBe('early');
  const failed = failure(server.url());
  await untilOpen(server, 1);
  await close();
  expect([await failed, await failure(server.url())]).toMatchObject([{ code: 'stopped' }, { code: 'stopped' }]);
  await untilOpen(server, 0);
  expect(server.accepted()).toBe(1);
});

test.each([
  ['a chunked body', 'transfer-encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n', false, 1],
  ['a body of no stated length', '\r\nno', true, 2],
  ['a close that it did not announce', 'content-length: 0\r\n\r\n', true, 2],
])('a tunnel is opened after a challenge with %s', async (_name, rest, closes, connections) => {
  const refusal = `HTTP/1.1 407 No\r\nproxy-authenticate: Digest realm="r", nonce="n"\r\n${rest}`;
  const proxy = await listen((socket) =>
    socket.on('data', (request) => {
      if (request.includes('GET')) socket.write(OK);
      else if (request.includes('Digest')) socket.write('HTTP/1.1 200 Open\r\n\r\n');
      else socket[closes ? 'end' : 'write'](refusal);
    }),
  );
  const auth = { type: 'digest', username: 'u', password: 'p' };
  expect(await fetcherWith().text(proxy.url(), { proxy: { url: proxy.url(''), tunnel: true, auth } })).toBe('ok');
  expect(proxy.accepted()).toBe(connections);
});

test('SOCKS4a hands the name and the user to the proxy', async () => {
  const requests = [];
  const proxy = await listen((socket) =>
    socket.once('data', (request) => {
      requests.push(request.toString('latin1'));
      socket.once('data', () => socket.write(OK)).write(Buffer.of(0, 90, 0, 0, 0, 0, 0, 0));
    }),
  );
  expect(await fetcherWith().text('http://feeds.test/', { proxy: `socks4a://me@127.0.0.1:${proxy.port}` })).toBe('ok');
  expect(requests).toEqual(['\x04\x01\x00\x50\x00\x00\x00\x01me\0feeds.test\0']);
});

test("fetches complete under a host's fake timers, though a connection was kept", async () => {
  const large = 'x'.repeat(3_000_000);
  const server = await serve({
    '/feed': 'ok',
    '/moved': { status: 302, headers: { location: '/large' } },
    '/large': { body: gzipSync(large), headers: { 'content-encoding': 'gzip' } },
    '/login': ({ headers }) => (headers.authorization === 'second' ? 'in' : { status: 401 }),
  });
  const { text } = fetcherWith();
  await text(server.url());
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  expect([await text(server.url()), await text(server.url())]).toEqual(['ok', 'ok']);
  expect(await text(server.url('/moved'))).toHaveLength(large.length);
  const auth = ({ challenge }) => (challenge === undefined ? 'first' : 'second');
  expect(await text(server.url('/login'), { auth })).toBe('in');
});
