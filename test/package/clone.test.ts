import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { binOf } from '../../scripts/setup/package-managers.mjs';
import { root, run } from '../support/commands.js';
import { SLOW, serveAddon, snapshot } from './projects.js';

test('the demo and the tests run in a fresh clone with npm 12', SLOW, async () => {
  const { folder } = await snapshot(['typescript', 'esbuild', 'vitest', 'optional-addons']);
  // What does not come from npm is not fetched again.
  mkdirSync(join(folder, '.cache'));
  for (const name of readdirSync(join(root, '.cache')).filter((name) => /^(kafka-|hub|package-managers)/.test(name))) {
    symlinkSync(join(root, '.cache', name), join(folder, '.cache', name));
  }
  const env = { ...(await serveAddon()).env, PATH: `${binOf('npm 12')}:${process.env.PATH}`, NO_COLOR: '1' };
  const npm = (...args) => run('npm', ['--prefer-offline', ...args], { cwd: folder, env });
  expect((await npm('run', 'demo')).stdout).toContain('Only the new item arrived.');
  const { stdout, stderr } = await npm('test', '--', 'test/package/lockfile');
  expect(stderr).toContain('building kerberos');
  expect(stdout).toMatch(/Tests +1 passed/);
});
