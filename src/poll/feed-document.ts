import type { Scheme } from '../dedupe/scheme.js';
import type { FeedState } from '../dedupe/state.js';
import type { FetchReply, Served } from '../fetch/types.js';
import type { KeptHead } from '../read/types.js';
import { type Page, type PageContext, readPage } from './read-page.js';

/** Where a reply came from, fit to be stored: its path and query may hold secrets. */
export const servedFrom = ({ servedUrl, viaPublicAddress }: Served): Served => ({
  servedUrl: new URL(servedUrl).origin,
  viaPublicAddress,
});

/** A feed's document and its older pages, for one poll. Each page is fetched once, however often it is asked for. */
export class FeedDocument {
  readonly #older = new Map<string, Promise<FetchReply>>();

  /** `fetchPage` fetches an older page that the reply `from` links to. */
  constructor(
    readonly reply: FetchReply,
    readonly context: Omit<PageContext, 'scheme'>,
    private readonly lastHead: KeptHead | undefined,
    private readonly fetchPage: (url: string, from: FetchReply) => Promise<FetchReply>,
  ) {}

  /** With a state, the items whose hashes it has are passed over. Rejects with the code `parse` or `too-large`. */
  read(scheme: Scheme | undefined, state?: FeedState): Promise<Page> {
    return readPage(this.reply, { scheme, ...this.context }, state && { state, head: this.lastHead });
  }

  /** The older page that `newer` links to. */
  async readOlder(url: string, newer: Page, scheme: Scheme | undefined): Promise<Page> {
    const reply = this.#older.get(url) ?? this.fetchPage(url, newer.reply);
    this.#older.set(url, reply);
    return readPage(await reply, { scheme, ...this.context }, undefined, newer.from);
  }
}
