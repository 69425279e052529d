import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { constants, createSecureServer, createServer } from 'node:http2';
import { createServer as createTcpServer } from 'node:net';
import { setImmediate as tick } from 'node:timers/promises';
import { createServer as createTlsServer } from 'node:tls';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { feedOf } from '../support/feeds.js';
import { fetcherWith } from './harness.js';
import { makeCertificates } from './servers/certificates.js';
import { PASSWORD, USER } from './servers/daemon.js';
import { startNginx } from './servers/nginx.js';

const DOCUMENT = feedOf('ba');
const certificates = makeCertificates();
const tls = { ca: certificates.ca };
let nginx;

beforeAll(async () => {
  nginx = await startNginx(DOCUMENT, certificates);
});
afterAll(() => nginx?.stop());

async function urlOf(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `https://127.0.0.1:${server.address().port}/feed`;
}

const onlyHttp2 = (onStream) =>
  urlOf(
    createSecureServer(certificates.server).on('stream', (stream, headers) =>
      onStream(
        stream.on('error', () => {}),
        headers,
      ),
    ),
  );

test.each(['http2Only', 'http2Closing', 'plainHttp2'])(
  'nginx as %s is read, with validators and logins',
  async (kind) => {
    const { get, text } = fetcherWith();
    const { body, validators } = await get(nginx.url(kind), { tls });
    expect(String(body)).toBe(DOCUMENT);
    expect(await get(nginx.url(kind), { tls }, { validators })).toMatchObject({ status: 304 });
    const auth = { type: 'basic', username: USER, password: PASSWORD };
    expect(await text(nginx.url(kind, '/basic/feed'), { tls, auth })).toBe(DOCUMENT);
  },
);

test('a server that speaks both is asked in HTTP/1.1', async () => {
  const { promoted } = await fetcherWith().get(nginx.url('both'), { tls, promoteHeaders: ['x-protocol'] });
  expect(promoted).toEqual({ 'x-protocol': 'HTTP/1.1' });
});

test('a server that refuses HTTP/1.1 in the handshake is read on one connection, and its headers keep their bytes', async () => {
  const sessions = new Set();
  const etag = '"caf\xe9"';
  const url = await onlyHttp2((stream, headers) => {
    sessions.add(stream.session);
    if (headers['if-none-match'] === etag) return stream.respond({ ':status': 304 });
    stream.respond({ etag });
    stream.end(`${headers[':authority']} ${headers['x-mine']}`);
  });
  const { get } = fetcherWith();
  const http = { tls, headers: { Host: 'site.test', 'X-Mine': '1' } };
  const { body, validators } = await get(url, http);
  expect([String(body), (await get(url, http, { validators })).status, sessions.size]).toEqual(['site.test 1', 304, 1]);
});

test('a server that takes HTTP/2 for granted, and hangs up on anything else, is read', async () => {
  const inner = createServer((_, response) => response.end('ok'));
  const outer = createTlsServer(certificates.server, (socket) => socket.destroy());
  const agreeing = createTlsServer({ ...certificates.server, ALPNProtocols: ['h2'] }, (socket) =>
    inner.emit('connection', socket),
  );
  // Node cannot be told to pass over an offer that it does not know, so the offer picks the server.
  const front = createTcpServer((socket) =>
    socket.once('readable', () => {
      const hello = socket.read();
      socket.unshift(hello);
      (hello.includes('\x02h2\x08') ? agreeing : outer).emit('connection', socket);
    }),
  );
  expect(await fetcherWith().text(await urlOf(front), { tls })).toBe('ok');
});

test('a large body waits for room, and stops at maxBytes', async () => {
  const bytes = randomBytes(1_000_000);
  const url = await onlyHttp2((stream, headers) => {
    const packed = headers[':path'].endsWith('?packed');
    stream.respond(packed ? { 'content-encoding': 'gzip' } : { 'content-length': bytes.length });
    stream.end(packed ? gzipSync(bytes) : bytes);
  });
  const { get, failure } = fetcherWith();
  for (const target of [url, `${url}?packed`]) {
    expect((await get(target, { tls }, { reservation: { grow: () => tick() } })).body.equals(bytes)).toBe(true);
    expect(await failure(target, { tls, maxBytes: 1000 })).toMatchObject({ code: 'too-large' });
  }
});

test.each([
  ['a reset', 'network', (stream) => stream.destroy(new Error('broken'))],
  ['a lost connection', 'network', (stream) => stream.session.destroy(constants.NGHTTP2_INTERNAL_ERROR)],
  ['silence', 'timeout', () => {}],
])('a stream that ends in %s gives a whole document only', async (_name, code, end) => {
  const url = await onlyHttp2((stream, headers) => {
    stream.respond();
    stream.write(headers[':path'].endsWith('?half') ? DOCUMENT.slice(0, 200) : DOCUMENT, () =>
      stream.session.ping(() => end(stream)),
    );
  });
  const { text, failure } = fetcherWith();
  const http = { tls, timeoutMs: code === 'timeout' ? 1500 : 30_000 };
  expect(await Promise.all([text(url, http), failure(`${url}?half`, http)])).toMatchObject([DOCUMENT, { code }]);
});
