export { createFileOffsetStore } from './file.js';
export { createPostgresOffsetStore, type PostgresClient, type PostgresStoreOptions } from './postgres.js';
export { createRedisOffsetStore, type RedisClient, type RedisStoreOptions } from './redis.js';
