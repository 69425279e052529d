// A model publisher that knows its true history. Each item names itself and its version in its image's URL, which no
// rule looks at. Nothing here imports Vitest, so figures.ts can use it too.
import { FORMATS } from './documents.js';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

/** Mulberry32. */
function randomOf(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), 1 | state);
    bits = (bits + Math.imul(bits ^ (bits >>> 7), 61 | bits)) ^ bits;
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
}

const IDS = ['guid', 'link', 'shared guid', 'shared link', 'guid that becomes shared', 'none'];

function habitsOf(random, pick) {
  const chance = (share) => random() < share;
  return {
    ids: pick(IDS),
    dated: chance(0.7),
    size: pick([3, 4, 6, 10]),
    oldestFirst: chance(0.15),
    paged: chance(0.5),
    pins: pick([0, 0, 0, 1, 1, 3]),
    pinPlace: pick(['top', 'middle', 'end']),
    rewrites: pick([undefined, undefined, undefined, 'guids', 'domain', 'session']),
    repeatsWords: chance(0.25),
    edits: ['text', 'full', 'title', 'audio', 'undo'].filter(() => chance(0.5)),
    counter: chance(0.2),
    pixel: chance(0.2),
    staleCache: chance(0.25),
    stuckEtag: chance(0.1),
    format: pick(Object.keys(FORMATS)),
    datesEdits: chance(0.4),
    daysOnly: chance(0.15),
  };
}

/** Takes out the combinations that docs/delivery.md lists under "What stays ambiguous". */
function decidable(habits) {
  const { ids } = habits;
  const dated = habits.dated && !habits.daysOnly;
  const hasOwnId = ids === 'guid' || ids === 'link';
  const rewrites = habits.dated || habits.rewrites === 'guids' ? habits.rewrites : undefined;
  const repeatsWords = habits.repeatsWords && !habits.daysOnly && (dated || (hasOwnId && !rewrites));
  // Something must stay by which the item can be known.
  const canEdit = (kind) => {
    if (ids === 'none') return kind === 'full' || (kind === 'text' && dated && !repeatsWords);
    if (rewrites) return hasOwnId && (kind !== 'title' || (rewrites === 'guids' && ids === 'guid'));
    return kind !== 'title' || hasOwnId || (dated && (ids !== 'shared link' || !habits.paged));
  };
  const edits = habits.edits.filter(canEdit);
  const counter = habits.counter && canEdit('text');
  const slowEdits = habits.slowEdits && canEdit('text');
  const editsNames = rewrites !== undefined || ids === 'none' || (ids === 'shared link' && edits.includes('title'));
  const staleCache = habits.staleCache && !(editsNames && (counter || slowEdits || edits.length > 0));
  return { ...habits, rewrites, repeatsWords, edits, counter, slowEdits, staleCache, rewritesPlainlyFirst: true };
}

export class Publisher {
  /** Every item so far, the oldest first. */
  items = [];
  /** The numbers of the items that a request has been answered with. */
  served = new Set();
  #epoch = 0;
  #requests = 0;
  #turns = 0;
  #copies = [];
  #stale;

  /** With `ambiguous`, habits are combined even where their outcome cannot be told from another history. */
  constructor(seed, now, { ambiguous = false, ...fixed } = {}) {
    this.random = randomOf(seed);
    this.pick = (choices) => choices[Math.floor(this.random() * choices.length)];
    // These have a series of their own, so that a seed's other habits do not depend on them.
    const other = randomOf(-2 - seed);
    const paces = { batches: other() < 0.15, slowEdits: other() < 0.15 };
    const habits = { ...habitsOf(this.random, this.pick), ...paces, ...fixed };
    this.habits = ambiguous ? habits : decidable(habits);
    this.#publish(this.habits.pins, now - 48 * HOUR, HOUR);
    this.#publish(this.habits.size, now - 2 * HOUR, HOUR);
    this.#copy();
  }

  /** The items of the feed's own document, and of all its pages. */
  get current() {
    return this.#copies.at(-1).pages[0];
  }

  get reachable() {
    return this.#copies.at(-1).pages.flat();
  }

  #publish(count, from, span) {
    for (let made = 1; made <= count; made++) {
      const n = this.items.length;
      const words = this.habits.repeatsWords && n >= this.habits.pins ? this.pick(['Outage', 'Restored']) : `Post ${n}`;
      const version = { title: words, text: `About ${words}`, full: 'In full', audio: 'take-1', votes: 0 };
      const published = Math.floor((from + (span * made) / count) / 1000) * 1000 - 1000;
      this.items.push({
        n,
        published,
        updated: published,
        version,
        history: [version],
        late: n > this.habits.size + 4,
      });
    }
  }

  #edit(item, kind, now) {
    item.updated = now;
    const mark = `${item.n}.${item.history.length}`;
    const changes = {
      text: { text: `Corrected ${mark}` },
      full: { full: `In full ${mark}` },
      title: { title: `Headline ${mark}` },
      audio: { audio: `take-${mark}` },
      votes: { votes: item.version.votes + 1 },
    };
    item.version = kind === 'undo' ? (item.history.at(-2) ?? item.version) : { ...item.version, ...changes[kind] };
    item.history.push(item.version);
  }

  /** Lets the time between two polls pass. A quiet time has no news and no stale copy. */
  advance(from, to, quiet = false) {
    const { habits, random, pick } = this;
    this.#stale = undefined;
    if (quiet) return;
    if (habits.rewrites && habits.rewritesPlainlyFirst && this.#requests < 2) {
      this.#epoch++;
      this.#copy();
      return;
    }
    if (habits.rewrites && random() < 0.15) this.#epoch++;
    for (const { n } of this.current) {
      if (habits.counter && n % 2 === 0) this.#edit(this.items[n], 'votes', to - 1000);
      if (habits.edits.length > 0 && random() < 0.12) this.#edit(this.items[n], pick(habits.edits), to - 1000);
    }
    const isTurn = this.#turns++ % 2 === 1;
    // As on a status page, each step stands for a while.
    if (habits.slowEdits && isTurn) this.#edit(this.items.at(-1), 'text', to - 1000);
    const rolling = pick([0, 0, 1, 1, 1, 2, 2, 2 * habits.size + 1]);
    // A source that sleeps for hours may miss a whole batch.
    const batched = isTurn ? habits.size * (to - from > HOUR ? 2 : 1) : 0;
    this.#publish(habits.batches ? batched : rolling, from, to - from - MINUTE / 2);
    this.#copy();
    if (habits.staleCache && random() < 0.25) this.#stale = this.#copies.at(-2 - Math.floor(random() * 2));
  }

  #copy() {
    const { pins, pinPlace, size, oldestFirst, paged } = this.habits;
    const all = this.items.map((item) => ({ ...item, epoch: this.#epoch }));
    const rolling = all.slice(pins).reverse();
    const pages = [];
    for (let from = 0; from < (paged ? rolling.length : 1); from += size) {
      const page = rolling.slice(from, from + size);
      pages.push(oldestFirst ? page.reverse() : page);
    }
    pages[0].splice({ top: 0, middle: 1, end: size }[pinPlace], 0, ...all.slice(0, pins));
    this.#copies.push({ pages });
  }

  /** An item's guid and link as they are written. */
  namesOf({ n, epoch, late }) {
    const { ids, rewrites } = this.habits;
    const site = rewrites === 'domain' ? `https://site-${epoch}.example` : 'https://site.example';
    const session = rewrites === 'session' ? `&visit=${this.#requests}` : '';
    const link = `${site}/post?n=${ids === 'shared link' ? 'all' : n}${session}`;
    const own = rewrites === 'guids' ? `v${epoch}-${n}` : rewrites === 'domain' ? `${site}/?p=${n}` : `post-${n}`;
    const guid = { guid: own, 'shared guid': 'none', 'guid that becomes shared': late ? 'none' : own }[ids];
    return { site, guid, link: ids === 'none' ? undefined : link };
  }

  #itemOf(item) {
    const { dated, datesEdits, daysOnly, pixel, counter, ids } = this.habits;
    const { title, text, full, audio, votes } = item.version;
    const { site, guid, link } = this.namesOf(item);
    const picture = pixel ? `<img src="https://ads.example/p.gif?r=${this.#requests}" width="1" height="1">` : '';
    const dateOf = (time) => (daysOnly ? time - (time % (24 * HOUR)) : time);
    return {
      ...{ guid, link, title },
      text: counter ? `${text}, ${votes} votes` : text,
      html: `<p>${full}, <a href="${site}/about">by us</a></p>${picture}`,
      published: dated ? dateOf(item.published) : undefined,
      updated: dated && datesEdits ? dateOf(item.updated) : undefined,
      audio: ids === 'none' ? undefined : `${site}/${audio}.mp3?signed=${this.#requests}`,
      image: `https://truth.example/${item.n}/${encodeURIComponent(this.wordsOf(item))}`,
    };
  }

  /** All that a reader can see of an item's version. */
  wordsOf({ version: { title, text, full, audio, votes } }) {
    return [title, text, full, this.habits.ids === 'none' || audio, votes].join('|');
  }

  answer({ url, headers }) {
    const page = Number(/page=(\d+)/.exec(url)?.[1] ?? 0);
    const copy = this.#stale ?? this.#copies.at(-1);
    const etag = this.habits.stuckEtag ? '"1"' : `"${this.#copies.indexOf(copy)}"`;
    if (page === 0 && headers['if-none-match'] === etag) return { status: 304 };
    if (page === 0) this.#requests++;
    for (const { n } of copy.pages[page]) this.served.add(n);
    const older = copy.pages[page + 1] && `?page=${page + 1}`;
    const items = copy.pages[page].map((item) => this.#itemOf(item));
    return { headers: { etag }, body: FORMATS[this.habits.format](items, older) };
  }
}

/** The true item and version behind a record's value. */
export function truthOf({ image }) {
  const [n, words] = image.split('/').slice(-2);
  return { n: Number(n), words: decodeURIComponent(words) };
}
