import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { SMTPServer } from 'smtp-server';
import { onTestFinished, vi } from 'vitest';
import { createRssSource } from '../../src/index.js';
import { createMemoryOffsetStore, createMemorySink } from '../../src/testing/index.js';
import { feedOf, quiet, serve } from '../support/feeds.js';

export const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 50 });

export function recordingLogger() {
  const lines = [];
  return { lines, warn: (line) => lines.push(line), error: (line) => lines.push(line) };
}

export async function temporaryDirectory() {
  const directory = await mkdtemp(join(tmpdir(), 'rss-ops-'));
  onTestFinished(() => rm(directory, { recursive: true, force: true }));
  return directory;
}

/** A source of the feeds `a` and `b`, with a memory sink that fails while `sink.broken` is set. */
export async function rig(config = {}, ids = ['a', 'b']) {
  const site = await serve({ '*': feedOf([]) });
  const memory = createMemorySink();
  const sink = {
    broken: false,
    records: memory.records,
    write: (records) => (sink.broken ? Promise.reject(new Error('the sink is full')) : memory.write(records)),
  };
  const source = createRssSource({
    name: 'news',
    feeds: ids.map((id) => ({ id, url: site.url(`/${id}`) })),
    sink,
    offsetStore: createMemoryOffsetStore(),
    logger: quiet,
    ...config,
  });
  onTestFinished(() => source.stop());
  const published = {};
  /** Adds items to a feed, and polls. */
  function publish(count, id = 'a') {
    published[id] = (published[id] ?? 0) + count;
    site.routes[`/${id}`] = feedOf(Array.from({ length: published[id] }, (_, i) => `${id}${published[id] - i}`));
    return source.pollOnce();
  }
  async function poll(times = 1) {
    for (let i = 0; i < times; i++) await source.pollOnce();
  }
  return { site, sink, source, publish, poll };
}

/** An SMTP server on loopback. With a password, it wants a login, and repeats a wrong one in its refusal. */
export async function mailServer(password) {
  const mails = [];
  const server = new SMTPServer({
    disabledCommands: password ? ['STARTTLS'] : ['AUTH', 'STARTTLS'],
    onAuth: (login, _session, done) =>
      login.password === password ? done(null, { user: login.username }) : done(new Error(`Not ${login.password}`)),
    disableReverseLookup: true,
    closeTimeout: 100,
    async onData(stream, { envelope }, done) {
      const [head, ...body] = (await text(stream)).split('\r\n\r\n');
      mails.push({
        from: envelope.mailFrom.address,
        to: envelope.rcptTo.map(({ address }) => address),
        head: head.replace(/\r\n\s+/g, ' ').split('\r\n'),
        body: body.join('\r\n\r\n').replaceAll('=\r\n', ''),
      });
      done();
    },
  });
  const listening = server.listen(0, '127.0.0.1');
  await once(listening, 'listening');
  onTestFinished(() => new Promise((resolve) => server.close(resolve)));
  return { mails, url: `smtp://127.0.0.1:${listening.address().port}` };
}
