import { setImmediate as tick } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { fetcherWith, listen } from './harness.js';

const OK = 'HTTP/1.1 200 OK\r\n';
const REST = 'etag: "v"\r\ncontent-length: 6\r\n\r\no\r\n\r\nk';
const CHUNKED = 'etag: "v"\r\ntransfer-encoding: chunked\r\n\r\n6\r\no\r\n\r\nk\r\n0\r\n\r\n';

/** Answers each request with the same bytes, `step` at a time. */
const replying = (reply, step = reply.length) =>
  listen((socket) =>
    socket.setNoDelay().on('data', async () => {
      for (let at = 0; at < reply.length; at += step) {
        socket.write(reply.slice(at, at + step), 'latin1');
        await tick();
      }
    }),
  );

test.each([
  ['nothing odd', OK + REST, 1],
  ['a 100 that was not asked for', `HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Wait\r\n\r\n${OK}${REST}`, 1],
  ['bare line feeds', 'HTTP/1.1 200 OK\netag: "v"\ncontent-length: 6\n\no\r\n\r\nk', 1],
  ['a folded line', `${OK}x-policy: a;\r\n\tetag: "other"\r\n${REST}`, 1],
  ['a space before a colon', OK + REST.replaceAll(':', ' :'), 1],
  ['lines that are no headers', `${OK}X Powered By: PHP\r\nWarning in line 3\r\n: 1\r\n${REST}`, 1],
  ['a control character', `${OK}set-cookie: a=\x01\x7f\r\n${REST}`, 1],
  ['its length twice', `${OK}Content-Length: 6\r\n${REST}`, 1],
  ['its length as a list', OK + REST.replace('6', '6, 6'), 1],
  ['a length beside chunks', `${OK}content-length: 2\r\n${CHUNKED}`, 2],
])('a reply with %s is read, however it is split', async (_name, reply, connections) => {
  const { get } = fetcherWith();
  for (const step of [undefined, 1, 7]) {
    const server = await replying(reply, step);
    for (const _ of [1, 2]) {
      const { body, validators } = await get(server.url());
      expect([String(body), validators]).toEqual(['o\r\n\r\nk', { etag: '"v"' }]);
    }
    expect(server.accepted()).toBe(connections);
  }
});

test.each([
  ['two lengths that differ', `${OK}content-length: 2\r\n${REST}`],
  ['a head with no end', `${OK}x: ${'x'.repeat(100_000)}`],
  ['another protocol', 'SSH-2.0-server\r\n'],
  ['a switch of protocols', 'HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n'],
])('%s is refused while the connection is still open', async (_name, reply) => {
  expect(await fetcherWith().failure((await replying(reply)).url())).toMatchObject({ code: 'network' });
});

test('a connection that ends in the head is an error', async () => {
  const server = await listen((socket) => socket.once('data', () => socket.end(`${OK}etag`)));
  expect(await fetcherWith().failure(server.url())).toMatchObject({ code: 'network' });
});

test("a proxy's answer to CONNECT is read as leniently", async () => {
  const proxy = await listen((socket) =>
    socket.on('data', (request) => socket.write(request.includes('CONNECT') ? 'HTTP/1.0 200 Open\n\n' : OK + REST)),
  );
  expect(await fetcherWith().text(proxy.url(), { proxy: { url: proxy.url(''), tunnel: true } })).toBe('o\r\n\r\nk');
});
