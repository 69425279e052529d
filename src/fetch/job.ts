import { headerSecrets, httpSecrets, urlSecrets } from '../config/http.js';
import type { Log } from '../log.js';
import { createRedact, type Redact } from '../secrets.js';
import type { IdleConnections } from './connection.js';
import { Deadline } from './deadline.js';
import type { Network } from './network.js';
import type { ProxyChooser } from './proxy/choose.js';
import type { TlsClient } from './tls.js';
import type { FetchFeed } from './types.js';

/** What all fetches of one source share. */
export interface Shared {
  readonly log: Log;
  readonly network: Network;
  readonly idle: IdleConnections;
  readonly tls: TlsClient;
  readonly proxies: ProxyChooser;
}

/** The fetch of one document. */
export class Job {
  readonly deadline = new Deadline();
  /** The feed's own URL. */
  readonly home: URL;
  readonly #secrets: string[] = [];
  #redact: Redact | undefined;

  constructor(
    readonly shared: Shared,
    readonly feed: FetchFeed,
  ) {
    this.home = new URL(feed.url);
  }

  /** Whether secrets have come up that the feed's own `redact` cannot know. */
  get hasOwnSecrets(): boolean {
    return this.#secrets.length > 0;
  }

  /** Notes secrets that came up on the way. */
  hide(secrets: readonly string[]): void {
    this.#secrets.push(...secrets);
    this.#redact = undefined;
  }

  hideCredentials(headerValue: string): void {
    // The rest of a Digest answer is the realm, the path and other plain words.
    const digest = /^Digest .*\bresponse="(\w+)"/.exec(headerValue)?.[1];
    this.hide(digest ? [headerValue, digest] : headerSecrets(headerValue));
  }

  redact(text: string): string {
    const { http, redact } = this.feed;
    // Where one secret holds another that the feed knows, the rest of it must go too.
    this.#redact ??= createRedact(
      [...this.#secrets, ...urlSecrets(this.home), ...httpSecrets(http)].flatMap((secret) => [secret, redact(secret)]),
    );
    return this.#redact(redact(text));
  }
}
