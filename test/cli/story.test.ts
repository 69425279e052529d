import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { launch } from '../support/commands.js';
import { feedOf, item, rss, serve } from '../support/feeds.js';
import { CONTROLS, cli, folderWith } from './harness.js';

const TOKEN = 'tok3n-Zr81vQx0';
const soon = (check) => vi.waitFor(check, { timeout: 90_000, interval: 200 });
const linked = (id, text = '') =>
  item(id, `<title>${id}</title><link>https://lighthouse.example/${id}</link><description>${text}</description>`);

/** The first transform asks the server's `/judge` about each item, and filters it out unless that answers 200. */
async function fleet(options = {}) {
  const server = await serve({ '/judge': 'yes' });
  const name = uniqueName('story');
  const config = {
    ...{ name, topic: name, pollIntervalMs: 3_600_000, transformTimeoutMs: 600_000, ...options },
    kafka: { brokers: sharedBrokers(), offsetsTopic: { partitions: 2 } },
    feeds: [{ id: 'news', url: server.url(`/feed?token=${TOKEN}`) }],
  };
  const judge = `async (record) => ((await fetch('${server.url('/judge')}?' + record.value.title)).ok ? record : null)`;
  const script = `export default { ...${JSON.stringify(config)}, transform: [${judge}, { drop: { title: 'advert' } }] };`;
  const file = join(folderWith({ 'config.mjs': script }), 'config.mjs');

  async function call(code, ...argv) {
    const result = await cli([...argv, '--config', file], { columns: 80 });
    expect(result.code, result.all).toBe(code);
    expect(result.all).not.toContain(TOKEN);
    expect(result.stdout).not.toMatch(CONTROLS);
    return result;
  }
  async function replica() {
    const process = launch('node', ['dist/cli/bin.js', 'run', '--port', '0', '--config', file]);
    await process.printed(/Started/);
    return process;
  }
  const owns = (process) => [...process.output().matchAll(/polls (\d) feed/g)].at(-1)?.[1] === '1';
  const written = async () =>
    (await readTopic(sharedBrokers(), name)).map(
      ({ value, headers }) => `${JSON.parse(value).title} ${headers['rss.change']}`,
    );
  return { ...server, name, call, replica, owns, written };
}

test('explain tells each outcome with two replicas, and with none', { timeout: 240_000 }, async () => {
  const { name, routes, call, replica } = await fleet({ startFrom: 'new', incomplete: 'skip' });
  routes['/feed'] = rss(linked('old'));
  const replicas = await Promise.all([replica(), replica()]);
  const rest = linked('advert') + linked('good') + item('bare') + linked('old');
  await soon(() => call(0, 'feeds', 'poll', 'news'));
  for (const text of ['one', 'two', 'one']) {
    routes['/feed'] = rss(linked('stale', text) + rest);
    await call(0, 'feeds', 'poll', 'news');
  }
  routes['/feed'] = rss(linked('next') + linked('stale', 'one') + rest);

  const outcomes = {
    'https://lighthouse.example/good': 'sent',
    advert: 'filtered',
    bare: 'skipped',
    stale: 'held',
    next: 'waiting',
    old: 'before-start',
    [`https://lighthouse.example/other?token=${TOKEN}`]: 'unknown',
  };
  async function explainAll() {
    const stories = {};
    for (const [id, outcome] of Object.entries(outcomes)) {
      stories[outcome] = (await call(0, 'explain', 'news', id, '--json')).json;
      expect(stories[outcome]).toMatchObject({ outcome, inFeed: outcome !== 'unknown' });
    }
    expect(stories.filtered.reason).toBe('Transform 2 filtered it out: it matches rule 1 of drop, {"title":"advert"}');
    return stories;
  }
  await explainAll();
  expect((await call(0, 'explain', 'news', 'advert')).stdout).toMatch(
    /^Outcome +filtered\nIn feed +yes\nReason +Transform 2/,
  );

  expect((await call(0, 'explain', 'news', 'stale')).stdout).not.toMatch(/.{81}/);

  await Promise.all(replicas.map(({ end }) => end()));
  const records = await readTopic(sharedBrokers(), `${name}.offsets`);
  expect(JSON.stringify(records)).not.toMatch(new RegExp(`${TOKEN}|lighthouse`));
  expect((await explainAll()).waiting.reason).toContain('No running process');
  expect(await readTopic(sharedBrokers(), `${name}.offsets`)).toHaveLength(records.length);
});

test('a resend writes each filtered item once although two owners are killed', { timeout: 240_000 }, async () => {
  const { name, routes, call, replica, owns, written } = await fleet();
  const ids = [...'hgfedcba'];
  routes['/feed'] = feedOf([...ids, 'gone']);
  routes['/judge'] = ({ url }) => ({ status: url.endsWith('?d') ? 200 : 404 });
  const replicas = new Set(await Promise.all([replica(), replica()]));
  await soon(() => call(0, 'feeds', 'poll', 'news'));
  routes['/feed'] = feedOf(ids.slice(0, 4), '<atom:link rel="next" href="/2"/>');
  await call(0, 'feeds', 'poll', 'news');
  expect(await written()).toEqual(['d new']);

  async function killOwner() {
    const owner = [...replicas].find(owns);
    replicas.delete(owner);
    await owner.end('SIGKILL');
  }

  // The first owner dies while it looks for the items, and the second when it has written some of them.
  const looking = vi.fn();
  routes['/2'] = looking;
  routes['/judge'] = ({ url }) => (/\?[abe]$/.test(url) ? 'yes' : undefined);
  const resent = call(1, 'feeds', 'resend', 'news', '--outcome', 'filtered', '--json');
  await soon(() => expect(looking).toHaveBeenCalled());
  routes['/2'] = feedOf(ids.slice(4));
  await killOwner();
  replicas.add(await replica());
  await soon(async () => expect(await written()).toEqual(['d new', 'a new', 'b new']));
  routes['/judge'] = 'yes';
  await killOwner();

  expect((await resent).json).toEqual({ found: 7, missing: 1 });
  await call(0, 'feeds', 'poll', 'news');
  expect(await written()).toEqual([...'dabcefgh'].map((id) => `${id} new`));
  expect([...replicas][0].output()).not.toContain('missed');

  expect((await call(0, 'feeds', 'resend', 'news', 'a')).stdout).toBe('Found 1 item to send again\n');
  expect((await written()).slice(8)).toEqual(['a updated']);
  await call(2, 'feeds', 'resend', 'news');
  await call(0, 'feeds', 'pause', 'news');
  expect((await call(2, 'feeds', 'resend', 'news', 'a')).stderr).toContain('is paused');
  // Release 0.2.0 would take a request of an unknown kind for a reset.
  const keys = (await readTopic(sharedBrokers(), `${name}.offsets`)).map(({ key }) => key);
  expect(keys.filter((key) => key?.includes('request/'))).toEqual([]);
});

test("explain reads a config's own store", async () => {
  const { url } = await serve({ '/feed': feedOf('a') });
  const stores = new URL('../../dist/stores/index.js', import.meta.url);
  const script = `import { createFileOffsetStore } from '${stores}';
    const offsetStore = createFileOffsetStore(new URL('state', import.meta.url).pathname);
    export default { feeds: ['${url()}'], sink: { async write() {} }, offsetStore };`;
  const cwd = folderWith({ 'kafka-rss-source.config.mjs': script });
  const outcome = async () => (await cli(['explain', url(), 'a', '--json'], { cwd })).json.outcome;
  expect(await outcome()).toBe('waiting');
  await cli(['run', '--once'], { cwd });
  expect(await outcome()).toBe('sent');
});
