import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { chown, mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort } from './broker.js';
import { untilLogged } from './until-logged.js';

const run = promisify(execFile);
const DEBIAN_HOME = '/usr/lib/postgresql';

/** Debian keeps the server's programs off the PATH. */
async function program(name) {
  if (!existsSync(DEBIAN_HOME)) return name;
  const newest = Math.max(...(await readdir(DEBIAN_HOME)).map(Number));
  return join(DEBIAN_HOME, String(newest), 'bin', name);
}

/** PostgreSQL refuses to run as root. */
async function account() {
  if (process.getuid() !== 0) return {};
  const [uid, gid] = await Promise.all(
    ['-u', '-g'].map(async (flag) => Number((await run('id', [flag, 'nobody'])).stdout)),
  );
  return { uid, gid };
}

/** A throwaway PostgreSQL on loopback, whose superuser `test` needs no password. */
export async function startPostgres() {
  const directory = await mkdtemp(join(tmpdir(), 'rss-postgres-'));
  const user = await account();
  if (user.uid) await chown(directory, user.uid, user.gid);
  const options = { ...user, cwd: directory };
  const init = ['-D', directory, '-U', 'test', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
  await run(await program('initdb'), init, options);
  const port = await freePort();
  const args = ['-D', directory, '-h', '127.0.0.1', '-p', String(port), '-k', '', '-F'];
  const server = spawn(await program('postgres'), args, options);
  await untilLogged(server, 'ready to accept connections');
  return {
    url: `postgres://test@127.0.0.1:${port}/postgres`,
    async stop() {
      server.kill('SIGINT');
      await once(server, 'exit');
      await rm(directory, { recursive: true, force: true });
    },
  };
}
