// How long each store takes to save, and then load, the state of many feeds: node --import tsx bench/stores.ts [feeds]
import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import pg from 'pg';
import { createClient } from 'redis';
import { createFileOffsetStore, createPostgresOffsetStore, createRedisOffsetStore } from '../src/stores/index.js';
import { startPostgres } from '../test/support/postgres.js';
import { startRedis } from '../test/support/redis.js';

const feeds = Number(process.argv[2] ?? 100_000);
const keys = Array.from({ length: feeds }, (_, index) => `news https://example.org/feeds/${index}.xml`);
const states = new Map(keys.map((key) => [key, randomBytes(750).toString('base64')]));

async function seconds(work) {
  const start = performance.now();
  await work();
  return `${((performance.now() - start) / 1_000).toFixed(1)} s`;
}

async function measure(name, store) {
  await store.open();
  const save = await seconds(() => store.save(states));
  const load = await seconds(async () => {
    if ((await store.load(keys)).size !== feeds) throw new Error(`${name} lost keys`);
  });
  console.log(`${name}: ${feeds} states of 1 kB saved in ${save}, loaded in ${load}`);
}

const directory = await mkdtemp(join(tmpdir(), 'rss-bench-'));
const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
const pool = new pg.Pool({ connectionString: postgres.url }).on('error', () => {});
const [nodeRedis, ioredis] = [await createClient({ url: redis.url }).connect(), new Redis(redis.url)];
try {
  await measure('file', createFileOffsetStore(directory));
  await measure('PostgreSQL', createPostgresOffsetStore(pool));
  await measure('node-redis', createRedisOffsetStore(nodeRedis));
  await measure('ioredis', createRedisOffsetStore(ioredis));
} finally {
  nodeRedis.destroy();
  ioredis.disconnect();
  await pool.end();
  await Promise.all([postgres.stop(), redis.stop(), rm(directory, { recursive: true })]);
}
