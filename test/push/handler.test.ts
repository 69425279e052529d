import { once } from 'node:events';
import { connect } from 'node:net';
import express from 'express';
import fc from 'fast-check';
import Fastify from 'fastify';
import { expect, onTestFinished, test } from 'vitest';
import { Callbacks } from '../../src/push/callbacks.js';
import { until } from '../core/rig.js';
import { pushRig, SECRET, signed } from './rig.js';

async function inExpress(handler, ...before) {
  const server = express()
    .use('/a', ...before, express.Router().use('/b', handler), express.text({ type: '*/*' }))
    .listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/a/b`;
}

async function inFastify(handler) {
  const app = Fastify({ forceCloseConnections: true });
  // As docs/push.md has it.
  app.all('/a/b/*', { onRequest: (request, reply) => handler(request.raw, reply.hijack().raw) }, () => {});
  onTestFinished(() => app.close());
  return `${await app.listen({ host: '127.0.0.1', port: 0 })}/a/b/`;
}

/** Subscribes with the handler in a framework. */
async function mounted(mount, config = {}) {
  const rig = await pushRig();
  const url = await mount((...args) => source.pushHandler(...args));
  const source = rig.open({ push: { url, secret: SECRET }, ...config });
  await source.start();
  await until(() => source.status().feeds[0].push?.state === 'active');
  return rig;
}

test.each([
  ['Express', inExpress],
  ['Fastify', inFastify],
])('works in %s, under any path', async (_, mount) => {
  const { hub, publish, polled, fresh } = await mounted(mount);
  publish('ba');
  const body = 'x'.repeat(2 ** 21);
  const headers = { ...signed(hub.requests[0].secret, body), 'content-type': 'application/atom+xml' };
  expect(await hub.ping({ body, headers })).toBe(202);
  await polled(2);
  expect(fresh()).toEqual(['a', 'b']);
});

test('says once that a body parser came first', async () => {
  const warnings = [];
  const logger = { warn: (message) => warnings.push(message), error() {} };
  const { hub, requests } = await mounted((handler) => inExpress(handler, express.text({ type: '*/*' })), { logger });
  expect([await hub.ping(), await hub.ping(), requests.length]).toEqual([202, 202, 1]);
  expect(warnings).toEqual([expect.stringContaining('before any body parser')]);
});

test('echoes a challenge as bytes that no browser takes for a page', async () => {
  const { hub, subscribe } = await pushRig();
  await subscribe();
  const { status, headers } = await hub.verify(hub.requests[0], { challenge: '<script>alert(1)</script>?é' });
  expect([status, hub.verified.length]).toEqual([200, 2]);
  expect(Object.fromEntries(headers)).toMatchObject({
    'content-type': 'application/octet-stream',
    'x-content-type-options': 'nosniff',
  });
});

test('a request that is not ours causes no fetch and no write', async () => {
  const { hub, subscribe, requests, saves, push, pings, status } = await pushRig();
  const source = await subscribe();
  await source.pollOnce();
  const [form] = hub.requests;
  const before = [requests.length, saves.mock.calls.length, status()];
  const flipped = (at) =>
    form.callback.slice(0, at) + (form.callback[at] === 'A' ? 'B' : 'A') + form.callback.slice(at + 1);
  const wrong = [push.url, `${push.url}/%`, `${form.callback}A`, `${form.callback}/`, form.callback.slice(0, -4)];
  for (let at = push.url.length + 1; at < form.callback.length; at += 9) wrong.push(flipped(at));
  for (const callback of wrong) {
    expect(await hub.ping({ form: { ...form, callback } })).toBe(404);
    expect((await hub.verify({ ...form, callback })).status).toBe(404);
  }
  for (const changes of [
    { mode: 'unsubscribe' },
    { mode: 'other' },
    { challenge: '' },
    { topic: '' },
    { mode: 'denied', topic: push.url },
  ]) {
    expect((await hub.verify(form, changes)).status).toBe(404);
  }
  expect((await fetch(form.callback, { method: 'DELETE' })).status).toBe(404);
  await source.stop();
  expect([requests.length, saves.mock.calls.length, status()]).toEqual(before);
  expect(new Set(pings)).toEqual(new Set(['unknown']));
});

test.each([
  ['a stated length', `content-length: ${2 ** 30}`, ''],
  ['chunks', 'transfer-encoding: chunked', `${(2 ** 25).toString(16)}\r\n${'x'.repeat(2 ** 24 + 1)}`],
])('refuses a body past the limit by %s, and hangs up', async (_, header, body) => {
  const { hub, subscribe, pings } = await pushRig();
  await subscribe();
  const { port, pathname } = new URL(hub.requests[0].callback);
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.write(`POST ${pathname} HTTP/1.1\r\nhost: a\r\nx-hub-signature: sha1=00\r\n${header}\r\n\r\n${body}`);
  expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 413/);
  await once(socket, 'close');
  expect(pings).toEqual(['too-large']);
});

test('a hub that hangs up in the middle of a ping does no harm', async () => {
  const { hub, subscribe, pings, front } = await pushRig();
  await subscribe();
  const { port, pathname } = new URL(hub.requests[0].callback);
  const socket = connect(port, '127.0.0.1');
  socket.write(`POST ${pathname} HTTP/1.1\r\nhost: a\r\nx-hub-signature: sha1=00\r\ncontent-length: 9\r\n\r\nhalf`);
  await until(() => front.requests.length === 2);
  socket.destroy();
  expect([await hub.ping(), pings]).toEqual([202, ['accepted']]);
});

test('without push, the handler answers 404 and no hub is asked', async () => {
  const { hub, start, status, front } = await pushRig({ push: undefined });
  await start();
  expect([(await fetch(front.url('/websub/a'))).status, status(), hub.requests]).toEqual([404, null, []]);
});

test('a callback gives its feed back, hides it, and opens with no other secret or name', () => {
  const options = { url: 'https://rss.example/websub', secret: SECRET };
  const [ours, ...others] = [
    new Callbacks('a', options),
    new Callbacks('b', options),
    new Callbacks('a', { ...options, secret: `${SECRET}!` }),
  ];
  const property = fc.property(
    fc.string({ unit: 'grapheme', minLength: 8 }),
    fc.webUrl({ withQueryParameters: true }),
    (key, topic) => {
      const hub = { url: 'https://hub.example/', topic };
      const url = ours.urlOf(key, hub);
      const callback = ours.open(url);
      expect(callback).toMatchObject({ key, id: ours.idOf(key, hub) });
      expect([callback.isFor(topic), callback.isFor(`${topic}x`)]).toEqual([true, false]);
      expect(Buffer.from(url.split('/').at(-1), 'base64url').includes(key)).toBe(false);
      expect(others.map((other) => other.open(url))).toEqual([undefined, undefined]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});
