import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from './broker.js';
import { untilLogged } from './until-logged.js';

/** A throwaway Redis on loopback. */
export async function startRedis(...settings: string[]) {
  const directory = await mkdtemp(join(tmpdir(), 'rss-redis-'));
  const port = await freePort();
  const args = ['--bind', '127.0.0.1', '--port', String(port), '--save', '', ...settings];
  const server = spawn('redis-server', args, { cwd: directory });
  await untilLogged(server, 'Ready to accept connections');
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    async stop() {
      server.kill('SIGKILL');
      await once(server, 'exit');
      await rm(directory, { recursive: true, force: true });
    },
  };
}
