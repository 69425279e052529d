// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the syntax of a config's variables
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/cli/config.js';
import { parseData } from '../../src/cli/data-file.js';
import { Session } from '../../src/cli/session.js';
import { manifest } from '../support/commands.js';
import { runs } from '../support/runs.js';
import { CONTROLS, cli, folderWith } from './harness.js';

function load(files, env = {}, options = {}) {
  const output = { write() {} };
  const io = { stdout: output, stderr: output, env, cwd: folderWith(files), signal: new AbortController().signal };
  return loadConfig(Object.assign(new Session(io), { options }));
}

const ENV = {
  BROKERS: 'a:1, b:2',
  PASSWORD: '12345',
  TRUST: 'false',
  MS: '5000',
  INDEX: '0',
  SINCE: '2024-03-01',
  EMPTY: '',
};
const YAML = `# \${NOT_SET} in a comment
name: news-\${INDEX}
topic: \${EMPTY:-items}
kafka:
  brokers: \${BROKERS}
  ssl: { rejectUnauthorized: \${TRUST}, passphrase: \${PASSWORD} }
  sasl: { mechanism: plain, username: "\${TRUST}", password: \${PASSWORD} }
pollIntervalMs: \${MS}
tasks: { index: \${INDEX}, count: \${COUNT:-2} }
feeds:
  - url: https://a.test/?token=\${PASSWORD}
    startFrom: 2024-03-01T10:00:00+01:00
    retentionMs: .inf
    http: { timeoutMs: \${MS}, conditional: \${TRUST} }
  - { url: 'https://b.test/', id: \${MS}, startFrom: \${SINCE}, labels: { since: \${SINCE}, raw: '$\${MS}' } }
`;
const CONFIG = {
  name: 'news-0',
  topic: 'items',
  kafka: {
    brokers: ['a:1', 'b:2'],
    ssl: { rejectUnauthorized: false, passphrase: '12345' },
    sasl: { mechanism: 'plain', username: 'false', password: '12345' },
  },
  pollIntervalMs: 5000,
  tasks: { index: 0, count: 2 },
  feeds: [
    {
      url: 'https://a.test/?token=12345',
      startFrom: new Date('2024-03-01T09:00:00Z'),
      retentionMs: Infinity,
      http: { timeoutMs: 5000, conditional: false },
    },
    {
      url: 'https://b.test/',
      id: '5000',
      startFrom: new Date('2024-03-01'),
      labels: { since: '2024-03-01', raw: '${MS}' },
    },
  ],
};

test.each([
  ['UTF-8', YAML],
  ['CRLF and a BOM', `\ufeff${YAML.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\ufeff${YAML}`, 'utf16le')],
])('a variable becomes what its option wants, and text stays text: %s', async (_, content) => {
  expect(await load({ 'kafka-rss-source.config.yaml': content }, ENV)).toStrictEqual(CONFIG);
});

test.each([
  ['a.json', '{\n\t"pollIntervalMs": ${MS},\n\t"startFrom": "2024-03-01", "name": "x"\n}'],
  ['a.mjs', "export default async () => ({ pollIntervalMs: 5000, startFrom: new Date('2024-03-01') })"],
  ['a.cjs', "module.exports = { pollIntervalMs: 5000, startFrom: new Date('2024-03-01') }"],
])('reads %s, under --name and --brokers', async (file, content) => {
  expect(
    await load({ [file]: content }, { ...ENV, KAFKA_RSS_SOURCE_CONFIG: file }, { name: 'n', brokers: 'c:3' }),
  ).toEqual({
    ...{ pollIntervalMs: 5000, startFrom: new Date('2024-03-01') },
    ...{ name: 'n', kafka: { brokers: ['c:3'] } },
  });
});

test("no value changes a file's structure", () => {
  const unit = fc.constantFrom(...'\n"\'\\:#,{}[]&*!|>- a1', '${V}', '$&', '\nname: other');
  const property = fc.property(fc.string({ unit }), (V) => {
    const data = parseData('a: ${V}\nb: ["${V}", \'x${V}\', ${V}]\nc: |-\n  ${V}\n', 'file', { V });
    expect(data).toEqual({ a: V, b: [V, `x${V}`, V], c: V });
  });
  fc.assert(property, { seed: 16, numRuns: runs(200) });
});

test('any number of feeds share an anchor', async () => {
  const feeds = '  - { url: https://a.test/, labels: *team }\n  - <<: *feed\n    id: b\n'.repeat(6000);
  const start = 'labels: &team { team: ${TEAM} }\nfeeds: [\n  &feed { url: https://b.test/, topic: t }\n]\n';
  const [{ feeds: first }, { feeds: all }] = await Promise.all(
    [start, start.replace(/\[\n (.*)\n]/, '\n  -$1') + feeds].map((text) =>
      load({ 'a.yaml': text }, { TEAM: 'a' }, { config: 'a.yaml' }),
    ),
  );
  expect(first).toEqual([{ url: 'https://b.test/', topic: 't' }]);
  expect(all).toHaveLength(12_001);
  expect(all.slice(-2)).toEqual([
    { url: 'https://a.test/', labels: { team: 'a' } },
    { ...first[0], id: 'b' },
  ]);
});

test.each([
  ['aliases of aliases', Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join('\n')],
  [
    'merges of merges',
    Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} { <<: [*a${n}, *a${n}] }`).join('\n'),
  ],
  ['a long text, often', `b: &b ${'x'.repeat(1e6)}\nc: [${'*b, '.repeat(100)}]`],
  ['an alias in its own anchor', 'b: &b [*b]'],
])('refuses a config that aliases blow up: %s', (_, text) => {
  expect(() => parseData(`a0: &a0 { a: 1 }\n${text}`, 'a.yaml')).toThrow('a.yaml is too large');
});

test.each([
  ['[010, 0o10, 0x10, 1e3, 1_000, 1:30, .inf]', [10, 8, 16, 1000, '1_000', '1:30', Infinity]],
  ['[yes, No, on, True, ~, 2024-01-02]', ['yes', 'No', 'on', true, null, '2024-01-02']],
  ['[!!str 12, !!binary aGk=, !!timestamp 2024-01-02]', ['12', Uint8Array.of(104, 105), new Date('2024-01-02')]],
  ['{ b: 3, <<: [{ a: 1, b: 1 }, { a: 2, c: 2 }] }', { a: 1, b: 3, c: 2 }],
  ['---\na: 1\n---\n# The end', { a: 1 }],
])('YAML is read as version 1.2: %j', (text, value) => {
  expect(parseData(text, 'a.yaml', {})).toEqual(value);
});

test('refuses a config with too many values outside its feeds', async () => {
  const files = { 'a.json': `{ "publicParams": [${'1,'.repeat(200_000)}1] }` };
  await expect(load(files, {}, { config: 'a.json' })).rejects.toThrow('over 200,000 values');
});

const KAFKA = 'name: n\ntopic: t\nkafka:\n  brokers: [127.0.0.1:1]\n  sasl:';
test.each([
  [
    'a.yaml',
    'name: ${A}\ntopic: ${toString}',
    'a.yaml, line 1: the variable A is not set\na.yaml, line 2: the variable toString',
  ],
  ['a.yaml', 'name: x${hunter2 x}', 'line 1: write a variable as ${NAME}'],
  ['a.yaml', '${SECRET}: 1', 'not in a key'],
  ['a.yaml', '? ${SECRET}\n: 1', 'not in a key'],
  ['a.yaml', 'name: a\n---\nname: hunter2', 'has a second document'],
  ['a.yaml', `${KAFKA}\n    password: "hunter2`, 'line 6: not valid JSON or YAML'],
  ['a.yaml', `${KAFKA}\n    password: !hunter2`, 'line 6: not valid JSON or YAML'],
  ['a.yaml', `${KAFKA}\n    password: *hunter2`, 'line 6: an alias has no anchor'],
  ['a.yaml', `${KAFKA} { password:hunter2 }`, 'line 5: a key has no value'],
  ['a.yaml', `${KAFKA} { password: a,hunter2 }`, 'line 5: a key has no value'],
  ['a.yaml', `${KAFKA} { mechanism: \${SECRET} }`, 'kafka.sasl.mechanism: must be'],
  ['a.yaml', 'name: a\nname: hunter2', 'line 2: not valid JSON or YAML (duplicate key)'],
  ['a.yaml', 'pollIntervalMs: ${SECRET}', 'pollIntervalMs: must be a number'],
  ['a.yaml', 'startFrom: 2024-02-31', 'startFrom: must be'],
  ['a.yaml', 'startFrom: 2024-02-01T10:00:00', 'startFrom: must be'],
  ['a.yaml', '', 'must hold an object'],
  ['a.json', '{ "password": "hunter2" "a": 1 }', 'line 1: not valid JSON'],
  ['a.json', '{ "feeds": ["https://me:hunter2@a.test/"', 'line 1: not valid JSON'],
  ['a.mjs', 'export default { password: hunter2 }', 'ReferenceError. Run it with node'],
  ['a.mjs', 'export const config = {}', 'must export as default'],
  ['a.toml', '', 'must end in one of'],
])('a wrong config exits with 2 and quotes no secret: %s %j', async (file, content, words) => {
  const { code, stderr } = await cli(['run', '-c', file], {
    cwd: folderWith({ [file]: content }),
    env: { SECRET: 'hunter2' },
  });
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(words) });
  expect(stderr).not.toContain('hunter2');
});

test.each([
  [[], 'Usage: kafka-rss-source'],
  [['feeds'], 'Usage: kafka-rss-source feeds'],
  [['stauts'], 'Did you mean status?'],
  [['https://me:hunter2@a.test/?key=hunter2\x1b'], 'Unknown command'],
  [['check'], "Missing required argument 'url'"],
  [['check', 'ftp://me:hunter2@a.test/'], 'must be an absolute http or https URL'],
  [['check', 'a.test', '--options', '{"http": hunter2'], '--options, line 1: not valid JSON'],
  [['run', '--password=hunter2'], "Unknown option '--password'"],
  [['run', '--port', 'hunter2'], 'Give a whole number'],
  [['run'], 'Give --config, or --name and --brokers'],
  [['run', '-c', 'missing.yaml'], 'there is no such file'],
  [['feeds', 'add', 'http://a.test/', '--interval', '60'], 'Give a number and a unit'],
  [['feeds', 'remove'], 'Name a feed, or select'],
  [['feeds', 'reset', '--start-from', 'new'], 'Name a feed, or select'],
  [['feeds', 'remove', '--failing', '30d'], 'but not both'],
  [['feeds', 'pause', '--label', ''], 'Write it as name=value'],
  [['feeds', 'pause', '--failing-for', ''], 'Give a number and a unit'],
  [['feeds', 'update', 'a'], 'Give an option to change'],
  [['feeds', 'update', 'a', '--unset', 'interval'], 'such as pollIntervalMs'],
  [['feeds', 'import', '-', '--topic', 'a b'], 'feed.topic'],
])('a wrong call exits with 2: %j', async (argv, words) => {
  const { code, stdout, stderr } = await cli(argv);
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(words) });
  expect(stderr).not.toContain('hunter2');
  expect(stderr).not.toMatch(CONTROLS);
});

test.each([
  [2, 'larger than 64 MiB', () => Buffer.alloc(2 ** 26 + 1)],
  [2, 'over 3 million values', () => `[${'{},'.repeat(2e6)}{}]`],
  [2, 'over 250,000 entries', () => `[${'1,'.repeat(250_000)}1]`],
  [2, 'over 200,000 values', () => `[{ "publicParams": [${'1,'.repeat(200_000)}1] }]`],
  [2, 'is not a JSON list', () => '["https://a.test/" hunter2]'],
  [1, 'https://a.test/: its URL has a secret', () => '["https://a.test/?token=hunter2"]'],
  [1, 'Entry 2: feed.url', () => '["https://a.test/", null, { "url": "https://b.test/", "publicParams": 1 }]'],
])('a dry run of an import exits with %i: %s', async (code, words, input) => {
  const result = await cli(['feeds', 'import', '-', '--dry-run'], { stdin: input() });
  expect(result).toMatchObject({ code, all: expect.stringContaining(words) });
  expect(result.all).not.toContain('hunter2');
});

test('--help, --version, and an error as JSON', async () => {
  expect(await cli(['--help'])).toMatchObject({ code: 0, stdout: expect.stringMatching(/preflight.*Exit codes/s) });
  expect((await cli(['feeds', 'add', '--help'])).stdout).toMatch(/--interval.*--config/s);
  expect((await cli(['--version'])).stdout).toBe(`${manifest.version}\n`);
  expect((await cli(['run', '--json'])).json).toEqual({
    error: { code: 'config', message: expect.stringContaining('--config') },
  });
});

test('import --dry-run shows every option of an entry, and none of its secrets', async () => {
  const http = {
    auth: { type: 'basic', username: 'ann', password: 'pw1' },
    headers: { Host: 'other.example', Cookie: 'a=b', 'X-Client': 'k7Qw93hTz1x5' },
    proxy: 'http://bob:sesame@proxy.example:3128',
    tls: { rejectUnauthorized: false },
  };
  const feed = { url: 'https://example.org/feed', profile: 'partner', echoedSecrets: 'keep', http };
  const dryRun = (...flags) => cli(['feeds', 'import', '-', '--dry-run', ...flags], { stdin: JSON.stringify([feed]) });
  const shown = {
    auth: { type: 'basic', username: 'ann', password: '***' },
    headers: { Host: 'other.example', Cookie: '***', 'X-Client': '***' },
    proxy: 'http://proxy.example:3128',
    tls: http.tls,
  };
  expect((await dryRun('--json')).json.feeds).toEqual([{ ...feed, http: shown }]);
  expect((await dryRun()).stdout).toContain(`profile="partner" echoedSecrets="keep" http=${JSON.stringify(shown)}`);
});
