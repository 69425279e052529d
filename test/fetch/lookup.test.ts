import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { createLookups } from '../../src/fetch/lookup.js';
import { watchResolverConfig } from '../../src/fetch/resolver-config.js';
import { fetcherWith, listen, PUBLIC } from './harness.js';
import { serverFolder } from './servers/daemon.js';
import { startDnsmasq } from './servers/dnsmasq.js';

const SERVFAIL = 2;
const FROM_SYSTEM = '127.0.9.9';
const OK = 'HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok';

/** Stands for a zone's own name server, which gives only an error or no answer at all. */
async function brokenServer(code) {
  const socket = createSocket('udp4', (query, { port, address }) => {
    query.writeUInt16BE(0x8180 | code, 2);
    if (code) socket.send(query, port, address);
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  return { socket, port: socket.address().port };
}

let dns;
let later;
let silent;
let failing;

beforeAll(async () => {
  [silent, failing] = [await brokenServer(), await brokenServer(SERVFAIL)];
  dns = await startDnsmasq([
    'host-record=site.test,127.0.0.2,300',
    'host-record=fleeting.test,127.0.0.2,0',
    'host-record=both.test,127.0.0.2,::1,300',
    'host-record=six.test,::1,300',
    'host-record=wiki.one.test,127.0.1.1',
    'host-record=wiki.two.test,127.0.1.2',
    'host-record=news.two.test,127.0.1.3',
    'host-record=site.test.two.test,127.0.1.4',
    'host-record=a.half.test,127.0.1.5',
    'cname=alias.test,site.test,10',
    'address=/many.test/127.0.0.2',
    `server=/dead.test/half.test/127.0.0.1#${silent.port}`,
    `server=/failing.test/127.0.0.1#${failing.port}`,
  ]);
  later = await startDnsmasq(['address=/test/127.0.0.1', 'local-ttl=300']);
});
afterAll(async () => {
  await Promise.all([dns?.stop(), later?.stop()]);
  for (const { socket } of [silent, failing]) socket.close();
});

/** Lookups on a system whose `/etc` has these files. After `move`, DNS gives 127.0.0.1 for every name. */
function systemWith(files = {}, servers = [dns.address]) {
  const { folder, write } = serverFolder();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  write({ 'resolv.conf': '', ...files });
  const system = vi.fn(async () => [{ address: FROM_SYSTEM, family: 4 }]);
  const lookups = createLookups(watchResolverConfig(folder), system, servers);
  return {
    write,
    system,
    network: { ...lookups, isPublic: (address) => address === PUBLIC },
    find: async (host) => (await lookups.lookup(host)).map(({ address }) => address).join(),
    move: () => servers.fill(later.address),
  };
}

const SEARCH = { 'resolv.conf': '# ours\ndomain old.test\nsearch one.test two.test\n' };
const CLUSTER = { 'resolv.conf': 'search one.test two.test\noptions timeout:2 ndots:5\n' };
const HOSTS = {
  hosts: '127.0.2.1 other Site.Test # both.test\n#127.0.2.2 six.test\n::1\tsite.test\nnonsense six.test',
};

test.each([
  ['both.test', {}, '127.0.0.2,::1'],
  ['six.test', {}, '::1'],
  ['alias.test', {}, '127.0.0.2'],
  ['a.half.test', {}, '127.0.1.5'],
  ['site.test', HOSTS, '127.0.2.1,::1'],
  ['both.test', HOSTS, '127.0.0.2,::1'],
  ['six.test', HOSTS, '::1'],
  ['wiki', SEARCH, '127.0.1.1'],
  ['news', SEARCH, '127.0.1.3'],
  ['site.test', SEARCH, '127.0.0.2'],
  ['site.test', CLUSTER, '127.0.1.4'],
  ['site.test.', CLUSTER, '127.0.0.2'],
  ['six.test', CLUSTER, '::1'],
  ['wiki', { 'resolv.conf': 'search failing.test two.test' }, '127.0.1.2'],
  ['unknown.test', SEARCH, FROM_SYSTEM],
  ['site.test', { 'nsswitch.conf': 'hosts: files mdns4_minimal [NOTFOUND=return] dns' }, '127.0.0.2'],
  ['site.test', { 'nsswitch.conf': 'hosts: files nis # dns' }, FROM_SYSTEM],
  ['site.test', { ...HOSTS, 'nsswitch.conf': 'hosts: dns files' }, FROM_SYSTEM],
])('%s with %j is %s', async (host, files, expected) => {
  expect(await systemWith(files).find(host)).toBe(expected);
});

test('the environment overrides resolv.conf', async () => {
  onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv('LOCALDOMAIN', 'two.test');
  vi.stubEnv('RES_OPTIONS', 'ndots:2');
  const { find } = systemWith(SEARCH);
  expect([await find('wiki'), await find('site.test')]).toEqual(['127.0.1.2', '127.0.1.4']);
});

test('an answer is remembered for its shortest TTL', async () => {
  const { find, move } = systemWith();
  const all = () => Promise.all(['fleeting.test', 'alias.test', 'site.test'].map(find));
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  await all();
  move();
  for (const [seconds, ...endings] of [
    [9, 1, 2, 2],
    [10, 1, 1, 2],
    [299, 1, 1, 2],
    [300, 1, 1, 1],
  ]) {
    clock.mockReturnValue(seconds * 1000);
    expect(await all()).toEqual(endings.map((ending) => `127.0.0.${ending}`));
  }
});

test('a change to the files counts at once', async () => {
  const { find, write } = systemWith();
  expect(await find('site.test')).toBe('127.0.0.2');
  write({ hosts: '127.0.2.1 site.test' });
  expect(await find('site.test')).toBe('127.0.2.1');
});

test('names whose server is dead hold up no others', async () => {
  const { find, system } = systemWith();
  const settled = vi.fn();
  for (let n = 0; n < 10; n++) find(`${n}.dead.test`).then(settled, settled);
  const found = await Promise.all(Array.from({ length: 40 }, (_, n) => find(`${n}.many.test`)));
  expect(found).toEqual(Array(40).fill('127.0.0.2'));
  await expect(find('a.failing.test')).rejects.toMatchObject({ code: 'ESERVFAIL' });
  expect([settled.mock.calls, system.mock.calls]).toEqual([[], []]);
});

test('where the system decides, names that it hangs on take one of its threads', async () => {
  const { find, system } = systemWith({ 'nsswitch.conf': 'hosts: dns files' });
  system.mockImplementation((host) => (host === 'site.test' ? [{ address: FROM_SYSTEM }] : new Promise(() => {})));
  for (const name of 'abc') void find(`${name}.failing.test`);
  await vi.waitFor(() => expect(system).toHaveBeenCalled(), { timeout: 20_000 });
  expect(await find('site.test')).toBe(FROM_SYSTEM);
  expect(system).toHaveBeenCalledTimes(2);
});

test('a name server that fails is passed over for the next', async () => {
  expect(await systemWith({}, [`127.0.0.1:${failing.port}`, dns.address]).find('site.test')).toBe('127.0.0.2');
});

test.each([
  [true, 'ok'],
  [false, 'blocked'],
])('a refused address is looked up and checked again (private networks: %s)', async (allowPrivateNetworks, outcome) => {
  const server = await listen((socket) => socket.once('data', () => socket.end(OK)));
  const { find, move, network } = systemWith();
  expect(await find('site.test')).toBe(PUBLIC);
  move();
  const fetched = fetcherWith({ network }).text(`http://site.test:${server.port}/`, { allowPrivateNetworks });
  expect(await fetched.catch(({ code }) => code)).toBe(outcome);
});

test('an address that gives no connection before the deadline is forgotten', async () => {
  const proxy = await listen((socket) => socket.resume());
  const { find, move, network } = systemWith();
  await find('site.test');
  move();
  const http = { proxy: { url: proxy.url(''), resolve: 'local' }, timeoutMs: 200 };
  expect(await fetcherWith({ network }).failure('http://site.test/', http)).toMatchObject({ code: 'timeout' });
  expect(await find('site.test')).toBe('127.0.0.1');
});
