// Writes a feed's items as soon as its WebSub hub announces them. PUSH_URL is where the hub reaches PORT.
//   PUSH_URL=https://rss.example.org/websub PUSH_SECRET=… node --import tsx examples/push.ts https://example.org/feed
import { createServer } from 'node:http';
import { createRssSource } from 'kafka-rss-source';

const {
  KAFKA_BROKERS = 'localhost:9092',
  TOPIC = 'news',
  PORT = '8080',
  PUSH_URL = '',
  PUSH_SECRET = '',
} = process.env;

const source = createRssSource({
  name: TOPIC,
  topic: TOPIC,
  kafka: { brokers: KAFKA_BROKERS.split(',') },
  feeds: process.argv.slice(2),
  push: { url: PUSH_URL, secret: PUSH_SECRET },
});
source.on('item', ({ value }) => console.log(`committed ${JSON.stringify(value.title)}`));

const server = createServer(source.pushHandler).listen(Number(PORT), process.env.HOST);
source.on('stopped', () => server.close());
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => source.stop());
await source.start();
