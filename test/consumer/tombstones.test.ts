import { describe, expect, test } from 'vitest';
import { listDeadLetters, resendDeadLetters } from '../../src/admin/index.js';
import { decodeItem } from '../../src/consumer/index.js';
import { readTopic, uniqueName } from '../support/broker.js';
import { EMPTY, feedItem, useCluster } from '../support/records.js';
import { consume, until } from './harness.js';

const cluster = useCluster();
const { kafka } = cluster;
const retry = { attempts: 2, initialDelayMs: 1 };
const tombstone = (key) => ({ key, value: null });
const RECORDS = [tombstone('x'), 'a', tombstone('a'), tombstone(null), 'b', 'c', tombstone('c')];
const MODES = ['record', 'batch', 'time', 'count', 'count-time', 'manual', 'manual-immediate', 'auto'];
const committed = (groupId, topic, offset) =>
  until(async () => expect(await cluster.committed(groupId, topic)).toEqual([offset]));

describe.concurrent('a tombstone', () => {
  test.for(MODES)('is passed over or deleted in order, and committed, with ackMode %s', async (ackMode, context) => {
    const topic = await cluster.topicOf([RECORDS]);
    async function callsOf(deletes) {
      const calls = [];
      const handle = (name, record) => calls.push(name) && ackMode.startsWith('manual') && record.ack();
      const { groupId, seen } = await consume(context, {
        ...{ kafka, topic, ackMode, ackTimeMs: 10, autoCommitIntervalMs: 10 },
        deserializer: (bytes) => decodeItem(bytes.subarray(0)),
        onItem: ({ id }, record) => handle(id, record),
        onDelete: deletes ? (key, record) => handle(`-${key}@${record.offset}`, record) : undefined,
      });
      await committed(groupId, topic, RECORDS.length);
      expect(seen.handlerError).toEqual([]);
      return calls.join(' ');
    }
    expect(await Promise.all([callsOf(false), callsOf(true)])).toEqual(['a b c', '-x@0 a -a@2 b c -c@6']);
  });

  test.for([
    [false, 'abc'],
    [true, '-x a -a bc -c'],
  ])('ends a batch only if there is an onDelete: %s', async ([deletes, expected], context) => {
    const topic = await cluster.topicOf();
    await cluster.transact(topic, [['commit', RECORDS]]);
    const calls = [];
    const { groupId } = await consume(context, {
      ...{ kafka, topic },
      onBatch: (items, { records }) => calls.push(items.map((_, at) => records[at].key).join('')),
      onDelete: deletes ? (key) => calls.push(`-${key}`) : undefined,
    });
    await committed(groupId, topic, RECORDS.length);
    expect(calls.join(' ')).toBe(expected);
  });

  test('is not blamed for the batch around it', async (context) => {
    const topic = await cluster.topicOf([RECORDS]);
    const onBatch = (items) => expect(items.map(({ id }) => id)).not.toContain('b');
    const config = { kafka, topic, retry, onBatch, deadLetterTopic: uniqueName('dead') };
    const { groupId, seen, ids } = await consume(context, config);
    await committed(groupId, topic, RECORDS.length);
    expect([ids(), seen.deadLetter.map(({ offset }) => offset)]).toEqual([['a', 'c'], [4]]);
  });

  test('holds the commit back until onDelete has acknowledged it', async (context) => {
    const topic = await cluster.topicOf([['a', tombstone('a'), 'b']]);
    let held;
    const onDelete = (_key, record) => (held = record);
    const config = { kafka, topic, ackMode: 'manual-immediate', onItem: (_item, { ack }) => ack(), onDelete };
    const { groupId, ids } = await consume(context, config);
    await until(() => expect(ids()).toEqual(['a', 'b']));
    await committed(groupId, topic, 1);
    await held.ack();
    await committed(groupId, topic, 3);
  });

  test('pauses its partition when onDelete keeps failing', async (context) => {
    const topic = await cluster.topicOf([[tombstone('a'), 'b']]);
    const attempts = [];
    const onDelete = (_key, { attempt }) => attempts.push(attempt) && Promise.reject(new Error('locked'));
    const { consumer, seen, ids } = await consume(context, { kafka, topic, retry, onItem() {}, onDelete });
    await until(() => expect(seen.paused).toMatchObject([{ offset: 0, reason: 'failed' }]));
    expect([attempts, ids()]).toEqual([[1, 2], []]);
    consumer.skip(seen.paused[0]);
    await until(() => expect(ids()).toEqual(['b']));
  });

  test('differs from an empty value or key, also as a dead letter that is sent again', async (context) => {
    const records = [
      tombstone('gone'),
      tombstone(EMPTY),
      { key: 'empty', value: EMPTY },
      { key: null, value: EMPTY },
      { key: null, value: JSON.stringify(feedItem('keyless')) },
    ];
    const [topic, to] = await Promise.all([cluster.topicOf([records]), cluster.topicOf()]);
    const deadLetterTopic = uniqueName('dead');
    const fail = () => Promise.reject(new Error('locked'));
    const { groupId, seen } = await consume(context, {
      ...{ kafka: { ...kafka, topic: { partitions: 1 } }, topic, retry, deadLetterTopic },
      ...{ onItem: fail, onDelete: fail },
    });
    await committed(groupId, topic, records.length);
    expect(seen.deadLetter.map(({ reason }) => reason).join()).toBe('failed,failed,undecodable,undecodable,failed');
    const letters = await listDeadLetters({ kafka, deadLetterTopic });
    const asText = ({ key, value }) => ({ key: key && String(key), value: value && String(value) });
    expect(letters.map(asText)).toEqual(records.map(asText));
    expect((await resendDeadLetters({ kafka, deadLetterTopic, to })).unsent).toEqual([]);
    expect((await readTopic(kafka.brokers, to)).map(asText)).toEqual(records.map(asText));
  });
});
