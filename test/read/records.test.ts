import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { atom, BASE, entry, fieldsOf, item, json, read, rss, table, titled, XHTML } from './read.js';

const PAGE = 'https://a.test/log/1/';
const described = (html, more = `<link>${PAGE}</link>`) =>
  item(`${more}<description><![CDATA[${html}]]></description>`);
const htmlTitle = (html) => entry(`<title type="html"><![CDATA[${html}]]></title>`);

describe('a title is plain text', () =>
  table([
    ['HTML', htmlTitle('It&#8217;s <em>Q&amp;A</em>\n day'), { title: 'It’s Q&A day' }],
    ['lines and blocks part words', htmlTitle('<p>a</p><p>b<br>c<sub>2</sub></p>'), { title: 'a b c2' }],
    ['a last reference', htmlTitle('Q&amp'), { title: 'Q&' }],
    ['scripts and comments', htmlTitle('a<script>x<y</script><style>p{}</style><!-- b -->'), { title: 'a' }],
    ['escaped brackets in HTML', htmlTitle('Vec&lt;T&gt;: 1 < 2 &amp;amp;'), { title: 'Vec<T>: 1 < 2 &' }],
    ['XHTML', entry(`<title type="xhtml"><div ${XHTML}>a &lt; <b>b</b></div></title>`), { title: 'a < b' }],
    ['Atom 0.3', entry('<title type="text/html" mode="escaped">&lt;b>a&lt;/b></title>'), { title: 'a' }],
    ["Atom's text", entry('<title>Vec&lt;T&gt;  &amp;amp;</title>'), { title: 'Vec<T>  &amp;' }],
    ["Atom's title in RSS", item('<atom:title type="html">&lt;b>a&lt;/b></atom:title>'), { title: 'a' }],
    ['references in RSS', item('<title>&amp;#8217;<![CDATA[&eacute; &amp;amp;]]></title>'), { title: '’é &' }],
    ['a query in RSS', item('<title>?a=1&amp;copy=2</title>'), { title: '?a=1&copy=2' }],
    ['brackets in RSS', item('<title>The &lt;dialog&gt; element</title>'), { title: 'The <dialog> element' }],
    ['Dublin Core', item('<dc:title>a &amp;amp; b</dc:title>'), { title: 'a & b' }],
    [
      'Windows punctuation saved as control characters',
      item('<title>\x93a\x94</title><description>b\x85</description><author>O\x92c</author><category>\x80</category>'),
      { title: '“a”', content: 'b…', author: 'O’c', categories: ['€'] },
    ],
    [
      'control characters in JSON',
      json([{ title: 'a \0', content_text: 'b\x1b\tc', author: { name: 'd\0' }, tags: ['e\x07', '\0'] }]),
      { title: 'a', content: 'b\tc', author: 'd', categories: ['e'] },
    ],
  ]));

describe('content says what it is', () =>
  table([
    ['RSS', item('<description>a</description>'), { contentType: 'html', fullContentType: undefined }],
    ['none', item('<title>a</title>'), { contentType: undefined }],
    [
      'Atom',
      entry('<summary>a</summary><content type="HTML">b</content>'),
      { contentType: 'text', fullContentType: 'html' },
    ],
    ['XHTML', entry(`<content type="xhtml"><div ${XHTML}>a</div></content>`), { contentType: 'html' }],
    ['a type of text', entry('<content type="text/markdown">YWJj</content>'), { content: 'YWJj', contentType: 'text' }],
    ['JSON Feed', json([{ summary: 'a', content_html: 'b' }]), { contentType: 'text', fullContentType: 'html' }],
    ["JSON Feed's text", json([{ content_text: '<3' }]), { contentType: 'text', fullContentType: 'text' }],
    ['a video', entry('<media:description>a</media:description>'), { contentType: 'text' }],
    ['a video in HTML', entry('<media:description type="html">a</media:description>'), { contentType: 'html' }],
    [
      'a file is no text',
      entry('<content type="image/png">iVBO\n  Rw0KGgo=</content>'),
      { content: undefined, fullContent: undefined },
    ],
    [
      'nor in Atom 0.3',
      entry('<summary>a</summary><content type="application/pdf" mode="base64">JVBERg==</content>'),
      { content: 'a', fullContent: undefined },
    ],
    ['text under another type', entry('<content type="application/json">{"a":1}</content>'), { content: '{"a":1}' }],
    [
      'content that lies elsewhere',
      entry('<content type="video/mp4" xml:base="/v/" src="a.mp4"/>'),
      {
        id: expect.stringMatching(/^[\da-f]{32}$/),
        content: undefined,
        enclosures: [{ url: 'https://example.org/v/a.mp4', type: 'video/mp4' }],
      },
    ],
  ]));

describe('URLs in HTML', () => {
  test.each([
    ['<P><A HREF = ../b >b</A>', '<P><A HREF = https://a.test/log/b >b</A>'],
    [`<a href='/it"s'><a href="/it's">`, `<a href='https://a.test/it%22s'><a href="https://a.test/it's">`],
    [`<a href='/it&#39;s'>`, `<a href='https://a.test/it&#39;s'>`],
    ['<a href="/?a&amp;b"><a href="/?a&b">', '<a href="https://a.test/?a&amp;b"><a href="https://a.test/?a&b">'],
    ['<a href="#n"><img src="//b.test/i"/>', `<a href="${PAGE}#n"><img src="https://b.test/i"/>`],
    [
      '<img srcset="/a 1x,/b,c 2x, data:a,b, /d">',
      '<img srcset="https://a.test/a 1x,https://a.test/b,c 2x, data:a,b, https://a.test/d">',
    ],
    ['<video poster="/p"><object data="/d">', '<video poster="https://a.test/p"><object data="https://a.test/d">'],
  ])('%s', async (html, content) => expect(await fieldsOf(described(html))).toMatchObject([{ content }]));

  test.each([
    '<a href=""><a href><a href=" HTTP://B.test:80/é "><a href="mailto:a@b.test">',
    'href="a" <!-- <a href="a"> --><script>"<a href=a>"</script><textarea><a href=a></textarea>',
    `<a title='<a href="a">' data-href="a" data="a">`,
  ])('%s stays', async (content) => expect(await fieldsOf(described(content))).toMatchObject([{ content }]));

  const link = '&lt;a href="x">';
  const at = (url) => ({ content: `<a href="${url}">` });
  table([
    ['with no link', described('<a href="x">', '<enclosure url="http://b.test/e"/>'), at('https://example.org/news/x')],
    ['with a link that is no page', described('<a href="x">', '<link>urn:a</link>'), at('https://example.org/news/x')],
    ['with a permalink', described('<a href="x">', `<guid>${PAGE}</guid>`), at(`${PAGE}x`)],
    [
      "the feed's xml:base before the link",
      entry(`<link href="${PAGE}"/><summary type="html">${link}</summary>`, `xml:base="${BASE}"`),
      at('https://example.org/news/x'),
    ],
    [
      "an xml:base that is the document's URL",
      entry(`<link href="${PAGE}"/><summary type="html" xml:base="${BASE}">${link}</summary>`),
      at('https://example.org/news/x'),
    ],
    [
      'each field has its own xml:base',
      item(
        `<description xml:base="/a/">${link}</description><content:encoded xml:base="/b/">${link}</content:encoded>`,
      ),
      { ...at('https://example.org/a/x'), fullContent: '<a href="https://example.org/b/x">' },
    ],
    [
      'and so has each enclosure',
      item('<enclosure xml:base="/a/" url="e"/><enclosure xml:base="/b/" url="e"/>'),
      { enclosures: [{ url: 'https://example.org/a/e' }, { url: 'https://example.org/b/e' }] },
    ],
    [
      "the xml:base of XHTML's div",
      entry(`<content type="xhtml" xml:base="/a/"><div ${XHTML} xml:base="b/"><a href="x"/></div></content>`),
      { content: '<a href="https://example.org/a/b/x"/>' },
    ],
    ['in JSON Feed', json([{ url: PAGE, content_html: '<a href="x">' }]), at(`${PAGE}x`)],
    ['text is left alone', entry(`<summary>${link}</summary>`), at('x')],
  ]);

  test('nothing but the URLs changes', async () => {
    const piece = fc.constantFrom(
      ...['<a href="/URL">', "<img alt='>' src='/URL'/>", '<a href=/URL >', '<a href="http://b.test/?a&b">', '</a>'],
      ...['<!-- <a href="/x"> -->', '<BR >', 'a &nbsp; < b', '\n', '港', 'src="/x"'],
    );
    await fc.assert(
      fc.asyncProperty(fc.array(piece), async (pieces) => {
        const html = `<p>${pieces.join('')}</p>`;
        const [{ content }] = await fieldsOf(json([{ url: PAGE, content_html: html }]));
        expect(content).toBe(html.replaceAll('/URL', 'https://a.test/URL'));
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

describe('language', () =>
  table([
    ...[
      ['de-at', 'de-AT'],
      ['pt_br', 'pt-BR'],
      ['ZH-HANT-tw', 'zh-Hant-TW'],
      ['en_US.UTF-8', 'en-US'],
      ['eng', 'en'],
      ['ｆｒ', 'fr'],
      ['English', undefined],
      ['en-a', undefined],
      ['und', undefined],
    ].map(([written, language]) => [written, rss(`${titled('a')}<language>${written}</language>`), { language }]),
    ["the root's", entry('<title>a</title>', 'xml:lang="en"'), { language: 'en' }],
    ["an RSS root's", `<rss xml:lang="en"><channel>${titled('a')}</channel></rss>`, { language: 'en' }],
    ["the entry's", atom('<entry xml:lang="fr"><id>a</id></entry>', 'xml:lang="en"'), { language: 'fr' }],
    ["the content's", entry('<content xml:lang="fr">a</content>', 'xml:lang="en"'), { language: 'fr', content: 'a' }],
    ["the item's", rss('<language>en</language><item><dc:language>fr</dc:language></item>'), { language: 'fr' }],
    ['JSON Feed', json([{ id: 'a', language: 'fr' }], { language: 'en' }), { language: 'fr' }],
    ["the feed's for one that is no tag", json([{ id: 'a', language: '?' }], { language: 'en' }), { language: 'en' }],
  ]));

describe('image', () => {
  const image = (path) => ({ image: `https://example.org/${path}` });
  const sources = [
    '<description>&lt;img src="/3"></description>',
    '<enclosure url="/a.mp3" type="audio/mpeg"/><enclosure url="/2" type="image/jpeg"/>',
    '<itunes:image href="/1"/>',
    '<media:thumbnail url="/0"/>',
  ];
  table([
    ...sources.map((source, n) => [source, item(sources.slice(0, n + 1).join('')), image(3 - n)]),
    ['in a group', entry('<media:group><media:thumbnail url="/t"/></media:group>'), image('t')],
    ['of a video', item('<media:content url="/v"><media:thumbnail url="/t"/></media:content>'), image('t')],
    ['by its medium', item('<media:content url="/p" medium="image"/>'), image('p')],
    ['by its name', item('<media:content url="/p.JPG?w=1"/>'), image('p.JPG?w=1')],
    ['JSON Feed', json([{ image: '/i', content_html: '<img src="/h">' }]), image('i')],
    ['in the full content', json([{ summary: 'a', content_html: '<img src="/h?a&amp;b">' }]), image('h?a&b')],
    ['loaded late', described('<img src="data:image/gif;base64,R0" data-src="/l">', ''), image('l')],
    ['not in text', json([{ content_text: '<img src="/h">' }]), { image: undefined }],
    ...[
      '<img src="/p" width=1 height=1>',
      '<img src="/p" height="0px">',
      '<img src="/p" style="border:0; width: 1px;">',
      '<img src="/p" style="display:none">',
      '<img src="http://feeds.feedburner.com/~r/a/~4/b">',
      '<img src="/e.png" class="wp-smiley">',
      '<!-- <img src="/p"> -->',
    ].map((html) => [`after ${html}`, described(`${html}<img width="100" src="/i">`, ''), image('i')]),
  ]);
});

test.each([
  [rss('<atom:link rel="self" href="/self"/><image><link>/image</link></image><link>/site</link>')],
  [atom('<link rel="self" href="/self"/><link href="/site"/>')],
  [json([], { home_page_url: '/site' })],
])("the site's page of %s", async (body) => expect((await read(body)).link).toBe('https://example.org/site'));

test("a feed's title is plain text", async () => {
  expect((await read(rss('').replace('Tides', 'Q&amp;amp;A'))).title).toBe('Q&A');
  expect((await read(atom('').replace('<title>Tides', '<title type="html">&lt;b>a&lt;/b>'))).title).toBe('a');
});

test("the feed's author is cut before it is copied, and not within a character", async () => {
  const [{ author }] = await fieldsOf(rss(`<author>a${'😀'.repeat(5000)}</author>${titled('a')}`));
  expect(author).toBe(`a${'😀'.repeat(511)}`);
});

describe("the feed's author is not cut within a token, which could then not be masked", () => {
  const TOKEN = 'k7Qw93hTz1x5.Vb8Lm2Rd6Yp4';
  const by = (author) => rss(`<author>${author}</author>${titled('a')}`);
  table([
    ['after words', by(`${'ab '.repeat(337)}${TOKEN}`), { author: 'ab '.repeat(337).trim() }],
    ['in a long URL', by(`Ana https://a.test/${'a'.repeat(985)}?key=${TOKEN}`), { author: 'Ana' }],
    ['in text with no spaces', by(`${'港'.repeat(1010)}${TOKEN}`), { author: '港'.repeat(1010) }],
    ['with nothing before it', by(`${'a'.repeat(1010)}${TOKEN}`), { author: undefined }],
    ['one that just fits', by(`${'港'.repeat(999)}${TOKEN} b`), { author: `${'港'.repeat(999)}${TOKEN}` }],
  ]);
});

test('what fingerprints are made of stays as written', async () => {
  const body = entry('<title type="html">&lt;b>\x92&lt;/b></title><content type="html">&lt;img src="i"></content>');
  const html = '<img src="i">';
  expect((await read(body)).items[0].own).toStrictEqual({ title: '<b>\x92</b>', content: html, fullContent: html });
});
