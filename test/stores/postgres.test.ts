import pg from 'pg';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createPostgresOffsetStore } from '../../src/stores/index.js';
import { checkOffsetStore } from '../../src/testing/conformance.js';
import { uniqueName } from '../support/broker.js';
import { startPostgres } from '../support/postgres.js';
import { expectToActAsMap } from './any-text.js';

let server;
let pool;

beforeAll(async () => {
  server = await startPostgres();
  pool = new pg.Pool({ connectionString: server.url });
  return async () => {
    pool.on('error', () => {});
    await pool.end();
    await server.stop();
  };
});

const one = (value) => new Map([['feed', value]]);

async function saveInTransaction(store, changes, end = 'COMMIT') {
  const client = await pool.connect();
  try {
    await client.query('BEGIN');
    await store.save(changes, { transaction: client });
    await client.query(end);
  } catch (error) {
    await client.query('ROLLBACK');
    throw error;
  } finally {
    client.release();
  }
}

test('conforms, and leaves the pool open', async () => {
  const ended = new pg.Pool({ connectionString: server.url });
  await ended.end();
  await checkOffsetStore({
    create: () => createPostgresOffsetStore(pool),
    createFailing: () => createPostgresOffsetStore(ended),
  });
  expect((await pool.query('SELECT * FROM rss_offsets')).rows).toEqual([]);
});

test('takes any key, value, table and schema as text', async () => {
  await pool.query('CREATE SCHEMA "My ""feeds"""');
  const table = 'a"; DROP TABLE b; -- $1';
  await expectToActAsMap(createPostgresOffsetStore(pool, { table, schema: 'My "feeds"' }));
  const { rows } = await pool.query('SELECT schemaname FROM pg_tables WHERE tablename = $1', [table]);
  expect(rows).toEqual([{ schemaname: 'My "feeds"' }]);
});

test('many connections may create the table at once', async () => {
  for (let round = 0; round < 5; round++) {
    const table = uniqueName();
    const opening = Array.from({ length: 10 }, () => createPostgresOffsetStore(pool, { table }).open());
    await expect(Promise.all(opening)).resolves.toHaveLength(10);
  }
});

test('a role that may not create tables uses one made for it', async () => {
  await createPostgresOffsetStore(pool, { table: 'granted' }).open();
  await pool.query('REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE app LOGIN');
  await pool.query('GRANT SELECT, INSERT, UPDATE, DELETE ON granted TO app');
  const client = new pg.Client(server.url.replace('test@', 'app@'));
  await client.connect();
  onTestFinished(() => client.end());
  const store = createPostgresOffsetStore(client, { table: 'granted' });
  await store.save(one('state'));
  expect(await store.load(['feed'])).toEqual(one('state'));
  await expect(createPostgresOffsetStore(client, { table: 'other' }).open()).rejects.toThrow(/permission denied/);
});

test('open rejects a table that is something else', async () => {
  await pool.query('CREATE TABLE taken (name text)');
  await expect(createPostgresOffsetStore(pool, { table: 'taken' }).open()).rejects.toThrow(/column "id"/);
});

test('a damaged row is handed over as it is', async () => {
  const store = createPostgresOffsetStore(pool, { table: 'damaged' });
  await store.save(one('state'));
  await pool.query(`UPDATE damaged SET value = '"sta'`);
  expect(await store.load(['feed'])).toEqual(one('"sta'));
});

describe('in the host’s transaction', () => {
  async function loaded(table) {
    const store = createPostgresOffsetStore(pool, { table });
    await store.load(['feed']);
    return store;
  }

  test('a save is rolled back or committed with it', async () => {
    const table = uniqueName();
    const store = await loaded(table);
    const stored = () => createPostgresOffsetStore(pool, { table }).load(['feed']);
    await saveInTransaction(store, one('1'), 'ROLLBACK');
    expect(await stored()).toEqual(new Map());
    await saveInTransaction(store, one('2'));
    await saveInTransaction(store, one(null), 'ROLLBACK');
    expect(await stored()).toEqual(one('2'));
    await saveInTransaction(store, one('3'));
    expect(await stored()).toEqual(one('3'));
  });

  test.each([null, 'earlier'])(
    'of two processes that loaded %j, one commits and one must load again',
    async (state) => {
      const table = uniqueName();
      await (await loaded(table)).save(one(state));
      const stores = [await loaded(table), await loaded(table)];
      const results = await Promise.allSettled(stores.map((store, index) => saveInTransaction(store, one(`${index}`))));
      expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
      const loser = results.findIndex(({ status }) => status === 'rejected');
      expect(results[loser].reason).toMatchObject({ code: 'store', message: expect.stringMatching(/Another process/) });

      expect(await stores[loser].load(['feed'])).toEqual(one(`${1 - loser}`));
      await saveInTransaction(stores[1 - loser], one('the winner goes on'));
      await expect(saveInTransaction(stores[loser], one('stale again'))).rejects.toThrow(/Another process/);
      await stores[loser].load(['feed']);
      await saveInTransaction(stores[loser], one('caught up'));
      await expect(saveInTransaction(stores[1 - loser], one('now stale'))).rejects.toThrow(/Another process/);
    },
  );

  test('outside one, the last save wins', async () => {
    const table = uniqueName();
    const [first, second] = [await loaded(table), await loaded(table)];
    await first.save(one('first'));
    await second.save(one('second'));
    expect(await first.load(['feed'])).toEqual(one('second'));
  });

  test('a handle that is no client is refused, not passed over', async () => {
    await expect((await loaded(uniqueName())).save(one('1'), { transaction: {} })).rejects.toThrow(/pg client/);
  });
});

test('names a wrong pool or option', () => {
  expect(() => createPostgresOffsetStore('postgres://localhost')).toThrow(/pool: must be/);
  expect(() => createPostgresOffsetStore(pool, { table: 'é'.repeat(32) })).toThrow(/table: .*63 bytes/);
  expect(() => createPostgresOffsetStore(pool, { tabel: 'a' })).toThrow(/tabel/);
});
