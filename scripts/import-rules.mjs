// node scripts/import-rules.mjs [folder]
// Checks every import in src/, or in the folder given, against the table of layers.
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const NETWORK = ['undici', 'node:http', 'node:https', 'node:http2', 'node:net', 'node:dns', 'node:dgram'];
const SYSTEM = ['node:fs', 'node:child_process'];
const KAFKA = ['@confluentinc', '@platformatic'];
const PARSERS = ['feedsmith', 'htmlparser2'];

const BASE = ['runtime', 'types', 'config'];
const STAGES = [...BASE, 'schedule', 'fetch', 'read', 'dedupe', 'legacy'];
const DELIVERY = [...STAGES, 'transform', 'deliver', 'kafka'];
const KAFKA_TYPES = ['deliver/link.js', 'kafka/types.js'];
const PUBLIC = ['runtime', 'types', 'config/entry-points.js', 'index.js'];
/** What `/feeds` exports but for OPML, which loads feedsmith. */
const FEEDS_LESS_OPML = ['list/remote.js', 'feeds/discover.js'];
const indexes = (...folders) => folders.map((folder) => `${folder}/index.js`);
const ADD_ON = [...PUBLIC, 'kafka/client', ...indexes('stores', 'testing', 'ops', 'admin', 'consumer')];

/**
 * In the order in which data moves: a layer, the layers and single files that it may import, and the packages that it
 * may not. A folder with a row of its own is no part of the layer around it.
 */
const LAYERS = [
  ['runtime', ['types/adapters.js'], KAFKA],
  ['types', ['runtime', 'config/kafka.js', 'config/options.js']],
  ['config', BASE, [...NETWORK, ...SYSTEM, ...KAFKA]],
  ['schedule', BASE, [...NETWORK, ...KAFKA]],
  ['fetch', BASE, [...PARSERS, ...KAFKA]],
  ['read', [...BASE, 'schedule/skip-times.js'], [...NETWORK, ...SYSTEM, ...KAFKA]],
  ['dedupe', [...BASE, 'read'], [...NETWORK, ...SYSTEM, ...KAFKA]],
  ['legacy', [...BASE, 'read', 'dedupe'], [...NETWORK, ...SYSTEM, ...KAFKA]],
  ['transform', STAGES, KAFKA],
  ['transform/builtin', ['runtime', 'types', 'config/entry-points.js', 'read/html.js', 'read/links.js'], KAFKA],
  ['deliver', [...STAGES, 'transform'], KAFKA],
  ['kafka/client', ['runtime', 'deliver/link.js', 'config/kafka.js', 'config/secrets.js'], PARSERS],
  ['kafka/state', [...BASE, ...KAFKA_TYPES, 'read/hash.js', 'kafka/client'], PARSERS],
  ['kafka/ownership', ['runtime', 'types', ...KAFKA_TYPES, 'kafka/client', 'kafka/state'], PARSERS],
  ['kafka', [...BASE, 'deliver/link.js', 'kafka/client', 'kafka/state', 'kafka/ownership'], PARSERS],
  ['poll', DELIVERY, KAFKA],
  ['list', [...BASE, 'kafka', 'poll', 'fetch/index.js', 'transform/builtin/from-spec.js'], KAFKA],
  [
    'push',
    [...BASE, 'schedule', 'fetch/types.js', 'read/types.js', 'dedupe/state.js', 'poll', 'list'],
    [...PARSERS, ...KAFKA],
  ],
  ['source', [...DELIVERY, 'poll', 'list', 'push', 'transform/builtin/from-spec.js'], KAFKA],
  // The entry points.
  ['stores', [...ADD_ON, 'kafka/offset-store.js', 'list/copy.js']],
  ['testing', [...ADD_ON, 'consumer/handler.js']],
  ['ops', [...ADD_ON, 'fetch/webhook.js']],
  ['admin', [...ADD_ON, 'kafka/offsets.js', 'deliver/dead-letter.js', 'deliver/formats.js']],
  ['consumer', [...ADD_ON, 'deliver/dead-letter.js']],
  ['connect', [...ADD_ON, 'legacy/connect/import-target.js']],
  ['feeds', [...PUBLIC, 'list/remote.js', 'source/inspect.js']],
  [
    'cli',
    [
      ...PUBLIC,
      ...FEEDS_LESS_OPML,
      'source/inspect.js',
      ...['ops/alerts', 'ops/archive', 'ops/sla'].map((folder) => `${folder}/options.js`),
      ...indexes('feeds', 'ops', 'admin', 'stores', 'testing', 'transform/builtin'),
    ],
  ],
];

const isWithin = (path, name) => `${path}/`.startsWith(`${name}/`);
const rowOf = (path) => LAYERS.filter(([layer]) => isWithin(path, layer)).sort(([a], [b]) => b.length - a.length)[0];

/** What a file names in its imports and exports, and in `import()` as a call or a type. */
function specifiersIn(node, found = []) {
  const isCall = node.expression?.kind === ts.SyntaxKind.ImportKeyword;
  const named = ts.isImportTypeNode(node) ? node.argument.literal : isCall ? node.arguments?.[0] : node.moduleSpecifier;
  if (named && ts.isStringLiteralLike(named)) found.push(named.text);
  node.forEachChild((child) => void specifiersIn(child, found));
  return found;
}

function problemsOf(file, text) {
  const row = rowOf(file);
  if (!row) return ['its folder has no row in the table of layers'];
  const [layer, allowed, barredPackages = []] = row;
  const isAllowed = (specifier) => {
    if (!specifier.startsWith('.')) return !barredPackages.some((name) => isWithin(specifier, name));
    const target = posix.join(posix.dirname(file), specifier);
    return allowed.includes(target) || [layer, ...allowed].includes(rowOf(target)?.[0]);
  };
  const specifiers = specifiersIn(ts.createSourceFile(file, text, ts.ScriptTarget.Latest));
  return specifiers.filter((each) => !isAllowed(each)).map((each) => `${layer}/ may not import ${each}`);
}

const [src = fileURLToPath(new URL('../src', import.meta.url))] = process.argv.slice(2);
const files = readdirSync(src, { recursive: true }).map((path) => path.replaceAll(sep, '/'));
// The main entry point lies in no folder, and exports from all of them.
for (const file of files.filter((path) => path.endsWith('.ts') && path.includes('/'))) {
  for (const problem of problemsOf(file, readFileSync(join(src, file), 'utf8'))) {
    console.error(`src/${file}: ${problem} (see scripts/import-rules.mjs)`);
    process.exitCode = 1;
  }
}
