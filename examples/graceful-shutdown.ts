// The smallest complete service: it polls until SIGTERM or SIGINT, finishes the commit under way and exits.
//
//   KAFKA_BROKERS=localhost:9092 node --import tsx examples/graceful-shutdown.ts https://example.org/feed.xml
//
// Optional: NAME, TOPIC.
import { createRssSource } from 'kafka-rss-source';

const source = createRssSource({
  name: process.env.NAME ?? 'news-importer',
  feeds: process.argv.slice(2),
  topic: process.env.TOPIC ?? 'news',
  kafka: { brokers: (process.env.KAFKA_BROKERS ?? 'localhost:9092').split(',') },
});

source.on('item', ({ value }) => console.log(`committed ${JSON.stringify(value.title)}`));
// The source tries again by itself after both of these.
source.on('feedError', (error) => console.warn(error.message));
source.on('deliveryError', (error) => console.warn(error.message));
// After this one it has stopped, so leave the restart to whatever supervises the process.
source.on('error', fail);

function fail(error: Error) {
  console.error(error.message);
  process.exitCode = 1;
}

// Registered before start(), since stop() is safe while it runs. No process.exit() is needed: a stopped source keeps
// nothing alive.
let stopping = false;
for (const signal of ['SIGTERM', 'SIGINT']) {
  process.once(signal, async () => {
    stopping = true;
    await source.stop();
    console.log('stopped');
  });
}

await source.start().catch((error) => stopping || fail(error));
