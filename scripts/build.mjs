// `npm run build`: src/ to dist/. Types are checked apart, by `tsc --noEmit`.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, posix, relative } from 'node:path';
import { root } from './setup/commands.mjs';
import { installNpmPackages } from './setup/npm-packages.mjs';

const dist = join(root, 'dist');
/** A module for each source file, from which dist/ is bundled. Unit tests and benchmarks reach inner parts here. */
const modules = join(root, 'build');
const stamp = join(root, '.cache/build-stamp');
const INPUTS = ['package.json', 'package-lock.json', 'tsconfig.json', 'scripts/build.mjs'];

const readIfPresent = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);
const manifest = JSON.parse(readIfPresent(join(root, 'package.json')));
const entryPoints = Object.values(manifest.exports).filter((entry) => entry.require);

function filesIn(directory) {
  if (!existsSync(directory)) return [];
  const entries = readdirSync(directory, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}

function digest(files) {
  const hash = createHash('sha256');
  for (const file of files.toSorted()) hash.update(`${file}\0${readIfPresent(file)}\0`);
  return hash.digest('hex');
}

/** Every output of tsc, by its path in dist/. */
async function compile() {
  // `npm pack` in a fresh clone gets here first.
  if (!existsSync(join(root, 'node_modules/typescript'))) installNpmPackages();
  const { default: ts } = await import('typescript');
  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile);
  const { fileNames, options } = ts.parseJsonConfigFileContent(config, ts.sys, root, { noCheck: true });
  const program = ts.createProgram(fileNames, options);
  const outputs = new Map();
  const { diagnostics } = program.emit(undefined, (path, text) => outputs.set(relative(dist, path), text));
  const problems = [...program.getSyntacticDiagnostics(), ...diagnostics];
  if (problems.length > 0) {
    console.error(ts.formatDiagnostics(problems, ts.createCompilerHost(options)));
    process.exit(1);
  }
  return outputs;
}

/** Importing these reads every export, which on Node 24 loads Node's own undici and the root certificates. */
const unreadBuiltins = {
  name: 'unread-builtins',
  setup(build) {
    build.onResolve({ filter: /^node:(http2?|tls)$/ }, ({ path }) => ({ path, namespace: 'builtin' }));
    build.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule('${path}');`,
    }));
  },
};

/** Joins the modules into a few files that the entry points share, since Node spends over half a millisecond on each. */
async function bundle() {
  const { build } = await import('esbuild');
  const entries = [...entryPoints.map((entry) => entry.default), ...Object.values(manifest.bin)];
  const { outputFiles } = await build({
    absWorkingDir: modules,
    entryPoints: entries.map((path) => relative('dist', path)),
    outdir: dist,
    chunkNames: 'chunks/[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    plugins: [unreadBuiltins],
    write: false,
  });
  // No module has side effects, so a file that is imported for nothing else is of no use, and bundlers warn of it.
  return outputFiles.map(({ path, text }) => [relative(dist, path), text.replace(/^import "\.[^"]*";\n/gm, '')]);
}

/**
 * dist/cjs/ serves `require()`. Its entry points only hand on the ES modules, so each class exists once. The
 * declarations are repeated there because TypeScript takes a file's module format from its folder.
 */
function commonJsFace(declarations) {
  const face = new Map([['cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n']]);
  for (const [path, text] of declarations) face.set(join('cjs', path), text);
  for (const entry of entryPoints) {
    const target = posix.relative(posix.dirname(entry.require), entry.default);
    face.set(relative('dist', entry.require), `module.exports = require('${target}');\n`);
  }
  return face;
}

/** Replaces only what changed, each file whole, so that a process running from dist/ never sees half a file. */
function publish(folder, outputs) {
  for (const [name, text] of outputs) {
    const path = join(folder, name);
    if (readIfPresent(path) === text) continue;
    mkdirSync(dirname(path), { recursive: true });
    const draft = `${stamp}.${process.pid}`;
    writeFileSync(draft, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
    renameSync(draft, path);
  }
  for (const path of filesIn(folder)) if (!outputs.has(relative(folder, path))) rmSync(path, { force: true });
}

const inputs = digest([...filesIn(join(root, 'src')), ...INPUTS.map((name) => join(root, name))]);
const built = () => inputs + digest([...filesIn(modules), ...filesIn(dist)]);
if (readIfPresent(stamp) !== built()) {
  const outputs = [...(await compile())];
  const [code, declarations] = ['.js', '.d.ts'].map((ending) => outputs.filter(([path]) => path.endsWith(ending)));
  mkdirSync(dirname(stamp), { recursive: true });
  publish(modules, new Map(code));
  publish(dist, new Map([...(await bundle()), ...declarations, ...commonJsFace(declarations)]));
  writeFileSync(stamp, built());
}
