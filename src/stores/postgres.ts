import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { problemsOf, refuse, withMethods } from '../config/entry-points.js';
import { RssSourceError } from '../runtime/errors.js';
import type { AdapterContext, OffsetStore } from '../types/adapters.js';
import { batchesOf } from './batches.js';
import { escapedKey, keyDigest } from './key-text.js';

/** What the store needs of a `pg` pool or client. */
export interface PostgresClient {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

/** Options of the PostgreSQL store. */
export interface PostgresStoreOptions {
  /**
   * The table, created if it is missing. The name is taken as written, case included.
   * @defaultValue `'rss_offsets'`
   */
  table?: string;
  /**
   * The table's schema, which must exist.
   * @defaultValue by the connection's `search_path`
   */
  schema?: string;
}

// PostgreSQL would cut a longer name short without a word, and two stores could end up in one table.
const identifier = z
  .string()
  .refine((name) => /^[^\0]+$/.test(name) && Buffer.byteLength(name) <= 63, 'must be a name of 1 to 63 bytes');
const optionsSchema = z.strictObject({ table: identifier.optional(), schema: identifier.optional() });
const clientSchema = withMethods<PostgresClient>('a pg Pool or Client', 'query');

const ROWS_A_QUERY = 1_000;

function statementsFor(table: string) {
  return {
    // IF NOT EXISTS alone fails when two sessions run it at once. The lock lasts as long as this one query.
    create: `
      SELECT pg_advisory_xact_lock(hashtext('kafka-rss-source'));
      CREATE TABLE IF NOT EXISTS ${table} (
        id text PRIMARY KEY, key text NOT NULL, value text NOT NULL, revision text NOT NULL)`,
    select: `SELECT id, value, revision FROM ${table} WHERE id = ANY($1::text[])`,
    delete: `DELETE FROM ${table} WHERE id = ANY($1::text[])`,
    // Rows are locked in one order, so that two writers cannot deadlock on them.
    upsert: `
      WITH change AS (
        SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[])
          AS given (id, key, value, revision, seen))
      INSERT INTO ${table} AS stored (id, key, value, revision)
      SELECT id, key, value, revision FROM change ORDER BY id
      ON CONFLICT (id) DO UPDATE SET value = excluded.value, revision = excluded.revision
      WHERE split_part(stored.revision, ':', 1) = split_part(excluded.revision, ':', 1)
        OR stored.id IN (SELECT id FROM change WHERE seen IS NULL)
        OR (stored.id, stored.revision) IN (SELECT id, seen FROM change)
      RETURNING id`,
  };
}

interface Row {
  id: string;
  value: string;
  /** `<load>:<save>`: the load that the writer went by, and a count of its saves. */
  revision: string;
}

/** The last `load` of a key, and the revision that it found; `''` if there was no row. */
interface Reading {
  load: string;
  revision: string;
}

/**
 * Keeps each feed's state in a row. The pool stays the host's: the store never ends it.
 *
 * Under the source's `transaction` hook it saves through the client that the hook hands over, and refuses to replace
 * state that another process has changed since it was loaded, which rolls back the records that would be repeats.
 */
export function createPostgresOffsetStore(pool: PostgresClient, options: PostgresStoreOptions = {}): OffsetStore {
  refuse([...problemsOf(clientSchema, pool, ['pool']), ...problemsOf(optionsSchema, options)]);
  const table = [options.schema, options.table ?? 'rss_offsets']
    .flatMap((name) => (name === undefined ? [] : `"${name.replaceAll('"', '""')}"`))
    .join('.');
  const sql = statementsFor(table);
  const readings = new Map<string, Reading>();
  let saves = 0;
  let opened = false;

  async function open(): Promise<void> {
    // Looking first lets a role that may not create tables use one that was made for it.
    const { rows } = await pool.query('SELECT 1 WHERE to_regclass($1) IS NOT NULL', [table]);
    if (rows.length === 0) await pool.query(sql.create);
    await pool.query(sql.select, [[]]);
    opened = true;
  }

  function clientFor({ transaction }: AdapterContext = {}): PostgresClient {
    if (transaction === undefined) return pool;
    const { data: client } = clientSchema.safeParse(transaction);
    if (client) return client;
    throw new RssSourceError('config', 'The transaction hook must hand its work the pg client that ran BEGIN');
  }

  async function upsert(client: PostgresClient, batch: [string, string][], guarded: boolean): Promise<void> {
    const save = ++saves;
    const { rows } = await client.query(sql.upsert, [
      batch.map(([key]) => keyDigest(key)),
      batch.map(([key]) => escapedKey(key)),
      // As a JSON string, since text cannot hold a NUL.
      batch.map(([, value]) => JSON.stringify(value)),
      batch.map(([key]) => `${readings.get(key)?.load ?? randomUUID()}:${save}`),
      batch.map(([key]) => (guarded ? (readings.get(key)?.revision ?? null) : null)),
    ]);
    if (rows.length < batch.length) {
      throw new RssSourceError(
        'store',
        'Another process has saved the state of the same feed, so this commit is given up. ' +
          'That is harmless during a deploy; otherwise give each process its own `tasks` index',
      );
    }
  }

  return {
    open,

    async load(keys, context) {
      if (!opened) await open();
      const found = new Map<string, string>();
      const load = randomUUID();
      for (const batch of batchesOf(keys, ROWS_A_QUERY)) {
        context?.signal?.throwIfAborted();
        const ids = new Map(batch.map((key) => [keyDigest(key), key]));
        const { rows } = await clientFor(context).query(sql.select, [[...ids.keys()]]);
        const byId = new Map((rows as Row[]).map((row) => [row.id, row]));
        for (const [id, key] of ids) {
          const row = byId.get(id);
          readings.set(key, { load, revision: row?.revision ?? '' });
          if (row) found.set(key, stateIn(row));
        }
      }
      return found;
    },

    async save(changes, context) {
      const client = clientFor(context);
      if (!opened) await open();
      for (const batch of batchesOf([...changes], ROWS_A_QUERY)) {
        context?.signal?.throwIfAborted();
        const kept = batch.filter((change): change is [string, string] => change[1] !== null);
        const gone = batch.filter(([, value]) => value === null).map(([key]) => keyDigest(key));
        // Outside a transaction the records are already written, and refusing the state would only repeat them.
        if (kept.length > 0) await upsert(client, kept, context?.transaction !== undefined);
        if (gone.length > 0) await client.query(sql.delete, [gone]);
      }
    },
  };
}

/** A row that was damaged is passed on as it is, so that it fails its own feed and not the whole load. */
function stateIn({ value }: Row): string {
  try {
    const parsed: unknown = JSON.parse(value);
    return typeof parsed === 'string' ? parsed : value;
  } catch {
    return value;
  }
}
