import { isIPv6, type Socket } from 'node:net';
import { DEFAULT_TIMEOUT_MS } from '../../config/http.js';
import { messageOf, RssSourceError } from '../../runtime/errors.js';
import { Credentials } from '../auth/index.js';
import { clientOn } from '../connection.js';
import type { FetchContext } from '../context.js';
import { proxyRefusal, REFUSALS, statusLine } from '../failure.js';
import { headerOf, type ReplyHeaders, USER_AGENT } from '../headers.js';
import { connectTo, hostOf, reach } from '../network.js';
import { repairNextHead } from '../reply-head.js';
import { traceReply, traceRequest } from '../trace.js';
import type { ProxyServer } from './choose.js';

/** Connects to the proxy itself. It is the host's own choice, so it may be on a private network. */
export async function connectToProxy(context: FetchContext, proxy: ProxyServer): Promise<Socket> {
  const { resources, deadline } = context;
  const host = hostOf(proxy.url);
  let socket: Socket;
  try {
    socket = await reach(resources.network, host, undefined, deadline, (to) =>
      connectTo(host, proxy.port, to, deadline),
    );
  } catch (cause) {
    throw new RssSourceError('network', `the proxy ${proxy.url.host} cannot be reached: ${messageOf(cause)}`, {
      cause,
    });
  }
  return proxy.url.protocol === 'https:' ? resources.tls.secure(socket, proxy.url, proxy.tls, deadline) : socket;
}

export async function socksTunnel(
  context: FetchContext,
  proxy: ProxyServer,
  host: string,
  port: number,
): Promise<Socket> {
  const login = typeof proxy.auth === 'object' && proxy.auth.type === 'basic' ? proxy.auth : undefined;
  const { SocksClient } = (await import('socks')).default;
  const socket = await connectToProxy(context, proxy);
  try {
    await SocksClient.createConnection({
      command: 'connect',
      existing_socket: socket,
      destination: { host, port },
      proxy: {
        host: hostOf(proxy.url),
        port: proxy.port,
        type: proxy.socks ?? 5,
        userId: login?.username,
        password: login?.password,
      },
      // Starts after the fetch's own deadline, and so never ends before it.
      timeout: context.feed.http.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    });
    return socket;
  } catch (cause) {
    const code = /authentication|ident/i.test(messageOf(cause)) ? 'auth' : 'network';
    const message = `the proxy ${proxy.url.host} gave no connection to ${host}: ${messageOf(cause)}`;
    throw new RssSourceError(code, message, { cause, refused: code === 'auth' || undefined });
  }
}

const MAX_REFUSAL_BYTES = 256 * 1024;

/**
 * Reads past the body of a refused CONNECT, which undici leaves on the socket, and says whether the connection can
 * carry the next step of the login. NTLM needs it to.
 */
function skipBody(socket: Socket, headers: ReplyHeaders): Promise<boolean> | boolean {
  const chunked = /chunked/i.test(headerOf(headers, 'transfer-encoding') ?? '');
  const length = Number(headers['content-length']);
  const closing = /close/i.test(`${headers.connection} ${headers['proxy-connection']}`);
  if (closing || socket.destroyed || !(chunked || length >= 0)) return false;
  return new Promise((resolve) => {
    let body = '';
    const finish = (usable: boolean) => {
      socket.off('readable', read).off('close', closed);
      resolve(usable);
    };
    const closed = () => finish(false);
    const read = () => {
      for (let chunk = socket.read(); chunk; chunk = socket.read()) body += chunk.toString('latin1');
      if (chunked ? /(?:^|\r\n)0\r\n\r\n$/.test(body) : body.length >= length) finish(true);
      else if (body.length > MAX_REFUSAL_BYTES) finish(false);
    };
    socket.on('readable', read).on('close', closed);
    read();
  });
}

async function sendConnect(
  context: FetchContext,
  proxy: ProxyServer,
  socket: Socket,
  target: string,
  credentials?: string,
) {
  const headers = ['host', target, 'user-agent', USER_AGENT, 'proxy-connection', 'keep-alive'];
  if (credentials) headers.push('proxy-authorization', credentials);
  context.deadline.check();
  traceRequest(context, target, headers);
  // Unless told otherwise, undici asks for the connection to be closed after a CONNECT.
  const request = { method: 'CONNECT', path: target, headers, reset: false };
  repairNextHead(socket);
  const reply = await new Promise<{ statusCode: number; headers: ReplyHeaders }>((resolve, reject) => {
    clientOn(socket, proxy.url.origin).dispatch(request, {
      onRequestStart() {},
      onRequestUpgrade: (_, statusCode, headers) => resolve({ statusCode, headers }),
      onResponseError: (_, error) => reject(error),
    });
  });
  traceReply(context, proxy.url, reply.statusCode, reply.headers);
  return reply;
}

/** Opens a tunnel with HTTP's CONNECT. */
export async function httpTunnel(
  context: FetchContext,
  proxy: ProxyServer,
  host: string,
  port: number,
): Promise<Socket> {
  const target = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const request = { method: 'CONNECT', target, url: target, host: hostOf(proxy.url), reused: false } as const;
  const login = proxy.auth && (await Credentials.begin(proxy.auth, request, context));
  let kept: Socket | undefined;
  for (;;) {
    const socket = kept ?? (await connectToProxy(context, proxy));
    const reply = await sendConnect(context, proxy, socket, target, login?.take(true)).catch((error) => {
      // A proxy may hang up after a challenge without saying that it will.
      if (!kept) throw error;
    });
    kept = undefined;
    if (!reply) continue;
    const { statusCode, headers } = reply;
    if (statusCode >= 200 && statusCode < 300) return socket;
    if (statusCode !== 407) {
      // The status is the proxy's, and must not hold or retire the feed.
      const message = `the proxy ${proxy.url.host} gave no tunnel to ${target}: ${statusLine(statusCode)}`;
      throw new RssSourceError('network', message, { refused: REFUSALS.has(statusCode) || undefined });
    }
    if (!(await login?.answer(headerOf(headers, 'proxy-authenticate')))) throw proxyRefusal(headers, !!login);
    if (await skipBody(socket, headers)) kept = socket;
    else socket.destroy();
  }
}
