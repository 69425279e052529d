import fc from 'fast-check';
import { parseAtomFeed, parseRssFeed } from 'feedsmith';
import { expect, test } from 'vitest';
import { hashSpan } from '../../src/read/hash.js';
import { viewOf } from '../../src/runtime/bytes.js';
import { runs } from '../support/runs.js';
import { atom, fieldsOf, json, read, rss, titled } from './read.js';

const PIECES = [
  'a',
  '007',
  ' ',
  '\n',
  'é',
  '港',
  '😀',
  '&',
  '&amp;',
  '<',
  '>',
  '"',
  "'",
  '\\',
  '},{',
  ']]>',
  '<![CDATA[',
];
const TAGS = ['<item>', '</item>', '<entry>', '</entry>', '</title>', '</rss>', '</feed>', '<!--', '-->', '<?a ', '?>'];
const text = fc
  .array(fc.constantFrom(...PIECES, ...TAGS), { minLength: 1, maxLength: 8 })
  .map((pieces) => pieces.join('').trim())
  .filter(Boolean);

const escaped = (value) => value.replace(/[&<>"\n]/g, (character) => `&#${character.charCodeAt(0)};`);
const cdata = (value) => `<![CDATA[${value.replaceAll(']]>', ']]]]><![CDATA[>')}]]>`;
const commented = (value) => `<!-- </item></entry><item><entry> -->${escaped(value)}`;
const WRITERS = { escaped, cdata, commented };

const post = fc.record({
  title: text,
  id: text,
  link: fc.constantFrom('https://a.test/1', 'https://a.test/?a=1&copy=2'),
  content: text,
  fullContent: text,
  author: fc.constantFrom('Ana', 'Bo Ré'),
  categories: fc.uniqueArray(text, { minLength: 1, maxLength: 3 }),
  date: fc.integer({ min: 0, max: 2e9 }).map((second) => new Date(second * 1000).toISOString().replace('.000', '')),
});
const posts = fc.array(post, { maxLength: 4 });
const writer = fc.constantFrom('escaped', 'cdata', 'commented');

const FORMATS = {
  rss: (all, write) =>
    rss(
      all
        .map(
          (each) => `<item><title>${write(each.title)}</title><guid isPermaLink="false">${write(each.id)}</guid>
      <link>${write(each.link)}</link><description>${write(each.content)}</description>
      <content:encoded>${write(each.fullContent)}</content:encoded><dc:creator>${write(each.author)}</dc:creator>
      ${each.categories.map((name) => `<category>${write(name)}</category>`).join('')}
      <pubDate>${new Date(each.date).toUTCString()}</pubDate></item>`,
        )
        .join('\n'),
    ),
  atom: (all, write) =>
    atom(
      all
        .map(
          (each) => `<entry><title>${write(each.title)}</title><id>${write(each.id)}</id>
      <link href="${escaped(each.link)}"/><summary>${write(each.content)}</summary>
      <content type="html">${write(each.fullContent)}</content><author><name>${write(each.author)}</name></author>
      ${each.categories.map((name) => `<category term="${escaped(name)}"/>`).join('')}
      <published>${each.date}</published></entry>`,
        )
        .join('\n'),
    ),
  json: (all) =>
    json(
      all.map((each) => ({
        ...{ title: each.title, id: each.id, url: each.link, summary: each.content, content_html: each.fullContent },
        ...{ authors: [{ name: each.author }], tags: each.categories, date_published: each.date },
      })),
    ),
};
const format = fc.constantFrom('rss', 'atom', 'json');
const ENCODINGS = {
  utf8: (body) => Buffer.from(body),
  utf16le: (body) => Buffer.from(`\ufeff${body}`, 'utf16le'),
  utf16be: (body) => Buffer.from(`\ufeff${body}`, 'utf16le').swap16(),
};
const encoding = fc.constantFrom('utf8', 'utf16le', 'utf16be');
const expected = (all, kind) =>
  all.map((each) => ({
    ...each,
    title: kind === 'atom' ? each.title : each.title.replaceAll('&amp;', '&'),
    published: each.date,
    contentType: kind === 'rss' ? 'html' : 'text',
    fullContentType: 'html',
  }));

/** Runs side by side, as polls do, so that the items of different documents share batches. */
const assertInParallel = (property, { seed, numRuns }) =>
  Promise.all(
    Array.from({ length: 25 }, (_, n) => fc.assert(property, { seed: seed * 100 + n, numRuns: runs(numRuns / 25) })),
  );

test('generated feeds come back with their values', async () => {
  await assertInParallel(
    fc.asyncProperty(posts, format, writer, encoding, async (all, kind, write, charset) => {
      expect(await fieldsOf(ENCODINGS[charset](FORMATS[kind](all, WRITERS[write])))).toEqual(expected(all, kind));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('a document cut at any byte gives an error or whole items', async () => {
  await assertInParallel(
    fc.asyncProperty(
      fc.array(post, { minLength: 1, maxLength: 2 }),
      format,
      writer,
      encoding,
      async (all, kind, write, charset) => {
        const whole = ENCODINGS[charset](`${FORMATS[kind](all, WRITERS[write])}\n<!-- a -->`);
        for (let length = 0; length < whole.length; length++) {
          const outcome = await fieldsOf(whole.subarray(0, length)).catch((error) => error.code);
          if (outcome !== 'parse') expect(outcome).toEqual(expected(all, kind));
        }
      },
    ),
    { seed: 2, numRuns: 25 },
  );
});

test('the repair changes nothing that feedsmith reads in a well-formed feed', async () => {
  const viaFeedsmith = {
    rss: (body) =>
      parseRssFeed(body).items?.map((each) => [
        each.title,
        each.guid.value,
        each.link,
        each.description,
        each.content.encoded,
        each.dc.creators[0],
        each.categories.map(({ name }) => name),
      ]),
    atom: (body) =>
      parseAtomFeed(body).entries?.map((each) => [
        each.title.value,
        each.id,
        each.links[0].href,
        each.summary.value,
        each.content.value,
        each.authors[0].name,
        each.categories.map(({ term }) => term),
      ]),
  };
  await assertInParallel(
    fc.asyncProperty(posts, fc.constantFrom('rss', 'atom'), writer, async (all, kind, write) => {
      // feedsmith takes comments out of CDATA sections too, which XML does not.
      fc.pre(write !== 'cdata' || !JSON.stringify(all).includes('<!--'));
      const body = FORMATS[kind](all, WRITERS[write]);
      const direct = (await read(body)).items.map(({ own, fields: each }) => [
        own.title,
        each.id,
        each.link,
        each.content,
        each.fullContent,
        each.author,
        each.categories,
      ]);
      expect(direct).toEqual(viaFeedsmith[kind](body) ?? []);
    }),
    { seed: 3, numRuns: 200 },
  );
});

// The same bytes, which each part of a poll's context makes something else.
const XML_ITEMS = [
  '<item><title>\xc3\xa9</title><link>a</link></item>',
  '<item><title>&e;</title><p:creator>Ana</p:creator></item>',
  '<item><title><![CDATA[</item><item>]]></title><!-- <item> --><pubDate>12 listopada 2026</pubDate></item>',
  '<item><title>unclosed</title>',
  '<item><description><![CDATA[unended</description></item>',
  '<entry><a:title>t</a:title><title>u</title><enclosure url="e"/></entry>',
  '<!-- <item><title>x</title></item> -->',
];
const JSON_ITEMS = [
  '{"title":"\xc3\xa9","url":"a"}',
  '{"id":1,"_x":2}',
  '{"date_published":"12 listopada 2026"}',
  'null',
];
const CHOICES = {
  root: ['rss', 'feed', 'json'],
  author: ['', 'Ana', 'Bo'],
  language: ['pl', 'hr'],
  base: ['', '/x/', '/y/'],
  namespace: ['urn:p', 'http://purl.org/dc/elements/1.1/'],
  entity: ['one', 'two'],
  encoding: [undefined, 'windows-1252', 'koi8-r'],
  utf16: [false, true],
  baseUrl: ['https://a.test/', 'https://b.test/'],
  raw: [false, true],
  namespaces: [false, true],
};
const change = fc.oneof(
  ...Object.entries(CHOICES).map(([key, values]) => fc.constantFrom(...values.map((value) => ({ [key]: value })))),
);

function documentOf({ root, author, language, base, namespace, entity, utf16 }, picks) {
  const items = (pool) => picks.map((pick) => pool[pick % pool.length]);
  const inner = `${items(XML_ITEMS).join('')}<author>${author}</author><language>${language}</language>`;
  const body =
    root === 'json'
      ? json([0], { author: { name: author }, language }).replace('[0]', `[${items(JSON_ITEMS)}]`)
      : `<!DOCTYPE x [<!ENTITY e "${entity}">]><${root} xmlns:a="http://www.w3.org/2005/Atom" xmlns:p="${namespace}" xml:base="${base}">` +
        `${root === 'rss' ? `<channel>${inner}</channel>` : inner}</${root}>`;
  return utf16 ? ENCODINGS.utf16le(body) : Buffer.from(body, 'latin1');
}

test('any sequence of documents reads the same with and without the memo', async () => {
  let passedOver = 0;
  const polls = fc.array(fc.tuple(change, fc.array(fc.nat(27), { maxLength: 8 })), {
    minLength: 2,
    maxLength: 12,
    size: 'max',
  });
  await assertInParallel(
    fc.asyncProperty(polls, async (sequence) => {
      let context = Object.fromEntries(Object.entries(CHOICES).map(([key, values]) => [key, values[0]]));
      let last = { items: [], memo: undefined };
      for (const [changed, picks] of sequence) {
        context = { ...context, ...changed };
        const body = documentOf(context, picks);
        const fresh = await read(body, context).catch((error) => error);
        const quick = await read(body, context, last.memo).catch((error) => error);
        if (quick instanceof Error) expect(quick).toEqual(fresh);
        else {
          passedOver += quick.items.filter((each) => typeof each === 'number').length;
          last = { ...quick, items: quick.items.map((each) => (typeof each === 'number' ? last.items[each] : each)) };
          expect(last).toEqual(fresh);
        }
      }
    }),
    { seed: 4, numRuns: 400 },
  );
  // The property would also hold if the memo were never used.
  expect(passedOver).toBeGreaterThan(runs(700));
});

test('only the new item of a feed is read', async () => {
  const feed = (from) =>
    rss(`<lastBuildDate>${from}</lastBuildDate>${Array.from({ length: 500 }, (_, n) => titled(from - n)).join('')}`);
  const [first, ...rest] = (await read(feed(1001), {}, (await read(feed(1000))).memo)).items;
  expect(first.fields.title).toBe('1001');
  expect(rest).toEqual(Array.from({ length: 499 }, (_, n) => n));
});

test('no edit of one or two bits leaves the hash of an item as it was', () => {
  const bytes = Buffer.from(titled('The tide is high today'));
  const hash = () => hashSpan(viewOf(bytes), { start: 0, end: bytes.length }, [0, 0]).join();
  const flip = (bit) => bytes.writeUInt8(bytes[bit >> 3] ^ (1 << (bit & 7)), bit >> 3);
  const hashes = [hash()];
  for (let first = 0; first < bytes.length * 8; first++) {
    flip(first);
    hashes.push(hash());
    for (let second = 0; second < first; second++) {
      flip(second);
      hashes.push(hash());
      flip(second);
    }
    flip(first);
  }
  expect(new Set(hashes).size).toBe(hashes.length);
});

test('a mangled document gives items or an error of ours', async () => {
  const edit = fc.tuple(fc.nat(), fc.nat(20), fc.constantFrom('', '<', '="', '{', '[', ...PIECES, ...TAGS));
  await assertInParallel(
    fc.asyncProperty(posts, format, writer, fc.array(edit, { maxLength: 5 }), async (all, kind, write, edits) => {
      const body = edits.reduce(
        (whole, [at, cut, insert]) =>
          whole.slice(0, at % whole.length) + insert + whole.slice((at % whole.length) + cut),
        FORMATS[kind](all, WRITERS[write]),
      );
      const outcome = await read(body, { namespaces: true }).catch((error) => error);
      if (outcome instanceof Error) expect(outcome).toMatchObject({ name: 'RssSourceError', code: 'parse' });
      else for (const { unreadable = 'The item' } of outcome.items) expect(unreadable).toMatch(/^The item/);
    }),
    { seed: 5, numRuns: 1000 },
  );
});

test('damage around a known item is read the same with and without the memo', async () => {
  const DAMAGE = ['', '<', '="', 'words', '<item a="', '</item a="', '<rss>', ...PIECES, ...TAGS];
  const edits = fc.array(fc.tuple(fc.nat(), fc.constantFrom(...DAMAGE)), { maxLength: 3 });
  const parts = [
    '<item>',
    '<title>',
    'a',
    '</title>',
    '</item>',
    '<item k="v">',
    '<description>',
    '<![CDATA[b]]>',
  ].concat('</description>', '</item>', '<item>', '<title>', 'c', '</title>', '</item>', '');
  const documentWith = (changes) =>
    rss(changes.reduce((all, [at, insert]) => all.toSpliced(at % all.length, at % 3 ? 0 : 1, insert), parts).join(''));
  const outcome = (body, memo) => read(body, {}, memo).catch((error) => error);
  await assertInParallel(
    fc.asyncProperty(edits, edits, async (before, after) => {
      const last = await outcome(documentWith(before));
      const quick = await outcome(documentWith(after), last.memo);
      quick.items &&= quick.items.map((each) => (typeof each === 'number' ? last.items[each] : each));
      expect(quick).toEqual(await outcome(documentWith(after)));
    }),
    { seed: 6, numRuns: 3000 },
  );
});
