import { expect, test } from 'vitest';
import { run, scratchFolder } from '../support/commands.js';

test('set-up has nothing to do or say the second time', async () => {
  expect(await run('node', ['scripts/setup.mjs'])).toEqual({ stdout: '', stderr: '' });
});

test('set-up names what it cannot install, with the command that would', async () => {
  const withoutPrograms = run(process.execPath, ['scripts/setup.mjs', 'kafka'], { env: { PATH: scratchFolder() } });
  await expect(withoutPrograms).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Java 17 or later.*\n +sudo apt-get install .*default-jdk-headless/),
  });
});
