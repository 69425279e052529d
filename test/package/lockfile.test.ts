import { expect, test } from 'vitest';
import lockfile from '../../package-lock.json' with { type: 'json' };

test('the lockfile names no registry, so it installs from whichever one is configured', () => {
  const pinned = Object.entries(lockfile.packages).filter(([, entry]) => entry.resolved?.includes('://'));
  expect(pinned.map(([path]) => path)).toEqual([]);
});
