// A service that embeds the built package. Its config is its argument; it prints one JSON line an event, and takes
// one a call.
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { createRssSource } from 'kafka-rss-source';
import { erraticTransform } from './erratic-transform.mjs';

// Unlike console.log this never buffers, so a SIGKILL loses no event that has happened.
const say = (event, data) => writeFileSync(1, `${JSON.stringify({ event, data, at: Date.now() })}\n`);
const logger = { warn: (message) => say('log', message), error: (message) => say('log', message) };

const { erratic, pushPort, ...config } = JSON.parse(process.argv[2]);
if (erratic) config.transform = erraticTransform(config.http.headers['x-host'], (item) => say('failed', item));
const source = createRssSource({ ...config, logger });
if (pushPort) createServer(source.pushHandler).listen(pushPort, '127.0.0.1').unref();
let partitions = 0;
source.on('assignment', (assignment) => {
  partitions = assignment.partitions?.length;
});
if (erratic) source.on('document', ({ body }) => say('read', /<guid.*?>(.*?)</.exec(Buffer.from(body))?.[1]));
source.on('gap', ({ url }) => say('gap', url));
source.on('skipped', ({ item }) => say('skipped', item.id));
source.on('stopped', (error) => say('stopped', error?.message));
source.on('poll', ({ url, emitted }) => emitted > 0 && say('delivered', url));
source.on('assignment', ({ feeds }) => say('assignment', feeds));
source.on('deliveryError', ({ message }) => say('deliveryError', message));
source.on('error', ({ code, message }) => say('error', { code, message }));
setInterval(() => {
  const { health, buffer, feeds } = source.status();
  const mostOfAFeed = Math.max(0, ...feeds.map(({ buffered }) => buffered));
  const retrying = feeds.reduce((sum, feed) => sum + feed.retrying, 0);
  say('status', {
    health,
    feeds: feeds.length,
    buffered: buffer.records,
    mostOfAFeed,
    retrying,
    partitions,
    push: feeds[0]?.push ?? null,
  });
}, 100).unref();
// No process.exit: the process has to end by itself.
process.on('SIGTERM', () => source.stop());
// The end of stdin means that the test is gone.
process.stdin.on('end', () => process.kill(process.pid, 'SIGKILL'));
createInterface({ input: process.stdin }).on('line', async (line) => {
  const [method, ...args] = JSON.parse(line);
  say('called', await source[method](...args).catch(({ message }) => message));
});
process.stdin.unref();

await source.start().then(
  () => say('started'),
  ({ code, message }) => code !== 'stopped' && say('error', { code, message }),
);
