// Records that a tool or a later release has left in the offsets topic.
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createFeedList } from '../../src/feeds/index.js';
import { createdTopics } from '../../src/kafka/offsets.js';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { feedOf, quiet, serve } from '../support/feeds.js';
import { admin, createTopic, liveRecords, ONLY_TASK, openLink, PATIENTLY, storeOf, writeRaw } from './links.js';
import { pollAndStop, sourceOf } from './sources.js';

const kafka = { offsetsTopic: { partitions: 2 } };
const v1 = (fields) => JSON.stringify({ v: 1, ...fields });
const eventually = (get) => expect.poll(get, PATIENTLY);
const messagesOf = (warnings) => warnings.filter(({ code }) => code === 'offsets').map(({ message }) => message);
/** How many records the warnings name or count. */
const countIn = (messages) =>
  messages.reduce(
    (sum, text) => sum + text.split('"').length / 2 - 0.5 + Number(/ and (\d+) more/.exec(text)?.[1] ?? 0),
    0,
  );

async function rig() {
  const name = uniqueName();
  const web = await serve({ '*': ({ url }) => feedOf([url]) });
  const logger = { ...quiet, warn: vi.fn() };
  const list = createFeedList({ name, kafka: { brokers: sharedBrokers(), ...kafka }, logger });
  onTestFinished(() => list.close());
  return {
    ...{ ...web, name, list, config: { feeds: [], tasks: ONLY_TASK, kafka } },
    logged: () => logger.warn.mock.calls.map(([line]) => line),
    ids: async () => (await readTopic(sharedBrokers(), name)).map(({ value }) => JSON.parse(value).id).sort(),
    put: (records) =>
      writeRaw(
        name,
        Object.entries(records).map((record) => [0, ...record]),
      ),
    live: async () => Object.fromEntries(await liveRecords(`${name}.offsets`)),
  };
}

test('every reader passes over each kind with one warning, and leaves it as it is', async () => {
  const { url, name, list, config, ids, put, live, logged } = await rig();
  const feed = url('/a');
  const source = sourceOf(name, { ...config, feeds: [feed] });
  await source.start();
  await eventually(ids).toEqual(['/a']);
  const starts = ['claim/', 'share/', 'held/', 'topic/', 'message/', 'later/', 'list/', 'list/later/'];
  starts.push(...['feed/', 'pause/', 'request/x/', 'question/', 'answer/'].map((kind) => `list/${kind}`));
  const values = ['{"v":2}', '{"v":1}', 'null', '[', '7'];
  const odd = {
    ...Object.fromEntries(starts.flatMap((start) => values.map((value, n) => [start + n, value]))),
    marker: '{"v":2}',
    [`list/request/a/${feed}`]: v1({ kind: 'refresh', at: 1 }),
    [`list/request/b/${feed}`]: v1({ kind: 'reset', at: 1, startFrom: 'page 2' }),
    [`list/feed/${url('/inline')}`]: v1({ feed: {}, inline: 'url' }),
    [`list/feed/${url('/params')}`]: v1({ feed: { secretParams: 1 } }),
    [`list/feed/${url('/dropped')}`]: v1({ feed: {}, droppedAt: null }),
    'list/feed/no-url': v1({ feed: {} }),
    'list/question/later': v1({ kind: 'later', at: 1 }),
    'claim/tasks': v1({ owner: 'x', tasks: null }),
    'held/old': v1({ partitions: 1, at: 1 }),
    'message/body': v1({ key: `${name} ${feed}`, at: Date.now(), bytes: 0, parts: 1, span: [0, 1] }),
    'message/parts': v1({ key: feed, at: 1, bytes: 1, parts: 2 ** 40, span: [0, 1] }),
  };
  const count = Object.keys(odd).length;
  await put(odd);
  await list.addFeed(url('/b'));
  await eventually(ids).toEqual(['/a', '/b']);
  expect((await list.status()).feeds.map(({ state }) => state)).toEqual(['active', 'active']);
  await eventually(() => countIn(messagesOf(source.seen.warning))).toBe(count);
  await source.stop();
  // Only a feed's owner reads the body of a message.
  expect([countIn(messagesOf(source.seen.warning)), countIn(logged())]).toEqual([count, count - 1]);

  const again = await pollAndStop(name, { ...config, feeds: [feed], tasks: 'auto' });
  expect([again.results.map(({ status }) => status), again.error]).toEqual([['unchanged', 'unchanged'], []]);
  expect(countIn(messagesOf(again.warning).slice(0, 1))).toBe(count - 1);
  expect((await storeOf(name).load([`${name} ${feed}`])).size).toBe(1);
  expect((await createdTopics({ name, kafka: { brokers: sharedBrokers() } })).created).toContain(name);
  expect([await ids(), await live()]).toEqual([
    ['/a', '/b'],
    expect.objectContaining({ ...odd, marker: expect.anything() }),
  ]);
}, 120_000);

test('an unreadable entry keeps its state and pause, and an unreadable pause holds', async () => {
  const { url, name, list, config, ids, put, live, routes, logged } = await rig();
  const [entry, pause, configured, gone] = ['/entry', '/pause', '/configured', '/gone'].map(url);
  await list.setFeeds([entry, pause, gone]);
  const source = sourceOf(name, { ...config, feeds: [configured] });
  await source.pollOnce();
  await list.pause(entry);
  const secret = `list/feed/${url('/x?token=x7Kq29fLm3Zp81Qw')}`;
  await put({ [secret]: '?' });
  await list.list();
  expect(logged()).toEqual([expect.stringContaining('/x?token=***')]);
  const keys = [`feed/${entry}`, `pause/${pause}`, `feed/${configured}`, `feed/${gone}`];
  await put(Object.fromEntries(keys.map((key) => [`list/${key}`, '{"v":2}'])));
  const states = () => Object.fromEntries(source.status().feeds.map(({ url, state }) => [url, state]));
  await eventually(states).toEqual({ [pause]: 'paused', [configured]: 'active' });

  await list.setFeeds([pause]);
  await list.removeFeed(gone);
  const records = await live();
  expect([records[`list/feed/${entry}`], records[`list/feed/${gone}`]]).toEqual(['{"v":2}', undefined]);
  await list.addFeed(entry);
  await eventually(states).toMatchObject({ [entry]: 'paused', [pause]: 'paused' });
  routes['*'] = ({ url }) => feedOf([`${url}2`, url]);
  await list.resume();
  await source.pollOnce();
  await eventually(ids).toEqual(expect.arrayContaining(['/entry2', '/pause2']));
  expect((await ids()).filter((id) => id === '/entry')).toHaveLength(1);
}, 120_000);

test('a task whose answer cannot be read counts as silent', async () => {
  const { list, put, live, url, logged } = await rig();
  await list.addFeed(url('/a'));
  const packed = (rows) => gzipSync(JSON.stringify(rows)).toString('base64');
  const answers = Object.entries({ a: 'no gzip', b: packed([null]), c: packed([]), d: packed(1) });
  await put(Object.fromEntries(answers.map(([owner]) => [`claim/${owner}`, v1({ owner, tasks: ONLY_TASK })])));
  const status = list.status();
  const question = await vi.waitUntil(
    async () => Object.keys(await live()).find((key) => key.includes('question/')),
    PATIENTLY,
  );
  const start = question.replace('question', 'answer');
  await put(Object.fromEntries(answers.map(([task, rows]) => [`${start}/${task}/0`, v1({ at: 1, rows, last: true })])));
  expect(await status).toMatchObject({ tasks: [], silentTasks: 4, feeds: [{ state: 'unpolled' }] });
  expect(countIn(logged())).toBe(4);
});

test('records beside the state hide none of it, and hold up no commit or message', async () => {
  const name = uniqueName();
  const first = await openLink(name);
  await first.save({ feed: 'state' });
  const at = first.partitionOf('feed');
  await first.close();
  const odd = ['part/4000000000/feed', 'chain/99999999/feed', 'part/x', 'later/feed', 'marker', 'state/other'];
  await writeRaw(name, [
    ...odd.map((key) => [at, key, '?']),
    [at, 'chain/4000000000/feed', null],
    [0, 'message/far', v1({ key: 'feed', at: Date.now(), bytes: 1, parts: 1, span: [1e9, 1e9 + 1] })],
  ]);
  const link = await openLink(name);
  expect(await link.get('feed')).toEqual({ feed: 'state' });
  await link.save({ feed: 'next' });
  expect(await link.get('feed')).toEqual({ feed: 'next' });
  await link.send([{ key: 'feed', body: 'hello' }], AbortSignal.timeout(30_000));
  await eventually(() => link.told.messages).toMatchObject([{ body: 'hello' }]);
  expect(countIn(messagesOf(link.told.warnings))).toBe(odd.length);
});

test('the number of partitions is taken from any marker that can be read, and never guessed', async () => {
  const states = Object.fromEntries([...'abcdefgh'].map((key) => [key, key]));
  const [name, other] = [uniqueName(), uniqueName()];
  for (const each of [name, other]) await createTopic(`${each}.offsets`, { 'cleanup.policy': 'compact' }, 2);
  await writeRaw(name, [
    [0, 'marker', '{"v":2}'],
    [1, 'marker', v1({ partitions: 2, low: 0 })],
  ]);
  await storeOf(name).save(new Map(Object.entries(states)));
  await admin('createPartitions', `${name}.offsets`, 5, 30_000);
  expect(await (await openLink(name)).get(...Object.keys(states))).toEqual(states);

  await writeRaw(
    other,
    [0, 1].map((at) => [at, 'marker', '{"v":2}']),
  );
  await expect(openLink(other)).rejects.toThrow(/No "marker" record/);
  await expect(storeOf(other).load(['a'])).rejects.toMatchObject({ code: 'store' });
});

test('an edit that is too large fails alone', async () => {
  const { url, name, list, config } = await rig();
  await createTopic(`${name}.offsets`, { 'cleanup.policy': 'compact', 'max.message.bytes': '20000' }, 2);
  const labels = { large: 'x'.repeat(50_000) };
  const source = sourceOf(name, { ...config, feeds: [url('/configured')] });
  for (const [caller, path] of [
    [list, '/list'],
    [source, '/source'],
  ]) {
    const [a, b, c] = ['a', 'b', 'c'].map((end) => url(path + end));
    const outcomes = await Promise.allSettled([
      caller.addFeed(a),
      caller.updateFeed(a, { pollIntervalMs: 9000 }),
      caller.addFeed({ url: b, labels }),
      caller.updateFeed(a, { labels }),
      caller.addFeed(c),
      caller === list ? list.list() : source.start(),
    ]);
    expect(outcomes.map(({ reason }) => reason?.code ?? '').join()).toBe(',,too-large,too-large,,');
    expect((await list.list()).filter(({ url }) => url.includes(path))).toEqual([
      { url: a, pollIntervalMs: 9000 },
      { url: c },
    ]);
  }
  expect(source.status().feeds).toHaveLength(5);
});
