import { z } from 'zod';
import { problemsOf, refuse, withMethods } from '../config/entry-points.js';
import type { OffsetStore } from '../types/adapters.js';
import { inBatches } from './batches.js';
import { escapedKey } from './key-text.js';

/** What the store needs of a `redis` (node-redis) or `ioredis` client, single or cluster. */
export interface RedisClient {
  get(key: string): Promise<string | Buffer | null>;
  set(key: string, value: string): Promise<unknown>;
  del(key: string): Promise<unknown>;
}

/** Options of the Redis store. */
export interface RedisStoreOptions {
  /**
   * Put before every key.
   * @defaultValue `'rss-offsets:'`
   */
  prefix?: string;
}

const clientSchema = withMethods<RedisClient>('a node-redis or ioredis client', 'del');
const optionsSchema = z.strictObject({ prefix: z.string().optional() });

/** Commands name one key each, as a cluster demands; this many are sent before waiting for their replies. */
const PIPELINED = 500;

/**
 * Keeps each feed's state in a Redis string with no expiry, which the `volatile-*` eviction policies leave alone. The
 * client stays the host's: connect it first, and close it last.
 */
export function createRedisOffsetStore(client: RedisClient, options: RedisStoreOptions = {}): OffsetStore {
  refuse([...problemsOf(clientSchema, client, ['client']), ...problemsOf(optionsSchema, options)]);
  const { prefix = 'rss-offsets:' } = options;

  return {
    async open() {
      // Proves the connection and the right to read while start() can still reject.
      await client.get(prefix);
    },

    async load(keys, context) {
      const found = new Map<string, string>();
      await inBatches(keys, PIPELINED, context?.signal, async (key) => {
        const value = await client.get(prefix + escapedKey(key));
        if (value !== null) found.set(key, value.toString());
      });
      return found;
    },

    save: (changes, context) =>
      inBatches([...changes], PIPELINED, context?.signal, ([key, value]) =>
        value === null ? client.del(prefix + escapedKey(key)) : client.set(prefix + escapedKey(key), value),
      ),
  };
}
