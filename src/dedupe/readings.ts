// What lets a poll pass over the items whose bytes it has read before, in this process or another.
import { viewOf } from '../runtime/bytes.js';
import type { Steps } from '../runtime/slices.js';
import { type Entry, isHeldAt, PRESENT_EXTRA_BYTES, Reading, readingAt, StoredDigests, sizeAt } from './entry.js';
import type { Item } from './item.js';
import type { Digests, ItemDigests } from './item-digests.js';
import { eachEntry, viewOfBase64 } from './memory.js';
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
  return new Reading(hash, digests.label, digests.anonymous, digests.updatedOnly);
}

class KnownDigests extends StoredDigests implements ItemDigests {
  readonly label: number;
  readonly anonymous: boolean;
  readonly updatedOnly: boolean;

  constructor(view: DataView, at: number, { label, anonymous, updatedOnly }: Reading) {
    super(view, at, false);
    this.label = label;
    this.anonymous = anonymous;
    this.updatedOnly = updatedOnly;
  }
}

class KnownItem implements Item {
  readonly detail = undefined;

  constructor(
    readonly digests: ItemDigests,
    public hash: number,
  ) {}
}

/** The items of the feed's last document that need not be read again. */
export function* knownItems({ present }: FeedState): Steps<KnownItem[]> {
  const items: KnownItem[] = [];
  const view = viewOfBase64(present);
  yield* eachEntry(view, 'present', (at) => {
    const reading = readingAt(view, at);
    if (reading) items.push(new KnownItem(new KnownDigests(view, at, reading), reading.hash));
  });
  return items.reverse();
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
