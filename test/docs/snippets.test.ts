import { join } from 'node:path';
import ts from 'typescript';
import { beforeAll, expect, test } from 'vitest';
import { root } from '../support/commands.js';
import { FENCED, filesIn, pages, textOf } from './pages.js';

// Each block is a file that exists only for the compiler. It lies inside the package, so that
// 'kafka-rss-source' resolves through `exports` to the built declarations.
const blocks = pages.flatMap((page) => {
  const text = textOf(page);
  return [...text.matchAll(FENCED)]
    .filter(([, language]) => language === 'ts' || language === 'typescript')
    .map(({ 2: code, index }) => {
      const line = text.slice(0, index).split('\n').length;
      return { name: `${page}:${line}`, path: join(root, `${page}.${line}.ts`), code: '\n'.repeat(line) + code };
    });
});
const examples = [...filesIn('examples', '.ts'), 'test/docs/types.ts'].map((name) => ({
  name,
  path: join(root, name),
  code: textOf(name),
}));
const mistake = {
  path: join(root, 'mistake.ts'),
  code: "import { createRssSource } from 'kafka-rss-source';\ncreateRssSource({ feeds: 1 });",
};
/** Each call lacks one required option. */
const incomplete = [
  ['name', 'createRssSource({ kafka, feeds, topic })'],
  ['name', "createRssSource<{ score: number }>({ kafka, feeds, topic, tasks: 'auto' })"],
  ['name', 'createRssSource({ kafka, feeds, topic, offsetStore })'],
  ['name', 'createRssSource({ kafka, feeds, sink, offsetStore })'],
  ['kafka', 'createRssSource({ name, feeds, topic })'],
  ['feeds', 'createRssSource({ name, kafka, topic })'],
  ['feeds', 'createRssSource({ sink, offsetStore })'],
  ['name', 'createFeedList({ kafka })'],
  ['groupId', 'createRssConsumer({ kafka, topic, onItem() {} })'],
].map(([option, call], index) => ({
  ...{ option, call, path: join(root, `incomplete-${index}.ts`) },
  code: `import { createRssSource, type OffsetStore, type RecordSink } from 'kafka-rss-source';
    import { createRssConsumer } from 'kafka-rss-source/consumer';
    import { createFeedList } from 'kafka-rss-source/feeds';
    declare const sink: RecordSink, offsetStore: OffsetStore;
    declare const name: string, topic: string, feeds: string[], kafka: { brokers: string[] };
    ${call};`,
}));

const options = {
  strict: true,
  noEmit: true,
  skipLibCheck: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  moduleDetection: ts.ModuleDetectionKind.Force,
  lib: ['lib.es2023.d.ts', 'lib.esnext.disposable.d.ts'],
  types: ['node'],
};
const host = ts.createCompilerHost(options);
let program;

beforeAll(() => {
  const sources = new Map([...blocks, ...examples, ...incomplete, mistake].map(({ path, code }) => [path, code]));
  host.readFile = (path) => sources.get(path) ?? ts.sys.readFile(path);
  program = ts.createProgram([...sources.keys()], options, host);
});

function errorsIn(path) {
  const file = program.getSourceFile(path);
  return ts.formatDiagnostics(
    [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)],
    host,
  );
}

test.each([...blocks, ...examples].map(({ name, path }) => [name, path]))('%s type-checks', (_name, path) => {
  expect(errorsIn(path)).toBe('');
});

test('the check finds the blocks, and a wrong option in one', () => {
  expect(blocks.some(({ name }) => name.startsWith('README.md'))).toBe(true);
  expect(errorsIn(mistake.path)).toMatch(/^mistake\.ts\(2,\d+\): error TS2322/);
});

test.each(incomplete)('the compiler says only that $option is missing from $call', ({ option, path }) => {
  const lines = errorsIn(path).trim().split('\n');
  expect(lines.filter((line) => line.includes('missing'))).toEqual([lines.at(-1)]);
  expect(lines.at(-1)).toMatch(new RegExp(`^ +Property '${option}' is missing`));
});
