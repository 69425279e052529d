/** A record that was handed out. */
export interface Ticket {
  readonly offset: number;
  /** Just past the record before it; unknown for the first. */
  readonly resumeAt: number | undefined;
}

/**
 * How far one partition is handled. It goes by the order of the records and never counts offsets, since transaction
 * markers and compaction leave holes in them. Only records still open take memory.
 */
export class Progress {
  readonly #open = new Set<Ticket>();
  #end: number | undefined;

  /** Records must be opened in the partition's order. */
  open(offset: number): Ticket {
    const ticket = { offset, resumeAt: this.#end };
    this.#open.add(ticket);
    this.#end = offset + 1;
    return ticket;
  }

  /** In any order; twice is harmless. */
  close(ticket: Ticket): void {
    this.#open.delete(ticket);
  }

  get openCount(): number {
    return this.#open.size;
  }

  get oldestOpen(): Ticket | undefined {
    return this.#open.values().next().value;
  }

  /** The offset that is safe to commit: just past the last record before which all are handled. */
  get position(): number | undefined {
    const oldest = this.oldestOpen;
    return oldest ? oldest.resumeAt : this.#end;
  }
}
