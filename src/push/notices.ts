// How a process that a hub has called tells the feed's owner: through records beside the feed list's.
import type { ListEditor } from '../list/editor.js';
import { type Draft, type Notice, PUSH } from '../list/records.js';
import { MINUTE } from '../runtime/clock.js';
import { ASKED_LEASE_MS } from './lease.js';
import { PING_GAP_MS } from './pings.js';

/** The least time between two writes of a record. */
const GAP_MS = { ping: PING_GAP_MS, lease: 1000 };
/** Long enough for a dead owner's successor to read a notice. */
export const KEEP_MS = 10 * MINUTE;

/** A subscription has two records: its last ping, and the last word on its lease. */
const recordOf = (id: string, kind: Notice['kind']) => `${PUSH}${id}/${kind === 'ping' ? 'ping' : 'lease'}`;

export class Notices {
  /** The records that were just written, each with the notice that is to follow. */
  readonly #held = new Map<string, Notice | undefined>();

  constructor(private readonly editor: ListEditor) {}

  pingOf(id: string): Notice | undefined {
    return this.editor.view.get(recordOf(id, 'ping'));
  }

  leaseOf(id: string): Notice | undefined {
    return this.editor.view.get(recordOf(id, 'verified'));
  }

  isEnded(id: string): boolean {
    return this.leaseOf(id)?.kind === 'ended';
  }

  /** Writes the first notice at once. Of those that follow closely it writes the last, a little later. */
  send(notice: Notice): void {
    const record = recordOf(notice.id, notice.kind);
    if (this.#held.has(record)) this.#held.set(record, notice);
    else this.#write(record, notice);
  }

  /** Writes the notices that are held back, for a source that stops. */
  flush(): void {
    for (const [record, notice] of this.#held) if (notice) this.#write(record, notice);
    this.#held.clear();
  }

  /** Tells all processes that a subscription is no longer wanted, or is wanted again. Resolves once that is stored. */
  setEnded(id: string, key: string, isEnded: boolean): Promise<void> {
    const [record, notice] = [recordOf(id, 'ended'), { kind: 'ended', id, key, at: Date.now() } satisfies Notice];
    return this.editor.apply((draft) => draft.set(record, isEnded ? notice : null));
  }

  /** Deletes old notices. That of an end stays until the lease in a removed feed's state is due for renewal anyway. */
  sweep(): void {
    const { view } = this.editor;
    const isOld = (notice: Notice | undefined) =>
      notice && Date.now() - notice.at > (notice.kind === 'ended' ? ASKED_LEASE_MS : KEEP_MS);
    const old = view.keys(PUSH).filter((name) => isOld(view.get(PUSH + name)));
    if (old.length === 0) return;
    const deleted = this.editor.apply((draft) => {
      for (const name of old) if (isOld(draft.get(PUSH + name))) draft.set(PUSH + name, null);
    });
    deleted.catch(() => {});
  }

  #write(record: string, notice: Notice): void {
    const { editor } = this;
    this.#held.set(record, undefined);
    const edit = (draft: Draft) => draft.get<Notice>(record)?.kind === 'ended' || draft.set(record, notice);
    editor.apply(edit).catch(() => {});
    const timer = setTimeout(
      () => {
        // The editor tries a failed write again. Nothing more is queued behind it meanwhile.
        if (this.#held.has(record) && editor.log && editor.view.changes.has(record)) return timer.refresh();
        const next = this.#held.get(record);
        this.#held.delete(record);
        if (next) this.#write(record, next);
      },
      GAP_MS[notice.kind === 'ping' ? 'ping' : 'lease'],
    ).unref();
  }
}
