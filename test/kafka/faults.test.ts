import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../support/broker.js';
import { CHAOS_BROKER, runChaos } from './chaos.js';
import { createFleet, seeded } from './fleet.js';

const LONG = 300_000;
const ONLY_TASK = { tasks: { index: 0, count: 1 } };

let broker;
beforeAll(async () => {
  broker = await startBroker(CHAOS_BROKER);
});
afterAll(() => broker?.stop());

async function fleetOf(options?) {
  const fleet = await createFleet(broker.brokers, options);
  onTestFinished(() => fleet.close());
  return fleet;
}

test.each([
  ['a fixed task', ONLY_TASK],
  ["'auto'", {}],
])('SIGKILL at 10 random moments loses and repeats nothing with %s', { timeout: LONG }, async (_, config) => {
  const fleet = await fleetOf({ backlog: 100, window: 200, kafka: { consumer: { 'session.timeout.ms': 3000 } } });
  const random = seeded(7);
  for (let kills = 0; kills < 10; kills++) {
    const host = fleet.launch({ ...config, pollIntervalMs: 0 });
    await fleet.until('the host delivers', () => host.deliveries > 0);
    await sleep(random() * 300);
    await host.end('SIGKILL');
  }
  fleet.launch(config);
  await fleet.flowing();
  const tally = await fleet.tally();
  expect(tally).toMatchObject({ lost: 0, repeated: 0 });
  expect(tally.edits).toBeGreaterThan(0);
});

test('hosts ride out a broker that is killed, and one stops while it is down', { timeout: LONG }, async () => {
  const [auto, fixed, leaving] = [await fleetOf(), await fleetOf(), await fleetOf()];
  const hosts = [auto.launch(), fixed.launch(ONLY_TASK), leaving.launch()];
  await Promise.all([auto.flowing(), fixed.flowing(), leaving.flowing()]);
  await broker.kill();
  try {
    expect(await hosts[2].end('SIGTERM')).toEqual([0, null]);
    // Long enough for commits to fail and for the session to run out.
    await auto.until('both report the outage', () =>
      hosts.slice(0, 2).every((host) => host.of('deliveryError').length > 0),
    );
  } finally {
    await broker.restart();
  }
  leaving.launch();
  for (const fleet of [auto, fixed, leaving]) {
    await fleet.flowing();
    expect(await fleet.tally()).toMatchObject({ lost: 0, repeated: 0 });
  }
  expect(hosts.flatMap((host) => host.of('error'))).toEqual([]);
});

test("three 'auto' processes account for every item through every kind of fault", { timeout: LONG }, async () => {
  const faults = ['kill in hand-over', 'kill', 'join', 'freeze', 'leave', 'cut', 'restart broker'];
  const { problems, fates } = await runChaos([broker], faults, 5);
  expect(problems).toEqual([]);
  expect(fates.written).toBeGreaterThan(faults.length * 12);
});
