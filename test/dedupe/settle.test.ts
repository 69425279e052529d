// The states that delivery stores between commits, and changes that arrive from a former owner of the feed.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { resolveConfig } from '../../src/config/resolve.js';
import {
  encodeState,
  mergeChanges,
  NO_STATE,
  settle,
  startingState,
  summaryOf,
  validatorsFor,
} from '../../src/dedupe/index.js';
import { nameOf } from '../../src/dedupe/names.js';
import { markSelected, Search } from '../../src/dedupe/resend.js';
import { decodeState } from '../../src/legacy/index.js';
import { dedupeDocument } from '../../src/poll/dedupe-document.js';
import { FeedDocument } from '../../src/poll/feed-document.js';
import { decodeHandOver, encodeHandOver } from '../../src/poll/hand-over-format.js';
import { runAtOnce } from '../../src/runtime/slices.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { older, setClock } from '../core/rig.js';
import { feedOf, item, rss } from '../support/feeds.js';
import { runs } from '../support/runs.js';
import { HOUR, MINUTE, Publisher, truthOf } from './publisher.js';

const URL = 'https://example.org/feed';
const stored = (state) => decodeState(encodeState(state), URL);
const viaJson = (changes) => JSON.parse(JSON.stringify(changes));
const named = (changes) => changes.map(({ kind, value }) => (kind === 'new' ? '+' : '~') + value.title).join(' ');
const withUnsent = (state, remaining) => runAtOnce(settle(state, [], remaining, Date.now())).stored;
const skipped = (change) => ({ change, result: 'skipped' });
const withSkipped = (state, changes) => runAtOnce(settle(state, changes.map(skipped), [], Date.now())).state;
const titled = (title, id = 'a') => rss(item(id, `<title>${title}</title>`));

/** One owner of a feed, which reads documents into its state. `pages` gives the body at an older page's URL. */
function owner(state = NO_STATE, options = {}) {
  const adapters = { sink: createMemorySink(), offsetStore: createMemoryOffsetStore() };
  const [feed] = resolveConfig({ feeds: [URL], ...adapters, ...options }).feeds;
  const replyOf = (text, servedUrl) => ({
    status: 200,
    body: Buffer.from(text),
    servedUrl,
    validators: { etag: `"${text.length}"` },
  });
  return {
    state,
    gaps: 0,
    async poll(document, pages) {
      const reply = replyOf(document, URL);
      const fetchPage = async (url) => replyOf(pages(url), url);
      const context = { feed, format: 'json', signal: new AbortController().signal };
      const input = { state: this.state, conditional: true, unwrittenSince: Infinity };
      const result = await dedupeDocument(new FeedDocument(reply, context, undefined, fetchPage), input);
      this.state = result.state;
      if (result.gap) this.gaps++;
      return result.changes;
    },
    /** Resends all items of an older page. */
    async resend(page) {
      const context = { feed, format: 'json', signal: new AbortController().signal };
      const { items } = await new FeedDocument(replyOf(page, URL), context).read();
      const search = runAtOnce(Search.open(this.state, { names: items.map(({ detail }) => nameOf(detail.stableId)) }));
      const options = { settings: feed.settings, now: Date.now(), isWaiting: () => false };
      const marked = runAtOnce(markSelected(this.state, search, { present: [], older: items }, options));
      this.state = marked.state;
      return this.late(marked.changes);
    },
    late(changes) {
      const result = runAtOnce(mergeChanges(this.state, viaJson(changes), feed.settings, Date.now()));
      this.state = stored(result.state);
      return [...result.changes.values()];
    },
  };
}

describe('a state with changes remaining', () => {
  test.each(['content', 'id', ({ title }) => title])('leaves the rest to be found again, by %s', async (dedupe) => {
    const first = owner(NO_STATE, { dedupe });
    const changes = await first.poll(feedOf('cba'));
    const state = stored(withUnsent(first.state, changes.slice(1)));
    expect(validatorsFor(state, Date.now())).toBeUndefined();
    const again = await owner(state, { dedupe }).poll(feedOf('cba'));
    expect(again.map(({ origin, ...record }) => record)).toEqual(
      changes.slice(1).map(({ origin, ...record }) => record),
    );
  });

  test('takes an item back to the version before its first unsent one', async () => {
    const first = owner();
    const changes = [];
    for (const title of 'xyz') changes.push(...(await first.poll(titled(title))));
    const after = async (written, title) =>
      named(await owner(withUnsent(first.state, changes.slice(written))).poll(titled(title)));
    expect([await after(0, 'z'), await after(1, 'z'), await after(1, 'x'), await after(2, 'y')]).toEqual([
      '+z',
      '~z',
      '',
      '',
    ]);
  });

  test('has a gap tell of an unsent item that cannot be had any more, once', async () => {
    const first = owner();
    await first.poll(feedOf('pa'));
    const unsent = [...(await first.poll(feedOf('pba'))), ...(await first.poll(feedOf('pc')))];
    const next = owner(withUnsent(first.state, unsent));
    expect([named(await next.poll(feedOf('pc'))), named(await next.poll(feedOf('pc'))), next.gaps]).toEqual([
      '+c',
      '',
      1,
    ]);
    expect(named(await next.poll(feedOf('pcb')))).toBe('+b');
  });

  test('finds an unsent edit on an older page', async () => {
    const first = owner();
    await first.poll(feedOf('ba'));
    const edited = item('a', '<title>edited</title>');
    const unsent = [...(await first.poll(rss(item('b') + edited))), ...(await first.poll(feedOf('cb')))];
    const next = owner(withUnsent(first.state, unsent));
    const changes = await next.poll(feedOf('cb', older('/2')), () => rss(edited + item('before')));
    expect([named(changes), next.gaps]).toEqual(['~edited +c', 0]);
  });
});

describe('a state with a skipped change', () => {
  const skip = (source, changes) => {
    source.state = stored(withSkipped(source.state, changes));
  };

  test.each(['content', 'id'])('does not try that version again, and the next is new, by %s', async (dedupe) => {
    const source = owner(NO_STATE, { dedupe });
    skip(source, await source.poll(titled('long')));
    expect([named(await source.poll(titled('long'))), summaryOf(source.state).skipped]).toEqual(['', 1]);
    skip(source, await source.poll(titled('longer')));
    expect([named(await source.poll(titled('short'))), summaryOf(source.state).skipped]).toEqual(['+short', 0]);
  });

  test('by id, sends the version that was passed over while the skipped one waited', async () => {
    const source = owner(NO_STATE, { dedupe: 'id' });
    const waiting = await source.poll(titled('long'));
    await source.poll(titled('short'));
    skip(source, waiting);
    expect([validatorsFor(source.state, Date.now()), named(await source.poll(titled('short')))]).toEqual([
      undefined,
      '+short',
    ]);
  });

  test('after a skipped edit, the version that was written is not sent again and another is an update', async () => {
    setClock('2026-03-01');
    const source = owner();
    await source.poll(titled('first'));
    skip(source, await source.poll(titled('long')));
    await source.poll(titled('first'));
    setClock('2026-03-02');
    expect([named(await source.poll(titled('first'))), named(await source.poll(titled('short')))]).toEqual([
      '',
      '~short',
    ]);
  });
});

describe('a merge', () => {
  /** The changes that a former owner found after the document `shared`, and a new owner of the same state. */
  async function handOver(shared, documents, options) {
    const former = owner(NO_STATE, options);
    await former.poll(shared);
    const next = owner(former.state, options);
    const late = [];
    for (const document of documents) late.push(...(await former.poll(document)));
    return { next, late };
  }

  test.each(['content', 'id', ({ title }) => title])(
    'sends what the state has not seen, once, by %s',
    async (dedupe) => {
      const { next, late } = await handOver(feedOf('a'), [feedOf('ba'), feedOf('cb'), feedOf('dc')], { dedupe });
      await next.poll(feedOf('ed'));
      expect([named(next.late(late)), named(next.late(late)), named(await next.poll(feedOf('edcb')))]).toEqual([
        '+b +c',
        '',
        '',
      ]);
    },
  );

  test('sends the versions that follow the state, and none over a newer one', async () => {
    const behind = await handOver(titled('x'), [titled('y'), titled('z')]);
    expect([named(behind.next.late(behind.late)), named(behind.next.late(behind.late))]).toEqual(['~y ~z', '']);
    expect(named(await behind.next.poll(titled('z')))).toBe('');
    const ahead = await handOver(titled('x'), [titled('y')]);
    await ahead.next.poll(titled('z'));
    expect(named(ahead.next.late(ahead.late))).toBe('');
  });

  test('gives an item a key of its own if the state has seen its id shared', async () => {
    const { next, late } = await handOver(feedOf('p'), [rss(item('none', '<title>x</title>') + item('p'))]);
    const known = await next.poll(rss(item('none', '<title>z</title>') + item('none', '<title>y</title>')));
    const changes = next.late(late);
    expect([named(changes), new Set([...known, ...changes].map(({ key }) => key)).size]).toEqual(['+x', 3]);
  });
});

test('startingState overrides startFrom for one read', async () => {
  const source = owner(stored(startingState('new')));
  expect([named(await source.poll(feedOf('a'))), named(await source.poll(feedOf('ba')))]).toEqual(['', '+b']);
  expect(named(await owner(stored(startingState('current')), { startFrom: 'new' }).poll(feedOf('a')))).toBe('+a');
});

test('any prefix of an outage, a crash and late changes deliver each item as new once, in its last version', async () => {
  const outage = fc.record({
    seed: fc.nat(),
    polls: fc.integer({ min: 1, max: 5 }),
    share: fc.nat(10),
    late: fc.nat(2),
  });
  await fc.assert(
    fc.asyncProperty(outage, async ({ seed, polls, share, late }) => {
      let now = Date.UTC(2026, 2, 1);
      const habits = {
        paged: true,
        stuckEtag: false,
        staleCache: false,
        rewrites: undefined,
        edits: ['full', 'audio', 'undo'],
        counter: false,
      };
      const publisher = new Publisher(seed, now, habits);
      const page = (url) => publisher.answer({ url, headers: {} }).body;
      function poll(source, ms, quiet) {
        publisher.advance(now, now + ms, quiet);
        now += ms;
        setClock(now);
        return source.poll(page(URL), page);
      }
      const former = owner();
      const written = await poll(former, MINUTE, true);
      const queued = [];
      for (let count = 0; count < polls; count++) queued.push(...(await poll(former, 10 * MINUTE)));
      written.push(...queued.splice(0, Math.floor((queued.length * share) / 10)));

      const next = owner(stored(withUnsent(former.state, queued)));
      if (late === 1) written.push(...next.late(queued));
      written.push(...(await poll(next, 10 * MINUTE)));
      if (late > 0) written.push(...next.late(queued));
      for (const ms of [HOUR, HOUR]) written.push(...(await poll(next, ms, true)));

      const records = written.map(({ kind, itemId, value }) => ({ kind, itemId, ...truthOf(value) }));
      const fresh = records.filter(({ kind }) => kind === 'new');
      expect(fresh.map(({ n }) => n).sort((a, b) => a - b)).toEqual(publisher.items.map(({ n }) => n));
      expect(new Set(records.map(({ n, itemId }) => `${n} ${itemId}`)).size).toBe(fresh.length);
      for (const current of publisher.current) {
        expect(records.findLast(({ n }) => n === current.n).words).toBe(publisher.wordsOf(current));
      }
      expect(next.gaps).toBe(0);
    }),
    { seed: 1, numRuns: runs(40) },
  );
});

test('the changes of a resend count once, and only against a state that has stored that resend', async () => {
  const former = owner();
  await former.poll(feedOf('ba'));
  const before = stored(former.state);
  const changes = await former.resend(feedOf('az'));
  expect(named(changes)).toBe('+z ~a');
  const [{ changes: handedOver }] = decodeHandOver(encodeHandOver([{ changes }]));

  expect(owner(before).late(handedOver)).toEqual([]);
  const next = owner(stored(withUnsent(former.state, changes)));
  expect(named(next.late(handedOver))).toBe('+z ~a');
  expect(next.late(handedOver)).toEqual([]);
  expect(await next.poll(feedOf('ba'))).toEqual([]);
});
