import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster, RESP_TYPES } from 'redis';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createRedisOffsetStore } from '../../src/stores/index.js';
import { checkOffsetStore } from '../../src/testing/conformance.js';
import { freePort, uniqueName } from '../support/broker.js';
import { startRedis } from '../support/redis.js';
import { expectToActAsMap } from './any-text.js';

let single;
let cluster;

beforeAll(async () => {
  single = await startRedis();
  const busPort = String(await freePort());
  cluster = await startRedis(
    '--cluster-enabled',
    'yes',
    '--cluster-port',
    busPort,
    '--cluster-announce-ip',
    '127.0.0.1',
  );
  const admin = new Redis(cluster.url);
  await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  while (!(await admin.cluster('INFO')).includes('cluster_state:ok')) await new Promise((go) => setTimeout(go, 100));
  admin.disconnect();
  return () => Promise.all([single.stop(), cluster.stop()]);
});

const clients = {
  'node-redis': () => createClient({ url: single.url }).connect(),
  'node-redis that answers in buffers': async () =>
    (await createClient({ url: single.url }).connect()).withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer }),
  'node-redis cluster': () => createCluster({ rootNodes: [{ url: cluster.url }] }).connect(),
  ioredis: () => new Redis(single.url, { keyPrefix: 'host:' }),
  'ioredis cluster': () => new Cluster([{ host: '127.0.0.1', port: cluster.port }]),
};

async function connect(kind) {
  const client = await clients[kind]();
  onTestFinished(() => (client.destroy ? client.destroy() : client.disconnect()));
  return client;
}

describe.each(Object.keys(clients))('%s', (kind) => {
  test('conforms, and leaves the client open', async () => {
    const client = await connect(kind);
    await checkOffsetStore({
      create: () => createRedisOffsetStore(client),
      createFailing: () => createRedisOffsetStore(createClient({ url: single.url })),
    });
    expect(await client.get('nothing')).toBe(null);
  });

  test('takes any key and value', async () => {
    await expectToActAsMap(createRedisOffsetStore(await connect(kind), { prefix: uniqueName() }));
  });
});

test('both drivers read the same keys, which never expire', async () => {
  const plain = new Redis(single.url);
  onTestFinished(() => plain.disconnect());
  await createRedisOffsetStore(await connect('node-redis')).save(new Map([['news:feed', 'state']]));
  expect(await createRedisOffsetStore(plain).load(['news:feed'])).toEqual(new Map([['news:feed', 'state']]));
  expect(await plain.ttl('rss-offsets:news:feed')).toBe(-1);
});

test('a key of another type is an error, not missing state', async () => {
  const client = await connect('node-redis');
  await client.lPush('rss-offsets:list', 'x');
  await expect(createRedisOffsetStore(client).load(['list'])).rejects.toThrow(/WRONGTYPE/);
});

test('names a wrong client or option', () => {
  expect(() => createRedisOffsetStore('redis://localhost')).toThrow(/client: must be/);
  expect(() => createRedisOffsetStore(createClient(), { prefx: 'a' })).toThrow(/prefx/);
});
