// Flask-WebSub, the real broker, and replicas in processes of their own behind one address.
import { request as forward } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startHub } from '../../scripts/hub/hub.mjs';
import { createFleet } from '../kafka/fleet.js';
import { freePort, readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { launch } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';
import { HOUR, pushRig, SECRET, scriptedHub } from './rig.js';

async function realHub(options = {}) {
  const hub = await startHub(options);
  onTestFinished(() => hub.stop());
  return hub;
}

/** A feed that names the hub, and gains an item at each `add`. */
async function feedAt(hub, path = '/feed') {
  const ids = ['0'];
  const site = await serve();
  const url = site.url(path);
  site.routes[path] = () => {
    const body = feedOf(ids);
    return { body, headers: { ...hub.headersFor(url), 'content-length': Buffer.byteLength(body) } };
  };
  const fetches = () => site.requests.filter(({ headers }) => headers['user-agent'].startsWith('kafka-rss')).length;
  return { url, ids, fetches, add: () => ids.unshift(String(ids.length)) };
}

/** Two replicas that poll once an hour. The hub's requests go to the one that does not own the feed, while both run. */
async function replicasOf(feed) {
  const fleet = await createFleet(sharedBrokers(), {
    feedCount: 0,
    kafka: { consumer: { 'session.timeout.ms': 6000 } },
  });
  onTestFinished(() => fleet.close());
  const running = () => fleet.hosts.filter(({ child }) => child.exitCode === null && child.signalCode === null);
  const owner = () => running().find((host) => host.share().length > 0);
  const balancer = { isDown: false, verifications: 0 };
  const front = await serve({
    '*'(request, response) {
      if (balancer.isDown) return { status: 502 };
      if (request.url.includes('hub.mode=subscribe')) balancer.verifications++;
      const { port } = running().find((host) => host !== owner()) ?? owner();
      const { url: path, method, headers } = request;
      const onward = forward({ host: '127.0.0.1', port, path, method, headers, agent: false }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode)),
      );
      request.pipe(onward.on('error', () => response.writeHead(502).end()));
    },
  });
  const push = { url: front.url('/websub'), secret: SECRET };
  async function add() {
    const port = await freePort();
    const host = Object.assign(fleet.launch({ feeds: [], pollIntervalMs: HOUR, push, pushPort: port }), { port });
    await host.started();
  }
  await add();
  await add();
  await fleet.until('both have partitions', () => running().every((host) => host.status.partitions > 0));
  await running()[0].call('addFeed', feed.url);
  const written = async () => (await readTopic(sharedBrokers(), fleet.name)).map(({ value }) => JSON.parse(value).id);
  const reaches = (state) => fleet.until(`the hub is ${state}`, () => owner()?.status.push?.state === state);
  const delivers = () =>
    vi.waitFor(async () => expect(await written()).toEqual(feed.ids.toReversed()), { timeout: 60_000, interval: 250 });
  await reaches('active');
  return { fleet, owner, running, add, balancer, reaches, delivers };
}

test('subscribes, takes pings through the other replica, outlives a killed owner, and unsubscribes', async () => {
  const hub = await realHub({ signature: 'sha512' });
  const feed = await feedAt(hub);
  const { fleet, owner, running, add, balancer, reaches, delivers } = await replicasOf(feed);
  feed.add();
  await hub.publish(feed.url);
  await delivers();
  await reaches('proven');

  await owner().end('SIGKILL');
  feed.add();
  await hub.publish(feed.url);
  await delivers();
  await add();
  await fleet.until('both have partitions', () => running().every((host) => host.status.partitions > 0));
  await reaches('proven');
  feed.add();
  await hub.publish(feed.url);
  await delivers();
  expect([balancer.verifications, (await hub.callbacksOf(feed.url)).length]).toEqual([1, 1]);

  await running()
    .find((host) => host !== owner())
    .call('removeFeed', feed.url);
  await fleet.until('the hub has let go', async () => (await hub.callbacksOf(feed.url)).length === 0);
  await running()[0].call('addFeed', feed.url);
  await fleet.until('the hub has it again', async () => (await hub.callbacksOf(feed.url)).length === 1);
  await delivers();
}, 180_000);

test('renews a lease, and loses nothing when it runs out', async () => {
  const hub = await realHub({ leaseSeconds: 8 });
  const feed = await feedAt(hub);
  const { fleet, owner, balancer, reaches, delivers } = await replicasOf(feed);
  const { expiresAt } = owner().status.push;
  await fleet.until(
    'the first lease is over',
    () => Date.now() > Date.parse(expiresAt) && owner().status.push.expiresAt > expiresAt,
  );
  feed.add();
  await hub.publish(feed.url);
  await delivers();

  balancer.isDown = true;
  await reaches('failed');
  await fleet.until('the lease has run out', async () => (await hub.callbacksOf(feed.url)).length === 0);
  balancer.isDown = false;
  feed.add();
  await hub.publish(feed.url);
  await owner().call('pollOnce');
  await delivers();
  expect(owner().of('log').join()).toContain('did not verify');
}, 180_000);

test('a flood at the other replica costs few records and fetches, and wrong requests none', async () => {
  const hub = await scriptedHub();
  const feed = await feedAt({ headersFor: () => ({ link: `<${hub.url}>; rel=hub` }) });
  const { fleet, delivers } = await replicasOf(feed);
  await delivers();
  const notices = async () => (await fleet.offsets()).filter(({ key }) => key?.startsWith('list/push/')).length;
  const before = [await notices(), feed.fetches()];
  for (let n = 0; n < 20; n++) {
    await hub.ping({ headers: { 'x-hub-signature': 'sha1=00' } });
    await hub.verify(hub.requests[0], { topic: `${feed.url}/other` });
  }
  expect([await notices(), feed.fetches()]).toEqual(before);

  const began = Date.now();
  for (let n = 0; n < 10; n++) await Promise.all(Array.from({ length: 30 }, () => hub.ping()));
  feed.add();
  await hub.ping();
  await delivers();
  const costs = [(await notices()) - before[0], feed.fetches() - before[1]];
  for (const cost of costs) expect(cost).toBeLessThanOrEqual(1 + (Date.now() - began) / 5000);
}, 180_000);

test("the real hub's denial shows in the status", async () => {
  const feed = await feedAt(await realHub(), '/denied');
  const { start, reaches, events } = await pushRig();
  await start({ feeds: [feed.url] });
  await reaches('failed');
  expect(events.warning).toMatchObject([
    { code: 'hub', url: feed.url, message: expect.stringContaining('denied the') },
  ]);
});

test('examples/push.ts writes an item when the hub announces it', async () => {
  const hub = await realHub({ signature: 'sha1' });
  const feed = await feedAt(hub);
  const port = await freePort();
  const env = {
    TOPIC: uniqueName('push'),
    HOST: '127.0.0.1',
    PORT: port,
    PUSH_URL: `http://127.0.0.1:${port}/`,
    PUSH_SECRET: SECRET,
  };
  const service = launch('node', ['--import', 'tsx', 'examples/push.ts', feed.url], env);
  await service.printed('committed "0"');
  await vi.waitUntil(async () => (await hub.callbacksOf(feed.url)).length > 0, 30_000);
  feed.add();
  await hub.publish(feed.url);
  await service.printed('committed "1"');
  expect(await service.end()).toBe(0);
});
