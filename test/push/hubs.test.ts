// What real hubs are known to do, imitated.
import { describe, expect, test } from 'vitest';
import { DEFAULT_SETTINGS, resolveFeed } from '../../src/config/feed.js';
import { configuredHub } from '../../src/push/hub.js';
import { until } from '../core/rig.js';
import { feedOf, item, rss } from '../support/feeds.js';
import { names, pushRig, signed } from './rig.js';

const CHANNEL = 'www.youtube.com/feeds/videos.xml?channel_id=UC_lighthouse-1';
const CHANNEL_TOPIC = 'https://www.youtube.com/xml/feeds/videos.xml?channel_id=UC_lighthouse-1';

describe("Google's hub, with YouTube", () => {
  test.each([
    [`https://${CHANNEL}`, { url: 'https://pubsubhubbub.appspot.com/', topic: CHANNEL_TOPIC }],
    [CHANNEL_TOPIC, { url: 'https://pubsubhubbub.appspot.com/', topic: CHANNEL_TOPIC }],
    ['https://www.youtube.com/feeds/videos.xml?playlist_id=PL1', undefined],
    [`https://lighthouse.example/${CHANNEL}`, undefined],
  ])('the default hub of %s', (url, hub) => {
    expect(configuredHub(resolveFeed(url, DEFAULT_SETTINGS))).toEqual(hub);
  });

  test('a feed that names no hub is subscribed under its topic, and fetched at its own URL', async () => {
    const { routes, hub, subscribe, polled, requests, origin, fresh } = await pushRig();
    routes['*'] = feedOf('a');
    // The feed's server stands in as the proxy, so nothing leaves loopback.
    const http = { proxy: { url: origin, noProxy: ['127.0.0.1'] } };
    await subscribe({ feeds: [{ url: `http://${CHANNEL}`, http, hub: { url: hub.url } }] });
    routes['*'] = feedOf('ba');
    await hub.ping({ headers: signed(hub.requests[0].secret, 'news', 'sha1') });
    await polled(2);
    expect([hub.verified[0].topic, fresh()]).toEqual([CHANNEL_TOPIC, ['a', 'b']]);
    expect(requests.map(({ url }) => url)).toEqual([`http://${CHANNEL}`, `http://${CHANNEL}`]);
  });

  test('a ping for an old video writes nothing and proves nothing', async () => {
    const { hub, subscribe, polled, fresh, status } = await pushRig();
    await subscribe();
    await hub.ping({ body: feedOf(['old']) });
    await polled(2);
    expect([fresh(), status().state]).toEqual([['a'], 'active']);
  });

  test('a feed that lags behind its ping is fetched again', async () => {
    const { hub, subscribe, polled, publish, fresh, reaches } = await pushRig();
    await subscribe();
    await hub.ping();
    await polled(2);
    publish('ba');
    await polled(3);
    await reaches('proven');
    expect(fresh()).toEqual(['a', 'b']);
  });

  test('a feed that shows the first of two announced items is fetched again for the second', async () => {
    const { hub, subscribe, polled, publish, sink } = await pushRig();
    const source = await subscribe();
    await source.pause();
    await Promise.all([hub.ping(), hub.ping()]);
    publish('ba');
    await source.resume();
    await polled(2);
    publish('cba');
    await until(() => sink.records.length === 3);
  });

  test('a verified subscription that stays silent slows no poll', async () => {
    const { subscribe, publish, sink, status } = await pushRig({ pollIntervalMs: 20 });
    await subscribe();
    publish('ba');
    await until(() => sink.records.length === 2);
    expect(status().state).toBe('active');
  });
});

describe("WordPress's PuSHPress", () => {
  async function pushPress() {
    const rig = await pushRig();
    const { hub } = rig;
    hub.leaseSeconds = 10 * 365 * 86_400;
    hub.answer = async (form) => ({ status: form.verify && (await hub.verify(form)).ok ? 204 : 400 });
    return { ...rig, source: await rig.subscribe() };
  }

  test('wants hub.verify, verifies before it answers 204, and gives a lease of ten years', async () => {
    const { hub, status, events, source } = await pushPress();
    await source.pollOnce();
    expect(new Date(status().expiresAt).getUTCFullYear()).toBeGreaterThanOrEqual(new Date().getUTCFullYear() + 9);
    expect([hub.modes(), events.warning]).toEqual([['subscribe'], []]);
  });

  test('gets a 2xx from a paused feed and from a stopped source, as it takes any other answer for an end', async () => {
    const { hub, source, requests } = await pushPress();
    await source.pause();
    expect(await hub.ping()).toBe(202);
    await source.stop();
    expect([await hub.ping(), requests.length]).toEqual([202, 1]);
  });
});

test("Superfeedr's and YouTube's partial bodies are never taken for the feed", async () => {
  const { hub, subscribe, polled, routes, sink, events, url } = await pushRig();
  await subscribe();
  const whole = item('b', '<title>b</title><description>All of it</description>');
  routes['/feed'] = rss(names(hub.url, url()) + whole + item('a'));
  const body = feedOf(['b', 'never published']);
  await hub.ping({ body, headers: signed(hub.requests[0].secret, body, 'sha1') });
  await polled(2);
  expect(sink.records.map(({ value }) => [value.id, value.content])).toEqual([
    ['a', undefined],
    ['b', 'All of it'],
  ]);
  expect(events.gap).toEqual([]);
});
