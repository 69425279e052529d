// Runs the project's own lint on small files in a temporary folder.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));
const ORDER =
  'runtime types config schedule fetch read dedupe legacy transform deliver kafka poll list push source'.split(' ');
const FOLDERS = [...new Set([...ORDER, ...readdirSync(join(root, 'src')).filter((name) => !name.endsWith('.ts'))])];

/** A project with these files, by their paths under src/. */
function projectOf(files) {
  const cwd = mkdtempSync(join(tmpdir(), 'import-rules-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, 'src', path)), { recursive: true });
    writeFileSync(join(cwd, 'src', path), text);
  }
  return cwd;
}

/** The files that break the table of layers. */
function refusedOf(files) {
  const args = [join(root, 'scripts/import-rules.mjs'), join(projectOf(files), 'src')];
  const { stderr, status } = spawnSync(process.execPath, args, { encoding: 'utf8' });
  expect(status).toBe(1);
  return new Set([...stderr.matchAll(/^src\/(.*?):/gm)].map(([, path]) => path));
}

/** Of `[folder, target]` pairs, those that the lint lets pass. A target that ends in `.js` is a path under src/. */
function allowedOf(imports) {
  const pathOf = ([folder], n) => `${folder}/probe-${n}.ts`;
  const textOf = ([folder, to]) =>
    `export type { X } from '${to.endsWith('.js') ? `./${relative(folder, to)}` : to}';\n`;
  const refused = refusedOf(Object.fromEntries(imports.map((i, n) => [pathOf(i, n), textOf(i)])));
  return imports.filter((each, n) => !refused.has(pathOf(each, n)));
}

test('no folder imports the insides of a later one or of an entry point, from any depth', () => {
  const rank = (folder) => (ORDER.includes(folder) ? ORDER.indexOf(folder) : ORDER.length);
  const wrong = FOLDERS.flatMap((from) =>
    FOLDERS.filter((to) => to !== from && rank(to) >= rank(from)).flatMap((to) =>
      [from, from === 'kafka' ? 'kafka/state' : `${from}/inner`].map((folder) => [folder, `${to}/inside.js`]),
    ),
  );
  expect(wrong.length).toBeGreaterThan(200);
  expect(allowedOf(wrong)).toEqual([]);
});

test('a folder imports only what its job needs', () => {
  const right = [
    ['source', 'kafka/link.js'],
    ['dedupe', 'read/types.js'],
    ['read/xml', 'runtime/slices.js'],
    ['kafka/ownership', 'kafka/state/format.js'],
    ['admin', 'kafka/client/cluster.js'],
    ['admin', 'kafka/offsets.js'],
    ['ops/sla', 'index.js'],
    ['connect', 'stores/index.js'],
    ['fetch', 'undici'],
    ['poll', 'deliver/records.js'],
    ['transform/builtin', 'read/html.js'],
  ];
  const wrong = [
    ['config', 'node:fs/promises'],
    ['schedule', 'undici'],
    ['fetch', 'feedsmith'],
    ['read', 'fetch/index.js'],
    ['read/xml', 'node:net'],
    ['dedupe', 'node:fs'],
    ['dedupe', 'fetch/index.js'],
    ['deliver', '@confluentinc/kafka-javascript'],
    ['source', 'kafka/client/producer.js'],
    ['source', 'index.js'],
    ['kafka/client', 'kafka/state/format.js'],
    ['kafka/client', 'kafka/link.js'],
    ['kafka/client', 'types/item.js'],
    ['kafka/state', 'kafka/ownership/lease.js'],
    ['kafka/state', 'read/index.js'],
    ['admin', 'kafka/state/format.js'],
    ['admin', 'config/schema.js'],
    ['consumer', 'kafka/offsets.js'],
    ['stores', 'source/source.js'],
    ['ops/sla', 'dedupe/index.js'],
    ['transform', 'transform/builtin/rules.js'],
    ['transform/builtin', 'dedupe/index.js'],
    ['unlisted', 'runtime/log.js'],
  ];
  expect(allowedOf([...right, ...wrong])).toEqual(right);
});

test('every way to import is checked', () => {
  const files = {
    'read/a.ts': "import { request } from 'undici';",
    'read/b.ts': "import 'undici';",
    'read/c.ts': "export * from 'undici';",
    'read/d.ts': "export * as http from 'undici';",
    'read/e.ts': "export const load = () => import('undici');",
    'read/f.ts': "export type Undici = typeof import('undici');",
  };
  expect(refusedOf({ ...files, 'read/g.ts': "// import 'undici';" })).toEqual(new Set(Object.keys(files)));
});

test('a cycle of imports is refused, even one of types alone', () => {
  const files = {
    'deliver/a.ts': "import { b } from './b.js';\nexport const a = () => b;\n",
    'deliver/b.ts': "import { a } from './a.js';\nexport const b = () => a;\n",
    'deliver/c.ts': "import type { D } from './d.js';\nexport type C = D[];\n",
    'deliver/d.ts': "import type { C } from './c.js';\nexport type D = C[];\n",
    'deliver/e.ts': "import { a } from './a.js';\nexport const e = a;\n",
  };
  const cwd = projectOf(files);
  const { vcs: _, ...config } = JSON.parse(readFileSync(join(root, 'biome.json'), 'utf8'));
  writeFileSync(join(cwd, 'biome.json'), JSON.stringify(config));
  const args = ['lint', '--reporter=github', 'src'];
  const { stdout } = spawnSync(join(root, 'node_modules/.bin/biome'), args, { cwd, encoding: 'utf8' });
  const found = stdout.matchAll(/::error title=lint\/\w+\/noImportCycles,file=.*?src\/(.*?),/g);
  expect(new Set([...found].map(([, path]) => path))).toEqual(new Set(Object.keys(files).slice(0, 4)));
});
