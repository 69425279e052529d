// Tokens in a URL's path, and the secrets of a URL that is itself a parameter. Feed keys are made with these rules, so a
// change to them loses the state of the feeds that it touches.
import { hash } from 'node:crypto';
import { unescape as percentDecode } from 'node:querystring';
import { couldBeSlug, couldBeText } from './ordinary-text.js';

/** A secret that was found, and what stands before it: `name=` for a parameter, `/` or its label in the path. */
export interface UrlToken {
  value: string;
  prefix: string;
}

type IsSecretParam = (name: string) => boolean;

const MARKER =
  /^(?:(?:api|app|access|auth|feed|rss|user|private|secret)[-_]?)?(?:private|tokens?|secrets?|auth|keys?)(?:[-_]?(?:feeds?|rss|podcasts?))?$/i;
/** A marker that begins the token's own segment, as in `token=…` and `private-…`. */
const LABEL = new RegExp(`${MARKER.source.slice(0, -1)}[=_-]`, 'i');
/** Words before an id, as in `private-equity-news-5f3a9c1e77b2`, or an article's number. */
const HEADLINE = /(?:^|[-_])[A-Za-z]?[a-z]*[g-z][a-z]*[-_]|^\d{1,11}$/;
const EXTENSION = /\.(?:rss2?|xml|atom|json|rdf|php|aspx?|html?|mp3|m4a)(?:\.gz)?$/i;
const MASKED = /\*\*\*[\da-f]*/g;
/** A name and its value, or a value alone, as in `/proxy?https://…`. */
const PARAMETER = /(?<=[?&;])(?:([^?&;=#]+)=([^&;#]*)|[^?&;=#]+)/g;
const SHORTEST_TOKEN = 8;
const DEEPEST_URL = 4;

/**
 * Stands for a token, and keeps the keys of feeds with different tokens apart. The digest of a short token is so short
 * that many guesses fit it.
 */
function standIn(token: string): string {
  const digits = couldBeText(token) ? 3 : Math.min(12, Math.floor((token.length * 2) / 3));
  return `***${hash('sha256', token).slice(0, digits)}`;
}

const stemOf = (segment: string) => segment.replace(EXTENSION, '');

function looksLikeToken(stem: string): boolean {
  const value = percentDecode(stem);
  return value.length >= SHORTEST_TOKEN && !value.includes('***') && !couldBeSlug(value);
}

/** The parts of a path that look like tokens, wherever they stand. */
export const tokenLikeParts = (path: string): string[] => path.split('/').map(stemOf).filter(looksLikeToken);

function maskPath(path: string, found: UrlToken[]): string {
  let isMarked = false;
  const segments = path.split('/').map((segment) => {
    const label = (!isMarked && LABEL.exec(segment)?.[0]) || '';
    const stem = isMarked || label ? stemOf(segment.slice(label.length)) : '';
    isMarked ||= MARKER.test(segment);
    if (!looksLikeToken(stem) || (/[-_]$/.test(label) && HEADLINE.test(stem))) return segment;
    const value = percentDecode(stem);
    found.push({ value, prefix: label || '/' });
    return label + standIn(value) + segment.slice(label.length + stem.length);
  });
  return segments.join('/');
}

/** A parameter's value, which may be a URL that is escaped any number of times. */
function maskInner(written: string, isSecret: IsSecretParam, found: UrlToken[], depth: number): string {
  if (depth > DEEPEST_URL) return written;
  if (/[/?]/.test(written) && !/%(?:3f|26|3d)/i.test(written)) return maskUrl(written, isSecret, found, depth);
  const decoded = percentDecode(written);
  if (decoded === written) return maskUrl(written, isSecret, found, depth);
  const masked = /[/?]/.test(decoded)
    ? maskUrl(decoded, isSecret, found, depth)
    : maskInner(decoded, isSecret, found, depth + 1);
  return masked === decoded ? written : encodeURIComponent(masked);
}

function maskUrl(url: string, isSecret: IsSecretParam, found: UrlToken[], depth: number): string {
  const [, scheme = '', host = '', path = '', rest = ''] = /^(?:(\w+:\/\/)([^/?#]*))?([^?#]*)(.*)$/s.exec(url) ?? [];
  const hide = (written: string, prefix: string) => {
    if (!written || written.startsWith('***')) return written;
    found.push({ value: percentDecode(written), prefix });
    return standIn(percentDecode(written));
  };
  const authority = host.replace(/(?<=^[^:]*:).*(?=@)/, (password) => hide(password, ':'));
  const query = rest.replace(PARAMETER, (pair, name: string | undefined, value: string) => {
    if (name === undefined) return maskInner(pair, isSecret, found, depth + 1);
    if (!isSecret(name)) return `${name}=${maskInner(value, isSecret, found, depth + 1)}`;
    return depth === 0 ? pair : `${name}=${hide(value, `${percentDecode(name)}=`)}`;
  });
  return scheme + authority + maskPath(path, found) + query;
}

/** Replaces each token of a URL by `***` and a short digest. The URL's own secret parameters are left as they are. */
export function maskTokens(url: string, isSecret: IsSecretParam): { masked: string; tokens: UrlToken[] } {
  const tokens: UrlToken[] = [];
  return { masked: maskUrl(url, isSecret, tokens, 0), tokens };
}

/** A link's path with the tokens of the feed's path back in the places where they were masked. */
export function withPathTokens(linkPath: string, feedPath: string): string {
  const tokens: UrlToken[] = [];
  maskPath(feedPath, tokens);
  let next = 0;
  return linkPath.replace(MASKED, (masked) => {
    const token = tokens[next++];
    return token ? encodeURIComponent(token.value) : masked;
  });
}
