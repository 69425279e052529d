import type { TLSSocket } from 'node:tls';
import type { HttpAuth } from '../config/http.js';
import { Credentials } from './auth/index.js';
import type { LoginRequest } from './auth/types.js';
import { type Connection, timersAreFake } from './connection.js';
import type { FetchContext } from './context.js';
import { exchange, type HttpRequest, type HttpResponse, methodOf, NoResponse } from './exchange.js';
import { headerOf } from './headers.js';
import { blocked, hostOf, resolvesToPrivate } from './network.js';
import { openConnection, type Route, switchToHttp2 } from './route.js';
import { traceReply, traceRequest } from './trace.js';

/** The last response for one URL. */
interface Result {
  response: HttpResponse;
  /** `undefined` where a proxy chose the address. */
  isPublic: boolean | undefined;
}

function logIn(
  context: FetchContext,
  auth: HttpAuth,
  { method, url, target }: { method: LoginRequest['method']; url: URL; target: string },
  challenger: URL,
  on: Connection | undefined,
) {
  const whole = url.origin + url.pathname + url.search;
  const reused = on !== undefined && !on.socket.destroyed;
  return Credentials.begin(auth, { method, target, url: whole, host: hostOf(challenger), reused }, context);
}

function withLogin(headers: string[], name: string, login: Credentials | undefined): string[] {
  const value = login?.take(name === 'proxy-authorization');
  return value ? [...headers, name, value] : headers;
}

/** Whether a server that gave no response sent an HTTP/2 SETTINGS frame, or agreed on no protocol for its TLS. */
function mayNeedHttp2({ socket }: Connection, { cause }: NoResponse): boolean {
  const { data } = cause as { data?: string };
  return (data?.startsWith('\0\0') && data[3] === '\x04') || (socket as TLSSocket).alpnProtocol === false;
}

/** Asks for one URL, answering the challenges of proxy and server on one connection for as long as it lasts. */
export async function request(
  context: FetchContext,
  route: Route,
  sent: HttpRequest,
  auth: HttpAuth | undefined,
): Promise<Result> {
  const { url, forwardProxy, publicOnly } = route;
  const { deadline, resources } = context;
  if (publicOnly && route.proxy?.resolvesNames && (await resolvesToPrivate(resources.network, hostOf(url)))) {
    throw blocked(hostOf(url), publicOnly);
  }
  const method = methodOf(sent);
  const path = url.pathname + url.search;
  const target = forwardProxy ? url.origin + path : path;
  deadline.check();
  let connection = resources.idle.take(route.key, publicOnly !== undefined);
  if (connection) deadline.own(connection.socket);
  const login = auth && (await logIn(context, auth, { method, url, target: path }, url, connection));
  let proxyLogin: Credentials | undefined;

  for (;;) {
    if (forwardProxy?.auth) {
      proxyLogin ??= await logIn(context, forwardProxy.auth, { method, url, target }, forwardProxy.url, connection);
    }
    if (!connection || connection.socket.destroyed) connection = await openConnection(context, route);
    const headers = withLogin(withLogin(sent.headers, 'authorization', login), 'proxy-authorization', proxyLogin);

    deadline.check();
    traceRequest(context, url, headers);
    let response: HttpResponse;
    try {
      response = await exchange(connection, target, { ...sent, headers }, context);
    } catch (error) {
      if (!(error instanceof NoResponse)) throw error;
      // A server may close a kept connection just as it is used again.
      if (connection.used) continue;
      connection = mayNeedHttp2(connection, error) ? await switchToHttp2(context, route, connection) : undefined;
      if (connection) continue;
      throw error.cause;
    }
    traceReply(context, url, response.status, response.headers);
    // Some servers announce the end of a kept connection with a 408, which was not meant for this request.
    if (response.status === 408 && connection.used) {
      connection.socket.destroy();
      continue;
    }
    if (route.tls && (response.status === 505 || response.status === 426)) {
      const refused: Connection = connection;
      connection = (await switchToHttp2(context, route, refused)) ?? refused;
      if (connection !== refused) continue;
    }
    connection.used = true;
    if (timersAreFake()) connection.socket.destroy();

    const { status } = response;
    if (status === 407 && (await proxyLogin?.answer(headerOf(response.headers, 'proxy-authenticate')))) continue;
    if (status === 401 && (await login?.answer(headerOf(response.headers, 'www-authenticate')))) {
      if (!proxyLogin?.repeatable) proxyLogin = undefined;
      continue;
    }
    deadline.disown();
    resources.idle.put(connection);
    return { response, isPublic: connection.isPublic };
  }
}
