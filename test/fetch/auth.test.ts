import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { feedOf, serve } from '../support/feeds.js';
import { fetcherWith, redirect } from './harness.js';
import { startApache } from './servers/apache.js';
import { makeCertificates } from './servers/certificates.js';
import { PASSWORD, USER } from './servers/daemon.js';
import { startNginx } from './servers/nginx.js';

const DOCUMENT = feedOf('cba');
let nginx;
let apache;

beforeAll(async () => {
  nginx = await startNginx(DOCUMENT, makeCertificates());
  apache = await startApache(DOCUMENT);
});
afterAll(() => Promise.all([nginx?.stop(), apache?.stop()]));

const ntlm = (password = PASSWORD) => ({ type: 'ntlm', username: `NEWS\\${USER}`, password });

describe.each([
  [
    'Basic, nginx',
    () => nginx.url('plain', '/basic/feed'),
    (password) => ({ type: 'basic', username: USER, password }),
  ],
  ['Bearer, nginx', () => nginx.url('plain', '/bearer/feed'), (token) => ({ type: 'bearer', token })],
  ['a function, nginx', () => nginx.url('plain', '/bearer/feed'), (token) => async () => `Bearer ${token}`],
  [
    'Digest, Apache',
    () => apache.url('/digest/feed?a=1,2'),
    (password) => ({ type: 'digest', username: USER, password }),
  ],
  ['NTLM, Apache', () => apache.url('/ntlm/feed'), ntlm],
])('%s', (_name, url, auth) => {
  test('the right password reads the feed, then a 304, also many at once', async () => {
    const { get } = fetcherWith();
    const http = { auth: auth(PASSWORD) };
    const { body, validators } = await get(url(), http);
    expect(String(body)).toBe(DOCUMENT);
    const again = await Promise.all(Array.from({ length: 6 }, () => get(url(), http, { validators })));
    expect(again.map((reply) => reply.body)).toEqual(Array(6).fill(undefined));
  });

  test('a wrong password, or none, is refused even after a good login', async () => {
    const { get, failure } = fetcherWith();
    await get(url(), { auth: auth(PASSWORD) });
    const wrong = await failure(url(), { auth: auth('wrong-Pa55') });
    expect(wrong).toMatchObject({ code: 'auth', status: 401, url: url() });
    expect(wrong.message).toContain('refused the credentials');
    expect((await failure(url())).message).toContain('wants credentials in http.auth');
  });
});

test("the URL's user-info is Basic auth, percent-decoded, and comes before the source's", async () => {
  const { text, failure } = fetcherWith();
  const url = (password) => nginx.url('plain', '/basic/feed', `${USER}:${password}@127.0.0.1`);
  expect(await text(url(PASSWORD.replace('-', '%2D')), { auth: { type: 'bearer', token: 'other' } })).toBe(DOCUMENT);
  expect(await failure(url('wrong'))).toMatchObject({ code: 'auth', status: 401 });
});

test('the error names the schemes that the server takes', async () => {
  const error = await fetcherWith().failure(apache.url('/digest/feed'), { auth: { type: 'bearer', token: 'abcdef' } });
  expect(error.message).toContain('(it takes Digest)');
});

test('Digest takes a user name beyond ASCII', async () => {
  const auth = { type: 'digest', username: 'Jäsøn', password: PASSWORD };
  expect(await fetcherWith().text(apache.url('/digest/feed'), { auth })).toBe(DOCUMENT);
});

test('NTLM takes the domain apart and a password beyond ASCII', async () => {
  const auth = { type: 'ntlm', domain: 'NEWS', username: 'other', password: 'pässwörd€', workstation: 'POLLER' };
  const reply = await fetcherWith().get(apache.url('/ntlm/feed'), { auth, promoteHeaders: ['x-user'] });
  expect(reply.promoted).toEqual({ 'x-user': 'NEWS\\other' });
});

test("Apache's brotli and nginx's gzip are unpacked", async () => {
  const { get } = fetcherWith();
  const http = { promoteHeaders: ['content-encoding'] };
  const replies = [await get(apache.url('/brotli/feed'), http), await get(nginx.url('plain'), http)];
  expect(replies.map(({ body, promoted }) => [promoted['content-encoding'], String(body)])).toEqual([
    ['br', DOCUMENT],
    ['gzip', DOCUMENT],
  ]);
});

test('Digest answers a stale nonce once more, but a wrong password only once', async () => {
  const challenge = (rest) => ({
    status: 401,
    headers: { 'www-authenticate': `Digest realm="r", qop="auth", ${rest}` },
  });
  const server = await serve({
    '/stale': ({ headers: { authorization } }) => {
      if (!authorization) return challenge('nonce="old"');
      return authorization.includes('nonce="new"') ? 'ok' : challenge('nonce="new", stale=TRUE');
    },
    '/wrong': challenge('nonce="n"'),
  });
  const { text, failure } = fetcherWith();
  const http = { auth: { type: 'digest', username: USER, password: PASSWORD } };
  expect(await text(server.url('/stale'), http)).toBe('ok');
  await failure(server.url('/wrong'), http);
  expect(server.requests.filter(({ url }) => url === '/wrong')).toHaveLength(2);
});

describe('an auth function', () => {
  test('is asked for each request, and again with the challenge when refused', async () => {
    const refusal = { status: 401, headers: { 'www-authenticate': 'Vendor error="expired"' } };
    const server = await serve({
      '/feed': redirect('/real?page=1'),
      '/real': ({ headers }) => (headers.authorization === 'Vendor fresh' ? 'ok' : refusal),
    });
    const auth = vi.fn(({ challenge }) => (challenge === undefined ? 'Vendor cached' : 'Vendor fresh'));
    expect(await fetcherWith().text(server.url(), { auth })).toBe('ok');
    expect(auth.mock.calls.map(([{ method, url, challenge }]) => [method, url, challenge])).toEqual([
      ['GET', server.url(), undefined],
      ['GET', server.url('/real?page=1'), undefined],
      ['GET', server.url('/real?page=1'), 'Vendor error="expired"'],
    ]);
  });

  test.each([
    ['throws', () => Promise.reject(new TypeError('no token for hunter2')), 'threw (TypeError)'],
    ['returns nothing', () => undefined, 'must return'],
    ['returns two lines', () => 'Vendor hunter2\r\nx-more: 1', 'must return'],
  ])('that %s fails the fetch before any request', async (_name, auth, message) => {
    const server = await serve({ '/feed': 'ok' });
    const error = await fetcherWith().failure(server.url(), { auth });
    expect(error).toMatchObject({ code: 'auth', message: expect.stringContaining(message) });
    expect(error.message).not.toContain('hunter2');
    expect(server.requests).toEqual([]);
  });

  test('that hangs is under the deadline, and told so', async () => {
    const server = await serve({ '/feed': 'ok' });
    const auth = vi.fn(() => new Promise(() => {}));
    expect(await fetcherWith().failure(server.url(), { auth, timeoutMs: 50 })).toMatchObject({ code: 'timeout' });
    expect(auth.mock.calls[0][0].signal.aborted).toBe(true);
  });
});

test('403 is an auth error only where credentials were sent', async () => {
  const server = await serve({ '/feed': { status: 403 } });
  const { failure } = fetcherWith();
  const errors = await Promise.all([
    failure(server.url(), { headers: { 'user-agent': 'mine' } }),
    failure(server.url(), { auth: { type: 'bearer', token: 'abcdef' } }),
    failure(server.url(), { headers: { 'X-Api-Key': 'abcdef' } }),
    failure(server.url('/feed?token=abcdef')),
  ]);
  expect(errors.map(({ code }) => code)).toEqual(['http', 'auth', 'auth', 'auth']);
});
