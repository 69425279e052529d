import { expect, test } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { uniqueName } from '../support/broker.js';
import { launch } from '../support/commands.js';
import { feedOf, quiet, serve } from '../support/feeds.js';
import { useCluster } from '../support/records.js';

const cluster = useCluster();

test("the example prints a source's items, and on SIGTERM commits and lets the process end", async () => {
  const { url } = await serve({ '/feed': feedOf('ba') });
  const topic = uniqueName('news');
  const kafka = { ...cluster.kafka, offsetsTopic: { partitions: 1 } };
  const source = createRssSource({ name: topic, topic, kafka, feeds: [url()], format: 'connect-json', logger: quiet });
  await source.pollOnce().finally(() => source.stop());

  const example = launch(process.execPath, ['--import', 'tsx', 'examples/consumer.ts'], { TOPIC: topic });
  await example.printed(/"title":"b"/);
  expect(await example.end()).toBe(0);
  expect(example.output()).toBe('{"change":"new","title":"a","link":""}\n{"change":"new","title":"b","link":""}\n');
  expect(await cluster.committed(`${topic}-printer`, topic)).toEqual([2]);
});
