import { freePort } from '../../support/broker.js';
import { PASSWORD, serverFolder, startDaemon, USER } from './daemon.js';

/** SOCKS5 with a password. */
export async function startMicrosocks() {
  const { folder } = serverFolder();
  const port = await freePort();
  const args = ['-i', '127.0.0.1', '-p', String(port), '-u', USER, '-P', PASSWORD];
  return { ...(await startDaemon('microsocks', args, { folder, port })), host: `127.0.0.1:${port}` };
}

/** SOCKS4 and SOCKS5 without one. */
export async function startDante(deniedPort) {
  const { folder, write } = serverFolder();
  const port = await freePort();
  write({
    'danted.conf': `logoutput: stderr
      internal: 127.0.0.1 port = ${port}
      external: 127.0.0.1
      clientmethod: none
      socksmethod: none
      client pass { from: 127.0.0.0/8 to: 0/0 }
      socks block { from: 0/0 to: 127.0.0.0/8 port = ${deniedPort} }
      socks pass { from: 0/0 to: 127.0.0.0/8
        log: connect }
    `,
  });
  const args = ['-f', `${folder}/danted.conf`, '-p', `${folder}/danted.pid`];
  return {
    ...(await startDaemon('danted', args, { folder, port, env: { TMPDIR: folder } })),
    host: `127.0.0.1:${port}`,
  };
}
