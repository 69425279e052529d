import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import nodemailer from 'nodemailer';
import { expect, onTestFinished, test, vi } from 'vitest';
import { watchDisk } from '../../src/admin/index.js';
import { createRssSource } from '../../src/index.js';
import { sendAlerts } from '../../src/ops/index.js';
import { readTopic, sharedBrokers, startBroker, uniqueName } from '../support/broker.js';
import { feedOf, quiet, serve } from '../support/feeds.js';
import { eventually, mailServer, rig } from './rig.js';

test('a broker outage with nothing to send is noticed and told once; the source resumes, or stops if asked to', async () => {
  const broker = await startBroker();
  onTestFinished(() => broker.stop());
  const site = await serve({ '/feed': feedOf('a') });
  async function start(health) {
    const name = uniqueName('outage');
    const source = createRssSource({
      name,
      topic: name,
      feeds: [site.url()],
      pollIntervalMs: 200,
      kafka: { brokers: broker.brokers },
      health: { intervalMs: 200, timeoutMs: 4_000, ...health },
      logger: quiet,
    });
    onTestFinished(() => source.stop());
    const kinds = [];
    sendAlerts(source, { notify: ({ kind }) => kinds.push(kind), groupMs: 0 });
    await Promise.all([once(source, 'item'), source.start()]);
    return { source, kinds };
  }
  const [patient, strict] = await Promise.all([start({}), start({ stopAfterMs: 1_000 })]);
  expect(patient.source.status().health).toBe('up');

  const stopped = new Promise((resolve) => strict.source.on('error', (error) => resolve([error, [...strict.kinds]])));
  await broker.kill();
  expect(await stopped).toEqual([expect.objectContaining({ code: 'sink' }), ['delivery-down', 'stopped']]);
  await eventually(() => expect(patient.kinds).toEqual(['delivery-down']));
  expect(patient.source.status()).toMatchObject({ health: 'down', deliveryError: { code: 'sink' } });

  await broker.restart();
  await eventually(() => expect(patient.source.status().health).toBe('up'));
  const delivered = vi.fn();
  patient.source.on('item', delivered);
  site.routes['/feed'] = feedOf('ba');
  await eventually(() => expect(delivered).toHaveBeenCalledOnce());
  await patient.source.stop();
  expect(patient.kinds).toEqual(['delivery-down', 'delivery-restored']);
  await eventually(async () => {
    const records = await readTopic(broker.brokers, patient.source.name);
    expect(records.map(({ value }) => JSON.parse(value).id).sort()).toEqual(['a', 'b']);
  });
}, 300_000);

test("a real broker's low disk is mailed", async () => {
  const { source } = await rig();
  const { mails, url } = await mailServer();
  const disk = watchDisk({ kafka: { brokers: sharedBrokers() }, minFreeRatio: 1, logger: quiet });
  onTestFinished(() => disk.stop());
  const email = { transport: nodemailer.createTransport(url), from: 'rss@example.org', to: 'ops@example.org' };
  sendAlerts(source, { email, disk, groupMs: 0 });
  await eventually(() => expect(mails).toHaveLength(1));
  expect(mails[0].body).toMatch(/^A broker is low on disk.*- broker \d+: /s);
});

test('an error that nobody listens for still ends the process, but only after its alert is out', async () => {
  const { mails, url } = await mailServer();
  const site = await serve({ '/feed': feedOf('a') });
  const host = `
    import nodemailer from 'nodemailer';
    import { createRssSource } from './src/index.ts';
    import { sendAlerts } from './src/ops/index.ts';
    import { createMemoryOffsetStore } from './src/testing/index.ts';
    const [feed, smtp] = process.argv.slice(1);
    const sink = { write: () => Promise.reject(new Error('the sink is full')) };
    const offsetStore = createMemoryOffsetStore();
    const source = createRssSource({ feeds: [feed], sink, offsetStore, health: { stopAfterMs: 100 } });
    const email = { transport: nodemailer.createTransport(smtp), from: 'rss@example.org', to: 'ops@example.org' };
    sendAlerts(source, { email });
    await source.start();`;
  const args = ['--import', 'tsx', '--input-type=module', '--eval', host, site.url(), url];
  await expect(promisify(execFile)(process.execPath, args)).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringContaining('RssSourceError'),
  });
  expect(mails.map(({ body }) => body)).toContainEqual(expect.stringMatching(/stopped with an error.*sink is full/s));
});
