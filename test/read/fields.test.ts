import { describe, expect, test } from 'vitest';
import { atom, BASE, entry, fieldsOf, item, json, read, rss, table, titled, XHTML } from './read.js';

const WHOLE = {
  title: 'Spring tide',
  id: 'tide-1',
  link: 'https://example.org/1',
  content: 'High',
  author: 'Ana, Bo',
  date: '2026-03-03T08:00:00Z',
  published: '2026-03-02T08:00:00Z',
  fullContent: '<p>Very high</p>',
  fullContentType: 'html',
  categories: ['sea', 'moon'],
  enclosures: [{ url: 'https://example.org/1.mp3', type: 'audio/mpeg', length: 12 }],
};

test.each([
  [
    'RSS',
    item(`<title>Spring tide</title><guid isPermaLink="false">tide-1</guid><link>/1</link><description>High</description>
      <dc:creator>Ana</dc:creator><dc:creator>Bo</dc:creator><pubDate>Mon, 02 Mar 2026 08:00:00 GMT</pubDate>
      <atom:updated>2026-03-03T08:00:00Z</atom:updated><content:encoded><![CDATA[<p>Very high</p>]]></content:encoded>
      <category>sea</category><category>moon</category><enclosure url="/1.mp3" type="audio/mpeg" length="12"/>`),
  ],
  [
    'Atom',
    entry(`<title>Spring tide</title><id>tide-1</id><link href="/1"/><summary>High</summary>
      <author><name>Ana</name></author><author><name>Bo</name></author><published>2026-03-02T08:00:00Z</published>
      <updated>2026-03-03T09:00:00+01:00</updated><content type="html">&lt;p>Very high&lt;/p></content>
      <category term="sea"/><category term="moon"/><link rel="enclosure" href="/1.mp3" type="audio/mpeg" length="12"/>`),
  ],
  [
    'JSON Feed',
    json([
      {
        ...{ id: 'tide-1', title: 'Spring tide', url: '/1', summary: 'High', tags: ['sea', 'moon'] },
        ...{ content_html: '<p>Very high</p>', authors: [{ name: 'Ana' }, { name: 'Bo' }] },
        ...{ date_published: '2026-03-02T08:00:00Z', date_modified: '2026-03-03T08:00:00Z' },
        attachments: [{ url: '/1.mp3', mime_type: 'audio/mpeg', size_in_bytes: 12 }],
      },
    ]),
  ],
])('a whole item in %s', async (format, body) => {
  const { title, items } = await read(body);
  expect(title).toBe('Tides');
  expect(items[0].fields).toStrictEqual({ ...WHOLE, contentType: format === 'RSS' ? 'html' : 'text' });
  expect(items[0].time).toBe(Date.parse(WHOLE.date));
  expect(items[0].own).toStrictEqual({
    title: 'Spring tide',
    id: 'tide-1',
    link: '/1',
    description: 'High',
    content: 'High',
    fullContent: '<p>Very high</p>',
    author: 'Ana, Bo',
    enclosure: '/1.mp3',
  });
});

describe('formats', () =>
  table([
    [
      'RSS 0.90',
      `<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://my.netscape.com/rdf/simple/0.9/"><channel/>${titled('a')}</rdf:RDF>`,
      { title: 'a' },
    ],
    [
      'RSS 0.91',
      `<!DOCTYPE rss PUBLIC "-//Netscape Communications//DTD RSS 0.91//EN" "rss-0.91.dtd"><rss version="0.91"><channel>${titled('&eacute;')}</channel></rss>`,
      { title: 'é' },
    ],
    [
      'RSS 1.0 with prefixes of its own',
      `<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:s="http://purl.org/rss/1.0/" xmlns:d="http://purl.org/dc/elements/1.1/"><s:channel><s:items><r:Seq><r:li r:resource="u"/></r:Seq></s:items></s:channel><s:item r:about="u"><s:title>a</s:title><d:date>2026-03-02</d:date><d:subject>sea</d:subject><d:creator><r:Seq><r:li>Ana</r:li><r:li>Bo</r:li></r:Seq></d:creator></s:item></r:RDF>`,
      { id: 'u', title: 'a', date: '2026-03-02T00:00:00Z', categories: ['sea'], author: 'Ana, Bo' },
    ],
    [
      'Atom 0.3',
      '<feed version="0.3" xmlns="http://purl.org/atom/ns#"><entry><title mode="base64">w6k=</title><issued>2004-01-01T00:00:00Z</issued><modified>2004-01-02T00:00:00Z</modified><content type="text/html" mode="escaped">&lt;b>a&lt;/b></content></entry></feed>',
      { title: 'é', content: '<b>a</b>', published: '2004-01-01T00:00:00Z', date: '2004-01-02T00:00:00Z' },
    ],
    [
      'Atom with a prefix',
      '<a:feed xmlns:a="http://www.w3.org/2005/Atom"><a:entry><a:title>a</a:title><a:author><a:name>Ana</a:name></a:author></a:entry></a:feed>',
      { title: 'a', author: 'Ana' },
    ],
    ['Atom with no namespace', '<feed><entry><title>a</title></entry></feed>', { title: 'a' }],
    ['RSS with a default namespace', `<rss xmlns="urn:any"><channel>${titled('a')}</channel></rss>`, { title: 'a' }],
    ['a channel with no rss around it', `<?xml version="1.0"?><channel>${titled('a')}</channel>`, { title: 'a' }],
    ['items beside the channel', `<rss><channel><title>x</title></channel>${titled('a')}</rss>`, { title: 'a' }],
    ['items in a wrapper', rss(`<x:list xmlns:x="urn:x">${titled('a')}</x:list>`), { title: 'a' }],
    [
      "an extension's items beside the feed's",
      rss(`<x:list xmlns:x="urn:x">${titled('x')}</x:list>${titled('a')}`),
      { title: 'a' },
    ],
    ['upper-case tags', '<RSS><CHANNEL><ITEM><TITLE>a</Title></Item></CHANNEL></RSS>', { title: 'a' }],
    [
      'JSON Feed 1',
      json([{ id: 'a', author: { name: 'Ana' }, content_text: 'x' }], { version: 'https://jsonfeed.org/version/1' }),
      { author: 'Ana', content: 'x' },
    ],
    ['JSON Feed with no version', json([{ id: 'a' }], { version: undefined }), { id: 'a' }],
    ['JSON that quotes a feed', json([{ id: 'a', content_html: '<rss><channel></channel></rss>' }]), { id: 'a' }],
  ]));

describe('text', () =>
  table([
    ['numbers stay text', item('<guid>1e3</guid><title> 007\n</title>'), { id: '1e3', title: '007' }],
    ['is decoded once', item('<description>&amp;lt; &amp;amp;</description>'), { content: '&lt; &amp;' }],
    [
      'CDATA is not decoded',
      item('<description>&lt;<![CDATA[&lt;<!-- a -->]]>&lt;</description>'),
      { content: '<&lt;<!-- a --><' },
    ],
    ['a CDATA end within CDATA', item('<title><![CDATA[a]]]]><![CDATA[>b]]></title>'), { title: 'a]]>b' }],
    ['comments and instructions go', item('<title>a<!-- </title> --><?x </item> ?>b</title>'), { title: 'ab' }],
    [
      'bare ampersands',
      item('<title>R&D & caf&eacute; &nosuch;</title><link>http://a.test/?a=1&copy=2&reg</link>'),
      { title: 'R&D & café &nosuch;', link: 'http://a.test/?a=1&copy=2&reg' },
    ],
    ['a bare less-than', item('<title>1 < 2 <3 a<b</title><guid>g</guid>'), { title: '1 < 2 <3 a<b', id: 'g' }],
    [
      'references of Windows and Java',
      item('<title>&#147;&#55357;&#56832;&#xD83D;&#xDE00;&#x1F600;</title>'),
      { title: '“😀😀😀' },
    ],
    ['control characters go', item('<title>a\0\x0b\x1b&#8;&#0;&#x00;b\tc</title>'), { title: 'ab\tc' }],
    ['line ends become line feeds', item('<title>a\r\nb<![CDATA[\rc]]></title>'), { title: 'a\nb\nc' }],
    [
      'HTML that is not escaped',
      item('<description><p>a<br>b &amp; <a title="?a&amp;b>">c</a><title>t</title></description><title>a</title>'),
      { content: '<p>a<br>b & <a title="?a&amp;b>">c</a><title>t</title>', title: 'a' },
    ],
    [
      "Word's markup",
      item('<description><?xml:namespace prefix = o />a</description><title>a?></title>'),
      { title: 'a?>' },
    ],
    [
      'XHTML',
      entry(`<content type="xhtml">\n<div ${XHTML}><p>1 &lt; 2<br/><![CDATA[<]]></p></div>\n</content>`),
      { content: '<p>1 &lt; 2<br/>&lt;</p>' },
    ],
    [
      'XHTML with a prefix',
      entry('<summary type="xhtml" xmlns:h="http://www.w3.org/1999/xhtml"><h:div><h:b>a</h:b></h:div></summary>'),
      { content: '<b>a</b>' },
    ],
    [
      'XHTML of two divs',
      entry('<content type="xhtml"><div>a</div><div>b</div></content>'),
      { content: '<div>a</div><div>b</div>' },
    ],
    ['an XHTML body in RSS', item(`<body ${XHTML}><p>a</p></body>`), { fullContent: '<p>a</p>' }],
    [
      'entities of the DOCTYPE',
      rss(
        titled('&b;<![CDATA[&b;]]>'),
        '<!DOCTYPE rss [<!ENTITY a "&#233;"><!-- <!ENTITY b "no"> --><!ENTITY b \'t&a;\'>]>',
      ),
      { title: 'té&b;' },
    ],
    [
      'an external entity stays as written',
      rss(titled('&a;'), '<!DOCTYPE rss [<!ENTITY a SYSTEM "outside.txt">]>'),
      { title: '&a;' },
    ],
    ['JSON text is not XML', json([{ id: 'a', title: ' &amp; <!-- a --> ' }]), { title: '& <!-- a -->' }],
    [
      'a JSON id too long for a double',
      json([{ id: 0 }]).replace('"id":0', '"x":{"id":1},"id": 1234567890123456789'),
      { id: '1234567890123456789' },
    ],
  ]));

describe('links', () =>
  table([
    [
      'an absolute link stays as written',
      item('<link>HTTP://Example.org:80/é a</link>'),
      { link: 'HTTP://Example.org:80/é a' },
    ],
    [
      'relative',
      item('<link>../a</link><comments>#c</comments>'),
      { link: 'https://example.org/a', id: 'https://example.org/a', comments: `${BASE}#c` },
    ],
    ['without a scheme', item('<link>//a.test/a</link>'), { link: 'https://a.test/a' }],
    [
      'nested xml:base',
      atom('<entry xml:base="b/"><link xml:base="c/" href="d"/></entry>', 'xml:base="/a/"'),
      { link: 'https://example.org/a/b/c/d' },
    ],
    [
      'the page among alternates',
      entry(
        '<link rel="self" href="/s"/><link type="application/pdf" href="/p"/><link rel="alternate" type="text/html" href="/h"/><link rel="replies" href="/r"/>',
      ),
      { link: 'https://example.org/h', comments: 'https://example.org/r' },
    ],
    [
      'an Atom link in RSS',
      item('<link/><link xmlns="http://www.w3.org/2005/Atom" href="/a"/>'),
      { link: 'https://example.org/a' },
    ],
    [
      'an RSS link before an Atom one',
      item('<atom:link href="/b"/><link>/a</link>'),
      { link: 'https://example.org/a' },
    ],
    [
      'a link that is not closed',
      entry('<link href=/a><title>a</title>'),
      { link: 'https://example.org/a', title: 'a' },
    ],
    [
      'a permalink guid before an enclosure',
      item('<guid>http://a.test/a</guid><enclosure url="/e"/>'),
      { link: 'http://a.test/a' },
    ],
    ['a guid that is no URL', item('<guid isPermaLink="true">12</guid>'), { link: '' }],
    ['a guid that is no permalink', item("<guid isPermaLink='False'>http://a.test/a</guid>"), { link: '' }],
    [
      'an enclosure',
      item('<enclosure url="/e" length=""/>'),
      { link: 'https://example.org/e', enclosures: [{ url: 'https://example.org/e' }] },
    ],
    [
      "JSON's external URL",
      json([{ external_url: 'http://a.test/' }]),
      { link: 'http://a.test/', id: 'http://a.test/' },
    ],
  ]));

describe('other fields', () =>
  table([
    [
      'nothing but content',
      item('<description>a</description>'),
      { title: '', link: '', id: expect.stringMatching(/^[\da-f]{32}$/) },
    ],
    [
      'an empty description',
      item('<description/><content:encoded>a</content:encoded>'),
      { content: '', fullContent: 'a' },
    ],
    ['an empty JSON summary', json([{ summary: '', content_text: 'a' }]), { content: '' }],
    ['no description', item('<title>a</title>'), { content: undefined, author: undefined, date: undefined }],
    [
      'an RSS author as written',
      item('<author>a@example.org (Ana)</author><dc:creator>Ana</dc:creator><dc:creator>Bo</dc:creator>'),
      { author: 'a@example.org (Ana), Bo' },
    ],
    [
      'an Atom author with no name',
      entry('<author><name/><email>a@example.org</email></author>'),
      { author: 'a@example.org' },
    ],
    [
      "the source's author",
      entry('<source><title>x</title><author><name>Ana</name></author></source>'),
      { author: 'Ana', title: '' },
    ],
    [
      "the feed's author, given last",
      atom('<entry><id>a</id></entry><author><name>Ana</name></author>'),
      { author: 'Ana' },
    ],
    ['the managing editor', rss(`<managingEditor>Ana</managingEditor>${titled('a')}`), { author: 'Ana' }],
    ["a JSON feed's author", json([{ id: 'a' }], { authors: [{ name: 'Ana' }] }), { author: 'Ana' }],
    [
      'a podcast',
      item(
        '<itunes:author>Ana</itunes:author><itunes:summary>s</itunes:summary><itunes:title>x</itunes:title><title>a</title>',
      ),
      { author: 'Ana', content: 's', title: 'a' },
    ],
    [
      'a video',
      entry(
        '<m:group><m:title>x</m:title><m:content url="/v" type="video/mp4" fileSize="3"/><m:description>d</m:description></m:group><title>a</title>',
        'xmlns:m="http://search.yahoo.com/mrss"',
      ),
      { title: 'a', content: 'd', enclosures: [{ url: 'https://example.org/v', type: 'video/mp4', length: 3 }] },
    ],
    [
      'a video that says all in its media:content',
      item(
        '<media:content url="/v"><media:title>a</media:title><media:description>d</media:description></media:content>',
      ),
      { title: 'a', content: 'd' },
    ],
    [
      "a picture's caption is no title",
      item('<title/><media:content url="/p"><media:title>Ana</media:title></media:content>'),
      { title: '' },
    ],
    [
      'an enclosure as text',
      item('<enclosure>http://a.test/e</enclosure>'),
      { enclosures: [{ url: 'http://a.test/e' }] },
    ],
    [
      'Dublin Core terms',
      item('<d:title>a</d:title><d:description>b</d:description><d:subject>c</d:subject>').replace(
        '<item',
        '<item xmlns:d="http://purl.org/dc/terms/"',
      ),
      { title: 'a', content: 'b', categories: ['c'] },
    ],
    [
      'values that RDF wraps',
      item('<dc:creator><rdf:Description><rdf:value>Ana</rdf:value></rdf:Description></dc:creator>'),
      { author: 'Ana' },
    ],
    ['a plain date element', item('<date>2026-03-02</date>'), { date: '2026-03-02T00:00:00Z' }],
    [
      'one file given twice',
      item('<enclosure url="/e"/><media:content url="/e" type="a/b"/>'),
      { enclosures: [{ url: 'https://example.org/e', type: 'a/b' }] },
    ],
    [
      'an undeclared prefix',
      '<rss><channel><item><dc:creator>Ana</dc:creator></item></channel></rss>',
      { author: 'Ana' },
    ],
    [
      'a foreign element of the same name',
      item('<x:title xmlns:x="urn:x">x</x:title><title xmlns="urn:x">y</title><title>a</title><channel>c</channel>'),
      { title: 'a' },
    ],
    [
      'a feed within an entry',
      entry('<content type="application/xml"><feed><entry/><entry>x</entry></feed></content><title>a</title>'),
      { title: 'a' },
    ],
    [
      'a readable date beside an unreadable one',
      item('<pubDate>soon</pubDate><dc:date>2026-03-02</dc:date>'),
      { date: '2026-03-02T00:00:00Z' },
    ],
  ]));

test('what stands in for a field is not among its own', async () => {
  const body = rss(
    '<dc:creator>Ana</dc:creator><item><guid>http://a.test/</guid><content:encoded>a</content:encoded></item>',
  );
  expect((await read(body)).items[0].own).toStrictEqual({ id: 'http://a.test/', content: 'a', fullContent: 'a' });
});

test('an unreadable date is left out with a warning', async () => {
  const [{ fields, time, warning }] = (await read(item('<pubDate>03/04/2026</pubDate>'))).items;
  expect([fields.date, fields.published, time]).toEqual([undefined, undefined, undefined]);
  expect(warning).toEqual({ code: 'date', message: expect.stringContaining('"03/04/2026" could be read in more') });
});

test('what a feed says of itself', async () => {
  const head = '<image><title>x</title></image><ttl>90</ttl><atom:link rel="next" href="?page=2"/>';
  expect(await read(rss(head))).toMatchObject({
    title: 'Tides',
    ttlMs: 5_400_000,
    olderPage: `${BASE}?page=2`,
    items: [],
  });
  const archived =
    '<link rel="prev-archive" href="/2025"/><sy:updatePeriod>hourly</sy:updatePeriod><sy:updateFrequency>2</sy:updateFrequency>';
  expect(await read(atom(archived))).toMatchObject({ ttlMs: 1_800_000, olderPage: 'https://example.org/2025' });
  expect(await read(json([], { next_url: '/2' }))).toMatchObject({ olderPage: 'https://example.org/2' });
});

test('raw is the item as written', async () => {
  const xml = '<item a="b">\r\n<title>é &amp;</title></item >';
  expect(await fieldsOf(rss(xml), { raw: true })).toMatchObject([{ raw: xml }]);
  expect(await fieldsOf(json([0]).replace('[0]', '[ { "id": "é" } ]'), { raw: true })).toMatchObject([
    { raw: '{ "id": "é" }' },
  ]);
});

test('markup is the item and what surrounds the items', async () => {
  const { markup } = (await read(`<!-- a -->${rss(`${titled('a')}<ttl>1</ttl>${titled('é')}`)}\n`, { markup: true }))
    .items[1];
  expect([markup.item, markup.head]).toEqual([titled('é'), rss('<ttl>1</ttl>')]);
});

test('namespace data comes on request, under any prefix', async () => {
  const body = rss(`<item xmlns:G="http://www.georss.org/georss"><title>a</title><itunes:duration>1:02</itunes:duration>
    <G:point>45 -71</G:point><podcast:season>2</podcast:season></item>${titled('b')}`);
  const [first, second] = await fieldsOf(body, { namespaces: true });
  expect(first.namespaces).toEqual({
    itunes: { duration: 62 },
    georss: { point: { lat: 45, lng: -71 } },
    podcast: { season: { number: 2 } },
  });
  expect(second.namespaces).toBeUndefined();
  expect((await fieldsOf(body))[0].namespaces).toBeUndefined();

  const video = entry(
    '<content>a</content><yt:videoId>v</yt:videoId>',
    'xmlns:yt="http://www.youtube.com/xml/schemas/2015"',
  );
  expect((await fieldsOf(video, { namespaces: true }))[0].namespaces).toEqual({ yt: { videoId: 'v' } });
  expect((await fieldsOf(json([{ id: 'a', _geo: { lat: 1 } }]), { namespaces: true }))[0].namespaces).toEqual({
    _geo: { lat: 1 },
  });
});

// V8 optimizes a function after some thousand calls, and Node 20's `URL.canParse` then refuses Latin-1 host names.
test('a link to a host with an umlaut is resolved however many came before it', async () => {
  const links = '<a href="//bü.test/a">a</a>'.repeat(1000);
  const items = await fieldsOf(rss(`<item><description><![CDATA[${links}]]></description></item>`.repeat(40)));
  const hrefs = new Set(items.flatMap(({ content }) => content.match(/href="[^"]*"/g)));
  expect([...hrefs]).toEqual(['href="https://xn--b-eha.test/a"']);
});
