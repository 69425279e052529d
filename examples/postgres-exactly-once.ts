// Every item exactly once into a PostgreSQL table, with no Kafka: rows and state commit in one transaction.
//
//   DATABASE_URL=postgres://localhost/news FEEDS=https://example.org/feed.xml \
//     node --import tsx examples/postgres-exactly-once.ts
import { createRssSource, type RecordSink, type TransactionHook } from 'kafka-rss-source';
import { createPostgresOffsetStore } from 'kafka-rss-source/stores';
import pg from 'pg';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, connectionTimeoutMillis: 10_000 });
// pg reports a broken connection as an event too, and with no listener that ends the process.
pool.on('connect', (client) => client.on('error', () => {}));
pool.on('error', (error) => console.warn(error.message));

const transaction: TransactionHook = async (work) => {
  const client = await pool.connect();
  try {
    await client.query('BEGIN');
    await work(client);
    await client.query('COMMIT');
    client.release();
  } catch (error) {
    // Closing the connection rolls back, and works when a ROLLBACK would not get through.
    client.release(true);
    throw error;
  }
};

const sink: RecordSink = {
  async open() {
    // json rather than jsonb, which refuses the \u0000 that a JSON feed may hold.
    await pool.query(`
      SELECT pg_advisory_xact_lock(hashtext('items'));
      CREATE TABLE IF NOT EXISTS items (position bigserial PRIMARY KEY, change text NOT NULL, item json NOT NULL)`);
  },
  async write(records, context) {
    const client = context?.transaction as pg.PoolClient;
    await client.query('INSERT INTO items (change, item) SELECT * FROM unnest($1::text[], $2::json[])', [
      records.map((record) => record.headers['rss.change']),
      records.map((record) => JSON.stringify(record.value)),
    ]);
  },
};

const source = createRssSource({
  name: 'news-importer',
  feeds: process.env.FEEDS?.split(' ') ?? [],
  pollIntervalMs: Number(process.env.POLL_INTERVAL_MS ?? 60_000),
  sink,
  offsetStore: createPostgresOffsetStore(pool),
  transaction,
});
source.on('commit', ({ records }) => console.log(`committed ${records} items`));

process.once('SIGTERM', async () => {
  await source.stop();
  await pool.end();
});
await source.start();
