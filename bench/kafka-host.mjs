// A source in a process of its own, which kafka.mjs drives: each message names a command and gets one answer.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { ours } from './contenders.mjs';

const { url, feeds, config } = JSON.parse(process.argv[2]);
const urls = Array.from({ length: feeds }, (_, n) => `${url}/${n}`);
await import('kafka-rss-source');
const createdAt = performance.now();
const { source, round, delivered } = await ours(urls, config);
let [share, commits] = [0, 0];
source.on('assignment', ({ feeds }) => {
  share = feeds.length;
});
source.on('commit', () => commits++);
const residentMiB = () => process.resourceUsage().maxRSS / 1024;

async function liveMiB() {
  globalThis.gc();
  await sleep(100);
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / 2 ** 20;
}

const commands = {
  liveMiB,
  share: () => share,
  start: () => source.start(),
  subscribed: () => source.status().feeds.flatMap(({ url, push }) => (push?.state === 'active' ? url : [])),
  nextItem: () => new Promise((resolve) => source.once('item', () => resolve())),

  async listen() {
    const server = createServer(source.pushHandler).listen(0, '127.0.0.1');
    await once(server, 'listening');
    return server.address().port;
  },

  async rounds(count) {
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    const [cpu, deliveredBefore, commitsBefore] = [process.cpuUsage(), delivered(), commits];
    for (let done = 0; done < count; done++) await round();
    const { user, system } = process.cpuUsage(cpu);
    delay.disable();
    return {
      cpuMs: (user + system) / 1000,
      delivered: delivered() - deliveredBefore,
      commits: commits - commitsBefore,
      delayP99: delay.percentile(99) / 1e6,
      residentMiB: residentMiB(),
    };
  },

  /** From making the source to its first poll. It stops after `polls` of them. */
  async restart(polls) {
    const pollsEnded = (left) => new Promise((resolve) => source.on('poll', () => --left === 0 && resolve()));
    const [first, last] = [pollsEnded(1), pollsEnded(polls)];
    await source.start();
    await first;
    const { user, system } = process.cpuUsage();
    const figures = { ms: performance.now() - createdAt, cpuMs: (user + system) / 1000, residentMiB: residentMiB() };
    await last;
    const remembered = source.status().feeds.reduce((sum, { sent }) => sum + sent, 0);
    return { ...figures, remembered, delivered: delivered(), liveMiB: await liveMiB() };
  },

  stop: () => source.stop(),
};

process.on('message', async ([command, argument]) => process.send([await commands[command](argument)]));
process.on('disconnect', () => process.exit());
process.send([]);
