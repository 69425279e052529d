import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { feedOf, item, rss, serve } from '../support/feeds.js';
import { runs } from '../support/runs.js';
import { gate, next, rig, until } from './rig.js';

const MIB = 2 ** 20;
const range = (count) => Array.from({ length: count }, (_, n) => n);
const never = () => new Promise(() => {});

/** A feed of three items that gains one with each request, up to `last`. */
function rolling(last, text = '') {
  const feed = () => {
    feed.newest = Math.min(last, feed.newest + 1);
    const shown = range(3).map((age) => feed.newest - age);
    return rss(
      shown.map((n) => (n > 0 ? item(n, `<title>${n}</title><description>${text}</description>`) : '')).join(''),
    );
  };
  feed.newest = 0;
  return feed;
}
const upTo = (last) => range(last).map((n) => String(n + 1));

/** Has an adapter's method fail, or hang, until the returned function is called. */
function breakDown(adapter, method, how = 'fails') {
  const working = adapter[method].getMockImplementation?.() ?? adapter[method];
  const back = gate();
  let broken = true;
  adapter[method] = async (...values) => {
    if (broken && how === 'fails') throw new Error('down');
    await back.opened;
    return working.apply(adapter, values);
  };
  return () => {
    broken = false;
    back.open();
  };
}

describe('during an outage', () => {
  test.each([
    ['the sink fails', 'sink', 'write', 'fails'],
    ['the sink hangs', 'sink', 'write', 'hangs'],
    ['the store fails', 'store', 'save', 'fails'],
  ])('polling goes on when %s, and all arrives once and in order', async (_, side, method, how) => {
    const feed = rolling(30);
    const site = await rig({ '/feed': feed });
    const repair = breakDown(site[side], method, how);
    const source = site.open({ pollIntervalMs: 0, health: { timeoutMs: 10 } });
    await source.start();
    await until(() => source.status().buffer.records === 30 && source.status().health === 'down');
    const { buffer, feeds } = source.status();
    expect(feeds).toMatchObject([{ buffered: 30, sent: 0, lastHttpStatus: 200 }]);
    expect(buffer.bytes).toBeGreaterThan(30 * 500);
    expect(site.events.item).toEqual([]);

    repair();
    await until(() => site.events.item.length === 30);
    await source.stop();
    expect([site.fresh(), site.events.gap]).toEqual([upTo(30), []]);
    expect(site.events.poll.reduce((sum, { emitted }) => sum + emitted, 0)).toBe(30);
    expect(source.status()).toMatchObject({ buffer: { records: 0 }, feeds: [{ buffered: 0, sent: 30 }] });
    expect(await site.poll()).toEqual([]);
  });

  test('what a failed pollOnce() found goes out with the next', async () => {
    const { open, sink, fresh } = await rig({ '/feed': rolling(10) });
    const repair = breakDown(sink, 'write');
    const source = open();
    for (let n = 0; n < 9; n++) await expect(source.pollOnce()).rejects.toMatchObject({ code: 'sink' });
    repair();
    expect(await source.pollOnce()).toMatchObject([{ status: 'changed', emitted: 10 }]);
    expect(fresh()).toEqual(upTo(10));
  });

  test('a paused feed keeps what it holds, and writes it only when resumed', async () => {
    const { open, sink, fresh, url } = await rig({ '/feed': rolling(10), '/other': feedOf('x') });
    const repair = breakDown(sink, 'write');
    const source = open({ pollIntervalMs: 0 });
    await source.start();
    await until(() => source.status().buffer.records === 10);
    await source.pause(url());
    repair();
    source.addFeed(url('/other'));
    await source.pollOnce();
    expect(fresh()).toEqual(['x']);
    source.resume(url());
    await source.pollOnce();
    expect(fresh()).toEqual(upTo(10));
  });

  test('stop() keeps trying for stopTimeoutMs, and then says how much it could not write', async () => {
    const warnings = [];
    for (const repaired of [true, false]) {
      const { open, sink, fresh } = await rig({ '/feed': rolling(10) });
      const repair = breakDown(sink, 'write');
      const logger = { warn: (line) => warnings.push(line), error() {} };
      const source = open({ pollIntervalMs: 0, logger, stopTimeoutMs: repaired ? 30_000 : 100 });
      await source.start();
      await until(() => source.status().buffer.records === 10);
      const write = vi.spyOn(sink, 'write');
      const stopping = source.stop();
      if (repaired) await until(() => write.mock.calls.length > 2).then(repair);
      await stopping;
      expect(fresh()).toEqual(repaired ? upTo(10) : []);
    }
    expect(warnings.filter((line) => line.includes('unwritten'))).toEqual([expect.stringContaining('with 10 ')]);
  });

  test('`stopped` carries an error with the number of records that were dropped, and none if all were written', async () => {
    const errors = [];
    for (const broken of [true, false]) {
      const { open, sink } = await rig({ '/feed': feedOf('cba') });
      const repair = breakDown(sink, 'write');
      const source = open().on('stopped', (error) => errors.push(error));
      await expect(source.pollOnce()).rejects.toThrow('down');
      if (!broken) repair();
      await source.stop();
    }
    expect(errors).toMatchObject([{ code: 'sink', message: expect.stringContaining('3 unwritten') }, undefined]);
  });

  test.each(['fails', 'hangs'])('a failed transform is tried again at each poll while the sink %s', async (how) => {
    const { open, sink, events, fresh } = await rig({ '/feed': rolling(10) });
    const repair = breakDown(sink, 'write', how);
    let tries = 0;
    const transform = (record) =>
      record.value.title === '2' && ++tries < 3 ? Promise.reject(new Error('no')) : record;
    const source = open({ transform, pollIntervalMs: 20 });
    await source.start();
    await until(() => source.status().buffer.records === 10);
    repair();
    await until(() => events.item.length === 10);
    expect([fresh().sort((a, b) => a - b), tries, events.skipped]).toEqual([upTo(10), 3, []]);
  });

  test('stop() writes what a failed pollOnce() kept', async () => {
    const { open, sink, fresh } = await rig({ '/feed': feedOf('a') });
    const repair = breakDown(sink, 'write');
    const source = open();
    await expect(source.pollOnce()).rejects.toThrow('down');
    repair();
    await source.stop();
    expect(fresh()).toEqual(['a']);
  });

  test('removing a feed says how much it held', async () => {
    const { open, sink, url } = await rig({ '/feed': feedOf('ab') });
    breakDown(sink, 'write');
    const warn = vi.fn();
    const source = open({ logger: { warn, error() {} } });
    await expect(source.pollOnce()).rejects.toThrow('down');
    await source.removeFeed(url());
    expect(warn).toHaveBeenLastCalledWith(`Dropped 2 unwritten records of ${url()}, which was removed`);
    expect(source.status().buffer).toMatchObject({ records: 0, bytes: 0 });
  });

  test('a commit of state alone does not pass for the end of it', async () => {
    const { open, sink, url, saves, events } = await rig({ '/feed': feedOf('a'), '*': feedOf('') });
    breakDown(sink, 'write');
    const source = open({ stopTimeoutMs: 1 });
    await source.start();
    await next(source, 'deliveryError');
    source.addFeed(url('/empty'));
    await until(() => saves.mock.calls.length === 1 && events.poll.length === 1);
    await next(source, 'deliveryError');
    expect(events.health).toEqual(['up', 'down']);
  });

  test('what is held is deduped again if another process has written the feed meanwhile', async () => {
    const feed = rolling(10);
    const { open, poll, sink, fresh, events } = await rig({ '/feed': feed });
    const own = { write: (records) => sink.write(records) };
    const repair = breakDown(own, 'write');
    const source = open({ sink: own });
    for (let n = 0; n < 9; n++) await expect(source.pollOnce()).rejects.toThrow('down');
    expect(await poll()).toEqual(['8', '9', '10']);
    repair();
    await source.pollOnce();
    expect([fresh(), events.item.length]).toEqual([upTo(7), 10]);
    expect(await poll()).toEqual([]);
  });

  test('an edit of a held item follows it', async () => {
    const titled = (title) => rss(item('a', `<title>${title}</title>`));
    const { open, sink, routes } = await rig({ '/feed': titled('One') });
    const repair = breakDown(sink, 'write');
    const source = open();
    await expect(source.pollOnce()).rejects.toThrow('down');
    routes['/feed'] = titled('Two');
    await expect(source.pollOnce()).rejects.toThrow('down');
    repair();
    await source.pollOnce();
    expect(sink.records.map(({ value, headers }) => `${headers['rss.change']} ${value.title}`)).toEqual([
      'new One',
      'updated Two',
    ]);
  });

  test.each([[[]], [(record) => record]])(
    'many versions of one item share a commit (transform: %o)',
    async (transform) => {
      let version = 0;
      const { open, sink, events } = await rig({
        '/feed': () => rss(item('a', `<title>${Math.min(++version, 20)}</title>`)),
      });
      const repair = breakDown(sink, 'write');
      const source = open({ transform });
      for (let n = 0; n < 20; n++) await expect(source.pollOnce()).rejects.toThrow('down');
      const commits = [];
      source.on('commit', ({ records }) => commits.push(records));
      repair();
      await source.pollOnce();
      expect([commits, events.item.map(({ value }) => value.title)]).toEqual([[20], upTo(20)]);
    },
  );

  test('a commit whose answer was lost is reported once the store shows it', async () => {
    const { open, store, saves } = await rig({ '/feed': feedOf('ba') });
    saves.mockImplementationOnce(async (changes) => {
      for (const [key, value] of changes) store.values.set(key, value);
      throw new Error('timed out');
    });
    const source = open();
    await source.start();
    expect(await next(source, 'commit')).toMatchObject({ records: 2, feeds: 1 });
  });

  test('any run of failures, lost answers and restarts after a commit delivers each item once, in order', async () => {
    const steps = fc.array(fc.constantFrom('works', 'sink fails', 'store fails', 'answer lost', 'load fails'), {
      maxLength: 12,
    });
    const server = await serve();
    const { open } = await rig();
    await fc.assert(
      fc.asyncProperty(steps, async (faults) => {
        const [written, values] = [[], new Map()];
        let fault;
        const failIf = (when) => fault === when && Promise.reject(new Error(when));
        const sink = { write: async (records) => failIf('sink fails') || void written.push(...records) };
        const offsetStore = {
          load: async () => failIf('load fails') || values,
          save: async (changes) => {
            await failIf('store fails');
            for (const [key, value] of changes) values.set(key, value);
            await failIf('answer lost');
          },
        };
        server.routes['/feed'] = rolling(Infinity);
        const config = { feeds: [server.url()], sink, offsetStore };
        let source = open(config);
        for (fault of ['works', ...faults, 'works']) {
          await source.pollOnce().catch((error) => expect(error.message).toContain(fault));
          if (fault !== 'works' || written.length % 2) continue;
          await source.stop();
          source = open(config);
          await source.pollOnce();
        }
        await source.stop();
        expect(written.map(({ value }) => value.title)).toEqual(upTo(server.routes['/feed'].newest));
      }),
      { seed: 1, numRuns: runs(25) },
    );
  });
});

describe('maxBufferBytes', () => {
  test('past it fetching waits, without a time-out, and goes on once the sink does', async () => {
    const large = rss(item('a', `<description>${'x'.repeat(300_000)}</description>`));
    const { open, url, sink, requests } = await rig({ '*': large });
    const repair = breakDown(sink, 'write', 'hangs');
    const feeds = range(40).map((n) => url(`/${n}`));
    const source = open({ feeds, maxBufferBytes: 4 * MIB, http: { timeoutMs: 1500 } });
    const polling = source.pollOnce();
    await until(() => source.status().buffer.bytes > 3 * MIB);
    await new Promise((resolve) => setTimeout(resolve, 2000));
    expect(requests.length).toBeLessThan(20);
    expect(source.status().buffer.bytes).toBeLessThan(8 * MIB);
    repair();
    expect((await polling).map(({ emitted }) => emitted)).toEqual(feeds.map(() => 1));
    expect(source.status().buffer).toEqual({ records: 0, bytes: 0, maxBytes: 4 * MIB });
  });

  test('a small feed passes large ones that wait for room, also on their host', async () => {
    const size = 5 * MIB;
    const headers = { 'content-length': size };
    // The large documents never end, so their room is never given back.
    const large = (_, response) => void response.writeHead(200, headers).write('<rss>');
    const { open, url } = await rig({ '/feed': feedOf('a'), '*': large });
    const source = open({ feeds: [...range(6).map((n) => url(`/${n}`)), url()], maxBufferBytes: 8 * MIB });
    await source.start();
    expect((await next(source, 'item')).value.id).toBe('a');
  });

  test('pollOnce() rejects when an outage has filled it, and nothing is lost', async () => {
    const large = rss(item('a', `<description>${'x'.repeat(100_000)}</description>`));
    const { open, url, sink } = await rig({ '*': large });
    const repair = breakDown(sink, 'write');
    const source = open({ feeds: range(20).map((n) => url(`/${n}`)), maxBufferBytes: MIB });
    for (let n = 0; n < 3; n++) await expect(source.pollOnce()).rejects.toThrow('down');
    expect(source.status().buffer.bytes).toBeLessThan(3 * MIB);
    repair();
    await source.pollOnce();
    expect(sink.records).toHaveLength(20);
  });

  test('feeds that the sink never takes cannot fill it and stop the others', async () => {
    const routes = { '/good': feedOf('a'), '/bad': rolling(Infinity, 'x'.repeat(20_000)) };
    const { open, url, sink, events } = await rig(routes);
    const write = (records) =>
      records.some(({ value }) => value.content) ? Promise.reject(new Error('no')) : sink.write(records);
    const source = open({
      feeds: [url('/bad')],
      sink: { write },
      pollIntervalMs: 0,
      maxBufferBytes: MIB,
      stopTimeoutMs: 1,
    });
    await source.start();
    await until(() => source.status().buffer.bytes > MIB);
    source.addFeed(url('/good'));
    await until(() => events.item.length === 1);
    expect(source.status().feeds[0].lastError).toMatchObject({ code: 'sink' });
  });

  test("nor stop another feed's transform", async () => {
    const routes = { '/good': feedOf(''), '/bad': rolling(Infinity, 'x'.repeat(20_000)) };
    const { open, url, sink, events } = await rig(routes);
    const write = (records) =>
      records.every(({ value }) => value.id === 'a') ? sink.write(records) : Promise.reject(new Error('no'));
    const feeds = [url('/bad'), url('/good')];
    const config = { feeds, sink: { write }, pollIntervalMs: 5, maxBufferBytes: MIB, stopTimeoutMs: 1 };
    const source = open({ ...config, transform: (record) => record });
    await source.start();
    await until(() => source.status().buffer.bytes > MIB);
    routes['/good'] = rss(item('a', `<description>${'y '.repeat(20_000)}</description>`));
    await until(() => events.item.length > 0);
    expect(events.item.map(({ value }) => value.id)).toEqual(['a']);
  });

  test('nor can a paused feed, which finds its items again', async () => {
    const large = rss(item('a', `<title>a</title><description>${'x'.repeat(MIB)}</description>`));
    const { open, url, sink, fresh } = await rig({
      '/feed': large,
      '/other': large.replace('>a</title>', '>b</title>'),
    });
    const repair = breakDown(sink, 'write');
    const source = open({ maxBufferBytes: MIB });
    await expect(source.pollOnce()).rejects.toThrow('down');
    await source.pause(url());
    repair();
    source.addFeed(url('/other'));
    await source.pollOnce();
    source.resume(url());
    await source.pollOnce();
    expect(fresh()).toEqual(['b', 'a']);
  });
});

test.each(['paused', 'failing'])('a %s feed does not keep the room for one large document', async (how) => {
  const large = (name) => rss(item(name, `<title>${name}</title><description>${'x'.repeat(MIB)}</description>`));
  const { open, url, sink, routes, events } = await rig({ '/feed': large('a'), '/other': large('b') });
  const write = (records) =>
    records.every(({ value }) => value.id === 'b') ? sink.write(records) : Promise.reject(new Error('no'));
  const source = open({ sink: { write }, pollIntervalMs: 50, maxBufferBytes: MIB, stopTimeoutMs: 1 });
  await source.start();
  await until(() => source.status().buffer.records === 1);
  routes['/feed'] = feedOf('c');
  await until(() => source.status().buffer.records === 2);
  if (how === 'paused') await source.pause(url());
  source.addFeed(url('/other'));
  await until(() => events.item.length > 0);
  expect(events.item.map(({ value }) => value.id)).toEqual(['b']);
});

test.each([10, 5])('with every %ith feed refused by the sink, one pollOnce() writes all the others', async (nth) => {
  const { open, url, sink } = await rig({ '*': (request) => feedOf([request.url]) });
  const isRefused = ({ value }) => value.id.slice(1) % nth === 0;
  const write = async (records) => {
    await new Promise((resolve) => setTimeout(resolve, 20));
    if (records.some(isRefused)) throw new Error('no');
    await sink.write(records);
  };
  const source = open({ feeds: range(100).map((n) => url(`/${n}`)), sink: { write } });
  await expect(source.pollOnce()).rejects.toThrow('no');
  expect(sink.records).toHaveLength(100 - 100 / nth);
});

test('pollOnce() does not try each feed alone on a sink that takes none', async () => {
  const { open, url } = await rig({ '*': feedOf('a') });
  const all = gate();
  const timeOut = () => new Promise((_, reject) => setTimeout(reject, 50, new Error('down')));
  const write = vi.fn(() => all.opened.then(timeOut));
  const source = open({ feeds: range(200).map((n) => url(`/${n}`)), sink: { write } });
  const polling = source.pollOnce();
  await until(() => source.status().buffer.records === 200).then(all.open);
  await expect(polling).rejects.toThrow('down');
  expect(write.mock.calls.length).toBeLessThan(40);
});

test('a commit that always fails at its size is split', async () => {
  const ids = range(40).map(String);
  const text = `<description>${'x'.repeat(20_000)}</description>`;
  const { open, sink, events } = await rig({
    '/feed': rss(
      ids
        .toReversed()
        .map((id) => item(id, text))
        .join(''),
    ),
  });
  const write = (records) => (records.length > 10 ? Promise.reject(new Error('timed out')) : sink.write(records));
  await open({ sink: { write } }).start();
  await until(() => events.item.length === 40);
  expect(sink.records.map(({ value }) => value.id)).toEqual(ids);
});

describe('pollOnce() rejects', () => {
  test.each([
    ['sink', 'open'],
    ['sink', 'write'],
    ['store', 'open'],
    ['store', 'load'],
    ['store', 'save'],
  ])('when the %s never answers %s(), each time', async (side, method) => {
    const site = await rig({ '/feed': feedOf('a') });
    site[side][method] = never;
    const source = site.open({ health: { timeoutMs: 10 }, stopTimeoutMs: 10 });
    for (let n = 0; n < 2; n++) await expect(source.pollOnce()).rejects.toThrow('has taken over 30 ms');
  });
});

describe('while a call hangs', () => {
  const quick = { health: { timeoutMs: 10 }, stopTimeoutMs: 10 };

  test.each([
    ['resetFeed', (source, url) => source.resetFeed(url)],
    ['forgetting a feed', (source, url) => source.removeFeed(url, { forget: true })],
  ])('%s rejects, whether it came before the report or after', async (_, call) => {
    const { open, url } = await rig({ '/feed': feedOf('a') });
    const write = vi.fn(never);
    const source = open({ sink: { write }, health: { timeoutMs: 100 }, stopTimeoutMs: 10 });
    await source.start();
    await until(() => write.mock.calls.length > 0);
    for (let n = 0; n < 2; n++) await expect(call(source, url())).rejects.toThrow('has taken over 300 ms');
  });

  test('start() says why it waits', async () => {
    const { open, store } = await rig();
    store.load = never;
    const warn = vi.fn();
    void open({ ...quick, logger: { warn, error() {} } }).start();
    await until(() => warn.mock.calls.length > 0);
    expect(warn).toHaveBeenCalledWith('Loading state has taken over 30 ms');
  });

  test('stop() leaves no timer', async () => {
    const { open } = await rig();
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const source = open({ sink: { write: never, open: never }, stopTimeoutMs: 10 });
    const calls = [source.start(), source.stop()];
    await vi.advanceTimersByTimeAsync(100);
    await Promise.all(calls);
    expect(vi.getTimerCount()).toBe(0);
  });
});

test('with fake timers, a retry follows when they are advanced', async () => {
  const { open, sink, fresh } = await rig({ '/feed': feedOf('a') });
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  vi.spyOn(sink, 'write').mockRejectedValueOnce(new Error('down'));
  const source = open();
  await source.start();
  const failed = next(source, 'deliveryError');
  vi.advanceTimersByTime(0);
  await failed;
  const written = next(source, 'item');
  await vi.advanceTimersByTimeAsync(100);
  await written;
  expect(fresh()).toEqual(['a']);
});
