import { randomUUID } from 'node:crypto';
import type { RecordSink } from '../types/adapters.js';
import type { FeedItem, FeedRecord } from '../types/item.js';
import { brokenRules, expectRejection, type Rules, report, withOpen } from './conformance-run.js';
import { AWKWARD_TEXT, expectEqual } from './conformance-values.js';

/** How `checkRecordSink` reaches the sink under test. */
export interface RecordSinkHarness {
  /** Makes a sink that is not yet open. Called several times; every sink must write to the same place. */
  create(): RecordSink | Promise<RecordSink>;
  /** Every record that is durable by now, read from that place. Those of one key come in the order they are kept in. */
  read(): readonly FeedRecord[] | Promise<readonly FeedRecord[]>;
  /** Makes a sink whose backend is down, to check that it rejects. Without it that rule is not checked. */
  createFailing?(): RecordSink | Promise<RecordSink>;
  /**
   * The `topic` of the records written.
   * @defaultValue none
   */
  topic?: string;
}

/** Without the topic, which a sink may have no use for, and without prototypes, which are the reader's choice. */
const contentOf = ({ key, value, headers }: FeedRecord): unknown => JSON.parse(JSON.stringify({ key, value, headers }));

/** Makes the records of a feed that no other rule or run uses, and reads them back. */
function createProbe(harness: RecordSinkHarness) {
  const url = `https://example.org/${randomUUID()}`;

  function record(id: string, fields: Partial<FeedItem> = {}, key: string | null = `${url} ${id}`): FeedRecord {
    return {
      ...(harness.topic === undefined ? {} : { topic: harness.topic }),
      key,
      value: { feed: { url }, title: `Item ${id}`, id, link: '', ...fields },
      headers: { 'rss.change': fields.date ? 'updated' : 'new', 'rss.fingerprint': randomUUID() },
    };
  }

  const read = async () => (await harness.read()).filter(({ value }) => value.feed.url === url);

  async function expectKept(records: readonly FeedRecord[]): Promise<void> {
    const kept = await read();
    expectEqual(kept.length, records.length, 'the number of records kept');
    const byId = new Map(kept.map((each) => [each.value.id, contentOf(each)]));
    for (const each of records) expectEqual(byId.get(each.value.id), contentOf(each), 'a record');
  }

  async function roundTrip(sink: RecordSink, records: readonly FeedRecord[]): Promise<void> {
    const given = structuredClone(records);
    await sink.write(given);
    expectEqual(given, structuredClone(records), 'what was given to write');
    await expectKept(records);
  }

  return { record, read, expectKept, roundTrip };
}

type Probe = ReturnType<typeof createProbe>;

const RULES_OF_ONE_SINK: Record<string, (sink: RecordSink, probe: Probe) => Promise<void>> = {
  'takes an empty write': (sink, { roundTrip }) => roundTrip(sink, []),
  'has stored every record by the time write resolves': (sink, { record, roundTrip }) =>
    roundTrip(sink, [record('a'), record('b')]),
  'keeps every field': (sink, { record, roundTrip }) =>
    roundTrip(sink, [
      record('full', {
        content: '',
        author: 'Harbour office',
        date: '2019-03-08T19:59:11Z',
        categories: ['tides', '007'],
        enclosures: [{ url: 'https://example.org/a.mp3', type: 'audio/mpeg', length: 5_000_000_000 }],
      }),
    ]),
  'takes records with no key': (sink, { record, roundTrip }) =>
    roundTrip(sink, [record('a', {}, null), record('b', {}, null)]),
  'keeps text exactly as given': (sink, { record, roundTrip }) =>
    roundTrip(
      sink,
      AWKWARD_TEXT.map((text) => record(text, { content: text })),
    ),
  'takes a record of 200 kB': (sink, { record, roundTrip }) =>
    roundTrip(sink, [record('large', { content: 'tide '.repeat(40_000) })]),
  'takes 1,200 records in one write': (sink, { record, roundTrip }) =>
    roundTrip(
      sink,
      Array.from({ length: 1_200 }, (_, index) => record(String(index))),
    ),
  // A sink may let an update replace its original, as a compacted topic does.
  'keeps the updates of an item in order, the last for good': async (sink, { record, read }) => {
    const dates = [1, 2, 3, 4, 5].map((day) => `2019-03-0${day}T00:00:00Z`);
    const updates = dates.map((date) => record('edited', { date, title: date }));
    await sink.write(updates.slice(0, 2));
    await sink.write(updates.slice(2));
    const kept = (await read()).map(({ value }) => value.date);
    expectEqual(kept, kept.length === 1 ? dates.slice(-1) : dates, 'the order of the updates');
  },
};

/**
 * Checks a sink against the contract of `RecordSink`, under any test runner. Rejects with an `AssertionError` that lists
 * each rule broken. The records that it writes stay, so give it a place of its own.
 */
export async function checkRecordSink(harness: RecordSinkHarness): Promise<void> {
  const broken: string[] = [];
  await withOpen(await harness.create(), async (sink) => {
    const bound = Object.entries(RULES_OF_ONE_SINK).map(([rule, check]) => [
      rule,
      () => check(sink, createProbe(harness)),
    ]);
    broken.push(...(await brokenRules(Object.fromEntries(bound))));
  });

  const { record, expectKept } = createProbe(harness);
  const rules: Rules = {
    'keeps earlier records after close and open': async () => {
      const records = [record('before'), record('after')];
      for (const each of records) await withOpen(await harness.create(), (sink) => sink.write([structuredClone(each)]));
      await expectKept(records);
    },
  };
  const createFailing = harness.createFailing?.bind(harness);
  if (createFailing) {
    rules['rejects a write when its backend is down'] = async () =>
      expectRejection(await createFailing(), (sink) => sink.write([record('lost')]));
  }
  report('record sink', [...broken, ...(await brokenRules(rules))]);
}
