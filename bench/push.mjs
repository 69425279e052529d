// The case of run.mjs that times push: from a publisher's call to a real hub until the record is committed.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { startHub } from '../scripts/hub/hub.mjs';

/** Each feed publishes once in each pass, as a second ping within 5 s would wait. */
const FEEDS = 60;

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { origin: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

async function until(condition) {
  for (const end = Date.now() + 60_000; !(await condition()); await sleep(100)) assert(Date.now() < end, 'timed out');
}

export async function pushCase({ newConfig, startHost, report }) {
  const hub = await startHub();
  const lengths = Array(FEEDS).fill(1);
  const site = await listen(({ url }, response) => {
    const items = Array.from({ length: lengths[url.slice(1)] }, (_, n) => `<item><title>${n}</title></item>`);
    const body = `<rss version="2.0"><channel><title>Feed</title>${items.reverse().join('')}</channel></rss>`;
    response.writeHead(200, { ...hub.headersFor(site.origin + url), 'content-length': body.length }).end(body);
  });
  let port;
  const balancer = await listen((request, response) => {
    const { url: path, method, headers } = request;
    const onward = (reply) => reply.pipe(response.writeHead(reply.statusCode));
    request.pipe(forward({ host: '127.0.0.1', port, path, method, headers }, onward));
  });
  const push = { url: balancer.origin, secret: 'the secret of this benchmark' };
  const config = { ...newConfig(), push, pollIntervalMs: 3_600_000 };
  const hosts = [await startHost(site.origin, FEEDS, config), await startHost(site.origin, FEEDS, config)];
  const all = (command) => Promise.all(hosts.map((host) => host(command)));
  try {
    const ports = await all('listen');
    [port] = ports;
    for (const host of hosts) await host('start');
    let shares;
    await until(async () => {
      shares = await all('subscribed');
      return shares.every(({ length }) => length > 0) && shares.flat().length === FEEDS;
    });
    for (const [label, offset] of [
      ['its owner', 0],
      ['the other replica', 1],
    ]) {
      const times = [];
      for (const [owner, urls] of shares.entries()) {
        port = ports[(owner + offset) % 2];
        for (const url of urls) {
          // Out of step with the owner's reads of the offsets topic.
          await sleep(500 * Math.random());
          const committed = hosts[owner]('nextItem');
          const began = performance.now();
          lengths[new URL(url).pathname.slice(1)]++;
          await Promise.all([hub.publish(url), committed]);
          times.push(performance.now() - began);
        }
      }
      const [median, longest] = [FEEDS >> 1, FEEDS - 1].map((at) => Math.round(times.toSorted((a, b) => a - b)[at]));
      report(
        `From publishing to a committed record, pinged at ${label}: median`,
        `${median} ms`,
        `longest ${longest} ms of ${FEEDS}`,
      );
    }
  } finally {
    await all('stop');
    site.close();
    balancer.close();
    await hub.stop();
  }
}
