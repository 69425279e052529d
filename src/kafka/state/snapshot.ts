import type { Steps } from '../../runtime/slices.js';
import { decodeControl, MARKER_KEY, type Marker } from './format.js';
import {
  type Decoded,
  decodeState,
  parseChainHead,
  parseNumberedKey,
  SERIES,
  type Series,
  STATE_PREFIX,
} from './state-records.js';

/** One partition's latest records, from `low` up to `position`. */
export class Snapshot {
  position: number;
  marker?: Marker;
  /** Whether the partition has lost records, and the host has accepted that. */
  hasLoss = false;
  readonly #heads = new Map<string, string>();
  /** By state key, each record at its number. A list ends with a record. */
  readonly #numbered: Record<Series, Map<string, (Buffer | undefined)[]>> = { part: new Map(), chain: new Map() };
  readonly #uncounted = new Set<string>();

  /** It is true only while the partition's leader has this `epoch`, since a new leader may lack the last records. */
  constructor(
    readonly low: number,
    readonly epoch?: number,
  ) {
    this.position = low;
  }

  take(recordKey: string, value: Buffer | null): void {
    if (recordKey.startsWith(STATE_PREFIX)) {
      const key = recordKey.slice(STATE_PREFIX.length);
      if (value) this.#heads.set(key, value.toString());
      else this.#heads.delete(key);
      return;
    }
    if (recordKey === MARKER_KEY) this.marker = value ? decodeControl(recordKey, value) : undefined;
    const place = parseNumberedKey(recordKey);
    if (!place) return;
    const lists = this.#numbered[place.series];
    const list = lists.get(place.key) ?? [];
    list[place.n] = value ?? undefined;
    while (list.length > 0 && !list.at(-1)) list.pop();
    if (list.length > 0) lists.set(place.key, list);
    else lists.delete(place.key);
    this.#uncounted.add(place.key);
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
