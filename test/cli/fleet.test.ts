import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createFeedList } from '../../src/feeds/index.js';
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
      - \${ORIGIN:-http://127.0.0.1:1}
    http: { timeoutMs: \${TIMEOUT:-20000}, auth: { type: bearer, token: \${TOKEN} } }
`;

function fleet(more = '') {
  const name = uniqueName('cli');
  const env = { NAME: name, BROKERS: sharedBrokers().join(), TOKEN };
  const place = { cwd: folderWith({ 'kafka-rss-source.config.yaml': CONFIG + more }), env };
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

  expect((await call(1, ['status'])).stdout).toMatch(/\nz-bad .*\n--all shows 1 more feed\n$/);
  const { stdout } = await call(1, ['status', '--all']);
  expect(stdout).toContain(`${name}: 2 feeds, 1 failing, 1 active; 1 process answered`);
  expect(stdout).toMatch(
    /\nz-bad +failing +0 +The body is an HTML web page.*\na-good +active +\d+s ago +\d+s ago +2\n$/,
  );
  expect((await call(1, ['status', site.url('/bad')])).stdout).toMatch(
    /State +failing\nOwner +\S+, as of.*\nError +parse, .*\nFailing since +\d{4}-/,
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

test('feeds are selected by label, and none by a failure that no process can tell', { timeout: 180_000 }, async () => {
  const { place, call } = fleet('  plain: { labels: { team: b } }\n');
  const feeds = [{ labels: { team: 'a', lang: 'de' } }, { labels: { team: 'a' } }, { profile: 'plain' }];
  const file = feeds.map((feed, n) => ({ id: `f${n}`, url: `http://127.0.0.1:1/${n}`, ...feed }));
  await call(0, ['feeds', 'import', '-'], JSON.stringify(file));
  const feedsDo = async (line, code = 0) => (await call(code, ['feeds', ...line.split(' ')])).all;

  expect(await feedsDo('pause --label team=a --label lang=de')).toBe('Paused f0\n');
  expect(await feedsDo('resume --label team=a')).toMatch(/^Resumed f0\nf1 was not paused, and no process answered/);
  expect(await feedsDo('reset --label team=b')).toBe('Reset f2\n');
  expect(JSON.parse(await feedsDo('export --json --label team=b'))).toEqual([file[2]]);
  expect(await feedsDo('poll --label team=c')).toContain('0 feeds');
  for (const command of ['pause', 'resume', 'reset', 'remove']) {
    expect(await feedsDo(`${command} --label team=c`)).toBe('No feed was selected; nothing changed\n');
    expect(await feedsDo(`${command} --failing`, 1)).toContain(
      'Left out: 3 feeds for which no running process answered',
    );
  }
  expect(await feedsDo('resume')).toBe('No feed was paused; nothing changed\n');
  expect(await feedsDo('pause')).toBe('Paused all feeds\n');
  expect(await feedsDo('resume')).toBe('Resumed all feeds\n');
  expect(await feedsDo('remove --label team=a')).toBe('Removed f0\nRemoved f1\n');

  const owner = spawn(process.execPath, [resolve('dist/cli/bin.js'), 'run', '--port', '0'], {
    ...place,
    stdio: 'ignore',
  });
  onTestFinished(() => void owner.kill('SIGKILL'));
  await soon(async () => expect(await feedsDo('list --failing')).toContain('f2'));
  owner.kill('SIGKILL');
  await once(owner, 'exit');
  expect(await feedsDo('remove --failing', 1)).toMatch(/1 process did not answer\nLeft out: 1 feed /);
  expect(await feedsDo('list')).toMatch(/\nf2 .*\n1 feed\n$/);
});

test('feeds in trouble are shown, resumed and removed', { timeout: 180_000 }, async () => {
  let isBusy = true;
  const site = await serve({
    ...{ '/good': feedOf('a'), '/moved': { status: 301, headers: { location: '/good' } } },
    ...{ '/dead': { status: 404 }, '/gone': { status: 410 } },
  });
  const busy = await serve({ '*': () => (isBusy ? { status: 429, headers: { 'retry-after': '3000' } } : feedOf('b')) });
  const feeds = ['good', 'moved', 'dead', 'gone'].map((id) => ({ id, url: site.url(`/${id}`) }));
  const { place, call } = fleet(`feeds: ${JSON.stringify(feeds)}`);
  const feedsDo = async (line, code = 0) => (await call(code, ['feeds', ...line.split(' ')])).all;
  await start(['run', '--port', '0'], place).logged(/Started/);
  await feedsDo('poll', 1);
  await feedsDo(`add ${busy.url('/1')} --id busy`);
  await feedsDo('poll busy', 1);
  await feedsDo(`add ${busy.url('/2')} --id held`);
  expect(await feedsDo('poll held', 1)).toContain('1 deferred');

  const { stdout } = await call(1, ['status']);
  expect(stdout).toContain('6 feeds, 2 failing, 1 gone, 1 host-paused, 2 active');
  expect(stdout).toMatch(/\ndead +failing .*HTTP 404.*Failing for \d+s\n/);
  expect(stdout).toMatch(/\ngone +gone .*with "feeds resume <feed>"/);
  expect(stdout).toMatch(/\nheld +host-paused .*Its host's pause ends in \d+m\n/);
  expect(stdout).toContain(`Moved to ${site.url('/good')}\n--all shows 1 more feed`);
  const narrow = await cli(['status'], { ...place, columns: 80 });
  expect(narrow.stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
  expect(narrow.stdout.replaceAll('\n  ', ' ')).toContain('or try it again with "feeds resume <feed>"');

  expect(await feedsDo('resume good')).toBe('good was not paused; nothing changed\n');
  expect(await feedsDo('resume')).toContain("nothing changed. A 410 or a host's pause still holds 3 feeds");
  isBusy = false;
  expect(await feedsDo('resume held')).toMatch(/^Resumed held; its host's pause until \S+ is lifted\n$/);
  await soon(() => feedsDo('poll busy'));
  expect(await feedsDo('update good --interval 2h')).toContain("Warning: good is in the config's feeds");
  expect(await feedsDo('update held --interval 2h')).toBe('Updated held\n');

  expect((await call(1, ['status', '--failing', '--json'])).json.feeds.map(({ id }) => id)).toEqual(['dead', 'gone']);
  expect(await feedsDo('remove --failing-for 30d')).toBe('No feed was selected; nothing changed\n');
  expect(await feedsDo('remove --failing-for 1ms')).toMatch(/^Removed dead\nRemoved gone\nWarning: 2 of these feeds/);
  await soon(() => call(0, ['status']));
  const rest = (await call(0, ['feeds', 'export', '--json'])).json.filter(({ id }) => id !== 'moved');
  const { stderr } = await call(0, ['feeds', 'import', '-', '--replace'], JSON.stringify(rest));
  expect(stderr).toContain("Warning: moved is in the config's feeds");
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

test('an export marks a URL from which it has taken a parameter', async () => {
  const { name, call } = fleet();
  const list = createFeedList({ name, kafka: { brokers: sharedBrokers() }, publicParams: ['key'] });
  await list.addFeed('https://a.test/feed?key=sport').finally(() => list.close());
  const { json } = await call(0, ['feeds', 'export', '--json']);
  expect(json).toEqual([{ url: 'https://a.test/feed', inline: ['url'] }]);
});
