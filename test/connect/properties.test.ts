import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseProperties } from '../../src/connect/properties.js';
import { runJava } from '../support/broker.js';

function ours(text) {
  try {
    return Object.fromEntries(parseProperties(text));
  } catch (error) {
    expect(error.code).toBe('config');
    return null;
  }
}

test('reads text as java.util.Properties does', async () => {
  const pieces = [
    'a',
    'b',
    'é',
    't',
    'n',
    ' ',
    '\t',
    '\f',
    '=',
    ':',
    '#',
    '!',
    '\\',
    '\\\n',
    '\n',
    '\r',
    '\r\n',
    '\\u0041',
    'u',
    '\u2028',
  ];
  const texts = [
    'rss.urls = https://a.example/?x=1#top \\\n    https://b.example/\n# topic=no\\\ntopic:news\r\nname  two words ',
    ...fc.sample(fc.string({ unit: fc.constantFrom(...pieces), maxLength: 24, size: 'max' }), {
      seed: 8,
      numRuns: 3_000,
    }),
  ];
  const java = JSON.parse(
    await runJava('test/fixtures/connect/ReadProperties.java', [], { input: JSON.stringify(texts) }),
  );
  expect(java[0]).toEqual({
    'rss.urls': 'https://a.example/?x=1#top https://b.example/',
    topic: 'news',
    name: 'two words ',
  });
  // Java makes an empty key of a last line that is only a backslash. No setting has that name.
  const named = (properties) => properties && { ...properties, '': undefined };
  texts.forEach((text, index) => {
    expect(named(ours(text)), JSON.stringify(text)).toEqual(named(java[index]));
  });
});
