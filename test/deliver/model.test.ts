import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RssSourceError } from '../../src/index.js';
import { decodeHandOver, encodeHandOver } from '../../src/poll/hand-over-format.js';
import { item, rss } from '../support/feeds.js';
import { runs } from '../support/runs.js';
import { createProcess } from './process.js';

const KEYS = ['a', 'b'];
const WINDOW = 4;

const fate = fc.record({
  end: fc.constantFrom('pass', 'pass', 'pass', 'filter', 'invalid'),
  failures: fc.constantFrom(0, 0, 0, 0, 1, 2, Infinity),
  turns: fc.constantFrom(0, 0, 2, 9),
});
const step = fc.record({
  key: fc.constantFrom(...KEYS),
  added: fc.nat(WINDOW - 1),
  edited: fc.option(fc.nat(WINDOW - 1), { freq: 2 }),
  turns: fc.constantFrom(0, 3, 30),
  sink: fc.constantFrom('works', 'works', 'fails', 'fails for this feed', 'loses its answer'),
  event: fc.constantFrom('none', 'none', 'none', 'pause', 'cut off', 'hand over', 'hand over twice', 'regain', 'crash'),
});
const setUp = fc.record({
  limit: fc.constantFrom(12_000, 40_000, 10_000_000),
  transformConcurrency: fc.constantFrom(1, 2, 16),
  maxRemembered: fc.constantFrom(0, 2000),
});

const turns = async (count) => {
  for (let left = count; left > 0; left--) await turn();
};

/** Two feeds, one atomic sink and store, and an owner that may have a cut-off predecessor. Titles are `feed.item.version`. */
class World {
  versions = Object.fromEntries(KEYS.map((key) => [key, []]));
  clock = 0;
  dates = new Map();
  store = new Map();
  records = [];
  /** What each title ended as, and the title last tried under each `rss.item`. */
  ends = new Map();
  tried = new Map();
  calls = new Map();
  /** The titles that a poll was shown, and the feeds with a gap, with changes thrown away, and with changes merged. */
  served = new Set();
  gaps = new Set();
  thrownAway = new Set();
  merged = new Set();
  fault = () => 'works';
  processes = [];

  constructor(options, fates) {
    Object.assign(this, { options, fates });
    this.owner = this.launch();
  }

  titleOf = (key, n) => `${key}.${n}.${this.versions[key][n]}`;

  fateOf(title) {
    const [key, n, version] = title.split('.');
    return this.fates[(KEYS.indexOf(key) * 3 + Number(n) + 7 * Number(version)) % this.fates.length];
  }

  publish({ key, added, edited }) {
    const versions = this.versions[key];
    versions.push(...Array(added).fill(0));
    if (edited !== null && edited < versions.length) versions[versions.length - 1 - edited]++;
  }

  documentOf = ({ id: key }) => {
    const items = [...this.versions[key].keys()].slice(-WINDOW).map((n) => {
      const title = this.titleOf(key, n);
      this.served.add(title);
      const updated = new Date(Date.UTC(2026, 0, 1, n, this.versions[key][n])).toISOString();
      const dates = `<pubDate>${new Date(Date.UTC(2026, 0, 1, n)).toISOString()}</pubDate><atom:updated>${updated}</atom:updated>`;
      return item(n, `<title>${title}</title>${dates}`);
    });
    return rss(items.reverse().join(''));
  };

  transform = async (record) => {
    const { title } = record.value;
    const { end, failures, turns: count } = this.fateOf(title);
    this.tried.set(record.headers['rss.item'], title);
    const call = this.calls.set(title, (this.calls.get(title) ?? 0) + 1).get(title);
    await turns(count);
    if (call <= failures) throw new Error('not now');
    if (end === 'invalid') throw new RssSourceError('invalid', 'never');
    return end === 'pass' ? record : null;
  };

  emit = (name, event) => {
    if (name === 'gap') this.gaps.add(event.url.at(-1));
    if (name === 'filtered') this.ends.set(event.item.title, 'filter');
    if (name === 'skipped') this.ends.set(event.item.title || this.tried.get(event.item.id), event.reason);
  };

  launch() {
    const transaction = async (work) => {
      const staged = { records: [], states: [] };
      await work(staged);
      const fault = this.owner === process ? this.fault(staged.records) : 'fails';
      if (fault === 'fails') throw new Error(fault);
      this.records.push(...staged.records);
      for (const [key, state] of staged.states) this.store.set(key, state);
      if (fault !== 'works') throw new Error(fault);
    };
    const { limit, ...options } = this.options;
    const config = {
      ...options,
      feeds: KEYS.map((id) => ({ id, url: `https://example.org/${id}` })),
      transform: this.transform,
      transaction,
      sink: { write: async (records, context) => void context.transaction.records.push(...records) },
      offsetStore: {
        load: async () => (this.owner === process ? new Map(this.store) : Promise.reject(new Error('cut off'))),
        save: async (states, context) => void context.transaction.states.push(...states),
      },
    };
    const dropped = (key) => this.thrownAway.add(key);
    const expectsHandOver = () => this.former !== undefined && this.former !== process;
    const process = createProcess(config, { ...this, limit, dropped, expectsHandOver });
    for (const key of KEYS) process.outboxOf(key, this.store.get(key));
    this.processes.push(process);
    return process;
  }

  async handOver(times) {
    for (const key of this.former ? KEYS : []) {
      const body = encodeHandOver(await this.former.release(key));
      const outbox = this.owner.outboxes.get(key);
      this.merged.add(key);
      for (let time = 0; time < times; time++) {
        outbox.merge(decodeHandOver(body));
        void outbox.deliver();
        this.owner.committer.push(outbox);
        await turns(5);
      }
    }
    this.former = undefined;
  }

  async happen(event, key) {
    if (event === 'pause') await this.owner.pause(key);
    if (event.startsWith('hand over')) await this.handOver(event === 'hand over' ? 1 : 2);
    if (event === 'cut off' && !this.former) {
      this.former = this.owner;
      this.owner = this.launch();
    }
    if (event === 'regain' && this.former) {
      [this.owner, this.former] = [this.former, this.owner];
      for (const outbox of this.owner.outboxes.values()) outbox.markNeedsReload();
      for (const each of KEYS) this.merged.add(each);
    }
    if (event === 'crash') {
      const crashed = this.owner;
      this.owner = this.launch();
      for (const each of KEYS) if ((await crashed.release(each)).length > 0) this.thrownAway.add(each);
    }
  }

  /** Polls with a working sink until nothing is left to do. */
  async settle() {
    this.fault = () => 'works';
    await this.handOver(1);
    for (const outbox of this.owner.outboxes.values()) this.owner.committer.push(outbox);
    for (let round = 0; round < 5; round++) {
      for (const key of KEYS) await (await this.owner.poll(key)).delivery;
    }
  }
}

function checkFeed(world, key) {
  const records = world.records.filter(({ value }) => value.feed.id === key);
  const titles = records.map(({ value }) => value.title);
  expect(titles).toEqual([...new Set(titles)]);
  if (!world.merged.has(key) && !world.thrownAway.has(key)) {
    const inTime = titles.filter((title) => title.endsWith('.0') && world.fateOf(title).failures === 0);
    const numbers = inTime.map((title) => Number(title.split('.')[1]));
    expect(numbers).toEqual(numbers.toSorted((a, b) => a - b));
  }
  for (const n of world.versions[key].keys()) {
    const own = records.filter(({ value }) => value.id === String(n));
    expect(own.map(({ headers }) => headers['rss.change'])).toEqual(own.map((_, at) => (at ? 'updated' : 'new')));
    const versions = own.map(({ value }) => Number(value.title.split('.')[2]));
    expect(versions).toEqual(versions.toSorted((a, b) => a - b));

    const last = world.titleOf(key, n);
    const { end, failures } = world.fateOf(last);
    const ended = titles.includes(last) ? 'pass' : world.ends.get(last);
    const isInFeed = n >= world.versions[key].length - WINDOW;
    // The event of a commit whose answer was lost goes with the process that made it.
    const mayBeUntold = end !== 'pass' && (world.merged.has(key) || world.thrownAway.has(key));
    if (isInFeed && failures === Infinity) expect(titles).not.toContain(last);
    else if (isInFeed) expect([end, ...(mayBeUntold ? [undefined] : [])], last).toContain(ended);
    else if (ended)
      expect(
        failures > 0 || world.thrownAway.has(key) || world.merged.has(key) ? [end, 'transform'] : [end],
        last,
      ).toContain(ended);
    else if (world.served.has(last) && !mayBeUntold) {
      // Only what was thrown away may be missing, and an item of which nothing at all is known calls for a gap.
      expect(world.thrownAway.has(key) || (failures > 0 && world.merged.has(key)), last).toBe(true);
      const isKnown = own.length > 0 || [...world.ends.keys()].some((title) => title?.startsWith(`${key}.${n}.`));
      if (!isKnown && failures === 0 && last.endsWith('.0')) expect(world.gaps.has(key), last).toBe(true);
    }
  }
}

test('through failing transforms and sinks, merges and crashes, each item is new once and ends as it should', async () => {
  async function history(steps, fates, options) {
    const world = new World(options, fates);
    await world.settle();
    for (const one of steps) {
      const { key, sink, event } = one;
      const hasFeed = (records) => records.some(({ value }) => value.feed.id === key);
      world.fault = (records) => (sink === 'fails for this feed' ? (hasFeed(records) ? 'fails' : 'works') : sink);
      world.publish(one);
      // A poll may wait for memory until a later step.
      for (const process of [world.owner, world.former])
        if (process) await Promise.race([process.poll(key), turns(20)]);
      await turns(one.turns);
      await world.happen(event, key);
    }
    await world.settle();
    for (const key of KEYS) checkFeed(world, key);

    const { owner } = world;
    expect(KEYS.map((key) => owner.outboxes.get(key).length)).toEqual([0, 0]);
    expect(owner.budget.bytes).toBe(owner.held.bytes);
    for (const key of KEYS) await owner.release(key);
    await turns(20);
    expect(world.processes.map(({ budget, held }) => budget.bytes + held.bytes)).toEqual(world.processes.map(() => 0));
  }
  const steps = fc.array(step, { minLength: 4, maxLength: 14 });
  const property = fc.asyncProperty(steps, fc.array(fate, { minLength: 5, maxLength: 11 }), setUp, history);
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 20),
    numRuns: runs(200),
    endOnFailure: true,
    timeout: 20_000,
  });
}, 300_000);
