// Messages that 0.2.0 left in the offsets topic. Every later release has to deliver them, and name the records the same.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createKafkaOffsetStore } from '../../src/stores/index.js';
import { profilesAt } from '../fixtures/profiles.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { quiet, serve } from '../support/feeds.js';
import { pollAndStop, sourceOf } from './sources.js';

const { at, sources } = JSON.parse(
  readFileSync(new URL('../fixtures/kafka/hand-over-v1.json', import.meta.url), 'utf8'),
);
const kafka = { offsetsTopic: { partitions: 1 } };

/** Writes the feeds' states and messages to a new offsets topic. Gives a function that counts the messages still there. */
async function leaveBehind(name, feeds) {
  const [brokers, topic] = [sharedBrokers(), `${name}.offsets`];
  const store = createKafkaOffsetStore({ name, kafka: { ...kafka, brokers }, logger: quiet });
  await store.save(new Map(feeds.map(({ feed, state = null }) => [`${name} ${feed.id}`, state])));
  await store.close();

  const write = (records) =>
    execFileSync('kcat', ['-P', '-b', brokers.join(), '-t', topic, '-p', '0', '-K', '\t'], {
      input: records.map(([key, value]) => `${key}\t${value}\n`).join(''),
    });
  const messages = feeds.flatMap(({ feed, bodies }) => bodies.map((body) => ({ key: `${name} ${feed.id}`, body })));
  write(messages.map(({ body }, n) => [`body/0/00aa.${n}`, body]));
  const offsets = new Map((await readTopic(brokers, topic)).map(({ key, offset }) => [key, offset]));
  write(
    messages.map(({ key, body }, n) => {
      const from = offsets.get(`body/0/00aa.${n}`);
      const envelope = { v: 1, key, at: Date.now(), bytes: Buffer.byteLength(body), parts: 1, span: [from, from + 1] };
      return [`message/00aa.${n}`, JSON.stringify(envelope)];
    }),
  );
  return async () => {
    const last = new Map((await readTopic(brokers, topic)).map(({ key, value }) => [key, value]));
    return messages.filter((_, n) => last.get(`message/00aa.${n}`)).length;
  };
}

test.each(sources)('the hand-overs of 0.2.0 are delivered once, with the options $config', async (fixture) => {
  vi.useFakeTimers({ toFake: ['Date'], now: new Date(at), shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
  const name = uniqueName('hand-over-v1');
  const messagesLeft = await leaveBehind(name, fixture.feeds);
  // The feeds are not served at first, so every record comes from a message.
  const { origin, routes } = await serve({ '/page': 'A page' });
  const feeds = fixture.feeds.map(({ feed: { path = '/feed', ...feed } }) => ({
    ...feed,
    url: `${origin}/${feed.id}${path}`,
  }));
  const config = { ...fixture.config, kafka, feeds, profiles: profilesAt(origin), tasks: { index: 0, count: 1 } };
  async function expectRecords() {
    const written = await readTopic(sharedBrokers(), name);
    const records = written.map(({ key, headers, value }) => ({ key, headers, value: JSON.parse(value) }));
    // Only the records of one key have an order, as the topic may have several partitions.
    const byKey = (all) => all.toSorted((a, b) => a.key.localeCompare(b.key));
    expect(byKey(records)).toEqual(byKey(fixture.feeds.flatMap((feed) => feed.records)));
  }

  const source = sourceOf(name, config);
  await source.start();
  await expect.poll(messagesLeft, { timeout: 45_000, interval: 200 }).toBe(0);
  await source.stop();
  await expectRecords();
  const skipped = source.seen.skipped.map(({ reason, item }) => `${reason} ${item.title}`);
  expect(skipped).toEqual(fixture.feeds.flatMap((feed) => feed.skipped));

  // The state now knows the items as the feed shows them.
  for (const { feed, document } of fixture.feeds) routes[`/${feed.id}/feed`] = document;
  const later = await pollAndStop(name, config);
  expect(later.results.map(({ status }) => status)).toEqual(feeds.map(() => 'unchanged'));
  expect(later.skipped).toEqual([]);
  await expectRecords();
});
