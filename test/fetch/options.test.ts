import { describe, expect, test } from 'vitest';
import { mergeHttp } from '../../src/config/http.js';
import { httpSchema } from '../../src/config/http-schema.js';
import { problemsOf } from '../../src/config/problems.js';
import { createProxyChooser, parseNoProxy } from '../../src/fetch/proxy/choose.js';

const PEM = '-----BEGIN CERTIFICATE-----';

test.each([
  [{ timeout: 1 }, '', 'timeout'],
  [{ timeoutMs: 2 ** 31 }, 'timeoutMs', 'at most 2147483647'],
  [{ maxBytes: 0 }, 'maxBytes', 'a number above 0'],
  [{ headers: { 'x-a': 'hunter2\r\nx-b: 1' } }, 'headers.x-a', 'line break'],
  [{ headers: { 'Authorization: hunter2': '' } }, 'headers', 'not a header name'],
  [{ headers: { 'If-None-Match': 'hunter2' } }, 'headers.If-None-Match', 'set by the source'],
  [{ headers: { 'x-a': undefined } }, 'headers.x-a', 'string'],
  [{ auth: 'hunter2' }, 'auth', 'a function or false'],
  [{ auth: { type: 'hunter2' } }, 'auth.type', 'digest'],
  [{ auth: { type: 'ntlm', username: 'u' } }, 'auth.password', 'string'],
  [{ auth: { type: 'basic', username: 'u:hunter2', password: '' } }, 'auth.username', 'colon'],
  [{ auth: { type: 'bearer', token: 'hunter2\n' } }, 'auth.token', 'line break'],
  [{ auth: { type: 'negotiate', password: 'hunter2' } }, 'auth', 'password'],
  [{ tls: { ca: '/etc/ca.pem' } }, 'tls.ca', 'not its name'],
  [{ tls: { cert: PEM } }, 'tls', 'go together'],
  [{ tls: { pin: ['abcd'] } }, 'tls.pin[0]', 'fingerprint'],
  [{ tls: { maxVersion: 'TLSv1.1' } }, 'tls', 'below minVersion'],
  [{ proxy: 'u:hunter2@proxy:3128' }, 'proxy', 'socks5://'],
  [{ proxy: true }, 'proxy', 'false'],
  [{ proxy: { url: 'http://proxy', port: 1 } }, 'proxy', 'port'],
  [{ proxy: { url: 'socks5://proxy', auth: { type: 'negotiate' } } }, 'proxy.auth', 'basic'],
  [{ conditional: { etag: 'no' } }, 'conditional.etag', 'true or false'],
  ...['Set-Cookie', 'www-authenticate', 'Authentication-Info', 'authorization', 'X-Auth-Token', 'x-api-key'].map(
    (name) => [{ promoteHeaders: [name] }, 'promoteHeaders[0]', 'cookie or credential'],
  ),
  [{ promoteHeaders: ['rss.change'] }, 'promoteHeaders[0]', 'rss.*'],
])('%j is refused at %j', (http, path, words) => {
  const problems = problemsOf(httpSchema, http, ['http']);
  expect(problems).toEqual([expect.stringContaining(`http.${path}`)]);
  expect(problems[0]).toContain(words);
  expect(problems[0]).not.toContain('hunter2');
});

test("a feed's options are laid over the source's", () => {
  const source = {
    timeoutMs: 5,
    allowPrivateNetworks: false,
    headers: { 'X-A': '1', 'X-B': '2' },
    auth: { type: 'negotiate' },
    tls: { ca: 'ca', cert: 'cert', key: 'key', passphrase: 'phrase' },
  };
  const feed = { allowPrivateNetworks: undefined, headers: { 'x-b': '3' }, auth: false, tls: { pfx: 'pfx' } };
  expect(mergeHttp(source, feed)).toStrictEqual({
    timeoutMs: 5,
    allowPrivateNetworks: false,
    headers: { 'x-a': '1', 'x-b': '3' },
    auth: false,
    tls: { ca: 'ca', pfx: 'pfx' },
  });
});

test.each([
  ['*', 'http://a.test', true],
  ['', 'http://a.test', false],
  ['b.test, A.test', 'http://www.a.test./', true],
  ['.a.test', 'http://a.test', true],
  ['*.a.test', 'http://www.a.test', true],
  ['a.test', 'http://nota.test', false],
  ['a.test:443', 'https://a.test', true],
  ['a.test:443', 'http://a.test', false],
  ['10.0.0.0/8 ::1', 'http://10.2.3.4', true],
  ['10.0.0.0/8 ::1', 'http://11.2.3.4', false],
  ['10.0.0.0/8 ::1', 'http://[::1]:8080', true],
  ['[fd00::1]:80', 'http://[fd00:0::1]', true],
  ['0.0.1', 'http://10.0.0.1', false],
])('NO_PROXY=%j for %s is %s', (list, url, bypassed) => {
  expect(parseNoProxy(list)(new URL(url))).toBe(bypassed);
});

describe('choosing a proxy', () => {
  const chosen = (env, url, option) => createProxyChooser(env)(new URL(url), option)?.url.host;

  test.each([
    [{ HTTP_PROXY: 'http://upper', http_proxy: 'lower:3128' }, 'http://a.test', undefined, 'lower:3128'],
    [{ HTTP_PROXY: 'http://plain' }, 'https://a.test', undefined, undefined],
    [{ HTTPS_PROXY: 'socks5://socks' }, 'https://a.test', undefined, 'socks'],
    [{ HTTP_PROXY: 'http://env', no_proxy: 'a.test' }, 'http://a.test', undefined, undefined],
    [{ HTTP_PROXY: 'http://env', NO_PROXY: '*' }, 'http://a.test', 'http://own', 'own'],
    [{ HTTP_PROXY: 'http://env' }, 'http://a.test', { url: 'http://own', noProxy: ['test'] }, undefined],
    [{ HTTP_PROXY: 'ftp://wrong' }, 'http://a.test', false, undefined],
  ])('%j for %s with %j', (env, url, option, host) => {
    expect(chosen(env, url, option)).toBe(host);
  });

  test('a wrong variable is named, not repeated', () => {
    expect(() => chosen({ HTTP_PROXY: 'ftp://u:hunter2@wrong' }, 'http://a.test')).toThrow(
      /^HTTP_PROXY is not (?!.*hunter2)/,
    );
  });
});
