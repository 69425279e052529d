import { test } from 'vitest';
import { gitCommands, newProject, SLOW, snapshot } from './projects.js';

const BUILD_TOOLS = ['typescript', 'esbuild'];

// One run has every development dependency, to show that none fails the install where no addon can be compiled.
test.each([
  ['npm 12', undefined],
  ['npm 11', BUILD_TOOLS],
  ['pnpm 10', BUILD_TOOLS],
  ['pnpm 12', BUILD_TOOLS],
])('%s installs a git URL as the docs say', SLOW, async (manager, only) => {
  const { shell, expectToDeliver } = await newProject(manager);
  await shell(gitCommands(manager, await snapshot(only)));
  await expectToDeliver();
});
