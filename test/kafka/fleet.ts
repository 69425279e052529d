// Host processes over growing feeds. Nothing here imports Vitest, so the soak can use it too.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { readTopic, uniqueName } from '../support/broker.js';

const HOST = fileURLToPath(new URL('host.mjs', import.meta.url));

/** Numbers from 0 up to 1, the same for the same seed. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}

/**
 * Every request adds an item to its feed, so a host is in a transaction most of the time. A feed shows its newest
 * `window` items and has no older pages: what rolls off exists only in the memory of the hosts that fetched it. The
 * feeds take turns at a list of windows.
 * Each begins with `backlog` items; from about 75 on, its state is large enough to be written as edits.
 */
async function growingFeeds(count, window, backlog) {
  const lengths = Array(count).fill(backlog);
  const windows = lengths.map((_, feed) => (Array.isArray(window) ? window[feed % window.length] : window));
  const feeds = { growing: true, onRequest: (_feed, _request, _response, _shown) => {} };
  const server = createServer((request, response) => {
    const feed = Number.parseInt(request.url.slice(1), 10);
    if (feeds.growing) lengths[feed]++;
    const newest = lengths[feed];
    const length = Math.min(windows[feed], newest);
    feeds.onRequest(feed, request, response, { oldest: newest - length + 1, newest });
    const items = Array.from({ length }, (_, age) => `${feed}-${newest - age}`)
      .map((id) => `<item><guid isPermaLink="false">${id}</guid><title>${id}</title></item>`)
      .join('');
    // A secret of the request comes back in the title, and so would reach every record.
    const title = ['Tide tables', request.url.split('=')[1], request.headers.authorization].filter(Boolean).join(' ');
    response.end(`<rss version="2.0"><channel><title>${title}</title>${items}</channel></rss>`);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return Object.assign(feeds, {
    lengths,
    windows,
    urls: lengths.map((_, feed) => `http://127.0.0.1:${server.address().port}/${feed}`),
    published: () => lengths.flatMap((length, feed) => Array.from({ length }, (_, n) => `${feed}-${n + 1}`)),
    close: () => server.close().closeAllConnections(),
  });
}

/** How many of these records of an offsets topic are states that were written as edits. */
export const editsIn = (records) =>
  records.filter(({ key, value }) => key?.startsWith('state/') && /^2\/\d+\/[1-9]/.test(value)).length;

export async function createFleet(
  brokers,
  { feedCount = 12, window = 100, backlog = 0, pollIntervalMs = 100, patienceMs = 90_000, kafka = {} } = {},
) {
  const name = uniqueName('fleet');
  const feeds = await growingFeeds(feedCount, window, backlog);
  const hosts = [];
  const deliveredAt = new Map();

  async function until(what, condition, timeoutMs = patienceMs) {
    for (const deadline = Date.now() + timeoutMs; !(await condition()); await sleep(25)) {
      if (Date.now() < deadline) continue;
      const tail = ({ child, events }) =>
        `${child.pid} ${child.exitCode ?? child.signalCode} ${JSON.stringify(events.slice(-4))}`;
      throw new Error(`Timed out waiting until ${what}. The last hosts:\n${hosts.slice(-5).map(tail).join('\n')}`);
    }
  }

  function launch(config = {}) {
    const defaults = { name, topic: name, feeds: feeds.urls, pollIntervalMs, kafka: { brokers, ...kafka } };
    const child = spawn(process.execPath, [HOST, JSON.stringify({ ...defaults, ...config })], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    const events = [];
    const of = (wanted) => events.filter(({ event }) => event === wanted).map(({ data }) => data);
    const exited = once(child, 'close');
    const host = {
      child,
      events,
      of,
      exited,
      deliveries: 0,
      /** With `erratic`, when it read each document, by the document's newest id. */
      read: new Map(),
      /** The times at which its status showed that it held no record. */
      emptyAt: [],
      /** Its last `status()`, in short. */
      status: { health: 'down', feeds: 0, buffered: 0, mostOfAFeed: 0, retrying: 0 },
      share: () => of('assignment').at(-1) ?? [],
      started: () => until('a host has started', () => of('started').length > 0),
      /** Calls a method of its source, and resolves with the message of any error. One call at a time. */
      async call(...call) {
        const before = of('called').length;
        child.stdin.write(`${JSON.stringify(call)}\n`);
        await until(`a host has done ${call[0]}`, () => of('called').length > before);
        return of('called').at(-1);
      },
      /** Resolves with the exit code and the signal. */
      async end(signal) {
        child.kill(signal);
        await until('a host has exited', () => child.exitCode !== null || child.signalCode !== null);
        return exited;
      },
    };
    createInterface({ input: child.stdout }).on('line', (line) => {
      const { event, data, at } = JSON.parse(line);
      if (event === 'status' && data.buffered + data.retrying === 0) host.emptyAt.push(at);
      if (event === 'status') return Object.assign(host.status, data);
      if (event === 'read') return host.read.set(data, at);
      if (event !== 'delivered') return events.push({ event, data, at });
      deliveredAt.set(data, at);
      host.deliveries++;
    });
    hosts.push(host);
    return host;
  }

  const idsIn = async () => (await readTopic(brokers, name)).map(({ value }) => JSON.parse(value).id);

  /** The keys and values of the offsets topic that compaction has left. */
  const offsets = () => readTopic(brokers, `${name}.offsets`);

  return {
    name,
    offsets,
    urls: feeds.urls,
    feeds,
    onRequest: (listener) => Object.assign(feeds, { onRequest: listener }),
    hosts,
    launch,
    published: () => feeds.lengths.reduce((sum, length) => sum + length),
    until,
    /** Resolves once every feed has delivered an item after this call. */
    flowing(timeoutMs?) {
      const since = Date.now();
      return until('every feed delivers', () => feeds.urls.every((url) => deliveredAt.get(url) > since), timeoutMs);
    },
    /** Resolves once every feed has rolled over its whole window this many times after this call. */
    rolled(times) {
      const before = [...feeds.lengths];
      return until('the feeds have rolled', () =>
        before.every((length, n) => feeds.lengths[n] >= length + times * feeds.windows[n]),
      );
    },
    /** Lets the running hosts catch up, stops them, and compares the topic with what the feeds published. */
    async tally() {
      feeds.growing = false;
      const published = feeds.published();
      for (let tries = 0; tries < 60 && new Set(await idsIn()).size < published.length; tries++) await sleep(500);
      await Promise.all(hosts.map((host) => host.end('SIGTERM')));
      const ids = await idsIn();
      const seen = new Set(ids);
      const lostIds = published.filter((id) => !seen.has(id));
      return {
        edits: editsIn(await offsets()),
        published: published.length,
        lost: lostIds.length,
        lostIds,
        repeated: ids.length - seen.size,
      };
    },
    async close() {
      await Promise.all(hosts.map((host) => host.end('SIGKILL')));
      feeds.close();
    },
  };
}
