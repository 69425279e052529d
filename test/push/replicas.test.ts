// What a process that does not own a feed passes on through the real broker, also while it starts and stops.
import { expect, onTestFinished, test } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { taskOfKey } from '../../src/schedule/task-of.js';
import { until } from '../core/rig.js';
import { sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, quiet, serve } from '../support/feeds.js';
import { names, SECRET, scriptedHub } from './rig.js';

/** The feed is subscribed and on a yearly schedule, so every further fetch is a ping's. */
async function replicas() {
  const [name, hub, site, front] = [uniqueName(), await scriptedHub(), await serve(), await serve()];
  const items = [];
  const publish = (ids) => {
    site.routes['/feed'] = feedOf(ids, names(hub.url));
  };
  /** Hubs reach the source that was opened last. */
  function open(role, feeds = [site.url()]) {
    const source = createRssSource({
      name,
      topic: name,
      kafka: { brokers: sharedBrokers(), offsetsTopic: { partitions: 1 } },
      tasks: { count: 2, index: (taskOfKey(site.url(), 2) + Number(role !== 'owner')) % 2 },
      feeds,
      schedule: '0 0 1 1 *',
      push: { url: front.url('/websub'), secret: SECRET },
      logger: quiet,
    });
    front.routes['*'] = (request, response) => void source.pushHandler(request, response);
    onTestFinished(() => source.stop());
    return source.on('item', ({ value }) => items.push(value.id));
  }
  publish('a');
  const owner = open('owner');
  await owner.start();
  await owner.pollOnce();
  await until(() => hub.verified.length === 1);
  return { hub, owner, open, publish, items };
}

test('a process passes on a ping that comes while it starts, and one that it holds when it stops', async () => {
  const { hub, open, publish, items } = await replicas();
  const other = open('other');
  publish('ba');
  await Promise.all([hub.ping(), other.start()]);
  await until(() => items.length === 2);
  publish('cba');
  await hub.ping();
  await other.stop();
  await until(() => items.length === 3);
}, 60_000);

test('a ping that came while the feed had no owner is fetched by the next', async () => {
  const { hub, owner, open, publish, items } = await replicas();
  await owner.stop();
  const other = open('other');
  await other.start();
  publish('ba');
  await hub.ping();
  await other.stop();
  await open('owner').start();
  await until(() => items.length === 2);
}, 60_000);

test('a feed that comes back subscribes again if its hub was told 410 meanwhile', async () => {
  const { hub, owner, open } = await replicas();
  await owner.stop();
  const without = open('owner', []);
  await without.start();
  expect(await hub.ping()).toBe(410);
  await without.stop();
  await open('owner').start();
  await until(() => hub.verified.length === 2);
  expect(await hub.ping()).toBe(202);
}, 60_000);
