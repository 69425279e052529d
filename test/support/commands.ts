// Runs the project's commands, examples and installed package as a user would: in a process of their own.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { onTestFinished, vi } from 'vitest';

export const root = fileURLToPath(new URL('../..', import.meta.url));

export const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

/** 'kafka-rss-source', 'kafka-rss-source/testing' and so on. */
export const entryPoints = Object.keys(manifest.exports)
  .filter((path) => manifest.exports[path].require)
  .map((path) => manifest.name + path.slice(1));

/** Resolves with `{ stdout, stderr }`; rejects, with both, unless the exit code is 0. */
export const run = (command, args, { cwd = root, env = {} } = {}) =>
  promisify(execFile)(command, args, { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 26 }).catch((error) => {
    error.message += error.stdout ?? '';
    throw error;
  });

/** Starts a process that ends with the running test at the latest. */
export function launch(command, args, env = {}) {
  const child = spawn(command, args, { cwd: root, env: { ...process.env, ...env } });
  const closed = once(child, 'close');
  let output = '';
  const collect = (chunk) => {
    output += chunk;
  };
  child.stdout.on('data', collect);
  child.stderr.on('data', collect);
  const end = async (signal = 'SIGTERM') => {
    child.kill(signal);
    const [code] = await closed;
    return code;
  };
  onTestFinished(() => end());
  const printed = (pattern) =>
    vi.waitFor(
      () => {
        const match = output.match(pattern);
        if (!match) throw new Error(`No ${pattern} in:\n${output}`);
        return match;
      },
      { timeout: 120_000, interval: 100 },
    );
  return { printed, end, output: () => output };
}

/** An empty folder for the running test. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'kafka-rss-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
