import { describe, expect, test, vi } from 'vitest';
import { feedOf, serve } from '../support/feeds.js';
import { gate, next, rig, until } from './rig.js';

const never = () => undefined;

describe('start and stop', () => {
  test('a failed start closes what it opened, names the cause, and can be tried again', async () => {
    const { open, store, sink } = await rig({ '/feed': feedOf('a') });
    Object.assign(sink, { open: vi.fn(), close: vi.fn() });
    const cause = new Error('no such table');
    vi.spyOn(store, 'load').mockRejectedValueOnce(cause);
    const source = open();
    await expect(source.start()).rejects.toMatchObject({ code: 'store', cause });
    expect(sink.close).toHaveBeenCalledOnce();
    await source.start();
    expect((await next(source, 'item')).value.id).toBe('a');
  });

  test('stop() during start() closes the adapter once it has opened, and nothing is polled', async () => {
    const { open, sink, requests } = await rig();
    const opening = gate();
    Object.assign(sink, { open: () => opening.opened, close: vi.fn() });
    const source = open();
    const calls = [source.start(), source.stop(), source[Symbol.asyncDispose]()];
    opening.open();
    await Promise.all(calls);
    expect([sink.close.mock.calls.length, requests]).toEqual([1, []]);
    await expect(source.start()).rejects.toMatchObject({ code: 'stopped' });
  });

  test('stop() aborts a fetch without calling it a failure', async () => {
    const { open, requests, events } = await rig({ '/feed': never });
    const source = open();
    const polling = source.pollOnce();
    await until(() => requests.length === 1);
    await source.stop();
    expect([await polling, events.feedError]).toMatchObject([[{ status: 'deferred' }], []]);
  });

  test('stop() lets a commit finish', async () => {
    const { open, store, events } = await rig({ '/feed': feedOf('a') });
    let stopping;
    const write = async () => {
      stopping = source.stop();
      await new Promise((resolve) => setTimeout(resolve, 50));
    };
    const source = open({ sink: { write } });
    await source.start();
    await until(() => stopping !== undefined);
    await stopping;
    expect([store.values.size, events.item.length]).toEqual([1, 1]);
  });

  test('stop() gives up on a commit after stopTimeoutMs, and saves nothing later', async () => {
    const { open, saves } = await rig({ '/feed': feedOf('a') });
    const writing = gate();
    const write = vi.fn(() => writing.opened);
    const source = open({ sink: { write }, stopTimeoutMs: 20 });
    const polling = source.pollOnce();
    await until(() => write.mock.calls.length === 1);
    await source.stop();
    expect(write.mock.calls[0][1].signal.aborted).toBe(true);
    writing.open();
    await polling;
    // The source has stopped waiting for the write, so nothing of its own tells when a save would have followed.
    await write.mock.results[0].value;
    await new Promise((resolve) => setImmediate(resolve));
    expect(saves).not.toHaveBeenCalled();
  });

  test('overlapping calls of pollOnce() take turns', async () => {
    const { open } = await rig({ '/feed': feedOf('a') });
    const source = open();
    const rounds = await Promise.all([source.pollOnce(), source.pollOnce(), source.pollOnce()]);
    expect(rounds.flat().map(({ emitted }) => emitted)).toEqual([1, 0, 0]);
  });
});

describe('changing feeds while running', () => {
  test('an added feed is polled at once, and a removed one keeps its state unless told otherwise', async () => {
    const { open, url, fresh, store } = await rig({ '/feed': feedOf('a') });
    const source = open({ feeds: [] });
    await source.start();
    const add = async () => {
      source.addFeed(url('/feed?token=hunter22'));
      await next(source, 'poll');
      return fresh();
    };
    expect(await add()).toEqual(['a']);
    expect(() => source.addFeed(url())).toThrow(/duplicate/);
    await source.removeFeed(url('/feed?token=hunter22'));
    expect(await add()).toEqual([]);
    await source.removeFeed(url(), { forget: true });
    expect([store.values.size, source.status().feeds]).toEqual([0, []]);
    expect(await add()).toEqual(['a']);
    await expect(source.pause(url('/private/hunter22'))).rejects.toThrow(/^No single feed.*127.0.0.1:\d+$/);
  });

  test.each(['pause', 'removeFeed'])('%s in the middle of a fetch writes nothing', async (method) => {
    const reply = gate();
    const { open, url, requests, sink } = await rig({ '/feed': () => reply.opened });
    const source = open();
    const polling = source.pollOnce();
    await until(() => requests.length === 1);
    await source[method](url());
    reply.open(feedOf('a'));
    expect([await polling, sink.records]).toMatchObject([[{ status: 'deferred' }], []]);
  });

  test.each([
    ['pause and resume', (source, url) => [source.pause(url), source.resume(url)], ['a']],
    ['remove and add', (source, url) => [source.removeFeed(url), source.addFeed(url)], ['a']],
    ['reset', (source, url) => [source.resetFeed(url)], ['a', 'a']],
  ])('%s in the middle of a commit', async (_, act, expected) => {
    const { open, url, sink, fresh, requests } = await rig({ '/feed': feedOf('a') });
    const { write } = sink;
    let acting;
    vi.spyOn(sink, 'write').mockImplementationOnce(async (records) => {
      acting = act(source, url());
      await new Promise((resolve) => setTimeout(resolve, 30));
      return write(records);
    });
    const source = open();
    await source.start();
    await until(() => requests.length === 2);
    await Promise.all(acting);
    await source.pollOnce();
    expect(fresh()).toEqual(expected);
  });

  test('pausing the source also pauses feeds added later', async () => {
    const { open, url, events } = await rig({ '*': feedOf('a') });
    const source = open();
    await source.pause();
    await source.start();
    source.addFeed(url('/other'));
    expect((await source.pollOnce()).map(({ status }) => status)).toEqual(['deferred', 'deferred']);
    source.resume();
    await until(() => events.item.length === 2);
  });
});

test('fixed tasks poll each feed once between them, and another count sends nothing again', async () => {
  const { poll, url, events } = await rig({ '*': ({ url }) => feedOf([url]) });
  const paths = Array.from({ length: 20 }, (_, n) => `/${n}`);
  const round = async (count) => {
    const sent = [];
    for (let index = 0; index < count; index++) {
      sent.push(...(await poll(undefined, { feeds: paths.map((path) => url(path)), tasks: { index, count } })));
    }
    return sent;
  };
  expect((await round(3)).sort()).toEqual(paths.toSorted());
  expect(events.assignment.flatMap(({ feeds }) => feeds)).toHaveLength(20);
  expect(await round(2)).toEqual([]);
  expect(events.poll).toHaveLength(40);
});

test('status tells a quiet feed from a broken one, in plain data', async () => {
  const { open, url, routes } = await rig({ '/feed': feedOf('a'), '/broken': { status: 500 } });
  const source = open({ feeds: [url(), { id: 'b', url: url('/broken') }] });
  expect(source.status().health).toBe('down');
  await source.start();
  await source.pollOnce();
  const time = expect.stringMatching(/^\d{4}-.*Z$/);
  const status = source.status();
  expect(JSON.parse(JSON.stringify(status))).toEqual(status);
  expect(status).toMatchObject({
    health: 'degraded',
    feeds: [
      { url: url(), lastSuccessAt: time, lastItemAt: time, nextPollAt: time, consecutiveFailures: 0, lastError: null },
      { id: 'b', lastSuccessAt: null, lastItemAt: null, nextPollAt: time, lastError: { code: 'http' } },
    ],
  });
  routes['/broken'] = feedOf('');
  await source.pollOnce();
  expect(source.status()).toMatchObject({ health: 'up', feeds: [{}, { consecutiveFailures: 0, lastError: null }] });
});

describe('manners', () => {
  test('a crowded, slow host delays no other', async () => {
    const slow = await serve({ '*': never });
    const { open, url } = await rig({ '/feed': feedOf('a') });
    const feeds = [...Array.from({ length: 50 }, (_, n) => slow.url(`/${n}`)), url()];
    const source = open({ feeds, concurrency: 5 });
    await source.start();
    await next(source, 'item');
    await until(() => slow.requests.length >= 4);
    expect(slow.requests).toHaveLength(4);
  });

  test('a failing feed recovers by itself', async () => {
    const { open, requests, events } = await rig({
      '/feed': () => (requests.length < 3 ? { status: 500 } : feedOf('a')),
    });
    const source = open({ pollIntervalMs: 0 });
    await source.start();
    await next(source, 'item');
    expect(events.feedError).toHaveLength(2);
  });

  test('Retry-After holds the whole host, across a restart, and then ends', async () => {
    const { open, poll, url, requests, events, routes } = await rig({
      '*': { status: 503, headers: { 'retry-after': '2' } },
    });
    const config = { feeds: [url('/1'), url('/2'), url('/3')], concurrencyPerHost: 1 };
    await poll(undefined, config);
    await poll(undefined, { ...config, feeds: config.feeds.toReversed() });
    expect(events.poll.filter(({ status }) => status === 'deferred')).toHaveLength(5);
    expect(requests).toHaveLength(1);
    routes['*'] = feedOf('a');
    await open(config).start();
    await until(() => events.item.length === 3);
  });

  test('only 410 retires a feed, for good, until it is resumed by name', async () => {
    const { open, poll, url, requests, events, routes, fresh } = await rig();
    for (const status of [404, 410, 200]) await poll({ status, body: feedOf('a') });
    expect([requests.length, events.warning.map(({ code }) => code)]).toEqual([2, ['gone']]);
    const source = open();
    await source.start();
    expect(source.status()).toMatchObject({ health: 'degraded', feeds: [{ state: 'gone', nextPollAt: null }] });
    source.resume(url());
    await next(source, 'poll');
    await source.stop();
    routes['/feed'] = feedOf('ba');
    expect([fresh(), await poll()]).toEqual([['a'], ['b']]);
  });

  test('a permanent redirect is reported once and keeps the state', async () => {
    const { open, poll, url, events, routes, fresh } = await rig({ '/new': feedOf('ba') });
    await poll(feedOf('a'));
    routes['/feed'] = { status: 301, headers: { location: '/new?token=hunter22' } };
    const source = open();
    await source.pollOnce();
    await source.pollOnce();
    expect(fresh()).toEqual(['b']);
    expect(events.warning).toMatchObject([{ code: 'moved', message: expect.stringContaining(`${url('/new')}. `) }]);
  });

  test('a cron feed is polled on its schedule', async () => {
    const { open } = await rig({ '*': feedOf('a') });
    const source = open({ schedule: '* * * * * *' });
    await source.start();
    expect(source.status().feeds[0].nextPollAt).toMatch(/\.000Z$/);
    await next(source, 'poll');
    expect((await next(source, 'poll')).status).toBe('unchanged');
  });

  test('second polls are spread over a whole interval', async () => {
    const { open, url, events } = await rig({ '*': feedOf('a') });
    const feeds = Array.from({ length: 100 }, (_, n) => url(`/${n}`));
    const source = open({ feeds: feeds.slice(0, 50), pollIntervalMs: 1e6 });
    await source.start();
    for (const feed of feeds.slice(50)) source.addFeed(feed);
    await until(() => events.poll.length === 100);
    const tenths = new Array(10).fill(0);
    for (const { nextPollAt, lastSuccessAt } of source.status().feeds) {
      tenths[Math.floor((Date.parse(nextPollAt) - Date.parse(lastSuccessAt)) / 1e5) - 5]++;
    }
    for (const count of tenths) expect(Math.abs(count - 10)).toBeLessThanOrEqual(2);
  });

  test.each([
    ['ttl', { body: feedOf('a', '<ttl>30</ttl>') }],
    ['Cache-Control', { body: feedOf('a'), headers: { 'cache-control': 'max-age=1800' } }],
  ])('an adaptive interval follows %s', async (_, reply) => {
    const { open } = await rig({ '/feed': reply });
    const source = open({ adaptive: { minMs: 1000, maxMs: 3_600_000 } });
    await source.start();
    await next(source, 'poll');
    const [{ nextPollAt, lastSuccessAt }] = source.status().feeds;
    expect(Date.parse(nextPollAt) - Date.parse(lastSuccessAt)).toBe(1_800_000);
  });
});

test.each(['open', 'load', 'save'])('a store that hangs in %s() keeps nobody waiting after stop()', async (method) => {
  const { open, store } = await rig({ '/feed': feedOf('a') });
  const hang = vi.fn(() => new Promise(never));
  const offsetStore = { ...store, close: vi.fn(), [method]: hang };
  const source = open({ offsetStore, stopTimeoutMs: 20 });
  const polling = source.pollOnce();
  await until(() => hang.mock.calls.length === 1);
  await Promise.all([source.pause(), source.stop(), polling]);
  expect(offsetStore.close).toHaveBeenCalledTimes(method === 'open' ? 0 : 1);
});

test('a feed is not mistaken for one that differs in a secret, and two resets share one deletion', async () => {
  const { open, url, saves } = await rig({ '/feed': feedOf('a') });
  const source = open({ feeds: [url('/feed?key=sport')] });
  await expect(source.pause(url('/feed?key=arts'))).rejects.toMatchObject({ code: 'config' });
  await source.removeFeed(url('/feed?key=arts'));
  await Promise.all([source.resetFeed(url()), source.resetFeed(url('/feed?key=sport'))]);
  expect(saves).toHaveBeenCalledOnce();
});

test('a reset holds although a poll is waiting behind the one that it calls off', async () => {
  const reply = gate();
  const { open, url, poll, fresh, requests } = await rig({ '/slow': () => reply.opened });
  await poll(feedOf('a'));
  const source = open({ feeds: [url('/slow')], concurrency: 1 });
  await source.start();
  await until(() => requests.length === 2);
  source.addFeed(url());
  const rounds = [source.pollOnce(), source.pollOnce()];
  await new Promise((resolve) => setTimeout(resolve, 50));
  await source.resetFeed(url());
  reply.open(feedOf(''));
  await Promise.all(rounds);
  await source.pollOnce();
  expect(fresh()).toEqual(['a']);
});

test('a poll that had to queue moves its next one, by more the later it began', async () => {
  const { open, url } = await rig({ '*': () => new Promise((reply) => setTimeout(reply, 20, feedOf('a'))) });
  const source = open({ feeds: Array.from({ length: 25 }, (_, n) => url(`/${n}`)), concurrencyPerHost: 1 });
  const polls = [];
  source.on('poll', (_, stats) => polls.push(stats));
  await source.start();
  await until(() => polls.length === 25);
  await source.pollOnce();
  const moves = polls.slice(25).map(({ lagMs, nextPollInMs }) => ({ lagMs, ms: Math.abs(nextPollInMs - 60_000) }));
  expect(moves.filter(({ lagMs, ms }) => ms > (lagMs > 100 ? Math.min(30_000, 10 * lagMs) : 0))).toEqual([]);
  expect(moves.filter(({ ms }) => ms > 500).length).toBeGreaterThan(5);
});
