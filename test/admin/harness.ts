import { createRssSource } from '../../src/index.js';
import { sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, quiet, serve } from '../support/feeds.js';

/** The config of a source that has polled once and stopped. */
export async function ranSource({ feed = feedOf('a'), name = uniqueName('source'), kafka, ...more } = {}) {
  const { url } = await serve({ '/feed': feed });
  const config = {
    ...{ name, feeds: [url()], topic: `${name}.items`, deadLetterTopic: `${name}.dead`, logger: quiet },
    kafka: { brokers: sharedBrokers(), offsetsTopic: { partitions: 1 }, ...kafka },
    ...more,
  };
  const source = createRssSource(config);
  await source.pollOnce().finally(() => source.stop());
  return config;
}
