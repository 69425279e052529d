// A consumer for a test to kill. It prints each id once its work is done, and acknowledges late and out of order.
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRssConsumer } from '../../src/consumer/index.js';

const config = JSON.parse(process.argv[2]);

async function work(id, ms) {
  await sleep(ms);
  writeSync(1, `${id}\n`);
}

await createRssConsumer({
  ...config,
  async onItem({ id }, { ack, offset }) {
    if (!config.ackMode.startsWith('manual')) return work(id, 15);
    work(id, (offset * 37) % 120).then(ack);
    await sleep(15);
  },
}).start();
