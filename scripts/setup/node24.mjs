// Node 24 for `.ci/run`, at .cache/node24: a link to the one on the PATH, or else conda-forge's.
import { mkdirSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { attempt, probe, root, say } from './commands.mjs';

const prefix = join(root, '.cache/node24');
export const NODE_24 = join(prefix, 'bin/node');

const isNode24 = (node) => probe(node, ['--version'])?.startsWith('v24.');

/** Returns what is still missing. */
export function installNode24() {
  if (isNode24(NODE_24)) return [];
  rmSync(prefix, { recursive: true, force: true });
  mkdirSync(dirname(prefix), { recursive: true });
  const installed = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, 'node'))
    .find(isNode24);
  const args = ['create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', 'nodejs=24'];
  if (installed) {
    symlinkSync(join(realpathSync(installed), '../..'), prefix);
  } else {
    say('installing Node 24 from conda-forge');
    attempt('micromamba', args);
  }
  return isNode24(NODE_24) ? [] : [{ what: 'Node 24', command: `micromamba ${args.join(' ')}` }];
}
