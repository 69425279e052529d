// The rules of docs/delivery.md, one row for each member of a kind. Every row runs on one source, and again with a
// restart before each poll.
import { describe, expect, test, vi } from 'vitest';
import { older, rig, setClock } from '../core/rig.js';
import { feedOf, rss } from '../support/feeds.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const NOW = Date.UTC(2026, 5, 1, 12, 0, 30);
const dateOf = (day) => new Date(Date.UTC(2026, 2, day)).toISOString();
const tag = (name, text) => (text === undefined ? '' : `<${name}><![CDATA[${text}]]></${name}>`);

function post({ title, guid, link, text, on, more = '' }) {
  const id = guid === undefined ? '' : `<guid isPermaLink="false">${guid}</guid>`;
  const date = typeof on === 'number' ? dateOf(on) : on;
  return `<item>${id}${tag('title', title)}${tag('link', link)}${tag('description', text)}${tag('pubDate', date)}${more}</item>`;
}

/** A feed of the numbered posts. `changes` lays fields over single ones. */
const posts =
  (fields) =>
  (numbers, changes = {}, head = '') =>
    rss(head + numbers.map((n) => post({ title: `${n}`, ...fields(n), ...changes[n] })).join(''));

const one = (fields) => rss(post({ guid: 'a', title: 'a', ...fields }));
const entries = (...list) =>
  `<feed xmlns="http://www.w3.org/2005/Atom"><title>Log</title>${list
    .map(
      ([id, title, day, text]) =>
        `<entry>${tag('id', id)}${tag('title', title)}${tag('summary', text)}${tag('updated', dateOf(day))}</entry>`,
    )
    .join('')}</feed>`;

/**
 * Each step is `[document, changes, milliseconds later]`, where `'+1 ~2'` stands for a new item with the title 1 and an
 * update with the title 2, and `'gap'` for that event. `check` gets the rig, and the feed's last `status`.
 */
function row(name, steps, { config, check, routes } = {}) {
  test(name, async () => {
    for (const restarts of [false, true]) {
      setClock(NOW);
      const site = await rig({ ...routes }, config);
      let source;
      const seen = [];
      for (const [document, , laterMs = 0] of steps) {
        if (restarts || !source) source = await Promise.resolve(source?.stop()).then(() => site.open());
        vi.setSystemTime(Date.now() + laterMs);
        site.routes['/feed'] = document;
        const [records, gaps] = [site.sink.records.length, site.events.gap.length];
        expect((await source.pollOnce())[0].error).toBeUndefined();
        const changes = site.sink.records
          .slice(records)
          .map(({ headers, value }) => (headers['rss.change'] === 'new' ? '+' : '~') + value.title);
        seen.push([...changes, ...site.events.gap.slice(gaps).map(() => 'gap')].join(' '));
      }
      expect(seen).toEqual(steps.map(([, changes = '']) => changes));
      const [status] = source.status().feeds;
      await source.stop();
      check?.({ ...site, status });
    }
  });
}

/** Serves the document with an ETag of its own, and answers 304 to that. */
const tagged = (body) => (request) => {
  const etag = `"${Buffer.from(body).toString('base64')}"`;
  return request.headers['if-none-match'] === etag ? { status: 304 } : { body, headers: { etag } };
};

const distinct = (values) => new Set(values).size;
/** Checks that there are so many items, each under one key. */
const keys = (count) => ({
  check: ({ sink: { records } }) => {
    const names = records.map(({ key, headers }) => [key, headers['rss.item']]);
    expect([names.map(([key]) => key), names.map(([, id]) => id), names.map(String)].map(distinct)).toEqual([
      count,
      count,
      count,
    ]);
  },
});
const items = (count) => ({
  check: ({ sink }) => expect(distinct(sink.records.map(({ headers }) => headers['rss.item']))).toBe(count),
});
const warnings = ({ events }) => events.warning.map(({ code }) => code);

describe('items that share an id', () => {
  const oneGuid = posts((n) => ({ guid: 'none', link: `https://example.org/${n}`, on: n }));
  const oneLink = posts((n) => ({ link: 'https://example.org/', on: n }));
  const byTitle = posts(() => ({ guid: 'none' }));
  const byQuery = posts((n) => ({ guid: 'none', title: 'x', link: `https://example.org/?n=${n}` }));

  for (const [name, feed] of Object.entries({ oneGuid, oneLink, byTitle })) {
    row(
      `${name}: from a later poll on`,
      [
        [feed([1]), '+1'],
        [feed([2, 1]), '+2'],
        [feed([2, 1], { 1: { text: 'x' } }), '~1'],
      ],
      keys(2),
    );
    row(
      `${name}: one at a time, once that is known`,
      [
        [feed([2, 1]), '+1 +2'],
        [feed([3]), '+3 gap'],
        [feed([4]), '+4 gap'],
      ],
      keys(4),
    );
    row(
      `${name}: one leaves and returns edited`,
      [
        [feed([2, 1]), '+1 +2'],
        [feed([3, 2]), '+3'],
        [feed([3, 2, 1], { 1: { text: 'x' } }), '~1'],
      ],
      keys(3),
    );
    row(
      `${name}: by id`,
      [
        [feed([2, 1]), '+1 +2'],
        [feed([3, 2], { 2: { text: 'x' } }), '+3'],
      ],
      { ...keys(3), config: { dedupe: 'id' } },
    );
  }
  row(
    'only the query of their links differs',
    [
      [byQuery([2, 1]), '+x +x'],
      [byQuery([3, 2]), '+x'],
    ],
    keys(3),
  );
  row(
    'only their text differs',
    [[rss(post({ guid: 1, title: 'x', text: 'b' }) + post({ guid: 1, title: 'x', text: 'a' })), '+x +x']],
    keys(2),
  );
  row(
    'a new title, where the link is its own',
    [
      [oneGuid([2, 1]), '+1 +2'],
      [oneGuid([2, 1], { 1: { title: 'x' } }), '~x'],
    ],
    keys(2),
  );
  row(
    'a new title, where the date is its own',
    [
      [oneLink([2, 1]), '+1 +2'],
      [oneLink([2, 1], { 1: { title: 'x' } }), '~x'],
    ],
    keys(2),
  );
  row(
    'the same words on another day',
    [
      [oneLink([2, 1]), '+1 +2'],
      [oneLink([9, 8], { 9: { title: '2' }, 8: { title: '1' } }), '+1 +2 gap'],
    ],
    keys(4),
  );
  const bare = posts((n) => ({ title: n % 2 ? 'Outage' : 'Restored', on: n }));
  row(
    'the same words on another day, with no link either',
    [
      [bare([2, 1]), '+Outage +Restored'],
      [bare([3, 2]), '+Outage'],
      [bare([4, 3]), '+Restored'],
    ],
    keys(4),
  );
  row(
    'the same words on another day, in Atom',
    [
      [entries(['x', 'b', 2], ['x', 'a', 1]), '+a +b'],
      [entries(['x', 'a', 3], ['x', 'b', 2]), '+a'],
    ],
    keys(3),
  );
  row(
    'an edit that moves an updated date',
    [
      [entries(['x', 'b', 2], ['x', 'a', 1]), '+a +b'],
      [entries(['x', 'a', 3, 'more'], ['x', 'b', 2]), '~a'],
    ],
    keys(2),
  );
  const built = (on) => posts(() => ({ link: 'https://example.org/', on }));
  row(
    "the same words in each day's edition",
    [
      [built(1)([3, 2, 1]), '+1 +2 +3'],
      [built(2)([3, 2, 1]), '+1 +2 +3 gap'],
    ],
    keys(6),
  );
  const stamped = () => oneLink([2, 1], { 1: { on: new Date().toISOString() }, 2: { on: new Date().toISOString() } });
  row('dated by each request', [
    [stamped, '+1 +2'],
    [stamped, '', HOUR],
  ]);
});

describe('rewritten ids', () => {
  const at = (site, dated = true) =>
    posts((n) => ({
      guid: `${site}/${n}`,
      link: `https://${site}/${n}`,
      text: `<a href="https://${site}/about">${n}</a><img src="/${n}.png">`,
      on: dated ? n : undefined,
    }));
  const [before, after] = [at('old.example'), at('new.example')];
  const guids = (prefix) => posts((n) => ({ guid: prefix + n, link: `https://example.org/${n}` }));
  const visit = (name, value, on) =>
    posts((n) => ({ link: `https://example.org/?t=${n}&${name}=${value}`, on: on && n }));

  row(
    'with the hosts in the text',
    [
      [before([2, 1]), '+1 +2'],
      [after([3, 2, 1]), '+3'],
      [before([2, 1])],
      [after([3, 2, 1], { 1: { text: 'x' } }), '~1'],
    ],
    items(3),
  );
  row(
    'together with edits',
    [
      [before([3, 2, 1]), '+1 +2 +3'],
      [after([3, 2, 1], { 1: { text: 'x' }, 2: { text: 'y' } }), '~1 ~2'],
    ],
    items(3),
  );
  row('of an item that had left', [[before([2, 1]), '+1 +2'], [before([2])], [after([2, 1])]]);
  row(
    'by id',
    [
      [before([2, 1]), '+1 +2'],
      [after([3, 2, 1]), '+3'],
    ],
    { config: { dedupe: 'id' } },
  );
  row(
    'with no dates',
    [
      [guids('a')([2, 1]), '+1 +2'],
      [guids('b')([3, 2, 1], { 1: { text: 'x' } }), '~1 +3'],
    ],
    items(3),
  );
  row('with no dates and other links, they are other items', [
    [at('a', false)([2, 1]), '+1 +2'],
    [at('b', false)([2, 1]), '+1 +2 gap'],
  ]);
  row(
    'alone and with other text, it is another item',
    [
      [one({ on: 1 }), '+a'],
      [one({ guid: 'b', on: 1, text: 'x' }), '+a gap'],
    ],
    keys(2),
  );
  const twins = posts((n) => ({ guid: n, title: 'Ping' }));
  row(
    'beside a twin that kept its id, it is another item',
    [
      [twins([2, 1]), '+Ping +Ping'],
      [twins([3, 2]), '+Ping'],
    ],
    keys(3),
  );
  row('a session in one undated link', [[visit('PHPSESSID', 1)([1]), '+1'], [visit('PHPSESSID', 2)([1])]]);
  row('a parameter of any name', [
    [visit('v', 1, true)([2, 1]), '+1 +2'],
    [visit('v', 2, true)([3, 2, 1]), '+3'],
  ]);
  row('a story number that is called sid', [
    [visit('sid', 1)([1]), '+1'],
    [visit('sid', 2)([1]), '+1 gap'],
  ]);
  const counted = (count) => visit('v', count, true)([2, 1], { 1: { text: count }, 2: { text: count } });
  row(
    'a session and a counter',
    [[counted(0), '+1 +2'], ...[1, 2, 3].map((n) => [counted(n), '~1 ~2']), [counted(4)], [counted(5), '~1 ~2', HOUR]],
    items(2),
  );

  test('sessions are not written to the store at every poll', async () => {
    let session = 0;
    const { open, saves } = await rig({ '/feed': () => visit('v', session++, true)([2, 1]) });
    const source = open();
    for (let polls = 0; polls < 10; polls++) await source.pollOnce();
    expect(saves).toHaveBeenCalledTimes(4);
  });
});

describe('an edit', () => {
  const audio = (url, length = 1) => ({ more: `<enclosure url="${url}" length="${length}"/>` });
  const filed = (...names) => ({ more: names.map((name) => tag('category', name)).join('') });
  for (const [name, before, after] of [
    ['a category', filed('x'), filed('x', 'y')],
    ['the path of a picture', { text: '<img src="/a.png">' }, { text: '<img src="/b.png">' }],
    [
      'the host of a link in the text',
      { text: '<a href="//a.example/">x</a>' },
      { text: '<a href="//b.example/">x</a>' },
    ],
    ['the host of its link', { link: 'https://a.example/' }, { link: 'https://b.example/' }],
    ['the length of its audio', audio('https://a.example/a.mp3'), audio('https://a.example/a.mp3', 2)],
    ['a space between words', { text: '<p>now here</p>' }, { text: '<p>nowhere</p>' }],
    ['its text, with an earlier date', { text: 'x', on: 2 }, { text: 'y', on: 1 }],
  ]) {
    row(
      `is a change of ${name}`,
      [
        [one(before), '+a'],
        [one(after), '~a'],
      ],
      keys(1),
    );
  }
  for (const [name, before, after] of [
    ['the order of categories', filed('x', 'y'), filed('y', 'x')],
    [
      'markup',
      { text: '<p class="a">x &amp; y</p><p>z</p>' },
      { text: '<div>x &#38; <b>y</b></div>\n<!-- 1 --><p>z</p>' },
    ],
    ['a script', { text: 'x<script>a(1)</script>' }, { text: 'x<script>a(2)</script>' }],
    [
      'queries in the text',
      { text: '<img src="a?1" srcset="a?1 1x, b?1 2x">' },
      { text: '<img src="a?2" srcset="a?2 1x, b?2 2x">' },
    ],
    [
      'the path of a tracking pixel',
      { text: 'x<img src="/1" width=1 height=1>' },
      { text: 'x<img src="/2" width=1 height=1>' },
    ],
    ['the query of its link', { link: 'https://a.example/?a' }, { link: 'https://a.example/?b' }],
    ['its comments', { more: tag('comments', '/1') }, { more: tag('comments', '/2') }],
  ]) {
    row(`is no change of ${name}`, [[one(before), '+a'], [one(after)]]);
  }
});

describe('an earlier version', () => {
  const [a, b, c, d] = [...'abcd'].map((title) => one({ title }));
  const fingerprints = (count) => ({
    check: ({ sink }) => expect(distinct(sink.records.map(({ headers }) => headers['rss.fingerprint']))).toBe(count),
  });

  row(
    'is sent once it has stood for an hour, also behind 304s',
    [
      [tagged(a), '+a'],
      [tagged(b), '~b'],
      [tagged(a), '', HOUR],
      [tagged(a), '', 58 * MINUTE],
      [tagged(a), '~a', 2 * MINUTE],
    ],
    {
      check: (site) =>
        expect([warnings(site), site.requests.map(({ headers }) => 'if-none-match' in headers)]).toEqual([
          [],
          [false, true, true, true, false],
        ]),
    },
  );
  row('must stand without a break', [[a, '+a'], [b, '~b'], [a], [b, '', 40 * MINUTE], [a], [a, '', 40 * MINUTE]]);
  row('may be three versions back', [[a, '+a'], [b, '~b'], [c, '~c'], [d, '~d'], [a], [b], [c], [d]]);
  row(
    'has a fingerprint of its own each time',
    [[a, '+a'], [b, '~b'], [a], [a, '~a', HOUR], [b], [b, '~b', HOUR], [a], [a, '~a', HOUR]],
    fingerprints(5),
  );
  row('may differ in its link alone', [
    [one({ link: '/1' }), '+a'],
    [one({ link: '/2' }), '~a'],
    [one({ link: '/1' })],
    [one({ link: '/2' })],
  ]);
  row('is known by its date if it was never seen', [
    [entries(['x', 'a', 1]), '+a'],
    [entries(['x', 'c', 3]), '~c'],
    [entries(['x', 'b', 2])],
    [entries(['x', 'c', 3])],
  ]);
  row(
    'is never sent again by a function',
    [
      [a, '+a'],
      [b, '~b'],
      [c, '~c'],
      [d, '~d'],
      [one({ title: 'e' }), '~e'],
      [a],
      [a, '', 2 * HOUR],
      [one({ guid: 'other', title: 'b' }), 'gap'],
    ],
    {
      config: { dedupe: ({ title }) => title },
    },
  );

  const votes = (count, more) => tagged(one({ text: `${count} votes`, ...more }));
  const three = [[votes(0), '+a'], ...[1, 2, 3].map((count) => [votes(count), '~a', MINUTE])];
  describe('a restless item', () => {
    row(
      'is sent once an hour, and a version that stands after five minutes, also behind 304s',
      [
        ...three,
        [votes(4), '', MINUTE],
        [votes(5), '~a', HOUR],
        [votes(6), '', MINUTE],
        [votes(7), '', 10 * MINUTE],
        [votes(7), '', 4 * MINUTE],
        [votes(7), '~a', MINUTE],
        [votes(8), '', MINUTE],
        [votes(8), '~a', 5 * MINUTE],
        [votes(8), '', HOUR],
      ],
      {
        check: ({ events }) =>
          expect(events.warning).toMatchObject([
            { code: 'restless', message: expect.stringContaining('its content,') },
          ]),
      },
    );
    test('causes no write while it keeps changing', async () => {
      setClock(NOW);
      const { open, routes, saves } = await rig();
      const source = open();
      for (let count = 0; count < 12; count++) {
        if (count === 5) saves.mockClear();
        routes['/feed'] = votes(count);
        vi.setSystemTime(Date.now() + MINUTE);
        await source.pollOnce();
      }
      expect(saves).not.toHaveBeenCalled();
    });
    row('shows in status()', [...three, [votes(4)]], {
      check: ({ status }) => expect(status).toMatchObject({ items: 1, skipped: 0, heldBack: 1, habits: ['restless'] }),
    });
    row('sends new audio at once', [...three, [votes(4)], [votes(5, { more: '<enclosure url="/a.mp3"/>' }), '~a']]);
    row('calms down', [
      ...three,
      [votes(4), '~a', 2 * HOUR],
      [votes(5), '~a', MINUTE],
      [votes(6), '~a', MINUTE],
      [votes(7), '', MINUTE],
    ]);
    row('is not one that is edited every 40 minutes', [
      [votes(0), '+a'],
      ...[1, 2, 3, 4, 5].map((count) => [votes(count), '~a', 40 * MINUTE]),
    ]);
  });
});

describe('a pinned item', () => {
  for (const dated of [true, false]) {
    for (const oldestFirst of [false, true]) {
      const feed = posts((n) => ({ guid: n, on: dated ? n : undefined }));
      for (const [pins, place] of [
        [1, 0],
        [1, 1],
        [1, 3],
        [3, 0],
        [3, 2],
        [5, 0],
        [5, 3],
      ]) {
        const page = (newest, head, pinned = pins) => {
          const rolling = [newest, newest - 1, newest - 2];
          const numbers = (oldestFirst ? rolling.reverse() : rolling).toSpliced(
            place,
            0,
            ...[1, 2, 3, 4, 5].slice(0, pinned),
          );
          return feed(numbers, {}, head);
        };
        test(`${pins} at place ${place}, dated ${dated}, oldest first ${oldestFirst}`, async () => {
          const { poll, events, routes, requests } = await rig({ '/2': feed([10, 11]) });
          await poll(page(12));
          expect((await poll(page(14, older('/2')))).sort()).toEqual(['13', '14']);
          // With no dates, a last item that is now on top may have been pinned there, which an older page can tell.
          if (dated || !oldestFirst) expect(requests).toHaveLength(2);
          Object.assign(routes, { '/2': page(18, older('/3'), 0), '/3': page(15, older('/4'), 0) });
          expect((await poll(page(21, older('/2')))).sort()).toEqual(['15', '16', '17', '18', '19', '20', '21']);
          expect(events.gap).toEqual([]);
          await poll(page(27));
          expect(events.gap).toHaveLength(1);
        });
      }
    }
  }
  const dated = posts((n) => ({ guid: n, on: n }));
  row(
    'that is dated later than the missed items',
    [
      [dated([30, 3, 2]), '+2 +3 +30'],
      [dated([30, 9, 8], {}, older('/2')), '+4 +5 +6 +7 +8 +9'],
    ],
    {
      routes: { '/2': dated([7, 6], {}, older('/3')), '/3': dated([5, 4, 3]) },
    },
  );
  row(
    'that is one of several around a single other item',
    [
      [dated([1, 2, 5]), '+1 +2 +5'],
      [dated([1, 2, 8], {}, older('/2')), '+6 +7 +8'],
    ],
    { routes: { '/2': dated([7, 6, 5]) } },
  );
  const undatedPin = { 1: { on: undefined } };
  row(
    'that has no date, and moves along as if it rolled',
    [
      [dated([1, 5, 4], undatedPin), '+4 +5 +1'],
      [dated([9, 8, 1], undatedPin, older('/2')), '+6 +7 +8 +9'],
    ],
    { routes: { '/2': dated([7, 6, 5]) } },
  );
  row('that moves from the top to the end', [
    [dated([1, 5, 4]), '+1 +4 +5'],
    [dated([9, 8, 1]), '+8 +9 gap'],
  ]);
  row(
    'that ends an older page',
    [
      [dated([5, 4, 1]), '+1 +4 +5'],
      [dated([9, 8], {}, older('/2')), '+6 +7 +8 +9'],
    ],
    {
      routes: { '/2': dated([7, 1], {}, older('/3')), '/3': dated([6, 5]) },
    },
  );
  row('that was the last of the document before, with no dates', [
    [feedOf('cba'), '+a +b +c'],
    [feedOf('dcb'), '+d'],
    [feedOf('bzy'), '+y +z gap'],
  ]);
  row('that had left, with no dates', [
    [feedOf('cba'), '+a +b +c'],
    [feedOf('dcb'), '+d'],
    [feedOf('zya'), '+y +z gap'],
  ]);
  row('is not one below a deleted item', [
    [feedOf('cba'), '+a +b +c'],
    [feedOf('dba'), '+d'],
  ]);
  row('is not one in a ranked list', [
    [feedOf('abcdefg'), '+g +f +e +d +c +b +a'],
    [feedOf('bxadyge'), '+y +x'],
  ]);
});

describe('a feed that replaces all its items', () => {
  const config = { pollIntervalMs: HOUR };
  const habits = (wanted) => ({ config, check: ({ status }) => expect(status.habits).toEqual(wanted) });
  const step = (ids, changes, laterMs = HOUR) => [feedOf(ids), changes, laterMs];
  const batch = ([b, a], gap = '') => [step([b, a], `+${a} +${b}${gap}`), step([b, a], '')];
  const learnt = [...batch('ba'), ...['dc', 'fe', 'hg'].flatMap((ids) => batch(ids, ' gap'))];
  row('has no gap after three batches', [...learnt, ...batch('ji'), ...batch('lk')], habits(['batches']));
  row(
    'is seen to stand still by its 304s',
    [...learnt, ...batch('ji')].map(([body, ...rest]) => [tagged(body), ...rest]),
    habits(['batches']),
  );
  row('may be empty in between', [...learnt, step('', ''), step('', ''), ...batch('ji')], { config });
  row('has a gap after missed polls', [...learnt, step('ji', '+i +j gap', 3 * HOUR), step('ji'), ...batch('lk')], {
    config,
  });
  row('has a gap after a missed run of its schedule', [...learnt, ...batch('ji'), step('lk', '+k +l gap', 2 * HOUR)], {
    config: { schedule: '0 * * * *' },
  });
  row('has a gap if it did not stand still', [...learnt, step('ji', '+i +j'), step('lk', '+k +l gap')], { config });
  row('has gaps again once it rolls', [...learnt, step('ih', '+i'), step('ih'), ...batch('lk', ' gap')], { config });
  row(
    'at every poll has no such habit',
    [step('ba', '+a +b'), ...['dc', 'fe', 'hg', 'ji', 'lk'].map(([b, a]) => step([b, a], `+${a} +${b} gap`))],
    habits([]),
  );
});

describe('an item that is corrected while it moves to an older page is new once', () => {
  for (const dated of [true, false]) {
    const feed = posts((n) => ({
      guid: n,
      link: `https://example.org/${n}`,
      text: `Text ${n}`,
      on: dated ? n : undefined,
    }));
    for (const [fields, draft] of Object.entries({
      title: { title: 'Typo' },
      text: { text: 'Typo' },
      'title and text': { title: 'Typo', text: 'Typo' },
      ...(dated && { 'title and link': { title: 'Typo', link: 'https://example.org/typo' } }),
    })) {
      for (const typo of [7, 5]) {
        test(`${fields} of item ${typo}, dated ${dated}`, async () => {
          const { poll, sink } = await rig({
            '/2': feed([7, 6, 5], typo === 5 ? { 5: draft } : {}, older('/3')),
            '/3': feed([5, 4, 3, 2]),
          });
          await poll(feed([3, 2, 1]));
          expect(await poll(feed([9, 8, 7], typo === 7 ? { 7: draft } : {}, older('/2')))).toEqual([...'456789']);
          expect(JSON.stringify(sink.records)).not.toMatch(/typo/i);
        });
      }
    }
  }
  const feed = posts((n) => ({ guid: n, on: n, text: 'Text' }));
  const edited = tagged(feed([6, 5], { 5: { text: 'Edited' } }, older('/2')));
  row(
    'and a stale older page hides no edit',
    [
      [feed([3, 2]), '+2 +3'],
      [edited, '+4 +5 +6'],
      [edited, '~5'],
    ],
    {
      routes: { '/2': feed([5, 4, 3]) },
    },
  );
});

describe('validators', () => {
  const stuck = (name, value, body) => (request) =>
    request.headers['if-none-match'] || request.headers['if-modified-since']
      ? { status: 304 }
      : { body, headers: { [name]: value } };
  const conditional = (wanted) => ({
    check: (site) =>
      expect([site.requests.map(({ headers }) => 'if-none-match' in headers), warnings(site)]).toEqual([wanted, []]),
  });
  const future = new Date(NOW + 48 * HOUR).toUTCString();
  const today = new Date(NOW).toUTCString();

  row('a Last-Modified in the future is not sent back', [
    [stuck('last-modified', future, feedOf('a')), '+a'],
    [stuck('last-modified', future, feedOf('ba')), '+b'],
  ]);
  row(
    'a Last-Modified that never changes is given up',
    [['a', '+a'], ['ba'], ['ba', '+b', 24 * HOUR], ['cba', '+c']].map(([ids, ...rest]) => [
      stuck('last-modified', today, feedOf(ids)),
      ...rest,
    ]),
    {
      check: (site) => expect(warnings(site)).toEqual(['validators']),
    },
  );
  const quiet = stuck('etag', '"1"', feedOf('a'));
  row(
    'a quiet feed is fetched whole once a day',
    [[quiet, '+a'], ...[23, 2, 1, 24].map((hours) => [quiet, '', hours * HOUR])],
    conditional([false, true, false, true, false]),
  );

  test('they belong to the credentials that earned them', async () => {
    const { poll, requests } = await rig({ '/feed': quiet });
    for (const token of ['one', 'one', 'two']) await poll(undefined, { http: { auth: { type: 'bearer', token } } });
    expect(requests.map(({ headers }) => 'if-none-match' in headers)).toEqual([false, true, false]);
  });
});

test('status() tells an empty feed, one whose items are all skipped and a quiet one apart, also after a restart', async () => {
  const quiet = { body: one({ link: 'https://example.org/a' }), headers: { etag: '"1"' } };
  const { open, url } = await rig({
    '/empty': feedOf(''),
    '/skipped': feedOf('ba'),
    '/quiet': ({ headers }) => (headers['if-none-match'] ? { status: 304 } : quiet),
  });
  for (const lastHttpStatus of [200, 304]) {
    const source = open({ feeds: ['/empty', '/skipped', '/quiet'].map((path) => url(path)), incomplete: 'skip' });
    await source.pollOnce();
    expect(source.status().feeds).toMatchObject([
      { items: 0, sent: 0, skipped: 0, heldBack: 0, lastHttpStatus: 200, habits: [] },
      { items: 2, sent: 0, skipped: 2, heldBack: 0, lastHttpStatus: 200, habits: [] },
      { items: 1, sent: 1, skipped: 0, heldBack: 0, lastHttpStatus, habits: [] },
    ]);
    await source.stop();
  }
});

describe('status() shows', () => {
  const shows = (wanted) => ({ check: ({ status }) => expect(status).toMatchObject(wanted) });
  const dated = (guid) => posts((n) => ({ guid: guid(n), on: n }));
  const [sound, renamed, shared] = [(n) => n, (n) => `new-${n}`, () => 'none'].map(dated);
  const old = { body: sound([2]), headers: { 'last-modified': new Date(0).toUTCString() } };
  const stuck = (ids) => ({ body: feedOf(ids), headers: { etag: '"1"' } });
  row('a feed that has emptied', [[feedOf('a'), '+a'], [feedOf('')]], shows({ items: 0, sent: 1 }));
  for (const [habit, steps] of Object.entries({
    'shared-ids': [[shared([2, 1]), '+1 +2']],
    'rewritten-ids': [[sound([1]), '+1'], [renamed([1])]],
    'old-versions': [[one({}), '+a'], [one({ text: 'x' }), '~a'], [one({})]],
    pinned: [
      [sound([1, 3, 2]), '+1 +2 +3'],
      [sound([1, 4, 3]), '+4'],
    ],
    'wrong-last-modified': [[old, '+2']],
    'stuck-validators': [
      [stuck('a'), '+a'],
      [stuck('ba'), '+b', 25 * HOUR],
    ],
  })) {
    row(`the habit ${habit}`, steps, shows({ habits: [habit] }));
  }
});
