import { expect, onTestFinished, test, vi } from 'vitest';
import { createFeedList } from '../../src/feeds/index.js';
import { REVIVE } from '../../src/list/records.js';
import { sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, quiet, serve } from '../support/feeds.js';
import { useCluster } from '../support/records.js';
import { PATIENTLY } from './links.js';
import { sourceOf } from './sources.js';

const cluster = useCluster();

test.each([
  ['a third process', (list, _, feeds) => list.resume(feeds[0])],
  [
    'a request that its owner has deleted before the other replica read it',
    (_, name, feeds) =>
      cluster.write(
        `${name}.offsets`,
        feeds.map((feed) => ({ key: `list/${REVIVE}1/${feed}`, value: null })),
      ),
  ],
])("%s lifts a host's pause in both replicas, and a restart does not bring it back", async (_, resume) => {
  const site = await serve({ '*': { status: 429, headers: { 'retry-after': '86400' } } });
  const name = uniqueName();
  const feeds = Array.from({ length: 24 }, (_, n) => site.url(`/${n}`));
  const config = { feeds, pollIntervalMs: 500, kafka: { offsetsTopic: { partitions: 2 } } };
  const replicas = [1, 2].map(() => sourceOf(name, config));
  const allAre = (isSo) => vi.waitUntil(() => replicas.every((source) => isSo(source.status())), PATIENTLY);
  for (const source of replicas) await source.start();
  await allAre((status) => status.feeds.length < feeds.length && status.warnings[0]?.code === 'host-paused');

  site.routes['*'] = feedOf('');
  const list = createFeedList({ name, kafka: { brokers: sharedBrokers() }, logger: quiet });
  onTestFinished(() => list.close());
  await resume(list, name, feeds);
  await allAre((status) => status.health === 'up' && status.feeds.every(({ lastSuccessAt }) => lastSuccessAt));
  await Promise.all(replicas.map((source) => source.stop()));

  const restarted = sourceOf(name, config);
  expect((await restarted.pollOnce()).map(({ status }) => status)).toEqual(feeds.map(() => 'unchanged'));
});
