// `npm run kafka`: a throwaway broker that runs until it gets a signal.
import { once } from 'node:events';
import { startBroker } from './kafka/broker.mjs';

const stopping = new AbortController();
const stopped = once(stopping.signal, 'abort');
for (const name of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(name, () => stopping.abort());

try {
  const broker = await startBroker({ signal: stopping.signal });
  console.log(`KAFKA_BROKERS=${broker.brokers.join(',')}`);
  await Promise.race([stopped, broker.exited()]);
  await broker.stop();
  if (!stopping.signal.aborted) throw new Error(`Kafka ended by itself:\n${broker.log()}`);
} catch (error) {
  if (!stopping.signal.aborted) {
    console.error(error.message);
    process.exitCode = 1;
  }
}
