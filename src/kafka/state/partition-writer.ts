import type { Steps } from '../../runtime/slices.js';
import type { PlacedRecord } from './format.js';
import { signatureOf } from './signature.js';
import type { Snapshot } from './snapshot.js';
import {
  type Chain,
  type Decoded,
  encodeChained,
  encodeWhole,
  isWorthChaining,
  numberedKey,
  SERIES,
  type Series,
  STATE_PREFIX,
} from './state-records.js';

/** What a writer may do with chains: write them, only delete those that it replaces, or leave their records alone. */
export type ChainRights = 'write' | 'delete' | 'none';

/** Turns the changes of one partition's keys into records, by what it knows of those that the partition holds. */
export class PartitionWriter {
  /** By state key, at least as many records as it has of each series. */
  readonly #counts: Record<Series, Map<string, number>> = { part: new Map(), chain: new Map() };
  #hasCounted = false;
  /** The chains that are certain to be what is committed, as long as the partition's leader has the same `epoch`. */
  readonly #chains = new Map<string, { chain: Chain; epoch: number | undefined }>();

  constructor(private readonly partition: number) {}

  /** Learns from each read of the partition how many records its keys have. */
  count(snapshot: Snapshot): void {
    for (const [series, key, count] of snapshot.counts(!this.#hasCounted)) {
      if (count > (this.#counts[series].get(key) ?? 0)) this.#counts[series].set(key, count);
    }
    this.#hasCounted = true;
  }

  /** Has the key's next change continue the chain that was `loaded`, or else begin a new one. */
  *resume(key: string, loaded: Decoded | undefined, epoch?: number): Steps<void> {
    this.#chains.delete(key);
    if (!loaded?.chain) return;
    const signature = yield* signatureOf(Buffer.from(loaded.state));
    this.#chains.set(key, { chain: { ...loaded.chain, signature }, epoch });
  }

  endChains(): void {
    this.#chains.clear();
  }

  hasChainRecords(key: string): boolean {
    return this.#counts.chain.has(key);
  }

  /**
   * The records that replace a key's state, with tombstones for those that it no longer has, and a function to call
   * once they are committed. Without that call the outcome counts as unknown, and the next change gets a new base.
   */
  *encode(
    key: string,
    state: string | null,
    { partBytes, rights, epoch }: { partBytes: number; rights: ChainRights; epoch?: number },
  ): Steps<{ records: PlacedRecord[]; isEdit: boolean; committed(): void }> {
    const known = this.#chains.get(key);
    const before = known?.epoch === epoch ? known?.chain : undefined;
    this.#chains.delete(key);
    const { head, series, first, values, chain } =
      rights === 'write' && isWorthChaining(state)
        ? yield* encodeChained(state, partBytes, before)
        : encodeWhole(state, partBytes);

    const { partition } = this;
    const records: PlacedRecord[] = [];
    const kept: [counts: Map<string, number>, count: number][] = [];
    for (const each of rights === 'none' ? (['part'] as const) : SERIES) {
      const counts = this.#counts[each];
      const had = counts.get(key) ?? 0;
      const [from, has] = each === series ? [first, first + values.length] : [0, 0];
      for (let n = from; n < Math.max(had, has); n++) {
        records.push({ partition, key: numberedKey(each, n, key), value: (n < has && values[n - from]) || null });
      }
      if (has > had) counts.set(key, has);
      if (has < had) kept.push([counts, has]);
    }
    records.push({ partition, key: STATE_PREFIX + key, value: head });

    const committed = () => {
      for (const [counts, count] of kept) count > 0 ? counts.set(key, count) : counts.delete(key);
      if (chain) this.#chains.set(key, { chain, epoch });
    };
    return { records, isEdit: first > 0, committed };
  }
}
