import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import zlib, { brotliCompressSync, constants, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ZstdFrames } from '../../src/fetch/zstd.js';
import { feedOf, serve } from '../support/feeds.js';
import { fetcherWith, listen } from './harness.js';

const DOCUMENT = Buffer.from(feedOf('abcdefghijklmnop'));
const PACKERS = [
  ['gzip', gzipSync],
  ['X-GZIP', gzipSync],
  ['deflate', deflateSync],
  ['deflate', deflateRawSync],
  ['br', brotliCompressSync],
  ['gzip, br', (bytes) => brotliCompressSync(gzipSync(bytes))],
];
const MISLABELLED = [
  ['gzip', (bytes) => bytes],
  ['gzip', deflateSync],
  ['deflate', gzipSync],
  ['gzip, gzip', gzipSync],
];
const PLAIN = ['identity', (bytes) => bytes];
const packed = (coding, body) => ({ headers: { 'content-encoding': coding }, body });

test.each([...PACKERS, PLAIN, ['UTF-8', PLAIN[1]]])('%s is read however it is split (%#)', async (coding, pack) => {
  const server = await serve();
  const { get } = fetcherWith();
  const property = fc.asyncProperty(fc.uint8Array(), fc.integer({ min: 1, max: 9 }), async (bytes, step) => {
    const wire = pack(bytes);
    server.routes['/feed'] = (_, response) => {
      response.writeHead(200, { 'content-encoding': coding });
      for (let at = 0; at < wire.length; at += step) response.write(wire.subarray(at, at + step));
      response.end();
    };
    expect((await get(server.url())).body).toEqual(Buffer.from(bytes));
  });
  await fc.assert(property, { seed: 7, numRuns: 15 });
});

test.each(MISLABELLED)('a body that is wrongly called %s is read, within maxBytes (%#)', async (coding, pack) => {
  const server = await serve({ '/feed': packed(coding, pack(DOCUMENT)) });
  const { get, failure } = fetcherWith();
  expect((await get(server.url())).body).toEqual(DOCUMENT);
  expect(await failure(server.url(), { maxBytes: DOCUMENT.length - 1 })).toMatchObject({ code: 'too-large' });
});

test('a coding that cannot be unpacked is named', async () => {
  const server = await serve({ '/feed': packed('compress', Buffer.from('1f9d90', 'hex')) });
  const error = await fetcherWith().failure(server.url());
  expect(error).toMatchObject({ code: 'network', message: expect.stringContaining('packed with compress') });
});

const ZSTD_FRAMES = [
  ['28b52ffd2003190000616263', 'abc'],
  ['502a4d1802000000ffff', ''],
  ['28b52ffd0000100000646523000066', 'deffff'],
  ['28b52ffd64f4006500002866656564200100ec508b168797835b', 'feed '.repeat(100)],
].map(([hex, text]) => ({ wire: Buffer.from(hex, 'hex'), text }));
const ZSTD = Buffer.concat(ZSTD_FRAMES.map(({ wire }) => wire));

test('the ends of zstd frames are found however the bytes are split', () => {
  const ends = ZSTD_FRAMES.map((_, n) => Buffer.concat(ZSTD_FRAMES.slice(0, n + 1).map(({ wire }) => wire)).length);
  for (let step = 1; step <= ZSTD.length; step++) {
    const frames = new ZstdFrames();
    const cuts = [0];
    for (let at = 0; at < ZSTD.length; at += step) {
      for (const part of frames.split(ZSTD.subarray(at, at + step))) cuts.push(cuts.at(-1) + part.length);
      expect(frames.midFrame).toBe(!ends.includes(cuts.at(-1)));
    }
    expect(cuts).toEqual(expect.arrayContaining(ends));
  }
});

test('zstd is read, in all its frames, where Node can unpack it, and is named where it cannot', async () => {
  const server = await serve({ '/whole': packed('zstd', ZSTD), '/cut': packed('zstd', ZSTD.subarray(0, -6)) });
  const { text } = fetcherWith();
  const outcomes = ['/whole', '/cut'].map((path) => text(server.url(path)).catch(({ message }) => message));
  expect(await Promise.all(outcomes)).toEqual(
    zlib.createZstdDecompress
      ? [ZSTD_FRAMES.map(({ text }) => text).join(''), expect.stringContaining('cut short')]
      : Array(2).fill(expect.stringContaining('packed with zstd')),
  );
});

test.each([PACKERS[0], PLAIN])('a large %s body comes whole', async (coding, pack) => {
  const bytes = randomBytes(5_000_000);
  const server = await serve({ '/feed': packed(coding, pack(bytes)) });
  expect((await fetcherWith().get(server.url(), { maxBytes: bytes.length })).body.equals(bytes)).toBe(true);
});

test.each([...PACKERS, PLAIN])('maxBytes counts the unpacked bytes of %s exactly (%#)', async (coding, pack) => {
  const server = await serve({ '/feed': packed(coding, pack(DOCUMENT)) });
  const { get, failure } = fetcherWith();
  expect((await get(server.url(), { maxBytes: DOCUMENT.length })).body).toEqual(DOCUMENT);
  expect(await failure(server.url(), { maxBytes: DOCUMENT.length - 1 })).toMatchObject({ code: 'too-large' });
});

test.each([
  ['plain bytes', {}, Buffer.alloc(2000)],
  ['gzip', { 'content-encoding': 'gzip' }, gzipSync(Buffer.alloc(1_000_000))],
  ['gzip that unpacks to nothing', { 'content-encoding': 'gzip' }, Buffer.concat(Array(500).fill(gzipSync('')))],
  ['a stated length', { 'content-length': '1001' }, 'x'],
])('reading stops at the limit, before the body ends: %s', async (_name, headers, start) => {
  let closed;
  const server = await serve({
    '/feed': (_, response) => {
      closed = once(response, 'close');
      response.writeHead(200, headers).write(start);
    },
  });
  expect(await fetcherWith().failure(server.url(), { maxBytes: 1000 })).toMatchObject({ code: 'too-large' });
  await closed;
});

test.each(PACKERS)('%s that is cut short within the document is an error (%#)', async (coding, pack) => {
  const server = await serve();
  const { failure } = fetcherWith();
  const wire = pack(DOCUMENT);
  for (const length of [1, 10, wire.length >> 1, wire.length - 25]) {
    server.routes['/feed'] = packed(coding, wire.subarray(0, length));
    expect(await failure(server.url())).toMatchObject({
      code: 'network',
      message: expect.stringContaining('cut short'),
    });
  }
});

test('gzip with a wrong checksum is an error, but padding after it is not', async () => {
  const wire = gzipSync(DOCUMENT);
  const server = await serve({
    '/damaged': packed('gzip', Buffer.from(wire).fill(0, wire.length - 8, wire.length - 4)),
    '/padded': packed('gzip', Buffer.concat([wire, Buffer.alloc(4)])),
  });
  const { get, failure } = fetcherWith();
  expect(await failure(server.url('/damaged'))).toMatchObject({ code: 'network' });
  expect((await get(server.url('/padded'))).body).toEqual(DOCUMENT);
});

const raw = (reply) => listen((socket) => socket.once('data', () => socket.end(`HTTP/1.1 200 OK\r\n${reply}`)));

test.each([
  'content-length: 9\r\n\r\nhalf',
  'connection: close\r\ncontent-length: 9\r\n\r\nhalf',
  'transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n',
  'connection: close\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n',
])('a connection that ends in the body is an error: %j', async (reply) => {
  const error = await fetcherWith().failure((await raw(reply)).url());
  expect(error).toMatchObject({ code: 'network', message: expect.stringContaining('cut short') });
});

const chunk = (bytes) => Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes]);
const CHUNKED = 'transfer-encoding: chunked\r\n';
const unfinishedGzip = (bytes) => gzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH });
const unfinishedBrotli = (bytes) => brotliCompressSync(bytes, { finishFlush: constants.BROTLI_OPERATION_FLUSH });

test.each([
  ['no last chunk', CHUNKED, chunk, 'end'],
  ['no last chunk, on a closing connection', `connection: close\r\n${CHUNKED}`, chunk, 'end'],
  ['a malformed last chunk', CHUNKED, (bytes) => Buffer.concat([chunk(bytes), Buffer.from('\r\nno\r\n')]), 'write'],
  ['a reset in place of the last chunk', CHUNKED, chunk, 'reset'],
  ['a reset and no stated length', '', (bytes) => bytes, 'reset'],
  ['too great a length', 'content-length: 99999\r\n', (bytes) => bytes, 'end'],
  ['too great a length, and no end', 'content-length: 99999\r\n', (bytes) => bytes, 'write', 'timeout'],
  ['whole gzip and no last chunk', `content-encoding: gzip\r\n${CHUNKED}`, (bytes) => chunk(gzipSync(bytes)), 'end'],
  ['unfinished gzip', 'content-encoding: gzip\r\n', unfinishedGzip, 'end'],
  ['unfinished brotli', `content-encoding: br\r\n${CHUNKED}`, (bytes) => chunk(unfinishedBrotli(bytes)), 'end'],
])('a reply with %s gives its document only if that is whole', async (_name, head, frame, send, code = 'network') => {
  const { get } = fetcherWith();
  const outcome = async (bytes) => {
    const reply = Buffer.concat([Buffer.from(`HTTP/1.1 200 OK\r\n${head}\r\n`), frame(bytes)]);
    let sender;
    const server = await listen((socket) => {
      sender = socket.once('data', () => (send === 'end' ? socket.end(reply) : socket.write(reply)));
    });
    // Room is asked for once the bytes have been read.
    const grow = () => void (send === 'reset' && sender.resetAndDestroy());
    return get(server.url(), { timeoutMs: code === 'timeout' ? 1500 : 30_000 }, { reservation: { grow } }).then(
      ({ body }) => body.equals(bytes),
      (error) => error.code,
    );
  };
  const whole = [
    DOCUMENT,
    Buffer.from('<a:feed><a:entry/></a:feed >\n<!-- cached -->\n'),
    Buffer.from('\ufeff<rdf:RDF><item/></rdf:RDF>', 'utf16le'),
    Buffer.from('{"items":[{"id":"a"}]}'),
    ...['\n<!-- cached', '\nPHP Warning: x', '<script>if (x) {}'].map((junk) => Buffer.from(`<rss></rss>${junk}`)),
    Buffer.from('<p>No start tag</p></html>'),
  ];
  const cut = [
    '<rss><item><description><html></html>',
    '<rss><item><rdf:RDF></rdf:RDF>',
    '<rss><!-- </rss>',
    '{"items":[{"content_html":"<html></html>',
    '<rss><channel><item></item>',
    '<rss><channel></channel></rss',
    '<rss><![CDATA[</rss> and',
    '{"items":[{"id":"a"}',
  ];
  const outcomes = await Promise.all([...whole, ...cut.map((text) => Buffer.from(text))].map(outcome));
  expect(outcomes).toEqual([...whole.map(() => true), ...cut.map(() => code)]);
});

test('a body of no stated length ends with the connection, unless that is reset', async () => {
  const { text, failure } = fetcherWith();
  expect(await text((await raw('\r\nwhole')).url())).toBe('whole');
  const server = await listen((socket) =>
    socket.once('data', () =>
      socket.write('HTTP/1.1 200 OK\r\n\r\nhalf', () => setTimeout(() => socket.resetAndDestroy(), 50)),
    ),
  );
  expect(await failure(server.url())).toMatchObject({ code: 'network' });
});
