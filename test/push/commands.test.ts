import promClient from 'prom-client';
import { expect, test } from 'vitest';
import { collectMetrics } from '../../src/ops/index.js';
import { cli, folderWith, start } from '../cli/harness.js';
import { until } from '../core/rig.js';
import { freePort } from '../support/broker.js';
import { feedOf } from '../support/feeds.js';
import { pushRig, SECRET } from './rig.js';

test('check names the hub, also of an empty feed, and does not call it', async () => {
  const { hub, url, routes } = await pushRig();
  expect((await cli(['check', url()])).stdout).toContain(`Hub          ${hub.url}\n`);
  routes['/feed'] = { headers: { link: `<${hub.url}>; rel=hub` }, body: feedOf('') };
  expect(JSON.parse((await cli(['check', url(), '--json'])).stdout).hub).toBe(hub.url);
  expect(hub.requests).toEqual([]);
});

test('run serves the callbacks on --push-port and nothing else there, and needs that flag', async () => {
  const { hub, url } = await pushRig();
  const port = await freePort();
  const options = { feeds: [url()], push: { url: `http://127.0.0.1:${port}/`, secret: SECRET } };
  const adapters = 'sink: { async write() {} }, offsetStore: { load: async () => new Map(), async save() {} }';
  const cwd = folderWith({
    'kafka-rss-source.config.mjs': `export default { ...${JSON.stringify(options)}, ${adapters} }`,
  });
  expect(await cli(['run', '--port', '0'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--push-port'),
  });
  await start(['run', '--port', '0', '--push-port', String(port)], { cwd }).logged(/Serving push callbacks/);
  await until(() => hub.verified.length === 1);
  expect((await fetch(`http://127.0.0.1:${port}/metrics`)).status).toBe(404);
});

test('metrics count pings by outcome and feeds by push state', async () => {
  const { hub, subscribe } = await pushRig();
  const registry = new promClient.Registry();
  collectMetrics(await subscribe(), { promClient, registry });
  await hub.ping();
  await hub.ping({ headers: {} });
  expect((await registry.metrics()).split('\n').filter((line) => /^rss_(pings|push).* [^0]/.test(line))).toEqual([
    'rss_pings_total{source="rss",outcome="accepted"} 1',
    'rss_pings_total{source="rss",outcome="unsigned"} 1',
    'rss_push_feeds{source="rss",state="active"} 1',
  ]);
});
