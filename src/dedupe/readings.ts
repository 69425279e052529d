// What lets a poll pass over the items whose bytes it has read before, in this process or another.
import { viewOf } from '../runtime/bytes.js';
import type { Steps } from '../runtime/slices.js';
import { type Entry, isHeldAt, PRESENT_EXTRA_BYTES, type Reading, sizeAt } from './entry.js';
import type { Item } from './item.js';
import type { Digests, ItemDigests } from './item-digests.js';
import { each } from './lists.js';
import { Memory } from './memory.js';
import { type FeedState, withFields } from './state.js';

const haveSameDigests = (a: Digests, b: Digests) =>
  a.id === b.id &&
  a.version === b.version &&
  a.places === b.places &&
  a.title === b.title &&
  a.link === b.link &&
  a.published === b.published &&
  a.updated === b.updated &&
  a.enclosure === b.enclosure &&
  a.hints === b.hints;

/** Nothing if the item's digests could not be made again from its entry, as while its edit is held back. */
export function readingOf({ hash, digests }: Item, entry: Entry): Reading | undefined {
  if (hash === undefined || !haveSameDigests(entry, digests)) return undefined;
  return { hash, label: digests.label, anonymous: digests.anonymous, updatedOnly: digests.updatedOnly };
}

/** The items of the feed's last document that need not be read again. */
export function* knownItems(state: FeedState): Steps<(Item & { hash: number })[]> {
  const items: (Item & { hash: number })[] = [];
  yield* each((yield* Memory.open(state)).present, (entry) => {
    if (!entry.reading) return;
    const { id, version, places, title, link, published, updated, enclosure, hints } = entry;
    const { hash, label, anonymous, updatedOnly } = entry.reading;
    const digests: ItemDigests = {
      id,
      label,
      version,
      places,
      title,
      link,
      published,
      updated,
      enclosure,
      hints,
      anonymous,
      updatedOnly,
    };
    items.push({ digests, detail: undefined, hash });
  });
  return items;
}

function withoutReadings(present: string): Buffer {
  const bytes = Buffer.from(present, 'base64');
  const view = viewOf(bytes);
  for (let at = 0; at < bytes.length; ) {
    const extra = at + sizeAt(view, at);
    if (!isHeldAt(view, at)) bytes.fill(0, extra, extra + PRESENT_EXTRA_BYTES);
    at = extra + PRESENT_EXTRA_BYTES;
  }
  return bytes;
}

/** Some feeds change their items' bytes with every request, so new hashes alone are never worth a write. */
export function differsBeyondHashes(state: FeedState, next: FeedState): boolean {
  if (next === state) return false;
  if (withFields(state, { ...next, present: state.present }) !== state) return true;
  return !withoutReadings(state.present).equals(withoutReadings(next.present));
}
