// The cases of run.mjs that need Kafka.
import assert from 'node:assert/strict';
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { createKafkaOffsetStore } from 'kafka-rss-source/stores';
import { startCluster } from '../scripts/kafka/cluster.mjs';
import { ours } from './contenders.mjs';
import { pushCase } from './push.mjs';

const DATA_TOPIC = { partitions: 6, replicationFactor: 3 };
/** As many new items as any case takes of one feed. */
const ENDLESS = 5000;
/** The server's feed 286 begins where feed 0 is after 2,002 new items, and by then remembers its most. */
const FULL = { items: 50, changes: 2002, nextFeed: 286 };
const RESTART = { feeds: 100_000, items: 10, changes: 20 };

const round = (value) => Number(value.toPrecision(3));
const whole = (value) => Math.round(value).toLocaleString('en');
const sum = (values) => values.reduce((total, value) => total + value, 0);
const memoryOf = ({ liveMiB, residentMiB }) => `${whole(liveMiB)} MiB live and ${whole(residentMiB)} peak resident`;
let sources = 0;

/** Forks kafka-host.mjs on the feeds `<url>/0` and on. */
async function startHost(url, feeds, config) {
  const argv = [JSON.stringify({ url, feeds, config })];
  const child = fork(new URL('kafka-host.mjs', import.meta.url), argv, { execArgv: ['--expose-gc'] });
  const exited = once(child, 'exit');
  async function answer() {
    const [message] = await Promise.race([once(child, 'message'), exited]);
    assert(Array.isArray(message), 'the source ended');
    return message[0];
  }
  await answer();
  return (command, argument) => {
    child.send([command, argument]);
    return command === 'stop' ? answer().then(() => child.disconnect() ?? exited) : answer();
  };
}

/** Lets `work` command a new host, and stops that. */
async function inHost(url, feeds, config, work) {
  const host = await startHost(url, feeds, config);
  const result = await work(host);
  await host('stop');
  return result;
}

/** The states that a source stores of one feed: after its first poll, and after each of `changes` with a new item. */
async function historyOf(url, changes) {
  const states = [];
  const offsetStore = { load: async () => new Map(), save: async (saved) => void states.push(...saved.values()) };
  const poller = await ours([url], { offsetStore });
  for (let polls = 0; polls <= changes; polls++) await poller.round();
  await poller.source.stop();
  assert.equal(states.length, changes + 1, 'states stored');
  return states;
}

/** Writes each of the states for every feed, which takes a fraction of the time of as many polls. */
async function fill({ name, kafka }, url, feeds, states) {
  const store = createKafkaOffsetStore({ name, kafka });
  const keys = Array.from({ length: feeds }, (_, n) => `${name} ${url}/${n}`);
  try {
    for (const state of states) await store.save(new Map(keys.map((key) => [key, state])));
  } finally {
    await store.close();
  }
  return sum(keys.map(({ length }) => length)) * states.length + feeds * sum(states.map(({ length }) => length));
}

/** Each committed record's key, and the bytes of its key and value. */
async function recordsOf({ kafka }, topic) {
  const args = ['-C', '-b', kafka.brokers.join(), '-t', topic, '-e', '-q', '-f', '%K %S %k\n'];
  const { stdout } = await promisify(execFile)('kcat', args, { maxBuffer: 2 ** 28 });
  const lines = [...stdout.matchAll(/^(\d+) (-?\d+) (.*)$/gm)];
  return lines.map(([, keyBytes, valueBytes, key]) => ({ key, bytes: Number(keyBytes) + Math.max(0, valueBytes) }));
}

/** For each feed, the bytes of state in each of its commits. A commit's last record of a feed is its `state/` one. */
async function stateWrites(config) {
  const feeds = new Map();
  for (const { key, bytes } of await recordsOf(config, `${config.name}.offsets`)) {
    const [, kind, feed] = /^(state|(?:part|chain)\/\d+)\/(.*)/.exec(key) ?? [];
    if (!kind) continue;
    const writes = feeds.get(feed) ?? [0];
    writes[writes.length - 1] += bytes;
    if (kind === 'state') writes.push(0);
    feeds.set(feed, writes);
  }
  return [...feeds.values()].map((writes) => writes.slice(0, -1));
}

async function bytesOnDisk({ directory }, topic) {
  const files = await readdir(join(directory, 'data'), { recursive: true });
  const segments = files.filter((file) => file.startsWith(`${topic}-`) && file.endsWith('.log'));
  // The cleaner may remove a segment meanwhile.
  const sizes = await Promise.all(segments.map((file) => stat(join(directory, 'data', file)).catch(() => undefined)));
  return sum(sizes.map((stats) => stats?.size ?? 0));
}

export function kafkaCases({ measure, startServer, medians, report }) {
  /** Runs a case on new brokers and a new feed server. `newConfig` gives the config of a new source. */
  const onBrokers = (count, run) => async () => {
    const cluster = await startCluster(count);
    const server = await startServer();
    const newConfig = () => {
      const name = `bench-${sources++}`;
      return { name, topic: name, kafka: { brokers: cluster.brokers, ...(count > 1 && { topic: DATA_TOPIC }) } };
    };
    try {
      await run({ newConfig, origin: server.origin, nodes: cluster.nodes });
    } finally {
      server.stop();
      await cluster.stop();
    }
  };

  /** A broker in service has long compiled its hot code; a new one spends both cores on that. */
  async function warmUp(newConfig) {
    await measure('rounds', { feeds: 500, items: 20, news: [0, 8], config: newConfig() });
  }

  async function reportStart(label, url, feeds, config, sentEach, detail) {
    const run = await inHost(url, feeds, config, (host) => host('restart', Math.min(feeds, 2000)));
    assert.equal(run.remembered, feeds * sentEach + run.delivered, 'records that the states tell of');
    const cost = `${round(run.cpuMs / 1000)} s of CPU; ${memoryOf(run)}`;
    report(`${label}: first poll after`, `${round(run.ms / 1000)} s`, `${cost}; ${detail}`);
    return run;
  }

  async function state({ newConfig, origin }) {
    const { items, changes, nextFeed } = FULL;
    const [full] = (await historyOf(`${origin}/${items}/${ENDLESS}/0`, changes)).slice(-1);
    /** The first poll finds nothing new, and the next writes the first base. */
    async function pollFullFeeds(feeds, rounds) {
      const config = newConfig();
      const url = `${origin}/${items}/${ENDLESS}/${nextFeed}/${config.name}`;
      await fill(config, url, feeds, [full]);
      const run = await inHost(url, feeds, config, async (host) => {
        assert.equal((await host('rounds', 2)).delivered, feeds, 'items delivered');
        return { ...(await host('rounds', rounds)), liveMiB: await host('liveMiB') };
      });
      assert.equal(run.delivered, feeds * rounds, 'items delivered');
      return { config, url, run };
    }

    const few = { feeds: 4, rounds: 300 };
    const { config } = await pollFullFeeds(few.feeds, few.rounds);
    const writes = (await stateWrites(config)).map((own) => own.slice(-few.rounds - 1));
    const averages = writes.flatMap((own) => own.slice(99).map((_, n) => sum(own.slice(n, n + 100)) / 100));
    const records = await recordsOf(config, config.topic);
    assert.equal(records.length, few.feeds * (few.rounds + 1), 'records in the topic');
    const mean = sum(writes.flatMap((own) => own.slice(1))) / (few.feeds * few.rounds);
    report(
      'Bytes of state a record, 2,000 items remembered: the worst 100 records',
      whole(Math.max(...averages)),
      `${whole(mean)} over ${few.rounds}; the state has ${whole(full.length)}, a record ${whole(records[0].bytes)}`,
    );

    const many = { feeds: 1000, rounds: 10 };
    const { run, url, config: manyConfig } = await pollFullFeeds(many.feeds, many.rounds);
    report(
      'One new item into Kafka, 2,000 items remembered: CPU a poll',
      `${round(run.cpuMs / run.delivered)} ms`,
      `loop delay p99 ${round(run.delayP99)} ms; ${memoryOf(run)} for ${whole(many.feeds)} feeds`,
    );
    const sentEach = items + changes + 1 + many.rounds;
    const label = `Restart with ${whole(many.feeds)} states of 2,000 items`;
    await reportStart(label, url, many.feeds, manyConfig, sentEach, `${many.rounds} edits each`);
  }

  async function kafka({ newConfig }) {
    await warmUp(newConfig);
    const run = (config) => measure('rounds', { feeds: 500, items: 50, news: [4, 4], config });
    const [into, counting] = await medians([() => run(newConfig()), run]);
    for (const [phase, label] of Object.entries({ first: 'First poll', news: 'One new item' })) {
      const both = (figure) => [into, counting].map((median) => median((run) => run[phase][figure]));
      const detail = ([own, other]) => `Kafka ${round(own)} ms, counting sink ${round(other)} ms`;
      const [clock, cpu, delay] = ['clockMs', 'cpuPerPoll', 'delayP99'].map(both);
      report(
        `${label} into three brokers: time against the counting sink`,
        `${round(clock[0] / clock[1])}×`,
        detail(clock),
      );
      report(`${label} into three brokers: CPU a poll`, `${round(cpu[0])} ms`, detail(cpu));
      report(`${label} into three brokers: event-loop delay p99`, `${round(delay[0])} ms`, detail(delay));
    }
  }

  async function replicas({ newConfig, origin }) {
    const [feeds, items, rounds] = [1000, 10, 5];
    async function inProcesses(count) {
      const config = newConfig();
      const url = `${origin}/${items}/${ENDLESS}/0/${config.name}`;
      const hosts = [];
      const all = (...command) => Promise.all(hosts.map((host) => host(...command)));
      while (hosts.length < count) {
        hosts.push(await startHost(url, feeds, config));
        await hosts.at(-1)('rounds', 1);
      }
      let shares = await all('share');
      for (; shares.includes(0) || sum(shares) !== feeds; shares = await all('share')) await sleep(100);
      await all('rounds', 2);
      const began = performance.now();
      const runs = await all('rounds', rounds);
      const seconds = (performance.now() - began) / 1000;
      await all('stop');
      const [polls, cpuMs, commits] = ['delivered', 'cpuMs', 'commits'].map((key) => sum(runs.map((run) => run[key])));
      assert.equal(polls, feeds * rounds, 'items delivered');
      const keys = (await recordsOf(config, config.topic)).map(({ key }) => key);
      assert.equal(new Set(keys).size, keys.length, 'distinct records in the topic');
      const figures = { pollsASecond: polls / seconds, cpuPerPoll: cpuMs / polls, commitsASecond: commits / seconds };
      return { ...figures, largestShare: Math.max(...shares) };
    }

    await warmUp(newConfig);
    const results = await medians([() => inProcesses(1), () => inProcesses(2)]);
    for (const [index, label] of ['One process', 'Two processes'].entries()) {
      const of = (figure) => results[index]((run) => run[figure]);
      report(
        `${label} on three brokers, one new item: CPU a poll`,
        `${round(of('cpuPerPoll'))} ms`,
        `${whole(of('pollsASecond'))} polls and ${round(of('commitsASecond'))} transactions a second; ` +
          `the largest share is ${whole(of('largestShare'))} of ${whole(feeds)} feeds`,
      );
    }
  }

  async function restart({ newConfig, origin, nodes: [node] }) {
    const { feeds, items, changes } = RESTART;
    const config = newConfig();
    const url = `${origin}/${items}/${changes}/0`;
    const written = await fill(config, url, feeds, await historyOf(url, changes));
    const left = await bytesOnDisk(node, `${config.name}.offsets`);
    const detail = `${whole(written / 1e6)} MB written, ${whole(left / 1e6)} MB still on disk`;
    const states = `${whole(feeds)} states, each changed ${changes} times`;
    // The first start also writes the feed list, which a restart only reads.
    for (const label of [`First start on ${states}`, `Restart with ${states}`]) {
      const { delivered } = await reportStart(label, url, feeds, config, items + changes, detail);
      assert.equal(delivered, 0, 'items sent again');
    }
  }

  return {
    state: onBrokers(1, state),
    kafka: onBrokers(3, kafka),
    replicas: onBrokers(3, replicas),
    restart: onBrokers(1, restart),
    push: onBrokers(1, ({ newConfig }) => pushCase({ newConfig, startHost, report })),
  };
}
