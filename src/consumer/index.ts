/**
 * A typed consumer for the topics that a source writes.
 * @module consumer
 */
export { createRssConsumer } from './consumer.js';
export { decodeItem } from './decode.js';
export type * from './options.js';
export type * from './types.js';
