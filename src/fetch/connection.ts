import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { totalmem } from 'node:os';
import Client from 'undici/lib/dispatcher/client.js';
import type { Timing } from '../config/feed.js';
import { MINUTE } from '../runtime/clock.js';
import type { ReplyHeaders } from './headers.js';
import { MAX_HEAD_BYTES } from './reply-head.js';

/** For a connection that waits for no poll. Other feeds and pages of its host may still come. */
export const BRIEF_KEEP_MS = 30_000;
/** Few servers keep an idle connection for longer. */
const MAX_KEEP_MS = 10 * MINUTE;
/** Half of the local ports of Linux, which all connections through one proxy or NAT share. */
const MAX_IDLE_CONNECTIONS = 14_000;
/** What an idle TLS connection holds, nearly all of it outside V8's heap. */
const CONNECTION_BYTES = 90_000;

/** How long a connection is kept for a feed's next poll, which may come half an interval late to spread feeds out. */
export function keepMsFor(timing: Timing): number {
  if (timing.kind === 'cron') return MAX_KEEP_MS;
  const [soonest, latest] = timing.kind === 'interval' ? [timing.ms, timing.ms * 1.5] : [timing.minMs, timing.maxMs];
  return soonest >= MAX_KEEP_MS ? BRIEF_KEEP_MS : Math.min(latest + BRIEF_KEEP_MS, MAX_KEEP_MS);
}

/**
 * Whether a host's test has the fake timers of vitest, Jest or Sinon on. No connection can then carry a second request,
 * since undici waits for a `setImmediate` before it reuses a socket.
 */
export const timersAreFake = () => 'clock' in setImmediate;

/** An HTTP/1.1 client on one open socket. It never opens another, so what is known of the socket stays true. */
export function clientOn(socket: Socket, origin: string, keepMs = BRIEF_KEEP_MS): Client {
  let given = false;
  return new Client(origin, {
    connect(_target, done) {
      const fresh = !given;
      given = true;
      // undici loses the request if it is answered in the same tick.
      queueMicrotask(() => (fresh ? done(null, socket) : done(new Error('the connection was closed'), null)));
    },
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: keepMs,
    keepAliveMaxTimeout: keepMs,
    maxHeaderSize: MAX_HEAD_BYTES,
  });
}

export interface Pausable {
  pause(): void;
  resume(): void;
}

/** The part of undici's handler interface that is used here. */
export interface ResponseHandler {
  onResponseStart(flow: Pausable, status: number, headers: ReplyHeaders): void;
  onResponseData(flow: Pausable, chunk: Buffer): void;
  onResponseEnd(): void;
  onResponseError(flow: unknown, cause: Error): void;
}

export interface HttpClient {
  dispatch(request: { method: string; path: string; headers: string[]; body?: string }, handler: ResponseHandler): void;
}

/** One socket, used by one fetch at a time. */
export interface Connection {
  /** Connections with one key can stand in for each other. */
  readonly key: string;
  readonly socket: Socket;
  readonly client: HttpClient;
  readonly http2: boolean;
  /** Whether it leads to a public address; `undefined` where a proxy chooses the address. */
  readonly isPublic: boolean | undefined;
  /** Whether it has carried a reply, so that the server may have closed it since. */
  used: boolean;
}

/** Only Linux tells. Elsewhere a low limit is assumed. */
function openFilesLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1] ?? Infinity);
  } catch {
    return 1024;
  }
}

/** Idle connections may take half of the process's open files and an eighth of its memory. */
function idleLimit(): number {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return Math.floor(Math.min(MAX_IDLE_CONNECTIONS, openFilesLimit() / 2, memory / 8 / CONNECTION_BYTES));
}

/** How many more idle connections may be kept. */
interface Quota {
  left: number;
}

let processQuota: Quota | undefined;

/**
 * The connections that are kept alive. Nothing is kept of a host that has none. At the bound it is the newcomer that is
 * closed: feeds are polled in turn, so the oldest connection is the one that is needed next.
 *
 * undici's `Agent` has no bound on idle connections, and pools by origin alone: a feed could get a connection that was
 * made with another feed's proxy, certificate or permission to reach private addresses.
 */
export class IdleConnections {
  readonly #byKey = new Map<string, Connection[]>();
  readonly #quota: Quota;

  /** Without a limit of its own, it shares one with all the sources of the process. */
  constructor(limit?: number) {
    processQuota ??= { left: idleLimit() };
    this.#quota = limit === undefined ? processQuota : { left: limit };
  }

  /** Called once for each new connection. */
  watch(connection: Connection): void {
    const { key, socket } = connection;
    socket.once('close', () => {
      this.#remove(key, (idle) => idle === connection);
      if (this.#byKey.get(key)?.length === 0) this.#byKey.delete(key);
    });
  }

  take(key: string, publicOnly: boolean): Connection | undefined {
    return timersAreFake() ? undefined : this.#remove(key, (idle) => !publicOnly || idle.isPublic !== false);
  }

  put(connection: Connection): void {
    const { key, socket } = connection;
    if (this.#quota.left <= 0) socket.destroy();
    if (socket.destroyed) return;
    this.#quota.left--;
    if (!this.#byKey.get(key)?.push(connection)) this.#byKey.set(key, [connection]);
  }

  close(): void {
    for (const { socket } of [...this.#byKey.values()].flat()) socket.destroy();
  }

  #remove(key: string, fits: (idle: Connection) => boolean): Connection | undefined {
    const idle = this.#byKey.get(key);
    const index = idle?.findLastIndex(fits) ?? -1;
    if (!idle || index < 0) return undefined;
    this.#quota.left++;
    return idle.splice(index, 1)[0];
  }
}
