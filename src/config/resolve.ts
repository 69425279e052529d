import {
  DEFAULT_SETTINGS,
  type Feed,
  type FeedProfile,
  type FeedSettings,
  type FromSpec,
  overlay,
  resolveFeed,
} from './feed.js';
import { DEFAULT_NAME } from './feed-key.js';
import type {
  FeedConfig,
  FeedInput,
  FeedListConfig,
  FeedOptions,
  FixedTask,
  ResetOptions,
  RssSourceOptions,
} from './options.js';
import { Origins } from './origins.js';
import { isRecord, MOST_PROBLEMS, problemsOf, refuse } from './problems.js';
import { feedInputSchema, resetSchema, sourceSchema } from './schema.js';

type Defaulted =
  | 'concurrency'
  | 'concurrencyPerHost'
  | 'transformConcurrency'
  | 'transformTimeoutMs'
  | 'maxBufferBytes'
  | 'format'
  | 'key'
  | 'stopTimeoutMs';
type Optional = 'sink' | 'offsetStore' | 'transaction' | 'logger' | 'push';

/** What a feed is checked against and laid over. */
export interface FeedRules extends Pick<RssSourceOptions, 'kafka' | 'deadLetterTopic'> {
  name: string;
  defaults: FeedSettings;
  /** Absent where they are not known, so that a feed may name any. */
  profiles: ReadonlyMap<string, FeedProfile> | undefined;
  origins: Origins;
  needsTopic: boolean;
  fromSpec: FromSpec | undefined;
}

/** A checked config with every default filled in, less its feeds. */
export interface Settings
  extends FeedRules,
    Required<Pick<RssSourceOptions, Defaulted>>,
    Pick<RssSourceOptions, Optional> {
  tasks: 'auto' | FixedTask;
  health: { intervalMs: number; timeoutMs: number; stopAfterMs: number | undefined };
}

const profilesIn = ({ profiles }: Partial<RssSourceOptions>) =>
  Object.entries(profiles ?? {}).filter(([, profile]) => isRecord(profile));

/** Feed options that are each well formed but contradict each other. */
function conflicts({ schedule, adaptive, publicParams, secretParams }: FeedOptions, prefix: string): string[] {
  const problems = schedule && adaptive ? [`${prefix}adaptive: cannot be combined with schedule`] : [];
  const namesOf = (list: unknown) =>
    Array.isArray(list) ? list.flatMap((name) => (typeof name === 'string' ? name.toLowerCase() : [])) : [];
  const secret = new Set(namesOf(secretParams));
  if (secret.size > 0 && namesOf(publicParams).some((name) => secret.has(name))) {
    problems.push(`${prefix}publicParams: has a name that is in secretParams too`);
  }
  return problems;
}

/** Of the config, as far as a feed's own problems depend on it. */
interface Surroundings {
  needsTopic: boolean;
  /** Each profile's topic. */
  topics: ReadonlyMap<string, string | undefined> | undefined;
}

function feedProblems(feed: FeedInput, at: readonly [string, number?], { needsTopic, topics }: Surroundings): string[] {
  const path = at.filter((step) => step !== undefined);
  const name = at[1] === undefined ? at[0] : `${at[0]}[${at[1]}]`;
  const problems = problemsOf(feedInputSchema, feed, path);
  const options: Partial<FeedConfig> = isRecord(feed) ? (feed as FeedConfig) : {};
  const { topic, profile } = options;
  if (options === feed) problems.push(...conflicts(options, `${name}.`));
  if (typeof profile === 'string' && topics && !topics.has(profile)) {
    problems.push(`${name}.profile: must be one of the config's profiles (${[...topics.keys()].join(', ') || 'none'})`);
  } else if (needsTopic && !topic && !topics?.get(profile ?? '')) {
    problems.push('topic: required for the Kafka sink, on the source or on every feed');
  }
  return problems;
}

const surroundingsOf = ({ needsTopic, profiles }: FeedRules): Surroundings => ({
  needsTopic,
  topics: profiles && new Map([...profiles].map(([name, { settings }]) => [name, settings.topic])),
});

function listProblems(inputs: readonly FeedInput[], around: Surroundings): string[] {
  const problems = new Set<string>();
  for (const [index, feed] of inputs.entries()) {
    for (const problem of feedProblems(feed, ['feeds', index], around)) problems.add(problem);
    if (problems.size >= MOST_PROBLEMS) break;
  }
  return [...problems];
}

/** Options that are each well formed but do not go together. */
function combinationProblems(config: RssSourceOptions): string[] {
  const { kafka, name, sink, offsetStore, tasks, transaction } = config;
  const rules: [unknown, string][] = [
    [!kafka && !sink, 'kafka: required unless a sink is given'],
    [!kafka && !offsetStore, 'kafka: required unless an offsetStore is given'],
    [kafka && name === undefined, 'name: required with kafka, where it scopes offsets, transactions and the group'],
    [
      tasks === 'auto' && offsetStore,
      "tasks: 'auto' needs the Kafka store; with your own offsetStore give { index, count }",
    ],
    [transaction && !(sink && offsetStore), 'transaction: needs your own sink and offsetStore'],
  ];
  const ofProfiles = profilesIn(config).flatMap(([name, profile]) => conflicts(profile, `profiles.${name}.`));
  return [...rules.filter(([broken]) => broken).map(([, problem]) => problem), ...conflicts(config, ''), ...ofProfiles];
}

/** Topics that must stay apart: items in the offsets topic would damage it, and dead letters would pass for items. */
function topicProblems({ settings: { topic } }: Feed, { name, kafka, deadLetterTopic }: FeedRules): string[] {
  if (kafka && [topic, deadLetterTopic].includes(`${name}.offsets`)) {
    return [
      `${topic === `${name}.offsets` ? 'topic' : 'deadLetterTopic'}: '${name}.offsets' holds this source's state`,
    ];
  }
  return topic !== undefined && topic === deadLetterTopic ? ['deadLetterTopic: must differ from topic'] : [];
}

export const duplicateProblem = (at: string, feed: Feed) =>
  `${at}: duplicate of another feed with the feed id '${feed.key}'; if they are different feeds, give each its own id, or name the parameter that tells them apart in publicParams. To change a feed, update it`;

/** `config` has passed the schema. */
function rulesOf(config: Partial<RssSourceOptions>, feeds: () => readonly Feed[], fromSpec?: FromSpec): FeedRules {
  const { name = DEFAULT_NAME, kafka, deadLetterTopic, sink, topic } = config;
  const defaults = overlay(DEFAULT_SETTINGS, config, fromSpec);
  const profiles = new Map<string, FeedProfile>();
  for (const [name, { query = {}, ...options }] of profilesIn(config)) {
    profiles.set(name, {
      settings: overlay(defaults, { ...options, secretParams: Object.keys(query) }, fromSpec),
      query,
    });
  }
  return {
    ...{ name, kafka, deadLetterTopic, defaults, profiles, fromSpec },
    origins: new Origins(config, feeds),
    needsTopic: !sink && topic === undefined,
  };
}

const profileOf = (input: FeedInput, { profiles }: FeedRules) =>
  typeof input === 'object' && input.profile !== undefined ? profiles?.get(input.profile) : undefined;

const feedOf = (input: FeedInput, rules: FeedRules) =>
  resolveFeed(input, rules.defaults, profileOf(input, rules), rules.fromSpec);

/** The inputs are each well formed. */
function feedsOf(inputs: readonly FeedInput[], rules: FeedRules): Feed[] {
  const keys = new Set<string>();
  const clashes = new Set<string>();
  const feeds = inputs.map((input, index) => {
    const feed = feedOf(input, rules);
    const found = keys.has(feed.key) ? [duplicateProblem(`feeds[${index}]`, feed)] : topicProblems(feed, rules);
    for (const problem of found) if (clashes.add(problem).size >= MOST_PROBLEMS) refuse([...clashes]);
    keys.add(feed.key);
    return feed;
  });
  refuse([...clashes]);
  return feeds;
}

/** Checks a config and fills in its defaults. Throws a `config` error that names each wrong option. */
export function resolveConfig(config: RssSourceOptions, fromSpec?: FromSpec): { settings: Settings; feeds: Feed[] } {
  const problems = problemsOf(sourceSchema, config);
  if (!isRecord(config) || problems.length >= MOST_PROBLEMS) refuse(problems);
  const inputs: readonly FeedInput[] = Array.isArray(config.feeds) ? config.feeds : [];
  const topics = new Map(profilesIn(config).map(([name, { topic }]) => [name, topic]));
  const ofFeeds = listProblems(inputs, { needsTopic: !config.sink && config.topic === undefined, topics });
  refuse([...problems, ...combinationProblems(config), ...ofFeeds]);

  const { sink, offsetStore, transaction, logger, push, health } = config;
  const settings: Settings = {
    ...rulesOf(config, () => feeds, fromSpec),
    ...{ sink, offsetStore, transaction, logger, push },
    concurrency: config.concurrency ?? 64,
    concurrencyPerHost: config.concurrencyPerHost ?? 4,
    transformConcurrency: config.transformConcurrency ?? 16,
    transformTimeoutMs: config.transformTimeoutMs ?? 30_000,
    maxBufferBytes: config.maxBufferBytes ?? 128 * 1024 * 1024,
    format: config.format ?? 'json',
    key: config.key === undefined ? 'id' : config.key,
    tasks: config.tasks ?? (offsetStore ? { index: 0, count: 1 } : 'auto'),
    stopTimeoutMs: config.stopTimeoutMs ?? 10_000,
    health: {
      intervalMs: health?.intervalMs ?? 15_000,
      timeoutMs: health?.timeoutMs ?? 10_000,
      stopAfterMs: health?.stopAfterMs,
    },
  };
  const feeds = feedsOf(inputs, settings);
  return { settings, feeds };
}

/** Checks the config of a program that only works on the feed list. */
export function resolveListConfig(config: FeedListConfig): FeedRules & Pick<FeedListConfig, 'kafka'> {
  refuse(problemsOf(sourceSchema.partial({ feeds: true }).required({ name: true, kafka: true }), config));
  refuse(config.offsetStore ? ['offsetStore: only the Kafka store keeps a feed list'] : []);
  const rules: FeedRules = rulesOf(config, () => resolveFeeds(config.feeds ?? [], rules));
  const { needsTopic, profiles } = rules;
  const isWhole = config.feeds !== undefined;
  const known = isWhole || config.profiles ? profiles : undefined;
  return { ...rules, kafka: config.kafka, needsTopic: isWhole && needsTopic, profiles: known };
}

/** Checks a feed that is added to a source. */
export function resolveAddedFeed(input: FeedInput, rules: FeedRules): Feed {
  refuse(feedProblems(input, ['feed'], surroundingsOf(rules)));
  const feed = feedOf(input, rules);
  refuse(topicProblems(feed, rules));
  return feed;
}

/** A feed of the stored list as it may be sent. Throws if it asks for what the config does not allow at its origin. */
export function confineFeed(feed: Feed, rules: FeedRules, configured?: Feed): Feed {
  const withheld = rules.origins.check(feed, configured);
  if (withheld.length === 0) return feed;
  const profile = profileOf(feed.input, rules);
  const settings = rules.origins.withhold(profile?.settings ?? rules.defaults, withheld);
  return resolveFeed(
    feed.input,
    profile ? rules.defaults : settings,
    profile && { ...profile, settings },
    rules.fromSpec,
  );
}

/** Checks a whole list of feeds. */
export function resolveFeeds(inputs: readonly FeedInput[], rules: FeedRules): Feed[] {
  refuse(problemsOf(sourceSchema.shape.feeds, inputs, ['feeds']));
  refuse(listProblems(inputs, surroundingsOf(rules)));
  return feedsOf(inputs, rules);
}

/** Checks the options of `resetFeed` and fills in their default. */
export function resolveReset(options: ResetOptions | undefined): { startFrom: FeedSettings['startFrom'] } {
  refuse(problemsOf(resetSchema, options, ['options']));
  return { startFrom: options?.startFrom ?? 'current' };
}
