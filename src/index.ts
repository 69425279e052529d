/**
 * Turns RSS, Atom and JSON feeds into Kafka records.
 * @module kafka-rss-source
 */
export type {
  AuthFunction,
  AuthRequest,
  BearerAuth,
  ConditionalOptions,
  HttpAuth,
  HttpOptions,
  NegotiateAuth,
  NtlmAuth,
  PasswordAuth,
  ProxyOptions,
  TlsOptions,
  TlsVersion,
} from './config/http.js';
export type {
  KafkaOffsetsTopicOptions,
  KafkaOptions,
  KafkaProperties,
  KafkaSaslOptions,
  KafkaTlsOptions,
  KafkaToken,
  KafkaTopicOptions,
} from './config/kafka.js';
export type * from './config/options.js';
export { type ErrorCode, type ErrorDetails, RssSourceError } from './runtime/errors.js';
export { taskOf } from './schedule/task-of.js';
export { createRssSource } from './source/source.js';
export type * from './types/adapters.js';
export type * from './types/events.js';
export type * from './types/fleet.js';
export type * from './types/habit.js';
export type * from './types/item.js';
export type * from './types/source.js';
export type * from './types/status.js';
export type * from './types/story.js';
export type * from './types/transform.js';
export type * from './types/transform-spec.js';
export type * from './types/warning.js';
