import { onTestFinished } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { sharedBrokers } from '../support/broker.js';
import { quiet } from '../support/feeds.js';

/** A source that writes to the topic `name`, with its events of note in `seen`. */
export function sourceOf(name, { kafka, ...config }) {
  const source = createRssSource({
    name,
    topic: name,
    logger: quiet,
    ...config,
    kafka: { brokers: sharedBrokers(), ...kafka },
  });
  const seen = { warning: [], skipped: [], error: [], deliveryError: [] };
  for (const [event, list] of Object.entries(seen)) source.on(event, (data) => list.push(data));
  onTestFinished(() => source.stop());
  return Object.assign(source, { seen });
}

/** One run of a cron job. */
export async function pollAndStop(name, config) {
  const source = sourceOf(name, config);
  try {
    return { results: await source.pollOnce(), ...source.seen };
  } finally {
    await source.stop();
  }
}
