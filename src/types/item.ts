/** The feed that an item came from. */
export interface ItemFeed {
  /** The configured URL with its secrets removed, or the feed's `publicUrl`. */
  url: string;
  /** Plain text, cut at 1,024 characters. */
  title?: string;
  /** The `id` given to the feed in the config. */
  id?: string;
  /** The site's page. Absolute, and cut at 1,024 characters. */
  link?: string;
  /** The feed's `labels`, laid over the source's. */
  labels?: Record<string, string>;
}

/** Whether a field holds plain text or HTML. */
export type ContentType = 'text' | 'html';

/** A file attached to an item, such as a podcast's audio. */
export interface Enclosure {
  url: string;
  type?: string;
  /** In bytes, as the feed states it. */
  length?: number;
}

/**
 * One item of a feed. Its text is the publisher's: HTML is passed on unsanitised.
 *
 * Text is trimmed and decoded once: `007` stays a string, `&amp;lt;` becomes `&lt;`, and JSON has nothing to decode.
 * Titles, content, authors and categories lose their control characters but for tabs and line ends, and U+0080 to
 * U+009F become Windows-1252 punctuation. In XML:
 *
 * - The entities of XML, HTML and the DOCTYPE are decoded. A bare `&` or `<` and an unknown or external entity stay.
 * - CDATA is not decoded. HTML that is not escaped keeps its tags. Atom's XHTML loses its wrapping `div` and its
 *   prefix, and Atom 0.3's base64 is decoded.
 * - Comments and processing instructions are left out, and line ends become LF.
 * - A namespace is known by its URI, or by its prefix if that is not declared. `dcterms:title`, `description`,
 *   `creator` and `subject` count as their `dc:` namesakes, and Media RSS counts inside `media:group`. A title or
 *   description inside `media:content` counts only for an item that has none of its own.
 *
 * RSS items may use Atom's elements, and the other way round. Where a field lists elements, the first that is not empty
 * wins. An author, category or enclosure that is given twice appears once. A relative link, enclosure or comments URL
 * is resolved against `xml:base`, else the URL that served the document; an absolute one stays exactly as written.
 */
export interface FeedItem {
  feed: ItemFeed;
  /**
   * `title`, `dc:title`, `itunes:title` or `media:title` as plain text, else `''`. Character references that were escaped
   * twice are decoded, and pairs of inline tags are removed, unless Atom or Media RSS declares the title to be text.
   */
  title: string;
  /** `guid`, `id` or `rdf:about` as written, a JSON number too; else the link; else a digest of title and content. */
  id: string;
  /**
   * The alternate link, an HTML one first, or JSON's `url` or `external_url`; else a permalink `guid`, which is an HTTP
   * URL without `isPermaLink="false"`; else the first enclosure; else `''`. Absolute.
   */
  link: string;
  /**
   * `description`, `dc:description` or `summary`, `''` if that is there but empty; else the full content,
   * `itunes:summary`, `media:description` or `itunes:subtitle`.
   *
   * URLs in its HTML are made absolute by `xml:base`, else the item's own link, else the document's URL. That covers
   * `href`, `xlink:href`, `src`, `srcset`, `poster`, `cite`, `action`, `formaction`, `background`, `longdesc` and an
   * `object`'s `data`. Everything else stays as written.
   */
  content?: string;
  /** There whenever `content` is. */
  contentType?: ContentType;
  /**
   * Every `author` and `dc:creator`, joined by `', '`; else `itunes:author` or the authors of `atom:source`; else the
   * feed's author or `managingEditor`, cut at 1,024 characters. An RSS author stays as written, as in
   * `ana@example.org (Ana)`. An Atom or JSON author with no name is given by its address.
   */
  author?: string;
  /**
   * Atom's `updated` or `modified`, `dcterms:modified`, `dc:modified` or `date_modified`; else `published`. In UTC:
   * `2019-03-08T19:59:11Z`, with milliseconds only if there are any. The machine's zone, locale and clock play no part.
   *
   * - Where languages disagree on a month's name, the feed's `language` or the weekday decides.
   * - No zone means UTC, and an offset beats a zone's name. `BST` is British, and `CST` is American unless the date or
   *   the feed is in Chinese.
   * - A year of two digits is from 1950 to 2049. Of `<time datetime="…">` the attribute is read.
   * - `03.04.2026` has the day first, unless AM or PM follows. `25/12/2026` and `Fri, 03/04/2026` have one reading.
   * - Left out, with a `date` warning, are `03/04/2026`, a range such as `09:00-10:00`, a year before 1600, and `IST`,
   *   `AST`, `GST`, `SST` or `AMT` with no offset, since each names several zones.
   */
  date?: string;
  /** In UTC: `pubDate`, `dc:date`, the `issued`, `date` or `created` of `dcterms`, `date`, or the like of Atom and JSON. */
  published?: string;
  /** `content:encoded`, `xhtml:body`, Atom's `content` unless it is a file, `content_html` or `content_text`. */
  fullContent?: string;
  /** There whenever `fullContent` is. */
  fullContentType?: ContentType;
  /** The item's text without markup, set by the transform `plainText()`. */
  text?: string;
  /** The item's language, else the feed's, as a canonical BCP 47 tag: `pt_br` gives `pt-BR`. `English` is no tag. */
  language?: string;
  /**
   * `media:thumbnail`, `itunes:image` or JSON's `image`; else an enclosure that is an image; else the first picture in
   * the HTML that is not hidden, at most 2 pixels, an emoji or a counter.
   */
  image?: string;
  /** Every `category` (Atom's `term`, else `label`), `dc:subject` and JSON tag. */
  categories?: string[];
  /** Every `enclosure`, `enc:enclosure`, `media:content`, Atom enclosure link or `content src`, and JSON attachment. */
  enclosures?: Enclosure[];
  /** The URL of the item's comments. */
  comments?: string;
  /** The item's own XML or JSON, with `include: { raw: true }`. Namespaces declared above it are not included. */
  raw?: string;
  /** feedsmith's data for each namespace (`itunes`, `podcast`, `georss`...), with `include: { namespaces: true }`. */
  namespaces?: Record<string, unknown>;
}

/** An item on its way to a sink. `Extra` is the fields that transforms add to it. */
export interface FeedRecord<Extra = unknown> {
  topic?: string;
  key: string | null;
  value: FeedItem & Extra;
  /** `rss.change` (`new` or `updated`), `rss.item`, `rss.fingerprint`, `rss.masked` and any promoted response headers. */
  headers: Record<string, string>;
}

/** The families of feed formats. `'rss'` covers 0.90 to 2.0, the RDF-based 1.0 included. */
export type FeedType = 'rss' | 'atom' | 'json';
