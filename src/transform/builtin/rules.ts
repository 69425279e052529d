import { unescape as percentDecoded } from 'node:querystring';
import { problemsOf, refuse, transformSpecSchema } from '../../config/entry-points.js';
import { htmlToText } from '../../read/html.js';
import { RssSourceError } from '../../runtime/errors.js';
import type { ContentType, FeedItem } from '../../types/item.js';
import type { RuleFilter, Transform } from '../../types/transform.js';
import type { Routes, Rule, Rules, TextMatch } from '../../types/transform-spec.js';
import { LIMITS, unlessTooCostly } from './limits.js';
import { compilePattern, withPlainSeparators } from './patterns.js';
import { Phrase, SearchedText } from './words.js';

type Field = 'title' | 'text' | 'author' | 'link' | 'categories';

/** A footnote's number or a power, which is no part of the word or the number before it. */
const RAISED_NUMBER = /<sup\b(?<=(?:\p{L}{3}|[\d>])<sup)(?=[^<>]*>(?:<[^<>]*>){0,3}\d)/giu;
/** The reading that stands above a Japanese or Chinese word, and the tags that would split the word. */
const RUBY = /<r[pt]\b[^<>]*>[^<]*|<\/?(?:ruby|r[bpt])\b[^<>]*>/gi;

const textOf = (text: string | undefined, type: ContentType | undefined) =>
  text && (type === 'text' ? text : htmlToText(text.replace(RAISED_NUMBER, ' $&').replace(RUBY, '')));

/** An item's fields as rules search them. Each is worked out once, and only if a rule asks. */
class Searched {
  readonly #texts: Partial<Record<Field, string[]>> = {};
  readonly #forPatterns: Partial<Record<Field, string[]>> = {};
  readonly #forWords: Partial<Record<Field, SearchedText[]>> = {};

  constructor(readonly item: FeedItem) {}

  #textsOf(field: Field): string[] {
    const { item } = this;
    this.#texts[field] ??= (
      field === 'text'
        ? [textOf(item.content, item.contentType), textOf(item.fullContent, item.fullContentType)]
        : [item[field]].flat()
    ).filter((text) => typeof text === 'string');
    return this.#texts[field];
  }

  forPatterns(field: Field): string[] {
    this.#forPatterns[field] ??= this.#textsOf(field).map(withPlainSeparators);
    return this.#forPatterns[field];
  }

  forWords(field: Field): SearchedText[] {
    this.#forWords[field] ??= this.#textsOf(field).map(
      (text) => new SearchedText(field === 'link' ? percentDecoded(text) : text),
    );
    return this.#forWords[field];
  }
}

type Condition = (searched: Searched) => boolean;

const listOf = <T>(given: T | readonly T[]): T[] => (Array.isArray(given) ? [...given] : [given as T]);

function found(match: TextMatch, caseSensitive: boolean, ...fields: Field[]): Condition {
  const entries = listOf(match);
  const phrases = entries.filter((entry) => typeof entry === 'string').map((each) => new Phrase(each, caseSensitive));
  const patterns = entries
    .filter((entry) => typeof entry !== 'string')
    .map(({ pattern, flags = caseSensitive ? 'u' : 'iu' }) => compilePattern(pattern, flags));
  const hasPhrase = (text: SearchedText) => phrases.some((phrase) => phrase.isIn(text));
  const hasPattern = (text: string) => patterns.some((pattern) => pattern.test(text));
  return (searched) =>
    fields.some(
      (field) =>
        (phrases.length > 0 && searched.forWords(field).some(hasPhrase)) ||
        (patterns.length > 0 && searched.forPatterns(field).some(hasPattern)),
    );
}

/** Tells whether a value is one of those wanted, or a kind of one, as `en-GB` is of `en`. */
function kindOf(wanted: string[], separator: string): (value?: string) => boolean {
  const prefixes = wanted.map((each) => each.toLowerCase() + separator);
  return (value = '') => prefixes.some((prefix) => (value.toLowerCase() + separator).startsWith(prefix));
}

const ageOf = ({ published, date }: FeedItem) => Date.now() - Date.parse(published ?? date ?? '') || 0;

type Given = Required<Omit<Rule, 'caseSensitive'>>;

/** The cheap ones come first. */
const CONDITIONS: { [Name in keyof Given]: (given: Given[Name], caseSensitive: boolean) => Condition } = {
  newerThanMs: (ms) => (searched) => ageOf(searched.item) < ms,
  olderThanMs: (ms) => (searched) => ageOf(searched.item) > ms,
  labels(labels) {
    const wanted = Object.entries(labels).map(([name, values]) => ({ name, values: listOf<unknown>(values) }));
    return ({ item }) => wanted.every(({ name, values }) => values.includes(item.feed.labels?.[name]));
  },
  language(tags) {
    const isWanted = kindOf(listOf(tags), '-');
    return ({ item }) => isWanted(item.language);
  },
  enclosure(wanted) {
    if (typeof wanted === 'boolean') return ({ item }) => Boolean(item.enclosures?.length) === wanted;
    const types = listOf(wanted).map((type) => type.replace('/*', ''));
    const isWanted = kindOf(types, '/');
    return ({ item }) => (item.enclosures ?? []).some(({ type }) => isWanted(type?.split(';')[0]?.trim()));
  },
  category(names, caseSensitive) {
    const wanted = listOf(names).map((name) => new Phrase(name, caseSensitive));
    return (searched) => searched.forWords('categories').some((name) => wanted.some((each) => each.isAllOf(name)));
  },
  author: (match, caseSensitive) => found(match, caseSensitive, 'author'),
  link: (match, caseSensitive) => found(match, caseSensitive, 'link'),
  title: (match, caseSensitive) => found(match, caseSensitive, 'title'),
  text: (match, caseSensitive) => found(match, caseSensitive, 'text'),
  words: (words, caseSensitive) => found(words, caseSensitive, 'title', 'text'),
  pattern(sources, caseSensitive) {
    const patterns = listOf(sources).map((pattern) => ({ pattern }));
    return found(patterns, caseSensitive, 'title', 'text');
  },
};

function conditionsOf(rule: Rule): Condition[] {
  const compile = <Name extends keyof Given>(name: Name) =>
    rule[name] === undefined ? [] : [CONDITIONS[name](rule[name] as Given[Name], rule.caseSensitive ?? false)];
  return (Object.keys(CONDITIONS) as (keyof Given)[]).flatMap(compile);
}

/** A search for words in a field shorter than this needs no time limit, which would cost more than the search. */
const SHORT = 64 * 1024;

const isShort = ({ title, author, link, content, fullContent }: FeedItem) =>
  [title, author, link, content, fullContent].every((text) => !text || text.length < SHORT);

/** A search for a stem such as `harbour*` is linear. With any other star, it may pass over the text at each letter. */
const hasSlowStar = (match = '') => match.includes('*') && !/^[\p{L}\p{N}\p{M}]+\*$/u.test(match);

const mayBeSlow = ({ words, pattern, title, text, author, link, category }: Rule) =>
  pattern !== undefined ||
  [words, title, text, author, link, category].flat().some((match) => typeof match === 'object' || hasSlowStar(match));

/** Gives the index of the first rule that an item matches, or -1. */
type Search = (item: FeedItem) => number;

function searchFor(rules: Rule[]): Search {
  const compiled = rules.map(conditionsOf);
  const needsLimit = rules.some(mayBeSlow);
  return (item) => {
    const searched = new Searched(item);
    const search = () => compiled.findIndex((conditions) => conditions.every((holds) => holds(searched)));
    const index = needsLimit || !isShort(item) ? unlessTooCostly(search) : search();
    if (index !== undefined) return index;
    const problem = `The rules could not finish searching the item within ${LIMITS.blockingMs} ms of CPU time`;
    throw new RssSourceError('invalid', `${problem}. Look for a pattern with nested repeats, such as (a+)+`);
  };
}

function filter(kind: 'keep' | 'drop', given: Rules): Transform {
  refuse(problemsOf(transformSpecSchema, { [kind]: given }));
  const rules = listOf(given);
  const search = searchFor(rules);
  const spec = `${kind} ${JSON.stringify(given)}`;
  const ruleAgainst = (item: FeedItem) => {
    const index = search(item);
    if (kind === 'keep') return index < 0 ? `it matches no rule of ${spec}` : undefined;
    return index < 0 ? undefined : `it matches rule ${index + 1} of drop, ${JSON.stringify(rules[index])}`;
  };
  const transform: Transform = (record) => (ruleAgainst(record.value) === undefined ? record : null);
  return Object.assign(transform, { ruleAgainst, spec } satisfies RuleFilter);
}

/** What `matches` has compiled, by the rules' JSON, since a caller may build or change them between calls. */
const searches = new Map<string, Search>();
const MOST_SEARCHES = 1000;

/**
 * Tells whether an item, such as the value of a consumed record, matches one of the rules, exactly as `keep` decides
 * it. Throws a `config` error for a wrong rule, and an `invalid` error if the search cannot finish.
 */
export function matches(rules: Rules, item: FeedItem): boolean {
  const key = JSON.stringify(rules);
  let search = searches.get(key);
  if (!search) {
    refuse(problemsOf(transformSpecSchema, { keep: rules }));
    if (searches.size >= MOST_SEARCHES) searches.clear();
    search = searchFor(listOf(rules));
    searches.set(key, search);
  }
  return search(item) >= 0;
}

/** Filters out every item that matches none of the rules. Throws a `config` error for a wrong rule. */
export function keep(rules: Rules): Transform {
  return filter('keep', rules);
}

/** Filters out every item that matches one of the rules. Throws a `config` error for a wrong rule. */
export function drop(rules: Rules): Transform {
  return filter('drop', rules);
}

/**
 * Sends an item to the `topic` of the first rule that it matches. Any other keeps its topic. Throws a `config` error
 * for a wrong rule.
 */
export function route(rules: Routes): Transform {
  refuse(problemsOf(transformSpecSchema, { route: rules }));
  const topics = listOf(rules).map(({ topic }) => topic);
  const search = searchFor(listOf(rules));
  return (record) => {
    const topic = topics[search(record.value)];
    return topic === undefined ? record : { ...record, topic };
  };
}
