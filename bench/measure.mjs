// One measurement in a process of its own: `measure.mjs <name> <options as JSON>` prints its figures as JSON.
import assert from 'node:assert/strict';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { ours, peers } from './contenders.mjs';
import { corpusFeeds } from './corpus.mjs';

const [name, json] = process.argv.slice(2);
// `news` and `quiet` are rounds in which each feed has one new item, or answers 304: [to warm up, to measure].
// Feeds take turns over `origins`, where `#` stands for the feed's number.
const { origin, origins = [origin], contender, feeds, items, news = [0, 0], quiet = [0, 0], config } = JSON.parse(json);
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
  return { ...figures, cpuPerPoll: figures.cpuMs / (rounds * feeds) };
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

  /** From making the source to its first poll, on state that an earlier measurement left in Kafka. */
  async restart() {
    const began = performance.now();
    const poller = await create();
    const [first, all] = [polls(poller.source, 1), polls(poller.source, feeds)];
    await poller.source.start();
    await first;
    const pollingMs = performance.now() - began;
    await all;
    await poller.source.stop();
    assert.equal(poller.delivered(), 0, 'items sent again');
    return { pollingMs, residentMiB: residentMiB() };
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
