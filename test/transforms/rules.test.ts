import fc from 'fast-check';
import { expect, test } from 'vitest';
import { drop, fromSpec, keep, route } from '../../src/transform/builtin/index.js';
import { html, recordOf, seeded } from './records.js';

const DAY = 86_400_000;
const daysAgo = (days) => new Date(Date.now() - days * DAY).toISOString();
const labelled = (labels) => ({ feed: { url: 'u', labels } });
const attached = (type) => ({ enclosures: [{ url: 'https://a.example/a' }, { url: 'https://a.example/b', type }] });

test.for([
  ['kafka', 'Apache KAFKA, again', true],
  ['kafka', 'Kafkaesque', false],
  ['kafka', 'Kafkaesque Kafka', true],
  ['kafka', 'Kafka’s log', true],
  ['caf', 'café', false],
  ['café', 'CAFE\u0301', true],
  ['cafe', 'cafe\u0301', false],
  ['straße', 'STRASSE', true],
  ['istanbul', 'İSTANBUL', true],
  ['οδος', 'ΟΔΟΣ.', true],
  ['мир', 'Мировой', false],
  ['мир', 'За МИР!', true],
  ['भारत', 'भारतीय', false],
  ['new york', 'New\u00a0\n York', true],
  ["o'neil", 'O’Neil', true],
  ['harbour', 'har\u00adbour', true],
  ['c++', 'C++20', true],
  ['a.b', 'axb', false],
  ['5g', '25G', false],
  ['東京', '今日の東京は晴れ', true],
  ['AI', '生成ＡＩの未来', true],
  ['AI', 'サーバーAI', true],
  ['AI', '生成AIR', false],
  ['กรุงเทพ', 'ที่กรุงเทพมหานคร', true],
  ['서울', '서울에서', true],
  ['x', '𐐷x', false],
])('the word %j in the title %j: %s', ([words, title, matches]) => {
  expect(keep({ words })(recordOf({ title })) !== null).toBe(matches);
});

test.for([
  [{ words: 'ferry' }, html('<p>The <b>fer</b>ry</p>'), true],
  [{ words: 'ferry' }, html('<a href="/ferry" title="ferry">x</a><!-- ferry --><script>ferry</script>'), false],
  [{ words: 'div' }, html('<div>x</div>'), false],
  [{ words: 'div' }, { content: 'a <div> in text', contentType: 'text' }, true],
  [{ words: 'R&D' }, html('<p>R&amp;D</p><p>lab</p>'), true],
  [{ text: 'ferry' }, { title: 'ferry' }, false],
  [{ text: 'ferry' }, { ...html('teaser'), fullContent: '<p>ferry</p>', fullContentType: 'html' }, true],
  [{ title: 'ferry' }, html('ferry'), false],
  [{ words: 'late ferry' }, { title: 'late', ...html('ferry') }, false],
  [{ pattern: 'CVE-\\d{4}' }, html('<i>cve</i>-2026'), true],
  [{ title: { pattern: '^WHO\\b', flags: '' } }, { title: 'Who is it' }, false],
  [{ title: ['pier', { pattern: '^ad:' }] }, { title: 'AD: boats' }, true],
  [{ author: 'ann' }, { author: 'Bo, Ann Lee' }, true],
  [{ author: { pattern: '.*' } }, {}, false],
  [{ link: 'a.example' }, { link: 'https://www.a.example/x' }, true],
  [{ link: 'a.example' }, { link: 'https://extra.example/x' }, false],
  [{ link: 'café' }, { link: 'https://a.example/caf%C3%A9/100%' }, true],
  [{ category: ['sport', 'Sea life'] }, { categories: ['x', 'SEA LIFE'] }, true],
  [{ category: 'sea' }, { categories: ['sea life'] }, false],
  [{ language: 'EN' }, { language: 'en-GB' }, true],
  [{ language: 'en-GB' }, { language: 'en' }, false],
  [{ language: 'fi' }, { language: 'fil' }, false],
  [{ language: 'en' }, {}, false],
  [{ labels: { desk: ['sea', 'air'], tier: '1' } }, labelled({ desk: 'sea', tier: '1' }), true],
  [{ labels: { desk: 'sea', tier: '1' } }, labelled({ desk: 'sea' }), false],
  [{ labels: { desk: 'sea' } }, {}, false],
  [{ olderThanMs: DAY }, { published: daysAgo(2), date: daysAgo(0) }, true],
  [{ olderThanMs: DAY }, { date: daysAgo(0.5) }, false],
  [{ olderThanMs: DAY }, {}, false],
  [{ newerThanMs: DAY }, { date: daysAgo(2) }, false],
  [{ newerThanMs: DAY }, { date: daysAgo(-2) }, true],
  [{ newerThanMs: DAY }, {}, true],
  [{ enclosure: true }, attached(), true],
  [{ enclosure: true }, {}, false],
  [{ enclosure: false }, {}, true],
  [{ enclosure: 'audio' }, attached('Audio/MPEG'), true],
  [{ enclosure: 'audio/*' }, attached('audio/ogg'), true],
  [{ enclosure: 'audio/ogg' }, attached('audio/ogg; codecs=opus'), true],
  [{ enclosure: ['audio/mp', 'video'] }, attached('audio/mp4'), false],
  [{ title: 'pier', language: 'de' }, { title: 'pier', language: 'en' }, false],
  [[{ language: 'de' }, { title: 'pier' }], { title: 'pier', language: 'en' }, true],
])('%j on %j: %s', ([rules, fields, matches]) => {
  const record = recordOf(fields);
  const stored = JSON.parse(JSON.stringify(rules));
  expect(keep(rules)(record)).toBe(matches ? record : null);
  expect(fromSpec({ drop: stored })(record)).toBe(matches ? null : record);
});

test('a word is found between any separators, and never inside a longer one', () => {
  const word = fc.stringMatching(/^[a-zäéñßжщλ0-9]{1,8}$/);
  const separator = fc.constantFrom(' ', '\n', '—', '(', '、', '/', '_', '漢');
  const property = fc.property(word, word, separator, (wanted, more, between) => {
    const has = (title) => keep({ title: wanted })(recordOf({ title })) !== null;
    expect(has([more, wanted.toUpperCase(), more].join(between))).toBe(true);
    expect([has(wanted + more), has(more + wanted)]).toEqual([false, false]);
  });
  fc.assert(property, seeded);
});

test('the first route to match names the topic', () => {
  const routes = [
    { enclosure: 'audio', topic: 'podcasts' },
    { words: 'match', topic: 'sport' },
  ];
  const items = [{ title: 'match', ...attached('audio/ogg') }, { title: 'match' }, {}].map(recordOf);
  expect(items.map((record) => route(routes)(record).topic)).toEqual(['podcasts', 'sport', 'news']);
  expect(fromSpec({ route: [...routes, { topic: 'rest' }] })(items[2])).toEqual({ ...items[2], topic: 'rest' });
});

test('a pattern that would never end lets the item through, with a header', () => {
  const record = recordOf({ title: `${'a'.repeat(100)}!` });
  const transform = keep({ pattern: '^(a+)+$' });
  expect(transform(record)).toEqual({ ...record, headers: { ...record.headers, 'rss.rules.error': 'timeout' } });
  expect(transform(recordOf({ title: 'b' }))).toBeNull();
});

test('a word is found at the end of long and deeply nested HTML', () => {
  expect(drop({ words: 'ferry' })(recordOf(html(`${'<div>'.repeat(20_000)}ferry`)))).toBeNull();
});

test.for([
  [{ keep: {} }, 'keep: must have a condition'],
  [{ keep: { words: undefined } }, 'keep: must have a condition'],
  [{ keep: [] }, 'keep: must not be an empty list'],
  [{ keep: 'kafka' }, 'keep: Invalid input: expected object'],
  [{ drop: [{ words: 'a' }, { titel: 'a' }] }, 'drop[1].titel: unknown option'],
  [{ drop: { words: ['a', ' \u00ad'] } }, 'drop.words[1]: must not be blank'],
  [{ drop: { pattern: '(' } }, 'drop.pattern: is not a regular expression: Unterminated group'],
  [{ drop: { title: /a/ } }, 'drop.title.pattern: must be a regular expression written as a string'],
  [{ drop: { title: { pattern: 'a', flags: 'g' } } }, 'drop.title.flags: may hold only'],
  [{ drop: { language: 'English' } }, 'drop.language: must be a tag'],
  [{ drop: { labels: {} } }, 'drop.labels: must name a label'],
  [{ drop: { olderThanMs: '7d' } }, 'drop.olderThanMs: Invalid input: expected number'],
  [{ drop: { words: 'a', topic: 'b' } }, 'drop.topic: unknown option'],
  [{ route: { words: 'a', topic: 'a b' } }, 'route.topic: must be 1 to 249 letters'],
  [{ fullArticle: { selector: 'a[' } }, 'fullArticle.selector: is not a CSS selector'],
  [{ keep: { words: 'a' }, drop: { words: 'b' } }, 'put several in a list'],
  ['constructor', "must be 'plainText', 'safeHtml'"],
])('refuses %j', ([spec, words]) => {
  const refusal = expect.objectContaining({ code: 'config', message: expect.stringContaining(words) });
  expect(() => fromSpec(spec)).toThrow(refusal);
});

test.for([keep, drop, route])('%o checks its rules at once', (make) => {
  expect(() => make({ titel: 'a' })).toThrow(/titel: unknown option/);
});
