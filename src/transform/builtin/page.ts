// Turns the reply for an item's link into HTML.
import { isAscii, isUtf8 } from 'node:buffer';
import { LIMITS } from './limits.js';

export const HTML_TYPE = /^\s*(?:text\/html|application\/xhtml\+xml)\s*(?:[;,]|$)/i;

/** Why the teaser stays. Its message becomes a header, so it holds nothing that a server wrote. */
export class NoArticle extends Error {}

/** The page, or its robots.txt, came with this status. */
export class BadStatus extends NoArticle {
  constructor(readonly status: number) {
    super(`http-${status}`);
  }
}

/** In XHTML `<script/>` is empty. Read as HTML, it would hold the rest of the page. */
const EMPTY_ELEMENT =
  /<(script|style|title|textarea|iframe|noscript|template|select|object|video|audio|a)(\s[^<>]*)?\/>/g;

export interface DecodedPage {
  html: string;
  /** Whether its bytes fit its character set. */
  fitsEncoding: boolean;
}

export async function pageOf(response: Response): Promise<DecodedPage> {
  const type = response.headers.get('content-type');
  if (type && !HTML_TYPE.test(type)) throw new NoArticle('not-html');
  const bytes = Buffer.from(await response.arrayBuffer());
  if (bytes.length > LIMITS.length) throw new NoArticle('too-large');
  const transportLayerEncodingLabel = /charset\s*=\s*"?([^\s";,]+)/i.exec(type ?? '')?.[1];
  const utf8 = isUtf8(bytes);
  const options = {
    transportLayerEncodingLabel,
    defaultEncoding: utf8 ? 'utf-8' : 'windows-1252',
    maxBytes: 16 * 1024,
  };
  const { decodeBuffer, getEncoding } = await import('encoding-sniffer');
  const text = decodeBuffer(bytes, options);
  const html = /xhtml/i.test(type ?? '') ? text.replace(EMPTY_ELEMENT, '<$1$2></$1>') : text;
  if (type ? html.startsWith('%PDF-') : !html.trimStart().startsWith('<')) throw new NoArticle('not-html');
  if (/^utf-8$/i.test(getEncoding(bytes, options))) return { html, fitsEncoding: utf8 };
  // Text in another character set is hardly ever valid UTF-8 by chance.
  return { html, fitsEncoding: !html.includes('\ufffd') && (!utf8 || isAscii(bytes)) };
}
