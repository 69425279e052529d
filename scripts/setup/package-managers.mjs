// The package managers with which the tests install the package. As development dependencies they would hide the user's.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, root, say } from './commands.mjs';

const MANAGERS = {
  'npm 11': 'npm@11.19.1',
  'npm 12': 'npm@12.2.3',
  'pnpm 10': 'pnpm@10.34.11',
  'pnpm 12': 'pnpm@12.31.0',
};

const prefixOf = (manager) => join(root, '.cache/package-managers', MANAGERS[manager]);

/** The folder to put first on the PATH, for a name such as 'npm 12'. */
export const binOf = (manager) => join(prefixOf(manager), 'node_modules/.bin');

/** Returns what is still missing. */
export function installPackageManagers() {
  return Object.entries(MANAGERS).flatMap(([manager, spec]) => {
    if (existsSync(binOf(manager))) return [];
    say(`installing ${manager} for the tests`);
    const args = ['install', '--ignore-scripts', '--include=optional', '--prefix', prefixOf(manager), spec];
    return attempt('npm', args) ? [] : [{ what: manager, command: `npm ${args.join(' ')}` }];
  });
}
