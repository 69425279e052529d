import { createRequire } from 'node:module';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { documented } from '../package/projects.js';
import { readTopic, startBroker, uniqueName } from '../support/broker.js';
import { feedOf, quiet } from '../support/feeds.js';
import { leaks, planted, watchedSource } from './leaks.js';
import { startApache } from './servers/apache.js';
import { makeCertificates } from './servers/certificates.js';
import { USER } from './servers/daemon.js';
import { REALM, startKdc } from './servers/kdc.js';

const { ca, server, client, lockedKey, passphrase } = makeCertificates(planted('KafkaKey'));
let kdc;
let apache;
let broker;

beforeAll(async () => {
  kdc = await startKdc();
  apache = await startApache(feedOf('ba'), kdc);
  broker = await startBroker({
    listeners: { KERBEROS: 'SASL_PLAINTEXT', PASSWORD: 'SASL_SSL' },
    jvmOptions: [`-Djava.security.krb5.conf=${kdc.configFile}`],
    properties: {
      'listener.name.kerberos.sasl.enabled.mechanisms': 'GSSAPI',
      'listener.name.password.sasl.enabled.mechanisms': 'PLAIN',
      'listener.name.password.plain.sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="${planted('Sasl')}";`,
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.key': server.key,
      'ssl.keystore.certificate.chain': server.cert,
      'sasl.kerberos.service.name': 'kafka',
      'listener.name.kerberos.gssapi.sasl.jaas.config':
        'com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true isInitiator=false ' +
        `keyTab="${kdc.keytab('kafka/127.0.0.1')}" principal="kafka/127.0.0.1@${REALM}";`,
    },
  });
  vi.stubEnv('KRB5_CONFIG', kdc.configFile);
});
afterAll(() => Promise.all([broker?.stop(), apache?.stop(), kdc?.stop()]));

/** The broker marks a transaction as committed a moment after it says so. */
const committed = (topic, count) =>
  vi.waitFor(
    async () => {
      const records = await readTopic(broker.brokers, topic);
      expect(records.length).toBeGreaterThanOrEqual(count);
      return records;
    },
    { timeout: 30_000, interval: 200 },
  );

function sourceWith(cache, login, kafka = {}) {
  vi.stubEnv('KRB5CCNAME', cache);
  const name = uniqueName('kerberos');
  const source = createRssSource({
    name,
    topic: name,
    feeds: [apache.url('/negotiate/feed')],
    http: { auth: { type: 'negotiate' }, proxy: false },
    kafka: {
      brokers: [`127.0.0.1:${broker.ports.KERBEROS}`],
      sasl: { mechanism: 'gssapi', ...login },
      offsetsTopic: { partitions: 1 },
      connectTimeoutMs: 45_000,
      ...kafka,
    },
    logger: quiet,
  });
  onTestFinished(() => source.stop());
  return { source, topic: name };
}

test.each([
  ['a keytab', () => sourceWith(kdc.emptyCache(), { principal: `${USER}@${REALM}`, keytab: kdc.keytab(USER) })],
  ['a ticket from kinit', () => sourceWith(kdc.kinit(), {})],
])('%s logs in to both the feed and the broker', async (_name, make) => {
  const { source, topic } = make();
  expect(await source.pollOnce()).toMatchObject([{ status: 'changed', emitted: 2 }]);
  const records = await committed(topic, 2);
  expect(records.map(({ value }) => JSON.parse(value).id).sort()).toEqual(['a', 'b']);
});

test('a keytab with a wrong password does not open the source', async () => {
  const login = { principal: `retired@${REALM}`, keytab: kdc.keytab('retired') };
  const { source } = sourceWith(kdc.emptyCache(), login, { connectTimeoutMs: 5000 });
  await expect(source.start()).rejects.toThrow(/GSSAPI|Kerberos|kinit/i);
});

test('a client built without GSSAPI says how to get it', async () => {
  // The one addon that is installed has it, so its list of features is cut down.
  const addon = createRequire(import.meta.url)('@confluentinc/kafka-javascript');
  const { features } = addon;
  addon.features = features.filter((feature) => feature !== 'sasl_gssapi');
  onTestFinished(() => {
    addon.features = features;
  });
  await expect(sourceWith(kdc.emptyCache(), {}).source.start()).rejects.toThrow(
    `"${documented(/build_from_source/).trim()}"`,
  );
});

function sourceWithSecrets(password) {
  const name = uniqueName('secrets');
  const feed = `${apache.url('/feed').replace('//', `//u:${planted('UserInfo')}@`)}?token=${planted('Query')}`;
  const kafka = {
    brokers: [`127.0.0.1:${broker.ports.PASSWORD}`],
    ssl: { ca, cert: client.cert, key: lockedKey, passphrase },
    sasl: { mechanism: 'plain', username: 'reader', password },
    client: { debug: 'conf,security,broker', 'ssl.keystore.password': planted('Raw') },
    offsetsTopic: { partitions: 1 },
    connectTimeoutMs: password === planted('Sasl') ? 45_000 : 5000,
  };
  return { name, ...watchedSource({ name, topic: name, feeds: [feed], http: { proxy: false }, kafka }) };
}

test("no secret reaches a topic or the client's own debug log", async () => {
  const { name, source, shown } = sourceWithSecrets(planted('Sasl'));
  expect(await source.pollOnce()).toMatchObject([{ emitted: 2 }]);
  shown.push(source.status());
  await source.stop();
  const [records, offsets] = await Promise.all([committed(name, 2), committed(`${name}.offsets`, 1)]);
  expect(shown).toContainEqual(expect.stringContaining('SASL'));
  expect(leaks([...shown, ...records, ...offsets])).toEqual([]);
});

test('nor does one that the broker refuses', async () => {
  const { source, shown } = sourceWithSecrets(planted('Refused'));
  const error = await source.start().catch((thrown) => thrown);
  expect(error.message).toMatch(/authentication/i);
  expect(leaks([...shown, error, source.status()])).toEqual([]);
});
