import type { Secrets } from '../config/secrets.js';
import type { FetchContext } from './context.js';
import type { HttpResponse } from './exchange.js';
import { contentTypeOf, lastOf, linksOf, maxAgeMs, promoted, type ReplyHeaders, usableValidators } from './headers.js';
import type { FetchReply, HeaderLink, Validators } from './types.js';

/**
 * A class, as is all that a poll holds while it waits for its turn. Once V8 has seen the objects of a literal live that
 * long, it makes all later ones in old space, where they keep what they refer to until the next full collection.
 */
export class Reply implements FetchReply {
  readonly status: number;
  readonly body: Buffer | undefined;
  readonly secrets: Secrets | undefined;
  readonly servedUrl: string;
  readonly viaPublicAddress: boolean;
  readonly contentType: string | undefined;
  readonly validators: Validators;
  readonly maxAgeMs: number | undefined;
  readonly promoted: Record<string, string> | undefined;
  movedTo: string | undefined;
  readonly #link: ReplyHeaders[string];

  constructor(context: FetchContext, url: URL, response: HttpResponse, sent: Validators, viaPublic: boolean) {
    const { status, body, headers } = response;
    const { http } = context.feed;
    const secrets = body && context.sentSecrets();
    // Validators are stored, so one that echoes a secret is not used.
    const validator = (name: string) => {
      const value = lastOf(headers, name);
      return value && (secrets?.isEmpty || secrets?.mask(value) === value) ? value : undefined;
    };
    this.status = status;
    this.body = body;
    this.secrets = secrets;
    this.servedUrl = url.href;
    this.viaPublicAddress = viaPublic;
    this.contentType = contentTypeOf(headers);
    // Those of a 304 could describe a document that we have not read.
    this.validators = body
      ? usableValidators({ etag: validator('etag'), lastModified: validator('last-modified') }, http)
      : sent;
    this.maxAgeMs = maxAgeMs(headers, Date.now());
    this.promoted = body && http.promoteHeaders ? promoted(headers, http.promoteHeaders, context.secrets) : undefined;
    this.#link = body && headers.link;
  }

  get links(): HeaderLink[] {
    return linksOf(this.#link, this.servedUrl);
  }
}
