import { describe, expect, test, vi } from 'vitest';
import { feedOf, item, rss } from '../support/feeds.js';
import { dated, gate, older, rig, setClock, until } from './rig.js';

const range = (from, to) => Array.from({ length: to - from + 1 }, (_, n) => String(from + n));
const day = (n) => Date.UTC(2026, 0, n);
const days = (numbers, head = '') => rss(head + numbers.map((n) => dated(String(n), day(n))).join(''));

/** Items 1 to `site.count`, ten a page, newest first. */
function pagedSite({ linked = true, size = 10 } = {}) {
  const site = {
    count: 10,
    route({ url }) {
      const page = Number(/paged=(\d+)/.exec(url)?.[1] ?? 1);
      const ids = range(1, site.count)
        .reverse()
        .slice((page - 1) * size, page * size);
      if (ids.length === 0) return { status: 404 };
      return feedOf(ids, linked && ids.at(-1) !== '1' ? older(`?paged=${page + 1}`) : '');
    },
  };
  return site;
}

test.each([
  ['links', { linked: true }, {}],
  ['WordPress pages', { linked: false }, { paging: { wordpress: true } }],
])('200 items that passed while the source was stopped arrive once, oldest first, by %s', async (_, kind, config) => {
  const site = pagedSite(kind);
  const { poll, events, saves } = await rig({ '/feed': site.route }, config);
  site.count = 25;
  expect(await poll()).toEqual(range(16, 25));
  site.count = 225;
  expect(await poll()).toEqual(range(26, 225));
  expect([await poll(), events.gap, saves.mock.calls.length]).toEqual([[], [], 2]);
  site.count = 33;
  expect(await poll(undefined, { name: 'whole', startFrom: 'archive' })).toEqual(range(1, 33));
  expect(events.gap).toEqual([]);
});

test.each([
  ['links', { linked: true }, {}],
  ['WordPress pages', { linked: false }, { paging: { wordpress: true } }],
])('what has rolled off a feed that was empty is found by %s', async (_, kind, config) => {
  const site = pagedSite(kind);
  const { poll, events } = await rig({}, { ...config, startFrom: 'new' });
  await poll(feedOf(''));
  site.count = 25;
  expect([await poll(site.route), events.gap]).toEqual([range(1, 25), []]);
});

test('an older page is fetched once, though commits change the state during the poll', async () => {
  const [filtering, page] = [gate(), gate()];
  const { open, routes, requests, fresh } = await rig({ '/feed': feedOf('ba') });
  const source = open({
    transform: (record) => filtering.opened.then(() => (record.value.id === 'a' ? null : record)),
  });
  const first = source.pollOnce();
  await until(() => source.status().buffer.records === 2);
  Object.assign(routes, { '/feed': feedOf('fe', older('/2')), '/2': () => page.opened.then(() => feedOf('dcba')) });
  const second = source.pollOnce();
  await until(() => requests.length === 3);
  filtering.open();
  await first;
  page.open();
  await second;
  expect([fresh(), requests.length, source.status().feeds[0].sent]).toEqual([[...'bcdef'], 3, 5]);
});

test('JSON Feed pages are followed', async () => {
  const json = (ids, next_url) =>
    JSON.stringify({
      version: 'https://jsonfeed.org/version/1.1',
      next_url,
      items: [...ids].map((id) => ({ id, title: id })),
    });
  const { poll } = await rig({ '/2': json('cba') });
  await poll(json('b'));
  expect(await poll(json('ed', '/2'))).toEqual(['c', 'd', 'e']);
});

test.each([
  ['a loop', { '/2': feedOf('x', older('/3')), '/3': feedOf('w', older('/2')) }, {}, 'wxy', /loop/],
  [
    'the page limit',
    { '/2': feedOf('x', older('/3')), '/3': feedOf('wa') },
    { paging: { maxPages: 1 } },
    'xy',
    /limit of 1/,
  ],
  ['a missing page', {}, {}, 'y', /404/],
  ['a page that is gone', { '/2': { status: 410 } }, {}, 'y', /410/],
  ['the last page', { '/2': feedOf('x') }, {}, 'xy', /end before/],
])('%s ends the walk with a gap', async (_, routes, config, expected, message) => {
  const { poll, events } = await rig(routes, config);
  await poll(feedOf('a'));
  expect(await poll(feedOf('y', older('/2')))).toEqual([...expected]);
  expect(await poll(feedOf('zy', older('/2')))).toEqual(['z']);
  expect(events.gap).toMatchObject([{ message: expect.stringMatching(message) }]);
});

test('the walk stops at items dated before the newest delivered, and future dates do not count', async () => {
  setClock(day(20));
  const { poll, events, requests } = await rig({
    '/2': days([12, 1, 11], older('/3')),
    '/3': days([6, 4, 3], older('/4')),
  });
  await poll(days([99, 5]));
  expect(await poll(days([14, 13], older('/2')))).toEqual(['1', '6', '11', '12', '13', '14']);
  expect([events.gap, requests.at(-1).url]).toEqual([[], '/3']);
});

test.each([
  ['one pinned item', feedOf('pba'), feedOf('pzy'), 1],
  ['two pinned, dated items', days([1, 2, 6, 5]), days([1, 2, 12, 11]), 1],
  ['a pinned item and a known one', feedOf('pba'), feedOf('pcb'), 0],
  ['a feed that grows at its end', feedOf('a'), feedOf('abc'), 0],
  ['an oldest-first window', days([1, 2, 3]), days([3, 4, 5]), 0],
  ['an undated oldest-first window', feedOf('abc'), feedOf('bcd'), 0],
  ['edits of every item', feedOf('a'), rss(item('a', '<title>edited</title>')), 0],
  ['a feed that began empty', feedOf(''), feedOf('a'), 0],
  ['a feed that began empty and got a few items', feedOf(''), feedOf('cba'), 0],
  ['a feed that began empty and may have rolled since', feedOf(''), feedOf('dcba'), 1],
])('gaps with %s', async (_, before, after, gaps) => {
  const { poll, events } = await rig();
  await poll(before);
  await poll(after);
  expect(events.gap).toHaveLength(gaps);
});

test('after missed polls, even two items in a feed that was empty are a gap', async () => {
  const { poll, events } = await rig();
  await poll(feedOf(''));
  setClock(Date.now() + 3_600_000);
  expect([await poll(feedOf('ba')), events.gap.length]).toEqual([['a', 'b'], 1]);
});

test('an item pinned on every page does not end the walk', async () => {
  const { poll } = await rig({ '/2': feedOf('pd', older('/3')), '/3': feedOf('pcb') });
  await poll(feedOf('pba'));
  expect(await poll(feedOf('pe', older('/2')))).toEqual(['c', 'd', 'e']);
});

test('the pages of a feed with a publicUrl are fetched from its real address', async () => {
  const site = pagedSite();
  const { poll, url, sink } = await rig({ '/s3cret-path/feed': site.route });
  site.count = 15;
  const feeds = [{ url: url('/s3cret-path/feed'), publicUrl: url('/shown/feed'), startFrom: 'archive' }];
  expect(await poll(undefined, { feeds })).toEqual(range(1, 15));
  expect(JSON.stringify(sink.records)).not.toContain('s3cret');
});

describe('a page that fails for a temporary reason', () => {
  async function failing() {
    const site = await rig({ '/2': feedOf('dc', older('/3')), '/3': { status: 500 } });
    await site.poll(feedOf('a'));
    const whole = { body: feedOf('fe', older('/2')), headers: { etag: '"1"' } };
    site.routes['/feed'] = ({ headers }) => (headers['if-none-match'] ? { status: 304 } : whole);
    return site;
  }

  test('holds the newer items back at first, so that the order is kept', async () => {
    const { poll, routes, events } = await failing();
    expect(await poll()).toEqual([]);
    routes['/3'] = feedOf('ba');
    expect(await poll()).toEqual([...'bcdef']);
    expect([events.feedError.length, events.gap]).toEqual([1, []]);
  });

  test('then lets them pass, and is still fetched when it returns', async () => {
    const { poll, routes, events, saves } = await failing();
    for (let polls = 0; polls < 3; polls++) expect(await poll()).toEqual([]);
    expect(await poll()).toEqual([...'cdef']);
    saves.mockClear();
    expect([await poll(), saves.mock.calls]).toEqual([[], []]);
    routes['/3'] = feedOf('ba0');
    expect([await poll(), await poll(), events.gap]).toEqual([['b'], [], []]);
  });

  test('is not forgotten over an empty document', async () => {
    const { poll, routes, events } = await failing();
    const whole = routes['/feed'];
    for (let polls = 0; polls < 4; polls++) await poll();
    await poll(rss(''));
    routes['/3'] = feedOf('ba');
    expect([await poll(whole), events.gap]).toEqual([['b'], []]);
  });

  test('becomes a gap after a day', async () => {
    const { poll, events } = await failing();
    for (let polls = 0; polls < 4; polls++) await poll();
    setClock(Date.now() + 25 * 3_600_000);
    await poll();
    await poll();
    expect(events.gap).toMatchObject([{ message: expect.stringContaining('failed for a day') }]);
  });
});

test('an archive that is cut short between commits goes on where it was', async () => {
  const site = pagedSite({ size: 3000 });
  site.count = 11_000;
  const { poll, sink } = await rig({ '/feed': site.route }, { startFrom: 'archive', maxRemembered: 10 });
  const { write } = sink;
  vi.spyOn(sink, 'write').mockImplementationOnce(write).mockRejectedValueOnce(new Error('down'));
  await expect(poll()).rejects.toThrow('down');
  expect(await poll()).toEqual(range(1, 11_000));
});

test.each([
  ['was pinned while it was the newest', (missed) => [5, ...missed]],
  ['was edited and moved up to the first page', (missed) => missed.toSpliced(1, 0, 'edited')],
  ['was edited and moved up to an older page', (missed) => missed.toSpliced(5, 0, 'edited')],
])('a known item that %s hides no missed ones', async (_, arrange) => {
  const { poll, routes, events } = await rig();
  await poll(days([5, 4, 3]));
  const missed = range(10, 20).reverse().map(Number);
  const order = [...arrange(missed), 5, 4];
  const edited = (at) =>
    item('3', `<title>edited</title><pubDate>${new Date(day(order[at + 1]) + 1).toISOString()}</pubDate>`);
  const entries = order.map((n, at) => (n === 'edited' ? edited(at) : dated(String(n), day(n))));
  for (const page of [0, 1, 2, 3]) {
    routes[page ? `/${page}` : '/feed'] = rss(older(`/${page + 1}`) + entries.slice(4 * page, 4 * page + 4).join(''));
  }
  const sent = await poll();
  expect([sent.filter((title) => title !== 'edited'), events.gap]).toEqual([range(10, 20), []]);
  expect(sent.includes('edited')).toBe(order.includes('edited'));
});

test('a feed that dates every item anew on each request is not walked', async () => {
  const { poll, requests, events } = await rig({ '/2': feedOf('0') });
  const stamped = (ids, n) => rss(older('/2') + [...ids].map((id) => dated(id, day(n))).join(''));
  await poll(stamped('cba', 1));
  expect([await poll(stamped('dcb', 2)), requests.length, events.gap]).toEqual([['d'], 2, []]);
});
