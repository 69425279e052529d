import type { IncomingHttpHeaders } from 'node:http';
import type { FeedSettings } from '../config/feed.js';
import type { HttpOptions } from '../config/http.js';
import type { SentSecrets } from '../config/mask.js';
import type { Secrets } from '../config/secrets.js';
import type { Reservation } from '../runtime/memory-budget.js';

/** What fetching needs to know of a feed. */
export interface FetchFeed {
  /** As configured, secrets included. Credentials and custom headers go to this origin only. */
  readonly url: string;
  /** Stands for the feed in errors and logs. */
  readonly publicUrl: string;
  /** The source's options merged with the feed's. Feeds with none of their own share one object. */
  readonly http: HttpOptions;
  /** Whether `publicUrl` was configured, so that any part of the real URL may be secret. */
  readonly disguised: boolean;
  readonly secrets: Secrets;
  /** Its timing decides how long a connection is kept. */
  readonly settings: Pick<FeedSettings, 'timing' | 'withheld'>;
}

export interface Validators {
  etag?: string;
  lastModified?: string;
}

/** Where a document came from, which decides where its links may lead. */
export type Served = Pick<FetchReply, 'servedUrl' | 'viaPublicAddress'>;

export interface FetchRequest {
  feed: FetchFeed;
  validators?: Validators;
  /**
   * A page to fetch in place of the feed, and the reply that linked to it. With `anyStatus` it is a web page, and
   * every final status gives a reply.
   */
  page?: { url: string; from: Served; anyStatus?: boolean };
  /**
   * Makes it a POST, whose reply has no body. A `page` gets it as a form, and must answer with a 2xx. The feed's own URL
   * gives a reply whatever the status, so no redirect is followed.
   */
  body?: string;
  /** Counts every byte of the body that is kept. Time spent waiting for room does not count against the time-out. */
  reservation?: Reservation;
  /** Called once the server has sent next to nothing for half a second. */
  onSilence?(): void;
  signal: AbortSignal;
}

/** One relation of a `Link` header. */
export interface HeaderLink {
  /** Absolute, secrets included. */
  href: string;
  /** In lower case. */
  rel: string;
  type?: string;
}

export interface FetchReply extends SentSecrets {
  /** The final HTTP status. */
  status: number;
  /** Unpacked, with any secrets that it echoes; `undefined` for a 304. */
  body: Buffer | undefined;
  /** Where the document was found after redirects, secrets included. */
  servedUrl: string;
  /** Whether any request that led here is known to have gone to a public address. */
  viaPublicAddress: boolean;
  contentType?: string;
  /** With `anyStatus`. Secrets included. */
  headers?: IncomingHttpHeaders;
  /** Of a document. They are parsed each time that they are asked for. */
  readonly links?: readonly HeaderLink[];
  validators: Validators;
  /** The new address, secrets included, if the feed's own URL redirects permanently. */
  movedTo?: string;
  /** From `Cache-Control` or `Expires`. */
  maxAgeMs?: number;
  /** The response headers named by `promoteHeaders`, and `rss.masked` if a secret was taken out of one. */
  promoted?: Record<string, string>;
}

export interface Fetcher {
  /** Rejects with an `RssSourceError` free of secrets, or with the signal's reason. */
  fetch(request: FetchRequest): Promise<FetchReply>;
  close(): Promise<void>;
}
