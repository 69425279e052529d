// One test for each of the subscriber cases of websub.rocks, under its number there.
import { expect, test } from 'vitest';
import { until } from '../core/rig.js';
import { feedOf } from '../support/feeds.js';
import { names, pushRig, scriptedHub, signed } from './rig.js';

const TOPIC = 'https://lighthouse.example/feed?lang=en&x=1';
const xml = (url) => url.replaceAll('&', '&amp;');
const atom = (links) => `<feed xmlns="http://www.w3.org/2005/Atom"><title>Lighthouse</title>${links}</feed>`;

test.each([
  [
    '100: in one Link header',
    (hub) => ({ headers: { link: `<${hub}>; rel="hub", <${TOPIC}>; rel=self` }, body: feedOf('a') }),
  ],
  [
    '100: in several, one malformed',
    (hub) => ({
      headers: { link: ['nonsense', `<${TOPIC}>; rel="SELF canonical"`, `<${hub}>; rel=hub`] },
      body: feedOf('a'),
    }),
  ],
  ['102: in Atom', (hub) => atom(`<link rel="hub" href="${hub}"/><link rel="self" href="${xml(TOPIC)}"/>`)],
  ['103: in RSS', (hub) => feedOf('a', names(hub, xml(TOPIC)))],
  [
    '103: under another prefix',
    (hub) =>
      feedOf(
        'a',
        names(hub, xml(TOPIC)).replaceAll('atom:link', 'atom10:link xmlns:atom10="http://www.w3.org/2005/Atom"'),
      ),
  ],
  ['103: with no prefix', (hub) => feedOf('a', names(hub, xml(TOPIC)).replaceAll('atom:', ''))],
  [
    'in JSON Feed',
    (url) =>
      JSON.stringify({
        version: 'https://jsonfeed.org/version/1.1',
        title: 'Lighthouse',
        feed_url: TOPIC,
        hubs: [
          { type: 'rssCloud', url: `${url}/cloud` },
          { type: 'WebSub', url },
        ],
        items: [],
      }),
  ],
  [
    '104: in the header before the text',
    (hub) => ({
      headers: { link: `<${hub}>; rel="hub", <${TOPIC}>; rel="self"` },
      body: feedOf('a', names(`${hub}/other`, 'https://lighthouse.example/other')),
    }),
  ],
])('finds the hub and topic, %s', async (_, documentOf) => {
  const { routes, hub, subscribe, status } = await pushRig();
  routes['/feed'] = documentOf(hub.url);
  await subscribe();
  expect(hub.verified).toMatchObject([{ mode: 'subscribe', topic: TOPIC }]);
  expect(status()).toEqual({ hub: hub.url, state: 'active', expiresAt: expect.any(String), lastPingAt: null });
  expect(Date.parse(status().expiresAt) - Date.now()).toBeCloseTo(86_400_000, -6);
});

test('101: a web page is no feed, whatever hub it names', async () => {
  const { routes, hub, start, status, events } = await pushRig();
  const body = `<!doctype html><html><head><link rel="hub" href="${hub.url}"><link rel="self" href="${TOPIC}"></head></html>`;
  routes['/feed'] = { headers: { 'content-type': 'text/html' }, body };
  await start();
  expect([events.feedError[0].code, status(), hub.requests]).toEqual(['parse', null, []]);
});

test('200: subscribes to another self, and goes on fetching the feed at its own URL', async () => {
  const { routes, hub, subscribe, polled, requests, url } = await pushRig();
  routes['/feed'] = feedOf('a', names(hub.url, url('/self')));
  await subscribe();
  await hub.ping();
  await polled(2);
  expect([hub.verified[0].topic, requests.map(({ url }) => url)]).toEqual([url('/self'), ['/feed', '/feed']]);
});

test.each([
  [201, 302],
  [202, 301],
])('%i: subscribes to where a %i leads', async (_, status) => {
  const { routes, hub, subscribe, url } = await pushRig();
  Object.assign(routes, { '/feed': { status, headers: { location: '/new' } }, '/new': feedOf('a', names(hub.url)) });
  await subscribe();
  expect(hub.verified).toMatchObject([{ topic: url('/new') }]);
});

test.each([
  [203, 307],
  [204, 308],
  ['and as sites move to https', 301],
])("%s: follows a hub's %i", async (_, status) => {
  const { hub, subscribe, url } = await pushRig();
  const moved = await scriptedHub();
  hub.answer = () => ({ status, headers: { location: moved.url } });
  await subscribe();
  expect(moved.verified).toMatchObject([{ topic: url() }]);
});

test('205: refuses to verify another topic', async () => {
  const { hub, start, status } = await pushRig();
  hub.answer = () => ({ status: 202 });
  await start();
  await until(() => hub.requests.length > 0);
  const response = await hub.verify(hub.requests[0], { topic: TOPIC });
  expect([response.status, hub.verified, status().state]).toEqual([404, [], 'pending']);
});

test.each(['sha1', 'sha256', 'sha384', 'sha512'])('300: takes a ping signed with %s', async (algorithm) => {
  const { hub, subscribe, publish, fresh, reaches, polled, status } = await pushRig();
  await subscribe();
  publish('ba');
  expect(await hub.ping({ headers: signed(hub.requests[0].secret, 'news', algorithm) })).toBe(202);
  await polled(2);
  await reaches('proven');
  expect([fresh(), status().lastPingAt]).toEqual([['a', 'b'], expect.any(String)]);
});

test.each([
  ['301: a wrong signature', () => signed('another secret', 'news'), 202, 'bad-signature'],
  ['301: that of another body', (secret) => signed(secret, 'other news'), 202, 'bad-signature'],
  [
    '301: half a signature',
    (secret) => ({ 'x-hub-signature': signed(secret, 'news')['x-hub-signature'].slice(0, 39) }),
    202,
    'bad-signature',
  ],
  ['301: a weak kind', (secret) => signed(secret, 'news', 'md5'), 403, 'unsigned'],
  ['302: no signature', () => ({}), 403, 'unsigned'],
])('%s is ignored', async (_, headersOf, answer, outcome) => {
  const { hub, subscribe, pings, status } = await pushRig();
  const source = await subscribe();
  const { nextPollAt } = source.status().feeds[0];
  expect(await hub.ping({ headers: headersOf(hub.requests[0].secret) })).toBe(answer);
  expect([pings, status().lastPingAt, source.status().feeds[0].nextPollAt]).toEqual([[outcome], null, nextPollAt]);
});
