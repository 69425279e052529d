import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

const handedOut = new Set();

/**
 * A free loopback port. It lies below the kernel's ephemeral range, so no outgoing connection takes it
 * before its server has started or while that server restarts.
 */
export async function freePort() {
  for (;;) {
    const port = randomInt(11_000, 32_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await isFree(port)) return port;
  }
}

function isFree(port) {
  return new Promise((resolve, reject) => {
    const server = createServer();
    server.on('error', (error) => (error.code === 'EADDRINUSE' ? resolve(false) : reject(error)));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
