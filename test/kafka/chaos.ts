// 'auto' processes under a seeded run of faults: briefly in the test suite, at length in the soak.
import { setTimeout as sleep } from 'node:timers/promises';
import { describeCluster } from '../support/broker.js';
import { audit } from './audit.js';
import { createFleet, seeded } from './fleet.js';
import { startHostLink } from './host-link.js';

const SESSION_MS = 3000;
const HOSTS = 3;
/** Kafka's `broker.session.timeout.ms`, after which a silent broker's partitions get other leaders. */
const BROKER_SESSION_MS = 9000;
/** How many items a feed shows. In the shorter ones items roll off before a session has timed out. */
const WINDOWS = [5, 10, 40];
/** These feeds also grow while nobody polls them. */
const CLOCKED = [1, 2];
/** These are the feeds that take `maxRemembered`. */
const FORGETFUL = [9, 10];
const EAGER_COMPACTION = { 'segment.ms': 10_000, 'min.cleanable.dirty.ratio': 0.01 };

/** The broker has to allow the short session, which fits more hand-overs into a run. */
export const CHAOS_BROKER = {
  properties: {
    'group.min.session.timeout.ms': SESSION_MS,
    'transaction.abort.timed.out.transaction.cleanup.interval.ms': 1000,
    'log.cleaner.backoff.ms': 1000,
  },
};

async function inStep(brokers, count) {
  const { topics, brokers: up } = await describeCluster(brokers);
  const partitions = topics.flatMap(({ partitions }) => partitions);
  if (up.length === count && partitions.every(({ replicas, isrs }) => isrs.length === replicas.length)) return true;
  return sleep(500, false);
}

/** Inflicts `faults`, which are named as in `inflict`, and audits the run. Those of a broker strike one of `nodes`. */
export async function runChaos(
  nodes,
  faults,
  seed,
  {
    pollIntervalMs = 100,
    patienceMs = undefined,
    maxRemembered = undefined,
    onFault = (_fault, _index, _items) => {},
  } = {},
) {
  const random = seeded(seed);
  const oneOf = (list) => list[Math.floor(random() * list.length)];
  const brokers = nodes.flatMap((node) => node.brokers);
  const fleet = await createFleet(brokers, { window: WINDOWS, pollIntervalMs, patienceMs });
  const problems = [];

  /** For each feed, who was served which items, and when. A record names the request in which it was found. */
  const requests = fleet.urls.map(() => []);
  fleet.onRequest((feed, { headers }, response, shown) => {
    response.setHeader('x-request', requests[feed].length);
    requests[feed].push({ host: Number(headers['x-host']), at: Date.now(), ...shown });
  });

  const note = (host, fault) => host.events.push({ event: 'FAULT', data: fault, at: Date.now() });
  const isAlive = ({ child, killed }) => !killed && child.exitCode === null && child.signalCode === null;
  const staying = () => fleet.hosts.filter((host) => isAlive(host) && !host.leaving);
  const isSound = (host) => !host.struck && host.of('started').length > 0;

  async function join() {
    const link = await startHostLink(brokers);
    const host = fleet.launch({
      erratic: true,
      feeds: fleet.urls.map((url, feed) => (FORGETFUL.includes(feed) ? { url, maxRemembered } : url)),
      http: { headers: { 'x-host': `${fleet.hosts.length}` }, promoteHeaders: ['x-request'] },
      deadLetterTopic: `${fleet.name}.dead`,
      // A stop may have to wait for the faults of other hosts to end.
      stopTimeoutMs: 30_000,
      kafka: {
        brokers: link.brokers,
        consumer: { 'session.timeout.ms': SESSION_MS },
        offsetsTopic: { config: EAGER_COMPACTION },
      },
    });
    Object.assign(host, { link }).exited.then(link.close);
  }
  async function refill() {
    while (staying().length < HOSTS) await join();
  }
  function kill(host) {
    if (!isAlive(host)) return;
    note(host, `killed, with ${JSON.stringify(host.status)}`);
    host.killed = true;
    return host.end('SIGKILL');
  }

  /** Faults that are still going on while the next ones strike. */
  const underWay = new Set();
  /** Begins a fault of a sound host, once another is there to take its feeds. */
  async function strike(fault) {
    await fleet.until('two hosts are sound', () => refill().then(() => staying().filter(isSound).length >= 2));
    const sound = staying().filter(isSound);
    const busy = sound.filter((host) => host.share().length > 0);
    const host = oneOf(busy.length > 0 ? busy : sound);
    host.struck = true;
    const going = fault(host)
      .catch((error) => problems.push(error.message))
      .finally(() => {
        host.struck = false;
        underWay.delete(going);
      });
    underWay.add(going);
  }
  /** The host goes on polling, mostly for long enough that its feeds move. */
  async function cutOff(host) {
    const how = oneOf(['cut', 'silence']);
    note(host, `link ${how}`);
    host.link[how]();
    await sleep(SESSION_MS + random() * 4000);
  }
  function reconnect(host) {
    note(host, 'link restored');
    host.link.restore();
  }

  const inflict = {
    /** Any host, also one that is starting, stopping, frozen or cut off. */
    kill: () => kill(oneOf(fleet.hosts.filter(isAlive))),
    'kill while cut off': () => strike((host) => cutOff(host).then(() => kill(host))),
    'kill in hand-over': () =>
      strike(async (host) => {
        await cutOff(host);
        const before = host.of('assignment').length;
        reconnect(host);
        // It hands over when it learns which feeds it has lost. If it has kept them all, it learns nothing.
        const end = Date.now() + 2 * SESSION_MS;
        await fleet.until('the host is back', () => host.of('assignment').length > before || Date.now() > end);
        await sleep(random() * 200);
        await kill(host);
      }),
    cut: () => strike((host) => cutOff(host).then(() => reconnect(host))),
    freeze: () =>
      strike(async (host) => {
        note(host, 'frozen');
        host.child.kill('SIGSTOP');
        await sleep(SESSION_MS + 500 + random() * 2000);
        note(host, 'woken');
        host.child.kill('SIGCONT');
      }),
    async join() {
      if (staying().length > HOSTS) await inflict.leave();
      await join();
    },
    leave: () =>
      strike((host) => {
        note(host, `stopping, with ${JSON.stringify(host.status)}`);
        host.leaving = true;
        return host.end('SIGTERM');
      }),
    'restart broker': () => strikeBroker((node) => node.restart()),
    'kill broker': () =>
      strikeBroker(async (node) => {
        await node.kill();
        await withoutBroker();
        await node.restart();
      }),
    'freeze broker': () =>
      strikeBroker(async (node) => {
        node.signal('SIGSTOP');
        await withoutBroker().finally(() => node.signal('SIGCONT'));
      }),
  };
  async function strikeBroker(fault) {
    // A host that finds no broker gives up its start or its stop, as it should.
    const isSteady = (host) => !host.leaving && host.of('started').length > 0;
    await fleet.until('no host starts or stops', () => fleet.hosts.filter(isAlive).every(isSteady));
    // Two replicas of three out of step would be an outage, which no client can write through.
    if (nodes.length > 1) await fleet.until('every replica is in step', () => inStep(brokers, nodes.length));
    await fault(oneOf(nodes));
  }
  /** Half the time the broker is back before it is missed. Otherwise every feed has to deliver without it. */
  async function withoutBroker() {
    const brief = nodes.length === 1 || random() < 0.5;
    await sleep(brief ? random() * BROKER_SESSION_MS : BROKER_SESSION_MS);
    if (!brief) await recover();
  }
  async function recover() {
    await Promise.all(underWay);
    await refill();
    await fleet.flowing();
  }

  /** Ends the feeds' growth, waits until nothing is left to write, and stops the hosts. */
  async function drain() {
    await Promise.all(staying().map((host) => host.started()));
    fleet.feeds.growing = false;
    const before = requests.map(({ length }) => length);
    await fleet.until('every feed is polled to its end', () =>
      requests.every(({ length }, n) => length > before[n] + 2),
    );
    const holdNothing = () => staying().every(({ status }) => status.buffered + status.retrying === 0);
    await fleet.until('every hand-over is dealt with and no host holds a record', async () => {
      if (!holdNothing()) return false;
      const last = new Map((await fleet.offsets()).map(({ key, value }) => [key, value]));
      // A message with no span is one whose sender was killed before it had written it.
      return (
        holdNothing() && ![...last].some(([key, value]) => key?.startsWith('message/') && value?.includes('"span"'))
      );
    });
    await Promise.all(staying().map((host) => host.end('SIGTERM')));
  }

  let clock;
  try {
    await refill();
    await fleet.until('all hosts have a share', () => staying().every((host) => host.share().length > 0));
    await fleet.flowing();
    clock = setInterval(() => {
      for (const feed of CLOCKED) fleet.feeds.lengths[feed]++;
    }, pollIntervalMs);
    try {
      for (const [index, fault] of faults.entries()) {
        await sleep(random() * 1000);
        await refill();
        onFault(fault, index, fleet.published());
        await inflict[fault]();
        // Most faults strike while the fleet is still recovering from the last.
        if (random() < 1 / 10) await recover();
      }
      await recover();
      clearInterval(clock);
      await drain();
    } catch (error) {
      problems.push(`The run was cut short, so the losses below may be items that were still held. ${error.message}`);
    }
    clearInterval(clock);
    await fleet.close();
    const result = await audit(brokers, fleet, requests);
    return { ...result, problems: [...problems, ...result.problems] };
  } finally {
    clearInterval(clock);
    await fleet.close();
  }
}
