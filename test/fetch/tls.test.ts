import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { isFeedOrigin } from '../../src/config/http.js';
import { httpSchema } from '../../src/config/http-schema.js';
import { freePort } from '../support/broker.js';
import { run, scratchFolder } from '../support/commands.js';
import { feedOf } from '../support/feeds.js';
import { fetcherWith, listen, loopbackNetwork, relayTo } from './harness.js';
import { makeCertificates } from './servers/certificates.js';
import { PASSWORD, serverFolder, startDaemon, USER } from './servers/daemon.js';
import { startNginx } from './servers/nginx.js';

const DOCUMENT = feedOf('ba');
const certificates = makeCertificates();
const { ca, client, server, stranger, passphrase, lockedKey, pfx } = certificates;
let nginx;

beforeAll(async () => {
  nginx = await startNginx(DOCUMENT, certificates);
});
afterAll(() => nginx?.stop());

const seen = async ({ get }, url, tls, header) => (await get(url, { tls, promoteHeaders: [header] })).promoted[header];

test('an unknown authority is refused with advice, and trusted as `ca`', async () => {
  const { text, failure } = fetcherWith();
  expect(await text(nginx.url('tls'), { tls: { ca: [stranger.cert, Buffer.from(ca)] } })).toBe(DOCUMENT);
  const error = await failure(nginx.url('tls'));
  expect(error).toMatchObject({ code: 'tls', message: expect.stringMatching(/private.*tls\.ca.*tls\.pin/) });
  expect(error.cause.code).toBe('UNABLE_TO_VERIFY_LEAF_SIGNATURE');
  expect((await failure(nginx.url('selfSigned'))).message).toContain('tls.ca or tls.pin');
});

test('a missing intermediate certificate is named, and the advice works', async () => {
  const { text, failure } = fetcherWith();
  const error = await failure(nginx.url('noChain'), { tls: { ca } });
  expect(error).toMatchObject({
    code: 'tls',
    message: expect.stringMatching(/intermediate certificate is missing.*tls\.ca/),
  });
  expect(await text(nginx.url('noChain'), { tls: { ca: [certificates.intermediate, ca] } })).toBe(DOCUMENT);
});

test('a server without secure renegotiation is named, and the advice works for that feed alone', async () => {
  const { folder, write } = serverFolder();
  write({ 'server.pem': server.cert, 'server.key': server.key, feed: DOCUMENT });
  const port = await freePort();
  const args = `--http --httpdata feed -a -p ${port} --x509certfile server.pem --x509keyfile server.key`.split(' ');
  const old = ['--priority', 'NORMAL:-VERS-TLS1.3:%DISABLE_SAFE_RENEGOTIATION'];
  onTestFinished((await startDaemon('gnutls-serv', [...args, ...old], { folder, port })).stop);
  const { text, failure } = fetcherWith();
  const url = `https://127.0.0.1:${port}/`;
  expect(await text(url, { tls: { ca, allowLegacyRenegotiation: true } })).toBe(DOCUMENT);
  expect(await failure(url, { tls: { ca } })).toMatchObject({
    code: 'tls',
    message: expect.stringMatching(/only legacy renegotiation.*tls\.allowLegacyRenegotiation/),
  });
});

describe('a redirect from http: to https:', () => {
  /** A proxy that redirects every plain request, and leads every tunnel to nginx: a test cannot have ports 80 and 443. */
  async function upgrading(location, kind) {
    const { port } = new URL(nginx.url(kind));
    const proxy = await listen((socket) =>
      socket.once('data', (request) => {
        if (!String(request).startsWith('CONNECT')) {
          return socket.end(`HTTP/1.1 301 Moved\r\nlocation: ${location}\r\nconnection: close\r\n\r\n`);
        }
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        relayTo(Number(port))(socket);
      }),
    );
    return proxy.url('');
  }

  test.each([
    ['a login', 'tls', '/basic/feed', { auth: { type: 'basic', username: USER, password: PASSWORD } }],
    ['a header', 'tls', '/bearer/feed', { headers: { authorization: `Bearer ${PASSWORD}` } }],
    ['a client certificate', 'mutual', '/feed', { tls: { ca, ...client } }],
  ])('takes %s along on the same host and default ports only', async (_, kind, path, http) => {
    const fetcher = fetcherWith({ network: loopbackNetwork({ 'feeds.test': '127.0.0.1' }) });
    const outcome = async (from, to) => {
      const options = { tls: { ca }, ...http, proxy: await upgrading(to + path, kind) };
      return fetcher.text(from + path, options).catch(({ status }) => status);
    };
    expect(await outcome('http://feeds.test', 'https://feeds.test')).toBe(DOCUMENT);
    const refusal = kind === 'mutual' ? 400 : 401;
    expect(await outcome('http://feeds.test', 'https://feeds.test:8443')).toBe(refusal);
    expect(await outcome('http://feeds.test:8080', 'https://feeds.test')).toBe(refusal);
    expect(await outcome('http://feeds.test:443', 'https://feeds.test')).toBe(refusal);
    expect(await outcome('http://feeds.test', 'https://localhost')).toBe(refusal);
  });

  test('is the only change of scheme that does', () => {
    expect(isFeedOrigin(new URL('http://feeds.test/'), new URL('https://feeds.test/'))).toBe(false);
  });
});

test.each([
  ['NODE_EXTRA_CA_CERTS', []],
  ['SSL_CERT_FILE', ['--use-openssl-ca']],
])("the system's trust counts, given as %s", async (variable, flags) => {
  const file = join(scratchFolder(), 'ca.pem');
  writeFileSync(file, ca);
  const args = [...flags, '--import', 'tsx', 'test/fetch/fetch-once.ts', nginx.url('tls')];
  expect((await run(process.execPath, args, { env: { [variable]: file } })).stdout).toBe(DOCUMENT);
});

test('the name is sent and checked', async () => {
  const fetcher = fetcherWith({ network: loopbackNetwork({ 'feeds.test': '127.0.0.1', 'other.test': '127.0.0.1' }) });
  expect(await seen(fetcher, nginx.url('tls', '/feed', 'feeds.test'), { ca }, 'x-name')).toBe('feeds.test');
  const error = await fetcher.failure(nginx.url('tls', '/feed', 'other.test'), { tls: { ca } });
  expect(error).toMatchObject({ code: 'tls', cause: { code: 'ERR_TLS_CERT_ALTNAME_INVALID' } });
});

test('trusting anything is for that feed alone', async () => {
  const { text, failure } = fetcherWith();
  expect(await text(nginx.url('selfSigned'), { tls: { rejectUnauthorized: false } })).toBe(DOCUMENT);
  expect(await failure(nginx.url('selfSigned'))).toMatchObject({ code: 'tls' });
});

const keyPin = (pem) => {
  const key = new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' });
  return `sha256/${createHash('sha256').update(key).digest('base64')}`;
};

test.each([
  ['PEM', (pem) => pem],
  ['a fingerprint', (pem) => new X509Certificate(pem).fingerprint256],
  ['a key digest among others', (pem) => [keyPin(client.cert), keyPin(pem)]],
])('a pin as %s accepts its certificate and no other', async (_name, pinOf) => {
  const { text, failure } = fetcherWith();
  const pin = pinOf(stranger.cert);
  expect(await text(nginx.url('selfSigned'), { tls: { pin } })).toBe(DOCUMENT);
  for (const tls of [{ pin }, { pin, ca }, { pin, rejectUnauthorized: false }]) {
    const error = await failure(nginx.url('tls'), { tls });
    expect(error).toMatchObject({ code: 'tls', message: expect.stringContaining('matches no tls.pin') });
  }
  expect(await failure(nginx.url('selfSigned'), { tls: { pin, ca } })).toMatchObject({ code: 'tls' });
});

test("a pin holds on each new connection and on the feed's host, and other hosts get the usual checks", async () => {
  const { text, failure } = fetcherWith({ maxIdleConnections: 0 });
  const http = { tls: { pin: stranger.cert } };
  for (const _ of [1, 2]) expect(await text(nginx.url('selfSigned'), http)).toBe(DOCUMENT);
  expect((await failure(nginx.url('plain', '/to-tls'), http)).message).toContain('matches no tls.pin');
  expect((await failure(nginx.url('selfSigned', '/to-other-host'), http)).message).toMatch(/self.signed/);
});

test('no request is sent to a server that fails the pin', async () => {
  const requests = [];
  const impostor = createServer(server, (request) => requests.push(request)).listen(0, '127.0.0.1');
  onTestFinished(() => impostor.close());
  await once(impostor, 'listening');
  const gone = once(impostor, 'connection').then(([socket]) => once(socket, 'close'));
  await fetcherWith().failure(`https://127.0.0.1:${impostor.address().port}/`, { tls: { pin: stranger.cert } });
  await gone;
  expect(requests).toEqual([]);
});

test.each([
  ['PEM', client],
  ['a locked key', { cert: client.cert, key: lockedKey, passphrase }],
  ['PKCS #12', { pfx, passphrase }],
])("a client certificate as %s is shown to the feed's origin only", async (_name, identity) => {
  const fetcher = fetcherWith();
  const tls = { ca, ...identity };
  expect(await seen(fetcher, nginx.url('mutual'), tls, 'x-client')).toBe('CN=client');
  expect(await fetcher.failure(nginx.url('mutual'), { tls: { ca } })).toMatchObject({ status: 400 });
  expect(await fetcher.failure(nginx.url('tls', '/to-mutual'), { tls })).toMatchObject({ status: 400 });
});

test('a server that demands a client certificate in the handshake gives a tls error', async () => {
  const { folder, write } = serverFolder();
  write({ 'server.pem': server.cert + server.key });
  const port = await freePort();
  const args = ['s_server', '-accept', `127.0.0.1:${port}`, '-cert', 'server.pem', '-Verify', '1', '-www'];
  onTestFinished((await startDaemon('openssl', args, { folder, port })).stop);
  const error = await fetcherWith().failure(`https://127.0.0.1:${port}/`, { tls: { ca } });
  expect(error).toMatchObject({ code: 'tls', message: expect.stringContaining('certificate required') });
});

test.each([
  { cert: client.cert, key: lockedKey, passphrase: 'wrong' },
  { cert: client.cert, key: stranger.key },
  { pfx, passphrase: 'wrong' },
])('a client certificate that cannot be loaded is refused with the config (%#)', (tls) => {
  expect(httpSchema.safeParse({ tls }).error.issues).toMatchObject([
    { path: ['tls'], message: expect.stringContaining('cannot be loaded') },
  ]);
});

test('protocol versions', async () => {
  const fetcher = fetcherWith();
  expect(await seen(fetcher, nginx.url('tls'), { ca }, 'x-tls')).toBe('TLSv1.3');
  expect(await seen(fetcher, nginx.url('tls'), { ca, maxVersion: 'TLSv1.2' }, 'x-tls')).toBe('TLSv1.2');
  expect(await seen(fetcher, nginx.url('tls11'), { ca, minVersion: 'TLSv1.1' }, 'x-tls')).toBe('TLSv1.1');
  expect((await fetcher.failure(nginx.url('tls11'), { tls: { ca } })).code).toBe('tls');
  expect((await fetcher.failure(nginx.url('tls12'), { tls: { ca, minVersion: 'TLSv1.3' } })).code).toBe('tls');
  expect((await fetcher.failure(nginx.url('plain').replace('http', 'https'))).code).toBe('tls');
});

test('feeds with equal options share a connection', async () => {
  const fetcher = fetcherWith();
  const first = await seen(fetcher, nginx.url('tls', '/feed?a'), { ca }, 'x-connection');
  expect(await seen(fetcher, nginx.url('tls', '/feed?b'), { ca }, 'x-connection')).toBe(first);
  expect(await seen(fetcher, nginx.url('tls', '/feed?c'), { ca, ...client }, 'x-connection')).not.toBe(first);
});

test('every host keeps its session while more than a thousand take turns', async () => {
  const hosts = Array.from({ length: 1100 }, (_, n) => `host${n}.test`);
  const network = loopbackNetwork(Object.fromEntries(hosts.map((host) => [host, '127.0.0.1'])));
  const fetcher = fetcherWith({ network, maxIdleConnections: 0 });
  const resumed = (host) => seen(fetcher, nginx.url('tls', '/feed', host), { rejectUnauthorized: false }, 'x-resumed');
  await pLimit(16).map(hosts, resumed);
  expect(await Promise.all([...hosts.slice(0, 5), ...hosts.slice(-5)].map(resumed))).toEqual(Array(10).fill('r'));
});

test('a new connection resumes the session, but not one made under laxer options', async () => {
  const fetcher = fetcherWith({ maxIdleConnections: 0 });
  const resumed = (tls) => seen(fetcher, nginx.url('tls'), tls, 'x-resumed');
  const answers = [await resumed({ rejectUnauthorized: false }), await resumed({ ca }), await resumed({ ca })];
  expect(answers).toEqual(['.', '.', 'r']);
});
