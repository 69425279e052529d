import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fromSpec, plainText, safeHtml } from '../../src/transform/builtin/index.js';
import { html, recordOf, seeded } from './records.js';

const A = 'https://a.example';
const THIRD = '<mfrac><mn>1</mn><mn>3</mn></mfrac>';
const PAST_A_LIMIT = [
  ['depth', `${'<div>'.repeat(100_000)}1 &lt; 2`],
  ['number of elements', `${'<br>'.repeat(20_001)}1 &lt; 2`],
  ['length', `<img src="${'a'.repeat(5_000_000)}">1 &lt; 2`],
];

describe('plainText', () => {
  const textOf = async (fields) => (await fromSpec('plainText')(recordOf(fields))).value.text;

  test.for([
    ['<h1>Tides</h1><p>High &amp; <b>low</b><br>water</p>', 'Tides\n\nHigh & low\nwater'],
    [`<a href="${A}">More</a><img src="${A}/a.png" alt="x"><script>x</script><style>x</style>`, 'More'],
    ['<ul><li>a</li><li>b</li></ul><ol><li>c</li></ol>', '- a\n- b\n\n 1. c'],
    ['<table><tr><th>a</th><td>b</td></tr><tr><td>c</td><td>d</td></tr></table>', 'a b\nc d'],
    ['<dl><dt>a</dt><dd>b</dd></dl><figure><figcaption>c</figcaption></figure>d<hr>e', 'a\nb\n\nc\n\nd\n\ne'],
    ['before<body><title>x</title><p>inside</p></body>after', 'before\n\ninside\n\nafter'],
    ['a<fieldset><legend>b</legend>c</fieldset>', 'a\nb\nc'],
    ['<pre>a\n  b</pre>', 'a\n  b'],
    ['word '.repeat(40), 'word '.repeat(40).trim()],
    [`${'<div>'.repeat(499)}a<p>b`, 'a\n\nb'],
    ['', ''],
  ])('of HTML (%#)', async ([content, text]) => {
    expect(await textOf(html(content))).toBe(text);
  });

  const MEANINGS = [
    ['10<sup>6</sup> l of H<sub>2</sub>O at 10<sup>&minus;3 </sup>bar', '10⁶ l of H₂O at 10⁻³ bar'],
    ['e<sup>x</sup>, 2<sup>k+1</sup>, 2<sup>2<sup>k</sup></sup>, v<sub>max</sub>', 'e^x, 2^(k+1), 2^(2^k), v_max'],
    ['1<sup>st</sup>, M<sup>me</sup>, Acme<sup>®</sup>, so<sup><a>[1]</a></sup>', '1st, Mme, Acme®, so[1]'],
    ['2<sup>1</sup>&frasl;<sub>2</sub>', '2¹⁄₂'],
    ['10<span style="font-size:6pt;vertical-align: super">6</span>', '10⁶'],
    [`A share of <math>\n${THIRD}\n</math>.`, 'A share of 1/3.'],
    [`<math><mn>2</mn>${THIRD}</math>, <math>${THIRD}<mi>x</mi><mo>=</mo>${THIRD}</math>`, '2 1/3, (1/3)x=1/3'],
    ['<math><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><msqrt><mn>2</mn></msqrt></mfrac></math>', '(a+1)/(√2)'],
    ['<mml:math><mml:msubsup><mml:mi>x</mml:mi><mml:mn>1</mml:mn><mml:mn>2</mml:mn></mml:msubsup></mml:math>', 'x₁²'],
    ['<math><mroot><mn>8</mn><mn>3</mn></mroot></math>', '8^(1/3)'],
    ['<math><mmultiscripts><mi>C</mi><mprescripts/><none/><mn>14</mn></mmultiscripts></math>', '¹⁴C'],
    [
      `<span><math><semantics>${THIRD}<annotation>\\frac13</annotation></semantics></math><span class="katex-html">31</span></span>`,
      '1/3',
    ],
    ['So <script type="math/tex">a<b</script>', 'So a<b'],
    ['Now <del>10</del><ins>8</ins>, <span style="text-decoration:line-through">9</span>', 'Now ~~10~~8, ~~9~~'],
    [`Watch:<iframe src="${A}/v"></iframe>`, 'Watch:'],
    ['A <constructor>call', 'A call'],
    ['10<small style="vertical-align:super">6</small>', '10⁶'],
    ['<table><tr><td style="text-decoration:line-through">10<td>8</table>', '~~10~~ 8'],
    ['He said <q>no</q>', 'He said “no”'],
    ['<ruby>港<rp>(</rp><rt>みなと</rt><rp>)</rp></ruby>', '港(みなと)'],
    [`Fine <img src="${A}/e.png" alt="👍🏽"><img src="${A}/a.png" alt="1">`, 'Fine 👍🏽'],
    ['\n Our guest.\r\n\r\n0:00 Slipway\n2:10 Afloat\n', 'Our guest.\n\n0:00 Slipway\n2:10 Afloat'],
    [
      `Links:\n<a href="${A}">One</a>\n<b>Two\nThree</b><br><hr><p>Hosted\nhere</p>`,
      'Links:\nOne\nTwo\nThree\n\nHosted here',
    ],
    ['<p>Chapters\n0:00 Slipway\n(1:02:10) Afloat</p>', 'Chapters\n0:00 Slipway\n(1:02:10) Afloat'],
    ['<p style="white-space: pre-wrap">a\nb</p>', 'a\nb'],
    ['one\nline<br>\nand\nanother', 'one line\nand another'],
    ['<pre>a\n0:00 b</pre>', 'a\n0:00 b'],
    ['<ol type="I" start="3999"><li>a<li>b</ol>', 'MMMCMXCIX. a\n 4000.      b'],
    ['<ol type="i" start="-1"><li>a<li>b<li>c</ol>', '-1. a\n 0.  b\n i.  c'],
    ['<ol type="a" start="x"><li>a<li value="27">b</ol>', 'a.  a\n aa. b'],
    ['<ol start="1e999"><li>a<ol reversed><li>b<li>c</ol></ol>', '1. a\n    2. b\n    1. c'],
  ];

  test.for(MEANINGS)('keeps the meaning of %j, also after safeHtml', async ([content, text]) => {
    expect(await textOf(html(content))).toBe(text);
    expect(await textOf((await safeHtml()(recordOf(html(content)))).value)).toBe(text);
  });

  test('prefers the full content, leaves text as it is, and changes no other field', async () => {
    const record = recordOf({ ...html('teaser'), fullContent: 'a <b>  &amp;', fullContentType: 'text' });
    expect(await plainText()(record)).toEqual({ ...record, value: { ...record.value, text: 'a <b>  &amp;' } });
    expect(await textOf({})).toBeUndefined();
    expect(await textOf({ ...html('teaser'), fullContent: `<img src="${A}/strip.png">` })).toBe('teaser');
  });

  test('is left out where it would make the record too large for Kafka', async () => {
    const record = recordOf({ ...html('é'.repeat(300_000)), views: 1n });
    const headers = { ...record.headers, 'rss.text.error': 'too-large' };
    expect(await plainText()(record)).toStrictEqual({ ...record, headers });
    expect(await textOf(html('é'.repeat(600_000)))).toHaveLength(600_000);
  });

  test.for(PAST_A_LIMIT)('past the limit of %s still has the words', async ([, content]) => {
    expect(await textOf(html(content))).toBe('1 < 2');
  });

  test("survives nesting that only the library's parser sees", async () => {
    expect(await textOf(html(`Tides<iframe>${'<q>'.repeat(15_000)}`))).toMatch(/^Tides/);
  });
});

describe('safeHtml', () => {
  const transform = safeHtml();
  const clean = async (content) => (await transform(recordOf(html(content)))).value.content;

  test.for([
    ['<p class="a" id="b" style="color:red" onclick="x()" lang="de">a &lt; b</p>', '<p lang="de">a &lt; b</p>'],
    ['<script>x</script><style>x</style><form><input><button>Go</button></form>', '<div>Go</div>'],
    ['a<center>b</center>c<font>d</font>', 'a<div>b</div>cd'],
    [`<img src="${A}/wait.gif" data-lazy-src="${A}/a.png">`, `<img src="${A}/a.png" />`],
    [`<a href="${A}/?a=1&b=2" target="_top">a</a>`, `<a href="${A}/?a=1&amp;b=2">a</a>`],
    ['<a href="mailto:ann@a.example">a</a>', '<a href="mailto:ann@a.example">a</a>'],
    ['<a href=" jaVa&#9;script&colon;x()">a</a><a href="data:text/html,x">b</a>', '<a>a</a><a>b</a>'],
    ['<a href="/logout">a</a><a href="//a.example">b</a>', '<a>a</a><a>b</a>'],
    [`<img src="${A}/a.png" alt='"a"' onerror="x()">`, `<img src="${A}/a.png" alt="&quot;a&quot;" />`],
    [`<img src="${A}/a.png" class="emoji">`, `<img src="${A}/a.png" />`],
    [`<img src="data:image/gif;base64,R0" data-src="${A}/a.png">`, `<img src="${A}/a.png" />`],
    [`<img src="${A}/a" width="1" height="1"><p>a</p><img src="${A}/a" hidden><b>b</b>`, '<p>a</p><b>b</b>'],
    [`<img src="${A}/a" srcset="${A}/b 2x" style="display: none">`, ''],
    ['<img src="https://pixel.wp.com/b.gif"><img src="javascript:x()"><img>', ''],
    [
      `<img src="${A}/a" srcset="${A}/w_1,h_2/b 1x,javascript:x() 2x, /c 3x, ${A}/pixel.gif 4x">`,
      `<img src="${A}/a" srcset="${A}/w_1,h_2/b 1x" />`,
    ],
    [`<img src="${A}/a" srcset="${A}/b (x),/logout 2x">`, `<img src="${A}/a" />`],
    [
      `<video controls autoplay poster="javascript:x()"><source src="${A}/v"><source src="file:///v"></video>`,
      `<video controls><source src="${A}/v" /></video>`,
    ],
    [`<base href="${A}"><iframe src="javascript:x()"></iframe><iframe src="${A}" width="0"></iframe>`, ''],
    [`<iframe src="${A}/v">No frames</iframe>`, `<div data-player><a href="${A}/v">${A}/v</a></div>`],
    [
      '<iframe src="about:blank" data-src="//a.example/v" title="<Launch>"></iframe>',
      `<div data-player><a href="${A}/v">&lt;Launch&gt;</a></div>`,
    ],
    [`<object><param name="a"><embed src="${A}/v"></object>`, `<div data-player><a href="${A}/v">${A}/v</a></div>`],
    [`<video autoplay data-src="${A}/v"></video>`, `<video src="${A}/v" controls></video>`],
    [`<img src="data:,"><noscript><img src="${A}/a"></noscript>`, `<img src="${A}/a" />`],
    [`<img data-src="${A}/a"><noscript><img src="${A}/a"></noscript>`, `<img src="${A}/a" />`],
    [`<noscript><img src="${A}/a"></noscript><img data-src="${A}/a">`, `<img src="${A}/a" />`],
    [`<noscript>&lt;img src="${A}/a" onerror="x()"&gt;</noscript>`, `<img src="${A}/a" />`],
    [`<math href="javascript:x()">${THIRD}<mglyph src="${A}"/></math>`, `<math>${THIRD}</math>`],
    ['0:00 Slipway\n2:10 Afloat', '0:00 Slipway<br />\n2:10 Afloat'],
    // What sanitize-html fixed after 2.17.5.
    ['<textarea></textarea/><img src=x onerror=x()></textarea>', ''],
    ['<svg><a><animate attributeName="href" values="#a;javascript:x()"/></a></svg>', ''],
    ['<math><annotation-xml><style><img src=x onerror=x()></style></annotation-xml></math>', ''],
    ['<meta http-equiv="refresh" content="0;url=javascript:x()">', ''],
    [
      '<![CDATA[><noscript>]]><b title="</noscript><img onerror=x()>">',
      '<b title="&lt;/noscript&gt;&lt;img onerror=x()&gt;"></b>',
    ],
  ])('makes %j %j', async ([content, expected]) => {
    expect(await clean(content)).toBe(expected);
  });

  test('writes only known tags and attributes with absolute web URLs, whatever the markup', async () => {
    const tags =
      'a img p source svg math mtext mglyph style script textarea xmp noscript iframe title option template'.split(' ');
    const piece = fc.constantFrom(
      ...tags.flatMap((tag) => [`<${tag}>`, `<${tag} `, `</${tag}>`, `</${tag}/>`]),
      ...['>', '/>', '<', '"', "'", '<!--', '-->', '<![CDATA[', ']]>', '&lt;', '&quot;', ' title="', ' onload=x '],
      ...[' href=javascript:x ', ` href=${A} `, ' src=/x ', ` src=${A} `, ' srcset="data:x 1x" '],
    );
    const SAFE_TAG =
      /<\/?(?:a|img|p|source|math|mtext|div|pre)(?: data-player| title="[^"<>]*"| (?:href|src)="https:[^"<>]*")*(?: \/)?>/g;
    const property = fc.asyncProperty(fc.array(piece, { maxLength: 30, size: 'max' }), async (pieces) => {
      expect((await clean(pieces.join(''))).replace(SAFE_TAG, '')).not.toMatch(/[<>]/);
    });
    await fc.assert(property, seeded);
  });

  test('cleans both HTML fields, and leaves text and safe URLs as they are', async () => {
    const safe = {
      ...{ title: '<b>', content: '<script>', contentType: 'text', fullContentType: 'html' },
      ...{ link: `${A}/a`, image: `${A}/a.png`, comments: `${A}/c`, feed: { url: A, link: A } },
      enclosures: [{ url: 'magnet:?xt=a' }],
    };
    const record = recordOf({ ...safe, fullContent: 'a<script>x</script>' });
    expect(await transform(record)).toStrictEqual(recordOf({ ...safe, fullContent: 'a' }));
  });

  test.for(['javascript:x()', ' Java\nScript:x()', 'data:image/svg+xml,x', 'file:///etc', '//a.example'])(
    'removes %j from every URL field, and leaves the given record as it was',
    async (url) => {
      const fields = () => ({
        link: url,
        image: url,
        comments: url,
        enclosures: [{ url }],
        feed: { url: A, link: url },
      });
      const record = recordOf(fields());
      expect(await transform(record)).toStrictEqual(recordOf({ feed: { url: A } }));
      expect(record).toEqual(recordOf(fields()));
    },
  );

  // The library takes quadratic time over comments in a URL.
  const slow = ['time', `<a href="${A}/${'x<!---->'.repeat(500_000)}">1 &lt; 2</a>`];

  test.for([...PAST_A_LIMIT, slow])(
    'past the limit of %s keeps the words, escaped, and says so',
    async ([, content]) => {
      const { value, headers } = await transform(recordOf(html(content)));
      expect([value.content, headers['rss.html.error']]).toEqual(['1 &lt; 2', 'too-large']);
    },
  );
});
