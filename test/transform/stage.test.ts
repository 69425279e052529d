import { hash } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { createRssSource, RssSourceError } from '../../src/index.js';
import { gate, older, rig, setClock, until } from '../core/rig.js';
import { feedOf, item, rss } from '../support/feeds.js';

const HOUR = 3_600_000;
const MIB = 2 ** 20;
const titled = (id, title) => item(id, `<title>${title}</title>`);
const linked = (id, link, title = id) => item(id, `<title>${title}</title><link>${link}</link>`);
const kinds = (sink) => sink.records.map(({ value, headers }) => `${headers['rss.change']} ${value.title}`);
const row = (source) => source.status().feeds[0];
const never = () => new Promise(() => {});

/** A transform that fails on the titles in `broken`, and notes its calls. */
function failing(...titles) {
  const broken = new Set(titles);
  const calls = [];
  function transform(record) {
    calls.push(record.value.title);
    if (broken.has(record.value.title)) throw new Error('the model is down');
    return record;
  }
  return { broken, calls, transform };
}

/** Answers 304 while the document stays. */
const cached = (state) => (request) => {
  const etag = `"${hash('sha256', state.document)}"`;
  return request.headers['if-none-match'] === etag ? { status: 304 } : { headers: { etag }, body: state.document };
};

describe('a returned record', () => {
  test("is written as it is, the source's transforms first", async () => {
    const { open, url, sink, events } = await rig({ '/feed': feedOf('a') });
    const step = (name) => (record) => ({
      ...record,
      value: { ...record.value, by: `${record.value.by ?? ''}${name}` },
    });
    const last = async (record) => ({ ...record, topic: 'other', key: null, headers: { mine: 'yes' } });
    await open({ transform: [step(1), step(2)], feeds: [{ url: url(), transform: [step(3), last] }] }).pollOnce();
    const value = expect.objectContaining({ title: 'a', by: '123' });
    expect(sink.records).toEqual([{ topic: 'other', key: null, headers: { mine: 'yes' }, value }]);
    expect(events.item).toEqual(sink.records);
  });

  test('is made once, though its commit is tried again, and not anew for another transform', async () => {
    const { open, sink, poll, fresh } = await rig({ '/feed': feedOf('ba') });
    const { calls, transform } = failing();
    vi.spyOn(sink, 'write').mockRejectedValueOnce(new Error('down')).mockRejectedValueOnce(new Error('down'));
    const source = open({ transform });
    await source.start();
    await until(() => sink.records.length === 2);
    await source.stop();
    expect([calls, fresh()]).toEqual(Array(2).fill(['a', 'b']));
    expect(await poll(undefined, { transform: (record) => ({ ...record, key: 'new' }) })).toEqual([]);
  });

  test('may be the one it was given, changed, without harm to others or to another try', async () => {
    const { open, sink } = await rig({ '/feed': feedOf('ba') });
    let tries = 0;
    const transform = (record) => {
      record.value.title += '!';
      record.value.feed.labels.seen += 'x';
      record.headers.seen = `${record.headers.seen ?? ''}x`;
      if (tries++ === 0) throw new Error('once');
      return record;
    };
    const source = open({ transform, labels: { seen: '' } });
    for (let polls = 0; polls < 3; polls++) await source.pollOnce();
    const seen = sink.records.map(({ value, headers }) => value.title + value.feed.labels.seen + headers.seen);
    expect(seen).toEqual(['b!xx', 'a!xx']);
  });

  test('that cannot be written is named, and its item is not lost', async () => {
    const circle = {};
    circle.self = circle;
    const wrong = [
      [() => undefined, 'returned undefined; return the record, or null'],
      [(record) => [record], 'returned a list'],
      [(record) => record.value, 'whose value is undefined'],
      [(record) => ({ ...record, key: 7 }), 'whose key is a number'],
      [(record) => ({ ...record, headers: null }), 'whose headers are null'],
      [(record) => ({ ...record, headers: { n: 1 } }), "header 'n'"],
      [(record) => ({ ...record, topic: 'a b' }), "the topic 'a b': must be 1 to 249"],
      [(record) => ({ ...record, topic: 'dead' }), 'deadLetterTopic'],
      [(record) => ({ ...record, value: circle }), 'not plain data'],
      [() => Promise.reject(Object.create(null)), 'cannot be shown'],
    ];
    const { open, fresh } = await rig({ '/feed': feedOf('a') });
    let transform;
    const source = open({ deadLetterTopic: 'dead', transform: (record) => transform(record) });
    for (const [given, message] of wrong) {
      transform = given;
      expect(await source.pollOnce()).toMatchObject([
        { status: 'failed', error: { code: 'transform', message: expect.stringContaining(message) } },
      ]);
    }
    transform = (record) => record;
    await source.pollOnce();
    expect(fresh()).toEqual(['a']);
  });
});

test.each([
  [{ transform: 7 }, 'transform: must be'],
  [{ feeds: [{ url: 'https://example.org/', transform: [undefined] }] }, 'feeds[0].transform'],
  [{ transformConcurrency: 0 }, 'transformConcurrency'],
  [{ transformTimeoutMs: -1 }, 'transformTimeoutMs'],
])('%j is refused', (options, message) => {
  const config = { name: 'n', topic: 't', kafka: { brokers: ['localhost:9092'] }, feeds: [], ...options };
  expect(() => createRssSource(config)).toThrow(message);
});

describe('null', () => {
  const transform = (record) => (record.value.title.includes('ad') ? null : record);

  test.each(['content', 'id'])('filters once, and an edit that passes is new after a restart (%s)', async (dedupe) => {
    const { open, poll, sink, events } = await rig({ '/feed': rss(titled('x', 'ad') + item('b')) }, { dedupe });
    const spy = vi.fn(transform);
    const source = open({ transform: spy, deadLetterTopic: 'dead' });
    const filtered = vi.fn();
    source.on('filtered', filtered);
    await source.pollOnce();
    await source.pollOnce();
    await source.stop();
    const again = open({ transform: spy });
    await again.pollOnce();
    expect(row(again)).toMatchObject({ items: 2, filtered: 1, skipped: 0, sent: 1, lastError: null });
    await again.stop();
    expect(spy).toHaveBeenCalledTimes(2);
    expect(filtered.mock.calls).toMatchObject([[{ item: { title: 'ad' } }]]);
    await poll(rss(titled('x', 'news') + item('b')), { transform });
    expect(kinds(sink)).toEqual(['new b', 'new news']);
    expect([...events.skipped, ...events.warning, ...events.feedError]).toEqual([]);
  });

  test('on an edit leaves the item as sent', async () => {
    const { poll, sink } = await rig({}, { transform });
    for (const title of ['one', 'ad', 'one', 'two']) await poll(rss(titled('x', title)));
    expect(kinds(sink)).toEqual(['new one', 'updated two']);
  });
});

test('`invalid` skips the item, whose dead letter is untransformed and masked', async () => {
  const secret = 'k7Qx92LmPz04RtYb';
  const { open, url, sink, events } = await rig({ '/feed': rss(titled('x', `key ${secret}`)) });
  const transform = (record) => {
    record.value.author = 'changed';
    throw new RssSourceError('invalid', `no good: ${record.value.title}`);
  };
  const source = open({
    feeds: [url(`/feed?token=${secret}`)],
    echoedSecrets: 'keep',
    deadLetterTopic: 'dead',
    transform,
  });
  await source.pollOnce();
  await source.pollOnce();
  expect(events.skipped).toMatchObject([{ reason: 'invalid', message: 'no good: key ***' }]);
  const headers = { 'rss.dead.untransformed': 'true' };
  expect(sink.records).toMatchObject([{ topic: 'dead', headers, value: { title: 'key ***' } }]);
  expect(JSON.stringify(sink.records)).not.toMatch(new RegExp(`${secret}|changed`));
});

describe('a failure', () => {
  test('holds up no other item, shows, and is tried again behind 304s', async () => {
    const site = { document: feedOf('cba') };
    const { open, fresh, events } = await rig({ '/feed': cached(site) });
    const { broken, calls, transform } = failing('b');
    const source = open({ transform });
    expect(await source.pollOnce()).toMatchObject([{ status: 'changed', emitted: 2 }]);
    expect(await source.pollOnce()).toMatchObject([{ status: 'failed', error: { code: 'transform' } }]);
    const lastError = { code: 'transform', message: expect.stringMatching(/item 'b'.*the model is down/) };
    expect(row(source)).toMatchObject({ retrying: 1, lastHttpStatus: 304, consecutiveFailures: 1, lastError });
    expect([source.status().health, events.feedError.length, fresh()]).toEqual(['degraded', 2, ['a', 'c']]);
    broken.clear();
    site.document = feedOf('dcba');
    expect(await source.pollOnce()).toMatchObject([{ status: 'changed', emitted: 2 }]);
    expect([fresh(), calls.toSorted().join('')]).toEqual([['b', 'd'], 'abbbcd']);
    expect(row(source)).toMatchObject({ retrying: 0, consecutiveFailures: 0, lastError: null, sent: 4 });
    expect(source.status()).toMatchObject({ health: 'up', buffer: { bytes: 0 } });
  });

  test('outlives a restart, whatever the validators say', async () => {
    const { poll, sink } = await rig({ '/feed': cached({ document: feedOf('ba') }) });
    await poll(undefined, { transform: failing('a').transform });
    await poll();
    await poll();
    expect(kinds(sink)).toEqual(['new b', 'new a']);
  });

  test.each([false, true])('is skipped once when it leaves the feed (restart: %s)', async (restart) => {
    const transform = vi.fn(failing('a').transform);
    const config = { transform, deadLetterTopic: 'dead' };
    const { open, routes, sink, events } = await rig({ '/feed': feedOf('ba') }, config);
    let source = open();
    await source.pollOnce();
    if (restart) source = await source.stop().then(() => open());
    routes['/feed'] = feedOf('cb');
    await source.pollOnce();
    await source.pollOnce();
    const name = transform.mock.calls[0][0].headers['rss.item'];
    const item = restart ? { id: name, title: '', link: '' } : { id: 'a', title: 'a' };
    expect(events.skipped).toMatchObject([{ reason: 'transform', item }]);
    const letters = sink.records.filter(({ topic }) => topic === 'dead');
    expect(letters).toMatchObject([{ headers: { 'rss.item': name } }]);
    expect(letters.map(({ headers }) => headers['rss.dead.truncated'])).toEqual([restart ? 'true' : undefined]);
    expect(events.gap).toEqual([]);
    expect(row(source)).toMatchObject({ retrying: 0, lastError: null, sent: 2 });
  });

  test.each([
    ['is gone', { status: 410 }, 0],
    ['stays empty for a day after a restart', feedOf(''), 25],
  ])('is skipped if its feed %s', async (_, reply, hours) => {
    const { poll, events } = await rig({}, { transform: failing('a').transform });
    await poll(feedOf('a'));
    setClock(Date.now() + hours * HOUR);
    await poll(reply);
    await poll();
    expect(events.skipped).toMatchObject([{ reason: 'transform' }]);
  });

  test('of a thousand items stores none of their text, and 24 bytes for each', async () => {
    const items = Array.from({ length: 1000 }, (_, n) => linked(`word${n}`, `https://x.example/word${n}`));
    const states = [];
    for (const transform of [(record) => record, () => Promise.reject(new Error('no'))]) {
      const { poll, store, url } = await rig({}, { transform });
      await poll(rss(items.join('')));
      states.push((await store.load([url()])).get(url()));
    }
    expect(states[1] + Buffer.from(/"failing":"(.*?)"/.exec(states[1])[1], 'base64')).not.toMatch(/word\d/);
    expect(states[1].length - states[0].length).toBeLessThan(1000 * 24 + 100);
  });

  test('that repeats keeps its item in memory, though there is no room for it twice', async () => {
    const document = rss(item('a', `<title>a</title><description>${'x'.repeat(100_000)}</description>`));
    const { open, routes, events } = await rig({ '/feed': document });
    const source = open({ transform: failing('a').transform, maxBufferBytes: MIB });
    await source.pollOnce();
    await source.pollOnce();
    routes['/feed'] = feedOf('b');
    await source.pollOnce();
    expect(events.skipped).toMatchObject([{ item: { title: 'a' } }]);
  });

  test('is not taken to have left by a 304 that was asked for before another process wrote', async () => {
    const { open, routes, requests, store, poll, events } = await rig();
    const [broken, held] = [gate(), gate()];
    await poll(feedOf('a'));
    const source = open({ transform: () => broken.opened.then(() => Promise.reject(new Error('no'))) });
    routes['/feed'] = { headers: { etag: '"1"' }, body: feedOf('ba') };
    const first = source.pollOnce();
    await until(() => row(source).buffered === 1);
    await source.pause();
    await first;
    await poll(feedOf('ca'));
    routes['/feed'] = () => held.opened.then(() => ({ status: 304 }));
    const loaded = gate();
    const { load } = store;
    store.load = (keys) => loaded.opened.then(() => load(keys));
    await source.resume();
    const asked = requests.length;
    const second = source.pollOnce();
    await until(() => requests.length > asked);
    loaded.open();
    broken.open();
    await until(() => row(source).retrying === 1);
    held.open();
    await second;
    expect([events.skipped, row(source).retrying]).toEqual([[], 1]);
  });

  test('does not cost the next version when another process has written', async () => {
    const { open, routes, poll, sink } = await rig({ '/feed': feedOf('ba') });
    const slow = gate();
    const { calls, transform } = failing('b');
    const source = open({
      transform: [(record) => (record.value.id === 'a' ? slow.opened.then(() => record) : record), transform],
    });
    void source.pollOnce();
    await until(() => calls.includes('b'));
    routes['/feed'] = rss(titled('b', 'edited') + item('a'));
    void source.pollOnce();
    await until(() => calls.includes('edited'));
    await source.pause();
    await poll(feedOf('c'));
    slow.open();
    await source.resume();
    await source.pollOnce();
    expect(kinds(sink)).toEqual(['new c', 'new a', 'new edited']);
  });

  test('in many feeds leaves places for news while its next tries hang', async () => {
    const { open, url, routes, sink } = await rig({ '*': feedOf('a') });
    const tried = new Set();
    let hanging = 0;
    function transform(record) {
      const { id, feed } = record.value;
      if (id !== 'a') return record;
      if (tried.size < tried.add(feed.url).size) throw new Error('no');
      return ++hanging && never();
    }
    const feeds = Array.from({ length: 8 }, (_, n) => url(`/${n}`));
    const source = open({ feeds, transform, transformConcurrency: 4, transformTimeoutMs: HOUR, pollIntervalMs: 50 });
    await source.start();
    await until(() => tried.size === 8 && hanging >= 2);
    routes['*'] = feedOf('ba');
    await until(() => sink.records.length === 8);
    expect(hanging).toBe(2);
  });

  test('is skipped after a day, across restarts, and its edit is new', async () => {
    const { poll, sink, events } = await rig({ '/feed': feedOf('a') }, { transform: failing('a').transform });
    const start = Date.now();
    for (const [hours, skips] of [
      [0, 0],
      [23, 0],
      [25, 1],
      [26, 1],
    ]) {
      setClock(start + hours * HOUR);
      await poll();
      expect(events.skipped).toMatchObject(Array(skips).fill({ reason: 'transform' }));
    }
    await poll(rss(titled('a', 'fixed')));
    expect(kinds(sink)).toEqual(['new fixed']);
  });

  test('on an older page is tried again without fetching that', async () => {
    const routes = { '/feed': feedOf('b', older('/2')), '/2': feedOf('a') };
    const { open, fresh, requests, events } = await rig(routes);
    const { broken, transform } = failing('a');
    const source = open({ transform, startFrom: 'archive' });
    await source.pollOnce();
    await source.pollOnce();
    broken.clear();
    await source.pollOnce();
    expect([fresh(), events.skipped, requests.filter(({ url }) => url === '/2').length]).toEqual([['b', 'a'], [], 1]);
  });

  test.each([false, true])(
    'by time-out aborts it, and its next try holds up no news (restart: %s)',
    async (restart) => {
      const { open, routes, sink, events } = await rig({ '/feed': feedOf('a') });
      const signals = [];
      const transform = (record, { signal }) => (record.value.id === 'a' ? signals.push(signal) && never() : record);
      const first = open({ transform, transformTimeoutMs: 30 });
      await first.pollOnce();
      expect([signals[0].aborted, events.feedError[0].message]).toEqual([
        true,
        expect.stringContaining('transformTimeoutMs (30 ms)'),
      ]);
      await first.stop();

      let calls = 0;
      const hangs = (record, context) =>
        restart || calls++ > 0 ? transform(record, context) : Promise.reject(new Error());
      await open({ transform: hangs, transformTimeoutMs: HOUR, pollIntervalMs: 20, stopTimeoutMs: 200 }).start();
      await until(() => signals.length === 2);
      routes['/feed'] = feedOf('ba');
      await until(() => sink.records.length === 1);
      expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
    },
  );

  test('of more items than memory holds loses none', async () => {
    const ids = Array.from({ length: 150 }, (_, n) => `i${n}`);
    const document = rss(
      ids.map((id) => item(id, `<title>${id}</title><description>${id.repeat(900)}</description>`)).join(''),
    );
    const { open, fresh, routes, events } = await rig({ '/feed': cached({ document }) });
    const { broken, transform } = failing(...ids);
    const source = open({ transform, maxBufferBytes: MIB });
    await source.pollOnce();
    await source.pollOnce();
    expect(row(source).retrying).toBe(150);
    expect(source.status().buffer.bytes).toBeLessThanOrEqual(MIB / 4);
    for (const id of ids.slice(0, 20)) broken.delete(id);
    await source.pollOnce();
    expect(fresh().sort()).toEqual(ids.slice(0, 20).sort());
    routes['/feed'] = feedOf(['i0']);
    await source.pollOnce();
    expect([events.skipped.length, row(source).retrying, source.status().buffer.bytes]).toEqual([130, 0, 0]);
  });
});

describe('a slow transform', () => {
  const many = (count) => feedOf(Array.from({ length: count }, (_, n) => String(count - n)));

  test('runs up to transformConcurrency at once, and keeps the order', async () => {
    const { open, fresh } = await rig({ '/feed': many(12) });
    const waiting = [];
    const transform = (record) => new Promise((resolve) => waiting.push(() => resolve(record)));
    const polled = open({ transform, transformConcurrency: 4 }).pollOnce();
    for (let round = 0; round < 3; round++) {
      await until(() => waiting.length >= 4);
      expect(waiting).toHaveLength(4);
      for (const finish of waiting.splice(0).reverse()) finish();
    }
    await polled;
    expect(fresh().map(Number)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
  });

  test('starves no other feed, is no outage, and lets its feed be polled', async () => {
    const { open, url, routes, sink, events, requests } = await rig({ '/feed': many(40), '/other': feedOf('') });
    const slow = gate();
    const feeds = [
      { url: url(), transform: (record) => slow.opened.then(() => record) },
      { url: url('/other'), transform: (record) => record },
    ];
    const source = open({ feeds, pollIntervalMs: 10, concurrencyPerHost: 1, health: { timeoutMs: 100 } });
    await source.start();
    await until(() => row(source).buffered === 40);
    Object.assign(routes, { '/other': feedOf('z'), '/feed': feedOf(['x', '40']) });
    await until(() => sink.records.length === 1 && row(source).buffered === 41);
    routes['/feed'] = feedOf('yx');
    const polls = requests.length;
    await until(() => requests.length > polls + 80);
    slow.open();
    await until(() => sink.records.length === 43);
    expect(sink.records.slice(-3).map(({ value }) => value.id)).toEqual(['40', 'x', 'y']);
    expect([...events.deliveryError, ...events.gap]).toEqual([]);
  });

  test('is aborted by pause and stop, which is no failure and loses nothing', async () => {
    const { open, poll, events } = await rig({ '/feed': feedOf('cba') });
    const signals = [];
    const transform = (record, { signal }) => (record.value.id === 'b' ? signals.push(signal) && never() : record);
    const source = open({ transform, stopTimeoutMs: 2000 });
    await source.start();
    await until(() => events.item.length === 1);
    await source.pause();
    await source.resume();
    await until(() => signals.length === 2);
    await source.stop();
    expect([signals.map(({ aborted }) => aborted), events.feedError]).toEqual([[true, true], []]);
    expect(await poll()).toEqual(['a', 'b', 'c']);
  });

  test('whose item leaves the feed after a stop has it reported', async () => {
    const { open, poll, routes, events } = await rig();
    await poll(feedOf('a'));
    routes['/feed'] = feedOf('ba');
    const transform = vi.fn(never);
    const source = open({ transform, stopTimeoutMs: 2000 });
    await source.start();
    await until(() => transform.mock.calls.length > 0);
    await source.stop();
    await poll(feedOf('a'));
    expect(events.gap).toHaveLength(1);
  });
});

test('records that transforms make larger stay within the memory budget while the sink hangs', async () => {
  const { open, url, sink } = await rig({ '*': feedOf('abcdefghij') });
  const down = gate();
  const { write } = sink;
  sink.write = (records) => down.opened.then(() => write(records));
  let [made, most] = [0, 0];
  const source = open({
    feeds: Array.from({ length: 30 }, (_, n) => url(`/${n}`)),
    maxBufferBytes: 2 * MIB,
    transformConcurrency: 2,
    transform: (record) => {
      most = Math.max(most, (++made - sink.records.length) * 100_000);
      return { ...record, value: { ...record.value, text: 'x'.repeat(50_000) } };
    },
  });
  const polled = source.pollOnce();
  await until(() => source.status().buffer.bytes > 2 * MIB);
  down.open();
  await polled;
  expect([sink.records.length, source.status().buffer.bytes]).toEqual([300, 0]);
  expect(most).toBeLessThan(2 * MIB + 400_000);
});

test('pollOnce ends in an outage, though transforms wait for the memory that unwritten records hold', async () => {
  const { open, url, sink } = await rig({ '*': feedOf('ab') });
  const write = vi.spyOn(sink, 'write').mockRejectedValue(new Error('down'));
  const source = open({
    feeds: Array.from({ length: 40 }, (_, n) => url(`/${n}`)),
    maxBufferBytes: MIB,
    transformConcurrency: 1,
    transform: async (record) => {
      await new Promise((resolve) => setTimeout(resolve, 10));
      return { ...record, value: { ...record.value, text: 'x'.repeat(record.value.id === 'a' ? 0 : 25_000) } };
    },
  });
  await expect(source.pollOnce()).rejects.toMatchObject({ code: 'sink' });
  await expect(source.pollOnce()).rejects.toMatchObject({ code: 'sink' });
  write.mockRestore();
  await source.pollOnce();
  expect([sink.records.length, source.status().buffer.bytes]).toEqual([80, 0]);
});

test('pollOnce needs no timer, so a test can fake them', async () => {
  const { open, fresh } = await rig({ '/feed': feedOf('cba') });
  const { broken, transform } = failing('a');
  const source = open({ transform: [async (record) => record, transform], transformConcurrency: 1 });
  vi.useFakeTimers();
  try {
    await source.pollOnce();
    broken.clear();
    await source.pollOnce();
    await source.stop();
  } finally {
    vi.useRealTimers();
  }
  expect(fresh()).toEqual(['b', 'c', 'a']);
});

describe("key: 'link'", () => {
  const keys = (sink) => sink.records.map(({ key }) => key);

  test('is the same in two feeds, unless the link is missing, shared or the site', async () => {
    const own = [
      item('none'),
      linked('s1', 'https://x.example/s'),
      linked('s2', 'https://x.example/s'),
      linked('home', 'https://x.example'),
    ];
    const { open, url, sink } = await rig({
      '/a': rss(
        `<link>https://x.example/</link>${own.join('')}${linked('a', 'http://X.example/story?id=1&amp;utm_source=a')}`,
      ),
      '/b': rss('<item><title>b</title><guid>https://x.example/story?id=1</guid></item>'),
    });
    await open({ key: 'link', feeds: ['a', 'b'].map((id) => ({ id, url: url(`/${id}`) })) }).pollOnce();
    expect(keys(sink).sort()).toEqual([
      'a home',
      'a none',
      'a s1',
      'a s2',
      ...Array(2).fill('https://x.example/story?id=1'),
    ]);
  });

  const SAME = [
    ['/a', '/a/', '/a?utm_source=x&amp;fbclid=1', '/a/?at_medium=RSS&amp;at_campaign=rss', '/a;jsessionid=7', '/a?'],
    ['/?p=1', '?p=1&amp;gclid=2', '/?PHPSESSID=abc&amp;p=1'],
  ];
  const APART = ['/a#1', '/a#2', '/a?id=1', '/a?id=2', '/a?session=1', '/a?session=2', '/a?sid=1f', '/a?sid=2f', '/A'];
  const site = (path, n) => `${n % 2 ? 'http://X' : 'https://x'}.example${path}`;

  test('joins the ways to write a link, and no two pages, fronts of sites or masked links', async () => {
    const token = (n) => `k7Qx92LmPz04RtYb${n}`;
    const paths = [...SAME.flat(), ...APART, '/', '/', '/mine?token=', '/mine?token='];
    const { open, url, routes, sink } = await rig();
    const feeds = paths.map((path, n) => {
      routes[`/${n}`] = rss(linked(n, site(path.replace('token=', `token=${token(n)}`), n)));
      return { id: 'feed'.concat(n), url: url(`/${n}?token=${token(n)}`) };
    });
    await open({ key: 'link', feeds }).pollOnce();
    const sorted = sink.records.toSorted((a, b) => a.value.id - b.value.id);
    const wanted = [...SAME.flatMap((forms) => forms.map(() => forms[0])), ...APART];
    expect(sorted.map(({ key }) => key)).toEqual(
      paths.map((_, n) => (n < wanted.length ? site(wanted[n], 0) : `feed${n} ${n}`)),
    );
  });

  test('is never that of two items of a feed, however each writes the link', async () => {
    const forms = [...SAME[0].map(site), 'https://x.example/a/'];
    const pairs = forms.flatMap((first) => forms.map((second) => [first, second]));
    const items = (at, name) => pairs.map((pair, n) => linked(name + n, pair[at].replace('/a', `/${name[0]}${n}`)));
    const permalink = '<item><title>p</title><guid>https://x.example/p</guid></item>';
    const { poll, sink } = await rig({}, { key: 'link' });
    await poll(rss([...items(0, 'a'), ...items(0, 'b'), ...items(1, 'b2-'), permalink].join('')));
    await poll(rss([...items(1, 'a2-'), linked('q', 'https://x.example/p')].join('')));
    const byLink = sink.records
      .filter(({ key }) => key.startsWith('https://x.example'))
      .map(({ value }) => value.title);
    expect(byLink.sort()).toEqual([...pairs.map((_, n) => `a${n}`), 'p'].sort());
    expect(new Set(keys(sink)).size).toBe(4 * pairs.length + 2);
  });

  test('stays across edits and restarts when a link becomes shared, or ceases to be', async () => {
    const { poll, sink } = await rig({}, { key: 'link' });
    const L = 'https://x.example/live';
    await poll(rss(linked('a', L)));
    await poll(rss(linked('b', L) + linked('a', L)));
    await poll(rss(linked('b', L) + linked('a', L, 'a2')));
    await poll(rss(linked('b', L, 'b2')));
    const b = expect.stringMatching(/\/feed b$/);
    expect(keys(sink)).toEqual([L, b, L, b]);
  });
});
