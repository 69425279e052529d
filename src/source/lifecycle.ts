import { hash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Feed } from '../config/feed.js';
import type { Settings } from '../config/resolve.js';
import { Committer } from '../deliver/committer.js';
import { Destination } from '../deliver/destination.js';
import type { KafkaLink, Mailbox } from '../deliver/link.js';
import type { Outbox } from '../deliver/outbox.js';
import { RecordMaker } from '../deliver/records.js';
import { createFetcher } from '../fetch/index.js';
import { Connection } from '../kafka/connection.js';
import { createKafkaLink } from '../kafka/link.js';
import { listLogOf } from '../kafka/list-log.js';
import { offsetsTopicOf } from '../kafka/offsets.js';
import type { ListLog } from '../kafka/types.js';
import { ListFollower } from '../list/follower.js';
import type { Notice } from '../list/records.js';
import { HandOver } from '../poll/hand-over.js';
import { PolledFeeds } from '../poll/polled-feeds.js';
import { type Events, Reporter } from '../poll/reporter.js';
import type { Stages } from '../poll/stages.js';
import { Subscriber } from '../push/subscriber.js';
import { loadReader } from '../read/load.js';
import { settlesWithin, unlessAborted } from '../runtime/deadline.js';
import { messageOf, RssSourceError, StateBlockedError } from '../runtime/errors.js';
import type { Log } from '../runtime/log.js';
import { MemoryBudget } from '../runtime/memory-budget.js';
import { Scheduler } from '../schedule/scheduler.js';
import { ArticleOutcomes } from '../transform/article-outcomes.js';
import { HELD_SHARE } from '../transform/retries.js';
import { TransformRunner } from '../transform/runner.js';
import type { PollResult } from '../types/events.js';
import type { SourceStatus } from '../types/status.js';
import { TaskAssignment } from './assignment.js';
import { HealthMonitor } from './health.js';
import { pollNamed, pollOwn } from './on-demand.js';
import { Watchdog } from './watchdog.js';

/** Leaving a consumer group takes a while, however short `stopTimeoutMs` is. */
export const CLOSE_MS = 10_000;
/** How long a stop may spend on saving validators, which only spare a fetch. */
const VALIDATORS_MS = 1000;
/** How much of `stopTimeoutMs` a stop waits for transforms, and for commits. The rest is for hand-overs. */
const STOP_SHARES = { transforms: 1 / 2, commits: 2 / 3 };
const FEEDS_AT_ONCE = 2000;
/** How long `pollOnce` waits for the latest feed list. In an outage it polls the one that it has. */
const LIST_MS = 2000;

function unlessBlocked(error: unknown): void {
  if (!(error instanceof StateBlockedError)) throw error;
}

/** Builds a source's stages, opens them and closes them. */
export class Lifecycle {
  readonly stages: Stages<HealthMonitor>;
  readonly feeds: PolledFeeds;
  readonly assignment: TaskAssignment;
  readonly follower: ListFollower;
  readonly push: Subscriber | undefined;
  readonly #handOver: HandOver;
  readonly #watchdog: Watchdog;
  readonly #configured: readonly Feed[];
  readonly #connection: Connection | undefined;
  /** Absent unless the feed list is stored. */
  readonly #listLog: ListLog | undefined;
  readonly #events: Events;
  readonly #log: Log;
  readonly #destination: Destination;
  /** Aborted when a stop begins. */
  readonly #ending = new AbortController();
  /** Aborted when a stop has waited long enough for the adapters. */
  readonly #abandoned = new AbortController();
  #opening: Promise<void> | undefined;
  #stopping: Promise<void> | undefined;
  #open = false;
  #fatal: RssSourceError | undefined;

  constructor(settings: Settings, feeds: readonly Feed[], events: Events, log: Log) {
    this.#events = events;
    this.#log = log;
    const { signal } = this.#abandoned;
    setMaxListeners(0, signal, this.#ending.signal);
    const destination = new Destination(
      settings,
      () => this.#createLink(),
      (key) => this.feeds.formerKeyOf(key),
    );
    const reporter = new Reporter(events, log, settings.stopTimeoutMs);
    const health = new HealthMonitor(settings.health, events, log, (error) => this.#fail(error));
    const budget = new MemoryBudget(settings.maxBufferBytes);
    const maker = new RecordMaker(settings, () => (settings.sink ? undefined : destination.link?.sink));
    const scheduler = new Scheduler(settings, budget);
    const fetcher = createFetcher({ log });
    const articles = new ArticleOutcomes(events, log);
    const runner = new TransformRunner({
      settings,
      budget,
      scheduler,
      fetcher,
      articles,
      feeds: () => this.feeds.size,
    });
    const held = { bytes: 0, limit: budget.limit * HELD_SHARE };
    const committer = new Committer({ destination, budget, monitor: health, listener: reporter, signal });
    const expectsHandOver = (key: string) => this.#mailbox?.expects(key) === true;
    this.#destination = destination;
    this.stages = {
      settings,
      scheduler,
      fetcher,
      budget,
      committer,
      health,
      reporter,
      runner,
      maker,
      held,
      expectsHandOver,
    };
    this.feeds = new PolledFeeds(this.stages, feeds);
    this.#handOver = new HandOver({ feeds: this.feeds, budget, mailbox: () => this.#mailbox as Mailbox, log, signal });
    this.assignment = new TaskAssignment(this.stages, this.feeds, this.#handOver, events);
    this.#watchdog = new Watchdog(this.stages, this.feeds, this.assignment);
    this.#configured = feeds;
    const { name, kafka, sink, offsetStore } = settings;
    const topic = offsetStore ? this.#topics()[0] : offsetsTopicOf(name);
    this.#connection = kafka && new Connection(name, { kafka, log, code: sink ? 'store' : 'sink', topic });
    this.#listLog = this.#connection && !offsetStore ? listLogOf(this.#connection) : undefined;
    const parts = {
      stages: this.stages,
      feeds: this.feeds,
      assignment: this.assignment,
      status: () => this.status(),
      pollOwn: (key: string | undefined) => pollOwn(this, key),
      noticed: (notice: Notice) => this.push?.noticed(notice),
      unanswered: (error: unknown) => log.debug(`No answer was given: ${messageOf(error)}`),
    };
    this.follower = new ListFollower({ ...parts, log: this.#listLog, signal: this.#ending.signal }, feeds);
    this.push =
      settings.push &&
      new Subscriber(settings.push, { ...parts, follower: this.follower, events, log, signal: this.#ending.signal });
    this.stages.push = this.push;
  }

  get isOpen(): boolean {
    return this.#open;
  }

  /** Aborted when a stop begins. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  status(): SourceStatus {
    const { settings, health: monitor, budget, committer } = this.stages;
    const { health, deliveryError } = monitor;
    const buffer = { records: this.#unwritten(committer.outboxes), bytes: budget.bytes, maxBytes: budget.limit };
    const feeds = this.feeds.owned().map((feed) => feed.status());
    return { name: settings.name, health, deliveryError, warnings: this.#watchdog.warnings, buffer, feeds };
  }

  /** Opens the sink and store for a call that needs them. Rejects, rather than waits, while one of them hangs. */
  async whenOpen<T>(work: () => Promise<T>): Promise<T> {
    const { health } = this.stages;
    if (health.stall && !this.#stopping) throw health.stall;
    return health.unlessStalled(this.#openOnce().then(work));
  }

  async start(): Promise<void> {
    const { scheduler, committer, health } = this.stages;
    if (!(await this.#opened()) || scheduler.running) return;
    scheduler.start();
    committer.start();
    this.#watchdog.start();
    this.push?.start();
    for (const feed of this.feeds.owned()) {
      feed.flush();
      feed.schedule();
    }
    const { link } = this.#destination;
    if (link) health.check(link);
  }

  async pollOnce(name?: string): Promise<PollResult[]> {
    const { health } = this.stages;
    const wasOpen = this.#open;
    if (health.stall && !wasOpen && !this.#stopping) throw health.stall;
    if (!(await health.unlessStalled(this.#opened()))) return this.#fatal ? Promise.reject(this.#fatal) : [];
    if (this.#listLog && wasOpen) await settlesWithin(LIST_MS, this.follower.list.editor.catchUp());
    return pollNamed(this, name).finally(() => {
      if (this.#fatal) throw this.#fatal;
    });
  }

  stop(): Promise<void> {
    // Set before any listener runs, since one may call stop() again.
    this.#stopping ??= Promise.resolve().then(() => this.#stopAll());
    this.#ending.abort(new RssSourceError('stopped', 'The source was stopped'));
    return this.#stopping;
  }

  /** After a failure everything is closed again, and the next call starts over. */
  async #openOnce(): Promise<void> {
    if (this.#stopping) throw this.#fatal ?? new RssSourceError('stopped', 'The source has stopped; create a new one');
    this.#opening ??= unlessAborted(this.#openAll(), this.#abandoned.signal);
    await this.#opening;
  }

  /** False if the host called stop() meanwhile, which is no failure. */
  async #opened(): Promise<boolean> {
    const stoppedBefore = this.#stopping !== undefined;
    try {
      await this.#openOnce();
    } catch (error) {
      if (stoppedBefore || this.#fatal || !this.#stopping) throw this.#fatal ?? error;
    }
    return !this.#stopping;
  }

  async #openAll(): Promise<void> {
    const { signal } = this.#ending;
    try {
      const opening = this.#destination.open(signal, this.stages.health);
      const dropped = await (this.#listLog ? this.follower.start(opening) : opening);
      if (dropped) this.#log.info(`Took ${dropped} feeds off the list, which only an earlier config had`);
      // Now, so that no poll waits for it, and none is the first to find the package's files replaced.
      await loadReader();
      // A feed with damaged or blocked state is left to fail in its own poll.
      for (const feeds = this.feeds.owned(); feeds.length > 0; ) {
        signal.throwIfAborted();
        await Promise.all(feeds.splice(0, FEEDS_AT_ONCE).map((feed) => feed.owned && feed.load().catch(unlessBlocked)));
      }
      signal.throwIfAborted();
    } catch (error) {
      this.follower.closed();
      await this.#close();
      for (const feed of this.feeds.all()) feed.unload();
      this.#opening = undefined;
      throw error;
    }
    this.#open = true;
    this.stages.health.opened();
    this.assignment.opened(this.#destination.link);
    this.follower.opened();
    if (this.#listLog && this.follower.list.isPaused('')) {
      this.#log.warn('All feeds are paused, until resume() is called');
    }
  }

  async #stopAll(): Promise<void> {
    const { settings, scheduler, fetcher, committer, health, reporter } = this.stages;
    const { stopTimeoutMs } = settings;
    const sound = health.health !== 'down' && !this.#fatal;
    health.closed(this.#fatal);
    this.assignment.closed();
    this.#watchdog.stop();
    scheduler.close();
    for (const feed of this.feeds.all()) {
      feed.cancel();
      feed.flush();
    }
    this.#destination.link?.endBackOff();
    committer.stop(!this.#fatal, stopTimeoutMs * STOP_SHARES.transforms);
    const { editor } = this.follower.list;
    const work = Promise.allSettled([this.#flush(sound), this.#opening, editor.close()]);
    if (!(await settlesWithin(this.#fatal?.code === 'fenced' ? 0 : stopTimeoutMs, work))) {
      if (!this.#fatal) this.#log.warn(`Stopping without the sink or store, which took over ${stopTimeoutMs} ms`);
    }
    const dropped = this.#unwritten(committer.outboxes.filter(({ isAtRisk }) => isAtRisk));
    const message = `Stopping with ${dropped} unwritten records; only those still in their feeds will be found again`;
    if (dropped > 0) this.#log.warn(message, { code: 'dropped' });
    if (editor.unstored > 0) this.#log.warn(`Stopping with ${editor.unstored} changes to the feed list not stored`);
    this.#abandoned.abort(this.#ending.signal.reason);
    committer.abandon();
    const closing = Promise.all([this.#close(), this.#listLog?.close(), fetcher.close()]);
    await settlesWithin(this.#destination.link ? Math.max(CLOSE_MS, stopTimeoutMs) : stopTimeoutMs, closing);
    this.#events.emit('stopped', this.#fatal ?? (dropped > 0 ? new RssSourceError('sink', message) : undefined));
    await reporter.held();
  }

  /** Resolves once all that has been found is written, handed over or given up. */
  async #flush(withValidators: boolean): Promise<void> {
    const { committer, settings } = this.stages;
    // A hand-over needs no place in the group, so it can be written while commits wait for a rebalance.
    const commitsMs = this.assignment.isLost ? 0 : settings.stopTimeoutMs * STOP_SHARES.commits;
    const isDrained = this.#mailbox
      ? await settlesWithin(commitsMs, committer.drained())
      : await committer.drained().then(() => true);
    for (const outbox of this.#mailbox ? committer.outboxes : []) {
      if (outbox.length > 0) this.#handOver.send(outbox.key, committer.close(outbox));
    }
    const feeds = withValidators && isDrained ? this.feeds.owned() : [];
    for (const end = Date.now() + VALIDATORS_MS; feeds.length > 0 && Date.now() < end; await committer.drained()) {
      for (const feed of feeds.splice(0, FEEDS_AT_ONCE)) feed.saveValidators();
    }
    await this.#handOver.sent();
  }

  /** Present from the opening on, if the state is in Kafka. */
  get #mailbox(): Mailbox | undefined {
    return this.stages.settings.offsetStore ? undefined : this.#destination.link?.mailbox;
  }

  /** The records in these outboxes, and those that are being handed over. */
  #unwritten(outboxes: readonly Outbox[]): number {
    return outboxes.reduce((sum, { length }) => sum + length, this.#handOver.length);
  }

  async #close(): Promise<void> {
    for (const failure of await this.#destination.close()) this.#log.warn(failure.message, failure);
  }

  #fail(error: RssSourceError): void {
    if (this.#stopping) return;
    // Until the source is open, the rejection of start() is the report.
    const wasOpen = this.#open;
    this.#fatal = error;
    void this.stop().then(() => {
      if (!wasOpen) return;
      this.#log.error(error.message, error);
      if (this.#events.emit('error', error)) return;
      process.nextTick(() => {
        throw error;
      });
    });
  }

  /** The data and dead-letter topics that Kafka is to take. */
  #topics(): string[] {
    const { sink, deadLetterTopic, defaults } = this.stages.settings;
    const topics = [defaults.topic, deadLetterTopic, ...this.feeds.all().map(({ feed }) => feed.settings.topic)];
    return sink ? [] : [...new Set(topics)].filter((topic) => topic !== undefined);
  }

  #createLink(): KafkaLink {
    const { settings, health, reporter } = this.stages;
    if (!this.#connection)
      throw new RssSourceError('config', 'kafka: required unless a sink and an offsetStore are given');
    const keys = this.#configured.map(({ key }) => key).sort();
    const link = createKafkaLink(this.#connection, {
      tasks: settings.tasks,
      keepsState: !settings.offsetStore,
      topics: this.#topics(),
      feedList: { digest: hash('sha256', keys.join('\n')).slice(0, 16), count: keys.length },
      listener: {
        assigned: (partitions) => {
          this.assignment.assigned(partitions, link);
          this.follower.requests.beginAll();
          return this.#handOver.sent();
        },
        lost: () => this.assignment.lost(),
        unreachable: (error) => health.unreachable(error),
        wants: (key) => this.#open && !this.#stopping && this.#handOver.wants(key),
        message: (message) => void this.#handOver.receive(message),
        warning: (warning) => reporter.warning(warning),
        fatal: (error) => this.#fail(error),
      },
    });
    return link;
  }
}
