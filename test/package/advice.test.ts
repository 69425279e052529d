// The error for a package that cannot be loaded gives a command. These tests run it.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { entryPoints, manifest, root, run } from '../support/commands.js';
import { CLIENT, newProject, pack, SLOW, tarballCommands } from './projects.js';

let tarball;
beforeAll(async () => {
  const destination = mkdtempSync(join(tmpdir(), 'kafka-rss-test-'));
  tarball = await pack(destination);
  return () => rmSync(destination, { recursive: true });
});

test.each([
  ['npm 12', 'npm install'],
  ['pnpm 10', 'pnpm add'],
  ['pnpm 12', 'pnpm add --config.strict-dep-builds=false'],
])('%s gets an addon that it skipped, and replaces one for another Node', SLOW, async (manager, install) => {
  const { folder, shell, advice, expectToDeliver, spoilAddon } = await newProject(manager);
  await shell(`${install} ${tarball}`);
  await shell(await advice());
  await expectToDeliver();
  const { dependencies } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  expect(dependencies[CLIENT]).toBe(manifest.optionalDependencies[CLIENT]);

  spoilAddon();
  await shell(await advice());
  await expectToDeliver();
});

test.each(['pnpm 10', 'pnpm 12'])('%s gets an addon whose download failed', SLOW, async (manager) => {
  const { mirror, shell, advice, expectToDeliver } = await newProject(manager);
  mirror.isUp = false;
  await shell(tarballCommands(manager, tarball));
  mirror.isUp = true;
  await shell(await advice());
  await expectToDeliver();
});

test('pnpm gets the package that a transform names', SLOW, async () => {
  const { shell } = await newProject('pnpm 12');
  await shell(tarballCommands('pnpm 12', tarball));
  const makeTransform = () => shell(`node -e "require('kafka-rss-source/transforms').safeHtml()"`);
  const { stderr } = await makeTransform().catch((error) => error);
  const [, command] = stderr.match(/Run "(pnpm add .+?)"/);
  await shell(command);
  await makeTransform();
});

/** A strict host that has none of the optional packages, nor `skipLibCheck`, in both module formats. */
async function expectTypesToHold(folder) {
  const imports = entryPoints.map((entry, i) => `export * as entry${i} from '${entry}';\n`).join('');
  for (const file of ['types.mts', 'types.cts']) writeFileSync(join(folder, file), imports);
  const nodeTypes = ['--typeRoots', join(root, 'node_modules/@types'), '--types', 'node'];
  const options = ['--noEmit', '--strict', '--module', 'node16', '--target', 'es2022', ...nodeTypes];
  const tsc = join(root, 'node_modules/.bin/tsc');
  expect((await run(tsc, [...options, 'types.mts', 'types.cts'], { cwd: folder })).stdout).toBe('');
}

test('npm 11 drops a client whose download failed; the rest works, and it gets the client later', SLOW, async () => {
  const { folder, mirror, shell, poll, advice, expectToDeliver } = await newProject('npm 11');
  mirror.isUp = false;
  await shell(tarballCommands('npm 11', tarball));
  expect(existsSync(join(folder, 'node_modules', CLIENT))).toBe(false);
  await expectTypesToHold(folder);
  expect(await poll({})).toEqual({ emitted: 2 });

  mirror.isUp = true;
  await shell(await advice());
  await expectToDeliver();
});
