import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';
import { cli, folderWith, start } from './harness.js';

/** A config with no Kafka. Its timer stands for a connection that it leaves open. */
const folderFor = (feeds, { write = "records.forEach(({ value }) => console.log('item', value.id))", more = '' }) =>
  folderWith({
    'kafka-rss-source.config.mjs': `export default {
      feeds: ${JSON.stringify(feeds)},
      stopTimeoutMs: ${write.startsWith('throw') ? 100 : 10_000},
      sink: { async write(records) { ${write} }, async close() { ${more && "console.log('closed')"} } },
      offsetStore: { load: async () => new Map(), async save() {} },
    }; ${more}`,
  });

test.each(['SIGTERM', 'SIGINT'])('the built command serves, and stops cleanly on %s', async (signal) => {
  const site = await serve({ '/feed': feedOf('ba') });
  const folder = folderFor([site.url(), site.url('/dead?token=hunter2')], { more: 'setInterval(() => {}, 1000);' });
  const child = launch('dist/cli/bin.js', ['run', '--port', '0', '-c', join(folder, 'kafka-rss-source.config.mjs')]);
  const [, origin] = await child.printed(/metrics at (http:\S+)\n/);
  await Promise.all([child.printed(/item b/), child.printed(/warn Cannot fetch/)]);
  const health = await fetch(`${origin}/health`);
  expect([health.status, await health.json()]).toMatchObject([200, { health: 'degraded', feeds: 2, failing: 1 }]);
  expect(await (await fetch(`${origin}/metrics`)).text()).toMatch(/^rss_\w+.* 2$/m);
  expect((await fetch(`${origin}/other`)).status).toBe(404);
  expect(await child.end(signal)).toBe(0);
  expect(child.output()).toContain('closed');
  expect(child.output()).not.toContain('hunter2');
});

test('/health is 503 while nothing can be delivered, logs can be JSON, and a port is taken once', async () => {
  const site = await serve({ '/feed': feedOf('a') });
  const cwd = folderFor([site.url()], { write: "throw new Error('Disk full')" });
  const running = start(['run', '--port', '0', '--json'], { cwd });
  const [, port] = await running.logged(/127\.0\.0\.1:(\d+)"/);
  await running.logged(/Disk full/);
  expect((await fetch(`http://127.0.0.1:${port}/health`)).status).toBe(503);
  expect((await fetch(`http://127.0.0.1:${port}/live`)).status).toBe(200);
  expect(await cli(['run', '--port', port], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('another --port'),
  });
  const { code, stderr } = await running.stop();
  expect(code).toBe(3);
  expect(
    stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .at(-1),
  ).toMatchObject({ level: 'info', message: 'Stopped' });
  expect(stderr).toContain('1 unwritten');
});

test('--once exits with 0, with 1 if a feed fails, and with 3 if the sink does', async () => {
  const site = await serve({ '/feed': feedOf('ba') });
  const once = (feeds, write, ...flags) => cli(['run', '--once', ...flags], { cwd: folderFor(feeds, { write }) });
  expect(await once([site.url()], '')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('1 feed, 2 records written, 0 failed'),
  });
  expect(await once([site.url(), site.url('/dead')], '', '--json')).toMatchObject({
    code: 1,
    json: [
      { emitted: 2 },
      { status: 'failed', error: { code: 'http', status: 404, message: expect.stringContaining('404') } },
    ],
  });
  expect(await once([site.url()], "throw new Error('Disk full')")).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('Disk full'),
  });
});

test.each([
  ['all', ['/feed', '/dead'], 0],
  ['all', ['/dead'], 1],
  ['none', ['/dead'], 0],
])('--once --fail-on %s exits for %j with %i', async (which, paths, code) => {
  const site = await serve({ '/feed': feedOf('a') });
  const cwd = folderFor(paths.map(site.url), { write: '' });
  expect(await cli(['run', '--once', '--fail-on', which], { cwd })).toMatchObject({ code });
});

const linesOf = (text) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

test('JSON logs have the code and the feed as fields, and a fatal error is one of them', async () => {
  const site = await serve({ '/feed': feedOf('a') });
  const cwd = folderFor([site.url(), site.url('/dead?token=hunter2')], { write: "throw new Error('Disk full')" });
  const running = start(['run', '--port', '0', '--json'], { cwd });
  await Promise.all([running.logged(/404/), running.logged(/Disk full/)]);
  expect(linesOf((await running.stop()).stderr)).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ level: 'warn', code: 'http', feed: site.url('/dead') }),
      expect.objectContaining({ level: 'warn', code: 'sink' }),
    ]),
  );

  const { stderr, json } = await cli(['run', '--json'], { cwd: folderFor(['no URL'], {}) });
  const error = { code: 'config', message: expect.stringContaining('feeds[0]') };
  expect(linesOf(stderr)).toEqual([{ time: expect.any(String), level: 'error', ...error }]);
  expect(json).toEqual({ error });
});
