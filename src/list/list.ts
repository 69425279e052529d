import { isDeepStrictEqual } from 'node:util';
import { configOf, type Feed, type FeedSettings, resolveFeed } from '../config/feed.js';
import { overlayParams } from '../config/feed-key.js';
import { isFeedOrigin } from '../config/http.js';
import type { FeedConfig, FeedInput } from '../config/options.js';
import { checkInline, credentialsOf } from '../config/origins.js';
import { isRecord, problemsOf, refuse } from '../config/problems.js';
import { confineFeed, duplicateProblem, type FeedRules, resolveAddedFeed, resolveFeeds } from '../config/resolve.js';
import { exportedSchema } from '../config/schema.js';
import { withoutSecrets } from '../config/secrets.js';
import type { ListLog } from '../kafka/types.js';
import { DAY } from '../runtime/clock.js';
import { messageOf, RssSourceError } from '../runtime/errors.js';
import { nextSlice, sliceSpent } from '../runtime/slices.js';
import type { ExportedFeed } from '../types/fleet.js';
import { type Changed, ListEditor } from './editor.js';
import {
  entryOf,
  hasInlineSecrets,
  type InlineRules,
  inputOf,
  isSameFeed,
  type ListEntry,
  nextEntry,
  optionsOf,
  storedValue,
  withInline,
} from './entry.js';
import { type Draft, FEED, newId, PAUSE, REQUEST, REVIVE, type Request } from './records.js';
import { maskEntry } from './unmasked-entries.js';
import { UrlIndex } from './url-index.js';

export type { Request };

/** Longer than any deploy. */
const KEEP_DROPPED_MS = 7 * DAY;

const requestKey = (id: string, key: string) => `${REQUEST}${id}/${key}`;

export function unknownFeed(name: string): RssSourceError {
  // A URL that is not ours may have a secret anywhere.
  const url = /^https?:/i.test(name) && URL.parse(name);
  const shown = url ? `that URL on ${url.host}` : `the id '${name}'`;
  return new RssSourceError('config', `No single feed of this source has ${shown}`);
}

/** The feeds of one name, and the calls that change them. A feed is known here by its key. */
export class List {
  readonly editor: ListEditor;
  readonly #rules: FeedRules;
  /** This process's `feeds`. Absent in a program that polls nothing. */
  readonly #config: ReadonlyMap<string, Feed> | undefined;
  /** The feeds that calls in this process gave with options that are not stored. */
  readonly #given = new Map<string, Feed>();
  /** The feeds that this process has been given, and has not removed itself. */
  readonly #named: Set<string>;
  /** Until `start` has stored the config, its feeds are as it says, but for those that calls here have changed. */
  #started = false;
  readonly #amended = { stored: new Set<string>(), byDraft: new WeakMap<Draft, Set<string>>() };
  readonly #createdAt = Date.now();
  readonly #index = new UrlIndex(
    () => this.keys(),
    (key) => [this.stored(key)?.url, this.#own(key)?.url],
  );

  constructor(rules: FeedRules, config: readonly Feed[] | undefined, log: ListLog | undefined, changed: Changed) {
    this.#rules = rules;
    this.#config = config && new Map(config.map((feed) => [feed.key, feed]));
    this.#named = new Set(this.#config?.keys());
    this.editor = new ListEditor(log, config !== undefined, {
      changed: (records, own) => {
        for (const record of records) if (record.startsWith(FEED)) this.#index.changed(record.slice(FEED.length));
        changed(records, own);
      },
      stored: (draft) => {
        for (const key of this.#amended.byDraft.get(draft) ?? []) this.#amended.stored.add(key);
      },
    });
  }

  keys(draft = this.editor.view): string[] {
    const keys = new Set([...(this.#config?.keys() ?? []), ...draft.keys(FEED)]);
    return [...keys].filter((key) => this.#entry(draft, key));
  }

  /** A feed's stored options. */
  stored(key: string): FeedConfig | undefined {
    const entry = this.#entry(this.editor.view, key);
    if (!entry) return undefined;
    const { input } = inputOf(key, entry);
    // An entry of an earlier release may still have its tokens.
    const isShown = input.publicUrl !== undefined || !URL.parse(input.url);
    return isShown ? input : { ...input, url: withoutSecrets(input.url, this.#paramsOf(entry)) };
  }

  exported(key: string): ExportedFeed | undefined {
    const [feed, entry] = [this.stored(key), this.#entry(this.editor.view, key)];
    if (!feed || !entry) return undefined;
    // Less what was masked here, the URL is another feed's.
    const { inline } = withInline(entry, feed.url === (entry.feed.url ?? key) ? [] : ['url']);
    return { ...feed, ...(this.isPaused(key) && { paused: true }), ...(inline && { inline }) };
  }

  /** The feed as this process has to poll it: `current`, if that is still right. */
  feed(key: string, current?: Feed): Feed | undefined {
    const entry = this.#entry(this.editor.view, key);
    if (!entry) return undefined;
    const feed = (entry.config === 'given' && this.#config?.get(key)) || this.#resolve(key, entry);
    if (!current || current === feed || current.problem !== feed.problem) return feed;
    return isDeepStrictEqual(optionsOf(current), optionsOf(feed)) ? current : feed;
  }

  isPaused(key: string): boolean {
    const { view } = this.editor;
    return (view.get<{ paused: boolean }>(PAUSE + key) ?? view.get<{ paused: boolean }>(PAUSE))?.paused === true;
  }

  /** The key of the one feed with this id or URL; the URL may have its secrets or lack them. */
  find(name: string, draft = this.editor.view): string | undefined {
    const keys = this.#matches(name, draft);
    return keys.length === 1 ? keys[0] : undefined;
  }

  /** Throws if the feed is wrong. */
  add(given: FeedInput): Promise<void> {
    const { input, paused, inline } = this.#imported(given, ['feed']);
    const feed = this.#storable(resolveAddedFeed(input, this.#rules));
    const { key } = feed;
    const isFirst = this.#config !== undefined && !this.#named.has(key);
    this.#named.add(key);
    return this.editor.apply((draft) => {
      const before = this.#entry(draft, key);
      const entry = withInline(nextEntry(feed, before, this.#whole(false)), inline);
      // A program that adds its feeds at each start may have been given new options since the last.
      const isInherited = isFirst && (before?.at ?? 0) < this.#createdAt;
      const isSame = before && isSameFeed(before, entry) && (isFirst || this.#hasAlready(feed));
      if (before && !isInherited && !isSame) refuse([duplicateProblem('feed', feed)]);
      if (paused) draft.set(PAUSE + key, { paused });
      this.#put(draft, feed, entry);
    });
  }

  /** Replaces the feed that has the same key, or lays options over a named one; `undefined` takes an option away. */
  update(name: string | FeedConfig, given: Partial<FeedConfig> | undefined): Promise<void> {
    if (typeof name !== 'string') {
      const feed = this.#storable(resolveAddedFeed(name, this.#rules));
      return this.#edit(feed.key, (draft, key) => this.#change(draft, key, feed, this.#whole(true)));
    }
    if (typeof given !== 'object' || given === null) {
      throw new RssSourceError('config', 'updateFeed takes a feed with its options, or its id or URL and the changes');
    }
    const changes = { ...given };
    return this.#edit(name, (draft, key) => {
      const before = this.#entry(draft, key) as ListEntry;
      const feed = this.#withChanges(key, before, changes);
      // The entry of an earlier release may be the only copy of a token, which the new entry would not store.
      if (before.feed.url === feed.url && feed.url !== feed.publicUrl && !('url' in changes))
        refuse([
          `changes: the stored URL of ${key} has a token. Give the feed with its URL and all its options, in every process`,
        ]);
      this.#change(draft, key, feed, { keeps: (option) => !(option in changes), pins: (option) => option in changes });
    });
  }

  set(given: readonly FeedInput[]): Promise<void> {
    const imported = Array.isArray(given) ? given.map((feed, at) => this.#imported(feed, ['feeds', at])) : undefined;
    const inputs = imported?.map(({ input }) => input) ?? given;
    const feeds = new Map(resolveFeeds(inputs, this.#rules).map((feed) => [feed.key, this.#storable(feed)]));
    this.#named.clear();
    for (const key of feeds.keys()) this.#named.add(key);
    return this.editor.apply((draft) => {
      for (const key of draft.keys(FEED)) if (!feeds.has(key)) this.#maskEntry(draft, key);
      for (const key of this.keys(draft)) if (!feeds.has(key)) this.#delete(draft, key);
      for (const [at, feed] of [...feeds.values()].entries()) {
        const { paused, inline } = imported?.[at] ?? {};
        if (paused) draft.set(PAUSE + feed.key, { paused });
        this.#put(draft, feed, withInline(nextEntry(feed, this.#entry(draft, feed.key), this.#whole(false)), inline));
      }
    });
  }

  /** With `forget`, asks the feed's owner to delete its state. */
  remove(name: string, forget: boolean): Promise<void> {
    const [id, at, known] = [newId(), Date.now(), this.find(name)];
    this.#named.delete(known ?? this.#keyFor(name));
    return this.editor.apply((draft) => {
      const [key, other] = known === undefined ? this.#matches(name, draft) : [known];
      if (other !== undefined) throw unknownFeed(name);
      if (key === undefined) return;
      if (forget) draft.set(requestKey(id, key), { kind: 'forget', at } satisfies Request);
      this.#delete(draft, key);
    });
  }

  pause(name: string | undefined): Promise<void> {
    if (name === undefined) return this.#pauseAll({ paused: true });
    return this.#edit(name, (draft, key) => draft.set(PAUSE + key, { paused: true }), true);
  }

  /** With `revive`, asks the feed's owner to try it again after a 410. */
  resume(name: string | undefined, revive: boolean): Promise<void> {
    if (name === undefined) return this.#pauseAll(null);
    const [id, at] = [newId(), Date.now()];
    const edit = (draft: Draft, key: string) => {
      draft.set(PAUSE + key, draft.text(PAUSE) === undefined ? null : { paused: false });
      if (revive) draft.set(`${REVIVE}${id}/${key}`, { kind: 'revive', at } satisfies Request);
    };
    return this.#edit(name, edit, true);
  }

  reset(name: string, startFrom: FeedSettings['startFrom']): Promise<void> {
    const from = storedValue('startFrom', startFrom) as string | undefined;
    const request: Request = { kind: 'reset', startFrom: from, at: Date.now() };
    const id = newId();
    return this.#edit(name, (draft, key) => draft.set(requestKey(id, key), request));
  }

  /**
   * Once the source has opened, stores the config's feeds over every change but a pause. Gives the number of feeds
   * that only an earlier config had.
   */
  async start(opening: Promise<void>): Promise<number> {
    let dropped = 0;
    await this.editor.storeAfter(opening, async (draft) => {
      const now = Date.now();
      for (const key of draft.keys(FEED)) {
        this.#maskEntry(draft, key);
        if (sliceSpent()) await nextSlice();
      }
      for (const [key, feed] of this.#config ?? []) {
        if (!this.#isAmended(draft, key))
          draft.set(FEED + key, { ...entryOf(feed), config: 'given' } satisfies ListEntry);
        if (sliceSpent()) await nextSlice();
      }
      for (const key of draft.keys(FEED)) {
        const { config, droppedAt = now } = (!this.#config?.has(key) && draft.get<ListEntry>(FEED + key)) || {};
        if (config) {
          draft.set(FEED + key, { feed: {}, droppedAt } satisfies ListEntry);
          dropped++;
        } else if (now - droppedAt > KEEP_DROPPED_MS) this.#delete(draft, key);
        if (sliceSpent()) await nextSlice();
      }
    });
    this.#started = true;
    this.#index.clear();
    return dropped;
  }

  #maskEntry(draft: Draft, key: string): void {
    if (!this.#config?.has(key)) maskEntry(draft, key, (entry) => this.#paramsOf(entry));
  }

  #paramsOf({ feed }: ListEntry) {
    return overlayParams(this.#rules.defaults.params, feed);
  }

  #own(key: string): Feed | undefined {
    return this.#given.get(key) ?? this.#config?.get(key);
  }

  #isAmended(draft: Draft, key: string): boolean {
    return this.#amended.stored.has(key) || this.#amended.byDraft.get(draft)?.has(key) === true;
  }

  #entry(draft: Draft, key: string): ListEntry | undefined {
    const configured = this.#config?.get(key);
    const isAsConfigured = configured && !this.#started && !this.#isAmended(draft, key);
    const entry = isAsConfigured ? undefined : draft.get<ListEntry>(FEED + key);
    if (!isAsConfigured && !entry?.droppedAt && !draft.isUnreadable(FEED + key)) return entry;
    return configured && { ...entryOf(configured), config: 'given' };
  }

  /** The key that a feed of this name has, unless it is a URL of one with an id. */
  #keyFor(name: string): string {
    return /^https?:/i.test(name) && URL.parse(name) ? withoutSecrets(name, this.#rules.defaults.params) : name;
  }

  #matches(name: string, draft: Draft): string[] {
    if (typeof name !== 'string') throw new RssSourceError('config', "Give the feed's id or URL, as a string");
    // An unreadable entry can still be removed.
    if (this.#entry(draft, name) || draft.isUnreadable(FEED + name)) return [name];
    const href = URL.parse(name)?.href;
    if (!href) return [];
    const plain = this.#keyFor(name);
    const [exact, loose]: [string[], string[]] = [[], []];
    for (const key of new Set([href, plain].flatMap((url) => this.#index.keysOf(url)))) {
      const entry = this.#entry(draft, key);
      if (!entry) continue;
      const { input, missing } = inputOf(key, entry, this.#own(key));
      if (missing.includes('url') ? input.url === plain : new URL(input.url).href === href) exact.push(key);
      else if ((entry.feed.url ?? key) === href) loose.push(key);
    }
    return exact.length > 0 ? exact : loose;
  }

  /**
   * An edit of one listed feed. A name that is unknown here may be in the log by now. With `lenient` it may be one of
   * this process's that another has removed, as when a program makes the same calls in each.
   */
  #edit(name: string, edit: (draft: Draft, key: string) => void, lenient = false): Promise<void> {
    const known = this.find(name);
    const own = known ?? this.#keyFor(name);
    const mayBeGone = lenient && this.#named.has(own);
    return this.editor.apply((draft) => {
      const key = known ?? this.find(name, draft);
      if (key !== undefined && this.#entry(draft, key)) edit(draft, key);
      else if (!mayBeGone || this.#entry(draft, own)) throw unknownFeed(name);
    });
  }

  #pauseAll(value: object | null): Promise<void> {
    return this.editor.apply((draft) => {
      draft.set(PAUSE, value);
      for (const key of draft.keys(PAUSE)) if (key) draft.set(PAUSE + key, null);
    });
  }

  /** A program that polls nothing also takes the feeds of an export. */
  #imported(given: FeedInput, path: (string | number)[]): { input: FeedInput; paused?: boolean; inline?: string[] } {
    if (this.#config || !isRecord(given) || !('paused' in given || 'inline' in given)) return { input: given };
    refuse(problemsOf(exportedSchema, given, path));
    const { paused, inline, ...input } = given as ExportedFeed;
    return { input, paused, inline };
  }

  /** Refuses a feed that no process could poll. Unless it `isWhole`, it lacks inline options that its owner may have. */
  #storable(feed: Feed, isWhole = true): Feed {
    const { inline = [] } = this.#config ? {} : entryOf(feed);
    const problem = (option: string) =>
      `feed.${option}: a secret, a function or a text this long is not stored in Kafka (${feed.key}). Put it in one of the config's ` +
      `profiles${option === 'url' ? ', as its query or http.auth,' : ''} and name that in the feed's profile`;
    refuse(inline.map(problem));
    if (isWhole && this.#rules.profiles) this.#confined(feed);
    return feed;
  }

  /** Where no list is stored, every feed comes from the host's own calls, which count as its config. */
  #confined(feed: Feed): Feed {
    return this.editor.log ? confineFeed(feed, this.#rules, this.#config?.get(feed.key)) : feed;
  }

  /** For a feed given whole. A program that polls nothing cannot give inline options, so it takes none away. */
  #whole(pins: boolean): InlineRules {
    return { keeps: () => !this.#config, pins: () => pins };
  }

  /** Whether the feed has no inline value that differs from this process's. */
  #hasAlready(feed: Feed): boolean {
    const [entry, own] = [entryOf(feed), this.#own(feed.key)];
    return !own || isDeepStrictEqual(inputOf(feed.key, entry, own).input, optionsOf(feed));
  }

  /** The feed of an entry, with options laid over it. */
  #withChanges(key: string, entry: ListEntry, changes: Partial<FeedConfig>): Feed {
    const own = this.#own(key);
    const { input, missing } = inputOf(key, entry, own);
    const laidOver = (base: FeedConfig) => {
      const options = Object.entries({ ...base, ...changes }).filter(([, value]) => value !== undefined);
      return resolveAddedFeed(Object.fromEntries(options) as unknown as FeedConfig, this.#rules);
    };
    const feed = this.#storable(laidOver(input), missing.length === 0);
    const hasLogin = missing.includes('http') || (entry.inline?.includes('http') && credentialsOf(input).size > 0);
    if (hasLogin && !('http' in changes) && !isFeedOrigin(new URL(feed.url), new URL(input.url)))
      refuse([`changes.url: the credentials of ${key} are for another origin. Give http too, or undefined for none`]);
    // The result counts as given here, so it must not take over what somebody else has stored.
    const keepsUrl = entry.inline?.includes('url') && !missing.includes('url');
    if (this.editor.log && (keepsUrl || hasInlineSecrets(entryOf(feed))))
      checkInline(feed, laidOver(own ? configOf(own.input) : { ...input, http: undefined, echoedSecrets: undefined }));
    return feed;
  }

  /** A feed of the config stays one, and so goes when the config drops it. */
  #change(draft: Draft, key: string, feed: Feed, rules: InlineRules): void {
    if (feed.key !== key) refuse([`changes: they would make another feed; to keep this one, give it the id '${key}'`]);
    const before = this.#entry(draft, key);
    this.#put(draft, feed, { ...nextEntry(feed, before, rules), config: before?.config && 'changed' });
  }

  #put(draft: Draft, feed: Feed, entry: ListEntry): void {
    const { key } = feed;
    const before = this.#entry(draft, key);
    if (entryOf(feed).inline) this.#given.set(key, feed);
    else if (!entry.inline) this.#given.delete(key);
    const notes = ({ config, digests }: ListEntry) => [config, digests];
    if (before && isSameFeed(before, entry) && isDeepStrictEqual(notes(before), notes(entry))) {
      draft.touched.add(FEED + key);
    } else this.#set(draft, key, { ...entry, at: Date.now() });
  }

  #delete(draft: Draft, key: string): void {
    this.#given.delete(key);
    this.#set(draft, key, null);
    draft.set(PAUSE + key, null);
  }

  #set(draft: Draft, key: string, entry: ListEntry | null): void {
    const { byDraft } = this.#amended;
    if (!this.#started && this.#config?.has(key))
      byDraft.set(draft, (byDraft.get(draft) ?? new Set<string>()).add(key));
    draft.set(FEED + key, entry);
  }

  /** A feed that cannot be polled here is still a feed: it fails with the cause. */
  #resolve(key: string, entry: ListEntry): Feed {
    const own = this.#own(key);
    const { input, missing } = inputOf(key, entry, own);
    let problem =
      `its ${missing.join(' and ')} ${missing.length > 1 ? 'hold' : 'holds'} a secret or a function, which Kafka does ` +
      'not store, and this process was not given it. Give the feed to every process, or use a profile';
    try {
      const feed = missing.length === 0 ? resolveAddedFeed(input, this.#rules) : undefined;
      if (feed?.key === key) {
        if (own && hasInlineSecrets(entry)) checkInline(feed, own);
        return this.#confined(feed);
      }
      if (feed) problem = 'it was listed under other publicParams or secretParams than this process has';
    } catch (error) {
      problem = messageOf(error)
        .replace(/^.*\n\s*/, '')
        .replaceAll(/\n\s*/g, '; ');
    }
    // As stored, since this process's own URL may have a secret that only the feed's options mask.
    const { url, id, startFrom } = inputOf(key, entry).input;
    const feed = resolveFeed(
      { url: URL.parse(url) ? url : 'http://unknown.invalid/', id, startFrom },
      this.#rules.origins.withhold(this.#rules.defaults, [...credentialsOf(this.#rules.defaults).keys()]),
    );
    return { ...feed, key, problem: `Cannot poll ${feed.publicUrl}: ${problem}` };
  }
}
