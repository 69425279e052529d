// The way back from a broken chain, such as one that was continued after a broker had lost some of its records.
import type { Steps } from '../../runtime/slices.js';
import { applyEdits } from './edits.js';
import {
  decodeState,
  type NumberedRecords,
  parseChainHead,
  parseNumberedKey,
  place,
  type Series,
  STATE_PREFIX,
} from './state-records.js';

/** A key's records as they stood when a head was written. A head of `null` deleted the state. */
interface Version {
  head: string | null;
  numbered: NumberedRecords;
}

/** Every version of some keys that the log still holds. */
export class History {
  readonly #keys = new Map<string, { versions: Version[]; numbered: Record<Series, (Buffer | undefined)[]> }>();

  constructor(keys: Iterable<string>) {
    for (const key of keys) this.#keys.set(key, { versions: [], numbered: { part: [], chain: [] } });
  }

  take(recordKey: string, value: Buffer | null): void {
    const at = parseNumberedKey(recordKey);
    if (at) {
      const records = this.#keys.get(at.key)?.numbered[at.series];
      if (records) place(records, at.n, value);
    } else if (recordKey.startsWith(STATE_PREFIX)) {
      const known = this.#keys.get(recordKey.slice(STATE_PREFIX.length));
      known?.versions.push({
        head: value?.toString() ?? null,
        numbered: { part: known.numbered.part.slice(), chain: known.numbered.chain.slice() },
      });
    }
  }

  /** The latest state whose records add up, or none if the key had no state before its chain broke. */
  *lastWholeState(key: string): Steps<{ state?: string } | 'damaged'> {
    const versions = this.#keys.get(key)?.versions ?? [];
    for (const { head, numbered } of versions.toReversed()) {
      const decoded = head === null ? {} : yield* decodeState(head, numbered);
      if (decoded) return decoded;
      yield;
    }
    const last = versions.at(-1);
    return last?.head ? yield* startOfChain(last.head, last.numbered.chain) : 'damaged';
  }
}

/**
 * What is sound of a broken chain once compaction has taken the earlier heads, and their checksums with them. A feed's
 * state has a checksum of its own, so a wrong result would fail the feed and not mislead it.
 */
function* startOfChain(head: string, records: NumberedRecords['chain']): Steps<{ state?: string } | 'damaged'> {
  const chain = parseChainHead(head);
  // A base is written together with its head, so no lost write explains this.
  if (!chain || chain.edits === 0) return 'damaged';
  const gap = records.findIndex((record) => !record);
  const base = records.slice(0, gap < 0 ? undefined : gap).filter((record) => record !== undefined);
  if (base.length < chain.baseRecords) return {};
  const edits = base.splice(chain.baseRecords);
  // With no edit missing, some were made for a base that was lost, and nothing tells which.
  const beforeGap = edits.length < chain.edits ? yield* applyEdits(base, edits) : undefined;
  return { state: (beforeGap ?? Buffer.concat(base)).toString() };
}
