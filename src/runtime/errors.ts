/** What kind of thing went wrong. */
export type ErrorCode =
  | 'config'
  | 'http'
  | 'auth'
  | 'timeout'
  | 'network'
  | 'tls'
  | 'blocked'
  | 'too-large'
  | 'parse'
  | 'transform'
  | 'sink'
  | 'store'
  | 'fenced'
  | 'stopped'
  | 'invalid'
  | 'consumer'
  | 'admin';

/** What an error carries besides its code. */
export interface ErrorDetails {
  url?: string;
  status?: number;
  retryAfterMs?: number;
  refused?: true;
  host?: string;
  advertised?: readonly string[];
  cause?: unknown;
}

/** Every error of this library. Neither its message nor its cause holds a secret. */
export class RssSourceError extends Error {
  override readonly name = 'RssSourceError';
  readonly code: ErrorCode;
  /** The feed concerned, secrets removed. */
  declare readonly url?: string;
  /** The HTTP status, where there was one. */
  declare readonly status?: number;
  /** How long the server asked to be left alone, capped. */
  declare readonly retryAfterMs?: number;
  /** The server or proxy turned this client away, as with 401, 403 or 429, so an early retry would only do harm. */
  declare readonly refused?: true;
  /** The host that gave `status`, if a redirect led away from the feed's. */
  declare readonly host?: string;
  /** With `parse`, where the body is a web page: the URLs of the feeds that it advertises, secrets removed. */
  declare readonly advertised?: readonly string[];

  constructor(code: ErrorCode, message: string, { cause, ...details }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    for (const [field, value] of Object.entries(details)) {
      if (value !== undefined) Object.assign(this, { [field]: value });
    }
  }
}

/** The store cannot read one key's state for now, though it serves other keys. */
export class StateBlockedError extends RssSourceError {
  constructor(message: string) {
    super('store', message);
  }
}

/** Whether a request that got this HTTP status may work later. */
export const isTemporaryStatus = (status: number): boolean => status === 408 || status === 429 || status >= 500;

/** The message of whatever was thrown. A failed connection to several addresses has none of its own. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join('; ');
  return typeof error === 'object' && error !== null && 'message' in error ? String(error.message) : String(error);
}

/** Ours as it is; anything else under the given code. */
export function asSourceError(error: unknown, code: ErrorCode): RssSourceError {
  return error instanceof RssSourceError ? error : new RssSourceError(code, messageOf(error), { cause: error });
}

/** An error as `status()` shows it. */
export function errorStatus({ code, message }: RssSourceError, at = Date.now()) {
  return { code, message, at: new Date(at).toISOString() };
}
