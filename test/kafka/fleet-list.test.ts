import { expect, onTestFinished, test } from 'vitest';
import { toOpml } from '../../src/feeds/index.js';
import { cli, folderWith } from '../cli/harness.js';
import { readTopic, sharedBrokers } from '../support/broker.js';
import { createFleet } from './fleet.js';

const SECRETS = { query: 'q7Kx29fLm3Zp81Qw', bearer: 'b4Hs81mQz7Yt20Lk', inline: 'i9Vr63nWc5Xe47Jd' };
const [IMPORTED, ADDED] = [300, 12];

test('300 feeds on three replicas follow changes through a rolling restart and a kill', {
  timeout: 300_000,
}, async () => {
  const kafka = { consumer: { 'session.timeout.ms': 6000 }, offsetsTopic: { partitions: 6 } };
  const fleet = await createFleet(sharedBrokers(), { feedCount: IMPORTED + ADDED, pollIntervalMs: 3000, kafka });
  onTestFinished(() => fleet.close());
  const { name, urls } = fleet;
  const added = urls.slice(IMPORTED);
  const origins = [...new Set(urls.map((url) => new URL(url).origin))];
  const profiles = {
    partner: { query: { k: SECRETS.query }, http: { auth: { type: 'bearer', token: SECRETS.bearer } }, origins },
  };
  const feeds = [`${added.pop()}?token=${SECRETS.inline}`];
  const cwd = folderWith({
    'feeds.opml': toOpml(urls.slice(0, IMPORTED).map((url, n) => ({ url, labels: { folder: `Desk ${n % 7}` } }))),
    'kafka-rss-source.config.json': JSON.stringify({
      name,
      topic: name,
      profiles,
      kafka: { brokers: sharedBrokers(), ...kafka },
    }),
  });
  async function command(...argv) {
    const { code, all, json } = await cli([...argv, '--json'], { cwd });
    expect(code, all).toBe(0);
    return json;
  }
  async function launch() {
    const host = fleet.launch({ feeds, profiles, http: { headers: { 'x-replica': `${fleet.hosts.length}` } } });
    await host.started();
    return host;
  }
  const through = async (host, ...call) => expect(await host.call(...call)).toBeUndefined();

  await command('feeds', 'import', 'feeds.opml');
  const hosts = await Promise.all([0, 1, 2].map(launch));
  const [paused, removed, updated] = [[], [], []];
  /** Changes of each kind, half through a replica and half through the command line. */
  async function change(host, round) {
    const [a, b, c, d, e, f] = urls.slice(round * 6);
    await through(host, 'addFeed', { url: added.pop(), profile: 'partner' });
    await through(host, 'updateFeed', a, { profile: 'partner', labels: { changed: 'yes' } });
    await through(host, 'pause', b);
    await through(host, 'removeFeed', c);
    await command('feeds', 'add', added.pop(), '--profile', 'partner');
    await command('feeds', 'update', d, '--label', 'changed=yes');
    await command('feeds', 'pause', e);
    await command('feeds', 'remove', f);
    updated.push(a, d);
    paused.push(b, e);
    removed.push(c, f);
  }
  const replace = async (index, signal) => {
    await hosts[index].end(signal);
    hosts[index] = await launch();
  };
  for (const index of [0, 1, 2]) await Promise.all([replace(index, 'SIGTERM'), change(hosts[(index + 1) % 3], index)]);
  await Promise.all([replace(0, 'SIGKILL'), change(hosts[1], 3)]);

  const active = urls.filter((url) => ![...paused, ...removed, ...added].includes(url));
  const listed = [...active, ...paused].sort();
  await fleet.until('each has its share', () => {
    const shares = hosts.map((host) => host.share());
    return shares.every((share) => share.length > 50) && shares.flat().sort().join() === listed.join();
  });
  const pollers = new Map();
  fleet.onRequest((feed, { headers }) =>
    pollers.set(urls[feed], [...(pollers.get(urls[feed]) ?? []), headers['x-replica']]),
  );
  await fleet.until('every feed has been polled twice', () => active.every((url) => pollers.get(url)?.length > 1));
  expect([...pollers.keys()].sort()).toEqual(active.toSorted());
  expect([...pollers].filter(([, replicas]) => new Set(replicas).size > 1)).toEqual([]);
  const status = await command('status');
  const inState = (wanted) =>
    status.feeds.flatMap(({ url, state, owner }) => (owner && state === wanted ? url : [])).sort();
  expect([status.tasks.length, inState('active'), inState('paused')]).toEqual([
    3,
    active.toSorted(),
    paused.toSorted(),
  ]);

  // A poll that a pause or removal called off has added an item, which arrives when its feed returns.
  await through(hosts[2], 'resume');
  for (const url of removed) await through(hosts[2], 'addFeed', url);
  expect(await fleet.tally()).toMatchObject({ lost: 0, repeated: 0 });
  expect(fleet.hosts.flatMap((host) => host.of('error'))).toEqual([]);

  const everything = { 'isolation.level': 'read_uncommitted' };
  const [records, offsets] = await Promise.all(
    [name, `${name}.offsets`].map((topic) => readTopic(sharedBrokers(), topic, everything)),
  );
  const last = new Map(records.map(({ value }) => JSON.parse(value).feed).map((feed) => [feed.url, feed]));
  expect(urls.filter((url) => last.get(url)?.labels?.changed)).toEqual(updated);
  expect([last.get(urls[0]).title, last.get(urls[100]).labels]).toEqual([
    'Tide tables *** Bearer ***',
    { folder: 'Desk 2' },
  ]);
  const seen = JSON.stringify([records, offsets, status, fleet.hosts.map(({ events }) => events)]);
  expect(Object.values(SECRETS).filter((secret) => seen.includes(secret))).toEqual([]);
});
