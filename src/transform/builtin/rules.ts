import { unescape as percentDecoded } from 'node:querystring';
import { problemsOf, refuse, transformSpecSchema } from '../../config/entry-points.js';
import { htmlToText } from '../../read/html.js';
import type { ContentType, FeedItem, FeedRecord } from '../../types/item.js';
import type { Transform } from '../../types/transform.js';
import type { Routes, Rule, Rules, TextMatch } from '../../types/transform-spec.js';
import { unlessTooCostly } from './limits.js';
import { fold, hasWord } from './words.js';

type Field = 'title' | 'text' | 'author' | 'link';

const textOf = (text: string | undefined, type: ContentType | undefined) =>
  text && (type === 'text' ? text : htmlToText(text));

/** An item's fields as rules search them. Each is worked out once, and only if a rule asks. */
class Searched {
  readonly #plain: Partial<Record<Field, string[]>> = {};
  readonly #folded: Partial<Record<Field, string[]>> = {};

  constructor(readonly item: FeedItem) {}

  plain(field: Field): string[] {
    const { item } = this;
    this.#plain[field] ??= (
      field === 'text'
        ? [textOf(item.content, item.contentType), textOf(item.fullContent, item.fullContentType)]
        : [item[field]]
    ).filter((text) => text !== undefined);
    return this.#plain[field];
  }

  folded(field: Field): string[] {
    this.#folded[field] ??= this.plain(field).map((text) => fold(field === 'link' ? percentDecoded(text) : text));
    return this.#folded[field];
  }
}

type Condition = (searched: Searched) => boolean;

const listOf = <T>(given: T | readonly T[]): T[] => (Array.isArray(given) ? [...given] : [given as T]);

function found(match: TextMatch, ...fields: Field[]): Condition {
  const entries = listOf(match);
  const words = entries.filter((entry) => typeof entry === 'string').map(fold);
  const patterns = entries
    .filter((entry) => typeof entry !== 'string')
    .map(({ pattern, flags = 'iu' }) => new RegExp(pattern, flags));
  return (searched) =>
    fields.some(
      (field) =>
        words.some((word) => searched.folded(field).some((text) => hasWord(text, word))) ||
        patterns.some((pattern) => searched.plain(field).some((text) => pattern.test(text))),
    );
}

/** Tells whether a value is one of those wanted, or a kind of one, as `en-GB` is of `en`. */
function kindOf(wanted: string[], separator: string): (value?: string) => boolean {
  const prefixes = wanted.map((each) => each.toLowerCase() + separator);
  return (value = '') => prefixes.some((prefix) => (value.toLowerCase() + separator).startsWith(prefix));
}

const ageOf = ({ published, date }: FeedItem) => Date.now() - Date.parse(published ?? date ?? '') || 0;

/** The cheap ones come first. */
const CONDITIONS: { [Name in keyof Required<Rule>]: (given: Required<Rule>[Name]) => Condition } = {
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
  category(names) {
    const wanted = new Set(listOf(names).map(fold));
    return ({ item }) => (item.categories ?? []).some((name) => wanted.has(fold(name)));
  },
  author: (match) => found(match, 'author'),
  link: (match) => found(match, 'link'),
  title: (match) => found(match, 'title'),
  text: (match) => found(match, 'text'),
  words: (words) => found(words, 'title', 'text'),
  pattern(sources) {
    const patterns = listOf(sources).map((pattern) => ({ pattern }));
    return found(patterns, 'title', 'text');
  },
};

function conditionsOf(rule: Rule): Condition[] {
  const compile = <Name extends keyof Rule>(name: Name) =>
    rule[name] === undefined ? [] : [CONDITIONS[name](rule[name] as Required<Rule>[Name])];
  return (Object.keys(CONDITIONS) as (keyof Rule)[]).flatMap(compile);
}

/** A search for words in a field shorter than this needs no time limit, which would cost more than the search. */
const SHORT = 64 * 1024;

const isShort = ({ title, author, link, content, fullContent }: FeedItem) =>
  [title, author, link, content, fullContent].every((text = '') => text.length < SHORT);

const hasPattern = ({ pattern, title, text, author, link }: Rule) =>
  pattern !== undefined || [title, text, author, link].flat().some((match) => typeof match === 'object');

/** A transform that acts on the index of the first rule to match, or -1. */
function byRules(rules: Rule[], act: (record: FeedRecord, index: number) => FeedRecord | null): Transform {
  const compiled = rules.map(conditionsOf);
  const mayBeSlow = rules.some(hasPattern);
  return (record) => {
    const searched = new Searched(record.value);
    const search = () => compiled.findIndex((conditions) => conditions.every((holds) => holds(searched)));
    const index = mayBeSlow || !isShort(record.value) ? unlessTooCostly(search) : search();
    // When in doubt, send.
    if (index === undefined) return { ...record, headers: { ...record.headers, 'rss.rules.error': 'timeout' } };
    return act(record, index);
  };
}

/** Filters out every item that matches none of the rules. Throws a `config` error for a wrong rule. */
export function keep(rules: Rules): Transform {
  refuse(problemsOf(transformSpecSchema, { keep: rules }));
  return byRules(listOf(rules), (record, index) => (index < 0 ? null : record));
}

/** Filters out every item that matches one of the rules. Throws a `config` error for a wrong rule. */
export function drop(rules: Rules): Transform {
  refuse(problemsOf(transformSpecSchema, { drop: rules }));
  return byRules(listOf(rules), (record, index) => (index < 0 ? record : null));
}

/**
 * Sends an item to the `topic` of the first rule that it matches. Any other keeps its topic. Throws a `config` error
 * for a wrong rule.
 */
export function route(rules: Routes): Transform {
  refuse(problemsOf(transformSpecSchema, { route: rules }));
  const topics = listOf(rules).map(({ topic }) => topic);
  return byRules(listOf(rules), (record, index) => (index < 0 ? record : { ...record, topic: topics[index] }));
}
