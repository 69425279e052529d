import { expect, test } from 'vitest';
import { entryPoints, run } from '../support/commands.js';

async function effectsOf(how, specifier) {
  const { stdout, stderr } = await run('node', ['test/package/watch-import.mjs', how, specifier]);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

test.each(entryPoints)('loading %s starts nothing and loads no addon', async (entry) => {
  expect(await Promise.all([effectsOf('import', entry), effectsOf('require', entry)])).toEqual([[], []]);
});

test.each([
  ['@confluentinc/kafka-javascript', 'addon'],
  ['data:text/javascript,setInterval(() => {}, 1000).unref()', 'Timeout'],
  ['data:text/javascript,process.on("SIGTERM", () => {})', 'listener for SIGTERM'],
])('the watcher notices %s', async (specifier, effect) => {
  expect(await effectsOf('import', specifier)).toContain(effect);
});
