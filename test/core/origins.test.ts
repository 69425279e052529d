// What a stored feed may have, without a network. test/kafka/origins.test.ts shows what servers then receive.
import { expect, test } from 'vitest';
import { confineFeed, resolveAddedFeed, resolveConfig } from '../../src/config/resolve.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { feedOf, serve } from '../support/feeds.js';
import { rig } from './rig.js';

const TOKEN = 'x7Kq29fLm3Zp81Qw';
const auth = { type: 'bearer', token: TOKEN };
const [HOME, ELSEWHERE] = ['https://home.test', 'https://else.test'];

function stored(config, feed) {
  const adapters = { sink: createMemorySink(), offsetStore: createMemoryOffsetStore() };
  const { settings, feeds } = resolveConfig({ feeds: [], ...adapters, ...config });
  const added = resolveAddedFeed(feed, settings);
  const configured = feeds.find(({ key }) => key === added.key);
  return confineFeed(added, settings, configured);
}

test.each([
  ['https://a.test', 'https://A.test:443/feed', true],
  ['https://a.test/', 'http://a.test/feed', false],
  ['http://a.test', 'https://a.test/feed', true],
  ['http://a.test:8080', 'https://a.test:8080/feed', false],
  ['https://a.test', 'https://a.test:8443/feed', false],
  ['https://a.test', 'https://www.a.test/feed', false],
  ['https://a.test', 'https://a.test@b.test/feed', false],
  ['https://bücher.test', 'https://xn--bcher-kva.test/feed', true],
  ['http://[::1]:81', 'http://[0::1]:81/feed', true],
  ['https://*.a.test', 'https://x.a.test/feed', true],
  ['https://*.a.test', 'https://x.y.a.test/feed', true],
  ['https://*.a.test:8443', 'https://x.a.test:8443/feed', true],
  ['https://*.a.test', 'https://a.test/feed', false],
  ['https://*.a.test', 'https://xa.test/feed', false],
  ['https://*.a.test', 'https://x.aXtest/feed', false],
  ['https://*.a.test', 'https://x.a.test.b.test/feed', false],
  ['https://*.a.test', 'https://b.test/.a.test', false],
  ['https://*.a.test', 'https://b.test\\@x.a.test/', false],
  ['https://*.a.test', 'https://x.a.test:8443/feed', false],
  ['https://*.a.test', 'http://x.a.test/feed', false],
])('whether %s names %s: %s', (origin, url, isNamed) => {
  expect(stored({ http: { auth }, origins: [origin] }, url).http.auth).toBe(isNamed ? auth : undefined);
  if (origin.includes('*')) return;
  expect(stored({ http: { auth }, feeds: [origin] }, url).http.auth).toBe(isNamed ? auth : undefined);
});

test.each([
  '*',
  'a.test',
  'https://*',
  'https://*.',
  'https://*a.test',
  'https://a.*.test',
  'https://%2A',
  'https://*.0.0.1',
  'https://a.test/feed',
  'https://u@a.test',
  'ftp://a.test',
])('%s is no origin', (origin) => {
  expect(() => stored({ origins: [origin], profiles: { p: { origins: [origin] } } }, HOME)).toThrow(
    /profiles\.p\.origins\[0\]: must be an origin.*\n {2}origins\[0\]: must be an origin/,
  );
});

const login = { username: 'ann', password: TOKEN };
test.each([
  ...['basic', 'digest', 'ntlm'].map((type) => [type, { auth: { type, ...login } }]),
  ['bearer', { auth }],
  ['negotiate', { auth: { type: 'negotiate' } }],
  ['a function', { auth: () => TOKEN }],
  ['a cookie', { headers: { Cookie: 'a=b' } }],
  ['a key', { headers: { 'X-Api-Key': 'abc' } }],
  ['a password that reads like words', { headers: { 'X-Partner': 'open-sesame' } }],
  ['a token in a common header', { headers: { Referer: `${HOME}/?token=${TOKEN}` } }],
])('%s goes only where the config uses it', (_, http) => {
  const source = { http, feeds: [`${HOME}/a`] };
  expect(stored(source, `${HOME}/b`).http).toEqual(http);
  const other = stored(source, { url: ELSEWHERE, labels: { a: 'b' } });
  expect([other.http.auth, { ...other.http.headers }, other.secrets.isEmpty]).toEqual([undefined, {}, true]);

  const profiles = { profiles: { p: { http } }, feeds: [{ url: `${HOME}/a`, profile: 'p' }, ELSEWHERE] };
  expect(stored(profiles, { url: `${HOME}/b`, profile: 'p' }).http).toEqual(http);
  expect(() => stored(profiles, { url: ELSEWHERE, profile: 'p' })).toThrow(
    `add origins: ['${ELSEWHERE}'] to profiles.p`,
  );
});

test('a feed elsewhere keeps all that is no credential, the proxy with its login, and credentials of its own', () => {
  const headers = { 'User-Agent': 'news-importer/1.0', 'X-Team': 'news' };
  const http = { headers, timeoutMs: 5, proxy: `http://ann:${TOKEN}@proxy.test`, tls: { minVersion: 'TLSv1.3' } };
  const config = { http: { ...http, auth }, profiles: { slow: { pollIntervalMs: 1e6 } } };
  expect(stored(config, { url: ELSEWHERE, profile: 'slow' }).http).toEqual(http);
  expect(stored(config, { url: ELSEWHERE, http: { auth } }).http).toEqual(config.http);
});

test('a feed of the config names its origin only for the credentials that it sends', () => {
  const http = { auth, headers: { Cookie: 'a=b', Authorization: `Token ${TOKEN}` } };
  const sent = (feed) => stored({ http, feeds: [feed] }, `${HOME}/b`).http;
  expect(sent({ url: HOME, http: { auth: false } })).toEqual({ headers: http.headers });
  expect(sent('https://bob:other@home.test')).toEqual({ headers: { Cookie: 'a=b' } });
  expect(sent({ url: HOME, http: { headers: { cookie: 'c=d' } } })).toEqual({ auth, headers: {} });
});

test('each feed of the config counts, also beside others at its host', () => {
  const profiles = { p: { query: { k: TOKEN } } };
  const feeds = [
    'https://bob:other@home.test/a',
    `${HOME}/b`,
    'http://home.test/c',
    { url: `${HOME}/d`, profile: 'p' },
  ];
  const config = { http: { auth }, profiles, feeds };
  expect(stored({ ...config, feeds: feeds.slice(0, 2) }, HOME).http.auth).toBe(auth);
  expect(stored(config, 'http://home.test').http.auth).toBe(auth);
  expect(stored(config, { url: HOME, profile: 'p' }).url).toContain(TOKEN);
});

test("a profile's origins replace the source's, and are not for the source's credentials", () => {
  const query = { k: TOKEN };
  const config = { http: { auth }, origins: [HOME], profiles: { p: { query, origins: [ELSEWHERE] }, q: { query } } };
  const feed = stored(config, { url: ELSEWHERE, profile: 'p' });
  expect([feed.url, feed.http.auth]).toEqual([`${ELSEWHERE}/?k=${TOKEN}`, undefined]);
  expect(stored(config, { url: HOME, profile: 'q' })).toMatchObject({ url: `${HOME}/?k=${TOKEN}`, http: { auth } });
  expect(() => stored(config, { url: HOME, profile: 'p' })).toThrow(/profiles\.p/);
  expect(() => stored(config, { url: ELSEWHERE, profile: 'q' })).toThrow(/profiles\.q/);
});

test.each([
  ['http.proxy', { http: { proxy: 'http://proxy.test' } }],
  ['http.proxy', { http: { proxy: false } }],
  ['http.tls.rejectUnauthorized', { http: { tls: { rejectUnauthorized: false } } }],
  ['http.tls.pin', { http: { tls: { pin: 'ab'.repeat(32) } } }],
  ['http.headers.host', { http: { headers: { HOST: 'b.test' } } }],
  ['http.headers.x-forwarded-host', { http: { headers: { 'X-Forwarded-Host': 'b.test' } } }],
  ['echoedSecrets', { echoedSecrets: 'keep' }],
])('a stored %s cannot divert credentials', (path, options) => {
  const feed = { url: `${HOME}/b`, ...options };
  const refusal = `feed.${path}: a stored feed cannot`;
  expect(() => stored({ http: { auth }, origins: [HOME] }, feed)).toThrow(refusal);
  expect(() =>
    stored({ profiles: { p: { query: { k: TOKEN }, origins: [HOME] } } }, { ...feed, profile: 'p' }),
  ).toThrow(refusal);

  // Nor can a profile that is meant for other feeds.
  const config = { http: { auth }, feeds: [HOME], profiles: { p: options, q: { ...options, origins: [HOME] } } };
  expect(() => stored(config, { url: feed.url, profile: 'p' })).toThrow(/to profiles\.p/);
  expect(stored(config, { url: feed.url, profile: 'q' }).settings).toMatchObject({ http: { auth } });
  // It may be as the config has it there, and anything where no credentials go.
  expect(stored({ http: { auth }, feeds: [{ ...options, url: HOME }] }, feed).http.auth).toBe(auth);
  expect(stored({ http: { auth } }, feed).http.auth).toBeUndefined();
});

test("a stored feed cannot use the process's Kerberos ticket", () => {
  const auth = { type: 'negotiate', service: 'HTTP@home.test' };
  expect(() => stored({}, { url: ELSEWHERE, http: { auth } })).toThrow(/http\.auth.*Kerberos/);
  expect(() => stored({}, { url: HOME, http: { proxy: { url: ELSEWHERE, auth } } })).toThrow(/http\.proxy.*Kerberos/);
  expect(stored({ feeds: [{ url: HOME, http: { auth } }] }, { url: `${HOME}/b`, http: { auth } }).http).toEqual({
    auth,
  });
});

test('a stored feed cannot loosen allowPrivateNetworks: false', () => {
  const [open, closed] = [{ allowPrivateNetworks: true }, { allowPrivateNetworks: false }];
  const config = { http: closed, profiles: { inside: { http: open, origins: [HOME] } } };
  expect(() => stored(config, { url: HOME, http: open })).toThrow(/allowPrivateNetworks: a stored feed cannot loosen/);
  expect(() => stored(config, { url: HOME, http: { proxy: 'http://proxy.test' } })).toThrow(/feed\.http\.proxy/);
  expect(() => stored(config, { url: ELSEWHERE, profile: 'inside' })).toThrow(/to profiles\.inside/);
  expect(stored(config, { url: HOME, profile: 'inside' }).http).toEqual(open);
  expect(() => stored({ profiles: { p: { http: closed } } }, { url: HOME, profile: 'p', http: open })).toThrow(
    /loosen/,
  );
  expect(() => stored({ feeds: [{ url: HOME, http: closed }] }, HOME)).toThrow(/loosen/);

  const inside = { http: closed, feeds: [{ id: 'a', url: HOME, http: open }] };
  expect(stored(inside, { id: 'a', url: `${HOME}/moved`, http: open }).http).toEqual(open);
  expect(() => stored(inside, { id: 'a', url: ELSEWHERE, http: open })).toThrow(/loosen/);
});

test("where no list is stored, a host's calls count as its config, but a new URL alone takes no credentials along", async () => {
  const { open, url, requests } = await rig({ '*': feedOf('a') });
  const other = await serve({ '*': feedOf('a') });
  const source = open({ feeds: [], http: { auth }, profiles: { p: { query: { k: TOKEN } } } });
  await source.addFeed({ url: url(), profile: 'p' });
  await source.pollOnce();
  expect(requests).toMatchObject([{ url: `/feed?k=${TOKEN}`, headers: { authorization: `Bearer ${TOKEN}` } }]);

  const http = { headers: { cookie: 'a=b' } };
  await source.setFeeds([{ id: 'own', url: url(), http }]);
  await expect(source.updateFeed('own', { url: other.url() })).rejects.toThrow(/for another origin/);
  await source.updateFeed('own', { url: other.url(), http });
  await source.pollOnce();
  expect(other.requests).toMatchObject([{ headers: { cookie: 'a=b' } }]);
});

test('a Host that the config has does not let a second one through', () => {
  const config = { http: { auth }, feeds: [{ url: HOME, http: { headers: { host: 'a.test' } } }] };
  const headers = { Host: 'b.test', host: 'a.test' };
  expect(() => stored(config, { url: `${HOME}/b`, http: { headers } })).toThrow(/http\.headers\.host/);
});
