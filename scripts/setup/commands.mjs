// Runs other programs for the set-up. Everything goes to stderr: stdout belongs to the command that follows.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

export const say = (message) => console.error(`setup: ${message}`);

/** What the command printed, or `undefined` if it is missing or failed. */
export function probe(command, args) {
  const { status, stdout, stderr } = spawnSync(command, args, { cwd: root, encoding: 'utf8' });
  return status === 0 ? stdout + stderr : undefined;
}

/** Runs a step quietly and shows the end of its output only if it fails. */
export function attempt(command, args, { cwd = root, env = process.env, showFailure = true } = {}) {
  const { status, stdout, stderr, error } = spawnSync(command, args, {
    cwd,
    env,
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
  if (status !== 0 && showFailure) console.error(error?.message ?? (stdout + stderr).split('\n').slice(-30).join('\n'));
  return status === 0;
}
