// What takes a broker of its own: TLS, SASL, ACLs, a wrong advertised listener and the defaults of a larger cluster.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { diskUsage, preflight, watchDisk } from '../../src/admin/index.js';
import { freePort, startBroker } from '../support/broker.js';
import { quiet } from '../support/feeds.js';

const password = 'ferry-ticket-2718';
const passphrase = 'fog-bell-3141';
const PROTOCOLS = {
  PLAINTEXT: 'PLAINTEXT',
  CONTROLLER: 'PLAINTEXT',
  ASTRAY: 'PLAINTEXT',
  SASL: 'SASL_SSL',
  MTLS: 'SSL',
};
const ports = {};
let folder;
let broker;
let ca;
let key;

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), 'kafka-rss-admin-'));
  const openssl = (args) => execFileSync('openssl', args.split(' '), { cwd: folder, encoding: 'utf8', stdio: 'pipe' });
  openssl(
    'req -x509 -newkey rsa:2048 -nodes -keyout k.pem -out c.pem -subj /CN=root -addext subjectAltName=IP:127.0.0.1',
  );
  ca = readFileSync(join(folder, 'c.pem'), 'utf8');
  key = openssl(`pkey -in k.pem -aes128 -passout pass:${passphrase}`);
  for (const name of [...Object.keys(PROTOCOLS), 'closed']) ports[name] = await freePort();
  const addresses = (at) => Object.keys(PROTOCOLS).map((name) => `${name}://127.0.0.1:${at[name]}`);
  const module = 'org.apache.kafka.common.security';
  broker = await startBroker({
    listeners: PROTOCOLS,
    authorizer: true,
    scram: [
      { username: 'root', password },
      { username: 'root256', password, mechanism: 'SCRAM-SHA-256' },
      { username: 'guest', password },
    ],
    properties: {
      listeners: addresses(ports),
      'advertised.listeners': addresses({ ...ports, ASTRAY: ports.closed }),
      'controller.quorum.voters': `1@127.0.0.1:${ports.CONTROLLER}`,
      'transaction.state.log.replication.factor': 3,
      'super.users': 'User:ANONYMOUS;User:root;User:root256;User:CN=root',
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.key': readFileSync(join(folder, 'k.pem'), 'utf8'),
      'ssl.keystore.certificate.chain': ca,
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.certificates': ca,
      'listener.name.mtls.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
      'listener.name.sasl.plain.sasl.jaas.config': `${module}.plain.PlainLoginModule required user_root="${password}";`,
      'listener.name.sasl.scram-sha-256.sasl.jaas.config': `${module}.scram.ScramLoginModule required;`,
      'listener.name.sasl.scram-sha-512.sasl.jaas.config': `${module}.scram.ScramLoginModule required;`,
      'listener.name.sasl.oauthbearer.sasl.jaas.config': `${module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="root";`,
    },
  });
});

afterAll(async () => {
  await broker?.stop();
  rmSync(folder, { recursive: true, force: true });
});

const at = (listener, more) => ({ brokers: [`127.0.0.1:${ports[listener]}`], ...more });
const login = (sasl, ssl = { ca }) =>
  at('SASL', { ssl, sasl: { mechanism: 'scram-sha-512', username: 'root', password, ...sasl } });
const check = async (kafka) => (await preflight({ name: 'news', topic: 'news', feeds: [], kafka })).findings;

function token() {
  const exp = Math.floor(Date.now() / 1000) + 600;
  const parts = [{ alg: 'none' }, { sub: 'root', exp }].map((part) =>
    Buffer.from(JSON.stringify(part)).toString('base64url'),
  );
  return { value: `${parts.join('.')}.`, expiresAt: exp * 1000 };
}

test.for([
  ['SCRAM-SHA-512', () => login()],
  ['SCRAM-SHA-256', () => login({ mechanism: 'scram-sha-256', username: 'root256' })],
  ['PLAIN', () => login({ mechanism: 'plain' })],
  ['OAUTHBEARER', () => at('SASL', { ssl: { ca }, sasl: { mechanism: 'oauthbearer', token } })],
  ['a client certificate', () => at('MTLS', { ssl: { ca: [Buffer.from(ca)], cert: ca, key, passphrase } })],
  ['an unverified certificate', () => login({}, { rejectUnauthorized: false })],
])("gives the size of the broker's volume over %s", async ([, kafka]) => {
  const [disk, ...others] = await diskUsage({ kafka: kafka() });
  const { blocks, bsize } = statfsSync(broker.directory);
  expect(others).toEqual([]);
  expect(disk).toMatchObject({ broker: 1, known: true, totalBytes: blocks * bsize });
  expect(disk.directories).toMatchObject([{ path: join(broker.directory, 'data'), freeBytes: disk.freeBytes }]);
});

test.for([
  ['a wrong password', () => login({ password: 'wrong-guess-1618' }), /authentication failed/i],
  ['a certificate that it does not trust', () => login({}, true), /self-signed certificate/],
  ['a wrong passphrase', () => at('MTLS', { ssl: { ca, cert: ca, key, passphrase: 'wrong-guess-1618' } }), /decrypt/],
])('names %s, and no secret', async ([, kafka, cause]) => {
  const error = await diskUsage({ kafka: kafka() }).catch((error) => error);
  expect(error).toMatchObject({ code: 'admin', message: expect.stringMatching(cause) });
  const findings = await check(kafka());
  expect(findings).toMatchObject([{ code: 'unreachable', message: expect.stringMatching(cause) }]);
  expect(inspect([error, findings], { depth: 9 })).not.toMatch(/wrong-guess|ferry-ticket/);
});

test('says so where a principal may not look', async () => {
  const kafka = login({ username: 'guest' });
  const watcher = watchDisk({ kafka, logger: quiet });
  const disk = await new Promise((resolve) => watcher.on('unknown', resolve));
  await watcher.stop();
  expect(disk).toEqual({
    broker: 1,
    known: false,
    message: expect.stringMatching(/cannot tell.*authorization failed/i),
  });
  expect(await check(kafka)).toMatchObject([{ code: 'unchecked', severity: 'warning' }]);
});

test('explains a transaction log that one broker cannot hold', async () => {
  expect(await check(at('PLAINTEXT'))).toMatchObject([
    {
      code: 'replication',
      severity: 'error',
      fix: expect.stringMatching(/transaction\.state\.log\.replication\.factor.* to 1/),
    },
  ]);
});

test('explains an advertised listener that cannot be reached', async () => {
  const message = expect.stringMatching(`advertises 127.0.0.1:${ports.closed}.*ECONNREFUSED`);
  expect(await check(at('ASTRAY'))).toMatchObject([{ code: 'advertised-listener', severity: 'error', message }]);
  expect(await diskUsage({ kafka: at('ASTRAY') })).toMatchObject([{ broker: 1, known: false }]);
});
