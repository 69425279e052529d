import { basicToken, type HttpAuth } from '../../config/http.js';
import { identityOf } from '../identity.js';
import type { Job } from '../job.js';
import { customLogin } from './custom.js';
import { digestLogin } from './digest.js';
import { negotiateLogin } from './negotiate.js';
import { ntlmLogin } from './ntlm.js';
import type { Login, LoginRequest } from './types.js';

function* fixedLogin(credentials: string): Login {
  yield credentials;
}

function loginFor(auth: HttpAuth, request: LoginRequest): Login {
  if (typeof auth === 'function') return customLogin(auth, request);
  switch (auth.type) {
    case 'basic':
      return fixedLogin(`Basic ${basicToken(auth)}`);
    case 'bearer':
      return fixedLogin(`Bearer ${auth.token}`);
    case 'digest':
      return digestLogin(auth, request);
    case 'ntlm':
      return ntlmLogin(auth);
    case 'negotiate':
      return negotiateLogin(auth, request);
  }
}

/** Who a connection belongs to, for the schemes that may log in a connection and not just a request; else `''`. */
export function ownerOf(auth: HttpAuth | undefined): string {
  return auth && (typeof auth === 'function' || auth.type === 'ntlm' || auth.type === 'negotiate')
    ? identityOf(auth)
    : '';
}

/** A login under way. */
export class Credentials {
  /** For the next request. */
  value: string | undefined;
  readonly #login: Login;
  readonly #job: Job;

  private constructor(login: Login, job: Job) {
    this.#login = login;
    this.#job = job;
  }

  static async begin(auth: HttpAuth, request: Omit<LoginRequest, 'deadline'>, job: Job): Promise<Credentials> {
    const credentials = new Credentials(loginFor(auth, { ...request, deadline: job.deadline }), job);
    await credentials.answer('');
    return credentials;
  }

  /** Whether there is something more to try after this challenge. */
  async answer(challenge = ''): Promise<boolean> {
    const step = await this.#login.next(challenge);
    if (step.done) return false;
    this.value = step.value;
    if (step.value) this.#job.hideCredentials(step.value);
    return true;
  }
}
