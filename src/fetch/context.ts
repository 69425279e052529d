import { DEFAULT_MAX_BYTES } from '../config/http.js';
import { loginSecrets, type Secret, type Secrets } from '../config/secrets.js';
import type { Log } from '../runtime/log.js';
import type { BodyLimits } from './body.js';
import type { IdleConnections } from './connection.js';
import type { Deadline } from './deadline.js';
import type { Network } from './network.js';
import type { ProxyChooser } from './proxy/choose.js';
import type { TlsClient } from './tls.js';
import type { FetchFeed } from './types.js';

/** What all fetches of one source share. */
export interface FetcherResources {
  readonly log: Log;
  readonly network: Network;
  readonly idle: IdleConnections;
  readonly tls: TlsClient;
  readonly proxies: ProxyChooser;
}

/** The fetch of one document. */
export class FetchContext implements BodyLimits {
  readonly maxBytes: number;
  /** The feed's own URL. */
  readonly feedUrl: URL;
  /** Set while the document's bytes arrive. `endEarly` says whether it settles the fetch with those that have come. */
  incomingBody: { endEarly(error: unknown): boolean } | undefined;
  /** Values of `Authorization` and `Proxy-Authorization`. They are taken apart only on demand, which spares a 304. */
  readonly #logins: { header: string; forProxy: boolean }[] = [];
  readonly #sent: Secret[] = [];
  readonly #received: Secret[] = [];
  #all: Secrets | undefined;

  constructor(
    readonly resources: FetcherResources,
    readonly feed: FetchFeed,
    readonly deadline: Deadline,
    readonly reserve: BodyLimits['reserve'],
    /** How long a connection that it opens may stay idle. */
    readonly keepMs: number,
  ) {
    this.maxBytes = feed.http.maxBytes ?? DEFAULT_MAX_BYTES;
    this.feedUrl = new URL(feed.url);
  }

  /** Notes secrets that a server gave: those of a redirect's URL, and cookies. */
  noteReceived(secrets: readonly Secret[]): void {
    this.#received.push(...secrets);
    this.#all = undefined;
  }

  /** Notes secrets that go out with a request, and so may come back in the document. */
  noteSent(secrets: readonly Secret[]): void {
    this.#sent.push(...secrets);
    this.#all = undefined;
  }

  noteLogin(header: string, forProxy: boolean): void {
    this.#logins.push({ header, forProxy });
    this.#all = undefined;
  }

  /** What a document may echo. What the server itself gave is left in it, as its links may need that. */
  sentSecrets(): Secrets {
    const ofLogins = this.#logins.flatMap(({ header, forProxy }) => loginSecrets(header, forProxy));
    return this.feed.secrets.with([...this.#sent, ...ofLogins]);
  }

  /** What messages and promoted headers must not show. */
  get secrets(): Secrets {
    this.#all ??= this.sentSecrets().with(this.#received);
    return this.#all;
  }
}
