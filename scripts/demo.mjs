// `npm run demo [-- url...]`: feeds into a Kafka topic, and the records as read back from it.
import { randomBytes } from 'node:crypto';
import { createRssSource } from 'kafka-rss-source';
import { createMemoryOffsetStore, createMemorySink } from 'kafka-rss-source/testing';
import { openBroker } from './demo/broker.mjs';
import { readBack } from './demo/read-back.mjs';
import { serveSampleFeeds } from './demo/sample-feeds.mjs';

const SHOWN_CHARS = 160;

// New each time, so that a second run against the same broker does not find its feeds already delivered.
const topic = `rss-demo-${randomBytes(4).toString('hex')}`;
const count = (n, noun) => `${n} ${noun}${n === 1 ? '' : 's'}`;

/** Starts a source, polls every feed once and stops it. */
async function poll(config) {
  const source = createRssSource(config);
  source.on('skipped', ({ url, message }) => console.log(`  skipped an item of ${url}: ${message}`));
  try {
    for (const { url, status, emitted, error } of await source.pollOnce()) {
      console.log(`  ${url}: ${status}, ${error ? error.message : count(emitted, 'record')}`);
      if (status === 'failed') process.exitCode = 1;
    }
  } finally {
    await source.stop();
  }
}

function print(records) {
  const shorten = (_name, value) =>
    typeof value === 'string' && value.length > SHOWN_CHARS ? `${value.slice(0, SHOWN_CHARS)}…` : value;
  for (const { partition, offset, headers, value } of records) {
    const change = Object.assign({}, ...headers)['rss.change'];
    console.log(`  partition ${partition}, offset ${offset}, ${change}: ${JSON.stringify(JSON.parse(value), shorten)}`);
  }
}

async function deliver(config) {
  console.log(`\nPolling ${count(config.feeds.length, 'feed')}:`);
  await poll(config);
  const records = await readBack(config.kafka.brokers, topic);
  console.log(`\nRead back ${count(records.length, 'record')} from the topic ${topic}:`);
  print(records);
  return records;
}

async function deliverAcrossRestart(config, samples) {
  const place = ({ partition, offset }) => `${partition}@${offset}`;
  const before = new Set((await deliver(config)).map(place));

  const title = 'Lighthouse gets a new lamp';
  samples.publish('lamp', title);
  console.log(`\nThe source has stopped. A feed gains "${title}". Restarting the source:`);
  await poll(config);
  const added = (await readBack(config.kafka.brokers, topic)).filter((record) => !before.has(place(record)));
  console.log(`\nRead back ${count(added.length, 'more record')}:`);
  print(added);
  if (added.length !== 1 || JSON.parse(added[0].value).title !== title) throw new Error('Expected only the new item');
  console.log('\nOnly the new item arrived.');
}

const urls = process.argv.slice(2);
let samples;
let broker;
try {
  if (urls.length === 0) samples = await serveSampleFeeds();
  const feeds = samples?.urls ?? urls;
  // Refuses a mistyped URL before a broker is started for it.
  createRssSource({ feeds, sink: createMemorySink(), offsetStore: createMemoryOffsetStore() });

  broker = await openBroker(topic);
  const config = { name: topic, feeds, topic, kafka: { brokers: broker.brokers } };
  if (!broker.real) config.offsetStore = createMemoryOffsetStore();
  await (samples ? deliverAcrossRestart(config, samples) : deliver(config));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  samples?.close();
  await broker?.stop();
}
