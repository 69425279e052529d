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

test.each([
  ['--input-type=module', '-e', "import 'kafka-rss-source'"],
  ['--input-type=module', '-e', "import 'kafka-rss-source/transforms'"],
  ['dist/cli/bin.js', 'feeds', '--help'],
])('node %s %s %s leaves the feed parser and the HTTP client to the first poll', async (...argv) => {
  const { stderr } = await run('node', argv, {
    env: { NODE_DEBUG: 'esm' },
  });
  expect(new Set(stderr.match(/(?<=node_modules\/)(?:zod|feedsmith|undici)\b/g))).toEqual(new Set(['zod']));
});
