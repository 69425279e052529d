import { expect, test } from 'vitest';
import lockfile from '../../package-lock.json' with { type: 'json' };
import { USER_AGENT } from '../../src/fetch/headers.js';
import { pages, textOf } from '../docs/pages.js';
import { manifest } from '../support/commands.js';

const { name, version } = manifest;

test('the lockfile, the User-Agent and the docs give the version of package.json', () => {
  expect([lockfile.version, lockfile.packages[''].version]).toEqual([version, version]);
  expect(USER_AGENT).toBe(`${name}/${version.replace(/\.\d+$/, '')}`);
  const tarballs = pages
    .filter((page) => page !== 'CHANGELOG.md')
    .flatMap((page) => textOf(page).match(/[\w.-]+\.tgz/g) ?? []);
  expect(new Set(tarballs)).toEqual(new Set([`${name}-${version}.tgz`]));
});
