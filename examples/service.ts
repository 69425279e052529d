// A service with everything wired up: /health, /metrics, an SLA, alerts, an archive and a disk watch.
//
//   KAFKA_BROKERS=localhost:9092 FEEDS='https://example.org/feed.xml' node --import tsx examples/service.ts
//
// FEEDS is separated by spaces. Optional: NAME, TOPIC, POLL_INTERVAL_MS, HOST, PORT, DATA_DIR, ALERT_WEBHOOK, and
// SMTP_URL with ALERT_FROM and ALERT_TO. Outside a clone, install nodemailer, prom-client and @platformatic/kafka@1.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createRssSource } from 'kafka-rss-source';
import { watchDisk } from 'kafka-rss-source/admin';
import { collectMetrics, keepArchive, sendAlerts, watchSla } from 'kafka-rss-source/ops';
import { createFileOffsetStore } from 'kafka-rss-source/stores';
import nodemailer from 'nodemailer';
import promClient from 'prom-client';

const HOUR = 3_600_000;
const { env } = process;
const dataDir = env.DATA_DIR ?? 'data';

function required(name: string): string {
  const value = env[name]?.trim();
  if (!value) throw new Error(`Set ${name}`);
  return value;
}

const kafka = { brokers: required('KAFKA_BROKERS').split(',') };
const source = createRssSource({
  name: env.NAME ?? 'news-importer',
  feeds: required('FEEDS').split(/\s+/),
  topic: env.TOPIC ?? 'news',
  pollIntervalMs: Number(env.POLL_INTERVAL_MS ?? 60_000),
  kafka,
});

// Watchers are attached before start(), so that they miss nothing. They stop with the source.
const sla = watchSla(source, {
  minItems: 1000,
  windowMs: 24 * HOUR,
  atRiskBeforeMs: HOUR,
  weekdays: ['mon', 'tue', 'wed', 'thu', 'fri'],
  offsetStore: createFileOffsetStore(join(dataDir, 'sla')),
});
const disk = watchDisk({ kafka });
sendAlerts(source, {
  notify: (alert) => console.warn(alert.text),
  webhook: env.ALERT_WEBHOOK,
  email: env.SMTP_URL
    ? { transport: nodemailer.createTransport(env.SMTP_URL), from: required('ALERT_FROM'), to: required('ALERT_TO') }
    : undefined,
  slas: [sla],
  atRisk: true,
  disk,
});
keepArchive(source, { directory: join(dataDir, 'archive'), retentionMs: 30 * 24 * HOUR });
collectMetrics(source, { promClient, perFeed: true });

const server = createServer(async (request, response) => {
  const path = request.url?.split('?')[0];
  if (path === '/health') {
    const status = source.status();
    // A failing feed is its publisher's trouble, and no reason to take this process out of service.
    response.writeHead(status.health === 'down' ? 503 : 200, { 'content-type': 'application/json' });
    response.end(JSON.stringify(status));
  } else if (path === '/metrics') {
    const metrics = await promClient.register.metrics();
    response.writeHead(200, { 'content-type': promClient.register.contentType }).end(metrics);
  } else {
    response.writeHead(404).end();
  }
}).listen(Number(env.PORT ?? 9464), env.HOST ?? '127.0.0.1');
await once(server, 'listening');
console.log(`Listening on port ${(server.address() as AddressInfo).port}`);

source.on('stopped', () => {
  server.close();
  server.closeAllConnections();
  source.hold(disk.stop());
});
source.on('error', (error) => {
  console.error(error.message);
  process.exitCode = 1;
});
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void source.stop());

await source.start();
