import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { root, run, scratchFolder } from '../support/commands.js';

const HOST = `
  import { fullArticle, keep, plainText, safeHtml } from './src/transform/builtin/index.ts';
  const record = { key: null, headers: {}, value: { feed: {}, id: 'a', title: 'Tides', link: 'https://a.example/', content: 'a' } };
  const context = { signal: new AbortController().signal, fetch: async () => new Response(Buffer.from('<main>High water</main>')) };
  (async () => {
    for (const make of [() => keep({ words: 'tides' }), plainText, safeHtml, () => fullArticle({ selector: 'main' })]) {
      let transform;
      try { transform = make(); } catch (error) { console.log(error.code, error.message); continue; }
      const { value } = await transform(record, context);
      console.log(value.fullContent ?? value.text ?? value.title);
    }
  })();
`;

test('a bundle says what to install when a transform is made, and works and ends once that is there', async () => {
  const cwd = scratchFolder();
  await build({
    ...{ stdin: { contents: HOST, resolveDir: root }, outfile: join(cwd, 'host.cjs'), logLevel: 'error' },
    ...{ bundle: true, minify: true, keepNames: true, platform: 'node', format: 'cjs' },
  });
  const linesWith = async (NODE_PATH) =>
    (await run(process.execPath, ['host.cjs'], { cwd, env: { NODE_PATH } })).stdout.trim().split('\n');
  expect(await linesWith('')).toEqual([
    'Tides',
    expect.stringMatching(/^config plainText\(\) needs html-to-text. Run "npm install html-to-text"/),
    expect.stringMatching(/^config safeHtml\(\) .* "npm install sanitize-html/),
    expect.stringMatching(/^config fullArticle\(\) .* "npm install linkedom @mozilla\/readability"/),
  ]);
  expect(await linesWith(join(root, 'node_modules'))).toEqual(['Tides', 'a', 'Tides', '<div>High water</div>']);
});
