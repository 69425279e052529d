// examples/deploy/, and the options that only a config file has.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  AvroDeserializer,
  SchemaRegistryClient,
  SerdeType,
  SubjectNameStrategyType,
} from '@confluentinc/schemaregistry';
import Ajv from 'ajv';
import yaml from 'js-yaml';
import protobuf from 'protobufjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseData } from '../../src/cli/data-file.js';
import { resolveConfig } from '../../src/config/resolve.js';
import { CLOSING_MS } from '../../src/ops/attach.js';
import { CLOSE_MS } from '../../src/source/lifecycle.js';
import { eventually, mailServer } from '../ops/rig.js';
import { freePort, readTopic, sharedBrokers, uniqueName } from '../support/broker.js';
import { launch, root, run, scratchFolder } from '../support/commands.js';
import { feedOf, serve } from '../support/feeds.js';
import { useRegistry } from '../support/registry.js';
import { cli, folderWith, start } from './harness.js';

const serveRegistry = useRegistry();
const EXAMPLE = 'examples/deploy/config.yaml';
const PASSWORD = 'pa/ss+Qx81hunter2';
const pod = yaml.load(readFileSync('examples/deploy/kubernetes.yaml', 'utf8')).spec.template;
const [container] = pod.spec.containers;

const archived = (directory) =>
  readdirSync(directory, { recursive: true })
    .filter((file) => file.endsWith('.jsonl'))
    .flatMap((file) => readFileSync(join(directory, file), 'utf8').trim().split('\n'))
    .map((line) => JSON.parse(line).value.id)
    .sort();

const valuesIn = async (topic) => (await readTopic(sharedBrokers(), topic)).map(({ bytes }) => bytes);
const folderOf = (config) => folderWith({ 'kafka-rss-source.config.json': JSON.stringify(config) });
const withLogin = (url, password) => url.replace('//', `//ann:${encodeURIComponent(password)}@`);

function onKafka(options) {
  const name = uniqueName('deploy');
  return { name, topic: name, kafka: { brokers: sharedBrokers() }, ...options };
}

/** A config in JavaScript that needs no Kafka. */
const scriptOf = (options, code = '') =>
  folderWith({
    'kafka-rss-source.config.mjs': `export default {
      ...${JSON.stringify(options)},
      sink: { async write() {} },
      offsetStore: { load: async () => new Map(), async save() {} },
      ${code}
    }`,
  });

async function exampleServers() {
  const site = await serve({ '/world': feedOf(['storm', 'vote']), '/hooks/T0hunter2': '' });
  const [smtp, registry] = [await mailServer(PASSWORD), await serveRegistry(`ann:${PASSWORD}`)];
  const env = {
    NAME: uniqueName('deploy'),
    KAFKA_BROKERS: sharedBrokers().join(),
    WORLD_FEED: site.url('/world'),
    PARTNER_FEED: site.url('/partner?token=hunter2'),
    ...{ REGISTRY_URL: registry.url, REGISTRY_USER: 'ann', REGISTRY_PASSWORD: PASSWORD },
    SLACK_WEBHOOK_URL: site.url('/hooks/T0hunter2'),
    SMTP_URL: withLogin(smtp.url, PASSWORD),
    ARCHIVE_DIRECTORY: scratchFolder(),
    ...{ POLL_MS: '100', MIN_ITEMS: '2', ALERT_GROUP_MS: '0' },
  };
  return { site, smtp, registry, env, posts: () => site.requests.filter(({ url }) => url.startsWith('/hooks')) };
}

describe('examples/deploy', () => {
  test('runs with the arguments of the manifest, answers its probes, and uses every option', async () => {
    const { smtp, registry, env, posts } = await exampleServers();
    let answer;
    const answered = new Promise((resolve) => (answer = resolve));
    registry.answers[`${env.NAME}-value`] = () => answered;
    const mounted = `${container.volumeMounts[0].mountPath}/config.yaml`;
    const args = container.args.map((arg) => ({ [mounted]: EXAMPLE, '0.0.0.0': '127.0.0.1' })[arg] ?? arg);
    const child = launch('dist/cli/bin.js', [...args, '--port', '0'], env);
    const [, origin] = await child.printed(/metrics at (http:[^"]+)/);
    const probes = [container.startupProbe, container.livenessProbe, container.readinessProbe];
    const paths = [...probes.map(({ httpGet }) => httpGet.path), pod.metadata.annotations['prometheus.io/path']];
    const statuses = () => Promise.all(paths.map(async (path) => (await fetch(origin + path)).status));
    expect(await statuses()).toEqual([200, 200, 503, 200]);

    answer();
    await child.printed(/SLA 'daily volume' is met/);
    await eventually(() => expect([smtp.mails.length, posts().length]).toEqual([1, 1]));
    expect(smtp.mails[0]).toMatchObject({ to: ['ops@example.org'], body: expect.stringContaining('- partner: ') });
    expect(await statuses()).toEqual([200, 200, 200, 200]);
    expect(await child.end()).toBe(0);

    expect(registry.subjects).toEqual([`${env.NAME}-value`, `${env.NAME}.weather-value`]);
    const basicAuthCredentials = { credentialsSource: 'USER_INFO', userInfo: `ann:${PASSWORD}` };
    const client = new SchemaRegistryClient({ baseURLs: [registry.url], basicAuthCredentials });
    const avro = new AvroDeserializer(client, SerdeType.VALUE, {
      subjectNameStrategyType: SubjectNameStrategyType.TOPIC,
    });
    const itemsIn = async (topic) =>
      Promise.all((await valuesIn(topic)).map((bytes) => avro.deserialize(topic, bytes)));
    expect(await itemsIn(env.NAME)).toMatchObject([{ id: 'vote', feed: { id: 'world' } }]);
    expect(await itemsIn(`${env.NAME}.weather`)).toMatchObject([{ id: 'storm' }]);
    expect(archived(env.ARCHIVE_DIRECTORY)).toEqual(['storm', 'vote']);
    expect(child.output()).not.toContain('hunter2');
    for (const line of child.output().trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('level');
  });

  test("the manifest has the command's port, and more time than a stop may take", async () => {
    const [{ name, containerPort }] = container.ports;
    expect((await cli(['run', '--help'])).stdout).toMatch(new RegExp(`--port <number> .*default: ${containerPort}`));
    expect(pod.metadata.annotations['prometheus.io/port']).toBe(String(containerPort));
    for (const probe of ['startupProbe', 'livenessProbe', 'readinessProbe'])
      expect(container[probe].httpGet.port).toBe(name);
    const { stopTimeoutMs: given } = yaml.load(readFileSync(EXAMPLE, 'utf8'));
    const { stopTimeoutMs } = resolveConfig(onKafka({ feeds: [], stopTimeoutMs: given })).settings;
    const longestMs = stopTimeoutMs + Math.max(CLOSE_MS, stopTimeoutMs) + Math.max(CLOSING_MS, stopTimeoutMs);
    expect(pod.spec.terminationGracePeriodSeconds * 1000).toBe(longestMs + 5000);
  });

  test('the other commands take its config, and tell nobody', async () => {
    const { smtp, registry, env, posts } = await exampleServers();
    const command = (...argv) => cli([...argv, '--config', join(process.cwd(), EXAMPLE)], { env });
    expect(await command('check', 'world')).toMatchObject({ code: 0, stdout: expect.stringContaining('2 records') });
    expect(await command('check', 'partner')).toMatchObject({ code: 1, stdout: expect.stringContaining('404') });
    expect(await command('feeds', 'add', env.WORLD_FEED)).toMatchObject({ code: 0 });
    expect(await command('status')).toMatchObject({ code: 1, stdout: expect.stringContaining('1 feed') });
    expect([smtp.mails, posts(), registry.requests, readdirSync(env.ARCHIVE_DIRECTORY)]).toEqual([[], [], [], []]);
  });
});

describe('the JSON Schema of the config', () => {
  const shipped = JSON.parse(readFileSync('schemas/config.schema.json', 'utf8'));
  const fits = new Ajv({ strictTypes: false }).compile(shipped);

  test('is what "node --import tsx scripts/config-schema.mjs" writes', async () => {
    const file = join(scratchFolder(), 'schema.json');
    await run('node', ['--import', 'tsx', 'scripts/config-schema.mjs', file]);
    expect(shipped).toEqual(JSON.parse(readFileSync(file, 'utf8')));
  });

  test('takes the example with and without its variables, and refuses typos', async () => {
    const text = readFileSync(EXAMPLE, 'utf8');
    expect(fits(yaml.load(text)) || fits.errors).toBe(true);
    const { env } = await exampleServers();
    const numbers = {
      pollIntervalMs: 1,
      slas: [{ minItems: 1, windowMs: 1 }],
      alerts: { webhook: 'https://a.example' },
    };
    expect(fits({ ...parseData(text, EXAMPLE, env), ...numbers, $schema: './schema.json' }) || fits.errors).toBe(true);
    for (const word of [
      'pollIntervalMs',
      'brokers',
      'route',
      'words',
      'avro',
      'username',
      'minItems',
      'slack',
      'directory',
    ]) {
      expect(fits(yaml.load(text.replace(new RegExp(`\\b${word}(?=:|$)`, 'm'), `${word}x`))), word).toBe(false);
    }
    expect([fits({ pollIntervalMs: 'soon' }), fits({ sink: {} })]).toEqual([false, false]);
  });
});

test.each([
  [{ alerts: {} }, 'alerts: '],
  [{ alerts: { webhok: 'https://a.example/hunter2' } }, 'alerts.webhok: unknown option'],
  [{ alerts: { webhook: 'ftp://a.example/hunter2' } }, 'alerts.webhook: must be an http'],
  [{ alerts: { email: { transport: 'mail.example', to: 'a@b' } } }, 'alerts.email.transport: must be a URL'],
  [{ alerts: { email: { transport: 'smtp://ann:12/hunter2@localhost', to: 'a@b' } } }, 'percent-encoded'],
  [{ alerts: { email: { transport: 'smtp://ann:12?hunter2@localhost', to: 'a@b' } } }, 'percent-encoded'],
  [{ slas: [{ minItems: 1, windowMs: 1000 }, { minItems: 1 }] }, 'slas[1].windowMs: '],
  [{ slas: [{ minItems: 1, windowMs: 1000, feeds: ['none'] }] }, 'slas[0].feeds[0]: '],
  [{ archive: { directory: '/dev/null/archive' } }, 'archive.directory: '],
  [{ format: 'avro' }, 'such as { avro: { registry } }'],
  [{ format: {} }, 'format: must have one of avro, protobuf and jsonSchema'],
  [{ format: { avro: { registry: 'localhost:8081' } } }, 'format.avro.registry: must be a URL'],
  [{ format: { xml: {} } }, 'format.xml: unknown option'],
  [{ setup: 'hunter2' }, 'setup: '],
])('run refuses %j before it starts', async (options, message) => {
  const kafka = { brokers: [`127.0.0.1:${await freePort()}`] };
  const cwd = folderOf({ $schema: './schema.json', name: 'n', topic: 't', kafka, ...options });
  const { code, all } = await cli(['run', '--once'], { cwd });
  expect([code, all]).toEqual([2, expect.stringContaining(message)]);
  expect(all).not.toContain('hunter2');
});

test('--once awaits setup(), and ends with its alerts sent and its archive written', async () => {
  const site = await serve({ '/feed': feedOf('ba'), '/hook': '' });
  const [smtp, directory] = [await mailServer(PASSWORD), scratchFolder()];
  const email = { transport: withLogin(smtp.url, PASSWORD), from: 'rss@example.org', to: 'ops@example.org' };
  const options = { feeds: [site.url('/dead')], archive: { directory }, alerts: { afterFailures: 1, email } };
  const setup = `async setup(source) { await null; await source.addFeed('${site.url()}') }`;
  expect(await cli(['run', '--once'], { cwd: scriptOf(options, setup) })).toMatchObject({ code: 1 });
  expect([smtp.mails.length, archived(directory)]).toEqual([1, ['a', 'b']]);

  email.transport = withLogin(smtp.url, 'wrong/hunter2');
  options.alerts.webhook = site.url('/hooks/hunter2');
  const { stderr } = await cli(['run', '--once'], { cwd: scriptOf(options) });
  expect(stderr).toMatch(/not sent by e-mail.*Not \*\*\*/);
  expect(stderr).toMatch(/not sent by webhook.*404/);
  expect(stderr).not.toContain('hunter2');

  const failed = await cli(['run', '--once'], { cwd: scriptOf(options, "setup() { throw new Error('No table') }") });
  expect(failed).toMatchObject({ code: 2, stderr: expect.stringContaining('setup() failed: No table') });
  const closed = "offsetStore: { load: () => Promise.reject(new Error('Down')), async save() {} }";
  const outage = scriptOf({ feeds: options.feeds }, `${closed}, setup: (source) => source.start()`);
  expect(await cli(['run', '--once'], { cwd: outage })).toMatchObject({ code: 3 });
});

test("an SLA's count outlasts a restart", async () => {
  const site = await serve({ '/first': feedOf('ba'), '/second': feedOf('c') });
  const config = onKafka({ tasks: { index: 0, count: 1 }, slas: [{ minItems: 3, windowMs: 86_400_000 }] });
  const runOn = (path, ...flags) => start(['run', ...flags], { cwd: folderOf({ ...config, feeds: [site.url(path)] }) });
  expect(await runOn('/first', '--once').ended).toMatchObject({ code: 0, stderr: '' });
  const second = runOn('/second', '--port', '0');
  await second.logged(/is met, with 3 of 3 items/);
  expect(await second.stop()).toMatchObject({ code: 0 });
});

test('--once alerts if Kafka or the registry is down from the start', async () => {
  const site = await serve({ '/hook': '' });
  const down = `127.0.0.1:${await freePort()}`;
  const outages = [
    { kafka: { brokers: [down], connectTimeoutMs: 500 } },
    { format: { avro: { registry: `http://${down}` } } },
  ];
  for (const outage of outages) {
    const cwd = folderOf(onKafka({ feeds: [site.url()], alerts: { webhook: site.url('/hook') }, ...outage }));
    expect(await cli(['run', '--once', '--fail-on', 'none'], { cwd })).toMatchObject({ code: 3 });
    expect(site.requests.splice(0).map(({ url }) => url)).toEqual(['/hook']);
  }
});

test('a setup() that hangs is logged as JSON, also in a terminal, and ends the process in the end', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const called = once(process, 'setup');
  const cwd = scriptOf({}, "setup: () => new Promise(() => process.emit('setup'))");
  const running = start(['run', '--port', '0', '--json'], { cwd, columns: 80 });
  await Promise.all([called, running.logged(/"message":"Starting \(/)]);
  vi.advanceTimersByTime(5 * 60_000);
  const { code, json, stderr } = await running.ended;
  expect([code, json.error.message]).toEqual([3, "The config's setup() did not finish within 5 minutes"]);
  for (const line of stderr.trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('level');
});

test("Node's warnings and an uncaught error are JSON too, without their secrets", async () => {
  const stray = "Promise.reject(new Error('No https://a.example/?token=hunter2'))";
  const cwd = scriptOf({}, `setup() { process.emitWarning('Careful'); setImmediate(() => ${stray}) }`);
  const args = ['run', '--port', '0', '--json'];
  const { code, stderr } = await run(join(root, 'dist/cli/bin.js'), args, { cwd }).catch((error) => error);
  expect([code, stderr]).toEqual([1, expect.not.stringContaining('hunter2')]);
  expect(
    stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ level: 'warn', message: 'Warning: Careful' }),
      expect.objectContaining({ level: 'error', message: expect.stringMatching(/^Uncaught Error: No https/) }),
    ]),
  );
});

test('/live fails once the source has given up, while its last alert is being sent', async () => {
  let answer;
  const answered = new Promise((resolve) => (answer = resolve));
  const site = await serve({ '/feed': feedOf('a'), '/hook': () => answered });
  const options = { feeds: [site.url()], alerts: { webhook: site.url('/hook') }, health: { stopAfterMs: 1 } };
  const cwd = scriptOf({ ...options, stopTimeoutMs: 50 }, "sink: { async write() { throw new Error('Disk full') } }");
  const running = start(['run', '--port', '0'], { cwd });
  const [, origin] = await running.logged(/metrics at (http:\S+)/);
  await running.logged(/error Unable to deliver/);
  expect((await fetch(`${origin}/live`)).status).toBe(503);
  answer('');
  expect(await running.ended).toMatchObject({ code: 3, stderr: expect.not.stringContaining('Alert not sent') });
});

describe('a format with a registry', () => {
  test('writes Protobuf, also of a title that was cut inside an emoji', async () => {
    const feed = { version: 'https://jsonfeed.org/version/1.1', items: [{ id: 'a', title: 'Tides 🌊'.slice(0, -1) }] };
    const [site, registry] = [await serve({ '/feed': JSON.stringify(feed) }), await serveRegistry()];
    const config = onKafka({ feeds: [site.url()], format: { protobuf: { registry: registry.url } } });
    expect(await cli(['run', '--once'], { cwd: folderOf(config) })).toMatchObject({ code: 0 });
    const [[bytes], { id, schema }] = [await valuesIn(config.topic), await registry.latest(config.topic)];
    const type = protobuf.parse(schema).root.lookupType('FeedItem');
    expect([bytes[0], bytes.readInt32BE(1), bytes[5]]).toEqual([0, id, 0]);
    expect(type.decode(bytes.subarray(6))).toMatchObject({ id: 'a', title: 'Tides \ufffd', feed: { url: site.url() } });
  });

  test.each([
    ['the schema of 0.1.0', readFileSync('test/fixtures/schemas/0.1.0/item.avsc', 'utf8'), 0, /^$|Starting/],
    ['an incompatible schema', '"string"', 2, /cannot register item.avsc .* answered 409/],
  ])('after %s, under BACKWARD compatibility', async (_, schema, code, message) => {
    const [site, registry] = [await serve({ '/feed': feedOf('a') }), await serveRegistry()];
    const config = onKafka({ feeds: [site.url()], format: { avro: { registry: registry.url } } });
    await registry.register(config.topic, { schemaType: 'AVRO', schema }, 'BACKWARD');
    const ended = await cli(['run', '--once'], { cwd: folderOf(config) });
    expect(ended).toMatchObject({ code, stderr: expect.stringMatching(message) });
    expect((await registry.latest(config.topic)).version).toBe(code === 0 ? 2 : 1);
  });

  test("writes JSON Schema to a function's topic too, and a dead letter for an item that does not fit", async () => {
    const [site, registry] = [await serve({ '/feed': feedOf('ba') }), await serveRegistry()];
    const config = onKafka({ feeds: [site.url()], format: { jsonSchema: { registry: registry.url } } });
    const [other, deadLetterTopic] = [`${config.topic}.other`, `${config.topic}.dead`];
    const cwd = folderWith({
      'kafka-rss-source.config.mjs': `export default {
        ...${JSON.stringify({ ...config, deadLetterTopic })},
        transform: (record) => record.value.id === 'a'
          ? { ...record, topic: '${other}' }
          : { ...record, value: { ...record.value, mood: 'calm' } },
      }`,
    });
    expect(await cli(['run', '--once'], { cwd })).toMatchObject({ code: 0, stderr: expect.stringContaining('mood') });
    expect(registry.subjects).toEqual([`${config.topic}-value`, `${other}-value`]);
    const [bytes] = await valuesIn(other);
    expect([bytes.readInt32BE(1), JSON.parse(bytes.subarray(5)).id]).toEqual([(await registry.latest(other)).id, 'a']);
    expect((await valuesIn(deadLetterTopic)).map((letter) => JSON.parse(letter).id)).toEqual(['b']);
  });

  test.each([
    ['a wrong password', 2, 'answered 401', undefined, 'wrong/hunter2'],
    ['another server', 3, 'no Schema Registry', [200, 'Welcome']],
    ['an outage', 3, 'answered 503', [503, {}]],
  ])('fails at the start for %s', async (_, code, message, answer, password = PASSWORD) => {
    const [site, registry] = [await serve(), await serveRegistry(`ann:${PASSWORD}`)];
    const config = onKafka({ feeds: [site.url()], format: { avro: { registry: withLogin(registry.url, password) } } });
    registry.answers[`${config.topic}-value`] = () => answer;
    const ended = await cli(['run', '--port', '0', '--verbose'], { cwd: folderOf(config) });
    expect(ended).toMatchObject({ code, stderr: expect.stringContaining(message) });
    expect(ended.all).toContain(`format.avro.registry: cannot register item.avsc as ${config.topic}-value`);
    expect(ended.all).not.toMatch(/hunter2|YW5uO/);
    expect(site.requests).toEqual([]);
  });

  test('that hangs holds up only the feed of a new topic, until it answers', async () => {
    const [site, registry] = [await serve({ '*': feedOf('a') }), await serveRegistry()];
    const config = onKafka({ feeds: [site.url()], pollIntervalMs: 100, format: { avro: { registry: registry.url } } });
    const [late, cwd] = [`${config.topic}.late`, folderOf(config)];
    let answer;
    const answered = new Promise((resolve) => (answer = resolve));
    registry.answers[`${late}-value`] = () => answered;
    const running = start(['run', '--port', '0'], { cwd });
    await running.logged(/Started/);
    await cli(['feeds', 'add', site.url('/late'), '--topic', late], { cwd });
    await running.logged(/has not yet registered \S+-value$/m);
    site.routes['/feed'] = feedOf('ba');
    await eventually(async () => expect(await valuesIn(config.topic)).toHaveLength(2));
    answer();
    await eventually(async () => expect(await valuesIn(late)).toHaveLength(1));
  });
});
