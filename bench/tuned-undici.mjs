// undici at its best for many hosts: cached lookups by c-ares, one TLS context, every session, a keep-alive of 70 s.
import { resolve4 } from 'node:dns/promises';
import { connect, createSecureContext } from 'node:tls';
import { Agent, setGlobalDispatcher } from 'undici';

export function tuneUndici() {
  const [addresses, sessions, secureContext] = [new Map(), new Map(), createSecureContext()];
  async function open({ hostname, port }, done) {
    if (!addresses.has(hostname)) addresses.set(hostname, (await resolve4(hostname))[0]);
    const [host, session] = [addresses.get(hostname), sessions.get(hostname)];
    const socket = connect({ host, port: port || 443, servername: hostname, secureContext, session }).setNoDelay();
    socket.on('session', (next) => sessions.set(hostname, next));
    socket.once('error', done).once('secureConnect', () => done(null, socket.off('error', done)));
  }
  setGlobalDispatcher(new Agent({ connect: open, keepAliveTimeout: 70_000 }));
}
