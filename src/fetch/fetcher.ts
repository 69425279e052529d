import { DEFAULT_TIMEOUT_MS } from '../config/http.js';
import { RssSourceError } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { BRIEF_KEEP_MS, IdleConnections, keepMsFor } from './connection.js';
import { FetchContext, type FetcherResources } from './context.js';
import { Deadline } from './deadline.js';
import { publicFailure } from './failure.js';
import { beginFetch, cancelFetches, endFetch } from './in-flight.js';
import { type Network, systemNetwork } from './network.js';
import type { Environment, ProxyChooser } from './proxy/choose.js';
import { fetchDocument } from './redirects.js';
import { TlsClient } from './tls.js';
import type { Fetcher, FetchReply, FetchRequest } from './types.js';

export interface FetcherOptions {
  log: Log;
  /** Where the proxy variables are read, once. */
  env?: Environment;
  network?: Network;
  maxIdleConnections?: number;
}

const stopped = () => new RssSourceError('stopped', 'The source has stopped');

const verbOf = ({ page, body }: FetchRequest) =>
  body ? (page ? 'call the hub of' : 'post to') : page?.anyStatus ? 'fetch a page for' : 'fetch';

export function openFetcher(options: FetcherOptions, proxies: ProxyChooser): Fetcher {
  const { log, network = systemNetwork, maxIdleConnections } = options;
  const idle = new IdleConnections(maxIdleConnections);
  const resources: FetcherResources = { log, network, idle, tls: new TlsClient(), proxies };
  let closed = false;

  const run = (request: FetchRequest) =>
    new Promise<FetchReply>((resolve, reject) => {
      const { feed, signal, reservation, onSilence } = request;
      signal.throwIfAborted();
      if (closed) throw stopped();
      const timeoutMs = feed.http.timeoutMs ?? DEFAULT_TIMEOUT_MS;

      const finish = () => {
        deadline.stopClock();
        endFetch(fetch);
      };
      const cancel = (reason: unknown) => {
        finish();
        deadline.end();
        reject(reason);
      };
      const fail = (error: unknown) => deadline.over || cancel(publicFailure(context, error, verbOf(request)));
      const timeOut = () => {
        const error = new RssSourceError('timeout', `no whole document came within http.timeoutMs (${timeoutMs} ms)`);
        if (!context.incomingBody?.endEarly(error)) fail(error);
      };
      const deadline = new Deadline(timeoutMs, timeOut, onSilence);
      const reserve = (bytes: number) => {
        const room = reservation?.grow(bytes);
        return room && deadline.suspendFor(room).catch(cancel);
      };
      const keepMs = request.page ? BRIEF_KEEP_MS : keepMsFor(feed.settings.timing);
      const context = new FetchContext(resources, feed, deadline, reserve, keepMs);

      const fetch = { fetcher: resources, signal, cancel };
      beginFetch(fetch);
      fetchDocument(context, request).then((reply) => {
        finish();
        resolve(reply);
      }, fail);
    });

  return {
    fetch: run,
    async close() {
      closed = true;
      cancelFetches(resources, stopped());
      idle.close();
    },
  };
}
