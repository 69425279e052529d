// States that 0.2.0 stored with work left to do. Every later release has to finish that work, and repeat none.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { profilesAt } from '../fixtures/profiles.js';
import { rig, setClock } from './rig.js';

const { states } = JSON.parse(readFileSync(new URL('../fixtures/state/rss2-mid-flight.json', import.meta.url), 'utf8'));

const lineOf = ({ key, headers, value }) =>
  [headers['rss.change'], value.title, key, headers['rss.item'], headers['rss.fingerprint']].join(' | ');

describe.each([
  ['in one run', false],
  ['with a restart after each poll', true],
])('%s', (_, restarts) => {
  test.each(Object.entries(states))('a state of 0.2.0 goes on with %s', async (_, { feed, state, polls }) => {
    const { open, origin, url, routes, store, sink, events } = await rig();
    store.values.set(feed.id, state);
    const filtered = [];
    let source;
    for (const { at, pages, ...expected } of polls) {
      setClock(at);
      Object.assign(routes, pages);
      if (restarts || !source) {
        await source?.stop();
        source = open({ feeds: [{ ...feed, url: url() }], profiles: profilesAt(origin) });
        source.on('filtered', ({ item }) => filtered.push(item.id));
      }
      await source.pollOnce();
      expect(
        {
          records: sink.records.splice(0).map(lineOf),
          skipped: events.skipped.splice(0).map(({ reason, item }) => `${reason} ${item.id}`),
          filtered: filtered.splice(0),
          gaps: events.gap.splice(0).length,
          status: source.status().feeds[0],
        },
        `the poll at ${at}`,
      ).toMatchObject(expected);
    }
  });
});

test.each([
  ['unsent items that are now on an older page', { 1: 'sent', 4: 'sent', 5: 'waiting', 7: 'waiting' }],
  ['the held edit of a restless item', { 1: 'held', 2: 'sent' }],
  ['a held return to an earlier version', { 1: 'held', 2: 'sent' }],
  ['filtered items', { 1: 'sent', 2: 'filtered', 3: 'filtered' }],
  ['skipped items', { 1: 'sent', 2: 'skipped' }],
])('explain reads a state of 0.2.0 with %s', async (name, outcomes) => {
  const { feed, state, polls } = states[name];
  const { open, origin, url, store } = await rig({ ...polls[0].pages });
  store.values.set(feed.id, state);
  setClock(polls[0].at);
  const source = open({ feeds: [{ ...feed, url: url() }], profiles: profilesAt(origin) });
  for (const [id, outcome] of Object.entries(outcomes))
    expect(await source.explain(feed.id, id), id).toMatchObject({ outcome });
  await source.stop();
  expect(store.values.get(feed.id)).toBe(state);
});
