// The case `features`: the CPU of what users call besides polling, on small and large inputs, each beside a floor.
// FEATURES=transforms,consumer,opml,status chooses parts, and FEATURE_FEEDS sets the length of the longest feed list.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Readability } from '@mozilla/readability';
import { generateOpml, parseOpml } from 'feedsmith';
import { compile } from 'html-to-text';
import { createRssSource } from 'kafka-rss-source';
import { createRssConsumer } from 'kafka-rss-source/consumer';
import { createFeedList, fromOpml, toOpml } from 'kafka-rss-source/feeds';
import { drop, fromSpec, fullArticle, keep, matches, plainText, route, safeHtml } from 'kafka-rss-source/transforms';
import { parseHTML } from 'linkedom';
import sanitizeHtml from 'sanitize-html';
import { startBroker } from '../scripts/kafka/broker.mjs';

const MOST_FEEDS = Number(process.env.FEATURE_FEEDS ?? 100_000);
const LISTS = [MOST_FEEDS / 10, MOST_FEEDS];
const BIN = fileURLToPath(new URL('../dist/cli/bin.js', import.meta.url));
const TELL_CPU = `data:text/javascript,process.on('exit', () => console.error('', ...Object.values(process.cpuUsage())))`;

const round = (value) => Number(value.toPrecision(3));
const whole = (value) => value.toLocaleString('en');
const many = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const unique = (name) => `${name}-${Date.now()}`;

const paragraph = (n) =>
  `<p>The café on pier ${n}, closed since the <a href="https://example.org/${n}">winter storms</a>, opens on Monday. ` +
  `${'Pilots expect the tide to reach the upper steps, and the ferry to be late. '.repeat(5)}</p>`;
const htmlOf = (kB) => many(kB * 2, paragraph).join('');
const itemOf = (kB) => ({
  feed: { url: 'https://example.org/feed' },
  ...{ id: 'pier', title: 'The pier opens on Monday', link: 'https://example.org/pier', content: htmlOf(kB) },
});
const feedsOf = (origin, count) => many(count, (n) => ({ url: `${origin}/2/${n}`, labels: { folder: `F${n % 50}` } }));

/** In ms, of all threads. */
async function cpuOf(work) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

/** Of one call, once the code is warm: calls are repeated in doubling numbers until they take 200 ms. */
async function cpuOfCall(call) {
  await call();
  for (let calls = 1; ; calls *= 2) {
    const ms = await cpuOf(async () => {
      for (let n = 0; n < calls; n++) await call();
    });
    if (ms > 200) return ms / calls;
  }
}

async function cpuOfNode(...argv) {
  const options = { maxBuffer: 2 ** 30 };
  const { stderr } = await promisify(execFile)(process.execPath, ['--import', TELL_CPU, ...argv], options);
  const [user, system] = stderr.trim().split(/\s/).slice(-2).map(Number);
  return (user + system) / 1000;
}

/** Reports two sizes. `measure` gives for a size the CPU in ms, ours and the floor's. */
async function compare(report, name, floor, unit, sizes, measure) {
  const runs = [];
  for (const size of sizes) runs.push([size, ...(await measure(size))]);
  const [small, large] = runs.map(([size, ms]) => ms / size);
  const detail = runs.map(([size, ms]) => `${whole(size)} ${unit}: ${round(ms)} ms`).join('; ');
  const ratios = runs.map(([, ms, least]) => `${round(ms / least)}×`).join(', ');
  report(`${name}, against ${floor}`, ratios, `${detail}; growth ${round(large / small)}`);
}

async function transforms(report) {
  const sized = (name, floor, ours, bare, sizes = [1, 400]) =>
    compare(report, name, floor, 'kB', sizes, async (kB) => {
      const record = { key: 'pier', headers: {}, value: itemOf(kB) };
      return [await cpuOfCall(() => ours(record)), await cpuOfCall(() => bare(record.value.content))];
    });
  const toText = compile({ wordwrap: false });
  await sized('plainText()', 'html-to-text', plainText(), toText);
  await sized('safeHtml()', 'sanitize-html', safeHtml(), sanitizeHtml);

  // No rule matches, so all of the text is searched.
  const words = many(1000, (n) => `${['pier', 'tide', 'storm', 'cargo'][n % 4]}${n.toString(36)}x`);
  const search = (list) => {
    const pattern = new RegExp(`\\b(?:${list.join('|')})\\b`, 'i');
    return (html) => pattern.test(html.replace(/<[^>]*>/g, ' '));
  };
  const [few, floor] = [words.slice(0, 5), 'one regular expression'];
  const routes = words.slice(0, 100).map((word) => ({ words: word, topic: word }));
  await sized('keep(), 5 words', floor, keep({ words: few }), search(few));
  await sized('keep(), 1,000 words', floor, keep({ words }), search(words));
  await sized('fromSpec(), keep with a *', floor, fromSpec({ keep: { words: 'harbour*' } }), search(['harbour\\w*']));
  await sized('drop(), a pattern', floor, drop({ pattern: '\\bquay\\d+' }), search(['quay\\d+']));
  await sized('route(), 100 rules', floor, route(routes), search(words.slice(0, 100)));
  await sized('matches(), 5 words', floor, ({ value }) => matches({ words: few }, value), search(few));

  const article = fullArticle({ maxArticleBytes: 1e6 });
  const pageOf = (html) => `<html><body><nav><a href="/">Home</a></nav><article>${html}</article></body></html>`;
  async function fetchArticle({ value: { content, ...value }, ...record }) {
    const fetch = async () => new Response(pageOf(content), { headers: { 'content-type': 'text/html' } });
    const { headers } = await article({ ...record, value }, { fetch, signal: new AbortController().signal });
    assert.deepEqual(headers, {});
  }
  const read = (html) => new Readability(parseHTML(pageOf(html)).document).parse();
  await sized('fullArticle()', 'Readability on linkedom', fetchArticle, read, [10, 400]);
}

async function consumer(report, { kafka }) {
  // The addon runs on one version of Node, and the parts that need no Kafka on any.
  const { default: Kafka } = await import('@confluentinc/kafka-javascript');
  const client = new Kafka.KafkaJS.Kafka({ 'bootstrap.servers': String(kafka.brokers), log_level: 0 });
  const topics = new Map();
  for (const [kB, count] of [
    [1, 50_000],
    [100, 1000],
  ]) {
    const [topic, value, producer] = [
      unique(`items-${kB}`),
      Buffer.from(JSON.stringify(itemOf(kB))),
      client.producer(),
    ];
    await producer.connect();
    for (let n = 0; n < count; n += 1000) await producer.send({ topic, messages: many(1000, () => ({ value })) });
    await producer.disconnect();
    topics.set(kB, { topic, count });
  }
  /** The CPU a record. `start` gets what to call for each record, and gives how to stop. */
  async function consume(kB, start) {
    const { topic, count } = topics.get(kB);
    let [left, stop] = [count];
    const ms = await cpuOf(
      () =>
        new Promise((done) => {
          stop = start(topic, unique('group'), () => --left || done());
        }),
    );
    await (await stop)();
    return ms / count;
  }
  async function theirs(topic, groupId, seen) {
    const own = client.consumer({ 'group.id': groupId, 'auto.offset.reset': 'earliest' });
    await own.connect();
    await own.subscribe({ topic });
    await own.run({ eachMessage: async ({ message }) => seen(JSON.parse(message.value)) });
    return () => own.disconnect();
  }
  const floors = new Map();
  for (const kB of topics.keys()) floors.set(kB, await consume(kB, theirs));
  for (const handler of ['onItem', 'onBatch']) {
    async function ours(topic, groupId, seen) {
      const handle = handler === 'onItem' ? seen : (items) => items.forEach(seen);
      const own = createRssConsumer({ kafka, topic, groupId, [handler]: handle });
      await own.start();
      return () => own.stop();
    }
    const measure = async (kB) => [await consume(kB, ours), floors.get(kB)];
    const name = `createRssConsumer(), ${handler}`;
    await compare(report, name, "the client's eachMessage and JSON.parse", 'kB', [...topics.keys()], measure);
  }
}

async function opml(report) {
  const sizes = [MOST_FEEDS / 100, MOST_FEEDS];
  await compare(report, 'toOpml()', 'feedsmith', 'feeds', sizes, async (count) => {
    const feeds = feedsOf('https://example.org', count);
    const outlines = feeds.map(({ url }) => ({ type: 'rss', text: url, xmlUrl: url }));
    return [await cpuOfCall(() => toOpml(feeds)), await cpuOfCall(() => generateOpml({ body: { outlines } }))];
  });
  await compare(report, 'fromOpml()', 'feedsmith', 'feeds', sizes, async (count) => {
    const file = toOpml(feedsOf('https://example.org', count));
    const read = () => assert.equal(fromOpml(file).feeds.length, count);
    return [await cpuOfCall(read), await cpuOfCall(() => parseOpml(file))];
  });
}

/** Both `status()` calls and every command, beside a running source with a stored list of that many feeds. */
async function measureFleet({ kafka, origin, folder }, count) {
  // No feed falls due, so that nothing is timed together with polls.
  const config = { name: unique('fleet'), topic: unique('news'), kafka, schedule: '0 0 29 2 *' };
  const [list, source] = [createFeedList(config), createRssSource({ ...config, feeds: [] })];
  const [configFile, opmlFile] = [join(folder, 'config.json'), join(folder, 'feeds.opml')];
  const feeds = feedsOf(origin, count);
  writeFileSync(configFile, JSON.stringify(config));
  writeFileSync(opmlFile, toOpml(feeds));
  const costs = new Map();
  async function command(label, ...argv) {
    costs.set(
      label,
      await cpuOfNode(BIN, '--config', configFile, ...label.split(' ').filter((word) => word[0] !== '<'), ...argv),
    );
  }
  try {
    await command('feeds import', opmlFile);
    await source.start();
    const status = await list.status();
    assert.equal(status.feeds.filter(({ owner }) => owner).length, count);
    const copy = await cpuOfCall(() => JSON.parse(JSON.stringify(status)));
    const calls = [await cpuOfCall(() => source.status()), await cpuOfCall(() => list.status())];
    const feed = `${origin}/2/added`;
    for (const label of ['status', 'status --all', 'status --json', 'feeds list', 'feeds export', 'preflight'])
      await command(label);
    for (const verb of ['add', 'poll', 'pause', 'resume']) await command(`feeds ${verb} <feed>`, feed);
    await command('feeds update <feed>', feed, '--label', 'desk=harbour');
    await command('status <feed>', feed);
    await command('explain <feed>', feed, 'item-0');
    await command('feeds resend <feed>', feed, 'item-0');
    for (const verb of ['reset', 'remove']) await command(`feeds ${verb} <feed>`, feed);
    return { copy, calls, costs };
  } finally {
    await Promise.all([list.close(), source.stop()]);
  }
}

async function status(report, site) {
  const bare = await cpuOfNode('-e', '');
  const fleets = new Map();
  for (const count of [10, ...LISTS]) fleets.set(count, await measureFleet(site, count));
  for (const [at, name] of ['source.status()', 'createFeedList().status(), both ends'].entries()) {
    const measure = (count) => [fleets.get(count).calls[at], fleets.get(count).copy];
    await compare(report, name, 'a copy through JSON', 'feeds', LISTS, measure);
  }
  /** Growth leaves out what the command takes on the smallest input. */
  function reportCommand(label, unit, sizes, costs) {
    const [, middle, large] = costs.map((ms, at) => (ms - costs[0]) / sizes[at]);
    const detail = costs.map((ms, at) => `${whole(sizes[at])} ${unit}: ${round(ms)} ms`).join('; ');
    const growth = costs[2] > 2 * costs[0] ? round(large / middle) : 'none';
    const ratios = costs.map((ms) => `${round(ms / bare)}×`).join(', ');
    report(`\`${label}\`, against a bare Node`, ratios, `${detail}; growth ${growth}`);
  }
  for (const label of fleets.get(10).costs.keys()) {
    reportCommand(
      label,
      'feeds',
      [...fleets.keys()],
      [...fleets.values()].map(({ costs }) => costs.get(label)),
    );
  }
  const sizes = [10, MOST_FEEDS / 100, MOST_FEEDS / 10];
  const [checks, runs] = [[], []];
  for (const size of sizes) {
    checks.push(await cpuOfNode(BIN, 'check', `${site.origin}/${size}/0`));
    const file = join(site.folder, 'once.json');
    const feeds = feedsOf(site.origin, size);
    writeFileSync(file, JSON.stringify({ name: unique('once'), topic: unique('news'), kafka: site.kafka, feeds }));
    runs.push(await cpuOfNode(BIN, '--config', file, 'run', '--once'));
  }
  reportCommand('check', 'items', sizes, checks);
  reportCommand('run --once', 'feeds', sizes, runs);
}

export async function features(report) {
  const parts = { transforms, consumer, opml, status };
  const server = createServer(({ url }, response) => {
    const item = (n) => `<item><guid>item-${n}</guid><title>Tide ${n}</title></item>`;
    response.end(`<rss version="2.0"><channel>${many(Number(url.split('/')[1]), item).join('')}</channel></rss>`);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const broker = process.env.KAFKA_BROKERS ? undefined : await startBroker();
  const site = {
    origin: `http://127.0.0.1:${server.address().port}`,
    kafka: { brokers: broker?.brokers ?? process.env.KAFKA_BROKERS.split(',') },
    folder: mkdtempSync(join(tmpdir(), 'features-')),
  };
  try {
    for (const name of process.env.FEATURES?.split(',') ?? Object.keys(parts)) await parts[name](report, site);
  } finally {
    rmSync(site.folder, { recursive: true });
    await broker?.stop();
  }
}
