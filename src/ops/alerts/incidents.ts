import { type AlertDetail, type AlertKind, shortLine } from './alert.js';

/** The state of something that can go wrong. With no `kind` all is well. */
interface Incident {
  subject: string;
  kind?: AlertKind;
  message: string;
  /** The trouble that the operator was last told of. */
  told?: AlertKind;
}

/**
 * What is wrong with some feeds, SLAs or brokers, against what the operator has been told. Only the difference becomes
 * an alert, so a trouble that lasts is told once and one that passes before its turn is never told.
 */
export class Incidents {
  readonly #entries = new Map<string, Incident>();
  readonly #untold = new Set<string>();
  readonly #recovery: AlertKind | undefined;

  /** With no kind of `recovery`, the troubles are events: each is forgotten once told. */
  constructor(recovery?: AlertKind) {
    this.#recovery = recovery;
  }

  get size(): number {
    return this.#entries.size;
  }

  get hasNews(): boolean {
    return this.#untold.size > 0;
  }

  open(subject: string, kind: AlertKind, message: string): void {
    this.#set(subject, kind, message);
  }

  close(subject: string, message: string): void {
    if (this.#entries.has(subject)) this.#set(subject, undefined, message);
  }

  /** Forgets the open incidents of all other subjects, without a word of recovery. */
  keepOnly(subjects: ReadonlySet<string>): void {
    for (const [subject, { kind }] of this.#entries) {
      if (!kind || subjects.has(subject)) continue;
      this.#entries.delete(subject);
      this.#untold.delete(subject);
    }
  }

  /** Everything untold, by kind. It counts as told from here on. */
  takeNews(): Map<AlertKind, AlertDetail[]> {
    const news = new Map<AlertKind, AlertDetail[]>();
    for (const key of this.#untold) {
      const entry = this.#entries.get(key);
      const kind = entry?.kind ?? this.#recovery;
      if (!entry || !kind) continue;
      if (!news.has(kind)) news.set(kind, []);
      news.get(kind)?.push({ subject: entry.subject, message: entry.message });
      entry.told = entry.kind;
      if (!entry.kind || !this.#recovery) this.#entries.delete(key);
    }
    this.#untold.clear();
    return news;
  }

  #set(subject: string, kind: AlertKind | undefined, message: string): void {
    // An event does not undo another: an SLA met in the next window leaves a violation still to be told.
    const key = this.#recovery ? subject : `${kind} ${subject}`;
    const told = this.#entries.get(key)?.told;
    if (kind || told) this.#entries.set(key, { subject, kind, message: shortLine(message), told });
    else this.#entries.delete(key);
    this.#untold.delete(key);
    if (kind !== told) this.#untold.add(key);
  }
}
