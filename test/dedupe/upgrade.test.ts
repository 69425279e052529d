import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { older, rig, setClock } from '../core/rig.js';
import { UPGRADED_AT, upgrades } from '../fixtures/state/upgrades.js';
import { item, rss } from '../support/feeds.js';

const stored = JSON.parse(readFileSync(new URL('../fixtures/state/rss1-upgrades.json', import.meta.url), 'utf8'));
const SHOWN = { publicUrl: 'https://example.org/feed' };

/** A feed with the state that 0.1.0 stored under this name. `sent` gives the changes of one poll. */
async function upgraded(name, { path = '/feed', options } = {}) {
  setClock(UPGRADED_AT);
  const site = await rig();
  site.store.values.set('feed', stored[name]);
  async function sent(document) {
    const { length } = site.sink.records;
    site.routes['*'] = document;
    await site.poll(undefined, { feeds: [{ id: 'feed', url: site.url(path), ...options }] });
    return site.sink.records.slice(length).map(({ headers, value }) => `${headers['rss.change']} ${value.title}`);
  }
  return { ...site, sent };
}

test.each(Object.entries(upgrades))('an upgrade with %s repeats and loses nothing', async (name, history) => {
  for (const first of [[], [history.before.at(-1)]]) {
    const { sent, events, store } = await upgraded(name, history);
    for (const document of first) expect(await sent(document)).toEqual([]);
    expect((await sent(history.after)).sort()).toEqual(history.sent);
    expect(await sent(history.after)).toEqual([]);
    expect([events.gap, events.feedError, events.skipped]).toEqual([[], [], []]);
    // 0.1.0 refuses whatever begins so, and leaves it as it is.
    expect(store.values.get('feed')).toMatch(/^rss3;\w{8};/);
  }
});

test('a version that 0.1.0 sent before the last is a stale copy afterwards too', async () => {
  const name = 'a stale copy of a version that was sent';
  const [first, second] = upgrades[name].before;
  const { sent } = await upgraded(name);
  expect([await sent(second), await sent(first), await sent(second)]).toEqual([[], [], []]);
});

test('items that were sent under one key get a key each with their next edit', async () => {
  const { sent, sink } = await upgraded('a shared guid');
  const [document] = upgrades['a shared guid'].before;
  await sent(document);
  expect(await sent(document.replaceAll('</title><guid', '</title><category>New</category><guid'))).toEqual([
    'updated Post 1',
    'updated Post 2',
  ]);
  expect(new Set(sink.records.map(({ key }) => key)).size).toBe(2);
});

test('items missed during an upgrade are found on older pages, though by id they all look like the one sent', async () => {
  const name = "dedupe 'id'";
  const member = (n) => item('none', `<title>${n}</title><pubDate>2026-03-${n}</pubDate>`);
  const { sent, routes } = await upgraded(name, upgrades[name]);
  routes['/2'] = rss(['12', '11', '05'].map(member).join(''));
  expect(await sent(rss(older('/2') + member(14) + member(13)))).toEqual(['new 11', 'new 12', 'new 13', 'new 14']);
});

test.each(['410', 'Retry-After'])('a stored %s holds, for the address that gave it', async (name) => {
  const same = await upgraded(name, { options: SHOWN });
  expect([await same.sent(rss(item('a'))), same.requests]).toEqual([[], []]);
  const moved = await upgraded(name);
  expect(await moved.sent(rss(item('a')))).toEqual(['new a']);
});

test('an import from Kafka Connect that 0.1.0 made opens', async () => {
  const { sent } = await upgraded('connect');
  const post = (n) => item(n, `<title>Post ${n}</title><link>https://example.org/${n}</link>`);
  expect(await sent(rss(post(2) + post(1)))).toEqual(['new Post 2']);
});
