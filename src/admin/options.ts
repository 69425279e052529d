import { z } from 'zod';
import { type KafkaOptions, kafkaSchema } from '../config/kafka.js';
import { problemsOf, refuse } from '../config/problems.js';
import { sourceSchema } from '../config/schema.js';
import type { Context } from '../kafka/connection.js';
import { createLog } from '../log.js';
import type { Logger } from '../types/adapters.js';

/** What every call needs. */
export interface ClusterOptions {
  /** The cluster, as for a source. */
  kafka: KafkaOptions;
  /** @defaultValue warnings and errors to stderr */
  logger?: Logger;
}

/** Names the source whose topics are meant. */
export interface SourceTopicsOptions extends ClusterOptions {
  /** The source's `name`. */
  name: string;
  /**
   * Narrows the call to these topics. Naming one that the source did not create is an error, and nothing is changed.
   * @defaultValue all that the source created
   */
  topics?: readonly string[];
}

export const topicSchema = sourceSchema.shape.topic.unwrap();

export const clusterSchema = z.strictObject({ kafka: kafkaSchema, logger: sourceSchema.shape.logger });

export const sourceTopicsSchema = clusterSchema.extend({
  name: sourceSchema.shape.name.unwrap(),
  topics: z.array(topicSchema).min(1).optional(),
});

/** Throws a `config` error that names each wrong option. */
export function contextOf(schema: z.ZodType, options: ClusterOptions): Context {
  refuse(problemsOf(schema, options));
  return { kafka: options.kafka, log: createLog(options.logger), code: 'admin' };
}
