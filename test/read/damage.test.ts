import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../src/read/limits.js';
import { atom, json, read, rss, titled, titlesOf } from './read.js';

const feed = rss(titled('a'));
const attributes = (count) => Array.from({ length: count }, (_, n) => ` a${n}="b"`).join('');
const page = (head, body = '') => `<!DOCTYPE html>\n<html><head>${head}</head><body>${body}</body></html>`;

test.each([
  ['blank lines', `\n\n <?xml version="1.0"?>${feed}`],
  ['a PHP warning', `<br />\n<b>Warning</b>: can't open <b>/a.php</b><br />\n${feed}`],
  ['a line of a log', `[error] {cache} is full\n${feed}`],
  ['an error page', `${page('<title>Oops</title>')}${feed}`],
  ['an error page that never ends', `<html><body>Oops${feed}`],
  ['a warning that names its tags', `Warning: tag mismatch: <channel> line 3\n${feed}`],
  ['a page around it and nothing else', `<html><body>${feed}</body></html>`],
  ['an item tag in its description', rss(`<description>One <item> a day</description>${titled('a')}`)],
  [
    'a CDATA section never closed above the items',
    rss(`<description><![CDATA[x</description>${titled('<![CDATA[a]]>')}`),
  ],
  ['an item within an item that has nothing else', rss(`<item>${titled('a')}</item>`)],
  [
    'items that are values',
    rss('<item><title>a</title><tags><item><title>x</title></item></tags><item>y</item></item>'),
  ],
  ['a comment that quotes a feed', `<!-- <feed> -->${feed}`],
  ['a cache stamp and more', `${feed}\n<!-- cached --><script>a<b</script>\0`],
  ['a warning above JSON', `<b>Notice</b>: x<br />\n${json([{ title: 'a' }])}\n<!-- cached -->`],
  ['JSON from a template', json([0]).replace('[0]', '[{"title":"a\n","size":NaN,"tags":["b",],},]')],
  ['empty items', rss(`<item/><item> </item>${titled('a')}`)],
  ['an item in a comment', rss(`<!-- ${titled('x')} -->${titled('a')}`)],
  ['a channel that is never closed', feed.replace('</channel>', '')],
])('reads a feed with %s', async (_, body) => expect(await titlesOf(body)).toEqual(['a']));

test.each(['<rss version="2.0"><channel/></rss>', '<feed xmlns="http://www.w3.org/2005/Atom"/>', json([]), json(null)])(
  '%s is a quiet feed',
  async (body) => expect(await titlesOf(body)).toEqual([]),
);

test.each([
  ['', /is empty/],
  ['\ufeff \r\n', /is empty/],
  [page('<title>Sign in</title>'), /HTML login page titled "Sign in".*http\.auth/],
  [page('', '<input type=password>'), /login page/],
  [
    page('<title>Blog</title><link rel="alternate" type="application/rss+xml" href="../rss?a=1&amp;b=2">'),
    /web page.*advertises a feed at https:\/\/example\.org\/rss\?a=1&b=2$/,
  ],
  [
    page('<link type="application/json" href="/wp-json/"><link type="application/json" href="/feed.json">'),
    /advertises a feed at https:\/\/example\.org\/feed\.json$/,
  ],
  ['<rss><channel><error>Quota used up</error></channel></rss>', /says "Quota used up"/],
  ['{"success":false,"msg":"No such user"}', /error in JSON that says "No such user"/],
  ['{"status":"error","code":401}', /error in JSON/],
  [page('', `<pre>${feed}</pre>`), /web page/],
  [page('', '<rdf:RDF><Work/></rdf:RDF>'), /web page/],
  ['{"error":{"code":403,"message":"Quota used up"}}', /error in JSON that says "Quota used up"/],
  ['{"title":"Not Found","detail":"No such feed"}', /error in JSON that says "No such feed"/],
  [json([], { error: 'Try later' }), /error in JSON/],
  ['{"items":[{"id":1}]}', /JSON without/],
  [json({ 0: {} }), /JSON without/],
  ['[{"id":1}]', /JSON array/],
  ['{"version":"https://jsonfeed.org/version/1" "items":[]}', /not valid JSON near byte/],
  ['Too many requests', /text that begins "Too many requests"/],
  ['<Error><Message>Access denied</Message></Error>', /root element "error" that says "Access denied"/],
  ['<rss><error>Bad key</error></rss>', /not a feed/],
  ['<result><feed>closed</feed></result>', /root element "result"/],
  ['<result><channel>closed</channel></result>', /root element "result"/],
  [Buffer.from([0x89, 0x50, 0x4e, 0x47, 0, 0, 0, 13]), /binary/],
  ['<?xml version="1.0"?>', /cut off/],
  [feed.slice(0, -1), /cut off/],
  [feed.split('</channel>')[0], /cut off/],
  [json([{ id: 'a' }]).slice(0, -1), /cut off/],
  [gzipSync(feed).subarray(0, 40), /cut off/],
  [Buffer.from([0x1f, 0x8b, 1, 2, 3, 4]), /damaged gzip/],
])('refuses %j', async (body, message) => {
  await expect(read(body)).rejects.toMatchObject({ code: 'parse', message: expect.stringMatching(message) });
});

test.each([
  '{"error":"Bad token: hunter22"}',
  '{"error":"No","token":"hunter22"}',
  '{"message":"Bearer hunter22 has expired"}',
  'Cannot GET /feed?auth=hunter22',
  'Unknown client abcdef0123hunter22',
  page('<link type="application/atom+xml" href="//a:hunter22@a.test/?key=hunter22">'),
])('the message for %j has no secret', async (body) => {
  await expect(read(body)).rejects.toMatchObject({ message: expect.not.stringContaining('hunter22') });
});

test.each([
  ['Unknown client eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln', 'Unknown client ***'],
  ['Unknown client ya29.a0AfH6.SMBx7Kq~2/9Zt+w== here', 'Unknown client *** here'],
  ['Unknown client kQzXwPfjRtVbNmLcHg', 'Unknown client ***'],
  ['Wrong api_key = abc def', 'Wrong api_key = ***'],
  [
    'java.lang.NullPointerException in /news/world/europe/feed',
    'java.lang.NullPointerException in /news/world/europe/feed',
  ],
  ['No keyword: election-night-2026', 'No keyword: election-night-2026'],
])('%j is quoted as %j', async (body, quoted) => {
  await expect(read(body)).rejects.toThrow(`text that begins "${quoted}"`);
});

test('the type option refuses other formats', async () => {
  const bodies = { rss: feed, atom: atom(''), json: json([]) };
  for (const type of Object.keys(bodies)) {
    for (const [format, body] of Object.entries(bodies)) {
      if (format === type) expect(await read(body, { type })).toMatchObject({ title: 'Tides' });
      else
        await expect(read(body, { type })).rejects.toMatchObject({
          code: 'parse',
          message: expect.stringContaining('"type"'),
        });
    }
  }
});

describe('one bad item costs no other', () => {
  const around = (bad) => rss(`${titled('a')}${bad}${titled('<![CDATA[z]]><!-- -->')}`);
  const verdicts = async (body) => (await read(body)).items.map((each) => each.unreadable ?? each.fields.title);

  test.each([
    ['<item><title>b</title>', 'b'],
    ['<item><title>b</titel><guid>g</guid></item>', 'b'],
    ['<item><title>b<link>l</link></item>', 'b'],
    ['<item><title>b</title></p></item>', 'b'],
    ['<item><enclosure url="e/><title>b</title><guid a="b">g</guid></item>', 'b'],
    ['<item><title>b</title><description><!-- c</description></item>', 'b'],
    [`<item><title>b</title><description>${'<br>'.repeat(5000)}</description></item>`, 'b'],
    [`<item><title>b</title><description>${'<p>a<li>b'.repeat(2000)}</description></item>`, 'b'],
    ['<item><title>b</title><author><length>4000000000</length></author><x:length>4000000000</x:length></item>', 'b'],
    ['<item><title>an <item> tag</title></item>', 'an <item> tag'],
    ['<item><title>an </item> tag</title></item>', 'an </item> tag'],
    ['<item><title>an </rss> tag</title></item>', 'an </rss> tag'],
    [titled('<![CDATA[<item><a><![CDATA[b</a></item><item><![CDATA[]]>'), '<item><![CDATA[b</item><item><![CDATA['],
    [titled('<![CDATA[b'), /CDATA section that is never closed/],
    [titled('<![CDATA[b]]'), /CDATA section that is never closed/],
    ['<item><title>b</title><description>half', /<description> is never closed/],
    ['<item><description>a <b>b</b> c</item>', /<description> is never closed/],
    ['<item><description><![CDATA[b</description></item>', /CDATA section that is never closed/],
    [`<item>${'<a>'.repeat(LIMITS.depth)}</item>`, /1,000 levels of nesting/],
    [`<item>${'<a/>'.repeat(LIMITS.elements)}</item>`, /250,000 elements/],
    [`<item><enclosure url="${'&'.repeat(LIMITS.tagBytes)}"/></item>`, /bytes in a tag/],
    [`<item><content type="xhtml"><b><![CDATA[${'&'.repeat(LIMITS.elements + 1)}]]></b></content></item>`, /to escape/],
    [titled('b'.repeat(LIMITS.itemBytes)), /bytes in an item/],
    [`<item><title${attributes(LIMITS.attributes + 1)}>b</title></item>`, /attributes in a tag/],
    [`<item>${`<a${attributes(1000)}/>`.repeat(251)}</item>`, /attributes in an item/],
    [`<item xml:base="/${'a'.repeat(4000)}/">${'<enclosure url="e"/>'.repeat(1100)}</item>`, /added to relative URLs/],
    [
      `<item xml:base="/${'a'.repeat(4000)}/"><description>${'&lt;a href=e>'.repeat(1100)}</description></item>`,
      /added to relative URLs/,
    ],
  ])('in XML, case %#', async (bad, verdict) => {
    const expected = typeof verdict === 'string' ? verdict : expect.stringMatching(verdict);
    expect(await verdicts(around(bad))).toEqual(['a', expected, 'z']);
  });

  test('a CDATA section that nothing ends', async () => {
    const body = rss(`${titled('<![CDATA[b')}${titled('z')}`);
    expect(await verdicts(body)).toEqual([expect.stringContaining('CDATA'), 'z']);
  });

  test('a comment that seems to end in a later item', async () => {
    expect(await verdicts(rss(titled('a <!-- b') + titled('<![CDATA[y --> z]]>')))).toEqual(['a <!-- b', 'y --> z']);
  });

  test('end tags that come after the next items', async () => {
    const body = around(`<item><title>b</title><item><title>c</title>${titled('d')} ${titled('e')}</item>\n</item>`);
    expect(await verdicts(body)).toEqual([...'abcdez']);
  });

  test('no item is closed', async () => {
    expect(await verdicts(rss('<item><title>a</title><item><title>b</title>'))).toEqual(['a', 'b']);
  });

  test.each([
    ['null', /not a JSON object/],
    ['{"title":oops}', /not valid JSON/],
    ['{"title":"a 5" disk"}', /not valid JSON/],
    ['{"title":"5", or "6"}', /not valid JSON/],
    ['{"title":"say "hi", then go"}', /not valid JSON/],
    ['{"title":"b}', /not valid JSON/],
    [String.raw`{"title":"it\'s"}`, /^it's$/],
    [`{"a":${'['.repeat(2000)}${']'.repeat(2000)}}`, /levels of nesting/],
    [`{"a":[${'{},'.repeat(LIMITS.elements)}{}]}`, /values in an item/],
    [`{"title":"${'b'.repeat(LIMITS.itemBytes)}"}`, /bytes in an item/],
  ])('in JSON, case %#', async (bad, verdict) => {
    const body = json([{ title: 'a' }, 0, { title: 'z' }]).replace(',0,', `,${bad},`);
    expect(await verdicts(body)).toEqual(['a', expect.stringMatching(verdict), 'z']);
  });

  test('bad items have ids that tell them apart', async () => {
    const { items } = await read(json([1, 2]));
    expect(items[0].fields.id).not.toBe(items[1].fields.id);
  });
});

describe('limits', () => {
  const doctype = (declarations) => `<!DOCTYPE rss [${declarations}]>`;
  const tenfold = Array.from({ length: 12 }, (_, n) => `<!ENTITY e${n + 1} "${`&e${n};`.repeat(10)}">`).join('');

  test.each([
    ['entities that multiply', () => rss(titled('&e12;'), doctype(`<!ENTITY e0 "ha">${tenfold}`)), /entity expansion/],
    [
      'one entity used often',
      () => rss(titled('&e;').repeat(200), doctype(`<!ENTITY e "${'a'.repeat(50_000)}">`)),
      /entity expansion/,
    ],
    ['an entity within itself', () => rss('', doctype('<!ENTITY e "&e;">')), /entities within entities/],
    ['nesting', () => rss('<a>'.repeat(LIMITS.depth)), /nesting/],
    ['nesting in JSON', () => `{"a":${'['.repeat(LIMITS.depth)}`, /nesting/],
    ['elements', () => rss('<a/>'.repeat(LIMITS.elements)), /elements/],
    ['items', () => json(Array(LIMITS.items + 1).fill(0)), /items/],
    ['items that are never closed', () => rss('<item><title>x'.repeat(LIMITS.items + 1)), /items/],
    ["the feed's own fields", () => rss(`<author>${'a'.repeat(LIMITS.itemBytes)}</author>`), /own fields/],
    ["a JSON feed's own fields", () => json([], { authors: Array(LIMITS.elements).fill({}) }), /"authors"/],
    ['declarations', () => rss('<a xmlns:b="c"></a>'.repeat(LIMITS.declarations)), /declarations/],
    [
      'the values of all items',
      () => json([0]).replace('[0]', `[${Array(50).fill(`{"a":[${Array(1e5).fill(0)}]}`)}]`),
      /memory/,
    ],
    ['a prolog', () => `<!--${' '.repeat(LIMITS.prologBytes)}-->${feed}`, /above the root/],
    ['a base URL', () => atom('', `xml:base="${'a'.repeat(LIMITS.baseLength)}"`), /xml:base/],
  ])('%s', async (_, body, message) => {
    await expect(read(body())).rejects.toMatchObject({ code: 'too-large', message: expect.stringMatching(message) });
  });

  test("a gzip file's unpacked size", async () => {
    await expect(read(gzipSync(rss(' '.repeat(2000))), { maxBytes: 1000 })).rejects.toMatchObject({
      code: 'too-large',
    });
  });
});

describe.each([
  ['XML', () => rss(titled('a').repeat(100_000))],
  ['JSON', () => json(Array(100_000).fill({ title: 'a' }))],
])('a long read of %s', (_, body) => {
  test('lets the event loop turn, and stops when told to', async () => {
    const controller = new AbortController();
    const reading = read(body(), { signal: controller.signal });
    setImmediate(() => setImmediate(() => controller.abort(new Error('Enough'))));
    await expect(reading).rejects.toThrow('Enough');
  });
});
