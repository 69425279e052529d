import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { vi } from 'vitest';

export const USER = 'reader';
export const PASSWORD = 'right-Pa55';

const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
// The servers always run unprivileged, so that they behave alike whoever runs the tests.
const account = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

export const tool = (command, args, options = {}) =>
  execFileSync(command, args, { stdio: 'pipe', encoding: 'utf8', ...options, env: { PATH, ...options.env } });

/** A new folder; `write` fills it from a map of relative paths to contents. */
export function serverFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'rss-fetch-'));
  const write = (files) => {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), content);
    }
  };
  return { folder, write };
}

async function accepts(port) {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  socket.destroy();
}

/** Runs a server in its folder and resolves, once its port is open, with `stop` and `log`. */
export async function startDaemon(command, args, { folder, port, env = {} }) {
  if (account.uid) tool('chown', ['-R', `${account.uid}:${account.gid}`, folder]);
  const child = spawn(command, args, { cwd: folder, env: { PATH, ...env }, detached: true, ...account });
  const exited = new Promise((resolve) => child.on('exit', resolve).on('error', resolve));
  let output = '';
  const collect = (text) => {
    output += text;
  };
  child.on('error', collect);
  child.stdout.on('data', collect);
  child.stderr.on('data', collect);
  const logFile = join(folder, 'server.log');
  const log = () => output + (existsSync(logFile) ? readFileSync(logFile, 'utf8') : '');
  const stop = async () => {
    // Its workers and helpers are in the process group that it leads.
    if (child.pid && child.exitCode === null) process.kill(-child.pid, 'SIGKILL');
    await exited;
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  };
  const listening = vi.waitFor(() => accepts(port), { timeout: 60_000, interval: 50 });
  try {
    await Promise.race([listening, exited.then(() => Promise.reject(new Error('it ended')))]);
  } catch (error) {
    const message = `${command} did not start (${error.message}):\n${log()}`;
    await stop();
    throw new Error(message);
  }
  return { stop, log };
}
