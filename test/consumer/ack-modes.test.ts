import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { useCluster } from '../support/records.js';
import { consume, range, turnstile, until } from './harness.js';

const cluster = useCluster();
const { kafka } = cluster;
const HOUR = 3_600_000;
const _ = null;

/** Seven records in polls of three, all fetched at once. */
async function stepper(context, options, records = range(0, 7)) {
  const topic = await cluster.topicOf([records]);
  const { handler, next } = turnstile();
  const run = await consume(context, { kafka, topic, maxPollRecords: 3, onItem: handler, ...options });
  return { ...run, topic, next, committed: async () => (await cluster.committed(run.groupId, topic))[0] };
}

describe.concurrent('what the broker holds', () => {
  test.for([
    // While each of the seven records is in the handler; then after the last.
    [{ ackMode: 'record' }, [_, 1, 2, 3, 4, 5, 6], 7],
    [{}, [_, _, _, 3, 3, 3, 6], 7],
    [{ ackMode: 'batch' }, [_, _, _, 3, 3, 3, 6], 7],
    [{ ackMode: 'count', ackCount: 4 }, [_, _, _, _, _, _, 6], 6],
    [{ ackMode: 'count', ackCount: 3 }, [_, _, _, 3, 3, 3, 6], 6],
    [{ ackMode: 'time', ackTimeMs: HOUR }, [_, _, _, _, _, _, _], _],
    [{ ackMode: 'time', ackTimeMs: 0 }, [_, _, _, 3, 3, 3, 6], 7],
    [{ ackMode: 'count-time', ackCount: 4, ackTimeMs: HOUR }, [_, _, _, _, _, _, 6], 6],
    [{ ackMode: 'count-time', ackCount: 100, ackTimeMs: 0 }, [_, _, _, 3, 3, 3, 6], 7],
    [{ ackMode: 'auto', autoCommitIntervalMs: HOUR }, [_, _, _, _, _, _, _], _],
    [{ ackMode: 'manual' }, [_, _, _, 3, 3, 3, 6], 7],
    [{ ackMode: 'manual-immediate' }, [1, 2, 3, 4, 5, 6, 7], 7],
  ])('at each step with %j', async ([options, during, after], context) => {
    const { next, committed, consumer, ids } = await stepper(context, options);
    const steps = [];
    for (const _step of during) {
      const call = await next();
      if (options.ackMode?.startsWith('manual')) await call.context.ack();
      // Long enough for a commit that must not come.
      await sleep(100);
      steps.push(await committed());
      call.pass();
    }
    expect(steps).toEqual(during);
    await until(() => expect(ids()).toEqual(range(0, 7)));
    await sleep(100);
    await until(async () => expect(await committed()).toBe(after));
    await consumer.stop();
    expect(await committed()).toBe(7);
  });

  test('time commits whole polls only, also when no more records come', async (context) => {
    const { next, committed } = await stepper(context, { ackMode: 'time', ackTimeMs: 500 }, range(0, 5));
    for (const _step of range(0, 4)) (await next()).pass();
    const last = await next();
    await until(async () => expect(await committed()).toBe(3));
    await sleep(700);
    expect(await committed()).toBe(3);
    last.pass();
    await until(async () => expect(await committed()).toBe(5));
  });

  test('auto commits in the middle of a poll, but only what is handled', async (context) => {
    const { next, committed } = await stepper(context, { ackMode: 'auto', autoCommitIntervalMs: 100 });
    (await next()).pass();
    const second = await next();
    await until(async () => expect(await committed()).toBe(1));
    await sleep(300);
    expect(await committed()).toBe(1);
    second.pass();
    for (const _step of range(2, 7)) (await next()).pass();
    await until(async () => expect(await committed()).toBe(7));
  });

  test.for(['manual', 'manual-immediate'])('%s waits for the gap in acks out of order', async (ackMode, context) => {
    const records = [];
    const { committed, consumer } = await stepper(context, {
      ackMode,
      onItem: (_item, record) => records.push(record),
    });
    await until(() => expect(records).toHaveLength(7));
    for (const [offset, expected] of [
      [2, _],
      [0, 1],
      [6, 1],
      [1, 3],
      [1, 3],
      [3, 4],
    ]) {
      await records[offset].ack();
      await sleep(100);
      await until(async () => expect(await committed()).toBe(expected));
    }
    await consumer.stop();
    await Promise.all([records[4].ack(), records[5].ack()]);
    expect(await committed()).toBe(4);
  });

  test('onBatch gets polls, and may acknowledge part of one', async (context) => {
    const { handler, next } = turnstile();
    const { committed } = await stepper(
      context,
      { ackMode: 'manual', onItem: undefined, onBatch: handler },
      range(0, 5),
    );
    const first = await next();
    expect(first.item.map(({ id }) => id)).toEqual(['0', '1', '2']);
    await first.context.records[0].ack();
    first.pass();
    const second = await next();
    expect(await committed()).toBe(1);
    await Promise.all([first.context.ack(), second.context.ack()]);
    second.pass();
    await until(async () => expect(await committed()).toBe(5));
  });

  test('aborted records are not delivered, and the holes that they leave hold nothing back', async (context) => {
    const topic = await cluster.topicOf();
    await cluster.transact(topic, [
      ['commit', ['a', 'b']],
      ['abort', ['never']],
      ['commit', ['c']],
    ]);
    const records = [];
    const onItem = (_item, record) => records.push(record);
    const { groupId, ids } = await consume(context, { kafka, topic, ackMode: 'manual-immediate', onItem });
    await until(() => expect(ids()).toEqual(['a', 'b', 'c']));
    expect(records.map(({ offset }) => offset)).toEqual([0, 1, 5]);
    for (const record of records.toReversed()) await record.ack();
    expect(await cluster.committed(groupId, topic)).toEqual([6]);
  });

  test('a forgotten ack is reported, and maxUnacked stops the flow', async (context) => {
    const records = [];
    const onItem = (_item, record) => records.push(record);
    const { seen, consumer } = await stepper(context, {
      ackMode: 'manual',
      maxUnacked: 2,
      maxPollIntervalMs: 300,
      onItem,
    });
    await until(() => expect(seen.consumerError[0]?.message).toMatch(/No ack\(\) for offset 0/));
    expect(records).toHaveLength(2);
    expect(consumer.status().health).toBe('degraded');
    await records[0].ack();
    await until(() => expect(records).toHaveLength(3));
  });
});
