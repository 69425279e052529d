// Brings node_modules in line with the lockfile, without running any install script.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, root, say } from './commands.mjs';

const readJson = (...path) => JSON.parse(readFileSync(join(root, ...path), 'utf8'));

function isInstalled([path, { version, link, optional, hasInstallScript }]) {
  if (!path.startsWith('node_modules/') || link) return true;
  // npm leaves out other platforms' binaries for good, but drops an optional addon whose build failed.
  if (!existsSync(join(root, path, 'package.json'))) return optional && (!hasInstallScript || /fsevents$/.test(path));
  return readJson(path, 'package.json').version === version;
}

/** Returns what is still missing. */
export function installNpmPackages() {
  if (Object.entries(readJson('package-lock.json').packages).every(isInstalled)) return [];
  say('installing npm packages');
  // Not `npm ci`, which would delete the addons already built. The last flags undo an enclosing npm command's.
  const args = ['install', '--ignore-scripts', '--no-save', '--include=dev', '--include=optional', '--no-dry-run'];
  return attempt('npm', [...args, '--no-global']) ? [] : [{ what: 'npm packages', command: `npm ${args.join(' ')}` }];
}
