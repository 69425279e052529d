import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { uniqueName } from '../support/broker.js';
import { useCluster } from '../support/records.js';
import { consume, range, until } from './harness.js';

const cluster = useCluster();
const victim = fileURLToPath(new URL('victim.ts', import.meta.url));
const EACH = 1000;
const partitions = [range(0, EACH), range(EACH, 2 * EACH)];

test.concurrent.for(['record', 'batch', 'time', 'count', 'count-time', 'manual', 'manual-immediate', 'auto'])(
  'with %s, nothing is lost to SIGKILL',
  async (ackMode, context) => {
    const topic = await cluster.topicOf(partitions);
    const groupId = uniqueName('group');
    // A static id lets the successor in without waiting for the dead member's session to end.
    const kafka = { ...cluster.kafka, consumer: { 'group.instance.id': 'only' } };
    const pace = { concurrency: 2, maxPollRecords: 7, ackCount: 20, ackTimeMs: 200, autoCommitIntervalMs: 200 };
    const config = JSON.stringify({ kafka, topic, groupId, ackMode, ...pace });
    const child = spawn(process.execPath, ['--import', 'tsx', victim, config], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    context.onTestFinished(() => void child.kill('SIGKILL'));
    let output = '';
    child.stdout.on('data', (chunk) => {
      output += chunk;
    });
    await until(async () => expect(Math.min(...(await cluster.committed(groupId, topic, 2)))).toBeGreaterThan(10));
    child.kill('SIGKILL');
    await once(child, 'close');

    const before = output.trim().split('\n');
    const { ids } = await consume(context, { kafka, topic, groupId, onItem() {} });
    await until(() => expect(ids()).toEqual(expect.arrayContaining(partitions.map((all) => all.at(-1)))));
    expect(new Set([...before, ...ids()])).toEqual(new Set(partitions.flat()));
    expect(before.length).toBeLessThan(2 * EACH);
    expect(ids().length).toBeLessThan(2 * EACH - 20);
  },
);
