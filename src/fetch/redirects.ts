import { isFeedOrigin, userInfoOf } from '../config/http.js';
import { cookieSecrets, tokenSecrets, urlSecrets } from '../config/secrets.js';
import { RssSourceError } from '../runtime/errors.js';
import type { FetchContext } from './context.js';
import { Cookies } from './cookies.js';
import { goneAfterTemporaryRedirect, statusFailure, statusLine } from './failure.js';
import { ACCEPT_PAGES, isChallenge, locationOf, requestHeaders, usableValidators } from './headers.js';
import { hostOf, resolvesToPublic } from './network.js';
import { Reply } from './reply.js';
import { request } from './request.js';
import { routeTo } from './route.js';
import type { FetchReply, FetchRequest } from './types.js';

const FORM = 'application/x-www-form-urlencoded';
const MAX_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** Where a redirect or page link leads. */
function linkTarget(context: FetchContext, link: string | undefined, from: URL, status?: number): URL {
  const url = link && URL.parse(link, from.href);
  if (!url) {
    const what = status ? `the Location of ${statusLine(status)}` : 'the link to an older page';
    throw new RssSourceError('http', `${what} is not a URL`, { status });
  }
  const { publicUrl, secrets } = context.feed;
  context.noteReceived([...urlSecrets(url, secrets.params), ...tokenSecrets(url, secrets.params, publicUrl)]);
  if (url.protocol === 'http:' || url.protocol === 'https:') return url;
  throw new RssSourceError('blocked', `the server leads to a ${url.protocol} URL; only http and https are fetched`);
}

/** Whether a server that a proxy found for us counts as public. Asked only when it leads elsewhere, to spare DNS. */
async function leavesPublicHost({ resources, feed }: FetchContext, from: URL, to: URL): Promise<boolean> {
  if (!resources.proxies(from, feed.http.proxy)?.resolvesNames) return false;
  if (from.hostname === to.hostname && resources.proxies(to, feed.http.proxy)) return false;
  return resolvesToPublic(resources.network, hostOf(from));
}

/** An `Accept` among the feed's headers asks for a feed. */
function forPages(headers: Record<string, string> = {}): Record<string, string> {
  const others = Object.entries(headers).filter(([name]) => name.toLowerCase() !== 'accept');
  return { ...Object.fromEntries(others), ...ACCEPT_PAGES };
}

/** Fetches a feed or one of its pages, through any redirects. */
export async function fetchDocument(
  context: FetchContext,
  { page, body, validators = {} }: FetchRequest,
): Promise<FetchReply> {
  const { feedUrl } = context;
  const { http } = context.feed;
  const sent = page ? {} : usableValidators(validators, http);
  const anyStatus = page?.anyStatus;
  let url = feedUrl;
  let viaPublic = false;
  /** The status of the first redirect that was not permanent. */
  let temporaryStatus: number | undefined;
  let cookies: Cookies | undefined;
  let moved = feedUrl;
  if (page) {
    const from = new URL(page.from.servedUrl);
    url = linkTarget(context, page.url, from);
    viaPublic = page.from.viaPublicAddress || (await leavesPublicHost(context, from, url));
  }

  for (let redirects = 0; ; redirects++) {
    const atFeed = isFeedOrigin(url, feedUrl);
    const auth = atFeed ? (userInfoOf(feedUrl) ?? (http.auth || undefined)) : undefined;
    const publicOnly = http.allowPrivateNetworks === false ? 'option' : viaPublic ? 'link' : undefined;
    const own = atFeed ? http.headers : undefined;
    const custom = body && page ? { ...own, 'content-type': FORM } : anyStatus ? forPages(own) : own;
    const headers = requestHeaders(url, cookies?.addTo(custom, url) ?? custom, sent, auth !== undefined, http.contact);
    const { response, isPublic } = await request(
      context,
      routeTo(context, url, auth, publicOnly),
      { headers, anyStatus, body },
      auth,
    );
    const { status } = response;
    if (isPublic) viaPublic = true;

    if (anyStatus && !REDIRECTS.has(status)) {
      const reply = new Reply(context, url, response, sent, viaPublic);
      return Object.assign(reply, { headers: response.headers, secrets: context.sentSecrets() });
    }
    if (isChallenge(response.headers)) throw statusFailure(context, url, response);
    if (body && (page ? status < 300 : status !== 407)) return new Reply(context, url, response, sent, viaPublic);
    if (response.body || (status === 304 && (sent.etag || sent.lastModified))) {
      const reply = new Reply(context, url, response, sent, viaPublic);
      if (moved !== feedUrl && moved.href !== feedUrl.href) reply.movedTo = moved.href;
      return reply;
    }
    if (status === 410 && temporaryStatus) throw goneAfterTemporaryRedirect(temporaryStatus);
    if (!REDIRECTS.has(status)) throw statusFailure(context, url, response);
    if (redirects === MAX_REDIRECTS) {
      throw new RssSourceError('http', `more than ${MAX_REDIRECTS} redirects, or a loop of them`, { status });
    }
    const next = linkTarget(context, locationOf(response.headers), url, status);
    viaPublic ||= await leavesPublicHost(context, url, next);
    if (status !== 301 && status !== 308) temporaryStatus ??= status;
    if (!temporaryStatus && !page) moved = next;
    cookies ??= new Cookies();
    context.noteReceived(cookieSecrets(cookies.take(url, response.headers, Date.now())));
    url = next;
  }
}
