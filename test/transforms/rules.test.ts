import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { drop, fromSpec, keep, matches, route } from '../../src/transform/builtin/index.js';
import { LIMITS } from '../../src/transform/builtin/limits.js';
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
  ['cafe', 'cafe\u0301', true],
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
  ['Nestle', 'Nestlé™ buys', true],
  ['Lodz', 'Łódź', true],
  ['Nestle', 'Nestléⓒ buys', true],
  ['Tesla', 'Tesla¹² says', true],
  ['10⁶', 'About 10⁶ litres', true],
  ['106', 'About 10⁶ litres', false],
  ['km2', '5 km²', true],
  ['הממשלה', 'פנייה לממשלה', true],
  ['הכנסת', 'ובכנסת', true],
  ['הר', 'בר', false],
  ['Tromsø', 'Tromso', false],
  ['coeur', 'Le cœur', true],
  ['Viet', 'Việt Nam', true],
  ['Viêt', 'Việt Nam', true],
  ['Timișoara', 'Timişoara', true],
  ['côte', 'La cote', false],
  ['côte', 'Cote', false],
  ['côte', 'été, cote, côte', true],
  ['côte', 'La COTE est calme', true],
  ['CÔTE', 'la côte', true],
  ['Αθήνα', 'ΣΤΗΝ ΑΘΗΝΑ', true],
  ['ποτέ', 'πότε', false],
  ['ёлка', 'Елка', true],
  ['елка', 'Ёлка', true],
  ['мои', 'мой', false],
  ['паром', 'паро\u0301м', true],
  ['कम', 'काम', false],
  ['かき', 'かぎ', false],
  ['서우', '서울', false],
  ['COVID-19', 'Covid\u201119', true],
  ['covid\u201319', 'COVID 19', true],
  ['climate change', 'climate-change denial', true],
  ['new york', 'Something new - York', false],
  ['-5', 'at \u22125 degrees', true],
  ['-5', 'at 5 degrees', false],
  ['паром*', 'Паром', true],
  ['паром*', 'Расписание парома', true],
  ['Bahn*', 'Autobahn', false],
  ['*bahn', 'Autobahn', true],
  ['*bahn', 'Bahnstreik', false],
  ['*bahn*', 'Autobahnen', true],
  ['морск* порт*', 'У морского порта', true],
  ['морск* порт*', 'У морского речного порта', false],
  ['neue *bahn', 'Die neue Autobahn', true],
  ['neue bahn', 'Die neue Autobahn', false],
  ['anti-*', 'An anti-war march', true],
  ['anti-*', 'Antique', false],
  ['M*A*S*H', 'M*A*S*H returns', true],
  ['***', 'Three stars', false],
  ['ميناء', 'وبالميناء', true],
  ['ميناء', 'للميناء', true],
  ['القاهرة', 'للقاهرة', true],
  ['لبنان', 'للبنان', true],
  ['مصر', 'مِصْر', true],
  ['أمريكا', 'امريكا', true],
  ['علم', 'معلم', false],
  ['נמל', 'ובנמל', true],
  ['בית ספר', 'לבית הספר', true],
  ['שלום', 'אבשלום', false],
])('the word %j in the title %j: %s', ([words, title, isMatch]) => {
  expect(keep({ words })(recordOf({ title })) !== null).toBe(isMatch);
  // A long list is searched in another way.
  expect(matches({ words: [...Array(20).fill('zzzzz'), words] }, recordOf({ title }).value)).toBe(isMatch);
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
  [{ words: 'US', caseSensitive: true }, { title: 'US ports' }, true],
  [{ words: 'US', caseSensitive: true }, { title: 'Tell us' }, false],
  [{ title: 'Nestle*', caseSensitive: true }, { title: 'Nestlés' }, true],
  [{ pattern: 'US', caseSensitive: true }, { title: 'us' }, false],
  [{ title: { pattern: 'US', flags: 'i' }, caseSensitive: true }, { title: 'us' }, true],
  [{ category: 'IT', caseSensitive: true }, { categories: ['it'] }, false],
  [{ category: 'economie' }, { categories: ['Économie'] }, true],
  [{ category: 'sport*' }, { categories: ['Sports'] }, true],
  [{ category: 'life' }, { categories: ['sea life', 'wildlife'] }, false],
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
])('%j on %j: %s', ([rules, fields, isMatch]) => {
  const record = recordOf(fields);
  const stored = JSON.parse(JSON.stringify(rules));
  expect(keep(rules)(record)).toBe(isMatch ? record : null);
  expect(matches(rules, record.value)).toBe(isMatch);
  expect(fromSpec({ drop: stored })(record)).toBe(isMatch ? null : record);
});

test.for([
  ['\\bпаром\\b', 'Паром ушёл', true],
  ['\\bпаром', 'Электропаром', false],
  ['\\b(?:caf|x)\\b', 'café', false],
  ['\\Bпаром', 'Электропаром', true],
  ['\\bAI\\b', '生成AIの未来', true],
  ['\\b東京\\b', '今日の東京は', true],
  ['^\\w+$', 'भारत', true],
  ['^[\\w-]+$', 'Санкт-Петербург', true],
  ['\\W', 'ёж', false],
  ['[\\W\\d]', 'ёж', false],
  ['^[^\\W\\d]+$', 'ёж', true],
  ['[^\\W\\d]', '1 2', false],
  ['\\\\b', 'a\\b', true],
  ['COVID-19 tests', 'COVID\u201119\u00a0tests', true],
  ['a\u2013b\\u00a0c', 'a-b c', true],
  ['a[\\u2010-\\u2015]b', 'a\u2013b', true],
  ['[a\u2013z]', 'm', false],
  ['[\\u00a0-\\uffff]', 'a b', false],
  ['café', 'cafe\u0301', true],
])('the pattern %j in the title %j: %s', ([pattern, title, isMatch]) => {
  expect(matches({ pattern }, recordOf({ title }).value)).toBe(isMatch);
});

test('on ASCII a pattern means what it does in JavaScript', () => {
  const atoms = String.raw`a b? 1 _ \b \B \w \W+ [\w.] [^\w] [\W_] [^\Wa] [+-] [\b] - \. (?:a|\b) | ^ $`.split(' ');
  const source = fc.array(fc.constantFrom(...atoms), { minLength: 1, maxLength: 4 }).map((each) => each.join(''));
  const property = fc.property(source, fc.array(fc.stringMatching(/^[ab1_ .-]{1,5}$/)), (pattern, titles) => {
    const found = titles.filter((title) => matches({ title: { pattern } }, recordOf({ title }).value));
    expect(found).toEqual(titles.filter((title) => new RegExp(pattern, 'iu').test(title)));
  });
  fc.assert(property, seeded);
});

test('matches sees a change to the rules, and checks them', () => {
  const rule = { words: ['pier'] };
  const { value } = recordOf({ title: 'Ferry' });
  expect(matches(rule, value)).toBe(false);
  rule.words.push('ferry');
  expect(matches(rule, value)).toBe(true);
  expect(() => matches({ titel: 'a' }, value)).toThrow(/titel: unknown option/);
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

test.for([
  [{ pattern: '^(a+)+$' }, `${'a'.repeat(100)}!`],
  [{ words: '*á*' }, `${'A'.repeat(60_000)}b`],
  [{ words: '*a* b' }, 'a'.repeat(60_000)],
])('a search for %j that cannot finish neither keeps, drops nor routes', ([rule, title]) => {
  const record = recordOf({ title });
  const { blockingMs } = LIMITS;
  onTestFinished(() => void Object.assign(LIMITS, { blockingMs }));
  LIMITS.blockingMs = 100;
  const uses = [keep(rule), drop(rule), route({ ...rule, topic: 'private' }), ({ value }) => matches(rule, value)];
  for (const use of uses) expect(() => use(record)).toThrow(expect.objectContaining({ code: 'invalid' }));
  expect(uses[0](recordOf({ title: 'b' }))).toBeNull();
});

test('a word is found at the end of long and deeply nested HTML', () => {
  expect(drop({ words: 'ferry' })(recordOf(html(`${'<div>'.repeat(20_000)}ferry`)))).toBeNull();
});

test.for([
  [{ keep: {} }, 'keep: must have a condition'],
  [{ keep: { words: undefined } }, 'keep: must have a condition'],
  [{ keep: { caseSensitive: true } }, 'keep: must have a condition'],
  [{ keep: [] }, 'keep: must not be an empty list'],
  [{ keep: 'kafka' }, 'keep: must be an object or a list (got a string)'],
  [{ drop: [{ words: 'a' }, { titel: 'a' }] }, 'drop[1].titel: unknown option'],
  [{ drop: { words: ['a', ' \u00ad'] } }, 'drop.words[1]: must not be blank'],
  [{ drop: { pattern: '(' } }, 'drop.pattern: is not a regular expression: Unterminated group'],
  [{ drop: { title: /a/ } }, 'drop.title.pattern: must be a regular expression written as a string'],
  [{ drop: { title: { pattern: 'a', flags: 'g' } } }, 'drop.title.flags: may hold only'],
  [{ drop: { language: 'English' } }, 'drop.language: must be a tag'],
  [{ drop: { labels: {} } }, 'drop.labels: must name a label'],
  [{ drop: { olderThanMs: '7d' } }, 'drop.olderThanMs: must be a number above 0 (got a string)'],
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

test.for([
  ['vaccine', 'The vaccine<sup><a href="#n">2</a></sup> works', true],
  ['COVID-19', '<i>COVID-19</i><SUP class="note">3,4</SUP>', true],
  ['106', '10<sup>6</sup> litres', false],
  ['km2', '5 km<sup>2</sup>', true],
  ['21st', 'The 21<sup>st</sup>', true],
  ['東京都', '<ruby>東京<rp>(</rp><rt>とうきょう</rt><rp>)</rp></ruby>都', true],
])('what is raised above the line neither splits nor lengthens a word: %s in %s', ([words, content, expected]) => {
  expect(matches({ words }, recordOf({ content, contentType: 'html' }).value)).toBe(expected);
});
