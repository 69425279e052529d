import type { AuthFunction } from '../../config/http.js';
import { basicToken, type HttpAuth, isHeaderValue } from '../../config/http.js';
import { RssSourceError } from '../../runtime/errors.js';
import { cacheKeyOf } from '../cache.js';
import type { FetchContext } from '../context.js';
import type { HeaderValue, Login, LoginRequest } from './types.js';

async function ask(auth: AuthFunction, { method, url, deadline }: LoginRequest, challenge?: string): Promise<string> {
  let value: unknown;
  try {
    value = await auth({ method, url, challenge, signal: deadline.signal });
  } catch (error) {
    // The function handles secrets that we were never shown, and so cannot take out.
    const kind = error instanceof Error ? error.name : typeof error;
    throw new RssSourceError('auth', `the auth function threw (${kind}); log the cause there, as it may hold a secret`);
  }
  if (typeof value === 'string' && value && isHeaderValue(value)) return value;
  throw new RssSourceError('auth', 'the auth function must return the value of a header: one line of text');
}

async function* customLogin(auth: AuthFunction, request: LoginRequest): Login {
  const first = await ask(auth, request);
  const second = await ask(auth, request, yield first);
  if (second !== first) yield second;
}

function* fixedLogin(credentials: string): Login {
  yield credentials;
}

async function loginFor(auth: HttpAuth, request: LoginRequest): Promise<Login> {
  if (typeof auth === 'function') return customLogin(auth, request);
  switch (auth.type) {
    case 'basic':
      return fixedLogin(`Basic ${basicToken(auth)}`);
    case 'bearer':
      return fixedLogin(`Bearer ${auth.token}`);
    case 'digest':
      return (await import('./digest.js')).digestLogin(auth, request);
    case 'ntlm':
      return (await import('./ntlm.js')).ntlmLogin(auth, request);
    case 'negotiate':
      return (await import('./negotiate.js')).negotiateLogin(auth, request);
  }
}

/** Who a connection belongs to, for the schemes that may log in a connection and not just a request; else `''`. */
export function connectionOwner(auth: HttpAuth | undefined): string {
  return typeof auth === 'object' && (auth.type === 'ntlm' || auth.type === 'negotiate') ? cacheKeyOf(auth) : '';
}

/** A login in progress. */
export class Credentials {
  #offer: HeaderValue;
  readonly #login: Login;
  /** Told of each value that is sent, unless that is in the config and so known already. */
  readonly #context: FetchContext | undefined;

  private constructor(login: Login, context: FetchContext | undefined) {
    this.#login = login;
    this.#context = context;
  }

  static async begin(
    auth: HttpAuth,
    request: Omit<LoginRequest, 'deadline'>,
    context: FetchContext,
  ): Promise<Credentials> {
    const fixed = typeof auth === 'object' && (auth.type === 'basic' || auth.type === 'bearer');
    const credentials = new Credentials(
      await loginFor(auth, { ...request, deadline: context.deadline }),
      fixed ? undefined : context,
    );
    await credentials.answer('');
    return credentials;
  }

  /** Whether there is something more to try after this challenge. */
  async answer(challenge = ''): Promise<boolean> {
    const step = await this.#login.next(challenge);
    if (step.done) return false;
    this.#offer = step.value;
    return true;
  }

  /** Whether credentials that were accepted are good for a further request. */
  get repeatable(): boolean {
    return typeof this.#offer === 'function';
  }

  /** The header's value for one request. */
  take(forProxy: boolean): string | undefined {
    const value = typeof this.#offer === 'function' ? this.#offer() : this.#offer;
    if (value) this.#context?.noteLogin(value, forProxy);
    return value;
  }
}
