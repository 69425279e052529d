import type { Steps } from '../../runtime/slices.js';
import { decodeControl, isOfFeed, kindOf, MARKER_KEY, type Marker } from './format.js';
import {
  type Decoded,
  decodeState,
  isKnownHead,
  parseChainHead,
  parseNumberedKey,
  place,
  SERIES,
  type Series,
  STATE_PREFIX,
} from './state-records.js';

/** One partition's latest records, from `low` up to `position`. */
export class Snapshot {
  position: number;
  marker?: Pick<Marker, 'low'>;
  /** The keys whose latest record is unknown or damaged. */
  readonly unreadable = new Set<string>();
  /** Whether the partition has lost records, and the host has accepted that. */
  hasLoss = false;
  readonly #heads = new Map<string, string>();
  /** By state key, each record at its number. A list ends with a record. */
  readonly #numbered: Record<Series, Map<string, (Buffer | undefined)[]>> = { part: new Map(), chain: new Map() };
  readonly #uncounted = new Set<string>();

  /**
   * It is true only while the partition's leader has this `epoch`, since a new leader may lack the last records. With
   * `hasControlLog`, the control log checks the records that belong to no feed.
   */
  constructor(
    readonly low: number,
    readonly epoch?: number,
    private readonly hasControlLog = false,
  ) {
    this.position = low;
  }

  take(recordKey: string, value: Buffer | null): void {
    if (this.#keep(recordKey, value) || !value) this.unreadable.delete(recordKey);
    else this.unreadable.add(recordKey);
  }

  /** Whether the record could be read. */
  #keep(recordKey: string, value: Buffer | null): boolean {
    const kind = kindOf(recordKey);
    if (kind === STATE_PREFIX) {
      const [key, head] = [recordKey.slice(kind.length), value?.toString()];
      // An unknown head is kept, so that its feed fails and does not begin again.
      if (head !== undefined) this.#heads.set(key, head);
      else this.#heads.delete(key);
      return head === undefined || isKnownHead(head);
    }
    if (kind === MARKER_KEY) {
      const marker = value && decodeControl(kind, value);
      // A partition that begins at offset 0 has lost nothing, whatever its marker says.
      if (marker !== undefined) this.marker = marker ?? undefined;
      else if (this.low === 0) this.marker = { low: 0 };
      return marker !== undefined || this.hasControlLog;
    }
    const at = parseNumberedKey(recordKey);
    if (!at) return kind === 'body/' || (this.hasControlLog && !isOfFeed(kind));
    const lists = this.#numbered[at.series];
    const list = lists.get(at.key) ?? [];
    if (!place(list, at.n, value)) return false;
    while (list.length > 0 && !list.at(-1)) list.pop();
    if (list.length > 0) lists.set(at.key, list);
    else lists.delete(at.key);
    this.#uncounted.add(at.key);
    return true;
  }

  /** How many records of a series the keys have: `all` keys, or those with new records since the last call. */
  *counts(all: boolean): Iterable<[series: Series, key: string, count: number]> {
    for (const series of SERIES) {
      const lists = this.#numbered[series];
      for (const key of all ? lists.keys() : this.#uncounted) yield [series, key, lists.get(key)?.length ?? 0];
    }
    this.#uncounted.clear();
  }

  /** Records that do not add up are `broken` if they are a chain, and else `damaged`. */
  *stateOf(key: string): Steps<Decoded | 'broken' | 'damaged' | undefined> {
    const head = this.#heads.get(key);
    if (head === undefined) return undefined;
    const numbered = { part: this.#numbered.part.get(key) ?? [], chain: this.#numbered.chain.get(key) ?? [] };
    const decoded = yield* decodeState(head, numbered);
    if (decoded) return decoded;
    if (!parseChainHead(head)) return 'damaged';
    // Retention takes the oldest records first, and so a chain's base before its head.
    return this.hasLoss && !numbered.chain[0] ? undefined : 'broken';
  }
}
