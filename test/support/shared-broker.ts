// Vitest's global set-up: one broker for the whole run, unless KAFKA_BROKERS names one.
import { startBroker } from '../../scripts/kafka/broker.mjs';

export default async function setup() {
  if (process.env.KAFKA_BROKERS) return undefined;
  const broker = await startBroker();
  process.env.KAFKA_BROKERS = broker.brokers.join(',');
  return () => broker.stop();
}
