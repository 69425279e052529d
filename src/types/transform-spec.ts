/**
 * A regular expression, as data. It sees every kind of hyphen as `-` and every kind of space as a plain one. Under the
 * flag `u`, `\b` and `\w` know every script.
 */
export interface Pattern {
  pattern: string;
  /**
   * Any of `i`, `m`, `s` and `u`.
   * @defaultValue `'iu'`, or `'u'` in a rule that is `caseSensitive`
   */
  flags?: string;
}

/**
 * A whole word or phrase in any case, or a pattern, or a list of which one must be found. In Chinese, Japanese, Korean,
 * Thai and like scripts a word matches anywhere, and in Arabic and Hebrew also behind a joined article or preposition.
 *
 * A `*` at either end of a word stands for the rest of the word. A letter typed without an accent matches any accent. A
 * typed accent must match, unless the item has the word in capitals. Hyphens and spaces between words are alike.
 * A footnote's number is no part of a word, so `vaccine` finds vaccine², while `km2` finds km². `<ruby>` readings are
 * not searched.
 */
export type TextMatch = string | Pattern | readonly (string | Pattern)[];

/** Conditions that must all hold. Where one is a list, any entry will do. */
export interface Rule {
  /** Whole words or phrases, in the title or the text. */
  words?: string | readonly string[];
  /** Regular expressions with the flags `iu`, in the title or the text. */
  pattern?: string | readonly string[];
  title?: TextMatch;
  /** In `content` or `fullContent`. HTML counts by its text. */
  text?: TextMatch;
  author?: TextMatch;
  link?: TextMatch;
  /** A whole category, compared as words are. */
  category?: string | readonly string[];
  /** A language tag. `en` also matches `en-GB`. */
  language?: string | readonly string[];
  /** The feed has each of these labels, with that value. */
  labels?: Readonly<Record<string, string | readonly string[]>>;
  /** By `published`, else `date`. An undated item is as new as can be. */
  newerThanMs?: number;
  /** By `published`, else `date`. An undated item is never older. */
  olderThanMs?: number;
  /** Whether it has an enclosure, or one of a type such as `audio` or `audio/mpeg`. */
  enclosure?: boolean | string | readonly string[];
  /**
   * Whether case counts in this rule's words and categories, and in its patterns that give no `flags`.
   * @defaultValue `false`
   */
  caseSensitive?: boolean;
}

/** One rule, or a list of which one must match. */
export type Rules = Rule | readonly Rule[];

/** A rule and the topic for what it matches. With no condition it matches every item. */
export interface Route extends Rule {
  topic: string;
}

/** One route, or a list of which the first to match counts. */
export type Routes = Route | readonly Route[];

/** Options of `fullArticle`. */
export interface FullArticleOptions {
  /**
   * A CSS selector. The article is all that it matches.
   * @defaultValue none: Readability finds the main text, within the post that the link's `#fragment` names
   */
  selector?: string;
  /**
   * A larger article leaves the teaser. Set it if your topic's size limit is not Kafka's default.
   * @defaultValue half of the space that is left in a 1 MB record, so that `text` fits too
   */
  maxArticleBytes?: number;
  /**
   * Whether to obey each site's robots.txt, as the agent `kafka-rss-source`. The file is kept for a day, and while it
   * cannot be fetched, neither are the site's pages. The target of an HTTP redirect is checked only after it is fetched.
   * @defaultValue `false`
   */
  robots?: boolean;
  /**
   * How long a new item waits for a page that fails for a temporary reason. The page is tried at each poll of the feed.
   * An edit waits for a day.
   * @defaultValue 15 minutes
   */
  retryForMs?: number;
}

/** A ready-made transform as plain data: its name, or its name with its argument. */
export type TransformSpec =
  | 'plainText'
  | 'safeHtml'
  | 'fullArticle'
  | { keep: Rules }
  | { drop: Rules }
  | { route: Routes }
  | { fullArticle: FullArticleOptions };
