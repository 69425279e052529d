import type { NegotiateAuth } from '../../config/http.js';
import { messageOf, RssSourceError } from '../../errors.js';
import { tokenFor } from './challenge.js';
import type { Login, LoginRequest } from './types.js';

const MAX_STEPS = 3;

async function loadKerberos() {
  // A name that bundlers cannot follow, since the package is optional and holds a native addon.
  const name = ['kerberos'].join('');
  try {
    const loaded = await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
    return (loaded.default ?? loaded) as typeof import('kerberos');
  } catch (cause) {
    const message = "Negotiate needs the 'kerberos' package, which could not be loaded: run `npm install kerberos`";
    throw new RssSourceError('auth', message, { cause });
  }
}

export async function* negotiateLogin(auth: NegotiateAuth, { host }: LoginRequest): Login {
  const kerberos = await loadKerberos();
  const service = auth.service ?? `HTTP${process.platform === 'win32' ? '/' : '@'}${host}`;
  try {
    const principal = auth.principal ? { principal: auth.principal } : {};
    const client = await kerberos.initializeClient(service, { mechOID: kerberos.GSS_MECH_OID_SPNEGO, ...principal });
    let challenge: string | undefined = '';
    for (let step = 0; step < MAX_STEPS && challenge !== undefined; step++) {
      const token: string = await client.step(challenge);
      if (!token) return;
      challenge = tokenFor('negotiate', yield `Negotiate ${token}`);
    }
  } catch (cause) {
    const advice = 'get a ticket with kinit, or name a keytab in KRB5_CLIENT_KTNAME';
    throw new RssSourceError('auth', `Kerberos login to ${service} failed: ${messageOf(cause)}; ${advice}`, { cause });
  }
}
