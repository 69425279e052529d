import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { root, run } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';

const HOST = `
  import { createRssSource } from 'kafka-rss-source';
  import { createMemoryOffsetStore, createMemorySink } from 'kafka-rss-source/testing';
  const source = createRssSource({ feeds: [process.argv[2]], sink: createMemorySink(), offsetStore: createMemoryOffsetStore() });
  source.pollOnce().then(([{ emitted }]) => console.log(emitted)).then(() => source.stop());
`;

// undici is CommonJS, so an ES module bundle of it needs a `require` for Node's own modules.
const REQUIRE = "import { createRequire as made } from 'node:module'; const require = made(import.meta.url);";

test.each([
  ['cjs', 'host.cjs', ''],
  ['esm', 'host.mjs', REQUIRE],
])('a host bundled as %s reads a large feed with no other file beside it', async (format, name, js) => {
  const folder = mkdtempSync(join(tmpdir(), 'bundle-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const { warnings } = await build({
    stdin: { contents: HOST, resolveDir: root },
    outfile: join(folder, name),
    ...{ bundle: true, minify: true, platform: 'node', format, banner: { js } },
    external: ['@confluentinc/kafka-javascript'],
  });
  expect(warnings).toEqual([]);
  const server = await serve({ '/feed': feedOf(Array.from({ length: 20_000 }, (_, n) => `${n}`.padEnd(100, '.'))) });
  const { stdout } = await run(process.execPath, [name, server.url()], { cwd: folder, env: { FORCE_COLOR: '0' } });
  expect(stdout).toBe('20000\n');
});
