import { once } from 'node:events';
import { createServer } from 'node:http';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { systemNetwork } from '../../src/fetch/network.js';
import { createRssSource } from '../../src/index.js';
import { denied, missedNews, requested, verified } from '../../src/push/lease.js';
import { Pings } from '../../src/push/pings.js';
import { until } from '../core/rig.js';
import { feedOf, item, rss } from '../support/feeds.js';
import { HOUR, names, pushRig, SECRET, scriptedHub } from './rig.js';

const DAY = 24 * HOUR;
const waitOf = (source) => Date.parse(source.status().feeds[0].nextPollAt) - Date.now();

/** The feed answers 304 to whoever has seen its document. */
function withEtag(routes) {
  const body = routes['/feed'];
  routes['/feed'] = ({ headers }) => (headers['if-none-match'] ? { status: 304 } : { body, headers: { etag: '"1"' } });
}

test('a restart subscribes nothing again, and takes pings for the old subscription', async () => {
  const { hub, subscribe, start, status, routes, publish, reaches } = await pushRig();
  withEtag(routes);
  await subscribe();
  const before = status();
  await start();
  expect(status()).toEqual(before);
  publish('ba');
  await hub.ping();
  await reaches('proven');
  await start();
  expect([status().state, hub.modes()]).toEqual(['proven', ['subscribe']]);
});

test.each([
  ['push', { push: undefined }],
  ["the feed's hub", { hub: false }],
])('finds the hub of an unchanged feed once %s is switched on', async (_, off) => {
  const { start, subscribe, routes, hub } = await pushRig();
  withEtag(routes);
  await start(off);
  await subscribe();
  expect(hub.modes()).toEqual(['subscribe']);
});

test('a feed with no hub is fetched whole once, and its quiet polls write nothing', async () => {
  const { start, routes, requests, saves, status } = await pushRig();
  routes['/feed'] = feedOf('a');
  withEtag(routes);
  const source = await start();
  await source.pollOnce();
  const written = saves.mock.calls.length;
  await source.pollOnce();
  expect(saves.mock.calls.length).toBe(written);
  await start();
  expect([requests.filter(({ headers }) => !headers['if-none-match']).length, status()]).toEqual([1, null]);
});

test('pollOnce alone subscribes to nothing', async () => {
  const { poll, hub, subscribe } = await pushRig();
  expect([await poll(), hub.requests]).toEqual([['a'], []]);
  await subscribe();
  expect(hub.modes()).toEqual(['subscribe']);
});

test.each([{}, { schedule: '0 0 1 1 *' }])(
  'renews from half the lease, with no poll, also after a restart: %j',
  async (config) => {
    const { hub, subscribe, open, front, requests } = await pushRig();
    hub.leaseSeconds = 4;
    await (await subscribe()).stop();
    const source = open(config);
    front.routes['*'] = (request, response) => void source.pushHandler(request, response);
    await source.start();
    const { expiresAt } = source.status().feeds[0].push;
    await until(() => hub.verified.length === 2);
    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(expiresAt) - 2000);
    await until(() => source.status().feeds[0].push.expiresAt > expiresAt);
    expect(hub.verified[1]).toEqual(hub.verified[0]);
    expect(requests.length).toBe(config.schedule ? 1 : 2);
  },
);

test('subscribes again under a new push.url or secret', async () => {
  const { hub, subscribe, push, start } = await pushRig();
  await subscribe();
  await start({ push: { ...push, url: `${push.url}/new` } });
  await until(() => hub.verified.length === 2);
  await start({ push: { ...push, secret: `${SECRET}!` } });
  await until(() => hub.verified.length === 3);
  expect(new Set(hub.verified.map(({ callback }) => callback)).size).toBe(3);
});

describe('between the polls of a cron schedule', () => {
  /** Subscribes, and then opens a source that does not poll. */
  async function restarted(config = () => ({})) {
    const rig = await pushRig();
    rig.hub.leaseSeconds = 2;
    await (await rig.subscribe()).stop();
    const source = rig.open({ schedule: '0 0 1 1 *', ...config(rig) });
    rig.front.routes['*'] = (request, response) => void source.pushHandler(request, response);
    return { ...rig, source, status: () => source.status().feeds[0].push };
  }

  test('a new secret subscribes again', async () => {
    const { source, hub, publish, sink } = await restarted(({ push }) => ({ push: { ...push, secret: `${SECRET}!` } }));
    await source.start();
    await until(() => hub.verified.at(-1).callback !== hub.verified[0].callback);
    publish('ba');
    await hub.ping();
    await until(() => sink.records.length === 2);
  });

  test.each([{ hub: false }, { http: { auth: { type: 'bearer', token: 'abc' } } }])(
    '%j ends the subscription',
    async (changes) => {
      const { source, hub, url, status } = await restarted();
      await source.start();
      await source.updateFeed(url(), changes);
      await until(() => hub.modes().includes('unsubscribe'));
      expect(status()).toBeNull();
    },
  );

  test('a resumed feed renews its lease', async () => {
    const { source, status } = await restarted();
    await source.pause();
    await source.start();
    await until(() => status().state === 'pending');
    await source.resume();
    await until(() => status().state === 'active');
  });
});

test('follows a changed topic and hub, and leaves a hub that is no longer named', async () => {
  const { hub, subscribe, routes, url, status } = await pushRig();
  const other = await scriptedHub();
  const source = await subscribe();
  const changeTo = async (head, requests) => {
    routes['/feed'] = feedOf('a', head);
    await source.pollOnce();
    await until(() => hub.verified.length + other.verified.length === requests);
  };
  await changeTo(names(hub.url, url('/new')), 3);
  await changeTo(names(other.url, url('/new')), 5);
  expect(status().hub).toBe(other.url);
  await changeTo('', 6);
  const calls = ({ verified }) => verified.map(({ mode, topic }) => `${mode} ${new URL(topic).pathname}`).sort();
  expect(calls(hub)).toEqual(['subscribe /feed', 'subscribe /new', 'unsubscribe /feed', 'unsubscribe /new']);
  expect([calls(other), status(), await other.ping()]).toEqual([['subscribe /new', 'unsubscribe /new'], null, 410]);
});

test('a topic that changes on every request is followed a few times only', async () => {
  const { hub, subscribe, routes, url, requests, reaches } = await pushRig();
  routes['/feed'] = () => feedOf('a', names(hub.url, url(`/${requests.length}`)));
  const source = await subscribe();
  for (let polls = 0; polls < 10; polls++) await source.pollOnce().then(() => reaches('active'));
  expect(hub.modes().filter((mode) => mode === 'subscribe').length).toBe(4);
});

test.each([false, true])('unsubscribes a removed feed, and subscribes when it is back (forget: %s)', async (forget) => {
  const { hub, subscribe, url, reaches } = await pushRig();
  const source = await subscribe();
  await source.removeFeed(url(), { forget });
  await until(() => hub.verified.length === 2);
  expect([await hub.ping(), (await hub.verify(hub.requests[0])).status]).toEqual([410, 404]);
  await source.addFeed(url());
  await until(() => hub.verified.length === 3);
  await reaches('active');
  expect([hub.modes(), await hub.ping()]).toEqual([['subscribe', 'unsubscribe', 'subscribe'], 202]);
});

test.each([
  ['refuses', () => ({ status: 500 }), /500/],
  ['denies', (form, hub) => hub.verify(form, { mode: 'denied' }).then(() => ({ status: 202 })), /denied/],
])(
  "a hub that %s shows in the status, is not asked again soon, and is not the feed's failure",
  async (_, answer, why) => {
    const { hub, start, reaches, events, status } = await pushRig();
    hub.answer = (form) => answer(form, hub);
    await start();
    await reaches('failed');
    const source = await start();
    await source.pollOnce();
    expect(source.status()).toMatchObject({ health: 'up', feeds: [{ lastError: null, consecutiveFailures: 0 }] });
    expect([status().state, hub.requests.length, events.feedError]).toEqual(['failed', 1, []]);
    expect(events.warning).toMatchObject([{ code: 'hub', message: expect.stringMatching(why) }]);
  },
);

test("a stop during a request is not the hub's failure", async () => {
  const { hub, start, status } = await pushRig();
  hub.answer = () => undefined;
  await start();
  await until(() => hub.requests.length === 1);
  await start();
  expect(status().state).toBe('pending');
});

test("a hub's Retry-After puts off the next request", async () => {
  const { hub, start, reaches, store } = await pushRig();
  hub.answer = () => ({ status: 503, headers: { 'retry-after': '7200' } });
  const source = await start();
  await reaches('failed');
  await source.stop();
  const [, dueAt] = /"dueAt":(\d+)/.exec([...store.values.values()].join());
  expect(dueAt - Date.now()).toBeCloseTo(2 * HOUR, -5);
});

test('a proven hub slows the polls, until it misses news or fails', async () => {
  const { hub, subscribe, publish, reaches, status, polled, routes, url } = await pushRig({ pollIntervalMs: 60_000 });
  const source = await subscribe();
  publish('ba');
  await hub.ping();
  await polled(2);
  expect([status().state, waitOf(source)]).toEqual(['proven', expect.closeTo(HOUR / 4, -5)]);

  routes['/feed'] = rss(names(hub.url, url()) + item('b', '<title>An edit that nobody announced</title>') + item('a'));
  await source.pollOnce();
  expect(status().state).toBe('proven');
  publish('cba');
  await source.pollOnce();
  expect([status().state, waitOf(source) <= 60_000]).toEqual(['active', true]);
  // That poll had only overtaken the ping.
  await hub.ping();
  await reaches('proven');

  await hub.verify(hub.requests[0], { mode: 'denied' });
  await reaches('failed');
  await until(() => waitOf(source) <= 60_000);
  expect(status().expiresAt).toBeNull();
});

test('a flood of pings shares its fetches, and one that comes during a fetch gets another', async () => {
  const { hub, subscribe, routes, publish, requests, sink, url } = await pushRig();
  await subscribe();
  routes['/feed'] = async () => {
    publish('cba');
    await Promise.all(Array.from({ length: 100 }, () => hub.ping()));
    return feedOf('ba', names(hub.url, url()));
  };
  await hub.ping();
  await until(() => sink.records.length === 3);
  expect(requests.length).toBe(3);
});

test.each([
  ['a secret parameter', (url) => ({ url: `${url}?token=abc` })],
  ['a login in its URL', (url) => ({ url: url.replace('//', '//jo:pw@') })],
  ['a token in its path', (url) => ({ url: url.replace('/feed', '/private/3f9a7c21d4e85b60aa17/feed') })],
  ['a publicUrl', (url) => ({ url, publicUrl: 'https://lighthouse.example/' })],
  ['a bearer token', (url) => ({ url, http: { auth: { type: 'bearer', token: 'abc' } } })],
  ['a login function', (url) => ({ url, http: { auth: () => 'Bearer abc' } })],
  ['a key in a header', (url) => ({ url, http: { headers: { 'x-api-key': 'abc' } } })],
  ["a profile's query", (url) => ({ url, profile: 'partner' })],
  ['hub: false', (url) => ({ url, hub: false })],
])('a feed with %s is named to no hub', async (_, feedWith) => {
  const { hub, start, url, routes, status } = await pushRig({ profiles: { partner: { query: { k: 'abc' } } } });
  routes['*'] = routes['/feed'];
  for (const config of [{}, { hub: { url: hub.url } }]) {
    const source = await start({ feeds: [feedWith(url())], ...config });
    expect([source.status().feeds[0].items, status(), hub.requests]).toEqual([1, null, []]);
  }
});

test.each([
  ['a topic with a secret', (hub) => names(hub, 'https://lighthouse.example/feed?token=abc')],
  ['a hub with a login', (hub) => names(hub.replace('//', '//jo:pw@'))],
  ['a hub that is no web address', () => names('ftp://127.0.0.1/hub')],
  ['a very long topic', (hub) => names(hub, `https://lighthouse.example/${'a'.repeat(3000)}`)],
])('%s is not used', async (_, head) => {
  const { hub, start, routes, status, fresh } = await pushRig();
  routes['/feed'] = feedOf('a', head(hub.url));
  await start();
  expect([fresh(), status()]).toEqual([['a'], null]);
});

test('a public feed cannot name a private hub, but the config can', async () => {
  const isPublic = vi.spyOn(systemNetwork, 'isPublic').mockImplementation((address) => address === '127.0.0.1');
  let asked = 0;
  const inside = createServer((_, response) => response.writeHead(202).end(String(++asked))).listen(0, '127.0.0.2');
  await once(inside, 'listening');
  onTestFinished(() => {
    isPublic.mockRestore();
    inside.close().closeAllConnections();
  });
  const url = `http://127.0.0.2:${inside.address().port}/`;
  const { start, routes, reaches, events, hub } = await pushRig();
  hub.answer = () => ({ status: 307, headers: { location: url } });
  for (const [index, named] of [url, hub.url].entries()) {
    routes['/feed'] = feedOf('a', names(named));
    await start();
    await until(() => events.warning.length > index);
    await reaches('failed');
  }
  expect([asked, events.warning.map(({ message }) => /not a public address/.test(message))]).toEqual([0, [true, true]]);
  await start({ hub: { url } });
  await until(() => asked > 0);
});

test.each([
  [{ push: { url: 'https://a.example/?x=1', secret: SECRET } }, /push\.url: must have no query/],
  [{ push: { url: 'https://a.example/', secret: 'short' } }, /push\.secret: .*16/],
  [{ hub: { url: 'https://jo:pw@a.example/' } }, /hub/],
  [{ hub: true }, /hub: must be false or/],
])('refuses %j', (config, message) => {
  expect(() => createRssSource({ name: 'a', topic: 'a', kafka: { brokers: ['a:1'] }, feeds: [], ...config })).toThrow(
    message,
  );
});

test('however pings and polls fall, pings cause at most one fetch in 5 s, each is followed by one, and they end', () => {
  const steps = fc.array(
    fc.record({ waitMs: fc.nat(20_000), what: fc.constantFrom('ping', 'poll'), news: fc.boolean() }),
  );
  const property = fc.property(steps, (steps) => {
    const pings = new Pings();
    const fetches = [];
    let [now, unserved] = [0, false];
    const poll = (news) => {
      pings.pollBegan(now);
      pings.pollEnded(Number(news));
      unserved = false;
    };
    const runTo = (end, news) => {
      while (pings.dueAt <= end) {
        now = Math.max(now, pings.dueAt);
        fetches.push(now);
        poll(news);
      }
      now = end;
    };
    for (const { waitMs, what, news } of steps) {
      runTo(now + waitMs, news);
      if (what === 'poll') poll(news);
      else pings.add(now);
      unserved ||= what === 'ping';
      if (unserved) expect(pings.dueAt).toBeLessThanOrEqual(now + 5000);
    }
    const before = fetches.length;
    runTo(now + HOUR, false);
    expect([pings.dueAt, fetches.length - before <= 5]).toEqual([Infinity, true]);
    expect(fetches.filter((at, index) => at - fetches[index - 1] < 5000)).toEqual([]);
  });
  fc.assert(property, { seed: 1 });
});

test('a hub that never answers is asked several times before the lease ends, and later once a day', () => {
  let lease = verified({ dueAt: 0 }, 0, 10 * 86_400);
  const times = [];
  for (; lease.dueAt < 40 * DAY; lease = requested(lease, lease.dueAt, 0)) times.push(lease.dueAt);
  expect(times.slice(0, 3)).toEqual([5 * DAY, 5 * DAY + 30_000, 5 * DAY + 90_000]);
  expect(times.filter((at) => at > 20 * DAY).length).toBe(20);
  expect(times.length).toBeLessThan(70);
});

test('a lease is renewed within five days, and within one once the hub has missed news', () => {
  const lease = verified({ dueAt: 0 }, 0, 1e30);
  expect([lease.dueAt, missedNews(lease).dueAt, denied(lease, 0).dueAt]).toEqual([5 * DAY, DAY, HOUR]);
  expect([new Date(lease.expiresAt).getUTCFullYear(), verified(lease, 0, 0.001).dueAt]).toEqual([2069, 1000]);
});

test('a hub whose leases last seconds is soon asked only once an hour', () => {
  const requestsInADay = (seconds) => {
    let [lease, count] = [{ dueAt: 0 }, 0];
    for (; lease.dueAt < DAY; count++) lease = verified(requested(lease, lease.dueAt, 0), lease.dueAt, seconds);
    return count;
  };
  expect([1, 30, 3600].map(requestsInADay)).toEqual([84, 84, 48]);
});
