import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { derivedProperties, sessionOf } from '../../src/kafka/client/derived-properties.js';
import { maxRecordBytes } from '../../src/kafka/client/sizes.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { manifest, root } from '../support/commands.js';
import { linkOf, never, openLink, record } from './links.js';

test.each([
  { client: { 'reconnect.backoff.ms': 2000, 'socket.timeout.ms': 60_000 } },
  { producer: { 'delivery.timeout.ms': 120_000 }, consumer: { 'max.poll.interval.ms': 8000 } },
  { producer: { 'message.timeout.ms': 2 ** 31 - 1 }, consumer: { 'session.timeout.ms': 400_000 } },
  { producer: { 'queue.buffering.max.ms': 15_000 }, consumer: { 'fetch.max.bytes': 500_000 } },
  { producer: { 'max.in.flight.requests.per.connection': 1e6 }, consumer: { 'receive.message.max.bytes': 800_000 } },
  { producer: { 'enable.idempotence': true, 'enable.gapless.guarantee': true } },
])('works with %j', async (kafka) => {
  const name = uniqueName();
  const link = await openLink(name, { tasks: 'auto', kafka });
  await link.save({ feed: 'saved' }, [record(name, 'one')]);
  expect(await link.get('feed')).toEqual({ feed: 'saved' });
  expect(await readTopic(sharedBrokers(), name)).toHaveLength(1);
});

test.each([
  ['consumer', 'session.timeout.ms', 100],
  ['producer', 'transaction.timeout.ms', 1_000_000],
])("a broker's refusal of kafka.%s's %s names it", async (role, property, value) => {
  const link = linkOf(uniqueName(), { tasks: 'auto', kafka: { [role]: { [property]: value } } });
  await expect(link.open(never)).rejects.toThrow(`Set kafka.${role}['${property}']`);
});

test.each([
  [{}, 10_000, 500],
  [{ 'heartbeat.interval.ms': 15_000 }, 45_000, 500],
  [{ 'session.timeout.ms': 1000 }, 1000, 250],
])('with %j a session has room for its heartbeats', (consumer, session, heartbeat) => {
  expect(Object.values(sessionOf({ brokers: [], consumer }, 500))).toEqual([session, heartbeat]);
});

test('Event Hubs is known by its address, and gets what it asks of clients', () => {
  const kafka = { brokers: ['news.servicebus.windows.net:9093'] };
  expect(maxRecordBytes(kafka)).toBeLessThan(1_046_528 - 1000);
  expect(sessionOf(kafka, 500)).toEqual({ 'session.timeout.ms': 30_000, 'heartbeat.interval.ms': 3000 });
  expect(derivedProperties(kafka, 'producer', {})['connections.max.idle.ms']).toBeLessThan(240_000);
  expect(maxRecordBytes({ brokers: ['news.servicebus.windows.net.example:9093'] })).toBe(1_048_588);
});

test('only the tested version of the client is installed or advised', async () => {
  const client = '@confluentinc/kafka-javascript';
  const { default: installed } = await import(`${client}/package.json`, { with: { type: 'json' } });
  expect(manifest.optionalDependencies[client]).toBe(installed.version);
  expect(readFileSync(join(root, 'docs/install.md'), 'utf8')).toContain(installed.version);
});
