// What servers receive from a source whose list others may edit. test/core/origins.test.ts has the rules one by one.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { createFeedList } from '../../src/feeds/index.js';
import { connectionToStore } from '../../src/kafka/connection.js';
import { listLogOf } from '../../src/kafka/list-log.js';
import { createLog } from '../../src/runtime/log.js';
import { cli, folderWith } from '../cli/harness.js';
import { makeCertificates } from '../fetch/servers/certificates.js';
import { sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, item, quiet, rss, serve } from '../support/feeds.js';
import { ONLY_TASK } from './links.js';
import { pollAndStop, sourceOf } from './sources.js';

const TOKEN = 'x7Kq29fLm3Zp81Qw';
const auth = { type: 'bearer', token: TOKEN };
const common = { tasks: ONLY_TASK, kafka: { offsetsTopic: { partitions: 1 } } };

async function rig() {
  const name = uniqueName();
  const kafka = { brokers: sharedBrokers(), ...common.kafka };
  const [home, other] = [await serve({ '*': feedOf('a') }), await serve({ '*': feedOf('a') })];
  /** Writes entries as any client of the topic can, with no check. */
  async function store(entries) {
    const log = listLogOf(connectionToStore(name, { kafka, log: createLog(quiet) }));
    await log.write(
      new Map(Object.entries(entries).map(([key, entry]) => [`feed/${key}`, JSON.stringify({ v: 1, ...entry })])),
    );
    await log.close();
  }
  return { name, kafka, home, other, store };
}

const paths = ({ requests }) => requests.map(({ url }) => url).sort();
const outcomes = (source) =>
  Object.fromEntries(source.status().feeds.map(({ id, lastError }) => [id, lastError?.code ?? 'ok']));

test("the config's credentials reach its origins, and no other by an entry, a redirect, an older page or an article", async () => {
  const { name, home, other, store } = await rig();
  home.routes['/moved'] = { status: 302, headers: { location: other.url('/redirected') } };
  home.routes['/paged'] = rss(
    `<atom:link rel="next" href="${other.url('/older')}"/>${item('b', `<title>b</title><link>${other.url('/article')}</link>`)}`,
  );
  other.routes['/locked'] = { status: 401 };
  const feeds = {
    plain: { url: other.url('/plain') },
    locked: { url: other.url('/locked') },
    profile: { url: other.url('/profile'), profile: 'partner' },
    proxy: { url: home.url('/proxy'), http: { proxy: other.origin } },
    host: { url: home.url('/host'), http: { headers: { host: 'other.test' } } },
    moved: { url: home.url('/moved'), profile: 'partner' },
    paged: { url: home.url('/paged'), profile: 'partner', startFrom: 'archive', transform: 'fullArticle' },
  };
  await store(Object.fromEntries(Object.entries(feeds).map(([id, feed]) => [id, { feed: { id, ...feed } }])));
  const http = { auth, headers: { cookie: `session=${TOKEN}` } };
  const profiles = { partner: { query: { k: TOKEN } } };
  const { results } = await pollAndStop(name, { ...common, feeds: [], http, profiles, origins: [home.origin] });

  expect(paths(other)).toEqual(['/article', '/locked', '/older', '/plain', '/redirected']);
  expect(JSON.stringify([other.requests, results.map(({ error }) => error?.message)])).not.toContain(TOKEN);
  expect(paths(home)).toEqual([`/moved?k=${TOKEN}`, `/paged?k=${TOKEN}`]);
  for (const { headers } of home.requests)
    expect(headers).toMatchObject({ authorization: `Bearer ${TOKEN}`, ...http.headers });
  const errors = Object.fromEntries(
    results.flatMap(({ url, error }) => (error ? [[new URL(url).pathname, `${error.code} ${error.message}`]] : [])),
  );
  expect(errors).toEqual({
    '/locked': expect.stringMatching(`^auth .*add origins: \\['${other.origin}'] to the config`),
    '/profile': expect.stringMatching(`^config .*add origins: \\['${other.origin}'] to profiles.partner`),
    '/proxy': expect.stringMatching(/^config .*http\.proxy/),
    '/host': expect.stringMatching(/^config .*http\.headers\.host/),
  });
});

test('a client certificate is shown only at the origins of the config', async () => {
  const { name, store } = await rig();
  const { ca, server, client } = makeCertificates();
  const shown = {};
  const listen = async (path) => {
    const site = createServer(
      { ...server, ca, requestCert: true, rejectUnauthorized: false },
      ({ socket }, response) => {
        shown[path] = socket.authorized;
        response.end(feedOf('a'));
      },
    ).listen(0, '127.0.0.1');
    await once(site, 'listening');
    onTestFinished(() => void site.close());
    return `https://127.0.0.1:${site.address().port}`;
  };
  const [home, other] = [await listen('home'), await listen('other')];
  await store({ [`${home}/`]: { feed: {} }, [`${other}/`]: { feed: {} } });
  await pollAndStop(name, { ...common, feeds: [], http: { tls: { ca, ...client } }, origins: [home] });
  expect(shown).toEqual({ home: true, other: false });
});

test("neither an entry nor an update sends a feed's own secrets another way", async () => {
  const { name, home, other, store } = await rig();
  const [login, token] = [
    { url: home.url('/login'), http: { auth } },
    { url: home.url(`/token?u=${TOKEN}`), secretParams: ['u'] },
  ];
  const disguised = { ...login, publicUrl: other.url('/stand-in') };
  const given = { moved: login, disguised, proxied: token, shown: token, kept: token, labelled: token };
  const source = sourceOf(name, { ...common, feeds: Object.entries(given).map(([id, feed]) => ({ id, ...feed })) });
  await source.pollOnce();
  await expect(source.updateFeed('moved', { url: other.url() })).rejects.toThrow(/for another origin/);

  const entry = (id, inline, options) => ({
    [id]: {
      feed: { id, url: home.url('/token'), secretParams: ['u'], ...options },
      inline: [inline],
      config: 'changed',
    },
  });
  await store({
    ...entry('moved', 'http', { url: other.url() }),
    ...entry('disguised', 'http', { url: disguised.publicUrl }),
    ...entry('proxied', 'url', { http: { proxy: other.origin } }),
    ...entry('shown', 'url', { secretParams: [] }),
    ...entry('kept', 'url', { echoedSecrets: 'keep' }),
    ...entry('labelled', 'url', { labels: { a: 'b' } }),
  });
  // An innocent change must not make the stored options this process's own.
  for (const id of ['disguised', 'proxied', 'shown', 'kept']) {
    await expect(source.updateFeed(id, { labels: { a: 'b' } })).rejects.toThrow(
      /was not given with the feed's secrets/,
    );
  }
  await source.pollOnce();
  expect(outcomes(source)).toEqual({
    ...Object.fromEntries(Object.keys(given).map((id) => [id, 'config'])),
    labelled: 'ok',
  });
  expect(other.requests).toEqual([]);
  expect(JSON.stringify(source.status())).not.toContain(TOKEN);

  await source.updateFeed('proxied', { http: { proxy: other.origin } });
  await source.pollOnce('proxied');
  expect(paths(other)).toContain(token.url);
});

test('a caller that has the config is refused at once', async () => {
  const { name, kafka, home, other } = await rig();
  const profiles = { partner: { query: { k: TOKEN } } };
  const config = { name, topic: name, kafka, profiles, feeds: [{ url: home.url('/a'), profile: 'partner' }] };
  const [near, far] = [home, other].map(({ url }) => ({ url: url('/b'), profile: 'partner' }));
  const line = `add origins: ['${other.origin}'] to profiles.partner`;
  const list = createFeedList({ ...config, logger: quiet });
  onTestFinished(() => list.close());
  await list.addFeed(other.url('/c'));
  for (const caller of [list, sourceOf(name, config)]) {
    await expect(async () => caller.addFeed(far)).rejects.toThrow(line);
    await expect(caller.setFeeds([far])).rejects.toThrow(line);
    await expect(caller.updateFeed(other.url('/c'), { profile: 'partner' })).rejects.toThrow(line);
  }
  const cwd = folderWith({ 'c.json': JSON.stringify({ name, kafka, profiles, origins: [home.origin] }) });
  const imported = await cli(['feeds', 'import', '-', '--config', 'c.json'], {
    cwd,
    stdin: JSON.stringify([near, far]),
  });
  expect(imported).toMatchObject({ code: 1, stdout: expect.stringContaining(`${line}\nImported 1 feed`) });
});
