// `key: 'link'`: which changes are keyed by their link. Compaction loses one of two items that share a key, so a doubt
// is settled for the item's own key.
import { REDACTED } from '../config/secrets.js';
import type { Steps } from '../runtime/slices.js';
import type { Change } from './change.js';
import { linkDigestOf } from './item-digests.js';
import { each } from './lists.js';
import { itemsByLink } from './memory.js';
import type { FeedState } from './state.js';

const MOST_HOLDERS = 500;

/** Parameters that surely name no page. `session` and `sid` may: a parliament has sessions too. */
const NOISE =
  /^(?:utm_\w*|(?:fb|g|d|y)clid|msclkid|igshid|mc_[ce]id|_hs(?:enc|mi)|mkt_tok|at_(?:medium|campaign)|phpsessid|jsessionid)(?:=|$)/i;

/** A link's key, and the same with a slash at the end of its path. Nothing for a site's front page. */
export function formsOf(link: string | undefined): [key: string, withSlash: string] | undefined {
  const url = link && /^https?:/i.test(link) && URL.parse(link);
  if (!url) return undefined;
  const path = url.pathname.replace(/;jsessionid=[^/]*/i, '').replace(/\/$/, '');
  const pairs = url.search.slice(1).split('&');
  const query = pairs.filter((pair) => pair && !NOISE.test(pair)).join('&');
  const rest = (query && `?${query}`) + url.hash;
  if (!path && !rest) return undefined;
  const page = `https://${url.host}${path}`;
  return [`${page}${path ? '' : '/'}${rest}`, `${page}/${rest}`];
}

/** Nothing if the item's link names no page of its own. */
function ownLink({ value, maskedValue = value, origin }: Change): ReturnType<typeof formsOf> {
  const { link, enclosures, feed } = maskedValue;
  // What was masked may be all that tells two pages apart.
  if (link.includes(REDACTED)) return undefined;
  // With no link of its own, an item has its permalink or its enclosure there.
  if (origin.digests.link === 0 && (origin.ownKey || link === enclosures?.[0]?.url)) return undefined;
  const forms = formsOf(link);
  return forms?.[0] === formsOf(feed.link)?.[0] ? undefined : forms;
}

/**
 * Gives each change its `linkKey`, unless another remembered item of the feed has the same link. An item that had its
 * link to itself keeps that key when another takes the link too, so the state notes who holds each shared link. It also
 * notes a link that was written some other way than its key, since its entry cannot be found by that.
 */
export function* withLinkKeys(before: FeedState, after: FeedState, changes: readonly Change[]): Steps<FeedState> {
  const linked: { change: Change; key: string; link: number; digests: number[]; isPlain: boolean }[] = [];
  const wanted = new Set<number>();
  /** The one item among the changes that has each key, or `null` if there are several. */
  const itemOfKey = new Map<string, number | null>();
  yield* each(changes, (change) => {
    change.linkKey = undefined;
    const [key, withSlash] = ownLink(change) ?? [];
    if (!key || !withSlash) return;
    const { item, digests: own } = change.origin;
    const link = linkDigestOf(key);
    const digests = [link, linkDigestOf(withSlash)];
    const isPlain = digests.includes(own.link);
    if (!isPlain && own.link !== 0) digests.push(own.link);
    for (const digest of digests) wanted.add(digest);
    itemOfKey.set(key, itemOfKey.has(key) && itemOfKey.get(key) !== item ? null : item);
    linked.push({ change, key, link, digests, isPlain });
  });

  const [earlier, items] = [yield* itemsByLink(before, wanted), yield* itemsByLink(after, wanted)];
  const holders = new Map(after.sharedLinks);
  const { size } = holders;
  yield* each(linked, ({ change, key, link, digests, isPlain }) => {
    const { item } = change.origin;
    if (!holders.has(link)) {
      const had = [...new Set(digests.flatMap((digest) => earlier.get(digest) ?? []))];
      const all = had.concat(digests.flatMap((digest) => items.get(digest) ?? []));
      const isShared = itemOfKey.get(key) === null || all.some((other) => other !== item);
      if (isShared) holders.set(link, had.length === 1 ? (had[0] as number) : 0);
      else if (!isPlain) holders.set(link, item);
    }
    if ((holders.get(link) ?? item) === item) change.linkKey = key;
  });
  return holders.size === size ? after : { ...after, sharedLinks: [...holders].slice(-MOST_HOLDERS) };
}
