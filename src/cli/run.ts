import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createRssSource, type RssSource } from '../index.js';
import { settlesWithin } from '../runtime/deadline.js';
import { asSourceError, messageOf, RssSourceError } from '../runtime/errors.js';
import { loadFile } from './config.js';
import { showPolls } from './polls.js';
import { EXIT, type ExitCode, type Session, usageError } from './session.js';
import { count } from './terminal.js';

export interface RunFlags {
  once?: boolean;
  failOn: 'any' | 'all' | 'none';
  host: string;
  port: number;
  pushPort?: number;
  perFeedMetrics?: boolean;
}

/** `/live` passes during the start, so nothing else would end a `setup()` that hangs. */
const SETUP_MINUTES = 5;

async function probesAndMetrics(source: RssSource, { perFeedMetrics }: RunFlags): Promise<RequestListener> {
  const [{ default: promClient }, { collectMetrics }] = await Promise.all([
    import('prom-client'),
    import('../ops/index.js'),
  ]);
  const registry = new promClient.Registry();
  promClient.collectDefaultMetrics({ register: registry });
  collectMetrics(source, { promClient, registry, perFeed: perFeedMetrics });
  // The source outlasts every outage by itself, and a restart would lose its buffer. Only a fatal error needs one.
  let isLive = true;
  source.once('stopped', (error) => (isLive = !error));

  return (request, response) => {
    const path = request.url?.split('?')[0];
    if (path === '/live') {
      response.writeHead(isLive ? 200 : 503, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ live: isLive }));
    } else if (path === '/health') {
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
  };
}

/** Resolves with the server's URL. */
async function listen(server: Server, port: number, host: string, what: string, flag: string): Promise<string> {
  await once(server.listen(port, host), 'listening').catch((error) => {
    throw usageError(`Cannot serve ${what} (${messageOf(error)}). Give another ${flag} or --host`);
  });
  const { address, family, port: taken } = server.address() as AddressInfo;
  return `http://${family === 'IPv6' ? `[${address}]` : address}:${taken}`;
}

async function pollOnce(session: Session, source: RssSource, { failOn }: RunFlags): Promise<ExitCode> {
  const results = await session.wait('Starting', (progress) => {
    let [polled, records] = [0, 0];
    source.on('poll', ({ emitted }) => {
      records += emitted;
      progress.update(`Polled ${count(++polled, 'feed')}, ${count(records, 'record')} written`);
    });
    return source.pollOnce();
  });
  const code = showPolls(session, results);
  const someWorked = results.some(({ status }) => status === 'changed' || status === 'unchanged');
  return failOn === 'none' || (failOn === 'all' && someWorked) ? EXIT.ok : code;
}

export async function run(session: Session, flags: RunFlags): Promise<ExitCode> {
  const { signal } = session.io;
  const [config, options] = await loadFile(session);
  if (!flags.once && !config.push !== (flags.pushPort === undefined)) {
    throw usageError("The config's push and --push-port go together: give both, or neither");
  }
  const logger = config.logger ?? session.terminal.logger(flags.once ? 'warn' : 'info');
  const formats = typeof options.format === 'object' ? options.format : undefined;
  const registry = formats && (await import('./registry.js')).registryFormat(formats, !flags.once);
  const source = createRssSource({
    ...config,
    feeds: config.feeds ?? [],
    logger,
    ...(registry && { format: registry.format }),
  });
  // The error also comes with `stopped`.
  source.on('error', () => {});
  const servers: Server[] = [];
  const serve = async (listener: RequestListener, port: number, what: string, flag: string) => {
    const server = createServer(listener);
    servers.push(server);
    const url = await listen(server, port, flags.host, what, flag);
    logger.info?.(`Serving ${what} at ${url}`);
  };
  const closers: (() => unknown)[] = [];
  const stop = async () => {
    await source.stop();
    // The source waits for them only for `stopTimeoutMs`, which may be shorter than an alert takes.
    for (const close of closers.splice(0)) await close();
  };
  const prepare = async () => {
    if (options.alerts || options.slas || options.archive) {
      (await import('./watchers.js')).attachWatchers(source, config, options, logger, closers);
    }
    await registry?.register(config);
    const setUp = (async () => options.setup?.(source))();
    if (!(await settlesWithin(SETUP_MINUTES * 60_000, setUp))) {
      throw new RssSourceError('timeout', `The config's setup() did not finish within ${SETUP_MINUTES} minutes`);
    }
    await setUp.catch((error) => {
      throw new RssSourceError(asSourceError(error, 'config').code, `The config's setup() failed: ${messageOf(error)}`);
    });
  };
  try {
    if (flags.once) {
      await session.wait('Starting', prepare);
      return await pollOnce(session, source, flags);
    }
    const stopped = new Promise<Error | undefined>((resolve) => source.once('stopped', resolve));
    source.on('assignment', ({ feeds }) => logger.info?.(`This process polls ${count(feeds.length, 'feed')}`));
    await serve(await probesAndMetrics(source, flags), flags.port, '/live, /health and /metrics', '--port');
    // On a port of their own, since these face the internet.
    if (flags.pushPort !== undefined) await serve(source.pushHandler, flags.pushPort, 'push callbacks', '--push-port');
    await session.wait('Starting', prepare).catch((error) => signal.aborted || Promise.reject(error));
    if (signal.aborted) return EXIT.ok;
    signal.addEventListener('abort', () => void source.stop(), { once: true });
    await source.start();
    if (!signal.aborted) logger.info?.(`Started ${source.name}`);
    const error = await stopped;
    await stop();
    // After a signal the error only counts the records that were dropped, and the source has logged that.
    if (error && !signal.aborted) throw error;
    logger.info?.('Stopped');
    return error ? EXIT.unavailable : EXIT.ok;
  } catch (error) {
    // The source reports only the outages that follow its start. A service that is restarted would alert at each try.
    const isOutage = error instanceof RssSourceError && (error.code === 'sink' || error.code === 'store');
    if (flags.once && isOutage) source.emit('deliveryError', error);
    throw error;
  } finally {
    await stop();
    for (const server of servers) server.close().closeAllConnections();
  }
}
