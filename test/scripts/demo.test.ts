import { expect, test } from 'vitest';
import { readTopic, sharedBrokers } from '../support/broker.js';
import { run, scratchFolder } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';

const SAMPLES = ['Ferry & bus times change', 'Fog until noon', 'North pier reopens', 'Version 2.1'];

const titlesIn = (output) =>
  [...output.matchAll(/^ {2}partition \d+, offset \d+, new: (.+)$/gm)].map(([, json]) => JSON.parse(json).title).sort();

function expectSampleStory(output) {
  expect(output.split('Restarting the source').map(titlesIn)).toEqual([SAMPLES, ['Lighthouse gets a new lamp']]);
  expect(output).toMatch(/Only the new item arrived\.\n$/);
}

test('the demo starts Kafka and shows that a restart sends only the new item', { timeout: 180_000 }, async () => {
  const { stdout } = await run('npm', ['run', 'demo'], { env: { KAFKA_BROKERS: '' } });
  expect(stdout).toContain('Apache Kafka is up at 127.0.0.1:');
  expectSampleStory(stdout);
});

test('without Java the demo says so and uses the in-process broker', async () => {
  const env = { KAFKA_BROKERS: '', PATH: scratchFolder() };
  const { stdout } = await run(process.execPath, ['scripts/demo.mjs'], { env });
  expect(stdout).toMatch(/No real broker could be started: .*java.*\nUsing the client's in-process broker/);
  expectSampleStory(stdout);
});

test('the demo delivers the feeds it is given, and fails for one that is broken', async () => {
  const site = await serve({ '/feed': feedOf('cba') });
  const { code, stdout } = await run('node', ['scripts/demo.mjs', site.url(), site.url('/gone')]).catch(
    (error) => error,
  );
  expect(code).toBe(1);
  expect(stdout).toMatch(/\/gone: failed, .*404/);
  expect(titlesIn(stdout)).toEqual(['a', 'b', 'c']);
  const records = await readTopic(sharedBrokers(), stdout.match(/from the topic (\S+):/)[1]);
  expect(records.map(({ value }) => JSON.parse(value).title).sort()).toEqual(['a', 'b', 'c']);
});

test('the demo refuses what is no URL before it starts a broker', async () => {
  await expect(run('node', ['scripts/demo.mjs', 'feed.xml'], { env: { KAFKA_BROKERS: '' } })).rejects.toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('feeds'),
  });
});
