import { expect, test, vi } from 'vitest';
import { pollAndStop, sourceOf } from '../kafka/sources.js';
import { freePort, readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, serve } from '../support/feeds.js';
import { CONTROLS, cli, folderWith, start } from './harness.js';

const TOKEN = 'tok3n-Zr81vQx0';
const CONFIG = `
name: \${NAME}
topic: \${NAME}
kafka:
  brokers: \${BROKERS}
  offsetsTopic: { partitions: 2 }
pollIntervalMs: 3600000
profiles:
  partner:
    origins:
      - \${ORIGIN:-https://partner.example}
    http: { timeoutMs: \${TIMEOUT:-20000}, auth: { type: bearer, token: \${TOKEN} } }
`;

function fleet() {
  const name = uniqueName('cli');
  const env = { NAME: name, BROKERS: sharedBrokers().join(), TOKEN };
  const place = { cwd: folderWith({ 'kafka-rss-source.config.yaml': CONFIG }), env };
  async function call(code, argv, stdin) {
    const result = await cli(argv, { ...place, stdin });
    expect(result.code, result.all).toBe(code);
    expect(result.all).not.toContain(TOKEN);
    expect(result.all).not.toMatch(CONTROLS);
    return result;
  }
  return { name, place, call };
}

/** A change is stored before its feed's owner has read it. */
const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 500 });

const opml = (entries) => `<opml><body><outline text="News">\n${entries.join('\n')}</outline></body></opml>`;
const entry = (url) => `<outline xmlUrl="${url}"/>`;

test('the list is changed, imported and exported with no process running', { timeout: 180_000 }, async () => {
  const { call } = fleet();
  const [a, b, c] = ['a', 'b', 'c'].map((path) => `http://127.0.0.1:1/${path}`);
  const listed = async () => (await call(0, ['feeds', 'list', '--json'])).json;
  const flags = [
    '--id',
    'first',
    '--label',
    'x=1',
    '--label',
    'y=a=\u202e',
    '--interval',
    '5m',
    '--start-from',
    '2024-03-01',
  ];
  const added = await call(0, [
    'feeds',
    'add',
    a,
    ...flags,
    '--profile',
    'partner',
    '--options',
    '{"retentionMs":"Infinity"}',
  ]);
  expect(added.stdout).toBe('Added first\n');
  expect((await call(2, ['feeds', 'add', `${b}?token=${TOKEN}`])).stderr).toContain('profile');
  await call(0, [
    'feeds',
    'update',
    a,
    '--label',
    'z=3',
    '--unset',
    'labels.x',
    '--unset',
    'profile',
    '--topic',
    'other',
  ]);

  const file = opml([entry(b), entry(b), entry('nowhere'), entry(`${c}?token=${TOKEN}`)]);
  expect((await call(1, ['feeds', 'import', '-', '--replace'], file)).stdout).toContain('Nothing changed');
  const { json } = await call(1, ['feeds', 'import', '-', '--label', 'from=file', '--json'], file);
  expect(json).toMatchObject({
    imported: 1,
    problems: [
      { code: 'repeat', line: 3 },
      { code: 'unusable', line: 4 },
      { code: 'refused', url: c },
    ],
  });
  const feeds = [
    {
      ...{ id: 'first', url: a, topic: 'other', labels: { y: 'a=\u202e', z: '3' } },
      ...{ pollIntervalMs: 300_000, startFrom: '2024-03-01T00:00:00.000Z', retentionMs: 'Infinity' },
    },
    { url: b, labels: { folder: 'News', from: 'file' } },
  ];
  const backup = await call(0, ['feeds', 'export', '--json']);
  expect(backup.json).toEqual(feeds);
  const exported = await call(0, ['feeds', 'export']);
  expect(exported.stderr).toContain('the other options of 2 feeds');
  expect((await call(0, ['feeds', 'import', '-', '--dry-run'], exported.stdout)).stdout).toMatch(
    /\/a\n.*\/b +folder=News\n2 feeds/,
  );

  // OPML has no ids, and yet the feed is neither added twice nor given another key.
  await call(1, ['feeds', 'import', '-'], exported.stdout);
  expect(await listed()).toEqual(feeds);
  await call(0, ['feeds', 'import', '-', '--replace'], exported.stdout);
  expect((await listed()).map(({ id, url }) => id ?? url)).toEqual(['first', b]);
  await call(0, ['feeds', 'add', a, '--id', 'second']);
  expect((await call(2, ['feeds', 'remove', a])).stderr).toContain('Several feeds');

  await call(0, ['feeds', 'import', '-', '--replace'], opml([entry(c)]));
  expect((await call(0, ['feeds', 'list'])).stdout).toMatch(/^URL +LABELS\n\S+\/c +folder=News\n1 feed\n$/);
  await call(0, ['feeds', 'import', '-', '--replace'], backup.stdout);
  expect(await listed()).toEqual(feeds);
  expect((await call(1, ['status'])).stdout).toContain('2 feeds, 2 unpolled; 0 processes answered');
  expect((await call(1, ['feeds', 'poll', 'first'])).stdout).toContain('No running process polls');
  expect((await call(0, ['feeds', 'remove', 'first', '--json'])).json).toEqual({ result: 'removed', feed: 'first' });
  expect((await call(0, ['feeds', 'remove', 'first'])).stdout).toContain('nothing changed');
  await call(2, ['feeds', 'pause', `${a}?token=${TOKEN}`]);
});

test('a running process follows the list, and status shows failing feeds first', { timeout: 180_000 }, async () => {
  const { name, place, call } = fleet();
  const site = await serve({
    '/good': (request) => (request.headers.authorization === `Bearer ${TOKEN}` ? feedOf('ba') : { status: 401 }),
    '/bad': '<html><title>Sorry\x1b[2J</title>',
  });
  place.env.ORIGIN = site.origin;
  await call(0, ['preflight']);
  const running = start(['run', '--port', '0'], place);
  await running.logged(/Started/);
  await call(0, ['feeds', 'add', site.url('/good'), '--id', 'a-good', '--profile', 'partner']);
  await call(0, ['feeds', 'add', site.url('/bad'), '--id', 'z-bad']);
  expect((await call(1, ['feeds', 'poll'])).stdout).toMatch(
    /Failed: .*web page.*\n2 feeds, \d records? written, 1 failed/,
  );

  const { stdout } = await call(1, ['status']);
  expect(stdout).toContain(`${name}: 2 feeds, 1 failing, 1 active; 1 process answered`);
  expect(stdout).toMatch(
    /\nz-bad +failing +0 +The body is an HTML web page.*\na-good +active +\d+s ago +\d+s ago +2\n$/,
  );
  expect((await call(1, ['status', site.url('/bad')])).stdout).toMatch(
    /State +failing\nOwner +\S+, as of.*\nError +parse, /,
  );

  await call(0, ['feeds', 'pause', 'z-bad']);
  const paused = await soon(() => call(0, ['status', 'z-bad', '--json']));
  expect(paused.json).toMatchObject({ id: 'z-bad', state: 'paused' });
  await call(0, ['feeds', 'resume', 'z-bad']);
  await soon(() => call(1, ['status', 'z-bad']));
  await call(0, ['feeds', 'reset', 'a-good']);
  await call(0, ['feeds', 'poll', 'a-good']);
  expect(await running.stop()).toMatchObject({ code: 0, all: expect.not.stringContaining(TOKEN) });
  expect((await readTopic(sharedBrokers(), name)).map(({ value }) => JSON.parse(value).id).join('')).toBe('abab');
});

test('a cluster that cannot be reached exits with 3', async () => {
  const kafka = { brokers: [`127.0.0.1:${await freePort()}`], connectTimeoutMs: 500 };
  const cwd = folderWith({ 'kafka-rss-source.config.json': JSON.stringify({ name: 'n', topic: 't', kafka }) });
  const calls = [['status'], ['feeds', 'add', 'http://127.0.0.1:1/'], ['run', '--port', '0'], ['preflight']];
  const results = await Promise.all(calls.map((argv) => cli(argv, { cwd })));
  expect(results.map(({ code }) => code)).toEqual([3, 3, 3, 3]);
});

test('an export keeps pauses, and a feed that lacks its inline options is not polled', {
  timeout: 180_000,
}, async () => {
  const { url } = await serve({ '*': ({ url }) => feedOf([url.split('?')[0]]) });
  const config = { feeds: [], tasks: { index: 0, count: 1 }, kafka: { offsetsTopic: { partitions: 2 } } };
  const old = fleet();
  const source = sourceOf(old.name, config);
  const filtered = { url: url('/filtered'), transform: () => null };
  await source.setFeeds([url('/open'), url('/paused'), url(`/secret?token=${TOKEN}`), filtered]);
  await source.pause(url('/paused'));
  await source.stop();

  for (const [format, flags] of [
    [['--json'], []],
    [[], ['--replace']],
  ]) {
    const { stdout } = await old.call(0, ['feeds', 'export', ...format]);
    const { name, call } = fleet();
    expect((await call(0, ['feeds', 'import', '-', ...flags], stdout)).stdout).toMatch(
      /filtered: the file lacks its transform.*secret.*lacks its url.*Imported 4 feeds/s,
    );
    // Importing it again changes nothing.
    await call(0, ['feeds', 'import', '-'], stdout);
    expect((await call(0, ['feeds', 'export', ...format])).stdout.replace(name, old.name)).toBe(stdout);
    const { results } = await pollAndStop(name, config);
    const outcomes = results.map(({ url, status, error }) => `${new URL(url).pathname} ${error?.code ?? status}`);
    expect(outcomes.sort()).toEqual(['/filtered config', '/open changed', '/paused deferred', '/secret config']);
    expect((await readTopic(sharedBrokers(), name)).map(({ value }) => JSON.parse(value).id)).toEqual(['/open']);
  }
});
