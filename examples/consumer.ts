// Prints each item of a topic. Run it twice to see two processes share the partitions.
//   KAFKA_BROKERS=localhost:9092 TOPIC=news node --import tsx examples/consumer.ts
import { createRssConsumer } from 'kafka-rss-source/consumer';

const { KAFKA_BROKERS = 'localhost:9092', TOPIC = 'news' } = process.env;

const consumer = createRssConsumer({
  kafka: { brokers: KAFKA_BROKERS.split(',') },
  topic: TOPIC,
  groupId: `${TOPIC}-printer`,
  concurrency: 4,
  deadLetterTopic: `${TOPIC}-printer.dead`,
  onItem({ title, link }, { headers }) {
    // As JSON, since a title is the publisher's text and could drive the terminal.
    console.log(JSON.stringify({ change: headers['rss.change'], title, link }));
  },
});

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => consumer.stop());
await consumer.start();
