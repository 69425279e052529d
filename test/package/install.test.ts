import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { manifest } from '../support/commands.js';
import { newProject, pack, SLOW, tarballCommands } from './projects.js';

let tarball;
beforeAll(async () => {
  const destination = mkdtempSync(join(tmpdir(), 'kafka-rss-test-'));
  tarball = await pack(destination);
  return () => rmSync(destination, { recursive: true });
});

test.each(['npm 11', 'npm 12', 'pnpm 10', 'pnpm 12'])(
  '%s installs the tarball as the docs say',
  SLOW,
  async (manager) => {
    const { folder, site, shell, expectToDeliver } = await newProject(manager);
    const [program, major] = manager.split(' ');
    expect((await shell(`${program} --version`)).stdout).toMatch(new RegExp(`^${major}\\.`));
    await shell(tarballCommands(manager, tarball));
    await expectToDeliver();
    expect((await shell(`npx kafka-rss-source check ${site.url()}`)).stdout).toMatch(/Would send +2 records/);
    const shipped = readdirSync(join(folder, 'node_modules', manifest.name)).filter((file) => file !== 'node_modules');
    expect(shipped.sort()).toEqual([...manifest.files, 'LICENSE', 'README.md', 'package.json'].sort());
  },
);
