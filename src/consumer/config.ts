import { z } from 'zod';
import {
  aFunction,
  isRecord,
  kafkaSchema,
  oneOrMore,
  problemsOf,
  refuse,
  sourceSchema,
} from '../config/entry-points.js';
import { decodeItem } from './decode.js';
import type { AckMode, HandlerOptions, RetryOptions, RssConsumerConfig } from './options.js';

type Optional = 'onItem' | 'onBatch' | 'onDelete' | 'deadLetterTopic' | 'logger';

/** A checked config with every default filled in. */
export interface ConsumerSettings
  extends Required<Omit<RssConsumerConfig, Optional | 'topic' | 'retry'>>,
    Pick<RssConsumerConfig, Optional> {
  topics: string[];
  retry: Required<RetryOptions>;
}

/** Raw properties that a source must control, and a consumer's host may. */
const HOST_MAY_SET = ['auto.offset.reset', 'group.instance.id', 'group.protocol', 'partition.assignment.strategy'];

function withoutHostProperties(kafka: unknown): unknown {
  if (!isRecord(kafka) || !isRecord(kafka.consumer)) return kafka;
  const entries = Object.entries(kafka.consumer).filter(([name]) => !HOST_MAY_SET.includes(name));
  return { ...kafka, consumer: Object.fromEntries(entries) };
}

const count = z.int().min(1);
const duration = z.number().min(0);
const topic = sourceSchema.shape.topic.unwrap();

const handlerSchema = z
  .object({
    onItem: aFunction(),
    onBatch: aFunction(),
    ackMode: z.enum(['record', 'batch', 'time', 'count', 'count-time', 'manual', 'manual-immediate', 'auto']),
    maxPollRecords: count,
  })
  .partial();

const consumerSchema = z
  .strictObject({
    ...handlerSchema.shape,
    onDelete: aFunction(),
    deserializer: aFunction(),
    concurrency: count,
    // The most that the Kafka client takes.
    maxPollIntervalMs: count.max(86_400_000),
    ackTimeMs: duration,
    ackCount: count,
    autoCommitIntervalMs: duration,
    maxUnacked: count,
    retry: z
      .strictObject({
        attempts: z.union([count, z.literal(Infinity)]),
        initialDelayMs: duration,
        multiplier: z.number().min(1),
        maxDelayMs: duration,
      })
      .partial(),
    deadLetterTopic: topic,
    fetch: z
      .strictObject({ minBytes: count, maxWaitMs: z.int().min(0), maxBytes: count, maxBytesPerPartition: count })
      .partial(),
    stopTimeoutMs: sourceSchema.shape.stopTimeoutMs,
    logger: sourceSchema.shape.logger,
  })
  .partial()
  .extend({
    kafka: z.preprocess(withoutHostProperties, kafkaSchema),
    topic: oneOrMore(topic),
    groupId: z.string().min(1),
  });

function handlerProblems({ onItem, onBatch, ackMode }: HandlerOptions): string[] {
  if (!onItem === !onBatch)
    return [onItem ? 'onBatch: cannot be combined with onItem' : 'onItem: required, or onBatch'];
  return onBatch && ackMode === 'record' ? ["ackMode: 'record' needs onItem; with onBatch use 'batch'"] : [];
}

function withDefaults({ onItem, onBatch, ackMode, maxPollRecords }: HandlerOptions) {
  return { onItem, onBatch, ackMode: ackMode ?? ('batch' as AckMode), maxPollRecords: maxPollRecords ?? 500 };
}

/** Checks the handler's part of a config and fills in its defaults. The rest of a config is let through unread. */
export function resolveHandlerOptions(options: HandlerOptions) {
  refuse([...problemsOf(handlerSchema, options), ...(isRecord(options) ? handlerProblems(options) : [])]);
  return withDefaults(options);
}

/** Checks a config and fills in its defaults. Throws a `config` error that names each wrong option. */
export function resolveConsumerConfig(config: RssConsumerConfig): ConsumerSettings {
  const problems = problemsOf(consumerSchema, config);
  if (!isRecord(config)) refuse(problems);
  const { kafka, groupId, deadLetterTopic, logger, onDelete, retry } = config;
  const topics = [...new Set([config.topic].flat())];
  if (deadLetterTopic && topics.includes(deadLetterTopic)) problems.push('deadLetterTopic: must differ from topic');
  for (const role of ['client', 'consumer'] as const) {
    if (kafka?.[role]?.['max.poll.interval.ms'] === undefined) continue;
    problems.push(`kafka.${role}.max.poll.interval.ms: is set by maxPollIntervalMs`);
  }
  refuse([...problems, ...handlerProblems(config)]);
  return {
    ...{ kafka, topics, groupId, deadLetterTopic, logger, onDelete },
    ...withDefaults(config),
    deserializer: config.deserializer ?? decodeItem,
    concurrency: config.concurrency ?? 1,
    maxPollIntervalMs: config.maxPollIntervalMs ?? 300_000,
    ackTimeMs: config.ackTimeMs ?? 5000,
    ackCount: config.ackCount ?? 1,
    autoCommitIntervalMs: config.autoCommitIntervalMs ?? 5000,
    maxUnacked: config.maxUnacked ?? 10_000,
    retry: {
      attempts: retry?.attempts ?? 10,
      initialDelayMs: retry?.initialDelayMs ?? 100,
      multiplier: retry?.multiplier ?? 2,
      maxDelayMs: retry?.maxDelayMs ?? 30_000,
    },
    fetch: config.fetch ?? {},
    stopTimeoutMs: config.stopTimeoutMs ?? 10_000,
  };
}
