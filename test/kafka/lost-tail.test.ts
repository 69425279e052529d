// A broker that comes back without its last acknowledged writes, as after a power cut.
import { execFileSync } from 'node:child_process';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Cluster } from '../../src/kafka/client/cluster.js';
import { TransactionalProducer } from '../../src/kafka/client/producer.js';
import { ControlLog } from '../../src/kafka/state/control-log.js';
import { startBroker, uniqueName } from '../support/broker.js';
import { liveRecords, openCluster, openLink, PATIENTLY } from './links.js';
import { rollingState } from './rolling-state.js';

test('nothing builds on a lost tail, though the log has grown past it', { timeout: 180_000 }, async () => {
  const broker = await startBroker();
  onTestFinished(() => broker.stop());
  const inBroker = (command) => execFileSync('sh', ['-ec', command], { cwd: broker.directory });
  const name = uniqueName();
  const options = { kafka: { brokers: broker.brokers, offsetsTopic: { partitions: 3 } } };
  const link = await openLink(name, options);
  const keyIn = (partition) => [...'abcdefghijkl'].find((key) => link.partitionOf(key) === partition);
  const [unnoticed, noticed] = [keyIn(1), keyIn(2)];
  await link.save({ [noticed]: rollingState(0) });

  broker.signal('SIGSTOP');
  inBroker('cp -a --sparse=always data earlier');
  broker.signal('SIGCONT');
  for (const n of [1, 2]) await link.save({ [unnoticed]: rollingState(n), [noticed]: rollingState(n) });
  const cluster = await openCluster(broker.brokers);
  const write = (partition, ...keys) =>
    cluster.producer.write(keys.map((key) => ({ topic: `${name}.offsets`, partition, key, value: Buffer.from(key) })));
  const control = new ControlLog({ cluster, context: cluster.context }, name);
  onTestFinished(() => control.close());
  const listed = async () => [...(await control.refresh()).list.keys()];
  await write(0, 'list/lost');
  expect(await listed()).toEqual(['lost']);
  await broker.kill();
  inBroker('rm -r data; mv earlier data');
  await broker.restart();

  await write(0, 'list/first', 'list/second');
  expect(await listed()).toEqual(['first', 'second']);

  // The broker has no trace of the producer in this partition, so it refuses nothing, and the log is longer than before.
  await write(1, ...Array(20).fill('body/filler/0'));
  await link.save({ [unnoticed]: rollingState(3) });
  // Here it misses the producer's sequence numbers, and may refuse a commit.
  await vi.waitFor(() => link.save({ [noticed]: rollingState(3) }), PATIENTLY);
  await link.close();

  const next = await openLink(name, options);
  expect(await next.get(unnoticed, noticed)).toEqual({ [unnoticed]: rollingState(3), [noticed]: rollingState(3) });
  expect(next.told.warnings).toEqual([]);
});

test('an edit is replaced with a base if the leader changes during its commit', async () => {
  const name = uniqueName();
  const link = await openLink(name);
  await link.save({ feed: rollingState(0) });
  const [{ begin }, { ends }] = [TransactionalProducer.prototype, Cluster.prototype];
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(TransactionalProducer.prototype, 'begin').mockImplementationOnce(function (...args) {
    vi.spyOn(Cluster.prototype, 'ends').mockImplementation(async function (...args) {
      return new Map([...(await ends.apply(this, args))].map(([at, end]) => [at, { ...end, epoch: end.epoch + 1 }]));
    });
    return begin.apply(this, args);
  });
  const head = async () => (await liveRecords(`${name}.offsets`)).get('state/feed');
  await link.save({ feed: rollingState(1) });
  expect(await head()).toMatch(/^2\/1\/0\//);
  await link.save({ feed: rollingState(2) });
  expect(await head()).toMatch(/^2\/1\/1\//);
});
