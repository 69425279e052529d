import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromOpml, toOpml } from '../../src/feeds/index.js';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { runs } from '../support/runs.js';

const FILE = `<?xml version="1.0" encoding="UTF-8"?>
<opml version="2.0">
  <head><title>Subscriptions</title></head>
  <body>
    <outline text="Café">
      <outline text="Tides &amp; winds">
        <outline type="rss" text="Harbour" xmlUrl="http://a.test/feed?x=1&amp;copy=2"/>
      </outline>
      <outline type="rss" text="Beans" xmlUrl="https://b.test/rss"/>
    </outline>
    <outline type="rss" text="Loose" xmlUrl="https://c.test/atom"/>
  </body>
</opml>
`;
const FEEDS = [
  { url: 'http://a.test/feed?x=1&copy=2', labels: { folder: 'Café/Tides & winds' } },
  { url: 'https://b.test/rss', labels: { folder: 'Café' } },
  { url: 'https://c.test/atom' },
];
const withEntry = (entry) => FILE.replace('  </body>', `${entry}\n</body>`);
const labelled = (name) => FILE.replace('UTF-8', name);

test.each(
  Object.entries({
    'as it is': FILE,
    'no type': FILE.replaceAll('type="rss" ', ''),
    'names in lower case': FILE.replaceAll('xmlUrl', 'xmlurl'),
    'names in upper case': FILE.replace(/<\/?\w+|\w+="/g, (name) => name.toUpperCase()),
    'bare ampersands': FILE.replaceAll('&amp;', '&'),
    'single quotes': FILE.replaceAll('"', "'"),
    'title for text': FILE.replaceAll('text=', 'title='),
    'url for xmlUrl': FILE.replaceAll('xmlUrl=', 'url='),
    'a URL without quotes': FILE.replace('"https://b.test/rss"', 'https://b.test/rss'),
    "Thunderbird's attributes": FILE.replaceAll(
      'type="rss"',
      'fz:quickMode="false" fz:options="{&quot;version&quot;:2}"',
    ),
    "Overcast's playlists and episodes": withEntry(
      '<outline type="podcast-playlist" title="Queue" smart="1"/>',
    ).replace(
      'atom"/>',
      'atom" subscribed="1"><outline type="podcast-episode" title="One" url="https://c.test/1"/></outline>',
    ),
    'attribute names that are not ASCII': FILE.replaceAll(' xmlUrl', ' größe="1" col·lecció="b" 分类="a" xmlUrl'),
    'URLs with no scheme': FILE.replace('https://b', 'b').replace('https://c', '//c'),
    "a path on the entry's site": FILE.replace('"https://b.test/rss"', '"/rss" htmlUrl="b.test/blog/"'),
    'end tags': FILE.replaceAll('"/>', '"></outline>'),
    'space around a URL': FILE.replaceAll('xmlUrl="', 'xmlUrl = "\n '),
    'feed: schemes': FILE.replace('http://a', 'feed://a').replace('https://b', 'feed:https://b'),
    'quotes in a name': FILE.replace('Harbour', 'The "best" harbour').replace('Beans', '12" vinyl'),
    'HTML in an attribute': FILE.replace('text="Beans"', 'description="<b>a</b> > b<br/>" text="Beans"'),
    'HTML with quotes in an attribute': FILE.replace('text="Beans"', 'description="<a href="x">y</a>" text="Beans"'),
    'a comment mark in the title': FILE.replace('Subscriptions', 'a <!-- b'),
    'an entry in a comment': withEntry('<!-- <outline xmlUrl="http://old.test/"/> -->'),
    'comment marks in names': FILE.replace('Harbour', '<!-- a').replace('Loose', 'b -->'),
    'a nameless folder': FILE.replace('<body>', '<body><outline>').replace('</body>', '</outline></body>'),
    'a category for a folder': FILE.replace(/<outline text="Tides.*\n(.*)\/>\n.*\n/, '').replace(
      '<body>',
      '<body><outline category="/Café/Tides &amp; winds,/Other" xmlUrl="http://a.test/feed?x=1&amp;copy=2"/>',
    ),
    'one line, no head': FILE.replace(/<head>.*|\n */g, ''),
    'CRLF, a BOM and words around it': `\ufeff\nExported:\n${FILE}Done`.replaceAll('\n', '\r\n'),
    'UTF-8 bytes': new TextEncoder().encode(FILE),
    'Latin-1': Buffer.from(labelled('ISO-8859-1'), 'latin1'),
    'UTF-16': Buffer.from(`\ufeff${labelled('UTF-16')}`, 'utf16le'),
    'UTF-16, big end first': Buffer.from(`\ufeff${labelled('UTF-16')}`, 'utf16le').swap16(),
  }),
)('the same list: %s', (_, file) => {
  expect(fromOpml(file)).toStrictEqual({ feeds: FEEDS, problems: [] });
});

test.each([
  ['<outline text="Again" xmlUrl="HTTPS://B.test:443/rss#top"/>', 'repeat', '"Again" repeats line 9'],
  ['<outline text="X"><outline xmlUrl="https://b.test/rss"/></outline>', 'repeat', 'whose folder is kept'],
  ['<outline xmlUrl="https://b.test/rss?token=hunter2"/>', 'unusable', 'differs from line 9 only in a secret'],
  ['<outline type="rss" text="Lost" xmlUrl=""/>', 'unusable', '"Lost" has no xmlUrl'],
  ['<outline text="Site" htmlUrl="https://d.test/"/>', 'unusable', 'only the URL of a site'],
  ['<outline text="ftp://me:hunter2@d.test/" xmlUrl="ftp://me:hunter2@d.test/"/>', 'unusable', 'no http or https URL'],
  ['<outline text="A\x1b[2J" xmlUrl="feed.xml"/>', 'unusable', '"A\\u001b[2J" has an xmlUrl'],
  ['<outline type="include" url="https://d.test/more.opml"/>', 'unusable', 'links to another list'],
  ['<group><outline xmlUrl="https://d.test/"/></group>', 'unusable', 'cannot be read'],
  ['<outline isComment="true"><outline xmlUrl="https://d.test/"/></outline>', 'disabled', 'marked as a comment'],
  ['<outline xmlUrl="https://d.test/" subscribed="0"/>', 'disabled', 'unsubscribed'],
  ['<outline xmlUrl="https://d.test/" miniflux:disabled="true"/>', 'disabled', 'disabled'],
  ['<outline type="HTML+XPath" xmlUrl="https://d.test/" frss:xPathItem="//li"/>', 'unusable', 'scrapes'],
  ['<outline text="Later"/>', 'empty', '"Later" has no xmlUrl and no entries'],
])('reports %j', (entry, code, words) => {
  const { feeds, problems } = fromOpml(withEntry(entry));
  expect(feeds).toEqual(FEEDS);
  expect(problems).toEqual([{ code, line: 12, message: expect.stringContaining(words) }]);
  expect(problems[0].message).not.toContain('hunter2');
});

test('a repeat gives its folder to a feed that has none, and publicParams tell feeds apart', () => {
  const filed = fromOpml(withEntry('<outline text="X"><outline xmlUrl="https://c.test/atom"/></outline>'));
  expect(filed.feeds[2]).toEqual({ url: 'https://c.test/atom', labels: { folder: 'X' } });
  const file = withEntry('<outline xmlUrl="https://c.test/atom?key=sport"/>');
  expect(fromOpml(file, { publicParams: ['key'] }).feeds).toHaveLength(4);
});

test('bytes of another character set than the file says are reported, and read once it is named', () => {
  const bytes = Buffer.from(withEntry('<outline xmlUrl="https://d.test/é"/>'), 'latin1');
  expect(fromOpml(bytes).problems.map(({ code }) => code)).toEqual(['encoding', 'encoding', 'unusable']);
  expect(fromOpml(bytes, { encoding: 'latin1' }).feeds).toEqual([...FEEDS, { url: 'https://d.test/é' }]);
});

test('no beginning of a file is taken for the whole', () => {
  for (let length = 0; length < FILE.trimEnd().length; length++) {
    expect(() => fromOpml(FILE.slice(0, length))).toThrow(/is cut off|is not OPML/);
  }
});

test.each([
  ['<html><body>Log in</body></html>', 'is not OPML'],
  [FILE + FILE, 'as if two were joined'],
  [FILE.replace('rss"/>', 'rss">'), 'do not pair up'],
  [FILE.replace('rss"/>', 'rss"/></outline>'), 'do not pair up'],
  ['<opml><head/></opml>', 'has no <body>'],
])('refuses a damaged file (%#)', (file, words) => {
  expect(() => fromOpml(file)).toThrow(
    expect.objectContaining({ code: 'parse', message: expect.stringContaining(words) }),
  );
});

test('refuses a file past its limits', () => {
  for (const file of [
    Buffer.alloc(2 ** 26 + 1),
    withEntry('<outline/>'.repeat(250_000)),
    withEntry(`<outline text="${'a'.repeat(2 ** 20)}"/>`),
    withEntry(`<outline text="${'a'.repeat(100_000)}">${'<outline/>'.repeat(400)}</outline>`),
  ]) {
    expect(() => fromOpml(file)).toThrow(expect.objectContaining({ code: 'too-large' }));
  }
});

test.each([
  ['www.d.test', 'https://www.d.test'],
  ['d.test/feed.xml?to=http://e.test', 'https://d.test/feed.xml?to=http://e.test'],
  ['intranet:8443/rss', 'https://intranet:8443/rss'],
  ['bücher.test/rss', 'https://bücher.test/rss'],
  ...['/feed', 'feeds/all.xml', '../rss', 'index.php?feed=1', 'me@d.test', 'mailto:me@d.test', 'to do'].map((url) => [
    url,
  ]),
])('the xmlUrl %s gives %s', (written, url) => {
  const { feeds, problems } = fromOpml(withEntry(`<outline xmlUrl="${written}"/>`));
  expect([feeds[3]?.url, problems[0]?.code]).toEqual([url, url ? undefined : 'unusable']);
});

test('a long file keeps its folders and line numbers', () => {
  const feeds = Array.from({ length: 3000 }, (_, n) => ({
    url: `https://a.test/${n}`,
    labels: { folder: `All/${n}` },
  }));
  const [start] = toOpml(feeds).split('</body>');
  expect(fromOpml(`${start}<outline/></body></opml>`)).toEqual({
    feeds,
    problems: [expect.objectContaining({ code: 'empty', line: start.split('\n').length })],
  });
});

test('60 MiB of line ends are read in a small heap', async () => {
  const script = `import { fromOpml } from './dist/feeds/index.js';
    console.log(fromOpml('<opml><body>' + '\\n'.repeat(6e7) + '<outline/></body></opml>').problems[0].line)`;
  const flags = ['--max-old-space-size=256', '--input-type=module', '-e'];
  expect((await promisify(execFile)(process.execPath, [...flags, script])).stdout).toContain('60000001');
});

test('wrong arguments are config errors', () => {
  expect(() => fromOpml(undefined)).toThrow('file: must be the text or the bytes');
  expect(() => toOpml(fromOpml(FILE))).toThrow('feeds: must be a list');
  expect(() => toOpml(['a.test'])).toThrow('feeds[0]: must be an absolute');
});

test('an empty list goes out and comes back', () => {
  expect(toOpml([])).not.toContain('outline');
  for (const file of [toOpml([]), '<opml><body/></opml>']) expect(fromOpml(file)).toEqual({ feeds: [], problems: [] });
});

test('toOpml writes no secret', () => {
  const file = toOpml(
    [
      'https://me:hunter2@a.test/feed?page=1&token=hunter2',
      { url: 'https://b.test/hunter2/feed', publicUrl: 'https://b.test/feed', id: 'b' },
      { url: 'https://c.test/?u=hunter2', secretParams: ['u'], http: { auth: { type: 'bearer', token: 'hunter2' } } },
      'https://d.test/?v=hunter2',
    ],
    { secretParams: ['v'] },
  );
  expect(file).not.toContain('hunter2');
  const urls = ['https://a.test/feed?page=1', 'https://b.test/feed', 'https://c.test/', 'https://d.test/'];
  expect(fromOpml(file).feeds).toEqual(urls.map((url) => ({ url })));
});

test('any list comes back from OPML, and a source takes it', () => {
  const pieces = [
    ...'/ &<>"\'=éя東😀\u202e',
    '&amp;',
    '<!--',
    '-->',
    '<![CDATA[',
    '</opml>',
    '<outline ',
    'true',
    '007',
  ];
  const text = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 6 });
  const feed = fc.record({ path: text, folder: text.map((name) => name.replace(/ +/g, ' ').trim()) });
  const byUrl = (feeds) => feeds.toSorted((a, b) => (a.url < b.url ? -1 : 1));
  const property = fc.property(fc.array(feed), (list) => {
    const feeds = list.map(({ path, folder }, n) => ({
      url: new URL(`https://host${n}.test/?q=${path}`).href,
      ...(folder && { labels: { folder } }),
    }));
    const read = fromOpml(Buffer.from(toOpml(feeds)));
    expect({ ...read, feeds: byUrl(read.feeds) }).toEqual({ feeds: byUrl(feeds), problems: [] });
    createRssSource({ feeds: read.feeds, sink: createMemorySink(), offsetStore: createMemoryOffsetStore() });
  });
  fc.assert(property, { seed: 16, numRuns: runs(200) });
});
