import type { KafkaOptions } from '../config/kafka.js';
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
