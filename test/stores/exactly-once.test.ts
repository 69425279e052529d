import pg from 'pg';
import { beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { launch } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';
import { startPostgres } from '../support/postgres.js';

let server;
let pool;

beforeAll(async () => {
  server = await startPostgres();
  pool = new pg.Pool({ connectionString: server.url, application_name: 'test' });
  return async () => {
    pool.on('error', () => {});
    await pool.end();
    await server.stop();
  };
});
beforeEach(() => pool.query('DROP TABLE IF EXISTS items, rss_offsets').then(() => {}));

const eventually = (check) => vi.waitFor(check, { timeout: 50_000, interval: 20 });
const rowsOf = async (sql) => (await pool.query(sql)).rows;
const storedIds = async () =>
  (await rowsOf(`SELECT item->>'id' AS id FROM items ORDER BY position`)).map(({ id }) => id);
const expectStored = (ids) => eventually(async () => expect(await storedIds()).toEqual([...ids]));
const waitingForLock = (count) =>
  eventually(async () =>
    expect(await rowsOf(`SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'`)).toHaveLength(count),
  );

const startExample = (site) =>
  launch('node', ['--import', 'tsx', 'examples/postgres-exactly-once.ts'], {
    DATABASE_URL: server.url,
    FEEDS: site.url(),
    POLL_INTERVAL_MS: '20',
  });

/** Holds up whoever takes the same lock, until the function that it returns is called. */
async function hold(statement) {
  const client = await pool.connect();
  await client.query(`BEGIN; ${statement}`);
  return () => client.query('COMMIT').finally(() => client.release());
}
const holdSaves = () => hold('LOCK rss_offsets IN SHARE MODE');

test('the example repeats and loses nothing after SIGKILL, between write and save or during COMMIT', async () => {
  const site = await serve({ '/feed': feedOf('ba') });
  const first = startExample(site);
  await expectStored('ab');

  let release = await holdSaves();
  site.routes['/feed'] = feedOf('cba');
  await waitingForLock(1);
  await first.end('SIGKILL');
  await release();
  expect(await storedIds()).toEqual(['a', 'b']);
  const second = startExample(site);
  await expectStored('abc');

  // A deferred trigger runs inside COMMIT, so the dead process's commit lands after its successor has loaded.
  await pool.query(`
    CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON items INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()`);
  release = await hold('SELECT pg_advisory_xact_lock(1)');
  site.routes['/feed'] = feedOf('dcba');
  await waitingForLock(1);
  await second.end('SIGKILL');
  const third = startExample(site);
  await waitingForLock(2);
  await release();
  await third.printed(/Another process/);
  site.routes['/feed'] = feedOf('edcba');
  await expectStored('abcde');
  expect(await third.end()).toBe(0);
  expect(await storedIds()).toEqual([...'abcde']);
}, 120_000);

test('nor when two processes overlap, or their connections are cut', async () => {
  const site = await serve({ '/feed': feedOf('a') });
  const processes = [startExample(site), startExample(site)];
  await expectStored('a');

  const release = await holdSaves();
  site.routes['/feed'] = feedOf('ba');
  await waitingForLock(2);
  await release();
  await expectStored('ab');

  const releaseAgain = await holdSaves();
  site.routes['/feed'] = feedOf('cba');
  await waitingForLock(2);
  await pool.query(
    `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND application_name <> 'test'`,
  );
  await releaseAgain();
  await expectStored('abc');
  expect(await Promise.all(processes.map(({ end }) => end()))).toEqual([0, 0]);
  expect(await storedIds()).toEqual([...'abc']);
}, 120_000);
