import { createRedact } from '../../config/secrets.js';

const KEYS_IN_WARNING = 3;
const LONGEST_KEY = 200;

/** Names the first few keys. Anybody may have written them, so they may hold anything. */
export function nameKeys(keys: readonly string[]): string {
  const named = keys.slice(0, KEYS_IN_WARNING).map((key) => JSON.stringify(key.slice(0, LONGEST_KEY)));
  return named.join(', ') + (keys.length > named.length ? ` and ${keys.length - named.length} more` : '');
}

/** Warns of each unknown or damaged record once, for as long as it stays the latest of its key. */
export class UnreadableRecords {
  readonly #told = new Map<unknown, ReadonlySet<string>>();

  constructor(
    private readonly topic: string,
    private readonly warn: (message: string) => void,
  ) {}

  /** Takes all the keys that one reader cannot read in a partition. */
  report(partition: number, keys: ReadonlySet<string>, reader: unknown = partition): void {
    const fresh = [...keys].filter((key) => !this.#told.get(reader)?.has(key));
    this.#told.set(reader, new Set(keys));
    if (fresh.length === 0) return;
    this.warn(
      `Passing over records in partition ${partition} of ${this.topic} that are damaged or from a later release: ` +
        `${nameKeys(fresh.map(masked))}. A feed whose entry, pause or state is among them may not be polled. ` +
        'Upgrade kafka-rss-source, or replace or delete these records.',
    );
  }

  /** Has the next reports name every record again. */
  forget(): void {
    this.#told.clear();
  }
}

/** 0.2.0 left the tokens of a URL in its keys. */
const masked = (key: string) => createRedact([])(key);
