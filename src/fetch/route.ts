import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { HttpAuth, TlsOptions } from '../config/http.js';
import { RssSourceError } from '../runtime/errors.js';
import { connectionOwner } from './auth/index.js';
import { cacheKeyOf } from './cache.js';
import { type Connection, clientOn } from './connection.js';
import type { FetchContext } from './context.js';
import { http2ClientOn } from './http2.js';
import { connectTo, hostOf, type PublicOnly, portOf, reach } from './network.js';
import type { ProxyServer } from './proxy/choose.js';
import { tlsFor } from './tls.js';

/** The way to one URL. */
export interface Route {
  readonly url: URL;
  readonly publicOnly: PublicOnly;
  readonly proxy: ProxyServer | undefined;
  /** The proxy, if the request is handed to it whole. */
  readonly forwardProxy: ProxyServer | undefined;
  readonly tls: TlsOptions | undefined;
  /** All that makes a connection fit for it. */
  readonly key: string;
}

export function routeTo(context: FetchContext, url: URL, auth: HttpAuth | undefined, publicOnly: PublicOnly): Route {
  const { http } = context.feed;
  const proxy = context.resources.proxies(url, http.proxy);
  if (proxy) context.noteSent(proxy.secrets);
  const tls = url.protocol === 'https:' ? tlsFor(url, context.feedUrl, http.tls) : undefined;
  const forwardProxy = proxy?.forwards && !tls ? proxy : undefined;
  const owner = connectionOwner(auth);
  let key = forwardProxy && !owner ? '' : url.origin;
  if (proxy || tls || owner) key += ` ${proxy?.cacheKey} ${tls && cacheKeyOf(tls)} ${owner}`;
  return { url, publicOnly, proxy, forwardProxy, tls, key };
}

async function openSocket(context: FetchContext, route: Route): Promise<{ socket: Socket; address?: string }> {
  const { url, proxy, publicOnly } = route;
  const { resources, deadline } = context;
  const [host, port] = [hostOf(url), portOf(url)];
  if (!proxy) {
    const socket = await reach(resources.network, host, publicOnly, deadline, (to) =>
      connectTo(host, port, to, deadline),
    );
    if (!socket.remoteAddress) throw new RssSourceError('network', `${url.host} closed the connection at once`);
    return { socket, address: socket.remoteAddress };
  }
  const { connectToProxy, httpTunnel, socksTunnel } = await import('./proxy/tunnel.js');
  if (route.forwardProxy) return { socket: await connectToProxy(context, proxy) };
  const tunnel = proxy.socks ? socksTunnel : httpTunnel;
  if (proxy.resolvesNames) return { socket: await tunnel(context, proxy, host, port) };
  return reach(resources.network, host, publicOnly, deadline, async (addresses) => {
    // Whether the proxy has IPv6 cannot be known from here.
    const chosen = addresses.find(({ family }) => family === 4) ?? (proxy.socks === 4 ? undefined : addresses[0]);
    if (!chosen) throw new RssSourceError('network', `SOCKS4 needs an IPv4 address, and ${host} has none`);
    return { socket: await tunnel(context, proxy, chosen.address, port), address: chosen.address };
  });
}

const REFUSES_PROTOCOL = 'ERR_SSL_TLSV1_ALERT_NO_APPLICATION_PROTOCOL';

/**
 * Opens a new connection, which belongs to the fetch until it is put among the idle ones. HTTP/2 is offered only to a
 * server that has refused HTTP/1.1, since a connection for one request at a time gains nothing by it.
 */
export async function openConnection(context: FetchContext, route: Route, offerHttp2 = false): Promise<Connection> {
  const { network, idle, tls } = context.resources;
  const { socket: plain, address } = await openSocket(context, route);
  let secure: TLSSocket | undefined;
  try {
    secure = route.tls && (await tls.secure(plain, route.url, route.tls, context.deadline, offerHttp2));
  } catch (error) {
    if (offerHttp2 || Object((error as Error).cause).code !== REFUSES_PROTOCOL) throw error;
    return openConnection(context, route, true);
  }
  const socket = secure ?? plain;
  const http2 = secure ? secure.alpnProtocol === 'h2' : offerHttp2;
  const connection = {
    key: route.key,
    socket,
    client: (http2 ? http2ClientOn : clientOn)(socket, (route.forwardProxy ?? route).url.origin, context.keepMs),
    http2,
    isPublic: address === undefined ? undefined : network.isPublic(address),
    used: false,
  };
  idle.watch(connection);
  return connection;
}

/** A new connection in place of one whose server may speak only HTTP/2; `undefined` if it does not speak that. */
export async function switchToHttp2(context: FetchContext, route: Route, from: Connection) {
  if (from.http2 || route.forwardProxy) return undefined;
  from.socket.destroy();
  const connection = await openConnection(context, route, true);
  if (connection.http2) return connection;
  connection.socket.destroy();
  return undefined;
}
