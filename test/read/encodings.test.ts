import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { json, read, rss, titled, titlesOf } from './read.js';

const declared = (encoding) => `<?xml version="1.0" encoding="${encoding}"?>`;
const bytes = (title, prolog = '') => Buffer.from(rss(titled(title), prolog), 'latin1');
const utf16 = (text) => Buffer.from(text, 'utf16le');
const served = (charset) => ({ contentType: `text/xml; charset=${charset}` });

test.each([
  ['UTF-8 by default', rss(titled('é')), {}, 'é'],
  ['a UTF-8 mark, over any label', rss(titled('é'), `\ufeff${declared('latin1')}`), served('koi8-r'), 'é'],
  ['JSON with a mark', `\ufeff${json([{ title: 'é' }])}`, {}, 'é'],
  ['windows-1252 called Latin-1', bytes('\x93\xe9\x80', declared('ISO-8859-1')), {}, '“é€'],
  ['Shift_JIS', bytes('\x95\x5c\x83\x5d', "<?xml version='1.0' encoding='Shift_JIS'?>"), {}, '表ゾ'],
  ['ISO-2022-JP', bytes('\x1b$B<j\x1b(B', declared('ISO-2022-JP')), served('utf-8'), '手'],
  ['GB2312', bytes('\xb8\xdb', declared('gb2312')), {}, '港'],
  ['UTF-16LE', utf16(rss(titled('港😀'), '\ufeff')), {}, '港😀'],
  ['UTF-16BE', utf16(rss(titled('港😀'), '\ufeff')).swap16(), served('utf-8'), '港😀'],
  ['UTF-16 with no mark', utf16(rss(titled('港'), declared('UTF-16'))), {}, '港'],
  ['UTF-16 with no mark, served as such', utf16(rss(titled('港'))), served('utf-16le'), '港'],
  ['JSON in UTF-16', utf16(`\ufeff${json([{ title: '港' }])}`), {}, '港'],
  ['UTF-8 that calls itself UTF-16', rss(titled('é'), declared('utf-16')), {}, 'é'],
  ['a declaration below a warning', bytes('\xcf', `<b>Notice</b>: x\n${declared('windows-1251')}`), {}, 'П'],
  ['the header alone', bytes('\xcf'), served('"windows-1251"'), 'П'],
  ['the header over the declaration', bytes('\xcf', declared('latin1')), served('windows-1251'), 'П'],
  ["a server's default of UTF-8", bytes('\xe9', declared('latin1')), served('utf-8'), 'é'],
  ["a server's default of Latin-1", rss(titled('é'), declared('utf-8')), served('iso-8859-1'), 'é'],
  ["a server's Latin-1 under a chosen label", bytes('\xcf', declared('windows-1251')), served('iso-8859-1'), 'П'],
  ['a loose declaration', bytes('\xcf', '<?xml-stylesheet href="a"?><?xml ENCODING = "windows-1251"?>'), {}, 'П'],
  ['the option over both', bytes('\xcf', declared('latin1')), { ...served('utf-8'), encoding: 'windows-1251' }, 'П'],
  ['a meta tag in an item', rss(titled('é<![CDATA[<meta charset="koi8-r">]]>')), {}, 'é<meta charset="koi8-r">'],
  ['a declaration in an item', rss(titled(`é${declared('koi8-r')}`)), {}, 'é'],
  ['a gzip file', gzipSync(bytes('\xe9', declared('latin1'))), {}, 'é'],
])('%s', async (_, body, options, title) => {
  expect(await read(body, options)).toMatchObject({ items: [{ fields: { title } }], warning: undefined });
});

test.each([
  ['not UTF-8', bytes('\xe9'), {}],
  ['not Shift_JIS', bytes('\x95 ', declared('Shift_JIS')), {}],
  ['not what the option says', bytes('\xe9'), { encoding: 'utf-8' }],
  ['UTF-8 under another name', rss(titled('é'), declared('latin1')), {}],
  ['of an unknown character set', bytes('\x82', declared('cp850')), {}],
  ['a name that the Encoding Standard does not have', bytes('\x95\x5c', declared('CP932')), {}],
  ['declared UTF-8 but served as Latin-1', bytes('\xe9', declared('utf-8')), served('latin1')],
])('bytes that are %s give a warning', async (_, body, options) => {
  const { items, warning } = await read(body, options);
  expect(items).toHaveLength(1);
  expect(warning).toEqual({ code: 'encoding', message: expect.stringContaining('"encoding" option') });
});

test('characters survive being decoded in pieces', async () => {
  const title = `a${'😀'.repeat(50_000)}`;
  for (const prolog of ['\ufeff', '\ufeff '])
    expect(await titlesOf(utf16(rss(titled(title), prolog)))).toEqual([title]);
});
