// What a process still holds when it has lost its group, or is stopped.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { readTopic, uniqueName } from '../support/broker.js';
import { feedOf, serve } from '../support/feeds.js';
import { startProxiedBroker } from '../support/slow-link.js';
import { CHAOS_BROKER } from './chaos.js';
import { PATIENTLY } from './links.js';
import { sourceOf } from './sources.js';

const LONG = { timeout: 180_000 };
const WINDOW = 5;
const until = (condition) => vi.waitUntil(condition, PATIENTLY);
const upTo = (last) => Array.from({ length: last }, (_, n) => n + 1);

let broker;
beforeAll(async () => {
  broker = await startProxiedBroker(CHAOS_BROKER.properties);
});
afterAll(() => broker?.stop());

/** One rolling feed, whose owner is cut off and goes on polling while `before` items pass. Then another takes over. */
async function takenOver(before, config = {}) {
  const name = uniqueName('cut-off');
  let newest = 1;
  const served = {};
  const site = await serve({
    '/feed': ({ headers }) => {
      served[headers['x-who']] = newest;
      return feedOf(upTo(newest).slice(-WINDOW).reverse());
    },
  });
  const open = (who, brokers) => {
    const kafka = { brokers, consumer: { 'session.timeout.ms': 3000 }, offsetsTopic: { partitions: 1 } };
    const http = { headers: { 'x-who': who } };
    return sourceOf(name, { feeds: [site.url()], pollIntervalMs: 20, http, kafka, ...config });
  };
  async function publish(count, ...pollers) {
    for (const last = newest + count; newest < last; ) {
      newest = Math.min(last, newest + WINDOW - 1);
      await until(() => pollers.every((who) => served[who] === newest));
    }
  }
  const [old, next] = [open('old', broker.proxied), open('next', broker.brokers)];
  onTestFinished(() => broker.proxy.restore());
  await old.start();
  await until(() => old.status().feeds[0]?.sent === 1);
  broker.proxy.cut();
  await publish(before, 'old');
  await next.start();
  await until(() => served.next === newest);
  const written = async () =>
    (await readTopic(broker.brokers, name)).map(({ value }) => Number(JSON.parse(value).id)).sort((a, b) => a - b);
  return { old, next, publish, written };
}

test('a hand-over repeats nothing that the new owner has sent, however little it is to remember', LONG, async () => {
  const { old, next, publish, written } = await takenOver(20, { maxRemembered: 0, retentionMs: 1 });
  await publish(40, 'old', 'next');
  await until(() => old.status().buffer.records === 60);
  broker.proxy.restore();
  await until(() => old.status().buffer.records === 0);
  await until(() => [old, next].some((source) => source.status().feeds[0]?.sent >= 61));
  await Promise.all([old.stop(), next.stop()]);
  expect(await written()).toEqual(upTo(61));
});

test('stop() hands over what it holds without waiting for its group', LONG, async () => {
  const { old, next, written } = await takenOver(20);
  const stopped = new Promise((resolve) => old.once('stopped', resolve));
  const stopping = old.stop();
  broker.proxy.restore();
  await stopping;
  expect(await stopped).toBeUndefined();
  await until(() => next.status().feeds[0]?.sent >= 21);
  expect(await written()).toEqual(upTo(21));
});
