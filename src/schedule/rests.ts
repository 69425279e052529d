/** The rests that hosts have asked for with `Retry-After`. */
export class Rests {
  readonly #until = new Map<string, number>();

  grant(host: string, until: number): void {
    this.#until.set(host, Math.max(until, this.#until.get(host) ?? 0));
  }

  /** When the host may be asked again, if that is still to come. */
  until(host: string, now: number): number | undefined {
    const until = this.#until.get(host);
    if (until === undefined || until > now) return until;
    this.#until.delete(host);
    return undefined;
  }
}
