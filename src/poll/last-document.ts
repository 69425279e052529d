import type { ReadMemo } from '../read/types.js';
import type { LastRead } from './read-page.js';

const NOTHING = new ArrayBuffer(0);

/**
 * What a feed's last document left for the next. Its numbers share one buffer, which the next document of as many items
 * overwrites: a new one for each would be most of the garbage that a large fleet leaves in old space.
 */
export class LastDocument {
  /** It is good while the feed's buffer is at this revision. */
  #revision = 0;
  /** The digests, then the memo's items. */
  #bytes = NOTHING;
  #digestsLength = 0;
  #head: ReadMemo['head'] = NOTHING;
  #headHash: ReadMemo['headHash'];
  #ttlMs = 0;
  #skip: LastRead['skip'];

  get revision(): number {
    return this.#revision;
  }

  /** Good until the next `keep`. */
  get read(): LastRead {
    const digests = new Float64Array(this.#bytes, 0, this.#digestsLength);
    const items = new Int32Array(this.#bytes, digests.byteLength);
    const memo = { items, head: this.#head, headHash: this.#headHash };
    return { memo, digests, ttlMs: this.#ttlMs, skip: this.#skip };
  }

  keep({ memo, digests, ttlMs, skip }: LastRead, revision: number): this {
    const size = digests.byteLength + memo.items.byteLength;
    if (size !== this.#bytes.byteLength) this.#bytes = new ArrayBuffer(size);
    new Float64Array(this.#bytes, 0, digests.length).set(digests);
    new Int32Array(this.#bytes, digests.byteLength).set(memo.items);
    this.#digestsLength = digests.length;
    this.#head = memo.head;
    this.#headHash = memo.headHash;
    this.#ttlMs = ttlMs;
    this.#skip = skip;
    this.#revision = revision;
    return this;
  }
}
