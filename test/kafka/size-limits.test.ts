import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { findRefused, sizeOf } from '../../src/kafka/client/sizes.js';
import { uniqueName } from '../support/broker.js';
import { createTopic, keysIn, openLink, record } from './links.js';

describe.each([
  ['in a transaction', true],
  ['without one', false],
])('a topic with a lower limit than the client, %s', (_, keepsState) => {
  async function linkToSmallTopic() {
    const name = uniqueName();
    await createTopic(name, { 'max.message.bytes': '20000' });
    return { name, link: await openLink(name, { keepsState }) };
  }
  const state = keepsState ? { feed: 'saved' } : {};

  test('takes records that fit alone but not together, once and in order', async () => {
    const { name, link } = await linkToSmallTopic();
    const records = Array.from({ length: 60 }, (_, n) => record(name, `item ${n}`, 5000));
    expect(await link.save(state, records)).toBeUndefined();
    expect(await keysIn(name)).toEqual(records.map(({ key }) => key));
  });

  test('refuses just the records that are too large', async () => {
    const { name, link } = await linkToSmallTopic();
    const records = [100, 30_000, 19_800, 20_001, 100, 900_000].map((bytes, n) => record(name, `${n}`, bytes));
    const { refused, fits } = await link.save(state, records);
    expect(refused.map(({ key }) => key).sort()).toEqual(['1', '3', '5']);
    expect(fits).toBe(link.sizeOf(records[2]));
    if (keepsState) expect([await keysIn(name), await link.get('feed')]).toEqual([[], {}]);

    const rest = records.filter((record) => !refused.includes(record));
    expect(await link.save(state, rest)).toBeUndefined();
    expect((await keysIn(name)).sort()).toEqual(['0', '2', '4']);
  });
});

test("a record of the largest size passes a broker's default limit", async () => {
  const name = uniqueName();
  const link = await openLink(name);
  const shell = { ...record(name, 'largest'), headers: { 'rss.change': 'new', ñ: 'é'.repeat(200) } };
  const room = link.maxRecordBytes - link.sizeOf(shell) + shell.value.length;
  expect(room).toBeGreaterThan(1_040_000);
  expect(await link.save({ feed: 'saved' }, [{ ...shell, value: Buffer.alloc(room, 'x') }])).toBeUndefined();
  expect(await keysIn(name)).toEqual(['largest']);
});

test('a large state is split to fit an offsets topic with a low limit', async () => {
  const name = uniqueName();
  await createTopic(`${name}.offsets`, { 'cleanup.policy': 'compact', 'max.message.bytes': '100000' });
  const link = await openLink(name);
  const feed = 'state'.repeat(300_000);
  await link.save({ feed });
  expect((await link.get('feed')).feed === feed).toBe(true);
});

test('the search for refused records finds exactly those over the limit', () =>
  fc.assert(
    fc.asyncProperty(fc.array(fc.nat(300)), fc.nat(500), fc.boolean(), async (sizes, limit, bySize) => {
      const records = sizes.map((bytes) => record('topic', '', bytes));
      const refusal = await findRefused(records, async (record) => sizeOf(record) <= limit, bySize);
      expect(new Set(refusal?.refused)).toEqual(new Set(records.filter((record) => sizeOf(record) > limit)));
    }),
    { seed: 1 },
  ));
