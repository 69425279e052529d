// The delivery path of one process, on adapters that the test controls and with no HTTP.
import { resolveConfig } from '../../src/config/resolve.js';
import { Committer } from '../../src/deliver/committer.js';
import { Destination } from '../../src/deliver/destination.js';
import { Outbox } from '../../src/deliver/outbox.js';
import { RecordMaker } from '../../src/deliver/records.js';
import { pollFeed } from '../../src/poll/poll-feed.js';
import { Reporter } from '../../src/poll/reporter.js';
import { createLog } from '../../src/runtime/log.js';
import { MemoryBudget } from '../../src/runtime/memory-budget.js';
import { Scheduler } from '../../src/schedule/scheduler.js';
import { TransformRunner } from '../../src/transform/runner.js';
import { quiet } from '../support/feeds.js';

/** `documentOf` gives a feed's document, `emit` gets the events, and `dropped` the feeds that give up changes. */
export function createProcess(config, { limit, documentOf, emit, dropped, expectsHandOver }) {
  const { settings, feeds } = resolveConfig(config);
  const abandoned = new AbortController();
  const budget = new MemoryBudget(limit);
  const scheduler = new Scheduler(settings, budget);
  const fetcher = {
    async fetch({ feed, reservation }) {
      const body = Buffer.from(documentOf(feed));
      await reservation.grow(body.length);
      return { status: 200, body, servedUrl: feed.url, viaPublicAddress: true, validators: {} };
    },
  };
  const reporter = new Reporter({ emit, listenerCount: () => 0 }, createLog(quiet), 0);
  reporter.dropped = ({ key }) => dropped(key);
  const monitor = { watch: (_step, _what, call) => call, failed() {}, worked() {} };
  const destination = new Destination(settings, undefined, () => undefined);
  const committer = new Committer({ destination, monitor, budget, listener: reporter, signal: abandoned.signal });
  const runner = new TransformRunner({ settings, budget, scheduler, fetcher, feeds: () => feeds.length });
  const [maker, held] = [new RecordMaker(settings, () => undefined), { bytes: 0, limit: limit / 4 }];
  const stages = { settings, scheduler, fetcher, budget, reporter, runner, maker, held, expectsHandOver };
  const outboxes = new Map();
  const polls = new Map();

  function outboxOf(key, stored) {
    const flush = () => outbox.isPaused || committer.push(outbox);
    const owner = { flush, deliveryChanged() {}, transformChanged() {} };
    const feed = feeds.find(({ id }) => id === key);
    const outbox = new Outbox(feed, key, stored, owner, stages);
    outboxes.set(key, outbox);
    return outbox;
  }

  /** Resolves once the changes are in the outbox, with the wait for their commit. A poll under way is not repeated. */
  function poll(key) {
    const outbox = outboxes.get(key);
    const controller = new AbortController();
    const slot = { suspend: (wait) => wait, silent() {}, release() {} };
    const input = { stages, feed: outbox.feed, outbox, slot, signal: controller.signal, stats: {} };
    const run = async () => {
      const { seen, error } = await pollFeed(input);
      polls.delete(key);
      if (error) throw error;
      if (controller.signal.aborted) return {};
      const delivery = outbox.deliver(seen);
      committer.push(outbox);
      return { delivery };
    };
    if (!polls.has(key)) polls.set(key, { controller, ended: run() });
    return polls.get(key).ended;
  }

  async function cancel(key) {
    polls.get(key)?.controller.abort();
    await polls.get(key)?.ended;
  }

  async function pause(key) {
    await cancel(key);
    await committer.pause(outboxes.get(key));
  }

  /** Gives what the feed held. */
  async function release(key) {
    await cancel(key);
    const outbox = outboxes.get(key);
    outboxes.delete(key);
    return committer.release(outbox);
  }

  return { budget, held, committer, outboxes, outboxOf, poll, pause, release };
}
