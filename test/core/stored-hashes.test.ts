// The hashes of items that the state keeps, so that only new and changed items are parsed.
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { digestsOf, stableIdOf } from '../../src/dedupe/item-digests.js';
import { encodeEntries, Memory } from '../../src/dedupe/memory.js';
import { encodeState } from '../../src/dedupe/state.js';
import { decodeState } from '../../src/legacy/index.js';
import { hashContext, hashText } from '../../src/read/hash.js';
import { READER_VERSION } from '../../src/read/memo.js';
import { runAtOnce } from '../../src/runtime/slices.js';
import { FORMATS } from '../dedupe/documents.js';
import { read } from '../read/read.js';
import { item, rss } from '../support/feeds.js';
import { rig } from './rig.js';

const entriesOf = (stored) => runAtOnce(Memory.open(decodeState(stored, ''))).present;
const hashesOf = (stored) => entriesOf(stored).map(({ reading }) => reading?.hash);

/** Gives each entry another version. An item that is parsed then comes as an edit, and one that is passed over does not. */
function falsify({ values }, key) {
  const entries = entriesOf(values.get(key)).map((entry) => ({ ...entry, version: entry.version + 1 }));
  const present = runAtOnce(encodeEntries(entries.reverse()));
  values.set(key, encodeState({ ...decodeState(values.get(key), ''), present }));
}

const posts = (titles) => [...titles].map((title) => ({ guid: title, title, published: Date.UTC(2026, 2, 1) }));

test.each(Object.keys(FORMATS))('after a restart only the new item is parsed, in %s', async (format) => {
  const { poll, store, url } = await rig();
  await poll(FORMATS[format](posts('ba')));
  falsify(store, url());
  expect(await poll(FORMATS[format](posts('cba')))).toEqual(['c']);
});

test.each([
  ['URL', (url) => ({ url: url('/feed?again') })],
  ['credentials', () => ({ http: { auth: { type: 'bearer', token: 'q8Zk31xT7pLm40vB9cRw62hN' } } })],
  ['encoding', () => ({ encoding: 'latin1' })],
  ['type', () => ({ type: 'rss' })],
  ['raw', () => ({ include: { raw: true } })],
  ['namespaces', () => ({ include: { namespaces: true } })],
  ['language of the feed', () => ({}), '<language>fr</language>'],
])('hashes are not trusted after a change of %s', async (_, optionsAt, head = '') => {
  const { poll, store, url } = await rig();
  await poll(rss(item('a')), { feeds: [{ id: 'feed', url: url() }] });
  falsify(store, 'feed');
  expect(await poll(rss(head + item('a')), { feeds: [{ id: 'feed', url: url(), ...optionsAt(url) }] })).toEqual(['a']);
});

test('a dedupe function leaves no hashes', async () => {
  const { poll, store, url } = await rig();
  await poll(rss(item('a')));
  await poll(undefined, { dedupe: ({ title }) => title });
  expect(hashesOf(store.values.get(url()))).toEqual([undefined]);
});

test('bytes that change with every request cause no write, not even at a stop', async () => {
  let requests = 0;
  const { poll, saves } = await rig({ '/feed': () => rss(item('a', `<title>a</title><!-- ${requests++} -->`)) });
  expect([await poll(), await poll(), await poll()]).toEqual([['a'], [], []]);
  expect(saves).toHaveBeenCalledTimes(1);
});

test.each([
  ['its text', (secret) => rss(item('a', `<title>a</title><description>${secret}</description>`))],
  ['an element that is not read', (secret) => rss(item('a', `<title>a</title><login>${secret}</login>`))],
  ['its base', (secret) => rss(item('a')).replace('<channel', `<channel xml:base="https://example.org/${secret}/"`)],
  ["the feed's author", (secret) => rss(`<dc:creator>${secret}</dc:creator>${item('a')}`)],
])('no hash depends on a secret that an item has in %s', async (_, documentWith) => {
  const { poll, store, url } = await rig();
  const stored = [];
  for (const secret of ['tide&pool-41', 'reef&cove-77']) {
    store.values.clear();
    await poll(documentWith(secret.replace('&', '&amp;')), { http: { auth: async () => `Bearer ${secret}` } });
    const state = store.values.get(url());
    stored.push([...hashesOf(state), decodeState(state, '').context]);
  }
  expect(stored[0]).toEqual([expect.any(Number), expect.any(Number)]);
  expect(stored[1]).toEqual(stored[0]);
});

test('the hash function stays as released', () => {
  expect([
    hashText('<item><title>The tide is high</title></item>', [1, 2]),
    hashContext(['rss', true]),
  ]).toMatchInlineSnapshot(`
    [
      [
        1373624321,
        2054299681,
      ],
      [
        -1717899827,
        -1045833976,
      ],
    ]
  `);
});

const TEXTS = [
  'Plain words',
  '  Spaced \n out ',
  'The pilot&#8217;s trip &amp; more &copy &nbsp;&unknown;',
  'Pier to cost <span class="coin">€</span>4,000 <b>now</b> <i>open',
  '1 < 2 > 0',
  '<p>A <a href="/about?utm_source=x">link</a><img src="p.gif" width="1" height="1"></p><script>x()</script>',
  '',
];
const LINKS = ['https://example.org/a?utm_source=rss&sid=12', '/relative', '//example.org/b#part', undefined];
const DATES = [
  'Mon, 02 Mar 2026 10:00:00 EST',
  '2 March 2026',
  '2026-03-02 10:00',
  '02/03/2026',
  '2 mars 2026',
  'soon',
];

function samples() {
  const fixture = (name) => readFileSync(new URL(`../fixtures/state/${name}`, import.meta.url));
  const items = TEXTS.flatMap((text, n) =>
    LINKS.map((link) => ({ guid: n % 2 ? text : undefined, link, title: text, text, html: text, audio: link })),
  );
  return [
    ...['rss.xml', 'atom.xml', 'feed.json'].map(fixture),
    ...Object.values(FORMATS).map((write) => write(items)),
    rss(TEXTS.map((text) => item(text, `<title><![CDATA[${text}]]></title><author>${text}</author>`)).join('')),
    rss(DATES.map((date) => item(date, `<pubDate>${date}</pubDate><category>${date}</category>`)).join('')),
  ];
}

/** Add a row for each new `READER_VERSION`, and change none that was released. */
const READ_BY_VERSION = { 1: '408678f130be2b7b', 2: 'ae8545dee58243e4' };

test('a reader that reads differently has another version', async () => {
  const outputs = [];
  for (const sample of samples()) {
    const { items } = await read(sample);
    outputs.push(items.map((one) => [one.fields, one.own, runAtOnce(digestsOf(one, stableIdOf(one)))]));
  }
  const output = hash('sha256', JSON.stringify(outputs)).slice(0, 16);
  expect(output, 'Raise READER_VERSION in src/read/memo.ts').toBe(READ_BY_VERSION[READER_VERSION]);
});
