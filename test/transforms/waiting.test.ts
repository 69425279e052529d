import { setTimeout as sleep } from 'node:timers/promises';
import promClient from 'prom-client';
import { expect, test, vi } from 'vitest';
import { collectMetrics } from '../../src/ops/index.js';
import { DAY, MINUTE } from '../../src/runtime/clock.js';
import { createMemoryOffsetStore } from '../../src/testing/index.js';
import { gate, rig, setClock, until } from '../core/rig.js';
import { item, quiet, rss, serve } from '../support/feeds.js';

const STORY = '<p>The north pier, closed since the storms of March, opens again on Monday.</p>'.repeat(6);
const PAGE = { headers: { 'content-type': 'text/html' }, body: `<article>${STORY}</article>` };
const DOWN = { status: 503 };
const limited = (seconds) => ({ status: 429, headers: { 'retry-after': `${seconds}` } });
const linked = (path, teaser = 'Teaser') => item(path, `<link>${path}</link><description>${teaser}</description>`);
const feedTo = (...paths) => rss(paths.map((path) => linked(path)).join(''));
const many = (count) => Array.from({ length: count }, (_, n) => `/p${n}`);
const later = (ms) => vi.setSystemTime(Date.now() + ms);

async function site(routes, config = {}) {
  setClock('2026-03-02T09:00:00Z');
  const rigged = await rig({ '/feed': feedTo('/a'), '*': PAGE, ...routes }, { transform: 'fullArticle', ...config });
  const { sink, events, requests } = rigged;
  let taken = 0;
  /** The path and the outcome of each record since the last call. */
  function written() {
    const records = sink.records.slice(taken);
    taken = sink.records.length;
    return records.map(
      ({ value, headers }) => `${value.id} ${headers['rss.article.error'] ?? value.fullContent.includes(STORY)}`,
    );
  }
  async function pollAfter(source, ms) {
    later(ms);
    await source.pollOnce();
    return written();
  }
  function expectNoAlert(source) {
    expect([events.feedError, events.skipped, events.poll.filter(({ error }) => error)]).toEqual([[], [], []]);
    expect(events.health.map(({ health }) => health)).not.toContain('degraded');
    expect(source.status().feeds[0]).toMatchObject({ lastError: null, consecutiveFailures: 0, retrying: 0 });
  }
  /** What a process would find if this one crashed now. */
  async function crashedStore() {
    const store = createMemoryOffsetStore();
    for (const args of rigged.saves.mock.calls) await store.save(...args);
    return store;
  }
  const asked = (path) => requests.filter(({ url }) => url === path).length;
  return { ...rigged, written, pollAfter, expectNoAlert, crashedStore, asked };
}

test.for([
  ['408', { status: 408 }],
  ['429', { status: 429 }],
  ['502', { status: 502 }],
  ['a cut connection', (request) => void request.socket.destroy()],
])('after %s the item waits quietly, and later transforms run once', async ([, failure]) => {
  const after = vi.fn((record) => record);
  const { open, routes, pollAfter, expectNoAlert } = await site({ '/a': failure });
  const source = open({ transform: ['fullArticle', after] });
  expect([await pollAfter(source, 0), await pollAfter(source, 1000)]).toEqual([[], []]);
  expectNoAlert(source);
  routes['/a'] = PAGE;
  expect(await pollAfter(source, 5 * MINUTE)).toEqual(['/a true']);
  expect(after).toHaveBeenCalledOnce();
});

test('a new item holds up no other, and neither edits nor a crash prolong its wait', async () => {
  const { open, routes, pollAfter, expectNoAlert, crashedStore } = await site({
    '/feed': feedTo('/b', '/a'),
    '/a': DOWN,
  });
  const first = open();
  expect(await pollAfter(first, 0)).toEqual(['/b true']);
  routes['/feed'] = rss(linked('/b') + linked('/a', 'Edited'));
  expect(await pollAfter(first, 10 * MINUTE)).toEqual([]);
  const second = open({ offsetStore: await crashedStore() });
  expect(await pollAfter(second, 4 * MINUTE)).toEqual([]);
  expectNoAlert(second);
  expect(await pollAfter(second, MINUTE)).toEqual(['/a http-503']);
});

test('an edit waits for a day, also across a stop', async () => {
  const { open, routes, pollAfter, expectNoAlert } = await site();
  const first = open();
  await pollAfter(first, 0);
  Object.assign(routes, { '/feed': rss(linked('/a', 'Edited')), '/a': DOWN });
  await pollAfter(first, MINUTE);
  await first.stop();
  const second = open();
  expect(await pollAfter(second, DAY - 1)).toEqual([]);
  expectNoAlert(second);
  expect(await pollAfter(second, 1)).toEqual(['/a http-503']);
});

test.for([
  ['leaves the feed', feedTo('/b'), ['/a http-503', '/b true']],
  ['is in a feed that answers 410', { status: 410 }, ['/a http-503']],
])('an item that %s is written', async ([, document, expected]) => {
  const { open, routes, events, pollAfter } = await site({ '/a': DOWN });
  const source = open();
  await pollAfter(source, 0);
  routes['/feed'] = document;
  expect([(await pollAfter(source, MINUTE)).sort(), events.skipped]).toEqual([expected, []]);
});

test('a stop writes the item without another request, once', async () => {
  const { open, written, pollAfter, asked } = await site({ '/a': DOWN });
  const source = open();
  await pollAfter(source, 0);
  await source.stop();
  expect([written(), await pollAfter(open(), MINUTE), asked('/a')]).toEqual([['/a http-503'], [], 1]);
});

test('a stop does not wait for a retry that hangs', async () => {
  const { open, written, asked } = await site({ '/a': () => (asked('/a') > 1 ? undefined : DOWN) });
  const source = open();
  await source.pollOnce();
  const polled = source.pollOnce();
  await until(() => asked('/a') === 2);
  await Promise.all([source.stop(), polled]);
  expect(written()).toEqual(['/a http-503']);
});

test("retries that hang leave their host's other places to a new item", async () => {
  const { open, routes, sink, requests } = await site({ '/feed': feedTo(...many(6)), '*': DOWN, '/new': PAGE });
  const source = open();
  await source.pollOnce();
  const hanging = gate();
  routes['*'] = () => hanging.opened.then(() => DOWN);
  requests.length = 0;
  const polls = [source.pollOnce()];
  await until(() => requests.length >= 3);
  routes['/feed'] = feedTo('/new', ...many(6));
  polls.push(source.pollOnce());
  await until(() => sink.records.length === 1);
  expect(requests.filter(({ url }) => url.startsWith('/p'))).toHaveLength(2);
  hanging.open();
  await Promise.all(polls);
});

test('items that there is no room to keep are written, and the others wait', async () => {
  const document = rss(
    many(8)
      .map((path) => linked(path, 'word '.repeat(6000)))
      .join(''),
  );
  const { open, routes, pollAfter, expectNoAlert } = await site({ '/feed': document, '*': DOWN });
  const source = open({ maxBufferBytes: 2 ** 20 });
  const first = await pollAfter(source, 0);
  expect(first.length).toBeOneOf([3, 4, 5, 6, 7]);
  routes['/feed'] = feedTo('/other');
  const all = [...first, ...(await pollAfter(source, MINUTE))];
  expect(all.sort()).toEqual(many(8).map((path) => `${path} http-503`));
  expectNoAlert(source);
});

test("a page's pause holds for its host's pages and not its feeds, and a feed's holds for both", async () => {
  const other = await serve({ '/feed': limited(600), '/c': PAGE });
  const { open, routes, pollAfter, asked } = await site({ '/a': limited(600) });
  const source = open();
  await pollAfter(source, 0);
  await source.addFeed(other.url());
  await pollAfter(source, 0);
  Object.assign(routes, { '/feed': feedTo(other.url('/c'), '/b', '/a'), '/a': PAGE });
  expect(await pollAfter(source, MINUTE)).toEqual([]);
  expect([asked('/feed'), asked('/a'), asked('/b'), other.requests.length]).toEqual([3, 1, 0, 1]);
  await source.removeFeed(other.url());
  expect((await pollAfter(source, 10 * MINUTE)).sort()).toEqual(['/a true', '/b true', `${other.url('/c')} true`]);
});

test('pages are spaced out, and one short pause makes only its own item wait', async () => {
  const times = [];
  const page = () => (times.push(performance.now()) === 2 ? limited(1) : PAGE);
  const { open, sink } = await rig({ '/feed': feedTo(...many(8)), '*': page });
  const source = open({ transform: 'fullArticle' });
  const began = performance.now();
  await source.pollOnce();
  expect(times.at(-1) - began).toBeGreaterThan(6 * 125);
  expect(sink.records).toHaveLength(7);
  await source.pollOnce();
  expect(sink.records.filter(({ value }) => value.fullContent)).toHaveLength(8);
});

test('outcomes are counted once, and a host whose articles mostly fail is logged once', async () => {
  const warn = vi.fn();
  const routes = { '/feed': feedTo('/a', '/b', ...many(8)), '/a': DOWN, '/b': PAGE, '*': { status: 403 } };
  const { open, pollAfter, origin } = await site(routes, { logger: { ...quiet, warn } });
  const [source, registry] = [open(), new promClient.Registry()];
  collectMetrics(source, { promClient, registry });
  for (const ms of [0, MINUTE, 15 * MINUTE]) await pollAfter(source, ms);
  const { values } = await registry.getSingleMetric('rss_articles_total').get();
  const counts = values.flatMap(({ labels, value }) => (value ? [[labels.outcome, value]] : []));
  expect(Object.fromEntries(counts)).toEqual({ ok: 1, 'http-403': 8, 'http-503': 1 });
  expect(warn.mock.calls.map(([line]) => line)).toEqual([expect.stringContaining(new URL(origin).host)]);
});

test.for([{ transformTimeoutMs: 2000 }, { http: { timeoutMs: 2000 } }])(
  'a frozen process gives no time-out (%j)',
  async (config) => {
    const { open, routes, sink, events } = await rig({ '/feed': feedTo('/a'), '/a': PAGE, '/b': freezeOnce });
    let isFrozen = true;
    async function freezeOnce() {
      if (isFrozen) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500);
      isFrozen = false;
      return sleep(20, PAGE);
    }
    const transform = { fullArticle: { retryForMs: 0 } };
    // The thread's start must not use up the short time.
    await open({ transform }).pollOnce();
    routes['/feed'] = feedTo('/b', '/a');
    await open({ transform, ...config }).pollOnce();
    expect([sink.records.map(({ value }) => value.fullContent?.includes(STORY)), events.feedError]).toEqual([
      [true, true],
      [],
    ]);
  },
);
