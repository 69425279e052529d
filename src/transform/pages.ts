// `context.fetch`: the pages that one record's transforms ask for.
import { STATUS_CODES } from 'node:http';
import type { Feed } from '../config/feed.js';
import { isFeedOrigin } from '../config/http.js';
import { maskBody } from '../config/mask.js';
import { REDACTED, type Redact, type Secrets, secretPairs, withoutCredentials } from '../config/secrets.js';
import { withPathTokens } from '../config/url-tokens.js';
import { Deadline } from '../fetch/deadline.js';
import { MAY_ASK_FOR_A_PAUSE } from '../fetch/failure.js';
import { headerOf, retryAfterMs } from '../fetch/headers.js';
import type { Fetcher, FetchReply, Served } from '../fetch/types.js';
import { RssSourceError } from '../runtime/errors.js';
import type { Reservation } from '../runtime/memory-budget.js';
import type { Scheduler } from '../schedule/scheduler.js';
import type { Slot } from '../schedule/slot.js';
import type { ArticleContext } from '../types/transform.js';
import { watchFreezes } from './freezes.js';

export interface PagesParts {
  scheduler: Scheduler;
  fetcher: Fetcher;
}

type PageOptions = Parameters<ArticleContext['fetch']>[1];

/** They would be wrong for the unpacked and masked body, or are the server's secret. */
const HIDDEN_HEADERS = /^(?:content-(?:encoding|length)|transfer-encoding|set-cookie)$/;
const NO_BODY = new Set([204, 205, 304]);
/** How much of the transforms' remaining time one page may take. With the rest they can do without it. */
const PAGE_SHARE = 2 / 3;

/** A link to the feed's own origin gets back the secret parameters and path tokens of the feed's URL that were masked in it. */
function unmasked(link: URL, feed: Feed): URL {
  const own = new URL(feed.url);
  if (!link.href.includes(REDACTED) || !isFeedOrigin(link, own)) return link;
  const pairs = secretPairs(own, feed.settings.params);
  const url = new URL(link);
  url.pathname = withPathTokens(link.pathname, own.pathname);
  url.search = link.search.replace(/[^?&;]+/g, (pair) => {
    const name = pair.slice(0, pair.indexOf('=') + 1);
    return (pair === name + REDACTED && pairs.find((secret) => secret.startsWith(name))) || pair;
  });
  return url;
}

/** Whose pages they are. */
export interface PagesInput {
  feed: Feed;
  served: Served | undefined;
  /** Whether the item has been tried before. */
  isRetry?: boolean;
}

export class Pages {
  /** Whether a secret was taken out of a page. */
  masked = false;
  readonly #parts: PagesParts;
  readonly #feed: Feed;
  readonly #served: Served | undefined;
  readonly #isRetry: boolean;
  readonly #room: Reservation;
  /** The transforms' own. It stands still while a page waits for its host or for memory. */
  readonly #deadline: Deadline;
  readonly #sent: Secrets[] = [];
  /** The time limits of the pages that are on their way. */
  readonly #limits = new Set<Deadline>();
  /** How often the process was frozen since the first page was asked for. */
  #freezes: number | undefined;

  constructor(parts: PagesParts, { feed, served, isRetry = false }: PagesInput, room: Reservation, deadline: Deadline) {
    this.#parts = parts;
    this.#feed = feed;
    this.#served = served;
    this.#isRetry = isRetry;
    this.#room = room;
    this.#deadline = deadline;
  }

  /** Knows the feed's secrets and those that went out for its pages. */
  readonly redact: Redact = (text) => this.#sent.reduce((rest, { redact }) => redact(rest), this.#feed.redact(text));

  /** `served` is what led to the page. */
  fetch(url: string, options?: PageOptions, served = this.#served): Promise<Response> {
    const response = this.#fetch(String(url), options?.spaced === true, served).catch((error: unknown) => {
      throw this.#deadline.over ? this.#error('stopped', 'its transform has ended') : error;
    });
    // A page that is abandoned with its transform must not end the process as an unhandled rejection.
    response.catch(() => {});
    return response;
  }

  async #fetch(link: string, spaced: boolean, served: Served | undefined): Promise<Response> {
    const { scheduler } = this.#parts;
    const feed = this.#feed;
    const deadline = this.#deadline;
    const given = URL.parse(link);
    if (given?.protocol !== 'http:' && given?.protocol !== 'https:') {
      throw this.#error('blocked', 'only absolute http and https URLs are fetched');
    }
    const { href, host } = unmasked(given, feed);
    deadline.check();
    this.#watchFreezes();
    const admitted = scheduler.hosts.page(host, host === feed.host && scheduler.running, this.#isRetry);
    await deadline.suspendFor(admitted.then(() => {}));
    const slot = await admitted;
    try {
      if (spaced) await deadline.suspendFor(scheduler.pages.turn(host, deadline.signal));
      this.#checkPause(host);
      const freezes = this.#freezes;
      const reply = await this.#request(href, served, slot).catch((error: unknown) => {
        // `http.timeoutMs` and the server's own limits go on while the process is frozen.
        const mayBeOurs = error instanceof RssSourceError && (error.code === 'timeout' || error.code === 'network');
        if (!mayBeOurs || this.#freezes === freezes) throw error;
        return this.#request(href, served, slot);
      });
      this.#notePause(host, reply);
      return this.#responseOf(reply);
    } finally {
      slot.release();
    }
  }

  /** From now until the transforms end, the time in which the process is frozen counts toward no limit. */
  #watchFreezes(): void {
    if (this.#freezes !== undefined) return;
    this.#freezes = 0;
    const destroy = watchFreezes((ms) => {
      this.#freezes = (this.#freezes ?? 0) + 1;
      for (const limit of [this.#deadline, ...this.#limits]) limit.extend(ms);
    });
    this.#deadline.own({ destroy });
  }

  async #request(url: string, served: Served | undefined, slot: Slot): Promise<FetchReply> {
    const [feed, deadline] = [this.#feed, this.#deadline];
    const ms = Math.ceil(deadline.leftMs * PAGE_SHARE);
    const late = new AbortController();
    const limit = new Deadline(ms, () => late.abort(this.#error('timeout', `no whole page came within ${ms} ms`)));
    this.#limits.add(limit);
    try {
      const grow = (bytes: number) => {
        const wait = deadline.over ? undefined : this.#room.grow(bytes);
        return wait && limit.suspendFor(deadline.suspendFor(slot.suspend(wait)));
      };
      // Where it is not known how the feed was served, it counts as public.
      const from = served ?? { servedUrl: feed.url, viaPublicAddress: true };
      const page = { url, from, anyStatus: true };
      const signal = AbortSignal.any([deadline.signal, late.signal]);
      return await this.#parts.fetcher.fetch({ feed, page, reservation: { grow }, signal });
    } finally {
      limit.end();
      this.#limits.delete(limit);
    }
  }

  #checkPause(host: string): void {
    const now = Date.now();
    const until = this.#parts.scheduler.pages.pausedUntil(host, now);
    if (!until) return;
    const problem = `${host} has asked for a pause, which lasts another ${Math.ceil((until - now) / 1000)} s`;
    throw this.#error('http', problem, until - now);
  }

  #notePause(host: string, { status, headers = {}, servedUrl }: FetchReply): void {
    const { pages } = this.#parts.scheduler;
    const now = Date.now();
    const ms = MAY_ASK_FOR_A_PAUSE.has(status) ? retryAfterMs(headers, now) : undefined;
    if (ms || status === 429) pages.pause(host, new URL(servedUrl).host, ms, now);
    else if (status < 400) pages.answered(host);
  }

  #responseOf(reply: FetchReply): Response {
    const { status, headers = {}, body, servedUrl, secrets = this.#feed.secrets } = reply;
    const feed = this.#feed;
    if (status > 599) throw this.#error('http', `the server answered with the unknown status ${status}`);
    this.#sent.push(secrets);
    const shown = body && maskBody(body, feed, reply, feed.settings.echoedSecrets === 'keep' ? 'maskInternal' : 'mask');
    this.masked ||= shown !== body;
    const response = new Response(NO_BODY.has(status) ? null : (shown as Uint8Array<ArrayBuffer> | undefined), {
      status,
      statusText: STATUS_CODES[status],
    });
    for (const name of Object.keys(headers).filter((name) => !HIDDEN_HEADERS.test(name))) {
      try {
        response.headers.set(name, secrets.maskHeader(headerOf(headers, name) ?? ''));
      } catch {
        // `Headers` is stricter than servers are.
      }
    }
    const url = secrets.mask(withoutCredentials(servedUrl, feed.settings.params));
    const served = { servedUrl, viaPublicAddress: reply.viaPublicAddress };
    const follow = (next: string, options?: PageOptions) => this.fetch(next, options, served);
    return Object.defineProperties(response, { url: { value: url }, follow: { value: follow } });
  }

  #error(code: RssSourceError['code'], problem: string, retryAfterMs?: number): RssSourceError {
    const url = this.#feed.publicUrl;
    return new RssSourceError(code, `Cannot fetch a page for ${url}: ${this.redact(problem)}`, { url, retryAfterMs });
  }
}
