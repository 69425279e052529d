import { describe, expect, test, vi } from 'vitest';
import { drop, keep } from '../../src/transform/builtin/index.js';
import { feedOf, item, rss } from '../support/feeds.js';
import { gate, older, rig, setClock, until } from './rig.js';

const linked = (id, link = `https://lighthouse.example/${id}`, more = '') =>
  item(id, `<title>${id}</title><link>${link}</link>${more}`);
const edited = (id, text) => item(id, `<title>${id}</title><description>${text}</description>`);
const without =
  (...titles) =>
  (record) =>
    titles.includes(record.value.title) ? null : record;
const changes = ({ records }) => records.map(({ value, headers }) => `${value.title} ${headers['rss.change']}`);

/** Answers 304 to any request with its ETag. */
const cached = (body) => (request) =>
  request.headers['if-none-match'] ? { status: 304 } : { headers: { etag: '"1"' }, body };

describe('explain', () => {
  test('tells each outcome after a restart, and writes and emits nothing', async () => {
    const { url, routes, poll, open, saves, sink, events } = await rig();
    const host = vi.fn(without('f'));
    const config = { startFrom: 'new', incomplete: 'skip', transform: [host, drop([{ title: 'x' }, { title: 'd' }])] };
    await poll(rss(linked('b')), config);
    const items = ['s', 'f', 'd', 'b'].map((id) => linked(id)).join('') + item('i');
    expect(await poll(rss(items), config)).toEqual(['s']);
    routes['/feed'] = rss(linked('w') + items);

    const source = open(config);
    await source.explain(url(), 's');
    const before = structuredClone([saves.mock.calls.length, host.mock.calls.length, sink.records, source.status()]);
    const emitted = Object.values(events).flat().length;
    const stories = {};
    for (const id of 'sfdbiwu') stories[id] = await source.explain(url(), id);
    expect(stories).toEqual({
      s: { outcome: 'sent', inFeed: true },
      f: { outcome: 'filtered', inFeed: true, reason: 'Transform 1 filtered it out' },
      d: {
        outcome: 'filtered',
        inFeed: true,
        reason: 'Transform 2 filtered it out: it matches rule 2 of drop, {"title":"d"}',
      },
      b: { outcome: 'before-start', inFeed: true },
      i: { outcome: 'skipped', inFeed: true, reason: 'incomplete: The item has no link' },
      w: { outcome: 'waiting', inFeed: true, reason: 'It waits for the next poll' },
      u: { outcome: 'unknown', inFeed: false },
    });
    expect([saves.mock.calls.length, host.mock.calls.length, sink.records, source.status()]).toEqual(before);
    expect(Object.values(events).flat()).toHaveLength(emitted);
  });

  test('knows an item that has left the feed by its id or link, with its cause', async () => {
    const { url, origin, poll, open } = await rig();
    const invalid = (record) => {
      if (record.value.title === 'v') throw Object.assign(new Error('no'), { code: 'invalid' });
      return record;
    };
    const config = { transform: [invalid, without('f')] };
    await poll(rss(linked('k') + linked('f') + linked('v') + linked('r', '/posts/r')), config);
    await poll(rss(linked('k')), config);
    const source = open(config);
    const filtered = { outcome: 'filtered', inFeed: false, reason: 'Transform 2 filtered it out' };
    expect(await source.explain(url(), 'f')).toEqual(filtered);
    expect(await source.explain(url(), 'http://lighthouse.example/f?utm_source=mail')).toEqual(filtered);
    expect(await source.explain(url(), 'v')).toMatchObject({
      outcome: 'skipped',
      reason: expect.stringMatching(/^invalid: /),
    });
    expect(await source.explain(url(), `${origin}/posts/r`)).toEqual({ outcome: 'sent', inFeed: false });
  });

  test('names the rules of keep, and says when they no longer filter the item', async () => {
    const { url, poll, open } = await rig();
    await poll(feedOf('a'), { transform: keep({ title: 'b' }) });
    const reason = async (title) => (await open({ transform: keep({ title }) }).explain(url(), 'a')).reason;
    expect(await reason('b')).toBe('Transform 1 filtered it out: it matches no rule of keep {"title":"b"}');
    expect(await reason('a')).toContain('the rules have changed');
  });

  test('tells a held edit, which a resend sends at once', async () => {
    const { url, poll, open, sink } = await rig();
    for (const text of ['one', 'two', 'one']) await poll(rss(edited('a', text)));
    const source = open();
    expect(await source.explain(url(), 'a')).toMatchObject({
      outcome: 'held',
      inFeed: true,
      reason: expect.stringMatching(/stale copy/),
    });
    await source.resend(url(), { items: ['a'] });
    await source.pollOnce();
    expect(sink.records.map(({ value }) => value.content)).toEqual(['one', 'two', 'one']);
    expect(await source.explain(url(), 'a')).toEqual({ outcome: 'sent', inFeed: true });
  });

  test('tells what an item waits for', async () => {
    const { url, open, sink, routes } = await rig({ '/feed': feedOf('a') });
    const [transforming, writing] = [gate(), gate()];
    const transform = vi.fn(async (record) => {
      if (record.value.title === 'b') throw new Error('down');
      return transforming.opened.then(() => record);
    });
    const write = vi.spyOn(sink, 'write').mockReturnValueOnce(writing.opened);
    const source = open({ transform });
    const reason = async (id) => (await source.explain(url(), id)).reason;
    const polled = source.pollOnce();
    await until(() => transform.mock.calls.length > 0);
    expect(await reason('a')).toBe('It waits for a transform');
    transforming.open();
    await until(() => write.mock.calls.length > 0);
    expect(await reason('a')).toBe('It waits for the sink');
    writing.open();
    await polled;
    routes['/feed'] = feedOf('ba');
    await source.pollOnce();
    expect(await reason('b')).toContain('A transform has failed');
    routes['/feed'] = feedOf('cba');
    await source.pause(url());
    expect(await reason('c')).toBe('It waits for the next poll. The feed is paused');
  });

  test.each([
    ['fails', { status: 500 }, true, 1],
    ['is gone', { status: 410 }, false, 0],
    ['has asked for a pause', { status: 429, headers: { 'retry-after': '600' } }, true, 0],
  ])('answers from the state if the feed %s, and resend refuses', async (_, reply, inFeed, asked) => {
    const { url, poll, open, requests, fresh } = await rig();
    await poll(feedOf('a'));
    await poll(reply);
    const [source, before] = [open(), requests.length];
    expect(await source.explain(url(), 'a')).toEqual({
      outcome: 'sent',
      inFeed,
      reason: expect.stringMatching(/state alone/),
    });
    expect(requests.length - before).toBe(asked);
    await expect(source.resend(url(), { items: ['a'] })).rejects.toMatchObject({ code: 'http' });
    expect(requests.length - before).toBe(2 * asked);
    expect(fresh()).toEqual([]);
  });

  test("answers in a task that does not own the feed, where resend is the owner's", async () => {
    const { url, poll, open } = await rig();
    await poll(feedOf('a'));
    const other = [0, 1].map((index) => open({ tasks: { index, count: 2 } })).find((each) => !each.status().feeds[0]);
    expect(await other.explain(url(), 'a')).toEqual({ outcome: 'sent', inFeed: true });
    await expect(other.resend(url(), { items: ['a'] })).rejects.toThrow('belongs to another task');
  });

  test('takes a link with or without its secret, and gives none', async () => {
    const { url, routes, poll, open } = await rig();
    const token = 'Zr81vQx0Zr81vQx0';
    const config = { feeds: [{ id: 'f', url: url(`/feed?token=${token}`) }] };
    const link = `https://lighthouse.example/a?token=${token}`;
    await poll(rss(linked('k') + linked('a', link)), config);
    await poll(rss(linked('k')), config);
    routes['/feed'] = { status: 403, body: token };
    const source = open(config);
    for (const given of [link, link.replace(token, '***'), `${link}&fbclid=1`]) {
      const story = await source.explain('f', given);
      expect(story.outcome).toBe('sent');
      expect(JSON.stringify(story)).not.toContain(token);
    }
  });
});

describe("an item's name", () => {
  const page = 'https://lighthouse.example/a';

  test.each([
    [page, `${page}?fbclid=Zr81`],
    [page, `${page}/`],
    [`${page}/?p=1`, `${page}?p=1&gclid=Zr81`],
    [`${page}?at_medium=RSS&amp;at_campaign=rss`, page],
  ])('may be the link %s, given as %s', async (link, given) => {
    const { url, poll, open, fresh } = await rig();
    await poll(rss(linked('b', `${page}?p=2`) + linked('a', link)));
    const source = open();
    expect(await source.explain(url(), given)).toEqual({ outcome: 'sent', inFeed: true });
    expect(await source.resend(url(), { items: [given] })).toEqual({ found: 1, missing: 0 });
    expect(fresh()).toEqual(['a']);
  });

  test('may be the id of its first record, though the feed has rewritten that', async () => {
    const { url, routes, poll, open, fresh } = await rig();
    const under = (id) => rss(item(id, `<title>a</title><link>${page}</link>`));
    await poll(under('first'));
    await poll(under('second'));
    routes['/feed'] = under('third');
    const source = open();
    for (const id of ['first', 'second', 'third']) {
      expect(await source.explain(url(), id)).toEqual({ outcome: 'sent', inFeed: true });
      expect(await source.resend(url(), { items: [id] })).toEqual({ found: 1, missing: 0 });
    }
    await source.pollOnce();
    expect(fresh()).toEqual(['a', 'a', 'a']);
  });

  test("is its id before it is another item's link", async () => {
    const { url, poll, open, fresh } = await rig({ '/2': feedOf([page]) });
    await poll(rss(linked('reply', page) + item(page)), { transform: without(page) });
    await poll(rss(older('/2') + linked('reply', page)));
    const source = open();
    expect(await source.explain(url(), page)).toMatchObject({ outcome: 'filtered', inFeed: false });
    expect(await source.resend(url(), { items: [page] })).toEqual({ found: 1, missing: 0 });
    expect(fresh()).toEqual([page]);
  });
});

describe('resend', () => {
  test.each(['content', 'id', ({ title }) => title])(
    'sends the filtered items once, behind a 304 and on older pages, with dedupe %s',
    async (dedupe) => {
      const { url, routes, poll, open, sink, events, requests } = await rig();
      const config = { dedupe, transform: without('a', 'c', 'e') };
      await poll(feedOf('dcba'), config);
      await poll(cached(feedOf('fed', older('/2'))), config);
      routes['/2'] = feedOf('cbz');
      sink.records.length = 0;

      const source = open({ dedupe });
      expect(await source.resend(url(), { outcome: 'filtered' })).toEqual({ found: 2, missing: 1 });
      expect(changes(sink)).toEqual(['c new', 'e new']);
      await source.pollOnce();
      expect(await source.resend(url(), { outcome: 'filtered' })).toEqual({ found: 0, missing: 1 });
      expect(await source.explain(url(), 'c')).toEqual({ outcome: 'sent', inFeed: false });
      expect(await source.explain(url(), 'a')).toMatchObject({ outcome: 'filtered' });
      expect(source.status().feeds[0].filtered).toBe(0);
      await source.stop();
      requests.length = 0;
      await poll(undefined, { dedupe });
      expect(requests).toHaveLength(1);
      expect([sink.records.length, events.gap, events.skipped]).toEqual([2, [], []]);
    },
  );

  test('sends named items: as updated if they were written, and otherwise as new', async () => {
    const { url, routes, poll, open, sink, requests } = await rig({ '/2': feedOf('zy', older('/3')) });
    await poll(feedOf('cb', older('/2')), { startFrom: 'new' });
    await poll(rss(older('/2') + linked('e') + linked('d') + item('c') + item('b')));
    const [{ key, headers }] = sink.records.splice(0);
    const source = open();
    const items = ['https://lighthouse.example/d', 'd', 'b', 'y'];
    expect(await source.resend(url(), { items })).toEqual({ found: 3, missing: 0 });
    expect(changes(sink)).toEqual(['y new', 'b new', 'd updated']);
    expect(sink.records[2]).toMatchObject({ key, headers: { ...headers, 'rss.change': 'updated' } });
    expect(requests.map(({ url }) => url)).not.toContain('/3');

    routes['/3'] = { status: 503 };
    await expect(source.resend(url(), { items: ['d', 'x'] })).rejects.toMatchObject({ status: 503 });
    routes['/3'] = feedOf('');
    expect(await source.resend(url(), { items: ['x'] })).toEqual({ found: 0, missing: 1 });
    await source.pollOnce();
    expect(sink.records).toHaveLength(3);
  });

  test('sends skipped items apart from filtered ones, and one that is filtered again stays so', async () => {
    const { url, poll, open, fresh } = await rig();
    const transform = without('f');
    await poll(rss(linked('f') + item('i')), { incomplete: 'skip', transform });
    const source = open({ transform });
    expect(await source.resend(url(), { outcome: 'filtered' })).toEqual({ found: 1, missing: 0 });
    expect(fresh()).toEqual([]);
    expect(await source.resend(url(), { outcome: 'skipped' })).toEqual({ found: 1, missing: 0 });
    expect(fresh()).toEqual(['i']);
    expect(source.status().feeds[0]).toMatchObject({ filtered: 1, skipped: 0 });
  });

  test('sends only the one of several items with one id that was filtered', async () => {
    const { url, routes, poll, open, fresh } = await rig();
    const twin = (title) => item('same', `<title>${title}</title>`);
    await poll(rss(twin('c') + twin('b') + twin('a')), { transform: without('a') });
    await poll(rss(older('/2') + twin('c')));
    routes['/2'] = rss(twin('b') + twin('a'));
    expect(await open().resend(url(), { outcome: 'filtered' })).toEqual({ found: 1, missing: 0 });
    expect(fresh()).toEqual(['a']);
  });

  test("leaves what a stop interrupts to the next process's poll", async () => {
    const { url, routes, poll, open, sink, events } = await rig();
    await poll(feedOf('dcba'), { transform: without('a', 'c') });
    await poll(cached(feedOf('dc', older('/2'))));
    routes['/2'] = feedOf('ba');
    sink.records.length = 0;
    const source = open({ transform: (record) => (record.value.title === 'a' ? record : new Promise(() => {})) });
    const resent = source.resend(url(), { items: ['a', 'b', 'c', 'd'] }).catch(({ code }) => code);
    await until(() => sink.records.length > 0);
    await source.stop();
    expect(await resent).toBe('stopped');
    await poll();
    await poll();
    expect(changes(sink)).toEqual(['a new', 'b updated', 'c new', 'd updated']);
    expect(events.gap).toEqual([]);
  });

  test('does not make an item restless, or its next edit stale', async () => {
    setClock('2026-03-01T10:00:00Z');
    const { url, routes, poll, open, fresh } = await rig();
    await poll(rss(edited('a', 'one')));
    const source = open();
    for (let round = 0; round < 4; round++) await source.resend(url(), { items: ['a'] });
    routes['/feed'] = rss(edited('a', 'two'));
    await source.pollOnce();
    expect(fresh()).toHaveLength(5);
  });

  test("sends an item once if no poll has seen it, before or after the feed's first", async () => {
    const { url, routes, open, sink } = await rig({ '/feed': feedOf('ba') });
    const source = open({ startFrom: 'new' });
    await source.resend(url(), { items: ['a'] });
    await source.pollOnce();
    routes['/feed'] = feedOf('cba');
    expect(await source.resend(url(), { items: ['c'] })).toEqual({ found: 1, missing: 0 });
    await source.pollOnce();
    expect(changes(sink)).toEqual(['a new', 'c new']);
  });

  test('leaves an item as sent if the transforms now filter the version that was written', async () => {
    const { url, routes, poll, open, fresh } = await rig();
    await poll(rss(edited('a', 'one')));
    const source = open({ transform: without('a') });
    await source.resend(url(), { items: ['a'] });
    expect(await source.explain(url(), 'a')).toEqual({ outcome: 'sent', inFeed: true });
    expect(await open().resend(url(), { outcome: 'filtered' })).toEqual({ found: 0, missing: 0 });

    routes['/feed'] = rss(edited('a', 'two'));
    await source.pollOnce();
    expect((await source.explain(url(), 'a')).reason).toBe('Transform 1 filtered it out. An earlier version was sent');
    // Back at the version that was written, it is neither sent again nor missing.
    routes['/feed'] = rss(edited('a', 'one'));
    expect(await open().resend(url(), { outcome: 'filtered' })).toEqual({ found: 0, missing: 0 });
    expect(fresh()).toEqual([]);
  });

  test.each([
    ['has moved on since its last poll', 'current'],
    ['has an archive to read', 'archive'],
  ])('hides no older item from the next poll of a feed that %s', async (_, startFrom) => {
    const pages = { '/2': feedOf('fed', older('/3')), '/3': feedOf('cba') };
    const { url, routes, poll, open, sink } = await rig(pages, { startFrom });
    if (startFrom === 'current') await poll(feedOf('a'));
    routes['/feed'] = feedOf('g', older('/2'));
    const source = open();
    const refusal = await source.resend(url(), { items: ['e', 'd'] }).catch(({ message }) => message);
    await source.pollOnce();
    expect(changes(sink).sort()).toEqual([...'abcdefg'].map((id) => `${id} new`));
    expect(refusal).toContain('poll it first');
  });

  test('refuses wrong arguments and a paused feed', async () => {
    const { url, open, requests } = await rig({ '/feed': feedOf('a') });
    const source = open();
    const refused = (call) => expect(call).rejects.toMatchObject({ code: 'config' });
    for (const options of [undefined, {}, { outcome: 'sent' }, { items: 'a' }, { items: [''] }])
      await refused(source.resend(url(), options));
    await refused(source.resend(url(), { items: ['a'], outcome: 'filtered' }));
    await refused(source.resend('other', { items: ['a'] }));
    await refused(source.explain('other', 'a'));
    await refused(source.explain(url(), 7));
    await source.pause(url());
    await expect(source.resend(url(), { items: ['a'] })).rejects.toThrow('is paused');
    expect(requests).toEqual([]);
  });
});
