import { messageOf, RssSourceError } from '../runtime/errors.js';
import { type BodyOutcome, type BodySink, bodySink, type Pause } from './body.js';
import type { Connection, Pausable, ResponseHandler } from './connection.js';
import type { FetchContext } from './context.js';
import type { ReplyHeaders } from './headers.js';
import { repairNextHead } from './reply-head.js';

// The body of a redirect, challenge or error is read only to keep the connection, which is not worth much waiting.
const MAX_DISCARD_BYTES = 256 * 1024;
const MAX_DISCARD_MS = 1000;

/** What a server answered to one request. Only a document has a body. */
export interface HttpResponse {
  status: number;
  headers: ReplyHeaders;
  body?: Buffer;
}

/** The connection failed before any response came. */
export class NoResponse extends Error {}

const ROOT = /<((?:[\w-]+:)?(?:rss|feed|rdf|html))[\s>]/i;
const NO_MARKUP = /<!\[CDATA\[.*?(?:\]\]>|$)|<!--.*?(?:-->|$)/gs;
/** The root's tags are looked for this near to each end of the body. */
const END_BYTES = 4096;

/** Without its zero bytes, a tag in UTF-16 reads as in any other encoding. */
const asAscii = (bytes: Buffer) => bytes.toString('latin1').replaceAll('\0', '');

/** Whether a body shows that it is a whole feed or page. Whatever follows the closing tag does not matter. */
function isWhole(body: Buffer): boolean {
  const head = asAscii(body.subarray(0, END_BYTES));
  if (!/^[^<]*\{\s*"/.test(head)) {
    const root = ROOT.exec(head.replace(NO_MARKUP, ''))?.[1] ?? 'html';
    return new RegExp(`</${root}\\s*>`, 'i').test(asAscii(body.subarray(-END_BYTES)).replace(NO_MARKUP, ''));
  }
  try {
    JSON.parse(new TextDecoder().decode(body));
    return true;
  } catch {
    return false;
  }
}

class Exchange implements ResponseHandler, BodyOutcome {
  #response: HttpResponse | undefined;
  #sink: BodySink | undefined;
  #received = 0;
  #ended = false;
  /** The error to give unless the body is whole all the same. */
  #cutShort: unknown;
  #discardTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly context: FetchContext,
    private readonly wantsBody: (status: number) => boolean,
    private readonly resolve: (response: HttpResponse) => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  /** undici tells its two handler interfaces apart by this method. */
  onRequestStart(): void {}

  onResponseStart(controller: Pausable, status: number, headers: ReplyHeaders): void {
    if (status < 200) return;
    this.#response = { status, headers, body: undefined };
    if (this.wantsBody(status)) {
      this.#sink = bodySink(headers, this.context, this);
      this.context.incomingBody = this;
      this.#pauseFor(this.#sink.ready, controller);
    } else if (status !== 304) {
      this.#discardTimer = setTimeout(() => this.connection.socket.destroy(), MAX_DISCARD_MS);
    }
  }

  onResponseData(controller: Pausable, chunk: Buffer): void {
    if (this.#ended) return;
    this.#received += chunk.length;
    this.context.deadline.received(chunk.length);
    if (this.#sink) this.#pauseFor(this.#sink.write(chunk), controller);
    else if (this.#received > MAX_DISCARD_BYTES) this.connection.socket.destroy();
  }

  #pauseFor(pause: Pause, controller: Pausable): void {
    // Paused after the last byte, undici would take the server's closing of an idle connection for a body cut short.
    if (!pause || this.#received === Number(this.#response?.headers['content-length'])) return;
    controller.pause();
    void pause.then(() => this.#ended || controller.resume());
  }

  onResponseEnd(): void {
    clearTimeout(this.#discardTimer);
    const response = this.#response as HttpResponse;
    const reset = this.connection.socket.errored;
    // Where only the connection's end marks the body's, undici takes a reset for that end.
    if (reset && !response.headers['content-length']) this.onResponseError(undefined, reset);
    else if (this.#sink) this.#endBody();
    else this.resolve(response);
  }

  onResponseError(_: unknown, cause: Error): void {
    clearTimeout(this.#discardTimer);
    this.connection.socket.destroy();
    if (cause instanceof RssSourceError) this.reject(cause);
    else if (!this.#response) this.reject(new NoResponse(messageOf(cause), { cause }));
    else if (this.#sink)
      this.endEarly(new RssSourceError('network', `the body was cut short: ${cause.message}`, { cause }));
    // The status says it all. undici also lands here for a 304 that states the document's length, as it may.
    else this.resolve(this.#response);
  }

  endEarly(error: unknown): boolean {
    if (this.#ended) return false;
    this.cutShort(error);
    this.connection.socket.destroy();
    this.#endBody();
    return true;
  }

  #endBody(): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#sink?.end();
  }

  cutShort(error: unknown): void {
    this.#cutShort ??= error;
  }

  done(body: Buffer): void {
    const { status, headers } = this.#response as HttpResponse;
    if (this.#cutShort && !isWhole(body)) this.fail(this.#cutShort);
    else this.resolve({ status, headers, body });
  }

  fail(error: unknown): void {
    this.connection.socket.destroy();
    this.reject(error);
  }
}

/** A GET, or with a body a POST. */
export interface HttpRequest {
  /** Names and values in turn. */
  headers: string[];
  body?: string;
  /** Whether the body of an error is wanted too. */
  anyStatus?: boolean;
}

const isDocument = (status: number) => status === 200 || status === 203;
/** Not those of redirects and challenges, which lead to another request. */
const isFinal = (status: number) =>
  status < 300 ? status !== 204 && status !== 205 : status >= 400 && status !== 401 && status !== 407;

export const methodOf = ({ body }: HttpRequest) => (body === undefined ? 'GET' : 'POST');

/** Sends one request. */
export function exchange(
  connection: Connection,
  path: string,
  sent: HttpRequest,
  context: FetchContext,
): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    // Without a fixed server name, undici drops the connection whenever `Host` changes.
    const request = { method: methodOf(sent), path, headers: sent.headers, body: sent.body, servername: 'fixed' };
    if (!connection.http2) repairNextHead(connection.socket);
    const wantsBody = sent.anyStatus ? isFinal : sent.body === undefined ? isDocument : () => false;
    connection.client.dispatch(request, new Exchange(connection, context, wantsBody, resolve, reject));
  });
}
