import { text } from 'node:stream/consumers';
import { EventEmitter } from 'eventemitter3';
import nodemailer from 'nodemailer';
import { describe, expect, test } from 'vitest';
import { sendAlerts, watchSla } from '../../src/ops/index.js';
import { DAY, HOUR, MINUTE } from '../../src/runtime/clock.js';
import { feedOf, serve } from '../support/feeds.js';
import { manualClock } from './clock.js';
import { eventually, mailServer, recordingLogger, rig } from './rig.js';

const BROKEN = { status: 500 };

async function alerted(options = {}, ids?) {
  const run = await rig({}, ids);
  const clock = manualClock();
  const logger = recordingLogger();
  const sent = [];
  const own = typeof options === 'function' ? options(run.source, clock) : options;
  const alerts = sendAlerts(run.source, { notify: (alert) => sent.push(alert), clock, logger, ...own });
  /** The alerts of the next while, as `kind count`. */
  async function during(ms = 10 * MINUTE) {
    const before = sent.length;
    await clock.advance(ms);
    return sent.slice(before).map(({ kind, count }) => `${kind} ${count}`);
  }
  async function breakFeed(path = '/a') {
    run.site.routes[path] = BROKEN;
    await run.poll(3);
  }
  return { ...run, clock, logger, sent, alerts, during, breakFeed };
}

describe('incidents', () => {
  test('a feed that keeps failing is told once, and so is its recovery', async () => {
    const { site, poll, publish, during, sent } = await alerted();
    site.routes['/a'] = BROKEN;
    await poll(2);
    expect(await during()).toEqual([]);
    await poll();
    expect(await during(29_999)).toEqual([]);
    expect(await during(1)).toEqual(['feed-failing 1']);
    expect(sent[0]).toMatchObject({
      source: 'news',
      summary: 'A feed keeps failing',
      details: [{ subject: 'a', message: expect.stringContaining('500') }],
    });
    await poll(3);
    expect(await during(DAY)).toEqual([]);
    await publish(1);
    await poll();
    expect(await during()).toEqual(['feed-recovered 1']);
  });

  test('feeds that fail together make one alert, and stragglers one more', async () => {
    const ids = Array.from({ length: 60 }, (_, i) => `feed${i}`);
    const { site, breakFeed, during, sent } = await alerted({}, ids);
    Object.assign(site.routes, { '/feed0': feedOf([]), '/feed1': feedOf([]) });
    await breakFeed('*');
    expect(await during(MINUTE)).toEqual(['feed-failing 58']);
    expect(sent[0].details).toHaveLength(50);
    expect(sent[0].text).toMatch(/^58 feeds keep failing.*and 8 more$/s);
    await breakFeed('/feed0');
    expect(await during(2 * MINUTE)).toEqual([]);
    await breakFeed('/feed1');
    expect(await during()).toEqual(['feed-failing 2']);
  });

  test('a failure that passes before its alert is due is not told', async () => {
    const { breakFeed, publish, during } = await alerted();
    await breakFeed();
    await publish(1);
    expect(await during()).toEqual([]);
  });

  test('a 410 is told at once, since the feed is not polled again', async () => {
    const { site, poll, during } = await alerted();
    site.routes['/a'] = { status: 410 };
    await poll();
    expect(await during()).toEqual(['feed-failing 1']);
  });

  test('a feed that is removed and added again begins a new incident', async () => {
    const { source, site, breakFeed, during } = await alerted();
    await breakFeed();
    expect(await during()).toEqual(['feed-failing 1']);
    await source.removeFeed('a');
    expect(await during()).toEqual([]);
    source.addFeed({ id: 'a', url: site.url('/a') });
    await breakFeed();
    expect(await during()).toEqual(['feed-failing 1']);
  });

  test('an incident lasts while the process is out of its group', async () => {
    const { source, breakFeed, publish, during } = await alerted();
    await breakFeed();
    await during();
    source.emit('assignment', { feeds: [], partitions: [] });
    await publish(1);
    expect(await during()).toEqual(['feed-recovered 1']);
  });

  test('of the warnings, only one about the offsets topic is told', async () => {
    const { source, during } = await alerted();
    for (const expected of [['offsets 1'], []]) {
      for (const code of ['offsets', 'date']) source.emit('warning', { code, url: '', message: code });
      expect(await during()).toEqual(expected);
    }
  });

  test('gaps of a feed are one incident until six hours pass without one', async () => {
    const { site, poll, during } = await alerted();
    const rounds = [];
    for (const round of [0, 1, 2, 3]) {
      site.routes['/a'] = feedOf([`x${round}`, `y${round}`, `z${round}`]);
      await poll();
      rounds.push(await during(round === 2 ? 6 * HOUR : HOUR));
    }
    expect(rounds).toEqual([[], ['gap 1'], [], ['gap 1']]);
  });

  test('a failing sink is one outage, and blames no feed', async () => {
    const { sink, publish, poll, during, sent } = await alerted();
    sink.broken = true;
    for (let i = 0; i < 3; i++) await expect(publish(1)).rejects.toThrow();
    expect(await during()).toEqual(['delivery-down 1']);
    expect(sent[0].text).toContain('the sink is full');
    sink.broken = false;
    await poll();
    expect(await during()).toEqual(['delivery-restored 1']);
  });

  test.each([
    [false, ['sla-violated 1']],
    [true, ['sla-at-risk 1', 'sla-violated 1']],
  ])('an SLA is one incident until it is met again (atRisk: %s)', async (atRisk, expected) => {
    const { publish, during, sent } = await alerted((source, clock) => ({
      atRisk,
      slas: [watchSla(source, { minItems: 2, windowMs: DAY, atRiskBeforeMs: HOUR, clock })],
    }));
    await publish(1);
    expect(await during(3 * DAY + HOUR)).toEqual(expected);
    expect(sent.at(-1).text).toContain('2 items in 24 h: 1 of 2 items in the window from 2026-03-09T00:00');
    await publish(2);
    expect(await during()).toEqual(['sla-met 1']);
  });

  test('a violation is told even if the next window is met at once', async () => {
    const { publish, during } = await alerted((source, clock) => ({
      slas: [watchSla(source, { minItems: 1, windowMs: DAY, clock })],
    }));
    expect(await during(DAY)).toEqual([]);
    await publish(1);
    expect(await during()).toEqual(['sla-violated 1', 'sla-met 1']);
  });

  test('a mute holds back what lasts and drops what passes', async () => {
    const { alerts, breakFeed, publish, during, sent } = await alerted();
    await breakFeed('/a');
    alerts.mute(HOUR);
    await breakFeed('/b');
    expect(await during(HOUR - 1)).toEqual([]);
    await publish(1, 'a');
    expect(await during()).toEqual(['feed-failing 1']);
    expect(sent[0].details[0].subject).toBe('b');
    alerts.mute();
    await publish(1, 'b');
    expect(await during(DAY)).toEqual([]);
    alerts.unmute();
    expect(await during()).toEqual(['feed-recovered 1']);
  });
});

describe('channels', () => {
  const HOSTILE = '<b>x</b> <!channel>\r\nBcc: thief@example.org\r\n\r\n.\r\n';

  async function raise(options) {
    const disk = new EventEmitter();
    const run = await alerted({ disk, ...options });
    disk.emit('low', { broker: 1, message: HOSTILE });
    await run.during(30_000);
    return { ...run, disk };
  }

  test.each([
    [undefined, 'Subject: [news] A broker is low on disk'],
    ['Prod:', 'Subject: Prod: A broker is low on disk'],
    [(alert) => `${alert.kind}\r\nBcc: b@example.org`, 'Subject: low-disk\\u000d\\u000aBcc: b@example.org'],
  ])('mail is plain text to the given recipients only (subject %#)', async (subject, header) => {
    const { mails, url } = await mailServer();
    const transport = nodemailer.createTransport(url, { from: 'rss@example.org' });
    const to = ['ann@example.org', 'bob@example.org'];
    await raise({ email: { transport, to, subject } });
    await eventually(() => expect(mails).toHaveLength(1));
    expect(mails[0]).toMatchObject({ from: 'rss@example.org', to });
    expect(mails[0].head).toEqual(expect.arrayContaining([header, 'Content-Type: text/plain; charset=utf-8']));
    expect(mails[0].body).toContain('- broker 1: <b>x</b> <!channel>\\u000d\\u000aBcc');
  });

  test('a webhook gets JSON, is tried again, follows no redirect and keeps its path out of the log', async () => {
    const bodies = [];
    const hook = await serve({ '/hook/s3cret': { status: 307, headers: { location: '/elsewhere' } } });
    const webhook = { url: hook.url('/hook/s3cret'), headers: { authorization: 'Bearer t0ken' } };
    const { logger, clock } = await raise({ webhook });
    await eventually(() => expect(logger.lines).toEqual([expect.stringMatching(/:\d+ was answered 307$/)]));
    hook.routes['/hook/s3cret'] = async (request) => {
      bodies.push(JSON.parse(await text(request)));
      return { status: 204 };
    };
    await clock.advance(5_000);
    await eventually(() => expect(bodies).toHaveLength(1));
    expect(bodies[0]).toMatchObject({ kind: 'low-disk', details: [{ message: expect.stringContaining('<b>') }] });
    expect(bodies[0].text).toContain('&lt;!channel&gt;');
    expect(hook.requests.map(({ url }) => url)).toEqual(['/hook/s3cret', '/hook/s3cret']);
    expect(hook.requests[1].headers).toMatchObject({ ...webhook.headers, 'content-type': 'application/json' });
  });

  test('a notifier that throws affects neither delivery nor the others, and its alert ends up in the log', async () => {
    const hook = await serve({ '*': '' });
    const { publish, sink, clock, logger } = await raise({ notify: () => JSON.parse('{'), webhook: hook.url() });
    await eventually(() => expect(hook.requests).toHaveLength(1));
    await publish(2);
    expect(sink.records).toHaveLength(2);
    await clock.advance(HOUR);
    expect(logger.lines.filter((line) => line.includes('notify()'))).toHaveLength(6);
    expect(logger.lines.at(-1)).toMatch(/^Alert not sent by notify\(\).*A broker is low on disk/);
  });

  test('behind a notifier that hangs, at most 100 alerts wait', async () => {
    const signals = [];
    let hangs = true;
    const notify = (_alert, signal) => signals.push(signal) && hangs && new Promise(() => {});
    const { disk, clock, logger } = await raise({ notify, groupMs: 1 });
    for (let i = 0; i < 130; i++) {
      disk.emit('low', { broker: i, message: 'low' });
      await clock.advance(10);
    }
    expect(signals).toHaveLength(1);
    expect(logger.lines.filter((line) => line.includes('too many are waiting'))).toHaveLength(30);
    hangs = false;
    await clock.advance(2 * MINUTE);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, ...Array(101).fill(false)]);
  });
});

describe('shutdown', () => {
  test("the source's stop() waits for alerts that were not yet due, and leaves no timer", async () => {
    const { mails, url } = await mailServer();
    const email = { transport: nodemailer.createTransport(url), from: 'rss@example.org', to: 'ann@example.org' };
    const { source, breakFeed, clock } = await alerted({ email });
    await breakFeed();
    await source.stop();
    expect(mails.map(({ body }) => body)).toEqual([expect.stringContaining('A feed keeps failing')]);
    expect(clock.timers.size).toBe(0);
  });

  test('an alert that waits for its retry gets a last try', async () => {
    let tries = 0;
    const { alerts, breakFeed, during, logger } = await alerted({ notify: () => tries++ || JSON.parse('{') });
    await breakFeed();
    await during(30_000);
    await alerts.stop();
    expect(tries).toBe(2);
    expect(logger.lines).toEqual([expect.stringContaining('will be tried again')]);
  });

  test('a notifier that hangs is given up, and delays no commit meanwhile', async () => {
    const { alerts, breakFeed, publish, sink, logger } = await alerted({ notify: () => new Promise(() => {}) });
    await breakFeed();
    const stopping = alerts.stop();
    await publish(1);
    expect([sink.records.length, logger.lines]).toEqual([1, []]);
    await stopping;
    expect(logger.lines).toEqual([expect.stringMatching(/^Alert not sent.*no answer in time.*A feed keeps failing/)]);
  });

  test('a mute still covers a failing feed, but not a gap, which would never be told', async () => {
    const { source, site, alerts, publish, breakFeed, sent } = await alerted();
    alerts.mute();
    await publish(3, 'b');
    site.routes['/b'] = feedOf('xyz');
    await breakFeed();
    await source.stop();
    expect(sent.map(({ kind }) => kind)).toEqual(['gap']);
  });
});

test.each([
  [{ notify: undefined }, 'give at least one of email, webhook and notify'],
  [{ webhook: 'ftp://example.org/hunter2' }, 'webhook: must be an http or https URL'],
  [{ webhook: 'https://ann:hunter2@example.org' }, 'put credentials in an authorization header'],
  [{ webhook: { url: 'https://example.org', headers: { a: 'hunter2\nb' } } }, 'webhook.headers'],
  [{ email: { transport: {}, to: 'ann@example.org' } }, 'email.transport: must be a Nodemailer transport'],
  [{ afterFailure: 3 }, 'afterFailure'],
])('refuses %j', async (wrong, message) => {
  const error = await alerted(wrong).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'config', message: expect.stringContaining(message) });
  expect(error.message).not.toContain('hunter2');
});
