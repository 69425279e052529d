// One measurement in a process of its own: `measure.mjs <name> <options as JSON>` prints its figures as JSON.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { ours, peers } from './contenders.mjs';
import { corpusFeeds } from './corpus.mjs';

const [name, json] = process.argv.slice(2);
// `news` and `quiet` are rounds in which each feed has one new item, or answers 304: [to warm up, to measure].
// Feeds take turns over `origins`, where `#` stands for the feed's number.
const {
  origin,
  origins = [origin],
  contender,
  feeds,
  items,
  news = [0, 0],
  quiet = [0, 0],
  config,
  stateFile,
} = JSON.parse(json);
const added = news[0] + news[1];
const urls = Array.from(
  { length: feeds },
  (_, n) => `${origins[n % origins.length].replace('#', n)}/${items}/${added}/${n}`,
);
const create = () => (peers[contender] ?? ours)(urls, config);
const residentMiB = () => process.resourceUsage().maxRSS / 1024;

async function timed(work) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  const [cpu, began] = [process.cpuUsage(), performance.now()];
  await work();
  const [{ user, system }, clockMs] = [process.cpuUsage(cpu), performance.now() - began];
  delay.disable();
  return { cpuMs: (user + system) / 1000, clockMs, delayP99: delay.percentile(99) / 1e6, delayMax: delay.max / 1e6 };
}

async function repeat(times, work) {
  for (let done = 0; done < times; done++) await work();
}

/** The items of all feeds in their first documents. */
function firstItems() {
  if (items !== 'corpus') return feeds * items;
  const corpus = corpusFeeds();
  return urls.reduce((sum, _, n) => sum + corpus[n % corpus.length].items - added, 0);
}

function checkCount(poller, newsRounds) {
  assert.equal(poller.delivered(), firstItems() + feeds * newsRounds, 'items delivered');
}

async function phase(poller, [warmUp, rounds]) {
  await repeat(warmUp, poller.round);
  const figures = await timed(() => repeat(rounds, poller.round));
  return { ...figures, cpuPerPoll: figures.cpuMs / (rounds * feeds), clockPerPoll: figures.clockMs / (rounds * feeds) };
}

async function storeOf(states) {
  const store = (await import('kafka-rss-source/testing')).createMemoryOffsetStore();
  await store.save(new Map(states));
  return store;
}

const polls = (source, count) =>
  new Promise((resolve) => {
    let left = count;
    source.on('poll', () => --left === 0 && resolve());
  });

const measurements = {
  /** The first round, those with news, then those with none. Opening Kafka is not part of the first round. */
  async rounds() {
    const poller = await create();
    if (config?.kafka) {
      await poller.source.pause();
      await poller.round();
      poller.source.resume();
    }
    const first = await phase(poller, [0, 1]);
    checkCount(poller, 0);
    const figures = { first, news: await phase(poller, news), quiet: await phase(poller, quiet) };
    checkCount(poller, added);
    await poller.source?.stop();
    return { ...figures, residentMiB: residentMiB() };
  },

  /** Runs on its own schedule, and counts one minute's polls once the feeds have spread out. */
  async interval() {
    const poller = await create();
    const firstRound = polls(poller.source, feeds);
    await poller.source.start();
    await firstRound;
    await sleep(35_000);
    const lags = [];
    poller.source.on('poll', (_, { lagMs }) => lags.push(lagMs));
    const minute = await timed(() => sleep(60_000));
    await poller.source.stop();
    checkCount(poller, 0);
    const lagP99 = Float64Array.from(lags).sort()[Math.floor(lags.length * 0.99)];
    return { ...minute, polls: lags.length, lagP99, residentMiB: residentMiB() };
  },

  /** The first round, whose states it leaves in a file for `resumed`. */
  async leave() {
    const offsetStore = await storeOf([]);
    const poller = await ours(urls, { offsetStore });
    await poller.round();
    await poller.source.stop();
    writeFileSync(stateFile, JSON.stringify([...offsetStore.values]));
    return {};
  },

  /** Each round with news is the first of a new source. For the first round the process is new too. */
  async resumed() {
    const offsetStore = await storeOf(JSON.parse(readFileSync(stateFile, 'utf8')));
    const rounds = [];
    await repeat(added, async () => {
      const poller = await ours(urls, { offsetStore });
      rounds.push(await phase(poller, [0, 1]));
      await poller.source.stop();
      assert.equal(poller.delivered(), feeds, 'items delivered');
    });
    const later = rounds.slice(news[0]).map(({ cpuPerPoll }) => cpuPerPoll);
    return { first: rounds[0], news: { cpuPerPoll: later.reduce((sum, ms) => sum + ms) / later.length } };
  },

  /** Live memory after each fifth of the rounds. */
  async memory() {
    const poller = await create();
    const liveMiB = [];
    await poller.round();
    await repeat(5, async () => {
      await repeat(added / 5, poller.round);
      globalThis.gc();
      await sleep(100);
      globalThis.gc();
      const { heapUsed, external } = process.memoryUsage();
      liveMiB.push((heapUsed + external) / 2 ** 20);
    });
    checkCount(poller, added);
    return { liveMiB };
  },
};

console.log(JSON.stringify(await measurements[name]()));
process.exit();
