import { expect, onTestFinished, test } from 'vitest';
import { taskOf } from '../../src/index.js';
import { sharedBrokers } from '../support/broker.js';
import { createFleet } from './fleet.js';

const LONG = { timeout: 180_000 };

async function fleetOf() {
  const fleet = await createFleet(sharedBrokers(), { feedCount: 16 });
  onTestFinished(() => fleet.close());
  return fleet;
}

/** Two hosts with default settings that share the feeds. */
async function pair(fleet) {
  const old = fleet.launch();
  await fleet.flowing();
  const next = fleet.launch();
  await fleet.until('the feeds are shared', () => next.deliveries > 0);
  expect([...old.share(), ...next.share()].sort()).toEqual([...fleet.urls].sort());
  return [old, next];
}

test('a rolling deploy hands over without an error', LONG, async () => {
  const fleet = await fleetOf();
  const [old, next] = await pair(fleet);
  expect(await old.end('SIGTERM')).toEqual([0, null]);
  // Well short of the session time-out, so it was the goodbye that handed over.
  await fleet.until('the newcomer has every feed', () => next.share().length === fleet.urls.length, 5000);
  await fleet.flowing();
  expect(await fleet.tally()).toMatchObject({ lost: 0, repeated: 0 });
  expect(fleet.hosts.flatMap((host) => [...host.of('error'), ...host.of('deliveryError'), ...host.of('log')])).toEqual(
    [],
  );
});

test('a frozen process loses its feeds within 30 s, and rejoins when it wakes', LONG, async () => {
  const fleet = await fleetOf();
  const [frozen, other] = await pair(fleet);
  frozen.child.kill('SIGSTOP');
  await fleet.until('the other has every feed', () => other.share().length === fleet.urls.length, 25_000);
  await fleet.flowing(5000);
  frozen.child.kill('SIGCONT');
  await fleet.until('the feeds are shared again', () => other.share().length < fleet.urls.length);
  await fleet.flowing();
  expect(await fleet.tally()).toMatchObject({ lost: 0, repeated: 0 });
  expect([...frozen.of('error'), ...frozen.of('deliveryError')]).toEqual([]);
});

test('each new arrangement of tasks fences the last, and all state is kept', LONG, async () => {
  const fleet = await fleetOf();
  const fixed = (count) => Array.from({ length: count }, (_, index) => ({ index, count }));
  let before = [];
  for (const arrangement of [fixed(2), fixed(2), fixed(3), ['auto', 'auto'], fixed(1)]) {
    const hosts = arrangement.map((tasks) => fleet.launch({ tasks }));
    await fleet.until('the old tasks have ended', () => before.every(({ child }) => child.exitCode === 0));
    for (const host of before) expect(host.of('error')).toMatchObject([{ code: 'fenced' }]);
    await Promise.all(hosts.map((host) => host.started()));
    await fleet.flowing();
    for (const [at, { index, count }] of arrangement.entries()) {
      if (count) expect(hosts[at].share()).toEqual(fleet.urls.filter((url) => taskOf(url, count) === index));
    }
    before = hosts;
  }
  expect(await fleet.tally()).toMatchObject({ lost: 0, repeated: 0 });
  expect(before[0].of('error')).toEqual([]);
});
