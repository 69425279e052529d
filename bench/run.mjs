// `npm run bench [-- case...]`: see docs/performance.md for the cases and the method.
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { startBroker } from '../scripts/kafka/broker.mjs';
import { peers } from './contenders.mjs';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const WORKLOAD = { feeds: 1000, items: 50 };
const FLEET = { feeds: 100_000, items: 10 };
const HAND_MADE = Object.keys(peers).filter((name) => name.startsWith('hand-made'));
const REPEATS = 3;

/** A fresh server and a fresh process. A feed's key is its URL, so a restart gives the server to use again. */
async function measure(name, options, server) {
  const { origin, stop } = server ?? (await startServer());
  try {
    const argv = ['--expose-gc', beside('measure.mjs'), name, JSON.stringify({ origin, ...options })];
    return JSON.parse((await promisify(execFile)(process.execPath, argv)).stdout);
  } finally {
    if (!server) stop();
  }
}

async function startServer() {
  const child = fork(beside('server.mjs'));
  const [origin] = await once(child, 'message');
  return { origin, stop: () => child.kill() };
}

/** Runs each entry in turn, several times over. Gives for each a function that picks the median of any figure. */
async function medians(entries) {
  const runs = entries.map(() => []);
  for (let n = 0; n < REPEATS; n++) for (const [index, run] of entries.entries()) runs[index].push(await run());
  return runs.map((own) => (figure) => own.map(figure).sort((a, b) => a - b)[REPEATS >> 1]);
}

async function contest(options, rivals) {
  const names = ['kafka-rss-source', ...rivals];
  const results = await medians(
    names.map((contender) => () => measure('rounds', { ...WORKLOAD, ...options, contender })),
  );
  return new Map(names.map((name, index) => [name, results[index]]));
}

const rows = [];
const round = (value) => Number(value.toPrecision(3));

function report(name, value, unit, bound, limit, detail) {
  const met = bound === 'at most' ? value <= limit : value >= limit;
  rows.push(`| ${name} | ${round(value)}${unit} | ${bound} ${limit}${unit} | ${met ? 'met' : 'MISSED'} | ${detail} |`);
  console.error(rows.at(-1));
}

/** Our figure over the best peer's, and every contender's own. */
function compare(results, figure, unit) {
  const [own, ...others] = [...results.values()].map((median) => median(figure));
  const detail = [...results].map(([name, median]) => `${name} ${round(median(figure))} ${unit}`).join(', ');
  return [own / Math.min(...others), detail];
}

function reportDelay(name, median, phase) {
  const longest = `longest ${round(median((run) => run[phase].delayMax))} ms`;
  report(
    `Event-loop delay p99, ${name}`,
    median((run) => run[phase].delayP99),
    ' ms',
    'at most',
    20,
    longest,
  );
}

let broker;
let sources = 0;
async function kafkaConfig() {
  broker ??= process.env.KAFKA_BROKERS ? { brokers: process.env.KAFKA_BROKERS.split(',') } : await startBroker();
  const name = `bench-${Date.now()}-${sources++}`;
  return { name, topic: name, kafka: { brokers: broker.brokers } };
}

const cases = {
  async growing() {
    const results = await contest({ kind: 'growing', warmUp: 4, rounds: 4 }, HAND_MADE);
    // Several times slower than the others: one short run shows that.
    const slowest = await measure('rounds', { ...WORKLOAD, kind: 'growing', contender: 'rss-feed-emitter', rounds: 2 });
    results.set('rss-feed-emitter', (figure) => figure(slowest));
    const [cpu, cpuDetail] = compare(results, (run) => run.cpuPerPoll, 'ms');
    report('One new item a feed: CPU a poll against the best peer', cpu, '×', 'at most', 0.2, cpuDetail);
    const [clock, clockDetail] = compare(results, (run) => run.first.clockMs, 'ms');
    report('First poll: speed against the best peer', 1 / clock, '×', 'at least', 1.2, clockDetail);
    reportDelay('first poll', results.get('kafka-rss-source'), 'first');
    reportDelay('one new item a feed', results.get('kafka-rss-source'), 'later');
  },

  async still() {
    // rss-feed-emitter sends no validators, so it never gets a 304.
    const results = await contest({ kind: 'still', warmUp: 10, rounds: 30 }, HAND_MADE);
    const [cpu, detail] = compare(results, (run) => run.cpuPerPoll, 'ms');
    report('All 304: CPU a poll against the best peer', cpu, '×', 'at most', 1.5, detail);
  },

  async kafka() {
    const first = async (config) => measure('rounds', { ...WORKLOAD, kind: 'still', config });
    // A broker in service has long compiled its hot code; a new one spends both cores on that.
    for (let n = 0; n < 5; n++) await first(await kafkaConfig());
    const [kafka, counting] = await medians([async () => first(await kafkaConfig()), first]);
    const [into, without] = [kafka, counting].map((median) => median((run) => run.first.clockMs));
    const detail = `Kafka ${round(into)} ms, counting sink ${round(without)} ms`;
    report('First poll into Kafka: time against the counting sink', into / without, '×', 'at most', 1.5, detail);
    reportDelay('first poll into Kafka', kafka, 'first');
  },

  async large() {
    const [large] = await medians([() => measure('rounds', { kind: 'growing', feeds: 1, items: 20_000 })]);
    reportDelay('a 20 MB feed', large, 'first');
  },

  async fleet() {
    for (const [kind, label] of [
      ['still', 'all 304'],
      ['growing', 'one new item a feed'],
    ]) {
      const small = await measure('rounds', { ...FLEET, kind, feeds: 10_000, warmUp: 1, rounds: 10 });
      const large = await measure('rounds', { ...FLEET, kind, rounds: 2 });
      const detail = `${round(large.cpuPerPoll)} ms against ${round(small.cpuPerPoll)} ms`;
      const ratio = large.cpuPerPoll / small.cpuPerPoll;
      report(`100,000 feeds, ${label}: CPU a poll against 10,000`, ratio, '×', 'at most', 1.3, detail);
      report(
        `100,000 feeds, ${label}: peak resident`,
        large.residentMiB,
        ' MiB',
        'at most',
        1024,
        'with the memory store',
      );
    }
  },

  async interval() {
    const { polls, lagP99, cpuMs, delayP99, residentMiB } = await measure('interval', { ...FLEET, kind: 'still' });
    const detail = `${polls} polls in a minute, ${round(cpuMs / 600)}% of a core, loop delay p99 ${round(delayP99)} ms, ${round(residentMiB)} MiB`;
    report('100,000 feeds every 60 s: p99 of how late a poll begins', lagP99, ' ms', 'at most', 1000, detail);
  },

  async restart() {
    const server = await startServer();
    try {
      const options = { ...FLEET, kind: 'still', config: await kafkaConfig() };
      const filled = await measure('rounds', options, server);
      const { pollingMs, residentMiB } = await measure('restart', options, server);
      const detail = `peak resident ${round(filled.residentMiB)} MiB while filling Kafka, ${round(residentMiB)} MiB after the restart`;
      report('Restart of 100,000 feeds from Kafka: first poll after', pollingMs / 1000, ' s', 'at most', 15, detail);
    } finally {
      server.stop();
    }
  },

  async million() {
    // Each feed remembers its 2,000 items before the first fifth is over.
    const { liveMiB } = await measure('memory', { kind: 'growing', feeds: 80, items: 10, rounds: 12_500 });
    const detail = `${liveMiB.map(round).join(', ')} MiB after each 200,000`;
    report(
      'A million polls: live memory, last against first',
      liveMiB.at(-1) / liveMiB[0],
      '×',
      'at most',
      1.1,
      detail,
    );
  },
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(cases);
const unknown = chosen.filter((name) => !cases[name]);
if (unknown.length > 0) throw new Error(`No case ${unknown.join(', ')}; choose from ${Object.keys(cases).join(', ')}`);
try {
  for (const name of chosen) await cases[name]();
} finally {
  await broker?.stop?.();
}
console.log(`\nNode ${process.version}, ${cpus().length} cores of ${cpus()[0].model}\n`);
console.log(['| Case | Measured | Target | | Detail |', '| --- | --- | --- | --- | --- |', ...rows].join('\n'));
