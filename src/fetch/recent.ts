/** A map that keeps only the entries most recently set, so that state for each host or setting stays bounded. */
export class Recent<V> extends Map<string, V> {
  readonly #limit: number;

  constructor(limit: number) {
    super();
    this.#limit = limit;
  }

  override set(key: string, value: V): this {
    this.delete(key);
    if (this.size >= this.#limit) this.delete(this.keys().next().value as string);
    return super.set(key, value);
  }
}
