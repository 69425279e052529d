import { expect, test } from 'vitest';
import { atom, json, read, rss } from './read.js';

const escaped = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const inRss = (title) =>
  rss(`<item><title>${title}</title></item>`).replace(
    /<channel>(?:<title>.*?<\/title>)?/,
    () => `<channel><title>${title}</title>`,
  );
const inAtom = (title) =>
  atom(`<entry>${title}</entry>`).replace(/(?:<title>[^<]*<\/title>)?<entry>/, () => `${title}<entry>`);
const FORMS = {
  RSS: (title) => inRss(escaped(title)),
  CDATA: (title) => inRss(`<![CDATA[${title}]]>`),
  'Atom HTML': (title) => inAtom(`<title type="html">${escaped(escaped(title))}</title>`),
  JSON: (title) => json([{ id: 'a', title }], { title }),
};

async function titlesOf(body) {
  const { title, items } = await read(body);
  return [title, items[0].fields.title];
}

test.each([
  ['The pilot&#8217;s trip', 'The pilot’s trip'],
  ['Q&amp;amp;A &#x2013; caf&eacute;&nbsp;', 'Q&A – café'],
  [`Pier to cost <span class='coin' data-x="a>b">€</span>4,000`, 'Pier to cost €4,000'],
  ['<B>Gale <i>force</i></b> <a href=/9>nine</a>', 'Gale force nine'],
  ['&lt;em&gt;Ulysses&lt;/em&gt; at 100', 'Ulysses at 100'],
  ['<i class="icon"></i> Live <span></span> now', 'Live now'],
  ['10<sup>6</sup> t of CO<sub>2</sub> by the 1<sup>st</sup>', '10⁶ t of CO2 by the 1st'],
  ['The <code><b></code> element', 'The <b> element'],
  [
    '10<sup class="a">6</sup>, 10<sup>–3</sup>, 10<sup>&minus;3</sup> and 10<sup>2.5</sup>',
    '10⁶, 10⁻³, 10⁻³ and 10^2.5',
  ],
  ['<a href="/a.pdf" download>Timetable</a>', 'Timetable'],
  ...[
    'List<String> and Map<K, V>',
    'Vec<U> or <T>x</T>',
    'a < b && c > d <3',
    'if a <b and c> d </b>',
    'Why <b> is no <strong>',
    '</i> before <i>',
    '<div>Blocks</div> and <script>code</script>',
    'AT&T, R&D, ?a=1&copy=2 &nosuch;',
  ].map((title) => [title, title]),
])('the title %s is read as %s', async (written, expected) => {
  for (const [form, make] of Object.entries(FORMS))
    expect(await titlesOf(make(written)), form).toEqual([expected, expected]);
});

test.each(['', ' type="text"'])("Atom's text stays as it is with <title%s>", async (type) => {
  const title = 'Write &amp; in <b>bold</b>';
  expect(await titlesOf(inAtom(`<title${type}>${escaped(title)}</title>`))).toEqual([title, title]);
});
