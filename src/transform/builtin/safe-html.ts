import { escapeUTF8 } from 'entities/escape';
import type SanitizeHtml from 'sanitize-html';
import { htmlToText } from '../../read/html.js';
import { loadOptional } from '../../runtime/optional.js';
import type { FeedItem } from '../../types/item.js';
import type { Transform } from '../../types/transform.js';
import { convertWithinLimits } from './limits.js';
import { pictureOf, WEB_URL, withMeaningInTags } from './markup.js';
import { repeatable } from './repeat.js';

const SCHEMES = ['http', 'https', 'ftp', 'mailto', 'tel', 'magnet'];
const SAFE_URL = new RegExp(`^(?:${SCHEMES.join('|')}):`, 'i');

/**
 * No raw-text element (`textarea`, `xmp`, `style`, `noscript`, `iframe`), no SVG, no `annotation-xml` and no `meta`: up
 * to 2.18, sanitize-html has had a hole for each of them when it is allowed.
 */
const TAGS =
  `a abbr address article aside audio b bdi bdo blockquote br caption cite code col colgroup dd del details dfn
  div dl dt em figcaption figure footer h1 h2 h3 h4 h5 h6 header hr i img ins kbd li mark ol p picture pre q rp rt ruby
  s samp section small source span strike strong sub summary sup table tbody td tfoot th thead time tr u ul var video
  wbr`.split(/\s+/);

/** The part of MathML that only lays out a formula. */
const MATH_TAGS =
  `math menclose merror mfenced mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow
  ms mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover none`.split(/\s+/);

/** They become `div`. Were they removed, the words on either side would run together. */
const BLOCK = /^(?:center|dialog|fieldset|form|hgroup|legend|main|menu|nav)$/;

const ATTRIBUTES = {
  '*': ['title', 'lang', 'dir'],
  a: ['href'],
  div: ['data-player'],
  img: ['src', 'srcset', 'sizes', 'alt', 'width', 'height'],
  source: ['src', 'srcset', 'sizes', 'type', 'media'],
  audio: ['src', 'controls'],
  video: ['src', 'poster', 'controls', 'width', 'height'],
  ol: ['start', 'reversed', 'type'],
  li: ['value', 'type'],
  td: ['colspan', 'rowspan'],
  th: ['colspan', 'rowspan', 'scope'],
  time: ['datetime'],
  math: ['display'],
  mi: ['mathvariant'],
  mfrac: ['linethickness'],
  mfenced: ['open', 'close', 'separators'],
  menclose: ['notation'],
};

const candidatesOf = (srcset: string) =>
  srcset
    .split(/,\s+|(?<=\s[\d.]{1,9}[wx]),/)
    .filter((candidate) => /^\S+(?:\s+[\d.]+[wx])?$/.test(candidate.trim()) && pictureOf({ srcset: candidate }))
    .join(', ');

/** The library lets relative URLs through, and those would point into the site that shows the HTML. */
const withSafeUrls: SanitizeHtml.Transformer = (tagName, given) => {
  const attribs = { ...given };
  if (tagName === 'img') attribs.src = pictureOf(given) ?? '';
  // Without `autoplay` and scripts, nothing else could start it.
  if (tagName === 'audio' || tagName === 'video') attribs.controls = '';
  if (attribs.srcset) attribs.srcset = attribs.src === '' ? '' : candidatesOf(attribs.srcset);
  if (attribs.poster && !pictureOf({ src: attribs.poster })) delete attribs.poster;
  if (!WEB_URL.test(attribs.src?.trim() ?? '')) delete attribs.src;
  if (!SAFE_URL.test(attribs.href?.trim() ?? '')) delete attribs.href;
  return { tagName: BLOCK.test(tagName) ? 'div' : tagName, attribs };
};

const OPTIONS: SanitizeHtml.IOptions = {
  allowedTags: [...TAGS, ...MATH_TAGS],
  allowedAttributes: ATTRIBUTES,
  allowedSchemes: SCHEMES,
  allowProtocolRelative: false,
  selfClosing: ['br', 'col', 'hr', 'img', 'source', 'wbr'],
  nonTextTags: [
    'script',
    'style',
    'textarea',
    'option',
    'xmp',
    'title',
    'template',
    'svg',
    'annotation',
    'annotation-xml',
  ],
  transformTags: { '*': withSafeUrls },
  exclusiveFilter: ({ tag, attribs, text }) =>
    tag === 'math' ? !text.trim() : (tag === 'img' || tag === 'source') && !attribs.src && !attribs.srcset,
};

/** A copy of the item with no URL of an unsafe scheme outside its HTML. */
function withSafeLinks(item: FeedItem): FeedItem {
  const safe = { ...item, feed: { ...item.feed } };
  if (!SAFE_URL.test(safe.link)) safe.link = '';
  if (!SAFE_URL.test(safe.comments ?? '')) delete safe.comments;
  if (!SAFE_URL.test(safe.feed.link ?? '')) delete safe.feed.link;
  if (!safe.image || !pictureOf({ src: safe.image })) delete safe.image;
  safe.enclosures = safe.enclosures?.filter(({ url }) => SAFE_URL.test(url));
  if (!safe.enclosures?.length) delete safe.enclosures;
  return safe;
}

/**
 * Cleans the HTML of `content` and `fullContent` by an allow-list, and removes tracking pixels and URLs of unsafe
 * schemes, in the item's other URL fields too. Plain text stays as it is. Throws a `config` error unless the package
 * `sanitize-html` is installed.
 *
 * An embedded player becomes a link. Classes, SVG and relative URLs go too. Links may be `http`, `https`, `ftp`, `mailto`, `tel` or `magnet`, and pictures
 * only the first two. Any other URL also goes from `image`, `comments`, `enclosures` and `feed.link`, and such a `link`
 * becomes `''`. It does not clean what a later function of yours adds.
 *
 * Superscripts, subscripts, struck text, the numbering of lists, bare line breaks and lazy-loaded pictures are kept.
 */
export function safeHtml(): Transform {
  const load = loadOptional('safeHtml()', 'sanitize-html');
  const sanitizeHtml: typeof SanitizeHtml = load('sanitize-html');
  const sanitize = (html: string) => sanitizeHtml(withMeaningInTags(html), OPTIONS);
  return repeatable(async (record) => {
    const value = withSafeLinks(record.value);
    const headers = { ...record.headers };
    for (const field of ['content', 'fullContent'] as const) {
      const html = value[field];
      if (!html || value[`${field}Type`] === 'text') continue;
      const clean = await convertWithinLimits(html, sanitize);
      if (clean === undefined) headers['rss.html.error'] = 'too-large';
      value[field] = clean ?? escapeUTF8(htmlToText(html));
    }
    return { ...record, headers, value };
  });
}
