import { decodeHTMLAttribute } from 'entities/decode';
import { QuoteType, Tokenizer, type TokenizerCallbacks } from 'htmlparser2';

const ignore = () => {};

/** The tokenizer gives offsets, and unlike the parser it takes linear time whatever the nesting. */
const IGNORED: TokenizerCallbacks = {
  ...{ onattribdata: ignore, onattribentity: ignore, onattribend: ignore, onattribname: ignore, oncdata: ignore },
  ...{ onclosetag: ignore, oncomment: ignore, ondeclaration: ignore, onend: ignore, onopentagend: ignore },
  ...{ onopentagname: ignore, onprocessinginstruction: ignore, onselfclosingtag: ignore, ontext: ignore },
  ontextentity: ignore,
};

/** The elements that do not part the words on either side of them. */
const INLINE =
  /^(?:a|abbr|b|bd[io]|big|cite|code|data|del|dfn|em|font|i|ins|kbd|mark|q|s|samp|small|span|strike|strong|su[bp]|time|tt|u|var|wbr)$/;

export const isInline = (name: string): boolean => INLINE.test(name);

/** What a browser would show of the HTML, on one line. */
export function htmlToText(html: string): string {
  let text = '';
  let isUnseen = false;
  const edge = (opens: boolean) => (start: number, end: number) => {
    const name = html.slice(start, end).toLowerCase();
    if (name === 'script' || name === 'style') isUnseen = opens;
    else if (!INLINE.test(name)) text += ' ';
  };
  const tokenizer = new Tokenizer(
    {},
    {
      ...IGNORED,
      onopentagname: edge(true),
      onclosetag: edge(false),
      ontext(start, end) {
        if (!isUnseen) text += html.slice(start, end);
      },
      ontextentity(code) {
        text += String.fromCodePoint(code);
      },
    },
  );
  tokenizer.write(html);
  tokenizer.end();
  return text.replace(/[ \t\n\r\f]{2,}|[\t\n\r\f]/g, ' ').trim();
}

interface Attribute {
  name: string;
  /** As written, and where. */
  raw: string;
  start: number;
  quote: QuoteType;
}

/** Calls `visit` with each start tag that has attributes, until it returns true. */
function eachTag(html: string, visit: (tag: string, attributes: Attribute[]) => boolean): void {
  let tag = '';
  let attributes: Attribute[] = [];
  let name = '';
  let [start, end] = [0, 0];
  const endTag = () => {
    if (attributes.length > 0 && visit(tag, attributes)) tokenizer.pause();
    attributes = [];
  };
  const tokenizer = new Tokenizer(
    { decodeEntities: false },
    {
      ...IGNORED,
      onopentagname(from, to) {
        tag = html.slice(from, to).toLowerCase();
      },
      onattribname(from, to) {
        name = html.slice(from, to).toLowerCase();
        start = end = 0;
      },
      onattribdata(from, to) {
        start ||= from;
        end = to;
      },
      onattribend(quote) {
        if (READ_ATTRIBUTE.test(name) && !attributes.some((each) => each.name === name)) {
          attributes.push({ name, raw: html.slice(start, end), start, quote });
        }
      },
      onopentagend: endTag,
      onselfclosingtag: endTag,
    },
  );
  tokenizer.write(html);
}

const URL_NAMES = 'href|xlink:href|src|srcset|poster|cite|action|formaction|data|background|longdesc';
const URL_ATTRIBUTE = new RegExp(`^(?:${URL_NAMES})$`);
const READ_ATTRIBUTE = new RegExp(`^(?:${URL_NAMES}|data-src|width|height|style|class|hidden)$`);
/** Most HTML has only absolute URLs, and is not worth taking apart. */
const MAY_BE_RELATIVE = new RegExp(`=(?:(?<=srcset\\s*=)|(?<=(?:${URL_NAMES})\\s*=)(?!["']?[a-z]{2,10}:))`, 'i');
/** A URL and its size in a `srcset`. A comma ends the URL only if white space follows. */
const CANDIDATE = /([^\s,](?:\S*[^\s,])?)(,+(?=\s|$)|[^,]*)/g;

/** A longer one holds the pictures themselves. */
const LONGEST_SRCSET = 64 * 1024;

/** Makes the URLs in the HTML's attributes absolute, and leaves every other character as it is. */
export function withAbsoluteUrls(html: string, resolve: (href: string) => string): string {
  if (!MAY_BE_RELATIVE.test(html)) return html;
  const parts: string[] = [];
  let done = 0;
  eachTag(html, (tag, attributes) => {
    for (const { name, raw, start, quote } of attributes) {
      if (!URL_ATTRIBUTE.test(name) || (name === 'data' && tag !== 'object')) continue;
      if (name === 'srcset' && raw.length > LONGEST_SRCSET) continue;
      const rewrite = (written: string) => {
        const href = decodeHTMLAttribute(written).trim();
        let url = href && resolve(href);
        if (url === href) return written;
        // A bare `&` stays bare, unless it would be read as a reference.
        if (href !== written.trim() || decodeHTMLAttribute(url) !== url) url = url.replaceAll('&', '&amp;');
        url = url.replaceAll('"', '&quot;');
        return quote === QuoteType.Double ? url : url.replaceAll("'", '&#39;');
      };
      const value = name === 'srcset' ? raw.replace(CANDIDATE, (_, url, size) => rewrite(url) + size) : rewrite(raw);
      if (value === raw) continue;
      parts.push(html.slice(done, start), value);
      done = start + raw.length;
    }
    return false;
  });
  return done === 0 ? html : parts.join('') + html.slice(done);
}

const TINY = /^\s*[0-2](?:\.\d+)?(?:px)?\s*$/i;
const HIDING_STYLE =
  /(?:^|[;\s])(?:(?:max-)?(?:width|height)\s*:\s*[0-2](?:px)?\s*(?:[;!]|$)|display\s*:\s*none|visibility\s*:\s*hidden)/i;
/** Counters and share buttons that give no size. */
const TRACKER =
  /^https?:\/\/(?:(?:feeds2?\.feedburner|feedproxy\.google)\.com\/~(?:r|ff?)\/|(?:pixel|stats)\.(?:wp|wordpress)\.com\/|feeds\.wordpress\.com\/1\.0\/|medium\.com\/_\/stat|[^/]*\b(?:doubleclick\.net|google-analytics\.com)\/)|\/(?:pixel|spacer|blank|1x1|beacon|tracking|track)\.(?:gif|png)(?:$|\?)/i;

/** The absolute URL of the first picture in the HTML, skipping tracking pixels and emoji. */
export function firstPicture(html: string, resolve: (href: string) => string): string | undefined {
  if (!/<img/i.test(html)) return undefined;
  let picture: string | undefined;
  eachTag(html, (tag, attributes) => {
    if (tag !== 'img') return false;
    const get = (wanted: string) =>
      decodeHTMLAttribute(attributes.find(({ name }) => name === wanted)?.raw ?? '').trim();
    if (TINY.test(get('width')) || TINY.test(get('height')) || HIDING_STYLE.test(get('style'))) return false;
    if (/(?:^|\s)(?:wp-smiley|emoji)(?:\s|$)/.test(get('class')) || attributes.some(({ name }) => name === 'hidden'))
      return false;
    // A page that loads its pictures late has a placeholder in `src`.
    const urls = [get('src'), get('data-src'), get('srcset').split(/,?\s/, 1)[0]].map((href) => href && resolve(href));
    picture = urls.find((url) => url && /^https?:\/\//i.test(url) && !TRACKER.test(url));
    return picture !== undefined;
  });
  return picture;
}
