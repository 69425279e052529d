// Runs a source, and beside it the rule "guid, else link", on a model publisher's history, and counts their faults.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { HOUR, MINUTE, Publisher, truthOf } from './publisher.js';

const START = Date.UTC(2026, 2, 1);
const POLLS = 16;

/** What a consumer has received, held against the truth. */
class Tally {
  /** Each as `{ n, words, key, itemId, isNew }`. */
  records = [];
  outdated = new Set();

  /** After a quiet day, the last record of each item in the feed must be its present version. */
  settle(publisher) {
    const last = new Map(this.records.map(({ n, words }) => [n, words]));
    for (const item of publisher.current) {
      if (last.has(item.n) && last.get(item.n) !== publisher.wordsOf(item)) this.outdated.add(item.n);
    }
  }

  /**
   * `expected` are the numbers of the items that could be had. `newTwice` also counts an item whose first record is
   * `updated`, or whose `rss.item` changes.
   */
  faults(expected) {
    const group = (by, of) => {
      const groups = new Map();
      for (const record of this.records) groups.set(record[by], [...(groups.get(record[by]) ?? []), of(record)]);
      return [...groups.values()];
    };
    const sent = new Set(this.records.map(({ n }) => n));
    const mixed = [...group('key', ({ n }) => n), ...group('itemId', ({ n }) => n)].filter(
      (ns) => new Set(ns).size > 1,
    );
    return {
      lost: expected.filter((n) => !sent.has(n)).length,
      newTwice: group('n', (record) => record).filter((records) =>
        records.some(({ isNew, itemId }, index) => isNew !== (index === 0) || itemId !== records[0].itemId),
      ).length,
      underOneKey: new Set(mixed.flat()).size,
      outdated: this.outdated.size,
    };
  }
}

/** It is shown every item that can be had, whatever the paging, validators and caches. */
function pollByGuidElseLink(publisher, shown, keys, tally) {
  for (const item of publisher.reachable.filter(({ n }) => !shown.has(n)).concat(publisher.current)) {
    shown.add(item.n);
    const { guid, link } = publisher.namesOf(item);
    const key = guid ?? link ?? item.version.title;
    if (!keys.has(key))
      tally.records.push({ n: item.n, words: publisher.wordsOf(item), key, itemId: key, isNew: true });
    keys.add(key);
  }
}

async function runHistory(publisher, url, clock, config) {
  const adapters = { sink: createMemorySink(), offsetStore: createMemoryOffsetStore() };
  const [ours, baseline] = [new Tally(), new Tally()];
  const [shown, keys, excused] = [new Set(), new Set(), new Set()];
  let [source, gaps, falseGaps] = [undefined, 0, 0];

  async function poll(ms, quiet) {
    publisher.advance(clock.now, clock.now + ms, quiet);
    clock.now += ms;
    if (!source || publisher.random() < 0.3) {
      // Half the restarts are crashes: nothing is saved at the stop.
      const values = publisher.random() < 0.5 ? [...adapters.offsetStore.values] : [];
      await source?.stop();
      for (const [key, value] of values) adapters.offsetStore.values.set(key, value);
      source = createRssSource({
        feeds: [url],
        pollIntervalMs: 10 * MINUTE,
        logger: { warn() {}, error() {} },
        ...adapters,
        ...config,
      });
      source.on('gap', () => gaps++);
    }
    gaps = 0;
    const [{ error }] = await source.pollOnce();
    if (error) throw error;
    for (const { key, value, headers } of adapters.sink.records.slice(ours.records.length)) {
      ours.records.push({
        ...truthOf(value),
        key,
        itemId: headers['rss.item'],
        isNew: headers['rss.change'] === 'new',
      });
    }
    // With no older pages, an item that was never served is not lost if a gap tells of it.
    if (gaps > 0 && publisher.habits.paged) falseGaps++;
    else if (gaps > 0) {
      const newest = Math.max(...publisher.served);
      for (const { n } of publisher.items) if (n < newest && !publisher.served.has(n)) excused.add(n);
    }
    pollByGuidElseLink(publisher, shown, keys, baseline);
  }

  await poll(MINUTE, true);
  for (let count = 1; count <= POLLS; count++) {
    await poll(publisher.pick([2 * MINUTE, 2 * MINUTE, 10 * MINUTE, 3 * HOUR]), false);
    if (count % (POLLS / 2) > 0) continue;
    for (const ms of [25 * HOUR, 2 * HOUR]) await poll(ms, true);
    ours.settle(publisher);
    baseline.settle(publisher);
  }
  await source.stop();
  const expected = publisher.items.map(({ n }) => n).filter((n) => !excused.has(n));
  return {
    habits: publisher.habits,
    items: expected.length,
    falseGaps,
    records: ours.records,
    ours: ours.faults(expected),
    baseline: baseline.faults(expected.filter((n) => shown.has(n))),
  };
}

/** Gives the outcome of each seed's history. */
export async function runHistories(seeds, habits = {}, config = {}) {
  let publisher;
  const server = createServer((request, response) => {
    const { status = 200, headers, body } = publisher.answer(request);
    response.writeHead(status, { 'content-type': 'application/xml', ...headers }).end(body);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const clock = { now: START };
  const realNow = Date.now;
  Date.now = () => clock.now;
  try {
    const outcomes = [];
    for (const seed of seeds) {
      clock.now = START;
      publisher = new Publisher(seed, START, habits);
      const url = `http://127.0.0.1:${server.address().port}/feed`;
      outcomes.push({ seed, ...(await runHistory(publisher, url, clock, config)) });
    }
    return outcomes;
  } finally {
    Date.now = realNow;
    server.closeAllConnections();
    server.close();
  }
}
