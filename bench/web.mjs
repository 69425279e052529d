// The cases on a model of the web: a host for each feed, DNS and TLS. `WEB_HOSTS` sets another number of hosts.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const SITE = fileURLToPath(new URL('web-site.mjs', import.meta.url));
const NAMESPACES = ['--map-root-user', '--net', '--mount', '--pid', '--fork', '--kill-child'];
const round = (value) => Number(value.toPrecision(3));
const hosts = (usual) => Number(process.env.WEB_HOSTS ?? usual);

/** One measurement, in a network of its own. Its servers end with it. */
async function measure(name, options) {
  const argv = [...NAMESPACES, process.execPath, SITE, name, JSON.stringify({ items: 2, ...options })];
  return JSON.parse((await promisify(execFile)('unshare', argv)).stdout);
}

export const webCases = ({ medians, report }) => ({
  async web() {
    const feeds = hosts(2000);
    const names = ['kafka-rss-source', 'tuned undici', 'undici as it comes'];
    const run = (contender, quiet) => measure('rounds', { contender, feeds, quiet });
    const results = await medians(names.slice(0, 2).map((contender) => () => run(contender, [1, 3])));
    // It is several times slower than the others: one short run shows that.
    const slowest = await run(names[2], [0, 1]);
    results.push((figure) => figure(slowest));
    const rates = results.map((median) => median(({ quiet }) => 1000 / quiet.clockPerPoll));
    const cpus = results.map((median) => median(({ quiet }) => quiet.cpuPerPoll));
    const detail = (figures, unit) => names.map((name, n) => `${name} ${round(figures[n])}${unit}`).join(', ');
    const title = `${feeds} hosts, all 304, against tuned undici`;
    report(`${title}: polls a second`, `${round(rates[0] / rates[1])}×`, detail(rates, ''));
    report(`${title}: lead in CPU a poll`, `${round(cpus[1] / cpus[0])}×`, detail(cpus, ' ms'));
  },

  async hosts() {
    const feeds = hosts(20_000);
    for (const concurrency of (process.env.WEB_CONCURRENCY ?? '32,64').split(',').map(Number)) {
      const run = await measure('interval', { feeds, replyMs: 100, config: { concurrency } });
      report(
        `${feeds} hosts that reply in 100 ms, every 60 s, concurrency ${concurrency}: p99 of how late a poll begins`,
        `${round(run.lagP99)} ms`,
        `${run.polls} polls in a minute, ${round(run.cpuMs / 600)}% of a core, ${round(run.residentMiB)} MiB`,
      );
    }
  },
});
