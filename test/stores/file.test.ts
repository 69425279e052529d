import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { watch } from 'node:fs';
import { mkdir, mkdtemp, readdir, rm, utimes, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { createFileOffsetStore } from '../../src/stores/index.js';
import { checkOffsetStore } from '../../src/testing/conformance.js';
import { untilLogged } from '../support/until-logged.js';
import { expectToActAsMap } from './any-text.js';

let parent;
let directory;
beforeEach(async () => {
  parent = await mkdtemp(join(tmpdir(), 'rss-file-'));
  directory = join(parent, 'deep', 'offsets');
  return () => rm(parent, { recursive: true, force: true });
});

test('conforms, and leaves no file behind', async () => {
  await writeFile(join(parent, 'a-file'), '');
  await checkOffsetStore({
    create: () => createFileOffsetStore(directory),
    createFailing: () => createFileOffsetStore(join(parent, 'a-file')),
  });
  expect(await readdir(directory, { recursive: true })).toEqual(['.rss-drafts']);
});

test('any key stays a name inside the directory', async () => {
  await expectToActAsMap(createFileOffsetStore(directory));
  const outside = (await readdir(parent, { recursive: true })).filter((path) => !path.endsWith('.state'));
  expect(outside.sort()).toEqual(['deep', 'deep/offsets', 'deep/offsets/.rss-drafts']);
  expect(await readdir(join(parent, 'deep'))).toEqual(['offsets']);
});

test('a kill in the middle of a write leaves a whole value', async () => {
  const size = 8_000_000;
  const writer = `
    import { createFileOffsetStore } from './src/stores/file.ts';
    const store = createFileOffsetStore(process.argv[1]);
    for (let round = 0; ; round++) {
      await store.save(new Map([['feed', String(round % 10).repeat(${size})]]));
      console.log('saved');
    }`;
  for (let kill = 0; kill < 3; kill++) {
    const child = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', writer, directory]);
    onTestFinished(() => void child.kill('SIGKILL'));
    await untilLogged(child, 'saved');
    const watcher = watch(join(directory, '.rss-drafts'), (event) => event === 'change' && child.kill('SIGKILL'));
    await once(child, 'exit');
    watcher.close();
    const value = (await createFileOffsetStore(directory).load(['feed'])).get('feed');
    expect(value === value[0].repeat(size)).toBe(true);
  }
});

test('tasks that open and save at once keep one another’s state', async () => {
  const keys = Array.from({ length: 8 }, (_, task) => `feed ${task}`);
  await Promise.all(
    keys.map(async (key) => {
      const store = createFileOffsetStore(directory);
      await store.open();
      await store.save(
        new Map([
          [key, key],
          ['shared', key.repeat(50_000)],
        ]),
      );
    }),
  );
  const found = await createFileOffsetStore(directory).load([...keys, 'shared']);
  expect(keys.map((key) => found.get(key))).toEqual(keys);
  expect(keys.some((key) => key.repeat(50_000) === found.get('shared'))).toBe(true);
});

test('opening clears old drafts, but not one that another task is writing', async () => {
  const drafts = join(directory, '.rss-drafts');
  await mkdir(drafts, { recursive: true });
  for (const name of ['old', 'fresh']) await writeFile(join(drafts, name), 'half');
  await utimes(join(drafts, 'old'), 0, 0);
  await createFileOffsetStore(directory).open();
  expect(await readdir(drafts)).toEqual(['fresh']);
});

test('a directory that vanished, or a file that cannot be read, is not taken for no state', async () => {
  const store = createFileOffsetStore(directory);
  await store.save(new Map([['feed', 'state']]));
  const path = join(
    directory,
    (await readdir(directory)).find((name) => name.startsWith('feed-')),
  );
  await rm(path);
  await mkdir(path);
  await expect(store.load(['feed'])).rejects.toMatchObject({ code: 'EISDIR' });
  await rm(directory, { recursive: true });
  await expect(store.load(['feed'])).rejects.toMatchObject({ code: 'ENOENT' });
});

test('an aborted save writes nothing more', async () => {
  const store = createFileOffsetStore(directory);
  await expect(store.save(new Map([['feed', 'late']]), { signal: AbortSignal.abort() })).rejects.toThrow(/abort/);
  expect((await store.load(['feed'])).size).toBe(0);
});

test.each([undefined, '', {}])('refuses the directory %j', (wrong) => {
  expect(() => createFileOffsetStore(wrong)).toThrow(expect.objectContaining({ code: 'config' }));
});
