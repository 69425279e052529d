import { z } from 'zod';

/** How to reach Kafka. */
export interface KafkaOptions {
  brokers: readonly string[];
}

export const kafkaSchema = z.strictObject({ brokers: z.array(z.string()).min(1) });

/** Every value in the options that must never show. */
export function kafkaSecrets(_kafka: KafkaOptions): string[] {
  return [];
}
