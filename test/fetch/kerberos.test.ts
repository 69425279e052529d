import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { run, scratchFolder } from '../support/commands.js';
import { feedOf } from '../support/feeds.js';
import { fetcherWith } from './harness.js';
import { startApache } from './servers/apache.js';
import { USER } from './servers/daemon.js';
import { REALM, startKdc } from './servers/kdc.js';
import { startSquid } from './servers/squid.js';

const DOCUMENT = feedOf('ba');
const auth = { type: 'negotiate' };
let kdc;
let apache;

beforeAll(async () => {
  kdc = await startKdc();
  apache = await startApache(DOCUMENT, kdc);
});
afterEach(() => vi.unstubAllEnvs());
afterAll(() => Promise.all([kdc?.stop(), apache?.stop()]));

function useTickets(cache, keytab = '/nonexistent') {
  vi.stubEnv('KRB5_CONFIG', kdc.configFile);
  vi.stubEnv('KRB5CCNAME', cache);
  vi.stubEnv('KRB5_CLIENT_KTNAME', keytab);
}

describe('Negotiate', () => {
  test.each([
    ['a ticket from kinit', () => useTickets(kdc.kinit()), auth],
    ['a keytab', () => useTickets(kdc.emptyCache(), kdc.keytab(USER)), auth],
    ['a named principal', () => useTickets(kdc.kinit()), { ...auth, principal: `${USER}@${REALM}` }],
  ])('logs in to Apache with %s', async (_name, prepare, auth) => {
    prepare();
    const { get, failure } = fetcherWith();
    for (const _ of [1, 2]) {
      const { body, promoted } = await get(apache.url('/negotiate/feed'), { auth, promoteHeaders: ['x-user'] });
      expect([String(body), promoted['x-user']]).toEqual([DOCUMENT, `${USER}@${REALM}`]);
    }
    expect((await failure(apache.url('/negotiate/feed'))).message).toContain('Negotiate)');
  });

  test.each([
    ['no ticket', () => useTickets(kdc.emptyCache())],
    ['a wrong password', () => useTickets(kdc.emptyCache(), kdc.keytab('retired'))],
  ])('says what to do with %s', async (_name, prepare) => {
    prepare();
    const error = await fetcherWith().failure(apache.url('/negotiate/feed'), { auth });
    expect(error).toMatchObject({ code: 'auth', message: expect.stringMatching(/HTTP@localhost failed.*kinit/) });
  });

  test('a ticket for another service is refused', async () => {
    useTickets(kdc.kinit());
    const http = { auth: { ...auth, service: 'kafka@127.0.0.1' } };
    expect(await fetcherWith().failure(apache.url('/negotiate/feed'), http)).toMatchObject({
      code: 'auth',
      status: 401,
    });
  });

  test('logs in to Squid, and through it', async () => {
    useTickets(kdc.kinit());
    const squid = await startSquid({ schemes: ['negotiate'], kdc });
    onTestFinished(squid.stop);
    const { text, failure } = fetcherWith();
    for (const tunnel of [false, true]) {
      const proxy = { url: squid.url, tunnel };
      expect(await text(apache.url('/negotiate/feed'), { auth, proxy: { ...proxy, auth } })).toBe(DOCUMENT);
      expect(await failure(apache.url('/feed'), { proxy })).toMatchObject({ code: 'auth', status: 407 });
    }
  });

  test('a bundle builds without the kerberos package, and says how to get it', async () => {
    const outfile = join(scratchFolder(), 'bundle.cjs');
    await build({ entryPoints: ['test/fetch/fetch-once.ts'], bundle: true, platform: 'node', outfile });
    const { stdout } = await run(process.execPath, [outfile, apache.url('/negotiate/feed'), JSON.stringify({ auth })]);
    expect(stdout).toMatch(/^auth: .*npm install --save-exact kerberos.* && npm rebuild kerberos/);
  });
});
