import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import lockfile from '../../package-lock.json' with { type: 'json' };
import { USER_AGENT } from '../../src/fetch/headers.js';
import { manifest, root } from '../support/commands.js';

const { name, version } = manifest;

test('the lockfile, the User-Agent and the README give the version of package.json', () => {
  expect([lockfile.version, lockfile.packages[''].version]).toEqual([version, version]);
  expect(USER_AGENT).toBe(`${name}/${version.replace(/\.\d+$/, '')}`);
  const tarballs = readFileSync(join(root, 'README.md'), 'utf8').match(/[\w.-]+\.tgz/g);
  expect(new Set(tarballs)).toEqual(new Set([`${name}-${version}.tgz`]));
});
