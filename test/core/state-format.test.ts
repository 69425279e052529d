import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeState } from '../../src/dedupe/index.js';
import { decodeState } from '../../src/legacy/index.js';
import { feedOf, item, rss } from '../support/feeds.js';
import { rig, setClock } from './rig.js';

const fixtures = new URL('../fixtures/state/', import.meta.url);
const fixture = (name) => readFileSync(new URL(name, fixtures), 'utf8');
const FORMATS = ['rss.xml', 'atom.xml', 'feed.json'];
const feedsAt = (url) => FORMATS.map((id) => ({ id, url: url(`/${id}`), publicUrl: `https://example.org/${id}` }));
const routes = () => Object.fromEntries(FORMATS.map((name) => [`/${name}`, fixture(name)]));

// If this fails, upgrading would send items again. See "Changing what is stored" in docs/development.md.
test('fingerprints, item ids and keys stay as released', async () => {
  const { poll, url, sink } = await rig(routes());
  await poll(undefined, { feeds: feedsAt(url) });
  const pinned = sink.records.map(({ key, headers }) => `${headers['rss.fingerprint']} ${headers['rss.item']} ${key}`);
  expect(pinned.sort()).toEqual(fixture('fingerprints.txt').trim().split('\n'));
});

test.each(readdirSync(fixtures).filter((name) => name.startsWith('stored-')))('%s opens whole', async (name) => {
  setClock('2026-03-10');
  const { poll, url, store, events, routes: served } = await rig(routes());
  for (const [key, value] of Object.entries(JSON.parse(fixture(name)))) store.values.set(key, value);
  expect(await poll(undefined, { feeds: feedsAt(url) })).toEqual([]);
  expect(events.poll.map(({ status }) => status)).toEqual(['unchanged', 'unchanged', 'unchanged']);
  served['/rss.xml'] = feedOf(['fresh', 'left']);
  expect(await poll(undefined, { feeds: feedsAt(url) })).toEqual(['fresh']);
});

test.each([
  ['empty', () => '', /damaged/],
  ['cut short', (stored) => stored.slice(0, -5), /damaged/],
  ['changed in one character', (stored) => stored.replace(/^(.{20})./, '$1!'), /damaged/],
  ['from the future', (stored) => stored.replace('rss3', 'rss4'), /unknown version 'rss4'/],
])('state that is %s fails its feed alone, until it is reset', async (_, damage, message) => {
  const { poll, open, url, store, fresh } = await rig({ '/other': feedOf('z') });
  await poll(feedOf('a'));
  const damaged = damage(store.values.get(url()));
  store.values.set(url(), damaged);
  const source = open({ feeds: [url(), url('/other')] });
  const [result] = await source.pollOnce();
  expect(result).toMatchObject({ status: 'failed', error: { code: 'store', message: expect.stringMatching(message) } });
  expect([fresh(), store.values.get(url())]).toEqual([['z'], damaged]);
  await source.resetFeed(url());
  await source.pollOnce();
  expect(fresh()).toEqual(['a']);
});

test('fields of the JSON that this release does not know are kept', async () => {
  const { poll, store, url } = await rig();
  await poll(feedOf('a'));
  store.values.set(url(), encodeState({ ...decodeState(store.values.get(url()), ''), later: { hub: 1 } }));
  expect(await poll(feedOf('ba'))).toEqual(['b']);
  expect(decodeState(store.values.get(url()), '')).toMatchObject({ items: 2, later: { hub: 1 } });
});

test('state is ASCII and comes back as it was', () => {
  const states = fc.record({
    left: fc.base64String(),
    present: fc.base64String(),
    etag: fc.string({ unit: 'binary' }),
    newest: fc.nat(),
  });
  fc.assert(
    fc.property(states, (state) => {
      expect(encodeState(state)).toMatch(/^[ -~]+$/);
      expect(decodeState(encodeState(state), '')).toEqual(state);
    }),
    { seed: 1 },
  );
});

test('state takes 64 bytes an item and a small header', async () => {
  const { poll, store, url } = await rig();
  await poll(feedOf(Array.from({ length: 1000 }, (_, n) => `https://example.org/a-long-address/${n}`)));
  expect(store.values.get(url()).length).toBeLessThan(1000 * 64 + 200);
});

test('state takes at most 80 bytes an item, 64 once it has left, and holds no text of the feed, whatever the publisher does', async () => {
  const { poll, store, url, sink } = await rig();
  const post = (n, host, edit) =>
    item(
      n % 2 ? 'harbour' : `${host}/harbour/${n}`,
      `<title>harbour ${n}</title><link>https://example.org/harbour/${n}</link><description>harbour ${edit}</description>`,
    );
  const document = (from, host, edit) =>
    rss(Array.from({ length: 200 }, (_, n) => post(from + n, host, edit)).join(''));
  await poll(document(0, 'old', 0));
  for (let edit = 0; edit < 4; edit++) await poll(document(0, 'new', edit));
  await poll(document(100, 'new', 4));
  expect(new Set(sink.records.map(({ headers }) => headers['rss.item'])).size).toBe(300);
  const [, , left, present, header] = store.values.get(url()).split(';');
  expect(left.length).toBeLessThanOrEqual(100 * 64);
  expect(present.length).toBeLessThanOrEqual(200 * 80);
  expect(header.length).toBeLessThan(300);
  expect(`${header}${Buffer.from(left + present, 'base64')}`).not.toContain('harbour');
});
