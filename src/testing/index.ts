/**
 * Adapters for tests, and checks for adapters of your own.
 * @module kafka-rss-source/testing
 */
export * from './conformance.js';
export * from './memory.js';
export * from './replay.js';
