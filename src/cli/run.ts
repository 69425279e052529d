import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createRssSource, type RssSource } from '../index.js';
import { messageOf } from '../runtime/errors.js';
import { loadConfig } from './config.js';
import { showPolls } from './polls.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count } from './terminal.js';

export interface RunFlags {
  once?: boolean;
  host: string;
  port: number;
  perFeedMetrics?: boolean;
}

async function serve(source: RssSource, { host, port, perFeedMetrics }: RunFlags): Promise<Server> {
  const [{ default: promClient }, { collectMetrics }] = await Promise.all([
    import('prom-client'),
    import('../ops/index.js'),
  ]);
  const registry = new promClient.Registry();
  promClient.collectDefaultMetrics({ register: registry });
  collectMetrics(source, { promClient, registry, perFeed: perFeedMetrics });

  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0];
    if (path === '/health') {
      const { feeds, ...status } = source.status();
      const failing = feeds.filter(({ lastError }) => lastError).length;
      // A failing feed is its publisher's trouble, and no reason to take this process out of service.
      response.writeHead(status.health === 'down' ? 503 : 200, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ ...status, feeds: feeds.length, failing }));
    } else if (path === '/metrics') {
      registry.metrics().then(
        (metrics) => response.writeHead(200, { 'content-type': registry.contentType }).end(metrics),
        () => response.writeHead(500).end(),
      );
    } else response.writeHead(404).end();
  });
  await once(server.listen(port, host), 'listening').catch((error) => {
    throw usageError(`Cannot serve /health and /metrics (${messageOf(error)}). Give another --port or --host`);
  });
  return server;
}

function pollOnce(session: Session, source: RssSource) {
  return session.wait('Starting', (progress) => {
    let [polled, records] = [0, 0];
    source.on('poll', ({ emitted }) => {
      records += emitted;
      progress.update(`Polled ${count(++polled, 'feed')}, ${count(records, 'record')} written`);
    });
    return source.pollOnce();
  });
}

export async function run(session: Session, flags: RunFlags): Promise<ExitCode> {
  const { signal } = session.io;
  const config = await loadConfig(session);
  const logger = config.logger ?? session.terminal.logger(flags.once ? 'warn' : 'info');
  const source = createRssSource({ ...config, feeds: config.feeds ?? [], logger });
  // The error also comes with `stopped`.
  source.on('error', () => {});
  let server: Server | undefined;
  try {
    if (flags.once) return showPolls(session, await pollOnce(session, source));
    const stopped = new Promise<Error | undefined>((resolve) => source.once('stopped', resolve));
    source.on('assignment', ({ feeds }) => logger.info?.(`This process polls ${count(feeds.length, 'feed')}`));
    server = await serve(source, flags);
    const { address, family, port } = server.address() as AddressInfo;
    logger.info?.(`Serving /health and /metrics at http://${family === 'IPv6' ? `[${address}]` : address}:${port}`);
    if (signal.aborted) return EXIT.ok;
    signal.addEventListener('abort', () => void source.stop(), { once: true });
    await source.start();
    if (!signal.aborted) logger.info?.(`Started ${source.name}`);
    const error = await stopped;
    // After a signal the error only counts the records that were dropped, and the source has logged that.
    if (error && !signal.aborted) throw error;
    logger.info?.('Stopped');
    return error ? EXIT.unavailable : EXIT.ok;
  } finally {
    await source.stop();
    server?.close().closeAllConnections();
  }
}
