import { setTimeout as sleep } from 'node:timers/promises';
import { type FeedSettings, resolveFeed } from '../config/feed.js';
import { scopedKey } from '../config/feed-key.js';
import { PolledFeed } from '../poll/polled-feed.js';
import type { PolledFeeds } from '../poll/polled-feeds.js';
import { resendOwn } from '../poll/resend.js';
import type { Stages } from '../poll/stages.js';
import { RssSourceError } from '../runtime/errors.js';
import { retryUntilAborted } from '../runtime/retry.js';
import { LIST_RETRIES } from './editor.js';
import { givenValue } from './entry.js';
import { type List, unknownFeed } from './list.js';
import { answer } from './questions.js';
import { REVIVE, type Request, type Resend } from './records.js';
import { rowOf } from './story.js';

/** A program may ask for the same resets in each of its processes. They make one each, once none has come for so long. */
const MERGE_MS = { quiet: 2000, longest: 20_000 };

const isReset = (request: Request | Resend): request is Request =>
  request.kind === 'reset' || request.kind === 'forget';

/**
 * Does what the list asks of this task's feeds. A feed is not polled until its reset is deleted from the list, so an
 * owner that repeats the reset of one that died sends nothing twice.
 */
export class Requests {
  /** By the feed's key, then by the record's. */
  readonly #waiting = new Map<string, Map<string, Request | Resend>>();
  readonly #attempts = new Map<string, Promise<void>>();
  /** The keys whose requests are being tried until they are done. */
  readonly #begun = new Set<string>();
  #open = false;
  #lastResetAt = 0;

  /** `signal` is aborted when a stop begins. */
  constructor(
    private readonly list: List,
    private readonly feeds: PolledFeeds,
    private readonly assignment: { owns(key: string): boolean },
    private readonly stages: Stages,
    private readonly signal: AbortSignal,
  ) {}

  /** Takes note of a record that has come or gone. */
  note(key: string, record: string): void {
    const request = this.list.editor.view.get<Request | Resend>(record);
    const requests = this.#waiting.get(key) ?? new Map<string, Request | Resend>();
    if (request && isReset(request) && !requests.has(record)) this.#lastResetAt = performance.now();
    // Every process that polls the feed's host keeps its own pause.
    if (record.startsWith(REVIVE) && !requests.has(record) && !this.assignment.owns(key))
      this.feeds.get(key)?.liftHostPause();
    if (request) requests.set(record, request);
    else requests.delete(record);
    if (requests.size > 0) this.#waiting.set(key, requests);
    else this.#waiting.delete(key);
  }

  /** Forgets those noted before the list was followed, which another process may have carried out since. */
  clear(): void {
    this.#waiting.clear();
  }

  /** Whether no other process could be asking for the same. */
  get isAlone(): boolean {
    return (this.list.editor.log?.tasks().size ?? 0) <= 1;
  }

  isResetting(key: string): boolean {
    return this.#latestReset(key) !== undefined;
  }

  opened(): void {
    this.#open = true;
    this.beginAll();
  }

  beginAll(): void {
    for (const key of this.#waiting.keys()) this.begin(key);
  }

  begin(key: string): void {
    if (this.#begun.has(key) || !this.#isDue(key)) return;
    this.#begun.add(key);
    void retryUntilAborted(() => this.done(key), { ...LIST_RETRIES, signal: this.signal }).then(() => {
      this.#begun.delete(key);
      this.begin(key);
    });
  }

  /** Resolves once nothing is asked of the feed, or of any, if it is this task's. Rejects if an attempt fails. */
  async done(key?: string): Promise<void> {
    if (key === undefined) return void (await Promise.all([...this.#waiting.keys()].map((each) => this.done(each))));
    while (this.#attempts.has(key) || this.#isDue(key)) {
      const attempt = this.#attempts.get(key) ?? this.#carryOut(key).finally(() => this.#attempts.delete(key));
      this.#attempts.set(key, attempt);
      await attempt;
    }
  }

  #isDue(key: string): boolean {
    return this.#open && !this.signal.aborted && this.#waiting.has(key) && this.assignment.owns(key);
  }

  #latestReset(key: string): Request | undefined {
    const requests = this.#waiting.get(key);
    return requests && [...requests.values()].findLast(isReset);
  }

  async #carryOut(key: string): Promise<void> {
    const { editor } = this.list;
    const end = performance.now() + MERGE_MS.longest;
    const left = () => Math.min(end, this.#lastResetAt + MERGE_MS.quiet) - performance.now();
    while (this.isResetting(key) && !this.isAlone && left() > 0 && !this.signal.aborted) {
      await sleep(left(), undefined, { signal: this.signal }).catch(() => {});
    }
    // The last owner may have done it.
    await editor.catchUp();
    const stored = [...(this.#waiting.get(key) ?? [])].filter(([record]) => editor.log?.records().has(record));
    const [first] = stored;
    if (!this.#isDue(key) || !first) return;
    // Resends come after the other requests, and one at a time.
    const records = stored.flatMap(([record, { kind }]) => (kind === 'resend' ? [] : record));
    if (records.length === 0) return this.#resend(key, first[0], first[1] as Resend);
    const reset = this.#latestReset(key);
    const feed = this.feeds.get(key);
    if (reset) {
      const target = feed ?? this.#standIn(key);
      const startFrom = reset.kind === 'reset' && givenValue('startFrom', reset.startFrom);
      await target.reset((startFrom || target.feed.settings.startFrom) as FeedSettings['startFrom']);
    } else {
      await feed?.load();
      feed?.revive();
    }
    await editor.store((draft) => {
      for (const record of records) draft.set(record, null);
    });
  }

  async #resend(key: string, record: string, { selection }: Resend): Promise<void> {
    const { editor } = this.list;
    const [feed, id] = [this.feeds.get(key), record.split('/')[1] as string];
    const result = feed ? await resendOwn(feed, { id, selection }, this.stages, this.signal) : unknownFeed(key);
    if (!this.#isDue(key) || !editor.log) return;
    if (!result) throw new RssSourceError('store', `A resend of ${key} was interrupted, and will be tried again`);
    await answer(editor.log, id, Promise.resolve([rowOf(result)]));
    await editor.store((draft) => draft.set(record, null));
  }

  /** For the state of a feed that is no longer listed. */
  #standIn(key: string): PolledFeed {
    const { name, defaults } = this.stages.settings;
    const feed = resolveFeed({ url: 'http://unknown.invalid/', id: key }, defaults);
    return new PolledFeed(feed, scopedKey(name, key), this.stages);
  }
}
