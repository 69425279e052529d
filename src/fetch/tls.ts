import { constants } from 'node:crypto';
import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import {
  connect,
  createSecureContext,
  DEFAULT_CIPHERS,
  type SecureContext,
  type SecureContextOptions,
  type TLSSocket,
} from 'node:tls';
import { anonymousTls, isFeedOrigin, parsePin, sha256, type TlsOptions } from '../config/http.js';
import { HOUR } from '../runtime/clock.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { cacheKeyOf, ExpiringMap } from './cache.js';
import type { Deadline } from './deadline.js';
import { hostOf } from './network.js';

export const DEFAULT_TLS: TlsOptions = {};

/** The options for a URL that a feed led to. A client certificate is for the feed's origin, a pin for its host. */
export function tlsFor(url: URL, feedUrl: URL, options: TlsOptions = DEFAULT_TLS): TlsOptions {
  if (options === DEFAULT_TLS || isFeedOrigin(url, feedUrl)) return options;
  return url.hostname === feedUrl.hostname ? anonymousTls(options) : { ...anonymousTls(options), pin: undefined };
}

function contextOf({ pin, rejectUnauthorized, allowLegacyRenegotiation, ...options }: TlsOptions): SecureContext {
  // OpenSSL 3 refuses the signatures of the old versions at any higher level.
  const old = options.minVersion === 'TLSv1' || options.minVersion === 'TLSv1.1';
  const ciphers = old ? `${DEFAULT_CIPHERS}:@SECLEVEL=0` : undefined;
  const secureOptions = allowLegacyRenegotiation ? constants.SSL_OP_LEGACY_SERVER_CONNECT : undefined;
  return createSecureContext({ ...options, ciphers, secureOptions } as SecureContextOptions);
}

function checkPin(socket: TLSSocket, host: string, pins: readonly string[]): void {
  const certificate = socket.getPeerX509Certificate();
  const shown = certificate && [
    `cert/${sha256(certificate.raw)}`,
    `key/${sha256(certificate.publicKey.export({ type: 'spki', format: 'der' }))}`,
  ];
  if (pins.some((pin) => shown?.includes(parsePin(pin) ?? ''))) return;
  const fingerprint = certificate?.fingerprint256;
  throw new RssSourceError('tls', `the certificate of ${host} matches no tls.pin; its fingerprint is ${fingerprint}`);
}

const TRUST = 'if you trust this certificate, give tls.ca or tls.pin';
const INTERMEDIATE =
  'An intermediate certificate is missing, which a browser would fetch by itself, or the authority is a private one. ' +
  'Ask the publisher to serve the whole chain; until then, give the intermediate and its root as tls.ca, or give tls.pin';
const LEGACY =
  'The server offers only legacy renegotiation, which is unsafe (RFC 5746). Ask the publisher to update it; until then, ' +
  'set tls.allowLegacyRenegotiation for this feed';

/** By Node's code for the failure. */
const ADVICE: Record<string, string> = {
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: INTERMEDIATE,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: INTERMEDIATE,
  UNABLE_TO_GET_ISSUER_CERT: INTERMEDIATE,
  ERR_SSL_UNSAFE_LEGACY_RENEGOTIATION_DISABLED: LEGACY,
};

function handshakeFailure(error: unknown, socket: TLSSocket, host: string): unknown {
  const { code = '', reason } = error as { code?: string; reason?: string };
  if (code === 'ECONNRESET' || code === 'EPIPE' || code === 'ETIMEDOUT') return error;
  const advice = ADVICE[code] ? `. ${ADVICE[code]}` : socket.authorizationError ? `; ${TRUST}` : '';
  // Later releases of Node add advice of their own, about the system's authorities.
  const message = `TLS with ${host} failed: ${reason ?? messageOf(error).split(';')[0]}${advice}`;
  return new RssSourceError('tls', message, { cause: error });
}

const MAX_CONTEXTS = 256;
const MAX_SESSION_BYTES = 64 * 1024 * 1024;
/** OpenSSL's default. A server that has forgotten a session just makes a full handshake. */
const SESSION_MS = 2 * HOUR;

/** Starts TLS on open sockets. Equal options share one context, and sessions are resumed. */
export class TlsClient {
  readonly #contexts = new ExpiringMap<SecureContext>(MAX_CONTEXTS);
  readonly #sessions = new ExpiringMap<Buffer>(MAX_SESSION_BYTES);

  async secure(plain: Socket, url: URL, options: TlsOptions, deadline: Deadline, http2 = false): Promise<TLSSocket> {
    const cacheKey = cacheKeyOf(options);
    const secureContext = this.#contexts.get(cacheKey) ?? this.#contexts.set(cacheKey, contextOf(options));
    const host = hostOf(url);
    const sessionKey = `${url.host} ${cacheKey}`;
    const trustsAny = options.rejectUnauthorized === false || (options.pin !== undefined && !options.ca);
    const socket = connect({
      socket: plain,
      host,
      servername: isIP(host) ? undefined : host.replace(/\.$/, ''),
      secureContext,
      session: this.#sessions.get(sessionKey),
      rejectUnauthorized: !trustsAny,
      ALPNProtocols: http2 ? ['h2', 'http/1.1'] : ['http/1.1'],
    });
    // A resumed session shows no certificate to hold against a pin.
    if (!options.pin) this.#keepSessions(socket, sessionKey);
    try {
      await once(deadline.ownSocket(socket), 'secureConnect');
    } catch (error) {
      this.#sessions.delete(sessionKey);
      throw handshakeFailure(error, socket, url.host);
    }
    if (options.pin) checkPin(socket, url.host, [options.pin].flat());
    return socket;
  }

  #keepSessions(socket: TLSSocket, key: string): void {
    socket.on('session', (session) => this.#sessions.set(key, session, SESSION_MS, session.length));
  }
}
