import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import type { AdminOptions, SASLOptions } from '@platformatic/kafka';
import type { KafkaOptions, KafkaSaslOptions, KafkaTlsOptions } from '../config/kafka.js';
import { refuse } from '../config/problems.js';

const ANSWER_MS = 15_000;
const RAW_SECURITY = /^(?:security\.protocol$|sasl\.|ssl[._]|enable\.ssl\.)/;
const MECHANISMS = { plain: 'PLAIN', 'scram-sha-256': 'SCRAM-SHA-256', 'scram-sha-512': 'SCRAM-SHA-512' } as const;

/** Going on without these settings could send a password in the clear, or trust the wrong broker. */
function unsupported({ sasl, client = {} }: KafkaOptions): string[] {
  const why = 'this call goes through @platformatic/kafka, which';
  const problems = Object.keys(client)
    .filter((name) => RAW_SECURITY.test(name))
    .map((name) => `kafka.client.${name}: ${why} takes no raw properties; use kafka.ssl and kafka.sasl`);
  if (sasl?.mechanism === 'gssapi')
    problems.push(`kafka.sasl: ${why} cannot log in with Kerberos; use another listener`);
  if (sasl?.mechanism === 'oauthbearer' && !sasl.token)
    problems.push(`kafka.sasl.token: required, as ${why} fetches none`);
  return problems;
}

function tlsOf({ ca, cert, key, passphrase, rejectUnauthorized = true }: KafkaTlsOptions): ConnectionOptions {
  return {
    ca: ca ? [ca].flat().map((pem) => Buffer.from(pem)) : undefined,
    cert: cert && Buffer.from(cert),
    key: key && Buffer.from(key),
    passphrase,
    rejectUnauthorized,
  };
}

async function saslOf(sasl: KafkaSaslOptions): Promise<SASLOptions | undefined> {
  if ('password' in sasl) return { ...sasl, mechanism: MECHANISMS[sasl.mechanism] };
  // A client lives for one call, so one token does for all its connections.
  const token = sasl.mechanism === 'oauthbearer' ? await sasl.token?.() : undefined;
  return token && { mechanism: 'OAUTHBEARER', token: token.value, oauthBearerExtensions: token.extensions };
}

function addressOf(broker: string): { host: string; port: number } {
  const [, host = broker, port = '9092'] = /^(?:\w+:\/\/)?\[?(.*?)\]?(?::(\d+))?$/.exec(broker) ?? [];
  return { host, port: Number(port) };
}

/** Throws a `config` error for settings that `@platformatic/kafka` cannot honour. */
export function checkSupported(kafka: KafkaOptions): void {
  refuse(unsupported(kafka));
}

/** Our Kafka options in the terms of `@platformatic/kafka`. */
export async function clientOptions(kafka: KafkaOptions): Promise<AdminOptions> {
  const { ssl, sasl, clientId = 'kafka-rss-source', connectTimeoutMs = ANSWER_MS } = kafka;
  const bootstrapBrokers = kafka.brokers.flatMap((brokers) => brokers.split(',')).map(addressOf);
  return {
    clientId,
    bootstrapBrokers,
    connectTimeout: connectTimeoutMs,
    requestTimeout: ANSWER_MS,
    retries: 1,
    retryDelay: 250,
    autocreateTopics: false,
    ...(ssl && {
      tls: tlsOf(ssl === true ? {} : ssl),
      // Hosted clusters route by the server's name, and TLS allows no address in its place.
      tlsServerName: bootstrapBrokers.every(({ host }) => !isIP(host)),
    }),
    ...(sasl && { sasl: await saslOf(sasl) }),
  };
}
