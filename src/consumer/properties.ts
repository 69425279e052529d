import { type Properties, rawProperty } from '../kafka/properties.js';
import type { ConsumerSettings } from './config.js';

/** The client's 45 s would be how long a killed consumer's partitions stand still. */
const SESSION_MS = 10_000;

/** Whether the group moves only some partitions in a rebalance, which takes other calls than moving all. */
export function isIncremental({ kafka }: ConsumerSettings): boolean {
  const strategy = String(rawProperty(kafka, 'consumer', 'partition.assignment.strategy'));
  return strategy.includes('cooperative') || rawProperty(kafka, 'consumer', 'group.protocol') === 'consumer';
}

/** The client's properties: `defaults` give way to the host's raw ones, and `fixed` do not. */
export function memberProperties({ kafka, groupId, fetch, maxPollIntervalMs }: ConsumerSettings) {
  const sessionMs = Number(rawProperty(kafka, 'consumer', 'session.timeout.ms') ?? SESSION_MS);
  const classic = rawProperty(kafka, 'consumer', 'group.protocol') !== 'consumer';
  const defaults: Properties = {
    'auto.offset.reset': 'earliest',
    // How soon a topic that is created after start(), or a new partition, is noticed.
    'topic.metadata.refresh.interval.ms': 5000,
    // The client would idle for a second each time its queue fills.
    'fetch.queue.backoff.ms': 20,
    // With the newer group protocol the broker sets these.
    ...(classic && { 'session.timeout.ms': sessionMs, 'heartbeat.interval.ms': Math.min(1000, sessionMs >> 2) }),
  };
  const fixed: Properties = {
    'group.id': groupId,
    'isolation.level': 'read_committed',
    'enable.auto.commit': false,
    'enable.auto.offset.store': false,
    // It also bounds a rebalance, which waits for the handler. The client refuses less than the session's length.
    'max.poll.interval.ms': Math.max(maxPollIntervalMs, classic ? sessionMs : 45_000),
    'fetch.min.bytes': fetch.minBytes,
    'fetch.wait.max.ms': fetch.maxWaitMs,
    'fetch.max.bytes': fetch.maxBytes,
    'max.partition.fetch.bytes': fetch.maxBytesPerPartition,
  };
  // The client insists that fetch.max.bytes is no less than this, a limit that only producers use.
  if (fetch.maxBytes !== undefined && fetch.maxBytes < 1_000_000) {
    fixed['message.max.bytes'] = Math.max(1000, fetch.maxBytes);
    fixed['fetch.max.bytes'] = fixed['message.max.bytes'];
  }
  return { defaults, fixed: Object.fromEntries(Object.entries(fixed).filter(([, value]) => value !== undefined)) };
}
