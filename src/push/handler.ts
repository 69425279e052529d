// The subscriber's side of WebSub's HTTP. It faces the internet: nothing happens until a request has proved itself.
import { createHmac, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { PingOutcome } from '../types/events.js';
import type { Callback, Callbacks } from './callbacks.js';

/** A body is only hashed as it passes, so this limits work and not memory. */
const MAX_PING_BYTES = 16 * 1024 * 1024;
const SIGNATURE = /^(sha1|sha256|sha384|sha512)=([\da-f]+)$/i;

/** What a true request leads to. */
export interface Receiver {
  /** Whether the subscription should go on: by what this process has read, or after it has read the latest. */
  seemsWanted(callback: Callback): boolean;
  isWanted(callback: Callback): Promise<boolean>;
  /** Tells whether the feed's owner will hear of it. */
  pinged(callback: Callback): 'accepted' | 'forwarded' | 'dropped';
  /** Tells the same. `seconds` is the lease, and 0 for a denial. */
  answered(callback: Callback, seconds: number | undefined): boolean;
  /** The hub is being told that the subscription is over. */
  ended(callback: Callback): void;
  counted(outcome: PingOutcome): void;
  /** The host's framework has read a body before the handler could. */
  bodyTaken(): void;
}

/** A wrong signature gets a 2xx like a right one, as WordPress's hub ends a subscription at any other answer. */
const STATUS: Record<PingOutcome, number> = {
  accepted: 202,
  forwarded: 202,
  dropped: 202,
  'bad-signature': 202,
  unsigned: 403,
  unknown: 404,
  ended: 410,
  'too-large': 413,
};

async function takePing(request: IncomingMessage, callback: Callback, receiver: Receiver): Promise<PingOutcome> {
  const [, algorithm, hex = ''] = SIGNATURE.exec(String(request.headers['x-hub-signature'])) ?? [];
  if (!algorithm) return 'unsigned';
  if (Number(request.headers['content-length']) > MAX_PING_BYTES) return 'too-large';
  if (request.readableDidRead) receiver.bodyTaken();
  const hmac = createHmac(algorithm.toLowerCase(), callback.secret);
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > MAX_PING_BYTES) return 'too-large';
    hmac.update(chunk);
  }
  const [given, right] = [Buffer.from(hex, 'hex'), hmac.digest()];
  if (given.length !== right.length || !timingSafeEqual(given, right)) return 'bad-signature';
  if (receiver.seemsWanted(callback) || (await receiver.isWanted(callback))) return receiver.pinged(callback);
  receiver.ended(callback);
  return 'ended';
}

/** Answers a hub that asks whether a request was ours, or says that it has denied one. */
async function verify(query: URLSearchParams, callback: Callback, receiver: Receiver): Promise<[number, string?]> {
  const [mode, challenge] = [query.get('hub.mode'), query.get('hub.challenge')];
  if (!callback.isFor(query.get('hub.topic') ?? '')) return [404];
  if (mode !== 'denied' && !(challenge && (mode === 'subscribe' || mode === 'unsubscribe'))) return [404];
  const isWanted = await receiver.isWanted(callback);
  if (mode === 'denied') return [!isWanted || receiver.answered(callback, 0) ? 200 : 503];
  if (isWanted !== (mode === 'subscribe')) return [404];
  const seconds = Number(query.get('hub.lease_seconds'));
  return !isWanted || receiver.answered(callback, seconds > 0 ? seconds : undefined) ? [200, challenge ?? ''] : [503];
}

async function answer(request: IncomingMessage, callbacks: Callbacks, receiver: Receiver): Promise<[number, string?]> {
  const [path = '', ...query] = String(request.url).split('?');
  const callback = callbacks.open(path);
  if (request.method === 'POST') {
    const outcome = callback ? await takePing(request, callback, receiver) : 'unknown';
    receiver.counted(outcome);
    return [STATUS[outcome]];
  }
  return callback && request.method === 'GET'
    ? verify(new URLSearchParams(query.join('?')), callback, receiver)
    : [404];
}

/** Never throws, whatever the request does. */
export function handleRequest(
  request: IncomingMessage,
  response: ServerResponse,
  callbacks: Callbacks,
  receiver: Receiver,
) {
  answer(request, callbacks, receiver)
    .then(([status, body]) => {
      // The challenge is anybody's text, so no browser may take it for a page.
      const headers = { 'content-type': 'application/octet-stream', 'x-content-type-options': 'nosniff' };
      // Node would read the rest of a refused body to keep the connection.
      if (!request.complete && request.method === 'POST') response.setHeader('connection', 'close');
      response.writeHead(status, { ...headers, 'cache-control': 'no-store' }).end(body);
    })
    .catch(() => response.destroy());
}
