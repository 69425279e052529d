/** A feed's items as weights that fade with age. Stored, in up to 600 bytes, if the items' dates do not give it. */
export interface Rhythm {
  /** From when on items were counted. */
  readonly since: number;
  /** The midnight at which the weights hold. They fade only by whole days, so that rounding does not add up. */
  readonly at: number;
  /** By the half hour of the day, in UTC. */
  readonly slots: readonly number[];
  readonly weekend: number;
  readonly recent: number;
  /** Since when half of the feed's document had come, by the last poll that found that much of it new. */
  readonly halfAt?: number;
}
