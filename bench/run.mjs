// `npm run bench [-- case...]`: see README.md for the cases and the method.
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { peers } from './contenders.mjs';
import { corpusFeeds } from './corpus.mjs';
import { kafkaCases } from './kafka.mjs';
import { webCases } from './web.mjs';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const FLEET = { feeds: 100_000, items: 10 };
const HAND_MADE = Object.keys(peers).filter((name) => name.startsWith('hand-made'));
const REPEATS = Number(process.env.BENCH_REPEATS ?? 3);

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
async function medians(entries, repeats = REPEATS) {
  const runs = entries.map(() => []);
  for (let n = 0; n < repeats; n++) for (const [index, run] of entries.entries()) runs[index].push(await run());
  return runs.map((own) => (figure) => own.map(figure).sort((a, b) => a - b)[repeats >> 1]);
}

const rows = [];
const round = (value) => Number(value.toPrecision(3));

function report(name, figure, detail) {
  rows.push(`| ${name} | ${figure} | ${detail} |`);
  console.error(rows.at(-1));
}

async function contest(options) {
  const names = ['kafka-rss-source', ...HAND_MADE];
  const results = await medians(names.map((contender) => () => measure('rounds', { ...options, contender })));
  return new Map(names.map((name, index) => [name, results[index]]));
}

/** The best peer's figure over ours, and every contender's own. */
function reportLead(name, results, figure) {
  const [own, ...others] = [...results.values()].map((median) => median(figure));
  const detail = [...results].map(([name, median]) => `${name} ${round(median(figure))} ms`).join(', ');
  report(name, `${round(Math.min(...others) / own)}×`, detail);
}

function reportDelay(name, median, phase) {
  const [p99, longest] = ['delayP99', 'delayMax'].map((key) => round(median((run) => run[phase][key])));
  report(`Event-loop delay p99, ${name}`, `${p99} ms`, `longest ${longest} ms`);
}

/** Polls with news on the states that another process has left. */
async function resumed(options) {
  const [server, stateFile] = [await startServer(), join(tmpdir(), `rss-bench-${process.pid}.json`)];
  try {
    await measure('leave', { ...options, stateFile }, server);
    return await measure('resumed', { ...options, stateFile }, server);
  } finally {
    server.stop();
    rmSync(stateFile, { force: true });
  }
}

const cases = {
  ...webCases({ medians, report }),

  async peers() {
    const workload = { feeds: 1000, items: 50 };
    const results = await contest({ ...workload, news: [4, 4], quiet: [10, 30] });
    const own = results.get('kafka-rss-source');
    reportLead('All 304: lead in CPU a poll', results, (run) => run.quiet.cpuPerPoll);
    const [restarted] = await medians([() => resumed({ ...workload, news: [4, 4] })]);
    const usual = new Map(results).set('kafka-rss-source', restarted);
    reportLead(
      "One new item, a new source's first poll: lead in CPU over a usual poll",
      usual,
      (run) => run.news.cpuPerPoll,
    );
    const cold = new Map([...results].map(([name, median]) => [name, () => median((run) => run.news.cpuPerPoll)]));
    cold.set('kafka-rss-source', restarted);
    reportLead('The same in a new process', cold, (run) => run.first.cpuPerPoll);
    // It sends no validators, and is several times slower than the others: one short run shows that.
    const slowest = await measure('rounds', { ...workload, contender: 'rss-feed-emitter', news: [0, 1] });
    results.set('rss-feed-emitter', (figure) => figure(slowest));
    reportLead('One new item: lead in CPU a poll', results, (run) => run.news.cpuPerPoll);
    reportLead('First poll: lead in time', results, (run) => run.first.clockMs);
    reportDelay('first poll', own, 'first');
    reportDelay('one new item', own, 'news');
    reportDelay('all 304', own, 'quiet');
  },

  async corpus() {
    const { length } = corpusFeeds();
    if (length === 0) return report('Real feeds', 'not measured', 'there is no ../shared/feeds/corpus');
    const results = await contest({ feeds: 20 * length, items: 'corpus', news: [3, 3] });
    reportLead(`${length} real feeds, one new item: lead in CPU a poll`, results, (run) => run.news.cpuPerPoll);
    reportLead(`${length} real feeds, first poll: lead in time`, results, (run) => run.first.clockMs);
    reportDelay('first poll of real feeds', results.get('kafka-rss-source'), 'first');
    reportDelay('one new item in real feeds', results.get('kafka-rss-source'), 'news');
  },

  async large() {
    const [large] = await medians([() => measure('rounds', { feeds: 1, items: 20_000 })]);
    reportDelay('a 20 MB feed', large, 'first');
  },

  async fleet() {
    const resident = [];
    const [small, large] = await medians([
      () => measure('rounds', { ...FLEET, feeds: 10_000, news: [1, 3], quiet: [1, 10] }),
      async () => {
        const run = await measure('rounds', { ...FLEET, news: [0, 2], quiet: [0, 2] });
        resident.push(round(run.residentMiB));
        return run;
      },
    ]);
    report('100,000 feeds: peak resident', `${Math.max(...resident)} MiB`, `${resident.join(', ')} MiB`);
    for (const [phase, label] of Object.entries({ news: 'one new item', quiet: 'all 304' })) {
      const [few, many] = [small, large].map((median) => median((run) => run[phase].cpuPerPoll));
      const detail = `${round(many)} ms against ${round(few)} ms`;
      report(`100,000 feeds, ${label}: CPU a poll against 10,000`, `${round(many / few)}×`, detail);
      reportDelay(`100,000 feeds, ${label}`, large, phase);
    }
  },

  async interval() {
    const { polls, lagP99, cpuMs, delayP99, residentMiB } = await measure('interval', FLEET);
    const detail = `${polls} polls in a minute, ${round(cpuMs / 600)}% of a core, loop delay p99 ${round(delayP99)} ms, ${round(residentMiB)} MiB`;
    report('100,000 feeds every 60 s: p99 of how late a poll begins', `${round(lagP99)} ms`, detail);
  },

  async import() {
    // IMPORT_AGAINST names the built checkout of another commit, to measure it in the same run.
    const folders = [beside('..'), process.env.IMPORT_AGAINST].filter(Boolean);
    const { origin, stop } = await startServer();
    const steps = { import: 'import', create: 'import and createRssSource()', poll: 'import, create and a first poll' };
    for (const [step, label] of Object.entries(steps)) {
      const cpuOf = (folder) => async () => {
        const argv = [beside('import.mjs'), folder, step, `${origin}/10/0/0`];
        return Number((await promisify(execFile)(process.execPath, argv)).stdout);
      };
      const [own, other] = (await medians(folders.map(cpuOf), 9)).map((median) => median((ms) => ms));
      const detail = other ? `${round(own / other)}× the ${round(other)} ms of ${folders[1]}` : '';
      report(`CPU over a bare Node: ${label}`, `${round(own)} ms`, detail);
    }
    stop();
  },

  async leak() {
    // Each feed remembers its 2,000 items before the first fifth is over.
    const { liveMiB } = await measure('memory', { feeds: 16, items: 10, news: [0, 12_500] });
    const detail = `${liveMiB.map(round).join(', ')} MiB after each 40,000`;
    report('200,000 polls: live memory, last against first', `${round(liveMiB.at(-1) / liveMiB[0])}×`, detail);
  },

  features: async () => (await import('./features.mjs')).features(report),

  ...kafkaCases({ measure, startServer, medians, report }),
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(cases);
const unknown = chosen.filter((name) => !cases[name]);
if (unknown.length > 0) throw new Error(`No case ${unknown.join(', ')}; choose from ${Object.keys(cases).join(', ')}`);
for (const name of chosen) await cases[name]();
console.log(`\nNode ${process.version}, ${cpus().length} cores of ${cpus()[0].model}\n`);
console.log(['| Case | Measured | Detail |', '| --- | --- | --- |', ...rows].join('\n'));
