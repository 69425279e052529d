import type { NegotiateAuth } from '../../config/http.js';
import { messageOf, RssSourceError } from '../../runtime/errors.js';
import { installAddonCommand } from '../../runtime/install-command.js';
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
    const message = `Negotiate needs the package kerberos, which could not be loaded. Run "${installAddonCommand(name)}"`;
    throw new RssSourceError('auth', message, { cause });
  }
}

async function begin(auth: NegotiateAuth, host: string) {
  const kerberos = await loadKerberos();
  const service = auth.service ?? `HTTP${process.platform === 'win32' ? '/' : '@'}${host}`;
  try {
    const principal = auth.principal ? { principal: auth.principal } : {};
    const client = await kerberos.initializeClient(service, { mechOID: kerberos.GSS_MECH_OID_SPNEGO, ...principal });
    return { client, token: await client.step('') };
  } catch (cause) {
    const advice = 'get a ticket with kinit, or name a keytab in KRB5_CLIENT_KTNAME';
    throw new RssSourceError('auth', `Kerberos login to ${service} failed: ${messageOf(cause)}; ${advice}`, { cause });
  }
}

export async function* negotiateLogin(auth: NegotiateAuth, { host }: LoginRequest): Login {
  let { client, token } = await begin(auth, host);
  for (let step = 0; token && step < MAX_STEPS; step++) {
    const challenge = tokenFor('negotiate', yield `Negotiate ${token}`);
    // A token that cannot be answered is the server's way of saying no.
    token = challenge ? await client.step(challenge).catch(() => '') : '';
  }
}
