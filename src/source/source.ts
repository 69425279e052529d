import type { FeedConfig, FeedInput, ResetOptions, RssSourceConfig, RssSourceOptions } from '../config/options.js';
import { resolveConfig, resolveReset } from '../config/resolve.js';
import { shareHttpOptions } from '../fetch/webhook.js';
import { type List, unknownFeed } from '../list/list.js';
import type { PolledFeed } from '../poll/polled-feed.js';
import { SafeEmitter } from '../runtime/emitter.js';
import { messageOf } from '../runtime/errors.js';
import { createLog, type Log } from '../runtime/log.js';
import { fromSpec } from '../transform/builtin/from-spec.js';
import type { PollResult, RssSourceEvents } from '../types/events.js';
import type { RssSource } from '../types/source.js';
import type { SourceStatus } from '../types/status.js';
import type { ItemStory, ResendOptions, ResendResult } from '../types/story.js';
import { Lifecycle } from './lifecycle.js';
import { notOurs } from './on-demand.js';
import { explainItem, resendItems } from './story.js';

/** The public methods: they check arguments and find the feeds that are meant. */
class Source extends SafeEmitter<RssSourceEvents> implements RssSource {
  readonly name: string;
  readonly #lifecycle: Lifecycle;
  readonly #list: List;
  readonly #log: Log;

  constructor(config: RssSourceOptions) {
    const { settings, feeds } = resolveConfig(config, fromSpec);
    const log = createLog(settings.logger);
    super(log);
    this.name = settings.name;
    shareHttpOptions(this, settings.defaults.http);
    this.#lifecycle = new Lifecycle(settings, feeds, this, log);
    this.#list = this.#lifecycle.follower.list;
    this.#log = log;
  }

  start(): Promise<void> {
    return this.#lifecycle.start();
  }

  pollOnce(feed?: string): Promise<PollResult[]> {
    return this.#lifecycle.pollOnce(feed);
  }

  stop(): Promise<void> {
    return this.#lifecycle.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  readonly pushHandler: RssSource['pushHandler'] = (request, response) => {
    if (this.#lifecycle.push) this.#lifecycle.push.handle(request, response);
    else response.writeHead(404).end();
  };

  hold(work: Promise<unknown>): void {
    this.#lifecycle.stages.reporter.hold(work);
  }

  feedId(feed: string): string | undefined {
    const key = this.#list.find(feed);
    // A program may ask this before it adds a feed, and must not be kept from giving one that this process lacks.
    return key !== undefined && this.#lifecycle.feeds.get(key)?.feed.problem ? undefined : key;
  }

  addFeed(feed: FeedInput): Promise<void> {
    return this.#logged(this.#list.add(feed));
  }

  async updateFeed(feed: string | FeedConfig, changes?: Partial<FeedConfig>): Promise<void> {
    await this.#list.update(feed, changes);
    await this.#lifecycle.follower.caughtUp();
  }

  async setFeeds(feeds: readonly FeedInput[]): Promise<void> {
    await this.#list.set(feeds);
    await this.#lifecycle.follower.ended();
  }

  removeFeed(name: string, { forget = false }: { forget?: boolean } = {}): Promise<void> {
    return this.#logged(this.#remove(name, forget));
  }

  pause(name?: string): Promise<void> {
    const pause = async () => {
      await this.#list.pause(name);
      await this.#lifecycle.follower.ended(name && this.#list.find(name));
    };
    return this.#logged(pause());
  }

  resume(name?: string): Promise<void> {
    const resumed = this.#list.resume(name, this.#isStored);
    if (name !== undefined && !this.#isStored) this.#lifecycle.feeds.get(this.#list.find(name) ?? name)?.revive();
    return this.#logged(resumed.then(() => this.#lifecycle.follower.caughtUp()));
  }

  async resetFeed(name: string, options?: ResetOptions): Promise<void> {
    const { startFrom } = resolveReset(options);
    const key = this.#list.find(name);
    if (this.#isStored) return this.#requested(key ?? name, this.#list.reset(name, startFrom));
    if (key === undefined) throw unknownFeed(name);
    await this.#withState(key, async (feed) => {
      if (!this.#lifecycle.assignment.owns(key)) throw notOurs(this.#lifecycle, key, 'resetFeed');
      await feed.reset(startFrom);
    });
  }

  explain(feed: string, idOrLink: string): Promise<ItemStory> {
    return explainItem(this.#lifecycle, feed, idOrLink);
  }

  resend(feed: string, options: ResendOptions): Promise<ResendResult> {
    return resendItems(this.#lifecycle, feed, options);
  }

  status(): SourceStatus {
    return this.#lifecycle.status();
  }

  get #isStored(): boolean {
    return this.#list.editor.log !== undefined;
  }

  async #remove(name: string, forget: boolean): Promise<void> {
    const { feeds, follower, assignment } = this.#lifecycle;
    const key = this.#list.find(name);
    if (forget && this.#isStored) await this.#requested(key ?? name, this.#list.remove(name, true));
    else if (forget && key !== undefined) {
      // The feed stays, paused, until its state is gone: a failure then leaves the call free to be repeated.
      void this.#list.pause(key);
      const feed = feeds.get(key);
      await this.#withState(key, async (current) => {
        if (assignment.owns(key)) await current.reset(current.feed.settings.startFrom);
      });
      if (feeds.get(key) === feed) await this.#list.remove(key, false);
    } else await this.#list.remove(name, false);
    await follower.ended(key ?? name);
  }

  /** For a call that a program need not await: a failure to store it is logged, and is no unhandled rejection. */
  #logged(call: Promise<void>): Promise<void> {
    if (this.#isStored) call.catch((error) => this.#log.warn(messageOf(error)));
    return call;
  }

  /** Opens the store and, if this is the only process, waits until the stored request is carried out. */
  async #requested(name: string, stored: Promise<void>): Promise<void> {
    const { follower } = this.#lifecycle;
    const done = this.#lifecycle.whenOpen(async () => {
      await stored;
      if (follower.requests.isAlone) await follower.requests.done(this.#list.find(name) ?? name);
    });
    await Promise.all([done, stored]);
  }

  /** Opens the store, and passes on whichever feed has the key by then: it may have been removed and added again. */
  #withState(key: string, work: (current: PolledFeed) => Promise<void>): Promise<void> {
    const { feeds } = this.#lifecycle;
    const feed = feeds.get(key);
    return this.#lifecycle.whenOpen(async () => {
      await this.#lifecycle.follower.caughtUp();
      const current = feeds.get(key) ?? feed;
      if (current) await work(current);
    });
  }
}

/**
 * Makes a source of the feeds in `config`. Nothing is opened until `start()` or `pollOnce()`.
 * @typeParam Extra - The fields that its transforms add to each item.
 * @throws An {@link RssSourceError} with code `config` that names each wrong option.
 */
export function createRssSource<Extra = unknown>(
  // NoInfer keeps the two apart, so that TypeScript reports a missing `feeds` alone, whatever the kind of config.
  config: RssSourceOptions<Extra> & NoInfer<RssSourceConfig<Extra>>,
): RssSource<Extra> {
  // The added fields are the host's own affair: nothing inside reads them.
  return new Source(config as RssSourceOptions) as RssSource as RssSource<Extra>;
}
